"""`browsercrawl control`: pause, stop or reconfigure a running crawl."""

from typing import Any, BinaryIO

import click

from browsercrawl.cli.crawl_path import resolve_crawl_location
from browsercrawl.cli.job_options import (
    get_flag_values,
    read_seed_files,
    seeds_option,
    set_option,
    setting_options,
)

_CONFIRMATIONS = {
    "pause": "The crawl will pause when the pages in progress finish.",
    "continue": "The crawl continues.",
    "stop": "The crawl will stop when the pages in progress finish. `browsercrawl resume` continues it.",
}


@click.command()
@click.argument("directory", metavar="DIR")
@click.argument("action", type=click.Choice(list(_CONFIRMATIONS), case_sensitive=False), required=False)
@click.option("--seed", "seed_urls", multiple=True, metavar="URL", help="Add a seed. Repeatable.")
@seeds_option
@setting_options("--exclude", "--delay", "--per-host", "--workers", "--max-pages", "--database")
@set_option
def command(
    directory: str,
    action: str | None,
    database: str | None,
    seed_urls: tuple[str, ...],
    seed_files: tuple[BinaryIO, ...],
    assignments: tuple[str, ...],
    **flags: Any,
) -> None:
    """Pause, continue or stop a crawl, or change it while it runs.

    Seeds and exclusions are appended to the existing ones, and queued URLs that match a new exclusion are
    removed. --set also accepts pace.* and limits.*. Changes are saved in job.yaml.
    """
    from browsercrawl.crawl.control import ControlCommand, change_job, send_command
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.storage.directory import CrawlDirectory

    path, s3_sync = resolve_crawl_location(directory)
    crawl_directory = CrawlDirectory.open_existing(path)
    values = get_flag_values(flags | {"seeds": (*seed_urls, *read_seed_files(seed_files))})
    if not (action or values or assignments):
        raise click.UsageError("Give an action (pause, continue or stop), or an option to change.")
    if values or assignments:
        change_job(crawl_directory, load_settings(assignments=assignments, values=values, from_flags=True))
        if s3_sync:
            s3_sync.upload_files(crawl_directory.job_file)
        click.echo(f"Changed {directory.rstrip('/')}/{crawl_directory.job_file.name}")
    if action:
        send_command(
            crawl_directory,
            ControlCommand(action),
            load_settings(values={"database": database}, from_flags=True),
        )
        click.echo(_CONFIRMATIONS[action])
