"""Updates the page's `RequestLog`: its exchanges, its document and the document's redirects."""

from time import monotonic
from urllib.parse import unquote_to_bytes

from browsercrawl.model import FetchError
from browsercrawl.policy.redirects import get_redirect_location, get_redirect_target
from browsercrawl.proxy.flow import Flow, decode_headers
from browsercrawl.util import urls

MAX_REDIRECTS = 20  # Chromium's limit


class DocumentDetector:
    """Identifies the tab's request for the page itself."""

    def request(self, flow: Flow) -> None:
        session = flow.session
        may_be_document = (
            session.next_document_url and not flow.is_crawler_request and flow.request.method == "GET"
        )
        if may_be_document and _is_request_for(flow.exchange.url, session.next_document_url or ""):
            flow.mark_as_document()
        if flow.document_url and len(session.request_log.documents) == 1:
            session.policy.on_document_request()


class DocumentRedirects:
    """Follows the redirects that the `PagePolicy` allows, and passes only an HTML document to the tab."""

    async def responseheaders(self, flow: Flow) -> None:
        if not flow.document_url:
            return
        if not get_redirect_location(flow.exchange):
            flow.record_only |= not flow.exchange.is_html
            return
        target = get_redirect_target(flow.exchange, urls.split_url(flow.document_url).fragment)
        redirect_chain = flow.session.request_log.documents
        if (
            target
            and len(redirect_chain) >= MAX_REDIRECTS
            and any(_is_request_for(exchange.url, target) for exchange in redirect_chain)
        ):
            flow.close(FetchError.PROTOCOL, "it redirects in a loop")  # Chromium would stop here silently
        elif len(redirect_chain) > MAX_REDIRECTS:
            flow.close(FetchError.PROTOCOL, f"it redirected more than {MAX_REDIRECTS} times")
        elif target and await flow.session.policy.may_follow(target):
            flow.session.next_document_url = target
        else:
            flow.record_only = True


def _is_request_for(requested: str, expected: str) -> bool:
    """Chromium escapes a few characters differently, and upgrades to HTTPS under HSTS."""
    requested_bytes, expected_bytes = (
        unquote_to_bytes(urls.strip_fragment(url)) for url in (requested, expected)
    )
    return requested_bytes in (expected_bytes, expected_bytes.replace(b"http://", b"https://", 1))


class ExchangeTracker:
    """Copies the headers, status and timing of each flow to its `Exchange`."""

    def request(self, flow: Flow) -> None:
        flow.exchange.is_crawler_request = flow.is_crawler_request
        flow.exchange.request_headers = [
            field for field in decode_headers(flow.request.headers) if field[0] != "Proxy-Authorization"
        ]

    def responseheaders(self, flow: Flow) -> None:
        exchange, response = flow.exchange, flow.received_response
        opens_websocket = flow.is_websocket and response.headers.get("upgrade", "").lower() == "websocket"
        if response.status_code == 101 and not opens_websocket:
            flow.close(FetchError.PROTOCOL, "the server switched to a protocol that cannot be recorded")
            return
        flow.last_active = monotonic()
        exchange.status, exchange.response_headers = response.status_code, decode_headers(response.headers)
        exchange.time_to_first_byte = flow.last_active - flow.start_time
        flow.session.request_log.notify_activity()

    def websocket_end(self, flow: Flow) -> None:
        flow.close()
