"""End-to-end crawls in which cookies and storage follow the discovery path."""

import json
import sqlite3
import zlib
from contextlib import closing
from http.cookies import SimpleCookie

import pytest

from tests.support.mock_server import JS, make_page

NO_DELAY_OPTIONS = ("--delay", "0", "--set", "pace.retry_delay=0.01")
SIBLINGS = [f"/sibling{index}" for index in range(4)]
CACHE_MODULE = """if (localStorage.module) document.title = 'cached';
else fetch('/module.js?' + location.pathname).then(() => localStorage.module = 1)"""
CONSENT_NOTICE = """<div id=cookie-notice style="position:fixed;inset:0;background:white">We use cookies.
<button onclick="document.cookie='consent=no';this.parentNode.remove()">Reject all</button>
<button>Accept all</button></div>"""


def serve_page(server, path, *targets, cookie=None, body="", script=""):
    anchors = "".join(f'<a href="{target}">link</a> ' for target in targets)
    server.add_response(
        path, make_page(anchors + body, script), headers={"Set-Cookie": cookie} if cookie else None
    )


def get_cookies(server, path):
    """Return the cookies of the last request for `path`."""
    header = server.get_requests(path)[-1].headers["Cookie"] or ""
    return {name: morsel.value for name, morsel in SimpleCookie(header).items()}


def serve_site(server):
    referrers = ["/de", "/switch", "/enter", "/forget", "/script", "/consent", "/click", "/flaky"]
    serve_page(server, "/", *referrers, *SIBLINGS, "/file.pdf", cookie="session=abc; HttpOnly")
    for path in SIBLINGS:
        serve_page(server, path, script=CACHE_MODULE)
    serve_page(server, "/de", "/", *SIBLINGS, "/from-de", cookie="lang=de")
    serve_page(
        server, "/from-de", "/from-de-again", body="<img src=/a.png srcset='/a.png 1x, /large.png 3x'>"
    )
    server.add_response(
        "/switch", "", status=302, headers={"Location": SIBLINGS[-1], "Set-Cookie": "lang=fr"}
    )
    server.add_response(
        "/enter", "", status=302, headers={"Location": "/from-enter", "Set-Cookie": "entered=1"}
    )
    serve_page(server, "/forget", "/from-forget", cookie="session=; Max-Age=0")
    serve_page(server, "/script", "/from-script", script="document.cookie = 'script=1'")
    serve_page(server, "/consent", "/from-consent", body=CONSENT_NOTICE)
    serve_page(server, "/click", "/from-click", body="<button onclick=\"fetch('/more')\">Show more</button>")
    server.add_response("/more", "", headers={"Set-Cookie": "clicked=1"})
    server.routes["/flaky"] = lambda handler: (
        handler.reply(make_page())
        if len(server.get_requests("/flaky")) > 1
        else handler.reply("busy", status=500, headers={"Set-Cookie": "failed=1"})
    )
    for name in ("de-again", "enter", "forget", "script", "consent", "click", "sitemap"):
        serve_page(server, f"/from-{name}")
    server.add_response("/module.js", "", JS)
    server.add_response("/file.pdf", "%PDF-", "application/pdf")
    entry = f"<url><loc>{server.url('/from-sitemap')}</loc></url>"
    server.add_response("/sitemap.xml", f"<urlset>{entry}</urlset>", "application/xml")
    return server


@pytest.fixture(scope="module")
def browser_server(cli, new_server):
    server = serve_site(new_server())
    server.run = cli.crawl(server.url(), *NO_DELAY_OPTIONS, "--workers", "2").expect()
    return server


@pytest.fixture(scope="module")
def resumed_server(cli, new_server):
    """Without a browser. The first run stops at the seed, and two processes share the rest."""
    server = serve_site(new_server())
    run = cli.crawl(server.url(), *NO_DELAY_OPTIONS, "--render", "never", "--max-pages", "1")
    assert "/de" not in server.paths
    cli.run("resume", run.directory, "--max-pages", "100", "--processes", "2").expect()
    return server


