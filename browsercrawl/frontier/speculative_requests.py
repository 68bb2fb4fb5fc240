"""Coordinates speculative requests between workers: one request for each URL, at its host's pace."""

from hashlib import blake2b

from sqlalchemy import select

from browsercrawl.frontier.database import upsert_row
from browsercrawl.frontier.models import Wait
from browsercrawl.frontier.schema import key_values
from browsercrawl.frontier.transaction import Transaction
from browsercrawl.util import urls

_PAGE_START_POLL_SECONDS = 0.05


def claim_request(transaction: Transaction, url: str, page_id: int | None) -> bool | Wait:
    """Return True if the page may send the request now, and False if another page has sent it.

    The page's own claim does not count, since a crash may have lost the records of its previous attempt.
    Without a `page_id`, only the host's pace applies.
    """
    host, key = transaction.lock_host(urls.split_url(url).authority), _make_key(url)
    owner = transaction.connection.scalar(select(key_values.c.value).where(key_values.c.name == key))
    if page_id is not None and owner not in (None, str(page_id)):
        return False
    if host.paused is not None:
        return Wait(float("inf"))
    delay = host.get_delay(transaction.get_host_settings(host))
    if (seconds := max(host.last_start + delay, host.rest_until) - transaction.now) > 0:
        return Wait(seconds)
    if delay:
        if host.starting is not None:  # a leased page has the next start
            return Wait(_PAGE_START_POLL_SECONDS)
        host.last_start = transaction.now
    if page_id is not None:
        upsert_row(transaction.connection, key_values, name=key, value=str(page_id))
    return True


def release_request(transaction: Transaction, url: str, backoff: float) -> None:
    """Let another page request `url`, and send nothing to its host for `backoff` seconds."""
    host = transaction.lock_host(urls.split_url(url).authority)
    host.rest_until = max(host.rest_until, transaction.now + backoff)
    transaction.connection.execute(key_values.delete().where(key_values.c.name == _make_key(url)))


def _make_key(url: str) -> str:
    """A digest, since `url` may be long or contain a secret."""
    return f"speculative:{blake2b(url.encode(), digest_size=12).hexdigest()}"
