"""Acquires, expires and revokes leases on URLs, and registers the workers that hold them.

Hosts are scheduled round-robin, and each host yields its queued URL with the best priority and fewest hops.
"""

from collections.abc import Collection
from datetime import UTC, datetime
from secrets import token_hex

from sqlalchemy import bindparam, func, select

from browsercrawl.frontier.cookie_states import load_cookie_state
from browsercrawl.frontier.database import upsert_row
from browsercrawl.frontier.enqueue import Enqueuer
from browsercrawl.frontier.host_queue import find_reached_limit
from browsercrawl.frontier.models import Counts, Finished, Lease, Wait
from browsercrawl.frontier.reader import IS_UNREAD_SITEMAP
from browsercrawl.frontier.schema import UrlState, hosts, key_values, pending_uploads, results, urls, workers
from browsercrawl.frontier.serialization import decode_decisions
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.frontier.yield_tracker import YieldTracker
from browsercrawl.model import Outcome, PageResult
from browsercrawl.policy.discovery_path import DiscoveryPath, select_best_decision
from browsercrawl.policy.rules import REDIRECTED
from browsercrawl.settings.model import Settings

MAX_INTERRUPTIONS = 10
RETRY_NOW = Wait(0)
"""The next URL needs a review under the write lock, or the reviews have changed the queue."""
_MAX_REVIEWS = 200  # in one transaction
_REGISTRATION_KEY, _OPEN, _CLOSED = "door", "open", "shut"  # stored in `key_values`


_MAX_WAIT_SECONDS = 1.0  # other workers and time limits send no notification
_LOCK_RETRY_SECONDS = 0.02
_MAX_CONCURRENT_ACQUISITIONS = 1000  # an upper bound: each needs a database connection

_SELECT_DUE_URLS = select(urls).where(urls.c.due <= bindparam("now"))
_SELECT_NEXT_DUE_TIME = select(func.min(urls.c.due)).where(urls.c.due.is_not(None))
# The crawl does not wait for a paused host. It is retried only if other hosts keep the crawl running.
_SELECT_NEXT_READY_TIME = select(func.min(hosts.c.ready_at)).where(
    hosts.c.ready_at.is_not(None), hosts.c.paused.is_(None)
)
_LOCK_NEXT_HOST = (
    select(hosts)
    .where(hosts.c.ready_at <= bindparam("now"))
    .order_by(hosts.c.ready_at)
    .limit(1)
    .with_for_update(skip_locked=True)
)
_LOCK_NEXT_PREFERRED_HOST = _LOCK_NEXT_HOST.where(hosts.c.name.in_(bindparam("names", expanding=True)))
_LOCK_NEXT_URL = (
    select(urls)
    .where(urls.c.host == bindparam("host"), urls.c.state == UrlState.QUEUED)
    .order_by(urls.c.priority, urls.c.hops, urls.c.id)
    .limit(1)
    .with_for_update(skip_locked=True)
)
_SELECT_HOST_LIMIT = (
    select(hosts.c.reached_limit).where(hosts.c.reached_limit.is_not(None), hosts.c.queued > 0).limit(1)
)


def get_reached_crawl_limit(counts: Counts, settings: Settings) -> str | None:
    """Return the name of the crawl-wide limit that has been reached, if any."""
    return find_reached_limit(
        ("max_pages", counts.pages, settings.max_pages),
        ("limits.bytes", counts.bytes, settings.limits.bytes),
        ("limits.seconds", counts.seconds, settings.limits.seconds),
    )


def acquire_next_lease(
    transaction: Transaction,
    enqueuer: Enqueuer,
    tracker: YieldTracker,
    worker_name: str,
    preferred_hosts: Collection[str],
) -> Lease | Wait | Finished:
    """Usually runs without the write lock, and skips the hosts that other workers have locked."""
    if _has_crawl_limit(transaction.settings):  # share the limited budget evenly among hosts
        preferred_hosts = ()
    if _can_skip_write_lock(transaction) and (
        result := _try_acquire_lease(transaction, enqueuer, tracker, worker_name, preferred_hosts)
    ):
        return result
    transaction.acquire_write_lock()
    transaction.update_elapsed_time()
    _requeue_due_urls(transaction)
    counts, settings, active_count = transaction.counts, transaction.settings, transaction.count_leases()
    if limit := get_reached_crawl_limit(counts, settings):
        return (
            Wait(_MAX_WAIT_SECONDS)
            if active_count
            else Finished(limit if transaction.unfinished_count else None)
        )
    if settings.max_pages is not None and counts.pages + active_count >= settings.max_pages:
        return Wait(_MAX_WAIT_SECONDS)
    result = _try_acquire_lease(transaction, enqueuer, tracker, worker_name, preferred_hosts)
    return result or Finished(transaction.connection.scalar(_SELECT_HOST_LIMIT))


