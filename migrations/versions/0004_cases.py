"""Standings of sites, cases and their evidence; pages' directives, and a crawl's repeats."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("pages", sa.Column("credits", sa.Text))
    op.add_column("pages", sa.Column("sha256", sa.Text))
    op.add_column("pages", sa.Column("directives", sa.Text))
    op.create_table(
        "repeats",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("page_key", sa.LargeBinary, nullable=False),
        sa.Column("directives", sa.Text, nullable=False),
        sa.Index("repeats_page", "page_key"),
    )
    op.create_table(
        "standings",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("standing", sa.Text, nullable=False),
        sa.Column("names", sa.Text, nullable=False),
        sa.Index("standings_standing", "standing"),
    )
    op.create_table(
        "captures",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "unexamined",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("site", sa.Text),
    )
    op.create_table(
        "cases",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("original_key", sa.LargeBinary, nullable=False),
        sa.Column("copy_key", sa.LargeBinary, nullable=False),
        sa.Column("original", sa.Text, nullable=False),
        sa.Column("copy", sa.Text, nullable=False),
        sa.Column("original_site", sa.Text, nullable=False),
        sa.Column("copy_site", sa.Text, nullable=False),
        sa.Column("relation", sa.Text, nullable=False),
        sa.Column("taken", sa.Double, nullable=False),
        sa.Column("share", sa.Double, nullable=False),
        sa.Column("predates", sa.Boolean, nullable=False),
        sa.Column("original_snapshot", sa.LargeBinary, nullable=False),
        sa.Column("copy_snapshot", sa.LargeBinary, nullable=False),
        sa.Column("copy_rank", sa.BigInteger, nullable=False),
        sa.Column("copy_credits", sa.Text),
        sa.Column("credit", sa.Text, nullable=False),
        sa.Column("credit_words", sa.Text),
        sa.Column("taken_down", sa.BigInteger),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("note", sa.Text),
        sa.Column("events", sa.Text, nullable=False),
        sa.Column("untold", sa.Integer, nullable=False),
        sa.Column("passages", sa.Text, nullable=False),
        sa.Index("cases_original", "original_key"),
        sa.Index("cases_copy", "copy_key"),
    )
    op.create_table(
        "snapshots",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("site", sa.Text),
        sa.Column("published", sa.Text),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("read", sa.BigInteger, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("fetched", sa.Boolean, nullable=False),
        sa.Column("credits", sa.Text),
        sa.Column("metadata", sa.Text),
        sa.Column("sha256", sa.Text),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.Column("capture", sa.LargeBinary),
    )
