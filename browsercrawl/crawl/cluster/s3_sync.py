"""Synchronizes a local directory with a crawl in S3. Every call blocks.

The bucket holds a crawl directory, plus each worker's index and log fragments under parts/. It has a
state.db only after a run has ended cleanly.
"""

import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from time import time

from browsercrawl.archive.index import sort_unique_lines, write_index
from browsercrawl.archive.secret_filter import FINGERPRINT_FILE_NAME, get_fingerprint_path
from browsercrawl.crawl.control import STATE_KEY, CrawlState, read_crawl_state
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.location import delete_sqlite_files
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.storage.directory import CrawlDirectory, StorageLocations, is_locked
from browsercrawl.storage.files import atomic_write, read_complete_lines, wrap_write_errors
from browsercrawl.storage.output_directory import create_output_directory
from browsercrawl.storage.s3 import S3Bucket, S3Object
from browsercrawl.warc.cdxj import CdxjEntry

_PARTS = "parts/"
INDEX_PARTS, LOG_PARTS = f"{_PARTS}index/", f"{_PARTS}logs/"
_DIRECTORIES = (_PARTS, "logs/", "rendered/", "reports/", "screenshots/", "warc/")
_MAX_REPORT_THUMBNAILS = 500  # more than a report can show


class S3Sync:
    def __init__(self, bucket: S3Bucket, directory: CrawlDirectory) -> None:
        self.bucket, self.directory = bucket, directory
        self._job_version: str | None = None
        self.known_parts: set[str] = set()

    def download_metadata(self) -> bool:
        """Download job.yaml, and state.db if it exists. False if the bucket holds no crawl yet."""
        directory = self.directory
        if (stored := self.bucket.read_object(directory.locations_file.name)) is None:
            return False
        locations, local_locations = StorageLocations.parse(stored), StorageLocations.load(directory)
        if (local_locations and local_locations.id != locations.id) or (
            not local_locations and directory.log_directory.exists()
        ):
            raise self._make_conflict_error()
        if is_locked(directory):  # the crawl is running here, so the local files are newer
            return True
        create_output_directory(directory.path)
        self.refresh_job()
        if not local_locations and load_stored_settings(directory.job_file).logged_in:
            directory.path.chmod(0o700)
        self.bucket.download_objects(self.bucket.list_objects(directory.lineage_file.name), directory.path)
        self._download_state(locations)
        if locations != local_locations:
            locations.save(directory)
        return True

    def _download_state(self, locations: StorageLocations) -> None:
        state_path = self.directory.state_file
        remote_states = self.bucket.list_objects(state_path.name)
        if remote_states and remote_states[0].is_downloaded_to(state_path):
            return
        if remote_states or locations.database:
            delete_sqlite_files(state_path)
            self.bucket.download_objects(remote_states, self.directory.path)
        elif read_crawl_state(self.directory) is CrawlState.FINISHED:  # its upload was interrupted
            with FrontierReader(make_sqlite_url(state_path), writable=True) as frontier:
                frontier.set_value(STATE_KEY, CrawlState.STOPPED)

    def check_prefix_empty(self) -> None:
        """Raise unless a new crawl can start under the bucket's prefix."""
        if any(
            s3_object.name != self.directory.job_file.name
            for s3_object in self.bucket.list_objects(max_count=2)
        ):
            raise UsageError(
                f"{self.bucket.url} is not empty, and nothing is ever overwritten. Choose another --out."
            )
        if self.directory.log_directory.exists():
            raise self._make_conflict_error()

    def _make_conflict_error(self) -> UsageError:
        return UsageError(
            f"{self.directory.path} is needed for the working files of {self.bucket.url}, but holds another "
            "crawl. Move or delete it."
        )

    def refresh_job(self) -> None:
        job_path = self.directory.job_file
        for stored in self.bucket.list_objects(job_path.name, max_count=1):
            if stored.etag != self._job_version and (content := self.bucket.read_object(job_path.name)):
                self._job_version = stored.etag
                if not job_path.exists() or job_path.read_bytes() != content:
                    self.bucket.download_objects([stored._replace(modified=time())], self.directory.path)

    def iter_new_index_lines(self) -> Iterator[bytes]:
        """Yield the lines of the index parts not seen before, once their WARC files are uploaded."""
        new_parts = [
            part.name for part in self.bucket.list_objects(INDEX_PARTS) if part.name not in self.known_parts
        ]
        warcs = self.bucket.list_objects("warc/") if new_parts else []
        for name in new_parts:
            lines = (self.bucket.read_object(name) or b"").splitlines(keepends=True)
            if list(_filter_uploaded_lines(warcs, lines)) == lines:
                self.known_parts.add(name)
                yield from lines

    def mark_running(self) -> None:
        """Upload the job, and delete state.db from the bucket to show that the crawl is running."""
        self.upload_files(self.directory.job_file)
        self.upload_files(self.directory.locations_file)
        self.bucket.delete_object(self.directory.state_file.name)

    def merge_parts(self, *, with_records: bool) -> None:
        """Build the index and the logs from their parts. `with_records` also downloads the WARC files."""
        directory, warcs = self.directory, self.bucket.list_objects("warc/")
        objects = self.bucket.list_objects(_PARTS) + (
            warcs + self.bucket.list_objects("screenshots/")
            if with_records
            else self.bucket.list_objects("screenshots/thumbnails/", _MAX_REPORT_THUMBNAILS)
        )
        self.bucket.download_objects(objects, directory.path)
        with wrap_write_errors(directory.path):
            lines = chain.from_iterable(
                map(read_complete_lines, (directory.path / INDEX_PARTS).glob("*.cdxj"))
            )
            write_index(directory, sort_unique_lines(_filter_uploaded_lines(warcs, lines), directory.path))
            for name in ("crawl.log", "events.jsonl"):
                with atomic_write(directory.log_directory / name) as log:
                    for part in sorted((directory.path / LOG_PARTS).glob(f"*-{name}")):
                        log.writelines(read_complete_lines(part))
            if parts := sorted((directory.path / LOG_PARTS).glob(f"*-{FINGERPRINT_FILE_NAME}")):
                with atomic_write(get_fingerprint_path(directory), private=True) as file:
                    file.writelines(chain.from_iterable(map(read_complete_lines, parts)))
            shutil.rmtree(directory.path / _PARTS, ignore_errors=True)

    def upload_final_files(self) -> None:
        """state.db is uploaded last, because its presence marks the run as ended."""
        # No worker is left. Another directory under the prefix may belong to another crawl.
        self.bucket.abort_multipart_uploads(lambda name: "/" not in name or name.startswith(_DIRECTORIES))
        directory = self.directory
        output_files = [
            directory.index_file,
            directory.pages_file,
            directory.changes_file,
            directory.wacz_file,
            get_fingerprint_path(directory),
        ]
        self.upload_files(
            *output_files, *directory.log_directory.glob("*"), *directory.report_directory.rglob("*")
        )
        self.upload_files(directory.state_file)

    def upload_files(self, *paths: Path) -> None:
        files = filter(Path.is_file, paths)
        self.bucket.upload_files((path, path.relative_to(self.directory.path).as_posix()) for path in files)

    def download_all(self) -> None:
        if not self.bucket.list_objects(self.directory.state_file.name):
            raise BrowsercrawlError(
                f"{self.bucket.url} has no index yet, as its crawl is running or was killed. "
                "Wait for it, or use `browsercrawl control` or `browsercrawl resume`."
            )
        objects = (
            s3_object for s3_object in self.bucket.list_objects() if not s3_object.name.startswith(_PARTS)
        )
        self.bucket.download_objects(objects, self.directory.path)


def _filter_uploaded_lines(warcs: list[S3Object], index_lines: Iterable[bytes]) -> Iterator[bytes]:
    """Drop lines whose WARC file is missing: a worker can die between uploading the two."""
    names = {Path(warc.name).name for warc in warcs}
    return (line for line in index_lines if CdxjEntry.parse(line).location.filename in names)
