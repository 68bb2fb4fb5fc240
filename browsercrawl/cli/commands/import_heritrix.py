"""`browsercrawl import-heritrix`: convert a Heritrix job to a job file."""

from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Convert a Heritrix job, and print it as a job file.

    FILE is a crawler-beans.cxml, a Heritrix 1 order.xml, or the job's directory. Settings that were not
    converted, or were converted with a difference, are listed on standard error. Nothing in FILE is executed.
    """
    from browsercrawl.cli.imported_job import print_imported_job
    from browsercrawl.heritrix.importer import import_job

    print_imported_job(import_job(file), "Heritrix", file)
