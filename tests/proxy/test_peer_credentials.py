import asyncio
import errno
import os
import socket
import subprocess

import psutil
import pytest

from browsercrawl.errors import BrowsercrawlError
from browsercrawl.proxy import peer_credentials
from browsercrawl.proxy.server import open_replay_proxy
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.model import Settings
from tests.support.mock_server import PIXEL, make_page


def deny(*_):
    raise OSError(errno.EPERM, os.strerror(errno.EPERM))


def send_request(proxy_url, url, user=None, final_command="cat <&3"):
    request = f"GET {url} HTTP/1.1\r\nConnection: close\r\n\r\n"
    script = f'exec 3<>/dev/tcp/127.0.0.1/{proxy_url.rpartition(":")[2]}; printf %s "$0" >&3; {final_command}'
    return subprocess.run(["bash", "-c", script, request], user=user, cwd="/", capture_output=True).stdout


@pytest.mark.parametrize("list_sockets", [deny, lambda *_: []])
def test_failed_owner_check_is_a_fatal_error(new_harness, server, monkeypatch, list_sockets):
    harness = new_harness(server.origin)
    monkeypatch.setattr(peer_credentials, "_query_owner_uid", deny)
    monkeypatch.setattr(psutil.Process, "net_connections", list_sockets)
    assert send_request(harness.listener.url, server.add_response("/", "members only")) == b""
    assert server.paths == []
    with pytest.raises(BrowsercrawlError, match="Cannot determine which user"):
        harness.end_page()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_replay_port_refuses_another_user_where_netlink_is_denied(monkeypatch):
    monkeypatch.setattr(peer_credentials, "_query_owner_uid", deny)
    requested_urls = []

    async def send_as_both_users():
        async with open_replay_proxy(
            Settings(), lambda _, request: requested_urls.append(request.url), for_visits=False
        ) as proxy:
            listener = await proxy.open_listener()
            async with listener.capture_page(RequestLog("http://site.test/")):
                response = await asyncio.to_thread(
                    send_request, listener.url, "http://site.test/theirs", "nobody"
                )
                await asyncio.to_thread(send_request, listener.url, "http://site.test/ours")
                return response

    assert asyncio.run(send_as_both_users()) == b""
    assert requested_urls == ["http://site.test/ours"]


@pytest.mark.skipif(not hasattr(socket, "AF_NETLINK"), reason="every crawl tests this here")
def test_chromium_is_admitted_without_netlink(cli, server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import socket\ndel socket.AF_NETLINK\n")
    paths = [f"/{index}.png" for index in range(12)]
    for path in paths:
        server.add_response(path, PIXEL, "image/png")
    url = server.add_response("/", make_page("".join(f"<img src={path}>" for path in paths)))
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    cli.crawl(url, command="capture", env={"PYTHONPATH": python_path}).expect(0)
    assert set(paths) <= set(server.paths)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("final_command", ["cat <&3", "true"], ids=["reads", "disconnects"])
@pytest.mark.parametrize("has_netlink", [True, False])
def test_listener_rejects_other_local_users(harness, server, monkeypatch, final_command, has_netlink):
    if not has_netlink:
        monkeypatch.delattr(socket, "AF_NETLINK", raising=False)
    other_url, own_url = (server.add_response(path, "members only") for path in ("/other", "/own"))
    assert send_request(harness.listener.url, other_url, "nobody", final_command) == b""
    assert b"members only" in send_request(harness.listener.url, own_url)
    assert [exchange.url for exchange in harness.request_log.exchanges] == [own_url]
