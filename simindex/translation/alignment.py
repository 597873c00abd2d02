"""Local, monotonic alignment of the sentences of two texts in different languages.

The similarity of a sentence pair is the harmonic mean of each side's ratio of tokens with a close token on the other.
One similar pair is common between reports of the same event. A translation is a chain of them, in the same order.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from simindex.translation.model import FloatArray, IndexArray
from simindex.translation.sentences import EncodedSentences

TOKEN_SIMILARITY_RANGE = (0.2, 0.45)
"""A token counts as unmatched up to the first cosine, and as fully matched from the second."""
MIN_PAIR_MARGIN = 0.07
"""The margin of a sentence pair above which it adds to a chain's score."""
PRIOR_SIMILARITY = 0.18
"""The typical similarity of two sentences that are not translations. A short text has too few to estimate it."""
PRIOR_SENTENCE_COUNT = 3
LENGTH_PENALTY = 0.1
"""The factor on the squared log ratio of the two sides' weights, which is subtracted from a pair's margin."""
PAIR_SHAPES = ((1, 1), (1, 2), (2, 1), (2, 2), (1, 3), (3, 1), (1, 4), (4, 1))
"""The numbers of sentences that a pair may have on each side, since translators split and merge sentences."""
MERGE_PENALTY = 0.02
"""Subtracted from the similarity for each further sentence of a pair, in which tokens also find chance matches."""
MAX_GAP = 2
"""The number of sentences that a chain may skip in each text between two pairs."""
GAP_PENALTY = 1.2
"""Subtracted from a chain's score for each skipped sentence."""

_LENGTH_SMOOTHING_WEIGHT = 2
_PAIRS_PER_SENTENCE = 8
"""The number of best pairs that are kept for each sentence of the query. It bounds the work on repetitive texts."""
_WINDOW_SIZE = 64
_WINDOW_STEP = 60
"""Long texts are compared in overlapping windows of _WINDOW_SIZE sentences, which bounds the memory."""
_WINDOWS_PER_WINDOW = 3
"""The number of most similar windows of the candidate that each window of the query is compared with."""


class SentencePair(NamedTuple):
    """A half-open range of sentences in the query, and the range in the candidate that corresponds to it."""

    query_start: int
    query_end: int
    candidate_start: int
    candidate_end: int
    margin: float
    """By how much the two sides are more similar to each other than to the other sentences."""
    weight: float
    """The mean of the total token weights of both sides."""

    @property
    def score(self) -> float:
        return (self.margin - MIN_PAIR_MARGIN) * self.weight


class SentenceChain(NamedTuple):
    """Sentence pairs that follow each other in both texts."""

    pairs: list[SentencePair]
    score: float
    """The sum of the pairs' scores, minus the penalties for gaps."""


def align_sentences(query: EncodedSentences, candidate: EncodedSentences) -> list[SentenceChain]:
    """Return the chains of the two texts by descending score. No sentence is in more than one."""
    if not (len(query) and len(candidate)):
        return []
    pairs = {
        pair[:4]: pair
        for query_start, candidate_start in _iter_window_starts(query, candidate)
        for pair in _find_pairs(query, candidate, query_start, candidate_start)
    }
    return _extract_chains(sorted(pairs.values()))


def _iter_window_starts(query: EncodedSentences, candidate: EncodedSentences) -> Iterator[tuple[int, int]]:
    """Yield the first sentence in the query and in the candidate of each pair of windows to compare."""
    query_starts, candidate_starts = (range(0, len(text), _WINDOW_STEP) for text in (query, candidate))
    if min(len(query_starts), len(candidate_starts)) <= _WINDOWS_PER_WINDOW:
        yield from product(query_starts, candidate_starts)
        return
    similarities = _embed_windows(query, query_starts) @ _embed_windows(candidate, candidate_starts).T
    for query_start, row in zip(query_starts, similarities, strict=True):
        for column in np.argsort(-row, kind="stable")[:_WINDOWS_PER_WINDOW].tolist():
            yield query_start, candidate_starts[column]


def _embed_windows(text: EncodedSentences, starts: range) -> FloatArray:
    """Return a unit vector for each window. Their mean, which is the language and the subject, is removed."""
    windows = (text.slice_sentences(start, start + _WINDOW_SIZE) for start in starts)
    vectors = np.array([text.model.embed_texts(window.encoded).mean(axis=0) for window in windows])
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return vectors


def _find_pairs(
    query: EncodedSentences, candidate: EncodedSentences, query_offset: int, candidate_offset: int
) -> Iterator[SentencePair]:
    """Yield the best pairs above MIN_PAIR_MARGIN in the windows that start at the two sentence offsets."""
    margins, weights = _score_pairs(
        query.slice_sentences(query_offset, query_offset + _WINDOW_SIZE),
        candidate.slice_sentences(candidate_offset, candidate_offset + _WINDOW_SIZE),
    )
    scores = (margins - MIN_PAIR_MARGIN) * weights
    pair_counts: dict[int, int] = defaultdict(int)
    positions = np.argwhere(scores > 0)
    for shape_index, row, column in positions[np.argsort(-scores[scores > 0], kind="stable")].tolist():
        pair_counts[row] += 1
        if pair_counts[row] <= _PAIRS_PER_SENTENCE:
            query_size, candidate_size = PAIR_SHAPES[shape_index]
            query_start, candidate_start = query_offset + row, candidate_offset + column
            yield SentencePair(
                query_start,
                query_start + query_size,
                candidate_start,
                candidate_start + candidate_size,
                margin=margins.item(shape_index, row, column),
                weight=weights.item(shape_index, row, column),
            )


