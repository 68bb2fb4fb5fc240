"""The read interface of the frontier. It is safe to use while a crawl is running."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import wraps
from typing import Any, Self, cast

from sqlalchemy import ColumnElement, Connection, Executable, func, select, true

from browsercrawl.frontier.cut_patterns import CutPattern, select_cut_patterns
from browsercrawl.frontier.database import Database, Now, upsert_row
from browsercrawl.frontier.enqueue import PrefixCache
from browsercrawl.frontier.models import Counts, HostSummary, StoredRobots, UrlHistory
from browsercrawl.frontier.schema import UrlState, hosts, key_values, results, robots, totals, urls, workers
from browsercrawl.frontier.serialization import (
    decode_decisions,
    decode_result,
    make_exact_key,
    make_sitemap_key,
    make_url_key,
)
from browsercrawl.frontier.transaction import COUNT_LEASES, LOCK_TOTALS, TOTAL_COLUMNS, UrlRow
from browsercrawl.model import PageResult
from browsercrawl.policy.discovery_path import PathDecision, select_best_decision
from browsercrawl.policy.robots import MAX_ROBOTS_BYTES
from browsercrawl.policy.scope import Scope
from browsercrawl.policy.seed_prefixes import SeedPrefixes
from browsercrawl.util.retry import RetryPolicy

# A URL that is done has a reason only if it is a sitemap that was not read completely.
IS_UNREAD_SITEMAP = urls.c.reason.is_not(None) & (urls.c.state == UrlState.DONE)
_IS_SKIPPED = urls.c.reason.is_not(None) & (urls.c.state != UrlState.DONE)
_BATCH_SIZE = 500
# Only columns that revision 0001 has, since it is read without a migration.
_SELECT_URLS = select(*urls.c["id", "url", "host", "state", "findings", "reason", "attempts"])
_SELECT_COUNTS = select(
    totals.c.unfinished, COUNT_LEASES.scalar_subquery(), *(totals.c[name] for name in TOTAL_COLUMNS)
)


def retry_on_outage[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a method that is a single transaction, so that it is repeated after an outage."""

    @wraps(method)
    def call_method(self: FrontierReader, *args: Any, **kwargs: Any) -> Any:
        return self.retry_policy.call_with_retry(lambda: method(self, *args, **kwargs))

    return cast(Method, call_method)


