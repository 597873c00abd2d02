"""Reader for PDF files, which removes running headers and footers, finds the title and rebuilds the paragraphs."""

import logging
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from simindex.errors import ContentError
from simindex.formats.isolation import run_isolated_reader, spill_to_temporary_file
from simindex.formats.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_BYTES
from simindex.formats.line_wrapping import join_wrapped_lines
from simindex.formats.pdf_layout import (
    SENTENCE_END_PATTERN,
    Line,
    Segment,
    find_watermark_texts,
    merge_segments,
    order_columns,
    remove_line_numbers,
    remove_watermarks,
)
from simindex.formats.streams import ByteChunks
from simindex.models.pages import RawPage
from simindex.urls import redact_url

logger = logging.getLogger(__name__)

MARGIN_HEIGHT_RATIO = 0.13
"""The ratio of the page height, at the top and at the bottom, in which running headers and footers are detected."""
MIN_RUNNING_HEADER_PAGE_COUNT = 3
"""A margin line is a running header if it repeats at one position on this many pages, or on all if there are fewer."""
RUNNING_HEADER_BAND_POINTS = 4
"""The resolution at which the vertical positions of margin lines are compared."""
MIN_TEXT_PAGE_CHARACTER_COUNT = 20
"""A page with an image and fewer characters than this is a scan, with at most a stamp as text."""

MIN_TITLE_FONT_SIZE_RATIO = 1.2
"""The font size of a title must exceed the median font size by this factor."""
SAME_FONT_SIZE_RATIO = 0.9
"""Sizes within this ratio count as equal."""
TITLE_SEARCH_LINE_COUNT = 15
"""The number of leading lines in which the title may start."""
MAX_TITLE_LINE_COUNT = 5

SHORT_LINE_WIDTH_RATIO = 0.6
"""A line narrower than this ratio of a full line ends its paragraph."""
SHORT_SENTENCE_END_WIDTH_RATIO = 0.9
"""The same threshold for a line that ends a sentence."""
PARAGRAPH_SPACING_RATIO = 1.4
"""A vertical gap larger than this multiple of the typical line spacing starts a paragraph."""

_MARGIN_BOILERPLATE_PATTERN = re.compile(
    r"[-–—\s]*(?:page\s*|第\s*)?(?:\d{1,4}|[ivx]{1,5})\s*页?(?:\s*(?:/|of|[,，]?\s*共)\s*\d+\s*页?)?[-–—\s]*"
    r"|(?:https?|file)://.*\d/\d{1,4}|\d+[/.-]\d+[/.-]\d+,? \D{0,2}\d+:\d\d\b.*",
    re.IGNORECASE,
)
"""Margin text that is removed even if it does not repeat: a page number, or the URL or time that a browser prints."""
_DIGITS_AND_SPACES_PATTERN = re.compile(r"[\d\s]+")
_HYPHEN_MARKER = "\ufffe"
"""Replaces a line-final hyphen until it is known whether the hyphen is part of the word."""
_LINE_FINAL_HYPHEN_PATTERN = re.compile(r"(?:\x02|(?<=[^\W\d])[-\u2010\xad])$")
_HYPHENATED_WORD_PATTERN = re.compile(rf"(?<!\w)(?P<prefix>\w*){_HYPHEN_MARKER} ?(?P<suffix>\w*)")
_SPACE_BETWEEN_CJK_PATTERN = re.compile(r"(?<=[\u3001-\u9fff\uff01-\uff5e]) (?=[\u3001-\u9fff\uff01-\uff5e])")
_UNMAPPED_GLYPH_PATTERN = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
"""Control, private-use and replacement characters, which result from a font without a Unicode mapping."""

