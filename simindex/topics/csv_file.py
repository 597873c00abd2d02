"""The CSV representation of a topic model, which users edit in a text editor or a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from simindex.errors import UsageError
from simindex.text.csv_dialect import CsvDialect, CsvError, detect_dialect
from simindex.text.encoding import decode_text
from simindex.text.tokenizer import count_terms
from simindex.topics.model import MAX_TOPIC_COUNT, NO_TOPIC, Topic, TopicModel

TOPIC_CSV_COLUMNS = ("topic", "word", "weight", "synonyms")
MIN_COSINE_MARKER = "(minimum cosine)"
"""In the word column, marks the row whose weight is the topic's minimum cosine similarity."""
NO_LATIN_MARKER = "(no latin pages)"
"""In the word column, marks a topic that is never assigned to a page in Latin script."""
MAX_TERM_WEIGHT = 1e9
"""The maximum absolute value of a term's weight."""

_REQUIRED_COLUMNS = frozenset({"topic", "word", "weight"})
_DELIMITERS = ",;\t|"
_SPREADSHEET_VALUE_PREFIX_PATTERN = re.compile(r"[=+\-@'＝＋－＠\d]")
_SYNONYM_PATTERN = re.compile(r"[^\s,;|、，；]+")
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_AMBIGUOUS_POINT_PATTERN = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")


class _TopicRow(NamedTuple):
    """The cells of one data row, in the order of TOPIC_CSV_COLUMNS."""

    topic: str
    word: str
    weight: str
    synonyms: str


@dataclass(slots=True)
class _TopicBuilder:
    """Accumulates the rows of one topic."""

    name: str
    first_line_number: int
    weights: dict[str, float] = field(default_factory=dict)
    min_cosine: float = 0.0
    terms_by_synonym: dict[str, str] = field(default_factory=dict)
    sections: set[str] = field(default_factory=set)
    accepts_latin: bool = True

    def add_row(self, row: _TopicRow, parse_term: Callable[[str], str]) -> None:
        """Apply a marker, section or term row. Raise ValueError if `row` is invalid."""
        if row.word.lower() == MIN_COSINE_MARKER:
            self.min_cosine = _parse_weight(row.weight, 0, 1)
        elif row.word.lower() == NO_LATIN_MARKER:
            self.accepts_latin = False
        elif row.word.startswith("/"):
            self.sections.add(_parse_section(row.word))
        elif row.synonyms.isdigit():
            # A decimal comma has split the weight into two cells.
            raise ValueError(f"the synonym {row.synonyms!r} is a number; write decimals with a point")
        else:
            synonyms = [parse_term(synonym) for synonym in _SYNONYM_PATTERN.findall(row.synonyms)]
            term = parse_term(row.word)
            weight = _parse_weight(row.weight, -MAX_TERM_WEIGHT, MAX_TERM_WEIGHT)
            self._add_term(term, weight, synonyms)

    def build_topic(self, source_name: str) -> Topic:
        """Return the topic. Raise UsageError, naming `source_name`, if no term has a positive weight."""
        # A trained topic often has a row for a term that the user later declares a synonym. The edit takes precedence.
        weights = {term: weight for term, weight in self.weights.items() if term not in self.terms_by_synonym}
        if max(weights.values(), default=0) <= 0:
            location = f"{source_name}, line {self.first_line_number}"
            raise UsageError(location, f"{self.name!r} has no word of positive weight")
        return Topic(
            name=self.name,
            weights=weights,
            minimum=self.min_cosine,
            synonyms=self.terms_by_synonym,
            sections=frozenset(self.sections),
            takes_latin=self.accepts_latin,
        )

    def _add_term(self, term: str, weight: float, synonyms: list[str]) -> None:
        """Record `term`. Raise ValueError on a repeated term, or on conflicting or chained `synonyms`."""
        if term in self.weights:
            raise ValueError(f"{term!r} is already a word of {self.name!r}; keep one of its rows")
        self.weights[term] = weight
        for synonym in synonyms:
            if synonym == term:
                continue
            mapped_term = self.terms_by_synonym.setdefault(synonym, term)
            if mapped_term != term:
                raise ValueError(f"{synonym!r} is already a synonym of {mapped_term!r}")
        for row_term in (term, *synonyms):
            if row_term in self.terms_by_synonym and row_term in self.terms_by_synonym.values():
                raise ValueError(f"{row_term!r} is a synonym and has synonyms; list them all in the row of one word")


