"""Decides whether a page that is absent from a recrawl is gone from its site, or was only not reached.

A page is gone if it returns 404, 410 or a permanent redirect, or if every referrer was captured
completely and no longer links to it.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from typing import NamedTuple

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.subresources import read_subresources
from browsercrawl.curate.referrers import ReferrerGraph, read_archived_sitemap
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Outcome, PageResult
from browsercrawl.policy.scope import Scope
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import read_json_lines
from browsercrawl.util import urls

_GONE_STATUSES = (404, 410)
_PERMANENT_REDIRECTS = (301, 308)
_LINKLESS_TYPES = ("image/", "font/", "audio/", "video/", "text/css")
_MIN_CRAWLS_READ = 5  # a referrer that has been down for several crawls still counts


class Absence(NamedTuple):
    is_gone: bool
    reason: str


def is_present(page: PageResult) -> bool:
    is_captured = page.outcome in (Outcome.COMPLETE, Outcome.PARTIAL)
    return is_captured and page.redirect is None and 200 <= (page.status or 200) < 300


def _is_not_found(page: PageResult) -> bool:
    return page.status in _GONE_STATUSES and page.outcome != Outcome.BLOCKED


class _LinkEvidence:
    """Decides from the link graphs whether a page is no longer linked. The new crawl's queue must be empty.

    A gap is a reason why the new crawl may have missed a link.
    """

    def __init__(
        self,
        old: Archive,
        new: Archive,
        pages: Mapping[str, PageResult],
        vias: Mapping[str, str | None],
        frontier: FrontierReader,
        scope: Scope,
    ) -> None:
        self._old, self._new, self._pages, self._vias = old, new, pages, vias
        self._frontier, self._scope = frontier, scope
        self._is_sitemap_complete = lru_cache(None)(lambda url: read_archived_sitemap(new, url).is_complete)

    def get_absence(self, url: str) -> Absence:
        if explanation := self._frontier.get_url_history(url, self._scope):
            return Absence(False, f"found as {explanation.url}" if explanation.result else explanation.reason)
        gap = self._gaps.get(url)
        return Absence(gap is None, gap or "no longer linked")

    @cached_property
    def _graph(self) -> ReferrerGraph:
        graph = ReferrerGraph(self._pages, lru_cache(1 << 16)(self._scope.canonicalize_url))
        for url, via in self._vias.items():
            graph.add_link(via, url)
        # For these URLs, an earlier crawl has already checked every referrer.
        changes_path = CrawlDirectory(self._old.path).changes_file
        changes = read_json_lines(changes_path, dict) if changes_path.is_file() else ()
        graph.covered_urls.update(change["url"] for change in changes if change.get("missing_crawls"))
        absent_urls = self._vias.keys() - self._pages.keys()
        for crawl_count, archive in enumerate([self._old, *self._old.ancestors]):
            if crawl_count >= _MIN_CRAWLS_READ and absent_urls <= graph.covered_urls:
                break
            graph.add_crawl(archive)
        return graph

    @cached_property
    def _gaps(self) -> dict[str, str]:
        """The gap for each absent page. A gap propagates to every absent page that this page linked to."""
        graph = self._graph
        gaps = dict.fromkeys(graph.seed_urls, "the seed that led to it is not in this crawl")
        page_urls = graph.seed_urls.union(*graph.targets.values())
        for referrer in sorted(graph.targets):
            if gap := self._find_gap(referrer, is_absent_page=referrer in page_urls):
                for url in graph.targets[referrer]:
                    gaps.setdefault(url, gap)
        uncovered_urls = (page_urls & self._vias.keys()) - graph.covered_urls
        if uncovered_urls and (gap := self._find_any_gap()):
            gaps = dict.fromkeys(uncovered_urls, gap) | gaps
        queue = deque(sorted(gaps))
        while queue:
            referrer = queue.popleft()
            for url in sorted(graph.targets.get(referrer, set()) - gaps.keys()):
                gaps[url] = gaps[referrer]
                queue.append(url)
        return gaps

    def _find_any_gap(self) -> str | None:
        """If a page's referrers are unknown, any page or sitemap may have been one."""
        old_pages = list(self._old.pages())
        linkless_urls = {page.url for page in old_pages if page.redirect or _is_not_found(page)}
        sitemap_urls = {via for via in self._vias.values() if via and via not in self._vias}
        gaps = (
            self._find_gap(url, is_absent_page=url in self._vias)
            for url in sorted((self._vias.keys() | sitemap_urls) - linkless_urls)
        )
        return next(filter(None, gaps), None)

    def _find_gap(self, referrer: str, *, is_absent_page: bool) -> str | None:
        if page := self._pages.get(referrer):
            return self._find_page_gap(page)
        if referrer in self._graph.sitemap_urls or not is_absent_page:
            return self._find_sitemap_gap(referrer)
        if explanation := self._frontier.get_url_history(referrer, self._scope):
            return (
                self._find_page_gap(explanation.result)
                if explanation.result
                else f"{referrer} was not captured"
            )
        return None  # an absent referrer gets its gap, if any, by propagation

    def _find_page_gap(self, page: PageResult) -> str | None:
        old_url, visited_urls = page.url, set()
        while page.status in _PERMANENT_REDIRECTS and page.redirect and page.url not in visited_urls:
            visited_urls.add(page.url)
            page = self._pages.get(page.redirect, page)  # the redirect target has its links now
        if _is_not_found(page):
            return None
        if not is_present(page) or page.outcome != Outcome.COMPLETE:
            return f"{page.url} was not fully captured"
        # Earlier releases left no note for `links.do_not_follow`, so the scope is asked too.
        if not self._scope.should_follow_links(page.url) or page.has_skipped_links:
            return f"not all links of {page.url} were followed"
        if not page.dom and self._old.rendition("dom", old_url):
            return f"{page.url} was not rendered, unlike before"
        if url := self._find_failed_subresource(old_url, page.url):
            return f"{page.url} failed to load {url}, unlike before"
        return None

    def _find_failed_subresource(self, old_url: str, new_url: str) -> str | None:
        """Find a script or API endpoint that succeeded before and failed now. It may have supplied links."""
        subresources = read_subresources(self._new, new_url)
        if failed_urls := [url for url, subresource in subresources.items() if not subresource.succeeded]:
            old_subresources = read_subresources(self._old, old_url)
            endpoints = {
                url.partition("?")[0]
                for url, subresource in old_subresources.items()
                if subresource.succeeded and not subresource.mime.startswith(_LINKLESS_TYPES)
            }
            for url in failed_urls:
                failed_before = url in old_subresources and not old_subresources[url].succeeded
                if url.partition("?")[0] in endpoints and not failed_before:
                    return url
        return None

    def _find_sitemap_gap(self, sitemap_url: str) -> str | None:
        """Entries move between a site's sitemaps, so all its remaining sitemaps must be complete too."""
        origin = urls.split_url(sitemap_url).origin
        siblings = (url for url in sorted(self._graph.sitemap_urls) if urls.split_url(url).origin == origin)
        for url in (sitemap_url, *siblings):
            if not self._is_sitemap_complete(url) and (
                url == sitemap_url or self._frontier.get_url_history(url, self._scope)
            ):
                return f"{url} was not fully captured"
        return None


