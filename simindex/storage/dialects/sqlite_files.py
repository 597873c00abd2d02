"""The files of a SQLite index: their permissions, their copies, and the disk space that they need."""

import filecmp
import math
import os
import shutil
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from simindex.errors import StoreError

PRIVATE_FILE_MODE = 0o600
"""The mode of a new index and of every copy. SQLite gives the WAL and shared-memory files the mode of their index."""

_BACKUP_STEP_PAGE_COUNT = 4096
_BYTES_PER_MEGABYTE = 1_000_000

# Closing a descriptor drops all of the process's POSIX locks on that file. A thread must therefore not go on to
# connect to a new file while the thread that created it still has it open.
_file_creation_lock = threading.Lock()


def create_file_if_missing(path: Path, mode: int) -> None:
    """Create an empty file at `path` with exactly `mode`, whatever the umask. An existing file is not opened."""
    with _file_creation_lock, suppress(FileExistsError):
        path.touch(mode, exist_ok=False)
        set_file_mode(path, mode)


def set_file_mode(path: Path, mode: int) -> None:
    """Set the mode of `path`, unless it belongs to another user or its file system has no modes."""
    with suppress(OSError):
        path.chmod(mode)


def is_writable(index_path: Path) -> bool:
    """Return whether this process may write to `index_path` and create files beside it."""
    return os.access(index_path, os.W_OK) and os.access(index_path.resolve().parent, os.W_OK)


def require_free_space(path: Path, required_bytes: int, operation: str) -> None:
    """Raise `StoreError`, which names `operation`, unless the file system of `path` has `required_bytes` free."""
    free_bytes = shutil.disk_usage(path.resolve().parent).free
    if free_bytes < required_bytes:
        reason = (
            f"not enough disk space: {operation} needs {math.ceil(required_bytes / _BYTES_PER_MEGABYTE):,} MB, "
            f"and {free_bytes // _BYTES_PER_MEGABYTE:,} MB are free"
        )
        raise StoreError(str(path), reason)


def write_backup(source: sqlite3.Connection, output_path: Path) -> None:
    """Copy the database of `source` to a private file that appears at `output_path` once it is complete."""
    temporary_path = output_path.with_name(f"{output_path.name}.{os.getpid()}.partial")
    with _create_temporary_copy(source, temporary_path):
        _rename_durably(temporary_path, output_path)


def write_pre_upgrade_copy(source: sqlite3.Connection, index_path: Path) -> Path:
    """Copy the database of `source` to INDEX_PATH.before-upgrade-N, and return that path.

    An earlier copy is never overwritten. One with the same content, from an interrupted upgrade, is reused. The caller
    holds the write lock, so the temporary file can have a fixed name, and replaces one that a killed process left.
    """
    temporary_path = Path(f"{index_path}.before-upgrade.partial")
    with _create_temporary_copy(source, temporary_path):
        candidate_paths = (Path(f"{index_path}.before-upgrade-{number}") for number in count(1))
        copy_path = next(
            path for path in candidate_paths if not path.exists() or filecmp.cmp(path, temporary_path, shallow=False)
        )
        _rename_durably(temporary_path, copy_path)
    return copy_path


@contextmanager
def _create_temporary_copy(source: sqlite3.Connection, temporary_path: Path) -> Iterator[None]:
    """Copy a snapshot of `source` to a private file at `temporary_path`, and delete it on exit if it is still there."""
    temporary_path.unlink(missing_ok=True)
    try:
        create_file_if_missing(temporary_path, PRIVATE_FILE_MODE)
        with closing(sqlite3.connect(temporary_path)) as destination:
            # An incomplete copy is discarded, so it needs no journal.
            destination.execute("PRAGMA journal_mode = OFF")
            # The callback runs Python code between steps, which lets KeyboardInterrupt be raised.
            source.backup(destination, pages=_BACKUP_STEP_PAGE_COUNT, progress=lambda *_: None)
        yield
    finally:
        temporary_path.unlink(missing_ok=True)


def _rename_durably(old_path: Path, new_path: Path) -> None:
    """Rename a file, and flush its directory so that the new name survives a power failure."""
    old_path.replace(new_path)
    if sys.platform == "win32":
        return
    # As in SQLite itself, failure is ignored: not every directory can be opened, or flushed by its file system.
    with suppress(OSError):
        descriptor = os.open(new_path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
