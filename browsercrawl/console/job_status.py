"""Derives a job's state and progress from its crawl directory, even if the console did not start it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from browsercrawl.archive.pages import parse_pages
from browsercrawl.console.job_runner import CRAWL_ACTION
from browsercrawl.console.log_reader import LogReader
from browsercrawl.console.store import ConsoleStore, JobLabel
from browsercrawl.crawl.control import STATE_KEY, CrawlState
from browsercrawl.crawl.summary import get_seed_errors
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.frontier.location import get_frontier_url
from browsercrawl.frontier.models import Counts, HostSummary
from browsercrawl.frontier.reached_limits import get_stopping_limit
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import PageResult
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory, is_locked
from browsercrawl.util.dates import parse_date

JobState = Literal["pending", "starting", "running", "paused", "finished", "stopped", "failed"]
ACTIVE_STATES = ("starting", "running", "paused")
_MAX_CHARTED_PAGES, _MAX_CHART_STEPS, _MAX_NEWEST_PAGES, _MAX_HOSTS = 2000, 40, 8, 50
_RATE_WINDOW_SECONDS = 60


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    description: str
    state: JobState
    counts: Counts
    changed: datetime
    task: str | None
    """The latest of verify, patch, report and export, unless a crawl has run since."""
    task_is_running: bool
    exit_code: int | None
    """The exit status of the latest command that the console ran for this job."""
    limit: str | None = None
    """The setting that ended a finished crawl with URLs still queued."""
    seed_errors: dict[str, int] = field(default_factory=dict)
    """The HTTP status of a finished crawl's first hundred seeds that are error pages."""
    skipped_seeds: list[str] = field(default_factory=list)
    """A message for each invalid line of the job's seed list."""


@dataclass
class Progress:
    pages_per_minute: float = 0
    seconds_left: float | None = None
    """An estimate for the URLs discovered so far, at the current rate."""
    chart: list[float] = field(default_factory=list)
    """Pages per minute, in equal intervals over `chart_seconds`."""
    chart_seconds: float = 0
    hosts: list[HostSummary] = field(default_factory=list)
    """Up to 50 hosts: paused ones first, then those with the longest queues."""
    host_count: int = 0
    newest: list[PageResult] = field(default_factory=list)


def open_frontier_reader(directory: CrawlDirectory) -> FrontierReader:
    return FrontierReader(get_frontier_url(directory))


def parse_page_lines(lines: Iterable[bytes]) -> list[PageResult]:
    # A page's script can put a lone surrogate in its title, which a UTF-8 response cannot encode.
    return [replace(page, title=page.title.encode(errors="replace").decode()) for page in parse_pages(lines)]


def load_cached_settings(path: Path) -> Settings:
    return _load_settings_version(path, _get_modification_times(path))


def get_job_status(store: ConsoleStore, job: str) -> Job:
    console_state, directory = store.state, store.get_crawl_directory(job)
    process = console_state.processes.get(job)
    task = process if process and process.action != CRAWL_ACTION else None
    task_is_running = bool(task and task.is_running)
    # The lock is checked before the state. Otherwise a crawl that ends in between would appear killed.
    is_active = not task_is_running and is_locked(directory)
    try:
        stored_state, counts = (
            _read_state_and_counts(directory)
            if is_active
            else _read_cached_state_and_counts(
                directory, _get_modification_times(directory.state_file, directory.pages_file)
            )
        )
    except BrowsercrawlError:  # there is no state.db yet, or it cannot be read
        stored_state, counts = None, Counts()

    state: JobState = "stopped"
    if job in console_state.pending:
        state = "pending"
    elif is_active and stored_state in (CrawlState.RUNNING, CrawlState.PAUSED):
        state = "paused" if stored_state == CrawlState.PAUSED else "running"
    elif process and process.action == CRAWL_ACTION and process.is_running:  # starting or finalizing
        state = (
            "starting" if max(_get_modification_times(directory.pages_file)) < process.started else "running"
        )
    elif stored_state == CrawlState.FINISHED:
        state = "finished"
    elif not counts.complete + counts.partial and (counts.pages or not counts.queued + counts.active):
        state = "failed"
    limit, seed_errors = None, dict[str, int]()
    if state == "finished":
        with suppress(BrowsercrawlError, OSError):  # the directory may be deleted meanwhile
            limit, seed_errors = _read_end_reasons(
                directory,
                _get_modification_times(directory.state_file, directory.pages_file, directory.job_file),
            )
    label = console_state.labels.get(job) or JobLabel(name=job)
    modified_time = max(
        _get_modification_times(directory.pages_file, directory.job_file, store.get_submitted_file(job))
    )
    return Job(
        id=job,
        name=label.name,
        description=label.description,
        state=state,
        counts=counts,
        changed=datetime.fromtimestamp(modified_time, UTC),
        task=task.action if task else None,
        task_is_running=task_is_running,
        exit_code=process.exit_code if process else None,
        limit=limit,
        seed_errors=seed_errors,
        skipped_seeds=_read_skipped_seeds(store.get_job_file(job)),
    )