def format_topics_csv(model: TopicModel) -> str:
    """Return `model` as CSV text. It starts with a byte order mark, which Excel needs to decode UTF-8."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(TOPIC_CSV_COLUMNS)
    for topic in model.topics:
        name = _escape_cell(topic.name)
        synonyms_by_term: dict[str, list[str]] = {}
        for synonym, term in topic.synonyms.items():
            synonyms_by_term.setdefault(term, []).append(synonym)
        writer.writerow([name, MIN_COSINE_MARKER, topic.minimum, ""])
        if not topic.takes_latin:
            writer.writerow([name, NO_LATIN_MARKER, "", ""])
        writer.writerows([name, f"/{section}/", "", ""] for section in sorted(topic.sections))
        for term, weight in topic.weights.items():
            synonyms = " ".join(synonyms_by_term.get(term, ()))
            writer.writerow([name, _escape_cell(term), weight, _escape_cell(synonyms)])
    return "\ufeff" + output.getvalue()


def parse_topics_csv(text: bytes | str, *, source_name: str = "topics") -> TopicModel:
    """Return the topic model that the CSV `text` defines.

    Raises:
        UsageError: If `text` is invalid. The error names `source_name` and the line number.
    """
    builders: dict[str, _TopicBuilder] = {}
    parse_term = cache(_parse_term)
    numbered_rows = list(_iter_topic_rows(text, source_name))
    has_decimal_commas = any("," in row.weight for _, row in numbered_rows)
    for line_number, row in numbered_rows:
        try:
            if has_decimal_commas and _AMBIGUOUS_POINT_PATTERN.fullmatch(row.weight):
                raise ValueError(
                    f"the point in {row.weight!r} may mark decimals or thousands, as other weights have a decimal "
                    "comma; use one decimal mark throughout, and no thousands separator"
                )
            topic_key = _normalize_topic_name(row.topic)
            if topic_key not in builders:
                builders[topic_key] = _TopicBuilder(row.topic, line_number)
            if len(builders) > MAX_TOPIC_COUNT:
                raise ValueError(f"there are more than {MAX_TOPIC_COUNT} topics")
            builders[topic_key].add_row(row, parse_term)
        except ValueError as error:
            raise UsageError(f"{source_name}, line {line_number}", str(error)) from None
    if not builders:
        raise UsageError(source_name, "there are no topics below the header")
    return TopicModel(tuple(builder.build_topic(source_name) for builder in builders.values()))


def _escape_cell(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would interpret it as a formula, a number or a date."""
    return "'" + cell if _SPREADSHEET_VALUE_PREFIX_PATTERN.match(cell) else cell


def _iter_topic_rows(text: bytes | str, source_name: str) -> Iterator[tuple[int, _TopicRow]]:
    """Yield the line number and the cells of each row below the header, skipping blank rows and repeated headers."""
    lines = io.StringIO(decode_text(text), newline=None).readlines()
    dialect, header = _find_header(lines, source_name)
    header_line_number = dialect.header_index + 1
    # A missing optional column is read from an empty cell that is appended to each row.
    column_indexes = [header.index(name) if name in header else len(header) for name in TOPIC_CSV_COLUMNS]
    reader = dialect.read_rows(lines[header_line_number:])
    line_number = header_line_number + 1
    try:
        for cells in reader:
            _validate_cells(cells, len(header), dialect.delimiter)
            cells += [""] * (len(header) + 1 - len(cells))
            row = _TopicRow(*(" ".join(cells[index].split()).removeprefix("'") for index in column_indexes))
            is_repeated_header = row.topic.lower() == "topic" and row.weight.lower() == "weight"
            if any(row) and not is_repeated_header:
                yield line_number, row
            line_number = header_line_number + reader.line_num + 1
    except CsvError as error:
        raise UsageError(f"{source_name}, line {line_number}", str(error)) from None


