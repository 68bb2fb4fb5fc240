"""End-to-end crawls behind a login: authentication, session expiry, and secrets in the output."""

import json
import sqlite3
import threading
import zlib
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest

from tests.support.login_site import PASSWORD, LoginSite, contains_any_secret, unpack_recursively
from tests.support.mock_server import JS, JSON, make_link_page

NO_DELAY_OPTIONS = ("--delay", "0", "--set", "pace.retry_delay=0.01", "--log-level", "debug")
FORBIDDEN_PATHS = {"/members/logout", "/members/bye", "/members/end", "/newsletter"}


def write_job_file(directory, values):
    (directory / "job.json").write_text(json.dumps(values))
    return directory / "job.json"


def make_anchors(*targets):
    return "".join(f'<a href="{target}">link</a> ' for target in targets)


def add_session_expiring_page(site, name, denial_type):
    """Add a page whose first request invalidates all sessions."""

    def respond(handler, _):
        if len(site.server.get_requests(f"/members/{name}")) > 1:
            return handler.reply(site.html(name))
        site.valid_sessions.clear()
        return site.deny_access(handler, denial_type)

    return site.add_protected_route(name, respond, denial_type)


def add_token_protected_page(site, name):
    """Add a page that also requires the session id in its URL."""
    return site.add_protected_route(
        name,
        lambda handler, sid: (
            handler.reply(site.html(name)) if handler.path.endswith(sid) else handler.reply("", status=400)
        ),
    )


def get_outcomes(run):
    return {url.rpartition("/members/")[2]: line["outcome"] for url, line in run.pages.items()}


def find_leaks(run, values):
    """Return the locations that contain one of `values`, ignoring bodies that `export` withholds."""
    files = [path for path in run.directory.rglob("*") if path.is_file() and path.parent.name != "warc"]
    contents = [piece for path in files for piece in unpack_recursively(path.name, path.read_bytes())]
    for record in run.records:
        is_marked_secret = record.type != "request" and record.fields.get("Browsercrawl-Holds-Secret")
        contents.append((f"{record.type} {record.url}", b"" if is_marked_secret else record.payload))
        contents.append((f"headers of {record.url}", repr([record.fields, record.http]).encode()))
    with closing(sqlite3.connect(run.directory / "state.db")) as state:
        contents += [("links", zlib.decompress(row[0])) for row in state.execute("select packed from links")]
    contents.append(("the terminal", run.output.encode()))
    return [location for location, data in contents if contains_any_secret(data, values)]


@pytest.fixture(scope="module")
def form_login_crawl(cli, new_server, tmp_path_factory):
    site, children = LoginSite(new_server()), []
    site.image("shown.png")
    site.image("large.png")
    add_token_protected_page(site, "by-link")
    add_token_protected_page(site, "landing")
    site.add_protected_route(
        "hop", lambda handler, sid: handler.reply("", status=302, headers={"Location": f"landing?s={sid}"})
    )
    site.add_protected_route("ping", lambda handler, _: handler.reply("{}", JSON))
    site.page("settings", "<form><input type=password name=old><button>Delete my account</button></form>")
    site.add_protected_route(
        "paper.pdf", lambda handler, _: handler.reply(b"%PDF-1.4 members", "application/pdf")
    )
    add_session_expiring_page(site, "expires", "redirect")

    def record_child_processes(handler, _):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                children.append((child.name(), " ".join(child.cmdline()), str(child.environ())))
        handler.reply(site.html("watched"))

    site.add_protected_route("watched", record_child_processes)
    site.page(
        "",
        make_anchors("expires", "by-link?sid={sid}", "hop", "settings", "paper.pdf", "watched")
        + "<img src='shown.png?sid={sid}' srcset='shown.png?sid={sid} 1x, large.png 3x'>"
        + "<script>fetch('ping', {method: 'POST', body: 'session={sid}', headers: {Id: '{sid}'}})</script>",
    )
    job = write_job_file(tmp_path_factory.mktemp("job"), site.job({"env": "WORD"}))
    run = cli.crawl(site.seed, "--job", job, "--wacz", *NO_DELAY_OPTIONS, env={"WORD": PASSWORD}).expect(0)
    return SimpleNamespace(site=site, run=run, children=children)


def test_a_form_login_reaches_every_page_and_is_renewed_once(form_login_crawl):
    pages = ["", "expires", "by-link?sid=REDACTED", "hop", "landing?s=REDACTED", "settings", "paper.pdf"]
    assert get_outcomes(form_login_crawl.run) == dict.fromkeys([*pages, "watched"], "complete")
    assert {line["status"] for line in form_login_crawl.run.page_results if not line["redirect"]} == {200}
    assert b"For members only" in form_login_crawl.run.get_payload(form_login_crawl.site.seed + "expires")
    assert form_login_crawl.site.logins == 2


