"""Exports a crawl directory as a self-contained WACZ 1.1.1."""

import json
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, BinaryIO

from browsercrawl import __version__
from browsercrawl.archive.index import make_index_entry, pair_with_requests
from browsercrawl.archive.pages import WITHHELD_CODE, WITHHELD_REASON, get_page_url
from browsercrawl.archive.reader import Archive
from browsercrawl.archive.redaction import redact_record
from browsercrawl.archive.secret_filter import SecretFilter
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.model import Outcome, PageResult, RecordLocation
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, wrap_write_errors
from browsercrawl.util.dates import format_date
from browsercrawl.util.formatting import format_count, truncate_list
from browsercrawl.util.redaction import Secrets
from browsercrawl.util.urls import strip_fragment
from browsercrawl.wacz.package import PackageMember, WaczPackage, add_index, is_signed
from browsercrawl.wacz.signing import Signer
from browsercrawl.wacz.trust import list_authsign_errors
from browsercrawl.warc.builder import RecordBuilder, build_warcinfo
from browsercrawl.warc.cdxj import CAPTURE_TYPES
from browsercrawl.warc.records import WarcRecord, WarcSource

_WITHHELD_FIELD = b"withheld: "
_ORIGINALS_FILE_NAME = "earlier-originals.warc.gz"
_PAGES_HEADER = {"format": "json-pages-1.0", "id": "pages", "title": "All Pages", "hasText": True}


@dataclass
class ExportResult:
    """The field names are the keys of `export --json`."""

    path: Path
    pages: int = 0
    captures: int = 0
    withheld: int = 0  # the number of records omitted because they contain a secret
    withheld_from: list[str] = field(default_factory=list)  # their page URLs
    signed_by: str | None = None
    set_aside: Path | None = None  # the new path of a signed package that was at `path`
    authsign_errors: list[str] = field(default_factory=list)  # why authsign would reject the signature

    def format_summary(self) -> str:
        summary = f"Packaged {format_count(self.pages, 'page')} and {format_count(self.captures, 'capture')}"
        summary += f", signed by {self.signed_by}." if self.signed_by else "."
        if self.withheld:
            summary += f" Withheld {format_count(self.withheld, 'record')} containing a secret"
            summary += " (`export --include-secrets` keeps such records)."
            summary += f" Affected URLs: {', '.join(truncate_list(5, self.withheld_from))}."
        if self.authsign_errors:
            summary += " With its default settings, authsign (`wacz validate --verify-auth`) would reject"
            summary += f" this signature: {'; '.join(self.authsign_errors)}."
        if self.set_aside:
            summary += f" The earlier, signed package is kept as {self.set_aside}."
        return summary


def export_wacz(
    directory: CrawlDirectory,
    target: Path | None = None,
    *,
    signer: Signer | None = None,
    include_secrets: bool = False,
    title: str | None = None,
) -> ExportResult:
    """Write the WACZ to `target` atomically.

    `target` defaults to `directory.wacz_file`. In that case an existing signed package is renamed and kept.
    """
    keeps_signed = target is None
    target = target or directory.wacz_file
    archive = Archive(directory.path)
    is_private = include_secrets or any(
        CrawlDirectory(source_archive.path).is_private for source_archive in (archive, *archive.ancestors)
    )
    with (
        wrap_write_errors(target),
        atomic_write(target, private=is_private) as file,
        zipfile.ZipFile(file, "w") as zip_file,
        tempfile.TemporaryFile(dir=target.parent) as index_file,
        tempfile.NamedTemporaryFile(dir=target.parent, prefix=".") as temp_file,
    ):
        package = WaczPackage(zip_file)
        exporter = _Exporter(archive, package, index_file, temp_file, ExportResult(target), include_secrets)
        exporter.add_warcs()
        add_index(package, index_file, target.parent)
        main_page = exporter.add_pages()
        description = {"title": title or (main_page and main_page.title) or directory.path.resolve().name}
        if main_page:
            description |= {"mainPageUrl": main_page.url, "mainPageDate": main_page.ts}
        exporter.result.authsign_errors = list_authsign_errors(package.write_manifest(description, signer))
        exporter.result.withheld_from = exporter.list_withheld_urls()
        exporter.result.signed_by = signer.name if signer else None
        if keeps_signed and is_signed(target):
            created_at = datetime.fromtimestamp(target.stat().st_mtime, UTC)
            exporter.result.set_aside = target.rename(
                target.with_stem(f"{target.stem}-{created_at:%Y%m%d%H%M%S}")
            )
    return exporter.result


