"""A browser connection with its connections to origins, and the dispatch of hooks to addons."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from time import time
from typing import Any

from mitmproxy import connection, http, options
from mitmproxy.proxy import commands, events, server
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.server_hooks import ClientDisconnectedHook

from browsercrawl.errors import BrowsercrawlError
from browsercrawl.model import FetchError
from browsercrawl.proxy.flow import ErrorMessage, Flow, bracket_ipv6
from browsercrawl.proxy.mitm.layers import ConnectLayer, CrawlerRequest, RecordingHttpLayer
from browsercrawl.proxy.mitm.stream import KillFlow, RecordingStream
from browsercrawl.proxy.session import CaptureSession, SessionRegistry
from browsercrawl.settings.model import Settings
from browsercrawl.util.urls import UrlComponents

log = logging.getLogger(__name__)

Socket = tuple[asyncio.StreamReader, asyncio.StreamWriter]
DialFunction = Callable[[str, int, bool], Awaitable[Socket | ErrorMessage]]
"""The arguments are the host, the port, and whether an upstream proxy must use CONNECT."""


class _Options(options.Options):
    """Class attributes bypass mitmproxy's option lookup, which copies the value on every read."""

    body_size_limit = stream_large_bodies = None
    normalize_outbound_headers = websocket = True
    proxy_debug = rawtcp = store_streamed_bodies = validate_inbound_headers = False
    http2_ping_keepalive = 0