def test_browserless_request_is_authenticated(form_login_crawl):
    assert form_login_crawl.run.get_payload(form_login_crawl.site.seed + "large.png").endswith(b"large.png")


def test_logout_links_are_not_followed(form_login_crawl):
    assert not FORBIDDEN_PATHS & set(form_login_crawl.site.server.paths)


def test_the_login_is_not_recorded(form_login_crawl):
    assert not [record.url for record in form_login_crawl.run.records if "/door" in (record.url or "")]


def test_no_secret_is_in_the_output(form_login_crawl):
    assert (
        form_login_crawl.site.server.get_requests("/members/ping")[0].body
        == f"session={form_login_crawl.site.issued_sessions[0]}".encode()
    )
    assert list(form_login_crawl.run.directory.glob("*.wacz"))
    assert (form_login_crawl.run.directory / "reports" / "index.html").exists()
    assert find_leaks(form_login_crawl.run, [PASSWORD, *form_login_crawl.site.issued_sessions]) == []


def test_no_secret_reaches_a_child_process(form_login_crawl):
    browser_processes = [
        (line, environment) for name, line, environment in form_login_crawl.children if name != "browsercrawl"
    ]
    assert any("chrom" in line for line, _ in browser_processes)
    assert not contains_any_secret(
        str(browser_processes).encode(), [PASSWORD, *form_login_crawl.site.issued_sessions]
    )


def test_crawl_files_are_owner_only(form_login_crawl):
    assert not [
        path
        for path in [form_login_crawl.run.directory, *form_login_crawl.run.directory.rglob("*")]
        if path.stat().st_mode & 0o077
    ]


@pytest.fixture(scope="module")
def expired_session_crawl(cli, new_server, tmp_path_factory):
    """The session ends after the first pages, and there is no form to sign in again."""
    site = LoginSite(new_server())
    denial_types = ["gate", "named", "401", "403", "form", "teaser", "refresh"]
    site.page("", make_anchors("last"))
    remaining_links = make_anchors("gate-again", *denial_types, "by-link?sid={sid}", "pictured")

    def expire_sessions(handler, sid):
        site.valid_sessions.clear()
        handler.reply(site.html("last", remaining_links.format(sid=sid)))

    site.add_protected_route("last", expire_sessions)
    for denial_type in denial_types:
        site.page(denial_type, denial_type=denial_type)
    site.page("gate-again", denial_type="gate")
    add_token_protected_page(site, "by-link")
    site.image("late.png")
    site.server.add_response("/members/pictured", site.html("pictured", "<img src=late.png>"))
    cookies = site.write_cookies_txt(tmp_path_factory.mktemp("saved") / "cookies.txt")
    options = ["--render", "never", "--set", f"cookies={cookies}"]
    run = cli.crawl(site.seed, *options, "--set", "pace.host_failures=99", *NO_DELAY_OPTIONS).expect(3)
    before = dict(run.pages)
    site.write_cookies_txt(cookies)
    resumed = cli.run("resume", run.directory, "--retry", "--retry-partial")
    resumed.directory = run.directory
    return SimpleNamespace(site=site, before=before, resumed=resumed)


def test_pages_after_session_expiry_are_not_complete(expired_session_crawl):
    complete = [url for url, line in expired_session_crawl.before.items() if line["outcome"] == "complete"]
    assert complete == [expired_session_crawl.site.seed, expired_session_crawl.site.seed + "last"]
    assert len(expired_session_crawl.before) == 12
    assert all(
        "login may have expired" in line["reason"] for line in list(expired_session_crawl.before.values())[2:]
    )


def test_resume_with_new_cookies_completes_all_pages(expired_session_crawl):
    members = expired_session_crawl.resumed.page_results
    assert len(members) == 12
    assert all(line["outcome"] == "complete" and line["title"].startswith("Members") for line in members)
    assert not FORBIDDEN_PATHS & set(expired_session_crawl.site.server.paths)
    assert find_leaks(expired_session_crawl.resumed, expired_session_crawl.site.issued_sessions) == []
    expired_session_crawl.resumed.expect(0)


