"""The database connection, schema upgrades, and everything that differs between SQLite and PostgreSQL."""

import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from time import monotonic
from typing import Any

from sqlalchemy import (
    URL,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Double,
    Engine,
    Insert,
    MetaData,
    NullPool,
    Row,
    String,
    Table,
    Update,
    bindparam,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy.exc import DatabaseError, OperationalError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateSchema
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from browsercrawl.errors import BrowsercrawlError, StorageError, UsageError
from browsercrawl.frontier import schema
from browsercrawl.frontier.schema import READABLE_REVISIONS
from browsercrawl.frontier.sqlite_errors import translate_sqlite_error
from browsercrawl.util.retry import OutageError

_SQLITE_BUSY_TIMEOUT = 120
# Without these, a call to a vanished server blocks until the kernel stops retransmitting.
_POSTGRESQL_TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "15", "keepalives_interval": "5"}
_POSTGRESQL_TIMEOUTS |= {"tcp_user_timeout": "30000"}
_READ_BATCH_SIZE = 1000
_SQLSTATE_NO_PRIVILEGE, _SQLSTATE_READ_ONLY = "42501", "25006"
_SQLSTATE_CONFIGURATION_CLASSES = ("28", "3D")  # invalid authorization, invalid database name


_alembic_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class NoSuchCrawlError(UsageError):
    """The server is reachable, but the crawl's schema does not exist."""


def make_sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def make_postgresql_url(server_url: str, schema: str) -> str:
    """Return the URL of the frontier in `schema`. One database holds any number of crawls."""
    return make_url(server_url).update_query_dict({"schema": schema}).render_as_string(hide_password=False)


def strip_password(database_url: str) -> str:
    url = make_url(database_url).difference_update_query(["password", "sslpassword"])
    return url._replace(password=None).render_as_string()


def create_postgresql_engine(url: URL, writable: bool, idle_transaction_timeout: float) -> Engine:
    """The server closes a session that stalls in a transaction, since its locks block all workers."""
    if find_spec("psycopg") is None:
        raise UsageError(
            "--database needs the extra `postgresql`. In browsercrawl's source directory, run: "
            'pip install ".[postgresql]"'
        )
    server_url = url.set(drivername="postgresql+psycopg").difference_update_query(["schema"])
    engine = create_engine(
        server_url.set(query=_POSTGRESQL_TIMEOUTS | dict(server_url.query)),
        poolclass=NullPool,
        # At a stricter level, a writer that waited for the write lock would fail to serialize.
        isolation_level="READ COMMITTED",
    )

    @event.listens_for(engine, "connect", insert=True)
    def configure_session(connection: Any, _: object) -> None:
        if _is_transaction_pooled(connection, engine):
            connection.close()
            raise UsageError(
                f"{url.host}:{url.port or 5432} is a pooler, such as PgBouncer, in transaction mode. "
                "A crawl needs its own session: set pool_mode = session, or connect to PostgreSQL directly."
            )
        connection.execute(
            "SELECT set_config('search_path', %s, false),"
            " set_config('idle_in_transaction_session_timeout', %s, false),"
            " set_config('default_transaction_read_only', %s, false)",
            (url.query["schema"], f"{idle_transaction_timeout:.0f}s", str(not writable)),
        )
        connection.commit()

    return engine


def _is_transaction_pooled(connection: Any, engine: Engine) -> bool:
    """Whether `connection` loses its server process between transactions."""

    def get_server_pid(client: Any) -> int:
        return int(client.execute("SELECT pg_backend_pid()", prepare=False).fetchone()[0])

    server_pid = get_server_pid(connection)
    connection.commit()
    if server_pid == connection.info.backend_pid:  # a pooler announces a process ID of its own
        return False
    with connection.connect(**engine.dialect.create_connect_args(engine.url)[1]) as other_connection:
        return get_server_pid(other_connection) == server_pid or get_server_pid(connection) != server_pid


def _is_server_available(engine: Engine) -> bool:
    """False only if the server is unreachable, starting or stopping."""
    from psycopg import conninfo, pq

    options = engine.dialect.create_connect_args(engine.url)[1]
    parameters = {name: value for name, value in options.items() if name != "context"}
    status = pq.PGconn.ping(conninfo.make_conninfo(**parameters).encode())
    return status not in (pq.Ping.REJECT, pq.Ping.NO_RESPONSE)


