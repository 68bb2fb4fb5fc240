"""A forward proxy that requires a password, serves plain HTTP itself, and tunnels to loopback."""

import select
import socket
from base64 import b64encode
from urllib.parse import quote

from tests.support.mock_server import MockHandler, MockServer

PASSWORD = "made/up-pass"


class _ConnectHandler(MockHandler):
    do_CONNECT = MockHandler.do_GET  # noqa: N815


class MockUpstreamProxy(MockServer):
    def __init__(self):
        super().__init__("127.0.0.3")
        self.RequestHandlerClass, self.fallback = _ConnectHandler, _forward_request
        self.url_with_password = self.origin.replace("//", f"//me:{quote(PASSWORD, safe='')}@")


def _forward_request(handler):
    if handler.headers["Proxy-Authorization"] != "Basic " + b64encode(f"me:{PASSWORD}".encode()).decode():
        handler.reply("no", status=407)
    elif handler.command != "CONNECT":
        handler.reply("forwarded")
    else:
        with socket.create_connection(("127.0.0.1", int(handler.path.rpartition(":")[2]))) as origin:
            handler.send_raw(b"HTTP/1.1 200 OK\r\n\r\n")
            other_end = {origin: handler.connection, handler.connection: origin}
            while data := (source := select.select(other_end, [], [])[0][0]).recv(65536):
                other_end[source].sendall(data)
