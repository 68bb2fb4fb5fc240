"""Decides whether a page, its redirects and its subresources may be requested."""

import asyncio
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from browsercrawl.crawl.auth.session import LoginSession
from browsercrawl.crawl.commit import PageCommitter
from browsercrawl.crawl.config import LiveConfig
from browsercrawl.crawl.events import EventLog
from browsercrawl.crawl.redirect_chain import RedirectChain
from browsercrawl.crawl.robots import RobotsCache, RobotsFile
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Candidate, Verdict
from browsercrawl.policy.scope import Scope
from browsercrawl.request_log import PagePolicy, RequestLog


async def check_subresource(
    url: str, page: Candidate, scope: Scope, robots_cache: RobotsCache, *, obey_robots: bool
) -> Verdict:
    """Whether `page` may load `url`. `verify --patch` uses this too."""
    verdict = scope.check_subresource(url)
    if verdict.allowed and obey_robots and url.startswith("http"):
        robots = await robots_cache.get_robots(Candidate(url, page.url, page.hop_path))
        return await asyncio.to_thread(robots.check_url, url)
    return verdict


@dataclass(eq=False)
class ChainPolicy(PagePolicy):
    """The policy for one redirect chain. The proxy calls it while the page loads."""

    chain: RedirectChain
    _: KW_ONLY
    live_config: LiveConfig
    frontier: AsyncFrontier
    robots_cache: RobotsCache
    session: LoginSession
    encode_cookie_state: Callable[[RequestLog], str]
    committer: PageCommitter
    events: EventLog

    async def may_start(self) -> bool:
        """Whether robots.txt allows the first URL. If not, its lease is finished or retried."""
        chain = self.chain
        robots = await self.robots_cache.get_robots(chain.first_lease.candidate)
        if failure := robots.failure:
            if not await self.committer.schedule_retry(chain, failure, robots.failed_response):
                await self.committer.commit_page(chain, chain.make_result(failure))
            return False
        return await self._apply_robots(chain.first_lease, robots)

    def on_document_request(self) -> None:
        if self.chain.first_lease.blocks_host:
            self.chain.pending_start = self.frontier.mark_started(self.chain.first_lease)

    async def may_follow(self, url: str) -> bool:
        chain = self.chain
        if self.session.logout_detector.is_login_redirect(chain.request_log.url, url):
            return False  # not reported to the frontier, because the page will be fetched again
        target = self.session.links.redact_url(url)
        chain.urls.append(target)
        cookie_state = self.encode_cookie_state(chain.request_log)
        result = await self.frontier.follow_redirect(chain.current_lease, target, cookie_state)
        if isinstance(result, Lease):
            return await self._accept_target(target, result)
        if result.allowed:
            chain.current_lease = chain.leases.get(target, chain.current_lease)
        return result.allowed

    async def may_load(self, url: str) -> Verdict:
        page, obey_robots = self.chain.current_lease.candidate, self.chain.settings.robots_embeds
        return await check_subresource(
            url, page, self.live_config.scope, self.robots_cache, obey_robots=obey_robots
        )

    async def _accept_target(self, target: str, lease: Lease) -> bool:
        chain = self.chain
        chain.leases[target] = lease
        if lease.is_off_site:
            self.events.warning(
                f"this seed redirects to another site. Only {target} is captured there: make that a seed "
                "to crawl it",
                chain.first_lease.candidate.url,
            )
        robots = await self.robots_cache.get_robots(lease.candidate)
        needs_own_visit = (
            robots.failure
            or self.live_config.settings.for_url(target) is not chain.settings
            or self.live_config.scope.should_store(target) != chain.request_log.should_record
        )
        if needs_own_visit:
            await self.frontier.release_lease(chain.pop_lease(lease))
            return False
        if not await self._apply_robots(lease, robots):
            return False
        chain.current_lease = lease
        return True

    async def _apply_robots(self, lease: Lease, robots: RobotsFile) -> bool:
        verdict = await asyncio.to_thread(robots.check_url, lease.candidate.url)  # a huge file takes seconds
        if not verdict.allowed:
            await self.committer.commit_robots_exclusion(self.chain, lease, verdict.reason)
        elif not lease.is_sitemap:
            self.chain.robots_files[lease.url_id] = robots
        return verdict.allowed
