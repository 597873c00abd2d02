"""Inter-process locks that allow one `sync` and one `reindex` at a time on an index.

Each lock belongs to a database connection, so it is released when its process ends.
"""

import logging
import sqlite3
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from sqlalchemy.exc import DBAPIError

from simindex.errors import StoreError
from simindex.storage.database import Store
from simindex.storage.dialects import postgres, sqlite_files

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.1
_ADVISORY_LOCK_IDS = {"sync": int.from_bytes(b"sims"), "reindex": int.from_bytes(b"simr")}

type _TryAcquire = Callable[[], bool]
"""A function that tries to acquire a lock without blocking, and returns whether it succeeded."""


@contextmanager
def acquire_command_lock(store: Store, command: Literal["sync", "reindex"], *, wait: bool = False) -> Iterator[None]:
    """Hold the lock of `command`, which excludes every other thread and process on any machine.

    If the lock is taken, block until it is free if `wait` is true, and otherwise raise `StoreError`.
    """
    open_lock = _open_file_lock if store.open().dialect.name == "sqlite" else _open_advisory_lock
    with open_lock(store, command) as try_acquire:
        if not try_acquire():
            if not wait:
                raise StoreError(store.display_name, f"another {command} is running", "busy")
            logger.info("%s: waiting for another command's %s", store.display_name, command)
            while not try_acquire():
                time.sleep(_POLL_INTERVAL_SECONDS)
        yield


@contextmanager
def _open_file_lock(store: Store, command: str) -> Iterator[_TryAcquire]:
    """Open a lock that is a write transaction on an empty SQLite database beside the index.

    SQLite's locks also exclude other threads, work on every platform, and are not inherited by forked workers.
    """
    with store.begin_read() as connection:
        index_path = Path(connection.exec_driver_sql("PRAGMA database_list").all()[0].file)
    if not sqlite_files.is_writable(index_path):
        raise StoreError(store.display_name, "the index or its directory is read-only", "read-only")
    lock_path = f"{index_path}-{command}"
    # Whoever can open the lock file can block the command, so it follows the mode of the index.
    index_mode = stat.S_IMODE(index_path.stat().st_mode)
    try:
        sqlite_files.create_file_if_missing(Path(lock_path), index_mode)
        lock_connection = sqlite3.connect(lock_path, timeout=0, isolation_level=None, check_same_thread=False)
    except (sqlite3.Error, OSError) as error:
        raise StoreError(lock_path, str(error)) from None
    sqlite_files.set_file_mode(Path(lock_path), index_mode)

    def try_acquire() -> bool:
        try:
            lock_connection.executescript("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return False
            raise StoreError(lock_path, str(error)) from None
        return True

    with closing(lock_connection):
        yield try_acquire


@contextmanager
def _open_advisory_lock(store: Store, command: str) -> Iterator[_TryAcquire]:
    """Open a session-level PostgreSQL advisory lock."""
    lock_key = postgres.build_lock_key(_ADVISORY_LOCK_IDS[command])
    with store.begin_read() as connection:
        # The lock needs no transaction, and an open snapshot would block vacuuming for as long as the command runs.
        connection.exec_driver_sql("ROLLBACK")

        def try_acquire() -> bool:
            return bool(connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({lock_key})").scalar())

        try:
            yield try_acquire
        finally:
            with suppress(DBAPIError):
                connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")
