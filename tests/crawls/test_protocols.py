"""The protocols between Chromium and origin servers, in end-to-end crawls."""

import gzip
import json
from base64 import b64encode
from types import SimpleNamespace

import pytest

from tests.proxy.malformed_responses import MALFORMED_RESPONSES
from tests.proxy.upstream import PASSWORD, MockUpstreamProxy
from tests.proxy.websocket import echo_messages
from tests.support.mock_server import (
    CSS,
    JS,
    JSON,
    PIXEL,
    make_image_script,
    make_link_page,
    make_page,
    obfuscate_url,
)

GZIPPED = {
    "/data.json": (gzip.compress(b'{"a":1}'), JSON),
    "/list.m3u8": (gzip.compress(b"#EXTM3U\n"), "application/vnd.apple.mpegurl"),
}


def send_event_stream(handler):
    handler.send_headers(200, {"Content-Type": "text/event-stream"})
    handler.wfile.write(b"data: /named-by-event.png\n\n")
    handler.hang()


@pytest.fixture(scope="module")
def site(cli, new_server, authority):
    server, private = (
        new_server(tls=authority.create_ssl_context()),
        new_server("127.0.0.2", tls=authority.create_ssl_context()),
    )
    allowed = new_server("127.0.0.3", tls=authority.create_ssl_context("valid"))
    expired = new_server("127.0.0.3", tls=authority.create_ssl_context("expired"))
    for name, message in MALFORMED_RESPONSES.items():
        server.routes[f"/malformed/{name}"] = lambda handler, message=message: handler.send_raw(message)
    for path, (body, media_type) in GZIPPED.items():
        server.add_response(path, body, media_type, headers={"Content-Encoding": "gzip"})
    for name in ("named-by-event", "after-socket", "after-worker"):
        server.add_response(f"/{name}.png", PIXEL + name.encode(), "image/png")
    server.routes |= {"/events": send_event_stream, "/socket": echo_messages}
    server.add_response("/worker.js", "// worker", JS)
    server.add_response("/shared.css", "p{}", CSS, headers={"Cache-Control": "max-age=3600", "ETag": '"1"'})
    allowed_image = allowed.add_response("/a.png", PIXEL, "image/png")
    scripts = {
        "malformed": f"""for (const name of {list(MALFORMED_RESPONSES)})
            fetch('/malformed/' + name).then(response => response.text())
                .then(text => fetch(`/read/${{name}}/${{text}}`))""",
        "gzip": f"{list(GZIPPED)}.forEach(path => fetch(path))",
        "events": "new EventSource('/events').onmessage = event => new Image().src = event.data",
        "socket": f"""const socket = new WebSocket('wss://' + location.host + '/socket');
            socket.onopen = () => socket.send('hello');
            socket.onmessage = () => {make_image_script("/after-socket.png")}""",
        "worker": f"""navigator.serviceWorker.register('/worker.js')
            .then(() => {make_image_script("/after-worker.png")})""",
        "peers": f"{make_image_script(allowed_image)}; {make_image_script(expired.url('/a.png'))}",
        "private": f"""fetch({obfuscate_url(private.url())});
            fetch({obfuscate_url(server.redirect("/in", private.url()))});
            new WebSocket({obfuscate_url(private.url().replace("https", "wss"))})""",
    }
    style = "<link rel=stylesheet href=/shared.css>"
    pages = [
        server.add_response(f"/{name}.html", make_page("", script, style)) for name, script in scripts.items()
    ]
    options = ["--delay", 0, "--ca-file", authority.ca_file, "--allow-private", "127.0.0.3/32"]
    run = cli.crawl(server.add_response("/", make_link_page(*pages)), *options, "--screenshot", "none")
    return SimpleNamespace(run=run, server=server, private=private, allowed=allowed, expired=expired)


def test_chromium_reads_malformed_responses(site):
    assert {f"/read/{name}/body" for name in MALFORMED_RESPONSES} <= set(site.server.paths)
    assert site.run.pages[site.server.url("/malformed.html")]["outcome"] == "complete"


def test_payloads_are_stored_as_sent(site):
    assert [site.run.get_payload(site.server.url(path)) for path in GZIPPED] == [
        body for body, _ in GZIPPED.values()
    ]


def test_zstd_is_not_in_sent_or_recorded_accept_encoding(site):
    offered = {request.headers["Accept-Encoding"] for request in site.server.requests}
    recorded = {record.http["Accept-Encoding"] for record in site.run.records if record.type == "request"}
    assert offered == recorded == {"gzip, deflate, br"}


def test_event_stream_is_forwarded_and_recorded(site):
    (stream,) = site.run.find_records(site.server.url("/events"), "response")
    assert (stream.payload, bool(stream.fields["WARC-Truncated"])) == (b"data: /named-by-event.png\n\n", True)
    assert site.run.get_payload(site.server.url("/named-by-event.png")).startswith(PIXEL)
    assert site.run.pages[site.server.url("/events.html")]["outcome"] == "complete"


def test_sockets_and_service_workers_trust_the_proxy(site):
    assert {"/after-socket.png", "/after-worker.png"} <= set(site.server.paths)
    (transcript,) = site.run.find_records(
        f"urn:websocket:wss://127.0.0.1:{site.server.server_port}/socket", "resource"
    )
    assert [json.loads(line)["from"] for line in transcript.payload.splitlines()] == ["page", "server"]


def test_peer_address_and_certificate_are_recorded(site):
    (asset,) = site.run.find_records(site.allowed.url("/a.png"), "response")
    assert asset.fields["WARC-IP-Address"] == "127.0.0.3"
    (refused,) = site.run.find_records(f"urn:certificate:{site.expired.origin}", "metadata")
    assert (json.loads(refused.payload)["problem"], site.expired.requests) == ("certificate has expired", [])


def test_private_address_is_blocked_and_option_is_named(site):
    assert site.private.requests == []
    assert "--allow-private 127.0.0.2/32" in json.dumps(site.run.pages[site.server.url("/private.html")])


def test_shared_subresource_is_requested_once(site):
    assert len(site.server.get_requests("/shared.css")) == 1


def test_proxy_and_site_passwords_are_not_stored(cli, new_server, authority):
    server, token = new_server(tls=authority.create_ssl_context()), b64encode(b"ann:open-sesame").decode()
    server.fallback = lambda handler: (
        handler.reply(make_page("members"))
        if handler.headers["Authorization"] == f"Basic {token}"
        else handler.reply("", status=401, headers={"WWW-Authenticate": 'Basic realm="club"'})
    )
    with MockUpstreamProxy() as upstream:
        seed = server.url().replace("//", "//ann:open-sesame@")
        run = cli.capture(seed, "--proxy", upstream.url_with_password, "--ca-file", authority.ca_file).expect(
            0
        )
    assert b"members" in run.get_payload(server.url())
    assert {request.method for request in upstream.requests} == {"CONNECT"}
    files = [file for file in run.directory.rglob("*") if file.is_file()]
    written = [
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes() for file in files
    ]
    for secret in (PASSWORD.partition("/")[2], "open-sesame", token):
        assert secret.encode() not in b"".join([*written, run.output.encode()])
