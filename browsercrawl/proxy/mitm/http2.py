"""Adds back-pressure and graceful GOAWAY handling to mitmproxy's HTTP/2 client."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from h2.errors import ErrorCodes
from h2.events import Event, ResponseReceived
from hyperframe.frame import GoAwayFrame
from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import HttpLayer
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._events import RequestHeaders, ResponseProtocolError
from mitmproxy.proxy.layers.http._http2 import Http2Client, Http2Server

from browsercrawl.proxy.mitm.http1 import MAX_HEADER_BYTES

STREAM_WINDOW = 4 << 20
"""The maximum number of bytes on one stream that the origin has sent and the tab has not consumed."""


class BrowserWindowUpdate(events.Event):
    """The tab sent data, so its flow-control window may have grown."""


def count_buffered_frames(context: Context, stream_id: int) -> int:
    """Frames that wait for the tab's flow control. 0 over HTTP/1, which has TCP back-pressure."""
    http_layer = next(layer for layer in context.layers if isinstance(layer, HttpLayer))
    tab = http_layer.connections[context.client]
    return len(tab.h2_conn.stream_buffers.get(stream_id, ())) if isinstance(tab, Http2Server) else 0


def _has_line_break(fields: Iterable[Any]) -> bool:
    return re.search(rb"[\r\n]", b"".join(name + value for name, value in fields)) is not None


class FlowControlledHttp2Client(Http2Client):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn.local_settings.initial_window_size = STREAM_WINDOW
        self.h2_conn.local_settings.max_header_list_size = MAX_HEADER_BYTES
        self.h2_conn.decoder.max_header_list_size = MAX_HEADER_BYTES
        self.h2_conn.local_settings.acknowledge()
        self._unacknowledged: Counter[int] = Counter()
        self._acknowledge = self.h2_conn.acknowledge_received_data
        self.h2_conn.acknowledge_received_data = self._acknowledge_if_consumed  # type: ignore[method-assign, assignment]
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = self._handle_goaway
        self._last_processed_stream_id: int | None = None

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, BrowserWindowUpdate):
            for stream_id in list(self._unacknowledged):
                self._acknowledge_if_consumed(0, stream_id)
            if data := self.h2_conn.data_to_send():
                yield commands.SendData(self.conn, data)
            return
        if isinstance(event, RequestHeaders):
            self.our_stream_id.pop(event.stream_id, None)  # a request that is sent again needs a new stream
        yield from super()._handle_event(event)
        if self._last_processed_stream_id is not None and isinstance(event, events.ConnectionEvent):
            yield from self._refuse_unprocessed_streams(self._last_processed_stream_id)

    def handle_h2_event(self, event: Event) -> CommandGenerator[bool]:
        # Header validation is off, but a line break would inject headers into the record.
        if isinstance(event, ResponseReceived) and _has_line_break(event.headers or []):
            yield from self.protocol_error("HTTP/2 protocol error: a header holds a line break")
            return True
        return (yield from super().handle_h2_event(event))

    def _acknowledge_if_consumed(self, size: int, stream_id: int) -> None:
        self._unacknowledged[stream_id] += size
        if not count_buffered_frames(self.context, self.their_stream_id.get(stream_id, 0)):
            self._acknowledge(self._unacknowledged.pop(stream_id), stream_id)

    def _handle_goaway(self, frame: GoAwayFrame) -> tuple[list[Any], list[Any]]:
        """The server still completes streams up to `last_stream_id`, but h2 would stop reading."""
        self._last_processed_stream_id = frame.last_stream_id
        self.conn.state &= ~ConnectionState.CAN_WRITE  # so that no new request is given this connection
        return [], []

    def _refuse_unprocessed_streams(self, last_stream_id: int) -> CommandGenerator[None]:
        """Fail the streams after `last_stream_id` and the queued ones, so that they are resent."""
        refused_ids = [stream_id for stream_id in self.streams if stream_id > last_stream_id]
        for stream_id in refused_ids:
            del self.streams[stream_id]
        unprocessed_ids = [
            *(self.their_stream_id[stream_id] for stream_id in refused_ids),
            *self.stream_queue,
        ]
        self.stream_queue.clear()
        for stream_id in unprocessed_ids:
            reason = ErrorCodes.REFUSED_STREAM.name
            yield ReceiveHttp(ResponseProtocolError(stream_id, reason, ResponseProtocolError.code))

    def close_connection(self, msg: str) -> CommandGenerator[None]:
        self._last_processed_stream_id = 0
        yield from super().close_connection(msg)