class AbsenceClassifier:
    def __init__(self, pages: Mapping[str, PageResult], evidence: _LinkEvidence | str) -> None:
        self._pages, self._evidence = pages, evidence

    def classify_url(self, url: str) -> Absence:
        if page := self._pages.get(url):
            if page.redirect:
                return Absence(page.status in _PERMANENT_REDIRECTS, f"redirects to {page.redirect}")
            is_gone = _is_not_found(page)
            return Absence(is_gone, page.reason if page.reason and not is_gone else f"status {page.status}")
        if isinstance(self._evidence, str):
            return Absence(False, self._evidence)
        return self._evidence.get_absence(url)


@contextmanager
def open_absence_classifier(
    old: Archive, new: Archive, pages: Mapping[str, PageResult], vias: Mapping[str, str | None]
) -> Iterator[AbsenceClassifier]:
    """`pages` are the new crawl's pages. `vias` maps each page of the old crawl to its referrer."""
    with ExitStack() as stack:
        result = _open_frontier(CrawlDirectory(old.path), CrawlDirectory(new.path), stack)
        evidence = result if isinstance(result, str) else _LinkEvidence(old, new, pages, vias, *result)
        yield AbsenceClassifier(pages, evidence)


def _open_frontier(
    old: CrawlDirectory, new: CrawlDirectory, stack: ExitStack
) -> tuple[FrontierReader, Scope] | str:
    """Return the new crawl's frontier and scope, or the reason why a missing link is inconclusive."""
    if not new.state_file.is_file():
        return "not requested"
    settings = load_stored_settings(new.job_file)
    old_settings = load_stored_settings(old.job_file) if old.job_file.is_file() else settings
    if not settings.follow_links:
        return "the crawl followed no links"
    if settings.render == "never" and old_settings.render != "never":
        return "the crawl ran no scripts, unlike the one before"
    if old_settings.logged_in and not settings.logged_in:
        return "the crawl did not log in, unlike the one before"
    frontier = stack.enter_context(FrontierReader(make_sqlite_url(new.state_file)))
    counts = frontier.get_counts()
    if counts.queued or counts.active:
        return "the crawl ended with URLs still queued"
    return frontier, Scope(settings)
