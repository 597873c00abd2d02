"""Detection of the title that a page displays, by the method of Li and Zan.

Short lines are weighted by their similarity to the main text, the HITS algorithm refines the weights, and evidence from
the markup is added. Scoring is skipped when an `<h1>` repeats a title from the page's metadata.
"""

from typing import NamedTuple

import numpy as np

from simindex.extraction.layout import MIN_PARAGRAPH_LENGTH, NO_LINE, BlockKind, BoolArray, PageLayout
from simindex.extraction.metadata import PageMetadata
from simindex.extraction.title_parsing import ParsedTitle, extract_title_terms, normalize_title

MIN_TITLE_LENGTH = 8
"""The minimum length of a candidate that is not a heading."""
MAX_TITLE_LENGTH = 300
"""The maximum length of a candidate: about 100 Han characters or 60 words."""
MAX_SHORT_TITLE_BYTES = 16
"""A candidate with fewer UTF-8 bytes is a word or two, like the name of a section."""
MAX_HEADING_LINE_COUNT = 3
"""A heading with more lines probably lacks its closing tag."""
MAX_DECORATION_LENGTH = 8
"""A line that repeats a metadata title has fewer additional characters than this."""
MAX_BADGE_LENGTH = 4
"""Up to this many characters that a heading has beyond the metadata title are a counter or a label."""

# The search range for candidates, relative to the first paragraph of the main text.
MAX_LINES_BEFORE_TEXT = 10
MAX_HEADING_LINES_BEFORE_TEXT = 30
MAX_LINES_INTO_TEXT = 3
MAX_CANDIDATE_COUNT = 24
"""The limit per block kind, and per metadata title."""

# The sample of the main text that candidates are compared with.
SAMPLE_LINE_COUNT = 6
SAMPLE_LINE_LENGTH = 200
"""In characters."""
HITS_ITERATION_COUNT = 3

# Several copies of the title are ranked by the length of the text that follows each.
FOLLOWING_LINE_COUNT = 10
LINK_TEXT_WEIGHT = 0.25
BOILERPLATE_COPY_FACTOR = 0.05
"""Applied once for each boilerplate block around a copy."""

# The terms of a candidate's score.
CONTENT_SIMILARITY_WEIGHT = 1.0
TITLE_SIMILARITY_WEIGHT = 2.0
PROXIMITY_WEIGHT = 0.5
SCORE_BY_BLOCK_KIND = {BlockKind.H1: 1.8, BlockKind.H2: 0.5, BlockKind.TITLE: 0.6, BlockKind.H3: 0.3}
METADATA_TITLE_SCORE = -0.3
"""The initial score of the main part of a metadata title, which is a candidate too."""
BOILERPLATE_SCORE = -1.0
"""For a candidate in boilerplate or a dialog."""
LINK_SCORE = -0.5
SITE_NAME_SCORE = -2.0
"""For the name of the site, or a single character."""
SHORT_TITLE_SCORE = -0.25
MIN_TITLE_SCORE = 1.0
"""If no candidate reaches this score, the metadata title is used."""

_SENTENCE_PUNCTUATION = ("。", ".", "；", ";", "，", ",", "：", ":")
_PERMALINK_CHARACTERS = "¶§\u200b "


class TitleCandidate(NamedTuple):
    """A possible title and the range of its lines, which is empty if the title occurs only in the metadata."""

    text: str
    start_line: int = 0
    end_line: int = 0

    @property
    def line_index(self) -> int:
        """The index of the title's first line, or `NO_LINE` if the page does not display it."""
        return self.start_line if self.end_line else NO_LINE


def find_title_heading(layout: PageLayout, metadata: PageMetadata) -> TitleCandidate | None:
    """Return the `<h1>` that repeats the main part of a metadata title, or None."""
    candidates = []
    for heading in _extract_headings(layout, layout.block_kinds == BlockKind.H1):
        if heading.end_line - heading.start_line > 1:
            first_line = layout.get_line(heading.start_line)
            if any(first_line == title.main_part for title in metadata.titles):
                # The remaining lines are a subtitle or controls.
                heading = TitleCandidate(first_line, heading.start_line, heading.start_line + 1)
        normalized_text = normalize_title(heading.text)
        if not normalized_text or normalized_text in metadata.site_names:
            continue
        if any(title.matches_line(normalized_text) for title in metadata.titles):
            candidates.append(heading)
    if not candidates:
        return None
    return _clean_title(_select_best_copy(layout, candidates), metadata)


def estimate_title_line(layout: PageLayout, metadata: PageMetadata) -> int:
    """Return the probable index of the title before the main text is known, or `NO_LINE` if there is no evidence."""
    copies = _find_title_copies(layout, metadata)
    headings = _extract_headings(layout, layout.block_kinds == BlockKind.H1)
    unlinked_copies = [copy for copy in copies if not layout.link_lengths[copy.start_line]]
    unlinked_headings = [heading for heading in headings if not layout.link_lengths[heading.start_line]]
    candidates = unlinked_copies + unlinked_headings[:1]
    return _select_best_copy(layout, candidates).start_line if candidates else NO_LINE


