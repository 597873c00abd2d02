"""Refinement of the initial line selection by page type: article, thread, shop, listing or index.

The initial selection suits an article, which is one run of prose. A shop, company or index page has many sections, so
there a doubtful line is kept: lost text costs more than boilerplate, which the index learns to discount.

The `_add_*` and `_drop_*` functions modify `selected_mask` in place.
"""

import re

import numpy as np

from simindex.extraction.duplicate_lines import drop_duplicate_lines
from simindex.extraction.layout import MIN_PARAGRAPH_LENGTH, NO_LINE, BlockKind, BoolArray, PageLayout
from simindex.extraction.line_filters import drop_unrelated_content
from simindex.extraction.list_entries import build_entry_line_mask, find_entry_runs
from simindex.extraction.listings import LONG_LIST_ITEM_COUNT, MIN_ITEM_LINK_LENGTH
from simindex.extraction.main_text import (
    LINK_DENSITY_THRESHOLD,
    MIN_MISLABELED_PROSE_RATIO,
    MIN_PROSE_LENGTH,
    LineSelection,
)
from simindex.extraction.metadata import PageMetadata
from simindex.extraction.short_posts import drop_post_headers

MAX_INTRODUCTION_LENGTH = 1500
"""A longer text is the page's main content, not an introduction to products or links."""
MIN_INDEX_LINK_RATIO = 0.7
"""A page is an index if its link text is more than this many times as long as its introduction."""
MIN_SHOP_TEXT_RATIO = 1.2
"""All text after a shop's title is kept if it is more than this many times as long as the introduction."""
MIN_SHOP_PRICE_COUNT = 8
"""An undated page is a shop if this many of its lines end with a price."""

_CURRENCY_SYMBOLS = "$€£¥￥₹"
_TRAILING_PRICE_PATTERN = re.compile(rf"[{_CURRENCY_SYMBOLS}](?:\s?\d[\d,.]*|(?<=\d\s€)|(?<=\d€)) *$", re.M)


def apply_page_type_rules(
    layout: PageLayout, selection: LineSelection, metadata: PageMetadata, *, has_date: bool
) -> BoolArray:
    """Return the main text mask, refined from the initial `selection`. A page that `has_date` may be an article."""
    is_article = metadata.is_article or (has_date and not (metadata.is_possible_listing or metadata.is_product))
    is_shop = not (is_article or selection.is_thread) and (metadata.is_product or _has_prices(layout))
    is_list = is_shop or metadata.is_possible_listing

    selected_mask = selection.selected_mask.copy()
    if selection.seed_line != NO_LINE:
        if selection.is_thread:
            drop_post_headers(layout, selected_mask)
            if _has_title_above_seed(selection):
                selected_mask[: selection.title_line + 1] = False
        elif is_article:
            _add_linked_data(layout, selected_mask, selection)
        else:
            _add_interior_lines(layout, selected_mask, selection, is_list=is_list)
            _add_other_sections(layout, selected_mask, selection, is_shop=is_shop, is_product=metadata.is_product)
        is_single_text = not (selection.is_thread or is_list)
        drop_unrelated_content(layout, selected_mask, selection.title_line, is_article=is_single_text)
    drop_duplicate_lines(layout, selected_mask, is_thread=selection.is_thread, is_list=is_list)
    return selected_mask


def _has_title_above_seed(selection: LineSelection) -> bool:
    return 0 <= selection.title_line < selection.seed_line


def _has_prices(layout: PageLayout) -> bool:
    """Return whether at least `MIN_SHOP_PRICE_COUNT` lines end with a price."""
    # Counting symbols is much faster than the pattern search, and rules out most pages.
    symbol_count = sum(layout.text.count(symbol) for symbol in _CURRENCY_SYMBOLS if symbol in layout.text)
    if symbol_count < MIN_SHOP_PRICE_COUNT:
        return False
    return len(_TRAILING_PRICE_PATTERN.findall(layout.text)) >= MIN_SHOP_PRICE_COUNT