def get_job_progress(directory: CrawlDirectory, job: Job) -> Progress:
    if not directory.pages_file.exists():
        return Progress()
    with LogReader(directory.pages_file) as reader:
        pages = [
            page for page in parse_page_lines(reader.read_last_lines(_MAX_CHARTED_PAGES)) if not page.redirect
        ]
    hosts = []
    # An archive may be kept without state.db.
    with suppress(BrowsercrawlError), open_frontier_reader(directory) as frontier:
        hosts = sorted(frontier.list_hosts(), key=lambda host: (not host.paused, -host.queued, -host.pages))
    progress = Progress(
        hosts=hosts[:_MAX_HOSTS], host_count=len(hosts), newest=pages[: -_MAX_NEWEST_PAGES - 1 : -1]
    )
    if not pages:
        return progress
    times = [parse_date(page.ts).timestamp() for page in pages]
    start, end = min(times), datetime.now(UTC).timestamp() if job.state in ACTIVE_STATES else max(times)
    span = progress.chart_seconds = max(end - start, 1)
    steps = max(1, min(_MAX_CHART_STEPS, int(span), len(times)))
    progress.chart = [0] * steps
    for time in times:
        progress.chart[min(int((time - start) / span * steps), steps - 1)] += 60 * steps / span
    window = min(span, _RATE_WINDOW_SECONDS)
    progress.pages_per_minute = 60 * sum(time >= end - window for time in times) / window
    if job.state == "running" and progress.pages_per_minute:
        progress.seconds_left = _estimate_seconds_left(
            job.counts, load_cached_settings(directory.job_file), progress.pages_per_minute
        )
    return progress


def _estimate_seconds_left(counts: Counts, settings: Settings, pages_per_minute: float) -> float:
    pages = counts.queued + counts.active
    if settings.max_pages:
        pages = min(pages, settings.max_pages - counts.pages)
    seconds = 60 * pages / pages_per_minute
    return max(
        0, min(seconds, settings.limits.seconds - counts.seconds) if settings.limits.seconds else seconds
    )


def _read_state_and_counts(directory: CrawlDirectory) -> tuple[str | None, Counts]:
    with open_frontier_reader(directory) as frontier:
        return frontier.get_value(STATE_KEY), frontier.get_counts()


@lru_cache(maxsize=10_000)
def _read_cached_state_and_counts(directory: CrawlDirectory, _cache_key: object) -> tuple[str | None, Counts]:
    return _read_state_and_counts(directory)


@lru_cache(maxsize=10_000)
def _read_end_reasons(directory: CrawlDirectory, _cache_key: object) -> tuple[str | None, dict[str, int]]:
    """Returns the values of `Job.limit` and `Job.seed_errors`."""
    with open_frontier_reader(directory) as frontier:
        counts = frontier.get_counts()
        limit = None
        if counts.queued:
            limit = get_stopping_limit(
                counts, frontier.list_hosts(), load_cached_settings(directory.job_file)
            )
    with directory.pages_file.open("rb") as lines:
        return limit, get_seed_errors(parse_pages(lines))


@lru_cache(maxsize=8)
def _load_settings_version(path: Path, _cache_key: object) -> Settings:
    return load_stored_settings(path)


def _get_modification_times(*paths: Path) -> tuple[float, ...]:
    return tuple(path.stat().st_mtime if path.exists() else 0 for path in paths)


def _read_skipped_seeds(job_file: Path) -> list[str]:
    try:
        return load_cached_settings(job_file).skipped_seeds
    except BrowsercrawlError, OSError:  # one damaged job must not break the list of jobs
        return []
