"""Parses host names and HTTP/1 responses as leniently as Chromium does."""

import re
from time import time

import h11
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import http
from mitmproxy.net.http.http1 import expected_http_body_size
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._events import ResponseHeaders, ResponseProtocolError
from mitmproxy.proxy.layers.http._http1 import Http1Client, make_body_reader

from browsercrawl.model import FetchError
from browsercrawl.proxy.flow import ErrorMessage
from browsercrawl.util import urls

MAX_HEADER_BYTES = 256 << 10  # Chromium's limit

_HEADERS_START = re.compile(rb".{0,4}?(?=HTTP)", re.IGNORECASE | re.DOTALL)
_HEADERS_END = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(rb"HTTP(?:/(\d\.\d))?\S*[ \t]*(\d{0,3})\d*[ \t]*([^\r\n]*)", re.IGNORECASE)
_FOLD = re.compile(rb"\r?\n[ \t]+")
_FIELD = re.compile(rb"^([\w!#$%&'*+.^`|~-]+)[ \t]*:([^\r\n]*)", re.MULTILINE)
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]+)[ \t]*(;.*)?")


def parse_authority(authority: str | bytes, check: bool = True) -> tuple[str, int | None]:
    """Unlike mitmproxy's function, accepts any host that a browser does, and does not decode Punycode."""
    text = authority if isinstance(authority, str) else authority.decode("ascii")
    url = urls.normalize_url(f"http://{text}/")
    if url is None:
        raise ValueError(f"invalid authority: {text!r}")
    parts = urls.split_url(url)
    return parts.host.strip("[]"), parts.port if re.search(r":\d+$", text) else None


class RawResponse(http.Response):
    header_bytes: bytes
    """The status line and headers, byte for byte."""


def parse_response_headers(header_bytes: bytes) -> RawResponse:
    """Skips lines that are not headers, and normalizes the framing headers for mitmproxy."""
    status_line = _STATUS_LINE.match(header_bytes)
    assert status_line, "header_bytes must begin with HTTP"
    number, status, reason = status_line.groups()
    version = b"HTTP/1.1" if number and number >= b"1.1" else b"HTTP/1.0"
    fields = _FIELD.findall(_FOLD.sub(b" ", header_bytes[status_line.end() :]))
    headers = http.Headers([(name, value.strip(b" \t")) for name, value in fields])
    codings = headers.pop("transfer-encoding", "").lower()
    lengths = {length.strip() for length in headers.get("content-length", "").split(",")}
    if version == b"HTTP/1.1" and "chunked" in map(str.strip, codings.split(",")):
        headers.pop("content-length", None)
        headers["Transfer-Encoding"] = "chunked"
    elif len(lengths) > 1:
        raise ValueError("its Content-Length headers disagree")
    elif re.fullmatch("[0-9]{1,18}", length := lengths.pop()):
        headers["Content-Length"] = str(int(length))
    else:
        headers.pop("content-length", None)
    response = RawResponse(version, int(status or 200), reason, headers, None, None, time(), None)
    response.header_bytes = header_bytes
    return response


def build_stored_response(header_bytes: bytes, body: bytes, *, set_content_length: bool) -> http.Response:
    """An archived response, without the headers that described its original connection."""
    response = parse_response_headers(header_bytes)
    response.http_version, response.raw_content = "HTTP/1.1", body
    for name in ("connection", "transfer-encoding"):
        response.headers.pop(name, None)
    if set_content_length:
        response.headers["Content-Length"] = str(len(body))
    return response


class ChunkReader:
    """Replaces h11's chunked reader, since h11 rejects bare LF and mitmproxy rejects trailers."""

    def __init__(self) -> None:
        self._remaining = 0
        self._in_trailers = False

    def __call__(self, buffer: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        while not self._remaining:
            line = _read_line(buffer)
            if line is None:
                return None
            if self._in_trailers and not line:
                return h11.EndOfMessage()
            if line and not self._in_trailers:
                if not (size := _CHUNK_SIZE.fullmatch(line)):
                    raise h11.RemoteProtocolError("a chunk has no valid size")
                self._remaining = int(size[1], 16)
                self._in_trailers = not self._remaining
        data = buffer.maybe_extract_at_most(min(self._remaining, len(buffer)))
        self._remaining -= len(data or b"")
        return h11.Data(data=bytes(data)) if data else None

    def read_eof(self) -> h11.EndOfMessage:
        if not self._in_trailers:
            raise h11.RemoteProtocolError("peer closed connection before the last chunk")
        return h11.EndOfMessage()


def _read_line(buffer: ReceiveBuffer) -> bytes | None:
    length = buffer._data.find(b"\n") + 1
    if not length and len(buffer) > MAX_HEADER_BYTES:
        raise h11.RemoteProtocolError("a chunk's size line has no end")
    line = buffer.maybe_extract_at_most(length)
    return bytes(line).rstrip(b"\r\n") if line else None


class LenientHttp1Client(Http1Client):
    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        if not (isinstance(event, events.DataReceived) and self.request and self.stream_id):
            yield from super().read_headers(event)
            return
        try:
            response = self._read_final_response()
        except ValueError as error:
            yield from self._fail_response(ErrorMessage(FetchError.PROTOCOL, str(error)))
            return
        if response:
            size = expected_http_body_size(self.request, response)
            self.response = response
            self.body_reader = ChunkReader() if size is None else make_body_reader(size)  # type: ignore[assignment]
            self.state = self.read_body
            yield ReceiveHttp(ResponseHeaders(self.stream_id, response, size == 0))
            yield from self.state(event)

    def _read_final_response(self) -> RawResponse | None:
        """Skips interim responses, such as 103 Early Hints."""
        while True:
            received = bytes(self.buf)
            start = _HEADERS_START.match(received)
            if not start and len(received) >= 8:
                raise ValueError("it did not begin with a status line")
            end = _HEADERS_END.search(received, start.end(), MAX_HEADER_BYTES) if start else None
            if not (start and end):
                if len(received) > MAX_HEADER_BYTES:
                    raise ValueError(f"its headers are longer than {MAX_HEADER_BYTES >> 10} KiB")
                return None
            self.buf.maybe_extract_at_most(end.end())
            response = parse_response_headers(received[start.end() : end.end()])
            if response.status_code == 101 or response.status_code // 100 != 1:
                return response

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed) and self.conn.error:
            # A reset must not be treated as the end of a body that has no Content-Length.
            yield from self._fail_response(ErrorMessage(FetchError.LOST, self.conn.error))
        else:
            yield from super().read_body(event)

    def _fail_response(self, error_message: ErrorMessage) -> CommandGenerator[None]:
        assert self.stream_id
        self.state = self.done
        yield commands.CloseConnection(self.conn)
        yield ReceiveHttp(ResponseProtocolError(self.stream_id, error_message, ResponseProtocolError.code))