def _add_linked_data(layout: PageLayout, selected_mask: BoolArray, selection: LineSelection) -> None:
    """Add the linked table cells and long link lists between an article's paragraphs. Short lists are navigation."""
    dropped_mask = _select_interior_lines(layout, selected_mask) & ~(selected_mask | selection.non_content_mask)
    link_mask = dropped_mask & _select_link_lines(layout)
    if not np.count_nonzero(link_mask):
        return
    item_mask = link_mask & layout.select_lines_in_blocks(layout.block_kinds == BlockKind.LIST_ITEM)
    selected_mask |= link_mask & layout.select_lines_in_blocks(layout.block_kinds == BlockKind.TABLE_CELL)
    if np.count_nonzero(item_mask) >= LONG_LIST_ITEM_COUNT:
        item_counts = layout.sum_by_block(item_mask)
        paragraph_counts = layout.sum_by_block(selected_mask & (layout.line_lengths >= MIN_PARAGRAPH_LENGTH))
        long_list_blocks = (item_counts >= LONG_LIST_ITEM_COUNT) & (paragraph_counts == 0)
        selected_mask |= item_mask & layout.select_lines_in_blocks(long_list_blocks)


def _add_interior_lines(
    layout: PageLayout, selected_mask: BoolArray, selection: LineSelection, *, is_list: bool
) -> None:
    """Add the linked headings, items and cells between the paragraphs and, if `is_list`, the prose of teasers there."""
    dropped_mask = _select_interior_lines(layout, selected_mask) & ~selected_mask
    if not np.count_nonzero(dropped_mask):
        return
    data_blocks = layout.select_blocks_by_kind(BlockKind.H2, BlockKind.H3, BlockKind.LIST_ITEM, BlockKind.TABLE_CELL)
    linked_data_mask = _select_link_lines(layout) & layout.select_lines_in_blocks(data_blocks)
    selected_mask |= dropped_mask & linked_data_mask & ~selection.non_content_mask
    if is_list:
        prose_mask = (layout.non_link_lengths >= MIN_PROSE_LENGTH) & _select_unlabeled_lines(layout)
        selected_mask |= dropped_mask & prose_mask & selection.non_content_mask


def _add_other_sections(
    layout: PageLayout, selected_mask: BoolArray, selection: LineSelection, *, is_shop: bool, is_product: bool
) -> None:
    """Add the prose, product text or index links that a page other than an article has outside its best block."""
    has_title = _has_title_above_seed(selection)
    start_line = selection.title_line + 1 if has_title else selection.seed_line
    introduction_length = layout.sum_line_lengths(selected_mask)
    _add_mislabeled_prose(layout, selected_mask, selection.seed_line, start_line, is_shop=is_shop)
    if is_shop and introduction_length <= MAX_INTRODUCTION_LENGTH:
        _add_shop_text(layout, selected_mask, start_line, introduction_length, is_product=is_product)
    elif has_title and not is_shop:
        _add_index_links(layout, selected_mask, selection)
    if is_product:
        _drop_related_products(layout, selected_mask, selection.seed_line)


def _add_mislabeled_prose(
    layout: PageLayout, selected_mask: BoolArray, seed_line: int, start_line: int, *, is_shop: bool
) -> None:
    """Add the dropped prose in the seed line's `<main>` or `<article>` from `start_line` on, if there is much of it.

    Boilerplate labels are ignored. Hidden blocks and comments are excluded, and so are teasers unless `is_shop`.
    """
    prose_mask = (layout.non_link_lengths >= MIN_PROSE_LENGTH) & ~selected_mask
    prose_mask[:start_line] = False
    min_length = MIN_MISLABELED_PROSE_RATIO * layout.sum_line_lengths(selected_mask)
    # The length is checked before each costly exclusion, so that most pages skip it.
    if layout.sum_line_lengths(prose_mask) <= min_length:
        return
    seed_blocks = layout.select_enclosing_blocks(seed_line)
    prose_mask &= layout.select_lines_in_blocks(seed_blocks & (layout.block_kinds == BlockKind.ARTICLE))
    prose_mask &= ~layout.select_lines_in_blocks((layout.block_kinds >= BlockKind.HIDDEN) & ~seed_blocks)
    if not is_shop and layout.sum_line_lengths(prose_mask) > min_length:
        prose_mask &= ~build_entry_line_mask(layout, find_entry_runs(layout))
    if layout.sum_line_lengths(prose_mask) > min_length:
        selected_mask |= prose_mask


