"""Uniform access to the records, index and pages of a crawl directory, a WACZ, or plain WARC files."""

import gzip
import os
import struct
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from browsercrawl.archive import index
from browsercrawl.archive.index import sort_unique_lines
from browsercrawl.errors import UsageError
from browsercrawl.storage.directory import CrawlDirectory, list_crawl_directories
from browsercrawl.storage.files import read_complete_lines
from browsercrawl.warc.arc import ARC_MAGIC
from browsercrawl.warc.records import OPEN_SUFFIX, DamagedArchiveError, WarcRecord, WarcSource
from browsercrawl.warc.streams import CHUNK_SIZE

WACZ_INDEX = "index.cdx.gz"

_OWN_MANIFEST_MARKER = b'"software": "browsercrawl '
_WARC_SUFFIXES = (".warc", ".warc.gz", ".arc", ".arc.gz")
_ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x5d\x2a\x4d\x18")  # a frame, and the dictionary before one
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError)
_WACZ_PAGES = ("pages/pages.jsonl", "pages/extraPages.jsonl")


class WarcStore:
    """WARC files without a usable index. The first lookup scans them and builds a temporary one."""

    expects_originals = False
    """Whether a revisit without its original is damage. Other tools keep originals in other files."""

    def __init__(self, sources: list[WarcSource]) -> None:
        self.sources = {source.name: source for source in sources}
        self._lock = threading.Lock()

    def get_source(self, name: str) -> WarcSource:
        if name not in self.sources:
            raise DamagedArchiveError(f"The index names {name}, which is missing.")
        return self.sources[name]

    def iter_records(self, source: WarcSource) -> Iterator[WarcRecord]:
        return source.iter_records()

    def iter_index_lines(self) -> Iterator[bytes]:
        """Yield the index lines, sorted."""
        position = 0
        while True:
            with self._lock:
                self._sorted_index.seek(position)
                lines, position = self._sorted_index.readlines(CHUNK_SIZE), self._sorted_index.tell()
            if not lines:
                return
            yield from lines

    def find_index_lines(self, prefix: bytes) -> list[bytes]:
        with self._lock:
            return list(index.search_sorted_lines(self._sorted_index, prefix))

    def iter_page_lines(self) -> Iterator[bytes]:
        return iter(())

    def _iter_unsorted_lines(self) -> Iterator[bytes]:
        return chain.from_iterable(
            index.make_index_lines(self.iter_records(source)) for source in self.sources.values()
        )

    @cached_property
    def _sorted_index(self) -> BinaryIO:
        return self._sort_into_temp_file(self._iter_unsorted_lines())

    def _sort_into_temp_file(self, lines: Iterable[bytes]) -> BinaryIO:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.writelines(sort_unique_lines(lines))
        return file


class CrawlDirectoryStore(WarcStore):
    """A crawl directory, which can be unfinished, running, or without its index."""

    expects_originals = True

    def __init__(self, directory: CrawlDirectory) -> None:
        files = directory.list_warc_files()
        super().__init__([WarcSource.from_path(path) for path in files])
        self.directory = directory
        self._open_names = {WarcSource.from_path(path).name for path in files if path.suffix == OPEN_SUFFIX}
        self._has_journals = directory.journal_directory.exists()
        self._has_index = self._has_journals or directory.index_file.exists()

    def get_source(self, name: str) -> WarcSource:
        return self.sources.get(name) or WarcSource.from_path(self.directory.warc_directory / Path(name).name)

    def iter_records(self, source: WarcSource) -> Iterator[WarcRecord]:
        return source.iter_valid_records() if source.name in self._open_names else source.iter_records()

    def iter_index_lines(self) -> Iterator[bytes]:
        return index.read_index_lines(self.directory) if self._has_index else super().iter_index_lines()

    def find_index_lines(self, prefix: bytes) -> list[bytes]:
        lines = super().find_index_lines(prefix) if self._has_journals or not self._has_index else []
        with suppress(FileNotFoundError), self.directory.index_file.open("rb") as file:
            lines += index.search_sorted_lines(file, prefix)
        return sorted(set(lines))

    def iter_page_lines(self) -> Iterator[bytes]:
        return read_complete_lines(self.directory.pages_file)

    def _iter_unsorted_lines(self) -> Iterator[bytes]:
        return index.read_journal_lines(self.directory) if self._has_index else super()._iter_unsorted_lines()


