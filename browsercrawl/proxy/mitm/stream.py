"""Extends mitmproxy's state machine for one exchange.

A stream can be killed in any state, continue without the browser and resend its request. It never
generates an error page.
"""

from dataclasses import dataclass
from time import monotonic
from typing import Protocol

from mitmproxy import connection, http
from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import DropStream, HttpStream, SendHttp
from mitmproxy.proxy.layers.http._events import (
    ErrorCode,
    RequestData,
    RequestEndOfMessage,
    RequestHeaders,
    RequestProtocolError,
    ResponseData,
    ResponseEndOfMessage,
    ResponseHeaders,
    ResponseProtocolError,
    ResponseTrailers,
)
from mitmproxy.proxy.layers.http._hooks import HttpResponseHook
from mitmproxy.proxy.layers.websocket import WebsocketMessageHook

from browsercrawl.model import FetchError
from browsercrawl.proxy.flow import ErrorMessage, Flow
from browsercrawl.proxy.mitm.http2 import count_buffered_frames

MAX_BUFFERED_BYTES = 32 << 20
"""The size limit for a request body or a WebSocket message, both of which are buffered in memory."""
_FRAME_BYTES = 1 << 14
_MAX_RESENDS = 10
_MISSING_ISSUER = "unable to get local issuer certificate"
_HTTP1_REQUIRED = "HTTP_1_1_REQUIRED"
# Chromium retries after a silent close. Conflicting Content-Length headers make it fail the request.
_NETWORK_ERROR = b"HTTP/1.1 502 Failed\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"


@dataclass
class KillFlow(events.Event):
    """Notifies a stream that its flow was closed with an error."""

    stream: RecordingStream


@dataclass
class Http1RequiredHook(commands.StartHook):  # type: ignore[no-untyped-call]
    """The origin requires HTTP/1.1, as IIS does with Windows authentication."""

    flow: Flow


class StreamOwner(Protocol):
    """What the layers need from their `ProxyConnection`."""

    def create_flow(self, stream: RecordingStream, request: http.Request) -> Flow | None: ...
    def register_flow(self, stream: RecordingStream, flow: Flow) -> None: ...
    def get_origin_connections(self) -> list[connection.Connection]: ...
    def run_hook_synchronously(self, hook: commands.StartHook) -> None: ...


