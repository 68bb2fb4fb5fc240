"""The visit of one page in one tab: the object that every step receives, and its timeouts."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from playwright.async_api import Error

from browsercrawl.browser import outlinks
from browsercrawl.browser.cdp_page import MAX_FRAMES, CdpPage, FrameDetachedError, ScriptError
from browsercrawl.browser.network_idle import NetworkIdleWaiter
from browsercrawl.browser.site_cache import SiteStats
from browsercrawl.browser.templates import PageTemplate, make_template_key
from browsercrawl.model import FetchError, Rendering
from browsercrawl.policy.redirects import get_redirect_location
from browsercrawl.request_log import Initiator, RequestLog
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

BehaviorReport = dict[str, Any]

MAX_RELOADS = 2
_MAX_FRAME_PASSES = 5  # later passes cover frames that appeared during earlier ones
_MAX_RESTARTS = 8  # of a behavior in one frame, while new requests follow its end
_BEHAVIOR_TIME_FRACTION = 0.85  # of page.timeout; the rest is reserved for artifacts and link extraction


class PageFrozenError(Exception):
    """The renderer exceeded page.frozen_timeout for the second time."""


class ReloadRequestedError(Exception):
    """The page requested a reload, as cookie checks do."""


class Visit:
    def __init__(
        self, window: CdpPage, request_log: RequestLog, settings: Settings, site_stats: SiteStats
    ) -> None:
        self.window = window
        self.request_log = request_log
        self.settings = settings
        self.site_stats = site_stats
        self.rendering = Rendering()
        self._network_idle = NetworkIdleWaiter(
            request_log, window.request_tracker, settings.page.answer_timeout, site_stats
        )
        self.has_queued_requests = False
        """Whether requests are still queued in the browser. They would be attributed to the next page."""
        self.has_timers = True
        """Whether any frame had a timer left to run when it last reported."""
        self.has_clicked = False
        """Whether a step that clicks has started. Later navigations are links, not reloads."""
        self.features: dict[str, int] = {}
        """What a repeat load could explore. See js/agent/features.js."""
        self._start_time = monotonic()
        self._template: PageTemplate | None = None
        self._reload_count = 0
        self._blocked_count = 0
        self._has_frozen = False
        self._is_rendering_suspended = False
        self._intercepted_navigations: list[tuple[str, bool]] = []

    @property
    def url(self) -> str:
        """The page's URL after HTTP redirects, with its fragment."""
        document = self.request_log.document
        return (
            document.url + urls.split_url(self.request_log.url).fragment if document else self.request_log.url
        )

    def note(self, text: str) -> None:
        """Add `text` to the page's `notes` in pages.jsonl. The page stays complete."""
        if text not in self.rendering.notes:
            self.rendering.notes.append(text)

    def mark_partial(self, text: str) -> None:
        """Make the page partial, with `text` as the reason."""
        if text not in self.rendering.losses:
            self.rendering.losses.append(text)

    def get_deadline(self, timeout_fraction: float) -> float:
        """The monotonic deadline of a step that may use `timeout_fraction` of page.timeout."""
        timeout = self.settings.page.timeout
        return min(
            monotonic() + timeout_fraction * timeout, self._start_time + _BEHAVIOR_TIME_FRACTION * timeout
        )

    async def call_agent(self, method: str, *arguments: Any, frame: str | None = None) -> Any:
        """Call an agent method in `frame`, by default the main frame. None if the frame is detached."""
        with suppress(FrameDetachedError):
            return await self.call_with_hang_timeout(
                self.window.call_agent(frame or self.window.main_frame_id, method, *arguments)
            )
        return None

    async def get_template(self) -> PageTemplate:
        """The page's template, as of the first call. Call it before anything is clicked."""
        if not self._template:
            key = make_template_key(self.url, str(await self.call_agent("getStructureHash")))
            self._template = await self.site_stats.templates.begin_page(key)
        return self._template

    async def set_initiator(self, initiator: Initiator) -> None:
        """Attribute later requests to `initiator`, once those already made have reached the proxy."""
        if initiator is not self.request_log.tab_state.initiator:
            await self._network_idle.wait_for_queued_requests()
            self.request_log.tab_state.initiator = initiator

    async def show(self) -> None:
        """Resume painting, which is suspended during scrolling and clicks. Required before a screenshot."""
        if self._is_rendering_suspended:
            self._is_rendering_suspended = False
            await self.call_agent("resumeRendering")

    async def call_with_hang_timeout[T](self, awaitable: Awaitable[T]) -> T:
        """Await a call to the renderer. After page.frozen_timeout, terminate the blocking script, once."""
        timeout = self.settings.page.frozen_timeout
        task = asyncio.ensure_future(awaitable)
        try:
            start_time = monotonic()
            while (
                not task.done()
                and (remaining := start_time + timeout * self.window.slowdown - monotonic()) > 0
            ):
                await asyncio.wait([task], timeout=min(remaining, 1))
            if not task.done():
                self.mark_partial(f"the page froze for {timeout:g} s (page.frozen_timeout)")
                self.window.needs_replacement = True
                if self._has_frozen:
                    raise PageFrozenError
                self._has_frozen = True
                with suppress(TimeoutError, Error):
                    await asyncio.wait_for(self.window.terminate_script(), 1)
                if not (await asyncio.wait([task], timeout=1))[0] or task.exception():
                    raise FrameDetachedError  # the terminated script was the call itself
            return task.result()
        finally:
            task.cancel()

    async def run_behavior(
        self, behavior: str, deadline: float, **options: Any
    ) -> list[BehaviorReport] | None:
        """Run an agent behavior to completion in every frame. None if `deadline` passed first."""
        reports: dict[tuple[str, str], BehaviorReport] = {}
        for _ in range(_MAX_FRAME_PASSES):
            for document in [key for key in self.window.documents if key not in reports]:
                report = await self._run_behavior_in_frame(document[0], behavior, deadline, options)
                if report is None:
                    return None
                reports[document] = report
        self.has_timers = any(report.get("hasTimers") for report in reports.values())
        return [report for report in reports.values() if report]

    async def _run_behavior_in_frame(
        self, frame: str, behavior: str, deadline: float, options: dict[str, Any]
    ) -> BehaviorReport | None:
        restart_count = 0
        while await self._network_idle.wait_until_idle(deadline) and monotonic() < deadline:
            counts_before = self._count_requests()
            try:
                initiator = self.request_log.tab_state.initiator
                report: BehaviorReport = await self.call_agent(
                    "resumeBehavior", behavior, options, initiator, self._take_blocked_urls(), frame=frame
                )
            except ScriptError as error:
                self.mark_partial(f"`{behavior}` failed: {error}")
                return {}
            if not report:
                return {}
            for note in report["notes"]:
                self.note(note)
            if report["isReloadRequested"] and self._may_reload:
                raise ReloadRequestedError
            if next_initiator := report.get("nextInitiator"):
                await self.set_initiator(Initiator(next_initiator))
            self._is_rendering_suspended |= report["isRenderingSuspended"]
            if report["hasActed"]:
                self._network_idle.reset_poll_counts()
            if report["isDone"]:
                await self._wait_for_workers()
                restart_count += 1
                if counts_before == self._count_requests() or restart_count > _MAX_RESTARTS:
                    return report
        return None

    def _take_blocked_urls(self) -> list[str]:
        """The URLs of the write requests that were blocked since the previous call."""
        blocked = [
            exchange.url
            for exchange in self.request_log.exchanges
            if exchange.error is FetchError.WOULD_CHANGE
        ]
        new_urls, self._blocked_count = blocked[self._blocked_count :], len(blocked)
        return new_urls

    def _count_requests(self) -> tuple[int, int]:
        return self.window.request_tracker.request_count, len(self.request_log.exchanges)

    @property
    def _may_reload(self) -> bool:
        """False after an HTTP error status, where a reload could circumvent a block."""
        is_error_status = (self.request_log.documents[-1].status or 0) >= 400
        return self._reload_count < MAX_RELOADS and not (is_error_status or self.has_clicked)

    async def _wait_for_workers(self) -> None:
        for worker in self.window.page.workers:
            with suppress(Error, TimeoutError):  # evaluate() returns once the worker's thread is idle
                await asyncio.wait_for(worker.evaluate("0"), 1)

    async def run(self, steps: Callable[[Visit], Awaitable[None]]) -> Rendering | None:
        """Load the page and run `steps`. None if there is no document to render.

        Failures that the page causes are recorded in the result, not raised.
        """
        window, page = self.window, self.settings.page
        window.begin_visit(self.request_log.notify_activity, self._on_navigation_intercepted, self._on_dialog)
        steps_task = asyncio.create_task(self._load_and_run_steps(steps))
        crash_task = asyncio.create_task(window.crashed.wait())
        try:
            await asyncio.wait(
                [steps_task, crash_task], timeout=page.timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if crash_task.done() or (steps_task.done() and _is_crash(steps_task.exception())):
                window.needs_replacement = self.rendering.crashed = True
                self.mark_partial("the tab crashed, or used more memory than page.max_memory")
            elif not steps_task.done():
                window.needs_replacement = True
                self.mark_partial(f"the page took more than {page.timeout:g} s (page.timeout)")
                if not self._has_html:
                    return None
            elif not steps_task.result():
                await self._wait_for_download()
                return None
        except asyncio.CancelledError:
            window.needs_replacement = True
            raise
        finally:
            self.request_log.tab_state.initiator = Initiator.UNLOAD
            steps_task.cancel()
            crash_task.cancel()
        outlinks.add_intercepted_navigations(self.rendering, self._intercepted_navigations)
        for failure in window.request_tracker.list_transport_failures(
            self.request_log.exchanges, page.answer_timeout
        ):
            self.mark_partial(failure)
            window.needs_replacement = self.rendering.crashed = True
        self._network_idle.update_site_stats()
        await self.site_stats.templates.save_changes()
        self.rendering.has_script_error = window.has_script_error
        self.rendering.loaded = list(window.request_tracker.resource_types)
        return self.rendering

    def _on_navigation_intercepted(self, url: str, is_popup: bool) -> None:
        self._intercepted_navigations.append((url, is_popup or self.has_clicked))

    def _on_dialog(self) -> None:
        self.request_log.tab_state.initiator = Initiator.DIALOG

    @property
    def _has_html(self) -> bool:
        document = self.request_log.document
        return bool(document and document.status and document.is_html)

    @property
    def _is_from_browser_cache(self) -> bool:
        """Pages are never cached, but an image or a script that an earlier page loaded can be linked to."""
        document = self.request_log.document
        return document is None or bool(get_redirect_location(document))

    async def _wait_for_download(self) -> None:
        document = self.request_log.document
        while document in self.request_log.pending:
            await self.request_log.wait_for_activity(1)

    async def _load_and_run_steps(self, steps: Callable[[Visit], Awaitable[None]]) -> bool:
        error = await self.window.navigate(self.request_log.url)
        if not error and self._is_from_browser_cache:
            await self.window.send("Network.clearBrowserCache")
            error = await self.window.navigate(self.window.url)
        if error:
            return self._handle_navigation_error(error)
        with suppress(PageFrozenError):
            while True:
                try:
                    await steps(self)
                    break
                except ReloadRequestedError:
                    if not await self._reload_page():
                        return True
            await self._finish_page()
        return True

    def _handle_navigation_error(self, error: str) -> bool:
        """Returns whether there is a rendering to report although the navigation failed."""
        document = self.request_log.document
        # Any other error leaves Chromium's error page in the tab, which retries the navigation.
        self.window.needs_replacement |= error != "net::ERR_ABORTED"
        if error == "net::ERR_ABORTED" or (document and document.error):
            return False
        if not (document and document.status and document.status >= 400):
            self.mark_partial(f"Chromium failed to load the page: {error}")
        return True

    async def _reload_page(self) -> bool:
        self._reload_count += 1
        self.note("the page reloaded itself")
        await self._finish_page(is_reload=True)
        self.window.request_tracker.open_requests.clear()
        self.request_log.tab_state.initiator = Initiator.LOAD
        original, exchange_count = self.request_log.documents[-1], len(self.request_log.exchanges)
        if error := await self.window.navigate(self.url):
            self.window.needs_replacement = True
            self.mark_partial(f"Chromium failed to reload the page: {error}")
        reloaded = next(
            (
                exchange
                for exchange in self.request_log.exchanges[exchange_count:]
                if exchange.url == original.url
            ),
            original,
        )
        if not reloaded.get_header("location"):
            self.request_log.replace_document(reloaded)
        return not error

    async def _finish_page(self, *, is_reload: bool = False) -> None:
        """Extract each frame's outlinks, and block its further requests."""
        if self.window.frame_count > MAX_FRAMES:
            self.note(f"only the first {MAX_FRAMES} frames were read (built-in limit)")
        self.request_log.tab_state.initiator = Initiator.UNLOAD
        origins, has_shared_workers = set(), False
        for frame, _ in self.window.documents:
            try:
                extracted = await self.call_agent("finishPage", frame=frame)
            except ScriptError:
                extracted = None
            if extracted:
                origins.add(extracted["origin"])
                has_shared_workers |= extracted["hasSharedWorkers"]
                await self._add_frame_result(extracted, is_top=frame == self.window.main_frame_id)
            elif frame == self.window.main_frame_id:
                self.window.needs_replacement = True
                self.mark_partial("the page froze or navigated away before its links could be read")
        self.has_queued_requests |= not await self._network_idle.wait_for_queued_requests()
        if has_shared_workers:  # they keep running after their page is deactivated
            await self.window.navigate("about:blank")
        if self.window.page.context.service_workers and not is_reload:
            # A service worker would intercept the next page's requests.
            for origin in origins - {"null"}:
                await self.window.remove_service_workers(origin)

    async def _add_frame_result(self, extracted: dict[str, Any], *, is_top: bool) -> None:
        rendering, document = self.rendering, self.request_log.document
        refresh_header = document.get_header("refresh") if document else None
        await outlinks.add_frame_outlinks(
            rendering, extracted, self.url, is_top=is_top, refresh_header=refresh_header
        )
        for note in extracted["notes"]:
            self.note(note)
        rendering.unexplored += [(reason, label) for reason, label in extracted["unexplored"]]
        if extracted["hasMoreLinks"]:
            self.note("only the first 100,000 links of a frame were read (built-in limit)")
        if extracted["isTruncated"]:
            self.mark_partial(
                "only the first 250,000 elements of the document were rendered (built-in limit)"
            )
        if is_top:
            self.window.url = urls.strip_fragment(extracted["url"])  # the page may have changed it
            rendering.title = rendering.title or extracted["title"]
            self.features = extracted["features"]
            if self.features:
                await self.get_template()  # while the document is still there
            rendering.robots_meta = [(name, content) for name, content in extracted["meta"]]


def _is_crash(error: BaseException | None) -> bool:
    """Playwright reports a lost driver with a plain Exception."""
    return isinstance(error, Error) or type(error) is Exception
