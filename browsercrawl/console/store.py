"""The console's root directory: its crawl directories, and the console's own data in .console/."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from browsercrawl.console.password_file import PasswordFile
from browsercrawl.crawl.control import STATE_KEY, CrawlState
from browsercrawl.crawl.directory import DEFAULT_CRAWLS_DIRECTORY
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.frontier.location import get_frontier_url
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.settings.job_file import dump_yaml
from browsercrawl.settings.profiles import list_builtin_profiles
from browsercrawl.settings.secrets import WITHHELD_PREFIX
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, wrap_write_errors


class NotFoundError(UsageError):
    pass


class StateConflictError(UsageError):
    """The request is not allowed in the job's current state (HTTP 409)."""


class ProcessRecord(BaseModel):
    """The latest command that the console ran for a job."""

    action: str
    pid: int = 0
    started: float = 0
    is_running: bool = False
    exit_code: int | None = None  # None also if the process exited while the console was not running


class JobLabel(BaseModel):
    name: str
    description: str = ""


class ConsoleState(BaseModel):
    is_held: bool = False
    pending: list[str] = []
    labels: dict[str, JobLabel] = {}
    processes: dict[str, ProcessRecord] = {}
    passwords: dict[str, str] = Field({}, exclude=True)  # earlier releases wrote them to records.json
    awaiting_command: set[str] = set()  # jobs whose passwords were re-entered, until their next run


