"""Checks that an archive contains the demo site. It uses warcio, a reader independent of ours."""

from typing import NamedTuple

from warcio.archiveiterator import ArchiveIterator

from browsercrawl.demo.server import read_page_summaries, read_site_files
from browsercrawl.storage.directory import CrawlDirectory

_PNG_SIGNATURE = b"\x89PNG"


class CheckResult(NamedTuple):
    description: str
    failures: list[str]  # empty if the check passed


def check_archive(directory: CrawlDirectory, origin: str) -> list[CheckResult]:
    payloads: dict[str, bytes] = {}
    digests: list[tuple[str, bool | None]] = []
    for file in sorted(directory.warc_directory.glob("*.warc.gz")):
        with file.open("rb") as stream:
            for record in ArchiveIterator(stream, check_digests=True):
                uri, payload = record.rec_headers["WARC-Target-URI"] or file.name, record.raw_stream.read()
                if record.rec_type != "revisit":  # a revisit's payload digest describes another record
                    digests.append((uri, record.digest_checker.passed))
                if record.rec_type in ("response", "resource"):
                    payloads[uri] = payload

    def get_payload(urn_prefix: str, path: str) -> bytes:
        return payloads.get(urn_prefix + origin + path, b"")

    files, pages = read_site_files(), read_page_summaries()
    return [
        CheckResult(
            "the WARC records match their digests", [uri for uri, is_valid in digests if not is_valid]
        ),
        CheckResult(
            f"{len(files)} files are archived byte for byte, lazy-loaded images included",
            [path for path, content in files.items() if get_payload("", path) != content],
        ),
        CheckResult(
            f"{len(pages)} pages have the text that their script rendered",
            [
                path
                for path, sentence in pages.items()
                if sentence.encode() not in get_payload("urn:text:", path)
            ],
        ),
        CheckResult(
            f"{len(pages)} pages have a screenshot",
            [path for path in pages if not get_payload("urn:view:", path).startswith(_PNG_SIGNATURE)],
        ),
    ]
