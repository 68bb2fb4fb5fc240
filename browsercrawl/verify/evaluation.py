"""Evaluation of a page's replays: classifies the misses, compares with the capture, collects the results."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from PIL import Image

from browsercrawl.model import FetchError, Outcome, Rendering, get_header
from browsercrawl.policy.page_evaluation import describe_status
from browsercrawl.policy.scope import Scope
from browsercrawl.proxy.addons.replay import ReplayRequest
from browsercrawl.report.verification import Finding, MissingResource, PageReplay, ReplayStatus
from browsercrawl.request_log import Initiator
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import wrap_write_errors
from browsercrawl.util import urls
from browsercrawl.util.image_diff import ImageDiff
from browsercrawl.verify.captured_page import CapturedPage, iter_failed_requests
from browsercrawl.verify.comparison import (
    TextLoss,
    compute_stable_difference,
    compute_text_loss,
    find_missing_dom_words,
)
from browsercrawl.verify.fuzzy_match import strip_query
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.verify.resolver import MissReason, ReplayMiss

_PASSIVE_INITIATORS = (Initiator.LOAD, Initiator.TIMER, Initiator.CONSENT, Initiator.SCROLL)
_HOST_ERRORS = (FetchError.DNS, FetchError.CERTIFICATE)
_URL_ERRORS = (FetchError.CONNECT, FetchError.TLS, FetchError.PROTOCOL, FetchError.EXCLUDED)
MAX_TEXT_LOST, MIN_WORDS_LOST = 0.05, 3
MAX_VISUAL_DIFFERENCE = 0.05
_MAX_EXCUSED_COUNT = 50
_MIN_IMAGE_WIDTH = 680  # a minimum, because reducing by an integer factor is the fastest resize
_MIN_SAVED_DIFFERENCE = 0.002  # the fraction of differing pixels from which a good page's images are saved


class MissCategory(Enum):
    MISSING = auto()
    EXCUSED = auto()
    SUSPECT = auto()
    """Not requested by the live page. Counts as missing if the second replay requests it too."""
    INCIDENTAL = auto()
    """Not requested by the live page. Counts as missing only if the page fails the comparison."""


def is_beacon(request: ReplayRequest) -> bool:
    return request.method == "POST" and (
        get_header(request.headers, "sec-fetch-mode") == "no-cors"
        or get_header(request.headers, "content-type").startswith(("text/p", "application/csp-report"))
    )


class MissClassifier:
    """Decides whether a request without an archived response is a defect of the archive."""

    def __init__(self, replay_index: ReplayIndex, scope: Scope) -> None:
        self._replay_index, self._scope = replay_index, scope

    def classify_miss(self, page: CapturedPage, miss: ReplayMiss) -> tuple[MissCategory, str]:
        live = page.requests.get(miss.url)
        if miss.reason is MissReason.TOO_LARGE:
            return MissCategory.EXCUSED, miss.message
        is_document_absent = miss.request.is_document and miss.reason is not MissReason.TRUNCATED
        if miss.reason is MissReason.UNREADABLE or is_document_absent:
            return MissCategory.MISSING, miss.message
        if live is None:
            return self._classify_unexpected_request(page, miss)
        if live.succeeded:
            return MissCategory.MISSING, miss.message
        error_message = live.error or describe_status(live.status)
        if page.was_request_lost(miss.url):
            return MissCategory.MISSING, f"the crawl failed to fetch it: {error_message}"
        return MissCategory.EXCUSED, f"on the live site, {error_message}"

    def _classify_unexpected_request(self, page: CapturedPage, miss: ReplayMiss) -> tuple[MissCategory, str]:
        request, parts = miss.request, urls.split_url(miss.url)
        if not (verdict := self._scope.check_subresource(miss.url)).allowed:
            return MissCategory.EXCUSED, f"{FetchError.EXCLUDED.value} ({verdict.reason})"
        if error_message := self._live_errors.get(miss.url) or self._live_errors.get(parts.origin):
            return MissCategory.EXCUSED, f"on the live site, {error_message}"
        is_incidental = (
            request.initiator not in _PASSIVE_INITIATORS or is_beacon(request) or parts.path == "/favicon.ico"
        )
        if not (page.was_rendered or is_incidental):
            return MissCategory.MISSING, miss.message
        # Polling and feeds request a known endpoint with new queries.
        is_known_endpoint = miss.reason is not MissReason.NEAR_MATCH and strip_query(miss.url) in map(
            strip_query, page.requests
        )
        category = (
            MissCategory.INCIDENTAL
            if is_incidental or is_known_endpoint or request.method != "GET"
            else MissCategory.SUSPECT
        )
        return category, "the live page did not request it"

    @cached_property
    def _live_errors(self) -> dict[str, str]:
        """The error messages of all pages' failed requests, by URL or by origin."""
        errors = {}
        for url, live in iter_failed_requests(self._replay_index):
            if live.has_error(*_HOST_ERRORS):
                errors[urls.split_url(url).origin] = live.error
            elif live.has_error(*_URL_ERRORS):
                errors[url] = live.error
        return errors


