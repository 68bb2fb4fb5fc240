"""Queues a page's links, a sitemap's entries and the targets of redirects."""

from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import select

from browsercrawl.frontier import schema
from browsercrawl.frontier.cookie_states import load_cookie_state, store_cookie_state
from browsercrawl.frontier.database import upsert_row
from browsercrawl.frontier.enqueue import (
    Enqueuer,
    get_allowed_paths,
    load_links,
    lock_url_by_key,
    store_links,
)
from browsercrawl.frontier.expired_links import requeue_unreplaced_links
from browsercrawl.frontier.leases import create_lease
from browsercrawl.frontier.models import Lease, SkipCode
from browsercrawl.frontier.schema import UrlState
from browsercrawl.frontier.serialization import decode_decisions, decode_result, make_sitemap_key
from browsercrawl.frontier.session_duplicates import find_session_duplicates
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Hop, Link, LinkSkipReason, PageResult, Verdict
from browsercrawl.policy.discovery_path import DiscoveryPath, PathDecision, select_best_decision
from browsercrawl.policy.traps import compute_content_fingerprint, strip_query_tokens
from browsercrawl.util.formatting import BUILT_IN_LIMIT

MAX_SITEMAP_NESTING = 5


def enqueue_page_links(
    transaction: Transaction,
    enqueuer: Enqueuer,
    row: UrlRow,
    result: PageResult | None,
    links: Iterable[Link],
    text: str,
    cookie_state: str,
) -> None:
    """Queue a page's links, and store them in case a better path to the page is found later."""
    followed_links = _limit_links(transaction, enqueuer, row.url, result, links)
    requeue_unreplaced_links(transaction, enqueuer, row, followed_links)
    paths = get_allowed_paths(row)
    if sitemaps := [link for link in followed_links if link.hop is Hop.PREREQUISITE]:
        seeds = [replace(path, is_seed=True) for path in paths if not path.hops]
        _enqueue_child_sitemaps(transaction, enqueuer, seeds, sitemaps, cookie_state)
        followed_links = [link for link in followed_links if link.hop is not Hop.PREREQUISITE]
    text = (result.title if result else "") + text
    if duplicates := find_session_duplicates(transaction, row, followed_links, text):
        enqueuer.store_decisions(
            transaction, (PathDecision(paths[0].follow_link(link), duplicates[link]) for link in duplicates)
        )
        followed_links = [link for link in followed_links if link not in duplicates]
    if not any(path.is_seed for path in paths):
        followed_links = _drop_token_variants(transaction, enqueuer, paths, followed_links, text)
    if followed_links:
        cookie_key = store_cookie_state(transaction.connection, cookie_state)
        store_links(transaction, row, followed_links, cookie_key)
        enqueuer.enqueue_paths(transaction, enqueuer.extend_paths(paths, followed_links, cookie_key))
    else:  # it may be a redirect, and a better path to it may have been found during the lease
        enqueuer.enqueue_paths(transaction, enqueuer.follow_stored_links(transaction, row, paths))


def _limit_links(
    transaction: Transaction, enqueuer: Enqueuer, url: str, result: PageResult | None, links: Iterable[Link]
) -> list[Link]:
    unique_links = dict.fromkeys(links)
    followed_links = [link for link in unique_links if link.hop is Hop.REDIRECT]
    if enqueuer.scope.should_follow_links(url):
        followed_links += [link for link in unique_links if link.hop is not Hop.REDIRECT]
    elif transaction.settings.follow_links and len(followed_links) < len(unique_links) and result is not None:
        result.record_skipped_links(LinkSkipReason.DO_NOT_FOLLOW, "followed no links (links.do_not_follow)")
    limit = transaction.settings.for_url(url).limits.links_per_page
    if any(link.hop in (Hop.SITEMAP, Hop.PREREQUISITE) for link in followed_links):
        return followed_links  # the limits of sitemaps apply
    if len(followed_links) > limit and result is not None:
        result.record_skipped_links(
            LinkSkipReason.LINK_LIMIT,
            f"followed only {limit:,} of {len(followed_links):,} links (limits.links_per_page)",
        )
    return followed_links[:limit]


