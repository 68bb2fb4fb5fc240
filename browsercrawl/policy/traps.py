"""Detects crawler traps: URL patterns that generate pages without end."""

import re
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b

from browsercrawl.policy.discovery_path import DiscoveryPath
from browsercrawl.settings.scope import TrapSettings
from browsercrawl.util import urls

_DIGITS = re.compile(r"\d+")
_NAME_OR_NUMBER = re.compile(r"([A-Z]?[a-z_-]*|[A-Z_-]*)\d{0,8}")
_WORD = re.compile(r"\w+")
_YEAR = re.compile(r"2\d{3}")  # a fast filter before the slower _CALENDAR_YEAR
_CALENDAR_YEAR = re.compile(
    r"[/=](2\d{3})-(?:0[1-9]|1[0-2])(?!\d)"
    r"|[?&][\w%-]{0,40}(?:year|yr|date|month|day)(?:%5D|\])?=(2\d{3})"
    r"|/(?:calend[ae]r|calendario|kalender|agenda|events?)/(?:[a-z]+/)?(2\d{3})/(?:0?[1-9]|1[0-2])(?!\d)",
    re.I,
)
_MAX_PATTERN_SEGMENTS = 32  # bounds the search for repetitions in a very long path


def detect_trap(discovery_path: DiscoveryPath, limits: TrapSettings, current_year: int) -> str | None:
    """Returns the reason if `discovery_path` exceeds one of `limits`."""
    if len(discovery_path.url) > limits.url_length:
        return f"trap: the URL is longer than {limits.url_length} characters (traps.url_length)"
    if discovery_path.redirect_count > limits.redirects:
        return f"trap: more than {limits.redirects} redirects in a row (traps.redirects)"
    parts = urls.split_url(discovery_path.url)
    path = parts.path + parts.fragment.partition("?")[0]
    if path.count("/") > limits.path_depth:
        return f"trap: the path is more than {limits.path_depth} deep (traps.path_depth)"
    if _has_path_loop(path, limits.repetitions):
        return "trap: the path repeats itself (traps.repetitions)"
    if parts.query and _has_query_loop(parts.query, limits.repetitions):
        return "trap: the query repeats itself (traps.repetitions)"
    if _is_calendar_trap(discovery_path, current_year + limits.years_ahead):
        return f"trap: a calendar more than {limits.years_ahead} years ahead (traps.years_ahead)"
    return None


def _has_path_loop(path: str, limit: int) -> bool:
    if path.count("/") <= limit + 1:
        return False
    # Numbers repeat in legitimate paths: map tiles, dates, /000/000/000/001/.
    segments = [segment for segment in get_directory_segments(path) if not segment.isdigit()]
    duplicate_count = len(segments) - len(set(segments))
    # Several broken relative links can alternate, so repeated segments need not be consecutive.
    return duplicate_count > 2 * limit or (duplicate_count >= limit and count_repetitions(segments) > limit)


def _has_query_loop(query: str, limit: int) -> bool:
    if "%" + "25" * (limit + 1) in query:  # repeatedly nested URLs, as login links produce
        return True
    return query.count("&") >= limit and max(Counter(query[1:].split("&")).values()) > limit


def get_directory_segments(path: str) -> list[str]:
    return path.split("/")[1:-1]


def count_repetitions(segments: list[str]) -> int:
    """The largest number of consecutive occurrences of any sequence of `segments`."""
    max_count = 1
    for pattern_length in range(1, min(len(segments) // 2, _MAX_PATTERN_SEGMENTS) + 1):
        streak = 0
        for segment, previous_segment in zip(segments[pattern_length:], segments, strict=False):
            streak = streak + 1 if segment == previous_segment else 0
            max_count = max(max_count, 1 + streak // pattern_length)
    return max_count


def _is_calendar_trap(discovery_path: DiscoveryPath, max_year: int) -> bool:
    match = _YEAR.search(discovery_path.url) and _CALENDAR_YEAR.search(discovery_path.url)
    if not match or discovery_path.via is None or int(match[1] or match[2] or match[3]) <= max_year:
        return False
    return _DIGITS.sub("", discovery_path.url) == _DIGITS.sub("", discovery_path.via)


def strip_query_tokens(url: str) -> str:
    """Remove the query values that look generated: timestamps, nonces and session keys."""
    base_url, _, query = url.partition("?")
    if not query:
        return url
    pairs = (pair.rpartition("=") for pair in query.split("&"))
    return f"{base_url}?" + "&".join(
        name + equals + ("" if _is_token(value) else value) for name, equals, value in pairs
    )


def _is_token(value: str) -> bool:
    return len(value) >= 8 and not _NAME_OR_NUMBER.fullmatch(value)


def compute_content_fingerprint(url: str, text: str, links: Iterable[str]) -> str:
    """A hash that is equal for copies of a page that differ only in their tokens."""
    words = " ".join(word for word in _WORD.findall(text) if word.isalpha())  # a page may show its token
    lines = [strip_query_tokens(url), words, *sorted({strip_query_tokens(link) for link in links})]
    return blake2b("\n".join(lines).encode(errors="replace"), digest_size=16).hexdigest()
