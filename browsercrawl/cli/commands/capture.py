"""`browsercrawl capture`: archive pages without following links."""

from typing import Any

import click

from browsercrawl.cli.job_options import job_options, load_job_settings


@click.command()
# The link flags are accepted, so that a script can pass the same options to `crawl` and `capture`.
@job_options(hidden_flags=("--scope", "--max-hops", "--include"))
def command(as_json: bool, **options: Any) -> None:
    """Archive the given pages without following links."""
    settings = load_job_settings(fixed_values={"follow_links": False}, **options)
    from browsercrawl.cli.crawl_runner import run_job

    raise SystemExit(run_job(settings, as_json=as_json).exit_code)
