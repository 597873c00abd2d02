"""Normalization, word segmentation and shingling of text in several scripts."""

import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex.storage.codec import compress_document, decompress_document
from simindex.text.document import Document
from simindex.text.normalization import compute_source_offsets, normalize_text
from simindex.text.shingles import SHINGLE_LENGTH, tokenize_text
from simindex.text.tokenizer import count_terms, load_jieba_tokenizer, segment_chinese_words, segment_words
from tests.support.samples import DATA_DIRECTORY, generate_chinese_text

UNICODE_TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from("ae1 .,'\n中華ｶﾞﬁß\u0301\u200bก่"))


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [
        ("Café naïve", ["café", "naïve"]),
        ("cafe\u0301 ﬁne Straße", ["café", "fine", "strasse"]),
        ("ＣＯＶＩＤ－１９", ["covid", "19"]),
        ("won’t cost 1,200.50, or 3.", ["won't", "cost", "1,200.50", "or", "3"]),
        ("soft\u00adhyphen zero\u200bwidth", ["softhyphen", "zerowidth"]),
        ("圖書館", ["图书馆"]),
        ("乾隆，乾淨", ["乾隆", "干净"]),
        ("Привет, мир", ["привет", "мир"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("한국어 단어", ["한국어", "단어"]),
        ("ひらがなとｶﾀｶﾅ", ["ひらがなと", "カタカナ"]),
        ("ภาษา", ["ภา", "าษ", "ษา"]),
        ("iPhone手机", ["iphone", "手机"]),
    ],
)
def test_segment_words_normalizes_and_splits_each_script(text, expected_words):
    assert segment_words(text) == expected_words


@given(UNICODE_TEXTS)
def test_segment_words_is_independent_of_unicode_normal_form(text):
    assert segment_words(unicodedata.normalize("NFD", text)) == segment_words(unicodedata.normalize("NFC", text))


def test_segment_chinese_words_matches_jieba():
    text = (
        (DATA_DIRECTORY / "zh.html").read_text()
        + (DATA_DIRECTORY / "notice-1.txt").read_text()
        + generate_chinese_text(1, 4000)
    )
    han_runs = re.findall(r"[\u4e00-\u9fd5]+", text)
    expected_words = [word for run in han_runs for word in load_jieba_tokenizer().cut(run)]

    assert segment_chinese_words(han_runs) == expected_words


def test_count_terms_omits_stop_words():
    assert count_terms("The ferry and the tunnel", "我们的图书馆 ferry") == {"ferry": 2, "tunnel": 1, "图书馆": 1}


def test_shingles_include_stop_words():
    assert len(tokenize_text("the ferry and the tunnel").shingle_hashes) == 3


@pytest.mark.parametrize(
    ("text", "expected_shingle_count"),
    [("one two three", 1), ("河边那座粮", 1), ("ひらがなのことばだ", 0), ("ภาษาไทยภาษาไทย", 0)],
)
def test_shingle_spans_about_three_words_in_each_script(text, expected_shingle_count):
    assert len(tokenize_text(text).shingle_hashes) == expected_shingle_count


@given(UNICODE_TEXTS)
def test_shingle_hash_is_independent_of_position(text):
    prefix_word_count = 3
    prefixed_hashes = tokenize_text(f"some words before\n{text}").shingle_hashes

    assert prefixed_hashes[prefix_word_count:].tolist() == tokenize_text(text).shingle_hashes.tolist()


@given(UNICODE_TEXTS)
def test_shingle_has_minimum_weighted_length(text):
    tokens = tokenize_text(text)

    for start, end in enumerate(tokens.shingle_ends):
        assert tokens.cumulative_lengths[end] - tokens.cumulative_lengths[start] >= SHINGLE_LENGTH


@given(UNICODE_TEXTS)
def test_source_offsets_cover_every_normalized_character(text):
    offsets = compute_source_offsets(text).tolist()

    assert len(offsets) == len(normalize_text(text).code_points) + 1
    assert offsets == sorted(offsets)
    assert offsets[-1] == len(text)


@given(UNICODE_TEXTS, UNICODE_TEXTS)
def test_document_compression_round_trips_text_and_term_frequencies(title, text):
    document = Document(title, text)

    restored_document = decompress_document(title, compress_document(document))

    assert restored_document.text == text
    assert restored_document.term_frequencies == document.term_frequencies
