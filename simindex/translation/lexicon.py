"""Translation of a query's terms into the terms that an index contains."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simindex.translation.languages import get_script
from simindex.translation.model import FloatArray, IndexArray, TranslationModel

NEIGHBOR_COUNT = 3
"""The number of translations that are tried for a term in each script."""
MIN_TERM_SIMILARITY = 0.35


class TermTranslation(NamedTuple):
    """A term of the index that may translate a term of the query."""

    query_index: int
    """The index of the query's term."""
    term: str
    similarity: float
    document_count: int


class Lexicon:
    """The terms of one index that are tokens of the model, grouped by script.

    The model does not record a token's language. Each script is searched separately, so that the synonyms of a term
    do not displace its translations.
    """

    def __init__(self, model: TranslationModel, document_counts: NDArray[np.int32]) -> None:
        """`document_counts` has the number of stored texts that contain each of `model.terms`."""
        self._model = model
        self._document_counts = document_counts
        indexes_by_script = defaultdict(list)
        for index in document_counts.nonzero()[0].tolist():
            indexes_by_script[get_script(model.terms[index])].append(index)
        self._entries_by_script: dict[str, tuple[list[int], FloatArray]] = {
            script: (indexes, model.get_vectors(self._get_token_ids([model.terms[index] for index in indexes])))
            for script, indexes in sorted(indexes_by_script.items())
        }

    def iter_translations(self, terms: Sequence[str]) -> Iterator[tuple[str, list[TermTranslation]]]:
        """Yield each script with the nearest neighbors of each of `terms`, other than `terms` themselves."""
        query_vectors = self._embed_terms(terms)
        query_terms = set(terms)
        rows = np.arange(len(terms))
        for script, (term_indexes, vectors) in self._entries_by_script.items():
            similarities = query_vectors @ vectors.T
            translations = []
            # Repeated argmax is several times faster than argpartition for so few neighbors.
            for _ in range(NEIGHBOR_COUNT):
                columns = similarities.argmax(axis=1)
                best_similarities = similarities[rows, columns]
                similarities[rows, columns] = 0
                for row in np.flatnonzero(best_similarities >= MIN_TERM_SIMILARITY).tolist():
                    term_index = term_indexes[columns[row]]
                    if (term := self._model.terms[term_index]) not in query_terms:
                        document_count = self._document_counts.item(term_index)
                        translations.append(TermTranslation(row, term, best_similarities.item(row), document_count))
            if translations:
                yield script, translations

    def _embed_terms(self, terms: Sequence[str]) -> FloatArray:
        """Return the vector of each of `terms`: that of its token, or the mean of its subword tokens."""
        vectors = self._model.embed_texts(self._model.encode_texts(terms))
        token_indexes = [index for index, term in enumerate(terms) if term in self._model.token_ids_by_term]
        vectors[token_indexes] = self._model.get_vectors(self._get_token_ids([terms[index] for index in token_indexes]))
        return vectors

    def _get_token_ids(self, terms: Sequence[str]) -> IndexArray:
        return np.array([self._model.token_ids_by_term[term] for term in terms], np.intp)
