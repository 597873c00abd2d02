"""Rule-based sentence splitting of text that has not been normalized."""

import re
from collections.abc import Iterator
from itertools import pairwise

MAX_SENTENCE_LENGTH = 600
"""A sentence with more characters is split, at a clause boundary if it has one."""
WRAP_WIDTH_RANGE = range(40, 121)
"""The widths in columns at which plain text is typically hard-wrapped. A Han character takes two columns."""
MIN_WRAPPED_LINE_RATIO = 0.75
"""In hard-wrapped text, a line that fills this ratio of the wrap width continues on the next line."""

_WRAP_SAMPLE_LINE_COUNT = 200
_MAX_LOOKBEHIND_LENGTH = 12
"""The number of characters before a terminator that are examined for an abbreviation."""
_MAX_TERMINATOR_LENGTH = 8
"""The number of characters at the end of a sentence that are searched for a terminator and its closing punctuation."""

_CLOSING_PUNCTUATION = "\"'”’»」』）)】》\\]"
_NON_LATIN_TERMINATORS = "。！？｡।॥؟۔።։။។"
"""Unlike a period, these do not occur in abbreviations and need no space after them."""
_CONTINUATION_CHARACTERS = "》，、,と"
"""After a terminator, these indicate that it ends a quotation or a title inside the sentence."""
_ABBREVIATIONS = "mr mrs ms dr prof st mt sr jr gen col lt sgt capt gov sen rep rev hon messrs vs cf approx"
_ABBREVIATIONS_BEFORE_NUMBERS = "no nos fig vol pp art sec jan feb mar apr jun jul aug sep sept oct nov dec"

_TERMINATOR_PATTERN = re.compile(
    rf"[{_NON_LATIN_TERMINATORS}][{_NON_LATIN_TERMINATORS}!?”’」』）)]*|[.!?…]+[{_CLOSING_PUNCTUATION}]*"
)
_FINAL_TERMINATOR_PATTERN = re.compile(rf"[{_NON_LATIN_TERMINATORS}.!?…][{_CLOSING_PUNCTUATION}]*$")
_WIDE_CHARACTER_PATTERN = re.compile("[\u2e80-\u9fff\uff00-\uffef]")
_LIST_MARKER_PATTERN = re.compile(r"[-*•·]\s|\d{1,2}[.)、]\D")
_LAST_WORD_PATTERN = re.compile(r"[\w.]*$")
_CLAUSE_PATTERN = re.compile(r".{100,}[;；]|.{100,}[,，、]|.{100,}\s|.*")
"""Matches up to the last semicolon, else the last comma, else the last space, after at least 100 characters."""


def split_sentences(text: str) -> Iterator[str]:
    """Yield the sentences of `text`, with whitespace collapsed and hard-wrapped lines joined."""
    for paragraph in _iter_paragraphs(text):
        sentence_start = 0
        for terminator_match in _TERMINATOR_PATTERN.finditer(paragraph):
            if _is_sentence_end(paragraph, sentence_start, terminator_match):
                yield from _split_long_sentence(paragraph[sentence_start : terminator_match.end()])
                sentence_start = terminator_match.end()
        yield from _split_long_sentence(paragraph[sentence_start:])


def has_terminal_punctuation(sentence: str) -> bool:
    """Return whether `sentence` ends with a terminator. Captions, bylines and headings seldom do."""
    return bool(_FINAL_TERMINATOR_PATTERN.search(sentence[-_MAX_TERMINATOR_LENGTH:]))


def _iter_paragraphs(text: str) -> Iterator[str]:
    """Yield the lines of `text`, each joined with the lines that continue it."""
    lines = [" ".join(line.split()) for line in text.splitlines()]
    min_wrapped_width = _detect_min_wrapped_width(lines)
    paragraph_parts: list[str] = []
    for line, next_line in pairwise([*lines, ""]):
        paragraph_parts.append(line)
        if not _is_line_continued(line, next_line, min_wrapped_width):
            yield "".join(paragraph_parts)
            paragraph_parts = []
        elif not (_WIDE_CHARACTER_PATTERN.match(line[-1]) or _WIDE_CHARACTER_PATTERN.match(next_line)):
            paragraph_parts.append(" ")


