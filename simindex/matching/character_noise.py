"""Detection of copies with character noise, from OCR or deliberate obfuscation.

Such a copy shares most characters with its source but few whole words, so shingles miss it.
"""

import numpy as np
from rapidfuzz.distance import Levenshtein

from simindex.matching.config import (
    MAX_CHARACTER_EDIT_RATIO,
    MAX_EDIT_DISTANCE_CHARACTER_COUNT,
    MAX_SHORT_EDIT_CHARACTER_COUNT,
    MIN_EDIT_DISTANCE_CHARACTER_COUNT,
    MIN_EDITS_PER_DIGIT_SUBSTITUTION,
    MIN_SHORT_EDIT_RATIO,
)
from simindex.matching.overlap import MaskedDocument
from simindex.text.normalization import decode_code_points

_MIN_CHARACTER_COUNT_RATIO = 1 - MAX_CHARACTER_EDIT_RATIO / 2
"""Minimum ratio of the shorter text's character count to the longer text's."""


def compute_character_similarity(query: MaskedDocument, candidate: MaskedDocument) -> float | None:
    """Return the Levenshtein similarity, from 0 to 1, of the letters and digits in the content of two documents.

    Return None if the documents are too short, or differ by more than character noise.
    """
    shorter_count, longer_count = sorted((_count_content_characters(query), _count_content_characters(candidate)))
    if shorter_count < max(MIN_EDIT_DISTANCE_CHARACTER_COUNT, _MIN_CHARACTER_COUNT_RATIO * longer_count):
        return None
    # Sorting makes the result independent of which document is the query.
    source, target = sorted((_extract_content_characters(query), _extract_content_characters(candidate)))
    max_distance = int(MAX_CHARACTER_EDIT_RATIO * len(source))
    distance = Levenshtein.distance(source, target, score_cutoff=max_distance)
    if distance > max_distance or not _are_edits_noise(source, target, distance):
        return None
    return 1 - distance / len(source)


def _count_content_characters(document: MaskedDocument) -> int:
    """Return the number of letters and digits in the content of `document`."""
    if document.content_mask.all():
        return len(document.tokens.letter_code_points)
    return int(np.diff(document.tokens.letter_offsets).dot(document.content_mask))


def _extract_content_characters(document: MaskedDocument) -> str:
    """Return the first `MAX_EDIT_DISTANCE_CHARACTER_COUNT` letters and digits in the content of `document`."""
    tokens = document.tokens
    code_points = tokens.letter_code_points[np.repeat(document.content_mask, np.diff(tokens.letter_offsets))]
    return decode_code_points(code_points[:MAX_EDIT_DISTANCE_CHARACTER_COUNT])


def _are_edits_noise(source: str, target: str, distance: int) -> bool:
    """Return whether the Levenshtein `distance` from `source` to `target` is mostly short edits that spare numbers."""
    edits = [
        (source[opcode.src_start : opcode.src_end], target[opcode.dest_start : opcode.dest_end])
        for opcode in Levenshtein.opcodes(source, target)
        if opcode.tag != "equal"
    ]
    edit_sizes = (max(len(old_text), len(new_text)) for old_text, new_text in edits)
    short_edit_distance = sum(size for size in edit_sizes if size <= MAX_SHORT_EDIT_CHARACTER_COUNT)
    if short_edit_distance < MIN_SHORT_EDIT_RATIO * distance:
        return False
    # Noise turns digits into letters. A digit that replaces another digit makes a different number.
    digit_substitution_count = sum(old_text.isdigit() and new_text.isdigit() for old_text, new_text in edits)
    return digit_substitution_count <= max(1, len(edits) / MIN_EDITS_PER_DIGIT_SUBSTITUTION)
