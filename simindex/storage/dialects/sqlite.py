"""The SQLite dialect: one file in write-ahead log (WAL) mode, with one writer at a time."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, cast, override

import orjson
from sqlalchemy import Connection, Engine, NullPool, QueuePool, Table, create_engine

from simindex.errors import ErrorCode, StoreError
from simindex.storage.dialects import sqlite_files
from simindex.storage.dialects.base import (
    FOREIGN_DATABASE_MESSAGE,
    LOCK_TIMEOUT_SECONDS,
    MISSING_INDEX_MESSAGE,
    TAG_BITS,
    TAG_MASK,
    DatabaseDialect,
    build_upgrade_required_error,
)

MIN_SQLITE_VERSION = (3, 35)
"""The first version that supports RETURNING."""
APPLICATION_ID = int.from_bytes(b"simx")
"""The value in the file header that identifies a database as an index."""

_BUSY_TIMEOUT_SECONDS = 0.4
"""The time that SQLite's own busy handler waits, before `_execute_with_busy_retry` gets control back."""
_READ_ONLY_BUSY_TIMEOUT_SECONDS = 5
_BUSY_RETRY_DELAY_SECONDS = 0.005
_PROGRESS_HANDLER_INSTRUCTION_COUNT = 100_000
_MAX_INSERT_PARAMETER_COUNT = 4096
_MIN_VACUUM_FREE_RATIO = 0.01
"""The fraction of the file that must be unused for VACUUM, which rewrites all of it, to be worth its time."""
_UPGRADE_OPERATION = "the upgrade, which has not started,"

_CONNECTION_PRAGMAS = (
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = FULL",
    "PRAGMA cache_size = -65536",  # 64 MiB
    "PRAGMA secure_delete = ON",
    # A checkpoint after each batch would copy the same B-tree pages repeatedly, so wait for 256 MiB of WAL.
    "PRAGMA wal_autocheckpoint = 32768",
    "PRAGMA journal_size_limit = 536870912",  # 512 MiB
)
_IS_IN_BUCKET_SQL = f"key BETWEEN bucket.value << {TAG_BITS} AND bucket.value << {TAG_BITS} | {TAG_MASK}"
_LOOKUP_BUCKETS_SQL = f"""
    SELECT bucket.value, (
        SELECT group_concat(text_id << {TAG_BITS} | (key & {TAG_MASK})) FROM (
            SELECT key, text_id FROM buckets WHERE {_IS_IN_BUCKET_SQL}
            UNION ALL
            SELECT key, text_id FROM bucket_buffer WHERE {_IS_IN_BUCKET_SQL}
            ORDER BY key LIMIT :limit
        )
    ) FROM json_each(:bucket_hashes) AS bucket
"""
_MESSAGES_BY_PRIMARY_CODE = {
    "SQLITE_CORRUPT": "the index is damaged ({error}); restore a backup",
    "SQLITE_NOTADB": "this is not a simindex index, or it is damaged ({error}); it was not modified",
    "SQLITE_FULL": "the disk is full ({error})",
    "SQLITE_IOERR": "the index could not be read or written; is the disk full? ({error})",
    "SQLITE_READONLY": "the index or its directory is read-only ({error})",
}


