"""Captures the screenshots, PDF, text and DOM of a page, and decides when to retake them."""

import asyncio
import base64
import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, Literal

from playwright.async_api import Error

from browsercrawl.browser.cdp_page import ISOLATED_WORLD
from browsercrawl.browser.outlinks import add_html_outlinks
from browsercrawl.browser.visit import Visit
from browsercrawl.model import FetchError

Comparison = dict[str, Any]
"""The content that one frame has lost and gained. See js/agent/baselines.js."""

# Content counts as a placeholder if far more content replaces it. Sizes are in characters.
_MIN_CONTENT_SIZE = 100
_MIN_GAIN_RATIO = 5
_MAX_LAZY_PLACEHOLDER_SIZE = 30  # of the distinct words that scrolling may replace, such as "Loading"
_SCREENSHOT_ATTEMPTS = 3

MAX_PIXELS = 85_000_000  # image libraries reject more as a decompression bomb
_STRIP_HEIGHT = 8192  # pixels; beyond its maximum texture size Chromium repeats the top of the page
MAX_PDF_PAGES = 500
MAX_DOM_ELEMENTS = 500_000
_DESCRIBE_DEPTH = 40
_SHADOW_ROOT = re.compile(r"<template (?=shadowrootmode=)")
_CLOSED_ROOT = '<template shadowrootmode="closed"'

# The fraction of page.timeout that each step may use.
_VIEWPORT_TIME_FRACTION = 1 / 6
_FULL_PAGE_TIME_FRACTION = 1 / 3
_PDF_TIME_FRACTION = 1 / 3


async def capture_viewport(visit: Visit) -> None:
    if visit.settings.screenshot == "none":
        return
    visit.rendering.view = (
        await capture_png(visit, visit.settings.page.timeout * _VIEWPORT_TIME_FRACTION)
        or visit.rendering.view
    )
    if not visit.rendering.view:
        visit.mark_partial("the screenshot could not be taken")


async def capture_png(visit: Visit, timeout: float, **clip_options: Any) -> bytes | None:
    """None on failure. Unlike Playwright's screenshot, this does not wait for pending web fonts."""
    await visit.show()
    try:
        async with asyncio.timeout(timeout):
            for _ in range(_SCREENSHOT_ATTEMPTS):
                with suppress(Error):  # the command fails before the first paint
                    response = await visit.window.send(
                        "Page.captureScreenshot", optimizeForSpeed=True, **clip_options
                    )
                    return base64.b64decode(response["data"])
                await visit.call_agent("resumeRendering")
    except TimeoutError:
        visit.window.needs_replacement = True
    return None


async def capture_full_page(visit: Visit) -> None:
    if visit.settings.screenshot != "full":
        return
    is_expanded = await visit.call_agent("expandScrollContainer")
    await _capture_content(visit)
    if is_expanded:
        await visit.call_agent("restoreScrollContainer")


async def _capture_content(visit: Visit) -> None:
    page = visit.settings.page
    metrics = await visit.call_with_hang_timeout(visit.window.send("Page.getLayoutMetrics"))
    width = max(1, math.ceil(metrics["cssLayoutViewport"]["clientWidth"]))
    content_height = max(1, math.ceil(metrics["cssContentSize"]["height"]))
    height = min(content_height, page.max_screenshot_height, int(MAX_PIXELS / (width * page.scale**2)))
    if height < content_height:
        visit.note(
            f"the screenshot shows {height:,} of {content_height:,} pixels (page.max_screenshot_height)"
        )
    timeout = max(visit.get_deadline(_FULL_PAGE_TIME_FRACTION) - monotonic(), page.timeout / 20)
    png = await _capture_strips(visit, width, height, monotonic() + timeout)
    visit.rendering.full_page = png or visit.rendering.full_page
    if not visit.rendering.full_page:
        visit.note("the full-page screenshot failed, so only the viewport's was kept")


