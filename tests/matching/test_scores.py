"""The `cosine` and `shared_words` scores, and classic mode."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import simindex
from tests.matching.helpers import compare_texts
from tests.support.samples import DATA_DIRECTORY, generate_text, make_html, make_record, replace_random_words

STOP_WORD = "the"
WORD_LISTS = st.lists(st.sampled_from(["ferry", "harbour", "tunnel", "mill", "图书馆", "粮仓", STOP_WORD]), min_size=1)
CLASSIC_THRESHOLD = 0.5


def compute_reference_scores(query_words, page_words):
    """Return the cosine of the term counts, and the overlap coefficient of the term sets."""
    query_counts = Counter(word for word in query_words if word != STOP_WORD)
    page_counts = Counter(word for word in page_words if word != STOP_WORD)
    if not query_counts or not page_counts:
        return 0, 0
    dot_product = sum(count * page_counts[term] for term, count in query_counts.items())
    cosine = dot_product / math.hypot(*query_counts.values()) / math.hypot(*page_counts.values())
    common_terms = query_counts.keys() & page_counts.keys()
    return cosine, len(common_terms) / min(len(query_counts), len(page_counts))


def split_words(text):
    return text.lower().replace(".", "").split()


def test_scores_are_computed_for_texts_too_short_to_classify():
    comparison = compare_texts("mill mill barn quay", "mill barn dock weir")

    assert round(comparison.cosine, 4) == 0.6124  # 3 / (sqrt(6) * sqrt(4))
    assert round(comparison.shared_words, 4) == 0.6667  # 2 / 3
    assert comparison.relation == "different"
    assert comparison.reason == "too little text to judge"


@given(query_words=WORD_LISTS, page_words=WORD_LISTS)
def test_scores_match_reference_implementation(query_words, page_words):
    expected_cosine, expected_shared_words = compute_reference_scores(query_words, page_words)

    comparison = compare_texts(" ".join(query_words), " ".join(page_words), metric="shared")

    assert comparison.cosine == pytest.approx(expected_cosine)
    assert comparison.shared_words == pytest.approx(expected_shared_words)
    assert comparison.score == comparison.shared_words


def test_scores_of_stored_page_include_title(index):
    title = "Harbour harbour mill"
    page_text = generate_text(1)
    query_text = replace_random_words(page_text, 1)
    page_words = split_words(f"{page_text} {title}")
    expected_cosine, expected_shared_words = compute_reference_scores(split_words(query_text), page_words)
    index.add(make_record("a", page_text, title=title))

    (hit,) = next(index.query({"text": query_text})).hits

    assert hit.cosine == pytest.approx(expected_cosine)
    assert hit.shared_words == pytest.approx(expected_shared_words)
    assert index.show(hit.url).tf == Counter(page_words)


def test_classic_mode_counts_boilerplate():
    paths = [DATA_DIRECTORY / "en-cookie-banner.html", DATA_DIRECTORY / "other-cookie-banner.html"]

    default_comparison = simindex.compare(*paths)
    classic_comparison = simindex.compare(*paths, classic=True)

    assert default_comparison.relation == "different"
    assert classic_comparison.relation == "near-duplicate"
    assert classic_comparison.score > CLASSIC_THRESHOLD


def test_classic_mode_is_different_below_threshold():
    first_page = {"html": make_html("One", generate_text(1))}
    second_page = {"html": make_html("Two", generate_text(2))}

    comparison = simindex.compare(first_page, second_page, classic=True)

    assert comparison.relation == "different"
    assert comparison.score < CLASSIC_THRESHOLD


def test_classic_mode_score_is_same_for_stored_and_fetched_pages(index, http_server):
    menu = f"<nav>{generate_text('menu', 600)}</nav>"
    http_server["/1"] = make_html("One", generate_text(1)) + menu
    http_server["/2"] = make_html("Two", generate_text(2)) + menu
    urls = [http_server.get_url("/1"), http_server.get_url("/2")]
    index.add(urls)

    stored_score = index.compare(*urls, classic=True).score
    fetched_score = simindex.compare(*urls, classic=True).score

    assert stored_score == fetched_score
    assert fetched_score > CLASSIC_THRESHOLD
