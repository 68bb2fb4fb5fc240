"""Decides which records must be withheld from exports and diffs because they contain a secret.

A crawl stores fingerprints of its tokens, with which later processes find them. That file is never exported.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path

from browsercrawl.archive.pages import get_page_url
from browsercrawl.archive.reader import Archive
from browsercrawl.archive.redaction import is_generated, is_secret_in_body
from browsercrawl.archive.stores import CrawlDirectoryStore
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import fsync_file, read_complete_lines, wrap_read_errors, wrap_write_errors
from browsercrawl.util.redaction import Secrets
from browsercrawl.util.redaction.fingerprints import Fingerprint
from browsercrawl.warc.records import PAYLOAD_DATE_HEADER, ReiterablePayload, WarcRecord

FINGERPRINT_FILE_NAME = "token-fingerprints.txt"
_TEXT_RENDITIONS = ("text", "dom")
_VISUAL_RENDITIONS = ("urn:view:", "urn:fullPage:", "urn:thumbnail:", "urn:pdf:")


def get_fingerprint_path(directory: CrawlDirectory) -> Path:
    return directory.path / FINGERPRINT_FILE_NAME


@contextmanager
def persist_tokens(
    secrets: Secrets, directory: CrawlDirectory, ancestors: list[CrawlDirectory]
) -> Iterator[None]:
    """Load the fingerprints of earlier runs and of `ancestors`, and save new ones in `directory`."""
    load_fingerprints(secrets, [directory, *ancestors])
    secrets.write_fingerprints = partial(append_fingerprints, directory)
    yield
    secrets.save_tokens()


def append_fingerprints(directory: CrawlDirectory, fingerprints: Iterable[Fingerprint]) -> None:
    """Several processes may append. The leading newline ends a line that a crash truncated."""
    lines = (
        f"{item.anchor.hex()} {item.anchor_offset} {item.length} {item.digest.hex()}\n"
        for item in fingerprints
    )
    path = get_fingerprint_path(directory)
    with (
        wrap_write_errors(path),
        open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write("".join(["\n", *lines]).encode())
        file.flush()
        fsync_file(file.fileno())


def load_fingerprints(secrets: Secrets, directories: Iterable[CrawlDirectory]) -> None:
    for path in map(get_fingerprint_path, directories):
        with wrap_read_errors(path):
            secrets.add_fingerprints(_parse_fingerprints(read_complete_lines(path)))


def _parse_fingerprints(lines: Iterable[bytes]) -> Iterator[Fingerprint]:
    for line in lines:
        with suppress(ValueError):  # empty, or truncated before the page that needed it was finished
            anchor, anchor_offset, length, digest = line.decode().split()
            yield Fingerprint(bytes.fromhex(anchor), int(anchor_offset), int(length), bytes.fromhex(digest))


class SecretFilter:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._search_results: dict[str, bool] = {}  # by payload digest, so each payload is searched once

    @cached_property
    def secrets(self) -> Secrets:
        """The tokens of this crawl and of its ancestors."""
        stores = (archive.store for archive in (self.archive, *self.archive.ancestors))
        secrets = Secrets()
        load_fingerprints(
            secrets, (store.directory for store in stores if isinstance(store, CrawlDirectoryStore))
        )
        return secrets

    def must_withhold(self, record: WarcRecord) -> bool:
        if record.type in ("request", "warcinfo"):
            return False
        if self.is_marked(record):
            return True
        if record.url.startswith("urn:") and self.page_has_unknown_secret(get_page_url(record.url)):
            return True
        if not self.secrets or is_generated(record):
            return False
        if record.url.startswith(_VISUAL_RENDITIONS):
            return self._is_token_visible(record)
        return self._contains_token(record)

    def is_marked(self, record: WarcRecord) -> bool:
        """Whether this record, or any other with the same payload, is marked as containing a secret."""
        return record.holds_secret or record.digest in self.archive.secret_digests

    def page_has_unknown_secret(self, url: str) -> bool:
        """Whether a page contains a secret that only an earlier crawl had. Its title is then unredacted."""
        archive = self.archive
        if not archive.secret_digests:
            return False
        captures = (
            archive.find(url),
            *(archive.rendition(rendition_type, url) for rendition_type in _TEXT_RENDITIONS),
        )
        return any(
            self.is_marked(capture.record) and not _was_marked_by_own_crawl(capture.record)
            for capture in captures
            if capture
        )

    def _is_token_visible(self, image_record: WarcRecord) -> bool:
        """Search the text and the DOM of the same visit as `image_record`."""
        return any(
            self._contains_token(self.archive.read_record(entry))
            for rendition_type in _TEXT_RENDITIONS
            for entry in self.archive.history(f"urn:{rendition_type}:{get_page_url(image_record.url)}")
            if entry.date == image_record.date
        )

    def _contains_token(self, record: WarcRecord) -> bool:
        if not self.secrets:
            return False
        key = record.digest or record.id
        if key not in self._search_results:
            original = self.archive.find_original(record) if record.type == "revisit" else record
            encoding = original.http_headers.get_joined("content-encoding")
            media_type = original.http_headers.media_type
            self._search_results[key] = is_secret_in_body(
                self.secrets, ReiterablePayload(original), encoding, media_type
            )
        return self._search_results[key]


@lru_cache(maxsize=8)
def get_secret_filter(archive: Archive) -> SecretFilter:
    """Cached, so that callers that check one page at a time load the fingerprints once."""
    return SecretFilter(archive)


def _was_marked_by_own_crawl(record: WarcRecord) -> bool:
    """A record into which `prune` copied an original can have its mark from the earlier crawl."""
    return record.holds_secret and not record.warc_headers.get(PAYLOAD_DATE_HEADER.lower())
