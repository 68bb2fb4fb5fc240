"""Adds queue priorities, and the statistics with which unproductive URL patterns are cut."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("urls", sa.Column("priority", sa.BigInteger, nullable=False, server_default=sa.text("0")))
    op.add_column("urls", sa.Column("novelty", sa.Integer))
    op.add_column("urls", sa.Column("signature", sa.BigInteger))
    op.add_column("urls", sa.Column("cut_pattern", sa.Text))
    op.drop_index("urls_queue", "urls")
    op.create_index("urls_queue", "urls", ["host", "state", "priority", "hops", "id"])
    counters = ("page_count", "empty_count", "empty_streak", "weak_streak", "longest_gap", "cut_count")
    op.create_table(
        "pattern_stats",
        sa.Column("key", sa.Text, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False, server_default=sa.text("0")) for name in counters),
    )
    op.create_table(
        "content_hashes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
