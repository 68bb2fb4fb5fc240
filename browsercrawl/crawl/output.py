"""Where a worker writes. cluster/ has the subclasses for a shared directory and for S3."""

import asyncio
from typing import NoReturn

from browsercrawl.archive.writer import ArchiveWriter, SharedOutput
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory


class LocalOutput:
    """A crawl directory that only this worker writes to."""

    def __init__(self, directory: CrawlDirectory, shared_output: SharedOutput | None = None) -> None:
        self.directory, self.shared_output = directory, shared_output

    def adjust_settings(self, settings: Settings) -> Settings:
        """Returns the settings for the archive writer."""
        return settings

    async def run_sync_loop(self, archive: ArchiveWriter, frontier: AsyncFrontier) -> NoReturn:
        """Exchanges data with the other workers until it is cancelled."""
        while True:
            await asyncio.Event().wait()
