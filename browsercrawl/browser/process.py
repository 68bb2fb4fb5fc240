"""One Chromium process with its Playwright driver, and the watchdog that kills both if they hang."""

import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any
from weakref import WeakSet

import psutil
from playwright.async_api import Error, Playwright

from browsercrawl.browser.cdp_page import CdpPage
from browsercrawl.browser.launch import IGNORED_DEFAULT_ARGS, get_launch_args
from browsercrawl.browser.process_group import acquire_process_group
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.settings.page import PageSettings
from browsercrawl.util.concurrency import ignore_unretrieved_exception

_LAUNCH_TIMEOUT = 60
_CLOSE_TIMEOUT = 3
_HEALTH_CHECK_INTERVAL = 0.5
_EXPECTED_CPU_FRACTION = 0.5  # of a core; a renderer that gets less has its timeouts extended
_MAX_SLOWDOWN = 3
_SANDBOX_ERROR = (
    "Chromium's sandbox cannot start: this system does not let ordinary users create user namespaces. "
    "Allow them (sysctl kernel.unprivileged_userns_clone=1; on Ubuntu, an AppArmor profile for Chromium; "
    "in Docker, a seccomp profile that permits them) or install Debian's chromium-sandbox. Where the machine "
    "or container is itself the sandbox, go without: --set page.sandbox=false"
)


class BrowserProcess:
    version: str
    user_agent: str

    def __init__(self, settings: PageSettings, *, site_isolation: bool = True) -> None:
        self.site_isolation = site_isolation
        self.visit_count = 0
        self.context_count = 0
        self.pages: WeakSet[CdpPage] = WeakSet()
        self.is_alive = False
        self._settings = settings
        self._process_group = acquire_process_group()
        self._last_cpu_sample: tuple[float, dict[int, float]] = (monotonic(), {})
        self._driver: Playwright | None = None
        self._watchdog: asyncio.Task[None] | None = None

    async def launch(self, executable: Path, spki: str, *, headed: bool = False) -> None:
        try:
            async with asyncio.timeout(_LAUNCH_TIMEOUT):
                await self._start_chromium(executable, spki, headed)
        except BaseException as error:
            await self.close()
            if isinstance(error, Error | TimeoutError):
                raise BrowsercrawlError(format_launch_error(error, executable)) from error
            raise
        self.is_alive = True
        self._watchdog = asyncio.create_task(self._run_watchdog())

    async def _start_chromium(self, executable: Path, spki: str, headed: bool) -> None:
        driver_start = ignore_unretrieved_exception(self._process_group.driver)
        try:
            self._driver = await asyncio.shield(driver_start)
        except asyncio.CancelledError:
            # A cancelled start leaves Playwright's tasks running, with no handle to stop them.
            with suppress(Exception):
                self._driver = await asyncio.wait_for(driver_start, _CLOSE_TIMEOUT)
            raise
        self.browser = await self._driver.chromium.launch(
            executable_path=executable,
            headless=not headed,
            args=get_launch_args(spki, site_isolation=self.site_isolation),
            ignore_default_args=IGNORED_DEFAULT_ARGS,
            chromium_sandbox=self._settings.sandbox and os.geteuid() != 0,
        )
        self.browser.on("disconnected", lambda _: self._mark_crashed())
        self._cdp_session = await self.browser.new_browser_cdp_session()
        self._process_group.add_process(next(iter(await self._get_cpu_times("browser"))))
        self.version = self.browser.version
        user_agent = (await self._cdp_session.send("Browser.getVersion"))["userAgent"]
        self.user_agent = user_agent.replace("HeadlessChrome", "Chrome")

    def _mark_crashed(self) -> None:
        self.is_alive = False
        for window in self.pages:
            window.mark_crashed()

    async def _get_cpu_times(self, process_type: str) -> dict[int, float]:
        """The CPU seconds of each process of `process_type`, by PID."""
        response: dict[str, Any] = await self._cdp_session.send("SystemInfo.getProcessInfo")
        return {
            info["id"]: info["cpuTime"] for info in response["processInfo"] if info["type"] == process_type
        }

    async def _run_watchdog(self) -> None:
        while await self.check_health():  # noqa: ASYNC110
            await asyncio.sleep(_HEALTH_CHECK_INTERVAL)
        await self._process_group.close()

    async def check_health(self) -> bool:
        """Return whether Chromium responds, and kill each renderer that exceeds page.max_memory."""
        probe = ignore_unretrieved_exception(asyncio.create_task(self._get_cpu_times("renderer")))
        # Many short waits, so that a suspension of this process (Ctrl-Z, sleep) counts as only one.
        for _ in range(round(max(self._settings.frozen_timeout, 5) / _HEALTH_CHECK_INTERVAL)):
            if (await asyncio.wait([probe], timeout=_HEALTH_CHECK_INTERVAL))[0]:
                break
        if probe.cancel() or probe.cancelled() or probe.exception():
            self._mark_crashed()
            return False
        self._update_slowdown(probe.result())
        for pid in probe.result():
            with suppress(psutil.Error):
                if (renderer := psutil.Process(pid)).memory_info().rss > self._settings.max_memory:
                    renderer.kill()
        return True

    def _update_slowdown(self, cpu_times: dict[int, float]) -> None:
        """A frozen renderer uses all available CPU, so the busiest one measures the available CPU."""
        (previous_time, previous_cpu_times), now = self._last_cpu_sample, monotonic()
        self._last_cpu_sample = (now, cpu_times)
        max_cpu_seconds = max(
            (seconds - previous_cpu_times.get(pid, 0) for pid, seconds in cpu_times.items()), default=0
        )
        cpu_fraction = max(max_cpu_seconds / (now - previous_time), _EXPECTED_CPU_FRACTION / _MAX_SLOWDOWN)
        for window in self.pages:
            window.slowdown = max(1, _EXPECTED_CPU_FRACTION / cpu_fraction)

    async def close(self) -> None:
        was_alive, self.is_alive = self.is_alive, False
        if self._watchdog:
            self._watchdog.cancel()
        try:
            if was_alive:  # so that each process is reaped by its parent
                with suppress(Exception):
                    await asyncio.wait_for(self.browser.close(), _CLOSE_TIMEOUT)
                await self._stop_driver()
        finally:
            await self._process_group.close()
        await self._stop_driver()

    async def _stop_driver(self) -> None:
        if self._driver:
            with suppress(Exception):  # a dead driver's errors are plain exceptions
                await asyncio.wait_for(self._driver.stop(), _CLOSE_TIMEOUT)


def format_launch_error(error: Exception, executable: Path) -> str:
    error_text = str(error)
    if re.search(
        r"sandboxing failed|No usable sandbox|SUID sandbox|Failed to move to new namespace", error_text
    ):
        return _SANDBOX_ERROR
    error_lines = re.findall(r"\[err\] (.+)", error_text) or error_text.splitlines()[:1] or ["timed out"]
    cause = error_lines[-1]
    return f"{executable} did not start: {cause}. Check that it is a working Chromium, or use --browser."
