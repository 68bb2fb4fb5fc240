"""`browsercrawl batch`, as a user runs it."""

import csv
import json
import signal
import threading
from types import SimpleNamespace

import psutil
import pytest
from click.testing import CliRunner

from browsercrawl.archive.reader import Archive
from browsercrawl.batch import results
from browsercrawl.cli.commands import batch as batch_command
from browsercrawl.errors import UsageError
from browsercrawl.storage.directory import CrawlDirectory
from tests.support.command import Run
from tests.support.mock_server import make_link_page, make_page, obfuscate_url

NO_BROWSER_OPTIONS = ("--render", "never", "--delay", "0", "--set", "pace.attempts=1")
FORMULA = "=HYPERLINK(1);=2"
LOCAL_STORAGE_SCRIPT = """
document.title = 'found ' + (localStorage.visitor || 'nothing'); localStorage.visitor = 'someone'
"""


def get_jobs_by_name(run):
    return {job["name"]: job for job in json.loads(run.stdout)["jobs"]}


def get_requested_pages(server):
    return [path for path in server.paths if path != "/robots.txt"]


@pytest.fixture(scope="module")
def mixed_batch(cli, new_server, chromium, tmp_path_factory):
    """A batch of varied jobs in one process, with a Chromium wrapper that counts its launches."""
    site, broken, directory = new_server(), new_server(), tmp_path_factory.mktemp("batch")
    broken.fallback = lambda handler: handler.send_raw(b"")
    for name in ("first", "second", "third"):
        site.add_response(
            f"/{name}", make_page(script=LOCAL_STORAGE_SCRIPT), headers={"Set-Cookie": f"from={name}"}
        )
    site.add_response("/formula", f"<title>{FORMULA}</title>")
    site.add_response("/site/", make_link_page("/site/more"))
    site.add_response("/site/more", make_page())
    site.routes["/private"] = lambda handler: (
        handler.reply(make_page())
        if handler.headers["Authorization"]
        else handler.reply("no", status=401, headers={"WWW-Authenticate": 'Basic realm="r"'})
    )
    rows = [
        "url,name,follow_links,screenshot,notes",
        f"{broken.url()},broken,,,one failure stops nothing",
        f"{site.url('/private').replace('//', '//ann:hunter2secret@')},member,,,",
        f"{site.url('/private')},stranger,,,",
        *(f"{site.url(f'/{name}')},{name},,," for name in ("first", "second", "third")),
        f"{site.url('/formula')},../formula,,none,",
        f"{site.url('/site/')},site,yes,,",
    ]
    (directory / "list.csv").write_text("\n".join(rows))
    browser_wrapper = directory / "chromium"
    browser_wrapper.write_text(f'#!/bin/sh\necho >> "{directory}/starts"\nexec "{chromium}" "$@"\n')
    browser_wrapper.chmod(0o755)
    options = (
        "--capture",
        "--processes",
        1,
        "--delay",
        0,
        "--set",
        "pace.attempts=1",
        "--browser",
        browser_wrapper,
    )
    command = ("batch", "list.csv", *options)
    run = cli.run(*command, "--json", cwd=directory)
    return SimpleNamespace(
        run=run,
        jobs=get_jobs_by_name(run),
        out=directory / "crawls/list",
        site=site,
        broken=broken,
        command=command,
    )


def test_each_job_has_own_directory_and_settings(mixed_batch):
    mixed_batch.run.expect(3)
    outcomes = {name: job["outcome"] for name, job in mixed_batch.jobs.items() if name != "stranger"}
    assert outcomes == dict.fromkeys(outcomes, "complete") | {"broken": "failed"}
    assert {path.name for path in mixed_batch.out.glob("[!.]*")} == {
        *mixed_batch.jobs,
        "summary.json",
        "summary.csv",
    }
    site, formula = (Run.from_directory(mixed_batch.out / name) for name in ("site", "formula"))
    assert set(site.pages) == {mixed_batch.site.url("/site/"), mixed_batch.site.url("/site/more")}
    assert all(page["screenshot"] for page in site.page_results)
    assert not formula.page_results[0].get("screenshot")
    assert FORMULA.encode() in formula.get_payload(mixed_batch.site.url("/formula"))
    assert not formula.find_records(mixed_batch.site.url("/first"))


