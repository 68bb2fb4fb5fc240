"""Distributed crawls, with real PostgreSQL and S3 servers."""

import json
import signal
import zipfile
from collections import Counter
from contextlib import ExitStack

import pytest

from browsercrawl.crawl.directory import make_s3_sync
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory
from tests.support.command import Run
from tests.support.endurance import block_response
from tests.support.failover import BackgroundCommand, get_page_request_times, run_failover, serve_site
from tests.support.mock_server import CSS, make_link_page
from tests.support.rate_limit import assert_rate_limited
from tests.support.services import BUCKET, PASSWORD

DELAY = 0.3
LEASE_SECONDS = 10  # a live worker on a loaded machine must renew in time; a killed one costs this long
NO_BROWSER_OPTIONS = ("--render", "never")


@pytest.fixture(scope="module")
def failover_result(cli, postgres, s3, tmp_path_factory):
    options = [
        *NO_BROWSER_OPTIONS,
        "--delay",
        DELAY,
        "--set",
        f"cluster.lease={LEASE_SECONDS}",
        "--set",
        "warc.max_seconds=3",
    ]
    return run_failover(cli, postgres, s3, tmp_path_factory.mktemp("drill"), 20, options)


@pytest.fixture
def start_command(cli, tmp_path):
    with ExitStack() as stack:
        yield lambda name, *arguments, **env: BackgroundCommand(
            stack, cli, tmp_path / name, *arguments, env=env
        )


def test_no_page_is_lost_after_worker_and_database_failure(failover_result):
    failover_result.coordinator.expect(0)
    failover_result.survivor.expect(0)
    assert sorted(line["url"] for line in failover_result.archive.page_results) == sorted(
        failover_result.urls
    )
    assert all(b"<h1>Case</h1>" in failover_result.archive.get_payload(url) for url in failover_result.urls)
    assert f"100 pages in {failover_result.out}" in failover_result.coordinator.output


def test_delay_and_robots_apply_across_workers(failover_result):
    for server in failover_result.servers:
        assert_rate_limited(get_page_request_times(server), DELAY, not_before=server.requests[0].time)
        assert server.paths.count("/robots.txt") == 1
        assert "/forbidden" not in server.paths


def test_workers_keep_no_local_warc_files(failover_result):
    assert not [
        path
        for run in (failover_result.coordinator, failover_result.survivor)
        for path in run.directory.rglob("*.warc.gz*")
    ]
    assert len(list(failover_result.archive.directory.glob("warc/*.warc.gz"))) > 2


def test_database_password_is_not_stored(failover_result):
    directories = (
        failover_result.archive.directory,
        failover_result.coordinator.directory,
        failover_result.survivor.directory,
    )
    texts = [
        path.read_bytes() for directory in directories for path in directory.rglob("*") if path.is_file()
    ]
    assert not any(b"made-up" in text for text in [*texts, failover_result.coordinator.output.encode()])


def test_commands_read_s3_crawl_without_database(failover_result, cli, s3, tmp_path):
    def run(*arguments):
        return cli.run(*arguments, cwd=tmp_path, env=s3.environment).expect(0)

    status = json.loads(run("status", failover_result.out, "--json").stdout)
    assert (status["state"], status["complete"], status["queued"]) == ("finished", 100, 0)
    run("verify", failover_result.out, "--fixity-only")
    assert (
        failover_result.urls[-1] in (tmp_path / run("report", failover_result.out).stdout.strip()).read_text()
    )
    run("export", failover_result.out, "--out", "all.wacz")
    assert any(name.endswith(".warc.gz") for name in zipfile.ZipFile(tmp_path / "all.wacz").namelist())
    assert "no more pages" in run("worker", "--out", failover_result.out).stderr


