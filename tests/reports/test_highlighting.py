"""Tests of how texts are split into highlighted regions and segments."""

from hypothesis import given
from hypothesis import strategies as st

from simindex import Change, Passage, Span
from simindex.reports.highlighting import TextSegment, build_sentence_rows, split_text_by_passage

TEXT = "abcdefghij𠀀😀古镇图书馆。"
"""Has no repeated character, so that a character identifies its offset."""

OFFSETS = st.integers(0, len(TEXT))
SPANS = st.tuples(OFFSETS, OFFSETS).map(sorted).map(lambda bounds: Span(*bounds, ""))
CHANGES = st.lists(st.builds(Change, SPANS, SPANS), max_size=3).map(tuple)
PASSAGES = st.builds(Passage, SPANS, SPANS, CHANGES)


def join_segments(segments):
    return "".join(segment.text for segment in segments)


def join_regions(regions):
    return "".join(join_segments(region.segments) for region in regions)


@given(st.lists(PASSAGES, max_size=5))
def test_split_text_by_passage_partitions_text_despite_overlaps(passages):
    regions = split_text_by_passage(TEXT, passages, "page")

    passage_regions = [region for region in regions if region.number]
    passage_texts = [TEXT[passage.page.start : passage.page.end] for passage in passages]
    assert join_regions(regions) == TEXT
    assert sorted(region.number for region in passage_regions) == list(range(1, len(passages) + 1))
    assert set(join_regions(passage_regions)) == set("".join(passage_texts))


def test_sentence_aligned_with_two_sentences_appears_once():
    page_text = "red and tan"
    page_span = Span(0, 11, page_text)
    empty_span = Span(0, 0, "")
    passages = [
        Passage(Span(0, 4, "Red."), page_span, (Change(empty_span, Span(3, 11, "")),)),
        Passage(Span(5, 9, "Tan."), page_span, (Change(empty_span, Span(0, 8, "")),)),
    ]
    # Only the range that is changed in both passages is marked.
    expected_segments = [
        TextSegment("red", is_marked=False),
        TextSegment(" and ", is_marked=True),
        TextSegment("tan", is_marked=False),
    ]

    (row,) = build_sentence_rows(passages)
    regions = split_text_by_passage(page_text, passages, "page")

    query_cell, page_cell = row
    assert join_segments(query_cell) == "Red. Tan."
    assert page_cell == expected_segments
    assert regions[1].segments == expected_segments
