"""The extractive summary and the keywords of a page.

Sentences are scored with TextRank and clustered with k-means, and the summary has the best sentence of each cluster.
Keywords are the terms with the highest TF-IDF.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import distribution
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simindex.errors import UsageError
from simindex.text.document import Document
from simindex.text.sentences import has_terminal_punctuation, split_sentences
from simindex.text.tokenizer import count_terms, find_body_offset

MAX_SUMMARY_SENTENCE_COUNT = 100
"""The largest number of sentences that can be requested."""
MAX_CANDIDATE_SENTENCE_COUNT = 300
"""The number of sentences scored in a long text: half from its start, half evenly spaced over the remainder."""
MIN_SENTENCE_TERM_COUNT = 4
"""A sentence with fewer distinct terms is a fragment."""
MAX_TITLE_LENGTH = 1000
"""The number of characters of the title that sentences are compared with."""
DAMPING_FACTOR = 0.85
"""The probability that TextRank's random walk follows an edge instead of jumping to a random sentence."""
TITLE_SIMILARITY_WEIGHT = 2.0
"""A sentence's score is multiplied by 1 + this weight * its cosine similarity to the title."""
POSITION_DECAY_EXPONENT = 1.0
"""A sentence's score is divided by its position, counted from 1, to this power."""
LENGTH_PENALTY_EXPONENT = 0.45
"""A sentence's score is divided by its length in characters to this power, because TextRank favors long sentences."""
NOVELTY_EXPONENT = 4
"""A k-means seed's score is multiplied by its cosine distance from the nearest earlier seed, to this power."""
MAX_K_MEANS_ITERATIONS = 10
SCORE_DECIMALS = 9
"""Scores are rounded so that floating-point errors, which vary between machines, do not break ties."""

DEFAULT_IDF = 10.0
"""The IDF of a term that is not in jieba's IDF table. On that table's scale, it is a fairly rare term."""
COMMON_WORD_IDF = 1.0
"""The IDF of common English words, which jieba's table does not cover."""

_COMMON_ENGLISH_WORDS = """
said say says saying told tell added asked called according mr mrs ms dr one two three four five six seven
eight nine ten first second third last next new old year years month months week weeks day days time times
now still even ever never always often already however well much many less least few several
like get gets got getting make makes made making take takes took taken go goes going went gone come comes came
see seen saw know known think thought want wanted need needs use used uses using give given put set find found
way ways thing things people lot good better best big high long back away around since including part number
really quite rather almost enough something anything nothing everything able likely expected let look per cent
own same today yesterday monday tuesday wednesday thursday friday saturday sunday
"""

type FloatArray = NDArray[np.float64]
type SentenceTermCounts = Sequence[dict[str, int]]


def build_summary_fields(document: Document, sentence_count: int) -> dict[str, Any]:
    """Return the `summary` and `keywords` fields that `--summary` adds, or no fields if `sentence_count` is 0."""
    if not sentence_count:
        return {}
    return {
        "summary": tuple(summarize_text(document.title, document.text, sentence_count)),
        "keywords": tuple(extract_keywords(document.term_frequencies)),
    }


def extract_keywords(term_frequencies: Mapping[str, int], count: int = 10) -> list[str]:
    """Return the `count` terms with the highest TF-IDF, best first, excluding numbers and single characters.

    The IDF comes from jieba's table for Chinese, and from a list of common words for English.
    """
    terms = [term for term in term_frequencies if len(term) > 1 and not term[0].isdigit()]
    has_chinese = any("\u3400" <= term[0] <= "\u9fff" for term in terms)
    idf = _load_combined_idf() if has_chinese else _get_english_idf()
    return heapq.nsmallest(count, terms, key=lambda term: (-term_frequencies[term] * idf.get(term, DEFAULT_IDF), term))


def summarize_text(title: str, text: str, sentence_count: int = 5) -> list[str]:
    """Return up to `sentence_count` sentences of `text` in order, and at most half of its sentences, rounded up."""
    return summarize_with_similarity(compute_tfidf_similarities, title, text, sentence_count)