async def _capture_strips(visit: Visit, width: int, height: int, deadline: float) -> bytes | None:
    strips, step = [], int(_STRIP_HEIGHT / visit.settings.page.scale)
    for top in range(0, height, step):
        clip = {"x": 0, "y": top, "width": width, "height": min(step, height - top), "scale": 1}
        if not (
            strip := await capture_png(visit, deadline - monotonic(), clip=clip, captureBeyondViewport=True)
        ):
            return None
        strips.append(strip)
    return strips[0] if len(strips) == 1 else await asyncio.to_thread(_join_strips, strips)


def _join_strips(strips: list[bytes]) -> bytes:
    from PIL import Image

    images = [Image.open(io.BytesIO(strip)) for strip in strips]
    joined_image, top = Image.new("RGB", (images[0].width, sum(image.height for image in images))), 0
    for image in images:
        with image:
            joined_image.paste(image, (0, top))
        top += image.height
    png = io.BytesIO()
    joined_image.save(png, "PNG", compress_level=1)
    return png.getvalue()


async def print_pdf(visit: Visit) -> None:
    if not visit.settings.pdf:
        return
    await visit.show()
    timeout = max(visit.get_deadline(_PDF_TIME_FRACTION) - monotonic(), visit.settings.page.timeout / 20)
    pdf_command = visit.window.page.pdf(format="A4", print_background=True, page_ranges=f"1-{MAX_PDF_PAGES}")
    try:
        visit.rendering.pdf = await asyncio.wait_for(pdf_command, timeout)
    except Error, TimeoutError:
        visit.window.needs_replacement = True
        if not visit.rendering.pdf:
            visit.mark_partial("the PDF could not be printed")
        return
    if visit.rendering.pdf.count(b"/Type /Page\n") >= MAX_PDF_PAGES:
        visit.note(f"the PDF ends after {MAX_PDF_PAGES} pages (built-in limit)")


async def read_page(visit: Visit) -> None:
    await read_dom(visit)
    await read_new_text(visit)


async def read_new_text(visit: Visit) -> None:
    """Append the text of each frame that has not been read yet."""
    if "read" not in visit.settings.page.steps:
        return
    has_blocked_write = any(
        exchange.error is FetchError.WOULD_CHANGE for exchange in visit.request_log.exchanges
    )
    frames = [frame for frame, _ in visit.window.documents]
    texts = [await visit.call_agent("takeUnreadText", has_blocked_write, frame=frame) for frame in frames]
    visit.rendering.text = "\n".join(filter(None, [visit.rendering.text, *texts])).strip()


async def read_dom(visit: Visit) -> None:
    rendering, window = visit.rendering, visit.window
    if not (page := await visit.call_agent("describeDocument")):
        return
    rendering.title, rendering.dom_snapshot = page["title"] or rendering.title, page["snapshot"]
    visit.request_log.tab_state.report_storage(page["storage"])
    if page["elementCount"] > MAX_DOM_ELEMENTS:
        visit.note(
            f"the DOM was not kept, as it has more than {MAX_DOM_ELEMENTS:,} elements (built-in limit)"
        )
        return
    document = await visit.call_with_hang_timeout(window.evaluate(window.main_frame_id, "document"))
    document_id = document["objectId"]
    response = await visit.call_with_hang_timeout(
        window.send("DOM.getOuterHTML", objectId=document_id, includeShadowDOM=True)
    )
    rendering.dom = str(response["outerHTML"])
    if rendering.dom.count(_CLOSED_ROOT) > page["closedRootCount"]:
        await visit.call_with_hang_timeout(_register_closed_roots(visit, document_id))
    if _SHADOW_ROOT.search(rendering.dom):
        await add_html_outlinks(rendering, _SHADOW_ROOT.sub("<div ", rendering.dom), page["base"])


