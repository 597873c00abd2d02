"""The key-value settings of an index. `schema.settings` lists their names."""

from sqlalchemy import Connection, delete, insert

from simindex.errors import StoreError
from simindex.storage.schema import settings
from simindex.storage.statements import fetch_rows
from simindex.text.minhash import get_fingerprint_version


def get_setting(connection: Connection, name: str) -> str | None:
    """Return the value of the setting `name`, or None if it is not set."""
    rows = fetch_rows(connection, "SELECT value FROM settings WHERE name = :name", name=name)
    return rows[0][0] if rows else None


def set_setting(connection: Connection, name: str, value: str | None) -> None:
    """Set the setting `name`, or delete it if `value` is None."""
    connection.execute(delete(settings).where(settings.c.name == name))
    if value is not None:
        connection.execute(insert(settings), {"name": name, "value": value})


def validate_fingerprint_version(connection: Connection) -> None:
    """Raise `StoreError` if the index's fingerprint version has changed since this process opened and verified it."""
    if get_setting(connection, "fingerprint_version") not in (None, get_fingerprint_version()):
        raise StoreError("the index", "another version of simindex has recomputed its fingerprints; run this again")
