"""Record which snapshots were fetched with credentials, and index the private pages and snapshots.

A snapshot gets the value of its page. It stays NULL if that page was removed.
"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("snapshots", sa.Column("is_private", sa.Boolean))
    op.execute("UPDATE snapshots SET is_private = pages.is_private FROM pages WHERE pages.url = snapshots.url")
    condition = sa.text("is_private")
    for table in ("pages", "snapshots"):
        op.create_index(f"{table}_private", table, ["is_private"], sqlite_where=condition, postgresql_where=condition)
