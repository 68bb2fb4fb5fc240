"""Serves requests and WebSockets from an archive, with no network access."""

import asyncio
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from mitmproxy import http
from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError

from browsercrawl.model import FetchError, Headers
from browsercrawl.proxy.flow import ErrorMessage, Flow, decode_headers
from browsercrawl.proxy.mitm.connection import Socket
from browsercrawl.proxy.mitm.http1 import build_stored_response
from browsercrawl.proxy.resource_types import classify_media_type
from browsercrawl.request_log import Initiator, RequestLog

_READ_BYTES = 1 << 16
_CACHE_FOREVER = "max-age=2147483647"  # its age is counted from the capture's date


class WebSocketTranscript(NamedTuple):
    subprotocol: str
    messages: list[str | bytes | None]
    """The server's messages in order, with None for each message from the page."""


class WebSocketReplayer:
    """Replays the server side of archived WebSockets over local socket pairs."""

    def __init__(self) -> None:
        self._transcripts_by_host: dict[str, WebSocketTranscript] = {}
        self._host_counter = count()
        self._replay_tasks: set[asyncio.Task[None]] = set()

    def register_transcript(self, transcript: WebSocketTranscript) -> str:
        """Returns a host name that `dial` connects to a replay of `transcript`, once."""
        host = f"socket-{next(self._host_counter)}.invalid"
        self._transcripts_by_host[host] = transcript
        return host

    async def dial(self, host: str, _port: int, _is_tunneled: bool) -> Socket | ErrorMessage:
        if (transcript := self._transcripts_by_host.pop(host, None)) is None:
            return ErrorMessage(FetchError.CONNECT, "a replay has no network")
        server_socket, client_socket = socket.socketpair()
        task = asyncio.create_task(
            _replay_transcript(transcript, *await asyncio.open_connection(sock=server_socket))
        )
        self._replay_tasks.add(task)
        task.add_done_callback(self._replay_tasks.discard)
        return await asyncio.open_connection(sock=client_socket)


async def _replay_transcript(
    transcript: WebSocketTranscript, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    connection, messages = WSConnection(ConnectionType.SERVER), deque(transcript.messages)

    def send_server_messages() -> None:
        """Send the messages that precede the page's next one."""
        while messages and (data := messages.popleft()) is not None:
            message = events.TextMessage(data) if isinstance(data, str) else events.BytesMessage(data)
            writer.write(connection.send(message))

    with suppress(ProtocolError, OSError):
        while data := await reader.read(_READ_BYTES):
            connection.receive_data(data)
            for event in connection.events():
                if isinstance(event, events.Request):
                    writer.write(connection.send(events.AcceptConnection(transcript.subprotocol or None)))
                    send_server_messages()
                elif isinstance(event, events.Message) and event.message_finished:
                    send_server_messages()
                elif isinstance(event, events.CloseConnection):
                    writer.write(connection.send(event.response()))
    writer.close()


class ReplayRequest(NamedTuple):
    method: str
    url: str
    headers: Headers
    body: bytes = b""
    is_document: bool = False  # the page itself
    initiator: Initiator = Initiator.LOAD


class ReplayResponse(NamedTuple):
    header_bytes: bytes
    body: bytes  # still in its Content-Encoding
    is_constant: bool = False  # the same response for every page


ResponseResolver = Callable[[RequestLog, ReplayRequest], ReplayResponse | WebSocketTranscript | None]
"""Called on a thread. None fails the request as a network error."""


class ArchiveReplay:
    """Serves each request from the resolver, or fails it."""

    def __init__(self, resolver: ResponseResolver, sockets: WebSocketReplayer) -> None:
        self._resolver, self._sockets = resolver, sockets

    async def request(self, flow: Flow) -> None:
        sent, request_log = flow.request, flow.session.request_log
        request = ReplayRequest(
            sent.method,
            flow.exchange.url,
            decode_headers(sent.headers),
            sent.raw_content or b"",
            is_document=bool(flow.document_url),
            initiator=flow.initiator,
        )
        archived = await asyncio.to_thread(self._resolver, request_log, request)
        if archived is None:
            flow.close(FetchError.CONNECT, "it is not in the archive")
        elif isinstance(archived, ReplayResponse):
            flow.response = _build_response(archived, sent.method)
        else:
            sent.data.scheme, sent.data.host = b"http", self._sockets.register_transcript(archived)

    def websocket_message(self, flow: Flow) -> None:
        assert flow.websocket
        flow.count_bytes(
            len(flow.websocket.messages.pop().content)
        )  # otherwise mitmproxy retains every message


def _build_response(archived: ReplayResponse, method: str) -> http.Response:
    response = build_stored_response(
        archived.header_bytes, archived.body, set_content_length=method != "HEAD"
    )
    headers = response.headers
    # A cache hit in the tab bypasses the proxy, so only responses that suit every page are cacheable.
    is_asset = response.status_code == 200 and classify_media_type(headers.get("content-type", "").lower())
    headers["Cache-Control"] = _CACHE_FOREVER if archived.is_constant and is_asset else "no-store"
    return response
