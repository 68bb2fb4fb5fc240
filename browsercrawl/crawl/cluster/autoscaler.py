"""Adds worker processes to a crawl when the main process is saturated, and relays their events."""

import asyncio
import sys

import psutil

from browsercrawl.crawl.events import Event
from browsercrawl.crawl.worker import Worker
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.frontier.models import Finished
from browsercrawl.model import PageResult
from browsercrawl.process_pool import ChildProcess, ProcessPool, StopRequest

_POLL_INTERVAL = 0.5
_STARTUP_SECONDS = 1
_MIN_QUEUED_URLS = 50  # a shorter queue is drained before another browser repays its startup cost
_MIN_SLOT_UTILIZATION = 0.75
_SATURATED_CPU_PERCENT = 95  # of one core, which is about all that one Python process can use
_STOP_REASON = "the main process requested it"


class Autoscaler:
    """Runs `main_worker` in this process, and up to `max_processes - 1` workers in child processes."""

    def __init__(self, main_worker: Worker) -> None:
        self._main_worker = main_worker
        self._config = main_worker.config
        self._shutdown = main_worker.shutdown
        self._pool = ProcessPool("browsercrawl.crawl.cluster.worker_process", self._on_message, self._on_exit)
        self._worker_ids: dict[ChildProcess, str] = {}
        self._errors: dict[ChildProcess, BrowsercrawlError] = {}
        self._main_process = psutil.Process()

    async def run(self) -> Finished | None:
        """Return the result of `Worker.run` after every child process has exited."""
        scaling_task = asyncio.create_task(self._scale_up())
        shutdown_task = asyncio.create_task(self._forward_shutdown())
        try:
            finished = await self._main_worker.run()
            scaling_task.cancel()
            self._pool.broadcast_message(StopRequest(_STOP_REASON, immediate=False))
            await self._pool.wait_for_children()
            return finished
        finally:
            scaling_task.cancel()
            shutdown_task.cancel()
            await asyncio.gather(scaling_task, shutdown_task, return_exceptions=True)
            await self._pool.close()

    async def _scale_up(self) -> None:
        settings = self._config.settings
        # The main worker logs in first, because sites lock an account after repeated password failures.
        while settings.logins and self._main_worker.scheduler is None:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_INTERVAL)
        for process_index in range(1, self._config.max_processes):
            while not (settings.processes or await self._should_scale_up()):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_INTERVAL)
            if self._shutdown.requested.is_set():
                return
            self._start_child(process_index)
            if not settings.processes:
                await asyncio.sleep(_STARTUP_SECONDS)  # so that the next measurement includes it

    async def _should_scale_up(self) -> bool:
        """Whether the workers are saturated and the queue is long. Politeness delays leave them idle."""
        scheduler = self._main_worker.scheduler
        if scheduler is None or self._shutdown.requested.is_set():
            return False
        is_cpu_saturated = self._main_process.cpu_percent() >= _SATURATED_CPU_PERCENT
        if not (scheduler.is_full or is_cpu_saturated):
            return False
        counts = await self._main_worker.frontier.get_counts()
        slot_count = scheduler.concurrency * (len(self._worker_ids) + 1)
        remaining_count = min(
            counts.queued, (self._main_worker.live_config.settings.max_pages or sys.maxsize) - counts.pages
        )
        return remaining_count >= _MIN_QUEUED_URLS and (
            is_cpu_saturated or counts.active >= _MIN_SLOT_UTILIZATION * slot_count
        )

    def _start_child(self, process_index: int) -> None:
        config = self._main_worker.make_child_config(process_index)
        child = self._pool.spawn_child()
        self._worker_ids[child] = config.worker_id
        child.send_message(config)

    async def _forward_shutdown(self) -> None:
        for event in (self._shutdown.requested, self._shutdown.immediate):
            await event.wait()
            is_immediate = event is self._shutdown.immediate
            self._pool.broadcast_message(StopRequest(_STOP_REASON, immediate=is_immediate))

    def _on_message(self, child: ChildProcess, message: PageResult | Event | BrowsercrawlError) -> None:
        observer = self._main_worker.events.observer
        match message:
            case PageResult():
                observer.on_page(message)
            case Event():
                observer.on_event(message)
            case _:
                self._errors[child] = message

    async def _on_exit(self, child: ChildProcess, exit_status: int) -> None:
        if error := self._errors.get(child):
            self._shutdown.request(str(error).rstrip("."))
        elif exit_status:
            self._main_worker.events.warning(
                f"a worker process died with status {exit_status}; its pages are queued again"
            )
            await self._main_worker.upload_orphaned_files()
        await self._main_worker.frontier.unregister_workers(self._worker_ids[child])
