"""The state of one visit: its URL, the HTTP redirects that follow, and the lease on each."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from browsercrawl.crawl.robots import RobotsFile
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Cookie, Exchange, Outcome, PageResult
from browsercrawl.policy.page_evaluation import PageEvaluation
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.model import Settings
from browsercrawl.util.dates import format_date


class RedirectChain:
    def __init__(
        self, lease: Lease, settings: Settings, *, should_record: bool, inherited_cookies: Sequence[Cookie]
    ) -> None:
        url = lease.candidate.url
        self.settings = settings
        """The settings for the first URL. A redirect to a URL with other settings is not followed."""
        self.request_log = RequestLog(url, should_record=should_record, inherited_cookies=inherited_cookies)
        self.urls = [url]
        """One for each of `request_log.documents`, then the target of an unfollowed redirect, if any."""
        self.first_lease = lease
        self.current_lease = lease
        """The lease on the last URL that was followed."""
        self.leases = {url: lease}
        """By URL, the leases that are not yet finished or released."""
        self.robots_files: dict[int, RobotsFile] = {}
        """By `url_id`, the robots.txt that allowed each page. Sitemap discovery reads it at commit."""
        self.pending_start: asyncio.Future[None] | None = None
        """The frontier's `mark_started` call."""
        self.speculative_index: int | None = None
        """The index in `request_log.exchanges` of the first speculative request."""
        self.closed = asyncio.Event()

    @property
    def has_unfollowed_redirect(self) -> bool:
        return len(self.urls) > max(len(self.request_log.documents), 1)

    @property
    def subresources(self) -> list[Exchange]:
        log = self.request_log
        return [
            exchange for exchange in log.exchanges[: self.speculative_index] if exchange not in log.documents
        ]

    def set_request_url(self, url: str) -> None:
        """Request `url` in place of the leased URL, whose secrets are redacted. Call it before loading."""
        self.request_log = replace(self.request_log, url=url)

    def pop_lease(self, lease: Lease) -> Lease:
        self.leases.pop(lease.candidate.url, None)
        return lease

    def make_result(self, evaluation: PageEvaluation) -> PageResult:
        return make_page_result(self.current_lease, self.request_log.document, evaluation)

    def iter_redirects(self) -> Iterator[tuple[Lease, Exchange, PageResult]]:
        """Yields each held lease whose response is a redirect, with that response and its result."""
        for url, document, target in zip(self.urls, self.request_log.documents, self.urls[1:], strict=False):
            lease = self.leases.get(url)
            if lease and (lease is not self.current_lease or self.has_unfollowed_redirect):
                result = make_page_result(lease, document, PageEvaluation(Outcome.COMPLETE))
                yield lease, document, replace(result, redirect=target)


def make_page_result(lease: Lease, document: Exchange | None, evaluation: PageEvaluation) -> PageResult:
    return PageResult(
        url=lease.candidate.url,
        ts=format_date(document.started if document else datetime.now(UTC)),
        outcome=evaluation.outcome,
        status=document.status if document else None,
        reason=evaluation.reason,
        hops=lease.candidate.hops,
        via=lease.candidate.via,
        media_type=document.media_type if document else "",
        notes=list(evaluation.notes),
        retryable=evaluation.is_retryable,
    )
