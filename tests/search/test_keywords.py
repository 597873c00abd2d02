"""Keyword search: BM25 ranking, snippets, collapsing of copies and maintenance of the keyword index."""

import math
import sqlite3
from contextlib import closing

import pytest

from simindex import Index
from simindex.indexing import ingest
from tests.search.helpers import WORDS_BY_TOPIC, get_highlights, make_topic_record
from tests.support.samples import DATA_DIRECTORY, generate_text, make_record, replace_random_words

BM25_K1 = 2
BM25_B = 0.75


def compute_reference_bm25_scores(corpus, query_terms):
    """Return the BM25 scores of all texts of `corpus`, a list of term counters, in descending order."""
    mean_length = sum(term_counts.total() for term_counts in corpus) / len(corpus)
    scores = [0] * len(corpus)
    for term in query_terms:
        document_frequency = sum(term in term_counts for term_counts in corpus)
        idf = math.log(1 + (len(corpus) - document_frequency + 0.5) / (document_frequency + 0.5))
        for text_index, term_counts in enumerate(corpus):
            length_norm = 1 - BM25_B + BM25_B * term_counts.total() / mean_length
            scores[text_index] += idf * term_counts[term] * (BM25_K1 + 1) / (term_counts[term] + BM25_K1 * length_norm)
    return sorted(scores, reverse=True)


def count_fts_segments(database_path):
    with closing(sqlite3.connect(database_path)) as connection:
        return connection.execute("SELECT count(DISTINCT segid) FROM fulltext_idx").fetchone()[0]


@pytest.mark.parametrize("query_terms", [["ferry"], ["barley", "tide", "keel"]], ids="-".join)
def test_search_scores_match_reference_bm25(index, topic_corpus, query_terms):
    expected_scores = compute_reference_bm25_scores(list(topic_corpus.values()), query_terms)

    # The stop word prevents phrase matches, which would rank first regardless of score.
    top_hits = index.search(" the ".join(query_terms))
    all_hits = index.search(" ".join(query_terms), top=0)

    assert [hit.score for hit in top_hits] == pytest.approx(expected_scores[:10])
    assert len(all_hits) == sum(score > 0 for score in expected_scores)


def test_search_collapses_copies_into_one_hit(index):
    story = f"lighthouse {generate_text(1)}"
    # Each edit of the story occurs twice, so there are both identical copies and near-duplicates.
    copies = [
        make_record(number, f"lighthouse {replace_random_words(story, number // 2, 0.05)}", site=f"{number}.example")
        for number in range(60)
    ]
    index.add(copies)
    index.add(make_record("other", f"{generate_text(2, 900)} lighthouse"))

    assert [len(hit.copies) for hit in index.search("lighthouse", top=2)] == [59, 0]


@pytest.mark.parametrize(
    ("query", "expected_highlights"),
    [("图书馆 粮仓", {"圖書館", "糧倉"}), ("CAFÉ stool", {"café", "stool"})],
    ids=["traditional-chinese", "letter-case"],
)
def test_search_highlights_original_spelling_in_snippet(index, query, expected_highlights):
    index.add([DATA_DIRECTORY / "zh-traditional-big5.html", DATA_DIRECTORY / "en.html"])

    (hit,) = index.search(query)

    assert set(get_highlights(hit)) == expected_highlights


@pytest.mark.parametrize(
    "query", ['"ferry', "ferry*", "NOT ferry", "tokens:ferry", "ferry & !(", "'; --ferry\\", "ferry\0"]
)
def test_search_ignores_database_query_syntax(index, query):
    index.add(DATA_DIRECTORY / "en.html")
    assert len(index.search(query)) == 1


def test_search_for_stop_words_and_punctuation_returns_no_hits(index):
    index.add(DATA_DIRECTORY / "en.html")
    assert index.search("the ( 的") == []


def test_search_marks_gone_page(run_cli, http_server):
    http_server["/a"] = f"<p>Lighthouse. {generate_text(1)}"
    run_cli("add", http_server.get_url("/a"))
    del http_server["/a"]
    run_cli("sync", "--recheck", 0)

    assert run_cli("search", "lighthouse", "--json").rows[0]["gone"]
    assert "gone since" in run_cli("search", "lighthouse").stdout


def test_keyword_index_segments_are_merged_after_bulk_add(sqlite_location, monkeypatch):
    monkeypatch.setattr(ingest, "MIN_MERGE_PAGE_COUNT", 10)
    with Index(sqlite_location) as index:
        # Each small addition writes one segment.
        for seed in range(3):
            index.add(make_topic_record("farming", seed))
        assert count_fts_segments(sqlite_location) == 3

        # An addition that is large relative to the index merges all segments.
        index.add(make_topic_record("sailing", seed) for seed in range(10))
        assert count_fts_segments(sqlite_location) == 1
        assert len(index.search(" ".join(WORDS_BY_TOPIC["farming"]), top=0)) == 3
        assert len(index.search(" ".join(WORDS_BY_TOPIC["sailing"]), top=0)) == 10

        # In a much larger index, the same addition merges only the small segments.
        index.add(make_record(number) for number in range(300))
        for seed in range(3, 6):
            index.add(make_topic_record("farming", seed))
        index.add(make_topic_record("sailing", seed) for seed in range(10, 20))
        assert count_fts_segments(sqlite_location) == 2
