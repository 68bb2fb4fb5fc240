"""Visits archived pages with the page's clock set to the time of capture."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from browsercrawl.browser.bundler import bundle_module
from browsercrawl.browser.pool import BrowserPool, Tab
from browsercrawl.browser.site_cache import SiteCache
from browsercrawl.model import Rendering
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.model import Settings

_PERTURBED_CLOCK_OFFSET = timedelta(seconds=67)  # changes both the minute and the second of a displayed clock
_COMMAND_TIMEOUT = 10


def make_clock_script(time: datetime) -> str:
    return _make_call_script(
        "replay/clock.js", "shiftClock", (time - datetime.now(UTC)) // timedelta(milliseconds=1)
    )


def make_replay_script(time: datetime, *, perturbed: bool) -> str:
    """Sets the page's clock and seeds its random numbers."""
    clock_script = make_clock_script(time + perturbed * _PERTURBED_CLOCK_OFFSET)
    return clock_script + _make_call_script("replay/seeded_random.js", "seedRandom", perturbed)


def _make_call_script(module: str, function: str, argument: object) -> str:
    return f"{bundle_module(module)}.{function}({json.dumps(argument)});"


def create_isolated_tab(browser: BrowserPool, proxy_url: str) -> Tab:
    """A tab with no storage from earlier pages, and with an empty site cache."""
    return browser.create_tab(proxy_url, site_cache=SiteCache())


async def replay_page(
    tab: Tab, request_log: RequestLog, settings: Settings, time: datetime, *, perturbed: bool
) -> Rendering | None:
    """With `perturbed`, random numbers, animations and clocks differ from those of an ordinary replay."""
    window = await tab.ensure_open()
    source = make_replay_script(time, perturbed=perturbed)
    try:
        async with asyncio.timeout(_COMMAND_TIMEOUT):
            script = await window.send("Page.addScriptToEvaluateOnNewDocument", source=source)
    except Exception:  # a dead driver's errors are plain exceptions
        window.needs_replacement = True
        return Rendering(losses=["the tab crashed"], crashed=True)
    rendering = await tab.visit(request_log, settings)
    needed_replacement = window.needs_replacement
    window.needs_replacement = True  # until this page's clock script is removed
    with suppress(Exception):
        async with asyncio.timeout(_COMMAND_TIMEOUT):
            await window.send("Page.removeScriptToEvaluateOnNewDocument", identifier=script["identifier"])
        window.needs_replacement = needed_replacement
    return rendering
