"""Discovers a site's sitemaps, and queues their entries."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from http import HTTPStatus
from itertools import batched

from cachetools import FIFOCache

from browsercrawl.crawl.auth.secrets import SecretLinks
from browsercrawl.crawl.commit import PageCommitter
from browsercrawl.crawl.config import LiveConfig
from browsercrawl.crawl.events import EventLog
from browsercrawl.crawl.redirect_chain import RedirectChain
from browsercrawl.crawl.robots import RobotsCache, RobotsFile
from browsercrawl.extract.sitemap import MAX_SITEMAP_BYTES, SitemapEntry, read_sitemap
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Candidate, Exchange, FetchError, Hop, Link, Outcome
from browsercrawl.policy.page_evaluation import (
    PageEvaluation,
    RetryScope,
    describe_failure,
    evaluate_document_failure,
)
from browsercrawl.policy.robots import MAX_ROBOTS_BYTES, RobotsRules
from browsercrawl.proxy.client import HttpClient
from browsercrawl.request_log import PagePolicy
from browsercrawl.util import urls
from browsercrawl.util.dates import Period
from browsercrawl.util.formatting import BUILT_IN_LIMIT
from browsercrawl.warc.decoding import DecodingError

_ROBOTS_PATH, _DEFAULT_PATH = "/robots.txt", "/sitemap.xml"
_ABSENT_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_BATCH_SIZE = 2000
_FETCH_TIMEOUT = 600
_MAX_CACHED_ORIGINS = 2000
_DOWNLOAD_LIMIT_MESSAGE = (
    f"its download was truncated at {MAX_SITEMAP_BYTES:,} bytes or {_FETCH_TIMEOUT} s ({BUILT_IN_LIMIT})"
)


class SitemapDiscovery:
    def __init__(self, live_config: LiveConfig, frontier: AsyncFrontier) -> None:
        self._live_config, self._frontier = live_config, frontier
        self._seen_origins: FIFOCache[str, bool] = FIFOCache(_MAX_CACHED_ORIGINS)

    async def queue_sitemaps(self, lease: Lease, robots: RobotsFile, cookie_state: str) -> None:
        """Queue the sitemaps of the page's origin, if that is a seed's origin or an in-scope subdomain."""
        page = lease.candidate
        origin, settings = urls.split_url(page.url).origin, self._live_config.settings.for_url(page.url)
        is_enabled = settings.max_hops is None if settings.sitemaps is None else settings.sitemaps
        is_seed = page.hops == 0 and not lease.is_off_site
        is_subdomain = (
            settings.scope == "domain" and page.hop_path.endswith(Hop.LINK) and not page.hops_outside
        )
        is_eligible = settings.follow_links and is_enabled and (is_seed or is_subdomain)
        if is_eligible and not self._seen_origins.get(origin):
            self._seen_origins[origin] = True
            # An ignored, unavailable robots.txt is queued, to be retried and reported like a sitemap.
            fallback = _ROBOTS_PATH if robots.rules.unreachable else _DEFAULT_PATH
            sitemap_urls = _resolve_urls(robots.rules.sitemaps or [fallback], page.url)
            await self._frontier.add_sitemaps(sitemap_urls, page.url, cookie_state)


@dataclass(frozen=True)
class SitemapReader:
    frontier: AsyncFrontier
    client: HttpClient
    robots_cache: RobotsCache
    secret_links: SecretLinks
    committer: PageCommitter
    events: EventLog

    async def read_lease(self, chain: RedirectChain, policy: PagePolicy) -> None:
        """Fetch a leased sitemap, queue its entries and commit it."""
        if urls.split_url(_get_requested_url(chain.first_lease.candidate)).path == _ROBOTS_PATH:
            await self._read_robots(chain, policy)
        else:
            await self._read_sitemap(chain, policy)

    async def _read_robots(self, chain: RedirectChain, policy: PagePolicy) -> None:
        """Queue the sitemaps that robots.txt names, or else the one at the default path."""
        lease = chain.first_lease
        async with self.client.open_document(
            chain.request_log, policy, max_bytes=MAX_ROBOTS_BYTES, timeout=_FETCH_TIMEOUT
        ) as response:
            body = await asyncio.to_thread(self.client.read_body, response, MAX_ROBOTS_BYTES)
        failure = evaluate_document_failure(response)
        if failure and failure.retry is RetryScope.HOST and response.status != HTTPStatus.TOO_MANY_REQUESTS:
            failure = replace(failure, retry=RetryScope.PAGE)  # an ignored file must not pause its host
        if await self.committer.schedule_retry(chain, failure, response):
            return
        rules = await asyncio.to_thread(RobotsRules, response.status, body, [])
        url, via = lease.candidate.url, lease.candidate.via
        if rules.sitemaps and not failure:
            await self.frontier.add_sitemaps(_resolve_urls(rules.sitemaps, url), url, lease.cookie_state)
        elif via:
            await self.frontier.add_sitemaps(_resolve_urls([_DEFAULT_PATH], via), via, lease.cookie_state)
        if failure:
            self.events.warning(f"its Sitemap lines were not read: {failure.reason}", response.url)
        await self.committer.commit_page(chain, chain.make_result(failure) if failure else None)

    async def _read_sitemap(self, chain: RedirectChain, policy: PagePolicy) -> None:
        is_declared = await self._is_declared(chain.first_lease.candidate)
        error_message = None
        async with self.client.open_document(
            chain.request_log, policy, max_bytes=MAX_SITEMAP_BYTES, timeout=_FETCH_TIMEOUT
        ) as response:
            if has_content := response.status == HTTPStatus.OK and not chain.has_unfollowed_redirect:
                error_message = await self._queue_entries(chain, response, is_declared)
        failure = evaluate_document_failure(response)
        if await self.committer.schedule_retry(chain, failure, response):
            return
        is_error_status = (response.status or 0) >= 400 and response.status not in _ABSENT_STATUSES
        if not failure and has_content:
            if response.error is FetchError.ABANDONED:
                error_message = _DOWNLOAD_LIMIT_MESSAGE
            elif response.error:
                error_message = describe_failure(response)
            failure = PageEvaluation(Outcome.PARTIAL, error_message) if error_message else None
        elif not failure and is_declared and is_error_status:
            failure = PageEvaluation(Outcome.FAILED, describe_failure(response))
        if failure:
            self.events.warning(f"the sitemap was not read completely: {failure.reason}", response.url)
        await self.committer.commit_page(chain, chain.make_result(failure) if failure else None)

    async def _is_declared(self, sitemap: Candidate) -> bool:
        """Whether robots.txt or a sitemap index names `sitemap`. Otherwise its URL is a guess."""
        url = _get_requested_url(sitemap)
        if sitemap.hop_path.count(Hop.PREREQUISITE) > 1:
            return True
        if urls.split_url(url).path != _DEFAULT_PATH:
            return not sitemap.hop_path.endswith(Hop.REDIRECT * 2)  # `url` is then a redirect's target
        robots = await self.robots_cache.get_robots(replace(sitemap, url=sitemap.via or url))
        return url in _resolve_urls(robots.rules.sitemaps, sitemap.via or url)

    async def _queue_entries(self, chain: RedirectChain, response: Exchange, is_declared: bool) -> str | None:
        """Returns the error message if the sitemap was not read to its end."""
        error_messages: list[str] = []
        lease, period = chain.current_lease, chain.settings.sitemap_period
        entries = self._read_entries(response, error_messages.append, is_declared, period)
        batches = batched(entries, _BATCH_SIZE, strict=False)
        while batch := await asyncio.to_thread(lambda: next(batches, ())):
            pages = [Link(entry.url, Hop.SITEMAP) for entry in batch if not entry.is_sitemap]
            await self.frontier.add_sitemap_entries(lease, self.secret_links.redact_links(pages))
            if sitemap_urls := [entry.url for entry in batch if entry.is_sitemap]:
                await self.frontier.add_sitemaps(sitemap_urls, lease.candidate.url, lease.cookie_state)
        return next(iter(error_messages), None)

    def _read_entries(
        self, response: Exchange, on_error: Callable[[str], None], is_declared: bool, period: Period | None
    ) -> Iterator[SitemapEntry]:
        try:
            with self.client.open_body(response) as body:
                yield from read_sitemap(
                    body, response.url, on_error, on_error if is_declared else lambda _: None, period
                )
        except DecodingError as error:
            on_error(f"its Content-Encoding could not be decoded: {error}")


def _resolve_urls(references: list[str], base_url: str) -> list[str]:
    root_url = f"{urls.split_url(base_url).origin}/"
    return [url for reference in references if (url := urls.normalize_url(reference, root_url))]


def _get_requested_url(candidate: Candidate) -> str:
    """The URL before the last redirect, if `candidate` is a redirect's target."""
    return candidate.via if candidate.via and candidate.hop_path.endswith(Hop.REDIRECT) else candidate.url