class ConsoleStore:
    def __init__(self, root: Path) -> None:
        self.root, self.data_directory = root, root / ".console"
        self._state_file, self._lock = self.data_directory / "records.json", threading.RLock()
        with wrap_write_errors(self.data_directory):
            root.mkdir(parents=True, exist_ok=True)
            for name in ("", "jobs", "profiles", "output"):
                (self.data_directory / name).mkdir(0o700, exist_ok=True)
            state_json = self._state_file.read_bytes() if self._state_file.exists() else b"{}"
        try:
            self.state = ConsoleState.model_validate_json(state_json)
        except ValidationError:
            raise UsageError(
                f"{self._state_file} is corrupt. Restore it, or delete it to reset the queue."
            ) from None
        self._password_file = PasswordFile(root)
        legacy_passwords, self.state.passwords = self.state.passwords, self._password_file.read()
        if legacy_passwords or self._find_needed_passwords(self.state) != self.state.passwords:
            with self.update_state() as state:
                state.passwords |= legacy_passwords

    @contextmanager
    def update_state(self) -> Iterator[ConsoleState]:
        """Yield a copy of the state to modify under the lock. It replaces `state` after it is saved."""
        with self._lock:
            state = self.state.model_copy(deep=True)
            yield state
            state.passwords = self._find_needed_passwords(state)
            if state.passwords != self.state.passwords:
                self._password_file.write(state.passwords)
            _write_private_file(self._state_file, state.model_dump_json())
            self.state = state

    def list_job_ids(self) -> list[str]:
        directory_names = (
            path.parent.name
            for parent in ("", DEFAULT_CRAWLS_DIRECTORY)
            for path in (self.root / parent).glob("*/job.yaml")
        )
        return [
            name
            for name in dict.fromkeys([*self.state.labels, *directory_names])
            if self._find_crawl_path(name)
        ]

    def get_crawl_directory(self, job_id: str) -> CrawlDirectory:
        """Return the job's crawl directory, which does not exist until the job starts."""
        if path := self._find_crawl_path(job_id):
            return CrawlDirectory(path)
        raise NotFoundError("Job not found.")

    def get_started_crawl(self, job_id: str) -> CrawlDirectory:
        if not (directory := self.get_crawl_directory(job_id)).job_file.exists():
            raise StateConflictError("This job has not started.")
        return directory

    def check_inside_root(self, path: Path) -> Path:
        """Return `path` if it resolves inside the root. A copied crawl may contain symbolic links."""
        if not path.resolve().is_relative_to(self.root):
            raise NotFoundError(f"{path.name} resolves to a path outside --dir.")
        return path

    def _find_crawl_path(self, job_id: str) -> Path | None:
        if job_id in self.state.labels:
            return self.root / job_id
        if job_id.startswith(".") or "/" in job_id or not job_id.isprintable() or len(job_id.encode()) > 255:
            return None
        candidates = (self.root / job_id, self.root / DEFAULT_CRAWLS_DIRECTORY / job_id)
        contained_paths = (path for path in candidates if path.resolve().is_relative_to(self.root))
        return next((path for path in contained_paths if (path / "job.yaml").is_file()), None)

    def generate_job_id(self, name: str) -> str:
        slug = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40].strip("-") or "job"
        stem = f"{slug}-{datetime.now(UTC):%Y%m%d%H%M%S}"
        ids = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        return next(
            job_id for job_id in ids if job_id not in self.state.labels and not (self.root / job_id).exists()
        )

    def get_submitted_file(self, job_id: str) -> Path:
        return self.data_directory / "jobs" / f"{job_id}.yaml"

    def get_job_file(self, job_id: str) -> Path:
        """Return the crawl's job.yaml, or the submitted file if the crawl has not started."""
        job_file = self.get_crawl_directory(job_id).job_file
        return self.check_inside_root(job_file) if job_file.exists() else self.get_submitted_file(job_id)

    def get_output_file(self, job_id: str) -> Path:
        return self.data_directory / "output" / f"{job_id}.log"

    def list_profiles(self) -> dict[str, Path]:
        return list_builtin_profiles() | {
            path.stem: path for path in sorted(self.data_directory.glob("profiles/*.yaml"))
        }

    def get_profile_file(self, name: str) -> Path:
        if name not in (profiles := self.list_profiles()):
            raise NotFoundError(f"extends: there is no such profile. Choose from {', '.join(profiles)}.")
        return profiles[name]

    def save_settings(
        self, state: ConsoleState, path: Path, values: Mapping[str, Any], passwords: dict[str, str]
    ) -> None:
        """Write a job or a profile. Call it inside `update_state`."""
        _write_private_file(path, dump_yaml(values))
        state.passwords |= passwords

    def get_passwords(self, path: Path) -> dict[str, str]:
        passwords = self.state.passwords
        return (
            {name: passwords[name] for name in _read_password_names(path) if name in passwords}
            if passwords
            else {}
        )

    def get_missing_passwords(self, job_id: str) -> list[str]:
        """Return the names of the erased passwords of a job that the console has started."""
        file = self.get_submitted_file(job_id)
        names = (
            _read_password_names(file)
            if file.exists() and self.get_crawl_directory(job_id).job_file.exists()
            else []
        )
        return [name for name in names if name not in self.state.passwords and name not in os.environ]

    def forget_passwords(self, state: ConsoleState, job_id: str) -> None:
        """Erase the job's passwords. Copies and profiles made from it share them, and lose them too."""
        for name in self.get_passwords(self.get_job_file(job_id)):
            del state.passwords[name]

    def _find_needed_passwords(self, state: ConsoleState) -> dict[str, str]:
        """Return the passwords of saved profiles and of queued, running or unfinished jobs."""
        needed: dict[str, str] = {}
        for path in self.data_directory.glob("*/*.yaml") if state.passwords else ():
            names = state.passwords.keys() & _read_password_names(path)
            if names and (path.parent.name == "profiles" or self._needs_passwords(state, path.stem)):
                needed |= {name: state.passwords[name] for name in names}
        return needed

    def _needs_passwords(self, state: ConsoleState, job_id: str) -> bool:
        process, directory = state.processes.get(job_id), CrawlDirectory(self.root / job_id)
        if job_id in state.pending or job_id in state.awaiting_command or (process and process.is_running):
            return True
        if process and process.exit_code in (0, 3) and not directory.job_file.exists():
            return False  # the crawl has ended, and was moved or deleted
        with suppress(BrowsercrawlError), FrontierReader(get_frontier_url(directory)) as frontier:
            return frontier.get_value(STATE_KEY) != CrawlState.FINISHED or bool(frontier.get_counts().queued)
        return True


def _read_password_names(path: Path) -> list[str]:
    return re.findall(rf"{WITHHELD_PREFIX}\w+", path.read_text("utf-8"))


def _write_private_file(path: Path, text: str) -> None:
    with wrap_write_errors(path), atomic_write(path, private=True) as file:
        file.write(text.encode())
