import socket

import pytest

from browsercrawl.model import FetchError
from tests.proxy.upstream import MockUpstreamProxy
from tests.proxy.websocket import open_websocket
from tests.support.mock_server import MockServer


@pytest.mark.parametrize(
    ("host", "errno", "expected"),
    [
        ("cdn.test", socket.EAI_NONAME, FetchError.DNS),
        ("cdn.test", socket.EAI_AGAIN, FetchError.DNS_TEMPORARY),
        ("cdn.invalid", socket.EAI_AGAIN, FetchError.DNS),
    ],
)
def test_a_resolver_outage_is_not_a_nonexistent_name(harness, monkeypatch, host, errno, expected):
    def fail_lookup(*_, **__):
        raise socket.gaierror(errno, "failed")

    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    assert harness.fetch(f"http://{host}/").error is expected


@pytest.fixture
def upstream():
    with MockUpstreamProxy() as server:
        yield server


def test_upstream_proxy_is_used_without_archiving_its_password(
    new_harness, upstream, server, new_server, authority
):
    secure = new_server(tls=authority.create_ssl_context())
    urls = [server.url("/plain"), secure.add_response("/", "tunnelled")]
    harness = new_harness(
        urls[0], seeds=urls, proxy=upstream.url_with_password, ca_file=str(authority.ca_file)
    )
    assert [harness.load(url)[1] for url in urls] == [b"forwarded", b"tunnelled"]
    assert [harness.read_body(harness.fetch(url)) for url in urls] == [b"forwarded", b"tunnelled"]
    assert harness.fetch("http://127.0.0.2:1/").error is FetchError.PRIVATE_ADDRESS
    assert upstream.paths == [urls[0], f"127.0.0.1:{secure.server_port}"] * 2
    assert not any(request.headers["Proxy-Authorization"] for request in secure.requests)
    assert not any(
        text in harness.close_and_read_bytes()
        for text in (b"up-pass", b"Proxy-Authorization", b"WARC-IP-Address")
    )


def test_wrong_proxy_password_is_a_connection_error(new_harness, upstream, server):
    harness = new_harness(server.origin, proxy=upstream.origin)
    for url in (server.url(), server.url().replace("http", "https")):
        assert "returned 407; check the user name and password" in harness.fetch(url).error_message
    upstream.fallback = lambda handler: handler.reply(
        "no", status=401
    )  # as tinyproxy addresses a wrong password
    tunnelled = harness.fetch(server.url().replace("http", "https"))
    assert "returned 401; check the user name and password" in tunnelled.error_message
    assert harness.close_and_read_records() == []


def test_upstream_proxy_error_pages_are_not_recorded(new_harness, upstream, server):
    harness = new_harness(server.origin, proxy=upstream.origin)

    def fetch(status, headers):
        upstream.fallback = lambda handler: handler.reply("sorry", status=status, headers=headers)
        return harness.fetch(server.url())

    for status, headers in [
        (503, {"X-Squid-Error": "ERR_DNS_FAIL 0"}),
        (403, {"X-Squid-Error": "ERR_ACCESS_DENIED 0"}),
        (504, {"Proxy-Status": "gateway; error=connection_timeout"}),
    ]:
        exchange = fetch(status, headers)
        assert (exchange.error, exchange.status) == (FetchError.CONNECT, None)
        assert exchange.error_message == f"the upstream proxy returned {status}"
    relayed = fetch(404, {"Proxy-Status": "gateway; received-status=404", "Via": "1.1 gateway (squid)"})
    assert (relayed.status, harness.read_body(relayed)) == (404, b"sorry")
    assert [record.type for record in harness.close_and_read_records() if record.payload == b"sorry"] == [
        "response"
    ]


@pytest.fixture(scope="module")
def private(new_server):
    return new_server("127.0.0.2")


def test_private_addresses_other_than_the_seeds_are_blocked(harness, server, private, new_server):
    other_server = new_server()
    mapped = f"http://[::ffff:7f00:2]:{private.server_port}/"
    for url in (private.url(), other_server.url(), other_server.third_party + "/", mapped):
        assert harness.load(url) is None
    assert open_websocket(harness, private.url()) is None
    assert {exchange.error for exchange in harness.request_log.exchanges} == {FetchError.PRIVATE_ADDRESS}
    assert harness.request_log.exchanges[0].error_message.endswith("--allow-private 127.0.0.2/32")
    assert private.requests == other_server.requests == []
    assert harness.load(server.third_party + "/")[0] == 404
    harness.run(harness.proxy.allow_seed_addresses([other_server.url()]))
    assert harness.load(other_server.url())[0] == 404


def test_dns_rebinding_of_a_seed_is_blocked(new_harness, private, monkeypatch):
    addresses, real = iter(["127.0.0.3"]), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real(next(addresses, "127.0.0.2"), *a, **k))
    monkeypatch.setattr("browsercrawl.proxy.dialer._DNS_CACHE_TTL", 1e-9)
    url = f"http://moving.test:{private.server_port}/"
    assert new_harness(url).fetch(url).error is FetchError.PRIVATE_ADDRESS
    assert private.requests == []


def test_unknown_host_gives_a_dns_error(harness, monkeypatch):
    def fail_lookup(*_, **__):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    assert harness.fetch("http://missing.test/").error is FetchError.DNS


def test_own_listener_ports_are_always_blocked(new_harness, server):
    harness = new_harness(server.origin, allow_private=["127.0.0.0/8"])
    assert (
        "the crawl's own proxy"
        in harness.fetch(harness.run(harness.proxy.open_listener()).url + "/").error_message
    )


def test_listener_port_is_allowed_on_another_loopback_address(new_harness, server):
    harness = new_harness(server.origin, allow_private=["127.0.0.0/8"])
    with MockServer("127.0.0.99", port=int(harness.listener.url.rpartition(":")[2])) as site:
        harness.fetch(site.add_response("/page", "a page"))
    assert site.paths == ["/page"]
