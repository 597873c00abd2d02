"""The initial selection of the lines that form a page's main text.

First the seed line is found, the line that most certainly belongs to the text. No block that contains it is dropped,
whatever its label. Then boilerplate, comments and teasers are excluded, and the text is what remains in the
best-scoring block around the seed line. `page_types` refines the result.
"""

from dataclasses import dataclass, replace

import numpy as np

from simindex.extraction.layout import (
    MIN_PARAGRAPH_LENGTH,
    NO_LINE,
    BlockKind,
    BoolArray,
    FloatArray,
    IntArray,
    PageLayout,
)
from simindex.extraction.line_filters import drop_end_sections, drop_labels, drop_trailing_text, is_legal_notice
from simindex.extraction.list_entries import (
    EntryRun,
    build_entry_line_mask,
    find_entry_runs,
    find_trailing_entries_start,
)
from simindex.extraction.listings import MAX_CAPTION_LENGTH, select_listing_lines
from simindex.extraction.metadata import PageMetadata
from simindex.extraction.seed_line import find_seed_line, has_title_terms
from simindex.extraction.short_posts import select_short_post_lines

MIN_PROSE_LENGTH = 40
"""A line with at least this much text outside links is prose."""
LINK_DENSITY_THRESHOLD = 0.7
"""A line that is not prose, and has a larger fraction of its text in links, is a link line."""

# A weak boilerplate block counts as content if its prose exceeds both of these limits.
MAX_WEAK_BOILERPLATE_RATIO = 0.15
"""A fraction of the page's prose."""
MAX_WEAK_BOILERPLATE_LENGTH = 300
"""The length of a long caption."""
MIN_SIDEBAR_PROSE_RATIO = 0.7
"""A sidebar with a larger fraction of prose is a note within the text, as in books and manuals."""

# A block's score is the sum of its lines' scores. A prose line scores its non-link length.
LINK_PENALTY = 0.5
"""Per unit of length of a link line."""
NON_CONTENT_PENALTY = 0.2
"""Per unit of length of boilerplate, comments and teasers."""
SHORT_LINE_WEIGHT = 0.4
"""Per unit of non-link length of a line that is too short to be prose."""
SHORT_LINE_PENALTY = 3
"""Per line that is too short to be prose."""
TRAILING_LINE_WEIGHT = 0.3
"""The factor for positive scores after the start of the comments or teasers."""
MIN_BLOCK_SCORE_RATIO = 0.9
"""An inner block is preferred if it has this fraction of the best block's positive score."""
MIN_CONTENT_BLOCK_SCORE_RATIO = 0.5
"""The same fraction for a block that is named as the body of an article."""

MIN_MISLABELED_PROSE_RATIO = 0.5
"""Dropped prose is restored if its length exceeds this fraction of the selected text."""
MAX_LEGAL_NOTICE_LINE_COUNT = 10
THIN_CONTENT_LENGTH = 200
"""Less text than this is negligible: such a listing keeps its links, and such comments do not make a thread."""


@dataclass(frozen=True, slots=True)
class LineSelection:
    """The lines selected as content, with the intermediate results that the page type rules need."""

    selected_mask: BoolArray
    non_content_mask: BoolArray
    """The lines of boilerplate, comments and teasers."""
    title_line: int = NO_LINE
    seed_line: int = NO_LINE
    """`NO_LINE` if the page is empty or consists of links."""
    is_thread: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class _PageFeatures:
    """The classification of a page's lines and blocks that does not depend on the seed line."""

    prose_mask: BoolArray
    """The lines of prose, which include the short posts of a thread."""
    link_mask: BoolArray
    prose_lengths: IntArray
    """The non-link length of each prose line, and 0 for other lines."""
    entry_runs: list[EntryRun]
    entry_mask: BoolArray
    """The lines of `entry_runs`."""
    block_prose_lengths: IntArray
    """The length of each block's prose outside entries."""
    boilerplate_blocks: BoolArray
    """The blocks that are labeled as boilerplate, comments or hidden."""


