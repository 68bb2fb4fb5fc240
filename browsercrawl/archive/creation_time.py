"""Finds out when a crawl's WARC files were created. Copying a directory changes the files' own times."""

from contextlib import suppress
from datetime import datetime

from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.warc.records import DamagedArchiveError, WarcSource


def has_warc_created_after(directory: CrawlDirectory, time: datetime) -> bool:
    """Every run that adds records starts a new WARC file, whose warcinfo record has the date."""
    for path in directory.list_warc_files():
        with suppress(DamagedArchiveError, OSError):  # the fixity check reports it
            if WarcSource.from_path(path).read_record(0).date > time:
                return True
    return False
