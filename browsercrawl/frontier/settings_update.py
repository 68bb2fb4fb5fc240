"""Applies changed settings to the URLs and hosts that are already stored."""

from hashlib import sha256

from sqlalchemy import select, true

from browsercrawl.frontier.database import iter_rows, upsert_row
from browsercrawl.frontier.enqueue import Enqueuer, get_allowed_paths, iter_rejected_paths
from browsercrawl.frontier.schema import PRUNED_HOST, UrlState, key_values, urls
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Verdict
from browsercrawl.policy.discovery_path import select_best_decision
from browsercrawl.policy.scope import Scope

_POLITENESS_SETTINGS = {"delay", "per_host", "pace", "limits", "robots", "overrides"}
_SCOPE_SETTINGS = {
    *("max_hops", "include", "exclude", "accept_prefixes", "reject_prefixes", "rules", "links", "traps"),
    *("robots", "robots_tokens", "overrides", "network"),
}


def apply_settings(transaction: Transaction, enqueuer: Enqueuer) -> int:
    """Return the number of queued URLs dropped. Unchanged settings are skipped, as this can take seconds."""
    if _update_settings_digest(transaction, "pace_settings", _POLITENESS_SETTINGS):
        transaction.lock_hosts_where(true())  # the flush recomputes each `ready_at`
    if not _update_settings_digest(transaction, "scope_settings", _SCOPE_SETTINGS):
        return 0
    enqueuer.prefix_cache.refresh(transaction)
    dropped_count = _reevaluate_queue(transaction, enqueuer.scope)
    enqueuer.enqueue_paths(transaction, iter_rejected_paths(transaction, [true()]))
    return dropped_count


def _update_settings_digest(transaction: Transaction, key: str, setting_names: set[str]) -> bool:
    """Store a digest of `setting_names` under `key`. True if it replaces a different one."""
    digest = sha256(transaction.settings.model_dump_json(include=setting_names).encode()).hexdigest()
    previous_digest = transaction.connection.scalar(
        select(key_values.c.value).where(key_values.c.name == key)
    )
    upsert_row(transaction.connection, key_values, name=key, value=digest)
    return previous_digest not in (None, digest)


def _reevaluate_queue(transaction: Transaction, scope: Scope) -> int:
    """Skipped URLs are requeued too, if in scope. robots.txt is checked again when they are leased."""
    dropped_count = 0
    transaction.lock_hosts_where(true())  # so that no URL is leased concurrently
    unfetched = urls.c.state.in_([UrlState.QUEUED, UrlState.RETRY_WAIT, UrlState.SKIPPED])
    for row in iter_rows(transaction.connection, urls, unfetched, urls.c.host != PRUNED_HOST):
        verdict = _evaluate_row(row, scope)
        if not verdict.allowed:
            dropped_count += row.state != UrlState.SKIPPED
            transaction.set_url_state(row, UrlState.SKIPPED, reason=verdict.reason)
        elif row.state == UrlState.SKIPPED:
            transaction.set_url_state(row, UrlState.QUEUED, reason=None)
    return dropped_count


def _evaluate_row(row: UrlRow, scope: Scope) -> Verdict:
    if row.is_sitemap:
        return scope.check_subresource(row.url)
    return select_best_decision([scope.evaluate_path(path) for path in get_allowed_paths(row)]).verdict