def select_content_lines(layout: PageLayout, title_line: int, metadata: PageMetadata) -> LineSelection:
    """Select the lines of the main text. `title_line` is the probable index of the title, or `NO_LINE`."""
    if not layout.line_count:
        return LineSelection(layout.create_line_mask(), layout.create_line_mask())

    features = _compute_features(layout, title_line, is_thread=metadata.is_thread)
    seed_line = find_seed_line(
        layout,
        metadata,
        title_line=title_line,
        prose_lengths=features.prose_lengths,
        boilerplate_blocks=features.boilerplate_blocks,
        entry_mask=features.entry_mask,
    )
    seed_blocks = layout.select_enclosing_blocks(seed_line)
    seed_boilerplate_blocks = seed_blocks & features.boilerplate_blocks
    seed_boilerplate_kinds = layout.block_kinds[seed_boilerplate_blocks].tolist()

    # Comments without an article above them are a discussion thread.
    has_long_comments = not metadata.is_thread and _sum_comment_lengths(layout, features) > THIN_CONTENT_LENGTH
    if BlockKind.COMMENTS in seed_boilerplate_kinds or (has_long_comments and not features.prose_mask[seed_line]):
        return select_content_lines(layout, title_line, replace(metadata, is_thread=True))

    # On a page of links, the only prose may be a footer or a cookie notice.
    if BlockKind.BOILERPLATE in seed_boilerplate_kinds and not has_title_terms(layout, seed_line, metadata):
        link_page_selection = _select_link_page_lines(layout, features, title_line, seed_line, seed_boilerplate_blocks)
        if link_page_selection is not None:
            return link_page_selection

    boilerplate_mask = _select_boilerplate_lines(layout, features, seed_blocks)
    body_lengths = features.prose_lengths * ~(features.entry_mask | boilerplate_mask)
    body_start = title_line if seed_line < title_line else 0
    body_length = int(body_lengths[body_start:].sum())
    if has_long_comments and body_length < MAX_CAPTION_LENGTH:
        return select_content_lines(layout, title_line, replace(metadata, is_thread=True))

    listing_mask = select_listing_lines(
        layout,
        metadata,
        entry_runs=features.entry_runs,
        link_mask=features.link_mask,
        boilerplate_mask=boilerplate_mask,
        body_length=body_length,
        title_line=title_line,
        seed_line=seed_line,
    )
    non_content_mask = boilerplate_mask | (features.entry_mask & ~listing_mask)

    if metadata.is_thread or metadata.is_possible_listing or np.count_nonzero(listing_mask):
        trailing_start = layout.line_count
    else:
        trailing_start = find_trailing_entries_start(
            layout, features.entry_runs, features.block_prose_lengths, seed_line
        )
    line_scores = _score_lines(layout, features, non_content_mask, listing_mask, trailing_start)
    block_start, block_end = _find_best_block(layout, line_scores, seed_blocks)
    selected_mask = ~(non_content_mask | features.link_mask) | listing_mask
    selected_mask[:block_start] = False
    selected_mask[block_end:] = False

    may_be_link_page = metadata.is_possible_listing or not _has_prose(layout, features, selected_mask, seed_line)
    if may_be_link_page and layout.sum_line_lengths(selected_mask) < THIN_CONTENT_LENGTH:
        excluded_blocks = features.boilerplate_blocks & ~seed_blocks
        selected_mask = _select_lines_outside_boilerplate(layout, excluded_blocks, min(title_line, seed_line))
        return LineSelection(selected_mask, non_content_mask)

    drop_trailing_text(layout, selected_mask, features.prose_mask, seed_line, trailing_start)
    _restore_mislabeled_prose(layout, selected_mask, features.prose_mask & ~features.entry_mask)
    if not metadata.is_thread:
        drop_end_sections(layout, selected_mask, seed_line)
    drop_labels(layout, selected_mask, listing_mask | features.prose_mask, seed_line, is_thread=metadata.is_thread)
    return LineSelection(selected_mask, non_content_mask, title_line, seed_line, metadata.is_thread)


