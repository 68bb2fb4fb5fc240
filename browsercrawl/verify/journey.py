"""One load of an archived page from empty storage, and the reader's actions on it."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from browsercrawl.browser.reader import ActionType, ArchiveView, Control, Device, Observation, Reader
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.resolver import ReplayMiss

MAX_REPETITIONS = 4  # of a control that keeps requesting new URLs, such as a zoom button

ControlPath = tuple[Control, ...]
"""A control, preceded by those that reveal it. The empty path stands for the page's load."""


class EngineView(ArchiveView, Protocol):
    def take_misses(self) -> list[ReplayMiss]:
        """The requests that the archive could not answer since the previous call."""


class ReplayEngine(Protocol):
    def open_view(
        self, page: CapturedPage, device: Device, *, perturbed: bool
    ) -> AbstractAsyncContextManager[EngineView]:
        """A view with empty storage. With `perturbed`, its clock and random numbers should differ."""


@dataclass
class Step:
    """The result of the last action of `path`."""

    path: ControlPath
    observation: Observation
    misses: list[ReplayMiss]
    url: str  # of the page afterwards
    text: str | None = None  # read after a load or a navigation
    repetition_misses: list[ReplayMiss] = field(default_factory=list)
    typing_misses: list[ReplayMiss] = field(default_factory=list)


class Journey:
    def __init__(self, view: EngineView, page: CapturedPage, device: Device) -> None:
        self.reader = Reader(view, device)
        self.controls: list[Control] = []
        """The controls that are visible now."""
        self.has_navigated = False
        self._view, self._page = view, page
        self._start_url = page.url
        self._requested_urls: set[str] = set()

    async def load_page(self, *, should_inspect: bool) -> Step:
        """With `should_inspect`, also scrolls through the page and reads its text."""
        observation = await self.reader.load_page(self._page.url)
        text = None
        if should_inspect:
            scrolling = await self.reader.scroll_page()
            observation.requested_urls |= scrolling.requested_urls
            observation.broken_images += scrolling.broken_images
            text = await self.reader.read_text()
        self._start_url = self.reader.url
        self._requested_urls |= observation.requested_urls
        self.controls = await self.reader.list_controls()
        return Step((), observation, self._view.take_misses(), self._start_url, text)

    async def follow_path(self, path: ControlPath) -> Step | None:
        """Skips the openers whose work is already done. None if a control cannot be reached."""
        keys = {control.key for control in self.controls}
        start = max((index for index, control in enumerate(path) if control.key in keys), default=0)
        for opener in path[start:-1]:
            if not await self.reader.operate_control(opener):
                return None
            self.controls = await self.reader.list_controls()
        self._view.take_misses()  # those of an opener belong to its own step
        return await self._operate_control(path)

    async def _operate_control(self, path: ControlPath) -> Step | None:
        control, reader = path[-1], self.reader
        if not (observation := await reader.operate_control(control)):
            return None
        step = Step(path, observation, self._view.take_misses(), reader.url)
        observation.requested_urls -= self._requested_urls
        self._requested_urls |= observation.requested_urls
        self.has_navigated = bool(observation.document_url) or _get_route(step.url) != _get_route(
            self._start_url
        )
        if self.has_navigated:
            step.text = await reader.read_text()
            return step
        if control.action_type is ActionType.TYPE:
            observation.requested_urls |= (await reader.type_text()).requested_urls
            step.typing_misses = self._view.take_misses()
        self.controls = await reader.list_controls()
        return step

    async def repeat_action(self, step: Step) -> None:
        """Repeat the action of `step` for as long as it requests new URLs."""
        control, new_urls = step.path[-1], step.observation.requested_urls
        if self.has_navigated or control.url or control.action_type is not ActionType.CLICK:
            return
        for _ in range(MAX_REPETITIONS):
            observation = await self.reader.operate_control(control) if new_urls else None
            if not observation or observation.document_url or observation.has_dialog:
                return
            new_urls = observation.requested_urls - self._requested_urls
            self._requested_urls |= new_urls
            step.repetition_misses += [
                miss for miss in self._view.take_misses() if miss.request.url in new_urls
            ]
            await self.reader.list_controls()


@asynccontextmanager
async def open_journey(
    engine: ReplayEngine, page: CapturedPage, device: Device, *, perturbed: bool = False
) -> AsyncIterator[Journey]:
    async with engine.open_view(page, device, perturbed=perturbed) as view:
        yield Journey(view, page, device)


def _get_route(url: str) -> str:
    """`url` without a fragment that only scrolls."""
    base, _, fragment = url.partition("#")
    return url if fragment.startswith(("/", "!")) else base
