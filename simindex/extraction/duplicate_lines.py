"""Removal of the lines that a page repeats: quoted posts, a control under each item, a copy for another screen size."""

import re
from collections import Counter

import numpy as np

from simindex.extraction.layout import MIN_PARAGRAPH_LENGTH, BlockKind, BoolArray, IntArray, PageLayout

MIN_QUOTE_LENGTH = 15
"""Two posts may have a shorter line in common by chance."""
MIN_CONTROL_REPEAT_COUNT = 3
"""A short line that occurs this often in a thread is a signature or a control."""
MAX_CONTROL_LENGTH = 100
"""The maximum number of characters in a signature or a control."""
MAX_NUMERIC_LINE_LENGTH = 15
"""List items may have a shorter line in common if it contains a digit, as a price does."""
MIN_DUPLICATE_PARAGRAPH_COUNT = 5
"""An article in which this many paragraphs occur exactly twice contains a second copy of its text."""
MAX_BINNED_LINE_LENGTH = 4000
"""Longer lines share one histogram bin, so they are compared whatever their lengths."""

_DIGIT_PATTERN = re.compile(r"\d")


def drop_duplicate_lines(layout: PageLayout, selected_mask: BoolArray, *, is_thread: bool, is_list: bool) -> None:
    """Clear from `selected_mask` the repetitions that come from the page's template and not from its author."""
    # A list page that contains code follows the rules for articles.
    has_items = is_thread or (is_list and BlockKind.CODE not in layout.block_kinds)
    if has_items:
        line_indexes = _find_equal_length_lines(layout, selected_mask)
        min_line_count = 2
    else:
        line_indexes = _find_equal_length_lines(layout, selected_mask & (layout.line_lengths > MIN_PARAGRAPH_LENGTH))
        min_line_count = 2 * MIN_DUPLICATE_PARAGRAPH_COUNT
    if len(line_indexes) < min_line_count:
        return

    lines = layout.get_lines(line_indexes)
    line_counts = Counter(lines)
    if len(line_counts) == len(lines):
        return
    if not has_items and list(line_counts.values()).count(2) < MIN_DUPLICATE_PARAGRAPH_COUNT:
        return

    data_mask = _select_data_lines(layout)
    seen_lines = set()
    for line_index, line in zip(line_indexes.tolist(), lines, strict=True):
        if line_counts[line] == 1:
            continue
        if is_thread and line_counts[line] >= MIN_CONTROL_REPEAT_COUNT and len(line) <= MAX_CONTROL_LENGTH:
            selected_mask[line_index] = False
        elif line in seen_lines and not data_mask[line_index]:
            selected_mask[line_index] = _can_repeat_by_chance(
                line, layout.line_lengths[line_index], is_thread=is_thread
            )
        seen_lines.add(line)


def _find_equal_length_lines(layout: PageLayout, line_mask: BoolArray) -> IntArray:
    """Return the indexes of the lines in `line_mask` that are as long as another. Only these can be duplicates."""
    line_indexes = line_mask.nonzero()[0]
    lengths = np.minimum(layout.line_lengths[line_indexes], MAX_BINNED_LINE_LENGTH)
    has_equal_length: BoolArray = np.bincount(lengths)[lengths] > 1
    return line_indexes[has_equal_length]


def _select_data_lines(layout: PageLayout) -> BoolArray:
    """Return the lines of code and of single-line table cells, in which repetition is normal."""
    cell_blocks = (layout.block_kinds == BlockKind.TABLE_CELL) & (layout.block_ends - layout.block_starts == 1)
    return layout.select_lines_in_blocks((layout.block_kinds == BlockKind.CODE) | cell_blocks)


def _can_repeat_by_chance(line: str, layout_length: int, *, is_thread: bool) -> bool:
    if is_thread:
        return layout_length < MIN_QUOTE_LENGTH
    return layout_length < MAX_NUMERIC_LINE_LENGTH and _DIGIT_PATTERN.search(line) is not None
