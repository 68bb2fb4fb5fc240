"""Learns which URL patterns yield content, and demotes or cuts queued URLs when their turn comes.

A URL is demoted first, and cut only when its host has nothing better left. By then, the pages that its
pattern led to have been fetched, and any yield of theirs has been credited to the pattern.
"""

from collections.abc import Collection

from cachetools import LRUCache
from sqlalchemy import bindparam, select

from browsercrawl.frontier.content_hashes import ContentHashes
from browsercrawl.frontier.database import upsert_row
from browsercrawl.frontier.pattern_store import PatternStore, cut_url, restore_urls
from browsercrawl.frontier.schema import Priority, UrlState, key_values, urls
from browsercrawl.frontier.serialization import decode_decisions, make_url_key
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Hop, Link
from browsercrawl.policy.discovery_path import select_best_decision
from browsercrawl.policy.novelty import Measurement, Novelty, PageContent, hash_text, measure_novelty
from browsercrawl.policy.pattern_yield import PageEvidence, PatternStats, Yield
from browsercrawl.policy.scope import Scope
from browsercrawl.policy.software import find_exclusions
from browsercrawl.policy.trap_patterns import LinkShape, PatternType, TrapPattern, get_url_shape

_MAX_CREDITED_REFERRERS = 3  # an event credits its day, its month and its year
_MAX_COMPARED_LINKS = 500
_MAX_CACHE_SIZE = 10_000

_SELECT_URL = select(urls).where(urls.c.key == bindparam("key"))
_SELECT_ACCEPTED_URLS = select(urls.c.url, urls.c.novelty).where(
    urls.c.key.in_(bindparam("keys", expanding=True)),
    urls.c.state.not_in([UrlState.REFUSED, UrlState.SKIPPED]),
)
_SELECT_VALUE = select(key_values.c.value).where(key_values.c.name == bindparam("name"))


def _get_link(row: UrlRow) -> LinkShape | None:
    """None for seeds, sitemaps and their entries, which the site or the user has chosen."""
    if row.is_sitemap or not row.hops:
        return None
    path = select_best_decision(decode_decisions(row.url, row.findings)).path
    if path.via is None or path.hop_path.rstrip(Hop.REDIRECT).endswith(Hop.SITEMAP):
        return None
    return LinkShape(get_url_shape(path.via), get_url_shape(row.url), row.hops)


def _get_url_hashes(link: LinkShape, pattern: TrapPattern) -> set[int]:
    """A URL is only subject to `pattern` once these parts of it have been fetched in other URLs."""
    target = link.target
    if pattern.type is PatternType.SESSION:
        return {hash_text(target.origin + target.stripped_target)}
    if pattern.type is PatternType.COMBINATION:
        return {hash_text(f"{pattern.name} {word}") for word in target.words}
    return set()


def _make_software_key(host: str, software: str) -> str:
    return make_url_key(f"http://{host}/", software)