def create_sqlite_engine(path: Path, writable: bool) -> Engine:
    # A reader must create -shm and -wal files, unless the database is declared immutable.
    is_immutable = not writable and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    uri = path.absolute().as_uri() + ("?immutable=1" if is_immutable else "")

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            uri, uri=True, timeout=_SQLITE_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
        )
        connection.execute(f"PRAGMA query_only = {not writable}")
        connection.execute("PRAGMA fullfsync = ON")  # for macOS
        connection.execute("PRAGMA cache_size = -16000")  # KiB
        connection.execute("PRAGMA wal_autocheckpoint = 4000")  # pages
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=NullPool)


def is_schema_current(connection: Connection, name: str) -> bool:
    """Raises UsageError if a newer release wrote the database."""
    current_revision = get_schema_revision(connection)
    if current_revision is not None and current_revision not in schema.REVISIONS:
        raise UsageError(f"{name} was written by a newer release of browsercrawl. Upgrade to open it.")
    return current_revision == schema.REVISIONS[-1]


def create_or_upgrade_schema(connection: Connection) -> None:
    if get_schema_revision(connection) is not None:
        run_migrations(connection)
        return
    schema.metadata.create_all(connection, checkfirst=False)
    _alembic_version.create(connection)
    connection.execute(_alembic_version.insert(), {"version_num": schema.REVISIONS[-1]})
    connection.execute(schema.totals.insert(), {"id": 1})


def run_migrations(connection: Connection) -> None:
    """Alembic is slow to import, so only a database with an old schema loads it."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")


def get_schema_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_alembic_version.name):
        return None
    current_revision: str | None = connection.scalar(select(_alembic_version.c.version_num))
    return current_revision


class Now(FunctionElement[float]):
    """The database's clock as a Unix timestamp. It is the only clock that all workers share."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _compile_sqlite_now(*_: Any, **__: Any) -> str:
    return "(julianday('now') - 2440587.5) * 86400"


@compiles(Now, "postgresql")
def _compile_postgresql_now(*_: Any, **__: Any) -> str:
    return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS double precision)"


