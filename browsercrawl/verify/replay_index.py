"""Cached archive lookups for replay, with recovery from damaged records and a wrong index."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.stores import CrawlDirectoryStore, WarcStore
from browsercrawl.warc.cdxj import CdxjEntry, format_timestamp, make_surt_key
from browsercrawl.warc.records import DamagedArchiveError, WarcRecord, WarcSource
from browsercrawl.warc.streams import CHUNK_SIZE

_GZIP_START, _PLAIN_START = b"\x1f\x8b\x08", b"WARC/1."
_NEARBY_ENTRY_COUNT = 100
_CACHE_SIZE = 4096

EndpointCaptures = dict[tuple[str, str], list[CdxjEntry]]
"""By method and URL, oldest first."""


def iter_readable_records(source: WarcSource, on_damage: Callable[[int, str], None]) -> Iterator[WarcRecord]:
    """Skips each unreadable record, and calls `on_damage` with its offset and an error message."""
    offset: int | None = 0
    while offset is not None:
        try:
            for record in source.iter_records(offset):
                offset = record.offset
                record.verify_checksum()
                _ = record.date  # raises if WARC-Date is invalid
                yield record
                offset += record.length
            return
        except DamagedArchiveError as error:
            on_damage(offset, str(error))
            offset = _find_next_record(source, offset + 1)


def _find_next_record(source: WarcSource, offset: int) -> int | None:
    magic = _GZIP_START if source.name.endswith(".gz") else _PLAIN_START
    with suppress(DamagedArchiveError):  # the file was deleted
        while len(data := source.read(offset, CHUNK_SIZE)) >= len(magic):
            position = data.find(magic)
            while position >= 0:
                with suppress(DamagedArchiveError):
                    return source.read_record(offset + position).offset
                position = data.find(magic, position + 1)
            offset += len(data) - len(magic) + 1
    return None


class RecoveredStore(WarcStore):
    """`store` with an index of its readable records. Passing the index `lines` avoids a second scan."""

    def __init__(self, store: WarcStore, lines: Iterable[bytes] | None = None) -> None:
        super().__init__(list(store.sources.values()))
        self._store, self.expects_originals = store, store.expects_originals
        if lines is not None:
            self._sorted_index = self._sort_into_temp_file(lines)

    def iter_records(self, source: WarcSource) -> Iterator[WarcRecord]:
        return iter_readable_records(source, lambda _offset, _message: None)

    def iter_page_lines(self) -> Iterator[bytes]:
        return self._store.iter_page_lines()


class ReplayIndex(Archive):
    """Caches lookups by endpoint, because replayed pages request the same few URLs many times."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.original_store: WarcStore = self.store
        """Uses the stored index, even after `rebuild_index_from_records`."""
        self.directory = self.store.directory if isinstance(self.store, CrawlDirectoryStore) else None
        self._get_cached_endpoint = lru_cache(_CACHE_SIZE)(self._read_endpoint_captures)

    @cached_property
    def holds_secrets(self) -> bool:
        return any(entry.holds_secret for entry in self.entries())

    def rebuild_index_from_records(self, lines: Iterable[bytes] | None = None) -> None:
        """Switch to a temporary index of the readable records, built from `lines` if they are given."""
        self.store = RecoveredStore(self.original_store, lines)
        self._history_cache.clear()
        self._get_cached_endpoint.cache_clear()

    def get_endpoint_captures(self, url: str) -> EndpointCaptures:
        """The captures of `url` with any query and any method."""
        return self._get_cached_endpoint(make_surt_key(url).partition("?")[0])

    def _read_endpoint_captures(self, key: str) -> EndpointCaptures:
        captures: EndpointCaptures = defaultdict(list)
        for entry in sorted(self._iter_endpoint_entries(key), key=lambda entry: entry.timestamp):
            captures[entry.method, entry.url].append(entry)
        return dict(captures)

    def _iter_endpoint_entries(self, key: str) -> Iterator[CdxjEntry]:
        yield from self.entries(f"{key} ")
        yield from self.entries(f"{key}?")

    def find_nearby_entries(self, method: str, url: str, time: datetime) -> list[CdxjEntry]:
        """The captures of `url` just before and after `time`, and the latest ones, which include patches."""
        entries = self.get_endpoint_captures(url).get((method, url), [])
        middle = bisect(entries, format_timestamp(time), key=lambda entry: entry.timestamp)
        later = entries[middle:]
        return (
            entries[max(middle - _NEARBY_ENTRY_COUNT, 0) : middle]
            + later[:_NEARBY_ENTRY_COUNT]
            + later[_NEARBY_ENTRY_COUNT:][-_NEARBY_ENTRY_COUNT:]
        )
