"""An HTTP cache (RFC 9111) for all tabs. Its storage is the archive, and that of the `since` crawl."""

import asyncio
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic, time
from typing import BinaryIO
from weakref import WeakKeyDictionary

from cachetools import FIFOCache
from mitmproxy import http

from browsercrawl.archive.previous_crawl import PreviousCapture, prepare_revalidation
from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.model import Exchange, Headers, RecordLocation
from browsercrawl.policy.page_evaluation import is_transient_status
from browsercrawl.proxy import cache_policy
from browsercrawl.proxy.flow import Flow, decode_headers, to_request_url
from browsercrawl.proxy.mitm.http1 import build_stored_response
from browsercrawl.util import urls
from browsercrawl.util.redaction import REDACTION_MARKER

MAX_CACHED_BYTES = 16 << 20  # a cached body is held in memory while it is served
_MAX_CACHED_URLS = 20_000
_MAX_VARIANTS = 4
_MAX_ARCHIVED_URLS = 100_000
_COLLAPSE_TIMEOUT = 2  # seconds to wait for another tab's request, which may be a long poll
_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "QUERY"})
_INCOMPLETE_STATUSES = frozenset({101, 206, 304, 416})


@dataclass(frozen=True, slots=True)
class _CacheEntry:
    location: RecordLocation
    digest: str | None
    size: int
    freshness: cache_policy.Freshness
    selecting_headers: tuple[str, ...]
    variant_hash: int
    not_modified_headers: Headers  # of the latest 304, which update those in the record

    def matches(self, exchange: Exchange) -> bool:
        return self.variant_hash == _hash_variant(exchange, self.selecting_headers)


class HttpCache:
    """Serves fresh responses, and makes the request for a stale one conditional.

    It reads `Exchange.request_headers`, so it runs after every addon that changes the request.
    """

    def __init__(self, archive: ArchiveWriter) -> None:
        self._archive = archive
        # Keyed by the hash of the URL, since URLs can be long.
        self._entries: FIFOCache[int, list[_CacheEntry]] = FIFOCache(_MAX_CACHED_URLS)
        self._archived: FIFOCache[int, bool] = FIFOCache(_MAX_ARCHIVED_URLS)
        self._in_flight: dict[str, tuple[Flow, asyncio.Event]] = {}
        self._revalidated_entries: WeakKeyDictionary[Flow, _CacheEntry | None] = WeakKeyDictionary()

    def is_archived(self, url: str) -> bool:
        """Whether this run has recorded a complete response to a GET of `url` that serves any page."""
        return self._archived.get(hash(to_request_url(url)), False)

    async def request(self, flow: Flow) -> None:
        exchange = flow.exchange
        if not _uses_cache(flow):
            return
        entry = await self._find_entry(flow) if _may_reuse_own_response(flow) else None
        is_fresh = entry and entry.freshness.satisfies(exchange.request_headers, time())
        if entry and is_fresh and await self._serve_entry(flow, entry):
            return
        if not flow.is_closed:
            self._in_flight.setdefault(exchange.url, (flow, asyncio.Event()))
            flow.on_close.append(self._release_waiters)
        if flow.session.request_log.should_record and (stored := await self._find_revalidatable(flow, entry)):
            flow.previous_capture, self._revalidated_entries[flow] = stored, entry
            flow.request.headers.update(stored.conditional_headers)

    async def _find_entry(self, flow: Flow) -> _CacheEntry | None:
        url = flow.exchange.url
        is_own_page = any(
            document.url == url
            for document in flow.session.request_log.documents
            if document is not flow.exchange
        )
        # The record of a page is written only after its load, which this request would delay.
        if url in self._in_flight and hash(url) not in self._archived and not is_own_page:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._in_flight[url][1].wait(), _COLLAPSE_TIMEOUT)
        return next(
            (entry for entry in self._entries.get(hash(url), ()) if entry.matches(flow.exchange)), None
        )

    async def _serve_entry(self, flow: Flow, entry: _CacheEntry) -> bool:
        exchange, source = flow.exchange, self._archive.open_response(entry.location)
        response = await asyncio.to_thread(
            _load_response, source, entry.not_modified_headers, include_body=not flow.is_crawler_request
        )
        if response is None:
            return False
        if entries := self._entries.get(hash(exchange.url)):  # unless invalidated meanwhile
            self._entries[hash(exchange.url)] = entries  # assignment postpones eviction
        response.headers["Age"] = str(int(entry.freshness.get_age(time())))
        flow.response, exchange.from_cache = response, True
        exchange.location, exchange.digest, exchange.size = entry.location, entry.digest, entry.size
        return True

    async def _find_revalidatable(self, flow: Flow, entry: _CacheEntry | None) -> PreviousCapture | None:
        exchange = flow.exchange
        if entry:
            return await asyncio.to_thread(
                lambda: prepare_revalidation(self._archive.get_capture(entry.location))
            )
        previous = (
            await self._archive.find_previous_capture(exchange.url)
            if self._archive.has_previous_crawl
            else None
        )
        if previous is None or (previous.size > MAX_CACHED_BYTES and not flow.is_crawler_request):
            return None
        headers = previous.capture.headers
        is_match = cache_policy.is_storable(200, headers) and cache_policy.matches_previous_request(
            exchange.url, exchange.request_headers, previous.request_headers, headers
        )
        return previous if is_match else None

    def responseheaders(self, flow: Flow) -> None:
        exchange, status = flow.exchange, flow.received_response.status_code
        if exchange.method not in _SAFE_METHODS and status < 400:
            self._invalidate_entries(exchange)
        if exchange.from_cache or exchange.method != "GET":
            return
        if status in _INCOMPLETE_STATUSES or is_transient_status(status):
            self._release_waiters(flow)
            return
        now = time()
        request_time = now - (monotonic() - flow.start_time)
        freshness = cache_policy.compute_freshness(status, exchange.response_headers, request_time, now)
        is_storable = _uses_cache(flow) and cache_policy.is_storable(status, exchange.response_headers)
        flow.on_close.append(
            lambda _: flow.call_after_write(
                partial(self._store_entry, flow, freshness if is_storable else None)
            )
        )
        if not (is_storable and freshness.lifetime):
            self._release_waiters(flow)

    def _store_entry(self, flow: Flow, freshness: cache_policy.Freshness | None, _task: object) -> None:
        """Replaces the entries that match the request. `freshness` is None if it is not storable."""
        exchange, key = flow.exchange, hash(flow.exchange.url)
        if exchange.error or not exchange.location:
            return
        if flow.not_modified and (revalidated := self._revalidated_entries.get(flow)):
            exchange.location = revalidated.location  # the revisit record has neither headers nor body
        self._archived[key] = _serves_any_page(exchange)
        entries = [entry for entry in self._entries.pop(key, ()) if not entry.matches(exchange)]
        if freshness and exchange.size <= MAX_CACHED_BYTES:
            names = cache_policy.get_selecting_headers(exchange.response_headers)
            entry = _CacheEntry(
                exchange.location,
                exchange.digest,
                exchange.size,
                freshness,
                names,
                _hash_variant(exchange, names),
                decode_headers(flow.not_modified.headers) if flow.not_modified else [],
            )
            entries.insert(0, entry)
        if entries:
            self._entries[key] = entries[:_MAX_VARIANTS]

    def _invalidate_entries(self, exchange: Exchange) -> None:
        """RFC 9111, section 4.4."""
        self._entries.pop(hash(exchange.url), None)
        for reference in filter(None, map(exchange.get_header, ("location", "content-location"))):
            url = urls.normalize_url(reference, exchange.url)
            if url and urls.split_url(url).origin == urls.split_url(exchange.url).origin:
                self._entries.pop(hash(to_request_url(url)), None)

    def _release_waiters(self, flow: Flow) -> None:
        url = flow.exchange.url
        if url in self._in_flight and self._in_flight[url][0] is flow:
            flow.call_after_write(lambda _: self._in_flight.pop(url)[1].set())


