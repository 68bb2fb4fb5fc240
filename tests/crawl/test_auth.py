"""The logic of a logged-in crawl that needs no server."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from browsercrawl.crawl.auth.logout_detection import LogoutDetector
from browsercrawl.crawl.auth.secrets import SecretLinks, find_storage_tokens
from browsercrawl.extract.login_indicators import read_login_indicators
from browsercrawl.model import Exchange, Link, Rendering
from browsercrawl.util.redaction import Secrets

SITE, TOKEN = "https://example.org", "9f8e7d6c5b4a39281706"


def make_secret_links(cookies, saved=None, password="members"):
    secrets = Secrets()
    for value in (TOKEN, password):
        secrets.add(value)
    return SecretLinks(
        secrets, [f"{SITE}/members/"], lambda _: cookies, [].append if saved is None else saved
    )


@example([TOKEN] * 3)
@example([TOKEN, "a", TOKEN, "a", TOKEN])
@given(st.lists(st.sampled_from([TOKEN, "/", "?", "&", ";", "sid=", "a", "/x"]), max_size=8))
def test_redacted_link_is_restored_for_fetching(segments):
    links, url = make_secret_links({}), f"{SITE}/{''.join(segments)}"
    (redacted,) = links.redact_links([Link(url)])
    assert TOKEN not in redacted.url
    assert links.restore_url(redacted.url) == url


def test_later_run_restores_its_own_session_id():
    saved = []
    redacted = make_secret_links({"sid": TOKEN}, saved.append).redact_url(f"{SITE}/a;jsessionid={TOKEN}?b=1")
    later = make_secret_links({"sid": "new/one"})
    later.load_cookie_names(saved[-1])
    assert TOKEN not in saved[-1]
    assert later.restore_url(redacted) == f"{SITE}/a;jsessionid=new%2Fone?b=1"


def test_literal_redaction_marker_is_not_replaced_with_a_secret():
    links = make_secret_links({"sid": TOKEN})
    links.redact_url(f"{SITE}/a?sid={TOKEN}")
    for url in (f"{SITE}/out?sid=REDACTED", "https://other.example/?sid=REDACTED"):
        assert TOKEN not in links.restore_url(links.redact_links([Link(url)])[0].url)


def test_password_equal_to_the_seed_directory_is_not_redacted():
    assert make_secret_links({}).redact_url(f"{SITE}/members/list") == f"{SITE}/members/list"


def test_find_storage_tokens_ignores_other_values():
    jwt = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"
    stored = {
        "persist:root": json.dumps(
            {"auth": json.dumps({"refreshToken": TOKEN, "tokenExpiry": "1800000000000"})}
        ),
        "u": jwt,
        "lastDocument": "0a1b2c3d-0000-4000-8000-123456789abc",
        "authorId": "a1b2c3d4e5f60718",
    }
    entries = [{"name": name, "value": value} for name, value in stored.items()]
    assert find_storage_tokens({"origins": [{"localStorage": entries}]}) == {TOKEN, jwt}


@pytest.mark.parametrize(
    ("form", "target", "is_login"),
    [
        ("/door", "/door?next=/a", True),
        ("/door", "/users/sign_in", True),
        ("/door", "/docs/login-help", False),
        ("/index.php?view=enter&back=%2Fa", "/index.php?back=%2Fb&view=enter", True),
        ("/index.php?view=enter", "/index.php?view=article", False),
        ("/", "/?p=12", False),
        ("/#/enter", "/#/enter?from=a", True),
        ("/#/enter", "/#/article", False),
    ],
)
def test_login_redirect_detection(form, target, is_login):
    detector = LogoutDetector()
    detector.add_site("example.org")
    detector.add_login_page(SITE + form)
    assert detector.is_login_redirect(f"{SITE}/page", SITE + target) is is_login
    assert not detector.is_login_redirect("https://other.example/page", SITE + target)


@pytest.mark.parametrize(
    ("markup", "is_denied"),
    [
        ("<form><input type=PASSWORD></form>", True),
        ("<form><input type=password></form><form action=/logout></form>", False),
        ("<form><input type=password><input type=password></form>", False),
        ("<dialog><form><input type=password></form></dialog>", False),
        ("<a href=/login>Log in</a>", False),
    ],
)
def test_login_form_detection(markup, is_denied):
    detector, document = LogoutDetector(), Exchange(f"{SITE}/a", "GET", datetime.now(UTC), status=200)
    detector.add_site(".example.org")
    assert (
        bool(detector.find_signals([document], [], Rendering(), read_login_indicators(markup))) is is_denied
    )
