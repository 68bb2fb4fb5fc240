"""Adds cookie states, which URLs inherit from their referrers, and skip codes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "cookie_states",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.add_column("links", sa.Column("cookie_key", sa.Text))
    op.add_column("urls", sa.Column("skip_code", sa.Text))
    op.execute(
        "UPDATE urls SET skip_code = 'login_redirect' WHERE reason = 'it is on the way to a login page'"
    )