def test_jobs_share_one_chromium(mixed_batch):
    """Apart from the job with a password, which needs a Chromium with site isolation."""
    assert (mixed_batch.run.directory / "starts").read_text() == "\n" * 2


def test_jobs_share_no_cookies_storage_or_credentials(mixed_batch):
    for name in ("first", "second", "third"):
        assert mixed_batch.jobs[name]["title"] == "found nothing"
        assert [request.headers["Cookie"] for request in mixed_batch.site.get_requests(f"/{name}")] == [None]
    statuses = [
        Run.from_directory(mixed_batch.out / name).page_results[0]["status"]
        for name in ("member", "stranger")
    ]
    assert statuses == [200, 401]
    written = [path.read_bytes() for path in mixed_batch.out.rglob("*") if path.is_file()]
    assert not any(b"hunter2secret" in content for content in [*written, mixed_batch.run.output.encode()])


def test_summary_files_match_and_escape_formulas(mixed_batch):
    assert json.loads((mixed_batch.out / "summary.json").read_text())["jobs"][1] == mixed_batch.jobs["member"]
    with (mixed_batch.out / "summary.csv").open(encoding="utf-8-sig") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert list(rows) == list(mixed_batch.jobs)
    assert (rows["formula"]["title"], rows["site"]["pages"]) == (f"'{FORMULA}", "2")


def test_summary_includes_http_status(mixed_batch):
    assert [mixed_batch.jobs[name]["status"] for name in ("member", "stranger")] == [200, 401]


def test_batch_opens_as_archive_but_not_as_crawl(mixed_batch):
    archive = Archive(mixed_batch.out)
    urls = [page.url for page in archive.pages()]
    assert len(urls) == sum(job["pages"] for job in mixed_batch.jobs.values())
    assert mixed_batch.site.url("/site/more") in urls
    assert archive.rendition("dom", mixed_batch.site.url("/site/more"))
    with pytest.raises(UsageError, match="`batch` command to continue it"):
        CrawlDirectory.open_existing(mixed_batch.out)


def test_verify_does_not_replay_batch(mixed_batch, cli):
    assert "To replay one, verify its directory" in cli.run("verify", mixed_batch.out).expect(0).stdout


def test_rerun_runs_only_unfinished_jobs(mixed_batch, cli):
    mixed_batch.broken.fallback = lambda handler: handler.reply(make_page())
    before = len(mixed_batch.site.requests)
    again = cli.run(*mixed_batch.command, cwd=mixed_batch.run.directory)
    table = {line.split()[0]: line.split()[1] for line in again.stdout.splitlines()[1:-1]}
    assert table == {name: job["outcome"] for name, job in mixed_batch.jobs.items()} | {"broken": "complete"}
    assert len(mixed_batch.site.requests) == before


@pytest.fixture
def blocked_batch(server, tmp_path):
    """A list of three pages, where the first request for the second page hangs."""
    reached = threading.Event()

    def block_first_request(handler):
        server.add_response("/2", make_page())
        reached.set()
        handler.hang()

    urls = [server.add_response(f"/{number}", make_page()) for number in (1, 2, 3)]
    server.routes["/2"] = block_first_request
    (tmp_path / "list.txt").write_text("\n".join(urls))
    return SimpleNamespace(
        reached=reached, command=("batch", "list.txt", "--capture", "--jobs", 1, *NO_BROWSER_OPTIONS)
    )


def test_batch_resumes_after_sigterm(cli, server, blocked_batch, tmp_path):
    with cli.start(*blocked_batch.command, cwd=tmp_path, env={"BROWSERCRAWL_LOG_FORMAT": "json"}) as batch:
        assert blocked_batch.reached.wait(60)
        batch.terminate()
        logged = next(line for line in map(json.loads, batch.stderr) if "in progress" in line["message"])
        batch.send_signal(signal.SIGINT)
        stdout, stderr = batch.communicate()
    assert batch.returncode == 4
    assert "up to 4 s" in logged["message"]
    assert all(json.loads(line)["level"] for line in stderr.splitlines())
    assert [job["outcome"] for job in json.loads(stdout)["jobs"]] == ["complete", "stopped", "waiting"]
    assert not list(tmp_path.rglob("*.open"))

    cli.run(*blocked_batch.command, cwd=tmp_path).expect(0)
    assert sorted(get_requested_pages(server)) == ["/1", "/2", "/2", "/3"]


