"""Output to a directory shared by several workers, which read each other's journals to deduplicate."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from browsercrawl.archive.writer import ArchiveWriter, SharedOutput
from browsercrawl.crawl.output import LocalOutput
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import fsync_file
from browsercrawl.warc.records import OPEN_SUFFIX

_POLL_INTERVAL = 1.0


class SharedDirectoryOutput(LocalOutput):
    def __init__(self, directory: CrawlDirectory) -> None:
        super().__init__(directory, SharedOutput(directory))
        self._bytes_read: dict[Path, int] = {}

    async def run_sync_loop(self, archive: ArchiveWriter, frontier: AsyncFrontier) -> NoReturn:
        while True:
            await archive.load_dedup_entries(self._iter_new_index_lines())
            while len(await frontier.list_workers()) < 2:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_INTERVAL)
            await asyncio.sleep(_POLL_INTERVAL)

    def _iter_new_index_lines(self) -> Iterator[bytes]:
        for journal in self.directory.journal_directory.glob("*.cdxj"):
            offset = self._bytes_read.get(journal, 0)
            with suppress(FileNotFoundError), journal.open("rb") as file:
                file.seek(offset)
                if lines := [line for line in file if line.endswith(b"\n")]:
                    _fsync_warc(self.directory.warc_directory / (journal.stem + OPEN_SUFFIX))
                    self._bytes_read[journal] = offset + sum(map(len, lines))
                    yield from lines


def _fsync_warc(open_warc: Path) -> None:
    """A record must be durable before a revisit record refers to it. Closed files already are."""
    with suppress(FileNotFoundError), open_warc.open("rb") as file:
        fsync_file(file.fileno())
