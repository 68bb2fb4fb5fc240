"""`browsercrawl record`: add what a person browses to a crawl."""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.cli.job_options import get_flag_values, set_option, setting_options
from browsercrawl.errors import UsageError

if TYPE_CHECKING:
    from browsercrawl.crawl.crawler import Job
    from browsercrawl.model import PageResult
    from browsercrawl.settings.model import Settings


@click.command()
@click.argument("path", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.argument("url", required=False)
@setting_options("--ca-file", "--insecure", "--allow-private", "--proxy")
@click.option(
    "--browser", type=click.Path(path_type=Path), metavar="PATH", help="The executable of a full Chromium."
)
@set_option
def command(
    path: Path, url: str | None, browser: Path | None, assignments: tuple[str, ...], **flags: Any
) -> None:
    """Browse in a Chromium window, and record it into a crawl or a new directory.

    It starts at URL, or else at the crawl's first seed, and ends when the window is closed or with Ctrl-C.
    """
    import asyncio

    from browsercrawl.browser.launch import find_chromium, has_display
    from browsercrawl.crawl.crawler import Job
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.wacz.package import get_outdated_wacz_warnings

    start_url = url and load_settings(values={"seeds": [url]}, from_flags=True).seeds[0].url
    settings = _load_job_settings(path, start_url, browser, assignments, get_flag_values(flags))
    if not has_display():
        raise UsageError("There is no display to open a window on. Run `browsercrawl record` on a desktop.")
    find_chromium(settings.browser, headed=True)  # fails before anything is written
    job = Job(settings)
    asyncio.run(_record_until_stopped(job, start_url or settings.seeds[0].url))
    for message in (f"The recording is in {path}.", *get_outdated_wacz_warnings(job.directory)):
        click.echo(escape_unprintable(message))


def _load_job_settings(
    path: Path, url: str | None, browser: Path | None, assignments: tuple[str, ...], flags: dict[str, Any]
) -> Settings:
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.storage.directory import CrawlDirectory
    from browsercrawl.verify.replay_settings import load_patch_settings

    values = flags | {"render": "always"}
    if CrawlDirectory(path).job_file.exists():
        return load_patch_settings(CrawlDirectory.open_existing(path), browser, assignments, values)
    if not url:
        raise UsageError(f"{path} is not a crawl directory. To start a new one, give a URL after it.")
    values |= {"out": path, "seeds": [url], "follow_links": False} | ({"browser": browser} if browser else {})
    return load_settings(environ=os.environ, assignments=assignments, values=values, from_flags=True)


async def _record_until_stopped(job: Job, url: str) -> None:
    import asyncio

    from browsercrawl.verify.manual_recording import record_browsing

    def print_page(page: PageResult) -> None:
        click.echo(escape_unprintable(f"{page.outcome:8} {page.url}  {page.reason}".rstrip()), err=True)

    stop_requested = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_requested.set)
    click.echo("Recording. To finish, close the window or press Ctrl-C.", err=True)
    await record_browsing(job, url, stop_requested, print_page)
