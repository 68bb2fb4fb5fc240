"""Finds secrets in bodies, and redacts them in HTTP messages and in stored records.

The proxy uses this while recording. The export uses it for tokens that were detected later.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from browsercrawl.util.redaction import REDACTION_MARKER, Secrets
from browsercrawl.warc.builder import COMPUTED_HEADERS, RecordBuilder
from browsercrawl.warc.decoding import DecodingError, decode_chunks
from browsercrawl.warc.records import ReiterablePayload, WarcRecord

REDACTED_HEADER = "Browsercrawl-Redacted"

_MAX_INFLATED_BYTES = 1 << 30
_SEARCH_OVERLAP_BYTES = 1 << 15  # longer than any encoding of a cookie
_GZIP_MAGIC = b"\x1f\x8b\x08"
_BINARY_MEDIA_TYPE = re.compile("(audio|video|image|font)/(?!.*(xml|mpegurl))")
_AUTHORIZATION = re.compile(rb"^(authorization: (?:\w+ )?)[^\r]+", re.IGNORECASE | re.MULTILINE)
_CONTENT_LENGTH = re.compile(rb"^(content-length: )\d+", re.IGNORECASE | re.MULTILINE)
_COOKIES = re.compile(rb"^((set-)?cookie[ \t]*:)([^\r\n]*)", re.IGNORECASE | re.MULTILINE)
_COOKIE = re.compile(rb"(?<![^\s;])([^\s;=]+)[ \t]*=[^;]+")
_REQUEST_LINE = re.compile(rb"([A-Z-]+ )(.*)( HTTP/\S+\s*)", re.DOTALL)
# Field names and values with a fixed syntax are never redacted, even if a password is `gzip` or the year.
_STRUCTURE = re.compile(
    rb"HTTP/\S* \d+|(?:content-(?:length|type|encoding|range|language)|transfer-encoding|connection|host|date"
    rb"|expires|age|last-modified|if-(?:un)?modified-since|range|vary|cache-control|accept(?:-\w+)?|user-agent"
    rb"|sec-(?:fetch|ch)-[\w-]+) *:.*|[\w-]+:",
    re.IGNORECASE,
)
# The crawler generates these from URLs and headers, so they are redacted and not withheld.
_GENERATED_RECORDS = (
    "urn:pageinfo:",
    "urn:mediainfo:",
    "urn:patch:",
    "urn:not-modified:",
    "urn:websocket-handshake:",
)


def is_secret_in_body(
    secrets: Secrets, body: Iterable[bytes], content_encoding: str, media_type: str
) -> bool:
    """`body` must be re-iterable. Both a content coding and a gzip file, such as a sitemap, are decoded."""
    with suppress(DecodingError):
        first_chunk = next(filter(None, decode_chunks(body, content_encoding)), b"")
        codings = f"gzip,{content_encoding}" if first_chunk.startswith(_GZIP_MAGIC) else content_encoding
        return _search_body(secrets, body, codings, media_type)
    # The body does not match its Content-Encoding, so it may be unencoded.
    return _search_body(secrets, body, "", media_type)


def _search_body(secrets: Secrets, body: Iterable[bytes], codings: str, media_type: str) -> bool:
    tail, inflated_size = b"", 0

    def discount_stored(chunk: bytes) -> bytes:
        nonlocal inflated_size
        inflated_size -= len(chunk)
        return chunk

    for chunk in decode_chunks(map(discount_stored, body), codings):
        inflated_size += len(chunk)
        if inflated_size > _MAX_INFLATED_BYTES:
            return True  # a decompression bomb cannot be searched, so assume that it has a secret
        is_binary = _BINARY_MEDIA_TYPE.match(media_type) and b"\0" in chunk
        if secrets.occurs_in(tail + chunk, unescape=not is_binary):
            return True
        tail = (tail + chunk)[-_SEARCH_OVERLAP_BYTES:]
    return False


def redact_request(
    secrets: Secrets, header_bytes: bytes, body: bytes, content_encoding: str
) -> tuple[bytes, bytes]:
    if content_encoding and is_secret_in_body(secrets, [body], content_encoding, ""):
        redacted_body = b""  # one value cannot be replaced in a compressed body
    else:
        redacted_body = secrets.redact(body)
    header_bytes = redact_headers(secrets, _AUTHORIZATION.sub(rb"\1" + REDACTION_MARKER, header_bytes))
    if redacted_body != body:
        header_bytes = _CONTENT_LENGTH.sub(rb"\g<1>%d" % len(redacted_body), header_bytes)
    return header_bytes, redacted_body


def redact_headers(secrets: Secrets, header_bytes: bytes) -> bytes:
    def redact_cookie(pair: re.Match[bytes]) -> bytes:
        is_secret = pair[1].decode(errors="surrogateescape") in secrets.cookie_names
        return pair[1] + b"=" + REDACTION_MARKER if is_secret else pair[0]

    def redact_cookies(line: re.Match[bytes]) -> bytes:
        is_set_cookie = bool(line[2])  # its pairs after the first are attributes
        return line[1] + _COOKIE.sub(redact_cookie, line[3], count=1 if is_set_cookie else 0)

    def redact_line(line: bytes) -> bytes:
        if request_line := _REQUEST_LINE.fullmatch(line):
            return request_line[1] + secrets.redact(request_line[2]) + request_line[3]
        start = structure.end() if (structure := _STRUCTURE.match(line)) else 0
        return line[:start] + secrets.redact(line[start:])

    header_bytes = _COOKIES.sub(redact_cookies, header_bytes)
    return (
        b"\n".join(map(redact_line, header_bytes.split(b"\n")))
        if secrets.occurs_in(header_bytes)
        else header_bytes
    )


def redact_record(secrets: Secrets, record: WarcRecord) -> RecordBuilder | None:
    """Return a redacted record with the same ID, or None if nothing changes. Response bodies are kept."""
    header_bytes, body, redacted_body = record.http_headers.raw, b"", b""
    if record.type == "request":
        body = b"".join(record.iter_payload())
        header_bytes, redacted_body = redact_request(
            secrets, header_bytes, body, record.http_headers.get_joined("content-encoding")
        )
    else:
        header_bytes = redact_headers(secrets, header_bytes)
        if is_generated(record) and record.type != "revisit":
            body = b"".join(record.iter_payload())
            redacted_body = _redact_generated_payload(secrets, body, record.warc_headers.media_type)
    is_url_changed = secrets.occurs_in(record.warc_headers.raw)
    changes = {
        "url": is_url_changed,
        "headers": header_bytes != record.http_headers.raw,
        "body": redacted_body != body,
    }
    if not any(changes.values()):
        return None

    # A revisit has no payload to compute the digest from.
    omitted = COMPUTED_HEADERS if record.type == "revisit" else (*COMPUTED_HEADERS, "warc-payload-digest")
    warc_headers = [
        (name, secrets.redact(value))
        for name, value in record.warc_headers.fields
        if name.lower() not in omitted
    ]
    prefix = "request" if record.type == "request" else "response"
    parts = (
        part if part == "url" else f"{prefix}-{part}" for part, is_changed in changes.items() if is_changed
    )
    warc_headers.append((REDACTED_HEADER, ", ".join(parts)))
    payload: Iterable[bytes] = [redacted_body] if changes["body"] else ReiterablePayload(record)
    return RecordBuilder(
        record.type, warc_headers, record.warc_headers.get("content-type"), header_bytes, payload, record.id
    )


def _redact_generated_payload(secrets: Secrets, payload: bytes, media_type: str) -> bytes:
    if not secrets.occurs_in(payload):
        return payload
    if media_type == "application/json":
        return json.dumps(secrets.redact_fields(json.loads(payload))).encode()
    return redact_headers(secrets, payload)


def is_generated(record: WarcRecord) -> bool:
    return record.url.startswith(_GENERATED_RECORDS)
