"""SOCKS5, against microsocks, and a proxy for each domain."""

import socket
import subprocess

import pytest

from browsercrawl.model import FetchError
from tests.proxy.upstream import MockUpstreamProxy
from tests.support.external_servers import find_free_port
from tests.support.external_tools import find_program
from tests.support.waiting import wait_until

pytestmark = pytest.mark.outside
EXIT_ADDRESS = "127.0.0.9"


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def socks_url():
    port = find_free_port()
    options = ["-i", "127.0.0.1", "-p", str(port), "-b", EXIT_ADDRESS, "-u", "ann", "-P", "socks/password"]
    with subprocess.Popen([find_program("microsocks"), *options], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_listening(port), "microsocks to listen")
            yield f"socks5://ann:socks%2Fpassword@127.0.0.1:{port}"
        finally:
            process.kill()


def serve_client_address(server):
    server.routes["/"] = lambda handler: handler.reply(f"{handler.client_address[0]} {handler.path}")
    return server.url()


def test_http_and_https_go_through_socks5(new_harness, new_server, authority, socks_url):
    servers = [new_server(), new_server(tls=authority.create_ssl_context())]
    urls = [serve_client_address(server) for server in servers]
    harness = new_harness(urls[0], seeds=urls, proxy=socks_url, ca_file=str(authority.ca_file))
    bodies = [harness.load(url)[1] for url in urls] + [harness.read_body(harness.fetch(url)) for url in urls]
    assert bodies == [f"{EXIT_ADDRESS} /".encode()] * 4
    assert b"password" not in harness.close_and_read_bytes()


def test_wrong_socks5_password_is_a_connection_error(new_harness, server, socks_url):
    exchange = new_harness(server.origin, proxy=socks_url.replace("socks%2F", "wrong")).fetch(server.url())
    assert exchange.error is FetchError.CONNECT
    assert "password" in exchange.error_message
    assert server.paths == []


def test_each_domain_has_its_own_proxy_after_a_resume(cli, new_server, socks_url):
    urls = [serve_client_address(new_server(f"127.0.0.{number}")) for number in (2, 3, 4)]
    with MockUpstreamProxy() as http_proxy:
        overrides = "overrides={127.0.0.2: {proxy: {env: SOCKS_URL}}, 127.0.0.3: {proxy: null}}"
        environment = {"SOCKS_URL": socks_url, "BROWSERCRAWL_PROXY": http_proxy.url_with_password}
        options = ["--set", overrides, "--render", "never", "--robots", "ignore", "--max-pages", 1]
        run = cli.capture(*urls, *options, env=environment).expect(0)
        cli.run("resume", run.directory, "--max-pages", 3, env=environment).expect(0)
    assert [run.get_payload(url).startswith(EXIT_ADDRESS.encode()) for url in urls[:2]] == [True, False]
    assert [path for path in http_proxy.paths if path in urls] == urls[2:]
    assert "password@" not in (run.directory / "job.yaml").read_text()
