"""Cookie matching, and serialized cookie states."""

from hypothesis import given, settings
from hypothesis import strategies as st

from browsercrawl.model import Cookie
from browsercrawl.proxy.cookie_jar import MAX_STATE_BYTES, CookieJar, CookieStateCodec, parse_set_cookie
from browsercrawl.util.redaction import Secrets


def make_cookie(name, value, expires=None):
    return Cookie(name, value, "example.org", "/", False, True, expires)


@settings(derandomize=True, max_examples=50)
@given(st.dictionaries(st.text(max_size=20), st.text(max_size=40), max_size=5), st.booleans())
def test_state_round_trips_and_ignores_order_and_expiry(values, is_logged_in):
    codec = CookieStateCodec(Secrets(), is_logged_in=is_logged_in)
    cookies = [make_cookie(*pair) for pair in values.items()]
    cookie_state = codec.encode(cookies)
    assert set(codec.decode(cookie_state)) == set(cookies)
    assert codec.encode(cookie._replace(expires=5) for cookie in reversed(cookies)) == cookie_state


def test_state_is_bounded():
    codec = CookieStateCodec(Secrets(), is_logged_in=False)
    cookie_state = codec.encode(make_cookie(f"c{index}", "x" * 4000) for index in range(100))
    assert len(cookie_state) <= MAX_STATE_BYTES
    assert codec.decode(cookie_state)[0].name == "c0"


def test_long_values_of_a_logged_in_crawl_stay_in_their_process():
    codec, other_codec = (CookieStateCodec(Secrets(), is_logged_in=True) for _ in range(2))
    cookie_state = codec.encode([make_cookie("lang", "de"), make_cookie("copy", "k-93-af-17")])
    assert "k-93-af-17" not in cookie_state
    assert other_codec.decode(cookie_state) == [make_cookie("lang", "de")]


def test_secure_cookies_are_sent_to_wss_but_not_ws():
    jar = CookieJar([make_cookie("sid", "1")])
    assert [jar.format_header(f"{scheme}://example.org/", 0) for scheme in ("wss", "ws")] == ["sid=1", ""]


def test_cookie_jar_matches_by_rfc_6265():
    jar = CookieJar()
    for line in [
        "host=1; Path=/",
        "domain=1; Domain=.Example.co.uk; Path=/",
        "suffix=1; Domain=co.uk; Path=/",
        "foreign=1; Domain=other.co.uk; Path=/",
        "directory=1",
        "secure=1; Secure; Path=/",
        "short=1; Max-Age=10; Path=/",
        "gone=1; Path=/",
        "gone=; Expires=Thu, 01-Jan-1970 00:00:01 GMT; Path=/",
    ]:
        if cookie := parse_set_cookie(line, "https://www.example.co.uk/docs/page", now=100):
            jar.store_cookie(cookie)
    assert (
        jar.format_header("https://www.example.co.uk/docs/a", 105)
        == "directory=1; host=1; secure=1; short=1; domain=1"
    )
    assert jar.format_header("http://www.example.co.uk/docsify", 111) == "host=1; domain=1"
    assert jar.format_header("https://a.www.example.co.uk/", 105) == "domain=1"
    assert jar.format_header("https://other.co.uk/", 105) == ""
