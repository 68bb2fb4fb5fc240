"""`browsercrawl status`: show the state of a running or ended crawl."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from browsercrawl.cli.crawl_path import CrawlPath
from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.cli.job_options import get_flag_values, setting_options
from browsercrawl.util.formatting import format_duration, format_size

if TYPE_CHECKING:
    from browsercrawl.frontier.models import Counts, HostSummary

_MAX_LISTED_ITEMS = 10


@click.command("status")
@click.argument("directory", metavar="DIR", type=CrawlPath(download_all=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every host and reason.")
@setting_options("--database")
def command(directory: Path, as_json: bool, **flags: str | None) -> None:
    """Show the state and progress of a running or ended crawl."""
    from browsercrawl.crawl.control import STATE_KEY, CrawlState, is_running
    from browsercrawl.frontier.cut_patterns import format_cut_patterns
    from browsercrawl.frontier.location import get_frontier_url
    from browsercrawl.frontier.reached_limits import get_stopping_limit
    from browsercrawl.frontier.reader import FrontierReader
    from browsercrawl.settings.loading import load_settings, load_stored_settings
    from browsercrawl.storage.directory import CrawlDirectory
    from browsercrawl.util.dates import format_date

    crawl_directory = CrawlDirectory.open_existing(directory)
    overrides = (
        load_settings(values=get_flag_values(flags), from_flags=True) if get_flag_values(flags) else None
    )
    # The lock is checked before the state. Otherwise a crawl that ends in between would appear killed.
    is_active = is_running(crawl_directory, overrides)
    with FrontierReader(get_frontier_url(crawl_directory, overrides)) as frontier:
        state = frontier.get_value(STATE_KEY) or CrawlState.RUNNING
        counts, hosts, skipped = frontier.get_counts(), frontier.list_hosts(), frontier.count_skipped_urls()
        workers = frontier.list_workers() if is_active else []
        unread_sitemaps, cut_patterns = frontier.get_unread_sitemaps(), frontier.list_cut_patterns()
    limit = None
    if state == CrawlState.FINISHED and counts.queued:  # only a limit ends a crawl with URLs queued
        state, limit = (
            CrawlState.STOPPED,
            get_stopping_limit(counts, hosts, load_stored_settings(crawl_directory.job_file)),
        )
    if state in (CrawlState.RUNNING, CrawlState.PAUSED) and not is_active:
        state = "interrupted"
    last_write_time = max(
        (log.stat().st_mtime for log in crawl_directory.log_directory.glob("*")), default=None
    )
    last_active = datetime.fromtimestamp(last_write_time, UTC) if last_write_time else None

    if as_json:
        list_fields = {"hosts": [*map(asdict, hosts)], "skipped": skipped, "workers": workers}
        state_fields = {"state": state, "last_active": last_active and format_date(last_active)}
        omission_fields = {
            "limit": limit,
            "unread_sitemaps": unread_sitemaps,
            "cut_patterns": [*map(asdict, cut_patterns)],
        }
        click.echo(json.dumps(state_fields | asdict(counts) | list_fields | omission_fields))
        return
    lines = [f"{directory}: {state}" + (f" by {limit}" if limit else ""), *_format_counts(counts, is_active)]
    if last_active:
        lines.append(f"Last active: {last_active:%Y-%m-%d %H:%M:%S} UTC")
    lines += [
        *_format_hosts(hosts),
        *_format_skipped(skipped),
        *format_cut_patterns(cut_patterns, _MAX_LISTED_ITEMS),
    ]
    if unread_sitemaps:
        lines.append(f"Unread sitemaps: {len(unread_sitemaps):,}")
    if len(workers) > 1:
        lines.append(f"Workers: {len(workers):,}")
    resume = f"browsercrawl resume {shlex.quote(str(directory))}"
    if state in (CrawlState.STOPPED, "interrupted"):
        lines.append(f"Continue it with `{resume}`{' and a higher limit' if limit else ''}.")
    elif state == CrawlState.FINISHED and (counts.failed or counts.blocked):
        lines.append(f"Try the failed and blocked pages again with `{resume} --retry`.")
    elif state == CrawlState.FINISHED and unread_sitemaps:
        lines.append(f"Try the unread sitemaps again with `{resume} --retry`.")
    click.echo("\n".join(map(escape_unprintable, lines)))


def _format_counts(counts: Counts, is_running: bool) -> Iterator[str]:
    yield (
        f"Pages: {counts.complete:,} complete, {counts.partial:,} partial, "
        f"{counts.blocked:,} blocked, {counts.failed:,} failed"
    )
    active_label = "in progress" if is_running else "interrupted"
    yield f"Queue: {counts.queued:,} waiting, {counts.active:,} {active_label}"
    yield f"Downloaded: {format_size(counts.bytes)} in {format_duration(counts.seconds)}"


def _format_hosts(hosts: list[HostSummary]) -> Iterator[str]:
    yield f"Hosts: {len(hosts):,}"
    sorted_hosts = sorted(hosts, key=lambda host: (not host.paused, -host.queued, -host.pages))
    for host in sorted_hosts[:_MAX_LISTED_ITEMS]:
        details = [
            host.paused and f"paused: {host.paused}",
            host.limit and f"reached {host.limit}",
            f"Crawl-delay {host.crawl_delay:g} s" if host.crawl_delay else None,
        ]
        yield ", ".join(
            [f"  {host.name}: {host.pages:,} done", f"{host.queued:,} waiting", *filter(None, details)]
        )
    if len(hosts) > _MAX_LISTED_ITEMS:
        yield f"  and {len(hosts) - _MAX_LISTED_ITEMS:,} more"


def _format_skipped(skipped: dict[str, int]) -> Iterator[str]:
    if skipped:
        yield f"Skipped: {sum(skipped.values()):,}"
    for reason, count in list(skipped.items())[:_MAX_LISTED_ITEMS]:
        yield f"  {count:,} {reason}"
    if len(skipped) > _MAX_LISTED_ITEMS:
        yield f"  and {len(skipped) - _MAX_LISTED_ITEMS:,} more reasons"
