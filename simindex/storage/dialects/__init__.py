"""The differences between SQLite and PostgreSQL, behind the `DatabaseDialect` interface."""

from sqlalchemy import Connection

from simindex.errors import StoreError
from simindex.storage.dialects.base import (
    FOREIGN_DATABASE_MESSAGE,
    MISSING_INDEX_MESSAGE,
    DatabaseDialect,
    build_upgrade_required_error,
)
from simindex.storage.dialects.postgres import PostgresDialect
from simindex.storage.dialects.sqlite import SQLiteDialect

__all__ = [
    "FOREIGN_DATABASE_MESSAGE",
    "MISSING_INDEX_MESSAGE",
    "DatabaseDialect",
    "build_upgrade_required_error",
    "create_dialect",
    "get_dialect_class",
    "is_sqlite",
]


def create_dialect(location: str) -> DatabaseDialect:
    """Return the dialect for `location`, which is a file path or a database URL."""
    scheme, separator, url_without_scheme = location.partition("://")
    if not separator:
        return SQLiteDialect(location)
    scheme = scheme.strip().lower()
    if scheme == "sqlite":
        return SQLiteDialect(url_without_scheme.removeprefix("/"))
    # As in SQLAlchemy's URLs, the scheme may end in "+driver".
    if scheme.partition("+")[0] in ("postgresql", "postgres"):
        return PostgresDialect(url_without_scheme)
    raise StoreError(f"{scheme}://...", "the index location must be a file path, or a sqlite:/// or postgresql:// URL")


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def get_dialect_class(connection: Connection) -> type[DatabaseDialect]:
    """Return the dialect class of `connection`, for calling its static methods."""
    return SQLiteDialect if is_sqlite(connection) else PostgresDialect
