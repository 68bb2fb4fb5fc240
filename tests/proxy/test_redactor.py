"""Redaction of secrets in records."""

import gzip


def test_secrets_are_redacted_except_in_flagged_response_bodies(harness, server):
    harness.secrets.add("pa$$ word")
    server.add_response("/login", "", status=302, headers={"Location": "/?p=pa%24%24%20word"})
    harness.load(server.url("/login?p=pa$$+word"), "POST", b"p=pa%24%24+word&a=1", {"X-Key": "pa$$ word"})
    harness.load(server.url("/zipped"), "POST", gzip.compress(b"pa$$ word"), {"Content-Encoding": "gzip"})
    shown = gzip.compress(b"x" * 3_000_000 + b"pa$$ word")
    harness.load(server.add_response("/shown", shown, headers={"Content-Encoding": "gzip"}))
    assert server.requests[0].body == b"p=pa%24%24+word&a=1"
    assert b"word" not in harness.close_and_read_bytes() + (harness.directory / "index.cdxj").read_bytes()
    requests = {
        record.url.removeprefix(server.origin): record for record in harness.close_and_read_records("request")
    }
    login = requests["/login?p=REDACTED"]
    assert (login.payload, login.http["Content-Length"], requests["/zipped"].payload) == (
        b"p=REDACTED&a=1",
        "14",
        b"",
    )
    assert [
        record.payload
        for record in harness.close_and_read_records()
        if record.fields["Browsercrawl-Holds-Secret"]
    ] == [shown]


def test_rotated_login_cookies_are_redacted(harness, server):
    jar = {"session": "9c1e5b7a42", "lang": "en-GB"}
    harness.proxy.add_login_cookies(
        [{"name": k, "value": v, "domain": "127.0.0.1", "path": "/"} for k, v in jar.items()]
    )
    for _ in range(2):
        harness.fetch(server.add_response("/en-GB", "page", headers={"Set-Cookie": "session=77d0aa31f6"}))
    harness.load(server.url("/api"), headers={"Authorization": "Bearer eyJ0b2tlbg"})
    assert [request.headers["Cookie"] for request in server.requests[:2]] == [
        "session=9c1e5b7a42; lang=en-GB",
        "lang=en-GB; session=77d0aa31f6",
    ]
    assert not any(
        secret in harness.close_and_read_bytes() for secret in (b"9c1e5b7a42", b"77d0aa31f6", b"eyJ0b2tlbg")
    )
    first = harness.close_and_read_records("request")[0]
    assert (first.url, first.http["Cookie"]) == (server.url("/en-GB"), "session=REDACTED; lang=REDACTED")