class YieldTracker:
    """Every method but `needs_review` requires the write lock."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._hashes = ContentHashes()
        self._patterns = PatternStore()
        self._recognized_software: LRUCache[str, None] = LRUCache(_MAX_CACHE_SIZE)

    def needs_review(self, row: UrlRow) -> bool:
        """Whether `review_url` may reject the queued `row`. Sends no query."""
        if row.priority != Priority.NORMAL:
            return bool(row.priority == Priority.LOW)
        if find_exclusions(row.url):
            return True
        unproductive_patterns = self._patterns.unproductive_patterns
        link = _get_link(row) if unproductive_patterns else None
        return link is not None and any(pattern in unproductive_patterns for pattern in link.patterns)

    def review_url(self, transaction: Transaction, row: UrlRow) -> bool:
        """True if `row` may be leased now. Otherwise it has been demoted or cut."""
        if (link := _get_link(row)) is None:
            return True
        connection, traps = transaction.connection, transaction.settings.for_url(row.url).traps
        for software, name in find_exclusions(row.url) if traps.software_exclusions else ():
            key = _make_software_key(row.host, software)
            if name not in traps.keep_patterns and connection.scalar(_SELECT_VALUE, {"name": key}):
                cut_url(transaction, row, name, f"trap: {name}")
                return False
        if not traps.unproductive_pages:
            return True
        self._hashes.load_new_rows(connection)
        patterns = self._select_patterns(link, self._find_referrer(transaction, link))
        for pattern, stats in self._patterns.load_stats(connection, patterns).items():
            if pattern.name in traps.keep_patterns:
                continue
            if row.priority == Priority.NORMAL and stats.is_unproductive:
                transaction.update_url(row, priority=Priority.LOW)
                return False
            if stats.is_exhausted(pattern.type, traps.unproductive_pages, is_dated=link.target.is_dated):
                stats.cut_count += 1
                self._patterns.save_stats(connection, pattern, stats)
                if not stats.is_audit_due:
                    cut_url(transaction, row, pattern.name, f"trap: no new content in {pattern.name}")
                return stats.is_audit_due
        return True

    def record_page(
        self,
        transaction: Transaction,
        row: UrlRow,
        content: PageContent,
        links: Collection[Link],
        *,
        is_leaf: bool,
    ) -> None:
        """Update the patterns of the finished `row` and of its referrers."""
        self._record_software(transaction, row.host, content.software)
        link = _get_link(row)
        if content == PageContent() and not (link and link.patterns):
            return
        self._hashes.load_new_rows(transaction.connection)
        measurement = measure_novelty(
            row.url, content, (item.url for item in links), self._hashes.__contains__
        )
        novelty = (
            Novelty.CONTENT if content.file_type and not content.is_generated_file else measurement.novelty
        )
        # All that is on a seed is new, including the site's template.
        transaction.update_url(row, novelty=novelty, signature=measurement.signature if row.hops else None)
        if link:
            self._record_evidence(transaction, row, link, content, measurement, links, is_leaf)
        self._hashes.store_hashes(transaction.connection, measurement.hashes)

    def _record_evidence(
        self,
        transaction: Transaction,
        row: UrlRow,
        link: LinkShape,
        content: PageContent,
        measurement: Measurement,
        links: Collection[Link],
        is_leaf: bool,
    ) -> None:
        referrer, hashes = self._find_referrer(transaction, link), measurement.hashes
        patterns = self._select_patterns(link, referrer)
        pattern_types, novelty = {pattern.type for pattern in patterns}, measurement.novelty
        has_combinations = PatternType.COMBINATION in pattern_types and any(
            link.target.leads_to_combination(get_url_shape(item.url)) for item in links
        )
        is_listing = (
            PatternType.SERIES in pattern_types
            and novelty < Novelty.CONTENT
            and self._lists_other_content(transaction, link, links, hashes)
        )
        if is_listing:
            transaction.update_url(row, novelty=Novelty.CONTENT)
        is_copy = referrer is not None and referrer.signature in hashes
        evidence = PageEvidence(link, content, novelty, is_leaf, is_copy, has_combinations)
        for pattern, stats in self._patterns.load_stats(transaction.connection, patterns).items():
            page_yield = evidence.get_yield(pattern, stats)
            if is_listing and pattern.type is not PatternType.SESSION:
                page_yield = Yield.STRONG
            elif pattern.type is PatternType.VIEW and page_yield is Yield.NONE and not link.has_same_path:
                # The records of one listing may resemble it. Views are proven by many referrers.
                referrer_hash = hash_text(f"{pattern.name} {link.source.url}")
                hashes.add(referrer_hash)
                page_yield = None if referrer_hash in self._hashes else page_yield
            if page_yield is not None and (stats.page_count or page_yield is not Yield.STRONG):
                stats.page_count += 1
                stats.empty_count += novelty < Novelty.TOKEN
                stats.weak_streak += not is_leaf
                self._apply_yield(transaction, row, pattern, stats, page_yield)
        for pattern in link.patterns:
            hashes.update(_get_url_hashes(link, pattern))

        if (referrer_yield := evidence.get_referrer_yield()) is not Yield.NONE:
            if link.series_pattern not in patterns and link.target.numbers and not link.target.is_dated:
                # A listing links to this series, so its pages are records even if they link to each other.
                self._credit_patterns(transaction, row, [link.series_pattern], referrer_yield)
            self._credit_referrers(transaction, referrer, referrer_yield, link.patterns)

    def _select_patterns(self, link: LinkShape, referrer: UrlRow | None) -> list[TrapPattern]:
        """The patterns that `link` is subject to, given what the crawl has seen."""
        is_referrer_productive = referrer is not None and referrer.novelty == Novelty.CONTENT
        return [
            pattern
            for pattern in link.patterns
            if not (is_referrer_productive and pattern.type in (PatternType.COMBINATION, PatternType.DEEP))
            and all(url_hash in self._hashes for url_hash in _get_url_hashes(link, pattern))
        ]

    def _lists_other_content(
        self, transaction: Transaction, link: LinkShape, links: Collection[Link], hashes: set[int]
    ) -> bool:
        """Whether the page is the first of its series to list content that was found through another page.

        An archive is content even if a sitemap has already led to all its posts. Adds to `hashes`.
        """
        series = link.series_pattern.name
        if len(link.target.pairs) > 1:  # the sort orders of a listing count as one series
            series = series.partition("?")[0]
        link_hashes = {hash_text(f"{series} {item.url}"): item.url for item in links}
        new_urls = [url for link_hash, url in link_hashes.items() if link_hash not in self._hashes]
        hashes.update(link_hashes)
        keys = [
            self._make_key(url)
            for url in new_urls[:_MAX_COMPARED_LINKS]
            if not link.target.is_sibling_of(get_url_shape(url))
        ]
        return bool(keys) and any(
            item.novelty is not None and item.novelty >= Novelty.TOKEN
            for item in transaction.connection.execute(_SELECT_ACCEPTED_URLS, {"keys": keys})
        )

    def _credit_referrers(
        self,
        transaction: Transaction,
        referrer: UrlRow | None,
        page_yield: Yield,
        own_patterns: list[TrapPattern],
    ) -> None:
        for _ in range(_MAX_CREDITED_REFERRERS):
            if referrer is None or referrer.novelty == Novelty.CONTENT or not (link := _get_link(referrer)):
                return
            patterns = [
                pattern
                for pattern in link.patterns
                if pattern not in own_patterns
                and (pattern.type is not PatternType.SESSION or referrer.novelty == Novelty.DUPLICATE)
            ]
            self._credit_patterns(transaction, referrer, patterns, page_yield)
            if page_yield is not Yield.STRONG:
                return
            transaction.update_url(referrer, novelty=Novelty.CONTENT)
            own_patterns = own_patterns + patterns
            referrer = self._find_referrer(transaction, link)

    def _credit_patterns(
        self, transaction: Transaction, row: UrlRow, patterns: list[TrapPattern], page_yield: Yield
    ) -> None:
        for pattern, stats in self._patterns.load_stats(transaction.connection, patterns).items():
            if stats.empty_streak or stats.weak_streak:
                self._apply_yield(transaction, row, pattern, stats, page_yield)

    def _apply_yield(
        self,
        transaction: Transaction,
        row: UrlRow,
        pattern: TrapPattern,
        stats: PatternStats,
        page_yield: Yield,
    ) -> None:
        stats.record_yield(page_yield)
        if stats.cut_count and not stats.is_unproductive:
            stats.cut_count = 0
            restore_urls(transaction, row.host, pattern.name)
        self._patterns.save_stats(transaction.connection, pattern, stats)

    def _record_software(self, transaction: Transaction, host: str, software: str | None) -> None:
        if software and (key := _make_software_key(host, software)) not in self._recognized_software:
            upsert_row(transaction.connection, key_values, name=key, value=software)
            self._recognized_software[key] = None

    def _find_referrer(self, transaction: Transaction, link: LinkShape) -> UrlRow | None:
        return transaction.connection.execute(_SELECT_URL, {"key": self._make_key(link.source.url)}).first()

    def _make_key(self, url: str) -> str:
        return make_url_key(self._scope.canonicalize_url(url))