_KANGXI_RADICALS = range(0x2F00, 0x2FD6)
_LATIN_LIGATURES = range(0xFB00, 0xFB07)
# A font has one glyph for a Han character and for the radical that looks like it, and a PDF may map it to either.
# The strings are Unicode's Equivalent_Unified_Ideograph property for the supplementary radicals, which NFKC keeps.
_GLYPH_TRANSLATION_TABLE = str.maketrans(
    "⺁⺂⺃⺄⺅⺆⺈⺉⺊⺋⺌⺍⺎⺏⺐⺒⺓⺔⺕⺖⺗⺘⺙⺛⺜⺝⺞⺟⺠⺡⺢⺣⺤⺥⺦⺧⺨⺩⺫⺬⺭⺯⺰⺱⺲⺳⺴⺶⺹⺺"
    "⺻⺼⺾⺿⻀⻁⻂⻃⻄⻅⻆⻈⻉⻋⻌⻍⻎⻏⻐⻑⻒⻓⻔⻖⻗⻘⻙⻚⻛⻜⻝⻟⻠⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲"
    "⻳",
    "厂乛乚乙亻冂刀刂卜㔾小小兀尣尢巳幺彑彐忄心扌攵旡日月歺母民氵氺灬爫爫丬牛犭王目示礻糹纟罓罒㓁冗羊耂肀"
    "聿肉艹艹艹虎衤覀西见角讠贝车辶辶辶邑钅長镸长门阝雨青韦页风飞食飠饣马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀"
    "龟",
) | {
    code_point: unicodedata.normalize("NFKC", chr(code_point)) for code_point in (*_KANGXI_RADICALS, *_LATIN_LIGATURES)
}


class _PdfPage(NamedTuple):
    height: float
    has_image: bool
    lines: list[Line]

    def is_in_margin(self, line: Line) -> bool:
        return not MARGIN_HEIGHT_RATIO * self.height < line[0].y_offset < (1 - MARGIN_HEIGHT_RATIO) * self.height

    @property
    def is_scanned(self) -> bool:
        if not self.has_image:
            return False
        body_segments = (segment for line in self.lines if not self.is_in_margin(line) for segment in line)
        return sum(len(segment.text) for segment in body_segments) < MIN_TEXT_PAGE_CHARACTER_COUNT


def read_pdf(chunks: ByteChunks, page: RawPage) -> RawPage:
    """Return `page` with the text of the PDF in `chunks`, and with its title if a larger font identifies one.

    Raises:
        ContentError: If the PDF is corrupt, encrypted or too large, or has no extractable text.
    """
    pdf_pages = _extract_pages(chunks)
    lines = [
        _mark_final_hyphen(merge_segments(line))
        for page_lines in _remove_running_headers(pdf_pages)
        for line in order_columns(page_lines)
    ]
    _require_text(lines, len(pdf_pages), sum(pdf_page.has_image for pdf_page in pdf_pages))
    title_slice = _find_title_lines(lines)
    title = _clean_text(join_wrapped_lines(line.text for line in lines[title_slice]))
    if title_slice.stop < len(lines):
        del lines[title_slice]
    text = _clean_text("\n".join(_build_paragraphs(lines)))
    page = replace(page, content=text, content_kind="text", title=title or None)
    if scanned_page_numbers := [number for number, pdf_page in enumerate(pdf_pages, 1) if pdf_page.is_scanned]:
        return _report_scanned_pages(page, scanned_page_numbers, len(pdf_pages))
    return page


def _extract_pages(chunks: ByteChunks) -> list[_PdfPage]:
    """Run the isolated PDF reader on `chunks`, and return the pages without watermarks and line numbers."""
    with spill_to_temporary_file(chunks, MAX_DOCUMENT_BYTES) as file:
        pdf_pages = [
            _PdfPage(height, has_image, [[Segment(*fields) for fields in line] for line in lines])
            for height, has_image, lines in run_isolated_reader("pdf", file, MAX_RECORD_BYTES)
        ]
    watermark_texts = find_watermark_texts([line for pdf_page in pdf_pages for line in pdf_page.lines])
    return [
        pdf_page._replace(lines=remove_line_numbers(remove_watermarks(pdf_page.lines, watermark_texts)))
        for pdf_page in pdf_pages
    ]


