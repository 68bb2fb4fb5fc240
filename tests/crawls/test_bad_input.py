"""Each invalid input is reported with its cause, a fix and the documented exit code."""

import json
import shlex
import socket
from base64 import b64encode

import pytest

from tests.support.mock_server import MockServer, make_link_page

NO_BROWSER_OPTIONS = ("--render", "never", "--delay", 0, "--set", "pace.retry_delay=0.01")


@pytest.fixture
def unreachable_url():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}/"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((), "nothing to crawl"),
        (("ht!tp://",), "ht!tp://"),
        (("127.0.0.1:1", "--set", "max_page=3"), "max_pages"),
        (("127.0.0.1:1", "--include", "(a"), "--include"),
        (("127.0.0.1:1", "--contact", "http://example.com/"), "--contact"),
        (("127.0.0.1:1", "--set", "processors=[absent]"), "absent"),
    ],
)
def test_usage_error_creates_no_directory(cli, arguments, expected_message):
    run = cli.crawl(*arguments).expect(2)
    assert expected_message in run.stderr
    assert not run.directory.exists()


def test_missing_browser_error_names_path(cli):
    run = cli.crawl("127.0.0.1:1", "--browser", "/no/such/chromium")
    assert "/no/such/chromium" in run.expect(2).stderr
    assert not run.directory.exists()


def test_nonempty_output_directory_is_rejected(cli, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "--out" in cli.crawl("127.0.0.1:1", out=tmp_path).expect(2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_finished_crawl_is_not_overwritten(cli, server):
    first = cli.crawl(server.add_response("/", make_link_page()), *NO_BROWSER_OPTIONS).expect(0)
    assert "--contact URL" in first.stderr
    before = {path: path.read_bytes() for path in first.directory.rglob("*.gz")}
    error_output = cli.crawl(server.url(), *NO_BROWSER_OPTIONS, out=first.directory).expect(2).stderr
    assert "finished" in error_output
    assert "resume" not in error_output
    assert {path: path.read_bytes() for path in first.directory.rglob("*.gz")} == before


def test_failed_and_partial_exit_codes(cli, server, unreachable_url):
    failed = cli.crawl(unreachable_url, *NO_BROWSER_OPTIONS).expect(1)
    assert "connection failed" in failed.stderr
    assert [line["outcome"] for line in failed.page_results] == ["failed"]

    mixed = cli.crawl(
        unreachable_url, server.add_response("/", make_link_page()), *NO_BROWSER_OPTIONS, "--json"
    ).expect(3)
    assert [(page["url"], page["outcome"]) for page in json.loads(mixed.stdout)["problems"]] == [
        (unreachable_url, "failed")
    ]
    assert "connection failed" in mixed.pages[unreachable_url]["reason"]


def test_disallowed_seed_error_quotes_robots_rule(cli, server):
    server.add_response("/robots.txt", "User-agent: *\nDisallow: /private", "text/plain")
    run = cli.crawl(server.add_response("/private/", make_link_page()), *NO_BROWSER_OPTIONS).expect(1)
    assert "Disallow: /private" in run.stderr
    assert "--robots" in run.stderr
    assert server.paths == ["/robots.txt"]


def test_certificate_error_suggests_options_and_resume_accepts_ca_file(cli, authority):
    with MockServer(tls=authority.create_ssl_context("valid")) as server:
        run = cli.crawl(server.add_response("/", make_link_page()), *NO_BROWSER_OPTIONS).expect(1)
        assert "--ca-file" in run.stderr
        assert "--insecure" in run.stderr
        cli.run("resume", run.directory, "--ca-file", authority.ca_file).expect(0)
    assert [line["outcome"] for line in run.page_results] == ["complete"]


def test_seeds_are_read_from_csv_on_stdin(cli, server):
    expected = {server.add_response(path, make_link_page("/unwanted")) for path in ("/a", "/b")}
    sheet = "\ufeffName;Address\r\n\r\n" + "".join(f"Site;{url}\r\n" for url in expected)
    assert set(cli.capture("--seeds", "-", *NO_BROWSER_OPTIONS, stdin=sheet).expect(0).pages) == expected


def test_nofollow_seed_suggests_robots_policy(cli, server):
    seed = server.add_response("/", "<meta name=robots content=none><a href=/next>next</a>")
    run = cli.crawl(seed, *NO_BROWSER_OPTIONS).expect(0)
    assert "robotsTxtOnly" in run.stderr
    assert list(run.pages) == [seed]
    for options in ((), ("--robots", "robotsTxtOnly"), ()):
        cli.run("resume", run.directory, *options).expect(0)
    assert [path for path in server.paths if path in ("/", "/next")] == ["/", "/", "/next"]


def test_suggested_command_after_401_authenticates_and_obeys_robots(cli, server):
    def add_protected_route(path, body):
        server.routes[path] = lambda handler: (
            handler.reply(body)
            if handler.headers["Authorization"] == "Basic " + b64encode(b"NAME:open sesame").decode()
            else handler.reply(
                "who are you?", status=401, headers={"WWW-Authenticate": 'Basic realm="staff"'}
            )
        )

    add_protected_route("/robots.txt", "User-agent: *\nDisallow: /private")
    add_protected_route("/", make_link_page("/next", "/private"))
    add_protected_route("/next", make_link_page())
    run = cli.crawl(server.url(), *NO_BROWSER_OPTIONS).expect(0)
    assert "404." not in run.stdout
    (advice,) = (line for line in run.stdout.splitlines() if "browsercrawl resume" in line)

    cli.run(*shlex.split(advice, comments=True)[1:], env={"PASSWORD": "open sesame"}).expect(0)
    assert {url: line["status"] for url, line in run.pages.items()} == {
        server.url(path): 200 for path in ("/", "/next")
    }


@pytest.mark.parametrize(
    ("body", "status", "advice"),
    [
        ("<img src=http://127.0.0.2:{port}/private.png>", 3, " --retry-partial`"),
        ("<a href=/down>down</a>", 3, " --retry`"),
        ("<a href=/one>one</a><a href=/two>two</a>", 0, "` and a higher limit"),
    ],
)
def test_finished_crawl_error_suggests_resume_options(cli, server, new_server, body, status, advice):
    server.add_response("/down", "", status=500)
    seed = server.add_response("/", body.format(port=new_server("127.0.0.2").server_port))
    directory = cli.crawl(seed, *NO_BROWSER_OPTIONS, "--max-pages", 2).expect(status).directory
    assert (
        f"resume {directory}{advice}" in cli.crawl(seed, *NO_BROWSER_OPTIONS, out=directory).expect(2).stderr
    )
