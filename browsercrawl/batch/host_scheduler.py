"""Decides which job starts next. Jobs on one host are rate-limited like the pages of one crawl."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count

from browsercrawl.batch.job import BatchJob
from browsercrawl.batch.results import JobResult
from browsercrawl.policy.politeness import get_host_concurrency, get_start_delay


@dataclass
class _HostQueue:
    shard_count: int
    waiting: deque[BatchJob] = field(default_factory=deque)
    running_count: int = 0
    is_exclusive: bool = False  # a multi-page job is running, and uses the host's whole request budget
    crawl_delay: float | None = None  # known once a job has ended
    next_start_time: float = -math.inf
    blocked_count: int = 0
    is_in_heap: bool = False

    def has_capacity(self) -> bool:
        if not self.waiting or not self.running_count:
            return bool(self.waiting)
        job = self.waiting[0]
        if self.is_exclusive or self.crawl_delay is None or not job.is_single_page:
            return False
        return (
            self.running_count
            < get_host_concurrency(job.settings.for_url(job.url), self.crawl_delay) // self.shard_count
        )

    def apply_delay(self, job: BatchJob, now: float) -> None:
        delay = get_start_delay(job.settings.for_url(job.url), self.crawl_delay)
        self.next_start_time = max(self.next_start_time, now + delay * self.shard_count)


class HostScheduler:
    """Each host's request rate is divided among the `shard_counts[host]` shards that have jobs on it."""

    def __init__(self, jobs: Iterable[BatchJob], shard_counts: Mapping[str, int] = {}) -> None:
        self._hosts: dict[str, _HostQueue] = {}
        self._ready_heap: list[tuple[float, int, _HostQueue]] = []
        self._sequence = count()
        for job in jobs:
            host = self._hosts.setdefault(job.host, _HostQueue(shard_counts.get(job.host, 1)))
            host.waiting.append(job)
        # The hosts with the most jobs take longest, so they start first.
        for host in sorted(self._hosts.values(), key=lambda host: -len(host.waiting)):
            self._push_if_ready(host)

    @property
    def next_start_time(self) -> float | None:
        """None if no job can start until another ends."""
        return self._ready_heap[0][0] if self._ready_heap else None

    def pop_ready_job(self, now: float) -> BatchJob | None:
        while self._ready_heap and self._ready_heap[0][0] <= now:
            host = heapq.heappop(self._ready_heap)[2]
            host.is_in_heap = False
            job = host.waiting.popleft() if host.has_capacity() and host.next_start_time <= now else None
            if job:
                host.running_count += 1
                host.is_exclusive = not job.is_single_page
                host.apply_delay(job, now)
            self._push_if_ready(host)
            if job:
                return job
        return None

    def requeue_job(self, job: BatchJob) -> None:
        """Run `job` again after its host's other jobs."""
        host = self._hosts[job.host]
        host.running_count -= 1
        host.waiting.append(job)
        self._push_if_ready(host)

    def finish_job(self, job: BatchJob, result: JobResult, now: float) -> list[BatchJob]:
        """Returns the jobs postponed to the next run, after `pace.host_failures` blocked jobs in a row."""
        host = self._hosts[job.host]
        host.running_count -= 1
        host.crawl_delay = max(host.crawl_delay or 0, result.crawl_delay)
        if host.crawl_delay or host.is_exclusive:  # its last page may have only just started
            host.apply_delay(job, now)
        host.blocked_count = host.blocked_count + 1 if result.is_blocked else 0
        postponed_jobs: list[BatchJob] = []
        if host.blocked_count >= job.settings.pace.host_failures:
            postponed_jobs, host.waiting = list(host.waiting), deque()
        self._push_if_ready(host)
        return postponed_jobs

    def _push_if_ready(self, host: _HostQueue) -> None:
        if not host.is_in_heap and host.has_capacity():
            host.is_in_heap = True
            heapq.heappush(self._ready_heap, (host.next_start_time, next(self._sequence), host))
