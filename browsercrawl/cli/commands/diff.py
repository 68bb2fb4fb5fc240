"""`browsercrawl diff`: compare two crawls."""

import json
import os
from collections import Counter
from pathlib import Path

import click

from browsercrawl.cli.crawl_path import CrawlPath
from browsercrawl.cli.escaping import escape_unprintable

_ARCHIVE_PATH = CrawlPath()


@click.command("diff")
@click.argument("old_path", metavar="OLD", type=_ARCHIVE_PATH)
@click.argument("new_path", metavar="NEW", type=_ARCHIVE_PATH)
@click.option(
    "--out", type=click.Path(path_type=Path), help="Directory for diff images. Default: NEW/reports/diff."
)
@click.option("--brief", is_flag=True, help="List the pages without text diffs or images.")
@click.option("--changes", "only_changes", is_flag=True, help="Omit unchanged pages.")
@click.option(
    "--gone-after-days", type=click.FloatRange(0), help="Days a page must be missing to count as gone."
)
@click.option(
    "--gone-after-crawls",
    type=click.IntRange(1),
    help="Crawls in which a page must be missing to count as gone.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def command(
    old_path: Path,
    new_path: Path,
    out: Path | None,
    brief: bool,
    only_changes: bool,
    as_json: bool,
    **policy_overrides: float | None,
) -> None:
    """List pages as new, changed, unchanged or gone, and show what changed.

    OLD and NEW are crawl directories or WACZ files. A page that the new crawl did not visit because of a
    limit, a rule or an outage is listed as unreached, not as gone.
    """
    from browsercrawl.archive.reader import Archive
    from browsercrawl.curate.changes import ChangeType, compare_crawls, format_change_counts
    from browsercrawl.curate.diffs import make_text_diff, save_screenshot_diff
    from browsercrawl.settings.loading import load_stored_settings
    from browsercrawl.settings.sections import ChangeSettings
    from browsercrawl.storage.directory import CrawlDirectory

    old_archive, new_archive = Archive(old_path), Archive(new_path)
    directory = CrawlDirectory(new_path)
    policy = (
        load_stored_settings(directory.job_file).changes if directory.job_file.is_file() else ChangeSettings()
    )
    policy = policy.model_copy(
        update={name: value for name, value in policy_overrides.items() if value is not None}
    )
    image_directory = out or (
        directory.diff_directory if directory.job_file.is_file() and os.access(new_path, os.W_OK) else None
    )

    counts: Counter[ChangeType] = Counter()
    for change in compare_crawls(old_archive, new_archive, policy):
        counts[change.change] += 1
        if only_changes and change.change == ChangeType.UNCHANGED:
            continue
        diff, image_path = "", None
        if change.change == ChangeType.CHANGED and not brief:
            diff = make_text_diff(old_archive, change)
            image_path = (
                save_screenshot_diff(old_archive, new_archive, change.url, image_directory)
                if image_directory
                else None
            )
        if as_json:
            extra_fields = {
                name: str(value) for name, value in (("diff", diff), ("picture", image_path)) if value
            }
            click.echo(json.dumps(change.to_dict() | extra_fields))
            continue
        heading = f"{change.change:10} {change.url}" + (f" ({change.reason})" if change.reason else "")
        details = diff.splitlines() + ([f"image: {image_path}"] if image_path else [])
        click.echo("\n    ".join(map(escape_unprintable, [heading, *details])))
    click.echo(format_change_counts(counts), err=True)
