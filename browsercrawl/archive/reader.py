"""The public reading API: `Archive` and `Capture`. It needs no network and no browser."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from io import BufferedReader
from itertools import chain
from os import PathLike
from pathlib import Path

import webencodings

from browsercrawl.archive.index import make_index_entry, pair_with_requests
from browsercrawl.archive.pages import parse_pages
from browsercrawl.archive.stores import CrawlDirectoryStore, open_store
from browsercrawl.model import Headers, PageResult
from browsercrawl.storage.directory import get_related_crawls
from browsercrawl.storage.files import wrap_read_errors
from browsercrawl.util.dates import parse_date, parse_period
from browsercrawl.util.urls import normalize_url, strip_fragment
from browsercrawl.warc.cdxj import CdxjEntry, make_surt_key
from browsercrawl.warc.decoding import DecodingError, decode_chunks, remove_chunk_framing
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import DamagedArchiveError, WarcRecord
from browsercrawl.warc.request_body import (
    compute_request_digest,
    encode_body_as_query,
    guess_content_types,
    make_lookup_url,
)
from browsercrawl.warc.streams import chunks_to_stream

MAX_BODY_BYTES = 512 << 20

_CHARSET = re.compile(r"charset\s*=\s*[\"']?([\w-]+)", re.I)
_MIN_CACHED_HISTORY_LENGTH = 20
_EntriesByDigest = dict[str, list[CdxjEntry]]


class Capture:
    """One archived response or resource. The original of a revisit is looked up on first use."""

    def __init__(
        self, record: WarcRecord, method: str, find_original: Callable[[WarcRecord], WarcRecord]
    ) -> None:
        self.record = record
        self.method = method
        self._find_original = find_original

    def __repr__(self) -> str:
        return f"<Capture {self.method} {self.url} at {self.date.isoformat()}>"

    @property
    def url(self) -> str:
        return self.record.url

    @property
    def date(self) -> datetime:
        return self.record.date

    @property
    def is_revisit(self) -> bool:
        return self.record.type == "revisit"

    @property
    def is_truncated(self) -> bool:
        """Whether only the beginning of the body was stored."""
        return bool(self.original.warc_headers.get("warc-truncated"))

    @property
    def original(self) -> WarcRecord:
        """The record that contains the payload. Raises `DamagedArchiveError` if it is missing."""
        return self._resolved_original if self.is_revisit else self.record

    @cached_property
    def _resolved_original(self) -> WarcRecord:
        return self._find_original(self.record)

    @property
    def http_headers(self) -> HeaderBlock:
        """The response's header block. For a not-modified revisit, the original's."""
        own_headers = self.record.http_headers
        is_not_modified = self.is_revisit and own_headers.status in (None, 304)
        return self.original.http_headers if is_not_modified else own_headers

    @property
    def status(self) -> int | None:
        """The HTTP status, or None for a record that is not a response, such as a screenshot."""
        return self.http_headers.status

    @property
    def headers(self) -> Headers:
        return self.http_headers.fields

    def header(self, name: str) -> str:
        """Return the values of the header `name`, joined by commas, or an empty string."""
        return self.http_headers.get_joined(name.lower())

    @property
    def media_type(self) -> str:
        return self._content_headers.media_type

    @property
    def _content_headers(self) -> HeaderBlock:
        return self.http_headers if self.http_headers.raw else self.original.warc_headers

    def open(self, *, raw: bool = False) -> BufferedReader:
        """Open the decoded body as a stream. With `raw`, its Content-Encoding is not removed."""
        return chunks_to_stream(self._iter_raw_body() if raw else self._iter_decoded_body())

    def body(self) -> bytes:
        """Return the decoded body. Raises `DecodingError` if it cannot be decoded or is too large."""
        chunks, size = [], 0
        for chunk in self._iter_decoded_body():
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BODY_BYTES:
                raise DecodingError(f"{self.url} is over {MAX_BODY_BYTES >> 20} MiB. Stream it with open().")
        return b"".join(chunks)

    def text(self) -> str:
        """Decode the body by its BOM, Content-Type charset or HTML meta element. The default is UTF-8."""
        body, content_type = self.body(), self._content_headers.get("content-type")
        label = _CHARSET.search(content_type)
        encoding = webencodings.lookup(label[1]) if label else None
        if encoding is None and self.http_headers.media_type in ("text/html", "application/xhtml+xml"):
            from w3lib.encoding import html_to_unicode  # slow to import, and most commands decode no page

            return html_to_unicode(content_type, body)[1]
        return str(webencodings.decode(body, encoding or webencodings.UTF8)[0])

    def _iter_decoded_body(self) -> Iterator[bytes]:
        http_headers = self.original.http_headers
        codings = (
            f"{http_headers.get_joined('content-encoding')},{http_headers.get_joined('transfer-encoding')}"
        )
        return decode_chunks(self._iter_raw_body(), codings.lower().replace("chunked", ""))

    def _iter_raw_body(self) -> Iterator[bytes]:
        original = self.original
        is_chunked = "chunked" in original.http_headers.get_joined("transfer-encoding").lower()
        return remove_chunk_framing(original.iter_payload()) if is_chunked else original.iter_payload()


class MissingOriginalError(DamagedArchiveError):
    """A revisit refers to a record that is in neither its archive nor an earlier crawl."""


class Archive:
    """Reads a crawl directory, a WACZ, a WARC file or a directory of WARC files. Thread-safe."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        with wrap_read_errors(self.path):
            self.store = open_store(self.path)
        self._history_cache: dict[str, _EntriesByDigest] = {}
        self._request_digests: dict[str, dict[int, str]] = {}  # by WARC file name and offset

    def __iter__(self) -> Iterator[Capture]:
        """Yield every capture in the order it was written, including screenshots and rendered text."""
        for source in self.store.sources.values():
            for record, request in pair_with_requests(self.store.iter_records(source)):
                yield Capture(record, request.http_headers.method if request else "GET", self.find_original)

    def responses(self, media_type: str | None = None, status: int | None = None) -> Iterator[Capture]:
        """Yield the HTTP captures, optionally only those with `media_type` and `status`."""
        for capture in self:
            if (
                capture.url.startswith("http")
                and (media_type is None or capture.media_type == media_type)
                and (status is None or capture.status == status)
            ):
                yield capture

    def pages(self) -> Iterator[PageResult]:
        """Yield the pages in pages.jsonl. A plain WARC file has none."""
        return parse_pages(self.store.iter_page_lines())

    def find(
        self,
        url: str,
        at: str | datetime | None = None,
        *,
        method: str = "GET",
        body: bytes = b"",
        content_type: str = "",
    ) -> Capture | None:
        """Return the last capture of `url`. With `at`, the last up to that date, or else the first after it.

        A complete response is preferred to a partial or truncated one. `method`, `body` and `content_type`
        identify a request other than GET.
        """
        entries = self.history(url, method=method, body=body, content_type=content_type)
        if at is not None:
            end = parse_period(at).end
            entries = [entry for entry in entries if entry.date < end] or entries[:1]
        if not entries:
            return None
        return self.capture(max(entries, key=lambda entry: (entry.is_complete, entry.timestamp)))

    def rendition(self, kind: str, url: str, at: str | datetime | None = None) -> Capture | None:
        """Return a page's `text`, `dom`, `view`, `fullPage`, `thumbnail`, `pdf` or `pageinfo` record."""
        url_variants = dict.fromkeys([normalize_url(url) or url, url])
        return next(
            filter(None, (self.find(f"urn:{kind}:{url_variant}", at) for url_variant in url_variants)), None
        )

    def history(
        self, url: str, *, method: str = "GET", body: bytes = b"", content_type: str = ""
    ) -> list[CdxjEntry]:
        """Return the index entries of exactly this URL and request body, oldest first."""
        url_variants = {url} if url.startswith("urn:") else {url, strip_fragment(normalize_url(url) or url)}
        entries: dict[CdxjEntry, None] = {}
        for body_type in [content_type] if content_type or not body else guess_content_types(body):
            query = encode_body_as_query(method, body_type, body)
            digest = "" if method == "GET" else compute_request_digest(body_type, [body])
            for key in {make_surt_key(make_lookup_url(variant, method, query)) for variant in url_variants}:
                for entry in self.entries(f"{key} "):
                    if (
                        entry.url in url_variants
                        and entry.method == method
                        and self.matches_request_body(entry, query, digest)
                    ):
                        entries[entry] = None
        return sorted(entries, key=lambda entry: entry.timestamp)

    def matches_request_body(self, entry: CdxjEntry, query: str, digest: str) -> bool:
        """Whether the request body of `entry` has this encoded `query` and request `digest`."""
        if entry.method == "GET":
            return True
        return entry.request_body == query and digest == (
            entry.request_digest or self._read_request_digest(entry)
        )

    def _read_request_digest(self, entry: CdxjEntry) -> str:
        """For an older index without request digests. Each WARC file is scanned once."""
        filename = entry.location.filename
        if filename not in self._request_digests:
            digests = {}
            with suppress(DamagedArchiveError):
                records = self.store.iter_records(self.store.get_source(filename))
                for record, request in pair_with_requests(records):
                    if request and request.http_headers.method != "GET":
                        digests[record.offset] = make_index_entry(record, request).request_digest
            self._request_digests[filename] = digests
        return self._request_digests[filename].get(entry.location.offset, "")

    def entries(self, key_prefix: str = "") -> Iterator[CdxjEntry]:
        """Yield the index entries in order, optionally only those whose SURT key starts with `key_prefix`."""
        lines = (
            self.store.find_index_lines(key_prefix.encode()) if key_prefix else self.store.iter_index_lines()
        )
        return map(CdxjEntry.parse, lines)

    def capture(self, entry: CdxjEntry) -> Capture:
        return Capture(self.read_record(entry), entry.method, self.find_original)

    def read_record(self, entry: CdxjEntry) -> WarcRecord:
        location = entry.location
        record = self.store.get_source(location.filename).read_record(location.offset, location.length)
        if record.url != entry.url:
            raise DamagedArchiveError(
                f"The index does not match {location.filename}. "
                f"`browsercrawl reindex {self.path}` rebuilds it."
            )
        return record

    def find_original(self, revisit: WarcRecord) -> WarcRecord:
        """Return the record with the payload of `revisit`, from this archive or an earlier crawl."""
        url = revisit.warc_headers.get("warc-refers-to-target-uri").strip("<>") or revisit.url
        for archive in (self, *self.ancestors):
            for entry in _rank_original_candidates(revisit, archive._get_entries_by_digest(url)):
                with suppress(DamagedArchiveError):
                    return archive.read_record(entry)
        if not self.store.expects_originals and (
            other_entry := self._originals_by_digest.get(revisit.digest)
        ):
            return self.read_record(other_entry)
        hint = (
            "If it is in an earlier crawl, restore that crawl's directory to its former path."
            if self.store.expects_originals
            else "Put the file that has it in the same directory, and open that directory."
        )
        raise MissingOriginalError(
            f"The capture of {revisit.url} is a revisit, and its original is not in {self.path}. {hint}"
        )

    @cached_property
    def _originals_by_digest(self) -> dict[str, CdxjEntry]:
        """WARC 1.0 has no header for the URL of an original, which may differ from the revisit's."""
        return {entry.digest: entry for entry in self.entries() if entry.digest and not entry.is_revisit}

    def _get_entries_by_digest(self, url: str) -> _EntriesByDigest:
        """A URL that every page loads has one revisit per page, so long histories are cached."""
        if (entries_by_digest := self._history_cache.get(url)) is None:
            history, entries_by_digest = self.history(url), {}
            for entry in history:
                if not entry.is_revisit:
                    entries_by_digest.setdefault(entry.digest, []).append(entry)
            if len(history) >= _MIN_CACHED_HISTORY_LENGTH:
                self._history_cache[url] = entries_by_digest
        return entries_by_digest

    @cached_property
    def ancestors(self) -> list[Archive]:
        """The existing earlier crawls that this one depends on."""
        directories = (
            get_related_crawls(self.store.directory, "earlier")
            if isinstance(self.store, CrawlDirectoryStore)
            else []
        )
        return [Archive(directory.path) for directory in directories if directory.job_file.exists()]

    @cached_property
    def secret_digests(self) -> set[str]:
        """The digests of the payloads in which this or an earlier crawl found a secret."""
        lines = chain.from_iterable(archive.store.iter_index_lines() for archive in (self, *self.ancestors))
        # Parsing every line is slow.
        candidates = (CdxjEntry.parse(line) for line in lines if b'"secret"' in line)
        return {entry.digest for entry in candidates if entry.holds_secret}

    @cached_property
    def text_files(self) -> dict[str, Path]:
        """By page URL, the path of its text in `rendered/`, in which secrets are redacted."""
        if not isinstance(self.store, CrawlDirectoryStore):
            return {}
        rendered = self.store.directory.rendered_directory
        return {page.url: rendered / Path(page.text).name for page in self.pages() if page.text}


def _rank_original_candidates(revisit: WarcRecord, entries_by_digest: _EntriesByDigest) -> list[CdxjEntry]:
    try:
        date = parse_date(revisit.warc_headers.get("warc-refers-to-date"))
    except ValueError:
        date = revisit.date
    # Other tools' not-modified revisits can have no digest, or the digest of an empty payload.
    matching = entries_by_digest.get(revisit.digest, []) if revisit.digest else []
    if not matching and revisit.http_headers.status == 304:
        entries = chain.from_iterable(entries_by_digest.values())
        matching = [entry for entry in entries if entry.is_complete and entry.date <= date]
    return sorted(matching, key=lambda entry: abs(entry.date - date))