def _compute_features(layout: PageLayout, title_line: int, *, is_thread: bool) -> _PageFeatures:
    prose_mask = layout.non_link_lengths >= MIN_PROSE_LENGTH
    if title_line != NO_LINE:
        prose_mask[title_line] = False
    if is_thread:
        prose_mask |= select_short_post_lines(layout, ~prose_mask, title_line)
    prose_lengths = layout.non_link_lengths * prose_mask
    # The posts of a thread are its content, although they have the structure of comments.
    entry_runs = [] if is_thread else [run for run in find_entry_runs(layout) if not run.contains_line(title_line)]
    entry_mask = build_entry_line_mask(layout, entry_runs)
    block_prose_lengths = layout.sum_by_block(prose_lengths * ~entry_mask)
    return _PageFeatures(
        prose_mask=prose_mask,
        link_mask=(layout.link_lengths > layout.line_lengths * LINK_DENSITY_THRESHOLD) & ~prose_mask,
        prose_lengths=prose_lengths,
        entry_runs=entry_runs,
        entry_mask=entry_mask,
        block_prose_lengths=block_prose_lengths,
        boilerplate_blocks=_select_boilerplate_blocks(layout, block_prose_lengths, title_line, is_thread=is_thread),
    )


def _select_boilerplate_blocks(
    layout: PageLayout, block_prose_lengths: IntArray, title_line: int, *, is_thread: bool
) -> BoolArray:
    """Return whether each block's label indicates that it is not content."""
    kinds = layout.block_kinds
    if is_thread:
        # Posts often have a class name such as "author", so a weak label counts only for a block without prose.
        max_weak_length = 0
    else:
        page_prose_length = block_prose_lengths.item(-1)
        max_weak_length = max(int(MAX_WEAK_BOILERPLATE_RATIO * page_prose_length), MAX_WEAK_BOILERPLATE_LENGTH)
    weak_blocks = (kinds == BlockKind.WEAK_BOILERPLATE) & (block_prose_lengths <= max_weak_length)
    boilerplate_blocks: BoolArray = (kinds >= BlockKind.BOILERPLATE) | weak_blocks
    if is_thread:
        boilerplate_blocks &= kinds != BlockKind.COMMENTS
    if title_line != NO_LINE:
        # A block with both the title and prose is a wrapper that is named after something else inside it.
        boilerplate_blocks &= ~layout.select_enclosing_blocks(title_line) | (block_prose_lengths == 0)
    return boilerplate_blocks


def _has_prose(layout: PageLayout, features: _PageFeatures, selected_mask: BoolArray, seed_line: int) -> bool:
    """Return whether `seed_line` is prose. A short post needs others, because a few unique labels look the same."""
    if not features.prose_mask[seed_line]:
        return False
    is_long_line = layout.non_link_lengths[seed_line] >= MIN_PROSE_LENGTH
    return bool(is_long_line or features.prose_lengths @ selected_mask >= MIN_PARAGRAPH_LENGTH)


def _sum_comment_lengths(layout: PageLayout, features: _PageFeatures) -> int:
    return int(features.block_prose_lengths[layout.block_kinds == BlockKind.COMMENTS].sum())


def _select_link_page_lines(
    layout: PageLayout, features: _PageFeatures, title_line: int, seed_line: int, seed_boilerplate_blocks: BoolArray
) -> LineSelection | None:
    """Select all lines outside boilerplate if the seed line is in a real footer or notice, otherwise return None.

    Such a block is above the title or below the page's links. It has less prose than those lines have text, or it
    contains a legal notice.
    """
    selected_mask = _select_lines_outside_boilerplate(layout, features.boilerplate_blocks, title_line)
    end_line = layout.line_count if seed_line < title_line else seed_line
    selected_length = layout.line_lengths[:end_line] @ selected_mask[:end_line]
    innermost_block = int(seed_boilerplate_blocks.argmax())
    if selected_length > features.block_prose_lengths[innermost_block] or (
        selected_length > MIN_PROSE_LENGTH and _is_legal_notice_block(layout, innermost_block)
    ):
        return LineSelection(selected_mask, ~selected_mask)
    return None


def _is_legal_notice_block(layout: PageLayout, block_index: int) -> bool:
    """Return whether the block at `block_index` has only a few lines, one of which is a legal notice."""
    lines = layout.get_lines(slice(layout.block_starts[block_index], layout.block_ends[block_index]))
    return len(lines) <= MAX_LEGAL_NOTICE_LINE_COUNT and any(map(is_legal_notice, lines))


def _select_lines_outside_boilerplate(layout: PageLayout, boilerplate_blocks: BoolArray, start_line: int) -> BoolArray:
    """Return the lines from `start_line` on, which may be `NO_LINE`, outside the strong `boilerplate_blocks`."""
    strong_blocks = boilerplate_blocks & (layout.block_kinds != BlockKind.WEAK_BOILERPLATE)
    selected_mask = ~layout.select_lines_in_blocks(strong_blocks)
    selected_mask[: max(start_line, 0)] = False
    return selected_mask


