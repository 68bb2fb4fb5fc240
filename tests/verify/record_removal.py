"""Removes records from a crawl with warcio, independently of the code under test."""

import json
from pathlib import Path

from warcio.archiveiterator import ArchiveIterator

from browsercrawl.archive.repair import reindex_crawl
from browsercrawl.storage.directory import CrawlDirectory
from tests.support.records import list_warc_files, read_records


def remove_records(directory: Path, should_remove, *, keep_index=False) -> None:
    """`should_remove` receives each record's URL and payload."""
    for file in list_warc_files(directory):
        data, kept = file.read_bytes(), []
        with file.open("rb") as stream:
            records = ArchiveIterator(stream)
            for record in records:
                if not should_remove(record.rec_headers["WARC-Target-URI"] or "", record.raw_stream.read()):
                    start = records.get_record_offset()
                    kept.append(data[start : start + records.get_record_length()])
        file.write_bytes(b"".join(kept))
    if not keep_index:
        reindex_crawl(CrawlDirectory(directory))


def read_resource_lists(directory: Path) -> dict[str, dict[str, dict]]:
    """The resources of each page, from its `urn:pageinfo` record."""
    infos = (
        json.loads(record.payload)
        for record in read_records(directory)
        if (record.url or "").startswith("urn:pageinfo:")
    )
    return {info["url"]: info["urls"] for info in infos}
