"""Chooses and locks a job's output directory. Captured data is never overwritten."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from browsercrawl.crawl.control import CrawlState, read_crawl_state
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.location import delete_sqlite_files
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.settings.job_file import diff_settings
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock, is_locked
from browsercrawl.storage.files import wrap_write_errors
from browsercrawl.storage.job_file import needs_private_directory, write_job_file
from browsercrawl.storage.output_directory import create_output_directory, make_directory_error
from browsercrawl.util import urls
from browsercrawl.util.retry import RetryPolicy

if TYPE_CHECKING:
    from browsercrawl.crawl.cluster.s3_sync import S3Sync


DEFAULT_CRAWLS_DIRECTORY = Path("crawls")
_LOGIN_SETTINGS = ("logins", "cookies", "storage_state")  # may be corrected after a failed login
_IGNORED_ENTRIES = {".lock", ".job.yaml.draft", "lost+found", ".DS_Store"}


def choose_directory(settings: Settings) -> CrawlDirectory:
    """Returns `settings.out`, else the directory of this job's unfinished crawl, else a new one."""
    if settings.out:
        return CrawlDirectory(settings.out)
    if settings.bucket:
        return get_working_directory(settings.bucket)
    for directory, stored in _find_unfinished_crawls(settings):
        if not _get_changed_settings(directory, stored, settings):
            return directory
    name = f"{_get_directory_name_prefix(settings)}-{datetime.now(UTC):%Y%m%d%H%M%S}"
    paths = (DEFAULT_CRAWLS_DIRECTORY / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return CrawlDirectory(next(path for path in paths if not path.exists()))


def get_unfinished_crawl_warning(directory: CrawlDirectory, settings: Settings) -> str | None:
    """Returns a warning if `directory` is new although a crawl of the same seeds is unfinished."""
    if settings.out or settings.bucket or directory.job_file.exists():
        return None
    seeds = {seed.url for seed in settings.seeds}
    for other, stored in _find_unfinished_crawls(settings):
        if seeds <= {seed.url for seed in stored.seeds}:  # `control` may have added some
            changed = ", ".join(_get_changed_settings(other, stored, settings))
            resume_command = f"`browsercrawl resume {shlex.quote(str(other.path))}`"
            return (
                f"this is a new crawl. {other.path} contains an unfinished one of the same seeds, with other "
                f"settings ({changed}). Continue that with {resume_command}"
            )
    return None


def _get_directory_name_prefix(settings: Settings) -> str:
    return re.sub(r"[^a-z0-9.-]", "_", urls.split_url(settings.seeds[0].url).host)[:100].lstrip(".")


def _find_unfinished_crawls(settings: Settings) -> Iterator[tuple[CrawlDirectory, Settings]]:
    """Yields the inactive, unfinished crawls of the first seed's host with their settings, newest first."""
    for path in sorted(
        DEFAULT_CRAWLS_DIRECTORY.glob(f"{_get_directory_name_prefix(settings)}-[0-9]*"), reverse=True
    ):
        with suppress(BrowsercrawlError):
            if (
                not is_locked(directory := CrawlDirectory.open_existing(path))
                and read_crawl_state(directory) is not CrawlState.FINISHED
            ):
                yield directory, load_stored_settings(directory.job_file)


def get_working_directory(bucket_url: str, suffix: str = "") -> CrawlDirectory:
    """Returns the local directory for a crawl that is stored at `bucket_url`."""
    bucket, _, prefix = bucket_url.removeprefix("s3://").partition("/")
    return CrawlDirectory(
        DEFAULT_CRAWLS_DIRECTORY / "s3" / bucket / ((prefix.replace("/", "+") or bucket) + suffix)
    )


def make_s3_sync(
    settings: Settings, directory: CrawlDirectory, retry_policy: RetryPolicy | None = None
) -> S3Sync | None:
    if not settings.bucket:
        return None
    from browsercrawl.crawl.cluster.s3_sync import S3Sync
    from browsercrawl.storage.s3 import S3Bucket  # boto3 is an extra, and slow to import

    return S3Sync(S3Bucket(settings.bucket, retry_policy), directory)


@contextmanager
def lock_job_directory(directory: CrawlDirectory, settings: Settings, *, is_resumed: bool) -> Iterator[None]:
    """Lock `directory` and write job.yaml. Unless `is_resumed`, it must contain no other job's data."""
    path = directory.path
    try:
        if directory.job_file.exists():
            CrawlDirectory.open_existing(path)
        elif path.exists() and any(entry.name not in _IGNORED_ENTRIES for entry in path.iterdir()):
            raise UsageError(f"{path} is not empty, and is never overwritten. Choose another --out.")
        create_output_directory(path)
        if needs_private_directory(settings):
            path.chmod(0o700)
    except OSError as error:
        raise make_directory_error(path, error) from None
    with acquire_directory_lock(directory, allow_shared_crawl=True):
        if is_resumed or not directory.job_file.exists():
            write_job_file(directory, settings)
        elif _is_empty_crawl(directory):
            _reset_empty_crawl(directory)
            write_job_file(directory, settings)
        else:
            _check_unfinished(directory, settings)
            if not _has_pages(directory):
                write_job_file(directory, settings)
        yield


def _is_empty_crawl(directory: CrawlDirectory) -> bool:
    """Whether nothing was captured, as after a failed login. With places.json, the data may be remote."""
    has_content = _has_pages(directory) or directory.list_warc_files() or directory.locations_file.exists()
    return not has_content and read_crawl_state(directory) is not CrawlState.FINISHED


def _reset_empty_crawl(directory: CrawlDirectory) -> None:
    """Delete the frontier, which has the seeds and scope of the previous job."""
    delete_sqlite_files(directory.state_file)
    with wrap_write_errors(directory.lineage_file):
        directory.lineage_file.unlink(missing_ok=True)


def _has_pages(directory: CrawlDirectory) -> bool:
    return directory.pages_file.exists() and directory.pages_file.stat().st_size > 0


def _get_changed_settings(directory: CrawlDirectory, stored: Settings, settings: Settings) -> list[str]:
    correctable = () if _has_pages(directory) else _LOGIN_SETTINGS
    return [name for name in diff_settings(stored, settings) if name not in correctable]


def _check_unfinished(directory: CrawlDirectory, settings: Settings) -> None:
    location = settings.bucket or str(directory.path)
    resume_command = f"`browsercrawl resume {shlex.quote(location)}"
    if read_crawl_state(directory) is CrawlState.FINISHED:
        raise UsageError(
            f"{location} contains a finished crawl, and is never overwritten. Choose another --out"
            f"{_format_resume_hint(directory, resume_command)}."
        )
    if changed := _get_changed_settings(directory, load_stored_settings(directory.job_file), settings):
        raise UsageError(
            f"{location} contains an unfinished crawl with other settings ({', '.join(changed)}). "
            f"Choose another --out, or continue that one with {resume_command}`."
        )


def _format_resume_hint(directory: CrawlDirectory, resume_command: str) -> str:
    """Describes what `resume` could add to a finished crawl. Empty if there is nothing."""
    with FrontierReader(make_sqlite_url(directory.state_file)) as frontier:
        counts = frontier.get_counts()
        has_missed_pages = (
            counts.failed
            or counts.blocked
            or any(page.requires_authentication for page in frontier.iter_results())
        )
    if flags := " --retry" * bool(has_missed_pages) + " --retry-partial" * bool(counts.partial):
        return f", or retry its incomplete pages with {resume_command}{flags}`"
    return f", or continue it with {resume_command}` and a higher limit" if counts.queued else ""
