"""Which links are commands, from their URLs and from their markup."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.extract.html import read_html
from browsercrawl.model import ActionEvidence as Evidence
from browsercrawl.policy.action_links import ACTION_VERDICTS, mark_action_links
from browsercrawl.policy.action_urls import find_url_evidence
from browsercrawl.settings.model import Settings
from browsercrawl.util.urls import normalize_url

ORIGIN = "https://example.org"
PAGE_URL = f"{ORIGIN}/area/section/page"


def read_marked_page(markup, *, logged_in, encoding="utf-8", **values):
    login = {"cookies": "cookies.txt"} if logged_in else {}
    settings = Settings.model_validate({"seeds": [{"url": PAGE_URL}], **login, **values})
    rendering = read_html(markup.encode(encoding), PAGE_URL, f"text/html; charset={encoding}")
    mark_action_links(rendering, PAGE_URL, settings)
    return rendering


def get_link_evidence(markup, **options):
    return read_marked_page(markup, **options).links[0].action


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/shoes?add_to_wishlist=12", Evidence.URL_VERB),
        ("/checkout/cart/add/product/12", Evidence.URL_VERB),
        ("/poll/7/vote/2", Evidence.URL_VERB),
        ("/vote/7/up", Evidence.URL_VERB),
        ("/rate?id=7&stars=5", Evidence.URL_VERB),
        ("/recipe?rate=5", Evidence.URL_VERB),
        ("/index.php?do=vote&poll=3", Evidence.URL_VERB),
        ("/list/unsubscribe?u=ab12", Evidence.URL_VERB),
        ("/x?id=7&_wpnonce=0a1b2c3d4e", Evidence.URL_TOKEN),
        ("/x?csrf_token=REDACTED", Evidence.URL_TOKEN),
        (f"/x?{'0a' * 16}=1", Evidence.URL_TOKEN),
    ],
)
def test_command_url_is_recognized_in_any_crawl(target, expected):
    assert find_url_evidence(ORIGIN + target, logged_in=False) is expected
    assert find_url_evidence(ORIGIN + target, logged_in=True) is expected


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/orders/7/cancel", Evidence.URL_VERB),
        ("/mail/7/archive", Evidence.URL_VERB),
        ("/vote/7", Evidence.URL_VERB),
        ("/deleteUser.php?id=7", Evidence.URL_VERB),
        ("/admin.php?approve=7", Evidence.URL_VERB),
        ("/admin.php?id=7&x=deactivate", Evidence.URL_VERB),
        ("/x?id=7&token=9f8e7d6c5b4a", Evidence.URL_TOKEN),
        ("/index.php?title=A&action=watch", Evidence.URL_PARAMETER),
        ("/index.php?op=hyvaksy&id=7", Evidence.URL_PARAMETER),
        ("/index.php?action=mark_read", Evidence.URL_PARAMETER),
    ],
)
def test_command_url_is_recognized_only_when_logged_in(target, expected):
    assert find_url_evidence(ORIGIN + target, logged_in=False) is None
    assert find_url_evidence(ORIGIN + target, logged_in=True) is expected


@pytest.mark.parametrize(
    "target",
    [
        "/help/how-to-delete-an-account",
        "/news/2026/cancel-culture",
        "/news/2026/05/vote",
        "/news/cancel-culture/12345",
        "/archive/2020",
        "/tag/delete?page=2",
        "/search?q=delete&page=2",
        "/watch?v=7",
        "/shoes?rating=4",
        "/posts?status=trash&type=post",
        "/index.php?title=A&action=history",
        "/feed?page_token=9f8e7d6c5b4a&size=20",
        "/report.pdf?id=7&token=9f8e7d6c5b4a",
        "/icons/16/delete.png",
        "/authorize?client_id=a&nonce=9f8e7d6c5b4a",
        "/?=&_=&%20=1",
    ],
)
def test_page_url_is_not_a_command(target):
    assert find_url_evidence(ORIGIN + target, logged_in=True) is None


def test_token_that_the_referrer_also_has_is_a_session_token():
    url, referrer = f"{ORIGIN}/x?id=7&token=9f8e7d6c5b4a", f"{ORIGIN}/?token=9f8e7d6c5b4a"
    assert find_url_evidence(url, logged_in=True, referrer=referrer) is None


@pytest.mark.parametrize(
    ("markup", "anonymous", "logged_in"),
    [
        ("<a href=/x data-method=delete data-confirm=Sure>x</a>", Evidence.METHOD, Evidence.METHOD),
        ("<a href=/x data-turbo-method=POST>x</a>", Evidence.METHOD, Evidence.METHOD),
        ("<a href=/x hx-delete=/x>x</a>", Evidence.METHOD, Evidence.METHOD),
        ("<a href=/x data-turbo-confirm=Sure>x</a>", Evidence.CONFIRM, Evidence.CONFIRM),
        ("<a href=/x onclick='return confirm(1)'>x</a><a href=/x>y</a>", Evidence.CONFIRM, Evidence.CONFIRM),
        ("<a href='/x?p=7'>Add to basket</a>", Evidence.PUBLIC_LABEL, Evidence.LABEL),
        ("<a href='/x?p=7' title='Vote up'>▲</a>", Evidence.PUBLIC_LABEL, Evidence.LABEL),
        ("<a href='/x?p=7&n=4'>4 stars</a>", Evidence.PUBLIC_LABEL, Evidence.LABEL),
        ("<a href=/posts/my-slug/delete>Delete</a>", None, Evidence.LABEL),
        ("<a href=/x>Delete all of my saved searches and e-mail alerts</a>", None, Evidence.LABEL),
        ("<a href=/mark-all-as-read>Mark all as read</a>", None, Evidence.LABEL),
        ("<a href=/x>Beitrag löschen</a>", None, Evidence.LABEL),
        ("<a href=/subscription/cancel>Cancel</a>", None, Evidence.LABEL),
        ("<a href=/x><i class='fa fa-trash'></i></a>", None, Evidence.LABEL),
        ("<a href=/x><img src=a.png alt=Remove></a>", None, Evidence.LABEL),
        ("<a href=/x class='btn btn-danger'>Hävitä</a>", None, Evidence.LABEL),
        ("<a href='/x?id=7' role=button>Hyväksy</a>", None, Evidence.BUTTON),
        ("<a href='/x?id=7' class=btn rel=nofollow>Hyväksy</a>", None, Evidence.BUTTON),
        ("<a href=/x>Sign out</a>", None, Evidence.LOGOUT),
        ("<a href=/x>Kirjaudu ulos</a>", None, Evidence.LOGOUT),
        ("<a href=/x>Выйти</a>", None, Evidence.LOGOUT),
    ],
)
def test_markup_identifies_a_command(markup, anonymous, logged_in):
    assert get_link_evidence(markup, logged_in=False) is anonymous
    assert get_link_evidence(markup, logged_in=True) is logged_in
    assert get_link_evidence(markup, logged_in=True, network={"allow_writes": ["example"]}) is None


@pytest.mark.parametrize(
    "markup",
    [
        "<a href='/?p=7'>How to delete an account</a>",
        "<a href='/?p=7'>Cancel the games, say doctors</a>",
        "<a href=/help/delete-your-account>Delete your account</a>",
        "<h2><a href='/?p=7'>Cancel culture</a></h2>",
        "<a href=/api/map/delete><code>delete()</code></a>",
        "<a href=/posts/7>Cancel culture is over</a>",
        "<a href=/2026/05/cancel-culture>Cancel culture</a>",
        "<a href=/docs/soft-delete>Soft delete</a>",
        "<a href=/news/7>Salir de noche en Madrid</a>",
        "<a href=/films/7>Star Wars</a>",
        "<a href=/archive>Archive</a>",
        "<a href='/posts?status=trash'>Trash (2)</a>",
        "<a href=/posts/7>Cancel</a>",
        "<a href=/area/section onclick='return confirm(1)'>Discard</a>",
        "<a href=/posts/7 data-method=delete>Delete</a><a href=/posts/7>Show</a>",
        "<a href=/posts/7 data-method=get hx-get=/posts/7>Show</a>",
        "<a href=/start class=btn role=button>Get started</a>",
        "<a href='/posts?p=2' role=button>Next</a>",
    ],
)
@pytest.mark.parametrize("logged_in", [False, True])
def test_link_to_a_page_is_not_marked(markup, logged_in):
    assert get_link_evidence(markup, logged_in=logged_in) is None


def test_logout_label_is_read_in_the_charset_of_the_page():
    markup = "<a href=/fin>Déconnexion</a>"
    assert get_link_evidence(markup, logged_in=True, encoding="iso-8859-1") is Evidence.LOGOUT


def test_command_embeds_become_links_for_the_frontier_to_refuse():
    markup = "<link rel=preload href=/posts/7/delete><img src='/avatar?action=scale&nonce=0a1b2c3d'>"
    rendering = read_marked_page(markup, logged_in=True)
    assert rendering.embeds == [f"{ORIGIN}/avatar?action=scale&nonce=0a1b2c3d"]
    assert [link.url for link in rendering.links] == [f"{ORIGIN}/posts/7/delete"]


def test_each_verdict_names_allow_writes():
    assert all("network.allow_writes" in ACTION_VERDICTS[evidence].reason for evidence in Evidence)


FRAGMENTS = st.lists(st.sampled_from([*"/?&=;_-.7 %İ#", "delete", "vote", "action", "token", "all"])).map(
    "".join
)


@given(FRAGMENTS, FRAGMENTS, st.booleans())
def test_arbitrary_link_is_classified_without_error(target, label, logged_in):
    url = normalize_url(f"{ORIGIN}/{target}")
    assert find_url_evidence(url, logged_in=logged_in) in (None, *Evidence)
    markup = f'<a href="{html.escape(url)}">{label}</a>'
    assert get_link_evidence(markup, logged_in=logged_in) in (None, *Evidence)
