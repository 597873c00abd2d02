"""Selection of the teasers and links that are a page's content, as in a listing, a glossary or a list article."""

import numpy as np

from simindex.extraction.layout import BlockKind, BoolArray, PageLayout
from simindex.extraction.list_entries import EntryRun, build_entry_line_mask
from simindex.extraction.metadata import PageMetadata

MAX_CAPTION_LENGTH = 60
"""A page with less prose than this has only a caption for its entries."""
MAX_LIST_INTRODUCTION_LENGTH = 150
"""A page with less prose than this, followed by a long list, is a listing."""
LONG_LIST_ITEM_COUNT = 8
MAX_LIST_GAP_LINES = 20
"""A long list must start within this many lines of its introduction."""
MIN_ITEM_LINK_LENGTH = 25
"""In a listing, a link of at least this length is an item, and a shorter link is a control."""
MAX_GLOSSARY_TERM_LENGTH = 15
"""A shorter link is a term, not the title of another page."""
MAX_GLOSSARY_CANDIDATE_COUNT = 200
"""The maximum number of entry runs that are tested for being a glossary."""


def select_listing_lines(
    layout: PageLayout,
    metadata: PageMetadata,
    *,
    entry_runs: list[EntryRun],
    link_mask: BoolArray,
    boilerplate_mask: BoolArray,
    body_length: int,
    title_line: int,
    seed_line: int,
) -> BoolArray:
    """Return the lines of the entries and links that belong to the main text.

    Args:
        layout: The page's layout.
        metadata: The page's metadata, which tells whether it may be a listing.
        entry_runs: The runs of comments and teasers.
        link_mask: The lines that are mostly link text.
        boilerplate_mask: The lines that must not be selected.
        body_length: The length of the prose outside entries and boilerplate.
        title_line: The index of the title, or `NO_LINE`.
        seed_line: The index of the seed line.
    """
    runs = [run for run in entry_runs if run.contains_line(seed_line) or not boilerplate_mask[run.start_line]]
    content_runs = [run for run in runs if _is_main_list(run, body_length, title_line, seed_line)]
    content_runs += _find_glossary_runs(layout, runs, title_line, seed_line)
    content_runs += _find_section_runs(layout, runs, seed_line)
    listing_mask = build_entry_line_mask(layout, content_runs)

    if metadata.is_possible_listing:
        item_link_mask = link_mask & ~boilerplate_mask & (layout.line_lengths >= MIN_ITEM_LINK_LENGTH)
        item_mask = build_entry_line_mask(layout, runs) | item_link_mask
        start_line = max(min(title_line, seed_line), 0)
        item_mask[:start_line] = False
        if metadata.is_listing or layout.sum_line_lengths(item_mask) > body_length:
            listing_mask |= item_mask
    return listing_mask & ~boilerplate_mask


def _is_main_list(run: EntryRun, body_length: int, title_line: int, seed_line: int) -> bool:
    """Return whether `run` contains the seed line, or is a list of teasers on a page with little other prose."""
    if run.contains_line(seed_line):
        return True
    if run.has_timestamp:
        return False
    if body_length < MAX_CAPTION_LENGTH:
        return True
    return (
        body_length < MAX_LIST_INTRODUCTION_LENGTH
        and run.entry_count > LONG_LIST_ITEM_COUNT
        and title_line < run.start_line < max(seed_line, title_line) + MAX_LIST_GAP_LINES
    )


def _find_glossary_runs(layout: PageLayout, runs: list[EntryRun], title_line: int, seed_line: int) -> list[EntryRun]:
    """Return the `runs` of definitions or table rows in the block that contains both the title and the seed line."""
    if not (runs and 0 <= title_line < seed_line):
        return []
    block_end = layout.find_enclosing_block_end(title_line, seed_line)
    return [
        run
        for run in runs[:MAX_GLOSSARY_CANDIDATE_COUNT]
        if title_line < run.start_line < block_end and not run.has_timestamp and _is_glossary_or_table(layout, run)
    ]


def _is_glossary_or_table(layout: PageLayout, run: EntryRun) -> bool:
    """Return whether the entries of `run` have short links, or are table rows with one line per cell."""
    cell_blocks = (
        (layout.block_kinds == BlockKind.TABLE_CELL)
        & (layout.block_starts >= run.start_line)
        & (layout.block_ends <= run.end_line)
    )
    if np.count_nonzero(cell_blocks) >= run.end_line - run.start_line:
        return True
    link_length = int(layout.link_lengths[run.start_line : run.end_line].sum())
    return link_length < MAX_GLOSSARY_TERM_LENGTH * run.entry_count


def _find_section_runs(layout: PageLayout, runs: list[EntryRun], seed_line: int) -> list[EntryRun]:
    """Return the `runs` that start with a linked heading in the article's body. They are sections of a list article."""
    if not runs:
        return []
    body_blocks = (layout.block_kinds == BlockKind.CONTENT) & layout.select_enclosing_blocks(seed_line)
    if not body_blocks.any():
        return []
    body_end = layout.block_ends[body_blocks][0]
    heading_lines = set(layout.block_starts[layout.select_blocks_by_kind(BlockKind.H2, BlockKind.H3)].tolist())
    return [
        run
        for run in runs
        if seed_line < run.start_line < body_end and run.start_line in heading_lines and not run.has_timestamp
    ]