class AddonManager:
    """The addons and shared state of one proxy. mitmproxy's `Master` is not used, since it is global."""

    def __init__(self, settings: Settings, addons: Sequence[object], dial: DialFunction) -> None:
        self.settings = settings
        self.dial = dial
        self.options = _Options()
        self.connections: set[ProxyConnection] = set()
        self.sessions = SessionRegistry()
        self._addons = addons
        self._handlers_by_hook: dict[str, list[Callable[..., Awaitable[None] | None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def get_hook_handlers(self, hook: str) -> list[Callable[..., Awaitable[None] | None]]:
        if hook not in self._handlers_by_hook:
            self._handlers_by_hook[hook] = [
                getattr(addon, hook) for addon in self._addons if hasattr(addon, hook)
            ]
        return self._handlers_by_hook[hook]

    def spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        handlers = [handler for client in list(self.connections) for handler in client.disconnect()]
        await asyncio.gather(*handlers, *self._tasks, return_exceptions=True)


class ProxyConnection(server.ConnectionHandler):
    def __init__(
        self, manager: AddonManager, get_session: Callable[[], CaptureSession | None] = lambda: None
    ) -> None:
        placeholder_address = ("", 0)
        client = connection.Client(
            peername=placeholder_address, sockname=placeholder_address, timestamp_start=time()
        )
        self._context = Context(client, manager.options)
        super().__init__(self._context)
        self._manager = manager
        self._get_session = get_session
        self._flows: set[Flow] = set()
        self._idle = asyncio.Event()
        self._idle.set()
        manager.connections.add(self)

    async def serve_browser(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Handle a tab's requests until it disconnects."""
        self.client.state = connection.ConnectionState.OPEN
        self.transports[self.client] = server.ConnectionIO(None, reader, writer)
        self.layer = ConnectLayer(self._context, self)
        try:
            await self.handle_client()
        finally:
            writer.close()
            self.disconnect()

    async def send_request(self, flow: Flow) -> None:
        """Send a request of `HttpClient`. The connection to the origin stays open for reuse."""
        if not isinstance(self.layer, RecordingHttpLayer):
            self.layer = RecordingHttpLayer(self._context, HTTPMode.regular, self)
            await self.server_event(events.Start())
        await self.server_event(CrawlerRequest(flow))
        await self._idle.wait()

    def disconnect(self) -> list[asyncio.Task[None]]:
        self._manager.connections.discard(self)
        for flow in list(self._flows):
            flow.close(FetchError.ABANDONED)
        return [io.handler for io in self.transports.values() if io.handler and io.handler.cancel()]

    def get_origin_connections(self) -> list[connection.Connection]:
        """The connections to origins that are ready for use."""
        return [
            peer
            for peer in self.transports
            if peer is not self.client and peer.connected and peer.tls == peer.tls_established
        ]

    def create_flow(self, stream: RecordingStream, request: http.Request) -> Flow | None:
        """The flow for a tab's request, or None if it belongs to no page."""
        session, tunnel = self._get_session(), self._context.server
        host, port = tunnel.address or (request.host, request.port)
        scheme = ("https" if tunnel.tls else "http") if tunnel.address else request.scheme
        if not (
            session
            and session.accepts_browser_requests
            and scheme in ("http", "https")
            and request.path.startswith("/")
        ):
            return None
        if request.headers.get("upgrade", "").lower() == "websocket":
            scheme = scheme.replace("http", "ws")
        url = UrlComponents(scheme, bracket_ipv6(host), port, "", "", "").origin + request.path
        settings = self._manager.settings.for_url(url)
        flow = Flow(self.client, request, url, session, settings, is_tunneled=tunnel.address is not None)
        self.register_flow(stream, flow)
        return flow

    def register_flow(self, stream: RecordingStream, flow: Flow) -> None:
        def on_close(_: Flow) -> None:
            self._flows.discard(flow)
            if not self._flows:
                self._idle.set()
            if flow.error:
                self._manager.spawn_task(self.server_event(KillFlow(stream)))

        stream.flow = flow
        self._flows.add(flow)
        self._idle.clear()
        flow.on_close.append(on_close)
        if self._manager.sessions.fatal_error:
            flow.close(FetchError.ABANDONED, "the crawl can no longer record")

    async def handle_hook(self, hook: commands.StartHook) -> None:
        if isinstance(hook, ClientDisconnectedHook):
            for orphan in [flow for flow in self._flows if not flow.record_only]:
                orphan.close(FetchError.CANCELLED)
            await self._idle.wait()  # a download continues without the tab
        (subject,) = hook.args()
        flow = subject if isinstance(subject, Flow) else None
        try:
            for handler in self._manager.get_hook_handlers(hook.name):
                if flow and (flow.is_closed or flow.should_resend):
                    break
                if awaitable := handler(subject):
                    await (flow.await_hook(awaitable) if flow else awaitable)
        except Exception as error:
            self._handle_fatal_error(error, [flow] if flow else list(self._flows))

    def run_hook_synchronously(self, hook: commands.StartHook) -> None:
        for handler in self._manager.get_hook_handlers(hook.name):
            handler(*hook.args())

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        """mitmproxy only logs an exception in its layers, which would leave their flows hanging."""
        if error := exc_info and (sys.exception() or exc_info[1]):
            self._handle_fatal_error(error, list(self._flows))
            self.disconnect()

    def _handle_fatal_error(self, error: BaseException, flows: list[Flow]) -> None:
        if isinstance(error, BrowsercrawlError):
            self._manager.sessions.fatal_error = error
        else:
            log.error("The proxy failed on an exchange", exc_info=error)
        for flow in flows:
            flow.close(FetchError.LOST, f"the proxy failed with {type(error).__name__}")

    async def open_connection(self, command: commands.OpenConnection) -> None:
        """Replaces mitmproxy's method, which would resolve the host again after the address check."""
        origin = command.connection
        assert origin.address
        host, port = bracket_ipv6(origin.address[0]), origin.address[1]
        is_tunneled = origin.tls or self._context.server.address is not None
        socket = await self._manager.dial(host, port, is_tunneled)
        if isinstance(socket, ErrorMessage):
            del self.transports[origin]
            await self.server_event(events.OpenConnectionCompleted(command, socket))
            return
        reader, writer = socket
        origin.state, origin.peername = connection.ConnectionState.OPEN, writer.get_extra_info("peername")
        self.transports[origin] = server.ConnectionIO(asyncio.current_task(), reader, writer)
        timeout = self._manager.settings.for_url(f"http://{host}:{port}/").network.connect_timeout
        handshake_timer = asyncio.get_running_loop().call_later(
            timeout, lambda: None if origin.tls == origin.tls_established else writer.close()
        )
        try:
            await self.server_event(events.OpenConnectionCompleted(command, None))
            await self.handle_connection(origin)
        finally:
            handshake_timer.cancel()
            writer.close()

    async def server_event(self, event: events.Event) -> None:
        if isinstance(event, events.ConnectionClosed):
            reader = self.transports[event.connection].reader
            if isinstance(reader, asyncio.StreamReader) and reader.exception():
                event.connection.error = "the connection was reset"
        await super().server_event(event)
