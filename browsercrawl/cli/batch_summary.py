"""Formats the status of a batch's jobs as a table, JSON or CSV."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from browsercrawl.batch.job import BatchJob
from browsercrawl.batch.plan import SUMMARY_STEM
from browsercrawl.batch.results import CACHE_SUFFIX, JobResult, JobStatus, encode_result_cache
from browsercrawl.batch.shards import Shard
from browsercrawl.cli.escaping import escape_unprintable, write_csv
from browsercrawl.crawl.summary import EXIT_PAGES_MISSED
from browsercrawl.errors import BrowsercrawlError, StorageError
from browsercrawl.storage.files import atomic_write, wrap_write_errors
from browsercrawl.util.formatting import format_count

_MAX_REASON_LENGTH = 300


class SummaryRow(NamedTuple):
    name: str
    url: str
    outcome: JobStatus
    reason: str
    title: str
    pages: int
    complete: int
    partial: int
    blocked: int
    failed: int
    bytes: int
    seconds: float
    folder: str  # a documented column name
    status: int | None


class BatchSummary:
    def __init__(
        self,
        tasks: list[BatchJob],
        results: dict[Path, JobResult],
        stop_reason: str | None,
        skipped_rows: list[str],
    ) -> None:
        self._skipped_rows = skipped_rows
        self.rows = [_build_row(task, results[task.directory]) for task in tasks]
        self.stop_reason, self._results = stop_reason, results
        self._status_counts = Counter(row.outcome for row in self.rows)
        self._is_private = any(task.settings.logged_in for task in tasks)  # titles may be from behind a login

    @property
    def exit_code(self) -> int:
        status_counts = self._status_counts
        if status_counts[JobStatus.STOPPED] or (self.stop_reason and status_counts[JobStatus.WAITING]):
            return StorageError.exit_code
        if status_counts[JobStatus.COMPLETE] == len(self.rows):
            return EXIT_PAGES_MISSED if self._skipped_rows else 0
        return (
            EXIT_PAGES_MISSED
            if status_counts[JobStatus.COMPLETE] or status_counts[JobStatus.PARTIAL]
            else BrowsercrawlError.exit_code
        )

    def format_json(self) -> str:
        counts = {status: self._status_counts[status] for status in JobStatus}
        jobs = [row._asdict() for row in self.rows]
        totals = {"exit_code": self.exit_code, "stopped": self.stop_reason, "counts": counts}
        return json.dumps(totals | {"jobs": jobs, "skipped_rows": self._skipped_rows}) + "\n"

    def format_csv(self) -> str:
        text = io.StringIO()
        write_csv(text, SummaryRow._fields, self.rows)
        return text.getvalue()

    def format_table(self) -> str:
        return "".join(f"{escape_unprintable(line).rstrip()}\n" for line in self._format_table_rows())

    def _format_table_rows(self) -> Iterator[str]:
        width = max([3, *(len(row.name) for row in self.rows)])
        yield f"{'JOB':{width}}  OUTCOME   STATUS {'PAGES':>7} {'MB':>9}  REASON"
        for row in self.rows:
            numbers = f"{row.status or '':>6} {row.pages:>7,} {row.bytes / 1e6:>9,.1f}"
            yield f"{row.name:{width}}  {row.outcome:9} {numbers}  {row.reason[:_MAX_REASON_LENGTH]}"
        totals = [
            f"{self._status_counts[status]:,} {status}" for status in JobStatus if self._status_counts[status]
        ]
        yield f"{format_count(len(self.rows), 'job')}: {', '.join(totals) or 'none'}"
        yield from (f"Skipped {message}" for message in self._skipped_rows)

    def write_files(self, output_directory: Path, shard: Shard) -> list[Path]:
        """Write the JSON and CSV summaries. Names include the shard, so shards can share a directory."""
        stem = SUMMARY_STEM if shard.total == 1 else f"{SUMMARY_STEM}-{shard.number}-of-{shard.total}"
        # Excel needs the byte order mark to detect UTF-8.
        files = {
            output_directory / f"{stem}.json": self.format_json().encode(),
            output_directory / f"{stem}.csv": self.format_csv().encode("utf-8-sig"),
        }
        cache = {output_directory / f".{stem}{CACHE_SUFFIX}": encode_result_cache(self._results.values())}
        for path, content in (files | cache).items():
            with wrap_write_errors(path), atomic_write(path, private=self._is_private) as file:
                file.write(content)
        return list(files)


def _build_row(task: BatchJob, result: JobResult) -> SummaryRow:
    counts = result.counts
    page_counts = (counts.pages, counts.complete, counts.partial, counts.blocked, counts.failed)
    job_fields = (task.directory.name, task.url, result.job_status, result.reason, result.title)
    return SummaryRow(
        *job_fields,
        *page_counts,
        counts.bytes,
        round(counts.seconds, 2),
        str(task.directory),
        result.http_status,
    )
