"""Training of a topic model from labelled pages: a one-vs-rest linear SVM on features scaled by naive Bayes ratios."""

import itertools
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simindex.errors import UsageError
from simindex.text.tokenizer import count_terms
from simindex.topics.model import MAX_TOPIC_COUNT, NO_TOPIC, Topic, TopicModel, is_latin_script, parse_news_sections

DEFAULT_TERMS_PER_TOPIC = 3000
"""Default maximum number of terms in a topic. More terms did not improve accuracy in cross-validation."""
MAX_VOCABULARY_SIZE = 200_000
"""Maximum number of terms used as features. Those with the highest document frequency are kept."""
MIN_PAGE_COUNT_FOR_PRUNING = 100
"""Minimum number of training pages at which terms that occur in only one page are ignored."""
L2_PENALTY = 0.3
"""Coefficient of the SVM's L2 regularization term."""
MAX_ITERATION_COUNT = 40
"""Maximum number of L-BFGS iterations in one fit."""
HOLDOUT_INTERVAL = 4
"""One in this many pages of each topic is held out of a preliminary fit, to measure the cosine of unseen pages."""
MIN_COSINE_FACTOR = 0.5
"""A topic's minimum cosine is this factor times the held-out median cosine, over the square root of the label count.

With fewer labels, each topic has more of the common terms, so an unrelated page gets a higher cosine.
"""
MIN_LATIN_PAGE_RATIO = 0.02
"""A topic with mostly non-ASCII terms accepts pages in Latin script if their ratio in its training set exceeds this."""
MIN_SECTION_PAGE_COUNT = 3
"""Minimum number of a topic's pages in a URL section for the section to be assigned to the topic."""
MIN_SECTION_PURITY = 0.8
"""Minimum ratio of a URL section's pages that have a topic for the section to be assigned to that topic."""

_COUNT_SMOOTHING = 0.5
"""Additive smoothing of the document frequencies in the naive Bayes log-count ratio."""
_TOP_TERM_WEIGHT = 100
"""The weight to which each topic's largest weight is scaled."""

type TrainingExample = tuple[str, Mapping[str, int], str]
"""The label, term frequencies and URL of a page."""
type WeightVector = NDArray[np.float64]
type _SparseMatrix = Any
"""A `scipy.sparse.csr_array`. SciPy has no type annotations, and is imported lazily because it loads slowly."""


@dataclass(frozen=True, slots=True)
class _Corpus:
    """The training pages that have at least one term."""

    labels: NDArray[np.str_]
    """The label of each row of `features`."""
    vocabulary: list[str]
    """The term of each column of `features`."""
    features: _SparseMatrix
    """A row of 1 + log(tf) for each page, L2-normalized over all its terms, including those not in `vocabulary`."""
    label_counts_by_section: dict[str, Counter[str]]
    """For each URL section, the number of pages with each label."""
    latin_page_counts: Counter[str]
    """For each label, the number of pages in Latin script."""


def train_topic_model(examples: Iterable[TrainingExample], max_term_count: int | None = None) -> TopicModel:
    """Train a model with one topic for each label in `examples`.

    Args:
        examples: The labelled pages. Those labelled `NO_TOPIC` are negative examples for every topic.
        max_term_count: The maximum number of terms in a topic, or None for `DEFAULT_TERMS_PER_TOPIC`.

    Raises:
        UsageError: `max_term_count` is less than 1, a label is invalid, or the examples do not separate the topics.
    """
    if max_term_count is None:
        max_term_count = DEFAULT_TERMS_PER_TOPIC
    if max_term_count < 1:
        raise UsageError("size", f"must be 1 or more, got {max_term_count}")
    corpus = _build_corpus(examples)
    topic_names = sorted(set(corpus.labels.tolist()) - {NO_TOPIC})
    min_cosine = _compute_min_cosine(corpus, topic_names, max_term_count)
    vectors = _fit_topic_vectors(corpus.features, corpus.labels, topic_names, max_term_count)
    topics = [_build_topic(corpus, name, vector, min_cosine) for name, vector in zip(topic_names, vectors, strict=True)]
    return TopicModel(tuple(topics))


