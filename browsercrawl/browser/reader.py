"""Operates an archived page with real input events, as a person would, and observes the result."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from time import monotonic
from typing import Any, NamedTuple, Protocol

from playwright.async_api import Dialog, ElementHandle, Error, Frame, JSHandle, Page, Request

from browsercrawl.browser.bundler import bundle_module
from browsercrawl.browser.launch import get_proxy_options
from browsercrawl.browser.pool import BrowserPool
from browsercrawl.request_log import Initiator, TabState
from browsercrawl.settings.model import Settings

__all__ = [
    "ActionType",
    "ArchiveView",
    "Control",
    "Device",
    "DirectView",
    "Observation",
    "Page",
    "Reader",
    "ReaderError",
    "open_reader_page",
]

_QUIET_SECONDS = 0.05
_MAX_BUSY_SECONDS = 1.5  # for timers and animations, which may never end
_MAX_NETWORK_SECONDS = 10
_CLOSE_TIMEOUT = 5
_MAX_SCROLL_STEPS = 4
_DRAG_START, _DRAG_END = 0.85, 0.25  # fractions of the element's width
_DRAG_PAUSE_SECONDS = 0.1  # before the release, so that no inertia moves the content further
_TYPED_TEXT = "history"
_CODE_TYPES = ("script", "stylesheet", "font", "other")  # prefetches are "other"
_STREAM_TYPES = ("media", "eventsource", "websocket")


class ReaderError(Exception):
    """The page crashed, hung or did not load."""


class Device(NamedTuple):
    name: str
    width: int
    height: int
    scale: float
    is_mobile: bool

    @property
    def context_options(self) -> dict[str, Any]:
        return {
            "viewport": {"width": self.width, "height": self.height},
            "device_scale_factor": self.scale,
            "is_mobile": self.is_mobile,
            "has_touch": self.is_mobile,
        }


class ActionType(StrEnum):
    CLICK = "click"
    SELECT = "select"
    DRAG = "drag"
    TYPE = "type"


class Control(NamedTuple):
    action_type: ActionType
    key: str  # identifies the element in another load of the page
    group: str  # equal for the items of one list
    label: str
    argument: str = ""  # the option to select, or the direction of a drag
    url: str = ""  # of a link
    is_disclosure: bool = False  # its markup declares that it shows content
    is_command: bool = False  # its markup declares an HTTP method or a confirmation

    def describe_action(self) -> str:
        if self.action_type is ActionType.SELECT:
            return f'select "{self.argument}" in "{self.label}"'
        if self.action_type is ActionType.DRAG:
            return f"drag {self.argument}"
        verb = "type in" if self.action_type is ActionType.TYPE else "follow" if self.url else "click"
        return f'{verb} "{self.label}"'


@dataclass
class Observation:
    """What the page did in response to one action. URLs are the original ones."""

    requested_urls: set[str] = field(default_factory=set)
    document_url: str | None = None  # of another document that replaced the page
    document_requests: set[str] = field(default_factory=set)  # the URLs which that document requested
    script_errors: list[str] = field(default_factory=list)
    broken_images: list[str] = field(default_factory=list)
    has_dialog: bool = False
    has_loaded_data: bool = False  # as opposed to code, which leaves the page's state as it is


class ArchiveView(Protocol):
    """A browser tab in which a replay engine shows archived pages."""

    @property
    def page(self) -> Page:
        """Receives the input events."""

    async def load_page(self, url: str) -> Frame:
        """Returns the frame that shows the page, and any page that it navigates to."""

    def to_original_url(self, url: str) -> str: ...

    def set_initiator(self, initiator: Initiator) -> None: ...


class DirectView:
    """An `ArchiveView` in which pages have their original URLs, because a proxy serves the archive."""

    def __init__(self, page: Page, tab_state: TabState) -> None:
        self.page, self._tab_state = page, tab_state

    async def load_page(self, url: str) -> Frame:
        await self.page.goto(url, wait_until="commit")
        return self.page.main_frame

    def to_original_url(self, url: str) -> str:
        return url

    def set_initiator(self, initiator: Initiator) -> None:
        self._tab_state.initiator = initiator


@asynccontextmanager
async def open_reader_page(
    browser: BrowserPool, settings: Settings, device: Device, proxy_url: str, init_script: str
) -> AsyncIterator[Page]:
    """A tab with none of the crawl's hooks, whose storage holds only the job's saved login."""
    process = await browser.get_process()
    page_settings = settings.page.model_copy(update={"mobile": device.is_mobile})
    process.context_count += 1
    process.visit_count += 1
    context = None
    try:
        context = await process.browser.new_context(
            proxy=get_proxy_options(proxy_url),
            accept_downloads=False,
            storage_state=browser.storage_state,
            locale=page_settings.locale,
            timezone_id=page_settings.timezone,
            user_agent=browser.get_user_agent(settings.model_copy(update={"page": page_settings})),
            **device.context_options,
        )
        await context.add_init_script(init_script)
        yield await context.new_page()
    except Error as error:
        raise ReaderError(error.message.partition("\n")[0]) from error
    finally:
        process.context_count -= 1
        if context:
            with suppress(Exception):  # the process may have exited
                await asyncio.wait_for(context.close(), _CLOSE_TIMEOUT)


class Reader:
    def __init__(self, view: ArchiveView, device: Device) -> None:
        self._view, self._page, self._device = view, view.page, device
        self._frame: Frame | None = None
        self._script: JSHandle | None = None
        self._observation = Observation()
        self._pending_requests: set[Request] = set()
        self._last_activity = monotonic()
        self._page.on("request", self._on_request)
        self._page.on("requestfinished", self._on_request_end)
        self._page.on("requestfailed", self._on_request_end)
        self._page.on("pageerror", self._on_script_error)
        self._page.on("dialog", self._dismiss_dialog)

    @property
    def url(self) -> str:
        assert self._frame
        return self._view.to_original_url(self._frame.url)

    async def load_page(self, url: str) -> Observation:
        try:
            self._frame = await self._view.load_page(url)
        except Error as error:
            raise ReaderError(error.message.partition("\n")[0]) from error
        return await self._finish_action()

    async def scroll_page(self) -> Observation:
        self._view.set_initiator(Initiator.SCROLL)
        height = await self._call_script("getScrollableHeight") or 0
        if height <= 0:
            return Observation()
        await self._page.mouse.move(self._device.width / 2, self._device.height / 2)
        step_count = min(1 + int(height // self._device.height), _MAX_SCROLL_STEPS)
        for _ in range(step_count):
            await self._page.mouse.wheel(0, height / step_count)
            await self._call_script("isBusy")
        return await self._finish_action()

    async def list_controls(self) -> list[Control]:
        controls = [
            Control(ActionType(row[0]), *row[1:]) for row in await self._call_script("listControls") or []
        ]
        return [
            control._replace(url=self._view.to_original_url(control.url)) if control.url else control
            for control in controls
        ]

    async def operate_control(self, control: Control) -> Observation | None:
        """None if `control` is covered, or was not in the latest result of `list_controls`."""
        if not self._script:
            return None
        try:
            handle = await self._script.evaluate_handle(
                "(script, key) => script.revealControl(key)", control.key
            )
            if not (element := handle.as_element()):
                return None
            self._view.set_initiator(Initiator.CLICK)
            await self._send_input(element, control)
        except Error:
            if not self._observation.document_url:
                return None
        return await self._finish_action()

    async def type_text(self) -> Observation:
        """Type into the focused field."""
        self._view.set_initiator(Initiator.INPUT)
        await self._page.keyboard.type(_TYPED_TEXT)
        return await self._finish_action()

    async def read_text(self) -> str:
        """The text of the page and its frames, whether visible or not."""
        assert self._frame
        frames, texts = [self._frame], []
        for frame in frames:
            frames += frame.child_frames
            with suppress(Error):  # the frame was detached
                texts.append(await frame.evaluate(f"{bundle_module('replay/text.js')}.readText()"))
        return "\n".join(texts)

    async def take_screenshot(self) -> bytes | None:
        with suppress(Error):
            return await self._page.screenshot(type="jpeg", quality=70, scale="css")
        return None

    async def _send_input(self, element: ElementHandle, control: Control) -> None:
        if control.action_type is ActionType.SELECT:  # the native option list is not part of the page
            await element.select_option(label=control.argument, force=True)
        elif control.action_type is ActionType.DRAG:
            await self._drag_element(element, is_leftward=control.argument == "left")
        elif self._device.is_mobile:
            await element.tap(force=True)
        else:
            await element.click(force=True)

    async def _drag_element(self, element: ElementHandle, *, is_leftward: bool) -> None:
        if not (box := await element.bounding_box()):
            return
        start, end = (_DRAG_START, _DRAG_END) if is_leftward else (1 - _DRAG_START, 1 - _DRAG_END)
        mouse, y = self._page.mouse, box["y"] + box["height"] / 2
        await mouse.move(box["x"] + start * box["width"], y)
        await mouse.down()
        await mouse.move(box["x"] + end * box["width"], y, steps=4)
        await asyncio.sleep(_DRAG_PAUSE_SECONDS)
        await mouse.up()

    async def _finish_action(self) -> Observation:
        await self._wait_until_idle()
        broken_images = await self._call_script("listBrokenImages") or []
        observation, self._observation = self._observation, Observation()
        observation.broken_images = list(map(self._view.to_original_url, broken_images))
        return observation

    async def _wait_until_idle(self) -> None:
        start_time = self._last_activity = monotonic()
        while monotonic() - start_time < _MAX_NETWORK_SECONDS:
            await asyncio.sleep(_QUIET_SECONDS)
            if self._pending_requests:
                continue
            last_activity = self._last_activity
            is_busy = await self._call_script("isBusy") is not False
            if last_activity == self._last_activity and not (
                is_busy and monotonic() - last_activity < _MAX_BUSY_SECONDS
            ):
                return
        self._pending_requests.clear()

    async def _call_script(self, function: str) -> Any:
        """Call an export of js/replay/reader.js. None if a navigation interrupts the call."""
        assert self._frame
        try:
            self._script = self._script or await self._frame.evaluate_handle(
                bundle_module("replay/reader.js")
            )
            return await self._script.evaluate("(script, name) => script[name]()", function)
        except Error as error:
            if self._page.is_closed() or "crashed" in error.message:
                raise ReaderError("the tab crashed") from error
            self._script = None
            return None

    def _on_request(self, request: Request) -> None:
        if not request.url.startswith("http"):
            return
        url, observation = self._view.to_original_url(request.url), self._observation
        observation.requested_urls.add(url)
        observation.has_loaded_data |= request.resource_type not in _CODE_TYPES
        if self._is_navigation(request):
            observation.document_url = url
            self._pending_requests.clear()
        elif observation.document_url:
            observation.document_requests.add(url)
        if request.resource_type not in _STREAM_TYPES:
            self._pending_requests.add(request)
            self._last_activity = monotonic()

    def _is_navigation(self, request: Request) -> bool:
        with suppress(Error):  # the first request of a pop-up has no frame
            return request.is_navigation_request() and request.frame is self._frame
        return False

    def _on_request_end(self, request: Request) -> None:
        if request in self._pending_requests:
            self._pending_requests.remove(request)
            self._last_activity = monotonic()

    def _on_script_error(self, error: Error) -> None:
        self._observation.script_errors.append(error.message.partition("\n")[0])

    async def _dismiss_dialog(self, dialog: Dialog) -> None:
        self._observation.has_dialog = True
        with suppress(Error):
            await dialog.dismiss()
