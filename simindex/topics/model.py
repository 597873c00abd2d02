"""The topic model: each topic is a vector of term weights, and a page gets the topic with the highest cosine."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, Self
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

NO_TOPIC = "none"
"""The label that users see and type for a page without a topic. No topic can have this name."""
MAX_TOPIC_COUNT = 200
"""Maximum number of topics in a model. Training time and the model's memory grow with it."""
MIN_LATIN_TERM_RATIO = 0.9
"""Minimum ratio of ASCII terms among the distinct terms of a page in Latin script."""
MIN_LATIN_TERM_COUNT = 10
"""Minimum number of distinct ASCII terms of a page in Latin script."""
SECTION_BOOST = 1.5
"""Factor on a topic's cosine when the page's URL is in one of its news sections. The reported cosine is unchanged."""

_UNKNOWN_TERM_ROW = 0
"""The row of zeros in the weight matrix, for terms that no topic has."""

_URL_PATTERN = re.compile(r"https?://(?:[^/?#@]*@)?(?P<host>[^/?#:]+)[^/?#]*(?P<path>/[^?#]*)")
_MONTH_NAMES = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_PATH_DATE_PATTERN = re.compile(
    rf"""(?<!\d)(?:199|20[0-4])\d(?:                                  # A year from 1990 to 2049, as in:
        [-/_.](?:0?[1-9]|1[0-2]|{_MONTH_NAMES})(?![\da-z])            # 2024/5, 2024-may
        | [-/_.]?(?:0[1-9]|1[0-2])[-/_]?(?:0[1-9]|[12]\d|3[01])       # 20240517, 2024/0517
        | (?:0[1-9]|1[0-2])/                                          # 202405/
    )""",
    re.VERBOSE,
)
_SECTION_NAME_PATTERN = re.compile(r"[^\W\d_]+(?:[-_][^\W\d_]+)*")
"""Words of letters, joined by hyphens or underscores."""
_GENERIC_SEGMENT_PATTERN = re.compile(
    rf"www|wap|mobile|amp|web|html|content|articles?|archives?|posts?|blogs?|{_MONTH_NAMES}"
)
"""Subdomains and path segments that are not news sections."""


@dataclass(frozen=True)
class Topic:
    """One topic. The field names are the keys of the stored and exported JSON, so they must not change."""

    name: str
    weights: Mapping[str, float]
    """The weight of each normalized term. A negative weight is evidence against the topic."""
    minimum: float = 0.0
    """The cosine that a page must exceed to get this topic."""
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """For each synonym, the term that it counts as in this topic."""
    sections: frozenset[str] = frozenset()
    """The section names that news sites use for this topic in their URLs."""
    takes_latin: bool = True
    """Whether a page in Latin script can get this topic.

    Text in other scripts borrows English terms, which would attract English pages to a topic trained without any.
    """


class _WeightMatrix(NamedTuple):
    """The weights of all topics, with a row for each term and an L2-normalized column for each topic."""

    rows_by_term: dict[str, int]
    values: NDArray[np.float32]


