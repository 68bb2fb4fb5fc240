"""What programs can observe of the product, in a form that can be compared between releases.

This package uses the public interfaces alone and no shared test helper, so it also runs against a release.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from ruamel.yaml import YAML

from tests.contracts.website import ORIGIN, changed_website

EXECUTABLE = Path(sys.executable).with_name("browsercrawl")
STORED_DIRECTORIES = Path(__file__).with_name("format-1.tar.xz")
GOLDEN_FILE = Path(__file__).with_name("format-1.json")
CRAWL = ["crawl", f"{ORIGIN}/", "--delay=0", "--exclude=excluded", "--set=pace.retry_delay=0.05"]
CRAWL += ["--set=page.width=320", "--set=page.height=240"]
BATCH = ["batch", "list.csv", "--out=batch", "--capture", "--render=never", "--delay=0"]
BATCH_LIST = f"""url,name,max_pages,page.timeout,profile
{ORIGIN}/news,,,,
{ORIGIN}/last,Café news,,,
{ORIGIN}/target,,1,2m,
{ORIGIN}/removed,,2,,mobile
"""
_MAPPINGS = {"skipped", "paused_hosts", "unauthorized", "urls"}  # objects whose keys are data


def run_cli(directory, *arguments, exit_codes=(0, 3), environment=None):
    result = subprocess.run(
        [EXECUTABLE, *arguments],
        cwd=directory,
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode in exit_codes, result.stdout + result.stderr
    return result.stdout


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def run_json(directory, *arguments):
    output = run_cli(directory, *arguments, "--json")
    return parse_json_lines(output) if arguments[0] in ("ls", "diff") else json.loads(output)


def read_json_lines(path):
    return parse_json_lines(path.read_text())


@contextmanager
def open_console(directory):
    environment = {
        "BROWSERCRAWL_ADMIN": "curator:a long password",
        "XDG_STATE_HOME": str(directory / "state"),
    }
    command = [EXECUTABLE, "serve", "--port=0", "--dir=console", "--allow-private=127.0.0.0/8"]
    with subprocess.Popen(
        command, cwd=directory, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            base_url = process.stdout.readline().strip() + "api"
            auth = ("curator", "a long password")
            with httpx.Client(base_url=base_url, auth=auth, timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def list_key_paths(value, path=""):
    """The path and JSON type of each value, such as `.problems[].url:str`."""
    if isinstance(value, list):
        return {path}.union(*(list_key_paths(item, f"{path}[]") for item in value))
    if isinstance(value, dict) and path.rpartition(".")[2] not in _MAPPINGS:
        return {path}.union(*(list_key_paths(item, f"{path}.{key}") for key, item in value.items()))
    type_name = "number" if type(value) in (int, float) else type(value).__name__
    return {path} if value is None else {path, f"{path}:{type_name}"}


def select_fields(rows, *names):
    return sorted([row[name] for name in names] for row in rows)


def collect_json_shapes(directory, server):
    """Creates the crawls `finished`, `recrawl` and `batch`, and lists the keys of each JSON output."""
    outputs = {"crawl": run_json(directory, *CRAWL, "--out=finished", f"--set=webhook={ORIGIN}/webhook")}
    outputs["webhook"] = json.loads(server.post_bodies[-1])
    with changed_website(server):
        run_cli(directory, *CRAWL, "--out=recrawl", "--since=finished")
    (directory / "list.csv").write_text(BATCH_LIST)
    outputs |= {
        "batch": run_json(directory, *BATCH),
        "status": run_json(directory, "status", "finished"),
        "ls": run_json(directory, "ls", "finished"),
        "why": run_json(directory, "why", "finished", f"{ORIGIN}/private"),
        "diff": run_json(directory, "diff", "finished", "recrawl"),
        "verify": run_json(directory, "verify", "finished"),
        "export": run_json(directory, "export", "finished"),
        "pageinfo": json.loads(run_cli(directory, "cat", "finished", f"urn:pageinfo:{ORIGIN}/")),
        "verify.json": json.loads((directory / "finished/reports/verify.json").read_text()),
        "pages.jsonl": read_json_lines(directory / "finished/pages.jsonl"),
        "changes.jsonl": read_json_lines(directory / "recrawl/changes.jsonl"),
        "events.jsonl": read_json_lines(directory / "finished/logs/events.jsonl"),
    }
    return {name: sorted(list_key_paths(output)) for name, output in outputs.items()}


def read_page_outcomes(path):
    return select_fields(read_json_lines(path / "pages.jsonl"), "url", "outcome", "status", "title")


def read_stored_crawl(directory, name):
    status = run_json(directory, "status", name)
    return {
        "counts": [status[outcome] for outcome in ("complete", "partial", "blocked", "failed")],
        "captures": run_json(directory, "ls", name),
        "home_page": run_cli(directory, "cat", name, f"{ORIGIN}/"),
    }


def read_replay_verdicts(directory, name):
    pages = run_json(directory, "verify", name)["pages"]
    return sorted([page["url"], page["verdict"], select_fields(page["excused"], "url")] for page in pages)


def read_changes(directory):
    return select_fields(run_json(directory, "diff", "finished", "recrawl"), "url", "change")


def read_console_jobs(client):
    return select_fields(client.get("/jobs").json(), "id", "name", "state")


def list_setting_names(directory):
    """The dotted names in a job.yaml, which holds every setting."""
    settings = YAML(typ="safe").load(directory / "finished/job.yaml")
    return sorted(path[1:] for path in list_key_paths(settings) if not {":", "["} & set(path))


def list_batch_directories(directory):
    return sorted(path.parent.name for path in (directory / "batch").glob("*/job.yaml"))
