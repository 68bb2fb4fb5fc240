"""Decides when a page's network is idle, from the requests that the renderer and the proxy report.

A request reaches the proxy some milliseconds after it is made. DevTools reports it before it responds to the
next command, so only the renderer's events can show that no request is about to arrive.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from browsercrawl.browser.cdp_sessions import CdpSession
from browsercrawl.browser.site_cache import SiteStats
from browsercrawl.model import Exchange
from browsercrawl.policy.page_evaluation import STREAM_MEDIA_TYPES
from browsercrawl.request_log import RequestLog
from browsercrawl.util.urls import normalize_url

# Errors of the connection to the proxy, or of Chromium's own resources. The page causes the others.
_TRANSPORT_ERROR = re.compile(
    r"net::ERR_(CONNECTION_|PROXY_|TUNNEL_|SOCKET_|NETWORK_|SSL_|HTTP2_PING|ADDRESS_|EMPTY_RESPONSE|TIMED_OUT"
    r"|INSUFFICIENT_RESOURCES|OUT_OF_MEMORY|NO_BUFFER_SPACE|INTERNET_DISCONNECTED|FAILED$)"
)
_MAX_REPORTED_FAILURES = 5

_FIRST_MESSAGE_TIMEOUT = 5.0  # of an event stream or a WebSocket
_STREAM_IDLE_TIMEOUT = 2.0  # after the first message, restarted by each request to a new endpoint
_UNRESPONSIVE_ENDPOINT_TIMEOUT = 1.0  # for an endpoint that timed out on earlier pages
_DELIVERY_TIMEOUT = 0.5  # for a body that the proxy has sent, but that the page may never read
_RECHECK_DELAY = 0.01  # after aborting a request, for the renderer to report its end
_MAX_REQUESTS_PER_URL = 10  # more requests count as polling
_SCRIPT_REQUEST_TYPES = ("Fetch", "XHR", "EventSource", "Other")
_BLOCKING_TYPES = ("Script", "Stylesheet")  # these block parsing or rendering
_IGNORED_TYPES = ("Ping", "CSPViolationReport")


@dataclass(slots=True, eq=False)
class RendererRequest:
    url: str
    resource_type: str  # DevTools' resource type
    last_event_time: float
    frame: str = ""
    has_response: bool = False


class RequestTracker:
    def __init__(self) -> None:
        self.reset(lambda: None)

    def watch_session(self, session: CdpSession) -> None:
        session.on("Network.requestWillBeSent", self._on_request_sent)
        session.on("Network.responseReceived", self._on_response)
        session.on("Network.loadingFinished", self._on_request_finished)
        session.on("Network.loadingFailed", self._on_request_failed)
        session.on("Page.frameStoppedLoading", self._on_frame_stopped)
        session.on("Network.webSocketCreated", self._on_websocket_created)
        session.on("Network.webSocketHandshakeResponseReceived", self._on_request_finished)
        session.on("Network.webSocketClosed", self._on_request_finished)

    def reset(self, on_change: Callable[[], None]) -> None:
        """Clear the previous page's requests."""
        self.open_requests: dict[str, RendererRequest] = {}
        self.resource_types: dict[str, str] = {}
        """The resource type of every URL that the page has requested, including browser cache hits."""
        self.request_count = 0
        self._on_change = on_change
        self._transport_errors: dict[str, str] = {}

    def remove_frame_requests(self, frame: str) -> None:
        """Drop a removed frame's requests: an out-of-process frame does not report their end."""
        for request_id in [key for key, request in self.open_requests.items() if request.frame == frame]:
            self._on_request_finished({"requestId": request_id})

    def list_transport_failures(self, exchanges: Sequence[Exchange], timeout: float) -> list[str]:
        """Describe the requests that failed between the tab and the proxy, which `exchanges` do not show.

        A request that the proxy has not seen after `timeout` seconds counts as failed.
        """
        overdue_urls = [
            request.url
            for request in self.open_requests.values()
            if not request.has_response and monotonic() - request.last_event_time >= timeout
            if request.resource_type not in ("WebSocket", "Ping")
        ]
        if not (overdue_urls or self._transport_errors):
            return []
        seen_urls = {normalize_url(exchange.url) for exchange in exchanges}
        failed_urls = {
            normalize_url(exchange.url) for exchange in exchanges if exchange.error or not exchange.status
        }
        errors = {
            url: error
            for url, error in self._transport_errors.items()
            if normalize_url(url) not in failed_urls
        }
        errors |= {
            url: "page.answer_timeout expired" for url in overdue_urls if normalize_url(url) not in seen_urls
        }
        return [
            f"{url}: the request failed between the browser and the proxy ({error})"
            for url, error in list(errors.items())[:_MAX_REPORTED_FAILURES]
        ]

    def _on_request_sent(self, event: dict[str, Any]) -> None:
        url, resource_type = event["request"]["url"], event.get("type", "Other")
        if not url.startswith("http"):
            return
        self.resource_types[url] = resource_type
        self.request_count += 1
        if event[
            "loaderId"
        ]:  # otherwise it is a worker's script, whose end only the worker's session reports
            self.open_requests[event["requestId"]] = RendererRequest(
                url, resource_type, monotonic(), event.get("frameId", "")
            )

    def _on_websocket_created(self, event: dict[str, Any]) -> None:
        self.request_count += 1
        self.open_requests[event["requestId"]] = RendererRequest(event["url"], "WebSocket", monotonic())

    def _on_response(self, event: dict[str, Any]) -> None:
        if request := self.open_requests.get(event["requestId"]):
            request.has_response, request.last_event_time = True, monotonic()
            self._transport_errors.pop(request.url, None)
            if request.resource_type in ("Media", "Fetch"):
                self._on_change()

    def _on_frame_stopped(self, event: dict[str, Any]) -> None:
        """DevTools reports no end for a document whose loading a script has stopped."""
        for request_id, request in list(self.open_requests.items()):
            if (request.resource_type, request.frame) == (
                "Document",
                event["frameId"],
            ) and request.has_response:
                self._on_request_finished({"requestId": request_id})

    def _on_request_failed(self, event: dict[str, Any]) -> None:
        request = self.open_requests.get(event["requestId"])
        is_refused_by_policy = event.get("canceled") or "blockedReason" in event or "corsErrorStatus" in event
        if request and not is_refused_by_policy and _TRANSPORT_ERROR.match(event["errorText"]):
            self._transport_errors[request.url] = event["errorText"]
        self._on_request_finished(event)

    def _on_request_finished(self, event: dict[str, Any]) -> None:
        if self.open_requests.pop(event["requestId"], None):
            self._on_change()


