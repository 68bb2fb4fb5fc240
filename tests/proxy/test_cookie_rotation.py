"""Rotation of a login's cookies across tabs that have separate cookie stores."""

from contextlib import closing

import pytest

from tests.proxy.harness import ProxyHarness


@pytest.fixture
def send_cookies(server, tmp_path):
    """Sends a tab's request, which the origin responds to with Set-Cookie. Returns the Cookie it received."""
    with closing(ProxyHarness(tmp_path, server.url())) as harness:
        login_cookies = [
            {"name": name, "value": "first", "domain": "127.0.0.1"} for name in ("sid", "csrftoken")
        ]
        harness.proxy.add_login_cookies(login_cookies)

        def send_request(cookies, set_cookie="other=1"):
            url = server.add_response("/a", "", headers={"Set-Cookie": set_cookie})
            harness.open(url, headers={"Cookie": cookies} if cookies else {}).read()
            return server.requests[-1].headers["Cookie"]

        yield send_request


def test_stale_cookie_value_is_replaced(send_cookies):
    send_cookies("sid=first", "sid=second")
    send_cookies("sid=second", "sid=third")
    assert send_cookies("a=1; sid=first") == "a=1; sid=third"
    assert send_cookies("sid=second") == "sid=third"
    assert send_cookies("sid=from-a-script") == "sid=from-a-script"


def test_csrf_cookies_are_not_shared_between_tabs(send_cookies):
    send_cookies("csrftoken=first", "csrftoken=second")
    assert send_cookies("csrftoken=first") == "csrftoken=first"


def test_anonymous_session_cookie_does_not_replace_the_login(send_cookies):
    assert send_cookies("", "sid=anonymous") is None
    assert send_cookies("sid=first") == "sid=first"
