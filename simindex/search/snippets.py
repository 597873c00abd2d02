"""Snippets: the part of a page's text that best shows why it matches a keyword query."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from simindex.search.query_parser import QueryPhrase
from simindex.text.document import Document
from simindex.text.normalization import (
    CHAR_DIGIT,
    CHAR_HAN,
    CHAR_LETTER,
    NormalizedText,
    compute_source_offsets,
    normalize_text,
)

SNIPPET_LENGTH = 160
"""The length of a snippet in characters. It is halved for a script without spaces, such as Chinese."""
MAX_OCCURRENCES_PER_TERM = 50
"""The number of occurrences of each term or phrase that are considered."""

_CONTEXT_LENGTH_DIVISOR = 5
"""One fifth of a snippet precedes the occurrence on which it is anchored."""
_MAX_SCORED_OCCURRENCE_COUNT = 20
"""The number of occurrences, from the anchor on, that contribute to its score."""
_PHRASE_SCORE_PER_CHARACTER = 100
"""High enough that a phrase outscores any combination of terms."""
_PHRASE_RANK = -1
_ELLIPSIS = "…"
_NON_SPACE_WHITESPACE_PATTERN = re.compile(r"[^\S ]")

type HighlightRange = tuple[int, int]


class _Occurrence(NamedTuple):
    """A term or a phrase in the normalized text."""

    start: int
    end: int
    rank: int
    """The term's index in order of rarity, or _PHRASE_RANK for a phrase or an acronym."""


def build_snippet(
    document: Document, phrases: Sequence[QueryPhrase], terms_by_rarity: Sequence[str]
) -> tuple[str, tuple[HighlightRange, ...]]:
    """Return a one-line snippet of the body of `document`, and the offset ranges of the matches in the snippet.

    `terms_by_rarity` are the query's terms, the rarest first.
    """
    text = document.text[document.body_offset :]
    normalized = normalize_text(text)
    source_offsets = compute_source_offsets(text)
    occurrences = _find_occurrences(document, text, normalized, phrases, terms_by_rarity)

    is_unspaced_script = bool(normalized.char_classes[:SNIPPET_LENGTH].max(initial=0) >= CHAR_HAN)
    length = SNIPPET_LENGTH // 2 if is_unspaced_script else SNIPPET_LENGTH
    context_length = length // _CONTEXT_LENGTH_DIVISOR
    anchor_offset = 0
    if occurrences:
        anchor_offset = int(source_offsets[_select_anchor(occurrences, length - context_length).start])
    start = max(0, min(anchor_offset - context_length, len(text) - length))
    end = min(len(text), start + length)
    if not is_unspaced_script:
        # Move both ends inward to word boundaries.
        if start > 0 and (space_offset := text.find(" ", start - 1, anchor_offset)) >= 0:
            start = space_offset + 1
        if end < len(text):
            end = max(text.rfind(" ", anchor_offset, end + 1), end - context_length)

    prefix = _ELLIPSIS if start > 0 else ""
    suffix = _ELLIPSIS if end < len(text) else ""
    snippet = prefix + _NON_SPACE_WHITESPACE_PATTERN.sub(" ", text[start:end]) + suffix

    shift = len(prefix) - start
    highlight_ranges: list[HighlightRange] = []
    for occurrence in occurrences:
        match_start = int(source_offsets[occurrence.start])
        match_end = min(int(source_offsets[occurrence.end]), end)
        overlaps_previous = highlight_ranges and match_start + shift < highlight_ranges[-1][1]
        if start <= match_start < match_end and not overlaps_previous:
            highlight_ranges.append((match_start + shift, match_end + shift))
    return snippet, tuple(highlight_ranges)


def _find_occurrences(
    document: Document,
    text: str,
    normalized: NormalizedText,
    phrases: Sequence[QueryPhrase],
    terms_by_rarity: Sequence[str],
) -> list[_Occurrence]:
    """Return the occurrences in `text`, the body of `document`, sorted by start offset and then longest first."""
    normalized_string = str(normalized)
    occurrences = []
    for rank, term in enumerate(terms_by_rarity):
        if term in document.term_frequencies:
            offsets = islice(_iter_term_offsets(normalized_string, normalized, term), MAX_OCCURRENCES_PER_TERM)
            occurrences += [_Occurrence(offset, offset + len(term), rank) for offset in offsets]
    acronyms = [QueryPhrase(term) for term in terms_by_rarity if term.isupper()]
    for phrase in (*phrases, *acronyms):
        spans = islice(phrase.find_spans(text, normalized), MAX_OCCURRENCES_PER_TERM)
        occurrences += [_Occurrence(start, end, _PHRASE_RANK) for start, end in spans]
    occurrences.sort(key=lambda occurrence: (occurrence.start, -occurrence.end))
    return occurrences


def _select_anchor(occurrences: list[_Occurrence], window_length: int) -> _Occurrence:
    """Return the longest phrase, or else the term followed by the most and rarest terms within `window_length`."""

    def score_anchor(index: int) -> float:
        anchor = occurrences[index]
        if anchor.rank == _PHRASE_RANK:
            return _PHRASE_SCORE_PER_CHARACTER * (anchor.end - anchor.start)
        following = occurrences[index : index + _MAX_SCORED_OCCURRENCE_COUNT]
        ranks = {occurrence.rank for occurrence in following if occurrence.end <= anchor.start + window_length}
        return sum(1 + 1 / (1 + rank) for rank in ranks - {_PHRASE_RANK})

    return occurrences[max(range(len(occurrences)), key=score_anchor)]


def _iter_term_offsets(normalized_string: str, normalized: NormalizedText, term: str) -> Iterator[int]:
    """Yield each offset of `term` in `normalized_string`, except inside a longer word of a script with spaces."""

    def is_inside_word(offset: int) -> bool:
        if not 0 < offset < len(normalized_string):
            return False
        adjacent_classes = normalized.char_classes[offset - 1 : offset + 1].tolist()
        return all(char_class in (CHAR_LETTER, CHAR_DIGIT) for char_class in adjacent_classes)

    start = normalized_string.find(term)
    while start >= 0:
        end = start + len(term)
        if not (is_inside_word(start) or is_inside_word(end)):
            yield start
        start = normalized_string.find(term, end)
