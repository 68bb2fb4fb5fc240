"""A page as the crawl recorded it: the baseline with which its replay is compared."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from http import HTTPStatus
from typing import Self

from pydantic import TypeAdapter

from browsercrawl.archive.pages import strip_page_text
from browsercrawl.archive.subresources import Subresource
from browsercrawl.errors import UsageError
from browsercrawl.model import Cookie, Outcome, PageResult
from browsercrawl.policy.page_evaluation import LOSS_ERRORS, is_transient_status
from browsercrawl.util import urls
from browsercrawl.util.dates import parse_date
from browsercrawl.util.redaction import REDACTION_MARKER
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.decoding import DecodingError
from browsercrawl.warc.records import DamagedArchiveError

# Response bodies are archived unredacted, so a replayed page may send a secret unknown to this process.
_TOKEN = re.compile(r"(?<![\w%~+-])(?=[a-z_%~+-]*\d)[\w%~+-]{16,}", re.I)
_QUERY_VALUE = re.compile(r"(?<==)[^&]{8,}")


def find_tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def redact_text_tokens(text: str) -> str:
    return _TOKEN.sub(REDACTION_MARKER.decode(), text)


def redact_url_tokens(url: str) -> str:
    scheme, _, host, path_and_query = url.split("/", 3)
    path, separator, query = redact_text_tokens(path_and_query).partition("?")
    return f"{scheme}//{host}/{path}{separator}{_QUERY_VALUE.sub(REDACTION_MARKER.decode(), query)}"


PATCH_RECORD_TYPE = "patch"
"""`urn:patch:URL` has the format of `urn:pageinfo:URL`, and lists the requests of a patch for that page."""


_REQUESTS_ADAPTER = TypeAdapter(dict[str, Subresource])
_COOKIES_ADAPTER = TypeAdapter(list[Cookie])


class CapturedPage:
    def __init__(self, replay_index: ReplayIndex, page: PageResult, time: datetime) -> None:
        self.replay_index, self.page, self.time = replay_index, page, time
        self.url = urls.normalize_url(page.url) or page.url

    def _list_rendition_entries(self, rendition_type: str) -> list[CdxjEntry]:
        return self.replay_index.history(f"urn:{rendition_type}:{self.page.url}")

    def has_rendition(self, rendition_type: str) -> bool:
        return bool(self._list_rendition_entries(rendition_type))

    @classmethod
    def iter_pages(cls, replay_index: ReplayIndex) -> Iterator[Self]:
        """Skips redirects and failed pages, which have no capture to replay."""
        with suppress(DamagedArchiveError):  # the fixity check reports the damaged line
            for page in replay_index.pages():
                is_page = page.outcome in (Outcome.COMPLETE, Outcome.PARTIAL) and not page.redirect
                if is_page and isinstance(page.url, str) and urls.normalize_url(page.url):
                    yield cls(replay_index, strip_page_text(page), _get_capture_time(replay_index, page))

    def copy_with_index(self, replay_index: ReplayIndex) -> Self:
        return type(self)(replay_index, self.page, self.time)

    def read_rendition(self, rendition_type: str) -> bytes | None:
        """Returns the record nearest to the capture time, or None if it is absent or damaged."""
        entries = self._list_rendition_entries(rendition_type)
        with suppress(DamagedArchiveError, DecodingError):
            if entries:
                nearest_entry = min(entries, key=lambda entry: abs(entry.date - self.time))
                return self.replay_index.capture(nearest_entry).body()
        return None

    @cached_property
    def was_rendered(self) -> bool:
        """False if no browser ran its scripts, as with `--render never`."""
        return any(self.has_rendition(rendition_type) for rendition_type in ("dom", "view"))

    @property
    def is_html(self) -> bool:
        return self.page.media_type in ("text/html", "application/xhtml+xml", "")

    def read_text(self) -> str:
        return (self.read_rendition("text") or b"").decode(errors="replace")

    @cached_property
    def _live_requests(self) -> dict[str, Subresource]:
        return _parse_requests(self.read_rendition("pageinfo"))

    @property
    def _repaired_urls(self) -> list[str]:
        """The URLs that failed for the live page, and that a patch has fetched since."""
        return [
            url
            for url, live in self._live_requests.items()
            if not live.succeeded and self.requests[url].succeeded
        ]

    @property
    def was_repaired(self) -> bool:
        """If so, the captured screenshot and text show a defect that the archive no longer has."""
        return bool(self._repaired_urls)

    @property
    def has_only_repaired_losses(self) -> bool:
        """Whether every cause of a partial outcome was a request that a patch has fetched since."""
        # A reason lists the page's own errors, such as a timeout or a limit, before those of requests.
        prefixes = tuple(
            self._live_requests[url].error if url == self.url else f"{url}: " for url in self._repaired_urls
        )
        failed_urls = (url for url, request in self.requests.items() if not request.succeeded)
        return self.page.reason.startswith(tuple(filter(None, prefixes))) and not any(
            map(self.was_request_lost, failed_urls)
        )

    @cached_property
    def requests(self) -> dict[str, Subresource]:
        """The requests of the live page and of its patches, by URL."""
        requests = dict(self._live_requests)
        for entry in self._list_rendition_entries(PATCH_RECORD_TYPE):
            with suppress(DamagedArchiveError):
                patched = _parse_requests(self.replay_index.capture(entry).body())
                # A failed patch request must not excuse a resource that the live page received.
                requests |= {
                    url: request
                    for url, request in patched.items()
                    if request.succeeded or url not in requests
                }
        return requests

    @cached_property
    def inherited_cookies(self) -> list[Cookie]:
        """The cookies that the live page started with. A crawl with secrets records none."""
        try:
            return _COOKIES_ADAPTER.validate_python(
                json.loads(self.read_rendition("pageinfo") or b"")["cookies"]
            )
        except ValueError, LookupError, TypeError:
            return []

    @property
    def ran_without_errors(self) -> bool:
        """Whether the live page is known to have had no uncaught error."""
        try:
            return json.loads(self.read_rendition("pageinfo") or b"")["has_script_error"] is False
        except ValueError, LookupError, TypeError:
            return False

    @property
    def has_all_responses(self) -> bool:
        """Whether the archive has every response that the live page received, even if no replay needs it."""
        successful_requests = (
            (url, live) for url, live in self.requests.items() if live.succeeded and live.digests
        )
        return all(
            self.replay_index.find_nearby_entries(live.method, url, self.time)
            for url, live in successful_requests
        )

    def is_page_response(self, entry: CdxjEntry) -> bool:
        """False for an error response if the page had succeeded, and for a redirect received by a patch."""
        status = entry.status or HTTPStatus.OK
        if status in (self.page.status, HTTPStatus.NOT_MODIFIED) or not self.page.status:
            return True
        # Other tools list a URL that redirects with the status of its target.
        return status < (
            HTTPStatus.MULTIPLE_CHOICES if self.has_rendition(PATCH_RECORD_TYPE) else HTTPStatus.BAD_REQUEST
        )

    def get_display_url(self, url: str) -> str:
        """Redacts tokens in a URL that only the replay requested. The crawl has redacted the others."""
        return redact_url_tokens(url) if url not in self.requests and self.replay_index.holds_secrets else url

    @property
    def shows_secret(self) -> bool:
        return any(entry.holds_secret for entry in self._list_rendition_entries("text"))

    def was_request_lost(self, url: str) -> bool:
        """Whether the failed live request for `url` is one of the losses that made the page partial."""
        live, is_partial = self.requests[url], self.page.outcome is Outcome.PARTIAL
        has_failed = live.has_error(*LOSS_ERRORS) or is_transient_status(live.status)
        # `page.reason` lists only the first few losses.
        return is_partial and (f"{url}: " in self.page.reason or (has_failed and live.method == "GET"))


def _get_capture_time(replay_index: ReplayIndex, page: PageResult) -> datetime:
    try:
        return parse_date(page.ts)
    except ValueError:  # other tools may omit `ts`
        entries = replay_index.history(page.url)
        return entries[-1].date if entries else datetime.now().astimezone()


def _parse_requests(page_info: bytes | None) -> dict[str, Subresource]:
    try:
        return _REQUESTS_ADAPTER.validate_python(json.loads(page_info or b"")["urls"])
    except ValueError, LookupError, TypeError:
        return {}


def iter_failed_requests(replay_index: ReplayIndex) -> Iterator[tuple[str, Subresource]]:
    """Covers all pages, because a crawl records a dead URL's failure only for the first page that uses it."""
    for rendition_type in ("pageinfo", PATCH_RECORD_TYPE):
        for entry in replay_index.entries(f"urn:{rendition_type}:"):
            with suppress(DamagedArchiveError, DecodingError):
                if b'"error"' in (page_info := replay_index.capture(entry).body()):
                    yield from ((url, live) for url, live in _parse_requests(page_info).items() if live.error)


def find_start_page(replay_index: ReplayIndex, url_text: str | None) -> CapturedPage:
    """Returns the page or file at `url_text`, whose scheme is optional, or the first seed if it is None."""
    pages = list(CapturedPage.iter_pages(replay_index))
    if url_text is None:
        if not pages:
            raise UsageError(f"{replay_index.path} lists no captured pages. Pass the URL to open.")
        return min(pages, key=lambda page: page.page.hops)
    url_variants = [url_text] if "://" in url_text else [f"https://{url_text}", f"http://{url_text}"]
    for url in filter(None, map(urls.normalize_url, url_variants)):
        if page := next((page for page in pages if page.url == url), None):
            return page
        if capture := replay_index.find(url):
            return CapturedPage(replay_index, PageResult(url, "", Outcome.COMPLETE), capture.date)
    raise UsageError(f"{url_text} is not in {replay_index.path}. `browsercrawl ls` lists its URLs.")
