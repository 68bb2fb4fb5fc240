"""`browsercrawl crawl`: archive seed URLs and follow their links."""

from typing import Any

import click

from browsercrawl.cli.job_options import job_options, load_job_settings


@click.command()
@job_options()
def command(as_json: bool, **options: Any) -> None:
    """Archive the seed URLs and the pages that they link to.

    To continue a stopped crawl, run the same command again.
    """
    settings = load_job_settings(fixed_values={}, **options)
    from browsercrawl.cli.crawl_runner import run_job

    raise SystemExit(run_job(settings, as_json=as_json).exit_code)
