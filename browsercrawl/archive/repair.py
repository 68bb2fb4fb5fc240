"""Repairs a crawl's WARC files and index, and tracks lost records. The caller must hold the directory lock.

A rebuilt index no longer lists the records of truncated, damaged or deleted files. They are kept in
lost.jsonl until a crawl has queued their pages again.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from browsercrawl.archive.index import (
    make_index_lines,
    read_index_lines,
    read_journal_lines,
    read_valid_entries,
    remove_journals,
    search_sorted_lines,
    sort_unique_lines,
)
from browsercrawl.archive.pages import get_page_url, parse_pages, shorten_digest
from browsercrawl.archive.reader import Archive
from browsercrawl.archive.subresources import read_subresources
from browsercrawl.model import Outcome, PageResult
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import (
    atomic_write,
    commit_temp_file,
    fsync_directory,
    fsync_file,
    get_temp_path,
    open_temp_file,
    read_complete_lines,
    read_json_lines,
    wrap_write_errors,
)
from browsercrawl.util.dates import format_date, parse_date
from browsercrawl.warc.cdxj import CdxjEntry, make_surt_key
from browsercrawl.warc.records import (
    OPEN_SUFFIX,
    DamagedArchiveError,
    TruncatedRecordError,
    WarcRecord,
    WarcSource,
)
from browsercrawl.warc.streams import iter_chunks

_ResponseKey = tuple[str, str]  # a URL and a short digest


def repair_crawl(directory: CrawlDirectory) -> list[str]:
    """Remove incomplete records, close open files and complete the index. Returns a message per action.

    In a closed file, only the bytes after its last indexed record are read.
    """
    has_index = directory.index_file.exists() or directory.journal_directory.exists()
    known_lines = chain(read_complete_lines(directory.index_file), read_journal_lines(directory))
    return _Repairer(directory).run(known_lines, check_pages=not has_index)


def reindex_crawl(directory: CrawlDirectory) -> list[str]:
    """Like `repair_crawl`, but ignores the existing index and reads every WARC file."""
    return _Repairer(directory).run(iter(()), check_pages=True)


def rebuild_index(directory: CrawlDirectory, lines: Iterable[bytes], *, check_pages: bool = False) -> None:
    """Replace the index with the sorted `lines`, after adding the records that they lack to lost.jsonl."""
    with open_temp_file(directory.index_file, private=directory.is_private) as temp_file:
        temp_file.writelines(lines)
        temp_file.flush()
        record_losses(directory, get_temp_path(directory.index_file), check_pages=check_pages)
    commit_temp_file(directory.index_file)
    remove_journals(directory)


def replace_warcs(directory: CrawlDirectory, paths: list[Path]) -> None:
    """Replace each WARC file in `paths`, in order, with its temporary file.

    The index is deleted first, so that a kill leaves a missing index, which is readable, and not a wrong one.
    """
    names = {path.name for path in paths}
    with directory.index_file.open("rb") as old_index:
        directory.index_file.unlink()
        fsync_directory(directory.path)
        for path in paths:
            commit_temp_file(path)
        _Repairer(directory).run(
            line for line in old_index if CdxjEntry.parse(line).location.filename not in names
        )


class _Repairer:
    def __init__(self, directory: CrawlDirectory) -> None:
        self._directory = directory
        self._files = directory.list_warc_files()
        self._indexed_ends: dict[str, int] = {}
        self._messages: list[str] = []

    def run(self, known_lines: Iterator[bytes], *, check_pages: bool = False) -> list[str]:
        with wrap_write_errors(self._directory.path):
            for temp_file in self._directory.warc_directory.glob(get_temp_path(Path("*")).name):
                temp_file.unlink()  # left by a prune that was killed
            recovered_lines = (
                line
                for path in self._files
                for line in make_index_lines(self._recover_unindexed_records(path))
            )
            lines = chain(self._filter_valid_lines(known_lines), recovered_lines)
            rebuild_index(
                self._directory, sort_unique_lines(lines, self._directory.path), check_pages=check_pages
            )
            for path in self._files:
                self._close_warc(path)
        return self._messages

    def _filter_valid_lines(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        """Keep the lines of closed files only: an open file's journal can be ahead of it or behind it."""
        sizes = {path.name: path.stat().st_size for path in self._files}
        lost_count = 0
        for line in lines:
            with suppress(DamagedArchiveError):
                location = CdxjEntry.parse(line).location
                name, end = location.filename, location.offset + location.length
                if end <= sizes.get(name, 0):
                    self._indexed_ends[name] = max(self._indexed_ends.get(name, 0), end)
                    yield line
                elif name + OPEN_SUFFIX not in sizes:
                    lost_count += 1
        if lost_count:
            self._messages.append(f"removed {lost_count} index lines whose records are missing")

    def _recover_unindexed_records(self, path: Path) -> Iterator[WarcRecord]:
        end = self._indexed_ends.get(path.name, 0)
        for record in WarcSource.from_path(path).iter_valid_records(end):
            end = record.offset + record.length
            yield record
        trailing_bytes = path.stat().st_size - end
        if trailing_bytes and (path.suffix == OPEN_SUFFIX or _is_truncated_tail(path, end)):
            os.truncate(path, end)
            self._messages.append(f"removed {trailing_bytes} bytes of an incomplete record from {path.name}")
        elif trailing_bytes:  # valid records may follow, so the file is not truncated
            self._messages.append(f"{path.name} is damaged at byte {end}; what follows is not indexed")

    def _close_warc(self, path: Path) -> None:
        if not path.stat().st_size:
            path.unlink()
        elif path.suffix == OPEN_SUFFIX:
            with path.open("rb") as file:
                fsync_file(file.fileno())
            path.rename(path.with_suffix(""))
            fsync_directory(self._directory.warc_directory)
            self._messages.append(f"closed {path.stem}")


