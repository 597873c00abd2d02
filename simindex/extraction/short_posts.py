"""Detection of the short Chinese and Japanese posts of a thread, which are no longer than the labels around them."""

import re
from collections import Counter

from simindex.extraction.layout import MIN_PARAGRAPH_LENGTH, BlockKind, BoolArray, PageLayout

MIN_POST_LENGTH = 12
"""A shorter line, of up to three Han characters, is a button or a user name as often as a post."""

_CJK_RUN_PATTERN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{2}")
_NUMBER_PATTERN = re.compile(r"\d+")
_TIME_STAMP_PATTERN = re.compile(r"\d:\d\d|\d\s*\w{1,2}前")
# A field such as "积分: 12" or "等级 3", a time stamp, or the number of a post.
_FIELD_PATTERN = re.compile(r"^\w{1,6}\s*[:：]\s*\S{0,12}$|\d\s*$|\d[-/:]\d\d?\b|\d\s*(?:楼|樓|\w{1,2}前)|[|•·]")


def select_short_post_lines(layout: PageLayout, short_mask: BoolArray, title_line: int) -> BoolArray:
    """Return the lines of `short_mask` after `title_line` that are a user's own words.

    The template's labels are linked, have the form of a field, or recur with each post.
    """
    post_mask = layout.create_line_mask()
    if layout.text.isascii():
        return post_mask
    candidate_mask = short_mask & (layout.line_lengths >= MIN_POST_LENGTH) & (layout.link_lengths == 0)
    candidate_mask[: title_line + 1] = False
    lines = layout.get_lines(candidate_mask)
    post_mask[candidate_mask] = [
        is_unique and bool(_CJK_RUN_PATTERN.search(line)) and not _FIELD_PATTERN.search(line)
        for line, is_unique in zip(lines, _find_unique_lines(lines), strict=True)
    ]
    heading_blocks = layout.select_blocks_by_kind(BlockKind.H1, BlockKind.H2, BlockKind.H3, BlockKind.TITLE)
    return post_mask & ~layout.select_lines_in_blocks(heading_blocks)


def drop_post_headers(layout: PageLayout, selected_mask: BoolArray) -> None:
    """Clear from `selected_mask` the lines with a link and a time stamp that recur with other numbers in each post."""
    header_mask = selected_mask & (layout.link_lengths > 0) & (layout.line_lengths < MIN_PARAGRAPH_LENGTH)
    lines = layout.get_lines(header_mask)
    selected_mask[header_mask] = [
        is_unique or not _TIME_STAMP_PATTERN.search(line)
        for line, is_unique in zip(lines, _find_unique_lines(lines), strict=True)
    ]


def _find_unique_lines(lines: list[str]) -> list[bool]:
    """Return whether each of `lines` differs from all the others in more than its numbers."""
    templates = [_NUMBER_PATTERN.sub("", line) for line in lines]
    template_counts = Counter(templates)
    return [template_counts[template] == 1 for template in templates]
