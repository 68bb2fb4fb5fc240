"""HTTP Basic, Digest and NTLM authentication."""

from base64 import b64decode, b64encode
from urllib.request import parse_http_list, parse_keqv_list

import httpx
import pytest
import spnego

from browsercrawl.proxy.addons.authentication import parse_challenges

PASSWORD = "s3cret pa$$/wörd"
BASIC = "Basic " + b64encode(f"ann:{PASSWORD}".encode()).decode()


def make_credential(server, **more):
    return {"host": server.origin.partition("//")[2], "username": "ann", "password": PASSWORD, **more}


def send_challenge(handler, value):
    handler.reply("who are you?", status=401, headers={"WWW-Authenticate": value})


def make_basic_handler(realm):
    return lambda handler: (
        handler.reply("members", headers={"Set-Cookie": "sid=4f9a1c77e2"})
        if handler.headers["Authorization"] == BASIC
        else send_challenge(handler, f'Bearer, Basic realm="{realm}", charset=UTF-8')
    )


def test_password_is_sent_only_to_its_realm(new_harness, server, new_server):
    other = new_server()
    server.routes |= {"/": make_basic_handler("Members, all"), "/admin": make_basic_handler("Admin")}
    other.fallback = make_basic_handler("Members, all")
    harness = new_harness(
        server.origin,
        seeds=[server.origin, other.origin],
        credentials=[make_credential(server, realm="Members, all")],
    )
    assert harness.load(server.url(), "POST", b"form") == (200, b"members")
    assert [
        harness.fetch(url).status for url in (server.url("/admin"), other.url(), server.third_party + "/")
    ] == [401] * 3
    sent = [(request.body, request.headers["Authorization"]) for request in server.requests + other.requests]
    assert sent == [(b"form", None), (b"form", BASIC), *[(b"", None)] * 3]
    first = harness.close_and_read_records("request")[0]
    assert first.http["Authorization"] == "Basic REDACTED"
    assert first.fields["Browsercrawl-Redacted"] == "request-headers, response-headers"
    assert b"4f9a1c77e2" not in harness.close_and_read_bytes()


def test_a_wrong_password_is_tried_once(new_harness, server):
    server.fallback = make_basic_handler("Members")
    harness = new_harness(server.origin, credentials=[make_credential(server, password="no")])
    assert harness.load(server.url()) == (401, b"who are you?")
    assert len(server.requests) == 2
    assert b64encode(b"ann:no") not in harness.close_and_read_bytes()


@pytest.mark.parametrize(
    "options", ["", ', qop="auth,auth-int", algorithm=SHA-256', ", qop=auth, algorithm=MD5-sess"]
)
def test_digest_agrees_with_httpx(new_harness, server, options):
    offer = f'Digest realm="r", nonce="n1", opaque="o"{options}'
    server.fallback = lambda handler: (
        handler.reply("in")
        if handler.headers["Authorization"]
        else send_challenge(handler, f'Basic realm="r", {offer}')
    )
    url = server.url("/a?b=c")
    assert new_harness(server.origin, credentials=[make_credential(server)]).fetch(url).status == 200

    def parse_fields(authorization):
        return parse_keqv_list(parse_http_list(authorization.removeprefix("Digest ")))

    actual_fields = parse_fields(server.requests[1].headers["Authorization"])
    reference = httpx.DigestAuth("ann", PASSWORD)
    reference._get_client_nonce = lambda *_: actual_fields.get("cnonce", "").encode()
    steps = reference.auth_flow(httpx.Request("GET", url))
    reference_request = steps.send(
        httpx.Response(401, headers={"WWW-Authenticate": offer}, request=next(steps))
    )
    assert actual_fields == parse_fields(reference_request.headers["Authorization"])


def test_ntlm_handshake_uses_one_connection(new_harness, new_server, authority, tmp_path, monkeypatch):
    (tmp_path / "users").write_text("CORP:ann:s3cret-pass\n")
    monkeypatch.setenv("NTLM_USER_FILE", str(tmp_path / "users"))

    def handle_ntlm(handler):  # one handler serves one connection
        token = b64decode((handler.headers["Authorization"] or "").removeprefix("NTLM "))
        if not token:
            handler.acceptor = spnego.server(protocol="ntlm", options=spnego.NegotiateOptions.use_ntlm)
            send_challenge(handler, "Negotiate, NTLM")
        elif reply := handler.acceptor.step(token):
            send_challenge(handler, f"NTLM {b64encode(reply).decode()}")
        else:
            handler.reply(handler.acceptor.client_principal)

    server = new_server(tls=authority.create_ssl_context())
    server.fallback = handle_ntlm
    credential = make_credential(server, username="CORP\\ann", password="s3cret-pass")
    harness = new_harness(server.origin, ca_file=str(authority.ca_file), credentials=[credential])
    assert harness.load(server.url("/tab"), headers={"Connection": "keep-alive"}) == (200, b"CORP\\ann")
    assert harness.read_body(harness.fetch(server.url("/direct"))) == b"CORP\\ann"
    assert [record.http["Authorization"] for record in harness.close_and_read_records("request")] == [
        "NTLM REDACTED"
    ] * 2


def test_multiple_challenges_are_parsed():
    header = 'Negotiate YWJj==, Basic realm="a, \\"b\\"", Digest realm=c, nonce = "d"'
    assert [
        (challenge.scheme, challenge.token, challenge.parameters) for challenge in parse_challenges(header)
    ] == [
        ("negotiate", "YWJj==", {}),
        ("basic", "", {"realm": 'a, "b"'}),
        ("digest", "", {"realm": "c", "nonce": "d"}),
    ]
