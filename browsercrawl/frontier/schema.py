"""The frontier's tables. Every change needs a migration, listed in `REVISIONS`.

Some tables and values keep the stored names of the first revision, so their Python names differ.
"""

from enum import IntEnum, StrEnum
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

REVISIONS = ("0001", "0002", "0003")
READABLE_REVISIONS = REVISIONS
"""The revisions that have every column that `FrontierReader` selects. It opens them without a migration."""


class UrlState(StrEnum):
    QUEUED = "queued"
    RETRY_WAIT = "resting"  # until its next attempt is due
    ACTIVE = "active"
    DONE = "done"
    SKIPPED = "skipped"  # accepted by the scope, then dropped
    REFUSED = "refused"  # every path found so far was rejected


class Priority(IntEnum):
    """A host's queued URLs are leased in this order, then by hops."""

    URGENT = -1
    NORMAL = 0
    LOW = 1  # its pattern has stopped yielding content


def _make_id_column() -> Column[Any]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _make_number_columns(
    column_type: type[BigInteger] | type[Double[float]], *names: str
) -> list[Column[Any]]:
    return [Column(name, column_type, nullable=False, server_default=text("0")) for name in names]


def _make_partial_index(name: str, column: str) -> Index:
    is_set = text(f"{column} IS NOT NULL")
    return Index(name, column, sqlite_where=is_set, postgresql_where=is_set)


metadata = MetaData()

urls = Table(
    "urls",
    metadata,
    _make_id_column(),
    Column("key", Text, nullable=False, unique=True),
    Column("url", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("is_sitemap", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("hops", Integer, nullable=False),
    Column("findings", Text, nullable=False),  # its `PathDecision` list, as JSON
    Column("reason", Text),  # why it was refused or skipped
    *_make_number_columns(BigInteger, "attempts", "interruptions"),
    Column("token", Text),  # of its lease: the worker's name, a space, and a random part
    Column("due", Double),  # when its lease or its retry delay expires
    Column("skip_code", Text),  # a `SkipCode`
    *_make_number_columns(BigInteger, "priority"),
    Column("novelty", Integer),  # the page's `Novelty`, raised by that of the pages found through it
    Column("signature", BigInteger),  # the hash of a text that first appeared on this page
    Column("cut_pattern", Text),  # the name of the pattern for which it was skipped
    Index("urls_queue", "host", "state", "priority", "hops", "id"),
    _make_partial_index("urls_due", "due"),
    _make_partial_index("urls_claimed", "token"),
)

links = Table(
    "links",
    metadata,
    _make_id_column(),  # the page's id in `urls`
    Column("packed", LargeBinary, nullable=False),
    Column("cookie_key", Text),  # of the state that the links inherit
)

cookie_states = Table(
    "cookie_states",
    metadata,
    Column("key", Text, primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)

results = Table(
    "results",
    metadata,
    _make_id_column(),
    Column("url_id", BigInteger, nullable=False, unique=True),
    Column("key", Text, nullable=False, index=True),
    Column("outcome", Text, nullable=False),
    Column("line", Text, nullable=False),  # the `PageResult`, as JSON
)

hosts = Table(
    "hosts",
    metadata,
    Column("name", Text, primary_key=True),
    *_make_number_columns(BigInteger, "queued", "resting", "active", "pages", "bytes", "failures"),
    *_make_number_columns(Double, "seconds", "seconds_to_answer", "last_start", "rest_until"),
    Column("crawl_delay", Double),
    Column("starting", BigInteger),
    Column("paused", Text),
    Column("reached_limit", Text),
    Column("ready_at", Double),
    _make_partial_index("hosts_ready", "ready_at"),
)

totals = Table(  # one row; its row lock is the crawl's write lock
    "totals",
    metadata,
    _make_id_column(),
    *_make_number_columns(
        BigInteger, "unfinished", "pages", "complete", "partial", "blocked", "failed", "bytes"
    ),
    *_make_number_columns(Double, "seconds", "ticked"),
    *_make_number_columns(BigInteger, "areas"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("expires", Double, nullable=False),
)

pending_uploads = Table(  # finished pages whose records are only on their worker's disk so far
    "undelivered",
    metadata,
    _make_id_column(),  # the page's id in `urls`
    Column("worker", Text, nullable=False, index=True),
    Column("serial", BigInteger, nullable=False),  # the worker's `finished_count`
)

scope_prefixes = Table(
    "areas",
    metadata,
    _make_id_column(),
    Column("scope", Text),
    Column("max_hops", BigInteger),
    Column("prefix", Text, nullable=False),
)

content_fingerprints = Table(
    "likenesses",
    metadata,
    Column("key", Text, primary_key=True),
    *_make_number_columns(BigInteger, "pages"),
)

pattern_stats = Table(
    "pattern_stats",
    metadata,
    Column("key", Text, primary_key=True),
    *_make_number_columns(
        BigInteger, "page_count", "empty_count", "empty_streak", "weak_streak", "longest_gap", "cut_count"
    ),
)

content_hashes = Table(  # a log: each row holds the hashes that one page added
    "content_hashes",
    metadata,
    _make_id_column(),
    Column("packed", LargeBinary, nullable=False),
)

robots = Table(
    "robots",
    metadata,
    Column("origin", Text, primary_key=True),
    Column("host", Text, nullable=False, index=True),
    Column("status", Integer),
    Column("body", LargeBinary, nullable=False),
    Column("fetched", Double, nullable=False),
    Column("crawl_delay", Double),
)

key_values = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

PRUNED_HOST = "pruned.invalid"
PRUNED_URL = f"http://{PRUNED_HOST}/"
