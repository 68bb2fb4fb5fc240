"""Page templates, and the statistics that tell whether an action is still worth doing on one."""

from collections.abc import Awaitable, Callable
from hashlib import blake2b

from cachetools import LRUCache

from browsercrawl.policy.url_patterns import get_url_pattern

MergeStatistics = Callable[[str, dict[str, int]], Awaitable[dict[str, int]]]
"""Stores the changed entries of a template key, and returns all of its entries."""

AUDIT_INTERVAL_PAGES = 16
_MAX_TEMPLATES = 500
_MAX_ENTRIES = 2000  # of one template

# The states of an action. A larger one takes precedence when workers merge their entries.
_EMPTY_ONCE, _SKIPPED, _WITHDRAWN = 1, 2, 3


def make_template_key(url: str, structure: str) -> str:
    """`structure` describes the scripts and the DOM. See js/agent/template.js."""
    return blake2b(f"{get_url_pattern(url)} {structure}".encode(), digest_size=8).hexdigest()


class TemplateStats:
    """The state of each action on one template. Only final states are stored, so most pages write nothing."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.page_count = 0
        self.states: dict[str, int] = {}
        self.unsaved_states: dict[str, int] = {}
        self.pending_states: LRUCache[str, int] = LRUCache(_MAX_ENTRIES)


class PageTemplate:
    """One page's view of its template's statistics. An action is any name, such as `dark_scheme`."""

    def __init__(self, stats: TemplateStats, *, is_audit: bool) -> None:
        self._stats = stats
        self.key = stats.key
        self.is_audit = is_audit
        """Whether this page is in the sample on which no action is skipped."""

    def should_try(self, action: str) -> bool:
        """False once `action` has found nothing new on two consecutive pages, except in an audit."""
        return self.is_audit or self._stats.states.get(action) != _SKIPPED

    def list_skipped_actions(self) -> list[str]:
        return [action for action in self._stats.states if not self.should_try(action)]

    def record_result(self, action: str, *, has_found_new: bool, is_conclusive: bool = False) -> None:
        """With `is_conclusive`, one empty result is enough. A find in an audit ends skipping for good."""
        stats = self._stats
        was_empty = stats.pending_states.pop(action, None) == _EMPTY_ONCE
        if action in stats.states:
            if has_found_new and self.is_audit and stats.states[action] == _SKIPPED:
                stats.states[action] = stats.unsaved_states[action] = _WITHDRAWN
        elif has_found_new:
            return
        elif not (was_empty or is_conclusive):
            stats.pending_states[action] = _EMPTY_ONCE
        elif len(stats.states) < _MAX_ENTRIES:
            stats.states[action] = stats.unsaved_states[action] = _SKIPPED


class TemplateRegistry:
    def __init__(self) -> None:
        self._templates: LRUCache[str, TemplateStats] = LRUCache(_MAX_TEMPLATES)
        self._merge_statistics: MergeStatistics | None = None

    def connect_store(self, merge_statistics: MergeStatistics) -> None:
        """Share the statistics with other workers and later runs."""
        self._merge_statistics = merge_statistics

    async def begin_page(self, key: str) -> PageTemplate:
        """Count a page of the template `key`. Its first page and each audit read the store."""
        stats = self._templates[key] = self._templates.get(key) or TemplateStats(key)
        stats.page_count += 1
        is_audit = stats.page_count % AUDIT_INTERVAL_PAGES == 0
        if is_audit or stats.page_count == 1:
            await self._synchronize(stats)
        return PageTemplate(stats, is_audit=is_audit)

    async def save_changes(self) -> None:
        for stats in [stats for stats in self._templates.values() if stats.unsaved_states]:
            await self._synchronize(stats)

    async def _synchronize(self, stats: TemplateStats) -> None:
        changes, stats.unsaved_states = stats.unsaved_states, {}
        if self._merge_statistics:
            for action, state in (await self._merge_statistics(stats.key, changes)).items():
                stats.states[action] = max(state, stats.states.get(action, state))
