"""Sends requests through the proxy's addons without a browser, and reads response bodies back."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from io import BytesIO
from time import monotonic, time
from typing import Any, BinaryIO, NamedTuple

from mitmproxy import http

from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.extract.html import read_html_async
from browsercrawl.extract.references import MAX_DOCUMENT_BYTES
from browsercrawl.model import Exchange, FetchError, Headers, Rendering
from browsercrawl.proxy.flow import Flow, to_request_url
from browsercrawl.proxy.mitm.connection import AddonManager, ProxyConnection
from browsercrawl.proxy.session import CaptureSession
from browsercrawl.request_log import PagePolicy, RequestLog
from browsercrawl.util import urls
from browsercrawl.util.concurrency import ignore_unretrieved_exception
from browsercrawl.warc.decoding import DecodingError, decode_stream

_ACCEPT_DOCUMENT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
_CHUNK_SIZE = 1 << 16
_MAX_IDLE_CONNECTIONS = 64
_MAX_IDLE_SECONDS = 60  # a firewall may silently drop an older connection
_MAX_REQUESTS_PER_CONNECTION = 500  # mitmproxy keeps some state for each request until the connection closes


class HttpClient:
    def __init__(self, manager: AddonManager, archive: ArchiveWriter) -> None:
        self._manager = manager
        self._archive = archive
        self._pool = _ConnectionPool(manager)

    def capture_page(
        self, request_log: RequestLog, policy: PagePolicy | None = None
    ) -> AbstractAsyncContextManager[CaptureSession]:
        """Like `ProxyListener.capture_page`, for a page that has no tab."""
        return self._manager.sessions.open_session(request_log, policy)

    async def fetch(
        self,
        session: CaptureSession,
        url: str,
        *,
        referer: str | None = None,
        accept: str = "*/*",
        method: str = "GET",
        headers: Iterable[tuple[str, str]] = (),
        body: bytes = b"",
    ) -> Exchange:
        """Send one request. No redirect is followed, and a failure is reported in `Exchange.error`."""
        url, default_headers = to_request_url(url), [("Accept", accept)]
        if referer and (referer_header := _get_referer_header(referer, urls.split_url(url))):
            default_headers.append(("Referer", referer_header))
        request = _build_request(url, method, [*default_headers, *headers], body)
        return await self._send_request(session, url, request, is_document=False)

    async def fetch_document(self, session: CaptureSession) -> None:
        """Fetch the page itself, and follow the redirects that `session.policy` allows."""
        while session.next_document_url and not session.is_ended:
            url = to_request_url(session.next_document_url)
            request = _build_request(url, "GET", [("Accept", _ACCEPT_DOCUMENT)], b"")
            await self._send_request(session, url, request, is_document=True)

    @asynccontextmanager
    async def open_document(
        self, request_log: RequestLog, policy: PagePolicy | None = None, *, max_bytes: int, timeout: float
    ) -> AsyncIterator[Exchange]:
        """Fetch `request_log.url`, truncated at about these limits. Read its body inside the block."""
        async with self.capture_page(request_log, policy) as session:
            limit_task = asyncio.create_task(_abort_at_limits(session, max_bytes, timeout))
            try:
                await self.fetch_document(session)
            finally:
                limit_task.cancel()
            await session.wait_for_writes()
            yield request_log.documents[-1]

    @contextmanager
    def open_body(self, exchange: Exchange) -> Iterator[BinaryIO]:
        """The decoded body, available after `CaptureSession.wait_for_writes`. Blocks."""
        encoding = exchange.get_header("content-encoding")
        if exchange.location:
            with self._archive.open_response(exchange.location) as (_, body):
                yield decode_stream(body, encoding)
        else:
            spooled_body = self._manager.sessions.find_unrecorded_body(exchange)
            yield decode_stream(spooled_body.rewind(), encoding) if spooled_body else BytesIO()

    def read_body(self, exchange: Exchange, limit: int = MAX_DOCUMENT_BYTES + 1) -> bytes:
        """The decoded body, up to `limit` bytes or the first decoding error. Blocks."""
        body = bytearray()
        with suppress(DecodingError), self.open_body(exchange) as stream:
            while len(body) < limit and (chunk := stream.read(_CHUNK_SIZE)):
                body += chunk
        return bytes(body[:limit])

    async def parse_page(self, document: Exchange) -> Rendering | None:
        """The links and text in the page's source, with no script run. None if it is empty or not HTML."""
        if not (document.size and document.is_html):
            return None
        source = await asyncio.to_thread(self.read_body, document)
        return await read_html_async(source, document.url, document.get_header("content-type"))

    async def _send_request(
        self, session: CaptureSession, url: str, request: http.Request, *, is_document: bool
    ) -> Exchange:
        origin, settings = urls.split_url(url).origin, self._manager.settings.for_url(url)
        async with session.fetch_semaphore:
            connection, request_count = self._pool.acquire(origin)
            flow = Flow(connection.client, request, url, session, settings, is_crawler_request=True)
            if is_document:
                flow.mark_as_document()
            try:
                if not session.is_ended:
                    await connection.send_request(flow)
            finally:
                flow.close(FetchError.ABANDONED)
                is_reusable = not flow.error and request_count < _MAX_REQUESTS_PER_CONNECTION
                if is_reusable and connection.get_origin_connections():
                    self._pool.release(connection, origin, request_count + 1)
                else:
                    connection.disconnect()
        return flow.exchange


