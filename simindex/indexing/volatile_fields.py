"""Detect a change that affects only a page's volatile fields: its counters and timestamps. Performs no I/O.

Two texts are compared segment by segment, where a segment is a sentence or a line. A field is recognized by its
label, or, whatever the language, by having changed in the page's previous update too.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from simindex.indexing.phrases import (
    COUNTER_LABEL_PATTERN,
    PAGE_REFERENCE_PATTERN,
    RELATIVE_TIME_PATTERN,
    TIMESTAMP_LABEL_PATTERN,
)
from simindex.text.document import Document
from simindex.text.shingles import WORD_LENGTH, tokenize_text

MAX_FIELD_SEGMENT_LENGTH = 30 * WORD_LENGTH
"""The maximum weighted length of a segment that holds volatile fields, such as a byline."""
MAX_FIELD_SENTENCE_LENGTH = 16 * WORD_LENGTH
"""The maximum weighted length of a sentence that holds one, such as "This page was viewed 12 times."."""
MARGIN_SEGMENT_COUNT = 3
"""The number of segments at each end of a text that may be its header or footer."""
MIN_NEIGHBOR_ROW_COUNT = 2
"""A segment is in a table if this many of its four nearest segments are rows of figures."""
MAX_LABEL_DISTANCE = 2
"""The maximum number of tokens from a number to its label."""
MAX_DATE_TOKEN_COUNT = 4
"""The number of tokens in a date with a weekday, a day, a month and a year."""

_SEGMENT_BOUNDARY_PATTERN = re.compile(r"\n|(?<=[。！？])|(?<=[^\W\d]{4}[.!?]) ")
_SENTENCE_END_PATTERN = re.compile(r"[.!?。؟।։።][\"'”’»」』)]*$")
_NUMBER_PATTERN = re.compile(r"\d+(?:[.,:/'٬-]\d+| \d{3}\b)*(?: ?(?:[km]|[ap]m)\b|[w万萬亿億千천만])?\+?")
_TOKEN_PATTERN = re.compile(rf"{_NUMBER_PATTERN.pattern}|[^\s\d.,:;|/()\[\]·•、。-]+")
_DATE_OR_TIME_PATTERN = re.compile(r"\d:\d\d|\b(?:19|20)\d\d(?!\d)|\d[/.-]\d\d?[/.-]\d|\d ?[月월時时]")
_PRECISE_TIME_PATTERN = re.compile(r"\d:\d\d:\d\d")
_QUANTITY_PATTERN = re.compile(r"[%‰$€£¥₩₽₹°]|\d ?[万萬亿億]?[元円원]")
_CJK_DATE_UNITS = frozenset("年月時时分년월")
_CJK_WEEKDAY_PATTERN = re.compile(r"(?:星期|周|週)[一二三四五六日天]|[月火水木金土日]曜日|[월화수목금토일]요일")


class _Segment(NamedTuple):
    """A sentence or a line, in lowercase and NFKC."""

    text: str
    is_in_margin: bool
    is_in_table: bool
    """Whether it is among rows of figures."""

    @property
    def is_sentence(self) -> bool:
        return bool(_SENTENCE_END_PATTERN.search(self.text))

    @property
    def template(self) -> str:
        """The text without the values of its numbers."""
        return _NUMBER_PATTERN.sub("0", self.text)


def is_volatile_change(old: Document, new: Document, load_previous: Callable[[], Document | None]) -> bool:
    """Return whether `new` differs from `old` only in counters and timestamps.

    `load_previous` returns the version before `old`, if any. It is called only for a field without a known label.
    """
    old_texts, new_texts = _split_segments(old.text), _split_segments(new.text)
    if old.title != new.title or len(old_texts) != len(new_texts) or old_texts == new_texts:
        return False
    unlabelled_segments = []
    for index, (old_text, new_text) in enumerate(zip(old_texts, new_texts, strict=True)):
        if old_text == new_text:
            continue
        segment = _build_segment(old_texts, index)
        new_segment = segment._replace(text=_normalize_segment(new_text))
        if not _can_hold_fields(segment) or segment.text == new_segment.text:
            return False
        if not _has_only_labelled_changes(segment, new_segment):
            if not _is_unlabelled_field_change(segment, new_segment):
                return False
            unlabelled_segments.append(segment)
    return not unlabelled_segments or _have_changed_before(unlabelled_segments, load_previous())


def _split_segments(text: str) -> list[str]:
    return [segment for segment in map(str.strip, _SEGMENT_BOUNDARY_PATTERN.split(text)) if segment]


def _normalize_segment(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _build_segment(texts: list[str], index: int) -> _Segment:
    """Return the segment at `index` of `texts`."""
    neighbors = [*texts[max(0, index - 2) : index], *texts[index + 1 : index + 3]]
    is_in_table = sum(map(_is_data_row, neighbors)) >= MIN_NEIGHBOR_ROW_COUNT
    is_in_margin = min(index, len(texts) - 1 - index) < MARGIN_SEGMENT_COUNT
    return _Segment(_normalize_segment(texts[index]), is_in_margin, is_in_table)


def _is_data_row(text: str) -> bool:
    """Return whether `text` has a number, and is neither a sentence, nor a date, nor a labelled counter."""
    text = _normalize_segment(text)
    patterns = _SENTENCE_END_PATTERN, _DATE_OR_TIME_PATTERN, RELATIVE_TIME_PATTERN, COUNTER_LABEL_PATTERN
    return bool(_NUMBER_PATTERN.search(text)) and not any(pattern.search(text) for pattern in patterns)


def _can_hold_fields(segment: _Segment) -> bool:
    """Return whether `segment` may be a byline or a footer, as opposed to the article's prose or a price."""
    if _QUANTITY_PATTERN.search(segment.text):
        return False
    length = tokenize_text(segment.template).weighted_length
    if segment.is_sentence:
        has_label = any(pattern.search(segment.text) for pattern in (COUNTER_LABEL_PATTERN, TIMESTAMP_LABEL_PATTERN))
        return has_label and segment.is_in_margin and length <= MAX_FIELD_SENTENCE_LENGTH
    return length <= MAX_FIELD_SEGMENT_LENGTH and not segment.is_in_table


