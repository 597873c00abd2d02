"""The interface for operations that portable SQL cannot express, and the constants that both dialects share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import Connection, Engine, Table

from simindex.errors import ErrorCode, StoreError

MISSING_INDEX_MESSAGE = "there is no index here yet; `simindex add` creates one"
FOREIGN_DATABASE_MESSAGE = "this is not a simindex index; it was not modified"

LOCK_TIMEOUT_SECONDS = 3600
"""The default time that a writer waits for the write lock."""
TAG_BITS = 24
"""The number of low bits of an LSH key that describe the text and not the bucket. See `lsh_index`."""
TAG_MASK = (1 << TAG_BITS) - 1


def build_upgrade_required_error(display_name: str) -> StoreError:
    """Return the error for an index that needs a migration or new fingerprints but cannot be written."""
    reason = (
        "the index was created by another version of simindex, and it is read-only, so it cannot be upgraded; "
        "query it once with write access, or use a copy"
    )
    return StoreError(display_name, reason, "read-only")


class DatabaseDialect(ABC):
    """One kind of database. An instance represents one location; the static methods work on any connection."""

    display_name: str
    """The location without any password."""
    uses_bucket_buffer: ClassVar[bool]
    """Whether new LSH keys are inserted into `bucket_buffer` first."""
    supports_concurrent_writes: ClassVar[bool]
    """Whether non-exclusive write transactions run in parallel."""
    in_ids_clause: ClassVar[str]
    """SQL that follows a column and tests it for membership in `:ids`, a result of `encode_integer_list`."""

    @abstractmethod
    def open_engine(self, *, create: bool) -> Engine:
        """Return an engine, without writing to another program's database. `create` allows creating a file."""

    @abstractmethod
    def get_driver_errors(self) -> tuple[type[Exception], ...]:
        """Return the exception classes that the driver raises when it is called without SQLAlchemy."""

    @abstractmethod
    def describe_error(self, error: BaseException | None) -> str:
        """Return a one-line message for the driver's `error`, without any password."""

    @abstractmethod
    def classify_error(self, error: BaseException | None) -> ErrorCode:
        """Return the code for the driver's `error`. "busy" means a conflict with a concurrent writer."""

    @abstractmethod
    def create_backup(self, connection: Connection, output_path: Path) -> None:
        """Copy the snapshot that `connection` is reading to a new, private file at `output_path`."""

    def create_pre_upgrade_copy(self, engine: Engine) -> Path | None:
        """Copy the database before a migration, and return the path of the copy, or None if it is not a file.

        The caller holds the write lock on another connection, and has written nothing yet.
        """
        return None

    def require_upgrade_space(self, connection: Connection) -> None:  # noqa: B027
        """Raise `StoreError` if the disk is known to be too full to recompute all fingerprints."""

    @abstractmethod
    def reclaim_space(self, connection: Connection) -> None:
        """Return the space of deleted versions to the file system. `connection` is not in a transaction."""

    def is_replaced(self) -> bool:
        """Return whether the database has been deleted or replaced since the last call of `open_engine`."""
        return False

    @staticmethod  # noqa: B027
    def configure_storage(connection: Connection) -> None:
        """Set the physical storage options of the tables, after they are created or migrated."""

    @staticmethod  # noqa: B027
    def purge_deleted_data(connection: Connection) -> None:
        """Erase the remains of deleted rows from the database's files."""

    @staticmethod  # noqa: B027
    def optimize_keyword_index(connection: Connection) -> None:
        """Reorganize the full-text index for searching, after many writes."""

    @staticmethod
    @abstractmethod
    def begin_read(connection: Connection) -> None:
        """Begin a transaction that reads one consistent snapshot."""

    @staticmethod
    @abstractmethod
    def begin_write(connection: Connection, *, exclusive: bool, timeout: float) -> None:
        """Begin a transaction, and wait up to `timeout` seconds for the write lock, shared unless `exclusive`."""

    @staticmethod
    @abstractmethod
    def fetch_rows(connection: Connection, sql: str, parameters: Mapping[str, Any]) -> list[Any]:
        """Execute `sql` with its `:name` parameters directly on the driver, and return the rows as tuples.

        The statements of a query are so fast that building SQLAlchemy's `Result` would dominate their cost.
        """

    @staticmethod
    @abstractmethod
    def encode_integer_list(values: Iterable[int]) -> str:
        """Return any number of integers as the value of one parameter."""

    @staticmethod
    @abstractmethod
    def allocate_ids(connection: Connection, table: Table, id_count: int) -> Sequence[int]:
        """Return `id_count` ascending unused ids for `table`. Insert their rows before allocating more."""

    @staticmethod
    @abstractmethod
    def insert_rows(connection: Connection, table: Table, column_names: Sequence[str], values: Sequence[Any]) -> None:
        """Insert rows in bulk. `values` is flat: the values of the first row, then those of the second, and so on."""

    @staticmethod
    @abstractmethod
    def lookup_buckets(connection: Connection, bucket_hashes: Iterable[int], limit: int) -> Iterable[Sequence[Any]]:
        """Return (bucket hash, postings) for each of `bucket_hashes` that is not empty.

        The postings are the bucket's first `limit` values of `text_id << TAG_BITS | tag`, separated by commas.
        """

    @staticmethod
    @abstractmethod
    def build_concat_expression(expression: str) -> str:
        """Return an SQL aggregate that joins the values of the integer `expression` with commas."""

    @staticmethod
    @abstractmethod
    def get_size_bytes(connection: Connection) -> int:
        """Return the size of the index on disk."""

    @staticmethod
    @abstractmethod
    def check_integrity(connection: Connection) -> list[str]:
        """Return the problems that the database's own check of its files reports."""
