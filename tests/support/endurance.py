"""Crawls under SIGKILL, a full disk and long runs. scripts/endurance runs them at full size."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.command import CommandLine, Run
from tests.support.mock_server import PIXEL, MockServer
from tests.support.records import list_warc_files
from tests.support.waiting import wait_until

NO_DELAY_OPTIONS = ("--delay", 0, "--per-host", 3)


def serve_tree(server: MockServer, page_count: int, image_count: int = 2) -> str:
    """Serve a tree of `page_count` pages with `image_count` unique images each. Return the seed URL."""

    def respond(handler):
        resource_type, _, name = handler.path[1:].partition("/")
        if resource_type == "image":
            handler.reply(PIXEL + random.Random(name).randbytes(2000), "image/png")
        elif resource_type == "page":
            children = [child for child in range(int(name) * 4 + 1, int(name) * 4 + 5) if child < page_count]
            markup = "".join(f"<a href=/page/{child}>Page {child}</a> " for child in children)
            markup += "".join(f"<img src=/image/{name}-{number}>" for number in range(image_count))
            handler.reply(f"<!doctype html><title>Page {name}</title><h1>Page {name}</h1>{markup}")
        else:
            handler.reply("", status=404)

    server.fallback = respond
    return server.url("/page/0")


def block_response(server, path, release=None):
    """Delay the response to `path` until the event `release` is set. Return that event."""
    release, respond = release or threading.Event(), server.routes.get(path, server.fallback)

    def respond_after_release(handler):
        release.wait(120)
        respond(handler)

    server.routes[path] = respond_after_release
    return release


def count_page_lines(directory: Path) -> int:
    pages_path = directory / "pages.jsonl"
    return pages_path.read_bytes().count(b"\n") if pages_path.exists() else 0


def get_descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).children(recursive=True)
    return []


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_cleaned_up(children: list[psutil.Process], temp_directory: Path) -> None:
    def is_clean():
        return not any(map(is_alive, children)) and not any(temp_directory.iterdir())

    with suppress(AssertionError):
        wait_until(is_clean, timeout=30)
    assert [child.cmdline() for child in children if is_alive(child)] == []
    assert list(temp_directory.iterdir()) == []


def kill_and_assert_cleanup(process: subprocess.Popen, temp_directory: Path) -> None:
    process.send_signal(signal.SIGSTOP)  # so that it starts no child between the listing and the kill
    children = get_descendants(process.pid)
    process.kill()
    process.communicate()
    assert_cleaned_up(children, temp_directory)


def assert_crawl_complete(run: Run, server: MockServer, page_count: int, image_count: int = 2) -> None:
    """Assert that a crawl of `serve_tree` has every page and image, a matching index and valid WARCs."""
    assert sorted(line["url"] for line in run.page_results) == sorted(
        server.url(f"/page/{n}") for n in range(page_count)
    )
    assert {line["outcome"] for line in run.page_results} == {"complete"}
    assert not list(run.directory.rglob("*.open"))
    complete_records = [
        record for record in run.records if not record.fields["WARC-Truncated"] or record.type == "revisit"
    ]
    captured = {
        record.url for record in complete_records if record.type in ("response", "revisit", "resource")
    }
    for line in run.page_results:
        number = line["url"].rpartition("/")[2]
        expected = {line["url"], f"urn:pageinfo:{line['url']}", f"urn:text:{line['url']}"}
        assert expected | {server.url(f"/image/{number}-{image}") for image in range(image_count)} <= captured
        if line["screenshot"]:
            assert (run.directory / line["screenshot"]).read_bytes() == run.get_payload(
                f"urn:view:{line['url']}"
            )

    index = (run.directory / "index.cdxj").read_bytes().splitlines()
    assert index == sorted(index)
    captures = [record.url for record in run.records if record.type in ("response", "revisit", "resource")]
    assert sorted(json.loads(line.split(b" ", 2)[2])["url"] for line in index) == sorted(captures)
    for file in list_warc_files(run.directory):
        subprocess.run([Path(sys.executable).with_name("fastwarc"), "check", "-q", file], check=True)


def crawl_with_random_kills(
    cli: CommandLine, work_directory: Path, kill_count: int, page_count: int, *options, seed=0
) -> int:
    """Kill a crawl `kill_count` times, then let it finish. Return the number of repeated page requests."""
    rng, out, temp_directory = random.Random(seed), work_directory / "crawl", work_directory / "tmp"
    temp_directory.mkdir()
    with MockServer() as server:
        command = ("crawl", serve_tree(server, page_count), "--out", out, *NO_DELAY_OPTIONS, *options)
        for _ in range(kill_count):
            process = cli.start(*command, env={"TMPDIR": str(temp_directory)}, stderr=subprocess.DEVNULL)
            if rng.random() < 0.25:  # during startup or crash recovery
                time.sleep(rng.uniform(0.3, 2.5))
            else:
                target = len(server.requests) + rng.randint(1, 15)
                wait_until(lambda: len(server.requests) >= target or process.poll() is not None)  # noqa: B023
                time.sleep(rng.uniform(0, 0.2))
            assert process.poll() is None, "the crawl finished before the kill: increase page_count"
            kill_and_assert_cleanup(process, temp_directory)
        run = cli.run(*command, timeout=3600).expect(0)
        run.directory = out
        assert_crawl_complete(run, server, page_count)
        return sum(path.startswith("/page/") for path in server.paths) - page_count


def crawl_until_disk_full(
    cli: CommandLine, work_directory: Path, size: str, page_count: int, *options
) -> Run:
    """Crawl until a tmpfs of `size` is full, then resume from a copy. Return the interrupted run."""
    disk, moved = work_directory / "disk", work_directory / "moved"
    disk.mkdir()
    script = f"""mount -t tmpfs -o size={size} tmpfs "$0" && "$@"
        status=$?; cp -a "$0/crawl" "$0/../moved"; exit $status"""
    command_prefix = ("unshare", *(() if os.geteuid() == 0 else ("-r",)), "-m", "sh", "-c", script, disk)
    with MockServer() as server:
        seed = serve_tree(server, page_count)
        interrupted_run = cli.crawl(
            seed, *NO_DELAY_OPTIONS, *options, out=disk / "crawl", command_prefix=command_prefix
        ).expect(4)
        assert count_page_lines(moved) < page_count
        resumed = cli.run("resume", moved, "--set", "limits.min_free_bytes=0", timeout=3600).expect(0)
        resumed.directory = moved
        assert_crawl_complete(resumed, server, page_count)
    return interrupted_run


def measure_tree_memory(pid: int) -> int:
    """Proportional set size, which counts shared pages once."""
    total = 0
    for process in (psutil.Process(pid), *get_descendants(pid)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def sample_crawl_memory(
    cli: CommandLine, work_directory: Path, page_count: int, image_count: int, *options
) -> list[tuple[int, int]]:
    """Return a (finished page count, memory in bytes) sample for each second of a crawl."""
    out, samples = work_directory / "crawl", []
    with MockServer() as server:
        seed = serve_tree(server, page_count, image_count)
        with cli.start(
            "crawl", seed, "--out", out, *NO_DELAY_OPTIONS, *options, stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None:
                samples.append((count_page_lines(out), measure_tree_memory(process.pid)))
                server.requests.clear()
                time.sleep(1)
    assert (process.returncode, count_page_lines(out)) == (0, page_count)
    return samples


def measure_download_memory(cli: CommandLine, work_directory: Path, megabytes: int, *options) -> int:
    out, block, peak = work_directory / f"download-{megabytes}", random.Random(0).randbytes(1_000_000), 0

    def send_download(handler):
        handler.send_headers(
            200, {"Content-Type": "application/zip", "Content-Length": str(megabytes * len(block))}
        )
        for _ in range(megabytes):
            handler.wfile.write(block)

    with MockServer() as server:
        server.routes["/download"] = send_download
        seed = server.add_response("/", "<a href=/download>Download</a>")
        with cli.start("crawl", seed, "--out", out, *NO_DELAY_OPTIONS, *options) as process:
            while process.poll() is None:
                peak = max(peak, measure_tree_memory(process.pid))
                time.sleep(0.1)
    assert process.returncode == 0
    assert sum(file.stat().st_size for file in list_warc_files(out)) > megabytes * len(block)
    return peak
