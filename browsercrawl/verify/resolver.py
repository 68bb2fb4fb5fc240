"""Selects the archived response for each request of a replayed page."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import islice

from browsercrawl.model import get_header
from browsercrawl.policy.page_evaluation import is_transient_status
from browsercrawl.proxy.addons.replay import ReplayRequest, ReplayResponse, WebSocketTranscript
from browsercrawl.request_log import Initiator
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.fuzzy_match import diff_urls, find_closest_url, is_fuzzy_match, strip_query
from browsercrawl.verify.responses import (
    ResponseTooLargeError,
    build_preflight_response,
    build_response,
    build_websocket_transcript,
)
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.decoding import DecodingError
from browsercrawl.warc.records import DamagedArchiveError
from browsercrawl.warc.request_body import MAX_QUERY_LENGTH, compute_request_digest, encode_body_as_query

_MAX_FUZZY_CANDIDATES = 2000  # captures of one endpoint that the live page did not request
_HANDSHAKE, _TRANSCRIPT = "urn:websocket-handshake:", "urn:websocket:"

RequestKey = tuple[str, str, bytes]


class MissReason(Enum):
    ABSENT = "it is not in the archive"
    NEAR_MATCH = "it is not in the archive, so ReplayWeb.page served a near match instead"
    NOT_SERVED = "it is in the archive, but ReplayWeb.page did not find it"
    UNREADABLE = "its record is damaged, or is a revisit whose original is missing"
    TRUNCATED = "its archived response is truncated"
    TOO_LARGE = "it is too large to replay without a Range header"
    WRONG_STATUS = "the archive has only an HTTP {status} response for it"


@dataclass(frozen=True)
class ReplayMiss:
    """A request for which the archive has no complete response."""

    request: ReplayRequest
    url: str  # the live page's URL for this request, if it made one
    reason: MissReason
    status: int | None = None  # of the archived response

    @property
    def message(self) -> str:
        return self.reason.value.format(status=self.status)

    @property
    def key(self) -> RequestKey:
        return self.request.method, self.url, self.request.body


class PageResolver:
    def __init__(self, page: CapturedPage) -> None:
        self.page = page
        self.misses: dict[RequestKey, ReplayMiss] = {}
        self._replay_index = page.replay_index
        self._request_counts: Counter[tuple[str, str, str]] = Counter()
        self._used: set[str | CdxjEntry] = set()
        self._lock = threading.Lock()

    def resolve_request(self, request: ReplayRequest) -> ReplayResponse | WebSocketTranscript | None:
        with self._lock:
            url = self._resolve_archived_url(request)
            self._used.add(url)
            entries = self._rank_entries(request, url)
        if not entries and request.method == "OPTIONS":
            return build_preflight_response(request)
        reason = MissReason.ABSENT
        for entry in entries:
            try:
                if response := self._read_response(
                    entry, request, is_constant=url == request.url and _have_same_payload(entries)
                ):
                    if entry.truncated:
                        self._record_miss(request, url, MissReason.TRUNCATED)
                    elif self._is_unexpected_error_response(entry):
                        self._record_miss(request, url, MissReason.WRONG_STATUS, entry.status)
                    return response
            except DamagedArchiveError, DecodingError:
                reason = MissReason.UNREADABLE
            except ResponseTooLargeError:
                reason = MissReason.TOO_LARGE
        self._record_miss(request, url, reason)
        return None

    def _is_unexpected_error_response(self, entry: CdxjEntry) -> bool:
        """Whether `entry` has a transient status, or is an error although the live request succeeded."""
        live = self.page.requests.get(entry.url)
        live_succeeded = live is not None and live.succeeded and not entry.digest.endswith(live.digests)
        return is_transient_status(entry.status) or ((entry.status or 0) >= 400 and live_succeeded)

    def _record_miss(
        self, request: ReplayRequest, url: str, reason: MissReason, status: int | None = None
    ) -> None:
        miss = ReplayMiss(request, url, reason, status)
        self.misses.setdefault(miss.key, miss)

    def _read_response(
        self, entry: CdxjEntry, request: ReplayRequest, *, is_constant: bool
    ) -> ReplayResponse | WebSocketTranscript | None:
        capture = self._replay_index.capture(entry)
        if not entry.url.startswith(_HANDSHAKE):
            return build_response(capture, request, is_constant=is_constant)
        transcripts = self._replay_index.history(entry.url.replace(_HANDSHAKE, _TRANSCRIPT, 1))
        matching = (
            self._replay_index.capture(candidate)
            for candidate in transcripts
            if candidate.timestamp == entry.timestamp
        )
        return build_websocket_transcript(capture, next(matching, None))

    def _find_captures(self, method: str, url: str) -> list[CdxjEntry]:
        return self._replay_index.find_nearby_entries(
            method, _HANDSHAKE + url if url.startswith("ws") else url, self.page.time
        )

    def _resolve_archived_url(self, request: ReplayRequest) -> str:
        """Never fuzzy-matches a URL that the live page requested, because that could hide a loss."""
        url, method, live_requests = request.url, request.method, self.page.requests
        if url in live_requests or self._find_captures(method, url):
            return url
        live_urls = [live_url for live_url, live in live_requests.items() if live.method == method]
        live_urls.sort(key=self._used.__contains__)
        return (
            _find_fuzzy_match(url, live_urls)
            or (self._corresponds_to_live_request(request) and self._find_unused_live_url(url, live_urls))
            or _find_fuzzy_match(url, self._iter_endpoint_urls(method, url))
            or url
        )

    def _corresponds_to_live_request(self, request: ReplayRequest) -> bool:
        """Whether the live page made a counterpart of `request`, perhaps with other values."""
        return True

    def _find_unused_live_url(self, url: str, live_urls: list[str]) -> str | None:
        """For a replay that requests the same endpoint as the live page with other query values."""
        if not self.page.was_rendered:
            return None
        candidates = (
            live_url
            for live_url in live_urls
            if live_url not in self._used
            and strip_query(live_url) == strip_query(url)
            and diff_urls(url, live_url)
        )
        return find_closest_url(url, candidates)

    def _iter_endpoint_urls(self, method: str, url: str) -> Iterator[str]:
        captures = self._replay_index.get_endpoint_captures(url)
        urls = (entry_url for entry_method, entry_url in captures if entry_method == method)
        return islice(urls, _MAX_FUZZY_CANDIDATES)

    def _rank_entries(self, request: ReplayRequest, url: str) -> list[CdxjEntry]:
        """The captures that match `request`, best first."""
        content_type = get_header(request.headers, "content-type")
        query = encode_body_as_query(request.method, content_type, request.body)
        body_digest = compute_request_digest(content_type, [request.body]) if request.method != "GET" else ""
        live = self.page.requests.get(url)
        digests = live.digests if live and live.method == request.method else ()
        captures = sorted(
            self._find_captures(request.method, url),
            key=lambda entry: abs(entry.date - self.page.time),
        )
        entries = [
            entry for entry in captures if self._replay_index.matches_request_body(entry, query, body_digest)
        ]
        entries = entries or self._match_similar_body(
            query, captures, digests if self._corresponds_to_live_request(request) else ()
        )

        # Repeated requests for a URL get the live page's responses in their original order.
        available_digests = [
            digest for digest in digests if any(entry.digest.endswith(digest) for entry in entries)
        ]
        request_index = (
            len(available_digests)
            if request.is_document
            else self._request_counts[request.method, url, body_digest]
        )
        self._request_counts[request.method, url, body_digest] += 1
        expected_digest = (
            available_digests[min(request_index, len(available_digests) - 1)] if available_digests else ""
        )
        entries.sort(
            key=lambda entry: (
                not entry.is_complete,
                is_transient_status(entry.status),
                not entry.digest.endswith(expected_digest),
            )
        )
        self._used.update(entries[:1])
        return entries

    def _match_similar_body(
        self, query: str, captures: list[CdxjEntry], digests: tuple[str, ...]
    ) -> list[CdxjEntry]:
        """Finds the live page's corresponding request when no capture has the same request body."""
        if not digests:
            return [
                entry
                for entry in captures
                # Equal or truncated queries do not show where the bodies differ.
                if entry.request_body != query
                and max(len(query), len(entry.request_body)) < MAX_QUERY_LENGTH
                and is_fuzzy_match(f"http://-/?{query}", f"http://-/?{entry.request_body}")
            ]
        if not all(any(entry.digest.endswith(digest) for entry in captures) for digest in digests):
            return []  # one of the live responses is missing, and it may be the one for this request
        fields = set(query.split("&"))
        matching = (entry for entry in captures if entry.digest.endswith(digests))
        return [
            min(
                matching,
                key=lambda entry: (
                    len(fields ^ set(entry.request_body.split("&"))),
                    entry in self._used,
                ),
            )
        ]


class ReaderResolver(PageResolver):
    """The reader's actions are not the crawl's, so no live request stands in for one of theirs."""

    def take_misses(self) -> list[ReplayMiss]:
        misses, self.misses = self.misses, {}
        return list(misses.values())

    def _corresponds_to_live_request(self, request: ReplayRequest) -> bool:
        return request.initiator in (Initiator.LOAD, Initiator.SCROLL)


def _find_fuzzy_match(url: str, candidates: Iterable[str]) -> str | None:
    return find_closest_url(url, (candidate for candidate in candidates if is_fuzzy_match(url, candidate)))


def _have_same_payload(entries: list[CdxjEntry]) -> bool:
    return all(entry.digest == entries[0].digest and entry.is_complete for entry in entries)
