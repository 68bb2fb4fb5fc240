"""Resolves a document's references to absolute URLs, within fixed limits."""

import re
from collections.abc import Generator, Iterable, Iterator
from functools import lru_cache
from inspect import GEN_CLOSED, getgeneratorstate

from browsercrawl.util.urls import normalize_url, strip_fragment

MAX_DOCUMENT_BYTES = 32 << 20  # of HTML, CSS or a manifest; the rest is not read
MAX_REFERENCES = 200_000  # links, or embeds, in one document; two days of video in one-second segments
MAX_URL_CHARACTERS = 64 << 20  # in total, since each URL may repeat a very long base

# Most references differ only in their fragment, and a path resolves alike for all pages in a directory.
_CACHEABLE_REFERENCE = re.compile(
    r"(?P<path>(?:https?://)?[\w./][\w./%~=&?+-]{0,200}|)(?:#[^/!\s].*)?", re.ASCII
)
_MAX_CACHEABLE_BASE_LENGTH = 300
_normalize_cached = lru_cache(maxsize=20_000)(normalize_url)


def resolve_unique_urls(references: Iterable[str], base: str) -> list[str]:
    """The distinct http(s) URLs of `references`, in order."""
    return list(dict.fromkeys(filter(None, resolve_references(references, base))))


def resolve_references(references: Iterable[str], base: str) -> Iterator[str | None]:
    """Yields each reference's URL, or None if it is invalid. Stops at the limits."""
    character_count, base_directory = 0, re.split("[?#]", base, maxsplit=1)[0].rpartition("/")[0] + "/"
    for count, reference in enumerate(references):
        character_count += len(base) + len(reference)
        if count == MAX_REFERENCES or character_count > MAX_URL_CHARACTERS:
            break
        if match := len(base) <= _MAX_CACHEABLE_BASE_LENGTH and _CACHEABLE_REFERENCE.fullmatch(reference):
            yield _normalize_cached(match["path"], base_directory if match["path"] else base)
        else:
            yield normalize_url(reference, base)


def resolve_embed_urls(references: Iterable[str], base: str) -> list[str]:
    """Like `resolve_unique_urls`, but drops fragments, empty references and data URLs."""
    files = (strip_fragment(reference).strip() for reference in references if not _is_data_url(reference))
    return resolve_unique_urls(filter(None, files), base)


def is_exhausted(references: Generator[str]) -> bool:
    """Whether a `resolve_*` call consumed all of `references`, rather than stopping at a limit."""
    return getgeneratorstate(references) == GEN_CLOSED


def _is_data_url(reference: str) -> bool:
    return reference.startswith("data:")  # often most of a document, and slow to parse as a URL
