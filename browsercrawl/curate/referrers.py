"""Reads from earlier crawls which pages and sitemaps linked to each page."""

import gzip
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from browsercrawl.archive.reader import Archive
from browsercrawl.extract.sitemap import MAX_SITEMAP_BYTES, MAX_SITEMAP_ENTRIES, read_sitemap
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.link_reader import LinkReader
from browsercrawl.frontier.prune import was_pruned
from browsercrawl.model import Outcome
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util import urls
from browsercrawl.warc.decoding import DecodingError
from browsercrawl.warc.records import DamagedArchiveError

_MAX_REDIRECTS = 10
_SITEMAP_END = re.compile(rb"<(/[\w:]*(urlset|sitemapindex|rss|feed|RDF)\s*|[\w:]*urlset\b[^<>]*/)>")


class ArchivedSitemap(NamedTuple):
    page_urls: list[str]
    is_complete: bool


def read_archived_sitemap(archive: Archive, url: str) -> ArchivedSitemap:
    """An error page with status 200 is not a complete sitemap, and neither is truncated XML."""
    with suppress(DamagedArchiveError, DecodingError, gzip.BadGzipFile, EOFError, zlib.error):
        capture = archive.find(url)
        for _ in range(_MAX_REDIRECTS):
            if capture and 300 <= (capture.status or 0) < 400:
                target = urls.normalize_url(capture.header("location"), capture.url)
                capture = archive.find(target) if target else None
        if capture and capture.status == 200:
            body = capture.body()
            if body.startswith(b"\x1f\x8b"):
                body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_SITEMAP_BYTES)
            entries = list(read_sitemap(io.BytesIO(body), capture.url))
            markup = body.replace(b"\0", b"")  # UTF-16
            has_end = _SITEMAP_END.search(markup[-4096:]) if b"<" in markup[:1024] else entries
            is_truncated = capture.is_truncated or len(entries) >= MAX_SITEMAP_ENTRIES
            return ArchivedSitemap(
                [entry.url for entry in entries if not entry.is_sitemap], bool(has_end) and not is_truncated
            )
    return ArchivedSitemap([], is_complete=False)


class ReferrerGraph:
    """The links to pages that are absent from the new crawl. Add earlier crawls newest first."""

    def __init__(self, captured_urls: Collection[str], canonicalize: Callable[[str], str]) -> None:
        self.targets: defaultdict[str, set[str]] = defaultdict(set)
        """For each referrer, the absent pages that it linked to."""
        self.sitemap_urls: set[str] = set()
        self.seed_urls: set[str] = set()
        self.covered_urls: set[str] = set()
        """The absent pages whose referrers are all known."""
        self._captured_urls, self._canonicalize = captured_urls, canonicalize
        self._absent_urls: dict[str, str] = {}  # by canonical form
        self._superseded_urls: set[str] = set()  # a later crawl has all the links of these referrers

    def add_link(self, referrer: str | None, url: str) -> None:
        """Add an absent page. A seed has no `referrer`."""
        if url not in self._captured_urls:
            self._absent_urls[self._canonicalize(url)] = url
            if referrer is None:
                self.seed_urls.add(url)
            elif referrer not in self._superseded_urls:
                self.targets[referrer].add(url)

    def add_crawl(self, archive: Archive) -> None:
        page_urls, complete_urls = set(), set()
        for page in archive.pages():
            self.add_link(page.via, page.url)
            page_urls.add(page.url)
            if page.outcome == Outcome.COMPLETE and page.status == 200 and not page.notes:
                complete_urls.add(page.url)
        if not (state_path := CrawlDirectory(archive.path).state_file).is_file():
            return
        with LinkReader(make_sqlite_url(state_path)) as frontier:
            for url, link_urls in frontier.iter_page_links():
                self._add_links(url, link_urls)
            for url in set(frontier.list_sitemap_urls()) - self._superseded_urls:
                sitemap = read_archived_sitemap(archive, url)
                self._add_links(url, sitemap.page_urls)
                if sitemap.page_urls:
                    self.sitemap_urls.add(url)
                if sitemap.is_complete:
                    complete_urls.add(url)
        self._superseded_urls |= complete_urls
        if not was_pruned(make_sqlite_url(state_path)):
            self.covered_urls |= page_urls

    def _add_links(self, referrer: str, link_urls: Iterable[str]) -> None:
        if referrer not in self._superseded_urls:
            for url in link_urls:
                if url not in self._captured_urls and (
                    page := self._absent_urls.get(self._canonicalize(url))
                ):
                    self.targets[referrer].add(page)