@dataclass
class ReplayAttempt:
    """The result of one replay. `rendering` is None if no browser was needed."""

    misses: list[ReplayMiss]
    rendering: Rendering | None = None


class ReplayEvaluation:
    """Compares one or two `attempts` with the capture. Blocks on archive reads and image decoding."""

    def __init__(self, page: CapturedPage, attempts: list[ReplayAttempt], classifier: MissClassifier) -> None:
        self._page, self._attempts = page, attempts
        self._renderings = [attempt.rendering for attempt in attempts if attempt.rendering]
        self._classified_misses = [
            (miss, *classifier.classify_miss(page, miss)) for miss in attempts[0].misses
        ]
        self._views = [rendering.view for rendering in self._renderings if rendering.view]
        self._text_loss = self._compute_text_loss()
        self.difference = self._diff_screenshots()
        self.has_visual_error = False
        self._errors = self._find_rendering_errors()

    @property
    def needs_second_attempt(self) -> bool:
        """Whether randomness or timing could explain the failure."""
        categories = {category for _, category, _ in self._classified_misses}
        return MissCategory.MISSING not in categories and (
            MissCategory.SUSPECT in categories or bool(self._errors)
        )

    @cached_property
    def missing(self) -> list[ReplayMiss]:
        repeated_urls = {miss.url for miss in self._attempts[1].misses} if self._attempts[1:] else set()
        is_explained = any(category is MissCategory.MISSING for _, category, _ in self._classified_misses)
        return [
            miss
            for miss, category, _ in self._classified_misses
            if category is MissCategory.MISSING
            or (category is MissCategory.SUSPECT and miss.url in repeated_urls)
            or (category is not MissCategory.EXCUSED and self._errors and not is_explained)
        ]

    def build_result(self) -> PageReplay:
        missing: dict[MissingResource, None] = {}
        excused: dict[MissingResource, None] = {}
        missing_ids = set(map(id, self.missing))
        for miss, _, reason in self._classified_misses:
            resource = MissingResource(self._page.get_display_url(miss.url), reason, miss.request.method)
            (missing if id(miss) in missing_ids else excused)[resource] = None
        errors = [f"{len(missing):,} missing"] * bool(missing) + self._errors
        message = (
            "its content varies between replays"
            if self._attempts[1:] and self._differs_between_attempts
            else ""
        )
        if self._page.was_repaired:
            message = "it was patched, so it is not compared with the screenshot and text that lack the patch"
        return PageReplay(
            self._page.url,
            ReplayStatus.BAD if errors else ReplayStatus.GOOD,
            "; ".join(errors) or message,
            list(missing),
            list(excused)[:_MAX_EXCUSED_COUNT],
            text_lost=round(self._text_loss.fraction, 4) if self._text_loss else None,
            lost_lines=self._text_loss.lines if self._text_loss and not self._page.shows_secret else [],
            visual_difference=self._visual_difference,
        )

    @property
    def _differs_between_attempts(self) -> bool:
        return len({(rendering.text, rendering.view) for rendering in self._renderings}) > 1

    @property
    def _visual_difference(self) -> float | None:
        if self.difference:
            return round(self.difference.changed_fraction, 4)
        return 0.0 if self._views and self._captured_view == self._views[0] else None

    @cached_property
    def _captured_view(self) -> bytes | None:
        return self._page.read_rendition("view")

    def _compute_text_loss(self) -> TextLoss | None:
        """None for an unrendered page, whose text includes elements that a browser hides."""
        captured = self._page.read_rendition("text") if self._renderings and self._page.was_rendered else None
        if captured is None:
            return None
        texts = captured.decode(errors="replace"), [rendering.text for rendering in self._renderings]
        loss = compute_text_loss(*texts)
        return (
            compute_text_loss(*texts, candidate_words=self._find_words_missing_before_clicks())
            if loss.word_count
            else loss
        )

    def _find_words_missing_before_clicks(self) -> Set[str] | None:
        """The only words that can count as lost, if the replay may have clicked different controls.

        A page's text includes what clicks revealed, but its DOM is captured before the first click.
        """
        doms = [rendering.dom for rendering in self._renderings]
        if not (all(doms) and self._renderings[-1].has_untried):
            return None
        captured = self._page.read_rendition("dom")
        if captured is None or not self._page.has_all_responses:
            return None
        return find_missing_dom_words(captured.decode(errors="replace"), doms)

    def _diff_screenshots(self) -> ImageDiff | None:
        if self._views and self._captured_view and self._captured_view != self._views[0]:
            with suppress(OSError, Image.DecompressionBombError):
                return ImageDiff.from_images(self._captured_view, self._views[0])
        return None

    def _find_rendering_errors(self) -> list[str]:
        errors = []
        was_complete = self._page.was_rendered and self._page.page.outcome is Outcome.COMPLETE
        if self._renderings and all(
            rendering.crashed or (rendering.losses and was_complete) for rendering in self._renderings
        ):
            errors += self._renderings[0].losses[:1]
        if self._page.was_repaired:
            return errors
        if (
            self._text_loss
            and self._text_loss.fraction > MAX_TEXT_LOST
            and self._text_loss.word_count >= MIN_WORDS_LOST
        ):
            errors.append(f"{self._text_loss.fraction:.0%} of its text is missing")
        if (
            self.difference
            and (fraction := self._get_stable_difference(self.difference)) > MAX_VISUAL_DIFFERENCE
        ):
            self.has_visual_error = True
            errors.append(f"{fraction:.0%} of its pixels differ")
        return errors

    def _get_stable_difference(self, difference: ImageDiff) -> float:
        if len(self._views) < 2:
            return difference.changed_fraction
        return compute_stable_difference(difference, ImageDiff.from_images(self._views[0], self._views[1]))