def summarize_with_similarity(
    compute_similarities: Callable[[SentenceTermCounts], FloatArray], title: str, text: str, sentence_count: int
) -> list[str]:
    """Summarize `text` like `summarize_text`, with `compute_similarities` giving the sentences' similarity matrix.

    Raises:
        UsageError: `sentence_count` is not from 1 to MAX_SUMMARY_SENTENCE_COUNT.
    """
    if not 1 <= sentence_count <= MAX_SUMMARY_SENTENCE_COUNT:
        raise UsageError("sentences", f"must be from 1 to {MAX_SUMMARY_SENTENCE_COUNT}, not {sentence_count}")
    body = text[find_body_offset(title, text) :]
    term_counts_by_sentence = _select_candidate_sentences(body, has_title=bool(title.strip()))
    sentences = list(term_counts_by_sentence)
    if len(sentences) <= 1:
        return sentences

    sentence_term_counts = list(term_counts_by_sentence.values())
    # A news article starts with its main point, so the first sentence substitutes for a missing title.
    title_term_counts = count_terms(title[:MAX_TITLE_LENGTH]) or sentence_term_counts[0]
    similarities = compute_similarities([title_term_counts, *sentence_term_counts])
    title_similarities = similarities[0, 1:]
    sentence_similarities = similarities[1:, 1:]

    scores = _score_sentences(sentences, sentence_similarities, title_similarities)
    cluster_count = min(sentence_count, ceil(len(sentences) / 2))
    labels = _cluster_sentences(sentence_similarities.round(SCORE_DECIMALS), scores, cluster_count)
    best_indices = {int(np.where(labels == label, scores, -1).argmax()) for label in set(labels.tolist())}
    return [sentences[index] for index in sorted(best_indices)]


def compute_tfidf_similarities(sentence_term_counts: SentenceTermCounts) -> FloatArray:
    """Return the matrix of cosine similarities between the sentences' TF-IDF vectors, with each sentence a document."""
    sentence_count = len(sentence_term_counts)
    document_frequencies = Counter(term for term_counts in sentence_term_counts for term in term_counts)
    # A term that occurs in one sentence affects only that sentence's norm. All such terms go to column 0, which is
    # dropped before the product.
    shared_terms = (term for term, frequency in document_frequencies.items() if frequency > 1)
    columns_by_term = {term: column for column, term in enumerate(shared_terms, 1)}

    rows = np.repeat(np.arange(sentence_count), [len(term_counts) for term_counts in sentence_term_counts])
    entries = [
        (columns_by_term.get(term, 0), count, document_frequencies[term])
        for term_counts in sentence_term_counts
        for term, count in term_counts.items()
    ]
    columns, counts, frequencies = np.array(entries, np.intp).reshape(-1, 3).T
    weights = (1 + np.log(counts)) * np.log(1 + sentence_count / frequencies)
    norms = np.sqrt(np.bincount(rows, weights**2))

    vectors = np.zeros((sentence_count, len(columns_by_term) + 1))
    vectors[rows, columns] = weights / norms[rows]
    similarities = vectors[:, 1:] @ vectors[:, 1:].T
    np.fill_diagonal(similarities, 1)
    return similarities


def compute_textrank(similarities: FloatArray) -> FloatArray:
    """Return each sentence's PageRank in the graph whose edge weights are `similarities`. The mean is about 1."""
    transitions = similarities.clip(0)
    np.fill_diagonal(transitions, 0)
    transitions /= transitions.sum(axis=0).clip(1e-12)
    sentence_count = len(transitions)
    coefficients = np.eye(sentence_count) - DAMPING_FACTOR * transitions
    ranks = np.linalg.solve(coefficients, np.full(sentence_count, 1 - DAMPING_FACTOR))
    return np.asarray(ranks, np.float64)


