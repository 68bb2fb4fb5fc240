"""Tells the pages that a crawl overlooked from those that it captured or left out on purpose."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from browsercrawl.browser.reader import Control
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Anchor, Hop, Link
from browsercrawl.policy.action_links import find_anchor_evidence
from browsercrawl.policy.discovery_path import DiscoveryPath, SeedOptions
from browsercrawl.policy.scope import Scope
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.replay_index import ReplayIndex


class CrawlBoundary:
    def __init__(
        self,
        replay_index: ReplayIndex,
        settings: Settings,
        pages: list[CapturedPage],
        frontier: FrontierReader | None,
    ) -> None:
        """Without a `frontier`, as for a WACZ, no page counts as overlooked."""
        self._replay_index, self._settings, self._frontier = replay_index, settings, frontier
        self._pages = {page.url: page for page in pages}
        self._scope = Scope(settings, frontier.load_scope_prefixes() if frontier else None)
        counts = frontier.get_counts() if frontier else None
        self._is_finished = bool(counts and not (counts.queued or counts.active))
        self.crawl_seconds = counts.seconds if counts else 0.0

    def find_page(self, url: str) -> CapturedPage | None:
        page = self._pages.get(urls.normalize_url(url) or "")
        return page.copy_with_index(self._replay_index) if page else None

    def get_exclusion_reason(self, page: CapturedPage, url: str, control: Control | None) -> str | None:
        """Why the crawl need not have `url`, to which `control` on `page` leads. None if it should."""
        settings = self._settings.for_url(page.url)
        if not (self._frontier and self._is_finished):
            return "the crawl is not known to have covered its whole scope"
        if not (target := urls.normalize_url(url)) or self._frontier.get_url_history(target, self._scope):
            return "the crawl found this page and did not capture it; `browsercrawl why` gives the reason"
        if settings.logged_in:
            return "a logged-in crawl follows only the links that it has checked itself"
        if page.page.has_skipped_links or not self._scope.should_follow_links(page.url):
            return "the crawl does not follow this page's links"
        anchor = Anchor(target, control.label if control else "")
        link = Link(target, action=find_anchor_evidence(anchor, False))
        # The page's own seed is not stored with it, so the link must be within the limits of every seed.
        for options in {SeedOptions(seed.scope, seed.max_hops) for seed in settings.seeds}:
            path = DiscoveryPath(page.url, None, Hop.LINK * page.page.hops, page.page.hops, options)
            if not (verdict := self._scope.check_candidate(path.follow_link(link))).allowed:
                return f"it is outside the crawl: {verdict.reason}"
        return None if self._scope.should_store(target) else "the job does not store it"


@contextmanager
def open_crawl_boundary(
    replay_index: ReplayIndex, settings: Settings, pages: list[CapturedPage]
) -> Iterator[CrawlBoundary]:
    with ExitStack() as stack:
        boundary, directory = None, replay_index.directory
        if directory and directory.state_file.exists():
            with suppress(BrowsercrawlError, SQLAlchemyError):  # the archive is verified without its state
                frontier = stack.enter_context(FrontierReader(make_sqlite_url(directory.state_file)))
                boundary = CrawlBoundary(replay_index, settings, pages, frontier)
        yield boundary or CrawlBoundary(replay_index, settings, pages, None)
