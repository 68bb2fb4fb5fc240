"""Acquires leases from the frontier and runs each in a slot, up to a concurrency limit."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

import psutil

from browsercrawl.crawl.config import LiveConfig, WorkerConfig, needs_browser
from browsercrawl.crawl.pipeline import PagePipeline, Slot
from browsercrawl.crawl.shutdown import Shutdown
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import Finished, Lease, Wait
from browsercrawl.util.system_resources import get_cpu_limit, get_max_tab_count

# A tab that changes site gets a new renderer, which costs about as much as a page, so it keeps its host.
_MAX_SAME_HOST_PAGES = 50
_CONCURRENCY_WITHOUT_BROWSER = 32
_SAMPLE_INTERVAL = 0.5
_BUSY_CPU_PERCENT = 85
_STALLED_SECONDS = 4  # other programs may keep the CPU busy while every tab waits for a slow host


class ConcurrencyController:
    """Raises the number of concurrent pages while all slots are in use and pages wait for the network."""

    def __init__(
        self,
        min_concurrency: int,
        max_concurrency: int,
        get_cpu_percent: Callable[[], float] = psutil.cpu_percent,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self.concurrency, self._max_concurrency = min(min_concurrency, max_concurrency), max_concurrency
        self._get_cpu_percent, self._clock = get_cpu_percent, clock
        self._last_sample_time = self._last_start_time = clock()
        get_cpu_percent()  # each call measures the time since the previous one

    @classmethod
    def from_config(cls, config: WorkerConfig) -> ConcurrencyController:
        if not needs_browser(config.settings):
            return cls(_CONCURRENCY_WITHOUT_BROWSER, _CONCURRENCY_WITHOUT_BROWSER)
        # One more tab than there are cores keeps the cores busy.
        return cls(int(get_cpu_limit() / config.max_processes) + 1, get_max_tab_count(config.max_processes))

    def record_page_start(self) -> None:
        self._last_start_time = self._clock()

    def record_saturation(self) -> None:
        now = self._clock()
        if self.concurrency < self._max_concurrency and now - self._last_sample_time >= _SAMPLE_INTERVAL:
            self._last_sample_time = now
            if self._get_cpu_percent() < _BUSY_CPU_PERCENT or now - self._last_start_time > _STALLED_SECONDS:
                self.concurrency += 1


class Scheduler:
    def __init__(
        self,
        config: WorkerConfig,
        live_config: LiveConfig,
        frontier: AsyncFrontier,
        pipeline: PagePipeline,
        open_slot: Callable[[], Awaitable[Slot]],
        shutdown: Shutdown,
    ) -> None:
        self._config, self._live_config, self._frontier = config, live_config, frontier
        self._pipeline, self._open_slot, self._shutdown = pipeline, open_slot, shutdown
        self._controller = ConcurrencyController.from_config(config)
        self._free_slots: list[Slot] = []
        self._active_count = 0
        self.is_paused = False

    @property
    def concurrency(self) -> int:
        """This process's share of the `workers` setting, or the adaptive limit if that is not set."""
        config = self._config
        if workers := config.workers_override or self._live_config.settings.workers:
            return max(len(range(config.process_index, workers, config.max_processes)), 1)
        return self._controller.concurrency

    @property
    def is_full(self) -> bool:
        return self._active_count >= self.concurrency

    async def run(self) -> Finished | None:
        """Returns how the crawl ended, or None after a shutdown request."""
        try:
            async with asyncio.TaskGroup() as tasks:
                return await self._dispatch_leases(tasks)
        except ExceptionGroup as group:
            error = group.exceptions[0]
        raise error

    async def _dispatch_leases(self, tasks: asyncio.TaskGroup) -> Finished | None:
        while not self._shutdown.requested.is_set():
            if self.is_full:
                self._controller.record_saturation()
            if self.is_full or self.is_paused:
                await self._frontier.wait_for_change(_SAMPLE_INTERVAL)
                continue
            result = await self._frontier.acquire_lease(self._get_preferred_hosts())
            if isinstance(result, Lease):
                self._controller.record_page_start()
                self._active_count += 1
                tasks.create_task(self._run_lease(result))
            elif isinstance(result, Finished) and not self._active_count:
                return result
            else:
                await self._frontier.wait_for_change(result.seconds if isinstance(result, Wait) else 1)
        return None

    def _get_preferred_hosts(self) -> set[str]:
        return {
            slot.host
            for slot in self._free_slots
            if slot.tab and slot.same_host_page_count % _MAX_SAME_HOST_PAGES
        }

    async def _run_lease(self, lease: Lease) -> None:
        slot = self._pop_free_slot(lease.host) or await self._open_slot()
        slot.same_host_page_count = slot.same_host_page_count + 1 if slot.host == lease.host else 1
        slot.host = lease.host
        await self._pipeline.process_lease(lease, slot)
        self._free_slots.append(slot)
        self._active_count -= 1
        self._frontier.notify_change()

    def _pop_free_slot(self, host: str) -> Slot | None:
        """Prefers a slot that was last on `host`, then the most recently freed, so that few tabs are used."""
        slot = max(reversed(self._free_slots), key=lambda slot: slot.host == host, default=None)
        if slot:
            self._free_slots.remove(slot)
        return slot
