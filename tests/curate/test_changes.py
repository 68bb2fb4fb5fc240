import io
import json
from dataclasses import replace

import pytest
from PIL import Image

from browsercrawl.archive.reader import Archive
from browsercrawl.curate.changes import compare_crawls, write_changes
from browsercrawl.curate.diffs import make_text_diff, save_screenshot_diff
from browsercrawl.curate.prune import prune_crawl
from browsercrawl.curate.selection import PruneSelection
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.frontier import Frontier
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Link, Outcome
from browsercrawl.settings.model import Settings
from browsercrawl.settings.sections import ChangeSettings
from browsercrawl.storage.directory import get_related_crawls
from browsercrawl.storage.job_file import write_job_file
from browsercrawl.warc.records import DamagedArchiveError
from tests.support.archive_builder import (
    ResourceSpec,
    ResponseSpec,
    date_after_days,
    make_page_result,
    write_crawl,
)

SITE = "https://site.example/"
FULL_SITE = {"": ["b", "a"], "a": ["deep"], "b": [], "deep": []}


def simulate_crawl(path, site, days=0, **values):
    """`site` maps each path to its links, or to fields of its `PageResult`. Uses a real frontier."""
    values = {"seeds": [{"url": SITE}], "delay": 0, "per_host": 1} | values
    path.mkdir()
    with Frontier(make_sqlite_url(path / "state.db"), Settings(**values)) as frontier:
        frontier.add_seeds(Settings(**values).seeds)
        while isinstance(lease := frontier.acquire_lease(), Lease):
            frontier.mark_started(lease)
            url = lease.candidate.url
            page_spec = site.get(url.removeprefix(SITE), {"status": 404})
            fields, links = (page_spec, []) if isinstance(page_spec, dict) else ({}, page_spec)
            frontier.finish_lease(
                lease,
                make_page_result(url, date_after_days(days), **fields),
                [Link(SITE + name) for name in links],
            )
        pages = list(frontier.iter_results())
    return write_crawl(
        path,
        [ResponseSpec(result.url, result.url.encode(), date=date_after_days(days)) for result in pages],
        pages,
        **values,
    )


def compute_changes(old, new):
    return {
        c.url.removeprefix(SITE): c
        for c in compare_crawls(Archive(old.path), Archive(new.path), ChangeSettings())
    }


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return simulate_crawl(tmp_path_factory.mktemp("old") / "crawl", FULL_SITE)


LOST = {"a": "unreached", "deep": "unreached"}
GONE = {"a": "gone", "deep": "gone"}


@pytest.mark.parametrize(
    ("site", "values", "expected"),
    [
        ({"b": ["c"], "c": []}, {}, {"c": "new"}),
        ({"a": {"status": 404}}, {}, GONE),
        ({"": ["b"]}, {}, GONE),
        ({"a": {"status": 301, "redirect": f"{SITE}b"}}, {}, GONE),
        ({"a": {"status": 302, "redirect": f"{SITE}b"}}, {}, LOST),
        ({"a": {"status": 503, "outcome": Outcome.FAILED}}, {}, LOST),
        ({"a": {"status": 200, "outcome": Outcome.BLOCKED}}, {}, LOST),
        ({"a": {"outcome": Outcome.PARTIAL}}, {}, {"deep": "unreached"}),
        ({"": {"status": None, "outcome": Outcome.FAILED}}, {}, LOST | {"": "unreached", "b": "unreached"}),
        ({}, {"max_pages": 3}, {"deep": "unreached"}),
        ({}, {"max_hops": 1}, {"deep": "unreached"}),
        ({}, {"exclude": ["/a$"]}, LOST),
        ({"": []}, {"follow_links": False}, LOST | {"b": "unreached"}),
        ({}, {"limits": {"links_per_page": 1}}, LOST),
        ({}, {"links": {"do_not_follow": ["/a$"]}}, {"deep": "unreached"}),
        ({"": ["b"]}, {"links": {"do_not_follow": ["/b$"]}}, GONE),
        (
            {"a": {"status": 301, "redirect": f"{SITE}b"}, "b": ["deep"]},
            {"links": {"do_not_follow": ["/b$"]}},
            {"a": "gone", "deep": "unreached"},
        ),
    ],
)
def test_gone_requires_evidence(old, tmp_path, site, values, expected):
    changes_by_path = compute_changes(old, simulate_crawl(tmp_path / "new", FULL_SITE | site, 1, **values))
    assert {name: c.change for name, c in changes_by_path.items() if c.change != "unchanged"} == expected


def test_unfollowed_links_are_not_gone_after_rule_is_removed(old, tmp_path):
    new = simulate_crawl(tmp_path / "new", FULL_SITE, 1, links={"do_not_follow": ["/a$"]})
    write_job_file(new, Settings(seeds=[{"url": SITE}]))
    assert compute_changes(old, new)["deep"].change == "unreached"


WITHOUT_B = FULL_SITE | {"": ["a"]}
OUTAGE = {"": {"status": 503, "outcome": Outcome.FAILED}}


@pytest.mark.parametrize(
    ("policy", "sites", "expected"),
    [
        ({}, [WITHOUT_B, WITHOUT_B, FULL_SITE], ["gone", None, "new"]),
        ({"gone_after_crawls": 2}, [WITHOUT_B, OUTAGE, WITHOUT_B], ["missing", "unreached", "gone"]),
        ({"gone_after_crawls": 2}, [WITHOUT_B, FULL_SITE, WITHOUT_B], ["missing", "unchanged", "missing"]),
        ({"gone_after_days": 2}, [WITHOUT_B] * 3, ["missing", "missing", "gone"]),
    ],
)
def test_the_deletion_policy_counts_across_crawls(old, tmp_path, policy, sites, expected):
    history = []
    for number, site in enumerate(sites, 1):
        new = simulate_crawl(tmp_path / str(number), site, number)
        write_changes(new, old.path, ChangeSettings(**policy))
        lines = {
            line["url"]: line["change"] for line in map(json.loads, new.changes_file.read_text().splitlines())
        }
        history.append(lines.get(f"{SITE}b"))
        old = new
    assert history == expected


