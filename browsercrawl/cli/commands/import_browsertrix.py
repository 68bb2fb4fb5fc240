"""`browsercrawl import-browsertrix`: convert a Browsertrix Crawler configuration to a job file."""

from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Convert a Browsertrix configuration, and print it as a job file.

    FILE is the YAML file that Browsertrix Crawler takes as --config. Options that were not converted, or were
    converted with a difference, are listed on standard error.
    """
    from browsercrawl.browsertrix import import_config
    from browsercrawl.cli.imported_job import print_imported_job

    print_imported_job(import_config(file), "Browsertrix", file)
