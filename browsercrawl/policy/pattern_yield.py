"""Turns the novelty of pages into statistics of their patterns, and those into a decision."""

from dataclasses import dataclass
from enum import IntEnum
from math import isqrt

from browsercrawl.policy.novelty import Novelty, PageContent
from browsercrawl.policy.trap_patterns import LinkShape, PatternType, TrapPattern

_DEMOTION_STREAK = 8
_WEAK_FACTOR = 10  # how much longer weak yields keep a pattern alive than none
_GAP_FACTOR = 8  # how much longer than its longest gap a sparse series is followed
_SPARSE_CALENDAR_FACTOR = 5


class Yield(IntEnum):
    NONE = 0
    WEAK = 1  # it may be content, or a value that changes with every request
    STRONG = 2


@dataclass
class PatternStats:
    """A row of `pattern_stats`."""

    page_count: int = 0
    empty_count: int = 0  # pages without even a new token
    empty_streak: int = 0  # pages since the last yield
    weak_streak: int = 0  # pages that added URLs since the last strong yield
    longest_gap: int = 0  # the longest `empty_streak` that a yield has ended
    cut_count: int = 0  # URLs that were cut or audited since the last yield

    def record_yield(self, page_yield: Yield) -> None:
        if page_yield is Yield.NONE:
            self.empty_streak += 1
            return
        self.longest_gap = max(self.longest_gap, self.empty_streak)
        self.empty_streak = 0
        if page_yield is Yield.STRONG:
            self.weak_streak = 0

    @property
    def is_unproductive(self) -> bool:
        """Whether the pattern's URLs go to the back of the queue."""
        return self.empty_streak >= _DEMOTION_STREAK or self.weak_streak >= _DEMOTION_STREAK * _WEAK_FACTOR

    def is_exhausted(self, pattern_type: PatternType, base_limit: int, *, is_dated: bool) -> bool:
        """Whether its URLs are cut. `base_limit` is `traps.unproductive_pages`."""
        if pattern_type not in (PatternType.SERIES, PatternType.DEEP):
            limit = max(base_limit // 4, 2 * self.longest_gap, 1)
        elif is_dated and self.longest_gap:
            limit = max(base_limit * _SPARSE_CALENDAR_FACTOR, _GAP_FACTOR * self.longest_gap)
        else:
            limit = max(base_limit, _GAP_FACTOR * self.longest_gap)
        return self.empty_streak >= limit or self.weak_streak >= max(base_limit * _WEAK_FACTOR, limit)

    @property
    def is_audit_due(self) -> bool:
        """True for the 4th, 16th, 36th... cut URL. At a fixed rate, audited pages could sustain a trap."""
        return self.cut_count % 4 == 0 and isqrt(self.cut_count) ** 2 == self.cut_count


@dataclass(frozen=True)
class PageEvidence:
    """What fetching the target of `link` has shown."""

    link: LinkShape
    content: PageContent
    novelty: Novelty
    is_leaf: bool  # it added no URL to the queue
    is_copy: bool  # it repeats text that first appeared on its referrer
    has_combinations: bool  # it links to further combinations of itself

    def get_yield(self, pattern: TrapPattern, stats: PatternStats) -> Yield | None:
        """None if the page is no evidence for or against `pattern`."""
        if self.content.file_type:
            return None if self.content.is_generated_file else Yield.STRONG
        if self.novelty is Novelty.CONTENT:
            return Yield.STRONG
        if pattern.type is PatternType.VIEW:
            return self._get_view_yield()
        if self.novelty >= Novelty.TOKEN:
            if not self.link.target.is_dated:
                return Yield.WEAK
            if stats.empty_count:  # a nonce would be on every page
                return Yield.STRONG if stats.empty_streak else Yield.WEAK
            return Yield.NONE if self.novelty is Novelty.TOKEN else Yield.WEAK
        is_record = {
            PatternType.COMBINATION: not self.has_combinations,
            PatternType.DEEP: self.is_leaf,
        }.get(pattern.type)
        if is_record:
            return Yield.WEAK if self.novelty is Novelty.ARRANGEMENT else None
        return Yield.NONE

    def _get_view_yield(self) -> Yield:
        link = self.link
        if self.novelty >= Novelty.TOKEN:
            is_view = self.is_copy and self.novelty is Novelty.TOKEN and link.has_same_path
        elif link.adds_number:  # a record of a catalogue, unless it repeats a specific page
            source = link.source
            is_specific = bool(source.numbers or source.query or len(source.words) > 1)
            is_view = self.is_copy and is_specific
        else:
            is_repeated = link.is_derived and (link.has_same_path or self.novelty is Novelty.DUPLICATE)
            is_view = self.is_copy or is_repeated
        return Yield.NONE if is_view else Yield.STRONG

    def get_referrer_yield(self) -> Yield:
        """The yield that the referrer earns by having linked to this page."""
        link, target = self.link, self.link.target
        if self.content.is_generated_file:
            return Yield.NONE if target.query or target.is_dated or link.is_derived else Yield.STRONG
        if self.content.file_type or self.novelty is Novelty.CONTENT:
            return Yield.STRONG
        if self.content.is_error or (link.is_derived and target.query):
            return Yield.NONE
        is_record = self.is_leaf and not target.is_dated
        if is_record and self.novelty > Novelty.DUPLICATE and not link.is_derived:
            return Yield.STRONG
        is_plain_record = is_record and not (target.query or self.is_copy)
        return Yield.WEAK if is_plain_record or self.novelty >= Novelty.TOKEN else Yield.NONE
