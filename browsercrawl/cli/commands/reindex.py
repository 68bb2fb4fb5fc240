"""`browsercrawl reindex`: rebuild a crawl's index."""

from pathlib import Path

import click

from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.util.formatting import truncate_list

_MAX_LISTED_URLS = 20


@click.command("reindex")
@click.argument("path", metavar="DIR", type=click.Path(path_type=Path))
def command(path: Path) -> None:
    """Rebuild index.cdxj from the WARC files.

    It lists the pages whose records are lost. `resume` then captures them again.
    """
    from browsercrawl.archive.repair import get_losses_path, read_losses, reindex_crawl
    from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock
    from browsercrawl.storage.files import read_complete_lines

    directory = CrawlDirectory.open_existing(path)
    with acquire_directory_lock(directory):
        for message in reindex_crawl(directory):
            click.echo(message, err=True)
        if lost_urls := sorted({loss.url for loss in read_losses(directory)}):
            lines = [
                f"URLs whose records are lost: {len(lost_urls):,}, listed in {get_losses_path(directory)}",
                *(f"  {url}" for url in truncate_list(_MAX_LISTED_URLS, lost_urls)),
                f"`browsercrawl resume {path}` captures their pages again.",
            ]
            click.echo("\n".join(map(escape_unprintable, lines)), err=True)
    click.echo(
        f"{directory.index_file}: {sum(1 for _ in read_complete_lines(directory.index_file)):,} captures"
    )
