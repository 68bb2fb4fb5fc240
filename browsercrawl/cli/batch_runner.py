"""Runs a batch from the command line: reads its plan, and prints its progress and summary."""

import asyncio
import os
import sys
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any

import click

from browsercrawl.batch.job import BatchJob
from browsercrawl.batch.job_list import read_job_list
from browsercrawl.batch.plan import BatchPlan, make_plan
from browsercrawl.batch.results import JobResult, JobStatus
from browsercrawl.batch.runner import BatchObserver, BatchRunner
from browsercrawl.batch.shards import choose_shard
from browsercrawl.cli.batch_summary import BatchSummary
from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.cli.job_options import get_flag_values
from browsercrawl.cli.progress import ProgressReporter, open_progress
from browsercrawl.cli.signals import stop_on_signals
from browsercrawl.model import Outcome
from browsercrawl.settings.files import read_file
from browsercrawl.settings.layer import SettingsLayer
from browsercrawl.settings.loading import collect_layers
from browsercrawl.storage.output_directory import create_output_directory


def read_plan(
    path: Path,
    shard: str | None,
    shard_count: int | None,
    *,
    capture: bool,
    job: Path | None,
    profile: str | None,
    assignments: tuple[str, ...],
    **flags: Any,
) -> BatchPlan:
    def get_common_layers(row_profile: str | None) -> list[SettingsLayer]:
        return collect_layers(
            profile=row_profile or profile,
            job=job,
            job_overrides=job_list.defaults,
            environ=os.environ,
            assignments=assignments,
            values=get_flag_values(flags) | ({"follow_links": False} if capture else {}),
            from_flags=True,
        )

    selected_shard = choose_shard(shard, shard_count, os.environ)
    is_piped = path == Path("-")
    data = sys.stdin.buffer.read() if is_piped else read_file(path, "list of jobs")
    job_list = read_job_list(data, Path("stdin") if is_piped else path)
    return make_plan(job_list, get_common_layers, selected_shard, os.environ)


def print_plan(plan: BatchPlan) -> None:
    for warning in [*plan.warnings, *(f"Skipped {message}" for message in plan.skipped_rows)]:
        click.echo(escape_unprintable(warning), err=True)
    click.echo(
        "".join(f"{escape_unprintable(str(task.directory))}\t{task.url}\n" for task in plan.jobs), nl=False
    )


def run_batch(
    plan: BatchPlan, concurrency: int | None, retry: Collection[Outcome], output_format: str | None
) -> int:
    """Returns the exit status."""
    with open_progress(plan.common_settings, live=False) as progress:
        create_output_directory(plan.output_directory)
        for warning in plan.warnings:
            progress.print_message(escape_unprintable(warning), "warning")
        progress.warn_about_settings([task.settings for task in plan.jobs])
        batch = BatchRunner(plan, retry, _BatchProgressObserver(progress))
        asyncio.run(_run_until_signal(batch, concurrency, progress))
        summary = BatchSummary(plan.jobs, batch.results, batch.shutdown.reason, plan.skipped_rows)
        formatters = {"json": summary.format_json, "csv": summary.format_csv, "text": summary.format_table}
        click.echo(formatters[output_format or plan.common_settings.log_format](), nl=False)
        files = summary.write_files(plan.output_directory, plan.shard)
        progress.print_message(escape_unprintable(f"The summary is in {' and '.join(map(str, files))}."))
        if not all(result.is_finished for result in batch.results.values()):
            progress.print_message("Run the same command again to continue the unfinished jobs.")
    return summary.exit_code


async def _run_until_signal(batch: BatchRunner, concurrency: int | None, progress: ProgressReporter) -> None:
    stop_on_signals(batch.shutdown, progress)
    await batch.run(concurrency)


class _BatchProgressObserver(BatchObserver):
    def __init__(self, progress: ProgressReporter) -> None:
        self._progress = progress
        self._job_numbers = count(1)

    def on_batch_start(self, unfinished_count: int, total_count: int) -> None:
        self._job_count = unfinished_count
        if self._progress.is_verbose:
            self._progress.print_message(f"jobs to run: {unfinished_count:,} of {total_count:,}", "info")

    def on_job_start(self, task: BatchJob) -> None:
        if self._progress.is_verbose and not task.is_single_page:
            self._progress.print_message(
                f"crawling {task.url} into {escape_unprintable(str(task.directory))}", "info", url=task.url
            )

    def on_job_end(self, task: BatchJob, result: JobResult) -> None:
        line = f"{next(self._job_numbers):,}/{self._job_count:,} {task.url}  {result.reason}".rstrip()
        is_complete = result.job_status is JobStatus.COMPLETE
        if self._progress.is_verbose or not is_complete:
            fields = {"job": task.directory.name, "url": task.url, "outcome": result.job_status}
            self._progress.print_message(escape_unprintable(line), result.job_status, **fields)
