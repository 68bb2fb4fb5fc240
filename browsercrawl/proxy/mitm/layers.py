"""The mitmproxy layers of a connection. Only HTTP is accepted, so nothing is tunneled unrecorded."""

from dataclasses import dataclass

from mitmproxy.connection import ConnectionState
from mitmproxy.net import check
from mitmproxy.net.http import url
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import ClientTLSLayer, HttpLayer
from mitmproxy.proxy.layers import http as mitmproxy_http
from mitmproxy.proxy.layers.http import GetHttpConnection, HTTPMode
from mitmproxy.proxy.layers.http._events import RequestData, RequestEndOfMessage, RequestHeaders

from browsercrawl.proxy.flow import Flow
from browsercrawl.proxy.mitm.http1 import LenientHttp1Client, parse_authority
from browsercrawl.proxy.mitm.http2 import BrowserWindowUpdate, FlowControlledHttp2Client
from browsercrawl.proxy.mitm.stream import KillFlow, RecordingStream, StreamOwner

# mitmproxy looks these up by name, and has no extension point for them.
mitmproxy_http.Http1Client = LenientHttp1Client  # type: ignore[attr-defined]
mitmproxy_http.Http2Client = FlowControlledHttp2Client  # type: ignore[attr-defined]
url.parse_authority = parse_authority
check.is_valid_host = lambda host: host.isascii()

_MAX_CONNECT_BYTES = 1 << 16


@dataclass
class CrawlerRequest(events.Event):
    """Starts a flow of `HttpClient`."""

    flow: Flow


class ConnectLayer(layer.Layer):
    """Accepts a CONNECT without connecting to the origin, then delegates to a TLS or HTTP layer."""

    def __init__(self, context: Context, owner: StreamOwner) -> None:
        super().__init__(context)
        self._owner = owner
        self._received = b""

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(self.context.client)
        if not isinstance(event, events.DataReceived):
            return
        self._received += event.data
        if len(self._received) < len(b"CONNECT "):
            return
        if self.context.server.address or not self._received.startswith(b"CONNECT "):
            child = self._create_child_layer()
            self._handle_event = child.handle_event  # type: ignore[method-assign]
            yield from child.handle_event(events.Start())
            yield from child.handle_event(events.DataReceived(self.context.client, self._received))
        elif b"\r\n\r\n" in self._received or len(self._received) > _MAX_CONNECT_BYTES:
            yield from self._respond_to_connect()

    def _respond_to_connect(self) -> CommandGenerator[None]:
        try:
            host, port = parse_authority(self._received.split(b" ")[1])
        except ValueError:
            yield commands.CloseConnection(self.context.client)
        else:
            self.context.server.address, self._received = (host, port or 443), b""
            yield commands.SendData(self.context.client, b"HTTP/1.1 200 Connection established\r\n\r\n")

    def _create_child_layer(self) -> layer.Layer:
        if not self.context.server.address:
            return RecordingHttpLayer(self.context, HTTPMode.regular, self._owner)
        if not starts_like_tls_record(self._received):
            return RecordingHttpLayer(self.context, HTTPMode.transparent, self._owner)
        self.context.server.tls = True
        tls = ClientTLSLayer(self.context)
        tls.child_layer = RecordingHttpLayer(self.context, HTTPMode.transparent, self._owner)
        return tls


class RecordingHttpLayer(HttpLayer):
    """mitmproxy's HTTP layer, using `RecordingStream`."""

    def __init__(self, context: Context, mode: HTTPMode, owner: StreamOwner) -> None:
        super().__init__(context, mode)
        self._owner = owner
        self._last_stream_id = 0

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, KillFlow):
            if event.stream.stream_id in self.streams:
                yield from self.event_to_child(event.stream, event)
        elif isinstance(event, CrawlerRequest):
            yield from self._start_crawler_request(event.flow)
        else:
            yield from super()._handle_event(event)
            if isinstance(event, events.DataReceived) and event.connection is self.context.client:
                for origin, stack in list(self.connections.items()):
                    is_read = origin.state & ConnectionState.CAN_READ
                    if origin is not event.connection and origin.alpn == b"h2" and is_read:
                        yield from self.event_to_child(stack, BrowserWindowUpdate())

    def _start_crawler_request(self, flow: Flow) -> CommandGenerator[None]:
        stream_id = self._last_stream_id = self._last_stream_id + 1
        yield from self.make_stream(stream_id)
        stream = self.streams[stream_id]
        assert isinstance(stream, RecordingStream)
        self._owner.register_flow(stream, flow)
        body = flow.request.raw_content
        yield from self.event_to_child(stream, RequestHeaders(stream_id, flow.request, not body, flow))
        if body:
            yield from self.event_to_child(stream, RequestData(stream_id, body))
        yield from self.event_to_child(stream, RequestEndOfMessage(stream_id))

    def make_stream(self, stream_id: int) -> CommandGenerator[None]:
        self.streams[stream_id] = RecordingStream(self.context.fork(), stream_id, self._owner)
        yield from self.event_to_child(self.streams[stream_id], events.Start())

    def get_connection(self, event: GetHttpConnection, *, reuse: bool = True) -> CommandGenerator[None]:
        for origin in self.connections:
            if not origin.connected:
                origin.error = None  # otherwise one connection error would fail every later request
        yield from super().get_connection(event, reuse=reuse)
