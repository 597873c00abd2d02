"""A per-host FIFO queue of the URLs that are waiting to be fetched."""

import pickle
import sqlite3
from collections import Counter

from simindex.models.sources import UrlSource

MAX_ACTIVE_HOST_COUNT = 1000
"""The maximum number of hosts with active fetches, including fetches that are waiting for the rate limit."""

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE seen_urls (url TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE queued_sources (id INTEGER PRIMARY KEY, host TEXT, source BLOB);
    CREATE INDEX queued_sources_by_host ON queued_sources (host);
    CREATE TABLE deferred_hosts (host TEXT UNIQUE);
"""


class PerHostQueue:
    """Admits up to `slots_per_host` URLs of each host, so that one slow host causes no head-of-line blocking.

    The other URLs wait in a temporary SQLite database, which spills to disk as it grows.
    """

    def __init__(self, slots_per_host: int) -> None:
        self._slots_per_host = slots_per_host
        self._active_counts_by_host = Counter[str]()
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._connection.executescript(_SCHEMA)

    def close(self) -> None:
        """Delete the temporary database."""
        self._connection.close()

    @property
    def is_full(self) -> bool:
        """Whether a URL of a new host would have to wait."""
        return len(self._active_counts_by_host) >= MAX_ACTIVE_HOST_COUNT

    def try_mark_seen(self, url: str) -> bool:
        """Mark `url` as seen, and return whether it is new."""
        return self._connection.execute("INSERT OR IGNORE INTO seen_urls VALUES (?)", (url,)).rowcount == 1

    def acquire_or_enqueue(self, source: UrlSource) -> bool:
        """Acquire a slot for `source` and return True, or queue it for a later `release_slot` and return False."""
        host = _get_host(source)
        if host not in self._active_counts_by_host and self.is_full:
            self._connection.execute("INSERT OR IGNORE INTO deferred_hosts VALUES (?)", (host,))
        elif self._active_counts_by_host[host] < self._slots_per_host:
            self._active_counts_by_host[host] += 1
            return True
        self._connection.execute("INSERT INTO queued_sources VALUES (NULL, ?, ?)", (host, pickle.dumps(source)))
        return False

    def release_slot(self, source: UrlSource) -> list[UrlSource]:
        """Release the slot of `source`, and return the queued sources that acquire a slot as a result."""
        host = _get_host(source)
        self._active_counts_by_host[host] -= 1
        ready_sources = self._dequeue_sources(host)
        while not self.is_full:
            row = self._connection.execute("SELECT host FROM deferred_hosts LIMIT 1").fetchone()
            if row is None:
                break
            (deferred_host,) = row
            self._connection.execute("DELETE FROM deferred_hosts WHERE host = ?", (deferred_host,))
            ready_sources += self._dequeue_sources(deferred_host)
        return ready_sources

    def _dequeue_sources(self, host: str) -> list[UrlSource]:
        """Fill the free slots of `host` with its oldest queued sources, and return those."""
        free_slot_count = self._slots_per_host - self._active_counts_by_host[host]
        query = "SELECT id, source FROM queued_sources WHERE host = ? ORDER BY id LIMIT ?"
        rows = self._connection.execute(query, (host, free_slot_count)).fetchall()
        self._connection.executemany("DELETE FROM queued_sources WHERE id = ?", [(row_id,) for row_id, _ in rows])
        self._active_counts_by_host[host] += len(rows)
        if not self._active_counts_by_host[host]:
            del self._active_counts_by_host[host]
        return [pickle.loads(pickled_source) for _, pickled_source in rows]


def _get_host(source: UrlSource) -> str:
    """Return the host and port of `source`, whose URL is normalized."""
    return source.url.split("/", 3)[2]
