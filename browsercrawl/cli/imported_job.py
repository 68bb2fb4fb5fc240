"""Prints a job that was converted from another crawler's configuration."""

from pathlib import Path

import click

from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.heritrix.job_builder import ConversionStatus, ImportedJob
from browsercrawl.settings.job_file import dump_yaml


def print_imported_job(job: ImportedJob, crawler_name: str, source: Path) -> None:
    """The job file goes to standard output, and the notes to standard error."""
    file_name = escape_unprintable(source.name)
    heading = f"# Imported from {crawler_name}'s {file_name}. Run it with: browsercrawl crawl --job FILE"
    click.echo(f"{heading}\n{dump_yaml(job.values)}".encode(), nl=False)
    for status in ConversionStatus:
        if messages := [note.text for note in job.notes if note.status is status]:
            click.echo(f"\n{status.value}:", err=True)
            click.echo("\n".join(f"  - {escape_unprintable(message)}" for message in messages), err=True)