def _build_corpus(examples: Iterable[TrainingExample]) -> _Corpus:
    """Read `examples` once into a sparse matrix, and validate their labels."""
    from scipy.sparse import csr_array

    columns_by_term: dict[str, int] = defaultdict(itertools.count().__next__)
    label_counts_by_section: dict[str, Counter[str]] = defaultdict(Counter)
    latin_page_counts: Counter[str] = Counter()
    canonical_labels = {NO_TOPIC: NO_TOPIC}
    labels: list[str] = []
    # The three arrays of the compressed sparse row (CSR) format.
    values = array("f")
    column_indices = array("i")
    row_offsets = array("i", [0])

    for raw_label, term_frequencies, url in examples:
        label = _register_label(canonical_labels, raw_label, url)
        if not term_frequencies:
            continue
        labels.append(label)
        page_vector = 1 + np.log(np.fromiter(term_frequencies.values(), np.float32))
        values.frombytes((page_vector / np.linalg.norm(page_vector)).tobytes())
        column_indices.extend(map(columns_by_term.__getitem__, term_frequencies))
        row_offsets.append(len(column_indices))
        if is_latin_script(term_frequencies):
            latin_page_counts[label] += 1
        for section in set(parse_news_sections(url)):
            label_counts_by_section[section][label] += 1

    if labels_without_terms := set(canonical_labels.values()) - {NO_TOPIC, *labels}:
        raise UsageError(min(labels_without_terms), "none of this topic's pages has any words")
    if len(set(labels)) < 2:
        raise UsageError("label", f'training needs pages of two topics, or of one topic and of "{NO_TOPIC}"')

    features = csr_array((np.asarray(values), np.asarray(column_indices), np.asarray(row_offsets)))
    terms = list(columns_by_term)
    columns = _select_vocabulary_columns(features, terms)
    if not columns:
        raise UsageError("label", "the pages have no words to learn from")
    return _Corpus(
        labels=np.array(labels),
        vocabulary=[terms[column] for column in columns],
        features=features[:, columns],
        label_counts_by_section=label_counts_by_section,
        latin_page_counts=latin_page_counts,
    )


def _register_label(canonical_labels: dict[str, str], raw_label: str, url: str) -> str:
    """Return the first spelling of `raw_label`, ignoring case, and add it to `canonical_labels` if it is new.

    `canonical_labels` is keyed by the case-folded label and includes `NO_TOPIC`. `url` names the page in an error.
    """
    label = " ".join(raw_label.split())
    if not label:
        raise UsageError(url or "label", "the page's label is empty")
    label = canonical_labels.setdefault(label.casefold(), label)
    if len(canonical_labels) > MAX_TOPIC_COUNT + 1:
        raise UsageError("label", f"there are more than {MAX_TOPIC_COUNT} topics")
    return label


def _select_vocabulary_columns(features: _SparseMatrix, terms: list[str]) -> list[int]:
    """Return the columns of `features` to train on, by descending document frequency. `terms` names each column."""
    document_frequencies = _count_document_frequencies(features)
    min_document_frequency = 1 if features.shape[0] < MIN_PAGE_COUNT_FOR_PRUNING else 2
    columns = np.argsort(-document_frequencies, kind="stable")[:MAX_VOCABULARY_SIZE]
    columns = columns[document_frequencies[columns] >= min_document_frequency]
    return [column for column in columns.tolist() if _is_csv_safe_term(terms[column])]


def _is_csv_safe_term(term: str) -> bool:
    """Return whether `term` is unchanged by a round trip through the topics CSV file.

    Spreadsheets reformat numbers, and some Chinese terms are segmented differently without their context.
    """
    return not term[0].isdigit() and (term.isascii() or count_terms(term) == {term: 1})


def _count_document_frequencies(features: _SparseMatrix) -> NDArray[np.intp]:
    """Return, for each column of `features`, the number of rows that have an entry in it."""
    document_frequencies = np.zeros(features.shape[1], np.intp)
    np.add.at(document_frequencies, features.indices, 1)
    return document_frequencies


def _fit_topic_vectors(
    features: _SparseMatrix, labels: NDArray[np.str_], topic_names: list[str], max_term_count: int
) -> Iterator[WeightVector]:
    """Yield a weight vector over the columns of `features` for each of `topic_names`.

    Each topic is fitted twice: on all terms, and then on the `max_term_count` terms with the largest absolute weights.
    """
    document_frequencies = _count_document_frequencies(features)
    squared_features = features.power(2)
    idf = 1 + np.log((1 + len(labels)) / (1 + document_frequencies))
    for name in topic_names:
        is_positive = labels == name
        topic_frequencies = _count_document_frequencies(features[is_positive])
        positive_counts = topic_frequencies + _COUNT_SMOOTHING
        negative_counts = document_frequencies - topic_frequencies + _COUNT_SMOOTHING
        # Scaling by the naive Bayes log-count ratio reduces the L2 penalty on discriminative terms, as in NBSVM
        # (Wang and Manning, 2012). The scales are then normalized so that the mean row norm is 1.
        log_count_ratios = np.log(positive_counts / positive_counts.sum() * negative_counts.sum() / negative_counts)
        scales = np.sqrt(idf * abs(log_count_ratios))
        scales /= np.sqrt(squared_features @ (scales**2).astype(np.float32)).mean() or 1

        top_columns = np.argsort(-abs(_fit_svm(features, is_positive, scales)), kind="stable")[:max_term_count]
        top_scales = scales[top_columns]
        vector = np.zeros(len(scales))
        vector[top_columns] = _fit_svm(features[:, top_columns], is_positive, top_scales) * top_scales
        yield vector


