"""Explores archived pages as a reader would, independently of the steps that the crawl ran on them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from time import monotonic

from browsercrawl.browser.reader import Control, Device, ReaderError
from browsercrawl.policy.scope import Scope
from browsercrawl.report.verification import Coverage
from browsercrawl.settings.model import Settings
from browsercrawl.util.system_resources import get_max_tab_count
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.crawl_boundary import CrawlBoundary
from browsercrawl.verify.evaluation import MissClassifier
from browsercrawl.verify.exploration_plan import (
    MAX_PATH_LENGTH,
    PAGES_PER_TEMPLATE,
    PageVisit,
    Template,
    group_by_template,
)
from browsercrawl.verify.findings import Defect, Severity, StepClassifier
from browsercrawl.verify.journey import ControlPath, Journey, ReplayEngine, Step, open_journey
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.verify.resolver import ReplayMiss

PHONE = Device("phone", 390, 844, 2, is_mobile=True)
_DESKTOP = Device("desktop", 1360, 1020, 1, is_mobile=False)
_ACTIONS_PER_JOURNEY = 8
_MIN_JOURNEYS = 4  # whatever the time limit, so that a very short crawl is explored too
_PAGES_ADDED_PER_REPAIR = 2


@dataclass
class ActionResult:
    visit: PageVisit
    path: ControlPath
    defects: list[Defect]
    screenshot: bytes | None = None  # JPEG

    @property
    def failures(self) -> list[Defect]:
        return [defect for defect in self.defects if defect.severity is Severity.FAILURE]

    @property
    def patchable_misses(self) -> list[ReplayMiss]:
        return [
            defect.miss
            for defect in self.defects
            if defect.miss and defect.severity is not Severity.UNCAPTURABLE
        ]


class Explorer:
    """Keeps its progress between calls of `explore_pages`, so that a patch round repeats little."""

    def __init__(self, engine: ReplayEngine, settings: Settings, *, is_patching: bool = False) -> None:
        self._engine, self._settings, self._is_patching = engine, settings, is_patching
        self._templates: list[Template] = []
        self._visits: list[PageVisit] = []
        self._queue: asyncio.PriorityQueue[tuple[int, int, PageVisit]] = asyncio.PriorityQueue()
        self._sequence = count()
        self._results: dict[tuple[PageVisit, ControlPath], ActionResult] = {}
        self._operated: set[tuple[PageVisit, ControlPath]] = set()
        self._retried: set[tuple[PageVisit, ControlPath]] = set()
        self._repaired_visits: set[PageVisit] = set()
        self._page_count = self._journey_count = self._found_count = self._interrupted_count = 0
        self._deadline: float | None = None
        self._has_timed_out = False

    async def select_pages(self, pages: list[CapturedPage]) -> None:
        self._page_count = len(pages)
        self._templates = await asyncio.to_thread(group_by_template, pages)
        for template in self._templates:
            self._add_page(template)

    async def explore_pages(
        self, replay_index: ReplayIndex, boundary: CrawlBoundary, timeout: float | None
    ) -> None:
        """Runs until no visit has work left, or for `timeout` seconds. Retries are exempt from that limit."""
        self._replay_index, self._boundary = replay_index, boundary
        miss_classifier = MissClassifier(replay_index, Scope(self._settings))
        self._classifier = StepClassifier(self._settings, boundary, miss_classifier)
        if timeout is not None:
            self._deadline = monotonic() + timeout
        try:
            async with asyncio.TaskGroup() as task_group:
                tab_count = self._settings.workers or get_max_tab_count()
                workers = [task_group.create_task(self._run_worker()) for _ in range(tab_count)]
                await self._queue.join()
                for worker in workers:
                    worker.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def iter_results(self) -> Iterator[ActionResult]:
        """The actions that showed a defect."""
        return (result for result in self._results.values() if result.defects)

    def list_patchable_misses(self) -> list[tuple[CapturedPage, list[ReplayMiss]]]:
        misses: dict[CapturedPage, dict[object, ReplayMiss]] = defaultdict(dict)
        for result in self.iter_results():
            misses[result.visit.page] |= {miss.key: miss for miss in result.patchable_misses}
        return [
            (page.copy_with_index(self._replay_index), list(items.values())) for page, items in misses.items()
        ]

    def schedule_retries(self, patched_urls: set[str]) -> None:
        """Queue the actions that requested one of `patched_urls`."""
        visits = {}
        for result in list(self.iter_results()):
            if any(miss.url in patched_urls for miss in result.patchable_misses):
                visit = visits[result.visit] = result.visit
                del self._results[visit, result.path]
                self._retried.add((visit, result.path))
                if result.path:
                    visit.retry_paths.append(result.path)
                else:
                    visit.needs_inspection = True
        for visit in visits:
            self._enqueue_visit(visit)

    def get_coverage(self) -> Coverage:
        visits = [visit for visit in self._visits if visit.journey_count]
        link_count = sum(bool(path[-1].url) for _, path in self._operated)
        return Coverage(
            templates=len(self._templates),
            templates_explored=len({visit.template for visit in visits}),
            pages=self._page_count,
            pages_explored=len({visit.page for visit in visits}),
            pages_explored_on_phone=sum(visit.device.is_mobile for visit in visits),
            actions_found=self._found_count,
            links_followed=link_count,
            controls_operated=len(self._operated) - link_count,
            interrupted=self._interrupted_count,
            timed_out=self._has_timed_out,
        )

    def _add_page(self, template: Template) -> None:
        if page := template.take_page():
            settings = self._settings.for_url(page.url).page
            own_device = _DESKTOP._replace(width=settings.width, height=settings.height, scale=settings.scale)
            device = _DESKTOP if settings.mobile else own_device
            self._add_visit(PageVisit(page, device, template, page_index=template.visited_count - 1))

    def _add_visit(self, visit: PageVisit) -> None:
        self._visits.append(visit)
        self._enqueue_visit(visit)

    def _enqueue_visit(self, visit: PageVisit) -> None:
        """Breadth first, so that a time limit leaves no template out."""
        priority = visit.journey_count + 2 * visit.page_index + visit.device.is_mobile
        self._queue.put_nowait((priority, next(self._sequence), visit))

    @property
    def _is_past_deadline(self) -> bool:
        if self._deadline is not None and self._journey_count >= _MIN_JOURNEYS:
            self._has_timed_out |= monotonic() > self._deadline
        return self._has_timed_out

    async def _run_worker(self) -> None:
        while True:
            *_, visit = await self._queue.get()
            if visit.has_retries or (visit.has_work and not self._is_past_deadline):
                self._journey_count += 1
                await self._continue_visit(visit)
            self._queue.task_done()

    async def _continue_visit(self, visit: PageVisit) -> None:
        is_timed = self._journey_count > _MIN_JOURNEYS and not visit.has_retries
        page = await asyncio.to_thread(self._load_records, visit.page)
        unconfirmed: list[ActionResult] = []
        visit.journey_count += 1
        try:
            async with (
                asyncio.timeout(self._settings.page.timeout),
                open_journey(self._engine, page, visit.device) as journey,
            ):
                await self._run_journey(journey, visit, page, unconfirmed, is_timed=is_timed)
            is_interrupted = False
        except ReaderError, TimeoutError:  # the replay of the crawl's steps reports pages that hang or crash
            is_interrupted = True
            self._interrupted_count += 1
        for result in unconfirmed:
            if not self._is_checked_after_patch(result):
                await self._confirm_result(page, result)
            self._store_result(result)
        if visit.journey_count == 1 and not visit.device.is_mobile:
            self._add_visit(
                PageVisit(visit.page, PHONE, visit.template, visit.known_actions, visit.page_index)
            )
            if visit.template.visited_count < PAGES_PER_TEMPLATE:
                self._add_page(visit.template)
        if not is_interrupted:
            self._enqueue_visit(visit)

    def _load_records(self, page: CapturedPage) -> CapturedPage:
        """A copy, so that the records are freed after the journey."""
        page = page.copy_with_index(self._replay_index)
        _ = page.requests
        return page

    async def _run_journey(
        self,
        journey: Journey,
        visit: PageVisit,
        page: CapturedPage,
        unconfirmed: list[ActionResult],
        *,
        is_timed: bool,
    ) -> None:
        """Ends after an action that loaded data, so that each starts from the same state."""
        should_inspect, visit.needs_inspection = visit.needs_inspection, False
        step = await journey.load_page(should_inspect=should_inspect)
        if should_inspect:
            await self._record_step(visit, page, step, unconfirmed)
            await self._add_controls(visit, page, (), journey.controls)
        for action_index in range(_ACTIONS_PER_JOURNEY):
            if not (path := visit.choose_path()) or (is_timed and self._is_past_deadline):
                return
            visit.start_path(path)
            if not (action_step := await journey.follow_path(path)):
                if action_index:  # an earlier action may have covered or removed the control
                    visit.restore_path(path)
                    return
                visit.template.record_action(path[-1], is_empty=True, needs_repair=False)
                continue
            self._operated.add((visit, path))
            has_revealed = not journey.has_navigated and await self._add_controls(
                visit, page, path, journey.controls
            )
            await journey.repeat_action(action_step)
            result = await self._record_step(visit, page, action_step, unconfirmed)
            observation = action_step.observation
            has_requests = bool(observation.requested_urls or action_step.misses)
            visit.template.record_action(
                path[-1],
                is_empty=not result.failures
                and bool(journey.has_navigated or not (has_requests or has_revealed)),
                needs_repair=self._is_patching and bool(result.patchable_misses),
            )
            if observation.has_loaded_data or action_step.misses or journey.has_navigated:
                return

    async def _add_controls(
        self, visit: PageVisit, page: CapturedPage, opener: ControlPath, controls: list[Control]
    ) -> bool:
        """Returns whether any of `controls` is new."""
        # The crawl has read the links that a desktop shows at once, and decided on each.
        may_be_overlooked = bool(opener) or visit.device.is_mobile

        def should_operate(control: Control) -> bool:
            if not control.url:  # the other options of a list are not revealed by one of them
                return not (opener and opener[-1].key == control.key)
            if target := self._boundary.find_page(control.url):
                return target.url != page.url and target.is_html
            return may_be_overlooked and not self._boundary.get_exclusion_reason(page, control.url, control)

        new_controls = await asyncio.to_thread(
            list, filter(should_operate, visit.take_new_controls(controls))
        )
        self._found_count += len(new_controls)
        if len(opener) < MAX_PATH_LENGTH:
            visit.pending_paths += [(*opener, control) for control in new_controls]
        return bool(new_controls)

    async def _record_step(
        self, visit: PageVisit, page: CapturedPage, step: Step, unconfirmed: list[ActionResult]
    ) -> ActionResult:
        result = await self._classify_step(visit, page, step)
        self._results.pop((visit, step.path), None)
        if result.failures:
            unconfirmed.append(result)
        elif result.defects:
            self._results[visit, step.path] = result
        return result

    async def _classify_step(self, visit: PageVisit, page: CapturedPage, step: Step) -> ActionResult:
        defects = await asyncio.to_thread(self._classifier.find_defects, page, visit.device, step)
        return ActionResult(visit, step.path, defects)

    async def _confirm_result(self, page: CapturedPage, first: ActionResult) -> None:
        """Keeps the failures that two replays share, which excludes random URLs and accidents of timing."""
        second = await self._replay_path(page, first, perturbed=True)
        if second.failures and _get_failure_keys(second) - _get_failure_keys(first) and first.path:
            # The first replay had operated other controls before this one.
            optional = [defect for defect in first.defects if defect.severity is not Severity.FAILURE]
            third = await self._replay_path(page, first, perturbed=False)
            first.defects = [*third.failures, *optional]
        had_cause = any(defect.url for defect in first.failures)
        confirmed_keys = _get_failure_keys(second)
        first.defects = [
            defect
            for defect in first.defects
            if defect.severity is not Severity.FAILURE or defect.key in confirmed_keys
        ]
        if had_cause and not any(defect.url for defect in first.failures):
            # The script errors and the repetitions of an unconfirmed miss are as random as it is.
            first.defects = [defect for defect in first.defects if defect.severity is Severity.UNCAPTURABLE]
        first.screenshot = second.screenshot

    def _is_checked_after_patch(self, result: ActionResult) -> bool:
        """Once a template is known to lack resources, the retry after their patch serves as confirmation."""
        return (
            any(visit.template is result.visit.template for visit in self._repaired_visits)
            and bool(result.patchable_misses)
            and (result.visit, result.path) not in self._retried
        )

    def _store_result(self, result: ActionResult) -> None:
        visit = result.visit
        self._results[visit, result.path] = result
        if self._is_patching and result.failures and visit not in self._repaired_visits:
            self._repaired_visits.add(visit)
            for _ in range(_PAGES_ADDED_PER_REPAIR):
                self._add_page(visit.template)

    async def _replay_path(
        self, page: CapturedPage, earlier: ActionResult, *, perturbed: bool
    ) -> ActionResult:
        visit, path = earlier.visit, earlier.path
        result = ActionResult(visit, path, [])
        with suppress(ReaderError, TimeoutError):
            async with (
                asyncio.timeout(self._settings.page.timeout),
                open_journey(self._engine, page, visit.device, perturbed=perturbed) as journey,
            ):
                load_step = await journey.load_page(should_inspect=not path)
                if step := await journey.follow_path(path) if path else load_step:
                    result = await self._classify_step(visit, page, step)
                    if result.failures and perturbed and not page.shows_secret:
                        result.screenshot = await journey.reader.take_screenshot()
        return result


def _get_failure_keys(result: ActionResult) -> set[object]:
    return {defect.key for defect in result.failures}
