"""Selection of the seed line: the line of a page that most certainly belongs to its main text."""

import numpy as np

from simindex.extraction.layout import (
    NO_LINE,
    BlockKind,
    BoolArray,
    FloatArray,
    IntArray,
    PageLayout,
    compute_prefix_sums,
)
from simindex.extraction.metadata import PageMetadata
from simindex.extraction.title_parsing import normalize_title

# A line's base score is its prose length. These two small terms rank the lines of a page that has no prose.
LINE_LENGTH_WEIGHT = 0.11
LINK_LENGTH_PENALTY = 0.1
MAX_BASE_SCORE = 400

# Each factor multiplies a line's score.
BOILERPLATE_BLOCK_FACTOR = 0.2
"""Applied once for each enclosing block that is labeled as boilerplate, comments or hidden."""
MAX_BOILERPLATE_DEPTH = 7
LIST_ENTRY_FACTOR = 0.1
"""Applied in a comment or a teaser."""
CONTENT_BLOCK_FACTOR = 2.5
"""Applied in a block that is named as the body of an article."""
ARTICLE_BLOCK_FACTOR = 1.5
"""Applied in `<main>` or `<article>`."""
ABOVE_TITLE_FACTOR = 0.3
HALF_SCORE_DISTANCE = 500
"""The length of text between a line and the title that halves the line's score. Prose counts half."""
NEIGHBOR_LINE_COUNT = 2
"""The number of lines on each side whose scores contribute to a line's score."""

NEAR_TITLE_LINE_COUNT = 8
"""The best line is accepted within this many lines below the title. Elsewhere, lines are reranked by title terms."""
MAX_RERANKED_LINE_COUNT = 12
TITLE_COVERAGE_FACTOR = 50.0
"""The reranking factor for a line that contains every term of the title."""
MIN_TITLE_COVERAGE = 0.5
"""The fraction of the title's terms that relates a line to the title."""

_FACTOR_BY_BOILERPLATE_DEPTH = BOILERPLATE_BLOCK_FACTOR ** np.arange(MAX_BOILERPLATE_DEPTH + 1)
_NEIGHBOR_WINDOW = np.ones(2 * NEIGHBOR_LINE_COUNT + 1)


def find_seed_line(
    layout: PageLayout,
    metadata: PageMetadata,
    *,
    title_line: int,
    prose_lengths: IntArray,
    boilerplate_blocks: BoolArray,
    entry_mask: BoolArray,
) -> int:
    """Return the index of the best line: long, among long lines, outside boilerplate and soon after the title.

    Args:
        layout: The layout of a page with at least one line.
        metadata: The page's metadata, which provides its titles.
        title_line: The index of the title, or `NO_LINE`.
        prose_lengths: The non-link length of each prose line, and 0 for other lines.
        boilerplate_blocks: The blocks that are labeled as boilerplate, comments or hidden.
        entry_mask: The lines of comments and teasers.
    """
    scores = _score_lines(layout, title_line, prose_lengths, boilerplate_blocks, entry_mask)
    best_line = int(scores.argmax())
    is_near_title = title_line != NO_LINE and 0 < best_line - title_line <= NEAR_TITLE_LINE_COUNT
    if is_near_title or not metadata.titles:
        return best_line

    title = metadata.titles[0]
    # A line that is no longer than the title can only repeat it.
    eligible_mask = (prose_lengths > len(title.main_part.encode(errors="replace"))) & ~entry_mask
    top_lines = (-scores).argsort(kind="stable")[:MAX_RERANKED_LINE_COUNT]
    candidate_lines = top_lines[eligible_mask[top_lines]]
    if len(candidate_lines) < 2 or candidate_lines[0] != best_line:
        return best_line
    coverages = np.array(title.compute_term_coverage(layout.get_lines(candidate_lines)))
    reranked_scores = scores[candidate_lines] * TITLE_COVERAGE_FACTOR ** (coverages * coverages)
    return int(candidate_lines[reranked_scores.argmax()])


def has_title_terms(layout: PageLayout, line_index: int, metadata: PageMetadata) -> bool:
    """Return whether the line at `line_index` contains most terms of a title, without being just a part of it."""
    line = layout.get_line(line_index)
    return any(
        title.compute_term_coverage([line])[0] >= MIN_TITLE_COVERAGE
        and normalize_title(line) not in title.normalized_title
        for title in metadata.titles
    )


def _score_lines(
    layout: PageLayout, title_line: int, prose_lengths: IntArray, boilerplate_blocks: BoolArray, entry_mask: BoolArray
) -> FloatArray:
    """Return each line's score as a candidate for the seed line."""
    base_scores = prose_lengths + layout.line_lengths * LINE_LENGTH_WEIGHT - layout.link_lengths * LINK_LENGTH_PENALTY
    scores: FloatArray = np.minimum(base_scores, MAX_BASE_SCORE)
    scores *= _FACTOR_BY_BOILERPLATE_DEPTH.take(layout.compute_nesting_depths(boilerplate_blocks), mode="clip")
    scores[entry_mask] *= LIST_ENTRY_FACTOR
    scores[layout.select_lines_in_blocks(layout.block_kinds == BlockKind.CONTENT)] *= CONTENT_BLOCK_FACTOR
    scores[layout.select_lines_in_blocks(layout.block_kinds == BlockKind.ARTICLE)] *= ARTICLE_BLOCK_FACTOR
    if title_line != NO_LINE:
        scores[title_line] = 0
        scores[:title_line] *= ABOVE_TITLE_FACTOR
        positions = compute_prefix_sums(layout.line_lengths - prose_lengths // 2)[:-1]
        scores /= np.abs(positions - positions[title_line]) + HALF_SCORE_DISTANCE
    # Multiply by the moving sum, which favors a line among other high-scoring lines.
    scores *= np.correlate(scores, _NEIGHBOR_WINDOW, "full")[NEIGHBOR_LINE_COUNT:-NEIGHBOR_LINE_COUNT]
    return scores
