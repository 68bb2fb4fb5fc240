import csv
import gzip
import json
import os
import pty

import pytest
from click.testing import CliRunner

from browsercrawl.cli import main
from browsercrawl.crawl.control import STATE_KEY, CrawlState
from browsercrawl.frontier.database import Database, make_sqlite_url
from browsercrawl.frontier.reader import FrontierReader
from tests.support.archive_builder import (
    ResourceSpec,
    ResponseSpec,
    date_after_days,
    make_page_result,
    write_crawl,
)

SITE = "https://site.example/"
GZIPPED_BODY = gzip.compress(b"<p>second", mtime=0)  # deterministic, because it is part of a test ID
ITEMS = [
    ResponseSpec(SITE, b"<p>first"),
    ResponseSpec(
        SITE, GZIPPED_BODY, {"Content-Type": "text/html", "Content-Encoding": "gzip"}, date=date_after_days(2)
    ),
    ResponseSpec(f"{SITE}a.png", b"image", {"Content-Type": "image/png"}),
    ResponseSpec(f"{SITE}b.png", b"image", {"Content-Type": "image/png"}),
    ResponseSpec(f"{SITE}lost/", b"\x1b[2Jnothing", {"Content-Type": "=cmd()\x1b[2J"}, 404),
    ResponseSpec(f"{SITE}api", b"result", post=("application/json", b'{"q":1}')),
    ResourceSpec(f"urn:text:{SITE}", b"rendered"),
]


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    return write_crawl(tmp_path_factory.mktemp("crawl"), ITEMS, [make_page_result(SITE)]).path


def run_command(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize(
    ("options", "paths"),
    [
        (["--type", "Image/*"], ["a.png", "b.png"]),
        (["--status", "4xx,500"], ["lost/"]),
        (["--url", r"a\.png$"], ["a.png"]),
        (["--from", "2026-05-18", "--to", "2026-05-19"], [""]),
        (["--all", "--type", "text/plain"], [f"urn:text:{SITE}"]),
        (["--type", "text/plain"], []),
    ],
)
def test_ls_filters(crawl, options, paths):
    rows = map(json.loads, run_command("ls", crawl, "--json", *options).stdout.splitlines())
    assert [row["url"].removeprefix(SITE) for row in rows] == paths


def test_ls_escapes_control_characters_and_formulas(crawl):
    assert "\x1b" not in run_command("ls", crawl).stdout
    (row,) = csv.DictReader(run_command("ls", crawl, "--csv", "--status", 404).stdout.splitlines())
    assert row["type"].startswith("'=cmd()")


def test_ls_csv_quotes_semicolons(tmp_path):
    directory = write_crawl(tmp_path, [ResponseSpec(f"{SITE};=1+1", b"page")])
    assert f'"{SITE};=1+1"' in run_command("ls", directory.path, "--csv").stdout


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ([SITE], b"<p>second"),
        (["Site.example"], b"<p>second"),
        ([SITE, "--raw"], GZIPPED_BODY),
        ([SITE, "--at", "2026-05-18"], b"<p>first"),
        ([SITE, "--text"], b"rendered"),
        ([f"{SITE}b.png"], b"image"),
        ([f"{SITE}b.png", "--headers"], b"HTTP/1.1 200 Status\r\nContent-Type: image/png\r\n\r\n"),
        ([f"{SITE}api", "--post", '{"q": 1}'], b"result"),
    ],
)
def test_cat_prints_selected_part(crawl, arguments, output):
    assert run_command("cat", crawl, *arguments).stdout_bytes == output


def test_cat_sends_no_escapes_to_a_terminal(crawl, cli):
    master_fd, slave_fd = pty.openpty()
    cli.run("cat", crawl, f"{SITE}lost/", stdout=slave_fd)
    output = os.read(master_fd, 1000)
    os.close(master_fd)
    os.close(slave_fd)
    assert b"nothing" in output
    assert b"\x1b" not in output


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["cat", f"{SITE}lost"], 1, f"Did you mean {SITE}lost/"),
        (["cat", f"{SITE}api"], 1, "--post"),
        (["cat", SITE, "--dom"], 1, "no rendered dom"),
        (["cat", SITE, "--raw", "--text"], 2, "one of them"),
        (["ls", "--status", "ok"], 2, "not a status"),
        (["ls", "--url", "("], 2, "not a regular expression"),
        (["ls", "--from", "1/2/2026"], 2, "year first"),
        (["prune", "--yes"], 2, "Specify what to remove"),
        (["prune", "--yes", "--match", ""], 2, "every URL"),
        (["prune", "--yes", "--older-than", "90"], 2, "not an age"),
        (["prune", "--yes", "--older-than", "6m"], 2, "not an age"),
        (["export", "--out", "/no/such/folder/a.wacz"], 2, "does not exist"),
        (["export", "--timestamp-url", "http://127.0.0.1/"], 2, "needs a key"),
    ],
)
def test_bad_arguments_are_reported(crawl, arguments, status, message):
    assert message in run_command(arguments[0], crawl, *arguments[1:], status=status).stderr


@pytest.mark.parametrize(
    "arguments", [["ls"], ["cat", SITE], ["export"], ["reindex"], ["prune", "--match", ".", "--yes"]]
)
def test_newer_format_version_is_rejected(tmp_path, arguments):
    (tmp_path / "job.yaml").write_text("format_version: 99\n")
    assert "newer release" in run_command(arguments[0], tmp_path, *arguments[1:], status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


def test_export_overwrites_only_with_force(crawl, tmp_path):
    (target := tmp_path / "a.wacz").write_text("precious")
    run_command("export", crawl, "--out", target, status=2)
    assert target.read_text() == "precious"
    assert json.loads(run_command("export", crawl, "--out", target, "--force", "--json").stdout)["pages"] == 1
    assert run_command("cat", target, SITE).stdout == "<p>second"


def test_export_reports_unfinished_crawl(tmp_path):
    directory = write_crawl(tmp_path, ITEMS, [make_page_result(SITE)])

    def reports_unfinished():
        result = run_command("export", tmp_path, "--json")
        assert json.loads(result.stdout)["unfinished"] == ("unfinished" in result.stderr)
        return f"browsercrawl resume {tmp_path}" in result.stderr

    assert not reports_unfinished()  # there is no state.db
    Database(make_sqlite_url(directory.state_file), writable=True, create=True).close()
    for state in CrawlState:
        with FrontierReader(make_sqlite_url(directory.state_file), writable=True) as frontier:
            frontier.set_value(STATE_KEY, state)
        assert reports_unfinished() == (state is not CrawlState.FINISHED)
    directory.state_file.write_bytes(b"damaged" * 100)
    assert not reports_unfinished()


def test_reindex_restores_a_lost_index(crawl):
    expected = (crawl / "index.cdxj").read_bytes()
    (crawl / "index.cdxj").unlink()
    run_command("reindex", crawl)
    assert (crawl / "index.cdxj").read_bytes() == expected
