"""Output to S3: a worker writes to a local spool directory, and uploads each WARC file once it is closed.

A page is durable once every WARC file that existed when it finished has been uploaded. Until `mark_uploaded`
records that, the frontier requeues the page if its worker dies.
"""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from copy import copy
from datetime import UTC, datetime
from itertools import filterfalse
from pathlib import Path
from secrets import token_hex
from time import monotonic
from typing import NoReturn

from browsercrawl.archive.index import get_journal_path
from browsercrawl.archive.pages import parse_pages
from browsercrawl.archive.repair import repair_crawl
from browsercrawl.archive.secret_filter import get_fingerprint_path
from browsercrawl.archive.writer import ArchiveWriter, SharedOutput
from browsercrawl.crawl.cluster.s3_sync import INDEX_PARTS, LOG_PARTS, S3Sync
from browsercrawl.crawl.config import WorkerConfig
from browsercrawl.crawl.output import LocalOutput
from browsercrawl.errors import UsageError
from browsercrawl.frontier.client import AsyncFrontier
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock, is_locked
from browsercrawl.storage.files import read_complete_lines, wrap_write_errors
from browsercrawl.storage.output_directory import create_output_directory
from browsercrawl.storage.s3 import S3Bucket, UploadedWarc
from browsercrawl.warc.records import OPEN_SUFFIX, WarcSource

_SPOOL_DIRECTORY = "spool"
_DEFAULT_WARC_SECONDS = 300  # for `warc.max_seconds`; bounds the work lost with a disk
_UPLOAD_INTERVAL = 0.5
_DOWNLOAD_INTERVAL = 5.0


