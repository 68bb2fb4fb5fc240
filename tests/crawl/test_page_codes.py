"""The codes that say why links of a page were not followed."""

import pytest

from browsercrawl import api
from browsercrawl.crawl.pipeline import has_links_to_recover
from browsercrawl.model import Outcome, PageResult
from browsercrawl.settings.loading import load_settings
from tests.support.mock_server import make_link_page


def make_result(**fields):
    return PageResult("https://a.test/", "2026-01-01T00:00:00Z", Outcome.COMPLETE, **fields)


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("it says nofollow, so its links were not followed", ["nofollow"]),
        ("followed no links (links.do_not_follow)", ["links.do_not_follow"]),
        ("followed only 2 of 3 links (limits.links_per_page)", ["limits.links_per_page"]),
        ("12 words", []),
    ],
)
def test_result_stored_without_codes_gets_them_from_its_notes(note, expected):
    page = make_result(notes=[note])
    assert page.codes == expected
    assert page.has_skipped_links is bool(expected)


@pytest.mark.parametrize(("robots", "expected"), [("obey", False), ("robotsTxtOnly", True)])
def test_nofollow_recovery_does_not_depend_on_the_note(robots, expected):
    page = make_result(notes=["any wording"], codes=["nofollow"])
    assert has_links_to_recover(page, load_settings(values={"robots": robots})) is expected


def test_crawl_stores_codes(server, tmp_path):
    nofollow_page = '<meta name="robots" content="nofollow"><a href="/a">link</a>'
    seeds = [
        server.add_response("/nofollow", nofollow_page),
        server.add_response("/limit", make_link_page("/b", "/c")),
    ]
    settings = {"limits": {"links_per_page": 1}}
    summary = api.crawl(seeds, out=tmp_path / "out", render="never", delay=0, settings=settings)
    assert {page.url: page.codes for page in summary.pages() if page.codes} == {
        seeds[0]: ["nofollow"],
        seeds[1]: ["limits.links_per_page"],
    }
