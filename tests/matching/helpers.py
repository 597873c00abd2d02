"""Sample text and helpers for tests that compare two texts."""

import simindex


def build_flood_story(*, rescued_count=40, hospitalized_count=3, day_count=2):
    return (
        "The flood reached the lower town shortly after midnight, when the old weir gave way above the paper mill. "
        f"Rescuers brought {rescued_count} people out of their homes by boat, "
        f"and {hospitalized_count} were taken to hospital with the cold. "
        "The council has opened the school hall, where volunteers are serving soup and drying clothes. "
        f"Engineers expect the river to stay high for {day_count} days, "
        "and have closed the footbridge until it can be inspected."
    )


def compare_texts(query_text, page_text, **options):
    return simindex.compare({"text": query_text}, {"text": page_text}, **options)


def assert_valid_offsets(passages, query_text, page_text):
    """Assert that each span of `passages` is a slice of its text, and that each change lies within its passage."""
    for passage in passages:
        _assert_valid_spans(query_text, passage.query, [change.query for change in passage.changes])
        _assert_valid_spans(page_text, passage.page, [change.page for change in passage.changes])


def _assert_valid_spans(text, passage_span, change_spans):
    for span in passage_span, *change_spans:
        assert text[span.start : span.end] == span.text
    for span in change_spans:
        assert span.start >= passage_span.start
        assert span.start <= span.end
        assert span.end <= passage_span.end
