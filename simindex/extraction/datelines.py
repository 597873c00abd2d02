"""Detection of datelines: the visible lines of a page that may state its publication date.

The iterators yield candidates for a date parser. A candidate may contain no date, or be empty.
"""

import re
from collections.abc import Iterator

from simindex.extraction.layout import MIN_PARAGRAPH_LENGTH, NO_LINE, BlockKind, BoolArray, PageLayout

# The search ranges for datelines.
MAX_LINES_ABOVE_TITLE = 4
MAX_LINES_BELOW_TITLE = 10
MAX_LINES_BEFORE_TEXT = 2
MAX_LINES_AFTER_TEXT = 5
LEAD_PARAGRAPH_COUNT = 2

# Limits in characters.
MAX_DATELINE_LENGTH = 120
MAX_LABEL_LENGTH = 15
"""The maximum length of a label such as "Published on"."""
LABELED_DATE_WINDOW_LENGTH = 60
"""The part of a long line that is searched for a label, and that is read from the label on."""
MAX_CLOSING_LINE_LENGTH = 360
"""A shorter line at the end of the text may contain a labeled date."""
MAX_NUMERIC_DATE_LENGTH = len("YYYYMMDD")

MAX_STANDALONE_DATELINE_LENGTH = 40
"""A dateline far from the title and the text has a smaller layout length than this."""

YEAR_PATTERN = re.compile(r"\d(?:(?<=1)9\d\d|(?<=2)0\d\d|[-/.年]\d\d?[-/.月]\d)")
"""A prefilter that every text with a date matches. It starts with a digit, which makes the search fast."""

_PUBLISHED_LABEL_PATTERN = re.compile(
    r"published|posted|[发發][布佈表]|公開日|投稿日|veröffentlicht|erschienen|erstellt|geschrieben|publi[cé]|pubblicato"
    r"|gepubliceerd|opublikowan|опубликован|(?:beitrag|artikel|eintrag) wurde"
)
# The labels of a copyright year, the current date or a modification date.
_OTHER_DATE_LABEL_PATTERN = re.compile(
    r"©|copyright|版权|今天是|今日是|^today|today is|today.s date|updated|modified|edited|answered|更新|修改|农历"
    r"|aktualisier|geändert|änderung|mis à jour|actualizad|atualizad|aggiorna|обновлен"
)
_SENTENCE_PATTERN = re.compile(r"(?:\S+ ){6}.*(?<![ap]\.m)\.$")
_BYLINE_PATTERN = re.compile(r"\d\d:\d\d|^(?:by|von|par|por|author|autor)\b|来源|作者|日期|时间")
# A date at the start of a paragraph: "(18.01.2018) The text" or "Vienna, 3 July 2018 - The text".
_LEADING_DATE_PATTERN = re.compile(
    r"(?:\w+, )?\(?(?P<date>\d\d?\. ?\w+[. ]\d{4}|\d\d? \w+ \d{4}|\w+\.? \d\d?, \d{4})(?:\)|\.| [-–—|/])"
)


def iter_datelines_below_title(layout: PageLayout, title_end: int) -> Iterator[str]:
    """Yield the possible datelines from line `title_end` up to the second paragraph."""
    paragraph_count = 0
    for line in layout.get_lines(slice(title_end, title_end + MAX_LINES_BELOW_TITLE)):
        if _is_possible_dateline(line):
            yield _remove_other_dates(line)
        elif _PUBLISHED_LABEL_PATTERN.match(line[:MAX_LABEL_LENGTH].lower()):
            yield _remove_other_dates(line[:LABELED_DATE_WINDOW_LENGTH])
        elif len(line) > MAX_LABEL_LENGTH:
            paragraph_count += 1
            if paragraph_count > 1:
                break


def iter_datelines_around_text(layout: PageLayout, title_line: int, main_text_mask: BoolArray) -> Iterator[str]:
    """Yield the possible datelines above `title_line`, which may be `NO_LINE`, and at both ends of the main text."""
    paragraph_lines = (main_text_mask & (layout.line_lengths > MIN_PARAGRAPH_LENGTH)).nonzero()[0]
    if not len(paragraph_lines):
        if title_line != NO_LINE:
            yield from _iter_datelines_above(layout, title_line)
        return

    first_paragraph = int(paragraph_lines[0])
    article_start = first_paragraph if title_line == NO_LINE else title_line
    yield from _iter_datelines_above(layout, article_start)
    for line in layout.get_lines(paragraph_lines[:LEAD_PARAGRAPH_COUNT]):
        if date_match := _LEADING_DATE_PATTERN.match(line):
            yield date_match["date"]
    if first_paragraph > article_start:
        start_line = max(first_paragraph - MAX_LINES_BEFORE_TEXT, article_start + 1)
        for line in layout.get_lines(slice(start_line, first_paragraph)):
            if _is_possible_dateline(line):
                yield _remove_other_dates(line)
    yield from _iter_closing_datelines(layout, int(paragraph_lines[-1]))
    yield _find_standalone_dateline(layout, article_start)


