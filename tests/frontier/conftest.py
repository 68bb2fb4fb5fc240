"""Every test that uses `open_frontier` or `database_url` runs on both SQLite and PostgreSQL."""

import sqlite3
from contextlib import ExitStack
from secrets import token_hex

import pytest
from sqlalchemy import Engine, event

from browsercrawl.frontier.database import make_postgresql_url, make_sqlite_url
from tests.frontier.harness import FakeClock, FrontierHarness


@pytest.fixture
def clock():
    """Replaces the database's clock."""
    clock = FakeClock()

    def patch_sqlite_clock(connection, _record):
        if isinstance(connection, sqlite3.Connection):
            connection.create_function("julianday", 1, clock.get_julian_day)

    def patch_postgresql_clock(_connection, _cursor, statement, parameters, *_):
        clock_sql = "EXTRACT(EPOCH FROM clock_timestamp())"
        return statement.replace(
            clock_sql, str(clock.read_time())
        ) if clock_sql in statement else statement, parameters

    event.listen(Engine, "connect", patch_sqlite_clock)
    event.listen(Engine, "before_cursor_execute", patch_postgresql_clock, retval=True)
    yield clock
    event.remove(Engine, "connect", patch_sqlite_clock)
    event.remove(Engine, "before_cursor_execute", patch_postgresql_clock)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.outside)])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return make_sqlite_url(tmp_path / "state.db")
    return make_postgresql_url(request.getfixturevalue("postgres").url, f"test_{token_hex(4)}")


@pytest.fixture
def open_frontier(database_url, clock):
    """Returns a function that starts or resumes a crawl with the given seeds and settings."""
    with ExitStack() as stack:
        yield lambda *seeds, **values: stack.enter_context(
            FrontierHarness(database_url, clock, seeds, values)
        )
