"""A write transaction, which keeps the crawl's totals and the host counters consistent with its changes."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Row, bindparam, func, select

from browsercrawl.frontier import schema
from browsercrawl.frontier.database import Now
from browsercrawl.frontier.host_queue import HostQueue
from browsercrawl.frontier.models import Counts, Lease
from browsercrawl.frontier.schema import UrlState
from browsercrawl.frontier.serialization import decode_result, encode_result, make_exact_key
from browsercrawl.model import Outcome, PageResult
from browsercrawl.settings.model import Settings

UrlRow = Row[*tuple[Any, ...]]

TOTAL_COLUMNS = ("pages", "complete", "partial", "blocked", "failed", "bytes", "seconds")

# Built once: building a statement costs more than running it.
COUNT_LEASES = select(func.count()).where(schema.urls.c.token.is_not(None))
_SELECT_TOTALS = select(schema.totals, Now().label("now"))
LOCK_TOTALS = _SELECT_TOTALS.with_for_update()
_UPDATE_TOTALS = schema.totals.update()
_LOCK_HOSTS = (
    select(schema.hosts).where(schema.hosts.c.name.in_(bindparam("names", expanding=True))).with_for_update()
)
_UPDATE_HOST = schema.hosts.update().where(schema.hosts.c.name == bindparam("name_"))
_SELECT_URL = select(schema.urls).where(schema.urls.c.id == bindparam("id_"))
_UPDATE_URL = schema.urls.update().where(schema.urls.c.id == bindparam("id_"))
_INSERT_RESULT = schema.results.insert()


class Transaction:
    """A writer takes the write lock (the `totals` row), and then locks each host that it modifies.

    `acquire_lease` and `mark_started` may skip the write lock: they modify one host and one of its queued
    URLs, and never wait for a lock while holding one. A writer that holds the write lock must therefore
    lock a queued URL, or its host, before changing its state.
    """

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        *,
        write_lock: bool = True,
        expire_leases: bool = True,
    ) -> None:
        self.connection = connection
        self.settings = settings
        self.expire_leases = expire_leases
        self._hosts: dict[str, HostQueue] = {}
        self._stored_hosts: set[str] = set()
        self._read_totals(write_lock)

    def acquire_write_lock(self) -> None:
        """Must be called before any host is locked."""
        self._read_totals(write_lock=True)

    def _read_totals(self, write_lock: bool) -> None:
        self.has_write_lock = write_lock
        self._totals = self.connection.execute(LOCK_TOTALS if write_lock else _SELECT_TOTALS).one()._asdict()
        self.now: float = self._totals.pop("now")
        self.prefix_count: int = self._totals["areas"]
        self.last_update_time: float = self._totals["ticked"]
        self.unfinished_count: int = self._totals["unfinished"]  # queued, retry-waiting or leased
        self.counts = Counts(**{name: self._totals[name] for name in TOTAL_COLUMNS})

    @property
    def lease_expiry(self) -> float:
        return self.now + self.settings.cluster.lease

    def count_leases(self) -> int:
        return self.connection.execute(COUNT_LEASES).scalar_one()

    def update_elapsed_time(self) -> None:
        """Add the time since the last update by any worker to the crawl's elapsed time."""
        self.counts.seconds += max(self.now - (self.last_update_time or self.now), 0)
        self.last_update_time = self.now

    def lock_host(self, name: str) -> HostQueue:
        self.lock_hosts_by_name([name])
        return self._hosts[name]

    def lock_hosts_by_name(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self._hosts]:
            stored = {
                row.name: HostQueue(**row._asdict())
                for row in self.connection.execute(_LOCK_HOSTS, {"names": missing})
            }
            self._stored_hosts.update(stored)
            self._hosts.update({name: stored.get(name) or HostQueue(name) for name in missing})

    def lock_hosts_where(self, condition: ColumnElement[bool]) -> list[HostQueue]:
        return self.lock_hosts(select(schema.hosts).where(condition).with_for_update())

    def lock_hosts(self, query: Executable, **parameters: Any) -> list[HostQueue]:
        rows = self.connection.execute(query, parameters).all()
        self._stored_hosts.update(row.name for row in rows)
        return [self._hosts.setdefault(row.name, HostQueue(**row._asdict())) for row in rows]

    def get_host_settings(self, host: HostQueue) -> Settings:
        return self.settings.for_url(f"http://{host.name}/")

    def get_url_row(self, url_id: int) -> UrlRow:
        return self.connection.execute(_SELECT_URL, {"id_": url_id}).one()

    def get_leased_row(self, lease: Lease) -> UrlRow | None:
        """Return None if the lease has been revoked."""
        row = self.get_url_row(lease.url_id)
        return row if row.token == lease.token else None

    def update_url(self, row: UrlRow, **values: Any) -> None:
        self.connection.execute(_UPDATE_URL, {"id_": row.id, **values})

    def set_url_state(self, row: UrlRow, state: UrlState, **values: Any) -> None:
        """Change a URL's state, and clear its lease and the cause of a skip."""
        cleared = {"token": None, "due": None, "skip_code": None, "cut_pattern": None}
        self.update_url(row, **{"state": state, **cleared, **values})
        self.update_host_count(row.host, row.state, -1)
        self.update_host_count(values.get("host", row.host), state, +1)
        if row.state == UrlState.ACTIVE and (host := self.lock_host(row.host)).starting == row.id:
            host.starting = None

    def update_host_count(self, host_name: str, state: UrlState, delta: int) -> None:
        match state:
            case UrlState.QUEUED:
                self.lock_host(host_name).queued += delta
            case UrlState.RETRY_WAIT:
                self.lock_host(host_name).resting += delta
            case UrlState.ACTIVE:
                self.lock_host(host_name).active += delta
            case _:
                return
        self.unfinished_count += delta

    def add_result(self, row: UrlRow, result: PageResult) -> None:
        line = {"key": make_exact_key(result.url), "outcome": result.outcome, "line": encode_result(result)}
        self.connection.execute(_INSERT_RESULT, {"url_id": row.id, **line})
        self._count_result(row, result, +1)

    def remove_result(self, row: UrlRow) -> None:
        delete_statement = schema.results.delete().where(schema.results.c.url_id == row.id)
        if line := self.connection.scalar(delete_statement.returning(schema.results.c.line)):
            self._count_result(row, decode_result(line), -1)

    def _count_result(self, row: UrlRow, result: PageResult, delta: int) -> None:
        if result.redirect is None:
            self.counts.pages += delta
            self.lock_host(row.host).pages += delta
        if result.redirect is None or result.outcome != Outcome.COMPLETE:
            setattr(self.counts, result.outcome, getattr(self.counts, result.outcome) + delta)

    def flush_hosts(self) -> None:
        """Write the locked hosts, each with a recomputed `ready_at`."""
        new_rows, updated_rows = [], []
        for name, host in self._hosts.items():
            host.update_ready_time(self.get_host_settings(host), self.now)
            if name in self._stored_hosts:
                values = vars(host).copy()
                updated_rows.append({"name_": values.pop("name"), **values})
            else:
                new_rows.append(vars(host))
        if new_rows:
            self.connection.execute(schema.hosts.insert(), new_rows)
        if updated_rows:
            self.connection.execute(_UPDATE_HOST, updated_rows)
        self._hosts, self._stored_hosts = {}, set()

    def flush(self) -> None:
        self.flush_hosts()
        totals = {name: getattr(self.counts, name) for name in TOTAL_COLUMNS}
        totals |= {
            "areas": self.prefix_count,
            "ticked": self.last_update_time,
            "unfinished": self.unfinished_count,
        }
        if self.has_write_lock and any(self._totals[name] != value for name, value in totals.items()):
            self.connection.execute(_UPDATE_TOTALS, totals)
