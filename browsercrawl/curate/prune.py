"""Removes captures from every file of a crawl directory. After a kill, running it again is safe."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from browsercrawl.archive.pages import parse_pages
from browsercrawl.archive.repair import get_losses_path, repair_crawl
from browsercrawl.archive.rewrite import RecordRemoval
from browsercrawl.curate.selection import PruneSelection
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.prune import prune_frontier
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import PageResult
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock, get_related_crawls
from browsercrawl.storage.files import atomic_write, get_temp_path, read_complete_lines, wrap_write_errors
from browsercrawl.storage.job_file import is_logged_in
from browsercrawl.wacz.package import is_signed


@dataclass
class PrunePlan:
    removal: RecordRemoval
    page_count: int
    files: list[Path]  # screenshots, rendered files and packages
    dependent_counts: dict[CrawlDirectory, int]  # per crawl, the revisits whose originals are removed
    signed_packages: list[Path]  # those in `files` whose signatures cannot be reproduced


def plan_prune(
    directory: CrawlDirectory, selection: PruneSelection, *, ignore_missing: bool = False
) -> PrunePlan:
    """Compute what `prune_crawl` would remove. Modifies no file."""
    removal = RecordRemoval(directory, selection.matches_record)
    crawls = [*_list_later_crawls(directory, ignore_missing or not removal.record_count), directory]
    dependent_counts = {crawl: sum(1 for _ in removal.find_dependent_revisits(crawl)) for crawl in crawls}
    pages, kept_files = set(), set()
    for page in _iter_pages(directory):
        if selection.matches_page(page):
            pages.add(page.url)
        else:
            kept_files.update([page.screenshot, page.thumbnail, page.pdf, page.text, page.dom])
    files = _list_files_except(directory, kept_files) if removal.record_count or pages else []
    signed_packages = [file for file in files if file.suffix == ".wacz" and is_signed(file)]
    dependent_counts = {crawl: count for crawl, count in dependent_counts.items() if count}
    return PrunePlan(removal, len(pages), files, dependent_counts, signed_packages)


def prune_crawl(
    directory: CrawlDirectory, selection: PruneSelection, *, ignore_missing: bool = False
) -> PrunePlan:
    with ExitStack() as locks, wrap_write_errors(directory.path):
        for crawl in [directory, *_list_later_crawls(directory, ignore_missing=True)]:
            locks.enter_context(acquire_directory_lock(crawl))
            repair_crawl(crawl)
        plan = plan_prune(directory, selection, ignore_missing=ignore_missing)
        # Derived files are deleted first. Without their source records, a second run would not select them.
        for file in plan.files:
            file.unlink(missing_ok=True)
        if plan.removal.record_count or plan.page_count:
            _remove_reports(directory)
        for crawl in plan.dependent_counts:
            # An earlier release let anonymous crawls refer to the records of logged-in ones.
            if crawl != directory and is_logged_in(directory):
                crawl.path.chmod(crawl.path.stat().st_mode & 0o700)
            plan.removal.copy_originals_to(crawl)
        plan.removal.remove_records()
        if directory.state_file.exists():
            prune_frontier(
                make_sqlite_url(directory.state_file), load_stored_settings(directory.job_file), selection
            )
        for path in (
            directory.pages_file,
            directory.changes_file,
            get_losses_path(directory),
            *directory.log_directory.glob("[!.]*"),
        ):
            _prune_lines(path, selection)
        _prune_seeds(directory, selection)
    return plan


def _list_later_crawls(directory: CrawlDirectory, ignore_missing: bool) -> list[CrawlDirectory]:
    crawls = get_related_crawls(directory, "later")
    for crawl in crawls:
        if not crawl.job_file.exists() and not ignore_missing:
            raise BrowsercrawlError(
                f"The later crawl {crawl.path} depends on this crawl's records, but was not found. "
                "Restore it, so that they can be copied into it. If it was deleted, add --ignore-missing."
            )
    return [CrawlDirectory.open_existing(crawl.path) for crawl in crawls if crawl.job_file.exists()]


def _iter_pages(directory: CrawlDirectory) -> Iterator[PageResult]:
    """After a crash, pages.jsonl and the database can each have pages that the other lacks."""
    yield from parse_pages(read_complete_lines(directory.pages_file))
    if directory.state_file.exists():
        with FrontierReader(make_sqlite_url(directory.state_file)) as frontier:
            yield from frontier.iter_results()


def _list_files_except(directory: CrawlDirectory, kept: set[str | None]) -> list[Path]:
    """List all packages, and the page files not in `kept`, including those orphaned by a crash."""
    page_files = [
        *directory.screenshot_directory.rglob("[0-9]" * 6 + "*"),
        *directory.rendered_directory.rglob("[0-9]" * 6 + "*"),
    ]
    packages = [*directory.path.glob("*.wacz"), *directory.path.glob(get_temp_path(Path("*.wacz")).name)]
    return [path for path in page_files if path.relative_to(directory.path).as_posix() not in kept] + packages


def _remove_reports(directory: CrawlDirectory) -> None:
    """Reports can be regenerated. A later crawl's diffs contain text and images from this crawl."""
    for reports in (
        directory.report_directory,
        *(crawl.diff_directory for crawl in get_related_crawls(directory, "later")),
    ):
        if reports.exists():
            shutil.rmtree(reports)


def _prune_lines(path: Path, selection: PruneSelection) -> None:
    if path.is_file():
        with path.open("rb") as lines, atomic_write(path) as file:
            for line in lines:
                kept = selection.prune_line(line.decode(errors="replace"))
                file.write((kept or "").encode())


def _prune_seeds(directory: CrawlDirectory, selection: PruneSelection) -> None:
    """The seeds are the last section of job.yaml, one per line."""
    settings, heading, seeds = directory.job_file.read_text("utf-8").rpartition("\nseeds:\n")
    kept = "".join(line for line in seeds.splitlines(True) if selection.erase_urls(line) == line)
    if heading and kept != seeds:
        with atomic_write(directory.job_file) as file:
            file.write((settings + heading + kept).encode())
