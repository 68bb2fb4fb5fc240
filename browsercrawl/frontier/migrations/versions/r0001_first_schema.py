"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    zero = sa.text("0")
    op.create_table(
        "urls",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("url", "host", "state", "findings")),
        *(sa.Column(name, sa.Text) for name in ("reason", "token")),
        *(
            sa.Column(name, sa.BigInteger, nullable=False, server_default=zero)
            for name in ("attempts", "interruptions")
        ),
        sa.Column("is_sitemap", sa.Boolean, nullable=False),
        sa.Column("hops", sa.Integer, nullable=False),
        sa.Column("due", sa.Double),
        sa.Index("urls_queue", "host", "state", "hops", "id"),
    )
    op.create_table(
        "links",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("url_id", sa.BigInteger, nullable=False, unique=True),
        sa.Column("key", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("outcome", "line")),
    )
    counts = ("queued", "resting", "active", "pages", "bytes", "failures")
    times = ("seconds", "seconds_to_answer", "last_start", "rest_until")
    op.create_table(
        "hosts",
        sa.Column("name", sa.Text, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False, server_default=zero) for name in counts),
        *(sa.Column(name, sa.Double, nullable=False, server_default=zero) for name in times),
        *(sa.Column(name, sa.Text) for name in ("paused", "reached_limit")),
        sa.Column("starting", sa.BigInteger),
        *(sa.Column(name, sa.Double) for name in ("crawl_delay", "ready_at")),
    )
    sparse = [("urls_due", "urls", "due"), ("urls_claimed", "urls", "token")]
    for index, table, column in [*sparse, ("hosts_ready", "hosts", "ready_at")]:
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(index, table, [column], sqlite_where=is_set, postgresql_where=is_set)
    sums = ("unfinished", "pages", "complete", "partial", "blocked", "failed", "bytes", "areas")
    totals = op.create_table(
        "totals",
        sa.Column("id", row_id, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False, server_default=zero) for name in sums),
        *(sa.Column(name, sa.Double, nullable=False, server_default=zero) for name in ("seconds", "ticked")),
    )
    op.bulk_insert(totals, [{"id": 1}])
    op.create_table(
        "workers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.create_table(
        "undelivered",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("worker", sa.Text, nullable=False, index=True),
        sa.Column("serial", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "areas",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("scope", sa.Text),
        sa.Column("max_hops", sa.BigInteger),
        sa.Column("prefix", sa.Text, nullable=False),
    )
    op.create_table(
        "likenesses",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("pages", sa.BigInteger, nullable=False, server_default=zero),
    )
    op.create_table(
        "robots",
        sa.Column("origin", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False, index=True),
        sa.Column("status", sa.Integer),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("fetched", sa.Double, nullable=False),
        sa.Column("crawl_delay", sa.Double),
    )
    op.create_table(
        "facts", sa.Column("name", sa.Text, primary_key=True), sa.Column("value", sa.Text, nullable=False)
    )