class Revalidation:
    """Replaces a 304 with the response that it confirms. It runs before the addons that read the response."""

    async def responseheaders(self, flow: Flow) -> None:
        stored, not_modified = flow.previous_capture, flow.received_response
        if not (stored and not_modified.status_code == 304):
            return
        new_headers = decode_headers(not_modified.headers)
        response = await asyncio.to_thread(
            _load_response, stored.open(), new_headers, include_body=not flow.is_crawler_request
        )
        if response and cache_policy.confirms_stored_response(stored.capture.headers, new_headers):
            response.headers.set_all("Set-Cookie", not_modified.headers.get_all("set-cookie"))
            flow.not_modified, flow.response, flow.exchange.size = not_modified, response, stored.size
        else:
            for name, _ in stored.conditional_headers:
                del flow.request.headers[name]
            flow.previous_capture, flow.should_resend = None, True


def _uses_cache(flow: Flow) -> bool:
    exchange = flow.exchange
    is_get = exchange.method == "GET" and not flow.is_websocket
    return is_get and not cache_policy.bypasses_cache(exchange.request_headers)


def _may_reuse_own_response(flow: Flow) -> bool:
    """Each page gets a record of its own, except for hash routes, which share their document."""
    if flow.document_url:
        return bool(urls.split_url(flow.document_url).fragment)
    return not flow.is_robots_txt


def _serves_any_page(exchange: Exchange) -> bool:
    """Errors, audio, video and large files are not fetched again for each page, whatever they declare."""
    return (
        exchange.status != 200
        or exchange.size > MAX_CACHED_BYTES
        or exchange.media_type.startswith(("audio/", "video/"))
        or not cache_policy.is_client_specific(exchange.response_headers)
    )


def _hash_variant(exchange: Exchange, names: tuple[str, ...]) -> int:
    return hash(cache_policy.get_variant(exchange.url, exchange.request_headers, names))


def _load_response(
    source: AbstractContextManager[tuple[bytes, BinaryIO]],
    not_modified_headers: Headers,
    *,
    include_body: bool,
) -> http.Response | None:
    """None if one of its headers was redacted. Blocks."""
    with source as (header_bytes, body):
        content = body.read() if include_body else b""
    response = build_stored_response(header_bytes, content, set_content_length=include_body)
    if not_modified_headers:
        merged = cache_policy.merge_headers(decode_headers(response.headers), not_modified_headers)
        response.headers = http.Headers([(name.encode(), value.encode()) for name, value in merged])
    response.headers.pop("set-cookie", None)
    return None if any(REDACTION_MARKER in value for _, value in response.headers.fields) else response
