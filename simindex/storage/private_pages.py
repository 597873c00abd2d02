"""Detection of stored content that was fetched with credentials."""

from sqlalchemy import Connection, text

# The condition must be spelled as in the partial indexes, or SQLite scans the tables.
_HAS_PRIVATE_PAGES_QUERY = text(
    "SELECT EXISTS (SELECT 1 FROM pages WHERE is_private) OR EXISTS (SELECT 1 FROM snapshots WHERE is_private)"
)


def has_private_pages(connection: Connection) -> bool:
    """Return whether any page, or any snapshot of a case, was fetched with credentials."""
    return bool(connection.scalar(_HAS_PRIVATE_PAGES_QUERY))
