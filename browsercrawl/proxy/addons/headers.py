"""Rewrites the request headers for the origin, and the response headers for the tab."""

from collections.abc import Callable
from time import time

from browsercrawl.model import Headers
from browsercrawl.proxy import cache_policy
from browsercrawl.proxy.flow import Flow
from browsercrawl.proxy.resource_types import classify_media_type
from browsercrawl.settings.model import Settings

_UNREPLAYABLE_ENCODINGS = ("zstd", "dcb", "dcz")
# A 304 for what is in the tab's cache would leave the archive without the body.
_CONDITIONAL_HEADERS = {b"if-none-match", b"if-modified-since"}
_DROPPED_HEADERS = {
    b"available-dictionary",
    b"dictionary-id",
    # A compressed WebSocket message can decompress to any size.
    b"sec-websocket-extensions",
    b"proxy-authorization",
}


class RequestHeaderRewriter:
    """Identifies the crawler, and requests only responses that can be archived and replayed."""

    def __init__(self, get_user_agent: Callable[[Settings], str]) -> None:
        self._get_user_agent = get_user_agent

    def request(self, flow: Flow) -> None:
        headers, settings = flow.request.headers, flow.settings
        dropped = (
            _DROPPED_HEADERS | _CONDITIONAL_HEADERS
            if flow.request.method in ("GET", "HEAD")
            else _DROPPED_HEADERS
        )
        headers.fields = tuple(
            (b"Connection" if name.lower() == b"proxy-connection" else name, value)
            for name, value in headers.fields
            if name.lower() not in dropped
        )
        if flow.is_crawler_request:
            headers["User-Agent"] = self._get_user_agent(settings)
            headers["Accept-Encoding"] = "gzip, deflate, br"
            headers["Accept-Language"] = settings.page.locale
        elif offered := headers.get("accept-encoding"):
            encodings = [encoding.strip() for encoding in offered.split(",")]
            kept = [encoding for encoding in encodings if not encoding.startswith(_UNREPLAYABLE_ENCODINGS)]
            headers["accept-encoding"] = ", ".join(kept)
        if settings.email:
            headers["From"] = settings.email


class ResponseHeaderRewriter:
    """Sets caching and framing headers in the tab's copy of a response. The archive has the original."""

    def responseheaders(self, flow: Flow) -> None:
        response, tab = flow.received_response, flow.client_conn
        if flow.record_only or response.status_code == 101:
            return
        # A cache hit in the tab bypasses the proxy, so a later page would be missing from the archive.
        may_be_a_page = response.status_code >= 300 or not classify_media_type(flow.exchange.media_type)
        if may_be_a_page or not flow.session.request_log.should_record:
            response.headers["Cache-Control"] = "no-store"
        else:
            response.headers["Cache-Control"] = _get_cache_control(flow.exchange.response_headers)
        if response.is_http2 and tab.alpn != b"h2":
            if "content-length" not in response.headers and response.status_code not in (204, 304):
                response.headers["Transfer-Encoding"] = "chunked"
            if b"h2" in tab.alpn_offers:
                response.headers["Connection"] = "close"  # its next connection will be HTTP/2


def _get_cache_control(headers: Headers) -> str:
    """The tab's cache outlives a page and its cookies, so it keeps only what any page could be served."""
    if not cache_policy.is_storable(200, headers):
        return "no-store"
    now = time()
    lifetime = cache_policy.compute_freshness(200, headers, now, now).lifetime
    if lifetime < 1 or "cookie" in cache_policy.get_selecting_headers(headers):
        return "no-cache"
    return f"max-age={int(lifetime)}"
