"""Builds replay responses from captures."""

import json
import re
from base64 import b64decode

from browsercrawl.archive.reader import MAX_BODY_BYTES, Capture
from browsercrawl.model import get_header
from browsercrawl.proxy.addons.replay import ReplayRequest, ReplayResponse, WebSocketTranscript
from browsercrawl.verify.byte_ranges import format_content_range, parse_byte_range
from browsercrawl.verify.fuzzy_match import diff_urls
from browsercrawl.warc.headers import HeaderBlock
from browsercrawl.warc.streams import CHUNK_SIZE

_MAX_OPEN_RANGE_BYTES = 16 << 20  # a media player then requests the next range
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-\d+/(\d{1,18})")
_JSONP_SEARCH_BYTES = 300


class ResponseTooLargeError(Exception):
    """The response body exceeds `MAX_BODY_BYTES`, so it cannot be held in memory."""


def build_response(capture: Capture, request: ReplayRequest, *, is_constant: bool) -> ReplayResponse | None:
    """Returns None if `capture` is partial and lacks the requested bytes. Raises `DamagedArchiveError`."""
    headers = (
        capture.http_headers
        if capture.http_headers.raw
        else HeaderBlock(_format_header_block(200, {"Content-Type": capture.media_type}))
    )
    range_match = _CONTENT_RANGE.fullmatch(headers.get("content-range")) if headers.status == 206 else None
    offset, size = (
        (int(range_match[1]), int(range_match[2])) if range_match else (0, capture.original.payload_size)
    )
    requested_range = parse_byte_range(get_header(request.headers, "range"), size)
    is_unencoded = not (headers.get("content-encoding") or headers.get("transfer-encoding"))
    if requested_range is not None and headers.status in (200, 206) and is_unencoded:
        is_open_ended = get_header(request.headers, "range").endswith("-")
        return _build_range_response(
            capture,
            headers,
            requested_range[: _MAX_OPEN_RANGE_BYTES if is_open_ended else MAX_BODY_BYTES],
            offset,
            size,
        )
    if headers.status == 206 and requested_range is None:
        return None
    if capture.original.payload_size > MAX_BODY_BYTES:
        raise ResponseTooLargeError
    if capture.url != request.url and (jsonp_body := _rewrite_jsonp_callback(capture, request.url)):
        return ReplayResponse(
            _replace_headers(headers, headers.status or 200, {"Content-Encoding": ""}), jsonp_body
        )
    with capture.open(raw=True) as body:
        return ReplayResponse(headers.raw, body.read(), is_constant)


def _build_range_response(
    capture: Capture, headers: HeaderBlock, requested_range: range, offset: int, size: int
) -> ReplayResponse | None:
    """`capture` starts at byte `offset` of a file of `size` bytes."""
    if not requested_range:
        return ReplayResponse(
            _replace_headers(headers, 416, {"Content-Range": format_content_range(requested_range, size)}),
            b"",
        )
    if not offset <= requested_range.start < offset + capture.original.payload_size:
        return None
    with capture.open(raw=True) as body:
        for position in range(offset, requested_range.start, CHUNK_SIZE):
            body.read(min(CHUNK_SIZE, requested_range.start - position))
        data = body.read(len(requested_range))
    return ReplayResponse(
        _replace_headers(
            headers, 206, {"Content-Range": format_content_range(requested_range[: len(data)], size)}
        ),
        data,
    )


def _rewrite_jsonp_callback(capture: Capture, url: str) -> bytes | None:
    """A page generates a new JSONP callback name on each load."""
    if not capture.media_type.endswith(("javascript", "json")):
        return None
    body = capture.body()
    prefix, remainder = body[:_JSONP_SEARCH_BYTES], body[_JSONP_SEARCH_BYTES:]
    for new, old in diff_urls(url, capture.url) or ():
        if old and f"{old}(".encode() in prefix:
            return prefix.replace(old.encode(), new.encode()) + remainder
    return None


def build_preflight_response(request: ReplayRequest) -> ReplayResponse:
    """Allows the request. The live tab may have cached its preflight, in which case none is archived."""
    header_values = {
        "Access-Control-Allow-Origin": get_header(request.headers, "origin"),
        "Access-Control-Allow-Methods": get_header(request.headers, "access-control-request-method"),
        "Access-Control-Allow-Headers": get_header(request.headers, "access-control-request-headers"),
        "Access-Control-Allow-Credentials": "true",
    }
    return ReplayResponse(_format_header_block(204, header_values), b"")


def build_not_found_response(text: str) -> ReplayResponse:
    header_values = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    return ReplayResponse(_format_header_block(404, header_values), text.encode(errors="replace"))


def build_websocket_transcript(handshake: Capture, transcript: Capture | None) -> WebSocketTranscript:
    _, _, response = handshake.body().partition(b"\r\n\r\n")
    lines = map(json.loads, transcript.body().splitlines() if transcript else ())
    messages = [
        None if line["from"] == "page" else line["text"] if "text" in line else b64decode(line["base64"])
        for line in lines
    ]
    return WebSocketTranscript(HeaderBlock(response).get("sec-websocket-protocol"), messages)


def _replace_headers(headers: HeaderBlock, status: int, header_values: dict[str, str]) -> bytes:
    replaced = {name.lower() for name in header_values}
    kept_lines = [f"{name}: {value}\r\n" for name, value in headers.fields if name.lower() not in replaced]
    return _format_header_block(status, header_values, "".join(kept_lines))


def _format_header_block(status: int, header_values: dict[str, str], extra_lines: str = "") -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in header_values.items() if value)
    return f"HTTP/1.1 {status} \r\n{extra_lines}{lines}\r\n".encode()