def _has_crawl_limit(settings: Settings) -> bool:
    return any(
        limit is not None for limit in (settings.max_pages, settings.limits.bytes, settings.limits.seconds)
    )


def _can_skip_write_lock(transaction: Transaction) -> bool:
    """False for the crawl's first lease, if URLs are due to be requeued, or if a limit may be reached."""
    if not transaction.last_update_time:
        return False
    transaction.update_elapsed_time()
    counts, max_pages = transaction.counts, transaction.settings.max_pages
    return not (
        get_reached_crawl_limit(counts, transaction.settings)
        or (
            max_pages
            and counts.pages + transaction.count_leases() + _MAX_CONCURRENT_ACQUISITIONS >= max_pages
        )
        or transaction.connection.execute(_SELECT_DUE_URLS, {"now": transaction.now}).first()
    )


def _try_acquire_lease(
    transaction: Transaction,
    enqueuer: Enqueuer,
    tracker: YieldTracker,
    worker_name: str,
    preferred_hosts: Collection[str],
) -> Lease | Wait | None:
    connection, now = transaction.connection, transaction.now
    ready_hosts = (
        transaction.lock_hosts(_LOCK_NEXT_PREFERRED_HOST, now=now, names=list(preferred_hosts))
        if preferred_hosts
        else []
    )
    for host in ready_hosts or transaction.lock_hosts(_LOCK_NEXT_HOST, now=now):
        row = _lock_next_url(transaction, tracker, host.name)
        if isinstance(row, Wait):
            return row
        if row:
            host.start_request(row.id, transaction.get_host_settings(host), now)
            return create_lease(transaction, enqueuer, row, f"{worker_name} {token_hex(8)}")
    # In this order, a lease that another worker acquires concurrently shows in one of the two queries.
    ready_at, due = connection.scalar(_SELECT_NEXT_READY_TIME), connection.scalar(_SELECT_NEXT_DUE_TIME)
    if waits := [timestamp - now for timestamp in (ready_at, due) if timestamp is not None]:
        return Wait(min(*waits, _MAX_WAIT_SECONDS) if min(waits) > 0 else _LOCK_RETRY_SECONDS)
    return None


def _lock_next_url(transaction: Transaction, tracker: YieldTracker, host: str) -> UrlRow | Wait | None:
    """Return the host's first queued URL that `tracker` neither demotes nor cuts."""
    for review_count in range(_MAX_REVIEWS):
        row = transaction.connection.execute(_LOCK_NEXT_URL, {"host": host}).first()
        if row is None:
            return RETRY_NOW if review_count else None
        if not tracker.needs_review(row):
            return row
        if not transaction.has_write_lock:
            break
        if tracker.review_url(transaction, row):
            return row
    return RETRY_NOW


def _requeue_due_urls(transaction: Transaction) -> None:
    """Requeue the URLs whose retry delay or lease has expired."""
    for row in transaction.connection.execute(_SELECT_DUE_URLS, {"now": transaction.now}).all():
        if row.state != UrlState.ACTIVE:
            transaction.set_url_state(row, UrlState.QUEUED)
        elif transaction.expire_leases:
            revoke_lease(transaction, row)
    transaction.flush_hosts()


def create_lease(transaction: Transaction, enqueuer: Enqueuer, row: UrlRow, token: str) -> Lease:
    transaction.set_url_state(row, UrlState.ACTIVE, token=token, due=transaction.lease_expiry)
    path = select_best_decision(decode_decisions(row.url, row.findings)).path
    is_off_site = not row.is_sitemap and _is_off_site_redirect(transaction, enqueuer, path)
    blocks_host = transaction.lock_host(row.host).starting == row.id
    cookie_state = load_cookie_state(transaction.connection, path.cookie_key)
    return Lease(
        path,
        row.host,
        row.attempts + 1,
        row.is_sitemap,
        is_off_site,
        row.id,
        token,
        blocks_host,
        cookie_state,
    )


def _is_off_site_redirect(transaction: Transaction, enqueuer: Enqueuer, path: DiscoveryPath) -> bool:
    """Whether a seed redirected out of the scope. The rules decide, since stored verdicts are only text."""
    if path.hops or path.is_seed:
        return False
    enqueuer.prefix_cache.refresh(transaction)
    return enqueuer.scope.evaluate_path(path).verdict is REDIRECTED


