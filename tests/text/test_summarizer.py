"""Sentence splitting, extractive summaries and keyword extraction."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simindex.errors import UsageError
from simindex.text.sentences import MAX_SENTENCE_LENGTH, split_sentences
from simindex.text.summarizer import compute_textrank, extract_keywords, summarize_text
from simindex.text.tokenizer import count_terms

FLOOD_SENTENCES = [
    "The river flooded the old harbour town after heavy rain.",
    "Heavy rain flooded the harbour town and the river rose.",
    "The town saw the river rise over the harbour in heavy rain.",
]
SCHOOL_SENTENCES = [
    "Schools will stay closed while teachers dry the classrooms.",
    "Teachers said the closed schools need new classrooms.",
]
FARM_SENTENCES = [
    "Farmers lost wheat and barley across the valley fields.",
    "The valley farmers expect poor wheat and barley prices.",
]
ENGLISH_SENTENCES = FLOOD_SENTENCES + SCHOOL_SENTENCES + FARM_SENTENCES
CHINESE_SENTENCES = [
    "昨天夜里的暴雨让河水漫过了老城的码头，沿岸的商铺全部停业。",
    "学校决定停课三天，老师们正在清理教室。",
]
SCHOOL_AND_FARM_TEXT = " ".join([SCHOOL_SENTENCES[0], FARM_SENTENCES[0], SCHOOL_SENTENCES[1], FARM_SENTENCES[1]])

DEFAULT_SENTENCE_COUNT = 5
REPETITIVE_TEXTS = st.builds(
    lambda fragment, repeat_count: fragment * repeat_count,
    st.text("aB1 .!。”\n\r中，\ud800", max_size=60),
    st.integers(1, 40),
)


def remove_whitespace(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Li met J. K. Smith of the U.S. Navy at 3.5 km.", '"Why?" he asked.', "See No. 5 at example.com."],
        ["He left in 1999.", "She said “Go.”", "So it ended!"],
        ["1. Open the box.", "Look inside."],
        ["他说：“下雨了。”", "真的吗？！", "我读过《你好！》这本书。", "好!", "涨了3.5%。"],
        ["Это дом.", "Там сад."],
        ["यह घर है।", "वह बाग है।"],
        ["هل هذا بيت؟", "نعم هذا بيت.", "شكرا."],
    ],
    ids=["abbreviations", "year-and-quotation", "list-number", "chinese", "russian", "hindi", "arabic"],
)
def test_split_sentences_finds_boundaries(sentences):
    assert list(split_sentences(" ".join(sentences))) == sentences


@pytest.mark.parametrize(
    ("sentences", "separator", "line_width"),
    [(ENGLISH_SENTENCES, " ", 45), (CHINESE_SENTENCES * 3, "", 22)],
    ids=["english", "chinese"],
)
def test_split_sentences_joins_hard_wrapped_lines(sentences, separator, line_width):
    wrapped_text = textwrap.fill(separator.join(sentences), line_width)

    assert list(split_sentences(wrapped_text)) == sentences


def test_split_sentences_separates_headings_and_short_paragraphs():
    lines = ["Flood News", *ENGLISH_SENTENCES, "By A Reporter"]

    assert list(split_sentences("\n".join(lines))) == lines


@settings(max_examples=150)
@given(REPETITIVE_TEXTS)
def test_split_sentences_preserves_text_and_limits_length(text):
    sentences = list(split_sentences(text))

    assert remove_whitespace("".join(sentences)) == remove_whitespace(text)
    assert all(len(sentence) <= MAX_SENTENCE_LENGTH for sentence in sentences)


@settings(max_examples=150)
@given(REPETITIVE_TEXTS)
def test_summary_has_distinct_source_sentences_in_order(text):
    sentences = list(split_sentences(text))
    has_terms = any(count_terms(sentence) for sentence in sentences)

    summary = summarize_text("", text)

    sentence_indexes = [sentences.index(sentence) for sentence in summary]
    assert sentence_indexes == sorted(set(sentence_indexes))
    assert bool(summary) == has_terms


def test_summary_has_one_sentence_per_subject():
    first, second, third = summarize_text("", " ".join(ENGLISH_SENTENCES), sentence_count=3)

    assert first in FLOOD_SENTENCES
    assert second in SCHOOL_SENTENCES
    assert third in FARM_SENTENCES


def test_summary_prefers_sentence_similar_to_title():
    assert summarize_text("Schools closed", SCHOOL_AND_FARM_TEXT, sentence_count=1) == [SCHOOL_SENTENCES[0]]


def test_summary_does_not_repeat_title():
    title = "Farmers lost wheat and barley in valley fields."

    assert summarize_text(title, f"{title}\n{SCHOOL_AND_FARM_TEXT}", sentence_count=1) == [FARM_SENTENCES[0]]


def test_summary_of_short_text_is_shorter_and_omits_byline():
    text = "本报记者 张三 李四 北京 报道\n" + "".join(CHINESE_SENTENCES)

    assert summarize_text("暴雨", text) == [CHINESE_SENTENCES[0]]


def test_summary_of_empty_text_is_empty():
    assert summarize_text("A title", "") == []


def test_summary_of_very_long_text_has_default_sentence_count():
    text = " ".join(f"Ship s{number} carried cargo c{number % 97} to port p{number % 13}." for number in range(30_000))

    assert len(summarize_text("", text)) == DEFAULT_SENTENCE_COUNT


def test_summary_of_unpunctuated_text_has_bounded_length():
    summary = summarize_text("", "字" * 1_000_000)

    assert sum(map(len, summary)) <= DEFAULT_SENTENCE_COUNT * MAX_SENTENCE_LENGTH


@pytest.mark.parametrize("sentence_count", [0, 101])
def test_summary_rejects_sentence_count_out_of_range(sentence_count):
    with pytest.raises(UsageError, match="from 1 to 100"):
        summarize_text("", ENGLISH_SENTENCES[0], sentence_count)


def test_textrank_matches_power_iteration():
    sentence_count = 6
    damping_factor = 0.85
    similarities = np.random.default_rng(0).random((sentence_count, sentence_count))
    edge_weights = similarities * (1 - np.eye(sentence_count))
    transition_matrix = edge_weights / edge_weights.sum(axis=0)
    expected_ranks = np.ones(sentence_count)
    for _ in range(200):
        expected_ranks = (1 - damping_factor) + damping_factor * transition_matrix @ expected_ranks

    assert compute_textrank(similarities) == pytest.approx(expected_ranks)


@pytest.mark.parametrize(
    ("term_frequencies", "count", "expected_keywords"),
    [
        ({"问题": 3, "熊猫": 2, "2024": 9, "吃": 9}, 5, ["熊猫", "问题"]),
        ({"said": 5, "flood": 3, "river": 2}, 2, ["flood", "river"]),
        ({}, 3, []),
    ],
    ids=["chinese", "english", "empty"],
)
def test_extract_keywords_ranks_by_tfidf(term_frequencies, count, expected_keywords):
    assert extract_keywords(term_frequencies, count) == expected_keywords


def test_extract_keywords_does_not_import_jieba():
    program = """
import sys
from simindex.text.summarizer import extract_keywords

print(len(extract_keywords({"\\u718a\\u732b": 1})))
print("jieba" in sys.modules)
"""

    keyword_count, is_jieba_imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert keyword_count == "1"
    assert is_jieba_imported == "False"
