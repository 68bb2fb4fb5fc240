"""Processes one lease. `PagePipeline._process_page` lists the stages in order."""

import asyncio
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path
from time import monotonic

from browsercrawl.browser.tab import Tab
from browsercrawl.crawl.artifacts import ArtifactWriter, Processors
from browsercrawl.crawl.auth.expiry import SessionExpiryHandler
from browsercrawl.crawl.auth.session import LoginSession
from browsercrawl.crawl.block_detection import BlockDetector
from browsercrawl.crawl.commit import PageCommitter
from browsercrawl.crawl.config import LiveConfig
from browsercrawl.crawl.document_links import read_document_links
from browsercrawl.crawl.events import EventLog
from browsercrawl.crawl.redirect_chain import RedirectChain
from browsercrawl.crawl.repeat_loads import RepeatLoader
from browsercrawl.crawl.request_policy import ChainPolicy
from browsercrawl.crawl.sitemaps import SitemapReader
from browsercrawl.crawl.speculative import SpeculativeFetcher
from browsercrawl.crawl.subresources import SubresourceFetcher, SubresourceHistory
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Cookie, Exchange, Hop, Link, LinkSkipReason, Outcome, PageResult, Rendering
from browsercrawl.policy.action_links import mark_action_links
from browsercrawl.policy.novelty import collect_page_content
from browsercrawl.policy.page_evaluation import (
    PageEvaluation,
    RetryScope,
    evaluate_document_failure,
    evaluate_page,
)
from browsercrawl.policy.redirects import get_redirect_location
from browsercrawl.policy.robots import has_nofollow
from browsercrawl.policy.signed_urls import is_signed_url
from browsercrawl.policy.unexplored import group_unexplored
from browsercrawl.proxy.client import HttpClient
from browsercrawl.proxy.listener import ProxyListener
from browsercrawl.proxy.session import CaptureSession
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

_NOFOLLOW_NOTE = "it says nofollow, so its links were not followed. --robots robotsTxtOnly follows them"


@dataclass(eq=False)
class Slot:
    """A proxy port and its browser tab. It processes one page at a time."""

    listener: ProxyListener
    tab: Tab | None
    host: str = ""  # of the last page, or of its signed links
    same_host_page_count: int = 0