def _mark_final_hyphen(line: Segment) -> Segment:
    return line._replace(text=_LINE_FINAL_HYPHEN_PATTERN.sub(_HYPHEN_MARKER, line.text))


def _require_text(lines: list[Segment], page_count: int, image_page_count: int) -> None:
    """Raise ContentError if the PDF is blank or scanned, or if over a third of its characters are unmapped glyphs."""
    if not lines and not image_page_count:
        reason = "the PDF is blank, or its text is drawn as outlines; in that case, run text recognition (OCR)"
        raise ContentError("scanned", reason)
    character_count = sum(len(line.text) for line in lines)
    is_mostly_images = 2 * image_page_count > page_count
    has_little_text = character_count < MIN_TEXT_PAGE_CHARACTER_COUNT * page_count
    if not lines or (is_mostly_images and has_little_text):
        raise ContentError("scanned", "the PDF contains images and no text; run text recognition (OCR) on it first")
    unmapped_glyph_count = sum(len(_UNMAPPED_GLYPH_PATTERN.findall(line.text)) for line in lines)
    if 3 * unmapped_glyph_count > character_count:
        raise ContentError("scanned", "the PDF's fonts have no Unicode mapping; run text recognition (OCR)")


def _report_scanned_pages(page: RawPage, scanned_page_numbers: list[int], page_count: int) -> RawPage:
    """Log a warning about `scanned_page_numbers`, and return `page` with them in its metadata."""
    page_ranges = _format_ranges(scanned_page_numbers)
    logger.warning(
        "%s: %d of %d pages contain only images (%.80s); run text recognition (OCR) to extract their text",
        redact_url(page.url),
        len(scanned_page_numbers),
        page_count,
        page_ranges,
    )
    return replace(page, metadata={**page.metadata, "scanned_pages": page_ranges})


