"""Sends the requests that no page made but a reader's interaction would, such as tiles and lazy code.

Unlike subresources, they obey robots.txt and the host's delay, and a failure never makes a page partial.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from time import monotonic
from typing import NamedTuple

from cachetools import FIFOCache

from browsercrawl.crawl.redirect_chain import RedirectChain
from browsercrawl.crawl.robots import RobotsCache, RobotsFile
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import Wait
from browsercrawl.model import Candidate, Exchange, FetchError, Headers, Rendering
from browsercrawl.policy.action_links import is_unsafe_prefetch
from browsercrawl.policy.page_evaluation import OVERLOAD_STATUSES, is_transient_failure
from browsercrawl.policy.politeness import parse_retry_after
from browsercrawl.policy.redirects import get_redirect_target
from browsercrawl.proxy.client import HttpClient
from browsercrawl.proxy.session import CaptureSession
from browsercrawl.util import urls
from browsercrawl.util.formatting import BUILT_IN_LIMIT

MAX_CONSECUTIVE_FAILURES = 30
_CONCURRENCY = 4
_MAX_REDIRECTS = 5
_MAX_HISTORY_URLS = 100_000
_GRACE_SECONDS = 2  # no request starts this close to the deadline, so that few responses are truncated
_CREDENTIAL_HEADERS = ("authorization", "cookie")
_ROBOTS_CAUSE = "robots.txt"
_OVERLOAD_CAUSE = "the host is overloaded or paused"
_FAILURE_CAUSE = f"{MAX_CONSECUTIVE_FAILURES} in a row failed, {BUILT_IN_LIMIT}"

SpeculativeSource = Callable[["SpeculativeSession"], Awaitable[None]]
"""Infers URLs from a loaded page, and passes them to `SpeculativeSession.fetch_urls`."""


class _Request(NamedTuple):
    method: str
    headers: Headers
    body: bytes = b""
    is_repeatable: bool = False


@dataclass(frozen=True)
class SpeculativeFetcher:
    """Runs the sources on each page. One instance serves all tabs of a worker."""

    sources: Sequence[SpeculativeSource]
    client: HttpClient
    frontier: AsyncFrontier
    robots_cache: RobotsCache
    is_archived: Callable[[str], bool]
    claimed_urls: FIFOCache[str, bool] = field(default_factory=lambda: FIFOCache(_MAX_HISTORY_URLS))
    """URLs that other pages have requested. It saves a transaction for each."""

    async def fetch_for_page(
        self, chain: RedirectChain, capture: CaptureSession, rendering: Rendering, deadline: float, limit: str
    ) -> list[str]:
        """Returns the page's notes. `deadline` is a monotonic time, and `limit` the setting behind it."""
        chain.speculative_index = len(chain.request_log.exchanges)
        session = SpeculativeSession(self, chain, capture, rendering, deadline, limit)
        with suppress(TimeoutError):
            async with asyncio.timeout(max(deadline - monotonic(), _GRACE_SECONDS)):  # time to count the URLs
                for source in self.sources:
                    await source(session)
        await capture.wait_for_writes()
        return session.list_notes()