def _detect_min_wrapped_width(lines: list[str]) -> float | None:
    """Return the width in columns from which a line is considered wrapped, or None if `lines` are not hard-wrapped."""
    sample_lines = [line for line in lines[:_WRAP_SAMPLE_LINE_COUNT] if line]
    if not sample_lines:
        return None
    widths = [_measure_width(line) for line in sample_lines]
    # The 90th percentile is used because a long URL or a table may exceed the wrap width.
    wrap_width = sorted(widths)[len(widths) * 9 // 10]
    if wrap_width not in WRAP_WIDTH_RANGE:
        return None

    min_wrapped_width = MIN_WRAPPED_LINE_RATIO * wrap_width
    full_lines = [line for line, width in zip(sample_lines, widths, strict=True) if width >= min_wrapped_width]
    unterminated_count = sum(not has_terminal_punctuation(line) for line in full_lines)
    is_prose = any(_TERMINATOR_PATTERN.search(line) for line in sample_lines)
    are_full_lines_common = 3 * len(full_lines) > len(sample_lines)
    are_most_unterminated = 2 * unterminated_count > len(full_lines)
    return min_wrapped_width if is_prose and are_full_lines_common and are_most_unterminated else None


def _is_line_continued(line: str, next_line: str, min_wrapped_width: float | None) -> bool:
    """Return whether `next_line` belongs to the same paragraph as `line`."""
    if not line or not next_line or _LIST_MARKER_PATTERN.match(next_line):
        return False
    if next_line[0].islower() and not has_terminal_punctuation(line):
        return True
    return min_wrapped_width is not None and _measure_width(line) >= min_wrapped_width


def _measure_width(line: str) -> int:
    """Return the width of `line` in columns. The result is a lower bound for a line wider than WRAP_WIDTH_RANGE."""
    return len(line) + len(_WIDE_CHARACTER_PATTERN.findall(line, 0, WRAP_WIDTH_RANGE.stop))


def _is_sentence_end(paragraph: str, sentence_start: int, terminator_match: re.Match[str]) -> bool:
    """Return whether `terminator_match` ends the sentence that begins at `sentence_start` in `paragraph`."""
    terminator = terminator_match.group()
    start, end = terminator_match.span()
    text_before = paragraph[max(sentence_start, start - _MAX_LOOKBEHIND_LENGTH) : start]
    text_after = paragraph[end : end + 2]
    if terminator[0] in _NON_LATIN_TERMINATORS:
        return text_after[:1] not in _CONTINUATION_CHARACTERS
    if terminator[0] in "!?" and _WIDE_CHARACTER_PATTERN.match(text_before[-1:]):
        return True
    next_word_initial = text_after[1:]
    if not text_after.startswith(" ") or next_word_initial.islower():
        return False
    if terminator != ".":
        return True

    last_word: str = _LAST_WORD_PATTERN.findall(text_before)[0]
    if last_word.isdigit():
        is_list_number = last_word == text_before.strip()
        return not is_list_number
    return not _is_abbreviation(last_word, next_word_initial)


def _is_abbreviation(word: str, next_word_initial: str) -> bool:
    """Return whether `word`, which is followed by a period, is an initial or a known abbreviation."""
    last_component = word.rpartition(".")[2]
    # "J." and "U.S." end in an uppercase letter, and "e.g." in a lowercase letter after another period.
    if len(last_component) == 1 and (last_component.isupper() or (last_component.islower() and "." in word)):
        return True
    if next_word_initial.isdigit() and word.lower() in _ABBREVIATIONS_BEFORE_NUMBERS.split():
        return True
    return word.lower() in _ABBREVIATIONS.split()


def _split_long_sentence(sentence: str) -> Iterator[str]:
    """Yield `sentence` in stripped, non-empty segments of at most MAX_SENTENCE_LENGTH characters."""
    start = 0
    while start < len(sentence):
        end = len(sentence)
        max_end = start + MAX_SENTENCE_LENGTH
        if end > max_end and (clause_match := _CLAUSE_PATTERN.match(sentence, start, max_end)):
            end = clause_match.end()
        if segment := sentence[start:end].strip():
            yield segment
        start = end