def test_storage_state_and_rotated_cookies_reach_every_tab(cli, server, tmp_path):
    site, token, both_tabs = LoginSite(server), "b2f0c9a1d4e87766aa01", threading.Barrier(2, timeout=60)
    has_rotated = threading.Event()
    script = (
        "<script>fetch('/api', {headers: {'X-Token': JSON.parse(localStorage.user).accessToken}})</script>"
    )

    def rotate_session(handler, session):
        site.valid_sessions.discard(session)
        handler.reply("", JS, headers={"Set-Cookie": f"sid={site.create_session()}; Path=/"})

    def send_page(handler):
        """Both tabs are open, but `b` loads after `a`, because each cookie is valid for one request."""
        name = handler.path.removeprefix("/members/")
        both_tabs.wait()
        if name == "b":
            has_rotated.wait(60)
        handler.reply(f"<script src={name}.js></script><script>fetch('/{name}')</script>{script}")

    def record_rotation(handler):
        has_rotated.set()
        handler.reply("", JS)

    for name in ("a", "b"):
        server.routes[f"/members/{name}"] = send_page
        site.add_protected_route(f"{name}.js", rotate_session, "401")
    server.routes["/a"] = record_rotation
    server.add_response("/b", "", JS)
    server.add_response("/api", "{}", JSON)
    server.add_response("/members/", make_link_page("a", "b"))
    stored = {"name": "user", "value": json.dumps({"accessToken": token})}
    cookie = {"name": "sid", "value": site.create_session(), "domain": "127.0.0.1"}
    state = {"cookies": [cookie], "origins": [{"origin": server.origin, "localStorage": [stored]}]}
    (tmp_path / "login.json").write_text(json.dumps(state))

    run = cli.crawl(
        site.seed, "--set", f"storage_state={tmp_path}/login.json", "--workers", "2", *NO_DELAY_OPTIONS
    )
    run.expect(0)
    assert len(site.issued_sessions) == 3
    assert [request.headers["X-Token"] for request in server.get_requests("/api")] == [token, token]
    assert find_leaks(run, [token, *site.issued_sessions]) == []


def test_browserless_login_is_renewed_and_forbidden_pages_fail(cli, server, tmp_path):
    site = LoginSite(server)
    site.page("", make_anchors("expires", "admin", "after"))
    add_session_expiring_page(site, "expires", "hops")
    site.page("after")
    site.add_protected_route("admin", lambda handler, _: site.deny_access(handler, "redirect"))
    job = write_job_file(tmp_path, site.job(success={"text": "For members only"}))
    run = cli.crawl(
        site.seed, "--job", job, "--render", "never", "--per-host", "1", *NO_DELAY_OPTIONS
    ).expect(3)
    assert get_outcomes(run) == {
        "": "complete",
        "expires": "complete",
        "admin": "failed",
        "after": "complete",
    }
    assert "does not seem to have access" in run.pages[site.seed + "admin"]["reason"]
    assert len({request.headers["User-Agent"] for request in server.requests}) == 1
    assert find_leaks(run, [PASSWORD, *site.issued_sessions]) == []


def test_wrong_password_is_tried_once_and_job_is_correctable(cli, server, tmp_path):
    site = LoginSite(server)
    job = write_job_file(tmp_path, site.job("wrong-pa55word"))
    run = cli.crawl(site.seed, "--job", job, "--render", "never", "--processes", 2).expect(1)
    assert "the form is still there" in run.stderr
    assert "That password is incorrect." in run.stderr
    assert "wrong-pa55word" not in run.output
    assert (site.logins, server.get_requests("/members/")) == (1, [])

    seed = site.page("other/")
    write_job_file(tmp_path, {"cookies": str(site.write_cookies_txt(tmp_path / "cookies.txt"))})
    corrected = cli.crawl(
        seed, "--job", job, "--render", "never", *NO_DELAY_OPTIONS, out=run.directory
    ).expect(0)
    assert list(corrected.pages) == [seed]


def test_session_url_is_fetched_by_another_process(cli, server, tmp_path):
    site, both_logged_in, both_fetch = LoginSite(server), threading.Event(), threading.Barrier(2, timeout=60)
    site.page("")  # the redirect target after a login

    def send_other_page(handler, _):
        both_logged_in.set()
        handler.reply("Hi")

    def send_start_page(handler, session):
        both_logged_in.wait(60)
        handler.reply(site.html("start", make_anchors(f"a?sid={session}", f"b?sid={session}")))

    def require_own_token(handler, session):
        both_fetch.wait()
        handler.reply(site.html("page")) if handler.path.endswith(session) else handler.reply("", status=400)

    # Each process has one slot, so the two seeds and the two links occupy both processes.
    seeds = [
        site.add_protected_route("start", send_start_page),
        site.add_protected_route("other", send_other_page),
    ]
    site.add_protected_route("a", require_own_token)
    site.add_protected_route("b", require_own_token)
    options = ["--render", "never", "--processes", 2, "--workers", 2, *NO_DELAY_OPTIONS]
    run = cli.crawl(*seeds, "--job", write_job_file(tmp_path, site.job()), *options).expect(0)
    assert [line["status"] for line in run.page_results] == [200] * 4
    assert site.logins == 2
    assert find_leaks(run, [PASSWORD, *site.issued_sessions]) == []