def _validate_cells(cells: list[str], column_count: int, delimiter: str) -> None:
    """Raise CsvError if `cells` shows that a quote is missing."""
    if any(map(str.strip, cells[column_count:])):
        raise CsvError(f"more cells than the header has; quote a cell that contains {delimiter!r}")
    if any(cell.count(delimiter) > 1 and "\n" in cell for cell in cells):
        raise CsvError("a quote is not closed, so the following rows are parsed as part of one cell")


def _find_header(lines: list[str], source_name: str) -> tuple[CsvDialect, list[str]]:
    """Return the dialect and the column names of the first of `lines` that has the required columns."""
    dialect = detect_dialect(lines, _has_required_columns, delimiters=_DELIMITERS, header_search_line_count=len(lines))
    if dialect is None:
        raise UsageError(source_name, f"no line is the header {','.join(TOPIC_CSV_COLUMNS)}")
    column_names = _split_header(lines, dialect)
    for name in TOPIC_CSV_COLUMNS:
        if column_names.count(name) > 1:
            raise UsageError(f"{source_name}, line {dialect.header_index + 1}", f'two columns are called "{name}"')
    return dialect, ["synonyms" if name == "synonym" else name for name in column_names]


def _has_required_columns(lines: Sequence[str], dialect: CsvDialect) -> bool:
    return _REQUIRED_COLUMNS.issubset(_split_header(lines, dialect))


def _split_header(lines: Sequence[str], dialect: CsvDialect) -> list[str]:
    """Return the unquoted, lowercase column names on the header line of `dialect`."""
    cells = lines[dialect.header_index].split(dialect.delimiter)
    return [cell.strip().strip('"').strip().lower() for cell in cells]


def _normalize_topic_name(name: str) -> str:
    """Return the key under which spellings of `name` are merged. Raise ValueError if it is empty or reserved."""
    if not name:
        raise ValueError("the topic is missing")
    if name.casefold() == NO_TOPIC:
        raise ValueError(f'"{NO_TOPIC}" cannot name a topic')
    return unicodedata.normalize("NFKC", name).casefold()


def _parse_weight(cell: str, min_weight: float, max_weight: float) -> float:
    """Return the number in `cell`, which may have a decimal comma. Raise ValueError if it is out of range."""
    if not cell:
        raise ValueError("the weight is missing")
    if _AMBIGUOUS_COMMA_PATTERN.fullmatch(cell):
        raise ValueError(f"the comma in {cell!r} may mark decimals or thousands; use a point, or no comma")
    try:
        weight = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise ValueError(f"the weight {cell!r} is not a number") from None
    if not min_weight <= weight <= max_weight:
        raise ValueError(f"the weight {cell!r} is not from {min_weight:g} to {max_weight:g}")
    return weight


def _parse_section(cell: str) -> str:
    """Return the name of the URL section in a cell such as "/sports/"."""
    section = cell.strip("/").lower()
    if not section:
        raise ValueError(f"{cell!r} names no section; write one as /sports/")
    return section


def _parse_term(cell: str) -> str:
    """Return `cell` normalized as a term. Raise ValueError unless it is exactly one term, as it could never match."""
    if not cell:
        raise ValueError("the word is missing")
    terms = list(count_terms(cell))
    if not terms:
        raise ValueError(f"{cell!r} is a stop word or contains no word, so it cannot match any page")
    if len(terms) > 1:
        raise ValueError(f"{cell!r} is segmented into several words ({' '.join(terms)}); list them separately")
    return terms[0]
