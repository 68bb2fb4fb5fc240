"""Detects hosts that put a new session ID in each page's links, and drops the duplicate URLs.

Detection requires identical content under different IDs. Until then every URL is fetched.
"""

from collections import Counter
from itertools import batched

from sqlalchemy import select

from browsercrawl.frontier import schema
from browsercrawl.frontier.database import iter_rows, upsert_row
from browsercrawl.frontier.schema import UrlState
from browsercrawl.frontier.serialization import make_url_key
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Hop, Link, Verdict
from browsercrawl.policy.canonicalization import find_session_links, strip_session_ids
from browsercrawl.policy.traps import compute_content_fingerprint
from browsercrawl.util import urls

_SESSION_DUPLICATE = Verdict(False, "the same page under another session ID")
_TOO_MANY_VARIANTS = Verdict(False, "trap: a URL that is linked with ever new IDs (traps.variants)")
MIN_DUPLICATE_PAGES = 3
_BATCH_SIZE = 500


def find_session_duplicates(
    transaction: Transaction, row: UrlRow, links: list[Link], text: str
) -> dict[Link, Verdict]:
    """Return the links that lead to an already queued page under a new session ID."""
    stripped_urls = {
        url: stripped_url
        for url, stripped_url in find_session_links(row.url, (link.url for link in links)).items()
        if urls.split_url(url).authority == row.host
    }
    if not stripped_urls:
        return {}
    has_session_ids = _record_evidence(transaction, row, links, text)
    keys = {url: _get_link_key(stripped_url) for url, stripped_url in stripped_urls.items()}
    link_counts = _load_counts(transaction, set(keys.values()))
    # Pages whose text changes with every request never give evidence, so `traps.variants` bounds those.
    max_count = 1 if has_session_ids else transaction.settings.for_url(row.url).traps.variants
    duplicates = {}
    for link in links:
        if link.hop is Hop.LINK and (key := keys.get(link.url)):
            if link_counts[key] >= max_count:
                duplicates[link] = _SESSION_DUPLICATE if has_session_ids else _TOO_MANY_VARIANTS
            else:
                link_counts[key] += 1
                upsert_row(
                    transaction.connection, schema.content_fingerprints, key=key, pages=link_counts[key]
                )
    return duplicates


def _record_evidence(transaction: Transaction, row: UrlRow, links: list[Link], text: str) -> bool:
    """Count the page if it duplicates an earlier one. Returns whether the host uses session IDs."""
    host_key = make_url_key(f"http://{row.host}/", "session host")
    content_hash = compute_content_fingerprint(
        strip_session_ids(row.url), text, (strip_session_ids(link.url) for link in links)
    )
    page_key = make_url_key(f"http://{row.host}/{content_hash}", "session page")
    counts = _load_counts(transaction, {host_key, page_key})
    if counts[host_key] < MIN_DUPLICATE_PAGES:
        key = host_key if counts[page_key] else page_key
        counts[key] += 1
        upsert_row(transaction.connection, schema.content_fingerprints, key=key, pages=counts[key])
        if counts[host_key] == MIN_DUPLICATE_PAGES:
            _skip_queued_duplicates(transaction, row.host)
    return counts[host_key] >= MIN_DUPLICATE_PAGES


def _skip_queued_duplicates(transaction: Transaction, host_name: str) -> None:
    transaction.lock_host(host_name)  # so that none of its URLs is leased concurrently
    columns, seen_keys = schema.urls.c, set()
    is_accepted = columns.state.not_in([UrlState.REFUSED, UrlState.SKIPPED])
    for row in iter_rows(transaction.connection, schema.urls, columns.host == host_name, is_accepted):
        if (stripped_url := strip_session_ids(row.url)) == row.url:
            continue
        key = _get_link_key(stripped_url)
        if (
            key in seen_keys
            and row.state == UrlState.QUEUED
            and row.hops
            and _load_counts(transaction, {key})
        ):
            transaction.set_url_state(row, UrlState.SKIPPED, reason=_SESSION_DUPLICATE.reason)
        seen_keys.add(key)


def _get_link_key(stripped_url: str) -> str:
    return make_url_key(stripped_url, "session link")


def _load_counts(transaction: Transaction, keys: set[str]) -> Counter[str]:
    table, counts = schema.content_fingerprints, Counter[str]()
    for batch in batched(keys, _BATCH_SIZE, strict=False):
        for row in transaction.connection.execute(select(table).where(table.c.key.in_(batch))):
            counts[row.key] = row.pages
    return counts
