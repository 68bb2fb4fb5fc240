"""Writes HTTP exchanges and WebSocket messages to the archive."""

import asyncio
import json
import re
from base64 import b64encode
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from mitmproxy import http
from mitmproxy.connection import Server
from mitmproxy.net.http.status_codes import RESPONSES  # noqa: TID251 (a constant table)
from mitmproxy.websocket import WebSocketMessage

from browsercrawl.archive.replay_metadata import make_metadata_header, select_public_storage
from browsercrawl.archive.writer import ArchiveWriter, HttpMessages, SpooledBody
from browsercrawl.model import FetchError
from browsercrawl.policy.redirects import get_redirect_location
from browsercrawl.proxy.addons.tls import CIPHER_SUITES
from browsercrawl.proxy.flow import Flow
from browsercrawl.proxy.mitm.http1 import RawResponse
from browsercrawl.proxy.redactor import REDACTED_HEADER, ExchangeRedactor
from browsercrawl.util.redaction import Secrets
from browsercrawl.warc.records import HOLDS_SECRET_HEADER

HTTP_NORMALIZATION = (
    "Chunked bodies are stored de-chunked, without their Transfer-Encoding and Content-Length headers. "
    "Interim responses and trailers are left out. HTTP/2 messages are written in HTTP/1.1 syntax. "
    "All other response header bytes are as received."
)

_FRAMING = re.compile(rb"^(?:transfer-encoding|content-length)[ \t]*:.*\n(?:[ \t].*\n)*", re.I | re.MULTILINE)
_CHUNKED = re.compile(rb"^transfer-encoding[ \t]*:.*chunked.*\n", re.I | re.MULTILINE)
TRUNCATION_REASONS = {
    FetchError.TOO_LARGE: "length",
    FetchError.TIMEOUT: "time",
    FetchError.ABANDONED: "time",
    FetchError.LOST: "disconnect",
    FetchError.CANCELLED: "disconnect",
}


def serialize_response_headers(response: http.Response) -> bytes:
    if isinstance(response, RawResponse):
        header_bytes = response.header_bytes
    else:
        status = response.status_code
        header_bytes = _serialize_header_block(
            f"HTTP/1.1 {status} {RESPONSES.get(status, '')}".encode(), response.headers.fields
        )
    if "transfer-encoding" in response.headers:
        return _FRAMING.sub(b"", header_bytes)
    return _CHUNKED.sub(b"", header_bytes)  # an HTTP/1.0 server may declare chunking without using it


def serialize_request_headers(request: http.Request) -> bytes:
    """Omits `Proxy-Authorization` and `Transfer-Encoding`."""
    fields = [
        (name, value)
        for name, value in request.headers.fields
        if name.lower() not in (b"proxy-authorization", b"transfer-encoding")
    ]
    if "host" not in request.headers:
        fields.insert(0, (b"host", request.data.authority))
    return _serialize_header_block(b"%s %s HTTP/1.1" % (request.data.method, request.data.path), fields)