def select_title_by_score(layout: PageLayout, metadata: PageMetadata, main_text_mask: BoolArray) -> TitleCandidate:
    """Return the best of the headings, the short lines near the start of the main text, and the metadata titles."""
    text_lines = main_text_mask.nonzero()[0]
    paragraph_lines = text_lines[layout.line_lengths[text_lines] > MIN_PARAGRAPH_LENGTH]
    sample_lines = (paragraph_lines if len(paragraph_lines) else text_lines)[:SAMPLE_LINE_COUNT]
    if len(text_lines):
        scores = _score_markup(layout, first_paragraph=int(sample_lines[0]), text_start=int(text_lines[0]))
    else:
        scores = _score_markup(layout, first_paragraph=0, text_start=0)
    for title in metadata.titles:
        scores[TitleCandidate(title.main_part)] = METADATA_TITLE_SCORE

    sentences = [line[:SAMPLE_LINE_LENGTH] for line in layout.get_lines(sample_lines)]
    authorities = compute_hits_authorities([candidate.text for candidate in scores], sentences)
    for candidate, authority in zip(scores, authorities, strict=True):
        scores[candidate] += _score_text(candidate.text, authority, metadata)

    if scores and max(scores.values()) >= MIN_TITLE_SCORE:
        best_candidate = max(scores, key=lambda candidate: scores[candidate])
        return _clean_title(best_candidate, metadata)
    return TitleCandidate(metadata.titles[0].main_part if metadata.titles else "")


def compute_hits_authorities(candidates: list[str], sentences: list[str]) -> list[float]:
    """Return the HITS authority, from 0 to 1, of each of `candidates`.

    The `sentences` are the hubs. The weight of an edge is the smoothed cosine similarity of the two sets of terms.
    """
    hub_term_sets = list(map(extract_title_terms, sentences))
    candidate_term_sets = list(map(extract_title_terms, candidates))
    edge_weights = np.array(
        [[len(terms & hub_terms) for hub_terms in hub_term_sets] for terms in candidate_term_sets], float
    )
    if not edge_weights.any():
        return [0.0] * len(candidates)
    candidate_sizes = [len(terms) + 1 for terms in candidate_term_sets]
    hub_sizes = [len(terms) + 1 for terms in hub_term_sets]
    edge_weights /= np.sqrt(np.outer(candidate_sizes, hub_sizes))
    authorities = edge_weights.sum(axis=1)
    for _ in range(HITS_ITERATION_COUNT):
        hub_scores = authorities @ edge_weights
        authorities = edge_weights @ hub_scores
    return list((authorities / authorities.max()).tolist())


def _extract_headings(layout: PageLayout, blocks: BoolArray, *, first_line_only: bool = False) -> list[TitleCandidate]:
    """Return a candidate for each of `blocks` that is short enough. An unclosed heading yields its first line."""
    headings = []
    for block_index in blocks.nonzero()[0][:MAX_CANDIDATE_COUNT].tolist():
        start_line = layout.block_starts.item(block_index)
        end_line = layout.block_ends.item(block_index)
        if first_line_only or end_line - start_line > MAX_HEADING_LINE_COUNT:
            end_line = start_line + 1
        if layout.line_ends.item(end_line - 1) - layout.line_starts.item(start_line) <= MAX_TITLE_LENGTH:
            text = " ".join(map(layout.get_line, range(start_line, end_line)))
            text = text.rstrip(_PERMALINK_CHARACTERS).removesuffix(" #")
            headings.append(TitleCandidate(text, start_line, end_line))
    return headings


def _find_title_copies(layout: PageLayout, metadata: PageMetadata) -> list[TitleCandidate]:
    """Return the lines that contain the main part of a metadata title and little else."""
    copies = []
    text = layout.text.replace("\xa0", " ").replace("\u3000", " ")
    for title in metadata.titles:
        max_line_length = len(title.main_part) + MAX_DECORATION_LENGTH
        offset = -1
        for _ in range(MAX_CANDIDATE_COUNT):
            offset = text.find(title.main_part, offset + 1)
            if offset < 0:
                break
            line_index = int(layout.line_ends.searchsorted(offset, "right"))
            if (
                line_index < layout.line_count
                and layout.line_ends[line_index] - layout.line_starts[line_index] < max_line_length
            ):
                copies.append(TitleCandidate(title.main_part, line_index, line_index + 1))
    return copies


def _select_best_copy(layout: PageLayout, copies: list[TitleCandidate]) -> TitleCandidate:
    """Return the one of `copies` that is outside boilerplate and followed by text. Toolbars and dialogs repeat it."""
    if len(copies) == 1:
        return copies[0]
    boilerplate_depths: list[int] = layout.compute_nesting_depths(layout.block_kinds >= BlockKind.BOILERPLATE).tolist()
    weighted_lengths: list[float] = (layout.line_lengths - layout.link_lengths * (1 - LINK_TEXT_WEIGHT)).tolist()

    def score_copy(copy: TitleCandidate) -> float:
        following_length = sum(weighted_lengths[copy.end_line : copy.end_line + FOLLOWING_LINE_COUNT])
        return following_length * BOILERPLATE_COPY_FACTOR ** boilerplate_depths[copy.start_line]

    return max(copies, key=score_copy)


