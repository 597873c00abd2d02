"""Related pages, ranked by TF-IDF cosine."""

import math
from collections import Counter

import pytest

from simindex.search import related
from tests.search.helpers import make_topic_record
from tests.support.samples import make_record


def compute_reference_cosines(corpus, query_counts):
    """Return the TF-IDF cosine of `query_counts` with each term counter in `corpus`, in descending order."""
    document_frequencies = Counter(term for term_counts in corpus for term in term_counts)

    def compute_unit_vector(term_counts):
        weights = {}
        for term, count in term_counts.items():
            idf = math.log((len(corpus) + 2) / (document_frequencies[term] + 1))
            weights[term] = (1 + math.log(count)) * idf
        norm = math.hypot(*weights.values())
        return {term: weight / norm for term, weight in weights.items()}

    query_vector = compute_unit_vector(query_counts)
    cosines = []
    for term_counts in corpus:
        vector = compute_unit_vector(term_counts)
        cosines.append(sum(weight * query_vector.get(term, 0) for term, weight in vector.items()))
    return sorted(cosines, reverse=True)


def test_related_pages_follow_copies_and_match_exhaustive_scan(index, topic_corpus, monkeypatch):
    monkeypatch.setattr(related, "MIN_RELATED_COSINE", 0)
    query_url = make_topic_record("sailing", 0, site="0.example")["url"]
    query_counts = topic_corpus[query_url]
    # "more" is a stop word, so the copy has the same term counts as the query page.
    index.add(make_record("copy", index.show(query_url).text + " more"))
    expected_cosines = compute_reference_cosines([*topic_corpus.values(), query_counts], query_counts)

    copy_hit, *related_hits = next(index.query(query_url, related=True, top=6)).hits

    assert copy_hit.relation == "near-duplicate"
    assert {hit.relation for hit in related_hits} == {"related"}
    # The two highest cosines are those of the query page and its copy.
    assert [hit.weighted_cosine for hit in related_hits] == pytest.approx(expected_cosines[2:7])
