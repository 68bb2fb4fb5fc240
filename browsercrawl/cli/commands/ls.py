"""`browsercrawl ls`: list an archive's captures."""

import json
import sys
from pathlib import Path

import click

from browsercrawl.cli.crawl_path import CrawlPath
from browsercrawl.cli.escaping import escape_unprintable, write_csv


@click.command("ls")
@click.argument("path", metavar="DIR|WARC|WACZ", type=CrawlPath())
@click.option("--url", metavar="RE", help="Only URLs that match this regular expression.")
@click.option(
    "--type", "types", multiple=True, help="Only this media type, or part of one: text/html, image."
)
@click.option("--status", "statuses", multiple=True, help="Only this status, or status class: 404, 5xx.")
@click.option("--from", "--since", "start_date", metavar="DATE", help="Only captures of this date or later.")
@click.option("--to", "--until", "end_date", metavar="DATE", help="Only captures of this date or earlier.")
@click.option(
    "--all", "with_urns", is_flag=True, help="Also screenshots, rendered text and other urn: records."
)
@click.option("--json", "output_format", flag_value="json", help="Print JSON Lines.")
@click.option("--csv", "output_format", flag_value="csv", help="Print CSV.")
def command(
    path: Path,
    url: str | None,
    types: tuple[str, ...],
    statuses: tuple[str, ...],
    start_date: str | None,
    end_date: str | None,
    with_urns: bool,
    output_format: str | None,
) -> None:
    """List the captures in an archive.

    Dates are UTC in ISO 8601 format, at any precision: 2026-05, 2026-05-17T14:30.
    """
    from browsercrawl.archive.query import CaptureFilter, CaptureRow, list_captures
    from browsercrawl.archive.reader import Archive

    rows = list_captures(
        Archive(path), CaptureFilter(url, types, statuses, start_date, end_date, include_urns=with_urns)
    )
    if output_format == "json":
        sys.stdout.writelines(json.dumps(row._asdict()) + "\n" for row in rows)
    elif output_format == "csv":
        write_csv(sys.stdout, CaptureRow._fields, rows)
    else:
        click.echo(f"{'DATE':20} STATUS {'TYPE':24} {'STORED':>11}  URL")
        for row in rows:
            method = "" if row.method == "GET" else f"{row.method} "
            labels = " (revisit)" * row.revisit + " (truncated)" * row.truncated
            columns = f"{row.date[:19]}Z {row.status or '-':>6} {row.type:24.24} {row.length:>11,}"
            sys.stdout.write(escape_unprintable(f"{columns}  {method}{row.url}{labels}") + "\n")
