"""Detection of comments and teasers by their structure: consecutive similar blocks that each start with a link.

A teaser is a link to another page with a short description. Comments and teasers are both called entries.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from simindex.extraction.layout import BlockKind, BoolArray, IntArray, PageLayout

MAX_ENTRY_HEADER_LENGTH = 60
"""The header line of an entry has less text than this outside links: an author and a time, or nothing."""
MIN_TIMESTAMP_LENGTH = 3
"""A header with less text outside links cannot contain a timestamp."""
MAX_LABEL_LENGTH = 40
"""A shorter line, such as a category or a date, may precede the header."""
MAX_TEASER_LENGTH = 500
"""A linked heading above more text than this is a section of the article."""
MAX_ENTRY_LINE_COUNT = 30
"""An entry has fewer lines than this."""

_TIMESTAMP_PATTERN = re.compile(
    r"(?<![\d$.])\d{1,4}[-/:年月]\d|\d\s*(?:\w+ ago|[分小天周个年]\w?前)|[昨今前]天|yesterday"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d",
    re.I,
)


@dataclass(slots=True)
class EntryRun:
    """The line range of a sequence of adjacent entries."""

    start_line: int
    end_line: int
    entry_count: int
    last_entry_line_count: int
    has_timestamp: bool
    """Whether the first entry starts with an author and a time, as a comment does."""

    def contains_line(self, line_index: int) -> bool:
        return self.start_line <= line_index < self.end_line


def find_entry_runs(layout: PageLayout) -> list[EntryRun]:
    """Return the runs of two or more similar entries, and the single list items that start like a comment."""
    runs = []
    runs_by_end_and_kind: dict[tuple[int, int], EntryRun] = {}
    for start_line, end_line, kind, body_length, may_have_timestamp, is_mostly_text in _iter_candidate_blocks(layout):
        run = runs_by_end_and_kind.get((start_line, kind))
        follows_comment = run is not None and run.has_timestamp
        has_timestamp = may_have_timestamp and (
            follows_comment or _TIMESTAMP_PATTERN.search(layout.get_line(start_line)) is not None
        )
        # Without a timestamp, a line that merely starts with a link may be a definition or a signature in a manual.
        if not has_timestamp and (body_length > MAX_TEASER_LENGTH or is_mostly_text):
            continue

        line_count = end_line - start_line
        # Comments may have any length, whereas adjacent teasers differ by about a quarter at most.
        tolerance = 1 + line_count // 4
        if (
            run is not None
            and run.end_line == start_line
            and (has_timestamp or abs(run.last_entry_line_count - line_count) <= tolerance)
        ):
            run.end_line = end_line
            run.entry_count += 1
            run.last_entry_line_count = line_count
            if run.entry_count == 2:
                runs.append(run)
        else:
            run = EntryRun(
                start_line, end_line, entry_count=1, last_entry_line_count=line_count, has_timestamp=has_timestamp
            )
            if has_timestamp and kind == BlockKind.LIST_ITEM:
                runs.append(run)

        # Among nested blocks that end on the same line, a run of several entries takes precedence over its wrapper.
        inner_run = runs_by_end_and_kind.get((end_line, kind))
        if run.entry_count > 1 or inner_run is None or inner_run.entry_count == 1:
            runs_by_end_and_kind[end_line, kind] = run
    return runs


def build_entry_line_mask(layout: PageLayout, runs: list[EntryRun]) -> BoolArray:
    """Return whether each line is in one of `runs`."""
    entry_mask = layout.create_line_mask()
    for run in runs:
        entry_mask[run.start_line : run.end_line] = True
    return entry_mask


def find_trailing_entries_start(
    layout: PageLayout, runs: list[EntryRun], block_prose_lengths: IntArray, seed_line: int
) -> int:
    """Return the first line of the comments or teasers after `seed_line`, or the line count if there are none."""
    start_lines = [run.start_line for run in runs if run.start_line > seed_line and run.entry_count > 1]
    comment_blocks = (layout.block_kinds == BlockKind.COMMENTS) & (block_prose_lengths > 0)
    start_lines += layout.block_starts[comment_blocks & (layout.block_starts > seed_line)].tolist()
    return min(start_lines, default=layout.line_count)


def _iter_candidate_blocks(layout: PageLayout) -> Iterator[tuple[int, int, int, int, bool, bool]]:
    """Iterate over the blocks of a few lines that start with a linked header and have text below it.

    Each item is the block's start line, end line, kind and body length, whether its first line could be an author with
    a timestamp, and whether that line is a header that is mostly not link text.
    """
    non_link_lengths = layout.non_link_lengths
    linked_mask = layout.leading_link_mask | (layout.link_lengths > 2 * non_link_lengths)
    header_mask = linked_mask & (non_link_lengths < MAX_ENTRY_HEADER_LENGTH)
    entry_start_mask = header_mask.copy()
    entry_start_mask[:-1] |= header_mask[1:] & (layout.line_lengths[:-1] < MAX_LABEL_LENGTH)

    line_counts = layout.block_ends - layout.block_starts
    body_lengths = layout.sum_by_block(non_link_lengths * ~header_mask)
    has_entry_size = (line_counts > 1) & (line_counts < MAX_ENTRY_LINE_COUNT) & (body_lengths > 0)
    block_indexes = (entry_start_mask[layout.block_starts] & has_entry_size).nonzero()[0]

    byline_mask = (
        header_mask & (non_link_lengths >= MIN_TIMESTAMP_LENGTH) & (layout.line_lengths < MAX_ENTRY_HEADER_LENGTH)
    )
    mostly_text_mask = header_mask & (layout.link_lengths < non_link_lengths)
    start_lines = layout.block_starts[block_indexes]
    return zip(
        start_lines.tolist(),
        layout.block_ends[block_indexes].tolist(),
        layout.block_kinds[block_indexes].tolist(),
        body_lengths[block_indexes].tolist(),
        byline_mask[start_lines].tolist(),
        mostly_text_mask[start_lines].tolist(),
        strict=True,
    )
