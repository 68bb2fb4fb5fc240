"""Lists the URL patterns that were cut, for the summary, `status`, the report and `why`."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from browsercrawl.frontier.database import get_schema_revision
from browsercrawl.frontier.pattern_store import make_pattern_key
from browsercrawl.frontier.schema import UrlState, pattern_stats, urls
from browsercrawl.policy.trap_patterns import PatternType, TrapPattern
from browsercrawl.util.formatting import format_count, truncate_text

_FIRST_REVISION = "0003"
_MAX_EXAMPLE_LENGTH = 600


@dataclass(frozen=True)
class CutPattern:
    pattern: str
    reason: str
    """The key of its URLs in the counts of skipped URLs."""
    fetched: int
    """The number of pages that its statistics rest on. Zero for the exclusions of recognized software."""
    skipped: int
    example: str
    """The first URL that was skipped."""
    option: str
    """The option of `resume` that queues its URLs again, quoted for a shell."""

    @property
    def counts_text(self) -> str:
        skipped = f"{format_count(self.skipped, 'URL')} skipped"
        return f"{skipped} after {format_count(self.fetched, 'page')}" if self.fetched else skipped


def select_cut_patterns(connection: Connection) -> list[CutPattern]:
    """The patterns with the most skipped URLs come first."""
    if (get_schema_revision(connection) or "") < _FIRST_REVISION:
        return []
    groups = (
        select(urls.c.cut_pattern, func.count().label("url_count"), func.min(urls.c.id).label("first_id"))
        .where(urls.c.state == UrlState.SKIPPED, urls.c.cut_pattern.is_not(None))
        .group_by(urls.c.cut_pattern)
        .subquery()
    )
    query = (
        select(groups.c.cut_pattern, groups.c.url_count, urls.c.reason, urls.c.url)
        .join(urls, urls.c.id == groups.c.first_id)
        .order_by(groups.c.url_count.desc(), groups.c.first_id)
    )
    return [
        CutPattern(name, reason, _count_fetched_pages(connection, name), url_count, url, _format_option(name))
        for name, url_count, reason, url in connection.execute(query).all()
    ]


def _count_fetched_pages(connection: Connection, name: str) -> int:
    if "://" not in name:
        return 0
    keys = [make_pattern_key(TrapPattern(pattern_type, name)) for pattern_type in PatternType]
    query = select(func.max(pattern_stats.c.page_count)).where(pattern_stats.c.key.in_(keys))
    return connection.scalar(query) or 0


def _format_option(name: str) -> str:
    return f"--set {shlex.quote(f'traps.keep_patterns={json.dumps([name], ensure_ascii=False)}')}"


def format_cut_patterns(patterns: list[CutPattern], max_count: int) -> Iterator[str]:
    if patterns:
        yield "Cut as traps, since they brought no new content:"
    for pattern in patterns[:max_count]:
        yield f"  {pattern.pattern}: {pattern.counts_text}"
        yield truncate_text(f"    such as {pattern.example}", _MAX_EXAMPLE_LENGTH)
        yield f"    to fetch them, resume with {pattern.option}"
    if len(patterns) > max_count:
        yield f"  and {len(patterns) - max_count:,} more patterns, listed by `status --json`"
