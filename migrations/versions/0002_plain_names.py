"""Plain names for the tables, and a code for each failure."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TABLES = {"chrome": "boilerplate", "readings": "fetch_options", "marks": "stamps", "news": "unreported"}
COLUMNS = [("fetch_options", "reading", "options"), ("watches", "reading", "options"), ("stamps", "marked", "read")]


def upgrade() -> None:
    for old, new in TABLES.items():
        op.rename_table(old, new)
        if op.get_bind().dialect.name == "postgresql":
            op.execute(f"ALTER INDEX {old}_pkey RENAME TO {new}_pkey")
            op.execute(f"ALTER SEQUENCE IF EXISTS {old}_id_seq RENAME TO {new}_id_seq")
    for table, old, new in COLUMNS:
        op.alter_column(table, old, new_column_name=new)
    op.add_column("failures", sa.Column("code", sa.Text, nullable=False, server_default="unknown"))
