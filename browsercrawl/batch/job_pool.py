"""Distributes a batch's jobs over worker processes."""

import subprocess
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from browsercrawl.batch.job import BatchJob
from browsercrawl.batch.results import JobResult
from browsercrawl.model import Outcome
from browsercrawl.process_pool import ChildProcess, ProcessPool, StopRequest


@dataclass(frozen=True)
class RunRequest:
    """The message that starts a job. The worker replies with `(job.directory, JobResult)`."""

    job: BatchJob
    is_resumed: bool
    retry_outcomes: Collection[Outcome]


class JobPool:
    """Starts up to `max_processes` workers on demand. `on_crash` receives each job of a worker that died."""

    def __init__(
        self,
        max_processes: int,
        on_result: Callable[[BatchJob, JobResult], None],
        on_crash: Callable[[BatchJob], None],
    ) -> None:
        self._max_processes, self._on_result, self._on_crash = max_processes, on_result, on_crash
        self._running_jobs: dict[ChildProcess, dict[Path, BatchJob]] = {}
        self._pool = ProcessPool(
            "browsercrawl.batch.worker", self._on_message, self._on_exit, stdout=subprocess.DEVNULL
        )

    @property
    def running_count(self) -> int:
        return sum(map(len, self._running_jobs.values()))

    def start_job(self, request: RunRequest) -> None:
        children = self._pool.children
        if len(children) < self._max_processes and all(self._running_jobs[child] for child in children):
            child = self._pool.spawn_child()
        else:
            child = min(children, key=lambda child: len(self._running_jobs[child]))
        self._running_jobs.setdefault(child, {})[request.job.directory] = request.job
        child.send_message(request)

    def stop_jobs(self, request: StopRequest) -> None:
        self._pool.broadcast_message(request)

    async def close(self) -> None:
        await self._pool.close()

    def _on_message(self, child: ChildProcess, message: tuple[Path, JobResult]) -> None:
        directory, result = message
        self._on_result(self._running_jobs[child].pop(directory), result)

    async def _on_exit(self, child: ChildProcess, _exit_status: int) -> None:
        # The exit has released the locks on the jobs' directories, so another worker can resume them.
        for job in self._running_jobs.pop(child).values():
            self._on_crash(job)