@dataclass(frozen=True, kw_only=True)
class PagePipeline:
    live_config: LiveConfig
    output_path: Path
    frontier: AsyncFrontier
    client: HttpClient
    session: LoginSession
    events: EventLog
    active_chains: set[RedirectChain]
    decode_cookie_state: Callable[[str], Sequence[Cookie]]
    # The stages
    make_policy: Callable[[RedirectChain], ChainPolicy]
    sitemap_reader: SitemapReader
    subresource_history: SubresourceHistory
    speculative_fetcher: SpeculativeFetcher
    repeat_loader: RepeatLoader
    expiry_handler: SessionExpiryHandler
    artifact_writer: ArtifactWriter
    processors: Processors
    block_detector: BlockDetector
    committer: PageCommitter

    async def process_lease(self, lease: Lease, slot: Slot) -> None:
        url = lease.candidate.url
        chain = RedirectChain(
            lease,
            self.live_config.settings.for_url(url),
            should_record=self.live_config.scope.should_store(url),
            inherited_cookies=self.decode_cookie_state(lease.cookie_state),
        )
        policy = self.make_policy(chain)
        self.active_chains.add(chain)
        try:
            if not await policy.may_start():
                return
            if lease.is_sitemap:
                await self.sitemap_reader.read_lease(chain, policy)
            else:
                await self._process_page(chain, policy, slot)
        except BrowsercrawlError:
            raise
        except Exception as error:  # a bug that one page triggers must not end the crawl
            reason = f"internal error: {error!r}"
            self.events.error(reason, url, traceback.format_exc())
            await self.committer.commit_page(chain, chain.make_result(PageEvaluation(Outcome.FAILED, reason)))
        finally:
            self.active_chains.discard(chain)
            await self.committer.release_leases(chain)

    async def _process_page(self, chain: RedirectChain, policy: ChainPolicy, slot: Slot) -> None:
        # 1. Load the page, and fetch the subresources that it did not load.
        tab = slot.tab if chain.settings.render == "always" else None
        async with self.session.acquire() as login_generation:
            if tab:
                await tab.prepare()
            chain.set_request_url(self.session.links.restore_url(chain.urls[0]))
            request_log = chain.request_log
            async with slot.listener.capture_page(request_log, policy) as capture:
                rendering = await self._load_page(chain, capture, tab)
                if rendering:
                    mark_action_links(rendering, chain.urls[-1], self.live_config.settings)
                load_evaluation = await self._fetch_subresources(chain, capture, rendering, tab)
                link_source = await read_document_links(self.client, chain, rendering)
                if link_source:
                    load_evaluation = _add_link_errors(load_evaluation, link_source)

        # 2. Requeue the page if the login has expired or the failure is temporary.
        evaluation = await self.expiry_handler.check_page(chain, rendering, load_evaluation, login_generation)
        if evaluation is None or await self.committer.schedule_retry(chain, evaluation, request_log.document):
            return

        # 3. Build the result, write screenshots and text, and run the post-processors.
        page = chain.make_result(evaluation)
        page.title = rendering.title if rendering else ""
        page.unexplored = group_unexplored(rendering.unexplored) if rendering else []
        links = self._select_links(chain, link_source or rendering, page)
        if signed_url := next(filter(is_signed_url, (link.url for link in links)), None):
            slot.host = urls.split_url(signed_url).authority  # or the slot would prefer the page's host
        if rendering and request_log.document and request_log.should_record:
            url_id = chain.current_lease.url_id
            page = await self.artifact_writer.write_artifacts(url_id, page, rendering, request_log)
        if request_log.should_record and not chain.has_unfollowed_redirect:
            await self.processors.process_page(page, rendering, self.output_path, self.events)

        # 4. Pause the host if it blocks the crawler, then store the result and queue the links.
        page = await self.block_detector.check_page(page)
        content = collect_page_content(page, request_log.document, rendering, chain.subresources)
        await self.committer.commit_page(chain, page, links, content)

    async def _load_page(
        self, chain: RedirectChain, capture: CaptureSession, tab: Tab | None
    ) -> Rendering | None:
        rendering = None
        if tab:
            chain.request_log.tab_state.storage = asyncio.Future()
            rendering = await tab.visit(chain.request_log, chain.settings)
            capture.abort_requests()
        was_requested_by_tab = bool(chain.request_log.documents)
        if not (rendering or was_requested_by_tab):  # no tab, or it served a file from its cache
            await self.client.fetch_document(capture)
        await capture.wait_for_writes()
        document = chain.request_log.document
        if document is None or chain.has_unfollowed_redirect:
            return None
        if tab is None:
            return await self.client.parse_page(document)
        if rendering is None and _is_renderable(document, was_requested_by_tab):
            rendering = Rendering(losses=["the browser never loaded the page"], crashed=True)
        if rendering and rendering.losses and (source := await self.client.parse_page(document)):
            _merge_source(rendering, source)
        return rendering

    async def _fetch_subresources(
        self, chain: RedirectChain, capture: CaptureSession, rendering: Rendering | None, tab: Tab | None
    ) -> PageEvaluation:
        """Returns the evaluation of the page with all its subresources."""
        if (document := chain.request_log.document) is None:
            return PageEvaluation(Outcome.FAILED, "the browser did not request the page", RetryScope.PAGE)
        if chain.has_unfollowed_redirect:
            return PageEvaluation(Outcome.COMPLETE)
        fetcher = SubresourceFetcher(self.subresource_history, self.client, capture)
        if evaluate_document_failure(document):
            return evaluate_page(document, rendering, chain.subresources)
        remaining_seconds, timeout = await self._get_remaining_seconds(), chain.settings.page.timeout
        deadline = monotonic() + min(timeout, remaining_seconds)
        await fetcher.run(rendering, chain.settings.page, remaining_seconds)
        evaluation = evaluate_page(document, rendering, chain.subresources, fetcher.report)
        if not (rendering and chain.request_log.should_record) or evaluation.outcome is Outcome.BLOCKED:
            return evaluation
        limit = "page.timeout" if timeout <= remaining_seconds else "limits.seconds"
        speculative_fetcher = self.speculative_fetcher
        if tab:
            may_follow_links = not _is_nofollow(document, rendering, chain.settings)
            explore = partial(self.repeat_loader.explore_page, tab, chain.current_lease, may_follow_links)
            speculative_fetcher = replace(
                speculative_fetcher, sources=[explore, *speculative_fetcher.sources]
            )
        notes = await speculative_fetcher.fetch_for_page(chain, capture, rendering, deadline, limit)
        return replace(evaluation, notes=notes + evaluation.notes)

    async def _get_remaining_seconds(self) -> float:
        limit = self.live_config.settings.limits.seconds
        return limit - (await self.frontier.get_counts()).seconds if limit else inf

    def _select_links(
        self, chain: RedirectChain, rendering: Rendering | None, page: PageResult
    ) -> list[Link]:
        """Returns the links to follow. If nofollow excludes any, that is recorded on `page`."""
        document, settings = chain.request_log.document, chain.settings
        if not (rendering and document and page.outcome in (Outcome.COMPLETE, Outcome.PARTIAL)):
            return []
        if not _is_nofollow(document, rendering, settings):
            return rendering.links
        if settings.follow_links:
            page.record_skipped_links(LinkSkipReason.NOFOLLOW, _NOFOLLOW_NOTE)
            if page.hops == 0:
                self.events.warning(_NOFOLLOW_NOTE, page.url)
        return [link for link in rendering.links if link.hop is Hop.REDIRECT]


