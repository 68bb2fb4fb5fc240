import pytest

from browsercrawl.util.formatting import get_limit_code


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("scrolling stopped after 50 batches (page.max_batches)", "page.max_batches"),
        ("beyond the hop limit of 2 (max_hops)", "max_hops"),
        ("3 files that the page names were not fetched (page.timeout is 1.5 s)", "page.timeout"),
        ("the PDF ends after 500 pages (built-in limit)", "built-in limit"),
        ("it looks like a logout link (links.logout)", None),
        ("GET http://a.test/(max_hops): the server answered 404", None),
    ],
)
def test_limit_code_is_read_from_the_end_of_a_message(message, expected):
    assert get_limit_code(message) == expected