@pytest.mark.parametrize("pattern", [".*", "example/$", "/b$"])
@pytest.mark.parametrize("policy", [ChangeSettings(), ChangeSettings(gone_after_crawls=2)])
def test_feed_is_unchanged_after_pruning_old_crawl(tmp_path, pattern, policy):
    old, new = simulate_crawl(tmp_path / "old", FULL_SITE), simulate_crawl(tmp_path / "new", WITHOUT_B, 1)
    write_changes(new, old.path, policy)
    recorded = new.changes_file.read_text()
    prune_crawl(old, PruneSelection([pattern]))
    write_changes(new, old.path, policy)
    assert new.changes_file.read_text() == recorded


def test_a_page_stays_gone_once_the_page_that_dropped_its_link_is_pruned(old, tmp_path):
    new = simulate_crawl(tmp_path / "new", FULL_SITE | {"a": []}, 1)
    write_changes(new, old.path, ChangeSettings())
    prune_crawl(new, PruneSelection(["/a$"]))
    assert write_changes(new, old.path, ChangeSettings())["gone"] == 1


def make_png(color):
    image = Image.new("RGB", (100, 80), "white")
    image.paste(color, (10, 10, 50, 50))
    image.save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def write_rendered_crawl(path, source=b"<p>", text="one\ntwo\nthree", style=b"p{}", color="blue"):
    items = [
        ResponseSpec(SITE, source),
        ResponseSpec(f"{SITE}style.css", style),
        ResourceSpec(f"urn:text:{SITE}", text.encode()),
        ResourceSpec(f"urn:view:{SITE}", make_png(color), "image/png"),
        ResourceSpec(f"urn:pageinfo:{SITE}", json.dumps({"urls": {f"{SITE}style.css": {}}}).encode()),
    ]
    return write_crawl(path, items, [make_page_result(SITE)])


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"source": b"<p data-token=7>"}, ("unchanged", "")),
        ({"color": "red"}, ("unchanged", "")),
        ({"color": "red", "style": b"p{color:red}"}, ("changed", "appearance")),
        ({"text": "one\n2\nthree"}, ("changed", "content")),
    ],
)
def test_only_visible_differences_are_changes(tmp_path, edit, expected):
    change = compute_changes(
        write_rendered_crawl(tmp_path / "old"), write_rendered_crawl(tmp_path / "new", **edit)
    )[""]
    assert (change.change, change.reason) == expected


def test_text_and_screenshot_diffs(tmp_path):
    old, new = (
        write_rendered_crawl(tmp_path / "old"),
        write_rendered_crawl(tmp_path / "new", text="one\n2\nthree", color="red"),
    )
    change = compute_changes(old, new)[""]
    assert make_text_diff(Archive(old.path), change).splitlines()[3:] == [" one", "-two", "+2", " three"]
    long = replace(change, text="one\n" * 30_000 + "four")
    assert make_text_diff(Archive(old.path), long) == "-two\n-three\n+four"
    with Image.open(
        save_screenshot_diff(Archive(old.path), Archive(new.path), SITE, tmp_path / "out")
    ) as picture:
        centers = [picture.getpixel((12 + panel * 112 + 30, 36 + 30)) for panel in range(3)]
    assert centers == [(0, 0, 255), (255, 0, 0), (230, 0, 90)]


def test_large_diff_lists_only_removed_and_added_lines(tmp_path):
    before, after = ("".join(f"item {n}\n{word} {n}\n" for n in range(2000)) for word in ("was", "is"))
    old, new = (
        write_rendered_crawl(tmp_path / "old", text=before),
        write_rendered_crawl(tmp_path / "new", text=after),
    )
    change = compute_changes(old, new)[""]
    expected = [f"{sign} {n}" for sign in ("-was", "+is") for n in range(2000)]
    assert make_text_diff(Archive(old.path), change).splitlines() == expected
    assert make_text_diff(
        Archive(old.path), replace(change, text=before + after.replace("item", "new"))
    ).startswith("---")


MISSING = b'{"url": "https://site.example/a", "change": "missing", "ts": "", %s}'


@pytest.mark.parametrize(
    "line",
    [
        b"{truncated",
        b"\xff\0",
        b"[]",
        b"{}",
        MISSING % b'"missing_crawls": "x"',
        MISSING % b'"missing_since": "x"',
    ],
)
def test_a_damaged_line_of_changes_or_lineage_is_named(tmp_path, line):
    old, new = (
        write_crawl(tmp_path / name, [ResponseSpec(SITE, b"page")], [make_page_result(SITE)])
        for name in ("old", "new")
    )
    old.changes_file.write_bytes(b"\n" + line + b"\n")
    with pytest.raises(DamagedArchiveError, match=r"Line 2 of .*changes\.jsonl is damaged"):
        compute_changes(old, new)
    old.lineage_file.write_bytes(line + b"\n")
    with pytest.raises(DamagedArchiveError, match=r"Line 1 of .*lineage\.jsonl is damaged"):
        get_related_crawls(old, "later")


def test_title_with_lone_surrogate_is_read(tmp_path):
    old, new = (
        write_crawl(tmp_path / name, [ResponseSpec(SITE, b"page")], [make_page_result(SITE)])
        for name in ("old", "new")
    )
    old.changes_file.write_bytes(MISSING % rb'"title": "\ud800"' + b"\n")
    assert compute_changes(old, new)["a"].title == "\ud800"
