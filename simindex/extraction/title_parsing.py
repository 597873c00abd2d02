"""Parsing of a `<title>` or `og:title` into its main part, without the names of the site and the section."""

import re
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

MIN_MAIN_PART_LENGTH_RATIO = 2.5
"""A Chinese title may start with its section, so a later part is the main one if it is this many times as long."""
FIRST_PART_SIMILARITY = 0.9
"""The minimum similarity of a line that equals the title's first part."""
PARTIAL_OVERLAP_FACTOR = 0.6
"""Applied to the similarity of a substring of the title that neither contains the main part nor is contained in it."""
MIN_TERM_LENGTH = 4
"""Words with fewer characters are not terms."""

_UNAMBIGUOUS_SEPARATOR_PATTERN = re.compile(r" [-–—·•»>:/~_@]+ |\||--+")
# A hyphen or underscore without spaces is a separator only next to a CJK character. Elsewhere it is part of a word.
_SEPARATOR_PATTERN = re.compile(
    _UNAMBIGUOUS_SEPARATOR_PATTERN.pattern + r"|[-_](?:(?<=[^\x00-\u2e7f].)|(?=_*[^\x00-\u2e7f]))"
)
_CJK_PATTERN = re.compile(r"[\u3040-\u9fff]+")
_NON_ALPHANUMERIC_PATTERN = re.compile(r"[\W_]+")


@dataclass(frozen=True, slots=True)
class ParsedTitle:
    """A title's main part, and the `normalize_title` forms of the whole title, the main part and the first part."""

    main_part: str
    normalized_title: str
    normalized_main_part: str
    normalized_first_part: str

    def matches_line(self, normalized_line: str) -> bool:
        """Return whether `normalized_line` contains the main part and is a substring of the title."""
        return self.normalized_main_part in normalized_line and normalized_line in self.normalized_title

    def compute_term_coverage(self, lines: list[str]) -> list[float]:
        """Return, for each of `lines`, the smoothed fraction of the main part's terms that it contains."""
        terms = extract_title_terms(self.main_part)
        return [sum(term in line for term in terms) / (len(terms) + 1) for line in map(str.lower, lines)]

    def compute_similarity(self, normalized_line: str) -> float:
        """Return the similarity of `normalized_line` to the title, from 0 to 1. It is 0 unless it is a substring."""
        main_part = self.normalized_main_part
        if not (normalized_line and main_part and normalized_line in self.normalized_title):
            return 0
        similarity = min(len(normalized_line) / len(main_part), 1)
        if normalized_line not in main_part and main_part not in normalized_line:
            similarity *= PARTIAL_OVERLAP_FACTOR
        if normalized_line == self.normalized_first_part:
            return max(similarity, FIRST_PART_SIMILARITY)
        return similarity


class _TitlePart(NamedTuple):
    text: str
    normalized_text: str


def parse_title(title: str, site_names: set[str]) -> ParsedTitle:
    """Split `title` at its separators and select the main part, ignoring parts in the normalized `site_names`."""
    all_parts = [_TitlePart(text.strip(), normalize_title(text)) for text in _SEPARATOR_PATTERN.split(title)]
    normalized_title = "".join([part.normalized_text for part in all_parts])
    parts = [part for part in all_parts if part.normalized_text and part.normalized_text not in site_names]
    if not parts:
        parts = [_TitlePart(title, normalized_title)]
    first_part = parts[0]
    longest_part = max(parts, key=lambda part: len(part.text))

    # In a title with unambiguous separators, a hyphen or an underscore may belong to the first part.
    leading_text = _UNAMBIGUOUS_SEPARATOR_PATTERN.split(title, maxsplit=1)[0]
    if longest_part.text in leading_text or not leading_text.startswith(first_part.text):
        leading_text = first_part.text
    has_much_longer_part = len(longest_part.text) > MIN_MAIN_PART_LENGTH_RATIO * len(leading_text)
    starts_with_section = has_much_longer_part and not first_part.text.isascii()
    main_part = longest_part if starts_with_section else first_part
    return ParsedTitle(main_part.text, normalized_title, main_part.normalized_text, first_part.normalized_text)


def normalize_title(text: str) -> str:
    """Case-fold `text` and remove whitespace and punctuation, in which a title and its heading often differ."""
    text = text.replace(" ", "")
    if not text.isalnum():
        text = _NON_ALPHANUMERIC_PATTERN.sub("", text)
    return text.casefold()


def extract_title_terms(text: str) -> set[str]:
    """Return the bigrams of the Han characters and kana in `text`, and its longer words in lowercase."""
    text = text.lower()
    words = {word.strip(".,:;!?") for word in text.split() if len(word) >= MIN_TERM_LENGTH}
    cjk_text = "" if text.isascii() else "".join(_CJK_PATTERN.findall(text))
    bigrams = map(add, cjk_text, cjk_text[1:], strict=False)
    return words.union(bigrams)
