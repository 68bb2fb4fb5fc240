"""`browsercrawl resume`: continue a stopped or killed crawl."""

import os
from typing import Any

import click

from browsercrawl.cli.crawl_path import resolve_crawl_location
from browsercrawl.cli.job_options import (
    get_flag_values,
    get_retry_outcomes,
    json_option,
    set_option,
    setting_options,
)


@click.command()
@click.argument("directory", metavar="DIR")
@click.option(
    "--retry",
    is_flag=True,
    help="Also retry failed, blocked, HTTP 401 and retryable pages, and unread sitemaps.",
)
@click.option("--retry-partial", is_flag=True, help="Also retry partial pages.")
@set_option
@setting_options(
    *("--max-pages", "--robots", "--contact", "--delay", "--per-host", "--workers", "--wacz", "--ca-file"),
    *("--insecure", "--allow-private", "--proxy", "--browser", "--log-level"),
    *("--log-format", "--database", "--processes"),
)
@json_option
def command(
    directory: str,
    retry: bool,
    retry_partial: bool,
    assignments: tuple[str, ...],
    as_json: bool,
    **flags: Any,
) -> None:
    """Continue a crawl that was stopped or killed.

    It repairs files that a crash left incomplete, and repeats only the pages that were in progress.
    Settings given here are saved in the crawl's job.yaml.
    """
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.storage.directory import CrawlDirectory

    crawl_directory = CrawlDirectory.open_existing(resolve_crawl_location(directory)[0])
    values = get_flag_values(flags) | {"out": directory}
    settings = load_settings(
        job=crawl_directory.job_file,
        environ=os.environ,
        assignments=assignments,
        values=values,
        from_flags=True,
    )
    outcomes = get_retry_outcomes(retry, retry_partial)
    from browsercrawl.cli.crawl_runner import run_job

    raise SystemExit(run_job(settings, as_json=as_json, is_resumed=True, retry=outcomes).exit_code)
