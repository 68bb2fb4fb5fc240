"""The last stage of the pipeline: ends each lease of a redirect chain in the frontier.

The order makes a crash safe: fsync the WARC files, commit to the frontier, then append to pages.jsonl.
"""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from browsercrawl.archive.crawl_log import CrawlLog
from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.crawl.auth.secrets import SecretLinks
from browsercrawl.crawl.config import LiveConfig
from browsercrawl.crawl.events import EventLog, PageLog
from browsercrawl.crawl.redirect_chain import RedirectChain, make_page_result
from browsercrawl.crawl.robots import IGNORE_ROBOTS_HINT, RobotsFile
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import HostUsage, Lease, SkipCode
from browsercrawl.model import Exchange, Hop, Link, Outcome, PageResult
from browsercrawl.policy.novelty import PageContent
from browsercrawl.policy.page_evaluation import PageEvaluation, RetryScope
from browsercrawl.policy.politeness import parse_retry_after
from browsercrawl.request_log import RequestLog


@dataclass(frozen=True, kw_only=True)
class PageCommitter:
    live_config: LiveConfig
    frontier: AsyncFrontier
    archive: ArchiveWriter
    secret_links: SecretLinks
    encode_cookie_state: Callable[[RequestLog], str]
    discover_sitemaps: Callable[[Lease, RobotsFile, str], Awaitable[None]]
    page_log: PageLog
    crawl_log: CrawlLog
    events: EventLog

    async def commit_page(
        self,
        chain: RedirectChain,
        result: PageResult | None,
        links: Collection[Link] = (),
        content: PageContent | None = None,
    ) -> None:
        """Finish the redirects and the final page, and queue `links`."""
        await self._commit_redirects(chain)
        if not chain.has_unfollowed_redirect:
            usage = _get_host_usage(chain.request_log)
            await self._finish_lease(chain, chain.current_lease, result, links, usage, content)

    async def schedule_retry(
        self, chain: RedirectChain, evaluation: PageEvaluation | None, response: Exchange | None
    ) -> bool:
        """Queue the final page again. False if `evaluation` needs no retry or no attempt is left."""
        if evaluation is None or evaluation.retry is RetryScope.NO:
            return False
        delay = parse_retry_after(response.get_header("retry-after"), datetime.now(UTC)) if response else None
        lease, is_host_error = chain.current_lease, evaluation.retry is RetryScope.HOST
        if not await self.frontier.schedule_retry(lease, is_host_error=is_host_error, retry_after=delay):
            return False
        chain.pop_lease(lease)
        self.events.info(f"will be retried: {evaluation.reason}", lease.candidate.url)
        await self._commit_redirects(chain)
        return True

    async def commit_robots_exclusion(self, chain: RedirectChain, lease: Lease, reason: str) -> None:
        if lease.candidate.hops or lease.is_sitemap:
            await self.frontier.skip_url(chain.pop_lease(lease), reason)
            self.crawl_log.log_robots_exclusion(lease.candidate)
            self.events.debug(f"skipped: {reason}", lease.candidate.url)
        else:  # the user named this seed, so it gets a line in pages.jsonl
            self.crawl_log.log_robots_exclusion(lease.candidate)
            evaluation = PageEvaluation(Outcome.BLOCKED, f"{reason}. {IGNORE_ROBOTS_HINT}")
            await self._finish_lease(chain, lease, make_page_result(lease, None, evaluation))

    async def commit_logged_out_chain(self, chain: RedirectChain, evaluation: PageEvaluation | None) -> None:
        """Skip the redirects to the login page, and finish the other leases with `evaluation`.

        If it is None, they stay held, and `release_leases` queues them again.
        """
        await self._log_and_sync(chain)
        for lease in list(chain.leases.values()):
            if lease is not chain.first_lease and lease.candidate.hop_path.endswith(Hop.REDIRECT):
                reason = "it is on the way to a login page"
                await self.frontier.skip_url(chain.pop_lease(lease), reason, SkipCode.LOGIN_REDIRECT)
            elif evaluation:
                result = make_page_result(lease, chain.request_log.document, evaluation)
                await self._finish_lease(chain, lease, result)

    async def release_leases(self, chain: RedirectChain) -> None:
        for lease in list(chain.leases.values()):
            await self.frontier.release_lease(chain.pop_lease(lease))
        chain.closed.set()

    async def _log_and_sync(self, chain: RedirectChain) -> None:
        if chain.pending_start:
            await chain.pending_start
        self.crawl_log.log_requests(chain.request_log, chain.first_lease.candidate, chain.first_lease.attempt)
        await self.archive.sync()

    async def _commit_redirects(self, chain: RedirectChain) -> None:
        await self._log_and_sync(chain)
        for lease, response, result in chain.iter_redirects():
            await self._finish_lease(chain, lease, result, usage=HostUsage(bytes=response.size))

    async def _finish_lease(
        self,
        chain: RedirectChain,
        lease: Lease,
        result: PageResult | None,
        links: Collection[Link] = (),
        usage: HostUsage | None = None,
        content: PageContent | None = None,
    ) -> None:
        is_listed = not lease.is_sitemap and self.live_config.scope.should_store(lease.candidate.url)
        result = self.page_log.redact_page(result) if result and (is_listed or lease.is_sitemap) else None
        links = self.secret_links.redact_links(list(links))
        cookie_state = self.encode_cookie_state(chain.request_log)
        if robots := chain.robots_files.pop(lease.url_id, None):
            await self.discover_sitemaps(lease, robots, cookie_state)  # sitemaps inherit the page's cookies
        was_held = await self.frontier.finish_lease(
            lease, result, links, usage or HostUsage(), content, cookie_state
        )
        chain.pop_lease(lease)
        if was_held and result and is_listed:
            self.page_log.append(result)
            self.events.log_page(result)


def _get_host_usage(request_log: RequestLog) -> HostUsage:
    if (document := request_log.document) is None:
        return HostUsage()
    redirects = request_log.documents[:-1]  # counted with their own leases
    size = sum(
        exchange.size
        for exchange in request_log.exchanges
        if not exchange.from_cache and exchange not in redirects
    )
    duration = (datetime.now(UTC) - document.started).total_seconds()
    return HostUsage(document.time_to_first_byte, duration, size)
