"""Add the doubt and the earlier evidence of a case.

The doubt of an existing case is NULL, so it is assessed from its snapshots when the case is next read or written.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for column_name in ("doubt", "doubt_words", "doubt_url", "earlier_evidence"):
        op.add_column("cases", sa.Column(column_name, sa.Text))
    condition = sa.text("doubt IS NULL")
    op.create_index("cases_unassessed", "cases", ["id"], sqlite_where=condition, postgresql_where=condition)
