"""Command-line arguments that name a crawl, by local path or by s3:// URL."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from browsercrawl.errors import UsageError

if TYPE_CHECKING:
    from browsercrawl.crawl.cluster.s3_sync import S3Sync


def resolve_crawl_location(location: str) -> tuple[Path, S3Sync | None]:
    """Return the crawl's local directory. For an s3:// `location`, download the job and state to it."""
    if not location.lower().startswith("s3://"):
        return Path(location), None
    from browsercrawl.crawl.directory import get_working_directory, make_s3_sync
    from browsercrawl.settings.loading import load_settings

    settings = load_settings(values={"out": location})
    s3_sync = make_s3_sync(settings, get_working_directory(str(settings.bucket)))
    if s3_sync is None or not s3_sync.download_metadata():
        raise UsageError(f"{location} contains no crawl. Use the URL that was given to --out.")
    return s3_sync.directory.path, s3_sync


class CrawlPath(click.Path):
    """With `download_all`, an S3 crawl's files are downloaded unless they are already present."""

    def __init__(self, *, download_all: bool = True) -> None:
        super().__init__(path_type=Path)
        self._download_all = download_all

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path, s3_sync = resolve_crawl_location(str(value))
        if s3_sync and self._download_all:
            click.echo(f"Copying {s3_sync.bucket.url} to {path}", err=True)
            s3_sync.download_all()
        return super().convert(path, param, ctx)
