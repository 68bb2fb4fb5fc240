"""`gone` needs evidence from every referrer."""

import json

import pytest

from browsercrawl.archive.previous_crawl import link_previous_crawl
from browsercrawl.archive.reader import Archive
from browsercrawl.curate.changes import write_changes
from browsercrawl.curate.referrers import read_archived_sitemap
from browsercrawl.model import Outcome
from browsercrawl.settings.sections import ChangeSettings
from tests.curate.test_changes import SITE, compute_changes, simulate_crawl
from tests.support.archive_builder import ResponseSpec, write_crawl
from tests.support.mock_server import JSON, make_link_page, make_page

TWO_REFERRERS = {"": ["a", "b"], "a": ["item"], "b": ["c"], "c": ["item"], "item": ["leaf"], "leaf": ["item"]}
FORBIDDEN = {"status": 403}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"c": []}, "gone"),
        ({"b": []}, "gone"),
        ({"c": {"status": 410}}, "gone"),
        ({"c": FORBIDDEN}, "unreached"),
        ({"b": FORBIDDEN}, "unreached"),
        ({"c": {"outcome": Outcome.PARTIAL}}, "unreached"),
        ({"c": {"status": 301, "redirect": "https://elsewhere.example/"}}, "unreached"),
    ],
)
@pytest.mark.parametrize("has_link_graph", [True, False])
def test_one_referrer_that_dropped_the_link_is_not_enough(tmp_path, edits, expected, has_link_graph):
    old = simulate_crawl(tmp_path / "old", TWO_REFERRERS)
    if not has_link_graph:
        old.state_file.unlink()
    changes_by_path = compute_changes(
        old, simulate_crawl(tmp_path / "new", TWO_REFERRERS | {"a": []} | edits, 1)
    )
    assert (changes_by_path["item"].change, changes_by_path["leaf"].change) == (
        expected,
        expected,
    )


@pytest.mark.parametrize("has_lineage", [True, False])
def test_a_referrer_counts_throughout_its_outage(tmp_path, has_lineage):
    old, history = simulate_crawl(tmp_path / "0", TWO_REFERRERS), []
    for day, referrer in enumerate([FORBIDDEN, FORBIDDEN, []], 1):
        new = simulate_crawl(tmp_path / str(day), TWO_REFERRERS | {"a": [], "c": referrer}, day)
        if has_lineage:
            link_previous_crawl(new, old.path)
        write_changes(new, old.path, ChangeSettings())
        history.append(read_changes(new.path, SITE)["item"])
        old = new
    assert history == ["unreached", "unreached", "gone"]


def read_changes(directory, prefix):
    lines = map(json.loads, (directory / "changes.jsonl").read_text().splitlines())
    return {line["url"].removeprefix(prefix): line["change"] for line in lines}


def make_sitemap(*urls):
    return "<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (make_sitemap(SITE).encode(), True),
        (make_sitemap(SITE).encode("utf-16"), True),
        (b"<urlset/>", True),
        (SITE.encode(), True),
        (make_sitemap(SITE).encode()[:-9], False),
        (b"<html>Down for maintenance</html>", False),
        (b"Down for maintenance", False),
        (b"", False),
    ],
)
def test_sitemap_completeness(tmp_path, body, expected):
    write_crawl(tmp_path, [ResponseSpec(SITE, body)])
    assert read_archived_sitemap(Archive(tmp_path), SITE).is_complete == expected


def test_sitemaps_and_apis_are_referrers_too(cli, server):
    script = "fetch('/api?t=' + Date.now()).then(r => r.json()).then(u => out.innerHTML = `<a href=${u}>x`)"
    server.add_response("/", make_link_page("/list", "/linked-and-listed", "/unlinked"))
    server.add_response("/list", make_page("<p id=out></p>", script))
    server.add_response("/api", '"/from-api"', JSON)
    server.add_response(
        "/sitemap.xml", make_sitemap(server.url("/linked-and-listed"), server.url("/listed")), "text/xml"
    )
    for path in ("/from-api", "/linked-and-listed", "/unlinked", "/listed"):
        server.add_response(path, make_page())
    old = cli.crawl(server.url(), "--delay=0").expect(0).directory

    def find_gone_paths():
        new = cli.crawl(server.url(), "--delay=0", "--since", old).directory
        return {path for path, change in read_changes(new, server.origin).items() if change == "gone"}

    server.add_response("/", make_link_page("/list"))
    server.add_response("/api", "{}", JSON, status=403)
    server.add_response("/sitemap.xml", "<html>Down for maintenance</html>")
    assert find_gone_paths() == {"/unlinked"}
    server.add_response("/api", '"/list"', JSON)
    server.add_response("/sitemap.xml", make_sitemap(), "text/xml")
    assert find_gone_paths() == {"/unlinked", "/from-api", "/linked-and-listed", "/listed"}
