"""The entry point of a batch's worker process, which runs several jobs at a time in one Chromium."""

import asyncio
import gc
import traceback

from browsercrawl.batch.job_pool import RunRequest
from browsercrawl.batch.results import JobResult, JobStatus, read_job_result
from browsercrawl.browser.pool import SharedBrowserPools
from browsercrawl.crawl.crawler import Job
from browsercrawl.errors import BrowsercrawlError, StorageError
from browsercrawl.process_pool import ParentConnection, StopRequest, connect_to_parent
from browsercrawl.verify.job_runner import execute_job


class BatchWorker:
    def __init__(self, parent: ParentConnection, browsers: SharedBrowserPools) -> None:
        self._parent, self._browsers = parent, browsers
        self._jobs: set[Job] = set()

    async def run(self) -> None:
        """Handle requests until the parent disconnects, because the batch has ended or was killed."""
        requests = self._parent.start_receiver()
        async with asyncio.TaskGroup() as tasks:
            while request := await requests.get():
                if isinstance(request, StopRequest):
                    self._stop_jobs(request)
                else:  # eagerly, so that the job is registered before a StopRequest that is already queued
                    tasks.create_task(self._handle_run_request(request), eager_start=True)
            self._stop_jobs(StopRequest("the batch was killed", immediate=True))

    def _stop_jobs(self, request: StopRequest) -> None:
        for job in self._jobs:
            job.shutdown.request(request.reason, immediate=request.immediate)

    async def _handle_run_request(self, request: RunRequest) -> None:
        try:
            result = await self._run_job(request)
        except BrowsercrawlError as error:
            job_status = JobStatus.STOPPED if isinstance(error, StorageError) else JobStatus.FAILED
            result = JobResult(job_status, str(error))
        except Exception as error:  # a bug that one job triggers must not end the others
            frame = traceback.extract_tb(error.__traceback__)[-1]  # the message could contain a secret
            reason = f"internal error: {type(error).__name__} at {frame.filename}:{frame.lineno}"
            result = JobResult(JobStatus.FAILED, reason)
        self._parent.send_message((request.job.directory, result))

    async def _run_job(self, request: RunRequest) -> JobResult:
        job = Job(request.job.settings, new_browser=self._browsers.create_pool)
        self._jobs.add(job)
        try:
            summary = await execute_job(
                job,
                is_resumed=request.is_resumed,
                retry=request.retry_outcomes,
            )
        finally:
            self._jobs.remove(job)
        return await asyncio.to_thread(read_job_result, request.job, summary)


async def _main(parent: ParentConnection) -> None:
    gc.freeze()  # imported modules are most of what each collection would traverse
    async with SharedBrowserPools() as browsers:
        await BatchWorker(parent, browsers).run()


if __name__ == "__main__":
    asyncio.run(_main(connect_to_parent()))
