"""Runs one job: validates it, prepares its directory and frontier, crawls, and writes the final outputs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from copy import copy
from typing import TYPE_CHECKING

from browsercrawl.archive.previous_crawl import link_previous_crawl, validate_previous_crawl
from browsercrawl.archive.repair import clear_losses, find_lost_pages, repair_crawl
from browsercrawl.browser.pool import BrowserPool, NewBrowser
from browsercrawl.crawl.cluster.autoscaler import Autoscaler
from browsercrawl.crawl.cluster.metrics import serve_metrics
from browsercrawl.crawl.config import WorkerConfig, get_job_version, get_max_processes, make_pool_id
from browsercrawl.crawl.control import COMMAND_KEY, STATE_KEY, ControlCommand, CrawlState
from browsercrawl.crawl.directory import (
    choose_directory,
    get_unfinished_crawl_warning,
    lock_job_directory,
    make_s3_sync,
)
from browsercrawl.crawl.events import Observer, PageLog
from browsercrawl.crawl.output import LocalOutput
from browsercrawl.crawl.pipeline import has_links_to_recover
from browsercrawl.crawl.shutdown import Shutdown
from browsercrawl.crawl.summary import CrawlSummary, summarize_crawl
from browsercrawl.crawl.worker import (
    CaptureStack,
    Worker,
    open_capture_stack,
    open_worker,
    validate_job,
)
from browsercrawl.errors import UsageError
from browsercrawl.frontier.client import open_async_frontier
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.frontier import Frontier
from browsercrawl.frontier.location import (
    check_database_connection,
    export_to_sqlite,
    get_frontier_url,
    prepare_frontier,
)
from browsercrawl.frontier.manual_pages import STILL_QUEUED_CODE
from browsercrawl.frontier.models import Finished, Lease
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Outcome, PageResult
from browsercrawl.report.heritrix_reports import write_heritrix_reports
from browsercrawl.report.html_report import write_report
from browsercrawl.settings.model import Settings
from browsercrawl.settings.sections import MonitorSettings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.wacz.package import get_outdated_wacz_warnings

if TYPE_CHECKING:
    from browsercrawl.crawl.cluster.s3_sync import S3Sync

COORDINATOR_PREFIX = "lead"  # of the worker IDs that are stored in the frontier
_POLL_INTERVAL = 0.25


class Job:
    """The constructor validates `settings` and writes nothing.

    A job with a `new_browser` factory shares its process with other jobs, so it starts no child processes
    and serves no metrics.
    """

    def __init__(
        self,
        settings: Settings,
        observer: Observer | None = None,
        *,
        new_browser: NewBrowser | None = None,
    ) -> None:
        if not settings.seeds:
            raise UsageError(
                "There is nothing to crawl. Give a URL, --seeds FILE, or a job file with `seeds`."
            )
        self.settings, self._observer = settings, observer or Observer()
        self.directory = choose_directory(settings)
        self.shutdown = Shutdown()
        self._warning = get_unfinished_crawl_warning(self.directory, settings)
        self.resources = validate_job(settings, new_browser or BrowserPool)
        self._finalizer = Finalizer(settings, self.directory)
        self._max_processes = 1 if new_browser else get_max_processes(settings)
        self._monitor = MonitorSettings() if new_browser else settings.monitor

    async def run(self, *, is_resumed: bool = False, retry: Collection[Outcome] = ()) -> CrawlSummary:
        """Start or continue the crawl. Pages with an outcome in `retry` are queued again."""
        directory, settings = self.directory, self.settings
        with serve_metrics(self._monitor, self._observer) as observer:
            await asyncio.to_thread(check_database_connection, settings)
            s3_sync = await asyncio.to_thread(make_s3_sync, settings, directory)
            if s3_sync and not await asyncio.to_thread(s3_sync.download_metadata):
                await asyncio.to_thread(s3_sync.check_prefix_empty)
            with lock_job_directory(directory, settings, is_resumed=is_resumed):
                return await self._run_locked(observer, s3_sync, set(retry))

    async def _run_locked(
        self, observer: Observer, s3_sync: S3Sync | None, retry: set[Outcome]
    ) -> CrawlSummary:
        directory, settings = self.directory, self.settings
        job_version = get_job_version(directory)
        frontier_url = await asyncio.to_thread(prepare_frontier, directory, settings)
        if s3_sync:
            await asyncio.to_thread(s3_sync.mark_running)
        pool_id = make_pool_id(COORDINATOR_PREFIX)
        config = WorkerConfig(settings, job_version, directory, frontier_url, pool_id, self._max_processes)
        async with open_worker(config, self.resources, observer, self.shutdown) as worker:
            if self._warning:
                worker.events.warning(self._warning)
            if s3_sync:  # from here on, an S3 outage is retried and not fatal
                retry_policy = copy(worker.frontier.retry_policy)
                s3_sync = await asyncio.to_thread(make_s3_sync, settings, directory, retry_policy)
            page_log = PageLog(directory, self.resources.secrets)
            coordinator = Coordinator(worker, self._finalizer, page_log, s3_sync)
            summary = await coordinator.run(retry)
        if s3_sync and coordinator.is_last_worker:
            await asyncio.to_thread(s3_sync.upload_final_files)
        return summary

    @asynccontextmanager
    async def open_capture_stack(self) -> AsyncIterator[CaptureStack]:
        """For adding records to a crawl that is not running. The caller holds the directory lock."""
        settings, output = self.settings, LocalOutput(self.directory)
        async with (
            open_async_frontier(get_frontier_url(self.directory, settings), settings) as frontier,
            open_capture_stack(settings, self.resources, output, frontier, self._observer) as stack,
        ):
            yield stack


class Coordinator:
    """Runs the steps before and after the pages, in the command that started or resumed the crawl."""

    def __init__(
        self, worker: Worker, finalizer: Finalizer, page_log: PageLog, s3_sync: S3Sync | None
    ) -> None:
        self._worker, self._config, self._frontier = worker, worker.config, worker.frontier
        self._directory, self._settings = worker.config.directory, worker.config.settings
        self._events, self._shutdown = worker.events, worker.shutdown
        self._finalizer, self._page_log, self._s3_sync = finalizer, page_log, s3_sync
        self.is_last_worker = False
        """Whether every other worker had ended when `run` returned."""

    async def run(self, retry: set[Outcome]) -> CrawlSummary:
        await self._recover_previous_run()
        await self._frontier.run_sync(lambda frontier: self._prepare_queue(frontier, retry))
        self._events.info(f"crawling into {self._settings.bucket or self._directory.path}")
        finished = await self._run_workers()
        if self.is_last_worker:
            return await self._finalize_crawl(finished)
        summary = await self._frontier.run_sync(lambda frontier: self._make_summary(frontier, finished))
        summary.remarks.append("Other workers are still running. Afterwards, `resume` completes the crawl.")
        return summary

    async def _recover_previous_run(self) -> None:
        await self._worker.upload_orphaned_files()
        await self._frontier.unregister_workers(COORDINATOR_PREFIX)  # a previous coordinator that was killed
        if not self._s3_sync and await self._frontier.close_registration():
            await self._repair_archive()
            if count := await self._frontier.run_sync(self._requeue_lost_pages):
                self._events.warning(
                    f"a WARC file was truncated or deleted; pages to capture again: {count:,}"
                )

    async def _repair_archive(self) -> None:
        for message in await _run_to_completion(lambda: repair_crawl(self._directory)):
            self._events.info(message)

    def _requeue_lost_pages(self, frontier: Frontier) -> int:
        lost_urls = [page.url for page in find_lost_pages(self._directory, frontier.iter_results())]
        frontier.requeue_urls(lost_urls)
        clear_losses(self._directory)
        return len(lost_urls)

    def _prepare_queue(self, frontier: Frontier, retry: set[Outcome]) -> None:
        counts, settings = frontier.get_counts(), self._settings
        frontier.requeue_urls(
            [page.url for page in frontier.iter_results() if self._needs_recapture(page, retry)]
        )
        if frontier.get_paused_hosts():
            retry.add(Outcome.BLOCKED)
        if not (counts.complete or counts.partial):
            retry.update((Outcome.FAILED, Outcome.BLOCKED))
        if settings.since and settings.dedup and not self._config.is_sole_writer:
            link_previous_crawl(self._directory, settings.since)
            if self._s3_sync:
                self._s3_sync.upload_files(self._directory.lineage_file)
        frontier.set_value(COMMAND_KEY, ControlCommand.CONTINUE)
        frontier.set_value(STATE_KEY, CrawlState.RUNNING)
        frontier.recover_queue(retry)
        frontier.add_seeds(settings.seeds)
        self._page_log.rewrite(frontier.iter_results())

    def _needs_recapture(self, page: PageResult, retry: set[Outcome]) -> bool:
        """Whether `page` is queued again even if its own outcome is not in `retry`."""
        return (
            (page.requires_authentication and Outcome.BLOCKED in retry)
            or (page.retryable and Outcome.FAILED in retry)
            or STILL_QUEUED_CODE in page.codes
            or has_links_to_recover(page, self._settings)
        )

    async def _run_workers(self) -> Finished | None:
        """Loops, because a worker that dies near the end leaves its pages queued."""
        while True:
            await self._frontier.open_registration()
            runner = self._worker if self._config.max_processes == 1 else Autoscaler(self._worker)
            finished = await runner.run()
            self.is_last_worker = await self._wait_for_workers()
            if not (finished and self.is_last_worker):
                return None
            result = await self._frontier.acquire_lease()
            if isinstance(result, Finished):
                return result
            if isinstance(result, Lease):
                await self._frontier.release_lease(result)

    async def _wait_for_workers(self) -> bool:
        """Returns False if this command was stopped and the other workers were not."""
        has_logged = False
        while not await self._frontier.close_registration():
            is_stopping = self._shutdown.requested.is_set()
            if is_stopping and await self._frontier.get_value(COMMAND_KEY) != ControlCommand.STOP:
                return False
            if not has_logged:
                has_logged = True
                self._events.info("waiting for the other workers to finish, or for their leases to expire")
            self._events.observer.on_progress(await self._frontier.get_counts())
            await asyncio.sleep(_POLL_INTERVAL)
        return True

    async def _finalize_crawl(self, finished: Finished | None) -> CrawlSummary:
        settings = self._settings
        if s3_sync := self._s3_sync:
            needs_records = bool(finished and (settings.wacz or settings.since or settings.verify))
            await _run_to_completion(lambda: s3_sync.merge_parts(with_records=needs_records))
        elif not self._config.is_sole_writer:
            await self._repair_archive()
        return await _run_to_completion(lambda: self._write_final_files(finished))

    def _write_final_files(self, finished: Finished | None) -> CrawlSummary:
        export_to_sqlite(self._directory, self._config.frontier_url)
        with FrontierReader(make_sqlite_url(self._directory.state_file), writable=True) as frontier:
            self._page_log.rewrite(frontier.iter_results())
            summary = self._make_summary(frontier, finished)
            if not summary.stopped:
                self._finalizer.write_outputs(summary, frontier)
            summary.remarks += get_outdated_wacz_warnings(self._directory)
            frontier.set_value(STATE_KEY, CrawlState.FINISHED if summary.is_finished else CrawlState.STOPPED)
        return summary

    def _make_summary(self, frontier: FrontierReader, finished: Finished | None) -> CrawlSummary:
        pages = map(self._page_log.redact_page, frontier.iter_results())
        summary = summarize_crawl(self._directory, frontier, pages)
        summary.limit, summary.stopped = (finished.limit, None) if finished else (None, self._shutdown.reason)
        summary.bucket, summary.skipped_seeds = self._settings.bucket, self._settings.skipped_seeds
        return summary


class Finalizer:
    """Writes the reports, the list of changes and the WACZ.

    The constructor validates `since` and the signing key, so that a crawl does not fail on them at its end.
    """

    def __init__(self, settings: Settings, directory: CrawlDirectory) -> None:
        self._settings, self._directory = settings, directory
        if settings.since:
            validate_previous_crawl(settings.since, directory.path)
        if settings.wacz:
            from browsercrawl.wacz.signing import create_signer

            self._signer = create_signer(settings.signing)

    def write_outputs(self, summary: CrawlSummary, frontier: FrontierReader) -> None:
        settings, directory = self._settings, self._directory
        seed_urls, hosts = [seed.url for seed in settings.seeds], frontier.list_hosts()
        write_heritrix_reports(directory, seed_urls, hosts, summary.counts.seconds, summary.limit)
        summary.report = write_report(directory)
        if settings.since:
            from browsercrawl.curate.changes import format_change_counts, write_changes

            counts = format_change_counts(write_changes(directory, settings.since, settings.changes))
            summary.remarks.append(
                f"Since {settings.since}: {counts}. They are listed in {directory.changes_file}"
            )
        if settings.wacz and summary.captured:
            from browsercrawl.wacz.export import export_wacz

            export = export_wacz(directory, signer=self._signer)
            summary.wacz = export.path
            summary.remarks.append(export.format_summary())


async def _run_to_completion[T](function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but cancellation waits for `function`, which needs the directory lock."""
    with ThreadPoolExecutor(1) as executor:
        return await asyncio.get_running_loop().run_in_executor(executor, function)