class SpeculativeSession:
    """What a source sees of one page."""

    def __init__(
        self,
        fetcher: SpeculativeFetcher,
        chain: RedirectChain,
        capture: CaptureSession,
        rendering: Rendering,
        deadline: float,
        time_limit: str,
    ) -> None:
        self.settings, self.rendering, self.capture = chain.settings, rendering, capture
        self.client = fetcher.client
        self.document = chain.request_log.documents[-1]
        self.exchanges = list(chain.request_log.exchanges)
        """The page's own requests. `rendering.loaded` also has those that the tab's cache served."""
        self.notes: list[str] = []
        self.deadline = deadline - min(_GRACE_SECONDS, (deadline - monotonic()) / 4)
        self._fetcher, self._lease, self.time_limit = fetcher, chain.current_lease, time_limit
        self._seen_urls = {exchange.url for exchange in self.exchanges} | set(rendering.loaded)
        self._robots_files: dict[str, RobotsFile] = {}
        self._overloaded_origins: set[str] = set()
        self._omitted_counts: Counter[tuple[str, str]] = Counter()
        self._pacing_locks: dict[str, asyncio.Lock] = {}

    async def read_body(self, exchange: Exchange) -> bytes:
        await self.capture.wait_for_writes()
        return await asyncio.to_thread(self.client.read_body, exchange)

    def report_omitted(self, label: str, count: int, cause: str) -> None:
        """Note that `count` URLs were not fetched. `cause` is usually the name of a setting."""
        self._omitted_counts[label, cause] += count

    def list_notes(self) -> list[str]:
        return self.notes + [
            f"{count:,} {label} that the page did not request were not fetched ({cause})"
            for (label, cause), count in self._omitted_counts.items()
            if count > 0
        ]

    async def fetch_urls(
        self, candidates: Iterable[str], label: str, *, accept: str = "*/*", headers: Headers | None = None
    ) -> list[Exchange]:
        """Fetch the normalized URLs that the crawl has not requested yet, in order, and follow redirects.

        Returns the final exchange of each. `label` is a plural noun for the notes, such as "map tiles".
        """
        pending = [url for url in map(urls.strip_fragment, candidates) if self._mark_if_new(url)]
        queue, fetched, failure_count = iter(pending), list[Exchange](), 0
        self.report_omitted(label, len(pending), self.time_limit)  # until each is dealt with

        async def fetch_queued_urls() -> None:
            nonlocal failure_count
            for url in queue:
                if monotonic() >= self.deadline:
                    return
                result: Exchange | str | None = _FAILURE_CAUSE
                if failure_count < MAX_CONSECUTIVE_FAILURES:
                    result = await self._follow_redirects(
                        url, _Request("GET", [("Accept", accept), *(headers or [])])
                    )
                self.report_omitted(label, -1, self.time_limit)
                if isinstance(result, str):
                    self.report_omitted(label, 1, result)
                elif result:
                    fetched.append(result)
                    has_failed = result.error is not FetchError.EXCLUDED and (result.status or 400) >= 400
                    failure_count = failure_count + 1 if has_failed else 0

        await asyncio.gather(*(fetch_queued_urls() for _ in range(min(_CONCURRENCY, len(pending)))))
        return fetched

    async def send_request(self, url: str, method: str, headers: Headers, body: bytes) -> Exchange | str:
        """Send a request whose response is needed even if the crawl has requested `url` before.

        Returns the final exchange, or the cause of a refusal.
        """
        result = await self._follow_redirects(url, _Request(method, headers, body, is_repeatable=True))
        return result or FetchError.EXCLUDED.value

    async def is_allowed_by_robots(self, url: str) -> bool:
        if self.settings.for_url(url).robots == "ignore":
            return True
        origin, page = urls.split_url(url).origin, self._lease.candidate
        if origin not in self._robots_files:  # the cache would request an unreadable file again for each URL
            candidate = Candidate(url, page.url, page.hop_path)
            self._robots_files[origin] = await self._fetcher.robots_cache.get_robots(candidate)
        robots = self._robots_files[origin]
        return not robots.failure and (await asyncio.to_thread(robots.check_url, url)).allowed

    def _mark_if_new(self, url: str) -> bool:
        fetcher = self._fetcher
        if url in self._seen_urls or url in fetcher.claimed_urls or fetcher.is_archived(url):
            return False
        self._seen_urls.add(url)
        return url.startswith(("http://", "https://"))

    async def _follow_redirects(self, url: str, request: _Request) -> Exchange | str | None:
        for _ in range(_MAX_REDIRECTS):
            result = await self._fetch_url(url, request)
            target = get_redirect_target(result) if isinstance(result, Exchange) else None
            if not (
                target and (self._mark_if_new(target := urls.strip_fragment(target)) or request.is_repeatable)
            ):
                break
            if urls.split_url(target).origin != urls.split_url(url).origin:
                headers = [field for field in request.headers if field[0].lower() not in _CREDENTIAL_HEADERS]
                request = request._replace(headers=headers)
            url, request = target, request._replace(method="GET", body=b"")
        return result

    async def _fetch_url(self, url: str, request: _Request) -> Exchange | str | None:
        """Returns the exchange, the cause of its omission, or None if the URL needs no request or note."""
        if not (await self.capture.policy.may_load(url)).allowed:
            return None
        if is_unsafe_prefetch(url, self.settings):
            return "they could change the site; see network.allow_writes"
        if not await self.is_allowed_by_robots(url):
            return _ROBOTS_CAUSE
        if (claim := await self.claim_request(url, is_repeatable=request.is_repeatable)) is not True:
            return claim or None
        backoff, is_final = 0.0, False
        try:
            exchange = await self.client.fetch(
                self.capture,
                url,
                referer=self.document.url,
                method=request.method,
                headers=request.headers,
                body=request.body,
            )
            is_final = not is_transient_failure(exchange) and exchange.error is not FetchError.ABANDONED
            if exchange.status in OVERLOAD_STATUSES:
                self._overloaded_origins.add(urls.split_url(url).origin)
                pace = self.settings.for_url(url).pace
                retry_after = parse_retry_after(exchange.get_header("retry-after"), datetime.now(UTC))
                backoff = min(retry_after or pace.retry_delay, pace.max_retry_after)
            return exchange
        finally:
            if is_final:
                self._fetcher.claimed_urls[url] = True
            else:
                self._fetcher.frontier.release_speculative_request(url, backoff)

    async def claim_request(self, url: str, *, is_repeatable: bool = False) -> bool | str:
        """Wait for the host's delay. Returns False if another page has the URL, or the cause of a refusal."""
        origin, page_id = urls.split_url(url).origin, None if is_repeatable else self._lease.url_id
        async with self._pacing_locks.setdefault(origin, asyncio.Lock()):
            while origin not in self._overloaded_origins:
                claim = await self._fetcher.frontier.claim_speculative_request(url, page_id)
                if not isinstance(claim, Wait):
                    return claim
                if claim.seconds == inf:
                    break
                if monotonic() + claim.seconds >= self.deadline:
                    return self.time_limit
                await asyncio.sleep(claim.seconds)
        return _OVERLOAD_CAUSE
