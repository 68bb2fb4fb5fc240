"""Predicts which links of a leased page the crawl will follow, without queueing them."""

from itertools import batched

from sqlalchemy import select

from browsercrawl.frontier import schema
from browsercrawl.frontier.enqueue import Enqueuer, get_allowed_paths
from browsercrawl.frontier.schema import UrlState
from browsercrawl.frontier.serialization import decode_decisions
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Link

_BATCH_SIZE = 500


def filter_accepted_links(
    transaction: Transaction, enqueuer: Enqueuer, row: UrlRow, links: list[Link]
) -> list[Link]:
    """The links that are in scope and will be stored, unless another page's link has vetoed their URL."""
    scope, parents = enqueuer.scope, get_allowed_paths(row)
    if not scope.should_follow_links(row.url):
        return []
    enqueuer.prefix_cache.refresh(transaction)
    accepted = {
        link: enqueuer.make_key(path)
        for link in links[: transaction.settings.for_url(row.url).limits.links_per_page]
        for path in (parent.follow_link(link) for parent in parents)
        if scope.evaluate_path(path).verdict.allowed and scope.should_store(link.url)
    }
    columns, vetoed_keys = schema.urls.c, set()
    for keys in batched(accepted.values(), _BATCH_SIZE, strict=False):
        query = select(columns.key, columns.url, columns.findings).where(
            columns.key.in_(keys), columns.state == UrlState.REFUSED
        )
        for key, url, findings in transaction.connection.execute(query):
            if any(decision.is_veto for decision in decode_decisions(url, findings)):
                vetoed_keys.add(key)
    return [link for link, key in accepted.items() if key not in vetoed_keys]
