"""Runs a crawl from the command line, with progress output, signal handling and a final summary."""

import asyncio
import json
import os
from collections.abc import Collection
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING

import click

from browsercrawl.browser.process_group import prestart_driver
from browsercrawl.cli.crawl_summary import format_crawl_summary
from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.cli.progress import open_progress
from browsercrawl.cli.signals import stop_on_signals
from browsercrawl.crawl.config import needs_browser
from browsercrawl.crawl.summary import CrawlSummary
from browsercrawl.model import Outcome
from browsercrawl.settings.model import Settings

if TYPE_CHECKING:
    from browsercrawl.verify.verifier import VerifyObserver


def run_job(
    settings: Settings, *, as_json: bool = False, is_resumed: bool = False, retry: Collection[Outcome] = ()
) -> CrawlSummary:
    as_json = as_json or settings.log_format == "json"
    if settings.logged_in:
        os.umask(0o077)
    with ExitStack() as stack:
        output = _JobOutput(settings, stack, as_json)
        summary = asyncio.run(_run_until_signal(settings, output, is_resumed, retry))
    output.print_result(summary)
    return summary


class _JobOutput:
    """Prints a job's progress and summary. With verification, the crawl's summary is printed before it."""

    def __init__(self, settings: Settings, stack: ExitStack, as_json: bool) -> None:
        self._settings, self._stack, self._as_json = settings, stack, as_json
        self._printed_message_count: int | None = None
        self.progress = stack.enter_context(open_progress(settings))

    def start_verification(self, summary: CrawlSummary) -> VerifyObserver:
        from browsercrawl.cli.verify_runner import VerifyProgressObserver

        self._stack.close()  # removes the progress bar
        if not self._as_json:
            self._print_summary(summary)
        return VerifyProgressObserver(self._stack.enter_context(open_progress(self._settings, live=False)))

    def print_result(self, summary: CrawlSummary) -> None:
        if self._as_json:
            click.echo(json.dumps(summary.as_json(), default=str))
        elif self._printed_message_count is None:
            self._print_summary(summary)
        else:
            from browsercrawl.cli.verify_runner import print_verification

            if summary.verification:
                print_verification(summary.verification, summary.folder)
            else:
                click.echo(escape_unprintable(f"Stopped early: {summary.stopped}."))
            for message in summary.remarks[self._printed_message_count :]:
                click.echo(escape_unprintable(message))

    def _print_summary(self, summary: CrawlSummary) -> None:
        lines = format_crawl_summary(summary, will_verify=self._settings.verify)
        click.echo("\n".join(map(escape_unprintable, lines)), err=not summary.captured)
        self._printed_message_count = len(summary.remarks)


async def _run_until_signal(
    settings: Settings, output: _JobOutput, is_resumed: bool, retry: Collection[Outcome]
) -> CrawlSummary:
    async with prestart_driver() if needs_browser(settings) else nullcontext():
        from browsercrawl.crawl.crawler import Job  # imported while the Playwright driver starts
        from browsercrawl.verify.job_runner import execute_job

        job = Job(settings, output.progress)
        output.progress.warn_about_settings([settings])
        stop_on_signals(job.shutdown, output.progress)
        return await execute_job(
            job, is_resumed=is_resumed, retry=retry, on_verify_start=output.start_verification
        )
