"""Score pages and anchor texts by their relevance to the subject of a focused crawl."""

from collections.abc import Mapping
from math import hypot, log
from typing import NamedTuple, Protocol, override

from simindex.errors import PageError, UsageError
from simindex.models.options import CrawlOptions, ReadOptions
from simindex.sources.loader import load_single_page
from simindex.sources.parser import build_document
from simindex.sources.stored_pages import resolve_stored_sources
from simindex.storage import Store
from simindex.text.document import TEXT_TOO_SHORT_MESSAGE
from simindex.text.summarizer import extract_keywords
from simindex.topics.labels import require_topic_model, resolve_topic_name
from simindex.topics.model import TopicModel

PAGE_KEYWORD_COUNT = 100
"""The number of keywords in the vector that represents a page."""
MIN_RELEVANT_COSINE = 0.09
"""The minimum cosine similarity of two pages' keyword vectors for the pages to have the same subject."""
HALF_SCORE_COSINE = 0.05
"""The cosine similarity at which the relevance score is 0.5."""

type TermFrequencies = Mapping[str, int]


class Relevance(NamedTuple):
    """How a text relates to the subject of a crawl."""

    is_relevant: bool
    """Whether a page with this text is to be stored."""
    score: float
    """From 0 to 1. Links with higher scores are followed first."""


class RelevanceScorer(Protocol):
    """The subject of a focused crawl."""

    def evaluate_relevance(self, term_frequencies: TermFrequencies, url: str) -> Relevance:
        """Return the relevance of the page at `url`, or of an anchor text that links to `url`."""

    def add_relevant_page(self, term_frequencies: TermFrequencies) -> None:
        """Update the scorer with a page that was found to be relevant."""


class _TopicScorer(RelevanceScorer):
    """Scores texts by their similarity to one topic of a trained model."""

    def __init__(self, model: TopicModel, topic_name: str) -> None:
        self._model = model
        self._topic_name = topic_name
        self._topic_index = model.topic_names.index(topic_name)

    @override
    def evaluate_relevance(self, term_frequencies: TermFrequencies, url: str) -> Relevance:
        cosine = max(0.0, self._model.compute_cosines(term_frequencies)[self._topic_index])
        half_score_cosine = max(self._model.topics[self._topic_index].minimum, HALF_SCORE_COSINE)
        predicted_topic, _ = self._model.classify_page(term_frequencies, url)
        return Relevance(predicted_topic == self._topic_name, cosine / (cosine + half_score_cosine))

    @override
    def add_relevant_page(self, term_frequencies: TermFrequencies) -> None:
        """Do nothing, because a trained topic needs no further examples."""


class _ExamplePageScorer(RelevanceScorer):
    """Scores texts by their similarity to one example page.

    One page has too few terms to score anchor texts, so the score uses the centroid of all relevant pages so far
    (relevance feedback). Whether a page is relevant depends on the example alone.
    """

    def __init__(self, term_frequencies: TermFrequencies) -> None:
        self._example_vector = _build_keyword_vector(term_frequencies)
        self._centroid: dict[str, float] = {}
        self._centroid_norm = 1.0
        self.add_relevant_page(term_frequencies)

    @override
    def evaluate_relevance(self, term_frequencies: TermFrequencies, url: str) -> Relevance:
        vector = _build_keyword_vector(term_frequencies)
        example_cosine = _compute_dot_product(vector, self._example_vector)
        centroid_cosine = _compute_dot_product(vector, self._centroid) / self._centroid_norm
        return Relevance(example_cosine >= MIN_RELEVANT_COSINE, centroid_cosine / (centroid_cosine + HALF_SCORE_COSINE))

    @override
    def add_relevant_page(self, term_frequencies: TermFrequencies) -> None:
        for term, weight in _build_keyword_vector(term_frequencies).items():
            self._centroid[term] = self._centroid.get(term, 0.0) + weight
        self._centroid_norm = hypot(*self._centroid.values()) or 1.0


def build_relevance_scorer(store: Store, crawl_options: CrawlOptions, options: ReadOptions) -> RelevanceScorer | None:
    """Return the scorer for the `topic` or `like` of `crawl_options`, or None if the crawl is not focused.

    Raises:
        UsageError: If the topic is not trained.
        PageError: If the example page cannot be read with `options`, or has too little text.
    """
    if crawl_options.topic is not None:
        return load_topic_scorer(store, crawl_options.topic)
    if crawl_options.like is None:
        return None
    (source,) = resolve_stored_sources(store, [crawl_options.like], options)
    example_page = load_single_page(source, options)
    document = build_document(example_page)
    if not document.is_comparable:
        raise PageError(example_page.url, TEXT_TOO_SHORT_MESSAGE, "too-little-text")
    return _ExamplePageScorer(document.term_frequencies)


def load_topic_scorer(store: Store, topic_name: str) -> RelevanceScorer:
    """Return the scorer for a topic of the index's model. Raise `UsageError` if `topic_name` is not trained."""
    with store.begin_read() as transaction:
        model = require_topic_model(transaction)
        resolved_name = resolve_topic_name(transaction, topic_name)
    if resolved_name is None or resolved_name not in model.topic_names:
        raise UsageError(topic_name, "a crawl needs a trained topic")
    return _TopicScorer(model, resolved_name)


def _build_keyword_vector(term_frequencies: TermFrequencies) -> dict[str, float]:
    """Return a text's keywords as a sparse unit vector with sublinear term frequency weights."""
    keywords = extract_keywords(term_frequencies, PAGE_KEYWORD_COUNT)
    weights = {term: 1 + log(term_frequencies[term]) for term in keywords}
    norm = hypot(*weights.values())
    return {term: weight / norm for term, weight in weights.items()}


def _compute_dot_product(small_vector: Mapping[str, float], large_vector: Mapping[str, float]) -> float:
    return sum(weight * large_vector.get(term, 0.0) for term, weight in small_vector.items())
