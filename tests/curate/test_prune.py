import gzip
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.repair import reindex_crawl
from browsercrawl.curate.prune import plan_prune, prune_crawl
from browsercrawl.curate.selection import PruneSelection
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock
from tests.support.archive_builder import (
    ResourceSpec,
    ResponseSpec,
    date_after_days,
    make_page_result,
    write_crawl,
)
from tests.support.records import read_records

SITE = "https://site.example/"
ALICE = PruneSelection(["alice"])
HEADERS_WITH_ETAG = {"Content-Type": "text/html", "ETag": '"1"'}


def read_captures(path):
    return [(c.url, c.date, c.status, c.media_type, c.body()) for c in Archive(path)]


def read_files(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def read_decompressed_files(path):
    return b"".join(
        gzip.decompress(data) if file.suffix == ".gz" else data for file, data in read_files(path).items()
    )


@pytest.fixture
def series(tmp_path):
    """Three crawls. The first has all payloads, and Bob's page is a revisit of Alice's."""
    previous = None
    for number in range(3):
        date, is_recrawl = date_after_days(number), previous is not None
        items = [
            ResponseSpec(f"{SITE}alice", b"shared", date=date),
            ResponseSpec(f"{SITE}alice/diary", b"private words", date=date),
            ResourceSpec(f"urn:text:{SITE}alice/diary", b"private text", date=date),
            ResponseSpec(f"{SITE}bob", b"shared", {"Content-Type": "text/plain"}, date=date),
            ResponseSpec(f"{SITE}carol", b"shared", {"Content-Type": "text/plain"}, date=date),
            ResponseSpec(
                SITE, b"" if is_recrawl else b"home", HEADERS_WITH_ETAG, 304 if is_recrawl else 200, date
            ),
        ]
        pages = [
            make_page_result(f"{SITE}alice/diary", date, screenshot="screenshots/000001.png"),
            make_page_result(SITE, date, via=f"{SITE}alice"),
        ]
        previous = write_crawl(
            tmp_path / "series" / str(number), items, pages, since=previous, warc={"max_bytes": 2500}
        ).path
        (previous / "screenshots").mkdir()
        (previous / "screenshots/000001.png").write_text("private picture")
    return [CrawlDirectory(tmp_path / "series" / str(number)) for number in range(3)]


def test_a_plan_touches_nothing(series):
    before = read_files(series[0].path.parent)
    plan = plan_prune(series[0], ALICE)
    assert (plan.page_count, plan.removal.record_count, len(plan.files)) == (1, 5, 1)
    assert list(plan.dependent_counts.values()) == [5, 5, 2]
    assert read_files(series[0].path.parent) == before


def test_prune_by_url_keeps_revisits_readable(series):
    before = [read_captures(directory.path) for directory in series]
    prune_crawl(series[0], ALICE)
    assert read_captures(series[0].path) == [row for row in before[0] if "alice" not in row[0]]
    assert [read_captures(directory.path) for directory in series[1:]] == before[1:]
    assert b"alice" not in read_decompressed_files(series[0].path)
    assert b"private " not in read_decompressed_files(series[0].path)
    for directory in series:
        assert read_records(directory.path)
        index = directory.index_file.read_bytes()
        reindex_crawl(directory)
        assert directory.index_file.read_bytes() == index


def test_expiring_a_crawl_moves_each_payload_forward_once(series):
    before = [read_captures(directory.path) for directory in series[1:]]
    prune_crawl(series[0], PruneSelection(before=date_after_days(1)))
    assert not series[0].list_warc_files()
    assert series[0].pages_file.read_bytes() == b""
    shutil.rmtree(series[0].path)
    assert [read_captures(directory.path) for directory in series[1:]] == before
    assert [sum(not c.is_revisit for c in Archive(directory.path)) for directory in series[1:]] == [4, 0]


def test_prune_can_be_repeated_after_kill_at_any_step(series, tmp_path, monkeypatch):
    root, snapshots = series[0].path.parent, []
    expected = [read_captures(directory.path) for directory in series]
    expected[0] = [row for row in expected[0] if "alice" not in row[0]]

    def snapshot_before(function):
        def wrapper(*arguments, **options):
            if os.path.lexists(arguments[0]):
                snapshots.append(shutil.copytree(root, tmp_path / f"killed-{len(snapshots)}"))
            return function(*arguments, **options)

        return wrapper

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, snapshot_before(getattr(os, name)))
        prune_crawl(series[0], ALICE)

    assert len(snapshots) > 10
    for snapshot in snapshots:
        for number, rows in enumerate(expected):
            archive = Archive(snapshot / str(number))
            assert [archive.find(url).body() for url, *_ in rows] == [row[-1] for row in rows]
        prune_crawl(CrawlDirectory(snapshot / "0"), ALICE)
        assert [read_captures(snapshot / str(number)) for number in range(3)] == expected
        assert b"alice" not in read_decompressed_files(snapshot / "0")
        assert b"private " not in read_decompressed_files(snapshot / "0")