def _score_pairs(query: EncodedSentences, candidate: EncodedSentences) -> tuple[FloatArray, FloatArray]:
    """Return the margins and the weights of all pairs, indexed by shape and by the first sentence of each side."""
    query_vectors, query_rows = query.distinct_vectors
    candidate_vectors, candidate_rows = candidate.distinct_vectors
    cosines = query_vectors @ candidate_vectors.T
    query_matches = _sum_matched_weights(cosines.T[candidate_rows], candidate, query, query_rows)
    candidate_matches = _sum_matched_weights(cosines[query_rows], query, candidate, candidate_rows)

    margins = np.zeros((len(PAIR_SHAPES), len(query), len(candidate)), np.float32)
    weights = np.zeros_like(margins)
    for shape_index, (query_size, candidate_size) in enumerate(PAIR_SHAPES):
        if query_size > len(query) or candidate_size > len(candidate):
            continue
        query_weights = _sum_consecutive_rows(query.sentence_weights, query_size)[:, None]
        candidate_weights = _sum_consecutive_rows(candidate.sentence_weights, candidate_size)
        query_ratios = _sum_consecutive_rows(query_matches[candidate_size - 1], query_size) / query_weights
        candidate_ratios = (
            _sum_consecutive_rows(candidate_matches[query_size - 1], candidate_size).T / candidate_weights
        )
        similarities = 2 * query_ratios * candidate_ratios / (query_ratios + candidate_ratios + 1e-9)
        target = shape_index, slice(len(query_weights)), slice(len(candidate_weights))
        length_ratios = (query_weights + _LENGTH_SMOOTHING_WEIGHT) / (candidate_weights + _LENGTH_SMOOTHING_WEIGHT)
        similarities -= MERGE_PENALTY * (query_size + candidate_size - 2)
        margins[target] = (
            similarities - _estimate_background(similarities) - LENGTH_PENALTY * np.log(length_ratios) ** 2
        )
        weights[target] = (query_weights + candidate_weights) / 2
    return margins, weights


def _estimate_background(similarities: FloatArray) -> FloatArray:
    """Return, for each element of `similarities`, the smoothed mean of the others in its row and in its column.

    It is high for texts on one subject and for related languages, so subtracting it makes one threshold fit all.
    """
    prior_total = PRIOR_SENTENCE_COUNT * PRIOR_SIMILARITY
    column_means, row_means = (
        (similarities.sum(axis, keepdims=True) - similarities + prior_total) / (size - 1 + PRIOR_SENTENCE_COUNT)
        for axis, size in enumerate(similarities.shape)
    )
    background: FloatArray = (column_means + row_means) / 2
    return background


def _sum_matched_weights(
    cosines: FloatArray, other: EncodedSentences, text: EncodedSentences, text_rows: IndexArray
) -> list[FloatArray]:
    """Return how much weight of each sentence of `text` (rows) is matched in each range of `other` (columns).

    `cosines` has a row for each token of `other`, and a column for each distinct token of `text`. Element `n` of the
    result is for the ranges of `n + 1` sentences.
    """
    low, high = TOKEN_SIMILARITY_RANGE
    best_cosines = np.array([cosines[start:end].max(axis=0) for start, end in pairwise(other.encoded.boundaries)])
    matched_weights = ((best_cosines[:, text_rows] - low) / (high - low)).clip(0, 1) * text.token_weights
    sums = []
    for _ in range(max(map(max, PAIR_SHAPES))):
        sums.append(np.add.reduceat(matched_weights, text.encoded.boundaries[:-1], axis=1).T)
        matched_weights = np.maximum(matched_weights[:-1], matched_weights[1:])
    return sums


def _sum_consecutive_rows(array: FloatArray, row_count: int) -> FloatArray:
    """Return the sum of each `row_count` consecutive rows of `array`."""
    result_length = len(array) - row_count + 1
    return sum((array[shift : shift + result_length] for shift in range(1, row_count)), array[:result_length])


def _extract_chains(pairs: list[SentencePair]) -> list[SentenceChain]:
    """Link the sorted `pairs` by dynamic programming, and extract the best chains that do not overlap."""
    scores: list[float] = []
    predecessors: list[int | None] = []
    best_indexes_by_end: dict[tuple[int, int], int] = {}
    for index, pair in enumerate(pairs):
        prefix_score, predecessor = 0.0, None
        for query_gap, candidate_gap in product(range(MAX_GAP + 1), repeat=2):
            previous = best_indexes_by_end.get((pair.query_start - query_gap, pair.candidate_start - candidate_gap))
            if previous is not None:
                score = scores[previous] - GAP_PENALTY * (query_gap + candidate_gap)
                if score > prefix_score:
                    prefix_score, predecessor = score, previous
        scores.append(prefix_score + pair.score)
        predecessors.append(predecessor)
        end = pair.query_end, pair.candidate_end
        if scores[index] >= scores[best_indexes_by_end.get(end, index)]:
            best_indexes_by_end[end] = index

    chains = []
    used_query_indexes: set[int] = set()
    used_candidate_indexes: set[int] = set()
    for last_index in sorted(range(len(pairs)), key=lambda index: -scores[index]):
        chain_pairs = []
        current: int | None = last_index
        while current is not None:
            pair = pairs[current]
            query_indexes = range(pair.query_start, pair.query_end)
            candidate_indexes = range(pair.candidate_start, pair.candidate_end)
            if not (
                used_query_indexes.isdisjoint(query_indexes) and used_candidate_indexes.isdisjoint(candidate_indexes)
            ):
                break
            used_query_indexes.update(query_indexes)
            used_candidate_indexes.update(candidate_indexes)
            chain_pairs.append(pair)
            current = predecessors[current]
        if chain_pairs:
            chains.append(
                SentenceChain(chain_pairs[::-1], scores[last_index] - (0 if current is None else scores[current]))
            )
    return sorted(chains, key=lambda chain: -chain.score)