def _serialize_header_block(first_line: bytes, fields: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join([first_line, *map(b": ".join, fields), b"", b""])


class HttpRecorder:
    """Spools each response body, and writes the records when the flow closes."""

    def __init__(self, archive: ArchiveWriter, secrets: Secrets) -> None:
        self._archive = archive
        self._secrets = secrets
        self._redactor = ExchangeRedactor(secrets)

    def responseheaders(self, flow: Flow) -> None:
        if flow.exchange.from_cache:
            return
        body = self._archive.create_body()
        flow.on_data.append(body.write)
        if flow.session.request_log.should_record:
            flow.on_close.append(partial(self._write_exchange, self._build_messages(flow, body)))
        else:
            flow.session.unrecorded_bodies[flow.exchange] = body

    def _build_messages(self, flow: Flow, body: SpooledBody) -> HttpMessages:
        """Called before later addons change the response for the tab."""
        origin, response = flow.server_conn, flow.not_modified or flow.received_response
        protocol = "h2" if response.is_http2 else response.http_version.lower()
        return HttpMessages(
            url=flow.exchange.url,
            started=flow.exchange.started,
            request_header_bytes=serialize_request_headers(flow.request),
            request_body=self._archive.create_body(),
            response_header_bytes=serialize_response_headers(response),
            response_body=body,
            ip_address=origin.peername[0] if origin.peername else None,
            protocols=[protocol, *_get_tls_protocols(origin)],
            cipher_suite=origin.cipher and CIPHER_SUITES.get(origin.cipher, origin.cipher),
            extra_warc_headers=flow.record_fields,
            revalidated_capture=flow.previous_capture if flow.not_modified else None,
        )

    def _write_exchange(self, messages: HttpMessages, flow: Flow) -> None:
        exchange = flow.exchange
        if exchange.error:
            messages.truncated = TRUNCATION_REASONS.get(exchange.error, "unspecified")

        async def write_records() -> None:
            if (
                exchange.is_html
                and exchange.size
                and not (flow.is_crawler_request or get_redirect_location(exchange))
            ):
                messages.response_warc_headers.append(await self._make_metadata_header(flow))
            messages.request_body.write(self._redactor.redact_messages(messages, flow))
            if self._redactor.should_search_body(exchange):
                await asyncio.to_thread(self._redactor.flag_secret_in_body, messages, exchange)
            if flow.is_websocket:
                await self._write_handshake(messages)
            else:
                write_result = await self._archive.write_exchange(messages)
                exchange.location, exchange.digest = write_result.location, write_result.digest
                exchange.is_revisit = write_result.is_revisit

        flow.write_task = flow.session.schedule_write(write_records())

    async def _make_metadata_header(self, flow: Flow) -> tuple[str, str]:
        settings, pending = flow.settings, flow.session.request_log.tab_state.storage
        storage = await pending if pending and flow.document_url else {}
        public_storage = select_public_storage(storage, self._secrets, is_logged_in=settings.logged_in)
        return make_metadata_header(settings.page.scale, public_storage)

    async def _write_handshake(self, messages: HttpMessages) -> None:
        """Readers reject ws: response records, and the equivalent http: URL would hide a page at replay."""
        handshake = self._archive.create_body()
        for chunk in chain(
            [messages.request_header_bytes, messages.response_header_bytes], messages.response_body
        ):
            handshake.write(chunk)
        messages.request_body.close()
        messages.response_body.close()
        fields = [("WARC-IP-Address", messages.ip_address)] if messages.ip_address else []
        uri = f"urn:websocket-handshake:{messages.url}"
        await self._archive.write_resource(
            uri, "application/http", handshake, messages.started, fields + messages.extra_warc_headers
        )


def _get_tls_protocols(origin: Server) -> list[str]:
    return [origin.tls_version.replace("TLSv", "tls/")] if origin.tls_version else []


class WebSocketRecorder:
    """Writes the messages of a WebSocket, in both directions, as one record of JSON lines."""

    def __init__(self, archive: ArchiveWriter, secrets: Secrets) -> None:
        self._archive = archive
        self._secrets = secrets
        self._transcripts: dict[Flow, tuple[SpooledBody, dict[str, str]]] = {}

    def websocket_message(self, flow: Flow) -> None:
        assert flow.websocket
        message = flow.websocket.messages.pop()  # otherwise mitmproxy retains every message
        if message.dropped or flow.is_closed or not flow.session.request_log.should_record:
            return
        if flow not in self._transcripts:
            self._transcripts[flow] = (self._archive.create_body(), {})
            flow.on_close.append(self._write_transcript)
        transcript, fields = self._transcripts[flow]
        content = self._secrets.redact(message.content) if message.from_client else message.content
        if content != message.content:
            fields[REDACTED_HEADER] = "sent-messages"
        elif self._secrets.occurs_in(content):
            fields[HOLDS_SECRET_HEADER] = "payload"
        transcript.write(_serialize_websocket_message(message, content))
        flow.count_bytes(len(content))

    def _write_transcript(self, flow: Flow) -> None:
        transcript, fields = self._transcripts.pop(flow)
        exchange = flow.exchange
        if exchange.error:
            fields["WARC-Truncated"] = TRUNCATION_REASONS.get(exchange.error, "unspecified")
        uri = f"urn:websocket:{self._secrets.redact(exchange.url)}"

        async def write_records() -> None:
            await self._archive.write_resource(
                uri, "application/jsonl", transcript, exchange.started, list(fields.items())
            )

        flow.session.schedule_write(write_records())


def _serialize_websocket_message(message: WebSocketMessage, content: bytes) -> bytes:
    entry = {
        "time": datetime.fromtimestamp(message.timestamp, UTC).isoformat(timespec="milliseconds"),
        "from": "page" if message.from_client else "server",
    }
    if message.is_text:
        entry["text"] = content.decode(errors="replace")
    else:
        entry["base64"] = b64encode(content).decode()
    return json.dumps(entry, ensure_ascii=False).encode() + b"\n"