def _score_markup(layout: PageLayout, *, first_paragraph: int, text_start: int) -> dict[TitleCandidate, float]:
    """Return the candidates among the page's lines, scored by their tags and positions.

    `text_start` is the index of the main text's first line, and `first_paragraph` that of its first long line.
    """
    scores = _collect_candidates(layout, first_paragraph, text_start)
    boilerplate_mask = layout.select_lines_in_blocks(layout.block_kinds >= BlockKind.BOILERPLATE)
    for candidate in scores:
        line_index = candidate.start_line
        if line_index <= first_paragraph:
            distance = (first_paragraph - line_index) / MAX_LINES_BEFORE_TEXT
        else:
            distance = (line_index - first_paragraph) / MAX_LINES_INTO_TEXT
        position_score = PROXIMITY_WEIGHT / (1 + distance)
        if layout.link_lengths[line_index] > layout.non_link_lengths[line_index]:
            position_score += LINK_SCORE
        scores[candidate] += position_score
        if boilerplate_mask[line_index] and not boilerplate_mask[first_paragraph]:
            scores[candidate] += BOILERPLATE_SCORE
    return scores


def _collect_candidates(layout: PageLayout, first_paragraph: int, text_start: int) -> dict[TitleCandidate, float]:
    """Return every `<h1>`, and the other headings and short lines near `first_paragraph`, with their tags' scores."""
    scores: dict[TitleCandidate, float] = {}
    min_line = min(first_paragraph - MAX_HEADING_LINES_BEFORE_TEXT, text_start)
    max_line = first_paragraph + MAX_LINES_INTO_TEXT
    nearby_blocks = (layout.block_starts >= min_line) & (layout.block_starts <= max_line)
    for kind, kind_score in SCORE_BY_BLOCK_KIND.items():
        blocks = layout.block_kinds == kind
        if kind != BlockKind.H1:
            blocks &= nearby_blocks
        for heading in _extract_headings(layout, blocks, first_line_only=kind == BlockKind.TITLE):
            scores[heading] = scores.get(heading, 0) + kind_score

    start_line = max(first_paragraph - MAX_LINES_BEFORE_TEXT, 0)
    end_line = min(first_paragraph + 1, layout.line_count)
    for line_index in range(start_line, end_line):
        has_title_length = MIN_TITLE_LENGTH <= layout.line_lengths[line_index] <= MAX_TITLE_LENGTH
        if has_title_length and not layout.link_lengths[line_index]:
            line = layout.get_line(line_index)
            if not line.endswith(_SENTENCE_PUNCTUATION):
                scores.setdefault(TitleCandidate(line, line_index, line_index + 1), 0)
    return scores


def _score_text(text: str, authority: float, metadata: PageMetadata) -> float:
    """Score a candidate's `text` by its HITS `authority` and its similarity to the metadata titles."""
    normalized_text = normalize_title(text)
    title_similarity = max([title.compute_similarity(normalized_text) for title in metadata.titles], default=0)
    score = CONTENT_SIMILARITY_WEIGHT * authority + TITLE_SIMILARITY_WEIGHT * title_similarity
    if normalized_text in metadata.site_names or len(normalized_text) < 2:
        score += SITE_NAME_SCORE
    if len(text.encode(errors="replace")) < MAX_SHORT_TITLE_BYTES:
        score += SHORT_TITLE_SCORE
    return score


def _clean_title(candidate: TitleCandidate, metadata: PageMetadata) -> TitleCandidate:
    """Replace the text of `candidate` with the main part of a metadata title of which it is a decorated form."""
    if any(candidate.text == title.main_part for title in metadata.titles):
        return candidate
    for title in metadata.titles:
        if _is_decorated_title(candidate.text, title, metadata.site_names):
            return candidate._replace(text=title.main_part)
    return candidate


def _is_decorated_title(text: str, title: ParsedTitle, site_names: set[str]) -> bool:
    """Return whether `text` differs from the main part of `title` only by a badge, a site name or typography."""
    normalized_text = normalize_title(text)
    extra_text = normalized_text.replace(title.normalized_main_part, "", 1)
    if not extra_text:
        has_uniform_case = text.isascii() and (text.isupper() or text.islower())
        has_typographic_punctuation = title.main_part.isascii() and not text.isascii()
        return has_uniform_case or has_typographic_punctuation
    has_badge = (
        len(extra_text) <= MAX_BADGE_LENGTH
        and normalized_text not in title.normalized_title
        and not title.main_part.isascii()
    )
    return title.main_part in text and (has_badge or extra_text in site_names or " | " in text)
