"""Headed Chromium windows that a person operates: for a manual login, and for replay."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.async_api import BrowserContext, Error, Page, ProxySettings, StorageState, async_playwright

from browsercrawl.browser.launch import SITE_ISOLATION_ARG, find_chromium, get_proxy_options, has_display
from browsercrawl.browser.process import BrowserProcess, format_launch_error
from browsercrawl.browser.replay import make_clock_script
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.settings.login_state import LoginState
from browsercrawl.settings.model import Settings
from browsercrawl.util.concurrency import run_until


async def log_in_interactively(
    executable: Path, url: str, settings: Settings, wait_for_user: Callable[[], Awaitable[None]]
) -> LoginState:
    """The storage state once the last window is closed, or `wait_for_user` returns.

    No traffic is recorded, and the user's input is not read.
    """
    if not has_display():
        raise BrowsercrawlError(
            "There is no display to show a window on. Run `browsercrawl login` on a desktop, "
            "and copy the file that it saves to this machine."
        )
    async with async_playwright() as driver:
        try:
            browser = await driver.chromium.launch(
                executable_path=executable,
                headless=False,
                args=[SITE_ISOLATION_ARG],
                chromium_sandbox=settings.page.sandbox and os.geteuid() != 0,
            )
        except Error as error:
            raise BrowsercrawlError(format_launch_error(error, executable)) from None
        try:
            context = await browser.new_context(
                no_viewport=True,
                ignore_https_errors=settings.insecure,
                proxy=_get_upstream_proxy_options(settings),
            )
            await _open_and_wait(context, url, wait_for_user)
            return dict(await context.storage_state(indexed_db=True))
        except Error as error:
            if browser.is_connected():
                raise BrowsercrawlError(f"Nothing was saved: {error.message.splitlines()[0]}") from None
            raise BrowsercrawlError(
                "Nothing was saved, as Chromium quit. Close only its window, or press Enter in the terminal."
            ) from None
        finally:
            await browser.close()


async def _open_and_wait(
    context: BrowserContext, url: str, wait_for_user: Callable[[], Awaitable[None]]
) -> None:
    closed = asyncio.Event()
    context.on("page", lambda page: page.on("close", lambda _: None if context.pages else closed.set()))
    await (await context.new_page()).goto(url, wait_until="commit")
    await run_until(wait_for_user(), closed.wait())


def _get_upstream_proxy_options(settings: Settings) -> ProxySettings | None:
    if not settings.proxy:
        return None
    url = urlsplit(settings.proxy.get_secret_value())
    return {
        "server": f"{url.scheme.removesuffix('h')}://{url.netloc.rpartition('@')[2]}",
        "username": unquote(url.username or ""),
        "password": unquote(url.password or ""),
    }


def check_display() -> None:
    if not has_display():
        raise UsageError("There is no display to open a window on. Use --web to replay in any browser.")


async def open_replay_window(
    url: str, time: datetime, settings: Settings, login: StorageState | None, proxy_url: str, spki: str
) -> None:
    """Open `url` through `proxy_url`, with page clocks starting at `time`. Returns when all tabs close."""
    process, closed = BrowserProcess(settings.page), asyncio.Event()
    await process.launch(find_chromium(settings.browser, headed=True), spki, headed=True)
    try:
        process.browser.on("disconnected", lambda _: closed.set())
        context = await process.browser.new_context(
            proxy=get_proxy_options(proxy_url),
            no_viewport=True,
            storage_state=login,
            locale=settings.page.locale,
            timezone_id=settings.page.timezone,
        )

        def add_page_handlers(page: Page) -> None:
            page.on("close", lambda _: None if context.pages else closed.set())
            page.on("dialog", lambda _: None)  # without a listener, Playwright dismisses dialogs

        context.on("page", add_page_handlers)
        await context.add_init_script(make_clock_script(time))
        with suppress(Error):  # the window shows the error
            await (await context.new_page()).goto(url, wait_until="commit")
        await closed.wait()
    finally:
        await process.close()