@dataclass(frozen=True)
class TopicModel:
    """A classifier that assigns each page one of `topics`, or none."""

    topics: tuple[Topic, ...]

    @property
    def topic_names(self) -> list[str]:
        return [topic.name for topic in self.topics]

    def to_json(self) -> str:
        """Serialize the model for storage. JSON loads much faster than the editable CSV, which needs validation."""
        records = [vars(topic) | {"sections": sorted(topic.sections)} for topic in self.topics]
        return json.dumps(records, ensure_ascii=False)

    @classmethod
    def from_json(cls, model_json: str) -> Self:
        """Deserialize the result of `to_json`, without validating it."""
        records = (record | {"sections": frozenset(record["sections"])} for record in json.loads(model_json))
        return cls(tuple(Topic(**record) for record in records))

    def classify_page(self, term_frequencies: Mapping[str, int], url: str = "") -> tuple[str | None, float]:
        """Return the name and cosine of the page's topic, or None and the highest cosine if no topic qualifies.

        A topic is preferred by `SECTION_BOOST` if `url` is in one of its news sections.
        """
        cosines = self.compute_cosines(term_frequencies)
        url_sections = parse_news_sections(url)
        is_latin_page = is_latin_script(term_frequencies)
        best_match: tuple[str | None, float] = (None, max(cosines, default=0.0))
        best_score = 0.0
        for topic, cosine in zip(self.topics, cosines, strict=True):
            if is_latin_page and not topic.takes_latin:
                continue
            score = cosine if topic.sections.isdisjoint(url_sections) else cosine * SECTION_BOOST
            if score > max(best_score, topic.minimum):
                best_match = (topic.name, cosine)
                best_score = score
        return best_match

    def compute_cosines(self, term_frequencies: Mapping[str, int]) -> list[float]:
        """Return the cosine similarity of a page to each topic, with sublinear term frequencies, 1 + log(tf)."""
        cosines = self._compute_cosines_without_synonyms(term_frequencies)
        for index, topic in enumerate(self.topics):
            if topic.synonyms and not topic.synonyms.keys().isdisjoint(term_frequencies):
                merged_frequencies: Counter[str] = Counter()
                for term, count in term_frequencies.items():
                    merged_frequencies[topic.synonyms.get(term, term)] += count
                cosines[index] = self._compute_cosines_without_synonyms(merged_frequencies)[index]
        return cosines

    def _compute_cosines_without_synonyms(self, term_frequencies: Mapping[str, int]) -> list[float]:
        if not term_frequencies:
            return [0.0] * len(self.topics)
        matrix = self._weight_matrix
        term_count = len(term_frequencies)
        term_rows = map(matrix.rows_by_term.get, term_frequencies, repeat(_UNKNOWN_TERM_ROW), strict=False)
        row_indices = np.fromiter(term_rows, np.intp, term_count)
        page_vector = 1 + np.log(np.fromiter(term_frequencies.values(), np.float64, term_count))
        page_norm = (page_vector @ page_vector) ** 0.5
        cosines: list[float] = (page_vector @ matrix.values.take(row_indices, axis=0) / page_norm).tolist()
        return cosines

    @cached_property
    def _weight_matrix(self) -> _WeightMatrix:
        vocabulary = dict.fromkeys(term for topic in self.topics for term in topic.weights)
        rows_by_term = {term: row for row, term in enumerate(vocabulary, start=_UNKNOWN_TERM_ROW + 1)}
        values = np.zeros((len(rows_by_term) + 1, len(self.topics)), np.float32)
        for column, topic in enumerate(self.topics):
            weights = np.fromiter(topic.weights.values(), np.float64)
            values[[rows_by_term[term] for term in topic.weights], column] = weights / (np.linalg.norm(weights) or 1)
        return _WeightMatrix(rows_by_term, values)


def is_latin_script(term_frequencies: Mapping[str, int]) -> bool:
    """Return whether a page is written in Latin script, rather than in another script with some borrowed terms."""
    ascii_term_count = sum(map(str.isascii, term_frequencies))
    return ascii_term_count >= max(MIN_LATIN_TERM_COUNT, MIN_LATIN_TERM_RATIO * len(term_frequencies))


def parse_news_sections(url: str) -> list[str]:
    """Return the section names in the subdomain and directories of `url`, outermost first.

    Only a URL with a date in its path counts as news. The result for any other URL is empty.
    """
    url_match = _URL_PATTERN.match(url.lower())
    if not url_match or not _PATH_DATE_PATTERN.search(url_match["path"]):
        return []
    segments = unquote(url_match["path"]).lower().rstrip("/").split("/")[:-1]
    host_labels = url_match["host"].split(".")
    if _has_subdomain(host_labels):
        segments.insert(0, host_labels[0])
    return [segment for segment in segments if _is_section_name(segment)]


def _has_subdomain(host_labels: list[str]) -> bool:
    """Return whether the first of `host_labels` is a subdomain. In example.com.cn, it is the site's own name."""
    if len(host_labels) != 3:
        return len(host_labels) > 3
    _, second_level, top_level = host_labels
    has_country_suffix = len(second_level) <= 3 and len(top_level) <= 2
    return not has_country_suffix


def _is_section_name(segment: str) -> bool:
    if len(segment) < 2 or not _SECTION_NAME_PATTERN.fullmatch(segment):
        return False
    return not _GENERIC_SEGMENT_PATTERN.fullmatch(segment)
