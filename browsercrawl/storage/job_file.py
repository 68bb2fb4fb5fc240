"""Writes a crawl directory's job.yaml, and reads from it whether the crawl's content is private."""

from pathlib import Path

from browsercrawl.settings.job_file import format_job_file
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import FORMAT_VERSION, CrawlDirectory, get_related_crawls
from browsercrawl.storage.files import atomic_write, wrap_write_errors


def write_job_file(directory: CrawlDirectory, settings: Settings) -> None:
    with wrap_write_errors(directory.job_file), atomic_write(directory.job_file) as file:
        file.write(format_job_file(settings, FORMAT_VERSION).encode())


def is_logged_in(directory: CrawlDirectory) -> bool:
    """Read from job.yaml, because copying a directory can change its file modes."""
    return directory.job_file.is_file() and load_stored_settings(directory.job_file).logged_in


def list_ancestors(since: Path | None) -> list[CrawlDirectory]:
    """Return the crawl at `since` and the existing crawls that it depends on."""
    if since is None:
        return []
    previous = CrawlDirectory(since)
    return [
        previous,
        *(ancestor for ancestor in get_related_crawls(previous, "earlier") if ancestor.job_file.exists()),
    ]


def needs_private_directory(settings: Settings) -> bool:
    """A recrawl without a login is private too, because the site can repeat an earlier crawl's secrets."""
    return settings.logged_in or any(map(is_logged_in, list_ancestors(settings.since)))
