"""The entry point of a child process that `Autoscaler` starts. Its first message is a `WorkerConfig`."""

import asyncio
import os
from typing import NoReturn

from browsercrawl.crawl.config import WorkerConfig
from browsercrawl.crawl.events import Event, Observer
from browsercrawl.crawl.shutdown import Shutdown
from browsercrawl.crawl.worker import open_worker, validate_job
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.model import PageResult
from browsercrawl.process_pool import ParentConnection, StopRequest, connect_to_parent
from browsercrawl.util.garbage_collection import configure_gc


class _ForwardingObserver(Observer):
    def __init__(self, parent: ParentConnection) -> None:
        self._parent = parent

    def on_page(self, page: PageResult) -> None:
        self._parent.send_message(page)

    def on_event(self, event: Event) -> None:
        self._parent.send_message(event)


async def _handle_stop_requests(requests: asyncio.Queue[StopRequest], shutdown: Shutdown) -> NoReturn:
    while True:
        request = await requests.get()
        if request.immediate or not shutdown.requested.is_set():  # a repeated request would escalate
            shutdown.request(request.reason, immediate=request.immediate)


async def _run_worker(parent: ParentConnection) -> None:
    # Once the parent is dead, another command may resume the directory, so nothing more may be written.
    messages = parent.start_receiver(on_disconnect=lambda: os._exit(1))
    config: WorkerConfig = await messages.get()
    shutdown = Shutdown()
    stop_task = asyncio.create_task(_handle_stop_requests(messages, shutdown))
    try:
        resources = validate_job(config.settings)
        async with open_worker(config, resources, _ForwardingObserver(parent), shutdown) as worker:
            await worker.run()
    except BrowsercrawlError as error:
        parent.send_message(error)
    finally:
        stop_task.cancel()


if __name__ == "__main__":
    configure_gc()
    asyncio.run(_run_worker(connect_to_parent()))