class _IdleEntry(NamedTuple):
    origin: str
    request_count: int
    release_time: float


class _ConnectionPool:
    """Keep-alive connections, shared by all sessions."""

    def __init__(self, manager: AddonManager) -> None:
        self._manager = manager
        self._idle: dict[ProxyConnection, _IdleEntry] = {}

    def acquire(self, origin: str) -> tuple[ProxyConnection, int]:
        """An idle connection to `origin` or a new one, and the number of requests that it has carried."""
        for connection, entry in reversed(self._idle.items()):
            if (
                entry.origin == origin
                and monotonic() - entry.release_time < _MAX_IDLE_SECONDS
                and connection.get_origin_connections()
            ):
                return connection, self._idle.pop(connection).request_count
        return ProxyConnection(self._manager), 0

    def release(self, connection: ProxyConnection, origin: str, request_count: int) -> None:
        self._idle[connection] = _IdleEntry(origin, request_count, monotonic())
        if len(self._idle) > _MAX_IDLE_CONNECTIONS:
            oldest = next(iter(self._idle))
            del self._idle[oldest]
            oldest.disconnect()


async def run_with_idle_timeout(
    coroutine: Coroutine[Any, Any, None], request_log: RequestLog, idle_timeout: float
) -> bool:
    """Returns False, after cancelling `coroutine`, if pending requests stall for `idle_timeout` seconds."""

    def measure_progress() -> tuple[int, int]:
        return len(request_log.exchanges), sum(exchange.size for exchange in request_log.pending)

    task = ignore_unretrieved_exception(asyncio.create_task(coroutine))
    try:
        while True:
            previous_progress = measure_progress()
            await asyncio.wait([task], timeout=idle_timeout)
            if task.done():
                task.result()
                return True
            if request_log.pending and measure_progress() == previous_progress:
                return False
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _abort_at_limits(session: CaptureSession, max_bytes: int, timeout: float) -> None:
    request_log = session.request_log
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not request_log.document or request_log.document.size <= max_bytes:
                await request_log.wait_for_activity(timeout)
    session.abort_requests()


def _build_request(url: str, method: str, header_fields: Headers, body: bytes) -> http.Request:
    components = urls.split_url(url)
    headers = http.Headers(Host=components.authority)
    for name, value in header_fields:
        headers[name] = value
    if body or method in ("POST", "PUT", "PATCH"):
        headers["Content-Length"] = str(len(body))
    return http.Request(
        host=components.host.strip("[]"),
        port=components.port,
        method=method.encode(),
        scheme=components.scheme.encode(),
        authority=b"",
        path=(components.path + components.query).encode(),
        http_version=b"HTTP/1.1",
        headers=headers,
        content=body,
        trailers=None,
        timestamp_start=time(),
        timestamp_end=None,
    )


def _get_referer_header(referer: str, target: urls.UrlComponents) -> str | None:
    """Applies the default referrer policy of browsers, strict-origin-when-cross-origin."""
    source = urls.split_url(referer)
    if source.origin == target.origin:
        return urls.strip_fragment(referer)
    return None if (source.scheme, target.scheme) == ("https", "http") else f"{source.origin}/"