class _Exporter:
    def __init__(
        self,
        archive: Archive,
        package: WaczPackage,
        index_file: BinaryIO,
        temp_file: IO[bytes],
        result: ExportResult,
        include_secrets: bool,
    ) -> None:
        self._archive, self._package, self._index_file, self.result = archive, package, index_file, result
        self._include_secrets, self._temp_file = include_secrets, temp_file
        self._secret_filter = SecretFilter(archive)
        self._secrets = Secrets() if include_secrets else self._secret_filter.secrets
        self._stored_page_urls: dict[str, str] = {}  # by redacted URL, where the two differ
        # The source and offset of each original that is in an earlier crawl.
        self._external_originals: dict[tuple[WarcSource, int], None] = {}
        self._withheld_urls: set[str] = set()

    def add_warcs(self) -> None:
        store = self._archive.store
        for source in store.sources.values():
            with self._package.open_member(f"archive/{source.name}") as member:
                self._copy_records(store.iter_records(source), member, source.name)
        if not self.result.captures:
            raise BrowsercrawlError(f"{self._archive.path} has no captures, so there is nothing to export.")
        if self._external_originals:
            with self._package.open_member(f"archive/{_ORIGINALS_FILE_NAME}") as member:
                warcinfo_fields = {
                    "software": f"browsercrawl/{__version__}",
                    "description": "From earlier crawls",
                }
                build_warcinfo(_ORIGINALS_FILE_NAME, warcinfo_fields).write_to(member)
                originals = (source.read_record(offset) for source, offset in self._external_originals)
                self._copy_records(originals, member, _ORIGINALS_FILE_NAME)

    def _copy_records(self, records: Iterable[WarcRecord], member: PackageMember, name: str) -> None:
        locations: dict[WarcRecord, RecordLocation] = {}

        def copy_each_record() -> Iterator[WarcRecord]:
            for record in records:
                if self._must_withhold(record):
                    url = self._secrets.redact(record.url)
                    _build_withheld_placeholder(record, url).write_to(member)
                    self.result.withheld += 1
                    self._withheld_urls.add(url)
                    continue
                if record.type == "revisit":
                    self._add_external_original(record)
                exported = self._redact_record(record)
                if record.type in CAPTURE_TYPES:
                    locations[exported] = RecordLocation(name, member.size, exported.length)
                member.writelines(exported.iter_stored_bytes())
                yield exported

        for capture, request in pair_with_requests(copy_each_record()):
            entry = replace(make_index_entry(capture, request), location=locations.pop(capture))
            self._index_file.write(entry.serialize())
            self.result.captures += 1

    def _add_external_original(self, revisit: WarcRecord) -> None:
        original = self._archive.find_original(revisit)
        if original.source != self._archive.store.sources.get(original.source.name):
            self._external_originals[original.source, original.offset] = None

    def _redact_record(self, record: WarcRecord) -> WarcRecord:
        """A redacted record is read back from the temporary file, so that it is indexed like any other."""
        if not self._secrets or (builder := redact_record(self._secrets, record)) is None:
            return record
        offset = self._temp_file.tell()
        builder.write_to(self._temp_file)
        self._temp_file.flush()
        redacted = WarcSource.from_path(Path(self._temp_file.name)).read_record(offset)
        if record.url.startswith("urn:text:"):
            self._stored_page_urls[get_page_url(redacted.url)] = get_page_url(record.url)
        return redacted

    def _must_withhold(self, record: WarcRecord) -> bool:
        return not self._include_secrets and self._secret_filter.must_withhold(record)

    def _has_unredacted_title(self, url: str) -> bool:
        return not self._include_secrets and self._secret_filter.page_has_unknown_secret(url)

    def list_withheld_urls(self) -> list[str]:
        return sorted(set(map(get_page_url, self._withheld_urls)))

    def add_pages(self) -> PageResult | None:
        """Write the page list. Returns the main page: the first one with the fewest hops from a seed."""
        main_page = None
        with self._package.open_member("pages/pages.jsonl") as member:
            member.write(_encode_json_line(_PAGES_HEADER))
            for page in self._archive.pages():
                if page.status is not None and page.redirect is None:
                    if self._has_unredacted_title(page.url):
                        page.title = ""
                    page.url, page.title = map(self._secrets.redact, (page.url, page.title))
                    member.write(_encode_json_line(self._make_page_entry(page)))
                    self.result.pages += 1
                    main_page = page if main_page is None or page.hops < main_page.hops else main_page
        return main_page

    def _make_page_entry(self, page: PageResult) -> dict[str, object]:
        line: dict[str, object] = {"id": str(self.result.pages + 1), "url": page.url, "ts": page.ts}
        line |= {"title": page.title or page.url, "status": page.status, "outcome": page.outcome}
        text = self._archive.rendition("text", self._stored_page_urls.get(page.url, page.url))
        if self._withheld_urls & {strip_fragment(page.url), f"urn:text:{page.url}"}:
            line |= {"outcome": Outcome.PARTIAL, "reason": WITHHELD_REASON, "codes": [WITHHELD_CODE]}
        if text and not self._must_withhold(text.record):
            line["text"] = text.text()
        return line


def is_withheld_placeholder(record: WarcRecord) -> bool:
    return record.type == "metadata" and next(record.iter_payload(), b"").startswith(_WITHHELD_FIELD)


def _build_withheld_placeholder(record: WarcRecord, url: str) -> RecordBuilder:
    """The placeholder keeps the record's ID, so that its request's WARC-Concurrent-To stays valid."""
    warc_headers = [("WARC-Target-URI", url), ("WARC-Date", format_date(record.date))]
    payload = _WITHHELD_FIELD + f"this {record.type} record holds a secret of the crawl\r\n".encode()
    return RecordBuilder(
        "metadata", warc_headers, "application/warc-fields", payload=[payload], record_id=record.id
    )


def _encode_json_line(values: dict[str, object]) -> bytes:
    return json.dumps(values).encode() + b"\n"
