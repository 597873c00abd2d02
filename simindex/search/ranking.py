"""First-stage ranking for keyword search and related pages: reading texts in order of their approximate score."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from simindex.errors import UsageError
from simindex.sources.site_sections import SiteSection
from simindex.storage import Transaction, pages, texts
from simindex.storage.pages import PageRow
from simindex.storage.texts import TextRow
from simindex.text.document import Document
from simindex.topics.model import NO_TOPIC

_MAX_DENSE_IDS_PER_POSTING = 8
"""Scores are summed in an array indexed by text id, unless it would have this many elements for each posting."""

type ScoreArray = NDArray[np.float64]
type TextIdArray = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class SearchFilter:
    """The conditions that a page must meet to be a result. A field that is None accepts every page."""

    section: SiteSection | None = None
    topic: str | None = None
    since: str | None = None
    """The earliest date, as YYYY-MM-DD."""

    def matches_page(self, page: PageRow) -> bool:
        matches_topic = self.topic is None or self.topic == (page.topic or NO_TOPIC)
        matches_site = self.section is None or self.section.has(page)
        return matches_topic and matches_site and page.date >= (self.since or "")


@dataclass(frozen=True)
class SearchCandidate:
    """A text that was read because of its approximate score."""

    approximate_score: float
    text: TextRow
    document: Document

    @cached_property
    def distinct_terms(self) -> frozenset[str]:
        return frozenset(self.document.term_frequencies)


def validate_top(top: int) -> None:
    """Raise UsageError unless `top` is a valid limit on the number of results."""
    if top < 0:
        raise UsageError("top", f"must be 0 (all) or more, got {top}")


def sum_term_scores(term_scores: Iterable[tuple[TextIdArray, ScoreArray]]) -> tuple[TextIdArray, ScoreArray]:
    """Sum the (text ids, scores) arrays of all terms by text, and return the sorted text ids and their totals."""
    empty_arrays = np.empty(0, np.int64), np.empty(0)
    text_ids, scores = map(np.concatenate, zip(empty_arrays, *term_scores, strict=True))
    if len(text_ids) and text_ids.max() < _MAX_DENSE_IDS_PER_POSTING * len(text_ids):
        totals = np.bincount(text_ids, scores)
        return totals.nonzero()[0], totals[totals != 0].astype(float)
    distinct_ids, distinct_indexes = np.unique(text_ids, return_inverse=True)
    return distinct_ids, np.bincount(distinct_indexes, scores).astype(float)


def iter_candidate_batches(
    transaction: Transaction, text_ids: TextIdArray, scores: ScoreArray, page_filter: SearchFilter, batch_size: int
) -> Iterator[list[SearchCandidate]]:
    """Read the texts that have a page accepted by `page_filter`, and yield them in batches by descending `scores`."""
    if page_filter.section is not None:
        site_mask = np.isin(text_ids, page_filter.section.list_text_ids(transaction))
        text_ids = text_ids[site_mask]
        scores = scores[site_mask]
    pending: list[tuple[int, float]] = []
    for indexes in _iter_sorted_index_chunks(scores, batch_size):
        scored_ids = list(zip(text_ids[indexes].tolist(), scores[indexes].tolist(), strict=True))
        if page_filter.topic is not None or page_filter.since is not None:
            pages_by_text_id = pages.get_pages_by_text_id(transaction, (text_id for text_id, _ in scored_ids))
            scored_ids = [
                (text_id, score)
                for text_id, score in scored_ids
                if any(map(page_filter.matches_page, pages_by_text_id.get(text_id, ())))
            ]
        pending += scored_ids
        while len(pending) >= batch_size:
            yield _load_candidates(transaction, dict(pending[:batch_size]))
            pending = pending[batch_size:]
    if pending:
        yield _load_candidates(transaction, dict(pending))


def _iter_sorted_index_chunks(scores: ScoreArray, chunk_size: int) -> Iterator[NDArray[np.intp]]:
    """Yield the indexes of `scores` by descending score, in chunks that start at `chunk_size` and double.

    This is an incremental partial sort: a caller that stops early does not pay for sorting the remainder.
    """
    remaining_indexes = np.arange(len(scores))
    while len(remaining_indexes):
        if len(remaining_indexes) > chunk_size:
            remaining_indexes = remaining_indexes[np.argpartition(-scores[remaining_indexes], chunk_size)]
        chunk = remaining_indexes[:chunk_size]
        remaining_indexes = remaining_indexes[chunk_size:]
        chunk_size *= 2
        yield chunk[np.argsort(-scores[chunk], kind="stable")]


def _load_candidates(transaction: Transaction, scores_by_text_id: dict[int, float]) -> list[SearchCandidate]:
    rows = texts.get_texts_by_id(transaction, scores_by_text_id)
    return [SearchCandidate(scores_by_text_id[row.id], row, row.to_document()) for row in rows]
