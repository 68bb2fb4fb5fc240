"""Capture counts and stored sizes by host and by media type, computed from the CDXJ index."""

from collections import defaultdict
from dataclasses import dataclass

from browsercrawl.archive.index import read_valid_entries
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.warc.cdxj import CdxjEntry

_MAX_ROWS = 12
_ARTIFACTS_LABEL = "screenshots, text and notes"
_REVISITS_LABEL = "revisit records (duplicates)"


@dataclass
class UsageRow:
    name: str = ""
    capture_count: int = 0
    stored_bytes: int = 0  # compressed size

    def add_entry(self, entry: CdxjEntry) -> None:
        self.capture_count += 1
        self.stored_bytes += entry.location.length


@dataclass
class ArchiveStats:
    hosts: list[UsageRow]
    types: list[UsageRow]
    capture_count: int
    warc_sizes: dict[str, int]  # each file's size up to its last capture; the files may be in a bucket


def read_archive_stats(directory: CrawlDirectory) -> ArchiveStats:
    hosts: defaultdict[str, UsageRow] = defaultdict(UsageRow)
    types: defaultdict[str, UsageRow] = defaultdict(UsageRow)
    warc_sizes: dict[str, int] = {}
    for entry in read_valid_entries(
        directory
    ):  # skips corrupt lines, so that the report can show fixity errors
        location = entry.location
        warc_sizes[location.filename] = max(
            warc_sizes.get(location.filename, 0), location.offset + location.length
        )
        if entry.url.startswith("urn:"):
            types[_ARTIFACTS_LABEL].add_entry(entry)
        else:
            hosts[entry.url.partition("://")[2].partition("/")[0]].add_entry(entry)
            types[_REVISITS_LABEL if entry.is_revisit else entry.mime].add_entry(entry)
    return ArchiveStats(
        _select_largest_rows(hosts),
        _select_largest_rows(types),
        sum(host.capture_count for host in hosts.values()),
        warc_sizes,
    )


def _select_largest_rows(rows_by_name: dict[str, UsageRow]) -> list[UsageRow]:
    rows = [UsageRow(name, row.capture_count, row.stored_bytes) for name, row in rows_by_name.items()]
    rows.sort(key=lambda row: -row.stored_bytes)
    if len(other_rows := rows[_MAX_ROWS:]) > 1:
        capture_count, size = (
            sum(row.capture_count for row in other_rows),
            sum(row.stored_bytes for row in other_rows),
        )
        rows[_MAX_ROWS:] = [UsageRow(f"{len(other_rows):,} more", capture_count, size)]
    return rows
