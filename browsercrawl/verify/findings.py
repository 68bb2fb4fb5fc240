"""Decides which of the reader's observations are defects of the archive, and which may be patched."""

from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from browsercrawl.browser.reader import Control, Device
from browsercrawl.errors import UsageError
from browsercrawl.model import get_header
from browsercrawl.policy.action_links import is_command_embed, is_public_command
from browsercrawl.policy.action_urls import parse_url
from browsercrawl.policy.request_classification import OutgoingRequest
from browsercrawl.policy.write_policy import WritePolicy
from browsercrawl.proxy.addons.filters import RequestFilter
from browsercrawl.report.verification import FindingType
from browsercrawl.request_log import Initiator
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.comparison import find_absent_content
from browsercrawl.verify.crawl_boundary import CrawlBoundary
from browsercrawl.verify.evaluation import MissCategory, MissClassifier, is_beacon
from browsercrawl.verify.fuzzy_match import strip_query
from browsercrawl.verify.journey import ControlPath, Step
from browsercrawl.verify.resolver import ReplayMiss

_MAX_SCRIPT_ERRORS = 3


class Severity(Enum):
    FAILURE = auto()
    OPTIONAL = auto()
    """Fails nothing, but `--patch` fetches it."""
    UNCAPTURABLE = auto()
    """Fails nothing, and is never fetched."""


@dataclass(frozen=True)
class Defect:
    finding_type: FindingType
    severity: Severity
    reason: str
    url: str = ""
    miss: ReplayMiss | None = None
    lost_lines: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[FindingType, str]:
        """Equal if another replay shows the same defect."""
        return self.finding_type, self.url or self.reason


class StepClassifier:
    """Its methods block on archive reads."""

    def __init__(self, settings: Settings, boundary: CrawlBoundary, miss_classifier: MissClassifier) -> None:
        self._settings, self._boundary, self._miss_classifier = settings, boundary, miss_classifier
        self._request_filter = RequestFilter()

    def find_defects(self, page: CapturedPage, device: Device, step: Step) -> list[Defect]:
        observation, target = step.observation, self._boundary.find_page(step.url)
        # A captured page that replaced this one has its own result.
        misses = [
            miss for miss in step.misses if not (target and miss.request.url in observation.document_requests)
        ]
        pages = [page, target] if target else [page]
        defects = [defect for miss in misses if (defect := self._classify_miss(pages, step, miss))]
        for miss in step.repetition_misses:
            if defect := self._classify_miss(pages, step, miss):
                is_failure = defect.severity is Severity.FAILURE
                reason = "only repeating the action requests it, which can go on without end"
                defects.append(
                    replace(defect, severity=Severity.OPTIONAL, reason=reason) if is_failure else defect
                )
        reason = "it depends on typed text"
        defects += [
            Defect(FindingType.REQUEST, Severity.UNCAPTURABLE, reason, miss.url, miss)
            for miss in step.typing_misses
            if not is_beacon(miss.request)
        ]
        if target and not observation.document_url and not (device.is_mobile and not step.path):
            defects += _find_error_screen(page, target, step)
        has_failure = any(defect.severity is Severity.FAILURE for defect in defects)
        if has_failure or (observation.script_errors and self._is_error_new(page, device, step)):
            errors = list(dict.fromkeys(observation.script_errors))[:_MAX_SCRIPT_ERRORS]
            defects += [Defect(FindingType.SCRIPT_ERROR, Severity.FAILURE, error) for error in errors]
        return defects

    def _is_error_new(self, page: CapturedPage, device: Device, step: Step) -> bool:
        """Only a load like the crawl's has a live counterpart with which to compare an uncaught error."""
        settings = self._settings.for_url(page.url)
        has_other_state = (
            settings.logged_in or page.inherited_cookies or device.is_mobile != settings.page.mobile
        )
        return (
            not (step.path or step.misses or has_other_state or page.was_repaired) and page.ran_without_errors
        )

    def _classify_miss(self, pages: list[CapturedPage], step: Step, miss: ReplayMiss) -> Defect | None:
        """None if a reader loses nothing by `miss`. `pages` are those before and after the action."""
        page = next((page for page in pages if miss.url in page.requests), pages[0])
        request, is_document = miss.request, miss.request.url == step.observation.document_url
        is_broken_image = request.url in step.observation.broken_images
        category, message = self._miss_classifier.classify_miss(page, miss)
        if category is MissCategory.EXCUSED or not miss.url.startswith("http"):
            return None
        with suppress(UsageError):  # the job's block list may no longer exist
            settings = self._settings.for_url(miss.url)
            if self._request_filter.get_block_reason(settings, miss.url, request.headers, page.url):
                return None
        if category is not MissCategory.MISSING and not is_broken_image:
            is_polling = category is MissCategory.INCIDENTAL and not (
                step.path or _is_new_endpoint(page, miss)
            )
            if is_polling or _is_background_request(miss):
                return None
        finding_type = FindingType.BROKEN_IMAGE if is_broken_image else FindingType.REQUEST
        if is_document:
            miss = replace(miss, request=request._replace(is_document=True))
        reason = self._get_policy_reason(step, miss) if miss.url not in page.requests else None
        if is_document and not reason and not self._boundary.find_page(miss.url):
            reason = self._boundary.get_exclusion_reason(
                pages[0], miss.url, step.path[-1] if step.path else None
            )
        if reason:
            return Defect(finding_type, Severity.UNCAPTURABLE, reason, miss.url, miss)
        message = message if category is MissCategory.MISSING else miss.message
        return Defect(finding_type, Severity.FAILURE, message, miss.url, miss)

    def _get_policy_reason(self, step: Step, miss: ReplayMiss) -> str | None:
        """Why the crawler must not send this request, which no live page has sent."""
        request, settings = miss.request, self._settings.for_url(miss.url)
        outgoing = OutgoingRequest(
            request.method,
            miss.url,
            request.body,
            is_navigation=request.is_document,
            method_override=get_header(request.headers, "x-http-method-override"),
        )
        policy = WritePolicy(settings.logged_in, settings.network.allow_writes)
        if not (verdict := policy.check_request(Initiator.CLICK, outgoing)).allowed:
            return f"it could change the site: {verdict.reason}"
        if is_command_embed(miss.url, settings):
            return "it could change the site: its URL names an action"
        if step.observation.has_dialog or any(map(_is_command, step.path)):
            return "it could change the site: its control is a command"
        if settings.logged_in and not (
            parse_url(miss.url).is_static_file or self._only_shows_content(step.path)
        ):
            return "it could change the account: nothing shows that its control only reads"
        return None

    def _only_shows_content(self, path: ControlPath) -> bool:
        return all(control.is_disclosure or self._boundary.find_page(control.url) for control in path)


