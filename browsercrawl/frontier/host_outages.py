"""Extra attempts for the URLs that used up `pace.attempts` while their host was down."""

import json

from sqlalchemy import bindparam, select

from browsercrawl.frontier import schema
from browsercrawl.frontier.database import upsert_row
from browsercrawl.frontier.schema import UrlState
from browsercrawl.frontier.serialization import make_url_key
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Outcome
from browsercrawl.policy.politeness import get_host_backoff

MAX_REQUEUES = 2
MAX_PROBES = 5

_SELECT_VALUE = select(schema.key_values.c.value).where(schema.key_values.c.name == bindparam("name"))


def get_probe_delay(transaction: Transaction, row: UrlRow) -> float | None:
    """Return the delay before an extra attempt at a failing host's last URL, or None for no attempt.

    With nothing else queued, no other request would detect that the host has recovered.
    """
    host = transaction.lock_host(row.host)
    pace = transaction.get_host_settings(host).pace
    probe_count = row.attempts + 1 - pace.attempts
    is_down = host.pages > 0 and host.bytes > 0 and host.failures > 1  # one failure may be the page's own
    if not is_down or host.queued or host.resting or pace.attempts == 1 or probe_count >= MAX_PROBES:
        return None
    return get_host_backoff(pace, probe_count + 3, has_responded=True)


def defer_until_recovery(transaction: Transaction, row: UrlRow) -> None:
    """Record a URL whose last attempt has failed, unless its host has served another page since its first."""
    host = transaction.lock_host(row.host)
    max_attempts = transaction.get_host_settings(host).pace.attempts
    requeue_count = row.attempts + 1 - max_attempts
    if max_attempts > 1 and (host.failures or requeue_count > 0) and requeue_count < MAX_REQUEUES:
        _save_deferred_ids(transaction, row.host, _load_deferred_ids(transaction, row.host) | {row.id})


def requeue_deferred(transaction: Transaction, host_name: str) -> None:
    """Call when the host has served a page. The URLs keep their attempt counts, which bounds the retries."""
    if not (url_ids := _load_deferred_ids(transaction, host_name)):
        return
    rows = [transaction.get_url_row(url_id) for url_id in sorted(url_ids)]
    for row in rows:
        if row.state == UrlState.DONE and _has_failed(transaction, row):
            transaction.remove_result(row)
            transaction.set_url_state(row, UrlState.QUEUED, reason=None)
    # The failure of an active URL is not stored yet.
    _save_deferred_ids(transaction, host_name, {row.id for row in rows if row.state == UrlState.ACTIVE})


def _has_failed(transaction: Transaction, row: UrlRow) -> bool:
    if row.is_sitemap:
        return row.reason is not None
    query = select(schema.results.c.outcome).where(schema.results.c.url_id == row.id)
    return transaction.connection.scalar(query) in (Outcome.FAILED, Outcome.BLOCKED)


def _make_deferred_key(host_name: str) -> str:
    return make_url_key(
        f"http://{host_name}/", "deferred"
    )  # a hash, so that `prune` leaves no host name behind


def _load_deferred_ids(transaction: Transaction, host_name: str) -> set[int]:
    value = transaction.connection.scalar(_SELECT_VALUE, {"name": _make_deferred_key(host_name)})
    return set(json.loads(value or "[]"))


def _save_deferred_ids(transaction: Transaction, host_name: str, url_ids: set[int]) -> None:
    value = json.dumps(sorted(url_ids))
    upsert_row(transaction.connection, schema.key_values, name=_make_deferred_key(host_name), value=value)
