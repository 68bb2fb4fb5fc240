import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from browsercrawl.util.image_diff import ImageDiff
from browsercrawl.verify.byte_ranges import parse_byte_range
from browsercrawl.verify.comparison import compute_stable_difference, compute_text_loss
from browsercrawl.verify.fuzzy_match import is_fuzzy_match

SITE = "https://site.example"
lines = st.lists(st.text("abc ", min_size=1, max_size=12), max_size=12)


@pytest.mark.parametrize(
    ("requested", "archived", "expected"),
    [
        ("/a?_=1", "/a?_=2", True),
        ("/a?id=4&when=1767225600000", "/a?id=4&when=1767225600871", True),
        ("/a?0.5810276", "/a?0.11283746", True),
        ("/a?s=k3j4h5g6f7", "/a?s=9d8s7a6p5o", True),
        ("/a?key=secret", "/a?key=REDACTED", True),
        ("/a/1767225600000/b", "/a/1767225600871/b", True),
        ("/a?page=2&_=1", "/a?page=3&_=2", False),
        ("/a?id=100001", "/a?id=100002", False),
        ("/a?q=cats", "/a?q=dogs", False),
        ("/main.3f9a81c2.js", "/main.77b0e1d4.js", False),
        ("/a?_=1&more=1", "/a?_=2", False),
        (".evil/a?_=1", "/a?_=2", False),
    ],
)
def test_fuzzy_match_ignores_only_volatile_values(requested, archived, expected):
    assert is_fuzzy_match(SITE + requested, SITE + archived) is expected


@given(lines, lines, st.randoms())
def test_neither_order_nor_added_text_is_a_loss(captured, added, random):
    replayed = captured + added
    random.shuffle(replayed)
    assert compute_text_loss("\n".join(captured), ["\n".join(replayed)]).word_count == 0


def test_only_variable_sections_are_excused():
    capture = "Title\nquote one\nMiddle\nthe lost article\nEnd"
    loss = compute_text_loss(capture, ["Title\nquote two\nMiddle\nEnd", "Title\nsaying three\nMiddle\nEnd"])
    assert (loss.word_count, loss.lines) == (3, ["the lost article"])


def test_article_replaced_by_variable_error_page_is_lost():
    assert compute_text_loss(" ".join(["word"] * 100), ["Error at 12:00", "Error at 12:01"]).fraction == 1


def test_text_without_spaces_counts_by_the_character():
    assert compute_text_loss("吾輩は猫である", ["吾輩は"]).word_count == 4


def make_png(*boxes):
    image, png = Image.new("RGB", (640, 480), "white"), io.BytesIO()
    for color, box in boxes:
        image.paste(color, box)
    image.save(png, "PNG")
    return png.getvalue()


def test_only_pixels_where_replays_disagree_are_excused():
    advert, photo = (0, 0, 200, 100), (0, 240, 640, 480)
    first, second = make_png(("red", advert)), make_png(("blue", advert))
    variation = ImageDiff.from_images(first, second)
    assert (
        compute_stable_difference(ImageDiff.from_images(make_png(("green", advert)), first), variation) == 0
    )
    assert (
        compute_stable_difference(
            ImageDiff.from_images(make_png(("green", advert), ("black", photo)), first), variation
        )
        > 0.4
    )


@given(st.integers(0, 30), st.integers(0, 30), st.integers(0, 20))
def test_ranges_are_slices(first, last, size):
    all_bytes = range(size)
    assert parse_byte_range(f"bytes={first}-{last}", size) == all_bytes[first : last + 1]
    assert parse_byte_range(f"bytes={first}-", size) == all_bytes[first:]
    assert parse_byte_range(f"bytes=-{last + 1}", size) == all_bytes[-last - 1 :]