def _drop_token_variants(
    transaction: Transaction, enqueuer: Enqueuer, paths: list[DiscoveryPath], links: list[Link], text: str
) -> list[Link]:
    """Drop links with query tokens once this content has been seen `traps.variants` times."""
    url = paths[0].url
    if not links or strip_query_tokens(url) == url:
        return links
    key = compute_content_fingerprint(url, text, (link.url for link in links))
    copy_count = transaction.connection.scalar(
        select(schema.content_fingerprints.c.pages).where(schema.content_fingerprints.c.key == key)
    )
    limit = transaction.settings.for_url(url).traps.variants
    if (copy_count or 0) < limit:
        upsert_row(transaction.connection, schema.content_fingerprints, key=key, pages=(copy_count or 0) + 1)
        return links
    dropped_links = {
        link for link in links if link.hop is Hop.LINK and strip_query_tokens(link.url) != link.url
    }
    trap_verdict = Verdict(
        False, f"trap: its page came more than {limit} times with changing tokens (traps.variants)"
    )
    enqueuer.store_decisions(
        transaction, (PathDecision(paths[0].follow_link(link), trap_verdict) for link in dropped_links)
    )
    return [link for link in links if link not in dropped_links]


def enqueue_sitemap_entries(
    transaction: Transaction, enqueuer: Enqueuer, url: str, links: Iterable[Link], cookie_state: str
) -> None:
    """Entries are one hop from every seed. Seeds with their own `max_hops` count only if `sitemaps` is on."""
    enqueuer.prefix_cache.refresh(transaction)
    is_enabled = transaction.settings.for_url(url).sitemaps
    all_seed_options = [
        seed_options
        for seed_options in enqueuer.prefix_cache.prefixes.seed_options
        if is_enabled or seed_options.max_hops is None
    ]
    cookie_key = store_cookie_state(transaction.connection, cookie_state)
    # If a seed leads to the sitemap, its entries are listed by that seed.
    variants = [(0, path.seed_options) for path in _load_sitemap_paths(transaction, url) if path.is_seed]
    variants += [(1, seed_options) for seed_options in all_seed_options]
    enqueuer.enqueue_paths(
        transaction,
        (
            DiscoveryPath(link.url, url, Hop.SITEMAP.value, hops_outside, seed_options, cookie_key=cookie_key)
            for link in links
            for hops_outside, seed_options in variants
        ),
    )


def enqueue_sitemaps(
    transaction: Transaction, enqueuer: Enqueuer, via: str, links: list[Link], cookie_state: str
) -> None:
    parents = _load_sitemap_paths(transaction, via) or [DiscoveryPath(via)]
    _enqueue_child_sitemaps(transaction, enqueuer, parents, links, cookie_state)


def _load_sitemap_paths(transaction: Transaction, url: str) -> list[DiscoveryPath]:
    query = select(schema.urls.c.findings).where(schema.urls.c.key == make_sitemap_key(url))
    packed = transaction.connection.scalar(query)
    return [decision.path for decision in decode_decisions(url, packed)] if packed else []


def _enqueue_child_sitemaps(
    transaction: Transaction,
    enqueuer: Enqueuer,
    parents: list[DiscoveryPath],
    links: list[Link],
    cookie_state: str,
) -> None:
    """A sitemap's path inherits `is_seed`, which adds no prefix to the scope."""
    cookie_key = store_cookie_state(transaction.connection, cookie_state)
    paths = (
        replace(parent.follow_link(link), is_seed=parent.is_seed, cookie_key=cookie_key)
        for parent in parents
        for link in links
    )
    decisions = (PathDecision(path, _evaluate_sitemap(transaction, enqueuer, path)) for path in paths)
    enqueuer.store_decisions(transaction, decisions, is_sitemap=True)


