"""Which values of a logged-in crawl's traffic count as secrets."""

import gzip
import json

import pytest

from tests.support.mock_server import JSON
from tests.support.waiting import wait_until

TOKEN = "q7Lm2Xv9Rt4Kp8Wz"
LOGIN = {"sid": "9c1e5b7a42f0", "last_viewed": "SKU-10000120"}


def log_in(harness, cookies):
    harness.proxy.add_login_cookies(
        [
            {"name": name, "value": value, "domain": "127.0.0.1", "path": "/"}
            for name, value in cookies.items()
        ]
    )


@pytest.mark.parametrize(
    ("target", "cookie", "is_secret"),
    [
        ("/", f"x={TOKEN}", True),
        ("/", "x=value-00000001; HttpOnly", True),
        ("/", "sid=value-00000001", True),
        (f"/?sid={TOKEN}", f"sid={TOKEN}", True),
        (f"/p/{TOKEN}", f"recent={TOKEN}; HttpOnly", False),
        ("/", "last_viewed=SKU-10000121", False),
        ("/", "category=garden-furniture-2027", False),
        ("/", "seen=2027-01-08T14:00:00Z; HttpOnly", False),
    ],
)
def test_cookies_are_classified_on_evidence(harness, server, target, cookie, is_secret):
    log_in(harness, LOGIN)
    server.fallback = lambda exchange: exchange.reply("page", headers={"Set-Cookie": cookie})
    harness.fetch(server.url(target))
    assert harness.secrets.occurs_in(cookie.partition(";")[0].encode()) is is_secret
    assert harness.secrets.redact(" ".join(LOGIN.values())) == "REDACTED SKU-10000120"


def test_sole_login_cookie_is_secret_without_further_evidence(harness):
    log_in(harness, {"member": "value-00000001"})
    assert harness.secrets.occurs_in(b"value-00000001")


@pytest.mark.parametrize("is_logged_in", [True, False])
def test_tokens_are_detected_in_each_message_part(harness, server, is_logged_in):
    if is_logged_in:
        log_in(harness, LOGIN)
    tokens = [f"{TOKEN}{index}" for index in range(7)]
    response_headers = {
        "Content-Encoding": "gzip",
        "X-Auth-Token": tokens[0],
        "Location": f"/#access_token={tokens[1]}",
    }
    body = gzip.compress(json.dumps({"refreshToken": tokens[2]}).encode())
    server.fallback = lambda exchange: exchange.reply(body, JSON, headers=response_headers)
    request_headers = {
        "Authorization": f"Token {tokens[3]}",
        "X-Api-Key": tokens[4],
        "Cookie": f"sid={LOGIN['sid']}",
        "X-CSRF-Token": "c5Rf7Tk2Nn8Qq",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    harness.load(
        server.url(f"/?api_key={tokens[5]}"), "POST", f"refresh_token={tokens[6]}".encode(), request_headers
    )
    wait_until(lambda: not harness.request_log.pending)
    assert [harness.secrets.occurs_in(token.encode()) for token in tokens] == [is_logged_in] * len(tokens)
    assert not harness.secrets.occurs_in(b"c5Rf7Tk2Nn8Qq")
