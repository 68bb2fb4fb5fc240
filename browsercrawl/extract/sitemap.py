"""A streaming parser for all formats of sitemaps.org: XML, indexes, text, RSS and Atom, gzipped or not."""

import codecs
import gzip
import html
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from lxml import etree

from browsercrawl.errors import UsageError
from browsercrawl.util.dates import Period, parse_period
from browsercrawl.util.formatting import BUILT_IN_LIMIT
from browsercrawl.util.urls import MAX_URL_LENGTH, normalize_url

MAX_SITEMAP_BYTES = 100 << 20  # decompressed; twice what the protocol allows
MAX_SITEMAP_ENTRIES = 500_000  # ten times what it allows
MAX_SITEMAP_DEPTH = 32

_CHUNK_SIZE = 1 << 16
# The parser never sees an ampersand. So no entity can expand, and the many sitemaps that forget to
# escape their queries stay readable. This control character, which no URL contains, replaces it.
_AMPERSAND_PLACEHOLDER = "\x7f"
_CHARACTER_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});")
_TEXT_IS_SITEMAP = {("url", "loc"): False, ("item", "link"): False, ("sitemap", "loc"): True}
_RECORD_TAGS = ("url", "sitemap", "item", "entry")
_MAX_RECORD_ENTRIES = 1000
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_GZIP_MAGIC = b"\x1f\x8b"
_XML_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_START_TAG = re.compile(rb"<(?:[\w.-]+:)?(\w+)")


class ListFormat(Enum):
    SITEMAP = auto()  # or a sitemap index
    FEED = auto()
    TEXT = auto()


_FORMAT_BY_ROOT = {
    **dict.fromkeys(("urlset", "sitemapindex"), ListFormat.SITEMAP),
    **dict.fromkeys(("rss", "feed", "RDF"), ListFormat.FEED),
}


class SitemapEntry(NamedTuple):
    url: str
    is_sitemap: bool
    is_enclosure: bool = False


def detect_list_format(start: bytes) -> ListFormat | None:
    """The format of a file that begins with `start`, or None if `read_sitemap` does not support it."""
    if start.startswith(_GZIP_MAGIC):
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _CHUNK_SIZE)
    start = start.replace(b"\0", b"").lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16).lstrip()
    if start.startswith((b"http://", b"https://")):
        return ListFormat.TEXT
    root = _START_TAG.search(_XML_COMMENT.sub(b"", start)) if start.startswith(b"<") else None
    return _FORMAT_BY_ROOT.get(root[1].decode()) if root else None