def _is_truncated_tail(path: Path, offset: int) -> bool:
    """Whether the bytes from `offset` are an incomplete record or zeros, and so contain no valid record."""
    try:
        WarcSource.from_path(path).read_record(offset).verify_checksum()
    except TruncatedRecordError:
        return True
    except DamagedArchiveError:
        with path.open("rb") as file:
            file.seek(offset + 1)  # one byte is too short to be recognized as the start of a record
            return not any(chunk.strip(b"\0") for chunk in iter_chunks(file))
    return False


@dataclass(frozen=True, order=True)
class LostRecord:
    """One line of lost.jsonl."""

    url: str  # for a screenshot or another rendition, the page's URL
    ts: str
    digest: str = ""  # unknown if the index was lost too
    is_revisit: bool = False

    @classmethod
    def from_entry(cls, entry: CdxjEntry) -> LostRecord:
        return cls(get_page_url(entry.url), format_date(entry.date), entry.digest, entry.is_revisit)


def get_losses_path(directory: CrawlDirectory) -> Path:
    return directory.path / "lost.jsonl"


def read_losses(directory: CrawlDirectory) -> set[LostRecord]:
    return set(read_json_lines(get_losses_path(directory), lambda values: LostRecord(**values)))


def clear_losses(directory: CrawlDirectory) -> None:
    """Call this once the lost pages are queued."""
    with wrap_write_errors(directory.path):
        get_losses_path(directory).unlink(missing_ok=True)


def record_losses(directory: CrawlDirectory, new_index_path: Path, *, check_pages: bool) -> None:
    """Add to lost.jsonl the records that are in the current index and not in `new_index_path`.

    Set `check_pages` if the current index is unreliable. pages.jsonl is then compared too.
    """
    with new_index_path.open("rb") as new_index:
        dropped_lines = _subtract_sorted(read_index_lines(directory), read_complete_lines(new_index_path))
        losses = set(_find_lost_records(dropped_lines, new_index))
        if check_pages:
            losses.update(_find_unindexed_pages(directory, new_index))
    if losses:
        losses |= read_losses(directory)
        with atomic_write(get_losses_path(directory), private=directory.is_private) as file:
            file.writelines(json.dumps(asdict(loss)).encode() + b"\n" for loss in sorted(losses))


