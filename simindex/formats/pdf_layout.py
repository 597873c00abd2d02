"""Layout analysis of a PDF page: removes watermarks and line numbers, and puts columns in reading order."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise
from statistics import median
from typing import NamedTuple

MIN_WATERMARK_REPEAT_COUNT = 3
"""Faint text is a watermark if it occurs this many times in a document."""
MIN_WATERMARK_FONT_SIZE_RATIO = 3
"""Faint text is also a watermark if it is this many times as large as the other text."""
MIN_LINE_NUMBER_COUNT = 3
LINE_NUMBER_STEPS = (1, 2, 3, 4, 5, 10)
MIN_COLUMN_LINE_COUNT = 3
MAX_COLUMN_LINE_COUNT = 400
"""Bounds the search for a gutter, which is quadratic in the number of lines."""
MIN_FULL_LINE_RATIO = 0.7
"""The median line of a column of prose fills this ratio of the column. The cells of a table vary more."""

# These lengths are multiples of the font size.
MIN_GUTTER_WIDTH = 0.7
MIN_PROSE_WIDTH = 8

SENTENCE_END_PATTERN = re.compile(r"[.!?:。！？：…؟][\"'”’)）」]*$")
_LINE_NUMBER_PATTERN = re.compile(r"\d{1,5}")


class Segment(NamedTuple):
    """A part of a line that has no wide gap. Lengths are in points."""

    text: str
    left: float
    right: float
    y_offset: float
    """The distance from the bottom of the page."""
    font_size: float
    is_faint: bool

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def has_prose_width(self) -> bool:
        return self.width >= MIN_PROSE_WIDTH * self.font_size


type Line = list[Segment]
"""The segments of one line, in reading order. It is never empty."""


def merge_segments(line: Line) -> Segment:
    """Return one segment that spans `line`, at the vertical position and size of its longest segment."""
    if len(line) == 1:
        return line[0]
    return max(line, key=lambda segment: len(segment.text))._replace(
        text=" ".join(segment.text for segment in line),
        left=min(segment.left for segment in line),
        right=max(segment.right for segment in line),
    )


def find_watermark_texts(lines: list[Line]) -> set[str]:
    """Return the texts of the faint segments in a document's `lines` that are repeated or very large."""
    segments = [segment for line in lines for segment in line]
    body_font_sizes = [segment.font_size for segment in segments if not segment.is_faint]
    if not body_font_sizes:
        return set()
    min_font_size = MIN_WATERMARK_FONT_SIZE_RATIO * median(body_font_sizes)
    faint_segments = [segment for segment in segments if segment.is_faint]
    repeat_counts = Counter(segment.text for segment in faint_segments)
    return {
        segment.text
        for segment in faint_segments
        if repeat_counts[segment.text] >= MIN_WATERMARK_REPEAT_COUNT or segment.font_size >= min_font_size
    }


def remove_watermarks(lines: list[Line], watermark_texts: set[str]) -> list[Line]:
    """Return a page's `lines` without the faint segments whose text is in `watermark_texts`."""
    return _filter_segments(lines, lambda segment: not (segment.is_faint and segment.text in watermark_texts))


def _filter_segments(lines: list[Line], predicate: Callable[[Segment], bool]) -> list[Line]:
    """Return `lines` with only the segments that satisfy `predicate`, omitting a line that has none."""
    return [remainder for line in lines if (remainder := list(filter(predicate, line)))]


def remove_line_numbers(lines: list[Line]) -> list[Line]:
    """Return a page's `lines` without the numbers that count up beside its prose, as in manuscripts and bills."""
    numbers: list[Segment] = []
    text_lines: list[Line] = []
    for line in lines:
        numbers += (segment for segment in line if _LINE_NUMBER_PATTERN.fullmatch(segment.text))
        if text_line := [segment for segment in line if not _LINE_NUMBER_PATTERN.fullmatch(segment.text)]:
            text_lines.append(text_line)
    # A table may have a column of row numbers, but its rows are not single runs of prose.
    prose_lines = [line[0] for line in text_lines if len(line) == 1 and line[0].has_prose_width]
    if len(numbers) < MIN_LINE_NUMBER_COUNT or 2 * len(prose_lines) < len(text_lines) or not prose_lines:
        return lines
    text_left = min(segment.left for segment in prose_lines)
    text_right = max(segment.right for segment in prose_lines)
    numbers_by_margin = defaultdict(list)
    for number in numbers:
        if number.right < text_left or number.left > text_right:
            numbers_by_margin[number.right < text_left].append(number)
    line_numbers = {number for margin in numbers_by_margin.values() for number in _select_counting_numbers(margin)}
    return _filter_segments(lines, lambda segment: segment not in line_numbers)


