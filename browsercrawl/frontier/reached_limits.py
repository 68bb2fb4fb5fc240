"""Collects the limits that excluded pages, URLs or content from a crawl."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from browsercrawl.frontier.leases import get_reached_crawl_limit
from browsercrawl.frontier.models import Counts, HostSummary
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import PageResult
from browsercrawl.policy.robots import MAX_ROBOTS_BYTES
from browsercrawl.settings.model import Settings
from browsercrawl.util.formatting import BUILT_IN_LIMIT, get_limit_code

_VARIABLE_TEXT = re.compile(r"\S+://\S+|[\d,]+")


@dataclass
class ReachedLimit:
    limit: str
    """The name of the setting, or "built-in limit"."""
    message: str
    """The message of the first occurrence."""
    count: int
    unit: Literal["page", "URL", "host", "file"]
    example: str | None = None
    """The URL or host of the first occurrence."""


def get_stopping_limit(counts: Counts, hosts: list[HostSummary], settings: Settings) -> str | None:
    """Return the name of the setting that prevents the queued URLs from being fetched, if any."""
    if not counts.queued:
        return None
    return get_reached_crawl_limit(counts, settings) or next(
        (host.limit for host in hosts if host.limit and host.queued), None
    )


class LimitCollector:
    """Groups occurrences into one entry per limit. Crawl-wide limits are not included."""

    def __init__(self, frontier: FrontierReader) -> None:
        self._groups: dict[tuple[str, str], ReachedLimit] = {}
        for occurrence in _iter_frontier_occurrences(frontier):
            self._add_occurrence(occurrence)

    def add_page(self, page: PageResult) -> None:
        occurrences = (
            ReachedLimit(code, message, 1, "page", page.url)
            for message in (*page.reason.split("; "), *page.notes)
            if (code := get_limit_code(message))
        )
        for occurrence in {_get_group_key(occurrence): occurrence for occurrence in occurrences}.values():
            self._add_occurrence(occurrence)

    def get_limits(self) -> list[ReachedLimit]:
        return list(self._groups.values())

    def _add_occurrence(self, occurrence: ReachedLimit) -> None:
        if (group := self._groups.setdefault(_get_group_key(occurrence), occurrence)) is not occurrence:
            group.count += occurrence.count


def _get_group_key(occurrence: ReachedLimit) -> tuple[str, str]:
    """Built-in limits share a code, so their messages distinguish them."""
    return _VARIABLE_TEXT.sub(
        "", occurrence.message
    ) if occurrence.limit == BUILT_IN_LIMIT else occurrence.limit, occurrence.unit


def _iter_frontier_occurrences(frontier: FrontierReader) -> Iterator[ReachedLimit]:
    for host in frontier.list_hosts():
        if host.limit and host.queued:
            yield ReachedLimit(host.limit, f"left with URLs queued ({host.limit})", 1, "host", host.name)
    for reason, count in frontier.count_skipped_urls().items():
        if code := get_limit_code(reason):
            yield ReachedLimit(code, reason, count, "URL")
    for url, reason in frontier.get_unread_sitemaps().items():
        if code := get_limit_code(reason):
            yield ReachedLimit(code, reason, 1, "file", url)
    for origin in frontier.get_origins_with_truncated_robots():
        message = f"only the first {MAX_ROBOTS_BYTES:,} bytes of robots.txt were read ({BUILT_IN_LIMIT})"
        yield ReachedLimit(BUILT_IN_LIMIT, message, 1, "file", f"{origin}/robots.txt")
