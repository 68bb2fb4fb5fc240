"""Builds, sorts and searches index.cdxj.

While a WARC file is open, its index lines are appended to a journal. The journals are merged at the end.
"""

import heapq
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO

from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, read_complete_lines
from browsercrawl.warc.cdxj import CAPTURE_TYPES, CdxjEntry
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import DamagedArchiveError, ReiterablePayload, WarcRecord

SORT_RUN_BYTES = 16 << 20


def sort_unique_lines(lines: Iterable[bytes], temp_directory: Path | None = None) -> Iterator[bytes]:
    """Yield the distinct lines in byte order, with an external merge sort in `temp_directory`."""
    with ExitStack() as stack:
        runs: list[Iterable[bytes]] = []
        run, size = [], 0
        for line in lines:
            run.append(line)
            size += len(line)
            if size >= SORT_RUN_BYTES:
                file = stack.enter_context(tempfile.TemporaryFile(dir=temp_directory))
                file.writelines(sorted(run))
                file.seek(0)
                runs.append(file)
                run, size = [], 0
        yield from merge_unique_lines(sorted(run), *runs)


def merge_unique_lines(*runs: Iterable[bytes]) -> Iterator[bytes]:
    return (line for line, _ in groupby(heapq.merge(*runs)))


def get_journal_path(directory: CrawlDirectory, warc_name: str) -> Path:
    return directory.journal_directory / f"{warc_name}.cdxj"


def read_journal_lines(directory: CrawlDirectory) -> Iterator[bytes]:
    return chain.from_iterable(map(read_complete_lines, sorted(directory.journal_directory.glob("*.cdxj"))))


def read_valid_entries(directory: CrawlDirectory) -> Iterator[CdxjEntry]:
    """Yield the entries of the index and its journals, unsorted, skipping damaged lines."""
    for line in chain(read_complete_lines(directory.index_file), read_journal_lines(directory)):
        with suppress(DamagedArchiveError):
            yield CdxjEntry.parse(line)


def read_index_lines(directory: CrawlDirectory) -> Iterator[bytes]:
    """Yield the lines of the index and its journals, sorted."""
    return merge_unique_lines(
        read_complete_lines(directory.index_file), sort_unique_lines(read_journal_lines(directory))
    )


def write_index(directory: CrawlDirectory, lines: Iterable[bytes]) -> None:
    """Replace the index with the sorted `lines`, and delete the journals."""
    with atomic_write(directory.index_file, private=directory.is_private) as file:
        file.writelines(lines)
    remove_journals(directory)


def remove_journals(directory: CrawlDirectory) -> None:
    for journal in directory.journal_directory.glob("*.cdxj"):
        journal.unlink()
    with suppress(FileNotFoundError):
        directory.journal_directory.rmdir()


def merge_journals(directory: CrawlDirectory) -> None:
    journal_lines = sort_unique_lines(read_journal_lines(directory), directory.path)
    write_index(directory, merge_unique_lines(read_complete_lines(directory.index_file), journal_lines))


def search_sorted_lines(index: BinaryIO, prefix: bytes) -> Iterator[bytes]:
    """Yield the lines of a sorted file that start with `prefix`, using binary search."""
    low, high = 0, index.seek(0, os.SEEK_END)
    while high - low > 4096:
        middle = (low + high) // 2
        index.seek(middle)
        index.readline()
        line = index.readline()
        low, high = (middle, high) if line and line < prefix else (low, middle)
    index.seek(low)
    if low:
        index.readline()
    for line in index:
        if line.startswith(prefix):
            yield line
        elif line > prefix:
            return


def pair_with_requests(records: Iterable[WarcRecord]) -> Iterator[tuple[WarcRecord, WarcRecord | None]]:
    """Yield each capture record with its request record, which tools write directly before or after it."""
    capture = request = None
    for record in records:
        if record.type == "request":
            if capture and _is_same_exchange(capture, record):
                yield capture, record
                capture = None
            else:
                request = record
        elif record.type in CAPTURE_TYPES:
            if capture:
                yield capture, None
            capture = record
            if request and _is_same_exchange(record, request):
                yield record, request
                capture = None
            request = None
    if capture:
        yield capture, None


def _is_same_exchange(capture: WarcRecord, request: WarcRecord) -> bool:
    concurrent_ids = request.warc_headers.get_joined("warc-concurrent-to")
    return capture.url == request.url and (
        not concurrent_ids
        or capture.id in concurrent_ids
        or request.id in capture.warc_headers.get_joined("warc-concurrent-to")
    )


def make_index_entry(capture: WarcRecord, request: WarcRecord | None) -> CdxjEntry:
    body = ReiterablePayload(request) if request and request.payload_size else ()
    return CdxjEntry.from_headers(
        capture.warc_headers,
        capture.http_headers,
        capture.location,
        request.http_headers if request else HeaderBlock(b""),
        body,
    )


def make_index_lines(records: Iterable[WarcRecord]) -> Iterator[bytes]:
    return (
        make_index_entry(capture, request).serialize() for capture, request in pair_with_requests(records)
    )
