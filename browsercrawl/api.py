"""The Python API: runs jobs and reads their archives."""

from __future__ import annotations  # or inspect.signature would need the names that only type checkers import

import asyncio
import os
from collections.abc import Collection, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from browsercrawl.archive.reader import Archive, Capture
from browsercrawl.errors import BrowsercrawlError, StorageError, UsageError
from browsercrawl.model import Outcome, PageResult
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.warc.decoding import DecodingError
from browsercrawl.warc.records import DamagedArchiveError

if TYPE_CHECKING:
    from browsercrawl.crawl.events import Event, Observer
    from browsercrawl.crawl.summary import CrawlSummary
    from browsercrawl.settings.model import RobotsPolicy
    from browsercrawl.settings.scope import ScopeType

__all__ = [
    "Archive",
    "BrowsercrawlError",
    "Capture",
    "CrawlSummary",
    "DamagedArchiveError",
    "DecodingError",
    "Event",
    "Observer",
    "Options",
    "Outcome",
    "PageResult",
    "StorageError",
    "UsageError",
    "capture",
    "capture_async",
    "crawl",
    "crawl_async",
    "resume",
    "resume_async",
]

StrPath = str | os.PathLike[str]
Seeds = StrPath | Iterable[str]
"""A URL, several, or the `Path` of a seed list."""
Retry = bool | str | Collection[str]

_LAZY_MODULES = {"CrawlSummary": "summary", "Event": "events", "Observer": "events"}

if not TYPE_CHECKING:  # or a type checker would let any name pass

    def __getattr__(name: str) -> object:
        """Imports on first use, so that reading an archive loads neither pydantic nor SQLAlchemy."""
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"browsercrawl.crawl.{_LAZY_MODULES[name]}"), name)


class Options(TypedDict, total=False):
    """The command line's options. `settings` takes any setting, as a job file does."""

    job: StrPath
    profile: str
    settings: dict[str, Any]
    observer: Observer
    out: StrPath
    scope: ScopeType
    max_hops: int
    max_pages: int
    include: list[str]
    exclude: list[str]
    robots: RobotsPolicy
    contact: str
    email: str
    delay: float
    per_host: int
    workers: int
    processes: int
    database: str
    screenshot: Literal["viewport", "full", "none"]
    pdf: bool
    wacz: bool
    since: StrPath
    render: Literal["always", "never"]
    ca_file: StrPath
    insecure: bool
    allow_private: list[str]
    proxy: str
    browser: StrPath


async def crawl_async(seeds: Seeds = (), **options: Unpack[Options]) -> CrawlSummary:
    """Archive the seeds and the pages that they link to. Cancelling it leaves a crawl that can be resumed."""
    return await _run_job(seeds, options)


async def capture_async(seeds: Seeds = (), **options: Unpack[Options]) -> CrawlSummary:
    """Archive the seeds only."""
    return await _run_job(seeds, options, {"follow_links": False})


async def resume_async(folder: StrPath, retry: Retry = False, **options: Unpack[Options]) -> CrawlSummary:
    """Continue a crawl. Pages with an outcome in `retry`, such as "failed", are retried."""
    options = options | {"job": CrawlDirectory.open_existing(Path(folder)).job_file, "out": folder}
    return await _run_job((), options, is_resumed=True, retry=_parse_retry(retry))


def crawl(seeds: Seeds = (), **options: Unpack[Options]) -> CrawlSummary:
    """Archive the seeds and the pages that they link to."""
    return _run_in_thread(crawl_async(seeds, **options))


def capture(seeds: Seeds = (), **options: Unpack[Options]) -> CrawlSummary:
    """Archive the seeds only."""
    return _run_in_thread(capture_async(seeds, **options))


def resume(folder: StrPath, retry: Retry = False, **options: Unpack[Options]) -> CrawlSummary:
    """Continue a crawl. Pages with an outcome in `retry`, such as "failed", are retried."""
    return _run_in_thread(resume_async(folder, retry, **options))


def _make_seed_list(seeds: Seeds) -> list[object]:
    if isinstance(seeds, os.PathLike):
        return [{"file": os.fspath(seeds)}]
    return [seeds] if isinstance(seeds, str) and seeds else list(seeds)


def _parse_retry(retry: Retry) -> list[Outcome]:
    if isinstance(retry, bool):
        return [Outcome.FAILED, Outcome.BLOCKED] if retry else []
    try:
        return [*map(Outcome, [retry] if isinstance(retry, str) else retry)]
    except ValueError:
        raise UsageError('`retry` takes True, or some of "failed", "blocked" and "partial".') from None


async def _run_job(
    seeds: Seeds, options: Options, overrides: dict[str, object] | None = None, **run_options: Any
) -> CrawlSummary:
    from browsercrawl.crawl.crawler import Job  # reading an archive needs neither the proxy nor the browser
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.verify.job_runner import execute_job

    keywords: dict[str, Any] = dict(options)
    job, profile, observer = (keywords.pop(name, None) for name in ("job", "profile", "observer"))
    values = keywords.pop("settings", {}) | keywords | (overrides or {})
    if seed_list := _make_seed_list(seeds):
        values["seeds"] = seed_list
    settings = load_settings(profile=profile, job=job and Path(job), environ=os.environ, values=values)
    return await execute_job(Job(settings, observer), **run_options)


def _run_in_thread(coroutine: Coroutine[Any, Any, CrawlSummary]) -> CrawlSummary:
    """Uses a new thread, because the caller's may already run an event loop, as in a notebook."""
    task_future: Future[asyncio.Task[Any] | None] = Future()

    async def run_coroutine() -> CrawlSummary:
        task_future.set_result(asyncio.current_task())
        return await coroutine

    with ThreadPoolExecutor(1, "browsercrawl") as executor:
        try:
            return executor.submit(asyncio.run, run_coroutine()).result()
        except KeyboardInterrupt:
            if (task := task_future.result()) and not task.done():
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
