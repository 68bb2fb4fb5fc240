"""Filters and lists an archive's captures by URL, media type, status and date."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from browsercrawl.archive.reader import Archive
from browsercrawl.errors import UsageError
from browsercrawl.util.dates import format_date, parse_period
from browsercrawl.warc.cdxj import CdxjEntry, format_timestamp
from browsercrawl.warc.records import DamagedArchiveError


class UrlPatterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        from browsercrawl.settings.base import compile_regex  # pydantic is slow to import

        try:
            self._patterns = [compile_regex(pattern) for pattern in patterns]
        except ValueError as error:
            raise UsageError(f"{error}.") from None

    def matches_url(self, url: str) -> bool:
        """Whether any pattern matches part of `url`, as sent or percent-decoded."""
        return any(
            pattern.search(url_variant) for url_variant in {url, unquote(url)} for pattern in self._patterns
        )


class CaptureRow(NamedTuple):
    """The field names are the columns of `ls --csv` and the keys of `ls --json`."""

    url: str
    date: str
    status: int | None
    type: str
    method: str
    revisit: bool
    truncated: bool
    digest: str
    filename: str
    offset: int
    length: int


class CaptureFilter:
    """Takes its arguments as unparsed command-line values."""

    def __init__(
        self,
        url: str | None,
        types: Iterable[str],
        statuses: Iterable[str],
        from_date: str | None,
        to_date: str | None,
        *,
        include_urns: bool,
    ) -> None:
        self._url = UrlPatterns([url]) if url else None
        self._types = [pattern.rstrip("*") for pattern in _split_option_values(types)]
        self._statuses = tuple(map(_parse_status_prefix, _split_option_values(statuses)))
        self._start = format_timestamp(parse_period(from_date).start) if from_date else "0"
        self._end = format_timestamp(parse_period(to_date).end) if to_date else "9999"
        self._include_urns = include_urns or "urn:" in (url or "")

    def matches_entry(self, entry: CdxjEntry) -> bool:
        return (
            self._start <= entry.timestamp < self._end
            and (self._include_urns or not entry.url.startswith("urn:"))
            and (not self._statuses or str(entry.status).startswith(self._statuses))
            and (self._url is None or self._url.matches_url(entry.url))
        )

    def matches_media_type(self, media_type: str) -> bool:
        return not self._types or any(pattern in media_type for pattern in self._types)


def list_captures(archive: Archive, capture_filter: CaptureFilter) -> Iterator[CaptureRow]:
    for entry in filter(capture_filter.matches_entry, archive.entries()):
        media_type = _get_media_type(archive, entry)
        if capture_filter.matches_media_type(media_type):
            location = entry.location
            yield CaptureRow(
                url=entry.url,
                date=format_date(entry.date),
                status=entry.status,
                type=media_type,
                method=entry.method,
                revisit=entry.is_revisit,
                truncated=entry.truncated,
                digest=entry.digest,
                filename=location.filename,
                offset=location.offset,
                length=location.length,
            )


def _get_media_type(archive: Archive, entry: CdxjEntry) -> str:
    if entry.is_revisit:
        with suppress(DamagedArchiveError):
            return archive.capture(entry).media_type
    return entry.mime


def _split_option_values(options: Iterable[str]) -> list[str]:
    return [item for option in options for item in option.lower().replace(",", " ").split()]


def _parse_status_prefix(text: str) -> str:
    if not re.fullmatch(r"\d(\d\d|\dx|xx)", text):
        raise UsageError(f"{text!r} is not a status. Use a code such as 404, or a class such as 5xx.")
    return text.rstrip("x")