def test_shared_directory_crawl_survives_coordinator_exit(cli, postgres, server, start_command, tmp_path):
    urls, out = serve_site(server, 30), tmp_path / "crawl"
    crawl_options = ("--database", postgres.url, "--out", out)
    crawl = (
        "crawl",
        urls[0],
        *crawl_options,
        *NO_BROWSER_OPTIONS,
        "--delay",
        0,
        "--max-pages",
        25,
        "--set",
        f"cluster.lease={LEASE_SECONDS}",
    )
    worker = start_command("worker", "worker", *crawl_options)
    worker.wait_for(lambda: "Waiting" in worker.output)
    release = block_response(server, "/page/0")
    coordinator = start_command("coordinator", *crawl)
    coordinator.wait_for(lambda: get_page_request_times(server))
    cli.run("control", out, "pause", "--database", postgres.url).expect(0)
    coordinator.wait_for(lambda: all("is paused" in command.output for command in (coordinator, worker)))
    release.set()
    coordinator.wait_for(lambda: coordinator.pages or worker.pages)
    coordinator.process.send_signal(signal.SIGTERM)
    assert "Other workers are still running" in coordinator.wait_for_exit().expect(4).output

    assert "workers may be writing" in cli.run("reindex", out).expect(2).stderr
    assert "PGPASSWORD" in cli.run("status", out).expect(2).stderr
    status = json.loads(cli.run("status", out, "--json", env={"PGPASSWORD": PASSWORD}).expect(0).stdout)
    assert (status["state"], len(status["workers"])) == ("paused", 1)

    restarted = start_command("again", *crawl)
    restarted.wait_for_exit().expect(0)
    worker.wait_for_exit().expect(0)
    archive = Run.from_directory(out)
    assert len(archive.page_results) == len(get_page_request_times(server)) == 25
    assert len(archive.find_records(server.url("/style.css"), "response")) <= 2
    cli.run("verify", out, "--fixity-only").expect(0)

    resumed = cli.run("resume", out, "--max-pages", 40, "--delay", 0, env={"PGPASSWORD": PASSWORD}).expect(0)
    assert "30 pages" in resumed.stdout
    assert set(Counter(path for path in server.paths if path.startswith("/page/")).values()) == {1}


def test_s3_crawl_resumes_in_another_directory(cli, s3, server, tmp_path):
    server.add_response("/other.css", "h1 { color: teal }", CSS)
    server.add_response("/page/other", make_link_page() + '<link rel="stylesheet" href="/other.css">')
    urls, out = serve_site(server, 3), s3.new_url()
    options = ("--out", out, "--delay", 0, "--set", "warc.max_bytes=1", "--wacz")
    cli.run("crawl", urls[0], *options, "--max-pages", 2, env=s3.environment).expect(0)
    assert "finished crawl" in cli.run("crawl", urls[0], *options, env=s3.environment).expect(2).stderr
    cli.run("control", out, "--seed", server.url("/page/other"), "--max-pages", 9, env=s3.environment).expect(
        0
    )
    cli.run("resume", out, env=s3.environment).expect(0)

    archive = Run.from_directory(s3.download(out, tmp_path))
    assert set(archive.pages) == {*urls, server.url("/page/other")}
    assert all((tmp_path / page["screenshot"]).read_bytes()[1:4] == b"PNG" for page in archive.page_results)
    assert len(get_page_request_times(server)) == 4
    assert len(list(tmp_path.glob("*.wacz"))) == 1
    assert (tmp_path / "logs/crawl.log").read_text().count("/page/") >= 4
    assert [record.type for record in archive.find_records(server.url("/other.css"))] == ["revisit"]
    cli.run("verify", out, env=s3.environment).expect(0)


def test_restarted_worker_uploads_orphaned_files(cli, s3, server, start_command, tmp_path):
    urls, out = serve_site(server, 8), s3.new_url()
    crawl = ("crawl", urls[0], "--out", out, *NO_BROWSER_OPTIONS, "--workers", 1, "--delay", 0)
    release = block_response(server, "/page/5")
    first = start_command("disk", *crawl, **s3.environment)
    first.wait_for(lambda: "/page/5" in server.paths)
    first.process.kill()
    first.process.wait()
    release.set()
    cli.run(*crawl, cwd=first.directory, env=s3.environment).expect(0)
    archive = Run.from_directory(s3.download(out, tmp_path / "archive"))
    assert all(archive.get_payload(url) for url in urls)
    assert len(get_page_request_times(server)) == len(urls) + 1


def test_index_part_is_ignored_until_warc_is_uploaded(failover_result, s3, tmp_path, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    s3_sync = make_s3_sync(Settings(bucket=s3.new_url()), CrawlDirectory(tmp_path))
    warc = min(failover_result.archive.directory.glob("warc/*"))
    part = failover_result.archive.directory / f"parts/index/{warc.name}.cdxj"
    s3_sync.bucket.upload_files([(part, f"parts/index/{part.name}")])
    assert not list(s3_sync.iter_new_index_lines())
    s3_sync.bucket.upload_files([(warc, f"warc/{warc.name}")])
    assert b"".join(s3_sync.iter_new_index_lines()) == part.read_bytes()


def test_database_and_bucket_errors_precede_any_request(cli, postgres, s3, server):
    def get_error_output(*arguments):
        run = cli.run("crawl", server.url(), *NO_BROWSER_OPTIONS, *arguments, env=s3.environment).expect(2)
        assert "not-the-one" not in run.output
        assert not list(run.directory.rglob("job.yaml"))
        return run.stderr

    wrong_password_url = postgres.url_without_password.replace("@", ":not-the-one@")
    assert "password authentication failed" in get_error_output("--database", wrong_password_url)
    s3.client.put_object(Bucket=BUCKET, Key="taken/notes.txt", Body=b"mine")
    assert "not empty" in get_error_output("--out", f"s3://{BUCKET}/taken")
    assert not server.requests