@pytest.fixture(params=["browser_server", "resumed_server"])
def crawled(request):
    return request.getfixturevalue(request.param)


def test_session_cookie_reaches_pages_files_retries_and_sitemap_entries(crawled):
    for path in [*SIBLINGS, "/file.pdf", "/flaky", "/from-sitemap"]:
        assert (path, get_cookies(crawled, path)) == (path, {"session": "abc"})


def test_cookie_change_reaches_only_descendant_pages(crawled):
    for path in ("/from-de", "/from-de-again", "/large.png"):
        assert get_cookies(crawled, path) == {"session": "abc", "lang": "de"}
    assert get_cookies(crawled, "/from-enter") == {"session": "abc", "entered": "1"}
    assert get_cookies(crawled, "/from-forget") == {}


def test_script_and_consent_cookies_are_inherited_but_not_click_cookies(browser_server):
    assert get_cookies(browser_server, "/from-script") == {"session": "abc", "script": "1"}
    assert get_cookies(browser_server, "/from-consent") == {"session": "abc", "consent": "no"}
    assert browser_server.get_requests("/more")
    assert get_cookies(browser_server, "/from-click") == {"session": "abc"}


def test_verify_replays_a_page_with_its_inherited_cookies(cli, server):
    serve_page(server, "/", "/page", cookie="edition=north")
    serve_page(server, "/page", script="if (!document.cookie) fetch('/choose-edition.json')")
    run = cli.crawl(server.url(), *NO_DELAY_OPTIONS).expect()
    assert "/choose-edition.json" not in server.paths
    cli.run("verify", run.directory, "--explore", 0).expect()  # the exploration starts without cookies


def test_module_cache_in_local_storage_is_empty_for_each_page(browser_server):
    targets = {request.target for request in browser_server.get_requests("/module.js")}
    assert targets == {f"/module.js?{path}" for path in SIBLINGS}


def test_credentials_are_shared_and_preferences_are_inherited(cli, server, tmp_path):
    values = {"rotated": "9f8e7d6c5b4a3928", "token": "a1b2c3d4e5f6a7b8", "copy": "k-93-af-17"}
    cookies = {"member": "0a1b2c3d4e5f6071", "lang": "en"}
    login = {
        "cookies": [
            {"name": name, "value": value, "domain": "127.0.0.1", "path": "/"}
            for name, value in cookies.items()
        ],
        "origins": [
            {"origin": server.origin, "localStorage": [{"name": "token", "value": "0000aaaa1111bbbb"}]}
        ],
    }
    (tmp_path / "login.json").write_text(json.dumps(login))
    serve_page(server, "/", "/de", "/rotate", "/last")
    serve_page(
        server, "/de", "/from-de", cookie="lang=de", script=f"document.cookie = 'copy={values['copy']}'"
    )
    serve_page(
        server,
        "/rotate",
        "/",
        cookie=f"member={values['rotated']}",
        script=f"localStorage.token = '{values['token']}'",
    )
    serve_page(server, "/last", script="fetch('/api', {headers: {'X-Token': localStorage.token}})")
    serve_page(server, "/from-de")
    run = cli.crawl(
        server.url(), *NO_DELAY_OPTIONS, "--workers", "1", "--set", f"storage_state={tmp_path / 'login.json'}"
    ).expect()

    assert get_cookies(server, "/last") == {"member": values["rotated"], "lang": "en"}
    assert get_cookies(server, "/from-de") == {
        "member": values["rotated"],
        "lang": "de",
        "copy": values["copy"],
    }
    assert server.get_requests("/api")[0].headers["X-Token"] == values["token"]
    with closing(sqlite3.connect(run.directory / "state.db")) as database:
        stored = "".join(
            zlib.decompress(row[0]).decode() for row in database.execute("select packed from cookie_states")
        )
    assert '"de"' in stored
    assert [value for value in [*values.values(), cookies["member"]] if value in stored] == []