def _evaluate_sitemap(transaction: Transaction, enqueuer: Enqueuer, path: DiscoveryPath) -> Verdict:
    if path.hop_path.count(Hop.PREREQUISITE) > MAX_SITEMAP_NESTING:
        return Verdict(
            False, f"trap: sitemaps nested more than {MAX_SITEMAP_NESTING} deep ({BUILT_IN_LIMIT})"
        )
    if path.redirect_count > transaction.settings.for_url(path.url).traps.redirects:
        return Verdict(False, "trap: a sitemap behind too many redirects (traps.redirects)")
    return enqueuer.scope.check_subresource(path.url)


def acquire_redirect_lease(
    transaction: Transaction, enqueuer: Enqueuer, source: UrlRow, url: str, cookie_state: str
) -> Lease | Verdict:
    """Return a lease on `url` with the token of `source`, or a verdict on following it without one."""
    target = _enqueue_redirect_target(transaction, enqueuer, source, Link(url, Hop.REDIRECT), cookie_state)
    if target.skip_code == SkipCode.LOGIN_REDIRECT:
        transaction.set_url_state(target, UrlState.QUEUED, reason=None)
        target = transaction.get_url_row(target.id)
    if target.state in (UrlState.REFUSED, UrlState.SKIPPED):
        return Verdict(False, target.reason)
    if target.token == source.token:
        return Verdict(True, "it is already in this redirect chain")
    if _is_redirect(transaction, target):
        return Verdict(True, "it is known to redirect")
    if target.state == UrlState.DONE:
        return Verdict(False, "it has been fetched already")
    if target.state != UrlState.QUEUED:
        return Verdict(False, "another page load is fetching it")
    if target.url != url:
        return Verdict(False, f"it is queued as {target.url}")
    if _inherits_other_cookies(transaction, target, cookie_state):
        return Verdict(False, "it is queued with the cookies of another referrer")
    if target.host != source.host:
        host = transaction.lock_host(target.host)
        settings = transaction.get_host_settings(host)
        next_start = host.get_next_start_time(settings)
        if next_start is None or next_start > transaction.now:
            return Verdict(False, "it is queued until its host's delay has passed")
        host.last_start = transaction.now
        if host.is_robots_pending(settings):
            host.starting = target.id
    return create_lease(transaction, enqueuer, target, source.token)


def _enqueue_redirect_target(
    transaction: Transaction, enqueuer: Enqueuer, source: UrlRow, link: Link, cookie_state: str
) -> UrlRow:
    if source.is_sitemap:
        enqueue_sitemaps(transaction, enqueuer, source.url, [link], cookie_state)
        return lock_url_by_key(transaction, make_sitemap_key(link.url))
    cookie_key = store_cookie_state(transaction.connection, cookie_state)
    requeue_unreplaced_links(transaction, enqueuer, source, [link])
    store_links(transaction, source, [link], cookie_key)
    paths = [replace(path.follow_link(link), cookie_key=cookie_key) for path in get_allowed_paths(source)]
    enqueuer.enqueue_paths(transaction, paths)
    return lock_url_by_key(transaction, enqueuer.make_key(paths[0]))


def _inherits_other_cookies(transaction: Transaction, target: UrlRow, cookie_state: str) -> bool:
    """A language switch redirects to a page that is also linked directly, and must not change that page."""
    path = select_best_decision(decode_decisions(target.url, target.findings)).path
    return (
        not path.redirect_count and load_cookie_state(transaction.connection, path.cookie_key) != cookie_state
    )


def _is_redirect(transaction: Transaction, row: UrlRow) -> bool:
    if row.state == UrlState.ACTIVE:  # otherwise two pages that redirect to each other would both stop
        return [link.hop for link in load_links(transaction, row)] == [Hop.REDIRECT]
    if row.state != UrlState.DONE:
        return False
    line = transaction.connection.scalar(
        select(schema.results.c.line).where(schema.results.c.url_id == row.id)
    )
    return line is not None and decode_result(line).redirect is not None