def _add_shop_text(
    layout: PageLayout, selected_mask: BoolArray, start_line: int, introduction_length: int, *, is_product: bool
) -> None:
    """Add a shop's text outside boilerplate from `start_line` on, if it is well above `introduction_length`."""
    text_mask = ~_select_link_lines(layout)
    # Long links are the items of a shop's listing, but on a product page they point to other products.
    if not is_product:
        text_mask |= layout.line_lengths >= MIN_ITEM_LINK_LENGTH
    text_mask &= _select_unlabeled_lines(layout)
    text_mask[:start_line] = False
    if layout.sum_line_lengths(text_mask) > MIN_SHOP_TEXT_RATIO * introduction_length:
        selected_mask |= text_mask


def _add_index_links(layout: PageLayout, selected_mask: BoolArray, selection: LineSelection) -> None:
    """Add the links of an index or a table of contents, which share the title's block with little other text."""
    introduction_length = layout.sum_line_lengths(selection.selected_mask)
    if introduction_length > MAX_INTRODUCTION_LENGTH:
        return
    block_end = layout.find_enclosing_block_end(selection.title_line, selection.seed_line)
    link_mask = ~(selection.non_content_mask | selection.selected_mask)
    link_mask[: selection.title_line] = False
    link_mask[block_end:] = False
    is_long_list = np.count_nonzero(link_mask) >= LONG_LIST_ITEM_COUNT
    if is_long_list and layout.link_lengths @ link_mask > MIN_INDEX_LINK_RATIO * introduction_length:
        selected_mask |= link_mask


def _drop_related_products(layout: PageLayout, selected_mask: BoolArray, seed_line: int) -> None:
    """Drop the carousel items on a product page, which are other products, unless they are most of the text."""
    carousel_blocks = (layout.block_kinds == BlockKind.GALLERY) & ~layout.select_enclosing_blocks(seed_line)
    item_mask = layout.select_lines_in_blocks(carousel_blocks)
    item_mask &= layout.select_lines_in_blocks(layout.block_kinds == BlockKind.LIST_ITEM)
    if layout.sum_line_lengths(selected_mask & item_mask) < layout.sum_line_lengths(selected_mask & ~item_mask):
        selected_mask &= ~item_mask


def _select_interior_lines(layout: PageLayout, selected_mask: BoolArray) -> BoolArray:
    """Return the lines from the first paragraph in `selected_mask` up to, but not including, the last."""
    paragraph_lines = (selected_mask & (layout.non_link_lengths >= MIN_PARAGRAPH_LENGTH)).nonzero()[0]
    interior_mask = layout.create_line_mask()
    if len(paragraph_lines):
        interior_mask[paragraph_lines[0] : paragraph_lines[-1]] = True
    return interior_mask


def _select_link_lines(layout: PageLayout) -> BoolArray:
    """Return the lines that are mostly link text."""
    return layout.link_lengths > LINK_DENSITY_THRESHOLD * layout.line_lengths


def _select_unlabeled_lines(layout: PageLayout) -> BoolArray:
    """Return the lines outside every block that is labeled as any kind of boilerplate, as hidden or as comments."""
    return ~layout.select_lines_in_blocks(layout.block_kinds >= BlockKind.WEAK_BOILERPLATE)
