"""The asyncio interface to the frontier."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

from browsercrawl.frontier.frontier import Frontier
from browsercrawl.settings.model import Settings
from browsercrawl.util.concurrency import ignore_unretrieved_exception
from browsercrawl.util.retry import RetryPolicy


class AsyncFrontier:
    """Has the methods of `Frontier`, and runs them on one thread in call order.

    Each returns a future. The call is submitted at once, whether or not the future is awaited.
    """

    def __init__(self, frontier: Frontier, executor: ThreadPoolExecutor) -> None:
        self._frontier, self._executor = frontier, executor
        self._changed = asyncio.Event()
        self.retry_policy = frontier.retry_policy

        self.acquire_lease = self._wrap_method(frontier.acquire_lease)
        self.claim_speculative_request = self._wrap_method(frontier.claim_speculative_request)
        self.close_registration = self._wrap_method(frontier.close_registration)
        self.filter_accepted_links = self._wrap_method(frontier.filter_accepted_links)
        self.get_counts = self._wrap_method(frontier.get_counts)
        self.get_finished_count = self._wrap_method(lambda: frontier.finished_count)
        self.get_robots = self._wrap_method(frontier.get_robots)
        self.get_value = self._wrap_method(frontier.get_value)
        self.list_workers = self._wrap_method(frontier.list_workers)
        self.mark_uploaded = self._wrap_method(frontier.mark_uploaded)
        self.merge_template_states = self._wrap_method(frontier.merge_template_states)
        self.open_registration = self._wrap_method(frontier.open_registration)
        self.release_speculative_request = self._wrap_method(frontier.release_speculative_request)
        self.send_heartbeat = self._wrap_method(frontier.send_heartbeat)
        self.update_result = self._wrap_method(frontier.update_result)

        # These can change what `acquire_lease` returns, so they end `wait_for_change`.
        self.add_seeds = self._wrap_method(frontier.add_seeds, notify=True)
        self.add_sitemap_entries = self._wrap_method(frontier.add_sitemap_entries, notify=True)
        self.add_sitemaps = self._wrap_method(frontier.add_sitemaps, notify=True)
        self.finish_lease = self._wrap_method(frontier.finish_lease, notify=True)
        self.follow_redirect = self._wrap_method(frontier.follow_redirect, notify=True)
        self.mark_started = self._wrap_method(frontier.mark_started, notify=True)
        self.pause_host = self._wrap_method(frontier.pause_host, notify=True)
        self.release_lease = self._wrap_method(frontier.release_lease, notify=True)
        self.schedule_retry = self._wrap_method(frontier.schedule_retry, notify=True)
        self.set_value = self._wrap_method(frontier.set_value, notify=True)
        self.skip_url = self._wrap_method(frontier.skip_url, notify=True)
        self.store_robots = self._wrap_method(frontier.store_robots, notify=True)
        self.unregister_workers = self._wrap_method(frontier.unregister_workers, notify=True)
        self.update_settings = self._wrap_method(frontier.update_settings, notify=True)

    def run_sync[T](self, function: Callable[[Frontier], T]) -> asyncio.Future[T]:
        """Call `function` on the frontier's thread, for example to iterate over all results."""
        return self._wrap_method(function)(self._frontier)

    def notify_change(self) -> None:
        self._changed.set()

    async def wait_for_change(self, timeout: float) -> None:
        """Returns at once if `notify_change` was called since the previous wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()
        self._changed.clear()

    def _wrap_method[**P, T](
        self, method: Callable[P, T], *, notify: bool = False
    ) -> Callable[P, asyncio.Future[T]]:
        def submit_call(*args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
            future = asyncio.wrap_future(self._executor.submit(method, *args, **kwargs))
            if notify:
                future.add_done_callback(lambda _: self.notify_change())
            return ignore_unretrieved_exception(future)

        return submit_call


@asynccontextmanager
async def open_async_frontier(
    database_url: str, settings: Settings, worker_id: str = "", retry_policy: RetryPolicy | None = None
) -> AsyncIterator[AsyncFrontier]:
    create = database_url.startswith("sqlite")  # in PostgreSQL, a missing crawl means the wrong database
    frontier = await asyncio.to_thread(
        Frontier, database_url, settings, worker_id, create=create, retry_policy=retry_policy
    )
    with frontier, ThreadPoolExecutor(1, "frontier") as executor:
        try:
            yield AsyncFrontier(frontier, executor)
        finally:
            frontier.retry_policy.cancel()  # or the executor's shutdown would wait for an outage to end