class SQLiteDialect(DatabaseDialect):
    """An index in a SQLite file."""

    uses_bucket_buffer = True
    supports_concurrent_writes = False
    in_ids_clause = "IN (SELECT value FROM json_each(:ids))"

    def __init__(self, path: str) -> None:
        self.display_name = path
        self._path = Path(path).expanduser().absolute()
        self._opened_file_stat: os.stat_result | None = None

    @override
    def open_engine(self, *, create: bool) -> Engine:
        if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
            min_version = ".".join(map(str, MIN_SQLITE_VERSION))
            reason = f"this Python has SQLite {sqlite3.sqlite_version}, and {min_version} or later is required"
            raise StoreError(self.display_name, reason)
        try:
            self._ensure_index_file(create=create)
            self._opened_file_stat = self._path.stat()
        except OSError as error:
            raise StoreError(self.display_name, error.strerror or str(error)) from None
        if not sqlite_files.is_writable(self._path):
            # No pooling, because a connection that opened the file as immutable would never see a writer's changes.
            return create_engine("sqlite://", creator=self._open_read_only_connection, poolclass=NullPool)
        return create_engine(
            "sqlite://", creator=self._open_connection, poolclass=QueuePool, pool_size=16, max_overflow=-1
        )

    @override
    def is_replaced(self) -> bool:
        # An open connection would keep reading a file that has been deleted.
        if self._opened_file_stat is None:
            return False
        try:
            return not os.path.samestat(self._opened_file_stat, self._path.stat())
        except OSError:
            return True

    @override
    def get_driver_errors(self) -> tuple[type[Exception], ...]:
        return (sqlite3.Error,)

    @override
    def describe_error(self, error: BaseException | None) -> str:
        return _MESSAGES_BY_PRIMARY_CODE.get(_get_primary_code(error), "{error}").format(error=error)

    @override
    def classify_error(self, error: BaseException | None) -> ErrorCode:
        return "read-only" if _get_primary_code(error) == "SQLITE_READONLY" else "store"

    @override
    def create_backup(self, connection: Connection, output_path: Path) -> None:
        with self._translate_copy_errors(str(output_path), "the backup failed"):
            sqlite_files.require_free_space(output_path, self.get_size_bytes(connection), "the backup")
            sqlite_files.write_backup(_get_driver_connection(connection), output_path)

    @override
    def create_pre_upgrade_copy(self, engine: Engine) -> Path:
        if not sqlite_files.is_writable(self._path):
            raise build_upgrade_required_error(self.display_name)
        failure = "it was not upgraded, because it could not be copied first"
        with engine.connect() as connection, self._translate_copy_errors(self.display_name, failure):
            self.begin_read(connection)
            # The copy has the size of the index, and the WAL may reach that size while the fingerprints are recomputed.
            required_bytes = 2 * self.get_size_bytes(connection)
            sqlite_files.require_free_space(self._path, required_bytes, _UPGRADE_OPERATION)
            return sqlite_files.write_pre_upgrade_copy(_get_driver_connection(connection), self._path.resolve())

    @override
    def require_upgrade_space(self, connection: Connection) -> None:
        required_bytes = self.get_size_bytes(connection)
        sqlite_files.require_free_space(self._path, required_bytes, _UPGRADE_OPERATION)

    @override
    def reclaim_space(self, connection: Connection) -> None:
        query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        self.begin_read(connection)
        page_count, free_page_count, page_size = connection.exec_driver_sql(query).one()
        connection.commit()
        if free_page_count < _MIN_VACUUM_FREE_RATIO * page_count:
            return
        # VACUUM writes the used pages to a temporary file, and from there to the WAL.
        sqlite_files.require_free_space(self._path, 2 * (page_count - free_page_count) * page_size, "compaction")
        _execute_with_busy_retry(_get_driver_connection(connection), "VACUUM")

    @staticmethod
    @override
    def purge_deleted_data(connection: Connection) -> None:
        # secure_delete has zeroed the rows, but the WAL has older copies. They remain while a reader still needs them.
        _get_driver_connection(connection).execute("PRAGMA wal_checkpoint(TRUNCATE)").close()

    @staticmethod
    @override
    def begin_read(connection: Connection) -> None:
        driver_connection = _get_driver_connection(connection)
        driver_connection.execute("BEGIN")
        # The first read takes the snapshot. It must wait while another connection recovers or removes the WAL.
        _execute_with_busy_retry(driver_connection, "PRAGMA schema_version")

    @staticmethod
    @override
    def begin_write(connection: Connection, *, exclusive: bool, timeout: float) -> None:
        connection.begin()
        # Take the lock now: in WAL mode, a transaction that has already read cannot wait for it later.
        _execute_with_busy_retry(_get_driver_connection(connection), "BEGIN IMMEDIATE", timeout)

    @staticmethod
    @override
    def fetch_rows(connection: Connection, sql: str, parameters: Mapping[str, Any]) -> list[Any]:
        return _get_driver_connection(connection).execute(sql, parameters).fetchall()

    @staticmethod
    @override
    def encode_integer_list(values: Iterable[int]) -> str:
        return orjson.dumps(list(values)).decode()

    @staticmethod
    @override
    def allocate_ids(connection: Connection, table: Table, id_count: int) -> Sequence[int]:
        max_id = connection.exec_driver_sql(f"SELECT max(id) FROM {table.name}").scalar() or 0
        return range(max_id + 1, max_id + 1 + id_count)

    @staticmethod
    @override
    def insert_rows(connection: Connection, table: Table, column_names: Sequence[str], values: Sequence[Any]) -> None:
        # Full batches use one multi-row statement, and the remainder a single-row one. Both are prepared only once.
        rows_per_batch = _MAX_INSERT_PARAMETER_COUNT // len(column_names)
        remainder_start = len(values) - len(values) % (rows_per_batch * len(column_names))
        _insert_row_batches(connection, table, column_names, values[:remainder_start], rows_per_batch)
        _insert_row_batches(connection, table, column_names, values[remainder_start:], 1)

    @staticmethod
    @override
    def lookup_buckets(connection: Connection, bucket_hashes: Iterable[int], limit: int) -> Iterable[Sequence[Any]]:
        parameters = {"bucket_hashes": SQLiteDialect.encode_integer_list(bucket_hashes), "limit": limit}
        rows = _get_driver_connection(connection).execute(_LOOKUP_BUCKETS_SQL, parameters)
        return [(bucket_hash, postings) for bucket_hash, postings in rows if postings]

    @staticmethod
    @override
    def build_concat_expression(expression: str) -> str:
        return f"group_concat({expression})"

    @staticmethod
    @override
    def get_size_bytes(connection: Connection) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.exec_driver_sql(query).scalar_one())

    @staticmethod
    @override
    def check_integrity(connection: Connection) -> list[str]:
        return [line for line in connection.exec_driver_sql("PRAGMA integrity_check(20)").scalars() if line != "ok"]

    @contextmanager
    def _translate_copy_errors(self, resource: str, failure: str) -> Iterator[None]:
        """Convert an error in writing a copy to a `StoreError` about `resource`, whose reason starts with `failure`."""
        try:
            yield
        except sqlite3.OperationalError as error:
            if _get_primary_code(error) == "SQLITE_INTERRUPT":
                raise
            raise StoreError(resource, f"{failure}: {self.describe_error(error)}") from None
        except OSError as error:
            raise StoreError(resource, f"{failure}: {error.strerror or error}") from None

    def _ensure_index_file(self, *, create: bool) -> None:
        """Verify that the file is an index. If it is missing or empty, initialize it if `create` is true."""
        if self._path.is_dir():
            raise StoreError(self.display_name, "this is a directory, but an index is a single file")
        if self._path.exists() and self._path.stat().st_size:
            self._validate_application_id()
        elif create:
            self._create_file()
        else:
            raise StoreError(self.display_name, MISSING_INDEX_MESSAGE, "no-index")

    def _validate_application_id(self) -> None:
        # An ordinary connection would recover or checkpoint another program's file. Reading the header with open() is
        # unsafe too: closing that descriptor would drop the POSIX locks of all other connections in this process.
        with closing(sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)) as driver_connection:
            # Without this, a file that a checkpoint is extending at this moment would be reported as corrupt.
            driver_connection.execute("PRAGMA writable_schema = ON")
            if driver_connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise StoreError(self.display_name, FOREIGN_DATABASE_MESSAGE)

    def _create_file(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        sqlite_files.create_file_if_missing(self._path.resolve(), sqlite_files.PRIVATE_FILE_MODE)
        # An empty file may have existed already, with a wider mode.
        sqlite_files.set_file_mode(self._path, sqlite_files.PRIVATE_FILE_MODE)
        with closing(sqlite3.connect(self._path, isolation_level=None)) as driver_connection:
            # Rows of 1 to 3 kB would leave a quarter of each default 4 kB page empty.
            driver_connection.execute("PRAGMA page_size = 8192")
            _execute_with_busy_retry(driver_connection, f"PRAGMA application_id = {APPLICATION_ID}")

    def _open_connection(self) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode=rw"
        driver_connection = sqlite3.connect(
            uri, uri=True, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        # Python handles signals only while Python code runs, so this lets Ctrl-C interrupt a long statement.
        driver_connection.set_progress_handler(lambda: None, _PROGRESS_HANDLER_INSTRUCTION_COUNT)
        try:
            for pragma in _CONNECTION_PRAGMAS:
                _execute_with_busy_retry(driver_connection, pragma)
        except BaseException:
            driver_connection.close()
            raise
        return driver_connection

    def _open_read_only_connection(self) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode=ro"
        # Without a WAL, the file is complete. An ordinary reader would create one, or fail for lack of permission.
        if not Path(f"{self._path.resolve()}-wal").exists():
            uri += "&immutable=1"
        return sqlite3.connect(
            uri, uri=True, timeout=_READ_ONLY_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )


def _get_driver_connection(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)


def _get_primary_code(error: BaseException | None) -> str:
    """Return the name of the primary result code of `error`, such as SQLITE_IOERR for SQLITE_IOERR_WRITE, or ""."""
    extended_code = getattr(error, "sqlite_errorname", "")
    return "_".join(extended_code.split("_")[:2])


def _insert_row_batches(
    connection: Connection, table: Table, column_names: Sequence[str], values: Sequence[Any], rows_per_batch: int
) -> None:
    """Insert flat `values` with `rows_per_batch` rows in each statement. The last batch must be full too."""
    if not values:
        return
    row_placeholder = "(" + ", ".join(["?"] * len(column_names)) + ")"
    placeholders = ", ".join([row_placeholder] * rows_per_batch)
    # OR FAIL saves SQLite a statement journal for each statement. A failure aborts the entire transaction anyway.
    statement = f"INSERT OR FAIL INTO {table.name} ({', '.join(column_names)}) VALUES {placeholders}"
    connection.exec_driver_sql(statement, list(batched(values, rows_per_batch * len(column_names), strict=True)))


def _execute_with_busy_retry(
    driver_connection: sqlite3.Connection, statement: str, timeout: float = LOCK_TIMEOUT_SECONDS
) -> None:
    """Execute `statement`, retrying on SQLITE_BUSY for up to `timeout` seconds.

    The loop is in Python because SQLite's busy handler delays KeyboardInterrupt.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            driver_connection.execute(statement).close()
            return
        except sqlite3.OperationalError as error:
            if _get_primary_code(error) != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(_BUSY_RETRY_DELAY_SECONDS)