def has_links_to_recover(page: PageResult, settings: Settings) -> bool:
    """Whether `page` had a nofollow that `settings` now ignore. Its links were not stored."""
    return LinkSkipReason.NOFOLLOW in page.codes and not _obeys_nofollow(settings.for_url(page.url))


def _is_nofollow(document: Exchange, rendering: Rendering, settings: Settings) -> bool:
    tags = [value for name, value in document.response_headers if name.lower() == "x-robots-tag"]
    return _obeys_nofollow(settings) and has_nofollow(rendering.robots_meta, tags, settings.robots_tokens)


def _obeys_nofollow(settings: Settings) -> bool:
    return settings.robots in ("obey", "classic")


def _is_renderable(document: Exchange, was_requested_by_tab: bool) -> bool:
    """Whether a working tab renders `document`. Without a Content-Type, it may have sniffed a download."""
    is_page = document.is_html and bool(document.media_type or not was_requested_by_tab)
    return is_page and document.size > 0 and not get_redirect_location(document)


def _add_link_errors(evaluation: PageEvaluation, link_source: Rendering) -> PageEvaluation:
    evaluation = replace(evaluation, notes=evaluation.notes + link_source.notes)
    if link_source.losses and evaluation.outcome is Outcome.COMPLETE:
        return replace(evaluation, outcome=Outcome.PARTIAL, reason=link_source.losses[0])
    return evaluation


def _merge_source(rendering: Rendering, source: Rendering) -> None:
    """Add what the HTML source has, since the DOM of a page that hung or crashed may be incomplete."""
    rendering.links = list(dict.fromkeys(rendering.links + source.links))
    rendering.anchors += source.anchors
    rendering.embeds += source.embeds
    rendering.robots_meta += source.robots_meta
    rendering.title, rendering.text = rendering.title or source.title, rendering.text or source.text
