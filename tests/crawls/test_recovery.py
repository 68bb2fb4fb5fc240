"""A crawl loses no pages after a signal, a kill or a full disk."""

import os
import signal
import subprocess
import threading

import pytest

from browsercrawl.archive.reader import Archive
from tests.support import endurance
from tests.support.command import Run
from tests.support.endurance import (
    NO_DELAY_OPTIONS,
    assert_crawl_complete,
    block_response,
    count_page_lines,
    get_descendants,
    serve_tree,
)
from tests.support.external_tools import skip_or_fail
from tests.support.mock_server import make_link_page, make_page
from tests.support.waiting import wait_until

NO_BROWSER_OPTIONS = ("--render", "never")


def wait_for_exit(process, directory):
    stdout, stderr = process.communicate(timeout=120)
    return Run(process.returncode, stdout, stderr, directory)


def test_random_kills_lose_no_pages(cli, tmp_path):
    repeats = endurance.crawl_with_random_kills(
        cli, tmp_path, 4, 100, *NO_BROWSER_OPTIONS, "--delay", 0.03, seed=3
    )
    assert repeats <= 4 * 3


def test_killed_crawl_leaves_no_processes_and_resumes(cli, server, tmp_path):
    temp_directory, command = tmp_path / "tmp", ("crawl", serve_tree(server, 8), *NO_DELAY_OPTIONS)
    temp_directory.mkdir()
    release = block_response(server, "/page/5")
    process = cli.start(*command, cwd=tmp_path, env={"TMPDIR": str(temp_directory)})
    wait_until(lambda: any(count_page_lines(directory) == 7 for directory in tmp_path.glob("crawls/*")))
    endurance.kill_and_assert_cleanup(process, temp_directory)
    release.set()

    run = cli.run(*command, cwd=tmp_path).expect(0)
    [run.directory] = (tmp_path / "crawls").iterdir()
    assert_crawl_complete(run, server, 8)
    assert [path for path in set(server.paths) if "page" in path and server.paths.count(path) > 1] == [
        "/page/5"
    ]


def test_first_sigint_finishes_pages_in_flight(cli, server, tmp_path):
    seed, out = serve_tree(server, 5), tmp_path / "crawl"
    release = block_response(server, "/page/0")
    process = cli.start("crawl", seed, "--out", out, *NO_DELAY_OPTIONS, start_new_session=True)
    wait_until(lambda: "/page/0" in server.paths)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
    wait_until(lambda: "Finishing" in process.stderr.readline())
    release.set()

    run = wait_for_exit(process, out).expect(4)
    assert [(line["url"], line["outcome"]) for line in run.page_results] == [(seed, "complete")]
    assert run.page_results[0]["screenshot"]
    assert f"browsercrawl resume {out}" in run.stdout


def test_second_signal_stops_immediately_and_cleans_up(cli, server, tmp_path):
    out, temp_directory, is_recovered = tmp_path / "crawl", tmp_path / "tmp", threading.Event()
    temp_directory.mkdir()

    def send_partial_body(handler):
        handler.send_headers(200, {"Content-Type": "image/png", "Content-Length": "2000"})
        handler.wfile.write(b"x" * 1000)
        if is_recovered.is_set():
            handler.wfile.write(b"x" * 1000)
        else:
            handler.hang()

    server.routes["/large.png"] = send_partial_body
    seed = server.add_response("/", make_page("<img src=/large.png>"))
    process = cli.start("capture", seed, "--out", out, env={"TMPDIR": str(temp_directory)})
    wait_until(lambda: "/large.png" in server.paths)
    children = get_descendants(process.pid)
    process.terminate()
    wait_until(lambda: "Finishing" in process.stderr.readline())
    process.terminate()

    stopped = wait_for_exit(process, out).expect(4)
    endurance.assert_cleaned_up(children, temp_directory)
    assert stopped.page_results == []
    assert stopped.get_payload(seed)
    is_recovered.set()
    resumed = cli.run("resume", out).expect(0)
    resumed.directory = out
    assert resumed.get_payload(server.url("/large.png")) == b"x" * 2000


def test_a_killed_browser_is_replaced(cli, server, tmp_path):
    seeds, out = (
        [server.add_response(f"/{number}", make_link_page()) for number in range(5)],
        tmp_path / "crawl",
    )
    release = block_response(server, "/1")
    process = cli.start("capture", *seeds, "--out", out, "--delay", 0, "--workers", 1)
    wait_until(lambda: "/1" in server.paths)
    next(
        child
        for child in get_descendants(process.pid)
        if "chrom" in child.name() or "headless" in child.name()
    ).kill()
    release.set()
    run = wait_for_exit(process, out).expect(0)
    assert {url for url, line in run.pages.items() if line["screenshot"]} == set(seeds)


def test_output_directory_is_locked(cli, server, tmp_path):
    seed, out = server.add_response("/", make_link_page()), tmp_path / "crawl"
    release = block_response(server, "/")
    first = cli.start("crawl", seed, "--out", out, *NO_BROWSER_OPTIONS)
    wait_until(lambda: "/" in server.paths)
    second = cli.crawl(seed, *NO_BROWSER_OPTIONS, out=out)
    release.set()
    assert f"process {first.pid}" in second.expect(2).stderr
    assert len(wait_for_exit(first, out).expect(0).page_results) == 1


