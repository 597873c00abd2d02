"""The common passages of two texts, their offsets, and the changes within them."""

import tracemalloc

from hypothesis import assume, given
from hypothesis import strategies as st

import simindex
from simindex.formats.detection import is_binary
from tests.matching.helpers import assert_valid_offsets, build_flood_story, compare_texts
from tests.support.samples import generate_chinese_text, generate_text, replace_random_words

FLOOD_STORY = build_flood_story()
MAX_PEAK_BYTES_PER_CHARACTER = 260


def get_changed_texts(passage):
    return [(change.query.text, change.page.text) for change in passage.changes]


def test_passage_has_original_spelling_of_each_text():
    # The ligature is normalized for matching, so it is not a change.
    edited_story = build_flood_story(rescued_count=65).replace("flood", "ﬂood").replace("soup", "hot tea")
    query_text = FLOOD_STORY
    page_text = f"Unrelated opening words here. {edited_story}"

    (passage,) = compare_texts(query_text, page_text, passages=True).passages

    assert passage.query.text == FLOOD_STORY
    assert query_text[passage.query.start : passage.query.end] == FLOOD_STORY
    assert passage.page.text == edited_story
    assert page_text[passage.page.start : passage.page.end] == edited_story
    assert get_changed_texts(passage) == [("40", "65"), ("soup", "hot tea")]


def test_passages_are_separate_for_reordered_paragraphs():
    first_paragraph = generate_chinese_text(1, 100)
    second_paragraph = generate_chinese_text(2, 100)

    comparison = compare_texts(first_paragraph + second_paragraph, second_paragraph + first_paragraph, passages=True)

    assert [passage.query.text for passage in comparison.passages] == [first_paragraph, second_paragraph]
    assert [passage.page.start for passage in comparison.passages] == [len(second_paragraph), 0]


@given(
    seed=st.integers(0, 1000),
    replacement_ratio=st.floats(0, 0.4),
    noise=st.text(max_size=20).filter(lambda text: "\r" not in text),
)
def test_passage_offsets_refer_to_extracted_text(seed, replacement_ratio, noise):
    original = generate_text(seed, 80)
    copy = replace_random_words(original, seed, replacement_ratio).replace(". ", f". {noise} ")
    assume(not is_binary(copy.encode()))  # A text with many control characters is rejected as binary.
    extracted_original, extracted_copy = simindex.extract([{"text": original}, {"text": copy}], jobs=1)

    comparison = compare_texts(original, copy, passages=True)

    assert_valid_offsets(comparison.passages, extracted_original.text, extracted_copy.text)


def test_passage_changes_include_sign_of_number():
    query_text = f"{FLOOD_STORY} The level changed by -3.5% overnight."
    page_text = f"{FLOOD_STORY} The level changed by +3.5% overnight."

    comparison = compare_texts(query_text, page_text, passages=True)

    assert comparison.relation == "near-duplicate"
    assert [change.query.text for change in comparison.passages[0].changes] == ["-3.5%"]


def test_passage_changes_include_start_and_end_of_text():
    query_text = f"Monday: {FLOOD_STORY} Stay home"
    page_text = f"Friday: {FLOOD_STORY} Go out"

    (passage,) = compare_texts(query_text, page_text, passages=True).passages

    assert get_changed_texts(passage) == [("Monday", "Friday"), ("Stay home", "Go out")]


def test_passages_of_long_texts_use_bounded_memory():
    # The text ends with a combining accent, which requires Unicode normalization.
    text = f"{generate_chinese_text(1, 400_000)}\u00e9\u0301"
    # Load dictionaries and lazy imports before the measurement.
    compare_texts(text[:999], text[:999], passages=True)

    tracemalloc.start()
    try:
        comparison = compare_texts(text, f"{text[:5000]}，记者{text[5000:]}", passages=True)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert comparison.relation == "near-duplicate"
    assert peak_bytes < MAX_PEAK_BYTES_PER_CHARACTER * len(text)
