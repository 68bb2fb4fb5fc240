"""Handles a page that shows signs of an expired session: renews the login, or sets the page's outcome."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from cachetools import FIFOCache

from browsercrawl.crawl.auth.logout_detection import LOGIN_REDIRECT_REASON, LogoutSignal, make_denied_signal
from browsercrawl.crawl.auth.session import LoginSession
from browsercrawl.crawl.commit import PageCommitter
from browsercrawl.crawl.events import EventLog
from browsercrawl.crawl.redirect_chain import RedirectChain
from browsercrawl.extract.html import decode_html
from browsercrawl.extract.login_indicators import LoginIndicators, read_login_indicators
from browsercrawl.model import Exchange, Outcome, Rendering
from browsercrawl.policy.page_evaluation import PageEvaluation
from browsercrawl.proxy.client import HttpClient

_MAX_RENEWALS_PER_PAGE = 2
# After this many consecutive pages on which renewals did not remove a signal, it is suppressed.
_MAX_FALSE_POSITIVES = 3
_SUPPRESSION_SECONDS = 300
_MAX_CACHE_SIZE = 10_000


class SessionExpiryHandler:
    def __init__(
        self,
        session: LoginSession,
        client: HttpClient,
        committer: PageCommitter,
        active_chains: set[RedirectChain],
        events: EventLog,
    ) -> None:
        self._session, self._client, self._committer = session, client, committer
        self._active_chains, self._events = active_chains, events
        self._logged_out_urls: FIFOCache[str, int] = FIFOCache(_MAX_CACHE_SIZE)
        """By URL, the login generation with which it was denied."""
        self._retry_signals: FIFOCache[str, list[LogoutSignal]] = FIFOCache(_MAX_CACHE_SIZE)
        """By URL, the signal that caused each retry."""
        self._false_positives: FIFOCache[str, tuple[int, float]] = FIFOCache(_MAX_CACHE_SIZE)
        """By signal key, the count and the time of the last one."""

    async def check_page(
        self, chain: RedirectChain, rendering: Rendering | None, evaluation: PageEvaluation, generation: int
    ) -> PageEvaluation | None:
        """Returns the final evaluation, or None if `chain` was committed or is to be queued again.

        `generation` is the value that `LoginSession.acquire` yielded for this page.
        """
        url = chain.urls[0]
        earlier_signals = self._retry_signals.pop(url, [])
        has_failed = evaluation.outcome is Outcome.FAILED
        signals = [] if has_failed else await self._find_signals(chain, rendering, generation)
        if not signals:
            for signal in earlier_signals:
                self._false_positives.pop(signal.key, None)
            return evaluation

        is_stale = self._session.is_newer_than(generation)
        active_signals = [signal for signal in signals if is_stale or not self._is_suppressed(signal)]
        if not active_signals or len(earlier_signals) >= _MAX_RENEWALS_PER_PAGE:
            self._count_false_positives(active_signals)
            if not signals[0].is_certain:
                return evaluation
            # Not BLOCKED: a series of such pages would pause a host that serves all its other pages.
            reason = f"{signals[0].reason}, and the account does not seem to have access to it"
            await self._commit_logged_out(chain, PageEvaluation(Outcome.FAILED, reason), generation)
            return None

        signal = active_signals[0]
        if await self._session.renew(generation):
            self._retry_signals[url] = [*earlier_signals, signal]
            self._events.info(f"will be retried with a new login: {signal.reason}", url)
            await self._commit_logged_out(chain, None, generation)
            return None

        retry_option = "--retry-partial" if signal.outcome is Outcome.PARTIAL else "--retry"
        reason = (
            f"{signal.reason}, so the login may have expired or be wrong. "
            f"Renew it, then resume with {retry_option}"
        )
        if signal.is_certain:
            await self._commit_logged_out(chain, PageEvaluation(Outcome.BLOCKED, reason), generation)
            return None
        if evaluation.outcome is not Outcome.COMPLETE:
            return evaluation
        return replace(evaluation, outcome=signal.outcome, reason=reason)

    def _is_suppressed(self, signal: LogoutSignal) -> bool:
        count, last_time = self._false_positives.get(signal.key, (0, 0.0))
        return count >= _MAX_FALSE_POSITIVES and monotonic() - last_time <= _SUPPRESSION_SECONDS

    def _count_false_positives(self, signals: list[LogoutSignal]) -> None:
        for key in {signal.key for signal in signals}:
            count, _ = self._false_positives.get(key, (0, 0.0))
            self._false_positives[key] = (count + 1, monotonic())

    async def _commit_logged_out(
        self, chain: RedirectChain, evaluation: PageEvaluation | None, generation: int
    ) -> None:
        self._logged_out_urls.update(dict.fromkeys(chain.leases, generation))
        await self._committer.commit_logged_out_chain(chain, evaluation)

    async def _is_target_logged_out(self, chain: RedirectChain, generation: int) -> bool:
        """A redirect to a URL that another chain has leased is not followed, so wait for that chain."""
        target = chain.urls[-1]
        owners = (other for other in self._active_chains if other is not chain and target in other.leases)
        if owner := next(owners, None):
            with suppress(TimeoutError):
                await asyncio.wait_for(owner.closed.wait(), chain.settings.page.timeout)
        return self._logged_out_urls.get(target) == generation

    async def _find_signals(
        self, chain: RedirectChain, rendering: Rendering | None, generation: int
    ) -> list[LogoutSignal]:
        request_log, detector = chain.request_log, self._session.logout_detector
        if not (request_log.document and detector.is_logged_in_site(request_log.url)):
            return []
        if chain.has_unfollowed_redirect and await self._is_target_logged_out(chain, generation):
            return [make_denied_signal(LOGIN_REDIRECT_REASON)]
        indicators = LoginIndicators()
        if rendering:
            indicators = await asyncio.to_thread(self._read_indicators, request_log.document, rendering)
        return detector.find_signals(request_log.documents, chain.subresources, rendering, indicators)

    def _read_indicators(self, document: Exchange, rendering: Rendering) -> LoginIndicators:
        if rendering.dom:
            return read_login_indicators(rendering.dom)
        _, markup = decode_html(self._client.read_body(document), document.get_header("content-type"))
        return read_login_indicators(markup)
