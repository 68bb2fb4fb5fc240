"""Stores the statistics of URL patterns, and cuts and restores their URLs."""

from collections.abc import Collection

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, select

from browsercrawl.frontier.database import iter_rows, upsert_row
from browsercrawl.frontier.schema import Priority, UrlState, pattern_stats, urls
from browsercrawl.frontier.serialization import make_url_key
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.policy.pattern_yield import PatternStats
from browsercrawl.policy.trap_patterns import TrapPattern

_MAX_CACHED_PATTERNS = 10_000
_SELECT_STATS = select(pattern_stats).where(pattern_stats.c.key == bindparam("key"))


def make_pattern_key(pattern: TrapPattern) -> str:
    return make_url_key(pattern.name, pattern.type)


class PatternStore:
    def __init__(self) -> None:
        self.unproductive_patterns: LRUCache[TrapPattern, None] = LRUCache(_MAX_CACHED_PATTERNS)
        """As of this worker's last access. It only selects the URLs that are checked in the database."""

    def load_stats(
        self, connection: Connection, patterns: Collection[TrapPattern]
    ) -> dict[TrapPattern, PatternStats]:
        stats = {}
        for pattern in patterns:
            row = connection.execute(_SELECT_STATS, {"key": make_pattern_key(pattern)}).first()
            stats[pattern] = PatternStats(*row[1:]) if row else PatternStats()
            self._update_cache(pattern, stats[pattern])
        return stats

    def save_stats(self, connection: Connection, pattern: TrapPattern, stats: PatternStats) -> None:
        upsert_row(connection, pattern_stats, key=make_pattern_key(pattern), **vars(stats))
        self._update_cache(pattern, stats)

    def _update_cache(self, pattern: TrapPattern, stats: PatternStats) -> None:
        if stats.is_unproductive:
            self.unproductive_patterns[pattern] = None
        else:
            self.unproductive_patterns.pop(pattern, None)


def cut_url(transaction: Transaction, row: UrlRow, pattern_name: str, reason: str) -> None:
    transaction.set_url_state(row, UrlState.SKIPPED, reason=reason, cut_pattern=pattern_name)


def restore_urls(transaction: Transaction, host: str, pattern_name: str) -> None:
    """Queue the URLs again that were cut for the pattern."""
    is_cut = (urls.c.host == host) & (urls.c.state == UrlState.SKIPPED) & (urls.c.cut_pattern == pattern_name)
    for row in iter_rows(transaction.connection, urls, is_cut):
        transaction.set_url_state(row, UrlState.QUEUED, reason=None, priority=Priority.LOW)
