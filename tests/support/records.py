"""Reads WARC records with warcio, independently of the crawler's own reader."""

from dataclasses import dataclass
from pathlib import Path

from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders


@dataclass(frozen=True)
class Record:
    type: str
    url: str | None
    fields: StatusAndHeaders  # fields["WARC-Date"]; None if absent
    http: StatusAndHeaders | None  # http["Content-Type"]
    payload: bytes  # as stored, so still compressed
    file: Path

    @property
    def status(self) -> int:
        return int(self.http.get_statuscode())


def list_warc_files(directory: Path) -> list[Path]:
    """The closed WARC files anywhere under `directory`."""
    return sorted(directory.rglob("*.warc.gz"))


def read_records(directory: Path) -> list[Record]:
    """Every record of every closed file, in order. A wrong digest raises."""
    records = []
    for file in list_warc_files(directory):
        with file.open("rb") as stream:
            for record in ArchiveIterator(stream, check_digests="raise"):
                fields, payload = record.rec_headers, record.raw_stream.read()
                url = fields["WARC-Target-URI"]
                records.append(Record(record.rec_type, url, fields, record.http_headers, payload, file))
    return records
