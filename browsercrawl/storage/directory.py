"""The layout of a crawl directory, its lock, and its links to external storage and to other crawls.

`ls` and `cat` import this module, so it must not import the settings.
"""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from browsercrawl.errors import UsageError
from browsercrawl.storage.files import (
    atomic_write,
    describe_os_error,
    read_complete_lines,
    read_json_lines,
    wrap_read_errors,
    wrap_write_errors,
)
from browsercrawl.warc.records import OPEN_SUFFIX

FORMAT_VERSION = 1
_MAX_LOCK_ATTEMPTS = 5
Relation = Literal["earlier", "later"]


@dataclass(frozen=True)
class CrawlDirectory:
    path: Path

    @classmethod
    def open_existing(cls, path: Path) -> CrawlDirectory:
        """Open the crawl at `path`. Raises `UsageError` if there is none or its format is too new."""
        directory = cls(path)
        with wrap_read_errors(path):
            version = directory._read_format_version()
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{path} was written by a newer release (format {version}; this one reads up to "
                f"{FORMAT_VERSION}). Upgrade browsercrawl to use it."
            )
        return directory

    def _read_format_version(self) -> int:
        if not self.job_file.is_file():
            if nested_crawls := list_crawl_directories(self.path):
                raise UsageError(
                    f"{self.path} is not a crawl directory, but contains some, such as "
                    f"{nested_crawls[0].path}. Specify one of them. If a batch wrote them, run the same "
                    "`batch` command to continue it and to see each job's status."
                )
            cause = "has no job.yaml" if self.path.exists() else "does not exist"
            raise UsageError(f"{self.path} {cause}. Specify a crawl directory, as given to --out.")
        # Parsing the YAML, with all its seeds, would take longer than most commands do.
        with self.job_file.open("rb") as job:
            for line in job:
                if match := re.match(rb"format_version: *(\d+)", line):
                    return int(match[1])
        raise UsageError(
            f"{self.job_file} has no `format_version`, so this is not a crawl directory. Check the path."
        )

    @property
    def job_file(self) -> Path:
        return self.path / "job.yaml"

    @property
    def state_file(self) -> Path:
        return self.path / "state.db"

    @property
    def locations_file(self) -> Path:
        return self.path / "places.json"

    @property
    def warc_directory(self) -> Path:
        return self.path / "warc"

    @property
    def index_file(self) -> Path:
        return self.path / "index.cdxj"

    @property
    def journal_directory(self) -> Path:
        """Index lines that are not yet merged into the index, in one file per WARC file."""
        return self.path / "index.pending"

    @property
    def lock_file(self) -> Path:
        return self.path / ".lock"

    @property
    def lineage_file(self) -> Path:
        """Lists the earlier crawls that this one's revisits refer to, and the later ones that refer to it."""
        return self.path / "lineage.jsonl"

    @property
    def changes_file(self) -> Path:
        return self.path / "changes.jsonl"

    @property
    def wacz_file(self) -> Path:
        return self.path / f"{self.path.resolve().name}.wacz"

    @property
    def pages_file(self) -> Path:
        return self.path / "pages.jsonl"

    @property
    def screenshot_directory(self) -> Path:
        return self.path / "screenshots"

    @property
    def rendered_directory(self) -> Path:
        """Each page's text, DOM and PDF."""
        return self.path / "rendered"

    @property
    def log_directory(self) -> Path:
        return self.path / "logs"

    @property
    def report_directory(self) -> Path:
        return self.path / "reports"

    @property
    def diff_directory(self) -> Path:
        return self.report_directory / "diff"

    @property
    def is_private(self) -> bool:
        """Whether only the owner can read it, as after a login. Derived files must then be private too."""
        return any(path.exists() and not path.stat().st_mode & 0o044 for path in (self.path, self.job_file))

    def list_warc_files(self) -> list[Path]:
        """Return the closed and open WARC files, oldest first."""
        return sorted(
            [*self.warc_directory.glob("*.warc.gz"), *self.warc_directory.glob(f"*.warc.gz{OPEN_SUFFIX}")]
        )


