"""A site is crawled in Chromium, changed, recrawled with --since, compared, packaged and pruned."""

import gzip
import json
import shutil
import sqlite3
import subprocess
import zipfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.wacz import package as wacz_package
from browsercrawl.wacz.export import export_wacz
from tests.support.login_site import LoginSite, contains_any_secret, unpack_recursively
from tests.support.mock_server import JSON, MockServer
from tests.support.replay import download_replaywebpage, open_in_replaywebpage, serve_in_pywb

CHUNKED = b"5\r\nlooks like a chunk size"
HOME = """<!doctype html><title>Home</title><p id=answers></p>
<a href=news>news</a> <a href=people/alice>a person</a> <a href=dropped>dropped</a>
<script>
const post = (type, body) => ({method: 'POST', headers: {'Content-Type': type}, body});
(async () => {
  const parts = [];
  for (const request of [
    ['api', post('application/json', '{"q":"a b","n":null}')],
    ['api', post('application/json', '{"q":"c","n":1}')],
    ['api', post('application/x-www-form-urlencoded', 'q=x+y%26z')],
    ['Chunks/'], ['chunks?b=1&a=2'],
  ]) parts.push((await (await fetch(...request)).text()).length);
  answers.textContent = parts.join(' ');
})();
</script>"""
EXPECTED_LENGTHS = f"20 15 9 {len(CHUNKED)} {len(CHUNKED)}"


def make_chunked_handler(size):
    def respond(handler):
        compressed = gzip.compress(CHUNKED, mtime=0)
        handler.send_headers(200, {"Transfer-Encoding": "chunked", "Content-Encoding": "gzip"})
        for chunk in [
            *(compressed[offset : offset + size] for offset in range(0, len(compressed), size)),
            b"",
        ]:
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    return respond


def serve_home(handler):
    if handler.headers["If-None-Match"] == '"v1"':
        handler.send_headers(304, {"ETag": '"v1"'})
    else:
        handler.reply(HOME, headers={"ETag": '"v1"'})


@pytest.fixture(scope="module")
def site(cli, tmp_path_factory):
    root = tmp_path_factory.mktemp("series")
    with MockServer() as server:
        server.routes |= {
            "/": serve_home,
            "/Chunks/": make_chunked_handler(3),
            "/chunks": make_chunked_handler(11),
        }
        server.routes["/api"] = lambda handler: handler.reply(handler.body, JSON)
        server.add_response("/news", "<title>News</title><p>Calm<p>Sunny")
        server.add_response(
            "/people/alice", "<title>Zelinska</title><p>Zelinska lives here <a href=/child>child</a>"
        )
        server.add_response("/child", "<p>Reached through a person")
        server.add_response("/dropped", "<p>Soon gone")
        old = cli.crawl(server.url(), "--delay", 0, out=root / "old").expect(0)
        server.add_response("/news", "<title>News</title><p>Calm<p>Stormy <a href=added>more</a>")
        server.add_response("/added", "<p>Added")
        del server.routes["/dropped"]
        new = cli.crawl(
            server.url(), "--delay", 0, "--since", old.directory, "--wacz", out=root / "new"
        ).expect(0)
    return SimpleNamespace(old=old, new=new, url=server.url, server=server, wacz=new.directory / "new.wacz")


def test_one_body_in_different_chunks_is_stored_once(site):
    (first,), (second,) = (site.old.find_records(site.url(path)) for path in ("/Chunks/", "/chunks?b=1&a=2"))
    assert (first.type, second.type) == ("response", "revisit")
    assert first.fields["WARC-Payload-Digest"] == second.fields["WARC-Payload-Digest"]
    assert gzip.decompress(first.payload) == CHUNKED


def test_posts_to_same_url_have_distinct_records(site):
    requests = {
        record.fields["WARC-Concurrent-To"]: record.payload
        for record in site.old.find_records(site.url("/api"), "request")
    }
    assert {
        record.fields["WARC-Record-ID"]: record.payload for record in site.old.find_records(site.url("/api"))
    } == requests
    keys = {line.split()[0] for line in (site.old.directory / "index.cdxj").read_text().splitlines()}
    assert len(requests) == sum("__wb_method=post" in key for key in keys) == 3


def test_not_modified_page_renders(site, cli):
    assert [request.headers["If-None-Match"] for request in site.server.get_requests("/")] == [None, '"v1"']
    assert [capture.type for capture in site.new.find_records(site.url())] == ["revisit"]
    assert site.new.pages[site.url()]["status"] == 200
    assert EXPECTED_LENGTHS in cli.run("cat", site.new.directory, site.url(), "--text").expect(0).stdout