class RecordingStream(HttpStream):
    flow: Flow

    def __init__(self, context: Context, stream_id: int, owner: StreamOwner) -> None:
        super().__init__(context, stream_id)
        self._owner = owner
        self._is_killed = False
        self._has_responded_to_browser = False
        self._reused_connection = False
        self._resend_count = 0
        self._buffered_bytes = 0

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        """Handles kills, disconnects and the buffer limit immediately, even while a hook is running."""
        if self._is_killed or isinstance(event, ResponseTrailers):
            return
        if isinstance(event, RequestHeaders) and not event.replay_flow:
            event.replay_flow = self._owner.create_flow(self, event.request)
            if not event.replay_flow:
                yield from self._send_network_error()
                return
        if isinstance(event, KillFlow):
            yield from self._kill_stream()
        elif isinstance(event, RequestProtocolError):
            if self._should_finish_after_cancel():
                self.flow.record_only = self._has_responded_to_browser = True
            else:
                yield from self._fail_flow(FetchError.CANCELLED)
        elif self._exceeds_buffer_limit(event):
            yield from self._fail_flow(
                FetchError.TOO_LARGE, f"more than {MAX_BUFFERED_BYTES >> 20} MiB had to be held in memory"
            )
        else:
            yield from super().handle_event(event)

    def _should_finish_after_cancel(self) -> bool:
        """Chromium cancels redirects, errors and very long pages, but their records must be complete."""
        response = self.flow.response
        if not response or response.status_code == 101:
            return False
        length = response.headers.get("content-length", "")
        is_small = length.isdecimal() and len(length) <= 6  # under a megabyte
        return (
            self.flow.record_only or bool(self.flow.document_url) or response.status_code >= 300 or is_small
        )

    def _exceeds_buffer_limit(self, event: events.Event) -> bool:
        # An HTTP/1 origin gets no back-pressure from one stream of an HTTP/2 tab.
        is_unchecked = isinstance(event, ResponseData) and self.context.server.alpn != b"h2"
        if (
            is_unchecked
            and count_buffered_frames(self.context, self.stream_id) > MAX_BUFFERED_BYTES // _FRAME_BYTES
        ):
            return True
        if isinstance(event, RequestData) or (
            isinstance(event, ResponseData) and (self._paused or self.child_layer)
        ):
            self._buffered_bytes += len(event.data)
        return self._buffered_bytes > MAX_BUFFERED_BYTES

    def make_server_connection(self) -> CommandGenerator[bool]:
        established = {server.id for server in self._owner.get_origin_connections()}
        connected = yield from super().make_server_connection()
        if connected:
            self._reused_connection = self.context.server.id in established
            self.flow.awaits_origin, self.flow.last_active = True, monotonic()
        return connected

    def state_wait_for_response_headers(self, event: ResponseHeaders) -> CommandGenerator[None]:
        event.response.stream = self.flow.relay_chunk
        yield from super().state_wait_for_response_headers(event)
        if self.flow.not_modified:
            self.response_body_buf += self.flow.received_response.raw_content or b""
        if self.flow.record_only and not (self.flow.is_crawler_request or self._is_killed):
            yield from self._send_no_content()

    def start_response_stream(self) -> CommandGenerator[None]:
        if self.flow.record_only or self.flow.should_resend:
            self.server_state = self.state_stream_response_body
        else:
            self._has_responded_to_browser = True
            yield from super().start_response_stream()

    def send_response(self, already_streamed: bool = False) -> CommandGenerator[None]:
        flow = self.flow
        if flow.error:
            yield from self._kill_stream()
            return
        if flow.received_response.status_code != 101:
            flow.awaits_origin = False
        if flow.should_resend:
            flow.should_resend = False
            yield HttpResponseHook(flow)  # lets the connection become idle, so that it is reused
            yield from self._resend_request()
            return
        if not flow.awaits_origin:
            flow.close()
        if not flow.record_only:
            self._has_responded_to_browser = True
            yield from super().send_response(already_streamed)
            return
        if not (flow.is_crawler_request or self._has_responded_to_browser):
            yield from self._send_no_content()
        yield DropStream(self.stream_id)

    def passthrough(self, event: events.Event) -> CommandGenerator[None]:
        """Runs the hook for each WebSocket message synchronously, so that messages cannot queue up."""
        next_event: events.Event | None = event
        while next_event:
            produced, next_event = super().passthrough(next_event), None
            for command in produced:
                if isinstance(command, WebsocketMessageHook):
                    self._buffered_bytes = 0
                    self._owner.run_hook_synchronously(command)
                    next_event = events.HookCompleted(command)
                else:
                    yield command

    def check_killed(self, emit_error_hook: bool) -> CommandGenerator[bool]:
        if self.flow.error:
            yield from self._kill_stream()
        return self._is_killed

    def handle_protocol_error(
        self, event: RequestProtocolError | ResponseProtocolError
    ) -> CommandGenerator[None]:
        message = event.message
        if self._is_killed:
            return
        if isinstance(message, ErrorMessage):
            yield from self._fail_flow(message.error, str(message))
        elif _MISSING_ISSUER in message and not self._resend_count:
            self._resend_count += 1  # `OriginTls` has tried to download the issuer
            yield from self._resend_request()
        elif not self.flow.awaits_origin:
            yield from self._fail_flow(*_classify_tls_error(message))
        elif self._is_unprocessed_request(message) and self._resend_count < _MAX_RESENDS:
            if _HTTP1_REQUIRED in message:
                self.context.server.state &= ~ConnectionState.CAN_WRITE  # so that it is not used again
                self._owner.run_hook_synchronously(Http1RequiredHook(self.flow))
            self._resend_count += 1
            yield from self._resend_request()
        elif "protocol error" in message and "peer closed" not in message:
            yield from self._fail_flow(FetchError.PROTOCOL, message)
        else:
            yield from self._fail_flow(
                FetchError.LOST, "" if self.flow.response else "the server sent no response"
            )

    def _is_unprocessed_request(self, message: str) -> bool:
        """A server may close an idle connection just as a request is sent. Browsers then retry."""
        was_stale = self._reused_connection and not self.context.server.connected
        return not self.flow.response and (
            was_stale or "REFUSED_STREAM" in message or _HTTP1_REQUIRED in message
        )

    def _resend_request(self) -> CommandGenerator[None]:
        self.flow.response, self.flow.awaits_origin = None, False
        self.server_state = self.state_wait_for_response_headers
        if (yield from self.make_server_connection()):
            request, origin = self.flow.request, self.context.server
            yield SendHttp(RequestHeaders(self.stream_id, request, not request.raw_content), origin)
            if request.raw_content:
                yield SendHttp(RequestData(self.stream_id, request.raw_content), origin)
            yield SendHttp(RequestEndOfMessage(self.stream_id), origin)

    def _send_no_content(self) -> CommandGenerator[None]:
        self._has_responded_to_browser = True
        # The origin's connection may stay busy, so the tab must not reuse its connection.
        no_content = http.Response.make(204, headers={"Connection": "close", "Cache-Control": "no-store"})
        yield SendHttp(ResponseHeaders(self.stream_id, no_content, True), self.context.client)
        yield SendHttp(ResponseEndOfMessage(self.stream_id), self.context.client)

    def _fail_flow(self, error: FetchError, message: str = "") -> CommandGenerator[None]:
        self.flow.close(error, message)
        yield from self._kill_stream()

    def _kill_stream(self) -> CommandGenerator[None]:
        self._is_killed = True
        self.client_state = self.server_state = self.state_errored  # for events queued during a hook
        if self.flow.awaits_origin:
            cancel = RequestProtocolError(self.stream_id, "cancelled", RequestProtocolError.code)
            yield SendHttp(cancel, self.context.server)
        if self.flow.is_crawler_request or (self.flow.record_only and self._has_responded_to_browser):
            yield DropStream(self.stream_id)
        else:
            yield from self._send_network_error()

    def _send_network_error(self) -> CommandGenerator[None]:
        self._is_killed = True
        if self.context.client.alpn != b"h2" and not self._has_responded_to_browser:
            yield commands.SendData(self.context.client, _NETWORK_ERROR)
        yield SendHttp(
            ResponseProtocolError(self.stream_id, "", ErrorCode.KILL), self.context.client
        )  # no error page
        yield DropStream(self.stream_id)


def _classify_tls_error(message: str) -> tuple[FetchError, str]:
    """The dialer classifies its own errors, so any other connection error is from the TLS handshake."""
    if reason := message.partition("Certificate verify failed: ")[2]:
        return FetchError.CERTIFICATE, f"{reason}; pass --ca-file with its authority, or --insecure"
    if "cannot agree on a TLS version" in message:
        return FetchError.TLS, "the server offers nothing newer than TLS 1.1"
    if message == "connection closed":
        return FetchError.TLS, "the server did not complete it"
    return FetchError.TLS, message
