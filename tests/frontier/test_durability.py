import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine

from browsercrawl.errors import BrowsercrawlError, StorageError, UsageError
from browsercrawl.frontier import database, schema
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.frontier import Frontier
from browsercrawl.frontier.leases import MAX_INTERRUPTIONS
from browsercrawl.frontier.models import Wait
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Outcome
from browsercrawl.settings.model import Settings

A = "http://a.test/"
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
LEASE = Settings().cluster.lease


def test_resume_repeats_only_leased_urls(open_frontier):
    first = open_frontier(A + "old/")
    first.finish_page(first.follow_redirect(first.start_next(), A + "new/"), "1", "2")
    first.finish_page(first.start_next())
    assert open_frontier(A + "old/").crawl_site({A + "new/2": ["3"]}) == [
        A + "old/",
        A + "new/2",
        A + "new/3",
    ]


def test_resume_continues_with_higher_limit(open_frontier):
    assert open_frontier(A, limits={"host_pages": 1}).crawl_site({A: ["1", "2"]}) == [A]
    assert open_frontier(A, limits={"host_pages": 2}).crawl_site({}) == [A + "1"]


@pytest.mark.parametrize("previous", [{"max_hops": 0}, {"exclude": ["1"]}, {"include": ["2"]}])
def test_resume_with_wider_scope_queues_rejected_links(open_frontier, previous):
    assert A + "1" not in open_frontier(A, **previous).crawl_site({A: ["1"]})
    assert open_frontier(A).crawl_site({A + "1": ["2"]}) == [A + "1", A + "2"]


def test_resume_with_scope_any_queues_other_hosts(open_frontier):
    open_frontier(A).crawl_site({A: ["http://b.test/"]})
    assert open_frontier(A, scope="any").crawl_site({}) == ["http://b.test/"]


def test_disallowed_url_is_requeued_only_after_robots_setting_changes(open_frontier):
    frontier = open_frontier(A)
    frontier.skip_url(frontier.start_next(), "forbidden")
    assert open_frontier(A, delay=1).crawl_site({}) == []
    assert open_frontier(A, robots="ignore").crawl_site({}) == [A]


def test_expired_lease_cannot_be_finished(open_frontier, clock):
    slow, other = open_frontier(A), open_frontier(A)
    expired_lease = slow.start_next()
    clock.now += LEASE - 1
    slow.send_heartbeat([expired_lease])
    clock.now += LEASE - 1
    assert isinstance(other.acquire_lease(), Wait)

    new_lease = other.start_next()
    assert not slow.finish_page(expired_lease, "from-the-loser")
    assert other.finish_page(new_lease)
    assert (other.get_counts().pages, other.get_counts().queued) == (1, 0)


def test_releasing_lease_uses_no_attempt(open_frontier):
    frontier = open_frontier(A)
    frontier.release_lease(frontier.start_next())
    assert frontier.start_next().attempt == 1


def test_page_leased_at_every_crash_fails_retryably(open_frontier):
    frontier = open_frontier(A)
    for _ in range(MAX_INTERRUPTIONS):
        assert frontier.start_next()
        frontier.recover_queue()
    assert frontier.start_next() is None
    assert [result.outcome for result in frontier.iter_results()] == ["failed"]
    frontier.recover_queue([Outcome.FAILED])
    assert frontier.crawl_site({}) == [A]


def test_elapsed_time_excludes_time_between_runs(open_frontier, clock):
    frontier = open_frontier(A)
    lease = frontier.start_next()
    clock.now += 5
    frontier.finish_page(lease, "1")
    clock.now += 9999
    resumed = open_frontier(A)
    resumed.crawl_site({})
    assert round(resumed.get_counts().seconds) == 5


@sqlite_only
def test_full_disk_raises_storage_error_without_data_loss(open_frontier):
    frontier = open_frontier(A)
    lease = frontier.start_next()
    links = [str(number) for number in range(500)]
    with frontier._database.begin_read() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="disk is full"):
        frontier.finish_page(lease, *links)

    with frontier._database.begin_read() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 100000")
    assert frontier.finish_page(lease, *links)
    assert frontier.get_counts().queued == 500


def test_reader_has_read_only_access_to_running_crawl(open_frontier, database_url):
    frontier = open_frontier(A)
    frontier.start_next()
    frontier.set_value("state", "running")
    with FrontierReader(database_url) as reader:
        assert (reader.get_counts().active, reader.get_value("state")) == (1, "running")
        with pytest.raises(StorageError):
            reader.set_value("state", "paused")


def test_newer_schema_is_rejected_unmodified(tmp_path):
    path = tmp_path / "odd ?#% name.db"
    with Frontier(make_sqlite_url(path), Settings()):
        pass
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    previous = path.read_bytes()
    with pytest.raises(UsageError, match="newer release"):
        Frontier(make_sqlite_url(path), Settings())
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (previous, [path])


@pytest.mark.parametrize(("content", "message"), [(None, "is missing"), (b"rubbish" * 99, "is damaged")])
@sqlite_only
def test_missing_or_corrupt_database_is_reported(tmp_path, database_url, content, message):
    if content:
        (tmp_path / "state.db").write_bytes(content)
    with pytest.raises(BrowsercrawlError, match=message):
        FrontierReader(database_url)


@sqlite_only
def test_migrations_produce_current_schema(database_url):
    with create_engine(database_url, poolclass=NullPool).begin() as connection:
        database.run_migrations(connection)
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISIONS[-1]


@sqlite_only
def test_new_crawl_does_not_import_alembic(database_url):
    program = f"""
import sys
from browsercrawl.frontier.frontier import Frontier, Settings
Frontier({database_url!r}, Settings())
sys.exit("alembic" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
