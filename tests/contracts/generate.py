"""Writes the stored directories and the golden values with the installed release.

Run it once for each released format: python -m tests.contracts.generate EMPTY_DIRECTORY
"""

import json
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

from tests.contracts import snapshots
from tests.contracts.website import ORIGIN, serve_website


def create_killed_crawl(directory, server):
    """SIGKILL arrives while the request for the last page is open."""
    is_requested, is_killed = threading.Event(), threading.Event()

    def hold_last_page(path):
        if path == "/last":
            is_requested.set()
            is_killed.wait()

    server.on_request = hold_last_page
    command = [snapshots.EXECUTABLE, *snapshots.CRAWL, "--out=killed", "--workers=1"]
    with subprocess.Popen(command, cwd=directory) as process:
        is_requested.wait()
        process.kill()
    is_killed.set()
    server.on_request = server.paths.append


def create_console_directory(directory):
    """One finished job, and one with a typed password that waits in a held queue."""
    settings = {"seeds": [f"{ORIGIN}/news"], "contact": "https://archive.test/", "render": "never"}
    credentials = [{"host": ORIGIN.removeprefix("http://"), "username": "ann", "password": "typed-password"}]
    with snapshots.open_console(directory) as client:
        job = client.post("/jobs", json={"name": "Finished", "settings": settings}).json()["id"]
        while client.get(f"/jobs/{job}").json()["exit_code"] is None:
            time.sleep(0.2)
        client.put("/queue", json={"is_held": True}).raise_for_status()
        waiting = {"name": "Waiting", "settings": settings | {"credentials": credentials}}
        client.post("/jobs", json=waiting).raise_for_status()
        return snapshots.read_console_jobs(client)


def main(directory):
    with serve_website() as server:
        golden = {"json_shapes": snapshots.collect_json_shapes(directory, server)}
        create_killed_crawl(directory, server)
        golden["console_jobs"] = create_console_directory(directory)
    with tarfile.open(snapshots.STORED_DIRECTORIES, "w:xz") as archive:
        for path in sorted(directory.iterdir()):
            archive.add(path, path.name)
    golden |= {
        "settings": snapshots.list_setting_names(directory),
        "batch_directories": snapshots.list_batch_directories(directory),
        "page_outcomes": snapshots.read_page_outcomes(directory / "finished"),
        "changes": snapshots.read_changes(directory),
        "crawls": {name: snapshots.read_stored_crawl(directory, name) for name in ("finished", "recrawl")},
        "verdicts": {
            name: snapshots.read_replay_verdicts(directory, name) for name in ("finished", "recrawl")
        },
    }
    snapshots.GOLDEN_FILE.write_text(json.dumps(golden, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
