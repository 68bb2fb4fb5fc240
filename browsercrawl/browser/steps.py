"""The steps of a visit. Each is an async function of the `Visit`; `page.steps` lists them by name."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from time import monotonic

from playwright.async_api import Error

from browsercrawl.browser.artifacts import (
    capture_full_page,
    capture_viewport,
    print_pdf,
    read_new_text,
    read_page,
    update_artifacts,
)
from browsercrawl.browser.cdp_page import FrameDetachedError, ScriptError, get_evaluation_result
from browsercrawl.browser.page_state import read_cookies
from browsercrawl.browser.site_cache import list_unproductive_controls
from browsercrawl.browser.visit import PageFrozenError, ReloadRequestedError, Visit
from browsercrawl.model import Link
from browsercrawl.request_log import Initiator
from browsercrawl.settings.base import compile_regex
from browsercrawl.settings.page import STEP_PLUGIN_GROUP, STEPS, Behaviour, read_script
from browsercrawl.util import urls
from browsercrawl.util.plugins import load_plugin

Step = Callable[[Visit], Awaitable[None]]

EARLY_TIMERS = "early timers"  # the first part of `linger`, which `settle` implies
_ARTIFACT_STEPS = ("screenshot", "full_page", "pdf", "read")
_EXPLORATION_STEPS = ("scroll", "linger")
_INTERACTION_STEPS = ("behaviours", "reveal")
# The page's links do not inherit the cookies that are set from the first of these steps on.
_ACTION_STEPS = (*_EXPLORATION_STEPS, *_INTERACTION_STEPS, "full_page", EARLY_TIMERS)
_STEP_INITIATORS = {"scroll": Initiator.SCROLL, "full_page": Initiator.SCROLL, "pdf": Initiator.SCROLL}
INITIAL_TIMER_SECONDS = 1  # later timers can remove content, so they run after the artifacts are captured
_EARLY_TIMER_SECONDS = 10  # what appears by then is still part of the page's first view
_MAX_CHECKPOINTS = 4  # pauses to update the artifacts, per call of `_advance_timers`
_compile_url_pattern = cache(compile_regex)

# The fraction of page.timeout that each step may use.
_SETTLE_TIME_FRACTION = 0.5
_CONSENT_TIME_FRACTION = 0.25
_WAIT_FOR_TIME_FRACTION = 1 / 3
_SCROLL_TIME_FRACTION = 0.4
_LINGER_TIME_FRACTION = 0.25
_SITE_BEHAVIOR_TIME_FRACTION = 1 / 3
_REVEAL_TIME_FRACTION = 0.5


def order_steps(names: Sequence[str]) -> list[str]:
    """The execution order: artifact steps move before adjacent exploration steps, which then update them."""
    groups = groupby(names, key=lambda name: name in _ARTIFACT_STEPS + _EXPLORATION_STEPS)
    ordered = [
        name for _, group in groups for name in sorted(group, key=lambda name: name in _EXPLORATION_STEPS)
    ]
    if "settle" in ordered and "linger" not in ordered:
        last_index = max(index for index, name in enumerate(ordered) if name in STEPS)
        index = next(
            (index for index, name in enumerate(ordered) if name in _INTERACTION_STEPS), last_index + 1
        )
        ordered.insert(index, EARLY_TIMERS)
    return ordered


async def run_steps(visit: Visit) -> None:
    """A step that fails makes the page partial, and the next one still runs."""
    rendering = visit.rendering  # after a reload, it describes the previous document
    rendering.text = rendering.dom = ""
    rendering.view = rendering.full_page = rendering.pdf = None
    names = order_steps(visit.settings.page.steps)
    first_action = next((index for index, name in enumerate(names) if name in _ACTION_STEPS), len(names))
    await _run_named_steps(visit, names[:first_action])
    visit.request_log.tab_state.loaded_cookies = await read_cookies(visit.window)
    await _run_named_steps(visit, names[first_action:])


async def _run_named_steps(visit: Visit, names: list[str]) -> None:
    for name in names:
        step, is_plugin = _load_step(name), name not in (*STEPS, EARLY_TIMERS)
        if initiator := Initiator.SCRIPT if is_plugin else _STEP_INITIATORS.get(name):
            await visit.set_initiator(initiator)
        try:
            await step(visit)
        except FrameDetachedError:
            visit.mark_partial(f"the {name} step was interrupted: its frame was detached")
        except ScriptError as error:
            visit.mark_partial(f"the {name} step failed: {error}")
        except PageFrozenError, ReloadRequestedError:
            raise
        except Exception as error:
            if not is_plugin or visit.window.crashed.is_set():
                raise
            visit.window.needs_replacement = True  # the plug-in may have left it in any state
            message = str(error).partition("\n")[0]
            visit.mark_partial(f"the {name} step failed: {type(error).__name__}: {message}")


@cache
def _load_step(name: str) -> Step:
    return _BUILT_IN_STEPS.get(name) or load_plugin(STEP_PLUGIN_GROUP, name, "page.steps")


async def settle_page(visit: Visit) -> None:
    await settle_frames(visit, min(INITIAL_TIMER_SECONDS, visit.settings.page.skip_ahead))


async def settle_frames(visit: Visit, seconds: float) -> None:
    """Wait until every frame is idle, running the timers that are due within `seconds`."""
    if (
        await visit.run_behavior(
            "settle", visit.get_deadline(_SETTLE_TIME_FRACTION), advanceMs=seconds * 1000
        )
        is None
    ):
        visit.mark_partial("the page was still loading when its time ran out (page.timeout)")


async def handle_consent(visit: Visit) -> None:
    """Dismiss a consent banner or wall as `page.consent` specifies."""
    note_count, settings = len(visit.rendering.notes), visit.settings
    previous_initiator = visit.request_log.tab_state.initiator
    try:
        await visit.run_behavior(
            "consent",
            visit.get_deadline(_CONSENT_TIME_FRACTION),
            choice=settings.page.consent,
            isLoggedIn=settings.logged_in,
        )
    finally:
        if (
            visit.request_log.tab_state.initiator is Initiator.CONSENT
        ):  # its permission to write ends with the choice
            await visit.set_initiator(previous_initiator)
    if len(visit.rendering.notes) > note_count:  # a choice in one frame can affect the others
        await settle_page(visit)


async def wait_for_selector(visit: Visit) -> None:
    if not (selector := visit.settings.page.wait_for):
        return
    await visit.set_initiator(Initiator.TIMER)  # timers are advanced until the selector matches
    if (
        await visit.run_behavior("waitFor", visit.get_deadline(_WAIT_FOR_TIME_FRACTION), selector=selector)
        is None
    ):
        visit.mark_partial(f"no element matched `{selector}` in time (page.wait_for)")


async def scroll_page(visit: Visit) -> None:
    max_batches = visit.settings.page.max_batches
    reports = await visit.run_behavior(
        "scroll", visit.get_deadline(_SCROLL_TIME_FRACTION), maxBatches=max_batches
    )
    if reports is None:
        visit.note("the page was still growing when the time for scrolling ran out (page.timeout)")
        await visit.call_agent("restoreScrollPositions")
    if reports is None or any(report.get("result") for report in reports):
        await update_artifacts(visit, "scroll")


async def run_timers(visit: Visit) -> None:
    """Run the timers that would fire for a reader who stays on the page."""
    await run_early_timers(visit)
    await _advance_timers(visit, visit.settings.page.skip_ahead, is_early=False)


async def run_early_timers(visit: Visit) -> None:
    page = visit.settings.page
    has_fired = await _advance_timers(visit, min(_EARLY_TIMER_SECONDS, page.skip_ahead), is_early=True)
    if has_fired and "scroll" in page.steps:  # a timer may have added lazy content
        await visit.set_initiator(Initiator.SCROLL)
        await scroll_page(visit)


async def _advance_timers(visit: Visit, seconds: float, *, is_early: bool) -> bool:
    """Pauses to capture new content before a later timer can remove it. True if any timer ran."""
    if not visit.has_timers:
        return False
    await visit.set_initiator(Initiator.TIMER)
    deadline, has_fired = visit.get_deadline(_LINGER_TIME_FRACTION), False
    for pauses_left in range(_MAX_CHECKPOINTS, -1, -1):
        options = {"advanceMs": seconds * 1000, "isEarly": is_early, "mayPause": pauses_left > 0}
        reports = await visit.run_behavior("linger", deadline, **options)
        results = [report["result"] for report in reports or [] if report.get("result")]
        has_fired |= any(result["hasFired"] for result in results)
        is_paused = any(result["isPaused"] for result in results)
        if reports is None:
            visit.note("the page's timers were still sending requests when their time ran out (page.timeout)")
        if reports is None or is_paused or any(result["hasChanged"] for result in results):
            if is_early and "consent" in visit.settings.page.steps:
                await handle_consent(visit)
            await update_artifacts(visit, "early_timers" if is_early else "late_timers")
        if not is_paused:
            break
    return has_fired


def get_site_behaviors(visit: Visit) -> list[Behaviour]:
    return [
        behavior
        for behavior in visit.settings.page.behaviours
        if _compile_url_pattern(behavior.url).search(visit.url)
    ]


async def run_site_behaviors(visit: Visit) -> None:
    """Apply the selectors and scripts in `page.behaviours`."""
    page = visit.settings.page
    for behavior in get_site_behaviors(visit):
        visit.has_clicked = True
        if behavior.click or behavior.hover:
            await visit.set_initiator(Initiator.CLICK)
            selectors = {"click": behavior.click, "hover": behavior.hover, "avoid": behavior.avoid}
            limits = {"maxClicks": page.max_clicks, "maxBatches": page.max_batches}
            if (
                await visit.run_behavior(
                    "reveal", visit.get_deadline(_SITE_BEHAVIOR_TIME_FRACTION), **selectors, **limits
                )
                is None
            ):
                visit.note("the job's selectors were still being clicked when time ran out (page.timeout)")
            await visit.set_initiator(Initiator.CLICK)
        if behavior.script:
            await _run_script(visit, behavior.script)
            await settle_frames(visit, page.skip_ahead)
        await read_new_text(visit)


async def _run_script(visit: Visit, script: Path) -> None:
    await visit.set_initiator(Initiator.SCRIPT)
    await visit.call_agent("beginClicking")
    try:
        async with asyncio.timeout(visit.get_deadline(_SITE_BEHAVIOR_TIME_FRACTION) - monotonic()):
            response = await visit.window.send(
                "Runtime.evaluate", expression=_wrap_script(script), awaitPromise=True, returnByValue=True
            )
        return_value = get_evaluation_result(response).get("value")
    except (ScriptError, TimeoutError, Error, ValueError) as error:
        visit.mark_partial(f"{script.name} failed: {str(error) or 'timed out'}")
        return
    for reference in return_value if isinstance(return_value, list) else []:
        if url := urls.normalize_url(str(reference), visit.url):
            visit.rendering.links.append(Link(url))


def _wrap_script(script: Path) -> str:
    return f"(async () => {{{read_script(script)}\n}})()"


async def reveal_content(visit: Visit) -> None:
    """Operate the controls that may show more content. The proxy blocks the writes that they cause."""
    page = visit.settings.page
    page_template = await visit.get_template()
    site_template = await visit.site_stats.templates.begin_page(urls.split_url(visit.url).origin)
    visit.has_clicked = True
    await visit.set_initiator(Initiator.CLICK)
    reports = await visit.run_behavior(
        "reveal",
        visit.get_deadline(_REVEAL_TIME_FRACTION),
        maxClicks=page.max_clicks,
        maxBatches=page.max_batches,
        isLoggedIn=visit.settings.logged_in,
        maxCombinations=page.max_combinations,
        unproductive=list_unproductive_controls(page_template, site_template),
        avoid=[selector for behavior in get_site_behaviors(visit) for selector in behavior.avoid],
    )
    await visit.set_initiator(Initiator.CLICK)  # the last control may have been a pager
    if reports is None:
        visit.note("controls were left untried when the time for clicking ran out (page.timeout)")
    results = [report["result"] for report in reports or [] if report.get("result")]
    visit.rendering.has_untried = reports is None or any(result["hasUntried"] for result in results)
    for result in results:
        for signature, content_hash, is_shared in result["controlResults"]:
            template = site_template if is_shared else page_template
            visit.site_stats.record_control_result(template, signature, content_hash, is_shared=is_shared)
    if reports is None or any(result["hasAddedText"] for result in results):
        await read_new_text(visit)


_BUILT_IN_STEPS: dict[str, Step] = {
    "settle": settle_page,
    "consent": handle_consent,
    "wait_for": wait_for_selector,
    "screenshot": capture_viewport,
    "scroll": scroll_page,
    "full_page": capture_full_page,
    "pdf": print_pdf,
    "linger": run_timers,
    EARLY_TIMERS: run_early_timers,
    "read": read_page,
    "behaviours": run_site_behaviors,
    "reveal": reveal_content,
}
