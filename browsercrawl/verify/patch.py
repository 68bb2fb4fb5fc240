"""Fetches the resources that replays found missing into a new WARC file of the same crawl."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from time import monotonic

from browsercrawl.crawl.artifacts import make_resource_list
from browsercrawl.crawl.crawler import Job
from browsercrawl.crawl.request_policy import check_subresource
from browsercrawl.crawl.robots import RobotsCache
from browsercrawl.crawl.worker import CaptureStack
from browsercrawl.model import Candidate, Exchange, FetchError, Headers, Verdict
from browsercrawl.policy.page_evaluation import describe_failure, is_complete_response
from browsercrawl.policy.politeness import get_start_delay
from browsercrawl.policy.scope import Scope
from browsercrawl.proxy.client import run_with_idle_timeout
from browsercrawl.proxy.flow import to_request_url
from browsercrawl.request_log import Initiator, PagePolicy, RequestLog
from browsercrawl.util import urls
from browsercrawl.util.redaction import REDACTION_MARKER
from browsercrawl.verify.captured_page import PATCH_RECORD_TYPE, CapturedPage, find_tokens
from browsercrawl.verify.resolver import ReplayMiss, RequestKey

_OMITTED_HEADER_PREFIXES = (
    "host",
    "cookie",
    "range",
    "if-",
    "content-length",
    "connection",
    "proxy-",
    "transfer-",
)
_UNREACHABLE_ERRORS = (FetchError.DNS, FetchError.CONNECT, FetchError.TLS, FetchError.CERTIFICATE)


_Fetch = Callable[..., Awaitable[Exchange]]
"""`HttpClient.fetch`, bound to a page's capture session."""


@dataclass
class _PatchPolicy(PagePolicy):
    """As in a crawl, robots.txt applies to documents, and to subresources only with `robots_embeds`."""

    page_url: str
    document_urls: set[str]
    robots_embeds: bool
    scope: Scope
    robots_cache: RobotsCache

    async def may_load(self, url: str) -> Verdict:
        obey_robots = self.robots_embeds or url in self.document_urls
        page = Candidate(self.page_url)
        return await check_subresource(url, page, self.scope, self.robots_cache, obey_robots=obey_robots)


