"""Language-independent stemming by truncation: a text's content words as stems, in order and grouped by sentence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from simindex.text.normalization import CHAR_HAN, CHAR_KATAKANA, CHAR_LETTER, encode_code_points
from simindex.text.shingles import TokenSequence
from simindex.text.tokenizer import STOP_WORDS, extract_character_runs, segment_chinese_words

STEM_LENGTH = 5
"""The number of leading letters that form the stem of a word."""
HANGUL_STEM_LENGTH = 2
"""The number of leading syllables that form the stem of a Korean word."""
MIN_CONTENT_WORD_LENGTH = 4
"""Words with fewer letters are treated as stop words, which covers the languages that have no stop word list."""
MIN_SENTENCE_STEM_COUNT = 5
"""A sentence with fewer stems is merged into the next one."""
MAX_SENTENCE_STEM_COUNT = 30
"""A sentence with more stems is split."""

_TERMINATOR_CODE_POINTS = encode_code_points(".!?;。।؟")

type IndexArray = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class StemSequence:
    """The stems of a text's content words in text order, with the token and the sentence of each."""

    stems: list[str]
    token_indices: IndexArray
    """The index of each stem's first token."""
    sentence_indices: IndexArray
    """The index of each stem's sentence."""
    sentence_boundaries: IndexArray
    """The index of each sentence's first token, followed by the number of tokens."""

    def select_stems(self, stem_indices: IndexArray) -> Self:
        """Return the subsequence at `stem_indices`, with the same sentence boundaries."""
        return type(self)(
            stems=list(map(self.stems.__getitem__, stem_indices.tolist())),
            token_indices=self.token_indices.take(stem_indices),
            sentence_indices=self.sentence_indices.take(stem_indices),
            sentence_boundaries=self.sentence_boundaries,
        )


def extract_stems(tokens: TokenSequence) -> StemSequence:
    """Return the stems of the content words in `tokens`."""
    stems, token_indices = _stem_tokens(tokens)
    content_indices = np.array([index for index in token_indices.argsort().tolist() if stems[index]], np.intp)
    token_indices = token_indices.take(content_indices)
    sentence_boundaries = _find_sentence_boundaries(tokens, token_indices)
    return StemSequence(
        stems=list(map(stems.__getitem__, content_indices.tolist())),
        token_indices=token_indices,
        sentence_indices=sentence_boundaries.searchsorted(token_indices, "right") - 1,
        sentence_boundaries=sentence_boundaries,
    )


def _stem_tokens(tokens: TokenSequence) -> tuple[list[str], IndexArray]:
    """Return the stem and the first token index of each word, grouped by script. A stop word has the stem ""."""
    text = tokens.normalized_text
    token_classes = text.char_classes.take(tokens.start_offsets)

    spaced_words = extract_character_runs(text, (text.char_classes >= CHAR_LETTER) & (text.char_classes < CHAR_HAN))
    stems_by_word = {word: _stem_content_word(word) for word in set(spaced_words)}
    stems = list(map(stems_by_word.__getitem__, spaced_words))
    token_indices = np.flatnonzero(token_classes < CHAR_HAN)

    # In these scripts a token is a character. Hiragana is omitted, because it mostly spells suffixes and particles.
    for char_class in (CHAR_HAN, CHAR_KATAKANA):
        character_token_indices = np.flatnonzero(token_classes == char_class)
        if not len(character_token_indices):
            continue
        runs = extract_character_runs(text, text.char_classes == char_class)
        words = segment_chinese_words(runs) if char_class == CHAR_HAN else runs
        word_lengths = np.fromiter(map(len, words), np.intp)
        word_starts = word_lengths.cumsum() - word_lengths
        stems += ["" if word in STOP_WORDS else word for word in words]
        token_indices = np.append(token_indices, character_token_indices.take(word_starts))
    return stems, token_indices


def _stem_content_word(word: str) -> str:
    """Return the stem of `word`, which is in a script with spaces, or "" if it is not a content word."""
    if word[0].isdigit():
        return word.replace(",", "")
    if "가" <= word[0] <= "힣":
        return word[:HANGUL_STEM_LENGTH]
    if len(word) < MIN_CONTENT_WORD_LENGTH or word in STOP_WORDS:
        return ""
    return word[:STEM_LENGTH]


def _find_sentence_boundaries(tokens: TokenSequence, stem_token_indices: IndexArray) -> IndexArray:
    """Return the index of each sentence's first token, followed by the number of tokens.

    Sentences end at terminal punctuation, and are merged or split according to their number of stems.
    `stem_token_indices` has the sorted token index of each stem.
    """
    text = tokens.normalized_text
    token_count = len(tokens.start_offsets)
    separator_offsets = np.flatnonzero(text.char_classes < CHAR_LETTER)
    terminator_offsets = separator_offsets[np.isin(text.code_points.take(separator_offsets), _TERMINATOR_CODE_POINTS)]
    token_stops = [*tokens.start_offsets.searchsorted(terminator_offsets).tolist(), token_count]
    stem_stops = stem_token_indices.searchsorted(token_stops).tolist()

    boundaries = [0]
    stem_start = 0
    for token_stop, stem_stop in zip(token_stops, stem_stops, strict=True):
        while stem_stop - stem_start > MAX_SENTENCE_STEM_COUNT:
            stem_start += MAX_SENTENCE_STEM_COUNT // 2
            boundaries.append(int(stem_token_indices[stem_start]))
        if stem_stop - stem_start >= MIN_SENTENCE_STEM_COUNT and stem_stop < len(stem_token_indices):
            boundaries.append(token_stop)
            stem_start = stem_stop
    return np.array([*boundaries, token_count], np.intp)
