"""Selects the records, pages and log lines that a prune removes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from browsercrawl.archive.pages import get_page_url
from browsercrawl.archive.query import UrlPatterns
from browsercrawl.errors import UsageError
from browsercrawl.frontier.schema import PRUNED_URL
from browsercrawl.model import PageResult
from browsercrawl.util.dates import parse_date
from browsercrawl.warc.records import WarcRecord

_URL = re.compile(r'(?:https?|wss?)://(?:[^\s"\\]|\\\\|\\u[0-9a-f]{4})+')
_DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")


class PruneSelection:
    """Selects captures that match any of `patterns` and are older than `before`. Either can be omitted."""

    def __init__(self, patterns: Sequence[str] = (), before: datetime | None = None) -> None:
        if not patterns and before is None:
            raise UsageError("Specify what to remove, with --match, --older-than or --before.")
        if not all(patterns):
            raise UsageError("An empty --match pattern would match every URL. Use `.*` to select all.")
        self._patterns = UrlPatterns(patterns) if patterns else None
        self._before = before

    def matches_capture(self, url: str, date: datetime) -> bool:
        return (self._before is None or date < self._before) and self._matches_url(url)

    def matches_record(self, record: WarcRecord) -> bool:
        return self.matches_capture(get_page_url(record.url), record.date)

    def matches_page(self, page: PageResult) -> bool:
        return self.matches_capture(page.url, parse_date(page.ts))

    def should_erase_url(self, url: str) -> bool:
        """Whether every occurrence of `url` must be removed, regardless of date."""
        return self._before is None and self._matches_url(url)

    def erase_urls(self, text: str) -> str:
        return _URL.sub(lambda url: PRUNED_URL if self.should_erase_url(url[0]) else url[0], text)

    def prune_line(self, line: str) -> str | None:
        """Return `line` with matching URLs erased, or None if its first URL and first date are selected."""
        url, date = _URL.search(line), _DATE.search(line)
        if url and self.should_erase_url(url[0]):
            return None
        with suppress(ValueError):
            if url and date and self.matches_capture(url[0], parse_date(date[0])):
                return None
        return self.erase_urls(line)

    def _matches_url(self, url: str) -> bool:
        return self._patterns is None or (url != PRUNED_URL and self._patterns.matches_url(url))
