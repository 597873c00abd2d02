"""The decision whether one document translates another, as a whole or in part."""

from math import log, sqrt

import numpy as np

from simindex.matching.alignment import AlignedBlock
from simindex.matching.classifier import PairClassification
from simindex.matching.overlap import EMPTY_SHINGLES, ShingleHashes
from simindex.models.matches import Coverage
from simindex.text.document import Document
from simindex.translation.alignment import SentenceChain, SentencePair, align_sentences
from simindex.translation.languages import are_different_languages, detect_language
from simindex.translation.model import TranslationModel
from simindex.translation.sentences import EncodedSentences, encode_sentences

MIN_CONFIDENCE = 3.0
"""The confidence of the best chain from which two documents are a translation."""
MIN_FURTHER_CONFIDENCE = 1.0
"""The confidence from which a further chain of such documents is translated too."""
MIN_REPLACING_RATIO = 0.5
"""A translation replaces a rewrite or a partial copy if it covers at least this ratio of what that covers."""
MAX_IDENTICAL_RATIO = 0.75
"""A sentence pair with a greater ratio of identical tokens is untranslated text, such as code, a name or a table."""

_SMOOTHING_WEIGHT = 20
"""Added to the weight of a chain, so that a few matching words are not enough."""
_MAX_COUNTED_PAIRS = 6
_TYPICAL_COMBINATION_COUNT = 400
"""The product of the sentence counts of two typical articles."""


class TranslationClassifier:
    """Compares one query with any number of candidates."""

    def __init__(self, model: TranslationModel, query: Document, boilerplate: ShingleHashes = EMPTY_SHINGLES) -> None:
        """`boilerplate` has the sorted shingles of `query` that are no evidence."""
        self._model = model
        self._query = query
        self.query_sentences = encode_sentences(model, query, boilerplate)

    def classify_candidate(
        self, candidate: Document, boilerplate: ShingleHashes = EMPTY_SHINGLES
    ) -> PairClassification | None:
        """Return the relation `translation` with its sentence pairs, or None. `boilerplate` is that of `candidate`."""
        query_sentences = self.query_sentences
        candidate_sentences = encode_sentences(self._model, candidate, boilerplate)
        pairs = _find_translated_pairs(query_sentences, candidate_sentences)
        if not pairs:
            return None
        blocks = [
            AlignedBlock(
                *_get_token_range(query_sentences, pair.query_start, pair.query_end),
                *_get_token_range(candidate_sentences, pair.candidate_start, pair.candidate_end),
            )
            for pair in pairs
        ]
        coverage = Coverage(
            _compute_coverage(self._query, query_sentences, [range(*pair[:2]) for pair in pairs]),
            _compute_coverage(candidate, candidate_sentences, [range(*pair[2:4]) for pair in pairs]),
        )
        return PairClassification("translation", coverage, aligned_sentences=blocks)


def is_better_relation(translation: PairClassification, existing: PairClassification) -> bool:
    """Return whether `translation` describes a pair better than its `existing` classification.

    Untranslated code and names can make a translation a partial copy, or a rewrite between related languages.
    """
    if existing.is_full_copy:
        return False
    return not existing.is_hit or translation.coverage.query >= MIN_REPLACING_RATIO * existing.coverage.query


def refine_classification(
    model: TranslationModel,
    query: Document,
    candidate: Document,
    boilerplate: ShingleHashes,
    existing: PairClassification,
) -> PairClassification:
    """Return the pair's classification as a translation if that is better than `existing`, and otherwise `existing`."""
    if existing.is_full_copy:
        return existing
    translation = TranslationClassifier(model, query, boilerplate).classify_candidate(candidate, boilerplate)
    return translation if translation and is_better_relation(translation, existing) else existing


def _find_translated_pairs(query: EncodedSentences, candidate: EncodedSentences) -> list[SentencePair]:
    """Return the translated sentence pairs in query order, or none if no chain reaches MIN_CONFIDENCE."""
    pairs = []
    best_confidence = 0.0
    for chain in align_sentences(query, candidate):
        # Removing pairs seldom raises the confidence, and most chains end here at no cost.
        if _compute_confidence(query, candidate, chain) < MIN_FURTHER_CONFIDENCE:
            continue
        translated_chain = _remove_untranslated_pairs(query, candidate, chain)
        confidence = _compute_confidence(query, candidate, translated_chain)
        if confidence >= MIN_FURTHER_CONFIDENCE and _has_two_languages(query, candidate, translated_chain):
            pairs += translated_chain.pairs
            best_confidence = max(best_confidence, confidence)
    return sorted(pairs) if best_confidence >= MIN_CONFIDENCE else []


def _compute_confidence(query: EncodedSentences, candidate: EncodedSentences, chain: SentenceChain) -> float:
    """Return the evidence that `chain` is a translation.

    A chance score grows with the square root of the chain's weight. Several pairs in order, and a chain that covers
    both texts, are further evidence. Long texts offer more combinations of sentences to chance, so they need more.
    """
    weight = sum(pair.weight for pair in chain.pairs)
    coverage = weight / float(max(query.sentence_weights.sum(), candidate.sentence_weights.sum()))
    pair_count = min(len(chain.pairs), _MAX_COUNTED_PAIRS)
    size_factor = max(1, log(len(query) * len(candidate), _TYPICAL_COMBINATION_COUNT))
    return chain.score / sqrt(weight + _SMOOTHING_WEIGHT) * sqrt(pair_count) * (1 + coverage) / size_factor


def _remove_untranslated_pairs(
    query: EncodedSentences, candidate: EncodedSentences, chain: SentenceChain
) -> SentenceChain:
    pairs = []
    score = chain.score
    for pair in chain.pairs:
        query_side = query.slice_sentences(pair.query_start, pair.query_end)
        candidate_side = candidate.slice_sentences(pair.candidate_start, pair.candidate_end)
        is_identical = np.isin(query_side.encoded.token_ids, candidate_side.encoded.token_ids)
        if np.average(is_identical, weights=query_side.token_weights) > MAX_IDENTICAL_RATIO:
            score -= pair.score
        else:
            pairs.append(pair)
    return SentenceChain(pairs, score)


def _has_two_languages(query: EncodedSentences, candidate: EncodedSentences, chain: SentenceChain) -> bool:
    """Return whether the sides of `chain` differ in language. Otherwise it is a paraphrase."""
    query_texts = [text for pair in chain.pairs for text in query.texts[pair.query_start : pair.query_end]]
    candidate_texts = [
        text for pair in chain.pairs for text in candidate.texts[pair.candidate_start : pair.candidate_end]
    ]
    return are_different_languages(detect_language(" ".join(query_texts)), detect_language(" ".join(candidate_texts)))


def _get_token_range(sentences: EncodedSentences, start_index: int, end_index: int) -> tuple[int, int]:
    return sentences.token_ranges.item(start_index, 0), sentences.token_ranges.item(end_index - 1, 1)


def _compute_coverage(document: Document, sentences: EncodedSentences, index_ranges: list[range]) -> float:
    """Return the ratio of the weighted length of `sentences` that is in `index_ranges`."""
    lengths = np.diff(document.tokens.cumulative_lengths[sentences.token_ranges]).ravel().tolist()
    return float(sum(lengths[index] for index_range in index_ranges for index in index_range) / sum(lengths))
