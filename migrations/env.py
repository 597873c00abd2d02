"""Alembic's environment. It migrates on the connection that `Store` passes in, or else the index at SIMINDEX_DB."""

import os

from alembic import context
from sqlalchemy import Connection

from simindex.storage import Store
from simindex.storage.schema import metadata


def should_include_name(name: str | None, object_type: str, parent_names: object) -> bool:
    """Return whether autogenerate compares an object. `fulltext` and its FTS5 shadow tables are not in `metadata`."""
    is_fulltext_table = object_type == "table" and (name or "").startswith("fulltext")
    return not is_fulltext_table


def run_migrations(connection: Connection) -> None:
    context.configure(
        connection=connection, target_metadata=metadata, render_as_batch=True, include_name=should_include_name
    )
    context.run_migrations()


if "connection" in context.config.attributes:
    run_migrations(context.config.attributes["connection"])
else:
    with Store(os.environ["SIMINDEX_DB"]).begin_migration() as connection:
        run_migrations(connection)
