"""Replaces expired links: the referrer is visited again, and its fresh links supersede them."""

from sqlalchemy import select

from browsercrawl.frontier import schema
from browsercrawl.frontier.enqueue import Enqueuer, load_links
from browsercrawl.frontier.leases import requeue_url
from browsercrawl.frontier.models import SkipCode
from browsercrawl.frontier.schema import Priority, UrlState
from browsercrawl.frontier.serialization import decode_result, make_exact_key, make_url_key
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Link, Outcome
from browsercrawl.policy.signed_urls import is_expired_link, is_signed_url, strip_signature

_SKIP_REASON = "its link had expired, so its page was queued again for a fresh link"


def requeue_referrers(transaction: Transaction, enqueuer: Enqueuer) -> None:
    """Skip each URL that failed as an expired link, and queue its referrer as urgent."""
    query = select(schema.results).where(schema.results.c.outcome == Outcome.FAILED)
    for failure in transaction.connection.execute(query).all():
        page = decode_result(failure.line)
        if not (page.via and is_expired_link(page.url, page.status)):
            continue
        referrer = _find_url_row(transaction, enqueuer, page.via)
        if referrer and referrer.state in (UrlState.DONE, UrlState.QUEUED):
            requeue_url(transaction, referrer)
            transaction.update_url(referrer, priority=Priority.URGENT)
            row = transaction.get_url_row(failure.url_id)
            transaction.remove_result(row)
            transaction.set_url_state(
                row, UrlState.SKIPPED, reason=_SKIP_REASON, skip_code=SkipCode.EXPIRED_LINK
            )


def requeue_unreplaced_links(
    transaction: Transaction, enqueuer: Enqueuer, referrer: UrlRow, links: list[Link]
) -> None:
    """Queue the expired links of `referrer` for which `links` has no fresh URL. Call before `store_links`."""
    if referrer.priority != Priority.URGENT:
        return
    previous_urls = {link.url for link in load_links(transaction, referrer) if is_signed_url(link.url)}
    fresh_files = {strip_signature(link.url) for link in links if link.url not in previous_urls}
    for url in previous_urls:
        row = None if strip_signature(url) in fresh_files else _find_url_row(transaction, enqueuer, url)
        if row and row.skip_code == SkipCode.EXPIRED_LINK:
            requeue_url(transaction, row)


def _find_url_row(transaction: Transaction, enqueuer: Enqueuer, url: str) -> UrlRow | None:
    keys = [make_url_key(enqueuer.scope.canonicalize_url(url)), make_exact_key(url)]
    query = select(schema.urls).where(schema.urls.c.key.in_(keys), schema.urls.c.url == url)
    return transaction.connection.execute(query.with_for_update()).first()