class Database:
    """One connection, for one thread at a time. If `writable`, an old schema is migrated on opening.

    During an outage a call raises OutageError, and the next call reconnects.
    """

    def __init__(
        self,
        database_url: str,
        *,
        writable: bool,
        create: bool = False,
        idle_transaction_timeout: float = 600,
    ) -> None:
        url = make_url(database_url)
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._name = str(url.database) if self._is_sqlite else strip_password(database_url).partition("?")[0]
        self._schema = url.query.get("schema")
        self.last_outage_time = -math.inf
        """The `monotonic` time of the last OutageError."""
        if self._is_sqlite and not create and not Path(self._name).is_file():
            raise BrowsercrawlError(
                f"{self._name} is missing. Give the directory of a crawl that has started."
            )
        engine = (
            create_sqlite_engine(Path(self._name), writable)
            if self._is_sqlite
            else create_postgresql_engine(url, writable, idle_transaction_timeout)
        )
        with self._translate_errors():
            self._connection = engine.connect() if self._is_sqlite else self._connect_to_postgresql(engine)
        try:
            self._uses_wal = self._is_sqlite and writable and self._set_journal_mode() == "wal"
            self._prepare_schema(writable, create)
        except BaseException:
            self.close()
            raise

    def _connect_to_postgresql(self, engine: Engine) -> Connection:
        """libpq gives no SQLSTATE for a refused connection, and the server may translate its message."""
        try:
            return engine.connect()
        except OperationalError:
            if not _is_server_available(engine):
                raise
        try:
            return engine.connect()  # the server may have started since the first attempt
        except OperationalError as error:
            raise self._make_configuration_error(error) from error

    def _set_journal_mode(self) -> str:
        """WAL mode needs shared memory, so on a network file system it can corrupt the database."""
        from browsercrawl.storage.file_systems import is_on_local_file_system  # readers need no psutil

        mode = "WAL" if is_on_local_file_system(Path(self._name)) else "DELETE"
        with self._begin_transaction() as connection:
            return str(connection.exec_driver_sql(f"PRAGMA journal_mode = {mode}").scalar())

    def _prepare_schema(self, writable: bool, create: bool) -> None:
        with self.begin_read() as connection:
            if is_schema_current(connection, self._name):
                return
            if not writable and get_schema_revision(connection) in READABLE_REVISIONS:
                return
            if not (self._is_sqlite or create or get_schema_revision(connection)):
                raise NoSuchCrawlError(
                    f"{self._name} holds no such crawl. Give the --database that the crawl was started with."
                )
        if not writable:
            raise BrowsercrawlError(
                f"{self._name} has an outdated schema. `browsercrawl resume` upgrades it."
            )
        with self._begin_transaction("BEGIN IMMEDIATE") as connection:
            if self._schema:
                connection.execute(CreateSchema(str(self._schema), if_not_exists=True))
            create_or_upgrade_schema(connection)

    def sync_id_sequence(self, table: Table) -> None:
        """Advance PostgreSQL's sequence after rows were inserted with explicit ids."""
        if not self._is_sqlite and "id" in table.c:
            sequence = func.pg_get_serial_sequence(table.name, "id")
            self._connection.execute(select(func.setval(sequence, func.max(table.c.id))))

    def close(self) -> None:
        self._connection.close()

    def compact(self) -> None:
        """Remove deleted content from SQLite's database file and write-ahead log."""
        with self._begin_transaction("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
            pass

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        with self._begin_transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def begin_write(self, *, durable: bool) -> Iterator[Connection]:
        """A power failure can roll back whole transactions committed since the last `durable` one."""
        sync_pragma = f"PRAGMA synchronous = {'NORMAL' if self._uses_wal and not durable else 'FULL'}"
        with self._begin_transaction(sync_pragma, "BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def _begin_transaction(self, *sqlite_statements: str) -> Iterator[Connection]:
        with self._translate_errors(), self._connection.begin():
            for statement in sqlite_statements if self._is_sqlite else ():
                self._connection.exec_driver_sql(statement)
            yield self._connection

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except DatabaseError as error:
            if self._is_sqlite:
                translated_error = translate_sqlite_error(Path(self._name), error.orig)
            else:
                translated_error = self._translate_postgresql_error(error)
            if translated_error:
                raise translated_error from error
            raise  # a bug, such as invalid SQL

    def _describe_error(self, error: DatabaseError) -> str:
        return f"Cannot use {self._name}: " + str(error.orig).partition("\n")[0].rstrip(".")

    def _make_configuration_error(self, error: DatabaseError) -> UsageError:
        return UsageError(
            f"{self._describe_error(error)}. Check --database. Its password can also be given in PGPASSWORD."
        )

    def _translate_postgresql_error(self, error: DatabaseError) -> BrowsercrawlError | None:
        cause, code = self._describe_error(error), getattr(error.orig, "sqlstate", None) or ""
        if code.startswith(_SQLSTATE_CONFIGURATION_CLASSES):
            return self._make_configuration_error(error)
        if isinstance(error, OperationalError) or error.connection_invalidated:
            self.last_outage_time = monotonic()
            return OutageError(f"{cause}.")
        if code == _SQLSTATE_READ_ONLY:
            return StorageError(f"{cause}. --database must name the primary server, not a replica.")
        if code == _SQLSTATE_NO_PRIVILEGE:
            return UsageError(
                f"{cause}. Connect as the user that started the crawl, who needs CREATE on the database."
            )
        return None


def iter_rows(
    connection: Connection, table: Table, *conditions: ColumnElement[bool]
) -> Iterator[Row[*tuple[Any, ...]]]:
    """Yield matching rows in id order. They are read in batches, so the caller may modify the table."""
    query = table.select().where(*conditions).order_by(table.c.id).limit(_READ_BATCH_SIZE)
    last_id = 0
    while rows := connection.execute(query.where(table.c.id > last_id)).all():
        yield from rows
        last_id = rows[-1].id


def insert_rows(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Insert plain values. This skips SQLAlchemy's per-value processing, which doubles the cost."""
    statement = _compile_insert(table, tuple(rows[0]), connection.dialect)
    values = list(map(itemgetter(*statement.positiontup), rows)) if statement.positiontup else rows
    connection.exec_driver_sql(statement.string, values)


@lru_cache(maxsize=8)  # each engine has its own dialect instance
def _compile_insert(table: Table, columns: tuple[str, ...], dialect: Dialect) -> SQLCompiler:
    return table.insert().inline().compile(dialect=dialect, column_keys=columns)


def upsert_row(connection: Connection, table: Table, **row: Any) -> None:
    """Insert `row`, or update the row with the same primary key."""
    key, update, insert = _build_upsert_statements(table)
    if not connection.execute(update, {"key_": row[key], **row}).rowcount:
        connection.execute(insert, row)


@cache
def _build_upsert_statements(table: Table) -> tuple[str, Update, Insert]:
    (key,) = table.primary_key
    return key.name, table.update().where(key == bindparam("key_")), table.insert()