class S3Output(LocalOutput):
    def __init__(self, directory: CrawlDirectory, crawl_directory: CrawlDirectory, bucket: S3Bucket) -> None:
        super().__init__(directory, SharedOutput(crawl_directory, self._get_warc_source))
        self._bucket, self._s3_sync = bucket, S3Sync(bucket, crawl_directory)
        self._rotated_directory = directory.path / "sealed"
        self._executor = ThreadPoolExecutor(1, "spool")  # serializes uploads, including the final one

    def adjust_settings(self, settings: Settings) -> Settings:
        warc = settings.warc.model_copy(
            update={"max_seconds": settings.warc.max_seconds or _DEFAULT_WARC_SECONDS}
        )
        return settings.model_copy(update={"warc": warc})

    def _get_warc_source(self, path: Path) -> WarcSource:
        is_spooled = path.parent == self.directory.warc_directory
        return (
            UploadedWarc(path, path.name, bucket=self._bucket) if is_spooled else WarcSource.from_path(path)
        )

    async def run_sync_loop(self, archive: ArchiveWriter, frontier: AsyncFrontier) -> NoReturn:
        page_counts: dict[frozenset[Path], int] = {}  # journals -> pages that need only their WARC files
        next_download_time = 0.0
        while True:
            if monotonic() > next_download_time:
                await self._run_in_executor(self._s3_sync.refresh_job)
                await archive.load_dedup_entries(self._s3_sync.iter_new_index_lines())
                next_download_time = monotonic() + _DOWNLOAD_INTERVAL
            page_count = await frontier.get_finished_count()
            page_counts[self._list_journals()] = page_count
            if any(self.directory.warc_directory.glob("*.warc.gz")):
                self._rotate_logs()
                await self._run_in_executor(self._upload_closed_files)
                remaining_journals = self._list_journals()
                if uploaded_counts := [
                    page_counts.pop(journals)
                    for journals in list(page_counts)
                    if not journals & remaining_journals
                ]:
                    await frontier.mark_uploaded(self.directory.path.name, max(uploaded_counts))
            await asyncio.sleep(_UPLOAD_INTERVAL)

    def _list_journals(self) -> frozenset[Path]:
        """Journals identify the WARC files, which a listing could miss during their rename."""
        return frozenset(self.directory.journal_directory.glob("*.cdxj"))

    def _rotate_logs(self) -> None:
        """Move the append-only files aside for upload. Runs on the event loop, like their appends."""
        prefix = f"{datetime.now(UTC):%Y%m%d%H%M%S%f}-{token_hex(4)}"
        appended_files = [self.directory.pages_file, get_fingerprint_path(self.directory)]
        with wrap_write_errors(self._rotated_directory):
            self._rotated_directory.mkdir(exist_ok=True)
            for path in [*self.directory.log_directory.glob("*"), *filter(Path.exists, appended_files)]:
                path.rename(self._rotated_directory / f"{prefix}-{path.name}")

    def _upload_closed_files(self) -> None:
        """Local files are deleted only after all uploads have succeeded."""
        directory = self.directory
        with wrap_write_errors(directory.path):
            warcs = sorted(directory.warc_directory.glob("*.warc.gz"))
            journals = (get_journal_path(directory, warc.name) for warc in warcs)
            indexes = {path: INDEX_PARTS + path.name for path in journals if path.exists()}
            if directory.index_file.exists():  # `repair_crawl` has merged the journals
                indexes[directory.index_file] = f"{INDEX_PARTS}{token_hex(8)}.cdxj"
            rotated_files = list(self._rotated_directory.glob("*"))
            page_logs = [path for path in rotated_files if path.name.endswith(directory.pages_file.name)]
            other_files = {path: LOG_PARTS + path.name for path in rotated_files if path not in page_logs}
            other_files |= {directory.path / name: name for name in _iter_artifact_paths(page_logs)}
            other_files = {path: name for path, name in other_files.items() if path.exists()}

            # Indexes first, so that the bucket never holds an unindexed WARC file.
            self._bucket.upload_files((indexes | other_files).items())
            self._bucket.upload_files((warc, f"warc/{warc.name}") for warc in warcs)
            self._s3_sync.known_parts.update(indexes.values())
            for path in [*indexes, *warcs, *other_files, *page_logs]:
                path.unlink()

    async def flush(self, frontier: AsyncFrontier) -> None:
        """Upload the remaining files and delete the spool. Call it after the last write."""
        self._rotate_logs()
        await self._run_in_executor(self._repair_warcs)
        await self._run_in_executor(self._upload_closed_files)
        await frontier.mark_uploaded(self.directory.path.name)
        await self._run_in_executor(lambda: shutil.rmtree(self.directory.path))

    def _repair_warcs(self) -> None:
        directory = self.directory
        is_valid = (
            path.suffix != OPEN_SUFFIX and get_journal_path(directory, path.name).exists()
            for path in directory.list_warc_files()
        )
        if not all(is_valid):
            repair_crawl(directory)

    async def _run_in_executor(self, function: Callable[[], None]) -> None:
        await asyncio.wrap_future(self._executor.submit(function))


def _iter_artifact_paths(page_logs: list[Path]) -> Iterator[str]:
    for path in page_logs:
        for page in parse_pages(read_complete_lines(path)):
            yield from filter(None, (page.screenshot, page.thumbnail, page.pdf, page.text, page.dom))


@asynccontextmanager
async def open_s3_output(config: WorkerConfig, frontier: AsyncFrontier) -> AsyncIterator[LocalOutput]:
    bucket = await _open_bucket(config, frontier)
    directory = CrawlDirectory(config.directory.path / _SPOOL_DIRECTORY / config.worker_id)
    create_output_directory(directory.path)
    with acquire_directory_lock(directory):
        output = S3Output(directory, config.directory, bucket)
        try:
            yield output
        finally:
            await output.flush(frontier)


async def _open_bucket(config: WorkerConfig, frontier: AsyncFrontier) -> S3Bucket:
    return await asyncio.to_thread(S3Bucket, str(config.settings.bucket), copy(frontier.retry_policy))


async def upload_orphaned_files(config: WorkerConfig, frontier: AsyncFrontier) -> None:
    """Upload the spool directories that dead workers left on this disk."""
    spools = [
        CrawlDirectory(warcs.parent) for warcs in (config.directory.path / _SPOOL_DIRECTORY).glob("*/warc")
    ]
    for directory in filterfalse(is_locked, spools):
        with suppress(UsageError), acquire_directory_lock(directory):  # another worker may lock it first
            await S3Output(directory, config.directory, await _open_bucket(config, frontier)).flush(frontier)
            await frontier.unregister_workers(directory.path.name)
