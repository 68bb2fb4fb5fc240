"""Classifies a link, from its URL and its referrer's, into the patterns that can be crawler traps."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote, unquote

from browsercrawl.policy.url_patterns import get_url_pattern
from browsercrawl.util import urls

DEEP_HOPS = 20
_MAX_NAME_LENGTH = 300

TOKEN = re.compile(
    r"(?<![A-Za-z\d])(?:[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}|\d{14,}"
    r"|(?=[\w-]{0,15}[a-z][A-Z])(?=[\w-]{0,31}(?:\d[A-Za-z]|[A-Z]{2}))[\w-]{16,}|[A-Za-z]{24,}"
    r"|(?=\d*[a-fA-F])(?=[a-fA-F]*\d)[\da-fA-F]{8,}|(?=[A-Za-z]*\d+[A-Za-z])[A-Za-z\d]{10,})(?![A-Za-z\d])",
    re.ASCII,
)
"""A generated value, such as a session ID, a nonce or a UUID."""
MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_NUMBER = re.compile(rf"(?:(?<=[=/])-)?\d+|(?<![a-z]){MONTH_NAME}(?![a-z])", re.I)
_DATE = re.compile(
    rf"(?<!\d)[12]\d{{3}}[-/._](?:w?\d\d?(?!\d)|{MONTH_NAME})|(?:(?<!\d)\d\d?|{MONTH_NAME})[-/._][12]\d{{3}}(?!\d)"
    r"|(?<!\d)(?:(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-3]\d)?|1\d{9}(?:\d{3})?)(?!\d)"
    r"|[?&](?:y|[\w\[]{0,40}(?:year|yr|date|month|week|day)\]?)=-?\d|=(?:19|20)\d\d&\w+=\d\d?(?!\d)",
    re.I,
)
_PART = re.compile(r"[^\W_]+")
_EXTENSION = re.compile(r"\.[a-z]{2,5}$")
_INDEX_WORDS = frozenset({"index", "default", "htm", "html", "php", "asp", "aspx"})


class PatternType(StrEnum):
    SERIES = "series"  # only numbers or dates change: calendars, counters, pagination
    SESSION = "session"  # a URL that was already fetched with another token
    COMBINATION = "combination"  # facets and sort orders, in the query or in the path
    VIEW = "view"  # another view of the referrer: print views, reply forms
    DEEP = "deep"  # any other link that is more than `DEEP_HOPS` from a seed


class TrapPattern(NamedTuple):
    type: PatternType
    name: str  # shown to users, and matched by `traps.keep_patterns`


class UrlShape:
    """The parts of a URL that link classification compares. A hash route counts as part of the path."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.origin = urls.split_url(url).origin
        self.target = unquote(url[len(self.origin) :])
        self.stripped_target, self.token_count = TOKEN.subn("*", self.target)
        self.path, _, self.query = self.stripped_target.partition("?")
        self.pairs = sorted(pair.partition("=")[::2] for pair in self.query.split("&") if pair)
        self.segments = self.path.strip("/").split("/")
        self.series = _NUMBER.sub("*", _format_target(self.path, self.pairs))
        parts = frozenset(_PART.findall(self.stripped_target))
        self.numbers = frozenset(filter(str.isdecimal, parts))
        self.words = parts - self.numbers

    @cached_property
    def is_dated(self) -> bool:
        return _DATE.search(self.stripped_target) is not None

    @cached_property
    def identity(self) -> frozenset[str]:
        """The words and numbers that a URL must repeat to refer to this page."""
        return self.numbers.union(_PART.findall(_EXTENSION.sub("", self.segments[-1])))

    def is_combination_of(self, other: UrlShape) -> bool:
        """Whether this URL adds a facet to `other`, or changes one."""
        if self.origin != other.origin or self.segments[0] != other.segments[0] or self.is_dated:
            return False
        if self.query:
            names, other_names = dict(self.pairs).keys(), dict(other.pairs).keys()
            is_counter = self.series == other.series and len(names) < 2
            is_related = self.path == other.path and (names >= other_names or names <= other_names)
            return is_related and bool(other.query) and not is_counter
        return (
            len(self.segments) >= len(other.segments) > 1
            and any(len(word) > 1 for word in self.words - other.words)
            and len(other.words - self.words) <= (not _EXTENSION.search(self.path))
        )

    def leads_to_combination(self, target: UrlShape) -> bool:
        """Whether a link to `target` offers a facet, rather than the next page or the way back."""
        is_next_page = target.series == self.series and len(self.pairs) < 3
        return not is_next_page and len(target.words) >= len(self.words) and target.is_combination_of(self)

    def is_sibling_of(self, other: UrlShape) -> bool:
        """Whether both are pages of one listing or calendar, such as a month and one of its days."""
        if self.is_dated and other.is_dated:
            return len(other.words - self.words) < 2
        return self.series == other.series or other.is_combination_of(self)