@dataclass(slots=True)
class _ResponseProgress:
    start_time: float
    last_progress_time: float
    state: tuple[int | None, int] = (None, 0)
    first_byte_time: float | None = None


def _strip_query(url: str) -> str:
    return url.partition("?")[0]


class NetworkIdleWaiter:
    def __init__(
        self, request_log: RequestLog, tracker: RequestTracker, response_timeout: float, site_stats: SiteStats
    ) -> None:
        self._request_log = request_log
        self._tracker = tracker
        self._response_timeout = response_timeout
        self._site_stats = site_stats
        self._timed_out_endpoints: set[str] = set()
        self._progress: dict[Exchange, _ResponseProgress] = {}
        self._exchange_count = 0
        self._has_acted = False
        self._last_new_endpoint_time = 0.0
        self._get_counts: Counter[str] = Counter()
        self._first_request_times: dict[str, float] = {}

    def reset_poll_counts(self) -> None:
        """Call after a scroll or click, after which a repeated request does not count as polling."""
        self._has_acted = True
        self._get_counts.clear()
        self._first_request_times.clear()

    async def wait_until_idle(self, deadline: float) -> bool:
        """Wait until each open request has ended or timed out. False if `deadline` passed first."""
        while (expiry_time := self._get_idle_time()) > (now := monotonic()):
            if now >= deadline:
                return False
            await self._request_log.wait_for_activity(min(expiry_time, deadline) - now)
        return True

    async def wait_for_queued_requests(self) -> bool:
        """Wait for queued requests to reach the proxy, while it still attributes them to this page.

        False if some are still queued in the browser.
        """
        deadline = monotonic() + _DELIVERY_TIMEOUT
        while self._has_queued_requests():
            if monotonic() >= deadline:
                return False
            await self._request_log.wait_for_activity(deadline - monotonic())
        return True

    def _has_queued_requests(self) -> bool:
        open_counts = Counter(
            request.url for request in self._tracker.open_requests.values() if not request.has_response
        )
        return bool(open_counts - Counter(exchange.url for exchange in self._request_log.pending))

    def update_site_stats(self) -> None:
        responded = {
            _strip_query(exchange.url) for exchange in self._request_log.exchanges if exchange.status
        }
        self._site_stats.record_endpoint_results(responded, self._timed_out_endpoints)

    def _get_idle_time(self) -> float:
        now, pending = monotonic(), list(self._request_log.pending)
        for exchange in self._request_log.exchanges[self._exchange_count :]:
            self._get_counts[exchange.url] += exchange.method == "GET"
            if _strip_query(exchange.url) not in self._first_request_times:
                self._first_request_times[_strip_query(exchange.url)] = now
                self._last_new_endpoint_time = self._last_new_endpoint_time if self._has_acted else now
        self._exchange_count = len(self._request_log.exchanges)
        pending_urls = {exchange.url for exchange in pending}
        deadlines = [self._get_exchange_deadline(exchange, now) for exchange in pending]
        deadlines += [
            self._get_request_deadline(request)
            for request in self._tracker.open_requests.values()
            if request.url not in pending_urls
        ]
        return max(deadlines, default=0)

    def _get_request_deadline(self, request: RendererRequest) -> float:
        """For a request that is in transit to or from the proxy, or served from the browser cache."""
        if request.resource_type in _IGNORED_TYPES or self._is_polling(
            request.url, request.resource_type, monotonic()
        ):
            return 0
        if request.has_response and request.resource_type in ("Media", "EventSource"):
            return 0
        is_delivered = request.has_response and request.resource_type in ("Fetch", "Prefetch", "Other")
        return request.last_event_time + (_DELIVERY_TIMEOUT if is_delivered else self._response_timeout)

    def _get_exchange_deadline(self, exchange: Exchange, now: float) -> float:
        progress = self._progress.setdefault(exchange, _ResponseProgress(now, now))
        if progress.state != (state := (exchange.status, exchange.size)):
            progress.state, progress.last_progress_time = state, now
            progress.first_byte_time = progress.first_byte_time or (now if exchange.size else None)
        resource_type = self._tracker.resource_types.get(exchange.url, "Other")
        if resource_type in _IGNORED_TYPES or self._is_polling(
            exchange.url, resource_type, progress.start_time
        ):
            return 0
        if exchange.status is None:
            return self._get_headers_deadline(exchange, resource_type, progress.start_time, now)
        if exchange.status == 101 or exchange.media_type in STREAM_MEDIA_TYPES:
            return self._get_stream_deadline(progress)
        if resource_type == "Media":  # a player streams; the complete file is fetched later
            return 0 if exchange.size else progress.last_progress_time + _DELIVERY_TIMEOUT
        stall_deadline = progress.last_progress_time + self._response_timeout
        has_content_length = bool(exchange.get_header("content-length"))
        if resource_type in _BLOCKING_TYPES or (
            has_content_length and resource_type in (*_SCRIPT_REQUEST_TYPES, "Document")
        ):
            return stall_deadline
        if exchange.media_type.startswith("audio/"):
            return progress.start_time + _STREAM_IDLE_TIMEOUT
        return min(
            stall_deadline,
            progress.start_time + self._response_timeout * (2 if resource_type == "Document" else 1),
        )

    def _get_headers_deadline(
        self, exchange: Exchange, resource_type: str, start_time: float, now: float
    ) -> float:
        endpoint = _strip_query(exchange.url)
        timeout = self._response_timeout * (2 if resource_type in _BLOCKING_TYPES else 1)
        expiry_time = start_time + (
            _UNRESPONSIVE_ENDPOINT_TIMEOUT if self._site_stats.is_unresponsive(endpoint) else timeout
        )
        if now >= expiry_time:
            self._timed_out_endpoints.add(endpoint)
            if resource_type not in _SCRIPT_REQUEST_TYPES:  # it blocks the parser or the load event
                self._request_log.abort_request(exchange)
                return now + _RECHECK_DELAY
        return expiry_time

    def _get_stream_deadline(self, progress: _ResponseProgress) -> float:
        if progress.first_byte_time is None:
            return progress.start_time + min(_FIRST_MESSAGE_TIMEOUT, self._response_timeout)
        return min(
            max(progress.first_byte_time, self._last_new_endpoint_time) + _STREAM_IDLE_TIMEOUT,
            progress.start_time + self._response_timeout,
        )

    def _is_polling(self, url: str, resource_type: str, request_time: float) -> bool:
        is_long_running = (
            request_time - self._first_request_times.get(_strip_query(url), request_time)
            > self._response_timeout * 2 / 3
        )
        return self._get_counts[url] > _MAX_REQUESTS_PER_URL or (
            is_long_running and resource_type in _SCRIPT_REQUEST_TYPES
        )
