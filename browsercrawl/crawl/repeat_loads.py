"""Loads a captured page again, to request what its router, its search box or another device would.

A repeat load has its own `Rendering`, so it cannot change the stored text or screenshot.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from cachetools import LRUCache

from browsercrawl.browser import repeat_steps
from browsercrawl.browser.repeat_steps import DEVICES, SEARCH_TEXT, Device
from browsercrawl.browser.response_reuse import ResponseReuser, is_reusable
from browsercrawl.browser.steps import settle_page
from browsercrawl.browser.tab import Tab
from browsercrawl.browser.templates import PageTemplate
from browsercrawl.browser.visit import Visit
from browsercrawl.crawl.routes import RouteFollower, RouteHistory
from browsercrawl.crawl.speculative import SpeculativeSession
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.frontier.models import Lease
from browsercrawl.model import Exchange, Rendering
from browsercrawl.policy.action_links import mark_action_links
from browsercrawl.policy.subresources import is_same_site
from browsercrawl.request_log import Initiator
from browsercrawl.util import urls

_MAX_EMPTY_LOADS = 3  # of one action on one origin, over all templates
_MAX_ACTIONS = 10_000

RepeatSteps = Callable[[Visit, ResponseReuser], Awaitable[None]]


@dataclass
class ActionHistory:
    """The results of an action on one origin. Its name has a hash of the code, which templates share."""

    empty_count: int = 0
    has_found_new: bool = False


@dataclass(frozen=True)
class RepeatLoader:
    """One instance serves all tabs of a worker."""

    frontier: AsyncFrontier
    route_history: RouteHistory = field(default_factory=RouteHistory)
    actions: LRUCache[tuple[str, str], ActionHistory] = field(default_factory=lambda: LRUCache(_MAX_ACTIONS))

    async def explore_page(
        self, tab: Tab, lease: Lease, may_follow_links: bool, session: SpeculativeSession
    ) -> None:
        """A `SpeculativeSource`, once the other arguments are bound."""
        visit, page = tab.last_visit, session.settings.page
        if not (visit and visit.rendering is session.rendering and visit.features):
            return
        if not (page.max_clicks and "reveal" in page.steps) or visit.rendering.losses:
            return
        if session.document.status != 200 or not is_reusable(session.document):
            return
        explorer = _PageExplorer(self, tab, session, await visit.get_template(), visit.features)
        if "routes" in page.explore and may_follow_links:
            await explorer.follow_routes(lease)
        if "search" in page.explore:
            await explorer.load_search_index()
        if "devices" in page.explore:
            await explorer.emulate_devices()


class _PageExplorer:
    def __init__(
        self,
        loader: RepeatLoader,
        tab: Tab,
        session: SpeculativeSession,
        template: PageTemplate,
        features: dict[str, int],
    ) -> None:
        self._loader, self._tab, self._session = loader, tab, session
        self._template, self._features = template, features
        self._request_log = session.capture.request_log
        self._origin = urls.split_url(session.document.url).origin

    async def follow_routes(self, lease: Lease) -> None:
        if not (action := self._select_action("routes", ("router",))):
            return
        follower = RouteFollower(
            self._loader.route_history, self._loader.frontier, self._session, self._features["router"]
        )
        if await follower.claim_first_target(lease):
            await self._load_again(follower.follow_targets)
            has_router = follower.has_router or self._get_history(action).has_found_new
            self._record_result(action, has_found_new=has_router, is_conclusive=False)

    async def load_search_index(self) -> None:
        if "search" not in self._features:
            return
        key, history = f"{self._origin}/#search:{self._features['search']}", self._loader.route_history
        if key in history.claimed_keys:
            return
        history.claimed_keys[key] = True

        async def type_text(visit: Visit, reuser: ResponseReuser) -> None:
            reuser.is_withheld = lambda url: SEARCH_TEXT in url
            await repeat_steps.type_in_search_box(visit)

        if await self._session.claim_request(key) is True:
            await self._load_again(type_text)

    async def emulate_devices(self) -> None:
        page = self._session.settings.page
        actions = {
            action: device
            for device in DEVICES
            if not ((device.is_phone and page.mobile) or (device.is_dense and page.scale > 1))
            and (action := self._select_action(device.name, device.features))
        }
        for action in sorted(actions, key=lambda action: self._get_history(action).empty_count):
            has_found_new = await self._load_on_device(actions[action])
            self._record_result(action, has_found_new=has_found_new, is_conclusive=True)
            if self._template.is_audit and not self._get_history(action).has_found_new:
                return  # successive audits take the devices in rotation

    async def _load_on_device(self, device: Device) -> bool:
        """Returns whether the page requested or linked to anything new."""
        session, exchange_count = self._session, len(self._request_log.exchanges)
        original = session.rendering
        rendering = await self._load_again(
            lambda visit, _: repeat_steps.explore_on_device(visit, device), device
        )
        if rendering is None:
            return False
        mark_action_links(rendering, session.document.url, session.settings)
        known_urls = {*original.loaded, *original.embeds, *(link.url for link in original.links)}
        new_links = [link for link in rendering.links if link.url not in known_urls]
        original.links += new_links
        await session.fetch_urls([url for url in rendering.embeds if url not in known_urls], "files")
        await session.capture.wait_for_writes()
        return bool(new_links) or any(
            exchange.url not in known_urls and _is_new_content(exchange, rendering, session.document)
            for exchange in self._request_log.exchanges[exchange_count:]
        )

    def _select_action(self, name: str, features: tuple[str, ...]) -> str | None:
        """The action's name in the statistics, or None if this page skips it."""
        if not all(feature in self._features for feature in features):
            return None
        action = " ".join([name, *(str(self._features[feature]) for feature in features)])
        history = self._get_history(action)
        is_promising = history.has_found_new or history.empty_count < _MAX_EMPTY_LOADS
        return (
            action
            if self._template.is_audit or (is_promising and self._template.should_try(action))
            else None
        )

    def _get_history(self, action: str) -> ActionHistory:
        return self._loader.actions.setdefault((self._origin, action), ActionHistory())

    def _record_result(self, action: str, *, has_found_new: bool, is_conclusive: bool) -> None:
        history = self._get_history(action)
        history.has_found_new |= has_found_new
        history.empty_count += not has_found_new
        self._template.record_result(action, has_found_new=has_found_new, is_conclusive=is_conclusive)

    async def _load_again(self, steps: RepeatSteps, device: Device | None = None) -> Rendering | None:
        session, tab_state = self._session, self._request_log.tab_state
        reuser = ResponseReuser(self._request_log, session.read_body)

        async def run_steps(visit: Visit) -> None:
            visit.has_clicked = True  # a reload is not granted
            await settle_page(visit)
            reuser.is_loading = False
            await steps(visit, reuser)

        async def run_visit(visit: Visit) -> Rendering | None:
            try:
                if device:
                    await repeat_steps.emulate_device(visit, device)
                async with reuser.intercept_requests(visit.window):
                    return await visit.run(run_steps)
            finally:
                visit.window.needs_replacement |= bool(device)

        await session.capture.wait_for_writes()
        tab_state.initiator = Initiator.TIMER  # the crawler causes this load, so it may only read
        session.capture.accepts_browser_requests = True
        try:
            cookies = self._tab.omit_login_cookies(tab_state.loaded_cookies or ())
            return await self._tab.run_visit(self._request_log, session.settings, cookies, run_visit)
        finally:
            session.capture.abort_requests()


def _is_new_content(exchange: Exchange, rendering: Rendering, document: Exchange) -> bool:
    """Advertisements and analytics differ on every load, so other sites count only for embedded images."""
    if exchange.status != 200 or exchange.from_cache or exchange.is_revisit or exchange.method != "GET":
        return False
    return is_same_site(exchange.url, document.url) or (
        exchange.media_type.startswith("image/") and exchange.url in rendering.embeds
    )
