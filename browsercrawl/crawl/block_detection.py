"""Distinguishes a host that rejects every request from one that has a few forbidden pages."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from http import HTTPStatus

from cachetools import FIFOCache

from browsercrawl.crawl.config import LiveConfig
from browsercrawl.crawl.events import EventLog
from browsercrawl.crawl.robots import RedirectLimit, RobotsCache
from browsercrawl.extract.references import MAX_DOCUMENT_BYTES
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.model import Candidate, Outcome, PageResult
from browsercrawl.policy.bot_detection import is_bot_challenge
from browsercrawl.policy.politeness import get_start_delay
from browsercrawl.policy.signed_urls import is_expired_link
from browsercrawl.proxy.client import HttpClient
from browsercrawl.request_log import RequestLog
from browsercrawl.util import urls

_REJECTIONS_BEFORE_PROBE = 3  # consecutive; a page that succeeded earlier is then requested again
_REJECTIONS_WITHOUT_SUCCESS = 10  # consecutive, from a host that has not served any page
_BLOCKED_REASON = "the host rejects every request"
_PROBE_TIMEOUT = 30
_MAX_CACHED_HOSTS = 100_000


@dataclass
class _HostState:
    probe_url: str | None = None  # the first page that succeeded
    rejections: list[tuple[PageResult, datetime]] = field(default_factory=list)  # with the time of the check
    is_paused: bool = False


class BlockDetector:
    def __init__(
        self,
        live_config: LiveConfig,
        frontier: AsyncFrontier,
        client: HttpClient,
        robots_cache: RobotsCache,
        redact_page: Callable[[PageResult], PageResult],
        events: EventLog,
    ) -> None:
        self._live_config, self._frontier, self._client = live_config, frontier, client
        self._robots_cache, self._redact_page, self._events = robots_cache, redact_page, events
        self._hosts: FIFOCache[str, _HostState] = FIFOCache(_MAX_CACHED_HOSTS)

    def load_results(self, earlier_pages: Iterable[PageResult]) -> None:
        for page in earlier_pages:
            self._record_success(page)

    async def check_page(self, page: PageResult) -> PageResult:
        """Returns `page`, marked as blocked if its host rejects every request. That host is paused."""
        if page.status != HTTPStatus.FORBIDDEN and page.outcome is not Outcome.BLOCKED:
            self._record_success(page)
            return page
        if page.outcome is Outcome.FAILED and is_expired_link(page.url, page.status):
            return page
        authority = urls.split_url(page.url).authority
        host = self._hosts.setdefault(authority, _HostState())
        host.rejections.append((page, datetime.now(UTC)))
        if not host.is_paused and await self._is_blocking(host):
            await self._pause_host(authority, host)
        return _mark_blocked(page) if host.is_paused else page

    def _record_success(self, page: PageResult) -> None:
        if page.status == HTTPStatus.OK and page.outcome is Outcome.COMPLETE and "html" in page.media_type:
            host = self._hosts.setdefault(urls.split_url(page.url).authority, _HostState())
            host.probe_url = host.probe_url or page.url
            # A page that started before a rejection arrived does not show that the host accepts requests.
            started = datetime.fromisoformat(page.ts)
            host.rejections = [(rejected, time) for rejected, time in host.rejections if time >= started]
            host.is_paused &= bool(host.rejections)  # otherwise the frontier has resumed the host

    async def _is_blocking(self, host: _HostState) -> bool:
        if host.probe_url is None:
            return len(host.rejections) >= _REJECTIONS_WITHOUT_SUCCESS
        if len(host.rejections) != _REJECTIONS_BEFORE_PROBE:
            return False
        if await self._is_probe_rejected(host.probe_url):
            return True
        host.rejections.clear()
        return False

    async def _is_probe_rejected(self, url: str) -> bool:
        crawl_delay = (await self._robots_cache.get_robots(Candidate(url))).rules.crawl_delay
        await asyncio.sleep(get_start_delay(self._live_config.settings.for_url(url), crawl_delay))
        # Not recorded: replay tools would show the rejection in place of the earlier capture.
        request_log = RequestLog(url, should_record=False)
        async with self._client.open_document(
            request_log, RedirectLimit(request_log, 0), max_bytes=MAX_DOCUMENT_BYTES, timeout=_PROBE_TIMEOUT
        ) as response:
            is_denied = response.status in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)
            return is_denied or is_bot_challenge(response, await self._client.parse_page(response))

    async def _pause_host(self, authority: str, host: _HostState) -> None:
        host.is_paused = True
        await self._frontier.pause_host(authority, _BLOCKED_REASON)
        for page, _ in list(host.rejections):
            await self._frontier.update_result(self._redact_page(_mark_blocked(page)))
        self._events.warning(f"{authority} rejects every request, so it is paused and its URLs stay queued")


def _mark_blocked(page: PageResult) -> PageResult:
    if page.outcome is Outcome.BLOCKED:
        return page
    return replace(page, outcome=Outcome.BLOCKED, reason=_BLOCKED_REASON)
