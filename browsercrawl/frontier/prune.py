"""Removes pruned URLs from a frontier."""

from typing import Protocol

from sqlalchemy import Connection, select

from browsercrawl.frontier import schema
from browsercrawl.frontier.database import Database, iter_rows, upsert_row
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.frontier.schema import PRUNED_HOST, PRUNED_URL, UrlState
from browsercrawl.frontier.serialization import decode_links, encode_links
from browsercrawl.frontier.transaction import Transaction, UrlRow
from browsercrawl.policy.discovery_path import DiscoveryPath
from browsercrawl.policy.seed_prefixes import get_seed_prefix
from browsercrawl.settings.model import Settings
from browsercrawl.settings.scope import Seed

_PRUNED = "pruned"  # a key in `key_values`, and the reason code of each tombstone


class UrlPruner(Protocol):
    def should_erase_url(self, url: str) -> bool: ...
    def erase_urls(self, text: str) -> str: ...
    def prune_line(self, line: str) -> str | None: ...


def prune_frontier(database_url: str, settings: Settings, pruner: UrlPruner) -> None:
    """Each pruned URL leaves a tombstone with its hashed key, so a resumed crawl does not fetch it again."""
    database = Database(database_url, writable=True)
    try:
        with database.begin_write(durable=True) as connection:
            transaction = Transaction(connection, settings)
            _prune_results(transaction, pruner)
            _prune_urls(transaction, pruner)
            transaction.flush()
            _prune_links(connection, pruner)
            _prune_hosts(connection, settings, pruner)
            connection.execute(schema.cookie_states.delete())  # any cookie may derive from a pruned page
            connection.execute(schema.content_hashes.delete())
            upsert_row(connection, schema.key_values, name=_PRUNED, value="true")
        database.compact()
    finally:
        database.close()


def was_pruned(database_url: str) -> bool:
    """Earlier releases wrote only the tombstones, not the key."""
    with FrontierReader(database_url) as frontier:
        return bool(frontier.get_value(_PRUNED)) or _PRUNED in frontier.count_skipped_urls()


def _prune_results(transaction: Transaction, pruner: UrlPruner) -> None:
    results = schema.results
    for result in iter_rows(transaction.connection, results):
        line = pruner.prune_line(result.line)
        if line is None:
            row = transaction.get_url_row(result.url_id)
            transaction.remove_result(row)
            _write_tombstone(transaction, row)
        elif line != result.line:
            transaction.connection.execute(results.update().where(results.c.id == result.id), {"line": line})


def _prune_urls(transaction: Transaction, pruner: UrlPruner) -> None:
    for row in iter_rows(transaction.connection, schema.urls):
        if pruner.should_erase_url(row.url):
            _write_tombstone(transaction, row)
        findings = pruner.erase_urls(row.findings)
        if findings != row.findings:
            transaction.update_url(row, findings=findings)


def _write_tombstone(transaction: Transaction, row: UrlRow) -> None:
    transaction.set_url_state(row, UrlState.SKIPPED, url=PRUNED_URL, host=PRUNED_HOST, reason=_PRUNED)
    transaction.connection.execute(schema.links.delete().where(schema.links.c.id == row.id))


def _prune_links(connection: Connection, pruner: UrlPruner) -> None:
    table = schema.links
    for row in iter_rows(connection, table):
        links = decode_links(row.packed)
        remaining_links = [link for link in links if not pruner.should_erase_url(link.url)]
        if len(remaining_links) < len(links):
            connection.execute(
                table.update().where(table.c.id == row.id), {"packed": encode_links(remaining_links)}
            )


def _prune_hosts(connection: Connection, settings: Settings, pruner: UrlPruner) -> None:
    known_hosts = select(schema.urls.c.host)
    connection.execute(schema.hosts.delete().where(schema.hosts.c.name.not_in(known_hosts)))
    connection.execute(schema.robots.delete().where(schema.robots.c.host.not_in(known_hosts)))
    remaining_seeds = [seed for seed in settings.seeds if not pruner.should_erase_url(seed.url)]
    for prefix in _get_scope_prefixes(settings.seeds, settings) - _get_scope_prefixes(
        remaining_seeds, settings
    ):
        connection.execute(schema.scope_prefixes.delete().where(schema.scope_prefixes.c.prefix == prefix))


def _get_scope_prefixes(seeds: list[Seed], settings: Settings) -> set[str]:
    return {get_seed_prefix(DiscoveryPath.from_seed(seed), settings.for_url(seed.url)) for seed in seeds}
