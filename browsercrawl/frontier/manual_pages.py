"""Stores the results of pages that a person browsed with `record`."""

from sqlalchemy import select

from browsercrawl.frontier import schema
from browsercrawl.frontier.enqueue import Enqueuer, lock_url_by_key
from browsercrawl.frontier.schema import UrlState
from browsercrawl.frontier.serialization import decode_result, make_exact_key
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Outcome, PageResult, Verdict
from browsercrawl.policy.discovery_path import DiscoveryPath, PathDecision

MANUAL_CODE = "recorded_by_hand"
STILL_QUEUED_CODE = "still_queued"
"""The crawl had queued the page. It visits it when it resumes, because `record` queues no links."""


def add_manual_result(transaction: Transaction, enqueuer: Enqueuer, result: PageResult) -> int | None:
    """Returns the URL's ID, or None if its stored result is kept. Sets the hops and codes of `result`."""
    result.codes = [MANUAL_CODE]
    row = _find_row(transaction, enqueuer, result.url)
    if row is None:
        decision = PathDecision(DiscoveryPath(result.url), Verdict(True, "it was recorded by hand"))
        enqueuer.store_decisions(transaction, iter([decision]))
        row = lock_url_by_key(transaction, enqueuer.make_key(decision.path))
        result.hops = 1  # so that a seed remains the package's main page
    else:
        line = transaction.connection.scalar(
            select(schema.results.c.line).where(schema.results.c.url_id == row.id)
        )
        stored = decode_result(line) if line else None
        if stored and not _should_replace(stored, result):
            return None
        result.hops, result.via = (stored.hops, stored.via) if stored else (row.hops, None)
        is_queued = row.state in (UrlState.QUEUED, UrlState.RETRY_WAIT, UrlState.ACTIVE)
        if is_queued or (stored and STILL_QUEUED_CODE in stored.codes):
            result.codes.append(STILL_QUEUED_CODE)
    transaction.remove_result(row)
    transaction.set_url_state(row, UrlState.DONE, reason=None)
    transaction.add_result(row, result)
    return int(row.id)


def _find_row(transaction: Transaction, enqueuer: Enqueuer, url: str) -> UrlRow | None:
    connection, results = transaction.connection, schema.results
    url_id = connection.scalar(select(results.c.url_id).where(results.c.key == make_exact_key(url)))
    url_id = url_id or connection.scalar(
        select(schema.urls.c.id).where(schema.urls.c.key == enqueuer.make_key(DiscoveryPath(url)))
    )
    return transaction.get_url_row(url_id) if url_id else None


def _should_replace(stored: PageResult, result: PageResult) -> bool:
    """At equal rank the crawl's result is kept, since its text includes what exploration revealed."""
    if _get_rank(result) == _get_rank(stored):
        return MANUAL_CODE in stored.codes
    return _get_rank(result) > _get_rank(stored)


def _get_rank(result: PageResult) -> tuple[bool, bool, bool]:
    is_captured = result.outcome in (Outcome.COMPLETE, Outcome.PARTIAL)
    is_success = is_captured and (result.status or 0) < 400
    return is_success, is_captured, result.outcome is Outcome.COMPLETE
