"""`browsercrawl why`: explain why a URL was crawled or skipped."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from browsercrawl.cli.crawl_path import CrawlPath
from browsercrawl.cli.escaping import escape_unprintable


@click.command("why")
@click.argument("source", metavar="DIR|JOB", type=CrawlPath(download_all=False))
@click.argument("url")
@click.option(
    "--hops",
    type=click.IntRange(1, 10_000),
    default=1,
    help="Assume that URL is this many links from a seed.",
)
@click.option("--via", metavar="URL", help="Assume that this page links to URL.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(source: Path, url: str, hops: int, via: str | None, as_json: bool) -> None:
    """Explain why a URL was crawled or skipped.

    For a crawl directory, it shows how the URL was discovered and which rule, robots.txt line or limit
    applied. For a subresource, such as an image, it shows which pages requested it and the result. For a job
    file, or a URL that the crawl did not discover, it shows how the rules would treat a link to it.
    """
    from browsercrawl.archive.reader import Archive
    from browsercrawl.frontier.explain import explain_url_for_job, explain_url_in_crawl
    from browsercrawl.frontier.location import get_frontier_url
    from browsercrawl.frontier.reader import FrontierReader
    from browsercrawl.model import Candidate, Hop
    from browsercrawl.settings.loading import load_stored_settings
    from browsercrawl.storage.directory import CrawlDirectory

    link = Candidate(
        _parse_url_argument(url), _parse_url_argument(via) if via else None, Hop.LINK * hops, hops_outside=1
    )
    if source.is_file():
        explanation = explain_url_for_job(load_stored_settings(source), link)
    else:
        directory = CrawlDirectory.open_existing(source)
        with FrontierReader(get_frontier_url(directory)) as frontier:
            explanation = explain_url_in_crawl(
                frontier, load_stored_settings(directory.job_file), link, Archive(directory.path)
            )

    if as_json:
        click.echo(json.dumps(asdict(explanation)))
        return
    lines = [
        explanation.url,
        f"  {explanation.state}: {explanation.reason}",
        *(f"  {line}" for line in explanation.details),
    ]
    if explanation.trail:
        lines += [
            f"  found by hop path {explanation.hop_path}, through:",
            *(f"    {page}" for page in explanation.trail),
        ]
    click.echo("\n".join(map(escape_unprintable, lines)))


def _parse_url_argument(text: str) -> str:
    from browsercrawl.errors import UsageError
    from browsercrawl.settings.url_input import parse_user_url
    from browsercrawl.util import urls

    try:
        url = parse_user_url(text)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    return urls.normalize_url(url) or url
