"""The keyword index: the texts that contain each term, stored in the database's full-text index.

Terms are indexed as hexadecimal hashes, so user input is never parsed as query syntax. Term frequencies are quantized
into eight classes, and a text has one row for each class that it uses. From the high bits down, a row id is:

    text id | length class (5 bits) | frequency class (3 bits)

The row ids alone are then enough for an approximate ranking, at a third of the size of an index with positions.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from simindex.storage import fulltext
from simindex.storage.dialects import is_sqlite

QUANTIZED_TERM_COUNTS = np.array([1, 2, 3, 4.5, 7, 11, 19, 40])
"""The term frequency that represents each frequency class."""
QUANTIZED_TEXT_LENGTHS = [8 * 2 ** (step / 3) for step in range(32)]
"""The upper bound of each length class, in terms. The last class also holds all longer texts."""
MAX_DISTINCT_TERM_COUNT = 1_000_000
"""The limit for one text. A PostgreSQL tsvector holds 1 MB of tokens, and a text has up to eight of them."""
TERM_HASH_BYTES = 4

_FREQUENCY_CLASS_UPPER_BOUNDS = [1, 2, 3, 5, 8, 14, 26]
"""The highest term frequency in each class but the last, which is unbounded."""
_FREQUENCY_CLASS_COUNT = len(QUANTIZED_TERM_COUNTS)
_MAX_TSVECTOR_TERM_COUNT = MAX_DISTINCT_TERM_COUNT // _FREQUENCY_CLASS_COUNT
_LENGTH_CLASS_MIDPOINTS = np.array(QUANTIZED_TEXT_LENGTHS) / 2 ** (1 / 6)
"""The geometric midpoint of each length class."""

_FREQUENCY_CLASS_MASK = 0b111
_LENGTH_CLASS_MASK = 0b11111
_LENGTH_CLASS_SHIFT = 3
_TEXT_ID_SHIFT = 8


class IndexedTerms(NamedTuple):
    """The distinct terms of one text, in the form in which they are indexed."""

    term_hashes: bytes
    """A little-endian 32-bit hash for each term, ordered by frequency class."""
    class_sizes: list[int]
    """The number of terms in each frequency class."""
    term_count: int
    """The length of the text, in terms."""


class TermPostings(NamedTuple):
    """The texts that contain one term, with the approximate frequency of the term and length of each text."""

    text_ids: NDArray[np.int64]
    term_counts: NDArray[np.float64]
    text_lengths: NDArray[np.float64]


def hash_terms(terms: Collection[str]) -> NDArray[np.uint32]:
    """Return the CRC-32 of each of `terms`."""
    return np.fromiter(map(crc32, map(str.encode, terms)), np.uint32, len(terms))


def build_indexed_terms(
    terms_by_frequency: Sequence[tuple[int, list[str]]], acronym_counts: Mapping[str, int]
) -> IndexedTerms:
    """Return the indexed form of a text.

    Args:
        terms_by_frequency: Each frequency, in ascending order, with the terms that have it.
        acronym_counts: The frequency of each acronym. Acronyms are indexed, but do not add to the text's length.
    """
    if acronym_counts:
        acronym_groups = [(frequency, [acronym]) for acronym, frequency in acronym_counts.items()]
        terms_by_frequency = sorted([*terms_by_frequency, *acronym_groups], key=itemgetter(0))
    class_sizes = [0] * _FREQUENCY_CLASS_COUNT
    occurrence_count = 0
    for frequency, terms in terms_by_frequency:
        class_sizes[bisect_left(_FREQUENCY_CLASS_UPPER_BOUNDS, frequency)] += len(terms)
        occurrence_count += frequency * len(terms)
    hashes = hash_terms(list(chain.from_iterable(terms for _, terms in terms_by_frequency)))
    term_count = occurrence_count - sum(acronym_counts.values())
    return IndexedTerms(hashes.astype("<u4", copy=False).tobytes(), class_sizes, term_count)


def insert_postings(connection: Connection, terms_by_text_id: Mapping[int, IndexedTerms]) -> None:
    fulltext.insert_rows(connection, _build_fulltext_rows(connection, terms_by_text_id))


def delete_postings(connection: Connection, terms_by_text_id: Mapping[int, IndexedTerms]) -> None:
    """Remove texts from the index. Their terms must be exactly those that were inserted."""
    fulltext.delete_rows(connection, _build_fulltext_rows(connection, terms_by_text_id))


def clear_postings(connection: Connection) -> None:
    fulltext.clear_index(connection)


def merge_segments(connection: Connection, *, start_full_merge: bool) -> bool:
    """Run one step of `fulltext.merge_segments`, and return False when nothing is left to merge."""
    return fulltext.merge_segments(connection, start_full_merge=start_full_merge)


def iter_term_postings(connection: Connection, terms: Iterable[str]) -> Iterator[TermPostings]:
    """Yield the postings of each of `terms`, in order. Those of an unknown term are empty."""
    for id_list in _lookup_row_ids(connection, terms):
        row_ids = np.fromstring(id_list or "", np.int64, sep=",")
        yield TermPostings(
            text_ids=row_ids >> _TEXT_ID_SHIFT,
            term_counts=QUANTIZED_TERM_COUNTS.take(row_ids & _FREQUENCY_CLASS_MASK),
            text_lengths=_LENGTH_CLASS_MIDPOINTS.take((row_ids >> _LENGTH_CLASS_SHIFT) & _LENGTH_CLASS_MASK),
        )


def lookup_text_ids(connection: Connection, terms: Iterable[str]) -> tuple[NDArray[np.int64], list[int]]:
    """Return the ids of the texts that contain each of `terms`, concatenated, and the number of ids of each term."""
    id_lists = _lookup_row_ids(connection, terms)
    row_ids = np.fromstring(",".join(filter(None, id_lists)), np.int64, sep=",")
    posting_counts = [id_list.count(",") + 1 if id_list else 0 for id_list in id_lists]
    return row_ids >> _TEXT_ID_SHIFT, posting_counts


def _lookup_row_ids(connection: Connection, terms: Iterable[str]) -> Sequence[str | None]:
    """Return the comma-separated row ids of each of `terms`, or None for an unknown term."""
    term_hashes = hash_terms(list(terms)).astype("<u4").tobytes()
    return fulltext.match_tokens(connection, _format_tokens(term_hashes).split())


def _format_tokens(term_hashes: bytes) -> str:
    return term_hashes.hex(" ", TERM_HASH_BYTES)


def _build_fulltext_rows(connection: Connection, terms_by_text_id: Mapping[int, IndexedTerms]) -> list[tuple[int, str]]:
    """Return the (row id, tokens) of the texts, sorted by id: FTS5 starts a new segment whenever an id decreases."""
    rows = []
    for text_id, (term_hashes, class_sizes, term_count) in sorted(terms_by_text_id.items()):
        if max(class_sizes) > _MAX_TSVECTOR_TERM_COUNT and not is_sqlite(connection):
            class_sizes = _fit_classes_to_tsvector(sum(class_sizes))
        length_class = min(_LENGTH_CLASS_MASK, bisect_left(QUANTIZED_TEXT_LENGTHS, term_count))
        base_row_id = (text_id << _TEXT_ID_SHIFT) | (length_class << _LENGTH_CLASS_SHIFT)
        start = 0
        for frequency_class, class_size in enumerate(class_sizes):
            if class_size:
                end = start + TERM_HASH_BYTES * class_size
                rows.append((base_row_id | frequency_class, _format_tokens(term_hashes[start:end])))
                start = end
    return rows


def _fit_classes_to_tsvector(distinct_term_count: int) -> list[int]:
    """Return class sizes that fill each class up to the capacity of a tsvector, from the lowest class up.

    Terms that overflow into a higher class only make the approximate score too high.
    """
    class_sizes = []
    remaining_count = distinct_term_count
    for _ in range(_FREQUENCY_CLASS_COUNT):
        class_size = min(remaining_count, _MAX_TSVECTOR_TERM_COUNT)
        class_sizes.append(class_size)
        remaining_count -= class_size
    return class_sizes