def _select_counting_numbers(numbers: list[Segment]) -> set[Segment]:
    """Return those of `numbers` that increase down the page by one constant step, or none if too few do."""
    pairs = list(pairwise(sorted(numbers, key=lambda number: -number.y_offset)))
    for step in LINE_NUMBER_STEPS:
        counting = {number for pair in pairs if int(pair[1].text) - int(pair[0].text) == step for number in pair}
        if len(counting) >= max(MIN_LINE_NUMBER_COUNT, len(numbers) - 1):
            return counting
    return set()


def order_columns(lines: list[Line]) -> list[Line]:
    """Return a page's `lines` with columns of prose that were drawn row by row in reading order. Tables keep theirs."""
    segments = [segment for line in lines for segment in line]
    prose_pairs = (pair for pair in pairwise(segments) if pair[0].has_prose_width and pair[1].has_prose_width)
    if sum(_get_gap(*pair) is not None for pair in prose_pairs) < MIN_COLUMN_LINE_COUNT - 1:
        return lines
    ordered_lines: list[Line] = []
    start = 0
    while start < len(lines):
        block = lines[start : start + MAX_COLUMN_LINE_COUNT]
        line_count, reordered_lines = _split_leading_columns(block) or (1, block[:1])
        ordered_lines += reordered_lines
        start += line_count
    return ordered_lines


def _get_gap(first: Segment, second: Segment) -> tuple[float, float] | None:
    """Return the left and right edge of the space between two segments, if they are side by side."""
    left, right = min(first.right, second.right), max(first.left, second.left)
    is_level = abs(first.y_offset - second.y_offset) < 2 * first.font_size
    return (left, right) if is_level and right - left >= MIN_GUTTER_WIDTH * first.font_size else None


def _split_leading_columns(lines: list[Line]) -> tuple[int, list[Line]] | None:
    """If `lines` start with interleaved columns, return how many lines those take, and the lines in reading order."""
    leading_segments = lines[0] + (lines[1][:1] if len(lines) > 1 else [])
    for pair in pairwise(leading_segments):
        if (gap := _get_gap(*pair)) is None:
            continue
        line_count, gutter_x = _trace_gutter(lines, *gap)
        block = lines[:line_count]
        left_column = [part for line in block if (part := [segment for segment in line if segment.left < gutter_x])]
        right_column = [part for line in block if (part := [segment for segment in line if segment.left >= gutter_x])]
        if _is_prose_column(left_column) and _is_prose_column(right_column):
            columns = (right_column, left_column) if _is_right_to_left(block) else (left_column, right_column)
            return line_count, [line for column in columns for line in order_columns(column)]
    return None


def _trace_gutter(lines: list[Line], left: float, right: float) -> tuple[int, float]:
    """Return how many leading `lines` go down the page and leave a gutter between `left` and `right`, and its x."""
    for index, line in enumerate(lines):
        free_left, free_right = left, right
        for segment in line:
            if segment.left < free_right and segment.right > free_left:
                if segment.left - free_left > free_right - segment.right:
                    free_right = segment.left
                else:
                    free_left = segment.right
        font_size = line[0].font_size
        moves_up = index > 0 and line[0].y_offset > lines[index - 1][0].y_offset + 2 * font_size
        if moves_up or free_right - free_left < MIN_GUTTER_WIDTH * font_size:
            return index, (left + right) / 2
        left, right = free_left, free_right
    return len(lines), (left + right) / 2


def _is_prose_column(column: list[Line]) -> bool:
    """Return whether most lines of `column` are wide, fill it, consist of letters, and end inside a sentence."""
    if len(column) < MIN_COLUMN_LINE_COUNT:
        return False
    # Of several columns on this side of the gutter, the widest segment of each line represents one.
    segments = [max(line, key=lambda segment: segment.width) for line in column]
    widths = [segment.width for segment in segments]
    wrapped_line_count = sum(
        segment.has_prose_width
        and 2 * sum(map(str.isalpha, segment.text)) > len(segment.text)
        and not SENTENCE_END_PATTERN.search(segment.text)
        for segment in segments
    )
    return 2 * wrapped_line_count >= len(segments) and median(widths) >= MIN_FULL_LINE_RATIO * max(widths)


def _is_right_to_left(lines: list[Line]) -> bool:
    counts = Counter(map(unicodedata.bidirectional, "".join(segment.text for line in lines for segment in line)))
    return counts["R"] + counts["AL"] > counts["L"]