def _select_boilerplate_lines(layout: PageLayout, features: _PageFeatures, seed_blocks: BoolArray) -> BoolArray:
    """Return the lines of the boilerplate blocks, other than `seed_blocks` and sidebars that are mostly prose."""
    note_blocks = layout.block_kinds == BlockKind.SIDEBAR
    if np.count_nonzero(note_blocks):
        note_blocks &= features.block_prose_lengths > MIN_SIDEBAR_PROSE_RATIO * layout.sum_by_block(layout.line_lengths)
    return layout.select_lines_in_blocks(features.boilerplate_blocks & ~(seed_blocks | note_blocks))


def _score_lines(
    layout: PageLayout,
    features: _PageFeatures,
    non_content_mask: BoolArray,
    listing_mask: BoolArray,
    trailing_start: int,
) -> FloatArray:
    """Return each line's contribution to the score of its blocks, discounted from line `trailing_start` on."""
    scores = layout.non_link_lengths * SHORT_LINE_WEIGHT - SHORT_LINE_PENALTY
    # Each assignment overrides the previous ones.
    np.putmask(scores, features.prose_mask, layout.non_link_lengths)
    np.putmask(scores, features.link_mask, layout.line_lengths * -LINK_PENALTY)
    np.putmask(scores, non_content_mask, layout.line_lengths * -NON_CONTENT_PENALTY)
    np.putmask(scores, listing_mask, layout.line_lengths)
    # Taking the minimum discounts positive scores and leaves penalties unchanged.
    trailing_scores = scores[trailing_start:]
    np.minimum(trailing_scores, trailing_scores * TRAILING_LINE_WEIGHT, out=trailing_scores)
    return scores


def _find_best_block(layout: PageLayout, line_scores: FloatArray, seed_blocks: BoolArray) -> tuple[int, int]:
    """Return the line range of the innermost of `seed_blocks` that has nearly all the text of the best-scoring one."""
    block_indexes = seed_blocks.nonzero()[0]
    starts = layout.block_starts[block_indexes]
    ends = layout.block_ends[block_indexes]
    kinds = layout.block_kinds[block_indexes]

    prefix_sums = np.zeros((2, len(line_scores) + 1))
    prefix_sums[0, 1:] = line_scores
    prefix_sums[1, 1:] = np.maximum(line_scores, 0)
    np.add.accumulate(prefix_sums, axis=1, out=prefix_sums)
    net_scores, positive_scores = prefix_sums[:, ends] - prefix_sums[:, starts]

    min_ratios = np.where(kinds == BlockKind.CONTENT, MIN_CONTENT_BLOCK_SCORE_RATIO, MIN_BLOCK_SCORE_RATIO)
    has_enough_text = positive_scores >= positive_scores[net_scores.argmax()] * min_ratios
    # A single paragraph does not qualify, because one long paragraph may be most of a short article.
    is_container = (kinds != BlockKind.PARAGRAPH) & (ends - starts > 1)
    eligible_indexes = (has_enough_text & is_container).nonzero()[0]
    best_index = eligible_indexes[0] if len(eligible_indexes) else -1  # The last block is the whole page.
    return int(starts[best_index]), int(ends[best_index])


def _restore_mislabeled_prose(layout: PageLayout, selected_mask: BoolArray, prose_mask: BoolArray) -> None:
    """Add to `selected_mask` the prose dropped between its lines, if there is so much that the labels must be wrong."""
    text_start = selected_mask.argmax()
    text_end = len(selected_mask) - selected_mask[::-1].argmax()
    dropped_mask = prose_mask & ~selected_mask
    dropped_mask[:text_start] = False
    dropped_mask[text_end:] = False
    min_length = MIN_MISLABELED_PROSE_RATIO * layout.sum_line_lengths(selected_mask)
    if layout.sum_line_lengths(dropped_mask) <= min_length:
        return
    # Hidden blocks and comments are never restored.
    dropped_mask &= ~layout.select_lines_in_blocks(layout.block_kinds >= BlockKind.HIDDEN)
    if layout.sum_line_lengths(dropped_mask) > min_length:
        selected_mask |= dropped_mask
