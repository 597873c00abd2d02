"""A temporary map outside the index, for a run that must track more keys than fit in memory."""

import sqlite3
from collections.abc import Iterable, Mapping
from hashlib import blake2b

import orjson


class IntegerSpillMap:
    """A map from signed 64-bit integers to signed 64-bit integers, which spills to a temporary file as it grows."""

    def __init__(self) -> None:
        # For an empty name, SQLite creates a temporary database, and deletes it when the connection closes.
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._connection.executescript("PRAGMA journal_mode = OFF; CREATE TABLE map (key INTEGER PRIMARY KEY, value)")

    def get_values(self, keys: Iterable[int]) -> dict[int, int]:
        """Return the value of each of `keys` that is present."""
        query = "SELECT key, value FROM map WHERE key IN (SELECT value FROM json_each(?))"
        return dict(self._connection.execute(query, [orjson.dumps(sorted(keys)).decode()]))

    def set_values(self, values_by_key: Mapping[int, int]) -> None:
        self._connection.executemany("REPLACE INTO map VALUES (?, ?)", sorted(values_by_key.items()))

    def close(self) -> None:
        self._connection.close()


def hash_key_to_int(key: str) -> int:
    """Return a signed 64-bit hash of `key`. Unlike the built-in `hash`, it is the same in every process."""
    return int.from_bytes(blake2b(key.encode(errors="replace"), digest_size=8).digest(), signed=True)
