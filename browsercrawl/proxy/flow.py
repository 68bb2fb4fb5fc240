"""The object that addons receive: mitmproxy's flow, with its session and its `Exchange`."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple, Self

from mitmproxy import connection, http
from mitmproxy.flow import Error

from browsercrawl.model import Exchange, FetchError, Headers
from browsercrawl.proxy.session import CaptureSession
from browsercrawl.settings.model import Settings
from browsercrawl.util.urls import UrlComponents, strip_fragment
from browsercrawl.warc.headers import decode_header_field

if TYPE_CHECKING:
    from browsercrawl.archive.previous_crawl import PreviousCapture


class ErrorMessage(str):
    """A message with its `FetchError`. mitmproxy's layers pass errors on as strings."""

    error: FetchError

    def __new__(cls, error: FetchError, text: str) -> Self:
        message = super().__new__(cls, text)
        message.error = error
        return message


class SizeLimit(NamedTuple):
    size: int
    setting: str


class Flow(http.HTTPFlow):  # type: ignore[no-untyped-call]
    document_url: str | None = None
    """The URL with its hash route, if this flow is the page itself."""
    should_resend = False
    """Set in `responseheaders` to drop this response and send the request again."""
    awaits_origin = False
    """The request was sent, and its response has not ended."""
    is_authenticated = False
    """The request carries one of the job's passwords."""
    has_login_cookie = False
    """The request carries one of the login's cookies. `SecretDetection` sets it."""
    previous_capture: PreviousCapture | None = None
    """The stored response that this conditional request revalidates."""
    not_modified: http.Response | None = None
    """The origin's 304, once `response` has been replaced with the stored response."""
    write_task: asyncio.Task[None] | None = None
    """The task that writes its records, once it is closed."""
    size_limit: SizeLimit | None = None
    in_hook = False
    is_closed = False

    def __init__(
        self,
        client: connection.Client,
        request: http.Request,
        url: str,
        session: CaptureSession,
        settings: Settings,
        *,
        is_crawler_request: bool = False,
        is_tunneled: bool = False,
    ) -> None:
        super().__init__(client, connection.Server(address=None))
        self.request = request
        self.session = session
        self.settings = settings
        self.is_crawler_request = is_crawler_request
        """`HttpClient` sent the request, not a tab."""
        self.is_tunneled = is_tunneled
        """The tab sent the request through a CONNECT tunnel."""
        self.record_only = is_crawler_request
        """The response is recorded completely, and the tab gets an empty 204."""
        self.exchange = Exchange(url, request.method, datetime.now(UTC))
        self.initiator = self.exchange.initiator = session.request_log.tab_state.initiator
        self.start_time = self.last_active = monotonic()
        self.record_fields: Headers = []
        """Extra headers for its WARC records."""
        self.on_data: list[Callable[[bytes], None]] = []
        self.on_close: list[Callable[[Flow], object]] = []
        """Called once, in reverse order."""
        session.request_log.on_request_start(self.exchange, partial(self.close, FetchError.ABANDONED))

    @property
    def received_response(self) -> http.Response:
        """The response, in the hooks where there is one."""
        assert self.response
        return self.response

    @property
    def is_websocket(self) -> bool:
        return self.exchange.url.startswith("ws")

    @property
    def uses_login(self) -> bool:
        """Whether the request carried credentials of the login. Valid from `responseheaders` on."""
        return self.is_authenticated or self.has_login_cookie

    def log_blocked_message(self, error: FetchError, message: str) -> None:
        """Add a blocked WebSocket message to the request log. The flow stays open."""
        blocked = Exchange(
            self.exchange.url, "MESSAGE", datetime.now(UTC), error=error, error_message=message
        )
        self.session.request_log.on_request_start(blocked)
        self.session.request_log.on_request_end(blocked)

    def mark_as_document(self) -> None:
        """Mark this flow as the page's document, or as a redirect that leads to it."""
        session = self.session
        self.document_url, session.next_document_url = session.next_document_url, None
        session.request_log.documents.append(self.exchange)

    async def await_hook(self, hook: Awaitable[None]) -> None:
        """Await an addon. This time does not count towards `network.idle_timeout`."""
        self.in_hook = True
        try:
            await hook
        finally:
            self.in_hook, self.last_active = False, monotonic()

    def relay_chunk(self, data: bytes) -> list[bytes]:
        """Pass `data` to the `on_data` callbacks, and return the chunks to send to the tab."""
        if not data or self.is_closed or self.should_resend:
            return []
        limit = self.size_limit
        chunk = data if limit is None else data[: limit.size - self.exchange.size]
        for callback in self.on_data:
            callback(chunk)
        self.count_bytes(len(chunk), is_truncated=len(chunk) < len(data))
        return [] if self.record_only or self.is_closed else [data]

    def count_bytes(self, size: int, *, is_truncated: bool = False) -> None:
        """Add `size` received bytes to the exchange, and enforce `size_limit`."""
        self.exchange.size += size
        self.last_active = monotonic()
        if (limit := self.size_limit) and (is_truncated or self.exchange.size > limit.size):
            self.close(FetchError.TOO_LARGE, f"{limit.setting} is {limit.size}")
        self.session.request_log.notify_activity()

    def call_after_write(self, callback: Callable[[object], None]) -> None:
        """Call `callback` once the records are written, or now if none are being written."""
        if self.write_task:
            self.write_task.add_done_callback(callback)
        else:
            callback(None)

    @property
    def is_robots_txt(self) -> bool:
        """No limit or rejection applies to it: a truncated robots.txt would lose Disallow rules."""
        return self.is_crawler_request and self.request.data.path == b"/robots.txt"

    def close(self, error: FetchError | None = None, message: str = "") -> None:
        """End the exchange. With an `error`, it is aborted towards both the tab and the origin."""
        if self.is_closed:
            return
        self.is_closed = True
        exchange = self.exchange
        exchange.seconds = monotonic() - self.start_time
        # A tab that has the complete body may disconnect before the origin ends the stream.
        is_body_complete = exchange.size and exchange.get_header("content-length") == str(exchange.size)
        if not (is_body_complete and error in (FetchError.CANCELLED, FetchError.ABANDONED)):
            exchange.error, exchange.error_message = error, message
        if error:
            self.error = Error(error.value)
        try:
            while self.on_close:
                self.on_close.pop()(self)
        finally:
            self.on_data.clear()
            self.session.request_log.on_request_end(exchange)


def decode_headers(headers: http.Headers) -> Headers:
    return [decode_header_field(name, value) for name, value in headers.fields]


def parse_request_cookies(request: http.Request) -> list[tuple[str, str]]:
    """Names and values as sent. mitmproxy's `Request.cookies` would unquote the values."""
    lines = request.headers.get_all("cookie")
    pairs = (pair.strip().partition("=") for line in lines for pair in line.split(";"))
    return [(name, value) for name, _, value in pairs]


def to_request_url(url: str) -> str:
    """A normalized URL as Chromium sends it, which is the form that replay looks up."""
    before_query, separator, query = strip_fragment(url).partition("?")
    return before_query.replace("|", "%7C").replace("^", "%5E") + separator + query


def bracket_ipv6(host: str) -> str:
    """mitmproxy stores IPv6 addresses without the brackets that URLs need."""
    return f"[{host}]" if ":" in host else host


def get_server_origin(scheme: str, server: connection.Server) -> str:
    assert server.address
    return UrlComponents(scheme, bracket_ipv6(server.address[0]), server.address[1], "", "", "").origin
