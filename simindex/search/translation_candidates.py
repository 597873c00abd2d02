"""Candidate retrieval for translations: the query's terms are translated one by one, and ranked by TF-IDF.

It reads only the keyword index, so it needs no data of its own in the index.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import log
from statistics import mode
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from simindex.search.ranking import ScoreArray, TextIdArray, sum_term_scores
from simindex.storage import Transaction, keyword_index
from simindex.storage.document_frequencies import DocumentFrequencies
from simindex.translation.languages import get_script
from simindex.translation.lexicon import Lexicon, TermTranslation
from simindex.translation.model import TranslationModel

MAX_QUERY_TERM_COUNT = 200
"""The number of terms of one section that are translated."""
MIN_POSTING_BUDGET = 10_000
POSTINGS_PER_TEXT = 2.0
"""A script's rarest translations are looked up until they have this many postings for each stored text."""
SAME_SCRIPT_POSTINGS_PER_TEXT = 0.5
"""The same for the query's own script, in which most frequent neighbors are synonyms."""
LITERAL_POSTINGS_PER_TEXT = 0.1
"""The same for untranslated terms. Only rare ones, such as names and numbers, occur in another language."""


def iter_candidate_rankings(
    transaction: Transaction,
    frequencies: DocumentFrequencies,
    model: TranslationModel,
    term_frequencies: Mapping[str, int],
) -> Iterator[tuple[TextIdArray, ScoreArray]]:
    """Yield, for each script of the index, the ids and scores of the texts that may translate `term_frequencies`."""
    if not term_frequencies:
        return
    terms = sorted(term_frequencies, key=lambda term: (-term_frequencies[term], -len(term), term))
    terms = terms[:MAX_QUERY_TERM_COUNT]
    term_weights = [1 + log(term_frequencies[term]) for term in terms]
    literal_terms = [
        TermTranslation(index, term, 1.0, document_count)
        for index, (term, document_count) in enumerate(
            zip(terms, frequencies.lookup_terms(terms).tolist(), strict=True)
        )
        if document_count
    ]
    literal_ids, literal_scores = _score_texts(
        transaction, frequencies, literal_terms, term_weights, LITERAL_POSTINGS_PER_TEXT
    )
    query_script = mode(map(get_script, terms))
    for script, translations in _get_lexicon(model, frequencies).iter_translations(terms):
        postings_per_text = SAME_SCRIPT_POSTINGS_PER_TEXT if script == query_script else POSTINGS_PER_TEXT
        text_ids, scores = _score_texts(transaction, frequencies, translations, term_weights, postings_per_text)
        # Untranslated terms at most double a score. Otherwise texts in the query's language would rank first.
        _, indexes, literal_indexes = np.intersect1d(text_ids, literal_ids, assume_unique=True, return_indices=True)
        scores[indexes] += np.minimum(scores[indexes], literal_scores[literal_indexes])
        yield text_ids, scores


def _get_lexicon(model: TranslationModel, frequencies: DocumentFrequencies) -> Lexicon:
    return _build_lexicon(model, frequencies)[0]


@cached(LRUCache(1), key=lambda model, frequencies: (model, id(frequencies)), lock=Lock())
def _build_lexicon(model: TranslationModel, frequencies: DocumentFrequencies) -> tuple[Lexicon, DocumentFrequencies]:
    """Return the lexicon of an index, and `frequencies`: while the cache holds them, their id cannot be reused."""
    return Lexicon(model, frequencies.lookup_terms(model.terms)), frequencies


def _score_texts(
    transaction: Transaction,
    frequencies: DocumentFrequencies,
    translations: Sequence[TermTranslation],
    term_weights: Sequence[float],
    postings_per_text: float,
) -> tuple[TextIdArray, ScoreArray]:
    """Return the sorted ids and the TF-IDF scores of the texts that contain the most selective of `translations`."""
    weights_by_term: dict[str, float] = {}
    document_counts: dict[str, int] = {}
    for query_index, term, similarity, document_count in translations:
        weight = term_weights[query_index] * similarity * log((frequencies.text_count + 1) / document_count)
        weights_by_term[term] = max(weight, weights_by_term.get(term, 0))
        document_counts[term] = document_count
    terms = sorted(weights_by_term, key=lambda term: document_counts[term] / weights_by_term[term])
    posting_budget = MIN_POSTING_BUDGET + postings_per_text * frequencies.text_count
    terms = terms[: np.cumsum([document_counts[term] for term in terms]).searchsorted(posting_budget)]
    return sum_term_scores(
        (
            postings.text_ids,
            weights_by_term[term] * (1 + np.log(postings.term_counts) / 2) / np.sqrt(postings.text_lengths),
        )
        for term, postings in zip(terms, keyword_index.iter_term_postings(transaction, terms), strict=True)
    )
