"""The sources of speculative requests."""

from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.crawl.hosted_video import HostedVideoSource
from browsercrawl.crawl.lazy_code import LazyCodeFetcher
from browsercrawl.crawl.speculative import SpeculativeSource
from browsercrawl.crawl.tiles import fetch_image_tiles, fetch_map_tiles
from browsercrawl.util.redaction import Secrets


def create_sources(archive: ArchiveWriter, secrets: Secrets) -> list[SpeculativeSource]:
    """In the order in which they run. They share a page's time limit, so those with few URLs come first."""
    return [
        LazyCodeFetcher().fetch_files,
        fetch_map_tiles,
        fetch_image_tiles,
        HostedVideoSource(archive, secrets),
    ]
