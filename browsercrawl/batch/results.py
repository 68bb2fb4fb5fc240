"""Reads each job's status from its crawl directory, and caches it.

The directory is the only authoritative record, so a job can also be resumed by hand.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from browsercrawl import __version__
from browsercrawl.archive.pages import parse_pages
from browsercrawl.batch.job import BatchJob
from browsercrawl.crawl.control import STATE_KEY, CrawlState
from browsercrawl.crawl.summary import EXIT_PAGES_MISSED, CrawlSummary, summarize_crawl
from browsercrawl.errors import BrowsercrawlError, StorageError
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.models import Counts
from browsercrawl.frontier.reached_limits import get_stopping_limit
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Outcome
from browsercrawl.report.verification import get_verification_path, read_verification
from browsercrawl.settings.job_file import diff_settings
from browsercrawl.settings.loading import dump_settings, load_stored_settings
from browsercrawl.storage.directory import CrawlDirectory

CACHE_SUFFIX = ".cache"
_CACHE_VERSION = 3  # increment it when the fields of `JobResult` change
_MAX_TEXT_LENGTH = 1000


def make_cache_key(job: BatchJob) -> str:
    """Hash the job's settings, and the size and mtime of each file that its result is read from."""
    directory = CrawlDirectory(job.directory)
    wal_path = Path(f"{directory.state_file}-wal")
    files = {}
    for path in (
        directory.job_file,
        directory.state_file,
        wal_path,
        directory.pages_file,
        get_verification_path(directory),
    ):
        with suppress(OSError):
            if (file_stat := path.stat()).st_size:  # a reader can leave an empty -wal file
                files[path.name] = file_stat.st_size, file_stat.st_mtime_ns
    settings = dump_settings(job.settings) | {"workers": None}  # the batch sets it when a job starts
    return hashlib.sha256(json.dumps([__version__, _CACHE_VERSION, files, settings]).encode()).hexdigest()