def test_change_feed_and_diff_report_changes(site, cli):
    feed = [json.loads(line) for line in (site.new.directory / "changes.jsonl").read_text().splitlines()]
    changes = {line["url"]: line["change"] for line in feed if line["change"] != "unchanged"}
    assert changes == {site.url("/news"): "changed", site.url("/added"): "new", site.url("/dropped"): "gone"}
    diff_output = cli.run("diff", site.old.directory, site.new.directory, "--changes").expect(0)
    assert "unchanged" not in diff_output.stdout
    assert "unchanged" in diff_output.stderr
    assert "Previous crawl" in (site.new.directory / "reports/index.html").read_text()
    assert "-Sunny\n    +Stormy" in diff_output.stdout
    (diff_image,) = (site.new.directory / "reports/diff").iterdir()
    assert str(diff_image) in diff_output.stdout


def test_prune_removes_page_from_all_files(site, cli, tmp_path):
    series = shutil.copytree(site.old.directory.parent, tmp_path / "series")

    def find_extensions_containing(word):
        contents = {path: path.read_bytes() for path in series.rglob("*") if path.is_file()}
        plain = {
            path: gzip.decompress(data) if path.suffix == ".gz" else data for path, data in contents.items()
        }
        return {
            path.name.rpartition(".")[2]
            for path, data in plain.items()
            if word in data or word in bytes(path)
        }

    assert "Nothing was changed" in cli.run("prune", series / "old", "--match", "alice").expect(0).stderr
    assert {"gz", "db", "jsonl"} <= find_extensions_containing(b"Zelinska")
    for crawl in ("old", "new"):
        cli.run("prune", series / crawl, "--match", "alice", "--yes").expect(0)
    assert find_extensions_containing(b"Zelinska") == set()
    assert find_extensions_containing(b"alice") == {
        "gz",
        "txt",
    }  # the link on the home page, as sent and as rendered
    with sqlite3.connect(series / "old/state.db") as database:
        assert database.execute("SELECT count(*) FROM results").fetchone() == (4,)
    cli.run("export", series / "new").expect(0)


def test_wacz_validate_passes(site, wacz):
    subprocess.run([wacz, "validate", "--file", site.wacz], check=True)


@pytest.mark.parametrize("index", ["ours", "its own"])
def test_pywb_replays_the_recrawl(site, pywb, page, index):
    replay_context = (
        serve_in_pywb(pywb, site.wacz)
        if index == "ours"
        else pywb.replay_crawls(site.old.directory, site.new.directory)
    )
    with replay_context as prefix:
        page.goto(prefix + site.url())
        expect(page.locator("#answers")).to_have_text(EXPECTED_LENGTHS, timeout=60_000)


@pytest.mark.outside
@pytest.mark.parametrize("is_large", [False, True])
def test_replaywebpage_replays_the_package(site, page, monkeypatch, tmp_path, is_large):
    replaywebpage = download_replaywebpage("2.5.3")  # 2.6.1 finds no POST in any archive
    if is_large:  # several index blocks, and ZIP64 fields throughout
        monkeypatch.setattr(wacz_package, "BLOCK_LINES", 2)
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 2000)
    package = export_wacz(CrawlDirectory(site.new.directory), tmp_path / "site.wacz").path
    with open_in_replaywebpage(replaywebpage, page, package, site.url()) as frame:
        expect(frame.locator("#answers")).to_have_text(EXPECTED_LENGTHS, timeout=60_000)


def test_recrawl_resumes_without_missing_previous_crawl(cli, server, tmp_path):
    options = (
        server.add_response("/", f"<a href={server.add_response('/next', 'Next')}>on</a>"),
        "--render",
        "never",
    )
    old = cli.crawl(*options, out=tmp_path / "old").expect(0).directory
    new = cli.crawl(*options, "--since", old, "--max-pages", 1, out=tmp_path / "new").expect(0).directory
    old.rename(tmp_path / "moved")
    resume = ("resume", new, "--max-pages", 2)
    assert "--set since=null" in cli.run(*resume).expect(2).stderr
    cli.run(*resume, "--set", "since=null").expect(0)
    assert cli.run("cat", new, server.url("/next")).expect(0).stdout == "Next"