class ResultCollector:
    def __init__(self, directory: CrawlDirectory | None, on_page: Callable[[PageReplay], None]) -> None:
        """If `directory` is None, saves only the images of failures, in a temporary directory."""
        self._directory, self._on_page = directory, on_page
        self._results: dict[str, PageReplay] = {}
        self.incomplete_pages: dict[str, tuple[CapturedPage, list[ReplayMiss]]] = {}

    def add_evaluation(self, page: CapturedPage, evaluation: ReplayEvaluation) -> None:
        """Replaces any earlier result for `page`."""
        result = self._results[page.url] = evaluation.build_result()
        self.incomplete_pages.pop(page.url, None)
        if evaluation.missing:
            self.incomplete_pages[page.url] = page, evaluation.missing
        should_save_images = (
            result.verdict is ReplayStatus.BAD or (result.visual_difference or 0) >= _MIN_SAVED_DIFFERENCE
        )
        if evaluation.difference and (should_save_images if self._directory else evaluation.has_visual_error):
            result.capture, result.replay, result.difference = self._save_images(
                page.url, evaluation.difference
            )
        self._on_page(result)

    def add_findings(
        self, url: str, failures: list[Finding], uncapturable: list[Finding], screenshot: bytes | None
    ) -> None:
        """Adds the results of one action of the reader, except for requests that the replay has listed."""
        result = self._results[url]
        missing_urls = {resource.url for resource in result.missing}
        result.uncapturable += [finding for finding in uncapturable if finding.url not in missing_urls]
        if not (failures := [finding for finding in failures if finding.url not in missing_urls]):
            return
        if screenshot and self._directory:
            name = f"{url} {failures[0].device} {failures[0].action}"
            with self._create_image_file(name, "action") as (path, stored_path):
                path.write_bytes(screenshot)
            for finding in failures:
                finding.screenshot = stored_path
        if result.verdict is ReplayStatus.GOOD:
            result.verdict, result.reason = ReplayStatus.BAD, "a reader meets errors in it"
        result.findings += failures

    def list_good_urls(self) -> set[str]:
        return {url for url, result in self._results.items() if result.verdict is ReplayStatus.GOOD}

    @cached_property
    def _image_directory(self) -> Path:
        if self._directory:
            return self._directory.report_directory / "verify"
        return Path(tempfile.mkdtemp(prefix="browsercrawl-verify-"))

    @contextmanager
    def _create_image_file(self, name: str, image_type: str) -> Iterator[tuple[Path, str]]:
        """Yields the path to write, and its form in the results."""
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
        path = self._image_directory / f"{digest}-{image_type}.jpg"
        with wrap_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path, (path.relative_to(self._directory.path) if self._directory else path).as_posix()

    def _save_images(self, url: str, difference: ImageDiff) -> list[str]:
        images: dict[str, Image.Image] = {
            "capture": difference.before,
            "replay": difference.after,
            "difference": difference.render_highlight(),
        }
        stored_paths = []
        for image_type, image in images.items():
            with self._create_image_file(url, image_type) as (path, stored_path):
                image.reduce(max(image.width // _MIN_IMAGE_WIDTH, 1)).save(path, quality=80)
            stored_paths.append(stored_path)
        return stored_paths

    def remove_stale_images(self) -> None:
        if not self._directory:
            return
        used_paths = {
            self._directory.path / path
            for result in self._results.values()
            for path in (
                result.capture,
                result.replay,
                result.difference,
                *(finding.screenshot for finding in result.findings),
            )
            if path
        }
        for stale_path in set(self._image_directory.glob("*.jpg")) - used_paths:
            stale_path.unlink()

    def list_by_severity(self) -> list[PageReplay]:
        by_url = sorted(self._results.values(), key=lambda page: page.url)
        return sorted(by_url, key=lambda page: page.severity, reverse=True)
