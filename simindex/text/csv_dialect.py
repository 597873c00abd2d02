"""The CSV parser, and detection of the delimiter and the header line of CSV text."""

import _csv
from collections.abc import Callable, Iterable, Sequence
from importlib.util import module_from_spec
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from _csv import Reader

DEFAULT_DELIMITERS = "\t,;|"
_MAX_CELL_LENGTH = 60 << 20


def _load_private_csv_module() -> Any:
    """Return a separate instance of `_csv`, the parser behind `csv`, that accepts cells of up to _MAX_CELL_LENGTH.

    The default limit is 128 kB. It is module state, so raising it in `csv` would affect every user in the process.
    """
    assert _csv.__spec__ is not None
    assert _csv.__spec__.loader is not None
    module = module_from_spec(_csv.__spec__)
    _csv.__spec__.loader.exec_module(module)
    module.field_size_limit(_MAX_CELL_LENGTH)
    return module


_PRIVATE_CSV_MODULE = _load_private_csv_module()
CsvError: type[Exception] = _PRIVATE_CSV_MODULE.Error
"""The exception that `CsvDialect.read_rows` raises. It is not `csv.Error`."""


class CsvDialect(NamedTuple):
    """The layout of a CSV text: its delimiter, and the index of the line on which the table starts."""

    delimiter: str
    header_index: int = 0

    def read_rows(self, lines: Iterable[str], *, skip_initial_space: bool = True, strict: bool = False) -> Reader:
        """Return a `csv.reader` over all of `lines`. With `strict`, it raises CsvError on malformed quoting."""
        reader: Reader = _PRIVATE_CSV_MODULE.reader(
            lines, delimiter=self.delimiter, skipinitialspace=skip_initial_space, strict=strict
        )
        return reader


type DialectScorer = Callable[[Sequence[str], CsvDialect], bool | tuple[float, ...]]


def detect_dialect(
    lines: Sequence[str],
    score_dialect: DialectScorer,
    *,
    delimiters: str = DEFAULT_DELIMITERS,
    header_search_line_count: int = 1,
    select_best: bool = False,
) -> CsvDialect | None:
    """Return the dialect of `lines`, or None if `lines` is empty or no candidate is accepted.

    Candidates are tried line by line, and on each line in the order of `delimiters`. `csv.Sniffer` is not used
    because it cannot take into account what the caller expects in the header or in the cells.

    Args:
        lines: The first lines of the text.
        score_dialect: Called with `lines` and a candidate. Returns whether to accept the candidate, or with
            `select_best` a score to rank it by.
        delimiters: The candidate delimiters, in order of preference.
        header_search_line_count: The number of leading lines on which the header may be.
        select_best: Return the candidate with the highest score (the earliest on a tie) instead of the first that
            is accepted.
    """
    header_indexes = range(min(len(lines), header_search_line_count))
    candidates = (CsvDialect(delimiter, index) for index in header_indexes for delimiter in delimiters)
    if select_best:
        return max(candidates, key=lambda dialect: score_dialect(lines, dialect), default=None)
    return next((dialect for dialect in candidates if score_dialect(lines, dialect)), None)
