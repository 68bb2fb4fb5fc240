"""The steps of a repeat load: following routes, typing in the search box, and emulating another device."""

from typing import NamedTuple

from browsercrawl.browser.steps import get_site_behaviors, scroll_page, settle_page
from browsercrawl.browser.visit import Visit
from browsercrawl.request_log import Initiator

SEARCH_TEXT = "qzxjv"  # no real word, so that a request that contains it is a query to a server
_ACTION_TIME_FRACTION = 0.25  # of page.timeout


class Device(NamedTuple):
    name: str
    features: tuple[str, ...]
    """The page's code must use all of these. See js/agent/features.js."""
    is_phone: bool = False
    is_dense: bool = False
    is_dark: bool = False


# One property varies at a time, since a replay tool may report the crawl's pixel ratio on any screen.
DEVICES = (
    Device("phone", ("width",), is_phone=True),
    Device("dense", ("density",), is_dense=True),
    Device("dense_phone", ("width", "density"), is_phone=True, is_dense=True),
    Device("dark", ("scheme",), is_dark=True),
)
_PHONE_SIZE = (390, 844)
_DENSE_SCALE = 2
_MAX_PHONE_CLICKS = 50


class RouteResult(NamedTuple):
    is_routed: bool
    has_returned: bool
    """Whether the tab shows the original page again."""


def _list_avoided_selectors(visit: Visit) -> list[str]:
    return [selector for behavior in get_site_behaviors(visit) for selector in behavior.avoid]


async def read_link_shapes(visit: Visit) -> dict[str, str | None]:
    return await visit.call_agent("describeLinks", _list_avoided_selectors(visit)) or {}


async def follow_route(visit: Visit, url: str) -> RouteResult:
    await visit.set_initiator(Initiator.CLICK)
    reports = await visit.run_behavior(
        "route",
        visit.get_deadline(_ACTION_TIME_FRACTION),
        url=url,
        avoid=_list_avoided_selectors(visit),
        mayUseElement=not visit.settings.logged_in,  # its own listeners could do anything
    )
    result = reports[0].get("result") if reports else None
    return RouteResult(result["isRouted"], result["hasReturned"]) if result else RouteResult(False, False)


async def type_in_search_box(visit: Visit) -> None:
    await visit.run_behavior(
        "search",
        visit.get_deadline(_ACTION_TIME_FRACTION),
        text=SEARCH_TEXT,
        avoid=_list_avoided_selectors(visit),
        isLoggedIn=visit.settings.logged_in,
    )


async def emulate_device(visit: Visit, device: Device) -> None:
    """Call it before the page loads. The window must be replaced afterwards."""
    await _set_device_metrics(visit, device)
    if device.is_phone:
        await visit.window.send("Emulation.setTouchEmulationEnabled", enabled=True)
    if device.is_dark:
        await visit.window.page.emulate_media(color_scheme="dark")


async def _set_device_metrics(visit: Visit, device: Device) -> None:
    page = visit.settings.page
    width, height = _PHONE_SIZE if device.is_phone else (page.width, page.height)
    await visit.window.send(
        "Emulation.setDeviceMetricsOverride",
        width=width,
        height=height,
        screenWidth=width,
        screenHeight=height,
        deviceScaleFactor=_DENSE_SCALE if device.is_dense else page.scale,
        mobile=device.is_phone or page.mobile,
    )


async def explore_on_device(visit: Visit, device: Device) -> None:
    """Scroll, and on a phone operate the controls that the first load did not show."""
    page = visit.settings.page
    if "scroll" in page.steps:
        await visit.set_initiator(Initiator.SCROLL)
        await scroll_page(visit)
    if device.is_phone and not device.is_dense:
        await _set_device_metrics(visit, device._replace(is_phone=False))
        await settle_page(visit)
        seen_selector = await visit.call_agent("markVisibleControls")
        await _set_device_metrics(visit, device)
        await settle_page(visit)
        await visit.set_initiator(Initiator.CLICK)
        await visit.run_behavior(
            "reveal",
            visit.get_deadline(_ACTION_TIME_FRACTION),
            maxClicks=min(page.max_clicks, _MAX_PHONE_CLICKS),
            maxBatches=page.max_batches,
            maxCombinations=0,
            isLoggedIn=visit.settings.logged_in,
            unproductive=[],
            avoid=[*_list_avoided_selectors(visit), seen_selector or "*"],
        )
