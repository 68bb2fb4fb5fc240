"""Resets a tab's cookies and storage between pages."""

import asyncio
import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import Error, StorageState

from browsercrawl.browser.cdp_page import CdpPage, FrameDetachedError
from browsercrawl.model import Cookie

_FILE_STORAGE = "cache_storage,file_systems,service_workers"


async def read_cookies(window: CdpPage) -> list[Cookie]:
    return [Cookie.from_browser(cookie) for cookie in await window.page.context.cookies()]


async def replace_cookies(window: CdpPage, cookies: Sequence[Cookie]) -> None:
    await window.send("Network.clearBrowserCookies")
    if not cookies:
        return
    parameters = [_to_cdp_cookie(cookie) for cookie in cookies]
    try:
        await window.send("Network.setCookies", cookies=parameters)
    except Error:  # one invalid cookie fails the batch, and the proxy accepts some that Chromium does not
        for cookie in parameters:
            with suppress(Error):
                await window.send("Network.setCookie", **cookie)


def _to_cdp_cookie(cookie: Cookie) -> dict[str, Any]:
    parameters: dict[str, Any] = {
        "name": cookie.name,
        "value": cookie.value,
        "domain": f".{cookie.domain}" if cookie.for_subdomains else cookie.domain,
        "path": cookie.path,
        "secure": cookie.secure,
        "httpOnly": cookie.http_only,
    }
    if cookie.same_site:
        parameters["sameSite"] = cookie.same_site
    if cookie.expires is not None:
        parameters["expires"] = cookie.expires
    if cookie.partition_site:
        parameters["partitionKey"] = {
            "topLevelSite": cookie.partition_site,
            "hasCrossSiteAncestor": cookie.has_cross_site_ancestor,
        }
    return parameters


@dataclass
class StorageReset:
    changed_entries: dict[str, dict[str, str]] = field(default_factory=dict)
    """The login's localStorage entries that the page changed, by origin."""
    needs_new_window: bool = False
    """An origin has no frame left, and only a frame can clear sessionStorage."""
    needs_new_context: bool = False
    """An origin of the login has no frame left to restore its localStorage."""


async def reset_storage(
    window: CdpPage, origins: Collection[str], login: StorageState | None
) -> StorageReset:
    """Clear the storage of `origins`, except for the entries in `login`."""
    logins = _get_login_storage(login, origins)
    frames = [frame for frame, _ in window.documents] if len(origins) > 1 else [window.main_frame_id]
    result, frameless_origins = StorageReset(), set(origins)
    for report in await asyncio.gather(*(_reset_frame(window, frame, logins) for frame in frames)):
        frameless_origins.discard(report["origin"])
        if report["changed"]:
            result.changed_entries[report["origin"]] = dict(report["changed"])
    result.needs_new_window = bool(frameless_origins)
    result.needs_new_context = not frameless_origins.isdisjoint(logins)

    async def clear_origin(origin: str) -> None:
        types = [_FILE_STORAGE]
        if origin in frameless_origins:
            types.append("local_storage")
        if not logins.get(origin, {}).get("databases"):
            types.append("indexeddb")
        await window.send("Storage.clearDataForOrigin", origin=origin, storageTypes=",".join(types))

    await asyncio.gather(*map(clear_origin, origins))
    return result


async def _reset_frame(window: CdpPage, frame: str, logins: dict[str, Any]) -> Any:
    try:
        result = await window.evaluate(frame, f"globalThis.resetStorage?.({json.dumps(logins)})")
    except FrameDetachedError:
        result = {}
    return json.loads(result["value"]) if "value" in result else {"origin": None, "changed": []}


def _get_login_storage(login: Any, origins: Collection[str]) -> dict[str, Any]:
    return {
        stored["origin"]: {
            "entries": [(entry["name"], entry["value"]) for entry in stored.get("localStorage", [])],
            "databases": [database["name"] for database in stored.get("indexedDB") or []],
        }
        for stored in (login or {}).get("origins", [])
        if stored["origin"] in origins
    }
