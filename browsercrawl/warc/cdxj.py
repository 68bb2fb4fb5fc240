"""CDXJ index entries and their SURT keys. The keys are identical to those that pywb computes."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote_from_bytes, unquote_to_bytes

from browsercrawl.model import RecordLocation
from browsercrawl.util.dates import parse_date
from browsercrawl.util.urls import reverse_host_labels
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.records import HOLDS_SECRET_HEADER, DamagedArchiveError, get_payload_digest
from browsercrawl.warc.request_body import (
    MAX_REQUEST_BODY_BYTES,
    compute_request_digest,
    encode_body_as_query,
    encode_unnamed_values,
    make_lookup_url,
)
from browsercrawl.warc.streams import chunks_to_stream

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*):(?://(?:[^/?#]*@)?([^/?#]*))?([^?#]*)(?:\?([^#]*))?")
_NEEDS_NO_ESCAPING = re.compile(r'[!"$&-~]*')
_SAFE_CHARACTERS = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in "#%")
_WWW = re.compile(r"^www\d*\.")
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_PATH_SESSION = re.compile(r"(?<=/)\((?:(?:[a-z]\([0-9a-z]{24}\))+|[0-9a-z]{24})\)/(?=[^?]+\.aspx)")
_QUERY_SESSIONS = [
    re.compile(rf"^(.*){parameter}(?:&(.*))?$")
    for parameter in (
        "jsessionid=[0-9a-z]{32}",
        "phpsessid=[0-9a-z]{32}",
        "sid=[0-9a-z]{32}",
        "aspsessionid[a-z]{8}=[a-z]{24}",
        "cfid=[^&]+&cftoken=[^&]+",
    )
]
_MAX_UNESCAPE_PASSES = 20
CAPTURE_TYPES = ("response", "revisit", "resource")
REVISIT_MIME = "warc/revisit"


def make_surt_key(url: str) -> str:
    """Convert a URL to its index key: `https://www.Example.org/A/?b=2&a=1` is `org,example)/a?a=1&b=2`."""
    parts = _URL.match(url.strip())
    if not parts:
        return _normalize_escapes(url)
    scheme, authority, path, query = parts.groups("")
    if authority:
        prefix = _make_host_key(scheme.lower(), authority.lower())
        path = _remove_dot_segments(_normalize_escapes(path))
    else:
        prefix, path = f"{scheme}:", _normalize_escapes(path)
    path = _PATH_SESSION.sub("", path.lower())
    query = _make_query_key(query)
    return prefix + (path.removesuffix("/") or "/") + (f"?{query}" if query else "")


def strip_www(host: str) -> str:
    return _WWW.sub("", host)


def _make_host_key(scheme: str, authority: str) -> str:
    host, colon, port = authority.rpartition(":")
    if not colon or authority.endswith("]"):
        host, port = authority, ""
    key = reverse_host_labels(strip_www(_normalize_escapes(host.strip("[].")).lower()))
    return key + (f":{port})" if port and port != _DEFAULT_PORTS.get(scheme) else ")")


def _remove_dot_segments(path: str) -> str:
    segments: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == ".." and segments:
            segments.pop()
        elif segment != ".":
            segments.append(segment)
    return "/" + "/".join(filter(None, segments))


def _make_query_key(query: str) -> str:
    query = _normalize_escapes(query).lower()
    if "id" in query:
        for session in _QUERY_SESSIONS:
            query = session.sub(r"\1\2", query)
    return "&".join(sorted(query.split("&"), key=lambda argument: argument.split("=", 1)))


def _normalize_escapes(text: str) -> str:
    """Percent-decode `text` repeatedly, then encode only the characters that require it."""
    if _NEEDS_NO_ESCAPING.fullmatch(text):
        return text
    data = text.encode(errors="replace")
    for _ in range(_MAX_UNESCAPE_PASSES):
        data, previous_data = unquote_to_bytes(data), data
        if data == previous_data:
            break
    return quote_from_bytes(data, _SAFE_CHARACTERS)


@dataclass(frozen=True, slots=True)
class CdxjEntry:
    url: str
    timestamp: str  # 17 digits, UTC
    mime: str
    status: int | None
    digest: str
    location: RecordLocation
    method: str = "GET"
    request_body: str = ""  # encoded as a query string
    truncated: bool = False
    holds_secret: bool = False
    request_digest: str = ""  # of the complete request body; empty for GET and in older indexes
    replay_body: str = ""  # ReplayWeb.page's form of `request_body`, if that differs

    @classmethod
    def from_headers(
        cls,
        warc_headers: HeaderBlock,
        http_headers: HeaderBlock,
        location: RecordLocation,
        request_headers: HeaderBlock,
        request_body: Iterable[bytes],
    ) -> CdxjEntry:
        """Build a record's entry. `request_body` must be re-iterable."""
        is_revisit = warc_headers.get("warc-type") == "revisit"
        method = request_headers.method or "GET"
        query = request_digest = replay_body = ""
        if method != "GET":
            content_type = request_headers.get("content-type")
            body_prefix = chunks_to_stream(request_body).read(MAX_REQUEST_BODY_BYTES)
            query = encode_body_as_query(method, content_type, body_prefix)
            replay_body = encode_unnamed_values(content_type, body_prefix)
            request_digest = compute_request_digest(content_type, request_body)
        content_headers = http_headers if http_headers.raw else warc_headers
        return cls(
            url=warc_headers.get("warc-target-uri").strip("<>"),
            timestamp=format_timestamp(parse_date(warc_headers.get("warc-date"))),
            mime=REVISIT_MIME if is_revisit else content_headers.media_type or "unk",
            status=http_headers.status if http_headers.raw else 200,
            digest=get_payload_digest(warc_headers),
            location=location,
            method=method,
            request_body=query,
            request_digest=request_digest,
            replay_body=replay_body,
            truncated=bool(warc_headers.get("warc-truncated")) and not is_revisit,
            holds_secret=bool(warc_headers.get(HOLDS_SECRET_HEADER.lower())),
        )

    @classmethod
    def parse(cls, line: bytes) -> CdxjEntry:
        try:
            _, timestamp_digits, text = line.decode().split(" ", 2)
            values = json.loads(text)
            return cls(
                values["url"],
                timestamp_digits,
                values["mime"],
                int(values["status"]) if values["status"].isdecimal() else None,
                values["digest"],
                RecordLocation(values["filename"], int(values["offset"]), int(values["length"])),
                values.get("method", "GET"),
                values.get("keyBody", values.get("requestBody", "")),
                "truncated" in values,
                "secret" in values,
                values.get("requestDigest", ""),
                values["requestBody"] if "keyBody" in values else "",
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DamagedArchiveError(
                f"The index has a damaged line, {line[:60]!r}. `browsercrawl reindex` rebuilds it."
            ) from error

    @property
    def key(self) -> str:
        return make_surt_key(make_lookup_url(self.url, self.method, self.request_body))

    @property
    def date(self) -> datetime:
        return datetime.fromisoformat(f"{self.timestamp[:8]}T{self.timestamp[8:14]}.{self.timestamp[14:]}0Z")

    @property
    def is_revisit(self) -> bool:
        return self.mime == REVISIT_MIME

    @property
    def is_complete(self) -> bool:
        """False for a 206, a truncated body, and a 304 that is not a revisit."""
        return not self.truncated and self.status != 206 and (self.status != 304 or self.is_revisit)

    def serialize(self) -> bytes:
        values = {
            "url": self.url,
            "mime": self.mime,
            "status": str(self.status or "-"),
            "digest": self.digest,
            "length": str(self.location.length),
            "offset": str(self.location.offset),
            "filename": self.location.filename,
        }
        if self.method != "GET":
            values |= {"method": self.method, "requestBody": self.request_body}
        if self.replay_body:  # ReplayWeb.page matches `requestBody`, and pywb the key
            values |= {"requestBody": self.replay_body, "keyBody": self.request_body}
        if self.request_digest:
            values["requestDigest"] = self.request_digest
        if self.truncated:
            values["truncated"] = "true"
        if self.holds_secret:
            values["secret"] = "true"
        return f"{self.key} {self.timestamp} {json.dumps(values)}\n".encode()


def format_timestamp(date: datetime) -> str:
    return date.astimezone(UTC).strftime("%Y%m%d%H%M%S%f")[:17]
