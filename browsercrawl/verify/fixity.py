"""The fixity check of an archive's records, index entries and revisits."""

import heapq
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, repeat
from pathlib import Path

from browsercrawl.archive.index import make_index_lines, sort_unique_lines
from browsercrawl.archive.pages import get_page_url
from browsercrawl.archive.reader import MissingOriginalError
from browsercrawl.archive.repair import find_truncated_entries
from browsercrawl.archive.stores import WaczStore
from browsercrawl.report.verification import Fixity
from browsercrawl.storage.directory import CrawlDirectory, StorageLocations
from browsercrawl.verify.digests import find_mismatched_digest, has_unsupported_digest
from browsercrawl.verify.replay_index import ReplayIndex, iter_readable_records
from browsercrawl.wacz.export import is_withheld_placeholder
from browsercrawl.warc.builder import GZIP_HEADER
from browsercrawl.warc.cdxj import CdxjEntry
from browsercrawl.warc.records import OPEN_SUFFIX, DamagedArchiveError, WarcRecord, WarcSource

MAX_REPORTED_ERRORS = 1000


class FixityCheck:
    """Also rebuilds `replay_index` from the records, unless it is a crawl directory's usable index."""

    def __init__(self, replay_index: ReplayIndex, trusted_roots: Sequence[Path] = ()) -> None:
        """With `trusted_roots`, a WACZ without a trusted signer and timestamp is an error."""
        self._trusted_roots = trusted_roots
        self.result = Fixity()
        self.is_index_valid = True
        self._replay_index = replay_index
        self._directory = replay_index.directory
        files = self._directory.list_warc_files() if self._directory else []
        self.open_file_names = {
            WarcSource.from_path(path).name for path in files if path.suffix == OPEN_SUFFIX
        }
        """The files that a killed crawl left open. Their last records may be truncated or unindexed."""
        self.withheld_urls: set[str] = set()
        """The URLs with records that the WACZ omits because they contain a secret."""
        self.external_revisit_count = 0
        """Revisits whose originals are in a file that was not given."""
        self.unchecked_count = 0
        """Records with a digest algorithm that is not supported."""
        self._damaged_records: dict[tuple[str, int], str] = {}
        self._is_index_unusable = bool(self.open_file_names)
        self._unindexed_records: set[tuple[str, str]] = set()

    def run(self) -> Fixity:
        replay_index = self._replay_index
        lines = chain.from_iterable(
            make_index_lines(self._check_records(source))
            for source in replay_index.original_store.sources.values()
        )
        if self._directory:
            self._compare_index(self._directory, sort_unique_lines(lines))
        else:
            replay_index.rebuild_index_from_records(lines)
            self.result.index_entries = sum(1 for _ in replay_index.store.iter_index_lines())
        for damage in self._damaged_records.values():
            self._report_damage(damage)
        if self._is_index_unusable:
            replay_index.rebuild_index_from_records()
        self._check_revisits()
        self._check_pages()
        self._check_package()
        return self.result

    def needs_resume(self) -> bool:
        """After `run`: whether a WARC file was truncated or deleted. Records that only moved do not count."""
        if not (self._directory and self.result.damaged):
            return False
        is_in_bucket = (locations := StorageLocations.load(self._directory)) and locations.bucket
        truncated_records = {
            (entry.url, entry.timestamp) for entry in find_truncated_entries(self._directory)
        }
        return bool(truncated_records - self._unindexed_records) and not is_in_bucket

    def _report_damage(self, damage: str) -> None:
        self.result.damaged += 1
        if len(self.result.damage) < MAX_REPORTED_ERRORS:
            self.result.damage.append(damage)

    def _check_records(self, source: WarcSource) -> Iterator[WarcRecord]:
        standard_header_count, altered_headers, last_offset = 0, [], 0
        for record in iter_readable_records(source, partial(self._add_unreadable_record, source)):
            self.result.records += 1
            self.unchecked_count += has_unsupported_digest(record)
            last_offset = record.offset
            try:
                if digest := find_mismatched_digest(record):
                    self._add_corrupt_record(
                        source, record.offset, record.url, f"its {digest} does not match"
                    )
                elif not self._directory and is_withheld_placeholder(record):
                    self.withheld_urls.add(get_page_url(record.url))
            except DamagedArchiveError as error:
                self._add_unreadable_record(source, record.offset, str(error))
            # No checksum covers a gzip header, but this crawler always writes the same one.
            header = source.read(record.offset, len(GZIP_HEADER))
            standard_header_count += header == GZIP_HEADER
            if sum(map(operator.ne, GZIP_HEADER, header, strict=False)) == 1:
                altered_headers.append((record.offset, record.url))
            yield record
        for offset, url in altered_headers if standard_header_count >= len(altered_headers) else ():
            self._add_corrupt_record(source, offset, url, "its gzip header was changed")
        if source.name in self.open_file_names:
            for file_name, offset in list(self._damaged_records):
                if file_name == source.name and offset >= last_offset:
                    del self._damaged_records[file_name, offset]

    def _add_unreadable_record(self, source: WarcSource, offset: int, damage: str) -> None:
        self._damaged_records[source.name, offset] = damage

    def _add_corrupt_record(self, source: WarcSource, offset: int, url: str, cause: str) -> None:
        url_suffix = f" It is the record of {url}" if url else ""
        self._damaged_records[source.name, offset] = (
            f"{source.name} is damaged at byte {offset}: {cause}.{url_suffix}"
        )

    def _compare_index(self, directory: CrawlDirectory, actual_lines: Iterator[bytes]) -> None:
        has_index = directory.index_file.exists() or directory.journal_directory.exists()
        if not has_index:
            self._report_index_error(f"{directory.index_file.name} is missing.")
        listed = sort_unique_lines(self._iter_stored_index_lines()) if has_index else iter(())
        mismatches: dict[bytes, bool] = {}  # True for a line that only the stored index has
        for line, is_listed, is_actual in _outer_join_sorted(listed, actual_lines):
            self.result.index_entries += is_listed
            if is_listed != is_actual and has_index:
                mismatches[line] = is_listed
        for line in [line for line, is_listed in mismatches.items() if not is_listed]:
            # An earlier release wrote the same line with no request digest.
            legacy_line = replace(CdxjEntry.parse(line), request_digest="").serialize()
            if mismatches.get(legacy_line):
                del mismatches[line], mismatches[legacy_line]
        for line, is_listed in mismatches.items():
            self._report_index_mismatch(line, is_listed)

    def _iter_stored_index_lines(self) -> Iterator[bytes]:
        previous, is_sorted = b"", True
        for line in self._replay_index.original_store.iter_index_lines():
            is_sorted, previous = is_sorted and previous <= line, line
            yield line
        if not is_sorted:
            self._is_index_unusable = True
            self._report_index_error("The index is out of order.")

    def _report_index_mismatch(self, line: bytes, is_listed: bool) -> None:
        try:
            entry = CdxjEntry.parse(line)
        except DamagedArchiveError:
            self._is_index_unusable = True
            self._report_index_error(f"The index has a damaged line, {line[:60]!r}.")
            return
        location = entry.location.filename, entry.location.offset
        description = f"{entry.url} at byte {location[1]} of {location[0]}"
        if location in self._damaged_records:
            if entry.url not in self._damaged_records[location]:
                self._damaged_records[location] += f" It is the record of {entry.url}"
        elif location[0] in self.open_file_names:
            return
        elif is_listed:
            self._is_index_unusable = True
            self._report_index_error(f"The index lists {description}, but there is no such record.")
        else:
            self._unindexed_records.add((entry.url, entry.timestamp))
            self._report_index_error(f"The index lacks the record of {description}.")

    def _report_index_error(self, damage: str) -> None:
        self.is_index_valid = False
        self._report_damage(damage)

    def _check_revisits(self) -> None:
        replay_index, checked = self._replay_index, set[tuple[WarcSource, int]]()
        own_sources = set(replay_index.original_store.sources.values())
        for entry in filter(lambda entry: entry.is_revisit, replay_index.entries()):
            self.result.revisits += 1
            if (entry.location.filename, entry.location.offset) in self._damaged_records:
                continue
            try:
                original = replay_index.find_original(replay_index.read_record(entry))
                if original.source not in own_sources and (original.source, original.offset) not in checked:
                    checked.add((original.source, original.offset))
                    if find_mismatched_digest(original):
                        self._report_damage(
                            f"The original of {entry.url}, in {original.source.path}, is damaged."
                        )
            except DamagedArchiveError as error:
                if (
                    isinstance(error, MissingOriginalError)
                    and not replay_index.original_store.expects_originals
                ):
                    self.external_revisit_count += 1
                else:
                    self._report_damage(str(error))

    def _check_pages(self) -> None:
        try:
            if not self.result.records:
                self._report_damage(f"{self._replay_index.path} contains no WARC records.")
            page_count = sum(1 for _ in self._replay_index.pages())
            if (
                self._directory
                and not page_count
                and not self.open_file_names
                and any(self._replay_index.entries("urn:pageinfo:"))
            ):
                self._report_damage(
                    f"{self._directory.pages_file.name} is missing or empty. "
                    "`browsercrawl resume` regenerates it."
                )
        except DamagedArchiveError as error:
            self._report_damage(str(error))

    def _check_package(self) -> None:
        is_package = isinstance(self._replay_index.original_store, WaczStore)
        path = self._replay_index.path if is_package else self._directory and self._directory.wacz_file
        signature = None
        if path and path.exists():
            from browsercrawl.verify.wacz_check import check_package  # cryptography is slow to import
            from browsercrawl.wacz.trust import TrustStore

            signature = check_package(path, self._report_damage, TrustStore(self._trusted_roots))
        if signature:
            self.result.signature, self.result.signature_details = signature.format_summary(), signature
        if self._trusted_roots and not (signature and signature.is_trusted):
            self._report_damage(
                "--trusted-roots requires a WACZ with a trusted signer and a trusted timestamp."
            )


def _outer_join_sorted(left: Iterable[bytes], right: Iterable[bytes]) -> Iterator[tuple[bytes, bool, bool]]:
    """Yields each distinct line, with whether it is in `left` and whether it is in `right`."""
    tagged = heapq.merge(zip(left, repeat(0)), zip(right, repeat(1)))
    for line, group in groupby(tagged, key=lambda pair: pair[0]):
        sides = {side for _, side in group}
        yield line, 0 in sides, 1 in sides
