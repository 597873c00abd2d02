"""Earlier versions of pages, and what the nightly run needs to protect them."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "versions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("page_key", sa.LargeBinary, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("words", sa.Integer, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.Column("published", sa.Text),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("stored", sa.BigInteger, nullable=False),
        sa.Column("replaced", sa.BigInteger, nullable=False),
    )
    op.create_index("versions_page", "versions", ["page_key"])
    op.create_table(
        "reported_stories",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("story", sa.LargeBinary, nullable=False),
    )
    op.add_column("pages", sa.Column("private", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("failures", sa.Column("since", sa.BigInteger))