class Patcher:
    """Attempts each request once, even if several pages or patch rounds need it."""

    def __init__(self, job: Job, on_message: Callable[[str], None]) -> None:
        self.fetched_urls: list[str] = []
        self.job, self._on_message = job, on_message
        self._settings, self._scope, self._secrets = job.settings, job.resources.scope, job.resources.secrets
        self._attempted_exchanges: dict[RequestKey, Exchange] = {}
        self._is_origin_reachable: dict[str, bool] = {}
        self._next_start_times: dict[str, float] = {}

    @property
    def has_fetched(self) -> bool:
        """Whether any request was attempted, successfully or not."""
        return bool(self._attempted_exchanges)

    def can_fetch(self, miss: ReplayMiss) -> bool:
        return miss.url.startswith("http") and miss.key not in self._attempted_exchanges

    async def patch_pages(self, incomplete_pages: list[tuple[CapturedPage, list[ReplayMiss]]]) -> None:
        """Run one patch round. On return, its WARC file is closed and indexed."""
        async with self.job.open_capture_stack() as stack:
            stack.archive.update_warcinfo({"description": "Fetched after the crawl, by `verify --patch`"})
            for page, misses in incomplete_pages:
                await self._patch_page(stack, page, misses)

    async def _patch_page(self, stack: CaptureStack, page: CapturedPage, misses: list[ReplayMiss]) -> None:
        settings, client = self._settings.for_url(page.url), stack.proxy.client
        document_urls = {miss.url for miss in misses if miss.request.is_document}
        policy = _PatchPolicy(page.url, document_urls, settings.robots_embeds, self._scope, stack.robots)
        request_log = RequestLog(page.url, inherited_cookies=page.inherited_cookies)
        if new_misses := list(filter(self.can_fetch, misses)):
            await self._wait_for_host_delay(stack.robots, page.url)
        # A linked page counts against its host's rate limit, as it would have in the crawl.
        linked_pages = [
            miss
            for miss in new_misses
            if miss.request.is_document
            and miss.url not in page.requests
            and miss.url != to_request_url(page.url)
        ]
        async with client.capture_page(request_log, policy) as session:
            fetch = partial(client.fetch, session)
            subresources = [miss for miss in new_misses if miss not in linked_pages]
            for batch in (subresources, *([miss] for miss in linked_pages)):
                if batch is not subresources:
                    await self._wait_for_host_delay(stack.robots, batch[0].url)
                await run_with_idle_timeout(
                    self._fetch_misses(fetch, page, batch, request_log),
                    request_log,
                    settings.page.answer_timeout,
                )
            conclusive = await self._filter_conclusive_exchanges(fetch, page, self._get_exchanges(misses))
        stack.crawl_log.log_requests(request_log, Candidate(page.url), 1)
        for exchange in self._get_exchanges(new_misses):
            self._report_exchange(exchange)
        if conclusive:
            page_info = self._secrets.redact_fields({"url": page.url, "urls": make_resource_list(conclusive)})
            uri, body = f"urn:{PATCH_RECORD_TYPE}:{page.url}", json.dumps(page_info).encode()
            await stack.archive.write_resource(uri, "application/json", body, datetime.now(UTC))

    def _get_exchanges(self, misses: list[ReplayMiss]) -> list[Exchange]:
        return [exchange for miss in misses if (exchange := self._attempted_exchanges.get(miss.key))]

    def _report_exchange(self, exchange: Exchange) -> None:
        url = self._secrets.redact(exchange.url)
        if is_complete_response(exchange) and (exchange.status or 0) < 400:
            self.fetched_urls.append(url)
        else:
            self._on_message(
                f"{url} could not be patched: {self._secrets.redact(describe_failure(exchange))}."
            )

    async def _wait_for_host_delay(self, robots_cache: RobotsCache, url: str) -> None:
        robots, host = await robots_cache.get_robots(Candidate(url)), urls.split_url(url).host
        await asyncio.sleep(self._next_start_times.get(host, 0) - monotonic())
        delay = get_start_delay(self._settings.for_url(url), robots.rules.crawl_delay)
        self._next_start_times[host] = monotonic() + delay

    async def _fetch_misses(
        self, fetch: _Fetch, page: CapturedPage, misses: list[ReplayMiss], request_log: RequestLog
    ) -> None:
        """Repeat the live page's own requests. The others are sent as clicks, so only reads are allowed."""
        live_misses = [miss for miss in misses if _was_sent_live(page, miss)]
        await asyncio.gather(*(self._fetch_miss(fetch, page, miss) for miss in live_misses))
        request_log.tab_state.initiator = Initiator.CLICK
        await asyncio.gather(
            *(self._fetch_miss(fetch, page, miss) for miss in filter(self.can_fetch, misses))
        )

    async def _fetch_miss(self, fetch: _Fetch, page: CapturedPage, miss: ReplayMiss) -> None:
        request, headers = miss.request, _filter_request_headers(miss.request.headers)
        if page.replay_index.holds_secrets:
            request_texts = [
                request.url,
                request.body.decode(errors="replace"),
                *(value for _, value in headers),
            ]
            for token in find_tokens(" ".join(request_texts)):
                if token not in f"{page.url} {page.get_display_url(miss.url)}":
                    self._secrets.add(token)
        url = request.url if REDACTION_MARKER.decode() in miss.url else miss.url
        # This placeholder remains if the fetch times out, so that other pages do not wait for it again.
        self._attempted_exchanges[miss.key] = Exchange(
            url, request.method, datetime.now(UTC), error=FetchError.TIMEOUT
        )
        self._attempted_exchanges[miss.key] = await fetch(
            url, method=request.method, headers=headers, body=request.body
        )

    async def _filter_conclusive_exchanges(
        self, fetch: _Fetch, page: CapturedPage, exchanges: list[Exchange]
    ) -> list[Exchange]:
        """Omits the failures that a problem with the local network could have caused."""
        conclusive = [
            exchange
            for exchange in exchanges
            if is_complete_response(exchange) or exchange.error is FetchError.EXCLUDED
        ]
        origin = urls.split_url(page.url).origin
        unreachable = [
            exchange
            for exchange in exchanges
            if exchange.error in _UNREACHABLE_ERRORS and urls.split_url(exchange.url).origin != origin
        ]
        if not (unreachable := [exchange for exchange in unreachable if exchange.url not in page.requests]):
            return conclusive
        if origin not in self._is_origin_reachable:
            self._is_origin_reachable[origin] = bool((await fetch(f"{origin}/robots.txt")).status)
        return conclusive + unreachable if self._is_origin_reachable[origin] else conclusive


def _was_sent_live(page: CapturedPage, miss: ReplayMiss) -> bool:
    """Whether the live page sent this request, while it loaded."""
    live = page.requests.get(miss.url)
    return (
        live is not None and live.method == miss.request.method and miss.request.initiator is Initiator.LOAD
    )


def _filter_request_headers(headers: Headers) -> Headers:
    return [
        (name, value)
        for name, value in headers
        if not name.lower().startswith(_OMITTED_HEADER_PREFIXES) and REDACTION_MARKER.decode() not in value
    ]
