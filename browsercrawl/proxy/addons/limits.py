"""Aborts exchanges that exceed a time or size limit, and live streams that no tab reads."""

import asyncio
from math import inf
from time import monotonic

from browsercrawl.model import FetchError
from browsercrawl.policy.page_evaluation import is_stream, is_unsized_media
from browsercrawl.proxy.flow import Flow, SizeLimit

LIVE_STREAM_SECONDS = 5
_MAX_AUDIO_RATE, _MAX_VIDEO_RATE = 100_000, 1_000_000  # bytes a second that playback consumes
_FILE_HEADERS = ("etag", "last-modified", "content-disposition")


class Timeouts:
    """Enforces `network.idle_timeout` and `network.total_timeout`."""

    def request(self, flow: Flow) -> None:
        _FlowTimer(flow)


class _FlowTimer:
    """One timer for each flow. It is rescheduled when it fires, not for every chunk."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._timer: asyncio.TimerHandle | None = None
        flow.on_close.append(lambda _: self._timer.cancel() if self._timer else None)
        self._check_timeouts()

    def _check_timeouts(self) -> None:
        flow, network, now = self._flow, self._flow.settings.network, monotonic()
        # Connecting has its own timeout, and a WebSocket may be idle.
        is_waiting = flow.awaits_origin and not flow.in_hook and flow.exchange.status != 101
        idle_left = network.idle_timeout - (now - flow.last_active if is_waiting else 0)
        total_left = network.total_timeout - (now - flow.start_time)
        if total_left <= 0:
            flow.close(FetchError.TIMEOUT, f"network.total_timeout is {network.total_timeout:g} s")
        elif idle_left <= 0:
            flow.close(FetchError.TIMEOUT, f"network.idle_timeout is {network.idle_timeout:g} s")
        else:
            self._timer = asyncio.get_running_loop().call_later(
                min(idle_left, total_left), self._check_timeouts
            )


class BodyLimits:
    """Sets each response's size limit, and truncates live streams that no tab reads."""

    def responseheaders(self, flow: Flow) -> None:
        network, exchange = flow.settings.network, flow.exchange
        has_length = bool(exchange.get_header("content-length"))
        limits = [] if has_length else [SizeLimit(network.max_unsized_bytes, "network.max_unsized_bytes")]
        if network.max_response_bytes and not flow.is_robots_txt:
            limits.append(SizeLimit(network.max_response_bytes, "network.max_response_bytes"))
        flow.size_limit = min(limits, default=None)
        if is_stream(exchange) and exchange.status != 101:
            _abort_if_slow(
                flow, LIVE_STREAM_SECONDS, inf, "it is a live stream, so only its beginning is kept"
            )
        elif is_unsized_media(exchange) and not any(map(exchange.get_header, _FILE_HEADERS)):
            # A slow file cannot be distinguished from a live stream, so truncation makes the page partial.
            rate = _MAX_VIDEO_RATE if exchange.media_type.startswith("video/") else _MAX_AUDIO_RATE
            _abort_if_slow(flow, flow.settings.page.timeout, rate, "page.timeout")


def _abort_if_slow(flow: Flow, interval: float, min_rate: float, message: str) -> None:
    """Closes `flow` after an `interval` in which no tab read it and it stayed below `min_rate` bytes/s."""

    async def monitor_rate() -> None:
        while True:
            previous_size = flow.exchange.size
            await asyncio.sleep(interval)
            if flow.record_only and flow.exchange.size - previous_size < min_rate * interval:
                flow.close(FetchError.ABANDONED, message)

    task = asyncio.create_task(monitor_rate())
    flow.on_close.append(lambda _: task.cancel())
