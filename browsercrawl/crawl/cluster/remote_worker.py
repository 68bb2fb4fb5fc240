"""`browsercrawl worker`: joins a crawl that another command started."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import tenacity

from browsercrawl.crawl.cluster.autoscaler import Autoscaler
from browsercrawl.crawl.cluster.metrics import serve_metrics
from browsercrawl.crawl.config import WorkerConfig, get_job_version, get_max_processes, make_pool_id
from browsercrawl.crawl.control import CrawlState, read_crawl_state
from browsercrawl.crawl.directory import get_working_directory, make_s3_sync
from browsercrawl.crawl.events import Observer
from browsercrawl.crawl.shutdown import Shutdown
from browsercrawl.crawl.worker import open_worker, validate_job
from browsercrawl.errors import UsageError
from browsercrawl.frontier.location import check_database_connection, get_frontier_url
from browsercrawl.settings.job_file import diff_settings
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory, StorageLocations, is_in_postgresql
from browsercrawl.util.retry import OutageError

if TYPE_CHECKING:
    from browsercrawl.crawl.cluster.s3_sync import S3Sync

_POLL_INTERVAL = 1.0


class RemoteWorker:
    """`local_settings` are this command's options. `load_job_settings` applies them to a job.yaml."""

    def __init__(
        self, local_settings: Settings, load_job_settings: Callable[[Path], Settings], observer: Observer
    ) -> None:
        if not (local_settings.out or local_settings.bucket):
            raise UsageError("--out is required: give the directory or s3:// URL of the crawl to join.")
        self._local_settings = local_settings
        self._load_job_settings = load_job_settings
        self._observer = observer
        self.directory = (
            CrawlDirectory(local_settings.out)
            if local_settings.out
            else get_working_directory(str(local_settings.bucket), ".worker")
        )
        self.shutdown = Shutdown()

    async def run(self, log_status: Callable[[str], None]) -> bool:
        """True if the crawl ran out of pages, False if stopped. `log_status` receives the wait reasons."""
        location = self._local_settings.bucket or self.directory.path
        with serve_metrics(self._local_settings.monitor, self._observer) as observer:
            s3_sync = await asyncio.to_thread(make_s3_sync, self._local_settings, self.directory)
            log_status = lru_cache(maxsize=1)(log_status)  # suppresses consecutive duplicates
            while not self.shutdown.requested.is_set():
                if await self._poll_servers(s3_sync, log_status):
                    if self._has_finished():
                        return True
                    if (has_finished := await self._join_crawl(observer)) is not None:
                        return has_finished
                if not self.shutdown.requested.is_set():
                    log_status(f"Waiting for a crawl to run in {location}.")
                    await self._wait_for_shutdown(_POLL_INTERVAL)
            return False

    async def _poll_servers(self, s3_sync: S3Sync | None, log_status: Callable[[str], None]) -> bool:
        """Check the database and download the job, retrying for up to `cluster.outage` seconds.

        False if the bucket holds no crawl yet, or shutdown was requested.
        """

        def log_outage(state: tenacity.RetryCallState) -> None:
            log_status(f"{state.outcome and state.outcome.exception()} Waiting for the server.")

        @tenacity.retry(
            retry=tenacity.retry_if_exception_type(OutageError),
            wait=tenacity.wait_fixed(_POLL_INTERVAL),
            stop=tenacity.stop_after_delay(self._local_settings.cluster.outage),
            sleep=self._wait_for_shutdown,
            before_sleep=log_outage,
            reraise=True,
        )
        async def poll_once() -> bool:
            if self.shutdown.requested.is_set():
                return False
            await asyncio.to_thread(check_database_connection, self._local_settings)
            return s3_sync is None or await asyncio.to_thread(s3_sync.download_metadata)

        return await poll_once()

    async def _wait_for_shutdown(self, timeout: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.shutdown.requested.wait(), timeout)

    def _has_finished(self) -> bool:
        directory = self.directory
        has_started = directory.state_file.exists() or directory.locations_file.exists()
        if has_started and not ((locations := StorageLocations.load(directory)) and locations.database):
            raise UsageError(
                "That crawl keeps its queue in state.db, so no worker can join it. Stop it, then run "
                "`browsercrawl resume --database`."
            )
        return read_crawl_state(directory) is CrawlState.FINISHED

    async def _join_crawl(self, observer: Observer) -> bool | None:
        """Return whether the crawl ran out of pages, or None if it does not accept workers now."""
        if not is_in_postgresql(self.directory):
            return None
        directory = CrawlDirectory.open_existing(self.directory.path)
        version, settings = get_job_version(directory), self._load_job_settings(directory.job_file)
        if changed := diff_settings(load_stored_settings(directory.job_file), settings):
            raise UsageError(
                f"A worker takes {', '.join(changed)} from the crawl's job. Remove that from its options "
                "and environment, or change the job with `browsercrawl control`."
            )
        url = get_frontier_url(directory, settings)
        if url.startswith("sqlite"):  # the crawl has just ended
            return None
        if settings.logged_in:
            os.umask(0o077)
        config = WorkerConfig(
            settings,
            version,
            directory,
            url,
            make_pool_id("worker"),
            get_max_processes(settings),
            workers_override=self._local_settings.workers,
        )
        async with open_worker(config, validate_job(settings), observer, self.shutdown) as worker:
            if not await worker.frontier.send_heartbeat():
                return None
            worker.events.info(f"{config.pool_id} has joined {settings.bucket or directory.path}")
            await worker.upload_orphaned_files()
            finished = await Autoscaler(worker).run()
        return finished is not None
