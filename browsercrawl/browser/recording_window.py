"""A headed Chromium window in which a person browses through the recording proxy."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from playwright.async_api import BrowserContext, Error, Page, Route, StorageState

from browsercrawl.browser.bundler import bundle_module
from browsercrawl.browser.launch import find_chromium, get_proxy_options
from browsercrawl.browser.process import BrowserProcess
from browsercrawl.model import Rendering
from browsercrawl.settings.model import Settings
from browsercrawl.util.concurrency import run_until
from browsercrawl.util.redaction import Secrets

_IDLE_TIMEOUT = 10
_SNAPSHOT_TIMEOUT = 5


@dataclass(frozen=True)
class BrowsedPage:
    url: str
    time_origin: float  # identifies the document
    snapshot_time: datetime
    rendering: Rendering


class RecordingListener(Protocol):
    def on_password(self, password: str) -> None:
        """Called before the page can send `password`."""

    def on_login(self, url: str, cookies: Sequence[Mapping[str, Any]]) -> None:
        """Called after `on_password`, with the URL of the password's page and all the browser's cookies."""

    async def on_page(self, page: BrowsedPage) -> None:
        """Called once for each document of a tab."""


class _PasswordMonitor:
    """Reports complete passwords only, because a prefix such as `admin` would be redacted everywhere."""

    def __init__(self, context: BrowserContext, listener: RecordingListener) -> None:
        self._context, self._listener = context, listener
        self._unfinished_values: dict[float, tuple[str, str]] = {}  # by field ID: the page URL and the value
        self._login_urls: set[str] = set()
        self.pages_with_password: set[Page] = set()

    async def start(self) -> None:
        name = f"_{secrets.token_hex(8)}"
        await self._context.expose_binding(name, self._on_field_event)
        await self._context.add_init_script(
            f"{bundle_module('recording/passwords.js')}.reportPasswords('{name}');"
        )
        # A route holds each request until the earlier field events are handled. It also disables the cache.
        await self._context.route("**/*", self._on_request)

    def _on_field_event(self, source: dict[str, Any], field_id: float, value: str, is_final: bool) -> None:
        self.pages_with_password.add(source["page"])
        self._unfinished_values[field_id] = source["frame"].url, value
        if is_final:
            self._report_password(field_id)

    def _report_password(self, field_id: float) -> None:
        url, value = self._unfinished_values.pop(field_id)
        self._listener.on_password(value)
        self._login_urls.add(url)

    async def _on_request(self, route: Route) -> None:
        for field_id, (_, value) in list(self._unfinished_values.items()):
            (candidate := Secrets()).add(value)
            if candidate.occurs_in(
                route.request.url.encode() + b" " + (route.request.post_data_buffer or b"")
            ):
                self._report_password(field_id)
        with suppress(Error):  # the tab was closed
            for url in list(self._login_urls):
                self._listener.on_login(url, await self._context.cookies())
                self._login_urls.discard(url)
            await route.continue_()


class RecordingWindow:
    def __init__(
        self, settings: Settings, listener: RecordingListener, stop_requested: asyncio.Event
    ) -> None:
        """Closing the last tab sets `stop_requested`."""
        self._settings, self._listener, self._stop_requested = settings, listener, stop_requested
        self._tasks: set[asyncio.Task[None]] = set()
        self._seen_documents: set[float] = set()
        self._error: BaseException | None = None

    async def browse(
        self, url: str, proxy_url: str, spki: str, user_agent: str, login: StorageState | None
    ) -> None:
        """Open `url`. Returns when a stop is requested and the listener has received every page."""
        page_settings = self._settings.page
        process = BrowserProcess(page_settings)
        await process.launch(find_chromium(self._settings.browser, headed=True), spki, headed=True)
        try:
            process.browser.on("disconnected", lambda _: self._stop_requested.set())
            context = await process.browser.new_context(
                proxy=get_proxy_options(proxy_url),
                storage_state=login,
                service_workers="block",  # the proxy would not see the requests that one answers
                # The crawl's viewport, so that `verify` can compare the screenshots.
                viewport={"width": page_settings.width, "height": page_settings.height},
                device_scale_factor=page_settings.scale,
                is_mobile=page_settings.mobile,
                locale=page_settings.locale,
                timezone_id=page_settings.timezone,
                user_agent=user_agent,
            )
            self._password_monitor = _PasswordMonitor(context, self._listener)
            await self._password_monitor.start()
            context.on("page", self._add_page_handlers)
            with suppress(Error):  # the window shows the error
                page = await context.new_page()
                await run_until(page.goto(url, wait_until="commit"), self._stop_requested.wait())
            await self._stop_requested.wait()
            while self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            await process.close()
        if self._error:
            raise self._error

    def _add_page_handlers(self, page: Page) -> None:
        page.on("close", lambda _: None if page.context.pages else self._stop_requested.set())
        page.on("dialog", lambda _: None)  # without a listener, Playwright dismisses dialogs
        page.on("domcontentloaded", self._on_document)
        if page.url != "about:blank":  # a pop-up may have loaded already
            self._on_document(page)

    def _on_document(self, page: Page) -> None:
        self._password_monitor.pages_with_password.discard(page)
        self._tasks.add(task := asyncio.create_task(self._observe_document(page)))
        task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._error = self._error or error
            self._stop_requested.set()

    async def _observe_document(self, page: Page) -> None:
        """The first snapshot is used if the user leaves before the network is idle."""
        first = await self._take_snapshot(page)
        if first is None or first.time_origin in self._seen_documents:
            return
        self._seen_documents.add(first.time_origin)
        with suppress(Error):
            is_idle = page.wait_for_load_state("networkidle", timeout=_IDLE_TIMEOUT * 1000)
            await run_until(is_idle, self._stop_requested.wait())
        second = await self._take_snapshot(page)
        # A partly typed password is not yet a known secret, and may be in the DOM or visible.
        has_password = page in self._password_monitor.pages_with_password
        is_usable = second and second.time_origin == first.time_origin and not has_password
        await self._listener.on_page(second if second and is_usable else first)

    async def _take_snapshot(self, page: Page) -> BrowsedPage | None:
        snapshot, expression = None, f"{bundle_module('recording/snapshot.js')}.readDocument()"
        with suppress(Error, TimeoutError):
            async with asyncio.timeout(_SNAPSHOT_TIMEOUT):
                values = await page.evaluate(expression)
                rendering = Rendering(str(values["title"]), str(values["text"]), str(values["dom"]))
                snapshot = BrowsedPage(str(values["url"]), values["timeOrigin"], datetime.now(UTC), rendering)
                if self._settings.screenshot != "none":
                    view = await _take_screenshot(page)
                    is_same_document = await page.evaluate("performance.timeOrigin") == snapshot.time_origin
                    if is_same_document and page not in self._password_monitor.pages_with_password:
                        rendering.view = view
        return snapshot


async def _take_screenshot(page: Page) -> bytes:
    """Without scrollbars, as in a headless browser."""
    session = await page.context.new_cdp_session(page)
    try:
        await session.send("Emulation.setScrollbarsHidden", {"hidden": True})
        return await page.screenshot(caret="initial")
    finally:
        await session.detach()
