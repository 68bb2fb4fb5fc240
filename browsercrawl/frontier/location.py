"""Locates a crawl's frontier, and moves it between state.db and PostgreSQL.

A crawl that has ended always has a state.db, so its directory can be read without a server.
"""

import os
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from browsercrawl.errors import UsageError
from browsercrawl.frontier.database import (
    Database,
    NoSuchCrawlError,
    make_postgresql_url,
    make_sqlite_url,
    strip_password,
)
from browsercrawl.frontier.schema import metadata
from browsercrawl.settings.loading import load_settings
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory, StorageLocations, is_in_postgresql
from browsercrawl.storage.files import fsync_directory, wrap_write_errors

_COPY_BATCH_SIZE = 2000


def copy_frontier(source_url: str, target_url: str) -> None:
    """Replace the target's contents in one transaction. No worker may be using either database."""
    with (
        closing(Database(source_url, writable=True)) as source,  # writable, so that it is migrated
        closing(Database(target_url, writable=True, create=True)) as target,
        source.begin_read() as source_connection,
        target.begin_write(durable=True) as target_connection,
    ):
        for table in metadata.sorted_tables:
            target_connection.execute(table.delete())
            rows = source_connection.execute(
                table.select(), execution_options={"yield_per": _COPY_BATCH_SIZE}
            )
            for batch in rows.mappings().partitions():
                target_connection.execute(table.insert(), [*map(dict, batch)])
            target.sync_id_sequence(table)


def get_frontier_url(directory: CrawlDirectory, settings: Settings | None = None) -> str:
    """`settings.database`, or else the environment, overrides the stored URL, which has no password."""
    if not (is_in_postgresql(directory) and (locations := StorageLocations.load(directory))):
        return make_sqlite_url(directory.state_file)
    return _make_crawl_database_url(
        locations, settings if settings and settings.database else load_settings(environ=os.environ)
    )


def check_database_connection(settings: Settings) -> None:
    """Raise if `settings.database` is set and the connection fails."""
    if settings.database:
        with suppress(NoSuchCrawlError):
            Database(_make_crawl_database_url(StorageLocations(), settings), writable=False).close()


def prepare_frontier(directory: CrawlDirectory, settings: Settings) -> str:
    """Return the frontier's URL for a run. Moves it to PostgreSQL if this or a previous run chose that."""
    previous_locations = StorageLocations.load(directory)
    if previous_locations and previous_locations.bucket and not settings.bucket:
        raise UsageError(
            f"{directory.path} is a copy of the crawl in {previous_locations.bucket}. Resume that, or delete "
            f"{directory.locations_file} to continue a complete local copy."
        )
    locations = replace(previous_locations or StorageLocations(), bucket=settings.bucket)
    if settings.database:
        locations = replace(locations, database=strip_password(settings.database.get_secret_value()))
    if not locations.database:
        if locations.bucket:
            locations.save(directory)
        return make_sqlite_url(directory.state_file)
    url = _make_crawl_database_url(locations, settings)
    if directory.state_file.exists():
        copy_frontier(make_sqlite_url(directory.state_file), url)
    else:
        Database(url, writable=True, create=not (previous_locations and previous_locations.database)).close()
    locations.save(directory)
    delete_sqlite_files(directory.state_file)
    return url


def export_to_sqlite(directory: CrawlDirectory, url: str) -> None:
    """Copy the frontier at `url` into state.db. Worker registration must be closed."""
    if url != make_sqlite_url(directory.state_file):
        temp_path = directory.state_file.with_suffix(".draft")
        delete_sqlite_files(temp_path)
        copy_frontier(url, make_sqlite_url(temp_path))
        with wrap_write_errors(directory.state_file):
            temp_path.replace(directory.state_file)
            fsync_directory(directory.path)


def delete_sqlite_files(path: Path) -> None:
    with wrap_write_errors(path):
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)


def _make_crawl_database_url(locations: StorageLocations, settings: Settings) -> str:
    server_url = settings.database.get_secret_value() if settings.database else str(locations.database)
    return make_postgresql_url(server_url, f"crawl_{locations.id}")