class FrontierReader:
    """A context manager. Only `set_value` writes, and it requires `writable`."""

    def __init__(self, database_url: str, *, writable: bool = False) -> None:
        self._database = Database(database_url, writable=writable)
        self.retry_policy = RetryPolicy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @retry_on_outage
    def get_counts(self) -> Counts:
        with self._database.begin_read() as connection:
            unfinished, active_count, *sums = connection.execute(_SELECT_COUNTS).one()
        return Counts(unfinished - active_count, active_count, *sums)

    @retry_on_outage
    def list_workers(self) -> list[str]:
        """Return the names of the workers whose registration has not expired."""
        with self._database.begin_read() as connection:
            return sorted(connection.scalars(select(workers.c.name).where(workers.c.expires > Now())))

    def iter_results(self) -> Iterator[PageResult]:
        """Yield results in completion order, with `hops` and `via` from each page's shortest path."""
        query = (
            select(results.c.id, results.c.line, urls.c.findings)
            .join(urls, urls.c.id == results.c.url_id)
            .order_by(results.c.id)
            .limit(_BATCH_SIZE)
        )
        last_id = 0
        while rows := self._fetch_rows(query.where(results.c.id > last_id)):
            last_id = rows[-1].id
            for row in rows:
                result = decode_result(row.line)
                path = select_best_decision(decode_decisions(result.url, row.findings)).path
                result.hops, result.via = path.hops, path.via
                yield result

    @retry_on_outage
    def _fetch_rows(self, query: Executable) -> Sequence[UrlRow]:
        with self._database.begin_read() as connection:
            return connection.execute(query).all()

    @retry_on_outage
    def count_skipped_urls(self) -> dict[str, int]:
        """Count the rejected and skipped URLs by reason, most frequent first."""
        query = select(urls.c.reason, func.count()).where(_IS_SKIPPED).group_by(urls.c.reason)
        with self._database.begin_read() as connection:
            rows = connection.execute(query.order_by(func.count().desc(), urls.c.reason))
            return dict(rows.all())

    def sample_skipped_urls(self, max_per_reason: int) -> dict[str, list[str]]:
        """Return the first rejected or skipped URLs for each reason."""
        rank = func.row_number().over(partition_by=urls.c.reason, order_by=urls.c.id).label("rank")
        ranked = select(urls.c.reason, urls.c.url, rank).where(_IS_SKIPPED).subquery()
        urls_by_reason: dict[str, list[str]] = {}
        with self._database.begin_read() as connection:
            for row in connection.execute(select(ranked).where(ranked.c.rank <= max_per_reason)):
                urls_by_reason.setdefault(row.reason, []).append(row.url)
        return urls_by_reason

    @retry_on_outage
    def list_cut_patterns(self) -> list[CutPattern]:
        with self._database.begin_read() as connection:
            return select_cut_patterns(connection)

    def get_unread_sitemaps(self) -> dict[str, str]:
        """The reason for each sitemap that was not read completely."""
        query = select(urls.c.url, urls.c.reason).where(IS_UNREAD_SITEMAP).order_by(urls.c.id)
        return {row.url: row.reason for row in self._fetch_rows(query)}

    def get_origins_with_truncated_robots(self) -> list[str]:
        query = select(robots.c.origin).where(
            func.length(robots.c.body) > MAX_ROBOTS_BYTES, robots.c.status.between(200, 299)
        )
        return sorted(row.origin for row in self._fetch_rows(query))

    @retry_on_outage
    def list_hosts(self) -> list[HostSummary]:
        with self._database.begin_read() as connection:
            return _select_host_summaries(connection, true())

    @retry_on_outage
    def get_paused_hosts(self) -> dict[str, str]:
        """Map each paused host to the reason."""
        with self._database.begin_read() as connection:
            return {
                host.name: str(host.paused)
                for host in _select_host_summaries(connection, hosts.c.paused.is_not(None))
            }

    @retry_on_outage
    def get_robots(self, origin: str) -> StoredRobots | None:
        with self._database.begin_read() as connection:
            row = connection.execute(select(robots).where(robots.c.origin == origin)).first()
        return StoredRobots(row.status, row.body, datetime.fromtimestamp(row.fetched, UTC)) if row else None

    def load_scope_prefixes(self) -> SeedPrefixes:
        """Return the prefixes of all seeds, including added seeds and same-site redirects of seeds."""
        prefix_cache = PrefixCache()
        with self._database.begin_read() as connection:
            prefix_cache.load_new_rows(connection)
        return prefix_cache.prefixes

    def get_url_history(self, url: str, scope: Scope) -> UrlHistory | None:
        """None if the crawl never discovered `url`. `scope` canonicalizes it."""
        with self._database.begin_read() as connection:
            row = _find_url_row(connection, url, scope)
            if row is None:
                return None
            path, verdict = _get_best_decision(row)
            line = connection.scalar(select(results.c.line).where(results.c.url_id == row.id))
            return UrlHistory(
                url=row.url,
                state="unread" if row.state == UrlState.DONE and row.reason else row.state,
                reason=row.reason or verdict.reason,
                hop_path=path.hop_path,
                referrers=_trace_referrers(connection, path.via, scope),
                attempts=row.attempts,
                result=decode_result(line) if line else None,
                host=next(iter(_select_host_summaries(connection, hosts.c.name == row.host)), None),
            )

    @retry_on_outage
    def get_value(self, name: str) -> str | None:
        """Read from the crawl's key-value store, which holds its state and control commands."""
        with self._database.begin_read() as connection:
            value: str | None = connection.scalar(select(key_values.c.value).where(key_values.c.name == name))
        return value

    @retry_on_outage
    def set_value(self, name: str, value: str) -> None:
        with self._database.begin_write(durable=True) as connection:
            connection.execute(LOCK_TOTALS)
            upsert_row(connection, key_values, name=name, value=value)

    @retry_on_outage
    def merge_template_states(self, key: str, changes: dict[str, int]) -> dict[str, int]:
        """Return the action states of the template `key`, after raising them to those in `changes`."""
        name = f"template {key}"
        with (
            self._database.begin_write(durable=False)
            if changes
            else self._database.begin_read() as connection
        ):
            if changes:
                connection.execute(LOCK_TOTALS)
            stored = connection.scalar(select(key_values.c.value).where(key_values.c.name == name))
            states: dict[str, int] = json.loads(stored or "{}")
            if changes:
                states |= {action: max(state, states.get(action, 0)) for action, state in changes.items()}
                upsert_row(connection, key_values, name=name, value=json.dumps(states))
        return states


def _select_host_summaries(connection: Connection, condition: ColumnElement[bool]) -> list[HostSummary]:
    host = hosts.c
    columns = (
        host.queued + host.resting,
        host.active,
        host.pages,
        host.bytes,
        host.seconds,
        host.crawl_delay,
    )
    query = select(host.name, *columns, host.paused, host.reached_limit).where(condition).order_by(host.name)
    return [HostSummary(*row) for row in connection.execute(query)]


def _find_url_row(connection: Connection, url: str, scope: Scope) -> UrlRow | None:
    for key in (make_exact_key(url), make_url_key(scope.canonicalize_url(url)), make_sitemap_key(url)):
        if row := connection.execute(_SELECT_URLS.where(urls.c.key == key)).first():
            return row
    return None


def _get_best_decision(row: UrlRow) -> PathDecision:
    return select_best_decision(decode_decisions(row.url, row.findings))


def _trace_referrers(connection: Connection, via: str | None, scope: Scope) -> list[str]:
    referrers: dict[str, None] = {}
    while via is not None and via not in referrers:
        referrers[via] = None
        row = _find_url_row(connection, via, scope)
        via = _get_best_decision(row).path.via if row else None
    return list(reversed(referrers))
