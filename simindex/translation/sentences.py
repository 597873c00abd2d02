"""A document's sentences in the model's tokens, which is the form in which two languages are compared."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from simindex.matching.overlap import ShingleHashes, compute_membership_mask
from simindex.text.document import Document
from simindex.text.normalization import compute_source_offsets, encode_code_points
from simindex.text.sentences import split_sentences
from simindex.translation.model import EncodedTexts, FloatArray, IndexArray, TranslationModel

MAX_BOILERPLATE_RATIO = 0.5
"""A sentence with a greater ratio of tokens in boilerplate is omitted."""


@dataclass(frozen=True)
class EncodedSentences:
    """Sentences of one document, in order. Each has at least one token of the model."""

    model: TranslationModel
    texts: list[str]
    encoded: EncodedTexts
    token_ranges: IndexArray
    """A row for each sentence, with its start and end index in `Document.tokens`."""

    def __len__(self) -> int:
        return len(self.texts)

    def slice_sentences(self, start_index: int, stop_index: int) -> EncodedSentences:
        if start_index == 0 and stop_index >= len(self):
            return self
        boundaries = self.encoded.boundaries[start_index : stop_index + 1]
        encoded = EncodedTexts(self.encoded.token_ids[boundaries[0] : boundaries[-1]], boundaries - boundaries[0])
        return EncodedSentences(
            self.model, self.texts[start_index:stop_index], encoded, self.token_ranges[start_index:stop_index]
        )

    @cached_property
    def token_weights(self) -> FloatArray:
        return self.model.token_weights.take(self.encoded.token_ids)

    @cached_property
    def sentence_weights(self) -> FloatArray:
        """The total weight of each sentence's tokens, which is about its number of content words."""
        return np.add.reduceat(self.token_weights, self.encoded.boundaries[:-1])

    @cached_property
    def distinct_vectors(self) -> tuple[FloatArray, IndexArray]:
        """The vector of each distinct token, and the row of each token among them."""
        distinct_ids, row_indexes = np.unique(self.encoded.token_ids, return_inverse=True)
        return self.model.get_vectors(distinct_ids), row_indexes


def encode_sentences(model: TranslationModel, document: Document, boilerplate: ShingleHashes) -> EncodedSentences:
    """Return the sentences of `document` that have words, and are not made of the sorted `boilerplate` shingles."""
    texts = list(split_sentences(document.text))
    token_boundaries = _find_token_boundaries(document, texts)
    tokens = document.tokens
    boilerplate_mask = tokens.compute_token_mask(compute_membership_mask(tokens.shingle_hashes, boilerplate))
    boilerplate_counts = np.diff(np.append(0, boilerplate_mask.cumsum())[token_boundaries])
    is_content = boilerplate_counts < MAX_BOILERPLATE_RATIO * np.diff(token_boundaries)

    token_ids, boundaries = model.encode_texts(
        [text * keep for text, keep in zip(texts, is_content.tolist(), strict=True)]
    )
    has_tokens = np.diff(boundaries) > 0
    token_ranges = np.column_stack([token_boundaries[:-1], token_boundaries[1:]])[has_tokens]
    encoded = EncodedTexts(token_ids, np.unique(boundaries))
    return EncodedSentences(model, list(compress(texts, has_tokens)), encoded, token_ranges)


def _find_token_boundaries(document: Document, sentences: list[str]) -> IndexArray:
    """Return the index in `document.tokens` at which each of `sentences` starts, followed by the token count."""
    # Sentence splitting changes only whitespace, so a sentence is located by counting the other characters.
    is_space = np.strings.isspace(encode_code_points(document.text).view("U1"))
    visible_offsets = np.append(np.flatnonzero(~is_space), len(is_space))
    visible_counts = np.cumsum([0, *(len(sentence) - sentence.count(" ") for sentence in sentences)])
    token_offsets = compute_source_offsets(document.text).take(document.tokens.start_offsets, mode="clip")
    return token_offsets.searchsorted(visible_offsets[visible_counts])
