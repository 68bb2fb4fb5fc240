"""Checks discovery paths against the scope, deduplicates their URLs and queues the allowed ones.

Each URL stores every path that no other path dominates, and each page stores its links. A better path to a
finished page propagates through those links, and rejected paths are checked again when the scope grows.
The set of crawled pages therefore does not depend on the order of discovery.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched
from posixpath import commonpath
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select

from browsercrawl.frontier import schema
from browsercrawl.frontier.database import insert_rows, iter_rows, upsert_row
from browsercrawl.frontier.schema import Priority, UrlState
from browsercrawl.frontier.serialization import (
    decode_decisions,
    decode_links,
    encode_decisions,
    encode_links,
    make_exact_key,
    make_sitemap_key,
    make_url_key,
)
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.model import Hop, Link
from browsercrawl.policy.discovery_path import (
    DiscoveryPath,
    PathDecision,
    SeedOptions,
    merge_decision,
    select_best_decision,
)
from browsercrawl.policy.scope import Scope
from browsercrawl.policy.seed_prefixes import SeedPrefixes, get_seed_prefix
from browsercrawl.policy.signed_urls import is_urgent
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

_INSERT_BATCH_SIZE = 1000
_MAX_CACHED_URLS = 10_000

_SELECT_URLS_BY_KEYS = select(schema.urls).where(schema.urls.c.key.in_(bindparam("keys", expanding=True)))
_LOCK_URL = select(schema.urls).where(schema.urls.c.key == bindparam("key")).with_for_update()
_SELECT_LINKS = select(schema.links).where(schema.links.c.id == bindparam("id_"))


def get_allowed_paths(row: UrlRow) -> list[DiscoveryPath]:
    return [path for path, verdict in decode_decisions(row.url, row.findings) if verdict.allowed]


def store_links(transaction: Transaction, row: UrlRow, links: list[Link], cookie_key: str) -> None:
    upsert_row(
        transaction.connection, schema.links, id=row.id, packed=encode_links(links), cookie_key=cookie_key
    )


def load_links(transaction: Transaction, row: UrlRow) -> list[Link]:
    stored = transaction.connection.execute(_SELECT_LINKS, {"id_": row.id}).first()
    return decode_links(stored.packed) if stored else []


def lock_url_by_key(transaction: Transaction, key: str) -> UrlRow:
    return transaction.connection.execute(_LOCK_URL, {"key": key}).one()


class Enqueuer:
    def __init__(self, settings: Settings) -> None:
        self.prefix_cache = PrefixCache()
        self.scope = Scope(settings, self.prefix_cache.prefixes)
        # Most links repeat from page to page. Stored decisions only improve, so stale entries are safe.
        self._cached_decisions: dict[str, list[PathDecision]] = {}

    def make_key(self, path: DiscoveryPath) -> str:
        canonical_url = self.scope.canonicalize_url(path.url)
        # If one variant of a URL redirects to another, both must be fetched.
        if (
            path.redirect_count
            and path.via not in (None, path.url)
            and canonical_url == self.scope.canonicalize_url(str(path.via))
        ):
            return make_exact_key(path.url)
        return make_url_key(canonical_url)

    def extend_paths(
        self, parents: list[DiscoveryPath], links: list[Link], cookie_key: str
    ) -> Iterator[DiscoveryPath]:
        """Yield the path from each parent to each link, unless a cached path dominates it."""
        for parent in (replace(path, cookie_key=cookie_key) for path in parents):
            best_case = parent.follow_link(Link(parent.url)).reset_hops_outside()
            for link in links:
                known_decisions = (
                    self._cached_decisions.get(link.url, ())
                    if link.hop is Hop.LINK and not link.action
                    else ()
                )
                for path, verdict in known_decisions:
                    if verdict.allowed and path.dominates(best_case):
                        break
                else:
                    yield parent.follow_link(link)

    def enqueue_paths(self, transaction: Transaction, paths: Iterable[DiscoveryPath]) -> None:
        self.prefix_cache.refresh(transaction)
        sources = deque([iter(paths)])
        while sources:
            decisions = filter(self._may_improve, map(self.scope.evaluate_path, sources.popleft()))
            for batch in batched(decisions, _INSERT_BATCH_SIZE, strict=False):
                seeds = [path for path, verdict in batch if path.is_seed and verdict.allowed]
                sources.extend(self._store_batch(transaction, batch, is_sitemap=False))
                if seeds:
                    sources.append(self.prefix_cache.add_seeds(transaction, seeds))

    def store_decisions(
        self, transaction: Transaction, decisions: Iterator[PathDecision], *, is_sitemap: bool = False
    ) -> None:
        """Store decisions made outside the scope rules, without propagating them through links."""
        for batch in batched(decisions, _INSERT_BATCH_SIZE, strict=False):
            self._store_batch(transaction, batch, is_sitemap=is_sitemap)

    def _may_improve(self, decision: PathDecision) -> bool:
        known_decisions = self._cached_decisions.get(decision.path.url)
        return not (
            known_decisions
            and not decision.path.redirect_count
            and any(known.supersedes(decision) for known in known_decisions)
        )

    def _store_batch(
        self, transaction: Transaction, batch: Iterable[PathDecision], *, is_sitemap: bool
    ) -> list[Iterator[DiscoveryPath]]:
        """Returns the paths through each finished page for which `batch` contains a better path."""
        keyed = [
            (
                make_sitemap_key(decision.path.url) if is_sitemap else self.make_key(decision.path),
                decision,
            )
            for decision in batch
        ]
        rows = {
            row.key: row
            for row in transaction.connection.execute(
                _SELECT_URLS_BY_KEYS, {"keys": [key for key, _ in keyed]}
            )
        }
        keyed = [
            (key, decision)
            for key, decision in keyed
            if not decision.is_veto or _lock_for_veto(transaction, rows, key)
        ]
        decisions = {key: decode_decisions(row.url, row.findings) for key, row in rows.items()}
        improvements: dict[str, list[DiscoveryPath]] = {}
        if len(self._cached_decisions) > _MAX_CACHED_URLS:
            self._cached_decisions.clear()
        for key, decision in keyed:
            merged = merge_decision(decisions[key], decision) if key in decisions else [decision]
            if merged is not None:
                decisions[key] = merged
                improvements.setdefault(key, []).extend([decision.path] if decision.verdict.allowed else [])
            if not is_sitemap and not decision.path.redirect_count:
                self._cached_decisions[decision.path.url] = decisions[key]

        self._insert_urls(
            transaction,
            [_make_url_columns(decisions[key], key, is_sitemap) for key in improvements if key not in rows],
        )
        child_paths = []
        for key in filter(rows.__contains__, improvements):
            row = rows[key]
            _update_url_columns(transaction, row, _make_url_columns(decisions[key], key, is_sitemap))
            if improvements[key] and row.state == UrlState.DONE:
                child_paths.append(self.follow_stored_links(transaction, row, improvements[key]))
        return child_paths

    def follow_stored_links(
        self, transaction: Transaction, row: UrlRow, paths: list[DiscoveryPath]
    ) -> Iterator[DiscoveryPath]:
        if stored := transaction.connection.execute(_SELECT_LINKS, {"id_": row.id}).first():
            parents = [replace(path, url=row.url) for path in paths]
            yield from self.extend_paths(parents, decode_links(stored.packed), stored.cookie_key or "")

    @staticmethod
    def _insert_urls(transaction: Transaction, rows: list[dict[str, Any]]) -> None:
        if rows:
            insert_rows(transaction.connection, schema.urls, rows)
        queued = Counter(row["host"] for row in rows if row["state"] is UrlState.QUEUED)
        transaction.lock_hosts_by_name(queued)
        for host, added_count in queued.items():
            transaction.update_host_count(host, UrlState.QUEUED, added_count)


def _make_url_columns(decisions: list[PathDecision], key: str, is_sitemap: bool) -> dict[str, Any]:
    path, verdict = decisions[0] if len(decisions) == 1 else select_best_decision(decisions)
    return {
        "key": key,
        "url": path.url,
        "host": urls.split_url(path.url).authority,
        "is_sitemap": is_sitemap,
        "state": UrlState.QUEUED if verdict.allowed else UrlState.REFUSED,
        "hops": 1 if is_sitemap else path.hops,  # sitemaps come after the seeds
        "priority": Priority.URGENT if is_urgent(path) else Priority.NORMAL,
        "findings": encode_decisions(decisions),
        "reason": None if verdict.allowed else verdict.reason,
    }


def _lock_for_veto(transaction: Transaction, rows: dict[str, UrlRow], key: str) -> bool:
    """Lock and reload a queued row. False if the URL is leased or done, so that a veto is too late."""
    if key in rows and rows[key].state in (UrlState.QUEUED, UrlState.RETRY_WAIT):
        transaction.lock_host(rows[key].host)
        rows[key] = lock_url_by_key(transaction, key)
    return key not in rows or rows[key].state not in (UrlState.ACTIVE, UrlState.DONE)


def _update_url_columns(transaction: Transaction, row: UrlRow, columns: dict[str, Any]) -> None:
    # With a better path, a URL that was cut may be a seed or a sitemap entry, so it is reviewed again.
    if UrlState.REFUSED in (row.state, columns["state"]) or row.cut_pattern:
        transaction.set_url_state(row, **columns)
    else:
        transaction.update_url(row, hops=columns["hops"], findings=columns["findings"])


class PrefixCache:
    """The in-scope URL prefixes. Each seed adds one, as does each same-site redirect of a seed."""

    def __init__(self) -> None:
        self.prefixes = SeedPrefixes()
        self._last_loaded_id = 0

    def refresh(self, transaction: Transaction) -> None:
        """Load the prefixes that previous runs and other workers added."""
        if self._last_loaded_id < transaction.prefix_count:
            self.load_new_rows(transaction.connection)

    def load_new_rows(self, connection: Connection) -> None:
        for row in connection.execute(
            select(schema.scope_prefixes).where(schema.scope_prefixes.c.id > self._last_loaded_id)
        ):
            self.prefixes.add_prefix(SeedOptions(row.scope, row.max_hops), row.prefix)
            self._last_loaded_id = max(self._last_loaded_id, row.id)

    def add_seeds(self, transaction: Transaction, seeds: list[DiscoveryPath]) -> Iterator[DiscoveryPath]:
        """Add the prefixes of `seeds`. Returns the stored paths whose decision may change as a result."""
        rows, added_prefixes = [], []
        for seed in seeds:
            prefix = get_seed_prefix(seed, transaction.settings.for_url(seed.url))
            if self.prefixes.add_prefix(seed.seed_options, prefix):
                self._last_loaded_id = transaction.prefix_count = transaction.prefix_count + 1
                rows.append({"id": self._last_loaded_id, "prefix": prefix, **seed.seed_options._asdict()})
                added_prefixes.append((seed.url, prefix))
        if rows:
            transaction.connection.execute(schema.scope_prefixes.insert(), rows)
        has_started = transaction.last_update_time > 0  # before the first lease, only seeds are stored
        return iter_rejected_paths(
            transaction, _make_prefix_conditions(added_prefixes) if has_started else []
        )


def _make_prefix_conditions(added_prefixes: list[tuple[str, str]]) -> list[ColumnElement[bool]]:
    """Return SQL conditions that match a superset of the URLs under each (seed URL, prefix) pair."""
    host, url = schema.urls.c.host, schema.urls.c.url
    domains = set()
    paths_by_site = defaultdict(list)
    for seed_url, prefix in added_prefixes:
        parts = urls.split_url(seed_url)
        _, is_on_one_site, prefix_path = prefix.partition(")")
        if is_on_one_site:
            paths_by_site[parts.authority.removeprefix("www.")].append(prefix_path.partition("//")[0] or "/")
        else:
            domains.add(urls.get_registered_domain(parts.host) if prefix else "")
    return [host.contains(domain, autoescape=True) for domain in domains] + [
        host.in_([site, f"www.{site}"]) & url.icontains(commonpath(site_paths), autoescape=True)
        for site, site_paths in paths_by_site.items()
    ]


def iter_rejected_paths(
    transaction: Transaction, conditions: list[ColumnElement[bool]]
) -> Iterator[DiscoveryPath]:
    """Yield the paths to matching URLs that were rejected, or that have hops outside the scope."""
    is_live_page = ~schema.urls.c.is_sitemap & (schema.urls.c.state != schema.UrlState.SKIPPED)
    for condition in conditions:
        for row in iter_rows(transaction.connection, schema.urls, condition, is_live_page):
            for path, verdict in decode_decisions(row.url, row.findings):
                if not verdict.allowed or path.hops_outside:
                    yield path
