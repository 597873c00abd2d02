"""Validation of the path of an output file, and atomic output of a single file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from simindex.errors import SimindexError, UsageError


def validate_output_directory(output_path: Path) -> None:
    """Raise UsageError if the directory of `output_path` does not exist."""
    if not output_path.parent.is_dir():
        raise UsageError(str(output_path), f"output directory {output_path.parent} does not exist")


def validate_output_path(output_path: Path) -> None:
    """Raise UsageError if `output_path` exists or its directory does not.

    An empty regular file is accepted, because a script may have created it to reserve the name.
    """
    validate_output_directory(output_path)
    if not os.path.lexists(output_path):
        return
    is_empty_file = not output_path.is_symlink() and output_path.is_file() and output_path.stat().st_size == 0
    if not is_empty_file:
        raise UsageError(str(output_path), "exists already, and is never overwritten")


@contextmanager
def open_atomic_output(output_path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Open a temporary file, and rename it to `output_path` if the block completes without an exception.

    The file is created with the permission bits `mode`, less the umask.

    Raises:
        UsageError: `validate_output_path` rejects `output_path`.
        SimindexError: The file cannot be written.
    """
    validate_output_path(output_path)
    temporary_path = Path(f"{output_path}.{os.getpid()}.partial")
    try:
        with open(temporary_path, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
        temporary_path.replace(output_path)
    except OSError as error:
        raise SimindexError(str(output_path), error.strerror or str(error)) from None
    finally:
        temporary_path.unlink(missing_ok=True)
