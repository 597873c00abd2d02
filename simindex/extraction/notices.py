"""Detection, by their wording, of the cookie notices and footers that no tag or class name identifies."""

import re

import numpy as np

from simindex.extraction.layout import NO_LINE, BlockKind, BoolArray, PageLayout
from simindex.extraction.line_filters import is_legal_notice
from simindex.extraction.main_text import MAX_LEGAL_NOTICE_LINE_COUNT, MIN_PROSE_LENGTH, LineSelection

MAX_SHORT_TEXT_LENGTH = 2000
"""The block of a longer text outscores the blocks that also contain a notice."""
MIN_NOTICE_RATIO = 0.5
"""A block is a notice if at least this fraction of its prose is worded as one."""

_POLICY_TITLE_PATTERN = re.compile(r"cookie|privacy|consent|copyright|contact|隐私|隱私|版权|版權|联系|聯繫", re.I)
_CONTACT_DETAILS_PATTERN = re.compile(
    r"(?:地址|电话|電話|邮编|邮箱|传真|热线|[主承]办(?:单位)?|技术支持|\b(?:tel|phone|fax|e-?mail|address))\s*[:：]"
    r"|registered (?:office|in england)|\bpowered by\b|未经.{0,12}(?:禁止|不得)",
    re.I,
)


def label_notice_blocks(layout: PageLayout, selection: LineSelection, title: str) -> bool:
    """Label as boilerplate the notices before and after a short text, in place. Return whether there were any.

    A page whose `title` announces a policy keeps them, and so does a page that has no other prose.
    """
    selected_mask = selection.selected_mask
    if selection.seed_line == NO_LINE or layout.sum_line_lengths(selected_mask) > MAX_SHORT_TEXT_LENGTH:
        return False
    notice_mask = layout.create_line_mask()
    notice_mask[selected_mask] = list(map(is_legal_notice, layout.get_lines(selected_mask)))
    if not np.count_nonzero(notice_mask) or _POLICY_TITLE_PATTERN.search(title):
        return False

    notice_blocks = _select_notice_blocks(layout, selection, notice_mask)
    text_mask = selected_mask & ~layout.select_lines_in_blocks(notice_blocks)
    text_lines = (text_mask & (layout.non_link_lengths >= MIN_PROSE_LENGTH)).nonzero()[0]
    if not len(text_lines):
        return False
    text_start = int(text_lines[0])
    if selection.title_line != NO_LINE:
        text_start = min(text_start, selection.title_line)
    notice_blocks &= (layout.block_ends <= text_start) | (layout.block_starts > text_lines[-1])
    layout.block_kinds[notice_blocks] = BlockKind.BOILERPLATE
    return bool(notice_blocks.any())


def _select_notice_blocks(layout: PageLayout, selection: LineSelection, notice_mask: BoolArray) -> BoolArray:
    """Return the small blocks without the title whose prose is mostly lines of `notice_mask` and contact details."""
    selected_mask = selection.selected_mask
    contact_mask = layout.create_line_mask()
    contact_mask[selected_mask] = [
        _CONTACT_DETAILS_PATTERN.search(line) is not None for line in layout.get_lines(selected_mask)
    ]
    footer_mask = notice_mask | contact_mask
    prose_mask = selected_mask & (layout.non_link_lengths >= MIN_PROSE_LENGTH)
    footer_lengths = layout.sum_by_block(layout.line_lengths * footer_mask)
    total_lengths = layout.sum_by_block(layout.line_lengths * (footer_mask | prose_mask))
    # A notice in the block of the first paragraph under the title belongs to the text.
    first_text_lines = (prose_mask & ~footer_mask).nonzero()[0]
    first_text_lines = first_text_lines[first_text_lines > selection.title_line]
    text_blocks = layout.select_enclosing_blocks(selection.title_line)
    if len(first_text_lines):
        text_blocks |= layout.select_enclosing_blocks(first_text_lines.item(0))
    notice_blocks: BoolArray = (
        (layout.sum_by_block(notice_mask) > 0)
        & (layout.sum_by_block(selected_mask) <= MAX_LEGAL_NOTICE_LINE_COUNT)
        & (footer_lengths >= MIN_NOTICE_RATIO * total_lengths)
        & (layout.block_kinds < BlockKind.BOILERPLATE)
        & ~text_blocks
    )
    return notice_blocks