def _subtract_sorted(lines: Iterator[bytes], other_lines: Iterator[bytes]) -> Iterator[bytes]:
    other_line: bytes | None = b""
    for line in lines:
        while other_line is not None and other_line < line:
            other_line = next(other_lines, None)
        if line != other_line:
            yield line


def _find_lost_records(dropped_lines: Iterator[bytes], new_index: BinaryIO) -> Iterator[LostRecord]:
    """A record that has only moved is not lost. Its new line has the same key and timestamp."""
    for line in dropped_lines:
        with suppress(DamagedArchiveError, ValueError):
            entry = CdxjEntry.parse(line)
            candidates = map(
                CdxjEntry.parse, search_sorted_lines(new_index, f"{entry.key} {entry.timestamp} ".encode())
            )
            if not any((other.url, other.digest) == (entry.url, entry.digest) for other in candidates):
                yield LostRecord.from_entry(entry)


def _find_unindexed_pages(directory: CrawlDirectory, new_index: BinaryIO) -> Iterator[LostRecord]:
    with suppress(DamagedArchiveError):  # a resume rewrites pages.jsonl
        for page in parse_pages(read_complete_lines(directory.pages_file)):
            if page.status and page.outcome in (Outcome.COMPLETE, Outcome.PARTIAL):
                record_urls = [page.url, *([f"urn:pageinfo:{page.url}"] if page.text or page.dom else [])]
                if not all(
                    any(search_sorted_lines(new_index, f"{make_surt_key(url)} ".encode()))
                    for url in record_urls
                ):
                    yield LostRecord(page.url, page.ts)


def find_lost_pages(directory: CrawlDirectory, pages: Iterable[PageResult]) -> Iterator[PageResult]:
    """Yield each page that lost one of its records and, for each lost subresource, one page that loads it."""
    visits, responses = _collect_losses(directory)
    if not visits:
        return
    archive = Archive(directory.path)
    for page in pages:
        subresources = read_subresources(archive, page.url) if responses else {}
        page_responses = {
            (url, digest) for url, subresource in subresources.items() for digest in subresource.digests
        }
        if _get_visit_key(page.url, page.ts) in visits or not page_responses.isdisjoint(responses):
            responses -= page_responses
            yield page


def find_truncated_entries(directory: CrawlDirectory) -> set[CdxjEntry]:
    """Return the entries whose records extend past the end of their file, or whose file is missing."""
    sizes = {WarcSource.from_path(path).name: path.stat().st_size for path in directory.list_warc_files()}

    def is_truncated(entry: CdxjEntry) -> bool:
        location = entry.location
        return location.offset + location.length > sizes.get(location.filename, 0)

    return set(filter(is_truncated, read_valid_entries(directory)))


def _collect_losses(directory: CrawlDirectory) -> tuple[set[tuple[str, datetime]], set[_ResponseKey]]:
    """Return the visits that lost a record, and the responses that have no remaining copy."""
    lost_entries = find_truncated_entries(directory)
    if not (losses := read_losses(directory) | set(map(LostRecord.from_entry, lost_entries))):
        return set(), set()
    payloads = {loss.digest for loss in losses if loss.digest and not loss.is_revisit}
    lost_entries.update(
        entry for entry in read_valid_entries(directory) if entry.is_revisit and entry.digest in payloads
    )
    losses.update(map(LostRecord.from_entry, lost_entries))
    responses = {(loss.url, shorten_digest(loss.digest)) for loss in losses}
    responses.difference_update(
        (entry.url, shorten_digest(entry.digest))
        for entry in read_valid_entries(directory)
        if entry not in lost_entries
    )
    return {_get_visit_key(loss.url, loss.ts) for loss in losses}, responses


def _get_visit_key(url: str, ts: str) -> tuple[str, datetime]:
    """A page's pages.jsonl line, response and renditions all have the same timestamp."""
    return make_surt_key(url), parse_date(ts)
