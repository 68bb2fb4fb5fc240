"""A parameter counts as a session ID only where the content shows that it is one."""

from hashlib import md5
from itertools import count

import pytest

from browsercrawl.frontier import outlinks
from browsercrawl.frontier.models import HostUsage
from browsercrawl.model import Link
from tests.frontier.harness import make_result

ORIGIN = "http://a.test/"
PAGE_COUNT = 20


def make_id(number):
    return md5(str(number).encode()).hexdigest()


def run_crawl(frontier, get_page):
    visited_urls = []
    while lease := frontier.start_next():
        visited_urls.append(lease.candidate.url)
        assert len(visited_urls) < 1000
        text, links = get_page(lease.candidate.url.removeprefix(ORIGIN))
        frontier.finish_page(lease, *links, text=text)
    return visited_urls


@pytest.mark.parametrize("query", ["sid={id}", "CFID={number}&CFTOKEN={number}"])
@pytest.mark.parametrize("is_new_for_each_link", [False, True])
def test_changing_session_ids_cost_few_extra_requests(open_frontier, query, is_new_for_each_link):
    numbers = count()

    def get_page(target):
        page_number = next(numbers)
        link_numbers = [next(numbers) if is_new_for_each_link else page_number for _ in range(PAGE_COUNT)]
        queries = [query.format(id=make_id(number), number=number) for number in link_numbers]
        return "Topic", [f"/topic?t={index}&{link_query}" for index, link_query in enumerate(queries)]

    frontier = open_frontier(ORIGIN)
    visited_urls = run_crawl(frontier, get_page)
    assert len({url.partition("&")[0] for url in visited_urls}) == PAGE_COUNT + 1
    assert len(visited_urls) < PAGE_COUNT + 10
    assert list(frontier.count_skipped_urls()) == ["the same page under another session ID"]


def test_session_ids_on_pages_whose_text_always_changes_are_bounded(open_frontier):
    numbers = count(1)

    def get_page(_):
        number = next(numbers)
        return "a" * number, [f"/{name}?sid={make_id(number)}" for name in "abc"]

    assert len(run_crawl(open_frontier(ORIGIN, traps={"variants": 5}), get_page)) == 1 + 3 * 5


@pytest.mark.parametrize("offsets", [[1], [-1, 1], range(-PAGE_COUNT, PAGE_COUNT)])
def test_stories_that_differ_only_in_sid_are_all_fetched(open_frontier, offsets):
    ids = [make_id(number) for number in range(PAGE_COUNT)]

    def get_page(target):
        index = ids.index(target[-32:])
        links = [f"/story?sid={ids[(index + offset) % PAGE_COUNT]}" for offset in offsets]
        return f"Story {index}", [*links, f"/print?sid={ids[index]}"]

    assert len(run_crawl(open_frontier(f"{ORIGIN}story?sid={ids[0]}"), get_page)) == 2 * PAGE_COUNT


@pytest.mark.parametrize(
    ("name", "expected_count"), [("cfid", 2), ("utm_zone", 2), ("utm_source", 1), ("PHPSESSID", 1)]
)
def test_only_unambiguous_parameters_are_ignored(open_frontier, name, expected_count):
    visited_urls = open_frontier(ORIGIN).crawl_site({ORIGIN: [f"/page?{name}=1", f"/page?{name}=2"]})
    assert len(visited_urls) == 1 + expected_count


def test_a_repeated_transaction_notes_the_link_limit_once(open_frontier, monkeypatch):
    frontier = open_frontier(ORIGIN, limits={"links_per_page": 1})
    lease = frontier.start_next()
    result, links = make_result(lease), [Link(f"{ORIGIN}a"), Link(f"{ORIGIN}b")]
    with monkeypatch.context() as patch:
        patch.setattr(outlinks, "store_links", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            frontier.finish_lease(lease, result, links, HostUsage())
    frontier.finish_lease(lease, result, links, HostUsage())
    assert [len(page.notes) for page in frontier.iter_results()] == [1]
