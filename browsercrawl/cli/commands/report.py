"""`browsercrawl report`: write a crawl's HTML report."""

from pathlib import Path

import click

from browsercrawl.cli.crawl_path import CrawlPath


@click.command("report")
@click.argument("path", metavar="DIR", type=CrawlPath())
def command(path: Path) -> None:
    """Write a crawl's HTML report, and print its path.

    The report is one file that needs no network. The crawl may be running.
    """
    from browsercrawl.report.html_report import write_report
    from browsercrawl.storage.directory import CrawlDirectory

    click.echo(write_report(CrawlDirectory.open_existing(path)))
