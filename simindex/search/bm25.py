"""Okapi BM25 scores: approximate ones from the keyword index, and exact ones from a text's term frequencies."""

from collections.abc import Mapping, Sequence

import numpy as np

from simindex.search.ranking import ScoreArray, SearchCandidate, sum_term_scores
from simindex.storage import Transaction, keyword_index
from simindex.storage.document_frequencies import DocumentFrequencies

BM25_K1 = 2.0
"""Term frequency saturation."""
BM25_B = 0.75
"""The strength of length normalization."""


class Bm25Scorer:
    """Scores texts against the terms of one query.

    Attributes:
        idf_by_term: The inverse document frequency of each query term.
        text_ids: The sorted ids of the texts that contain at least one of the terms.
        approximate_scores: The score of each of `text_ids`, according to the keyword index.
    """

    def __init__(self, transaction: Transaction, frequencies: DocumentFrequencies, terms: Sequence[str]) -> None:
        self._mean_text_length = max(frequencies.term_count, 1) / frequencies.text_count
        document_counts = frequencies.lookup_terms(terms)
        idf_values = np.log(1 + (frequencies.text_count - document_counts + 0.5) / (document_counts + 0.5))
        self.idf_by_term: dict[str, float] = dict(zip(terms, idf_values.tolist(), strict=True))

        posting_lists = keyword_index.iter_term_postings(transaction, terms) if terms else ()
        self._postings_by_term = dict(zip(terms, posting_lists, strict=True))
        term_scores = []
        for term, postings in self._postings_by_term.items():
            relative_lengths = postings.text_lengths / self._mean_text_length
            scores = self.idf_by_term[term] * compute_bm25_tf(postings.term_counts, relative_lengths)
            term_scores.append((postings.text_ids, scores))
        self.text_ids, self.approximate_scores = sum_term_scores(term_scores)

    def compute_exact_score(self, candidate: SearchCandidate) -> float:
        """Return the score of `candidate` from its own term counts. An uppercase term is counted as an acronym."""
        document = candidate.document
        relative_length = candidate.text.term_count / self._mean_text_length
        term_scores = []
        for term, idf in self.idf_by_term.items():
            term_counts = document.acronym_counts if term.isupper() else document.term_frequencies
            term_scores.append(idf * compute_bm25_tf(float(term_counts.get(term, 0)), relative_length))
        return float(sum(term_scores))

    def compute_missing_weight_ratios(self, weights_by_term: Mapping[str, float]) -> ScoreArray:
        """Return, for each of `text_ids`, the ratio of the total weight that belongs to terms that the text lacks."""
        missing_weights = np.zeros(len(self.text_ids))
        for term, weight in weights_by_term.items():
            missing_weights += weight * ~np.isin(self.text_ids, self._postings_by_term[term].text_ids)
        return missing_weights / (sum(weights_by_term.values()) or 1)


def compute_bm25_tf[Number: (float, ScoreArray)](term_count: Number, relative_length: Number) -> Number:
    """Return BM25's term frequency factor. `relative_length` is the text's length divided by the mean length."""
    return term_count * (BM25_K1 + 1) / (term_count + BM25_K1 * (1 - BM25_B + BM25_B * relative_length))