def read_sitemap(
    stream: BinaryIO,
    url: str,
    on_truncation: Callable[[str], None] = lambda _: None,
    on_wrong_format: Callable[[str], None] = lambda _: None,
    period: Period | None = None,
) -> Iterator[SitemapEntry]:
    """Yields entries until the end, an error or a limit. `on_truncation` gets the reason for stopping early.

    `on_wrong_format` gets a message if the content is not a sitemap, such as an HTML error page.
    Entries whose `lastmod` is outside `period` are omitted.
    """
    chunks = _iter_decompressed_chunks(stream, on_truncation)
    starts = (chunk.removeprefix(codecs.BOM_UTF8).lstrip() for chunk in chunks)
    start = next(filter(None, starts), b"")
    is_xml = start.startswith((b"<", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    chunks = chain([start], chunks)
    collector = _EntryCollector(url, period)
    entries = (
        _parse_xml_entries(chunks, collector, on_truncation) if is_xml else _parse_text_entries(chunks, url)
    )
    has_entries = False
    for entry in islice(entries, MAX_SITEMAP_ENTRIES):
        has_entries = True
        yield entry
    if start and not (has_entries or collector.is_sitemap):
        on_wrong_format("its content is not in a sitemap format")
    if next(entries, None):
        on_truncation(f"only the first {MAX_SITEMAP_ENTRIES:,} entries were read ({BUILT_IN_LIMIT})")


def _iter_decompressed_chunks(stream: BinaryIO, on_truncation: Callable[[str], None]) -> Iterator[bytes]:
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    source = gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(_GZIP_MAGIC) else buffered
    remaining_bytes = MAX_SITEMAP_BYTES
    try:
        while chunk := source.read1(min(_CHUNK_SIZE, remaining_bytes)):
            remaining_bytes -= len(chunk)
            yield chunk
        if source.read1(1):
            on_truncation(f"only the first {MAX_SITEMAP_BYTES:,} bytes were read ({BUILT_IN_LIMIT})")
    except gzip.BadGzipFile, EOFError, zlib.error:
        on_truncation("its gzip data is damaged")


def _parse_text_entries(chunks: Iterator[bytes], base_url: str) -> Iterator[SitemapEntry]:
    partial_line = b""
    for chunk in chain(chunks, [b"\n"]):
        lines, _, partial_line = (partial_line + chunk).replace(b"\r", b"\n").rpartition(b"\n")
        partial_line = partial_line[: MAX_URL_LENGTH + 1]
        for line in re.findall(rb"(?im)^[ \t]*+(https?://.*)", lines):
            if url := normalize_url(line.decode(errors="replace"), base_url):
                yield SitemapEntry(url, False)


class _TooDeepError(Exception):
    pass


class _EntryCollector:
    """A target for lxml's parser, which then builds no tree. A record is a URL, a sitemap or a feed item."""

    def __init__(self, url: str, period: Period | None) -> None:
        self.entries: list[SitemapEntry] = []
        self.is_sitemap = False
        self._period = period
        self._path, self._base_urls = [""], [url]
        self._text = ""
        self._record: list[SitemapEntry] = []  # held back, since `lastmod` may follow `loc`
        self._lastmod = self._permalink = ""
        self._is_permalink = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        parent, name = self._path[-1], tag.rpartition("}")[2].rpartition(":")[2]
        base_url = self._base_urls[-1]
        if _XML_BASE in attributes:
            base_url = normalize_url(_unescape_text(attributes[_XML_BASE]), base_url) or base_url
        self._path.append(name)
        self._base_urls.append(base_url)
        self._text = ""
        self.is_sitemap |= self._path[1] in _FORMAT_BY_ROOT
        if len(self._path) > MAX_SITEMAP_DEPTH:
            raise _TooDeepError
        relation, href = attributes.get("rel", "alternate"), attributes.get("href", "")
        if name == "link" and parent in _RECORD_TAGS and relation in ("alternate", "enclosure"):
            self._add_entry(href, is_enclosure=relation == "enclosure")  # Atom's, or a translation
        elif name == "link" and parent in ("feed", "channel") and relation in ("next", "prev-archive"):
            self._add_entry(href, is_sitemap=True)  # the feed's older items (RFC 5005)
            self.end_record()
        elif name in ("enclosure", "content") and parent in ("item", "entry", "group"):
            self._add_entry(attributes.get("url", ""), is_enclosure=True)
        elif name == "guid":
            self._is_permalink = attributes.get("isPermaLink", "true").lower() == "true"

    def data(self, text: str) -> None:
        if len(self._text) <= MAX_URL_LENGTH:
            self._text += text

    def end(self, _tag: str) -> None:
        name = self._path.pop()
        if (is_sitemap := _TEXT_IS_SITEMAP.get((self._path[-1], name))) is not None:
            self._add_entry(self._text, is_sitemap=is_sitemap)
        elif name == "lastmod":
            self._lastmod = self._text
        elif name == "guid" and self._is_permalink and self._text.lstrip().startswith("http"):
            self._permalink = self._text
        if name in _RECORD_TAGS or len(self._record) >= _MAX_RECORD_ENTRIES:
            self.end_record()
        self._base_urls.pop()

    def close(self) -> None:
        """lxml requires this of a target."""

    def end_record(self) -> None:
        if self._permalink and all(entry.is_enclosure for entry in self._record):
            self._add_entry(self._permalink)
        self.entries += filter(self._is_in_period, self._record)
        self._record, self._lastmod, self._permalink = [], "", ""

    def _is_in_period(self, entry: SitemapEntry) -> bool:
        """True without a valid `lastmod`. A sitemap that is newer than the period may list older pages."""
        if self._period is None:
            return True
        try:
            modified = parse_period(self._lastmod)
        except UsageError:
            return True
        return modified.end > self._period.start and (entry.is_sitemap or modified.start < self._period.end)

    def _add_entry(self, text: str, *, is_sitemap: bool = False, is_enclosure: bool = False) -> None:
        if (reference := _unescape_text(text)) and (url := normalize_url(reference, self._base_urls[-1])):
            self._record.append(SitemapEntry(url, is_sitemap, is_enclosure))


def _unescape_text(text: str) -> str:
    escaped = text.strip().replace(_AMPERSAND_PLACEHOLDER, "&")
    return _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), escaped)


def _parse_xml_entries(
    chunks: Iterator[bytes], collector: _EntryCollector, on_truncation: Callable[[str], None]
) -> Iterator[SitemapEntry]:
    parser = etree.XMLParser(target=collector, recover=True, resolve_entities=False)
    try:
        for chunk in chunks:
            parser.feed(chunk.replace(b"&", _AMPERSAND_PLACEHOLDER.encode()))
            yield from collector.entries
            collector.entries.clear()
    except etree.XMLSyntaxError:
        on_truncation("its XML is malformed")
    except _TooDeepError:
        if collector.is_sitemap:  # many sites return an HTML page for /sitemap.xml
            on_truncation(f"its elements are nested more than {MAX_SITEMAP_DEPTH} deep ({BUILT_IN_LIMIT})")
    collector.end_record()
    yield from collector.entries
