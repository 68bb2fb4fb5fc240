"""Chooses the links that a page follows through its client-side router: once for each target in a crawl."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import takewhile
from math import inf
from time import monotonic
from urllib.parse import parse_qsl

from cachetools import FIFOCache

from browsercrawl.browser.repeat_steps import follow_route, read_link_shapes
from browsercrawl.browser.response_reuse import ResponseReuser
from browsercrawl.browser.visit import Visit
from browsercrawl.crawl.speculative import SpeculativeSession
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Exchange, Hop
from browsercrawl.policy.subresources import get_destination
from browsercrawl.util import urls

_MAX_KEYS = 200_000
_MAX_PLAIN_CLICKS = 2  # on links of one shape that no router handled
_MAX_PROBES = 6  # clicks on one page before any has shown a router
_TIME_FRACTION = 0.6  # of page.timeout
_LABEL = "client-side routes"


@dataclass
class RouteHistory:
    """What the pages of one worker have followed. The frontier's claims cover other workers and runs."""

    claimed_keys: FIFOCache[str, bool] = field(default_factory=lambda: FIFOCache(_MAX_KEYS))
    followed_targets: FIFOCache[str, bool] = field(default_factory=lambda: FIFOCache(_MAX_KEYS))
    plain_targets: FIFOCache[tuple[int, str], bool] = field(default_factory=lambda: FIFOCache(_MAX_KEYS))
    """The hash of a router's code, with each target that it does not handle."""
    source_dependent_origins: set[str] = field(default_factory=set)
    """Origins whose router adds query parameters, which say what layouts the current page already has."""


def count_shared_segments(source_url: str, target_url: str) -> int:
    """The length of the common path prefix, which determines the nested layouts that two pages share."""
    paths = (filter(None, urls.split_url(url).path.split("/")) for url in (source_url, target_url))
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*paths, strict=False))))


def has_router_parameter(exchange: Exchange, target_url: str) -> bool:
    """Whether `exchange` requests data under the target's path, with a parameter that the target lacks."""
    request, target = urls.split_url(exchange.url), urls.split_url(target_url)
    request_names, target_names = (dict(parse_qsl(parts.query[1:])).keys() for parts in (request, target))
    return (
        get_destination(exchange) == "empty"
        and request.origin == target.origin
        and request.path.startswith(target.path.rstrip("/"))
        and bool(request_names - target_names)
    )


class RouteFollower:
    """Follows the targets of one page."""

    def __init__(
        self, history: RouteHistory, frontier: AsyncFrontier, session: SpeculativeSession, router_hash: int
    ) -> None:
        self._router_hash = router_hash
        self._history, self._frontier, self._session = history, frontier, session
        self._page_url = session.document.url
        self._origin = urls.split_url(self._page_url).origin
        self._targets: deque[str] = deque()
        self._claimed_target: str | None = None
        self._plain_counts: Counter[str | None] = Counter()
        self._routed_shapes: set[str | None] = set()
        self._shapes: dict[str, str | None] = {}
        self.has_router = False
        """Whether a router handled a link, other than by fetching the target's own URL."""

    async def claim_first_target(self, lease: Lease) -> bool:
        """Whether a target is left that needs the page to be loaded again."""
        links = self._session.rendering.links
        commands = {link.url for link in links if link.action}
        candidates = [
            link
            for link in dict.fromkeys(links)
            if link.hop is Hop.LINK
            and link.url.startswith(self._origin + "/")
            and "#" not in link.url  # a hash route's own visit makes the same requests
            and link.url != self._page_url
            and link.url not in commands
            and self._is_unclaimed(link.url)
        ]
        if candidates:
            self._targets += (
                link.url for link in await self._frontier.filter_accepted_links(lease, candidates)
            )
        self._claimed_target = await self._claim_next_target()
        return self._claimed_target is not None

    async def follow_targets(self, visit: Visit, reuser: ResponseReuser) -> None:
        # The crawl captures the pages themselves, and a router's response could take their place in a replay.
        page_urls = {self._page_url, *(link.url for link in self._session.rendering.links)}
        reuser.is_withheld = page_urls.__contains__
        self._shapes = await read_link_shapes(visit)
        deadline = min(visit.get_deadline(_TIME_FRACTION), self._session.deadline)
        target, cause = self._claimed_target, "page.max_clicks"
        for remaining_count in reversed(range(self._session.settings.page.max_clicks)):
            if target is None:
                return
            if self._is_excluded(target):
                self._release_target(target)
            elif not await self._follow_target(visit, reuser, target):
                cause = "the router did not return to this page"
                break
            if not self.has_router and self._plain_counts.total() >= _MAX_PROBES:
                return
            if monotonic() >= deadline:
                cause = "page.timeout"
                break
            target = await self._claim_next_target() if remaining_count else None
        if self.has_router:
            self._session.report_omitted(_LABEL, len(self._targets), cause)

    async def _follow_target(self, visit: Visit, reuser: ResponseReuser, target: str) -> bool:
        """Returns whether the page can follow another."""
        exchanges, shape = visit.request_log.exchanges, self._get_shape(target)
        exchange_count = len(exchanges)
        result = await follow_route(visit, target)
        if result.is_routed and target not in reuser.withheld_urls:
            self.has_router = True
            self._routed_shapes.add(shape)
            if any(has_router_parameter(exchange, target) for exchange in exchanges[exchange_count:]):
                self._history.source_dependent_origins.add(self._origin)
                self._history.claimed_keys[self._make_key(target)] = True
        else:
            self._plain_counts[shape] += 1
            self._release_target(target)
        return result.has_returned

    def _is_unclaimed(self, target: str) -> bool:
        history = self._history
        return not (
            self._make_key(target) in history.claimed_keys
            or (self._router_hash, target) in history.plain_targets
        )

    def _release_target(self, target: str) -> None:
        """A page with another router may handle `target`."""
        key = self._make_key(target)
        self._history.plain_targets[self._router_hash, target] = True
        self._history.claimed_keys.pop(key, None)
        self._frontier.release_speculative_request(key, 0)

    def _get_shape(self, target: str) -> str | None:
        return self._shapes.get(target, "")

    def _is_excluded(self, target: str) -> bool:
        shape = self._get_shape(target)
        return shape is None or (
            self._plain_counts[shape] >= _MAX_PLAIN_CLICKS and shape not in self._routed_shapes
        )

    def _make_key(self, target: str) -> str:
        is_source_dependent = self._origin in self._history.source_dependent_origins
        return (
            f"{target}#route:{count_shared_segments(self._page_url, target) if is_source_dependent else ''}"
        )

    async def _claim_next_target(self) -> str | None:
        """Waits for the host's delay, as a route is a request for a page."""
        session, history = self._session, self._history
        while self._targets:
            target = self._targets.popleft()
            key = self._make_key(target)
            is_over_limit = len(history.followed_targets) >= (session.settings.max_pages or inf)
            if self._is_excluded(target):
                history.plain_targets[self._router_hash, target] = True
            if not self._is_unclaimed(target) or (is_over_limit and target not in history.followed_targets):
                continue
            if not await session.is_allowed_by_robots(target):
                history.claimed_keys[key] = True
                continue
            claim = await session.claim_request(key)
            if isinstance(claim, str):
                session.report_omitted(_LABEL, (len(self._targets) + 1) * self.has_router, claim)
                self._targets.clear()
                break
            history.claimed_keys[key] = history.followed_targets[target] = True
            if claim:
                return target
        return None
