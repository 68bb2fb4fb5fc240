"""`browsercrawl control` on a running crawl."""

import json

from tests.support.command import Run
from tests.support.endurance import count_page_lines
from tests.support.mock_server import MockServer, make_link_page
from tests.support.waiting import wait_until


def test_pause_reconfigure_and_continue(cli, server, tmp_path):
    out = tmp_path / "crawl"
    pages = [
        server.add_response(f"/{section}/{number}", make_link_page())
        for section in ("keep", "drop")
        for number in range(4)
    ]
    slow_options = (
        "--delay",
        "1h",
        "--set",
        "pace.max_delay=1h",
        "--set",
        "sitemaps=false",
        "--render",
        "never",
    )
    process = cli.start(
        "crawl", server.add_response("/", make_link_page(*pages)), "--out", out, *slow_options
    )
    try:
        wait_until(lambda: count_page_lines(out) == 1)
        cli.run("control", out, "pause").expect(0)
        wait_until(lambda: json.loads(cli.run("status", out, "--json").stdout)["state"] == "paused")
        assert "screenshot" in cli.run("control", out, "--set", "screenshot=full").expect(2).stderr

        with MockServer("127.0.0.2") as other:
            added = other.add_response("/", make_link_page())
            cli.run("control", out, "--seed", added, "--exclude", "/drop/").expect(0)
            wait_until(lambda: "4 queued URLs dropped" in (out / "logs/events.jsonl").read_text())
            assert other.requests == []
            cli.run("control", out, "continue").expect(0)
            wait_until(lambda: count_page_lines(out) == 2)
        cli.run("control", out, "--delay", 0, "--max-pages", 5).expect(0)
        stdout, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    run = Run(process.returncode, stdout, stderr, out).expect(0)
    assert set(run.pages) == {server.url(), added, *pages[:3]}
    assert "not running" in cli.run("control", out, "stop").expect(1).stderr


def test_stopped_crawl_is_resumable(cli, server, tmp_path):
    out, seed = (
        tmp_path / "crawl",
        server.add_response("/", make_link_page(server.add_response("/next", make_link_page()))),
    )
    with cli.start("crawl", seed, "--out", out, "--delay", "1h", "--render", "never") as process:
        wait_until(lambda: count_page_lines(out) == 1)
        cli.run("control", out, "stop")
        process.communicate(timeout=120)
    assert process.returncode == 4
    cli.run("resume", out, "--delay", 0).expect(0)
    assert count_page_lines(out) == 2
