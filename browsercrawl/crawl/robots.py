"""Fetches and caches the robots.txt of each origin."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import FIFOCache

from browsercrawl.archive.crawl_log import CrawlLog
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import StoredRobots
from browsercrawl.model import Candidate, Exchange, FetchError, Hop, Outcome, Verdict
from browsercrawl.policy.page_evaluation import PageEvaluation, RetryScope, evaluate_document_failure
from browsercrawl.policy.robots import MAX_ROBOTS_BYTES, RobotsRules
from browsercrawl.proxy.client import HttpClient
from browsercrawl.request_log import PagePolicy, RequestLog
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

IGNORE_ROBOTS_HINT = "With the site owner's consent, use --robots ignore"
_MAX_AGE = timedelta(hours=24)
_MAX_REDIRECTS = 10
_FETCH_TIMEOUT = 30
_MAX_CACHED_ORIGINS = 2000
_ERRORS_AFTER_CONNECTING = (FetchError.LOST, FetchError.PROTOCOL, FetchError.ABANDONED)


class RedirectLimit(PagePolicy):
    """Follows at most `max_redirects` redirects, to any URL."""

    def __init__(self, request_log: RequestLog, max_redirects: int) -> None:
        self._request_log, self._max_redirects = request_log, max_redirects

    async def may_follow(self, url: str) -> bool:
        return len(self._request_log.documents) <= self._max_redirects


class RobotsFile(NamedTuple):
    rules: RobotsRules
    fetched: datetime
    is_obeyed: bool
    failed_response: Exchange | None = None  # set only if the rules are unknown because of it

    def check_url(self, url: str) -> Verdict:
        return self.rules.check_url(url) if self.is_obeyed else Verdict(True, "the job ignores robots.txt")

    @property
    def failure(self) -> PageEvaluation | None:
        """The error that prevents every request to the origin, if robots.txt could not be read."""
        if not (self.failed_response and self.is_obeyed):
            return None
        failure = evaluate_document_failure(self.failed_response) or PageEvaluation(
            Outcome.FAILED, FetchError.TIMEOUT.value, RetryScope.HOST
        )
        reason = failure.reason
        if self.failed_response.status or self.failed_response.error in _ERRORS_AFTER_CONNECTING:
            reason = f"robots.txt could not be read, which forbids everything: {reason}. {IGNORE_ROBOTS_HINT}"
        return replace(failure, outcome=Outcome.FAILED, reason=reason)


class RobotsCache:
    def __init__(
        self, settings: Settings, frontier: AsyncFrontier, client: HttpClient, crawl_log: CrawlLog
    ) -> None:
        self._settings, self._frontier, self._client, self._crawl_log = settings, frontier, client, crawl_log
        self._files: FIFOCache[str, RobotsFile] = FIFOCache(_MAX_CACHED_ORIGINS)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def get_robots(self, candidate: Candidate) -> RobotsFile:
        """Returns the robots.txt for `candidate`. A file that could not be read is requested again."""
        origin, now = urls.split_url(candidate.url).origin, datetime.now(UTC)
        async with self._locks.setdefault(origin, asyncio.Lock()):
            cached = self._files.get(origin) or await self._load_stored(origin)
            if cached is None or cached.fetched < (now if cached.failure else now - _MAX_AGE):
                cached = await self._fetch_robots(origin, candidate)
            self._files[origin] = cached
            return cached

    async def _load_stored(self, origin: str) -> RobotsFile | None:
        stored = await self._frontier.get_robots(origin)
        if stored and stored.status == HTTPStatus.UNAUTHORIZED and self._settings.credentials:
            return None  # the job may have been given the password since
        file = await self._parse_stored(origin, stored) if stored else None
        # An error response is stored while robots.txt is ignored, and earlier releases stored a 429.
        return None if file and file.rules.unreachable and file.is_obeyed else file

    async def _parse_stored(self, origin: str, stored: StoredRobots) -> RobotsFile:
        settings = self._settings.for_url(f"{origin}/")
        rules = await asyncio.to_thread(RobotsRules, stored.status, stored.body, settings.robots_tokens)
        return RobotsFile(rules, stored.fetched, settings.robots != "ignore")

    async def _fetch_robots(self, origin: str, referrer: Candidate) -> RobotsFile:
        request_log = RequestLog(f"{origin}/robots.txt")
        limit = MAX_ROBOTS_BYTES + 1
        async with self._client.open_document(
            request_log, RedirectLimit(request_log, _MAX_REDIRECTS), max_bytes=limit, timeout=_FETCH_TIMEOUT
        ) as response:
            body = await asyncio.to_thread(self._client.read_body, response, limit)
        self._crawl_log.log_requests(
            request_log, Candidate(request_log.url, referrer.url, referrer.hop_path + Hop.PREREQUISITE)
        )

        is_read = response.error is None or len(body) == limit
        stored = StoredRobots(response.status if is_read else None, body, datetime.now(UTC))
        file = await self._parse_stored(origin, stored)
        if file.rules.unreachable and file.is_obeyed:
            return file._replace(failed_response=response)
        crawl_delay = file.rules.crawl_delay if file.is_obeyed else None
        await self._frontier.store_robots(origin, stored, crawl_delay)
        return file
