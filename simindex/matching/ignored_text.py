"""Masking of text that is no evidence of copying because every author was given it, such as a task or a template."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from simindex.matching.boilerplate import merge_shingles
from simindex.matching.overlap import BoolMask, compute_membership_mask, filter_passage_shingles
from simindex.matching.passages import build_masked_spans
from simindex.models.matches import IGNORED_TEXT_MARKER
from simindex.text.document import Document
from simindex.text.shingles import TokenSequence, tokenize_text


class IgnoredText:
    """The passages and the lines of `texts`, to be masked wherever they occur.

    A line is masked only as a whole line, but at any length, so that the headings and questions of a form are too.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        sequences = [tokenize_text(text) for text in texts]
        self._shingles = merge_shingles(*(np.sort(tokens.shingle_hashes) for tokens in sequences))
        self._lines = {letters for tokens in sequences for letters, _ in _iter_lines(tokens)}

    def mask_text(self, text: str) -> str:
        """Replace each ignored range of `text` with IGNORED_TEXT_MARKER, padded with spaces to preserve offsets."""
        document = Document("", text)
        parts: list[str] = []
        offset = 0
        for span in build_masked_spans(document, self._compute_token_mask(document.tokens)):
            # Two tokens can come from one character, and their spans then overlap.
            start = max(span.start, offset)
            if start < span.end:
                parts += text[offset:start], IGNORED_TEXT_MARKER.ljust(span.end - start)
                offset = span.end
        return "".join([*parts, text[offset:]])

    def mask_document(self, document: Document) -> Document:
        """Return `document` with its text masked. It keeps its digest, which identifies it in the store."""
        masked_text = self.mask_text(document.text)
        if masked_text == document.text:
            return document
        masked_document = Document(document.title, masked_text)
        masked_document.digest = document.digest
        return masked_document

    def _compute_token_mask(self, tokens: TokenSequence) -> BoolMask:
        shingle_mask = compute_membership_mask(tokens.shingle_hashes, self._shingles)
        token_mask = tokens.compute_token_mask(filter_passage_shingles(tokens, shingle_mask))
        for letters, token_range in _iter_lines(tokens):
            if letters in self._lines:
                token_mask[token_range] = True
        return token_mask


def _iter_lines(tokens: TokenSequence) -> Iterator[tuple[bytes, slice]]:
    """Yield the normalized letters and the token range of each line that has tokens."""
    newline_offsets = np.flatnonzero(tokens.normalized_text.code_points == ord("\n"))
    boundaries = {0, *tokens.start_offsets.searchsorted(newline_offsets).tolist(), len(tokens.start_offsets)}
    for start, end in pairwise(sorted(boundaries)):
        letters = tokens.letter_code_points[tokens.letter_offsets[start] : tokens.letter_offsets[end]]
        yield letters.tobytes(), slice(start, end)
