"""`browsercrawl batch`: run independent jobs from one list."""

from pathlib import Path
from typing import Any

import click

from browsercrawl.cli.job_options import get_retry_outcomes, set_option, setting_options


@click.command()
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path, allow_dash=True))
@click.option("--out", metavar="DIR", help="Parent of the jobs' directories. Default: crawls/LIST-NAME.")
@click.option("--capture", is_flag=True, help="Do not follow links, unless a row sets follow_links.")
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Concurrent jobs. Default: based on CPUs and memory.",
)
@click.option("--shard", metavar="INDEX[/COUNT]", help="Run only this shard of the list. INDEX starts at 0.")
@click.option(
    "--shards",
    type=click.IntRange(min=1),
    metavar="COUNT",
    help="The number of shards. The index may then come from JOB_COMPLETION_INDEX.",
)
@click.option("--retry", is_flag=True, help="Also retry the failed and blocked pages of finished jobs.")
@click.option("--retry-partial", is_flag=True, help="Also retry partial pages.")
@click.option("--check", is_flag=True, help="Validate the list and print each job's directory, then exit.")
@click.option("--job", type=click.Path(path_type=Path), metavar="FILE", help="A job file for all rows.")
@click.option("--profile", metavar="NAME", help="The profile for rows that do not set one.")
@set_option
@setting_options(
    *("--scope", "--max-hops", "--max-pages", "--include", "--exclude", "--robots", "--contact", "--email"),
    *("--delay", "--per-host", "--workers", "--processes", "--screenshot", "--pdf", "--wacz", "--render"),
    *("--ca-file", "--insecure", "--allow-private", "--proxy", "--browser", "--log-level", "--log-format"),
)
@click.option("--json", "output_format", flag_value="json", help="Print the summary as JSON.")
@click.option("--csv", "output_format", flag_value="csv", help="Print the summary as CSV.")
def command(
    path: Path,
    jobs: int | None,
    shard: str | None,
    shards: int | None,
    retry: bool,
    retry_partial: bool,
    check: bool,
    output_format: str | None,
    **common: Any,
) -> None:
    """Run one job per row of a CSV or YAML list, in separate directories.

    A row has a URL, and optionally a `name` and any settings, which override the options given here.
    Running the command again continues the unfinished jobs. Use - as FILE for standard input.
    """
    from browsercrawl.cli.batch_runner import print_plan, read_plan, run_batch

    plan = read_plan(path, shard, shards, **common)
    if check:
        print_plan(plan)
        return
    outcomes = get_retry_outcomes(retry, retry_partial)
    raise SystemExit(run_batch(plan, jobs, outcomes, output_format))