def revoke_lease(transaction: Transaction, row: UrlRow) -> None:
    """Requeue a dead worker's URL. After `MAX_INTERRUPTIONS` it fails, as the likely cause of the crashes."""
    transaction.lock_host(row.host).last_start = transaction.now  # the request may have been sent
    if row.interruptions + 1 < MAX_INTERRUPTIONS:
        transaction.set_url_state(row, UrlState.QUEUED, interruptions=row.interruptions + 1)
        return
    reason = f"the crawl was interrupted {MAX_INTERRUPTIONS} times while fetching this page"
    transaction.set_url_state(row, UrlState.DONE, reason=reason if row.is_sitemap else None)
    if not row.is_sitemap:
        path = select_best_decision(decode_decisions(row.url, row.findings)).path
        timestamp = datetime.fromtimestamp(transaction.now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        transaction.add_result(
            row, PageResult(row.url, timestamp, Outcome.FAILED, reason=reason, hops=path.hops, via=path.via)
        )


def requeue_url(transaction: Transaction, row: UrlRow) -> None:
    transaction.remove_result(row)
    transaction.set_url_state(row, UrlState.QUEUED, attempts=0, interruptions=0, reason=None)


def requeue_by_outcome(transaction: Transaction, outcomes: Collection[Outcome]) -> None:
    """Unpause hosts. If there are `outcomes`, requeue the pages with them and all unread sitemaps."""
    if outcomes:
        pages = select(results.c.url_id).where(results.c.outcome.in_(outcomes))
        sitemaps = select(urls.c.id).where(IS_UNREAD_SITEMAP)
        for url_id in transaction.connection.scalars(pages.union(sitemaps)).all():
            requeue_url(transaction, transaction.get_url_row(url_id))
    for host in transaction.lock_hosts_where(hosts.c.paused.is_not(None) | (hosts.c.failures > 0)):
        host.reset_failures(transaction.get_host_settings(host), transaction.now)


def open_registration(transaction: Transaction) -> None:
    upsert_row(transaction.connection, key_values, name=_REGISTRATION_KEY, value=_OPEN)


def close_registration(transaction: Transaction) -> bool:
    """Reject new workers. False, with no change, if a worker is still registered."""
    requeue_orphaned_urls(transaction)
    if _get_worker_names(transaction):
        return False
    upsert_row(transaction.connection, key_values, name=_REGISTRATION_KEY, value=_CLOSED)
    return True


def register_worker(transaction: Transaction, worker_name: str) -> bool:
    """Add the worker or renew its registration. False if registration is closed."""
    connection = transaction.connection
    if connection.scalar(select(key_values.c.value).where(key_values.c.name == _REGISTRATION_KEY)) != _OPEN:
        return False
    skip_idle_time(transaction)
    upsert_row(connection, workers, name=worker_name, expires=transaction.lease_expiry)
    if connection.scalar(select(workers.c.name).where(workers.c.expires <= transaction.now).limit(1)):
        requeue_orphaned_urls(transaction)
    return True


def skip_idle_time(transaction: Transaction) -> None:
    """Exclude the time without any live worker from the crawl's elapsed time."""
    live_worker_query = select(workers.c.name).where(workers.c.expires > transaction.now).limit(1)
    if transaction.last_update_time and transaction.connection.scalar(live_worker_query) is None:
        transaction.last_update_time = transaction.now


def unregister_workers(transaction: Transaction, name_prefix: str) -> None:
    has_prefix = workers.c.name.startswith(name_prefix, autoescape=True)
    transaction.connection.execute(workers.delete().where(has_prefix))
    requeue_orphaned_urls(transaction)


def requeue_orphaned_urls(transaction: Transaction) -> None:
    """Requeue the URLs that dead workers had leased, or had finished but not uploaded."""
    connection = transaction.connection
    if transaction.expire_leases:
        connection.execute(workers.delete().where(workers.c.expires <= transaction.now))
    worker_names = _get_worker_names(transaction)
    for row in connection.execute(select(urls).where(urls.c.token.is_not(None))).all():
        if row.token.rpartition(" ")[0] not in worker_names:
            revoke_lease(transaction, row)
    delete_orphaned_uploads = (
        pending_uploads.delete()
        .where(pending_uploads.c.worker.not_in(worker_names))
        .returning(pending_uploads.c.id)
    )
    for row in map(transaction.get_url_row, connection.scalars(delete_orphaned_uploads).all()):
        if row.state == UrlState.DONE:
            requeue_url(transaction, row)


def _get_worker_names(transaction: Transaction) -> set[str]:
    return set(transaction.connection.scalars(select(workers.c.name)))
