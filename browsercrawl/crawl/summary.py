"""The result of a crawl. The fields of `CrawlSummary` are the keys of `--json` and of the webhook."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from browsercrawl.archive.pages import parse_pages
from browsercrawl.errors import BrowsercrawlError, StorageError
from browsercrawl.frontier.cut_patterns import CutPattern
from browsercrawl.frontier.models import Counts
from browsercrawl.frontier.reached_limits import LimitCollector, ReachedLimit
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Outcome, PageResult
from browsercrawl.policy.unexplored import add_unexplored_counts
from browsercrawl.report.verification import Verification
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util import urls

EXIT_PAGES_MISSED = 3
_MAX_LISTED_PAGES = 100


@dataclass
class CrawlSummary:
    folder: Path
    counts: Counts
    captured: int = 0
    """The number of pages with an archived response, complete or not."""
    error_pages: int = 0
    """The number of complete pages with a status of 400 or more."""
    unauthorized: dict[str, int] = field(default_factory=dict)
    """By host, the number of pages with status 401."""
    problems: list[PageResult] = field(default_factory=list)
    """The first hundred pages that are not complete."""
    skipped: dict[str, int] = field(default_factory=dict)
    """By reason, the number of URLs that were discovered but not fetched."""
    paused_hosts: dict[str, str] = field(default_factory=dict)
    limit: str | None = None
    """The setting that ended the crawl with URLs still queued."""
    stopped: str | None = None
    """The reason for an early stop."""
    report: Path | None = None
    wacz: Path | None = None
    remarks: list[str] = field(default_factory=list)
    """Messages from the steps after the last page, such as the WACZ export."""
    verification: Verification | None = None
    """The result of verification, if the job has `verify: true`."""
    bucket: str | None = None
    """The S3 URL of an uploaded crawl. `folder` then contains only part of it."""
    limits: list[ReachedLimit] = field(default_factory=list)
    """Each limit on a host, a page, a URL or a file that was reached."""
    unread_sitemaps: dict[str, str] = field(default_factory=dict)
    """The reason for each sitemap that was not read completely."""
    seed_errors: dict[str, int] = field(default_factory=dict)
    """The status of the first hundred complete seeds that are error pages."""
    retryable_count: int = 0
    """Partial pages whose cause may be temporary. A retry of failed pages includes them."""
    skipped_seeds: list[str] = field(default_factory=list)
    """A message for each invalid line of the seed lists."""
    unexplored: dict[str, int] = field(default_factory=dict)
    """By `UnexploredReason`, the number of controls that were not explored."""
    cut_patterns: list[CutPattern] = field(default_factory=list)
    """The URL patterns that were cut as traps. `skipped` includes their URLs."""

    @property
    def location(self) -> str:
        """The path or S3 URL that identifies the crawl on the command line."""
        return self.bucket or str(self.folder)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"exit_code": self.exit_code}

    @property
    def exit_code(self) -> int:
        if self.stopped:
            return StorageError.exit_code
        if not self.captured:
            return BrowsercrawlError.exit_code
        if self.verification and self.verification.exit_code:
            return self.verification.exit_code
        has_losses = self.problems or self.paused_hosts or self.unread_sitemaps or self.skipped_seeds
        return EXIT_PAGES_MISSED if has_losses else 0

    @property
    def has_archive(self) -> bool:
        """Whether the crawl was not stopped and captured at least one page."""
        return bool(self.captured) and not self.stopped

    @property
    def is_finished(self) -> bool:
        """Whether running the same job again would have nothing to add."""
        return self.has_archive and not self.paused_hosts

    def pages(self) -> Iterator[PageResult]:
        with CrawlDirectory(self.folder).pages_file.open("rb") as lines:
            yield from parse_pages(lines)


def get_seed_errors(pages: Iterator[PageResult]) -> dict[str, int]:
    """Returns `CrawlSummary.seed_errors` without the rest of the summary."""
    seed_errors: dict[str, int] = {}
    for page in pages:
        _add_seed_error(seed_errors, page)
    return seed_errors


def _is_error_page(page: PageResult) -> bool:
    return page.outcome is Outcome.COMPLETE and (page.status or 0) >= 400


def _add_seed_error(seed_errors: dict[str, int], page: PageResult) -> None:
    if page.hops == 0 and page.status and _is_error_page(page) and len(seed_errors) < _MAX_LISTED_PAGES:
        seed_errors[page.url] = page.status


def summarize_crawl(
    directory: CrawlDirectory, frontier: FrontierReader, pages: Iterator[PageResult]
) -> CrawlSummary:
    summary = CrawlSummary(
        directory.path,
        frontier.get_counts(),
        skipped=frontier.count_skipped_urls(),
        paused_hosts=frontier.get_paused_hosts(),
        cut_patterns=frontier.list_cut_patterns(),
    )
    summary.unread_sitemaps = frontier.get_unread_sitemaps()
    limits = LimitCollector(frontier)
    for page in pages:
        limits.add_page(page)
        summary.captured += bool(page.status and not page.redirect and page.outcome is not Outcome.FAILED)
        summary.error_pages += _is_error_page(page)
        _add_seed_error(summary.seed_errors, page)
        add_unexplored_counts(summary.unexplored, page)
        summary.retryable_count += page.retryable
        if page.requires_authentication:
            host = urls.split_url(page.url).authority
            summary.unauthorized[host] = summary.unauthorized.get(host, 0) + 1
        if page.outcome is not Outcome.COMPLETE and len(summary.problems) < _MAX_LISTED_PAGES:
            summary.problems.append(page)
    summary.limits = limits.get_limits()
    return summary
