"""`browsercrawl demo`: crawl a bundled site as a self-test."""

import os
from datetime import UTC, datetime
from pathlib import Path

import click

from browsercrawl.errors import BrowsercrawlError

# Other BROWSERCRAWL_* variables are ignored, because they could make the demo's checks fail.
_BROWSER_VARIABLES = ("BROWSERCRAWL_BROWSER", "BROWSERCRAWL_PAGE__SANDBOX")


@click.command()
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The output directory.")
def command(out: Path | None) -> None:
    """Crawl a small bundled site and check its archive.

    The site is client-rendered and served on this machine, so no network is needed.
    """
    from browsercrawl.cli.crawl_runner import run_job
    from browsercrawl.cli.verify_runner import run_verify
    from browsercrawl.demo.checks import check_archive
    from browsercrawl.demo.server import serve_site
    from browsercrawl.settings.loading import load_settings
    from browsercrawl.storage.directory import CrawlDirectory

    directory = CrawlDirectory(out or Path("crawls", f"demo-{datetime.now(UTC):%Y%m%d%H%M%S}"))
    environ = {name: os.environ[name] for name in _BROWSER_VARIABLES if name in os.environ}
    with serve_site() as origin:
        job = {"seeds": [origin], "contact": origin, "out": directory.path}
        summary = run_job(load_settings(environ=environ, values=job))
    if summary.stopped:
        raise SystemExit(summary.exit_code)

    checks = check_archive(directory, origin)
    for description, failures in checks:
        click.echo(
            f"FAILED  {description}, except {', '.join(failures)}" if failures else f"ok      {description}"
        )
    if any(check.failures for check in checks):
        raise BrowsercrawlError(
            f"The demo's archive is incomplete. See the logs in {directory.log_directory}."
        )
    verification = run_verify(directory.path)
    click.echo(f"The archive is in {directory.path.resolve()}")
    raise SystemExit(verification.exit_code)
