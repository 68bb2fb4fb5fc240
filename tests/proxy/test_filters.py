"""Resource exclusions, the block list, and the requests that the crawler's clicks may send."""

import json
import socket

import pytest

from browsercrawl.errors import UsageError
from browsercrawl.model import FetchError
from browsercrawl.proxy.addons.filters import BlockList
from browsercrawl.request_log import Initiator
from tests.proxy.websocket import echo_messages, open_websocket, receive_message, send_message
from tests.support.mock_server import CSS
from tests.support.waiting import wait_until


def test_a_tunnel_carries_nothing_but_http(harness):
    with socket.create_server(("127.0.0.1", 0)) as service:
        address = f"127.0.0.1:{service.getsockname()[1]}"
        harness.run(harness.proxy.allow_seed_addresses([f"http://{address}/"]))
        tab, _ = harness.connect("http://page.test/")
        tab.set_tunnel(address)
        tab.connect()
        tab.sock.sendall(b"\x00\x01 not HTTP at all\r\n\r\n")
        assert tab.sock.makefile("rb").read().startswith(b"HTTP/1.1 400")
        tab.close()
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()


def test_resources_are_rejected_by_resource_type_or_media_type(new_harness, server):
    harness = new_harness(
        server.origin, network={"reject": ["images", "fonts"], "reject_media_types": ["Text/C*"]}
    )
    assert harness.load(server.url("/unsent"), headers={"Sec-Fetch-Dest": "image"}) is None
    for url in (
        server.url("/unsent.woff2"),
        server.add_response("/photo", "x", "image/png"),
        server.add_response("/s", "", CSS),
    ):
        assert harness.fetch(url).error is FetchError.EXCLUDED
    assert harness.load(server.add_response("/kept", "page")) == (200, b"page")
    assert server.paths == ["/photo", "/s", "/kept"]
    assert [record.url for record in harness.close_and_read_records()] == [server.url("/kept")]


def test_the_block_list_stops_embeds_but_not_pages(new_harness, server, tmp_path):
    (tmp_path / "hosts").write_text("0.0.0.0 ads.localhost\n")
    harness, url = (
        new_harness(server.origin, network={"block_list": str(tmp_path / "hosts")}),
        server.url("/"),
    )
    url = url.replace("127.0.0.1", "cdn.ads.localhost")
    assert harness.fetch(url).error_message == "the block list has ads.localhost"
    harness.begin_page(url)
    assert harness.load(url)[0] == 404


def test_block_list_formats(tmp_path):
    lines = [
        "\ufeff[Adblock Plus 2.0]",
        "! comment.test",
        "127.0.0.1 localhost",
        "0.0.0.0\thosts.test second.test # note.test",
        "Plain.Test",
        "bücher.test",
        "||rule.test^",
        "@@||ok.rule.test^",
        "||social.test^$third-party",
        "||narrow.test^$script",
        "||path.test/ads/",
        "cosmetic.test##.banner",
        "-banner-468.gif",
    ]
    (tmp_path / "list").write_text("\r\n".join(lines), newline="")
    block_list = BlockList(tmp_path / "list")
    blocked = "hosts.test second.test a.plain.test xn--bcher-kva.test rule.test social.test"
    allowed = "comment.test note.test localhost 127.0.0.1 ok.rule.test narrow.test path.test cosmetic.test"
    assert [
        host for host in f"{blocked} {allowed}".split() if block_list.find_entry(host, "page.test")
    ] == blocked.split()
    assert not block_list.find_entry("cdn.social.test", "www.social.test")
    (tmp_path / "list").write_text("# nothing\n")
    with pytest.raises(UsageError, match="names no hosts"):
        BlockList(tmp_path / "list")


def test_unsafe_requests_are_blocked_during_clicks(new_harness, server):
    harness = new_harness(server.origin, network={"allow_writes": ["/allowed$"]})
    harness.load(server.url("/by-the-page"), "POST", b"a=1")
    harness.request_log.tab_state.initiator = Initiator.CLICK
    for path, method, body in [
        ("/delete", "DELETE", None),
        ("/like", "POST", b"id=1"),
        ("/mutation", "POST", json.dumps({"query": "mutation { like }"})),
        ("/query", "POST", json.dumps({"query": "{ posts }"})),
        ("/allowed", "PUT", b"1"),
        ("/get", "GET", None),
    ]:
        harness.load(server.url(path), method, body)
    assert server.paths == ["/by-the-page", "/query", "/allowed", "/get"]
    assert [exchange.error for exchange in harness.request_log.exchanges].count(FetchError.WOULD_CHANGE) == 3


def test_websocket_transcript_omits_messages_blocked_during_clicks(harness, server):
    server.routes["/chat"] = echo_messages
    harness.secrets.add("hunter2hunter2")
    with open_websocket(harness, server.url("/chat")) as tab:
        send_message(tab, "é hunter2hunter2".encode())
        assert receive_message(tab) == "é hunter2hunter2".encode()
        harness.request_log.tab_state.initiator = Initiator.CLICK
        for message in (b"delete", b"delete", b"ping"):
            send_message(tab, message)
        assert receive_message(tab) == b"ping"
        socket_exchange, stop = harness.request_log.exchanges
        assert (socket_exchange.status, harness.request_log.pending, stop.error) == (
            101,
            {socket_exchange},
            FetchError.WOULD_CHANGE,
        )
        handshake, transcript = sorted(
            harness.close_and_read_records("resource"), key=lambda record: record.url
        )
    assert handshake.payload.startswith(b"GET /chat HTTP/1.1")
    assert b"HTTP/1.1 101" in handshake.payload
    assert transcript.url == f"urn:websocket:ws://127.0.0.1:{server.server_port}/chat"
    assert [(line["from"], line["text"]) for line in map(json.loads, transcript.payload.splitlines())] == [
        ("page", "é REDACTED"),
        ("server", "é hunter2hunter2"),
        ("page", "ping"),
        ("server", "ping"),
    ]
    assert transcript.fields["Browsercrawl-Holds-Secret"]


def test_a_websocket_message_cannot_fill_memory(harness, server, monkeypatch):
    monkeypatch.setattr("browsercrawl.proxy.mitm.stream.MAX_BUFFERED_BYTES", 100_000)
    server.routes["/"] = lambda handler: echo_messages(
        handler, first=b"\x82\x7f" + (1 << 40).to_bytes(8) + bytes(200_000)
    )
    tab = open_websocket(harness, server.url())
    wait_until(lambda: not harness.request_log.pending)
    assert harness.request_log.exchanges[0].error is FetchError.TOO_LARGE
    if tab:
        tab.close()


def test_each_crawl_reads_the_block_list_again(new_harness, server, tmp_path):
    path, url = tmp_path / "hosts.txt", server.url().replace("127.0.0.1", "ads.localhost")
    errors = []
    for host in ("ads.localhost", "other.localhost"):
        path.write_text(host)
        errors.append(new_harness(server.origin, network={"block_list": str(path)}).fetch(url).error)
    assert errors == [FetchError.EXCLUDED, None]
