"""After a page has loaded, fetches what a replay will request, and complete copies of partial responses."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from math import inf
from time import monotonic

from cachetools import FIFOCache

from browsercrawl.extract.embeds import find_embeds, has_embeds, is_playlist
from browsercrawl.extract.html import decode_html
from browsercrawl.model import Exchange, FetchError, Rendering
from browsercrawl.policy.page_evaluation import (
    SubresourceReport,
    is_complete_response,
    is_transient_failure,
    is_transient_status,
    should_refetch,
)
from browsercrawl.policy.politeness import parse_retry_after
from browsercrawl.policy.redirects import get_redirect_target
from browsercrawl.proxy.client import HttpClient, run_with_idle_timeout
from browsercrawl.proxy.session import CaptureSession
from browsercrawl.settings.page import PageSettings
from browsercrawl.util import urls
from browsercrawl.util.formatting import BUILT_IN_LIMIT

MAX_DEPTH = 12  # of nested imports, playlists and redirects
MAX_FILES = 200_000
MAX_RETRY_AFTER = 30  # seconds; a subresource with a longer Retry-After is not retried
MAX_CONSECUTIVE_FAILURES = 30  # of one playlist's segments
MIN_DOWNLOAD_RATE = 100_000  # bytes per second; a faster download of known length may exceed page.timeout
CRAWL_LIMIT_GRACE_SECONDS = 5  # so that a page in progress at limits.seconds can usually finish
_DEFAULT_RETRY_DELAY = 1
_POLL_INTERVAL = 0.25
_CONCURRENCY = 6
_MAX_HISTORY_URLS = 100_000
_INTERRUPTIONS = (FetchError.CANCELLED, FetchError.ABANDONED)
_POSSIBLY_TRANSIENT_ERRORS = (FetchError.ABANDONED, FetchError.CONNECT, FetchError.TLS)

_PendingUrls = dict[str, str | None]
"""Each URL to fetch, with the playlist that names it, if any."""


class SubresourceHistory:
    """What earlier pages have fetched, since the pages of a site share most of their subresources."""

    def __init__(self, is_archived: Callable[[str], bool]) -> None:
        self._is_archived = is_archived
        self.scanned: FIFOCache[tuple[str, str | None], bool] = FIFOCache(_MAX_HISTORY_URLS)
        self.nonexistent: FIFOCache[str, bool] = FIFOCache(_MAX_HISTORY_URLS)
        """URLs whose host name does not exist."""
        self.failing: FIFOCache[str, bool] = FIFOCache(_MAX_HISTORY_URLS)
        """URLs whose second attempt failed too. Later pages make one attempt."""
        self.unfinished: FIFOCache[str, bool] = FIFOCache(_MAX_HISTORY_URLS)
        """Archived stylesheets, playlists and redirects that may lead to a file that is not archived."""

    def should_fetch(self, url: str) -> bool:
        return url in self.unfinished or not (url in self.nonexistent or self._is_archived(url))


class SubresourceFetcher:
    """Fetches the missing subresources of one page."""

    def __init__(self, history: SubresourceHistory, client: HttpClient, capture: CaptureSession) -> None:
        request_log = capture.request_log
        self._history, self._client, self._capture, self._request_log = history, client, capture, request_log
        self._document = request_log.documents[-1]
        self._requested = {exchange.url for exchange in request_log.exchanges}
        self._unfetched_count = 0
        self._failure_counts: Counter[str | None] = Counter()  # consecutive, by playlist
        self._parents: list[Exchange] = []  # the responses that named further URLs
        self._reached_limit = ""
        self._deadline = inf
        self.report = SubresourceReport()

    async def run(
        self, rendering: Rendering | None, settings: PageSettings, remaining_seconds: float = inf
    ) -> None:
        """Fills in `report`. `settings.timeout` counts from this call."""
        report, request_log = self.report, self._request_log
        timer = asyncio.create_task(self._enforce_time_limits(settings.timeout, remaining_seconds))
        try:
            coroutine = self._fetch_missing(rendering.embeds if rendering else [])
            if not await run_with_idle_timeout(coroutine, request_log, settings.answer_timeout):
                self._reached_limit = "page.answer_timeout"
                report.is_retryable = True
        finally:
            timer.cancel()
        await self._capture.wait_for_writes()
        if count := self._unfetched_count:
            report.losses.append(
                f"{count:,} files that the page names were not fetched ({self._reached_limit})"
            )
        has_failures = any(map(_may_succeed_later, request_log.exchanges))
        self._record_parents(is_finished=request_log.should_record and not (report.losses or has_failures))
        if has_failures and rendering and not rendering.dom:
            source = await asyncio.to_thread(self._client.read_body, self._document)
            _, report.source_markup = decode_html(source, self._document.get_header("content-type"))

    def _record_parents(self, *, is_finished: bool) -> None:
        for parent in self._parents:
            if is_finished:
                self._history.scanned[parent.url, parent.digest] = True
                self._history.unfinished.pop(parent.url, None)
            else:
                self._history.unfinished[parent.url] = True

    async def _enforce_time_limits(self, page_timeout: float, remaining_seconds: float) -> None:
        crawl_timeout = max(remaining_seconds, 0) + CRAWL_LIMIT_GRACE_SECONDS
        crawl_deadline = monotonic() + crawl_timeout
        self._deadline = min(monotonic() + page_timeout, crawl_deadline)
        await asyncio.sleep(self._deadline - monotonic())
        self.report.is_retryable = True  # another visit skips the files that this one has archived
        self._reached_limit = "page.timeout"
        while True:
            if is_crawl_over := crawl_timeout <= page_timeout or monotonic() >= crawl_deadline:
                self._reached_limit = "limits.seconds"
            for exchange in list(self._request_log.pending):
                if is_crawl_over or not _is_fast_download(exchange):
                    self._request_log.abort_request(exchange, self._reached_limit)
            await asyncio.sleep(_POLL_INTERVAL)

    async def _fetch_missing(self, embeds: list[str]) -> None:
        loaded, redirects = list(self._request_log.exchanges), self._request_log.documents[:-1]
        incomplete = {
            exchange.url: exchange
            for exchange in loaded
            if exchange not in redirects and should_refetch(exchange, self._document)
        }
        for exchange in loaded:
            if is_complete_response(exchange) and exchange.status != 206:
                incomplete.pop(exchange.url, None)
        await asyncio.gather(*map(self._refetch_incomplete, incomplete.values()))

        embed_urls = await self._extract_embed_urls(list(self._request_log.exchanges))
        pending = self._select_new_urls(dict.fromkeys(embeds) | embed_urls)
        for _ in range(MAX_DEPTH):
            if not pending:
                return
            fetched = await self._fetch_urls(pending)
            targets = {exchange: target for exchange in fetched if (target := get_redirect_target(exchange))}
            self._parents += targets
            pending = self._select_new_urls(
                dict.fromkeys(targets.values()) | await self._extract_embed_urls(fetched)
            )
        if pending:
            self._unfetched_count -= len(pending)
            self.report.losses.append(
                f"{len(pending):,} files behind more than {MAX_DEPTH} imports, playlists or redirects "
                f"were not fetched ({BUILT_IN_LIMIT})"
            )

    async def _refetch_incomplete(self, original: Exchange) -> None:
        is_partial_read = original.status == 206 or original.error in _INTERRUPTIONS
        is_media = original.status == 206 or not original.get_header("content-length")
        if is_partial_read and is_media and not self._history.should_fetch(original.url):
            return
        retried = await self._retry_request(original)
        had_failed = is_transient_status(original.status) or original.error not in (
            None,
            FetchError.CANCELLED,
        )
        if had_failed and is_complete_response(retried) and original is not self._document:
            self.report.late_fetches.append((original, retried))

    async def _retry_request(self, original: Exchange) -> Exchange:
        is_known_to_fail = original.url in self._history.failing
        if is_transient_status(original.status):
            delay = (
                parse_retry_after(original.get_header("retry-after"), datetime.now(UTC))
                or _DEFAULT_RETRY_DELAY
            )
            if delay > MAX_RETRY_AFTER or is_known_to_fail:
                return original
            await asyncio.sleep(min(delay, self._deadline - monotonic()))
        elif is_known_to_fail and original.error is FetchError.DNS_TEMPORARY:
            return original
        if monotonic() >= self._deadline:
            return original
        retried = await self._client.fetch(self._capture, original.url, referer=self._document.url)
        if is_transient_failure(retried):
            self._history.failing[original.url] = True
        return retried

    def _select_new_urls(self, embed_urls: _PendingUrls) -> _PendingUrls:
        """Each URL returned counts as unfetched until its request starts."""
        distinct = {urls.strip_fragment(url): playlist for url, playlist in embed_urls.items()}
        new = {
            url: playlist
            for url, playlist in distinct.items()
            if url not in self._requested and self._history.should_fetch(url)
        }
        self._unfetched_count += len(new)
        self._requested.update(new)
        return new

    async def _fetch_urls(self, pending: _PendingUrls) -> list[Exchange]:
        queued = iter(pending.items())
        fetched: list[Exchange] = []
        skipped_counts: Counter[str | None] = Counter()

        async def fetch_queued_urls() -> None:
            for url, playlist in queued:
                if len(self._request_log.exchanges) >= MAX_FILES:
                    self._reached_limit = BUILT_IN_LIMIT
                if self._reached_limit:
                    return
                self._unfetched_count -= 1
                if playlist and (skipped_counts[playlist] or self._is_failing(playlist)):
                    skipped_counts[playlist] += 1
                    continue
                fetched.append(exchange := await self._fetch_url(url))
                has_failed = exchange.error is not FetchError.EXCLUDED and (exchange.status or 400) >= 400
                self._failure_counts[playlist] = self._failure_counts[playlist] + 1 if has_failed else 0

        await asyncio.gather(*(fetch_queued_urls() for _ in range(min(_CONCURRENCY, len(pending)))))
        self.report.losses += (
            f"{playlist}: {count:,} segments were skipped after {MAX_CONSECUTIVE_FAILURES} in a row failed "
            f"({BUILT_IN_LIMIT})"
            for playlist, count in skipped_counts.items()
        )
        return fetched

    def _is_failing(self, playlist: str) -> bool:
        return self._failure_counts[playlist] >= MAX_CONSECUTIVE_FAILURES

    async def _fetch_url(self, url: str) -> Exchange:
        exchange = await self._client.fetch(self._capture, url, referer=self._document.url)
        # Without a tab, a request is abandoned only at a limit, which a second attempt would reach too.
        if exchange.error is not FetchError.ABANDONED and should_refetch(exchange, self._document):
            exchange = await self._retry_request(exchange)
        if exchange.error is FetchError.DNS:
            self._history.nonexistent[url] = True
        return exchange

    async def _extract_embed_urls(self, exchanges: list[Exchange]) -> _PendingUrls:
        """The URLs in stylesheets, playlists and manifests."""
        await self._capture.wait_for_writes()
        sources = [
            exchange
            for exchange in exchanges
            if exchange.status == 200
            and has_embeds(exchange.media_type, exchange.url)
            and not self._history.scanned.get((exchange.url, exchange.digest))
        ]
        self._parents += sources
        return await asyncio.to_thread(self._scan_responses, sources) if sources else {}

    def _scan_responses(self, sources: Iterable[Exchange]) -> _PendingUrls:
        embed_urls: _PendingUrls = {}
        for source in sources:
            embeds = find_embeds(self._client.read_body(source), source.media_type, source.url)
            playlist = source.url if is_playlist(source.media_type, source.url) else None
            embed_urls |= dict.fromkeys(embeds.urls, playlist)
            if embeds.reached_limit:
                self.report.losses.append(f"{source.url}: {embeds.reached_limit} ({BUILT_IN_LIMIT})")
        return embed_urls


def _may_succeed_later(exchange: Exchange) -> bool:
    return is_transient_failure(exchange) or exchange.error in _POSSIBLY_TRANSIENT_ERRORS


def _is_fast_download(exchange: Exchange) -> bool:
    seconds = (datetime.now(UTC) - exchange.started).total_seconds()
    return bool(exchange.get_header("content-length")) and exchange.size >= MIN_DOWNLOAD_RATE * seconds