def test_job_restarts_after_worker_is_killed(cli, server, blocked_batch, tmp_path):
    with cli.start(*blocked_batch.command, "--json", cwd=tmp_path) as batch:
        assert blocked_batch.reached.wait(60)
        (worker,) = psutil.Process(batch.pid).children()
        worker.kill()
        stdout, _ = batch.communicate()
    assert (batch.returncode, json.loads(stdout)["counts"]["complete"]) == (0, 3)


def test_verify_is_configurable_per_job(cli, server, tmp_path):
    server.add_response("/late.js", "", "text/javascript")
    valid_url = server.add_response("/sound", make_page())
    scripted = server.add_response("/scripted", make_page(script=f"import({obfuscate_url('/late.js')})"))
    (tmp_path / "list.csv").write_text(
        f"url,name,verify\n{valid_url},sound,yes\n{scripted},holed,yes\n{scripted},plain,"
    )
    command = (
        "batch",
        "list.csv",
        "--capture",
        "--out",
        "out",
        "--processes",
        1,
        "--json",
        *NO_BROWSER_OPTIONS,
    )
    jobs = get_jobs_by_name(cli.run(*command, cwd=tmp_path).expect(3))
    assert [job["outcome"] for job in jobs.values()] == ["complete", "partial", "complete"]
    assert "verify found errors" in jobs["holed"]["reason"]
    findings = {path.parents[1].name: path for path in tmp_path.rglob("verify.json")}
    assert set(findings) == {"sound", "holed"}
    assert server.url("/late.js") in findings["holed"].read_text()

    request_count = len(server.requests)
    findings["sound"].unlink()  # as if the batch had been killed between the crawl and its check
    again = get_jobs_by_name(cli.run(*command, cwd=tmp_path).expect(3))
    assert [job["outcome"] for job in again.values()] == ["complete", "partial", "complete"]
    assert (findings["sound"].exists(), len(server.requests)) == (True, request_count)


def test_summary_cache_is_invalidated_by_changes(cli, server, tmp_path, monkeypatch):
    (tmp_path / "list.csv").write_text(f"url,name\n{server.add_response('/', make_page())},home")
    arguments = [
        *map(
            str,
            (tmp_path / "list.csv", "--capture", "--out", tmp_path / "out", "--json", *NO_BROWSER_OPTIONS),
        )
    ]
    first = cli.run("batch", *arguments).expect(0).stdout
    opened, load = [], results.load_stored_settings
    monkeypatch.setattr(results, "load_stored_settings", lambda job: opened.append(job) or load(job))
    monkeypatch.setattr("browsercrawl.cli.batch_runner.stop_on_signals", lambda *_: None)

    def rerun_batch(*extra_arguments):
        opened.clear()
        return (
            CliRunner()
            .invoke(batch_command.command, [*arguments, *extra_arguments], catch_exceptions=False)
            .stdout
        )

    assert (rerun_batch(), opened) == (first, [])
    assert "other settings (max_hops)" in rerun_batch("--max-hops", "3")
    assert rerun_batch() == first
    (tmp_path / "out/.summary.cache").write_text("[{")
    assert rerun_batch() == first
    pages = tmp_path / "out/home/pages.jsonl"
    pages.write_text(json.dumps(json.loads(pages.read_text()) | {"title": "Corrected"}) + "\n")
    assert "Corrected" in rerun_batch()


def test_shard_runs_own_jobs_without_overwriting(cli, server, tmp_path):
    rows = [f"{server.add_response(f'/{name}', make_page())},{name}" for name in "abcd"]
    (tmp_path / "out/d").mkdir(parents=True)
    (tmp_path / "out/d/mine.txt").touch()
    command = ("batch", "-", "--shards", 2, "--out", "out", "--capture", "--csv", *NO_BROWSER_OPTIONS)
    run = cli.run(
        *command, stdin="\n".join(["url,name", *rows]), cwd=tmp_path, env={"JOB_COMPLETION_INDEX": "1"}
    )
    outcomes = {row["name"]: row["outcome"] for row in csv.DictReader(run.expect(3).stdout.splitlines())}
    assert (outcomes, get_requested_pages(server)) == ({"b": "complete", "d": "failed"}, ["/b"])
    assert (tmp_path / "out/summary-1-of-2.csv").read_text(encoding="utf-8-sig") == run.stdout