async def _register_closed_roots(visit: Visit, document_id: str) -> None:
    """Pass closed declarative shadow roots to the agent. Only DevTools can access them."""
    window = visit.window
    nodes = [(await window.send("DOM.describeNode", objectId=document_id, depth=0))["node"]]
    while nodes:
        node = nodes.pop()
        if node.get("childNodeCount") and "children" not in node:  # one reply has a limited depth
            reply = await window.send(
                "DOM.describeNode", backendNodeId=node["backendNodeId"], depth=_DESCRIBE_DEPTH, pierce=True
            )
            node = {"children": [], **reply["node"]}
        nodes += node.get("children", [])
        nodes += [root for root in node.get("shadowRoots", []) if root["shadowRootType"] != "user-agent"]
        if node.get("shadowRootType") == "closed":
            await _register_root(visit, node["backendNodeId"])


async def _register_root(visit: Visit, node_id: int) -> None:
    window = visit.window
    world = await window.send(
        "Page.createIsolatedWorld", frameId=window.main_frame_id, worldName=ISOLATED_WORLD
    )
    root = await window.send(
        "DOM.resolveNode", backendNodeId=node_id, executionContextId=world["executionContextId"]
    )
    await window.send(
        "Runtime.callFunctionOn",
        functionDeclaration="function () { agent.addRoot(this) }",
        objectId=root["object"]["objectId"],
    )


async def update_artifacts(visit: Visit, cause: Literal["scroll", "early_timers", "late_timers"]) -> None:
    """Append new text, and retake each artifact that would lose no content.

    Late timers tend to add offers and warnings, so they update only the text and the DOM.
    """
    rendering = visit.rendering
    await read_new_text(visit)
    frames = [frame for frame, _ in visit.window.documents]
    comparisons = [
        comparison
        for frame in frames
        if (comparison := await visit.call_agent("compareWithBaselines", frame=frame))
    ]
    may_retake_images = cause != "late_timers" and monotonic() < visit.get_deadline(1)
    scopes = []
    if (
        may_retake_images
        and cause == "early_timers"
        and rendering.view
        and should_retake_viewport(comparisons)
    ):
        scopes.append("viewport")
        await capture_viewport(visit)
    if should_retake_page(comparisons, after_scroll=cause == "scroll"):
        scopes.append("page")
        if rendering.dom:
            await read_dom(visit)
        if may_retake_images and rendering.full_page:
            await capture_full_page(visit)
        if may_retake_images and rendering.pdf:
            await print_pdf(visit)
    for frame in frames if scopes else []:
        await visit.call_agent("updateBaselines", scopes, frame=frame)


def _sum_frames(comparisons: Sequence[Comparison], scope: str, measure: str) -> float:
    return float(sum(comparison[scope][measure] for comparison in comparisons))


def _is_lossless(lost: float, gained: float) -> bool:
    return lost == 0 or gained >= max(_MIN_CONTENT_SIZE, _MIN_GAIN_RATIO * lost)


def should_retake_viewport(comparisons: Sequence[Comparison]) -> bool:
    """Whether the viewport has changed, and still shows all that the screenshot shows."""
    lost, gained = (_sum_frames(comparisons, "viewport", measure) for measure in ("lost", "gained"))
    return (
        gained > 0 or any(comparison["hasViewportChanged"] for comparison in comparisons)
    ) and _is_lossless(lost, gained)


def should_retake_page(comparisons: Sequence[Comparison], *, after_scroll: bool) -> bool:
    """Whether the page still contains everything in the full-page screenshot, the PDF and the DOM."""
    lost = _sum_frames(comparisons, "page", "lost")
    hidden = _sum_frames(comparisons, "pageViewport", "lost")  # includes what an overlay covers
    if after_scroll:  # which replaces placeholders and restyles headers
        if _sum_frames(comparisons, "page", "lostDistinct") <= _MAX_LAZY_PLACEHOLDER_SIZE:
            lost = 0
        if hidden <= _sum_frames(comparisons, "pageViewport", "total") / 2:
            hidden = 0
    gained = max(_sum_frames(comparisons, scope, "gained") for scope in ("page", "pageViewport"))
    return _is_lossless(max(lost, hidden), gained)