def _is_new_endpoint(page: CapturedPage, miss: ReplayMiss) -> bool:
    return miss.request.method == "GET" and strip_query(miss.url) not in map(strip_query, page.requests)


def _is_command(control: Control) -> bool:
    return control.is_command or is_public_command(control.label)


def _is_background_request(miss: ReplayMiss) -> bool:
    """Beacons, prefetches, icons and tracking pixels. An image that is shown as broken is none of them."""
    headers, parts = miss.request.headers, urls.split_url(miss.url)
    is_prefetch = any(
        "prefetch" in (value if name.lower().endswith("purpose") else name).lower() for name, value in headers
    )
    is_pixel = bool(parts.query) and get_header(headers, "accept").startswith("image/")
    is_opaque_fetch = (get_header(headers, "sec-fetch-mode"), get_header(headers, "sec-fetch-dest")) == (
        "no-cors",
        "empty",
    )
    return (
        is_prefetch or is_pixel or is_opaque_fetch or is_beacon(miss.request) or parts.path == "/favicon.ico"
    )


def _find_error_screen(page: CapturedPage, target: CapturedPage, step: Step) -> list[Defect]:
    """Checks that the load of `page`, or a script's navigation from it, shows the content of `target`."""
    if step.text is None or not target.was_rendered or target.was_repaired:
        return []
    shared_text = page.read_text() if step.path else ""
    if not (lines := find_absent_content(target.read_text(), shared_text, step.text)):
        return []
    reason = "the page shows almost none of its captured text"
    lost_lines = () if target.shows_secret else tuple(lines)
    return [Defect(FindingType.ERROR_SCREEN, Severity.FAILURE, reason, target.url, lost_lines=lost_lines)]
