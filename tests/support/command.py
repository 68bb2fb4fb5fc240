"""Runs the installed `browsercrawl` command as a subprocess, and reads its output directory."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.support.records import Record, read_records

EXECUTABLE = Path(sys.executable).with_name("browsercrawl")


@dataclass
class Run:
    exit_code: int
    stdout: str
    stderr: str
    directory: Path  # the output directory for `crawl` and `capture`, otherwise the working directory

    @classmethod
    def from_directory(cls, directory: Path) -> Run:
        """Read an existing crawl directory without running a command."""
        return cls(0, "", "", directory)

    def expect(self, exit_code: int = 0) -> Run:
        assert self.exit_code == exit_code, f"exit status {self.exit_code}\n{self.output}"
        assert "Traceback (most recent call last)" not in self.output, self.output
        return self

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @cached_property
    def page_results(self) -> list[dict]:
        """Every line of pages.jsonl."""
        return [json.loads(line) for line in (self.directory / "pages.jsonl").read_bytes().splitlines()]

    @property
    def pages(self) -> dict[str, dict]:
        """The lines of pages.jsonl by URL."""
        return {line["url"]: line for line in self.page_results if "url" in line}

    @cached_property
    def records(self) -> list[Record]:
        return read_records(self.directory)

    def find_records(self, url: str, *types: str) -> list[Record]:
        """Return the records of `url` with one of `types`; by default response, revisit and resource."""
        record_types = types or ("response", "revisit", "resource")
        return [record for record in self.records if record.url == url and record.type in record_types]

    def get_payload(self, url: str) -> bytes:
        """Return the payload of the last capture of `url`, resolving a revisit to its original."""
        captures = self.find_records(url)
        assert captures, f"{url} is not in the archive"
        return self.resolve_payload(captures[-1])

    def resolve_payload(self, capture: Record) -> bytes:
        if capture.type != "revisit":
            return capture.payload
        digest = capture.fields["WARC-Payload-Digest"]
        originals = (record for record in self.records if record.type == "response")
        return next(record.payload for record in originals if record.fields["WARC-Payload-Digest"] == digest)


class CommandLine:
    """Each command runs in a new empty directory unless `cwd` is given."""

    def __init__(self, create_directory: Callable[[], Path]) -> None:
        self._create_directory = create_directory

    def start(
        self, *arguments: object, cwd: Path | None = None, env=None, command_prefix=(), **options
    ) -> subprocess.Popen:
        """Start the command, wrapped in `command_prefix`. The caller must terminate the process."""
        inherited = {name: value for name, value in os.environ.items() if not _is_crawl_setting(name)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*command_prefix, EXECUTABLE, *map(str, arguments)],
            cwd=cwd or self._create_directory(),
            env=inherited | (env or {}),
            encoding="utf-8",
            **pipes | options,
        )

    def run(self, *arguments: object, cwd: Path | None = None, stdin="", timeout=240, **options) -> Run:
        cwd = cwd or self._create_directory()
        with self.start(*arguments, cwd=cwd, **options) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout)
            finally:
                process.kill()
        return Run(process.returncode, stdout, stderr, cwd)

    def crawl(self, *arguments: object, out: Path | None = None, command="crawl", **options) -> Run:
        out = out or self._create_directory() / "crawl"
        run = self.run(command, *arguments, "--out", out, **options)
        run.directory = out
        return run

    def capture(self, *arguments: object, **options) -> Run:
        return self.crawl(*arguments, command="capture", **options)


def _is_crawl_setting(variable: str) -> bool:
    """Tests must not inherit the developer's settings or proxy, except for the Chromium path."""
    is_setting = variable.startswith("BROWSERCRAWL_") and variable != "BROWSERCRAWL_BROWSER"
    return is_setting or variable.lower() in ("http_proxy", "https_proxy", "all_proxy")