class CollectionStore(WarcStore):
    """A directory tree of WARC files. It can contain crawl directories, as a batch directory does."""

    def __init__(self, path: Path) -> None:
        files = sorted(file for file in path.rglob("*arc*") if file.name.endswith(_WARC_SUFFIXES))
        if not files:
            raise UsageError(f"{path} is not a crawl directory, and contains no WARC files.")
        super().__init__([WarcSource(file, str(file.relative_to(path))) for file in files])
        self._path = path
        self.expects_originals = bool(list_crawl_directories(path))

    def iter_page_lines(self) -> Iterator[bytes]:
        for crawl in list_crawl_directories(self._path):
            if not any(crawl.warc_directory.glob(f"*{OPEN_SUFFIX}")):  # this store does not read open files
                yield from read_complete_lines(crawl.pages_file)


class WaczStore(WarcStore):
    """A WACZ. Its index is used only if browsercrawl wrote it, because other tools omit some fields."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with zipfile.ZipFile(path) as package, path.open("rb") as file:
                warcs = [member for member in package.infolist() if member.filename.endswith(_WARC_SUFFIXES)]
                super().__init__([self._make_source(member, file) for member in warcs])
        except (zipfile.BadZipFile, struct.error, RuntimeError, UnicodeError) as error:
            raise DamagedArchiveError(f"{path} is a damaged WACZ: {error}.") from error
        if not warcs:
            raise UsageError(f"{path} is a ZIP file with no WARC in it.")
        self.expects_originals = self._is_own_package = self._has_own_manifest()

    def _has_own_manifest(self) -> bool:
        with (
            suppress(KeyError, *_ZIP_ERRORS),
            zipfile.ZipFile(self._path) as package,
            package.open("datapackage.json") as manifest,
        ):
            return _OWN_MANIFEST_MARKER in manifest.read(1024)
        return False

    def _make_source(self, member: zipfile.ZipInfo, file: BinaryIO) -> WarcSource:
        if member.compress_type != zipfile.ZIP_STORED:
            raise UsageError(
                f"{self._path} compresses its WARC files, which WACZ does not allow. "
                "Unzip it, and specify the directory."
            )
        name_size, extra_size = struct.unpack("<26xHH", os.pread(file.fileno(), 30, member.header_offset))
        start = member.header_offset + 30 + name_size + extra_size
        return WarcSource(self._path, member.filename.removeprefix("archive/"), start, member.file_size)

    def iter_page_lines(self) -> Iterator[bytes]:
        with zipfile.ZipFile(self._path) as package:
            for name in filter(package.namelist().__contains__, _WACZ_PAGES):
                try:
                    with package.open(name) as file:
                        yield from file
                except _ZIP_ERRORS as error:
                    raise DamagedArchiveError(f"{name} in {self._path} is damaged: {error}.") from error

    @cached_property
    def _sorted_index(self) -> BinaryIO:
        with suppress(KeyError, *_ZIP_ERRORS, gzip.BadGzipFile), zipfile.ZipFile(self._path) as package:
            if self._is_own_package:
                with package.open(f"indexes/{WACZ_INDEX}") as member, gzip.GzipFile(fileobj=member) as lines:
                    return self._sort_into_temp_file(lines)
        return super()._sorted_index


def open_store(path: Path) -> WarcStore:
    if CrawlDirectory(path).job_file.exists() or not path.exists():
        return CrawlDirectoryStore(CrawlDirectory.open_existing(path))
    if path.is_dir():
        return CollectionStore(path)
    with path.open("rb") as file:
        magic = file.read(len(ARC_MAGIC))
    if magic.startswith(b"PK"):
        return WaczStore(path)
    if magic.startswith((b"WARC/", ARC_MAGIC, b"\x1f\x8b")):
        return WarcStore([WarcSource(path, path.name)])
    if magic.startswith(_ZSTD_MAGICS):
        raise UsageError(f"{path} is compressed with zstd, which is not supported. Decompress it first.")
    raise UsageError(f"{path} is neither a WARC, an ARC nor a WACZ file. Specify one, or a crawl directory.")