@pytest.mark.parametrize(("pattern", "expected"), [("alice", [SITE]), (".*", [])])
def test_a_pruned_seed_leaves_the_job(tmp_path, pattern, expected):
    directory = write_crawl(
        tmp_path, [ResponseSpec(SITE)], seeds=[{"url": f"{SITE}alice", "max_hops": 1}, {"url": SITE}]
    )
    prune_crawl(directory, PruneSelection([pattern]))
    assert [seed.url for seed in load_stored_settings(directory.job_file).seeds] == expected


def test_prune_fails_if_later_crawl_is_missing_or_locked(series):
    with acquire_directory_lock(series[1]), pytest.raises(UsageError, match="in use"):
        prune_crawl(series[0], ALICE)
    shutil.rmtree(series[2].path)
    with pytest.raises(BrowsercrawlError, match="--ignore-missing"):
        prune_crawl(series[0], ALICE)
    assert b"private words" in read_decompressed_files(series[0].path)
    prune_crawl(series[0], ALICE, ignore_missing=True)
    assert b"private words" not in read_decompressed_files(series[0].path)


CAPTURES = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([b"x", b"y"])), min_size=1, max_size=5)


@settings(max_examples=25)
@given(CAPTURES, CAPTURES, st.sampled_from([[], ["a$"], ["[bc]$"]]), st.integers(0, 5))
def test_remaining_captures_are_unchanged(tmp_path_factory, first, second, patterns, days):
    root = tmp_path_factory.mktemp("series")
    old_items, new_items = (
        [
            ResponseSpec(SITE + name, body, date=date_after_days(start + n))
            for n, (name, body) in enumerate(captures)
        ]
        for start, captures in ((0, first), (10, second))
    )
    old = write_crawl(root / "old", old_items, warc={"max_bytes": 1500})
    new = write_crawl(root / "new", new_items, since=old.path)
    selection = PruneSelection(patterns, date_after_days(days))
    expected = (
        [row for row in read_captures(old.path) if not selection.matches_capture(*row[:2])],
        read_captures(new.path),
    )
    prune_crawl(old, selection)
    assert (read_captures(old.path), read_captures(new.path)) == expected


@pytest.mark.parametrize(
    ("selection", "line", "expected"),
    [
        (ALICE, f"2026-05-17T12:00:00.000Z 200 {SITE}alice L {SITE}", None),
        (
            ALICE,
            f"200 {SITE}bob L {SITE}alice text/html",
            f"200 {SITE}bob L http://pruned.invalid/ text/html",
        ),
        (PruneSelection(["josé"]), f'{{"url": "{SITE}jos%C3%A9"}}', None),
        (PruneSelection(before=date_after_days(1)), f"2026-05-17T12:00:00Z {SITE}", None),
        (
            PruneSelection(before=date_after_days(1)),
            f"2026-05-19T12:00:00Z {SITE}",
            f"2026-05-19T12:00:00Z {SITE}",
        ),
        (
            PruneSelection(["alice"], date_after_days(1)),
            f"2026-05-17T12:00:00Z {SITE}",
            f"2026-05-17T12:00:00Z {SITE}",
        ),
    ],
)
def test_prune_line(selection, line, expected):
    assert selection.prune_line(line) == expected