class JobStatus(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"
    FAILED = "failed"
    STOPPED = "stopped"
    WAITING = "waiting"


@dataclass
class JobResult:
    job_status: JobStatus
    reason: str = ""
    title: str = ""
    counts: Counts = field(default_factory=Counts)
    is_finished: bool = False
    crawl_delay: float = 0
    """The Crawl-delay of the first seed's host."""
    is_blocked: bool = False
    """The server blocked every page. Pages that robots.txt disallows do not count."""
    http_status: int | None = None
    """The HTTP status of its first page."""
    cache_key: str = ""
    """The job's `make_cache_key` at the time this result was read."""
    retry_outcomes: list[Outcome] = field(default_factory=list)
    """A retry of any of these outcomes would queue something."""


def encode_result_cache(results: Iterable[JobResult]) -> bytes:
    """Encode the finished results, so that the next run need not open each job's database and settings."""
    return TypeAdapter(list[JobResult]).dump_json([result for result in results if result.is_finished])


def load_result_cache(output_directory: Path) -> dict[str, JobResult]:
    """Return the results of each shard's last run, by cache key."""
    adapter, results = TypeAdapter(list[JobResult]), []
    for path in output_directory.glob(f".*{CACHE_SUFFIX}"):
        with suppress(OSError, ValidationError):
            results += adapter.validate_json(path.read_bytes())
    return {result.cache_key: result for result in results}


def read_job_result(job: BatchJob, summary: CrawlSummary | None = None) -> JobResult:
    """Pass the `summary` of a run that has just ended, to avoid recomputing it from the directory."""
    directory, cache_key = CrawlDirectory(job.directory), make_cache_key(job)
    with (
        FrontierReader(make_sqlite_url(directory.state_file)) as frontier,
        directory.pages_file.open("rb") as lines,
    ):
        is_finished = frontier.get_value(STATE_KEY) == CrawlState.FINISHED
        hosts = frontier.list_hosts()
        crawl_delay = next((host.crawl_delay for host in hosts if host.name == job.host), None)
        summary = summary or summarize_crawl(directory, frontier, parse_pages(lines))
    if job.settings.verify and summary.has_archive:
        summary.verification = read_verification(directory)
        if summary.verification is None or summary.verification.outdated:
            is_finished, summary.stopped = False, "it is not verified yet"
    status_by_exit_code = {
        0: JobStatus.COMPLETE,
        EXIT_PAGES_MISSED: JobStatus.PARTIAL,
        StorageError.exit_code: JobStatus.STOPPED,
    }
    job_status = status_by_exit_code.get(summary.exit_code, JobStatus.FAILED)
    reason = "" if job_status is JobStatus.COMPLETE else _get_failure_reason(summary)
    limits = _describe_limits(summary, get_stopping_limit(summary.counts, hosts, job.settings))
    reason = "; ".join(filter(None, (reason, limits)))
    title, http_status = next(
        ((page.title, page.status) for page in summary.pages() if not page.redirect), ("", None)
    )
    blocked_count = sum(page.outcome is Outcome.BLOCKED and bool(page.status) for page in summary.problems)
    return JobResult(
        job_status,
        reason[:_MAX_TEXT_LENGTH],
        title[:_MAX_TEXT_LENGTH],
        summary.counts,
        is_finished,
        crawl_delay or 0,
        is_blocked=0 < blocked_count == summary.counts.pages,
        http_status=http_status,
        cache_key=cache_key,
        retry_outcomes=_get_retry_outcomes(summary),
    )


def _get_retry_outcomes(summary: CrawlSummary) -> list[Outcome]:
    return [
        outcome
        for outcome in Outcome
        if getattr(summary.counts, outcome)
        or summary.unread_sitemaps
        or (outcome is Outcome.BLOCKED and summary.unauthorized)
        or (outcome is Outcome.FAILED and summary.retryable_count)
    ]


def _describe_limits(summary: CrawlSummary, stopping_limit: str | None) -> str:
    names = dict.fromkeys(filter(None, [stopping_limit, *(limit.limit for limit in summary.limits)]))
    return f"cut by {', '.join(names)}" if names else ""


def _get_failure_reason(summary: CrawlSummary) -> str:
    verification = summary.verification
    reasons = [
        summary.stopped,
        "verify found errors, which its report lists" if verification and verification.exit_code else None,
        *(f"{page.url}: {page.reason}" if page.hops else page.reason for page in summary.problems),
        *(f"{host} is paused: {reason}" for host, reason in summary.paused_hosts.items()),
        *(f"{url} was not read completely: {reason}" for url, reason in summary.unread_sitemaps.items()),
        *summary.skipped,
    ]
    return next(filter(None, reasons), "nothing was captured")


def read_previous_result(job: BatchJob, result_cache: dict[str, JobResult]) -> JobResult | None:
    """None if the job has never started. Raises if its directory holds a different crawl."""
    directory = CrawlDirectory(job.directory)
    if not directory.job_file.exists():
        return None
    if result := result_cache.get(make_cache_key(job)):
        return result
    stored_settings = load_stored_settings(CrawlDirectory.open_existing(job.directory).job_file)
    if not {seed.url for seed in job.settings.seeds} <= {seed.url for seed in stored_settings.seeds}:
        stored_url = stored_settings.seeds[0].url if stored_settings.seeds else "other URLs"
        raise BrowsercrawlError(
            f"{job.directory} holds a crawl of {stored_url}, and nothing is ever overwritten. "
            "Give this job another `name`."
        )
    try:
        result = read_job_result(job)
    except BrowsercrawlError, OSError:  # it was killed early; running it repairs it or reports the cause
        return JobResult(JobStatus.STOPPED)
    if not result.is_finished and result.job_status is not JobStatus.FAILED:
        result.job_status = JobStatus.STOPPED
    elif result.is_finished and (changed := diff_settings(stored_settings, job.settings)):
        message = f"finished earlier, with other settings ({', '.join(changed)})"
        result.reason = "; ".join(filter(None, (result.reason, message)))
    return result