def is_update_label(label: str) -> bool:
    """Return whether `label`, the text next to a date, says that it is not the publication date."""
    label = label.lower()
    return _OTHER_DATE_LABEL_PATTERN.search(label) is not None and _PUBLISHED_LABEL_PATTERN.search(label) is None


def _iter_datelines_above(layout: PageLayout, article_start: int) -> Iterator[str]:
    """Yield the possible datelines just above line `article_start`, nearest first."""
    min_line = max(article_start - MAX_LINES_ABOVE_TITLE, 0)
    article_blocks = (
        layout.select_enclosing_blocks(article_start)
        & (layout.block_starts >= min_line)
        & ((layout.block_starts > 0) | (layout.block_kinds == BlockKind.ARTICLE))
    )
    block_start = layout.block_starts[article_blocks].min(initial=article_start)
    for line_index in reversed(range(min_line, article_start)):
        line = layout.get_line(line_index)
        if not (YEAR_PATTERN.search(line) and _is_possible_dateline(line)):
            continue
        # Above the article's block, an unlabeled date may be the current date in the site's header.
        if line_index >= block_start or _PUBLISHED_LABEL_PATTERN.search(line.lower()):
            yield _remove_other_dates(line)


def _iter_closing_datelines(layout: PageLayout, last_paragraph: int) -> Iterator[str]:
    """Yield the bylines and labeled dates in line `last_paragraph` and the next few, up to the comments."""
    comment_blocks = (layout.block_kinds == BlockKind.COMMENTS) & (layout.block_starts > last_paragraph)
    end_line = layout.block_starts[comment_blocks].min(initial=last_paragraph + 1 + MAX_LINES_AFTER_TEXT)
    for line in filter(YEAR_PATTERN.search, layout.get_lines(slice(last_paragraph, end_line))):
        if _is_possible_dateline(line) and _BYLINE_PATTERN.search(line.lower()):
            yield _remove_other_dates(line)
        elif len(line) < MAX_CLOSING_LINE_LENGTH:
            label_match = _PUBLISHED_LABEL_PATTERN.search(line.lower(), endpos=LABELED_DATE_WINDOW_LENGTH)
            if label_match:
                label_start = label_match.start()
                yield _remove_other_dates(line[label_start : label_start + LABELED_DATE_WINDOW_LENGTH])


def _find_standalone_dateline(layout: PageLayout, start_line: int) -> str:
    """Return the only short line from `start_line` on that starts with a label such as "Published".

    Return an empty string if there is none, or if there are several, which then belong to other pages.
    """
    candidate_mask = (
        (layout.line_lengths > MAX_LABEL_LENGTH)
        & (layout.line_lengths < MAX_STANDALONE_DATELINE_LENGTH)
        & (layout.link_lengths == 0)
        & ~layout.select_lines_in_blocks(layout.block_kinds >= BlockKind.SIDEBAR)
    )
    candidate_mask[:start_line] = False
    lowercase_lines = map(str.lower, layout.get_lines(candidate_mask))
    datelines = set(filter(_PUBLISHED_LABEL_PATTERN.match, lowercase_lines))
    return _remove_other_dates(datelines.pop()) if len(datelines) == 1 else ""


def _is_possible_dateline(line: str) -> bool:
    """Return whether `line` is short, and is neither a sentence nor a long number."""
    if len(line) > MAX_DATELINE_LENGTH:
        return False
    # A long number would be parsed as a Unix timestamp.
    if line.isdecimal() and len(line) > MAX_NUMERIC_DATE_LENGTH:
        return False
    is_sentence = line.endswith(("。", "”", ":", "：")) or (line.endswith(".") and _SENTENCE_PATTERN.match(line))
    return not is_sentence


def _remove_other_dates(line: str) -> str:
    """Return `line` in lowercase without its update and copyright dates, or an empty string if it has no date."""
    if not YEAR_PATTERN.search(line):
        return ""
    unlabeled_part, *labeled_parts = _OTHER_DATE_LABEL_PATTERN.split(line.lower())
    parts = [unlabeled_part]
    for part in labeled_parts:
        # The publication date may follow the other date, as in "Updated 2 May 2021, published 1 May 2021".
        if label_match := _PUBLISHED_LABEL_PATTERN.search(part):
            parts.append(part[label_match.start() :])
    return " ".join(parts)
