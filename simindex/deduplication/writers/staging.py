"""All-or-nothing output: files are written in temporary directories, and are published together when all are whole."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from tempfile import gettempdir

from simindex.deduplication.shards import STANDARD_STREAM
from simindex.deduplication.spill_files import open_temporary_directory, translate_write_errors
from simindex.deduplication.writers.table_file import validate_output_path
from simindex.errors import UsageError

_STANDARD_OUTPUT_NAMES = (STANDARD_STREAM, "/dev/stdout")


@dataclass(frozen=True, slots=True)
class StagedOutput:
    """A destination, and the temporary directory on its file system in which its content is prepared."""

    destination: str
    """The path as the user gave it."""
    resource_name: str
    """The path to name in an error about `temporary_directory`, such as a full disk."""
    temporary_directory: Path

    @property
    def is_stream(self) -> bool:
        """Whether the destination is standard output, a pipe or a device."""
        return _is_stream(self.destination)

    @property
    def staged_path(self) -> Path:
        """The path at which to create the file or directory that is to be published."""
        return self.temporary_directory / "output"


def is_standard_output(destination: str | Path | None) -> bool:
    """Return whether `destination` names the standard output of this process."""
    return str(destination) in _STANDARD_OUTPUT_NAMES


def validate_destinations(destinations: Sequence[str], sources: Sequence[str | Path]) -> None:
    """Raise UsageError if one of `destinations` is a file in `sources`, or is equal to or inside the other."""
    source_paths = {Path(source).resolve() for source in sources if source != STANDARD_STREAM}
    paths = [Path(STANDARD_STREAM) if is_standard_output(name) else Path(name).resolve() for name in destinations]
    for destination, path in zip(destinations, paths, strict=True):
        if path in source_paths and path.is_file():
            raise UsageError(destination, "is the source file, which is never overwritten")
    if any(path.is_relative_to(other_path) for path, other_path in permutations(paths, 2)):
        reason = "the retained and the removed rows must be written to different files or directories"
        raise UsageError(destinations[0], reason)


@contextmanager
def stage_output(destination: str) -> Iterator[StagedOutput]:
    """Validate `destination`, and provide a temporary directory for it. An OSError in the block is reported for it.

    Raises:
        UsageError: `destination` exists and is not empty, or its parent directory does not exist.
        SimindexError: A file cannot be written.
    """
    path = Path(destination)
    if _is_stream(destination):
        parent = None
    elif not path.is_dir():
        validate_output_path(path)
        parent = path.parent
    elif any(path.iterdir()):
        raise UsageError(destination, "the directory is not empty, and no file is ever overwritten")
    else:
        parent = path
    # The system's temporary directory is only for streams, because it may be backed by memory.
    resource_name = destination if parent else gettempdir()
    with translate_write_errors(resource_name), open_temporary_directory(parent) as temporary_directory:
        yield StagedOutput(destination, resource_name, temporary_directory)


def publish_outputs(outputs: Sequence[StagedOutput]) -> None:
    """Move each of `outputs` to its destination. If one fails, move the others back."""
    moves = [move for output in outputs if not output.is_stream for move in _list_moves(output)]
    try:
        for staged_path, final_path in moves:
            # Another process may have created the path in the meantime.
            validate_output_path(final_path)
            staged_path.replace(final_path)
        # Streams come last, because they cannot be rolled back.
        for output in outputs:
            if output.is_stream:
                _copy_to_stream(output)
    except BaseException:
        for staged_path, final_path in moves:
            if not staged_path.exists():
                final_path.replace(staged_path)
        raise


def _is_stream(destination: str) -> bool:
    return is_standard_output(destination) or Path(destination).is_fifo() or Path(destination).is_char_device()


def _list_moves(output: StagedOutput) -> list[tuple[Path, Path]]:
    """Return the renames that publish `output`. An existing directory is not replaced, as it may be a mount point."""
    final_path = Path(output.destination)
    if final_path.is_dir():
        return [(child, final_path / child.name) for child in output.staged_path.iterdir()]
    return [(output.staged_path, final_path)]


def _copy_to_stream(output: StagedOutput) -> None:
    with output.staged_path.open("rb") as staged_file:
        if is_standard_output(output.destination):
            with translate_write_errors("standard output"):
                sys.stdout.flush()
                shutil.copyfileobj(staged_file, sys.stdout.buffer)
                sys.stdout.flush()
        else:
            with translate_write_errors(output.destination), Path(output.destination).open("wb") as stream:
                shutil.copyfileobj(staged_file, stream)
