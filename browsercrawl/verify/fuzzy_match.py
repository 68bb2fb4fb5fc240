"""Fuzzy matching of URLs that differ only in timestamps, random values or redacted secrets."""

import glob
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from browsercrawl.util.redaction import REDACTION_MARKER

_SEPARATORS = re.compile(r"([/?&=;])")
_CACHE_BUSTER_NAME = re.compile(
    r"_+|_?(t|ts|time|timestamp|r|rnd|rand|random|cb|dc|nonce|callback|jsonp|(no_?)?cache(_?bust(er)?)?|bust)",
    re.I,
)
_VOLATILE_PATH_VALUE = re.compile(r"\d{10}|\d{13}|0\.\d{6,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_VOLATILE_QUERY_VALUE = re.compile(
    r".*(\d{10}|\.\d{6}|\d\d(:|%3A)\d\d(:|%3A)\d\d).*"  # contains a timestamp or a fraction
    r"|(?=.*\d)(?=.*[a-z])[\w-]{8,64}",  # is a token
    re.I,
)
_MAX_VALUE_LENGTH = 200
_REDACTED = REDACTION_MARKER.decode()


def diff_urls(requested_url: str, archived_url: str) -> list[tuple[str, str]] | None:
    """The pairs of differing values, or None if the URLs differ in origin or structure."""
    requested_parts, archived_parts = _SEPARATORS.split(requested_url), _SEPARATORS.split(archived_url)
    has_same_origin = requested_parts[:5] == archived_parts[:5]
    if not has_same_origin or requested_parts[1::2] != archived_parts[1::2]:
        return None
    return [
        (requested_part, archived_part)
        for requested_part, archived_part in zip(requested_parts, archived_parts, strict=True)
        if requested_part != archived_part
    ]


def is_fuzzy_match(requested_url: str, archived_url: str) -> bool:
    """Whether every differing value looks like a timestamp, a random value or a redacted secret."""
    if diff_urls(requested_url, archived_url) is None:
        # A secret may itself contain separators.
        return _REDACTED in archived_url and fnmatchcase(
            requested_url, glob.escape(archived_url).replace(_REDACTED, "*")
        )
    requested_parts, archived_parts = _SEPARATORS.split(requested_url), _SEPARATORS.split(archived_url)
    query_start = requested_parts.index("?") if "?" in requested_parts else len(requested_parts)
    for index, (requested_part, archived_part) in enumerate(
        zip(requested_parts, archived_parts, strict=True)
    ):
        if requested_part == archived_part or _REDACTED in archived_part:
            continue
        is_cache_buster = requested_parts[index - 1] == "=" and _CACHE_BUSTER_NAME.fullmatch(
            requested_parts[index - 2]
        )
        pattern = _VOLATILE_QUERY_VALUE if index > query_start else _VOLATILE_PATH_VALUE
        if not (
            is_cache_buster
            or all(pattern.fullmatch(value[:_MAX_VALUE_LENGTH]) for value in (requested_part, archived_part))
        ):
            return False
    return True


def find_closest_url(requested_url: str, candidates: Iterable[str]) -> str | None:
    """The first of the `candidates` with the fewest differing values."""
    return min(candidates, key=lambda url: len(diff_urls(requested_url, url) or requested_url), default=None)


def strip_query(url: str) -> str:
    return url.partition("?")[0]