def _select_candidate_sentences(text: str, *, has_title: bool) -> dict[str, dict[str, int]]:
    """Return the distinct sentences of `text` that are eligible for the summary, mapped to their term counts."""
    sentences = list(dict.fromkeys(split_sentences(text)))
    # If the page has no title, an unterminated first line is probably the title, and is retained.
    terminated_sentences = [
        sentence
        for index, sentence in enumerate(sentences)
        if has_terminal_punctuation(sentence) or (index == 0 and not has_title)
    ]
    # Lists and some scripts have no terminators, so unterminated sentences are dropped only if they are the minority.
    is_mostly_terminated = 2 * sum(map(len, terminated_sentences)) > sum(map(len, sentences))
    if is_mostly_terminated and any(map(count_terms, terminated_sentences)):
        sentences = terminated_sentences

    if len(sentences) > MAX_CANDIDATE_SENTENCE_COUNT:
        half_count = MAX_CANDIDATE_SENTENCE_COUNT // 2
        sampled_indices = np.linspace(half_count, len(sentences) - 1, half_count, dtype=int)
        sentences = sentences[:half_count] + [sentences[index] for index in sampled_indices]

    candidates = {sentence: term_counts for sentence in sentences if (term_counts := count_terms(sentence))}
    complete_candidates = {
        sentence: term_counts
        for sentence, term_counts in candidates.items()
        if len(term_counts) >= MIN_SENTENCE_TERM_COUNT
    }
    is_mostly_complete = 2 * sum(map(len, complete_candidates)) > sum(map(len, candidates))
    return complete_candidates if is_mostly_complete else candidates


def _score_sentences(sentences: list[str], similarities: FloatArray, title_similarities: FloatArray) -> FloatArray:
    """Return each sentence's TextRank, weighted by its similarity to the title, its position and its length."""
    title_factors = 1 + TITLE_SIMILARITY_WEIGHT * title_similarities
    positions = np.arange(1, len(sentences) + 1)
    lengths = np.array([len(sentence) for sentence in sentences])
    scores: FloatArray = compute_textrank(similarities) * title_factors / positions**POSITION_DECAY_EXPONENT
    scores /= lengths**LENGTH_PENALTY_EXPONENT
    return scores.round(SCORE_DECIMALS)


def _cluster_sentences(similarities: FloatArray, scores: FloatArray, cluster_count: int) -> NDArray[np.intp]:
    """Return each sentence's cluster label, from spherical k-means with the sentences weighted by `scores`.

    A centroid is a weighted sum of sentence vectors, so `similarities` is sufficient, as in kernel k-means.
    """
    seed_indices = _select_seeds(similarities, scores, cluster_count)
    labels: NDArray[np.intp] = similarities[seed_indices].argmax(axis=0)
    for _ in range(MAX_K_MEANS_ITERATIONS):
        # These matrices have a row for each cluster and a column for each sentence.
        member_weights = (labels == np.arange(len(seed_indices))[:, None]) * scores
        dot_products = member_weights @ similarities
        centroid_norms = np.sqrt((dot_products * member_weights).sum(axis=1, keepdims=True).clip(1e-18))
        previous_labels = labels
        labels = (dot_products / centroid_norms).round(SCORE_DECIMALS).argmax(axis=0)
        if (labels == previous_labels).all():
            break
    return labels


def _select_seeds(similarities: FloatArray, scores: FloatArray, max_count: int) -> list[int]:
    """Return the indices of up to `max_count` initial centroids, chosen deterministically.

    Each is the best sentence after a penalty for its similarity to the earlier seeds.
    """
    seed_indices = [int(scores.argmax())]
    while len(seed_indices) < max_count:
        distances = (1 - similarities[seed_indices].max(axis=0)).clip(0)
        seed_scores = scores * distances**NOVELTY_EXPONENT
        if seed_scores.max() <= 0:
            break
        seed_indices.append(int(seed_scores.argmax()))
    return seed_indices


@cache
def _get_english_idf() -> dict[str, float]:
    return dict.fromkeys(_COMMON_ENGLISH_WORDS.split(), COMMON_WORD_IDF)


@cache
def _load_combined_idf() -> dict[str, float]:
    """Return jieba's IDF table for Chinese, merged with the IDF of common English words."""
    # The file is read directly, because importing it through jieba also loads the dictionary, which is much slower.
    table_path = Path(str(distribution("jieba").locate_file("jieba/analyse/idf.txt")))
    fields = table_path.read_text(encoding="utf-8").split()
    chinese_idf = dict(zip(fields[::2], map(float, fields[1::2]), strict=True))
    return chinese_idf | _get_english_idf()