@pytest.mark.parametrize(
    ("min_free_bytes", "expected_message"), [("0", "Free some space"), ("100MB", "limits.min_free_bytes")]
)
def test_crawl_stops_on_full_disk_and_resumes(cli, tmp_path, min_free_bytes, expected_message):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        skip_or_fail("unshare cannot make a mount namespace")
    options = (*NO_BROWSER_OPTIONS, "--set", f"limits.min_free_bytes={min_free_bytes}")
    assert expected_message in endurance.crawl_until_disk_full(cli, tmp_path, "1500k", 60, *options).output


def test_large_download_uses_bounded_memory(cli, tmp_path):
    small, large = (
        endurance.measure_download_memory(cli, tmp_path, size, *NO_BROWSER_OPTIONS) for size in (1, 300)
    )
    assert large - small < 100e6


def test_resume_retries_failed_pages_only_with_retry_option(cli, server):
    server.add_response("/down", "", status=500)
    options = (*NO_BROWSER_OPTIONS, *NO_DELAY_OPTIONS, "--set", "pace.retry_delay=0.01")
    first = cli.crawl(server.add_response("/", make_link_page("/down")), *options).expect(3)
    assert len(server.get_requests("/down")) == 3
    server.add_response("/down", make_link_page(server.add_response("/beyond", make_link_page())))

    cli.run("resume", first.directory).expect(3)
    cli.run("resume", first.directory, "--retry").expect(0)
    assert [line["url"] for line in first.page_results] == [
        server.url(path) for path in ("/", "/down", "/beyond")
    ]
    assert len(server.get_requests("/")) == 1


def test_newer_format_version_is_rejected(cli, server):
    directory = cli.crawl(server.add_response("/", make_link_page()), *NO_BROWSER_OPTIONS).expect(0).directory
    job = directory / "job.yaml"
    job.write_text(job.read_text().replace("format_version: 1", "format_version: 99"))
    before = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    assert "newer release" in cli.run("resume", directory).expect(2).stderr
    assert "newer release" in cli.crawl(server.url(), *NO_BROWSER_OPTIONS, out=directory).expect(2).stderr
    assert {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()} == before


def test_resume_refetches_records_of_deleted_or_truncated_warc(cli, server):
    style = server.add_response("/style.css", "p { color: red }", "text/css")
    duplicate_urls = [
        server.add_response(f"/duplicate/{number}", "the same bytes", "text/plain") for number in range(2)
    ]
    styled = server.add_response("/styled", make_page(head="<link rel=stylesheet href=/style.css>"))
    last, intact = server.add_response("/last", make_page()), server.add_response("/intact", make_page())
    seed = server.add_response("/", make_link_page(*duplicate_urls, styled, intact, last))
    out = (
        cli.crawl(seed, *NO_BROWSER_OPTIONS, *NO_DELAY_OPTIONS, "--set", "warc.max_bytes=1")
        .expect(0)
        .directory
    )

    def get_warc_paths(url):
        entries = Archive(out).history(url)
        return [out / "warc" / entry.location.filename for entry in entries if not entry.is_revisit]

    deleted, [truncated_path] = (
        [*get_warc_paths(style), *get_warc_paths(duplicate_urls[0]), *get_warc_paths(duplicate_urls[1])],
        get_warc_paths(last),
    )
    assert len(deleted) == 2
    for path in deleted:
        path.unlink()
    os.truncate(truncated_path, truncated_path.stat().st_size - 10)
    server.requests.clear()

    run = cli.run("resume", out).expect(0)
    run.directory = out
    assert sorted(server.paths) == ["/duplicate/0", "/duplicate/1", "/last", "/style.css", "/styled"]
    assert [line["outcome"] for line in run.page_results] == ["complete"] * 6
    assert all(Archive(out).find(url).body() for url in (style, *duplicate_urls, last))


def test_stale_wacz_is_reported(cli, server):
    directory = (
        cli.crawl(serve_tree(server, 3), *NO_BROWSER_OPTIONS, *NO_DELAY_OPTIONS, "--max-pages", 1)
        .expect(0)
        .directory
    )
    cli.run("export", directory).expect(0)

    def is_stale(command, *options):
        return "crawl.wacz is out of date" in cli.run(command, directory, *options).expect(0).stdout

    assert not is_stale("resume")
    assert is_stale("resume", "--max-pages", 2)
    assert is_stale("verify", "--fixity-only")
    assert not is_stale("resume", "--max-pages", 3, "--wacz")


def test_new_crawl_warns_about_reconfigured_unfinished_crawl(cli, server, tmp_path):
    command = ("crawl", server.add_response("/", make_link_page()), *NO_BROWSER_OPTIONS, *NO_DELAY_OPTIONS)
    release = block_response(server, "/")
    with cli.start(*command, cwd=tmp_path) as process:
        wait_until(lambda: "/" in server.paths)
        process.kill()
    release.set()
    (first,) = tmp_path.glob("crawls/*")
    cli.run("control", first, "--delay", 3).expect(0)

    stderr = cli.run(*command, cwd=tmp_path).expect(0).stderr
    assert f"(delay). Continue that with `browsercrawl resume crawls/{first.name}`" in stderr
    other = cli.run(
        "crawl", server.add_response("/other", make_link_page()), *NO_BROWSER_OPTIONS, cwd=tmp_path
    ).expect(0)
    assert "unfinished" not in other.output