def _format_ranges(numbers: list[int]) -> str:
    """Format ascending `numbers` as ranges, such as "2, 5-7"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _remove_running_headers(pdf_pages: list[_PdfPage]) -> list[list[Line]]:
    """Return the lines of each of `pdf_pages`, without running headers, running footers and page numbers."""
    repeat_counts = Counter(
        _build_running_header_key(merge_segments(line))
        for pdf_page in pdf_pages
        for line in filter(pdf_page.is_in_margin, pdf_page.lines)
    )
    min_repeat_count = max(2, min(MIN_RUNNING_HEADER_PAGE_COUNT, len(pdf_pages)))
    line_counts_by_band: Counter[tuple[int, int]] = Counter()
    repeat_counts_by_band: Counter[tuple[int, int]] = Counter()
    for (_, band), repeat_count in repeat_counts.items():
        line_counts_by_band[band] += repeat_count
        if repeat_count >= min_repeat_count:
            repeat_counts_by_band[band] += repeat_count
    # The first or last line of the body may also lie in the margin, but it seldom repeats.
    header_bands = {band for band, count in repeat_counts_by_band.items() if 3 * count >= line_counts_by_band[band]}

    def is_running_header(line: Segment) -> bool:
        _, band = key = _build_running_header_key(line)
        if repeat_counts[key] >= min_repeat_count:
            return True
        # The header of a short chapter repeats too rarely, and is identified by its position and its page number.
        if band in header_bands and (line.text[0].isdigit() or line.text[-1].isdigit()):
            return True
        return _MARGIN_BOILERPLATE_PATTERN.fullmatch(line.text) is not None

    return [
        [line for line in page.lines if not (page.is_in_margin(line) and is_running_header(merge_segments(line)))]
        for page in pdf_pages
    ]


def _build_running_header_key(line: Segment) -> tuple[str, tuple[int, int]]:
    """Return what a running header keeps on every page: its text without digits, and its position and font size."""
    band = (round(line.y_offset / RUNNING_HEADER_BAND_POINTS), round(line.font_size))
    return _DIGITS_AND_SPACES_PATTERN.sub("", line.text), band


def _find_title_lines(lines: list[Segment]) -> slice:
    """Return the slice of `lines` that is the title: the first run in the largest font. It is empty if none is."""
    font_sizes = [line.font_size for line in lines[:TITLE_SEARCH_LINE_COUNT]]
    max_font_size = max(font_sizes)
    min_title_font_size = SAME_FONT_SIZE_RATIO * max_font_size
    # The equality guarantees a match even if a malformed PDF has negative sizes.
    start = next(index for index, size in enumerate(font_sizes) if size >= min_title_font_size or size == max_font_size)
    stop = start
    while stop < len(lines) and lines[stop].font_size >= min_title_font_size:
        stop += 1
    is_larger_than_body = max_font_size > MIN_TITLE_FONT_SIZE_RATIO * median(line.font_size for line in lines)
    is_drop_cap = len(lines[start].text) <= 1
    if is_larger_than_body and stop - start <= MAX_TITLE_LINE_COUNT and not is_drop_cap:
        return slice(start, stop)
    return slice(0, 0)


def _build_paragraphs(lines: list[Segment]) -> list[str]:
    """Join `lines` into paragraphs, which end at a short line or a large vertical gap."""
    # A full line has the 75th percentile of the widths, and the typical spacing is the 33rd percentile of the gaps.
    full_width = sorted(line.width for line in lines)[len(lines) * 3 // 4]
    gaps = (previous_line.y_offset - line.y_offset for previous_line, line in pairwise(lines))
    downward_gaps = sorted(gap for gap in gaps if gap > 0)
    line_spacing = downward_gaps[len(downward_gaps) // 3] if downward_gaps else 0

    paragraphs = [[lines[0].text]]
    for previous_line, line in pairwise(lines):
        ends_sentence = SENTENCE_END_PATTERN.search(previous_line.text)
        width_ratio = SHORT_SENTENCE_END_WIDTH_RATIO if ends_sentence else SHORT_LINE_WIDTH_RATIO
        is_short = previous_line.width < full_width * width_ratio
        has_large_gap = previous_line.y_offset - line.y_offset > PARAGRAPH_SPACING_RATIO * line_spacing
        if (is_short or has_large_gap) and not previous_line.text.endswith(_HYPHEN_MARKER):
            paragraphs.append([])
        paragraphs[-1].append(line.text)
    return [join_wrapped_lines(paragraph) for paragraph in paragraphs]


def _clean_text(text: str) -> str:
    """Return `text` dehyphenated, and without unmapped glyphs or spaces between CJK characters."""
    text = _SPACE_BETWEEN_CJK_PATTERN.sub("", _join_hyphenated_words(text.translate(_GLYPH_TRANSLATION_TABLE)))
    return _UNMAPPED_GLYPH_PATTERN.sub("", text)


def _join_hyphenated_words(text: str) -> str:
    """Rejoin the words split at a line end. The hyphen is kept only if the rest of `text` suggests a compound."""
    unhyphenated_text = _HYPHENATED_WORD_PATTERN.sub(" ", text).lower()
    vocabulary = {*re.findall(r"\w+", unhyphenated_text), *re.findall(r"\b\w+-\w+", unhyphenated_text)}

    def join_word(match: re.Match[str]) -> str:
        prefix = match["prefix"].lower()
        suffix = match["suffix"].lower()
        is_known_word = prefix + suffix in vocabulary
        is_known_compound = f"{prefix}-{suffix}" in vocabulary or {prefix, suffix} <= vocabulary
        is_lowercase_at_break = (prefix[-1:] + match["suffix"][:1]).islower()
        is_compound = not is_known_word and (is_known_compound or not is_lowercase_at_break)
        separator = "-" if is_compound else ""
        return match["prefix"] + separator + match["suffix"]

    return _HYPHENATED_WORD_PATTERN.sub(join_word, text)
