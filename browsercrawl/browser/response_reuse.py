"""Serves a repeat load of a page with the responses that the page has already received."""

from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from playwright.async_api import CDPSession

from browsercrawl.browser.cdp_page import CdpPage
from browsercrawl.browser.cdp_sessions import CdpMessage
from browsercrawl.model import Exchange
from browsercrawl.policy.page_evaluation import is_complete_response
from browsercrawl.request_log import RequestLog
from browsercrawl.util import urls

MAX_BODY_BYTES = 4 << 20
_RESOURCE_TYPES = ("Document", "XHR", "Fetch", "Ping")  # the caches serve static files
_DROPPED_HEADERS = frozenset({"content-encoding", "content-length", "transfer-encoding", "set-cookie"})


class ResponseReuser:
    """The origin gets no second request for the page or its data, and no write is sent twice."""

    def __init__(self, request_log: RequestLog, read_body: Callable[[Exchange], Awaitable[bytes]]) -> None:
        self._request_log = request_log
        self._read_body = read_body
        self.is_loading = True
        """Whether the page is still loading, and so repeats the POST requests of its first load."""
        self.is_withheld: Callable[[str], bool] = lambda url: False
        """Selects the script requests that fail without being sent."""
        self.withheld_urls: set[str] = set()
        self._used_posts: set[Exchange] = set()

    @asynccontextmanager
    async def intercept_requests(self, window: CdpPage) -> AsyncIterator[None]:
        session = await window.page.context.new_cdp_session(window.page)
        try:
            session.on("Fetch.requestPaused", lambda event: self._handle_request(session, event))
            patterns = [{"resourceType": name} for name in _RESOURCE_TYPES]
            await session.send("Fetch.enable", {"patterns": patterns})
            yield
        finally:
            if not window.needs_replacement:  # a frozen renderer would not reply
                with suppress(Exception):  # the tab or the driver may be gone
                    await session.detach()

    async def _handle_request(self, session: CDPSession, event: CdpMessage) -> None:
        with suppress(Exception):  # the request, the tab or the driver may be gone
            method, parameters = await self._make_command(event["request"], event["resourceType"])
            await session.send(method, {"requestId": event["requestId"], **parameters})

    async def _make_command(self, request: CdpMessage, resource_type: str) -> tuple[str, CdpMessage]:
        url, is_document = urls.normalize_url(request["url"]) or "", resource_type == "Document"
        if resource_type == "Ping" or (not is_document and self.is_withheld(url)):
            self.withheld_urls.add(url)
            return "Fetch.failRequest", {"errorReason": "Aborted"}
        exchange = self._find_exchange(request["method"], url)
        if not exchange or (is_document and not self.is_loading):
            return "Fetch.continueRequest", {}
        return "Fetch.fulfillRequest", {
            "responseCode": exchange.status,
            "responsePhrase": "Reused",  # Chromium rejects an unknown status without one
            "responseHeaders": [
                {"name": name, "value": value}
                for name, value in exchange.response_headers
                if name.lower() not in _DROPPED_HEADERS
            ],
            "body": b64encode(await self._read_body(exchange)).decode(),
        }

    def _find_exchange(self, method: str, url: str) -> Exchange | None:
        log = self._request_log
        matches = [
            exchange
            for exchange in (*reversed(log.documents), *log.exchanges)
            if exchange.method == method
            and exchange.url == url
            and is_reusable(exchange)
            and exchange not in log.pending
        ]
        if method == "GET":
            return next(iter(matches), None)
        # Request bodies are not kept, so only a single POST to a URL can be recognised.
        if self.is_loading and len(matches) == 1 and matches[0] not in self._used_posts:
            self._used_posts.add(matches[0])
            return matches[0]
        return None


def is_reusable(exchange: Exchange) -> bool:
    return is_complete_response(exchange) and exchange.status != 206 and exchange.size <= MAX_BODY_BYTES
