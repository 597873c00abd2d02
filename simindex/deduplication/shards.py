"""The input files of `dedupe`: expansion of files, directories and pipes to the shards of one corpus."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from simindex.errors import ContentError, PageError, UsageError
from simindex.formats.detection import COMPOUND_FILE_SIGNATURE, detect_format
from simindex.formats.jsonlines import iter_json_records
from simindex.formats.streams import decompress_stream, iter_file_chunks, iter_stdin_chunks
from simindex.models.sources import READ_ERRORS, build_read_failure
from simindex.sources.files import get_file_change_token

STANDARD_STREAM = "-"
"""The path of standard input as a source, and of standard output as a destination."""
SUFFIXES_BY_FORMAT = {
    "json": (".jsonl", ".ndjson", ".json"),
    "csv": (".csv", ".tsv", ".tab"),
    "workbook": (".xlsx",),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
}
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_DERIVED_FILE_PATTERN = re.compile(r"\..*|_metadata|_delta_log|cache-[0-9a-f]{16}.*\.arrow")
"""Hidden files, Parquet's summary file, Delta Lake's log, and the caches of a Hugging Face dataset. They describe or
repeat the rows of the source, so they are neither compared nor copied."""
_DIGITS_PATTERN = re.compile(r"(\d+)")
_JSON_SAMPLE_RECORD_COUNT = 10
_OPENDOCUMENT_HEADER_BYTES = 100
"""An OpenDocument archive has the name of its first member, "mimetype", within this many bytes."""


@dataclass(frozen=True, slots=True)
class ShardFile:
    """One table file of a corpus."""

    path: Path
    """The absolute path of a regular file. For a pipe, it is a temporary copy."""
    name: str
    """Its path relative to an output directory."""
    display_name: str
    """Its name in error messages."""
    table_format: str
    """A key of SUFFIXES_BY_FORMAT."""
    change_token: str

    def validate_unchanged(self) -> None:
        """Raise PageError if the file has changed since it was listed."""
        with translate_read_errors(self.display_name):
            if get_file_change_token(self.path.stat()) != self.change_token:
                raise ContentError("unreadable-file", "the file changed while it was being read; try again")


@dataclass(frozen=True, slots=True)
class Corpus:
    """The files that `dedupe` treats as one table."""

    shards: list[ShardFile]
    """In order of precedence: of two equal rows, the one in the earlier shard is retained."""
    sidecar_paths: dict[str, Path]
    """The other files of the source directories, such as a README, by their path in an output directory."""
    is_sharded: bool
    """Whether the sources are a directory or several files."""


def collect_corpus(sources: Sequence[str | Path], temporary_directory: Path) -> Corpus:
    """List the shards of `sources`. Each pipe is copied to `temporary_directory`, because a shard is read twice.

    Raises:
        PageError: A source cannot be read, or is not a table that can be written.
        UsageError: A file occurs twice in `sources`.
    """
    paths = [Path(os.path.normpath(Path(source).absolute())) for source in sources]
    is_sharded = len(sources) > 1 or (sources[0] != STANDARD_STREAM and paths[0].is_dir())
    base_directory = _find_base_directory(paths)
    corpus = Corpus([], {}, is_sharded)
    for source_number, (source, path) in enumerate(zip(sources, paths, strict=True), start=1):
        with translate_read_errors(_get_display_name(source)):
            if source == STANDARD_STREAM or not (path.is_file() or path.is_dir()):
                corpus.shards.append(_copy_pipe(source, temporary_directory / f"pipe-{source_number}"))
            elif path.is_dir():
                _add_directory(corpus, path, base_directory)
            else:
                corpus.shards.append(_build_shard(path, str(path.relative_to(base_directory)), str(source)))
    _validate_shards(corpus)
    return corpus


def get_suffix_format(path: Path) -> str | None:
    """Return the table format that the suffix of `path` names, ignoring a compression suffix, or None."""
    suffix = Path(path.stem).suffix if path.suffix.lower() in COMPRESSION_SUFFIXES else path.suffix
    return next((name for name, suffixes in SUFFIXES_BY_FORMAT.items() if suffix.lower() in suffixes), None)


@contextmanager
def translate_read_errors(display_name: str) -> Iterator[None]:
    """Convert READ_ERRORS to a PageError about `display_name`. A PageError already names its file."""
    try:
        yield
    except PageError:
        raise
    except READ_ERRORS as error:
        failure = build_read_failure(display_name, error)
        raise PageError(failure.url, failure.reason, failure.code) from None


def _find_base_directory(paths: Sequence[Path]) -> Path:
    """Return the directory to which the names of the shards in `paths` are relative."""
    if len(paths) == 1 and paths[0].is_dir():
        return paths[0]
    parents = [path.parent for path in paths if path.is_file() or path.is_dir()]
    return Path(os.path.commonpath(parents)) if parents else Path()


def _validate_shards(corpus: Corpus) -> None:
    """Raise UsageError if `corpus` has a file twice, or a workbook as one of its shards."""
    names: set[str] = set()
    for shard in corpus.shards:
        if shard.name in names:
            raise UsageError(shard.display_name, "occurs twice in the sources")
        if corpus.is_sharded and shard.table_format == "workbook":
            raise UsageError(shard.display_name, "a workbook must be the only source")
        names.add(shard.name)


def _build_shard(path: Path, name: str, display_name: str) -> ShardFile:
    """Return the shard for the regular file `path`. Raise ContentError if no writer supports its format."""
    change_token = get_file_change_token(path.stat())
    head, table_format = _detect_file_format(path)
    if not head.strip():
        table_format = get_suffix_format(path) or "json"
    if table_format not in SUFFIXES_BY_FORMAT:
        reason = "unsupported format; dedupe takes JSON Lines, CSV, Excel, Parquet and Arrow files"
        raise ContentError("not-a-page", reason)
    is_opendocument = b"mimetype" in head[:_OPENDOCUMENT_HEADER_BYTES]
    if table_format == "workbook" and (is_opendocument or head.lstrip().startswith((COMPOUND_FILE_SIGNATURE, b"<"))):
        raise ContentError("usage", "unsupported workbook format; dedupe writes only .xlsx, so save the file as .xlsx")
    return ShardFile(path, name, display_name, table_format, change_token)


def _detect_file_format(path: Path) -> tuple[bytes, str]:
    """Return the first decompressed bytes of `path`, and its content format."""
    with path.open("rb") as file:
        head, _ = decompress_stream(iter_file_chunks(file))
    return head, detect_format(head, path.name)


def _copy_pipe(source: str | Path, copy_path: Path) -> ShardFile:
    """Copy the pipe or standard input `source` to `copy_path`, and return the copy as a shard."""
    with copy_path.open("xb") as copy_file:
        if source == STANDARD_STREAM:
            copy_file.writelines(iter_stdin_chunks())
        else:
            with Path(source).open("rb") as pipe:
                copy_file.writelines(iter_file_chunks(pipe))
    shard = _build_shard(copy_path, copy_path.name, _get_display_name(source))
    return replace(shard, name=shard.name + SUFFIXES_BY_FORMAT[shard.table_format][0])


def _get_display_name(source: str | Path) -> str:
    return "standard input" if source == STANDARD_STREAM else str(source)


def _add_directory(corpus: Corpus, directory: Path, base_directory: Path) -> None:
    """Add the files under `directory` to `corpus`. Raise ContentError if none of them is a shard."""
    initial_shard_count = len(corpus.shards)
    for path in _walk_files(directory):
        name = str(path.relative_to(base_directory))
        with translate_read_errors(str(path)):
            if _is_shard(path):
                corpus.shards.append(_build_shard(path, name, str(path)))
            else:
                corpus.sidecar_paths[name] = path
    if len(corpus.shards) == initial_shard_count:
        raise ContentError("empty", "the directory has no JSON Lines, CSV, Parquet or Arrow file")


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` in natural order, in which part-2 precedes part-10."""
    for path in sorted(directory.iterdir(), key=_build_natural_sort_key):
        if _DERIVED_FILE_PATTERN.fullmatch(path.name):
            continue
        if path.is_dir():
            yield from _walk_files(path)
        elif path.is_file() or not path.exists():  # A broken link may be a missing shard, so it must fail when read.
            yield path


def _build_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    parts = _DIGITS_PATTERN.split(path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _is_shard(path: Path) -> bool:
    """Return whether `path`, which was found in a directory, holds rows. Spark and Hive may write no suffix."""
    suffix_format = get_suffix_format(path)
    if suffix_format is not None and path.suffix.lower() != ".json":
        return suffix_format != "workbook"
    _, content_format = _detect_file_format(path)
    if content_format == "json":
        return _has_json_rows(path)
    return content_format in ("parquet", "arrow")


def _has_json_rows(path: Path) -> bool:
    """Return whether `path` has several JSON objects. A single one is metadata, such as dataset_info.json."""
    with path.open("rb") as file:
        records = islice(iter_json_records(*decompress_stream(iter_file_chunks(file)), ()), _JSON_SAMPLE_RECORD_COUNT)
        return sum(line_number > 0 and isinstance(record, dict) for _, line_number, record, _ in records) > 1