def _fit_svm(features: _SparseMatrix, is_positive: NDArray[np.bool_], scales: WeightVector) -> WeightVector:
    """Return the weights of a linear SVM without a bias, for the columns of `features` multiplied by `scales`.

    The squared hinge loss is 0 for a positive row that scores 1 or more, and for a negative row that scores 0 or less.
    """
    from scipy.optimize import minimize

    def compute_loss_and_gradient(weights: WeightVector) -> tuple[float, WeightVector]:
        scores = features @ (weights * scales).astype(np.float32)
        violations = np.where(is_positive, (scores - 1).clip(max=0), scores.clip(min=0))
        loss = np.square(violations, dtype=np.float64).sum() + L2_PENALTY * weights @ weights
        gradient = 2 * (scales * (features.T @ violations) + L2_PENALTY * weights)
        return loss, gradient

    options = {"maxiter": MAX_ITERATION_COUNT, "maxcor": 5, "ftol": 1e-4}
    solution = minimize(compute_loss_and_gradient, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(solution.x)


def _compute_min_cosine(corpus: _Corpus, topic_names: list[str], max_term_count: int) -> float:
    """Return the cosine that a page must exceed to get a topic, rounded to three significant digits."""
    factor = MIN_COSINE_FACTOR / len(np.unique(corpus.labels)) ** 0.5
    min_cosine = factor * _compute_held_out_median_cosine(corpus, topic_names, max_term_count)
    return float(f"{min_cosine:.3g}")


def _compute_held_out_median_cosine(corpus: _Corpus, topic_names: list[str], max_term_count: int) -> float:
    """Return the median cosine of held-out pages to their own topic, or 0 if it is negative or there are none."""
    is_held_out = np.zeros(len(corpus.labels), np.bool_)
    for name in topic_names:
        is_held_out[np.flatnonzero(corpus.labels == name)[1::HOLDOUT_INTERVAL]] = True
    vectors = _fit_topic_vectors(
        corpus.features[~is_held_out], corpus.labels[~is_held_out], topic_names, max_term_count
    )
    cosines = [
        corpus.features[is_held_out & (corpus.labels == name)] @ vector / (np.linalg.norm(vector) or 1)
        for name, vector in zip(topic_names, vectors, strict=True)
    ]
    if not is_held_out.any():
        return 0.0
    return max(0.0, float(np.median(np.concatenate(cosines))))


def _build_topic(corpus: _Corpus, name: str, vector: WeightVector, min_cosine: float) -> Topic:
    """Return the topic `name`, with the non-zero weights of `vector` in descending order."""
    if vector.max(initial=0) <= 0:
        raise UsageError(name, "no word distinguishes this topic's pages from the others; add pages with this label")
    # Small rounded numbers are easier to edit, and the cosine does not depend on their scale.
    vector = (_TOP_TERM_WEIGHT * vector / vector.max()).round(2)
    columns = np.argsort(-vector, kind="stable")
    weights = {corpus.vocabulary[column]: float(vector[column]) for column in columns[vector[columns] != 0]}
    return Topic(
        name=name,
        weights=weights,
        minimum=min_cosine,
        sections=_select_topic_sections(corpus, name),
        takes_latin=_should_accept_latin_pages(corpus, name, weights),
    )


def _should_accept_latin_pages(corpus: _Corpus, topic_name: str, weights: Mapping[str, float]) -> bool:
    """Return whether most terms in `weights` are ASCII, or enough of the topic's training pages are in Latin script."""
    ascii_term_count = sum(map(str.isascii, weights))
    if 2 * ascii_term_count > len(weights):
        return True
    page_count = (corpus.labels == topic_name).sum()
    return bool(corpus.latin_page_counts[topic_name] > MIN_LATIN_PAGE_RATIO * page_count)


def _select_topic_sections(corpus: _Corpus, topic_name: str) -> frozenset[str]:
    """Return the URL sections whose pages mostly have the label `topic_name`, and the slug of `topic_name` itself."""
    learned_sections = {
        section
        for section, label_counts in corpus.label_counts_by_section.items()
        if label_counts[topic_name] >= max(MIN_SECTION_PAGE_COUNT, MIN_SECTION_PURITY * label_counts.total())
    }
    return frozenset({*learned_sections, topic_name.lower().replace(" ", "-")})
