import asyncio
import os
import ssl
from contextlib import suppress

import httpx
import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import RequestReceived

from tests.support import external_servers
from tests.support.mock_server import MockHandler, MockServer


@pytest.fixture(scope="module")
def origin(tmp_path_factory, authority):
    """An nginx that ends each connection with GOAWAY after 7 requests, and allows 3 concurrent streams."""
    root = tmp_path_factory.mktemp("site")
    for number in range(40):
        (root / f"{number}.bin").write_bytes(os.urandom(100_000))
    with (root / "huge.bin").open("wb") as huge:
        huge.truncate(40_000_000)
    strict = "keepalive_requests 7; http2_max_concurrent_streams 3; access_log off;"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            external_servers, "NGINX_CONF", external_servers.NGINX_CONF.replace("access_log off;", strict)
        )
        with external_servers.serve_with_nginx(root, authority.issue_pem()) as url:
            yield url, root


@pytest.fixture
def harness(new_harness, origin, authority):
    harness = new_harness(origin[0], ca_file=str(authority.ca_file))
    harness.fetch(f"{origin[0]}/robots.txt")  # from which the proxy learns that the origin supports HTTP/2
    return harness


def create_client(harness):
    return httpx.AsyncClient(
        proxy=harness.listener.url, verify=ssl._create_unverified_context(), http2=True, timeout=20
    )


def test_requests_are_resent_after_goaway(harness, origin):
    url, root = origin

    async def load_all():
        async with create_client(harness) as client:
            await client.head(f"{url}/0.bin")  # so that the rest share its connection
            return await asyncio.gather(*(client.get(f"{url}/{number}.bin") for number in range(40)))

    responses = asyncio.run(load_all())
    expected = {f"{url}/{number}.bin": (root / f"{number}.bin").read_bytes() for number in range(40)}
    assert {str(response.url): response.content for response in responses} == expected
    assert {response.http_version for response in responses} == {"HTTP/2"}
    records = harness.close_and_read_records()[2:]
    assert {record.url: record.payload for record in records} == expected
    assert {(record.fields["WARC-Protocol"], record.http.protocol) for record in records} == {
        ("h2", "HTTP/1.1")
    }


def test_unread_stream_applies_back_pressure(harness, origin):
    url, _ = origin

    async def read_after_control_transfer():
        async with create_client(harness) as client, client.stream("GET", f"{url}/huge.bin") as response:
            unread_exchange = harness.request_log.exchanges[-1]
            # Without back-pressure, the unread stream would keep up with this transfer.
            control = await asyncio.to_thread(harness.fetch, f"{url}/huge.bin?control")
            return unread_exchange.size, control.size, len(await response.aread())

    received_size, control_size, final_size = asyncio.run(read_after_control_transfer())
    assert received_size < 30_000_000 < control_size == final_size == 40_000_000


def test_an_http1_tab_can_use_an_http2_origin(harness, origin):
    url, root = origin
    assert harness.load(f"{url}/1.bin") == (200, (root / "1.bin").read_bytes())
    assert harness.load(f"{url}/2.bin", "HEAD") == (200, b"")
    assert harness.load(f"{url}/3.bin", "POST", b"data")[0] == 405


class RefusingHttp2(MockHandler):
    def handle(self):
        self.connection.do_handshake()
        if self.connection.selected_alpn_protocol() != "h2":
            return super().handle()
        peer = H2Connection(H2Configuration(client_side=False))
        peer.initiate_connection()
        with suppress(OSError):
            while data := self.connection.recv(1 << 16):
                for event in peer.receive_data(data):
                    if isinstance(event, RequestReceived):
                        peer.reset_stream(event.stream_id, ErrorCodes.HTTP_1_1_REQUIRED)
                self.connection.sendall(peer.data_to_send())
        return None


@pytest.mark.parametrize("client_type", ["tab", "crawl"])
def test_request_is_resent_after_http_1_1_required(new_harness, authority, client_type):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(authority.issue_pem())
    tls.set_alpn_protocols(["h2", "http/1.1"])

    async def load(url):
        async with create_client(harness) as client:
            return (await client.get(url)).status_code

    with MockServer(tls=tls) as server:
        server.RequestHandlerClass = RefusingHttp2
        url = server.add_response("/", "over HTTP/1.1")
        harness = new_harness(url, ca_file=str(authority.ca_file))
        assert (asyncio.run(load(url)) if client_type == "tab" else harness.fetch(url).status) == 200
        assert [record.payload for record in harness.close_and_read_records()] == [b"over HTTP/1.1"]