def read_change_feed(directory):
    lines = map(json.loads, (directory / "changes.jsonl").read_text().splitlines())
    return {line["url"].rpartition("/")[2]: line for line in lines}


def test_pages_behind_a_new_nofollow_are_not_gone(cli, server, tmp_path):
    link = f"<a href={server.add_response('/next', 'Next')}>on</a>"
    options = (server.add_response("/", link), "--render", "never", "--delay", 0)
    old = cli.crawl(*options, out=tmp_path / "old").expect(0).directory
    server.add_response("/", f"<meta name=robots content=nofollow>{link}")
    new = cli.crawl(*options, "--since", old, out=tmp_path / "new").expect(0).directory
    assert read_change_feed(new)["next"]["change"] == "unreached"


@pytest.mark.parametrize("is_logged_in", [(True, False), (False, True), (True, True)])
def test_secret_in_not_modified_page_is_excluded_from_wacz(cli, server, tmp_path, is_logged_in):
    members = LoginSite(server)
    cookies = ("--set", f"cookies={members.write_cookies_txt(tmp_path / 'cookies.txt')}")
    body, tag = f"<title>Key {members.issued_sessions[0]}</title>Words", {"ETag": '"v1"'}
    server.routes["/"] = lambda handler: (
        handler.send_headers(304, tag)
        if handler.headers["If-None-Match"]
        else handler.reply(body, headers=tag)
    )
    options = (server.url(), "--render", "never", "--delay", 0)
    first, second = (cookies if has_cookies else () for has_cookies in is_logged_in)
    old = cli.crawl(*options, *first, out=tmp_path / "old").expect(0).directory
    new = cli.crawl(*options, *second, "--since", old, "--wacz", out=tmp_path / "new").expect(0).directory
    parts = dict(unpack_recursively("", (new / "new.wacz").read_bytes()))
    assert [name for name, data in parts.items() if contains_any_secret(data, members.issued_sessions)] == []
    assert b"Key REDACTED" in parts["/pages/pages.jsonl"]
    assert not contains_any_secret((new / "changes.jsonl").read_bytes(), members.issued_sessions)


def test_the_feed_and_diff_show_no_session_token(cli, server, tmp_path):
    members = LoginSite(server)
    members.add_protected_route("data", lambda handler, sid: handler.reply(json.dumps({"token": sid}), JSON))

    def crawl(name, *options):
        members.page("", f"<p>Your token {{sid}} on {name} <a href=data>data</a>")
        cookies = f"cookies={members.write_cookies_txt(tmp_path / f'{name}.txt')}"
        options += ("--set", cookies, "--render", "never", "--delay", 0)
        return cli.crawl(members.seed, *options, out=tmp_path / name).expect(0).directory

    old = crawl("Monday")
    new = crawl("Friday", "--since", old)
    diff_output = [cli.run("diff", old, new, option).expect(0).stdout for option in ("--changes", "--json")]
    assert not contains_any_secret(
        "".join(diff_output).encode() + (new / "changes.jsonl").read_bytes(), members.issued_sessions
    )
    assert all(
        f"Your token REDACTED on {day}" in output for output in diff_output for day in ("Monday", "Friday")
    )
    assert "Your token REDACTED" in read_change_feed(new)[""]["text"]
    assert read_change_feed(new)["data"]["change"] == "changed"


def test_change_feed_survives_pruning_previous_crawl(cli, server, tmp_path):
    def serve(*names):
        return server.add_response(
            "/", " ".join(f"<a href={server.add_response(f'/{n}', n)}>{n}</a>" for n in names)
        )

    options = (serve("same", "dropped", "late", "last"), "--render", "never", "--delay", 0, "--per-host", 1)
    old = cli.crawl(*options, out=tmp_path / "old").expect(0).directory
    serve("same", "dropped", "added", "late", "last")
    del server.routes["/dropped"]
    server.add_response("/last", "Other words")
    new = cli.crawl(*options, "--since", old, "--max-pages", 4, out=tmp_path / "new").expect(0).directory
    recorded = read_change_feed(new)
    assert [recorded[name]["change"] for name in ("dropped", "late")] == ["gone", "unreached"]
    cli.run("prune", old, "--match", ".*", "--yes").expect(0)
    cli.run("resume", new, "--max-pages", 10).expect(0)
    feed = read_change_feed(new)
    assert [feed.pop(name)["change"] for name in ("late", "last")] == ["unchanged", "changed"]
    assert feed == {name: recorded[name] for name in ("", "same", "dropped", "added")}
