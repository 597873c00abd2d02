"""The search for the translations of a query, the last step of a duplicate search with a model."""

from collections.abc import Iterator
from itertools import batched
from math import ceil

from simindex.matching.comparison import compute_similarity_scores
from simindex.matching.overlap import ShingleHashes
from simindex.search.cache import MatchCache
from simindex.search.matches import Match
from simindex.search.ranking import ScoreArray, SearchCandidate, SearchFilter, TextIdArray, iter_candidate_batches
from simindex.search.translation_candidates import iter_candidate_rankings
from simindex.storage import Transaction, pages
from simindex.storage.pages import PageRow
from simindex.text.document import Document
from simindex.text.shingles import WORD_LENGTH
from simindex.text.tokenizer import count_terms
from simindex.translation.classifier import TranslationClassifier, is_better_relation
from simindex.translation.languages import are_different_languages, detect_language
from simindex.translation.model import TranslationModel

SECTION_LENGTH = 500 * WORD_LENGTH
"""A query with a greater weighted length is looked up in sections, so that a translated part finds its source."""
MAX_SECTION_COUNT = 20
MAX_REJECTED_COUNT = 3
"""A ranking is abandoned after this many consecutive texts in another language that are no translation."""
MAX_SKIPPED_COUNT = 16
"""A ranking is abandoned after this many consecutive texts that need no alignment, as in the query's language."""

_READ_BATCH_SIZE = 8


def add_translations(
    transaction: Transaction,
    cache: MatchCache,
    model: TranslationModel,
    query: Document,
    boilerplate: ShingleHashes,
    matches: list[Match],
) -> list[Match]:
    """Return `matches` and a match for each stored page that translates `query`, or that `query` translates.

    `boilerplate` has the sorted shingles of `query` that are no evidence.
    """
    matches_by_url = {match.page.url: match for match in matches}
    copy_text_ids = {match.text.id for match in matches if match.classification.is_full_copy}
    for match in _TranslationSearch(transaction, cache, model, query, boilerplate, copy_text_ids).iter_matches():
        existing_match = matches_by_url.get(match.page.url)
        if not existing_match or is_better_relation(match.classification, existing_match.classification):
            matches_by_url[match.page.url] = match
    return list(matches_by_url.values())


class _TranslationSearch:
    """Reads the rankings of one query, and aligns each candidate at most once."""

    def __init__(
        self,
        transaction: Transaction,
        cache: MatchCache,
        model: TranslationModel,
        query: Document,
        boilerplate: ShingleHashes,
        excluded_text_ids: set[int],
    ) -> None:
        self._transaction = transaction
        self._cache = cache
        self._model = model
        self._query = query
        self._classifier = TranslationClassifier(model, query, boilerplate)
        self._excluded_text_ids = excluded_text_ids
        self._matches_by_text_id: dict[int, list[Match]] = {}

    def iter_matches(self) -> Iterator[Match]:
        frequencies = self._cache.frequency_cache.get_frequencies(self._transaction)
        for section in self._iter_sections():
            if language := detect_language(section):
                for ranking in iter_candidate_rankings(
                    self._transaction, frequencies, self._model, count_terms(section)
                ):
                    self._verify_ranking(*ranking, language)
        for matches in self._matches_by_text_id.values():
            yield from matches

    def _iter_sections(self) -> Iterator[str]:
        sentences = self._classifier.query_sentences.texts
        if sentences:
            section_count = min(MAX_SECTION_COUNT, ceil(self._query.tokens.weighted_length / SECTION_LENGTH))
            yield from map(" ".join, batched(sentences, ceil(len(sentences) / section_count), strict=False))

    def _verify_ranking(self, text_ids: TextIdArray, scores: ScoreArray, language: str) -> None:
        """Align the texts that are not in `language` by descending score, for as long as translations are found."""
        rejected_count = skipped_count = 0
        for batch in iter_candidate_batches(self._transaction, text_ids, scores, SearchFilter(), _READ_BATCH_SIZE):
            for candidate in sorted(batch, key=lambda candidate: (-candidate.approximate_score, candidate.text.digest)):
                if candidate.text.id in self._excluded_text_ids or candidate.text.digest == self._query.digest:
                    continue
                if not are_different_languages(language, detect_language(candidate.document.text)):
                    skipped_count += 1
                elif self._get_matches(candidate):
                    rejected_count = skipped_count = 0
                else:
                    rejected_count += 1
                if rejected_count == MAX_REJECTED_COUNT or skipped_count == MAX_SKIPPED_COUNT:
                    return

    def _get_matches(self, candidate: SearchCandidate) -> list[Match]:
        text_id = candidate.text.id
        if text_id not in self._matches_by_text_id:
            text_pages = sorted(pages.get_pages_by_text_id(self._transaction, [text_id]).get(text_id, []))
            self._matches_by_text_id[text_id] = self._build_matches(candidate, text_pages) if text_pages else []
        return self._matches_by_text_id[text_id]

    def _build_matches(self, candidate: SearchCandidate, text_pages: list[PageRow]) -> list[Match]:
        boilerplate = self._cache.get_site_boilerplate(self._transaction, text_pages[0].site)
        classification = self._classifier.classify_candidate(self._cache.get_document(candidate.text), boilerplate)
        if classification is None:
            return []
        scores = compute_similarity_scores(self._query.term_frequencies, candidate.document.term_frequencies)
        return [Match(page, candidate.text, classification, scores) for page in text_pages]
