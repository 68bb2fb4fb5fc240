"""`browsercrawl prune`: remove captures by age or by URL."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.errors import UsageError
from browsercrawl.util.formatting import format_count, format_size

if TYPE_CHECKING:
    from browsercrawl.curate.prune import PrunePlan


@click.command("prune")
@click.argument("path", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--match", "--url", "patterns", metavar="RE", multiple=True, help="Captures whose URL matches.")
@click.option("--older-than", metavar="AGE", help="Captures older than this: 90d, 12w.")
@click.option("--before", metavar="DATE", help="Captures made before this date.")
@click.option("--yes", "-y", is_flag=True, help="Remove the captures permanently. Default: dry run.")
@click.option(
    "--ignore-missing", is_flag=True, help="Continue even if a later crawl that depends on DIR is missing."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    path: Path,
    patterns: tuple[str, ...],
    older_than: str | None,
    before: str | None,
    yes: bool,
    ignore_missing: bool,
    as_json: bool,
) -> None:
    """Remove captures by age or URL from every file of a crawl directory.

    Without --yes, it only lists what would be removed. With both a pattern and an age, a capture must match
    both. If it is interrupted, run it again.
    """
    from browsercrawl.curate.prune import plan_prune, prune_crawl
    from browsercrawl.curate.selection import PruneSelection
    from browsercrawl.storage.directory import CrawlDirectory, get_related_crawls

    selection = PruneSelection(patterns, _parse_cutoff(older_than, before))
    directory = CrawlDirectory.open_existing(path)
    result = (prune_crawl if yes else plan_prune)(directory, selection, ignore_missing=ignore_missing)
    if as_json:
        click.echo(json.dumps({"removed": yes} | _serialize_plan(result)))
        return
    for url in result.removal.urls:
        click.echo(escape_unprintable(url))
    messages = _format_messages(result, is_applied=yes)
    if patterns:
        related_crawls = get_related_crawls(directory, "earlier") + get_related_crawls(directory, "later")
        messages += [
            f"{crawl.path} is in the same series, and keeps its own captures. Prune it separately."
            for crawl in related_crawls
        ]
    click.echo("\n".join(map(escape_unprintable, messages)), err=True)


def _parse_cutoff(older_than: str | None, before: str | None) -> datetime | None:
    from browsercrawl.settings.quantities import parse_duration
    from browsercrawl.util.dates import parse_period

    if older_than is None:
        return None if before is None else parse_period(before).start
    if before is not None:
        raise UsageError("Give --older-than or --before, not both.")
    # A bare number (seconds) and `m` (minutes) are rejected: a user who means days or months would lose data.
    age = older_than.strip().lower()
    try:
        seconds = None if not age[-1:].isalpha() or age.endswith("m") else parse_duration(age)
    except ValueError:
        seconds = None
    if not isinstance(seconds, float | int):
        raise UsageError(f"{older_than!r} is not an age. Use days, weeks or hours: 90d, 12w, 36h.")
    return datetime.now(UTC) - timedelta(seconds=seconds)


def _serialize_plan(result: PrunePlan) -> dict[str, object]:
    return {
        "pages": result.page_count,
        "records": result.removal.record_count,
        "bytes": result.removal.byte_count,
        "urls": list(result.removal.urls),
        "files": list(map(str, result.files)),
        "carried_forward": {str(crawl.path): count for crawl, count in result.dependent_counts.items()},
    }


def _format_messages(result: PrunePlan, *, is_applied: bool) -> list[str]:
    removal = result.removal
    if not removal.record_count and not result.page_count:
        return ["No capture matches."]
    messages = [
        f"{'Removed' if is_applied else 'Would remove'} {format_count(result.page_count, 'page')}, "
        f"{format_count(removal.record_count, 'record')} ({format_size(removal.byte_count)}) and "
        f"{format_count(len(result.files), 'file')}, with the reports and any WACZ."
    ]
    for wacz_path in result.signed_packages:
        advice = (
            "Sign a new one with `export --key`."
            if is_applied
            else "To keep it, move it out of the directory."
        )
        messages.append(f"That includes the signed {wacz_path}. {advice}")
    for crawl, count in result.dependent_counts.items():
        verb = "Copied" if is_applied else "Would copy"
        messages.append(f"{verb} the original records of {format_count(count, 'revisit')} to {crawl.path}.")
    return messages if is_applied else [*messages, "Nothing was changed. Add --yes to remove them."]
