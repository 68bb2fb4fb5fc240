"""Runs a batch's unfinished jobs, several at a time."""

import asyncio
import math
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic

from browsercrawl.batch.host_scheduler import HostScheduler
from browsercrawl.batch.job import BatchJob
from browsercrawl.batch.job_pool import JobPool, RunRequest
from browsercrawl.batch.plan import BatchPlan
from browsercrawl.batch.results import JobResult, JobStatus, load_result_cache, read_previous_result
from browsercrawl.crawl.shutdown import Shutdown
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.model import Outcome
from browsercrawl.process_pool import StopRequest
from browsercrawl.util import system_resources

_MAX_CRASHES = 3
_JOBS_PER_PROCESS = 3  # fewer do not justify another Chromium
_TABS_PER_CRAWL = 2  # the default of `per_host`


class BatchObserver:
    """Receives a batch's progress events."""

    def on_batch_start(self, pending_count: int, total_count: int) -> None: ...

    def on_job_start(self, job: BatchJob) -> None: ...

    def on_job_end(self, job: BatchJob, result: JobResult) -> None: ...


class BatchRunner:
    """The constructor loads previous results. Pages with `retry_outcomes` are fetched again."""

    def __init__(self, plan: BatchPlan, retry_outcomes: Collection[Outcome], observer: BatchObserver) -> None:
        self.shutdown = Shutdown()
        self.results: dict[Path, JobResult] = {}
        self._plan, self._retry_outcomes, self._observer = plan, retry_outcomes, observer
        self._started_directories: set[Path] = set()
        self._crash_counts: Counter[Path] = Counter()
        self._changed = asyncio.Event()
        self._result_cache = load_result_cache(plan.output_directory)
        # New jobs go first, so that those that always fail cannot keep them from ever running.
        self._pending_jobs = sorted(
            filter(self._load_job_status, plan.jobs),
            key=lambda job: job.directory in self._started_directories,
        )

    def _load_job_status(self, job: BatchJob) -> bool:
        """Add the job's previous result to `results`, and return whether the job must run."""
        try:
            result = read_previous_result(job, self._result_cache)
        except BrowsercrawlError as error:
            self.results[job.directory] = JobResult(JobStatus.FAILED, str(error))
            return False
        self.results[job.directory] = result or JobResult(JobStatus.WAITING)
        if result:
            self._started_directories.add(job.directory)
        return not (result and result.is_finished) or any(
            outcome in result.retry_outcomes for outcome in self._retry_outcomes
        )

    async def run(self, concurrency: int | None) -> None:
        jobs, processes = self._pending_jobs, self._plan.common_settings.processes
        self._observer.on_batch_start(len(jobs), len(self.results))
        if not jobs:
            return
        max_processes = processes or system_resources.get_max_process_count()
        tabs = max_processes * system_resources.get_max_tab_count(max_processes)
        tabs_per_job = 1 if all(job.is_single_page for job in jobs) else _TABS_PER_CRAWL
        concurrency = min(concurrency or max(1, tabs // tabs_per_job), len(jobs))
        processes = processes or min(max_processes, math.ceil(concurrency * tabs_per_job / _JOBS_PER_PROCESS))
        self._tabs_per_job = min(max(tabs_per_job, tabs // concurrency), system_resources.get_max_tab_count())
        self._scheduler = HostScheduler(jobs, self._plan.shard_counts)
        self._pool = JobPool(processes, self._on_result, self._on_crash)
        shutdown_task = asyncio.create_task(self._forward_shutdown())
        try:
            await self._dispatch_jobs(concurrency)
        finally:
            shutdown_task.cancel()
            await self._pool.close()

    async def _dispatch_jobs(self, concurrency: int) -> None:
        while True:
            can_start = self._pool.running_count < concurrency and not self.shutdown.requested.is_set()
            next_start = self._scheduler.next_start_time if can_start else None
            if next_start is None and not self._pool.running_count:
                return
            if can_start and (job := self._scheduler.pop_ready_job(monotonic())):
                self._start_job(job)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(None if next_start is None else max(0, next_start - monotonic())):
                    await self._changed.wait()
            self._changed.clear()

    def _start_job(self, job: BatchJob) -> None:
        if job.settings.workers is None:  # by default, each job would use all of the machine's tabs
            job = replace(job, settings=job.settings.model_copy(update={"workers": self._tabs_per_job}))
        self._observer.on_job_start(job)
        self._pool.start_job(
            RunRequest(job, job.directory in self._started_directories, self._retry_outcomes)
        )
        self._started_directories.add(job.directory)

    async def _forward_shutdown(self) -> None:
        for event in (self.shutdown.requested, self.shutdown.immediate):
            await event.wait()
            self._pool.stop_jobs(
                StopRequest(str(self.shutdown.reason), immediate=event is self.shutdown.immediate)
            )
            self._changed.set()

    def _on_result(self, job: BatchJob, result: JobResult) -> None:
        self._changed.set()
        self.results[job.directory] = result
        self._observer.on_job_end(job, result)
        for postponed_job in self._scheduler.finish_job(job, result, monotonic()):
            reason = f"postponed to the next run, because {job.host} blocked several jobs in a row"
            self.results[postponed_job.directory].reason = reason

    def _on_crash(self, job: BatchJob) -> None:
        self._crash_counts[job.directory] += 1
        if self._crash_counts[job.directory] == _MAX_CRASHES:
            reason = f"its process died {_MAX_CRASHES} times. If memory ran out, lower --jobs"
            self._on_result(job, JobResult(JobStatus.FAILED, reason))
            return
        self.results[job.directory] = JobResult(JobStatus.STOPPED, "its process died")
        self._scheduler.requeue_job(job)
        self._changed.set()
