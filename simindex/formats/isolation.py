"""Runs native-code readers in one subprocess per file, so that a crash or a hang fails only that file."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Literal

import orjson

from simindex.errors import ContentError
from simindex.formats.limits import ISOLATED_READER_TIMEOUT_SECONDS, MAX_ISOLATED_READER_MEMORY_BYTES, MB
from simindex.formats.streams import ByteChunks, cap_stream_size

_READER_SCRIPT_PATH = Path(__file__).with_name("isolated_reader.py")


@contextmanager
def spill_to_temporary_file(chunks: ByteChunks, max_bytes: int) -> Iterator[IO[bytes]]:
    """Copy `chunks` to a temporary file, for formats that need random access. Raise ContentError above `max_bytes`."""
    with TemporaryFile() as file:
        file.writelines(cap_stream_size(chunks, max_bytes))
        file.flush()
        file.seek(0)
        yield file


def run_isolated_reader(reader_name: Literal["pdf", "workbook"], file: IO[bytes], max_bytes: int) -> Iterator[Any]:
    """Yield the records that the reader `reader_name` of isolated_reader.py extracts from `file`.

    Raises:
        ContentError: If the reader rejects the file, crashes, times out, or writes more than `max_bytes`.
    """
    command = [
        sys.executable,
        "-P",  # Keeps this directory off sys.path, where csv.py would shadow the standard library's module.
        str(_READER_SCRIPT_PATH),
        reader_name,
        str(max_bytes),
        str(MAX_ISOLATED_READER_MEMORY_BYTES),
        str(ISOLATED_READER_TIMEOUT_SECONDS),
    ]
    with TemporaryFile() as output:
        try:
            process = subprocess.run(
                command, stdin=file, stdout=output, stderr=subprocess.DEVNULL, timeout=ISOLATED_READER_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            reason = f"reading it took more than the limit of {ISOLATED_READER_TIMEOUT_SECONDS} s"
            raise ContentError("over-limit", reason) from None
        if process.returncode != 0:
            memory_limit = f"{MAX_ISOLATED_READER_MEMORY_BYTES // MB} MB"
            raise ContentError("damaged", f"its reader crashed, or exceeded the memory limit of {memory_limit}")
        output.seek(0)
        for line in output:
            record = orjson.loads(line)
            if isinstance(record, dict):
                raise ContentError(record["code"], record["reason"])
            yield record