def list_crawl_directories(path: Path) -> list[CrawlDirectory]:
    """Return the crawl directories directly inside `path`, such as a batch's jobs."""
    return [CrawlDirectory(job.parent) for job in sorted(path.glob("*/job.yaml"))]


@dataclass(frozen=True)
class StorageLocations:
    """The contents of places.json: a crawl's PostgreSQL database and S3 bucket, without passwords."""

    id: str = field(default_factory=lambda: os.urandom(8).hex())
    database: str | None = None
    bucket: str | None = None

    @classmethod
    def load(cls, directory: CrawlDirectory) -> StorageLocations | None:
        path = directory.locations_file
        with wrap_read_errors(path):
            return cls.parse(path.read_bytes()) if path.exists() else None

    @classmethod
    def parse(cls, data: bytes) -> StorageLocations:
        try:
            return cls(**json.loads(data))
        except ValueError, TypeError:
            raise UsageError("The crawl's places.json is damaged. Restore it from a copy.") from None

    def save(self, directory: CrawlDirectory) -> None:
        with wrap_write_errors(directory.locations_file), atomic_write(directory.locations_file) as file:
            file.write(json.dumps(asdict(self)).encode() + b"\n")


def is_in_postgresql(directory: CrawlDirectory) -> bool:
    """Whether the frontier is in PostgreSQL. Workers can then write without the directory lock."""
    return not directory.state_file.exists() and bool(
        (locations := StorageLocations.load(directory)) and locations.database
    )


@contextmanager
def acquire_directory_lock(directory: CrawlDirectory, *, allow_shared_crawl: bool = False) -> Iterator[None]:
    """Lock an existing directory. The lock ends with the process, and child processes do not inherit it."""
    if not allow_shared_crawl and is_in_postgresql(directory):
        raise UsageError(
            f"{directory.path} is an unfinished shared crawl, so workers may be writing to it. "
            "Wait for it to finish, or finish it with `browsercrawl resume`."
        )
    try:
        descriptor = os.open(directory.lock_file, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise UsageError(f"Cannot write to {directory.path}: {describe_os_error(error)}") from error
    try:
        if not _try_flock(descriptor):
            holder_pid = os.read(descriptor, 32).decode(errors="replace").strip()
            raise UsageError(
                f"{directory.path} is in use by process {holder_pid or 'unknown'}. "
                "Wait for it to end, or stop it."
            )
        with suppress(OSError):  # the PID is only for that message, and locking must work on a full disk
            os.write(descriptor, b"%-10d\n" % os.getpid())
        yield
    finally:
        os.close(descriptor)


def _try_flock(descriptor: int) -> bool:
    for _ in range(_MAX_LOCK_ATTEMPTS):  # `is_locked` holds the lock briefly
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.05)
    return False


def is_locked(directory: CrawlDirectory) -> bool:
    try:
        with directory.lock_file.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def get_related_crawls(directory: CrawlDirectory, relation: Relation) -> list[CrawlDirectory]:
    """Return the crawls that lineage.jsonl lists with `relation`, including any that no longer exist."""
    entries = read_json_lines(
        directory.lineage_file, lambda entry: (entry["relation"], _resolve_related_path(directory, entry))
    )
    paths = (path for entry_relation, path in entries if entry_relation == relation)
    return [CrawlDirectory(path) for path in dict.fromkeys(paths)]


def _resolve_related_path(directory: CrawlDirectory, entry: dict[str, str]) -> Path:
    """The relative path is valid if both directories were moved, the absolute one if only `directory` was."""
    relative_directory = CrawlDirectory((directory.path / entry["relative"]).resolve())
    return relative_directory.path if relative_directory.job_file.exists() else Path(entry["absolute"])


def add_related_crawl(
    directory: CrawlDirectory, relation: Relation, related_directory: CrawlDirectory
) -> None:
    path = related_directory.path.resolve()
    if CrawlDirectory(path) in get_related_crawls(directory, relation):
        return
    entry = {
        "relation": relation,
        "relative": os.path.relpath(path, directory.path.resolve()),
        "absolute": str(path),
    }
    entries = [*read_complete_lines(directory.lineage_file), json.dumps(entry).encode() + b"\n"]
    with atomic_write(directory.lineage_file, private=directory.is_private) as file:
        file.writelines(entries)
