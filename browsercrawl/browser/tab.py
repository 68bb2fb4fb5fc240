"""A tab that is reused from page to page: a browser context with a proxy port of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol

from playwright.async_api import BrowserContext, Frame, StorageState

from browsercrawl.browser.cdp_page import CdpPage
from browsercrawl.browser.launch import get_proxy_options
from browsercrawl.browser.page_state import read_cookies, replace_cookies, reset_storage
from browsercrawl.browser.process import BrowserProcess
from browsercrawl.browser.site_cache import SiteCache
from browsercrawl.browser.steps import run_steps
from browsercrawl.browser.visit import Visit
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.model import Cookie, Rendering
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

MAX_PAGES_PER_RENDERER = 50  # a renderer releases little of its memory
_OPEN_TIMEOUT = 30
_CLOSE_TIMEOUT = 5
_OPEN_ATTEMPTS = 3


class SharedLogin(Protocol):
    """The login state that all tabs share."""

    @property
    def is_active(self) -> bool: ...
    def get_cookies(self) -> list[Cookie]: ...
    def update(self, cookies: list[Cookie], changed_entries: dict[str, dict[str, str]]) -> None: ...


class ProcessProvider(Protocol):
    """The part of `BrowserPool` that a tab uses."""

    @property
    def settings(self) -> Settings: ...
    @property
    def storage_state(self) -> StorageState | None: ...
    def get_user_agent(self, settings: Settings) -> str: ...
    async def get_process(self) -> BrowserProcess: ...


class Tab:
    def __init__(
        self, browser: ProcessProvider, proxy_url: str, site_cache: SiteCache, login: SharedLogin | None
    ) -> None:
        self._browser = browser
        self._proxy_url = proxy_url
        self._site_cache = site_cache
        self._login = login
        self._settings = browser.settings
        self._process: BrowserProcess | None = None
        self._context: BrowserContext | None = None
        self._window: CdpPage | None = None
        self.last_visit: Visit | None = None
        self._is_dirty = False
        """Whether the context holds state or queued requests of an earlier page."""
        self._origins: set[str] = set()
        """The origins that have had a document since storage was last reset."""
        self._context_options: tuple[dict[str, Any], StorageState | None] | None = None

    async def prepare(self) -> None:
        """Open the tab if it is not open, so that a visit starts at once."""
        await self.ensure_open()

    async def visit(self, request_log: RequestLog, settings: Settings) -> Rendering | None:
        """Load `request_log.url` and run the steps. None if there is no document to render."""
        return await self.run_visit(
            request_log, settings, request_log.inherited_cookies, lambda visit: visit.run(run_steps)
        )

    async def run_visit(
        self,
        request_log: RequestLog,
        settings: Settings,
        cookies: Sequence[Cookie],
        run: Callable[[Visit], Awaitable[Rendering | None]],
    ) -> Rendering | None:
        """Call `run` with a new visit that has `cookies`, and then remove the state that it left."""
        self._settings = settings
        window = await self._open_with_cookies(cookies)
        assert self._process
        self._process.visit_count += 1
        visit = self.last_visit = Visit(
            window, request_log, settings, self._site_cache.get_stats(request_log.url)
        )
        self._is_dirty = True  # also if the visit raises
        rendering = await run(visit)
        self._is_dirty = not await self._reset_storage(window) or visit.has_queued_requests
        if window.needs_replacement or window.visit_count >= MAX_PAGES_PER_RENDERER:
            await self._close_window()
        return rendering

    def omit_login_cookies(self, cookies: Sequence[Cookie]) -> list[Cookie]:
        """For a visit that must start with the login's current values, which may have been rotated."""
        login_keys = {cookie.key for cookie in self._get_login_cookies()}
        return [cookie for cookie in cookies if cookie.key not in login_keys]

    async def close(self) -> None:
        context, self._context, self._window = self._context, None, None
        if context and self._process:
            self._process.context_count -= 1
            if self._process.is_alive:
                with suppress(Exception):  # the process may be exiting
                    await asyncio.wait_for(context.close(), _CLOSE_TIMEOUT)

    async def ensure_open(self) -> CdpPage:
        for _ in range(_OPEN_ATTEMPTS):
            process = await self._browser.get_process()
            try:
                return await asyncio.wait_for(self._open_window(process), _OPEN_TIMEOUT)
            except Exception as error:  # a dead driver's errors are plain exceptions
                cause = str(error).partition("\n")[0] or "timed out"
                await process.check_health()
                await self.close()
        raise BrowsercrawlError(f"Chromium could not open a tab: {cause}")

    async def _open_window(self, process: BrowserProcess) -> CdpPage:
        options = (self._get_emulation_options(), self._browser.storage_state)
        if (
            not self._context
            or self._is_dirty
            or process is not self._process
            or options != self._context_options
        ):
            await self.close()
            self._context = await process.browser.new_context(
                proxy=get_proxy_options(self._proxy_url),
                accept_downloads=False,
                storage_state=options[1],
                **options[0],
            )
            self._process, self._context_options, self._is_dirty = process, options, False
            self._origins = set()
            process.context_count += 1
        if self._window and self._window.needs_replacement:
            await self._close_window()
            return await self._open_window(process)
        if not self._window:
            self._window = await CdpPage.open(self._context, self._settings.page)
            self._window.page.on("framenavigated", self._on_frame_navigated)
            process.pages.add(self._window)
        return self._window

    def _on_frame_navigated(self, frame: Frame) -> None:
        if url := urls.normalize_url(frame.url):
            self._origins.add(urls.split_url(url).origin)

    async def _open_with_cookies(self, inherited: Sequence[Cookie]) -> CdpPage:
        for _ in range(_OPEN_ATTEMPTS):
            window = await self.ensure_open()
            try:
                async with asyncio.timeout(_OPEN_TIMEOUT):
                    overridden = {cookie.key for cookie in inherited}
                    login_cookies = [
                        cookie for cookie in self._get_login_cookies() if cookie.key not in overridden
                    ]
                    await replace_cookies(window, [*login_cookies, *inherited])
                return window
            except Exception as error:  # a dead driver's errors are plain exceptions
                cause = str(error).partition("\n")[0] or "timed out"
                await self.close()
        raise BrowsercrawlError(f"Chromium could not set the cookies of a tab: {cause}")

    def _get_login_cookies(self) -> list[Cookie]:
        if self._login:
            return self._login.get_cookies()
        state = self._browser.storage_state
        return [Cookie.from_browser(cookie) for cookie in state.get("cookies", [])] if state else []

    async def _reset_storage(self, window: CdpPage) -> bool:
        """Remove what the page stored. False if that requires a new context."""
        if not self._origins:
            return True
        if window.needs_replacement or not self._context_options:
            return False
        origins, self._origins = self._origins, set()
        try:
            async with asyncio.timeout(_CLOSE_TIMEOUT * window.slowdown):
                reset = await reset_storage(window, origins, self._context_options[1])
                if self._login and self._login.is_active:
                    self._login.update(await read_cookies(window), reset.changed_entries)
        except Exception:  # a dead driver's errors are plain exceptions
            return False
        window.needs_replacement |= reset.needs_new_window
        return not reset.needs_new_context

    def _get_emulation_options(self) -> dict[str, Any]:
        page = self._settings.page
        return {
            "viewport": {"width": page.width, "height": page.height},
            "device_scale_factor": page.scale,
            "is_mobile": page.mobile,
            "has_touch": page.mobile,
            "locale": page.locale,
            "timezone_id": page.timezone,
            "user_agent": self._browser.get_user_agent(self._settings),
        }

    async def _close_window(self) -> None:
        window, self._window = self._window, None
        if window and self._process and self._process.is_alive:
            try:
                await asyncio.wait_for(window.close(), _CLOSE_TIMEOUT)
            except Exception:
                await self.close()