get_url_shape = lru_cache(maxsize=1024)(UrlShape)


def _format_target(path: str, pairs: list[tuple[str, str]]) -> str:
    return f"{path}?{'&'.join(f'{name}={value}' for name, value in pairs)}" if pairs else path


@dataclass(frozen=True)
class LinkShape:
    """A link from `source` to `target`, which is `hops` links from a seed."""

    source: UrlShape
    target: UrlShape
    hops: int

    @property
    def has_same_path(self) -> bool:
        return self.source.path == self.target.path

    @property
    def adds_number(self) -> bool:
        return not self.target.numbers <= self.source.numbers

    @cached_property
    def is_derived(self) -> bool:
        """Whether the target's URL refers to the source page."""
        identity = self.source.identity
        return self.has_same_path or (bool(identity) and identity <= self.target.words | self.target.numbers)

    @cached_property
    def series_pattern(self) -> TrapPattern:
        return self._make_pattern(PatternType.SERIES, self.target.series)

    @cached_property
    def patterns(self) -> list[TrapPattern]:
        source, target = self.source, self.target
        patterns = []
        is_same_series = source.series == target.series
        if is_same_series or (target.is_dated and source.is_dated):
            patterns.append(self.series_pattern)
        elif self.hops > DEEP_HOPS:
            patterns.append(
                self._make_pattern(PatternType.DEEP, get_url_pattern(target.url).removeprefix(target.origin))
            )
        if source.token_count and target.token_count:
            patterns.append(self._make_pattern(PatternType.SESSION, _mask_around_token(target)))
        if target.is_combination_of(source):
            shape = f"{_NUMBER.sub('*', target.path)}?**" if target.query else f"/{target.segments[0]}/**"
            patterns.append(self._make_pattern(PatternType.COMBINATION, shape))
        is_variable = self.is_derived or target.numbers
        if is_variable and not is_same_series and target.words - source.words - _INDEX_WORDS:
            patterns.append(self._make_pattern(PatternType.VIEW, self._mask_source_parts()))
        return patterns

    def _mask_source_parts(self) -> str:
        """The target, without its numbers and without what it repeats of the source."""

        def mask_value(value: str) -> str:
            words = {part for part in _PART.findall(value) if not part.isdecimal()}
            return "*" if value and words <= self.source.words else value

        first, *others = self.target.path[1:].split("/")
        is_route = first.isalpha() or _EXTENSION.search(first)
        path = "/".join(["", first if is_route else mask_value(first), *map(mask_value, others)])
        pairs = [(name, mask_value(value)) for name, value in self.target.pairs]
        return _NUMBER.sub("*", _format_target(path, pairs))

    def _make_pattern(self, pattern_type: PatternType, shape: str) -> TrapPattern:
        name = self.target.origin + quote(shape, safe=punctuation)  # it is printed and pasted into a shell
        return TrapPattern(pattern_type, name[:_MAX_NAME_LENGTH])


def _mask_around_token(shape: UrlShape) -> str:
    """Keeps only the parameter or the path segment that holds the token."""
    for name, value in shape.pairs:
        if "*" in value:
            return f"/**?{name}=*"
    segment = next((segment for segment in shape.segments if "*" in segment), "*")
    if ";" in segment:
        return f"/**;{segment.partition(';')[2]}"
    return f"/{segment}/**" if segment == shape.segments[0] else f"/{shape.segments[0]}/**/{segment}"
