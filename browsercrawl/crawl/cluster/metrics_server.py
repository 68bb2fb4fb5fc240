"""The HTTP server for /metrics and /healthz."""

import asyncio
import socket
import threading
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from typing import override

from prometheus_client import CollectorRegistry, MetricsHandler

from browsercrawl.settings.sections import MonitorSettings

_HEALTH_TIMEOUT = 5


class MetricsServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, settings: MonitorSettings, registry: CollectorRegistry) -> None:
        self.address_family = socket.AF_INET6 if settings.address.version == 6 else socket.AF_INET
        self._loop = asyncio.get_running_loop()
        super().__init__((str(settings.address), settings.port or 0), _RequestHandler.factory(registry))

    def is_healthy(self) -> bool:
        """Whether the event loop responds. A restart cannot fix an outage, so that does not count."""
        has_responded = threading.Event()
        self._loop.call_soon_threadsafe(has_responded.set)
        return has_responded.wait(_HEALTH_TIMEOUT)

    def handle_error(self, *_: object) -> None:
        """Do not print a traceback when a client disconnects."""


class _RequestHandler(MetricsHandler):
    server: MetricsServer
    timeout = 10

    @override
    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                super().do_GET()
            case "/healthz" if self.server.is_healthy():
                self._send_text(HTTPStatus.OK, b"ok\n")
            case "/healthz":
                self._send_text(HTTPStatus.SERVICE_UNAVAILABLE, b"stuck\n")
            case _:
                self._send_text(HTTPStatus.NOT_FOUND, b"Not found. Use /metrics or /healthz.\n")

    def _send_text(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