def _tokenize_segment(segment: _Segment) -> list[str]:
    """Return the numbers and words of `segment`. Outside a sentence, all relative times are the same token."""
    text = _CJK_WEEKDAY_PATTERN.sub(" ", segment.text)
    return _TOKEN_PATTERN.findall(text if segment.is_sentence else RELATIVE_TIME_PATTERN.sub(" ~ ", text))


def _has_only_labelled_changes(old: _Segment, new: _Segment) -> bool:
    """Return whether each token that differs is part of a recognizable counter or timestamp."""
    old_tokens, new_tokens = _tokenize_segment(old), _tokenize_segment(new)
    if len(old_tokens) != len(new_tokens) or (new.is_sentence and not PAGE_REFERENCE_PATTERN.search(new.text)):
        return False
    is_isolated = old.is_in_margin and not old.is_sentence
    has_timestamp = _DATE_OR_TIME_PATTERN.search(new.text) and (
        TIMESTAMP_LABEL_PATTERN.search(new.text) or (is_isolated and _PRECISE_TIME_PATTERN.search(new.text))
    )
    has_icon_label = is_isolated and not any(map(str.isalpha, new.template))

    def is_field_token(index: int) -> bool:
        old_token, new_token = old_tokens[index], new_tokens[index]
        if old_token[0].isdecimal() != new_token[0].isdecimal():
            return False
        if has_timestamp and _is_date_part(new_tokens, index):
            return True
        if not new_token[0].isdecimal():
            # A label's plural form changes with its count.
            return all(COUNTER_LABEL_PATTERN.search(token) for token in (old_token, new_token))
        context = new_tokens[max(0, index - MAX_LABEL_DISTANCE) : index + MAX_LABEL_DISTANCE + 1]
        return has_icon_label or bool(COUNTER_LABEL_PATTERN.search(" ".join(context)))

    return all(is_field_token(index) for index, token in enumerate(old_tokens) if token != new_tokens[index])


def _is_date_part(tokens: list[str], index: int) -> bool:
    """Return whether the token at `index` is a date or a time, or stands where its weekday, day or month does."""
    if index > 0 and tokens[index - 1] in _CJK_DATE_UNITS and tokens[index].isdecimal():
        return True
    return bool(_DATE_OR_TIME_PATTERN.search(" ".join(tokens[index : index + MAX_DATE_TOKEN_COUNT])))


def _is_unlabelled_field_change(old: _Segment, new: _Segment) -> bool:
    """Return whether a header or footer changed as a field does: only in a date, or in numbers that increased."""
    if not old.is_in_margin or old.template != new.template:
        return False
    if _DATE_OR_TIME_PATTERN.search(new.text):
        return True
    number_pairs = zip(_NUMBER_PATTERN.findall(old.text), _NUMBER_PATTERN.findall(new.text), strict=True)
    return all(_parse_digits(old_number) <= _parse_digits(new_number) for old_number, new_number in number_pairs)


def _parse_digits(number: str) -> float:
    return float("".join(filter(str.isdecimal, number)))


def _have_changed_before(segments: list[_Segment], previous: Document | None) -> bool:
    """Return whether each of `segments` had other values in `previous`, the version before them."""
    if previous is None:
        return False
    previous_texts = [_normalize_segment(text) for text in _split_segments(previous.text)]
    return all(
        any(
            text != segment.text and _is_unlabelled_field_change(segment._replace(text=text), segment)
            for text in previous_texts
        )
        for segment in segments
    )
