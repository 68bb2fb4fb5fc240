"""A Playwright page, and the DevTools sessions through which Python calls the agent in each frame."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from playwright.async_api import BrowserContext, CDPSession, Dialog, Error, Page

from browsercrawl.browser.bundler import bundle_module
from browsercrawl.browser.cdp_sessions import CdpMessage, CdpSession, PageSessions
from browsercrawl.browser.network_idle import RequestTracker
from browsercrawl.settings.page import PageSettings
from browsercrawl.util import urls

MAX_FRAMES = 100
ISOLATED_WORLD = "browsercrawl"  # where the agent runs; the page cannot replace its globals


class FrameDetachedError(Exception):
    """The frame was removed, or navigated to another document, before the call returned."""


class ScriptError(Exception):
    """An evaluated script threw an exception."""


class CdpPage:
    def __init__(self, page: Page, cdp_session: CDPSession) -> None:
        self.page = page
        self.request_tracker = RequestTracker()
        self.visit_count = 0
        self.has_script_error = False
        """Whether an uncaught error has occurred during the current visit."""
        self.needs_replacement = False
        """Whether a failure left this page in an unknown state, so that the next visit needs a new one."""
        self.slowdown = 1.0
        """The factor by which to extend renderer timeouts, because the machine is busy."""
        self.crashed = asyncio.Event()
        self._on_navigation_intercepted: Callable[[str, bool], None] = lambda url, is_popup: None
        self._on_dialog: Callable[[], None] = lambda: None
        self.main_frame_id = ""
        self.url = "about:blank"
        """The URL of the main frame, without its fragment."""
        self._cdp_session = cdp_session
        self._is_navigating = False
        self._loader_ids: dict[str, str] = {}  # by frame id
        self._context_ids: dict[str, int] = {}
        self._sessions = PageSessions(cdp_session, self._watch_session, self._remove_session)
        self._frame_sessions: dict[str, CdpSession] = {}
        self._evaluating_sessions: list[CdpSession] = []

    @classmethod
    async def open(cls, context: BrowserContext, settings: PageSettings) -> Self:
        page = await context.new_page()
        window = cls(page, await context.new_cdp_session(page))
        await window._install_hooks()
        # A screenshot uses only the device metrics that its own session has set.
        await window.send(
            "Emulation.setDeviceMetricsOverride",
            width=settings.width,
            height=settings.height,
            screenWidth=settings.width,
            screenHeight=settings.height,
            deviceScaleFactor=settings.scale,
            mobile=settings.mobile,
        )
        return window

    async def _install_hooks(self) -> None:
        self.page.on("crash", lambda _: self.mark_crashed())
        self.page.on("close", lambda _: self.mark_crashed())
        self.page.on("pageerror", self._on_script_error)
        self.page.on("popup", _close_popup)
        self.page.on("dialog", self._dismiss_dialog)
        self._cdp_session.on("Fetch.requestPaused", self._intercept_navigation)
        add_script = "Page.addScriptToEvaluateOnNewDocument"
        tree, *_ = await asyncio.gather(
            self.send("Page.getFrameTree"),
            self._sessions.enable(),
            self.send("Fetch.enable", patterns=[{"resourceType": "Document"}]),
            self.send(add_script, source=bundle_module("hooks/index.js")),
            self.send(add_script, source=bundle_module("agent/index.js"), worldName=ISOLATED_WORLD),
        )
        self.main_frame_id = tree["frameTree"]["frame"]["id"]

    def begin_visit(
        self,
        on_request_event: Callable[[], None],
        on_navigation_intercepted: Callable[[str, bool], None],
        on_dialog: Callable[[], None],
    ) -> None:
        """Replace the previous visit's callbacks.

        `on_navigation_intercepted(url, is_popup)` is called for each blocked navigation or pop-up.
        `on_dialog` is called before a JavaScript dialog is dismissed, while it blocks the page's script.
        """
        self.visit_count += 1
        self.has_script_error = False
        self.request_tracker.reset(on_request_event)
        self._on_navigation_intercepted, self._on_dialog = on_navigation_intercepted, on_dialog

    def _on_script_error(self, _error: Error) -> None:
        self.has_script_error = True

    def mark_crashed(self) -> None:
        self.needs_replacement = True
        self.crashed.set()

    async def _dismiss_dialog(self, dialog: Dialog) -> None:
        with suppress(Exception):  # the tab or the driver may be gone
            if dialog.type == "beforeunload":  # dismissing it would cancel our navigation
                await dialog.accept()
            else:
                self._on_dialog()
                await dialog.dismiss()

    def _watch_session(self, session: CdpSession) -> None:
        self.request_tracker.watch_session(session)
        session.on("Page.frameAttached", lambda event: self._register_frame(session, event["frameId"], ""))
        session.on("Page.frameNavigated", lambda event: self._on_navigated(session, event))
        session.on("Page.frameDetached", self._on_detached)
        session.on("Page.windowOpen", lambda event: self._on_navigation_intercepted(event["url"], True))
        session.on("Inspector.targetCrashed", lambda _: self.mark_crashed())

    def _remove_session(self, session: CdpSession) -> None:
        for frame in [frame for frame, owner in self._frame_sessions.items() if owner is session]:
            self._remove_frame(frame)

    def _on_navigated(self, session: CdpSession, event: CdpMessage) -> None:
        frame = event["frame"]
        if frame["id"] == self.main_frame_id:
            self._loader_ids.clear()
            self._context_ids.clear()
            self._frame_sessions.clear()
            self.url = frame["url"]
        self._register_frame(session, frame["id"], frame["loaderId"])
        if "unreachableUrl" in frame and frame["id"] != self.main_frame_id:  # Chromium's own error page
            del self._loader_ids[frame["id"]]

    def _on_detached(self, event: CdpMessage) -> None:
        if event["reason"] != "swap":  # which moves the frame to another process
            self._remove_frame(event["frameId"])

    def _remove_frame(self, frame: str) -> None:
        self._loader_ids.pop(frame, None)
        self._frame_sessions.pop(frame, None)
        self.request_tracker.remove_frame_requests(frame)

    def _register_frame(self, session: CdpSession, frame: str, loader_id: str) -> None:
        self._frame_sessions[frame] = session
        self._loader_ids[frame] = loader_id
        self._context_ids.pop(frame, None)

    async def _intercept_navigation(self, event: CdpMessage) -> None:
        """Abort the main frame's own navigations that the agent could not cancel."""
        with suppress(Exception):  # the request, the tab or the driver may be gone
            if event["frameId"] != self.main_frame_id or self._is_navigating:
                await self.send("Fetch.continueRequest", requestId=event["requestId"])
                return
            if event["request"]["method"] == "GET":
                self._on_navigation_intercepted(
                    event["request"]["url"] + event["request"].get("urlFragment", ""), False
                )
            await self.send("Fetch.failRequest", requestId=event["requestId"], errorReason="Aborted")

    async def send(self, method: str, **parameters: Any) -> CdpMessage:
        """Send a DevTools command."""
        return await self._sessions.send(method, parameters)

    async def terminate_script(self) -> None:
        """Terminate the script in the frame that is being called, or else in the main frame."""
        session = self._evaluating_sessions[-1] if self._evaluating_sessions else self._cdp_session
        await session.send("Runtime.terminateExecution", {})

    @property
    def documents(self) -> list[tuple[str, str]]:
        """`(frame id, loader id)` of each frame's current document, starting with the main frame."""
        return list(self._loader_ids.items())[:MAX_FRAMES]

    @property
    def frame_count(self) -> int:
        return len(self._loader_ids)

    async def navigate(self, url: str) -> str:
        """Wait until the document begins to arrive. Returns Chromium's error, if there is one."""
        if "#" in url and urls.strip_fragment(url) == self.url:  # it would only scroll
            await self.navigate("about:blank")
        self._is_navigating = True
        try:
            response = await self.send("Page.navigate", url=url)
        finally:
            self._is_navigating = False
        if (
            not (error := response.get("errorText", ""))
            and self._loader_ids.get(self.main_frame_id) != response["loaderId"]
        ):
            committed = asyncio.Event()
            self._cdp_session.once("Page.frameNavigated", lambda _: committed.set())
            await committed.wait()
        return str(error)

    async def call_agent(self, frame: str, method: str, *arguments: Any) -> Any:
        """Call a method of the frame's agent (js/agent/index.js)."""
        expression = f"globalThis.agent?.call({json.dumps(method)}, {json.dumps(arguments)})"
        response = await self.evaluate(frame, expression)
        if "value" not in response:
            raise FrameDetachedError
        return json.loads(response["value"])

    async def evaluate(self, frame: str, expression: str) -> CdpMessage:
        """Evaluate in the frame's isolated world. Returns DevTools' description of the result."""
        session = self._frame_sessions.get(frame, self._cdp_session)
        self._evaluating_sessions.append(session)
        try:
            if frame not in self._context_ids:
                world = await session.send(
                    "Page.createIsolatedWorld", {"frameId": frame, "worldName": ISOLATED_WORLD}
                )
                self._context_ids[frame] = world["executionContextId"]
            response = await session.send(
                "Runtime.evaluate",
                {"expression": expression, "contextId": self._context_ids[frame], "awaitPromise": True},
            )
        except Error as error:
            self._context_ids.pop(frame, None)
            if "Protocol error" in error.message and "crashed" not in error.message:
                raise FrameDetachedError from error
            raise
        finally:
            self._evaluating_sessions.remove(session)
        return get_evaluation_result(response)

    async def remove_service_workers(self, origin: str) -> None:
        await self.send("Storage.clearDataForOrigin", origin=origin, storageTypes="service_workers")

    async def close(self) -> None:
        await self.page.close()


def get_evaluation_result(response: CdpMessage) -> CdpMessage:
    if exception_details := response.get("exceptionDetails"):
        description = exception_details.get("exception", {}).get("description", exception_details["text"])
        raise ScriptError(description.partition("\n")[0][:300])
    result: CdpMessage = response["result"]
    return result


async def _close_popup(popup: Page) -> None:
    with suppress(Exception):
        await popup.close()
