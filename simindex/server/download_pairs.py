"""The side-by-side comparisons in a downloaded result, which cannot link to the compare view."""

from collections.abc import Sequence
from contextlib import suppress

from simindex.errors import PageError
from simindex.index import Index
from simindex.models.matches import Hit
from simindex.models.pages import AnyPage
from simindex.reports.comparison import MAX_REPORT_TEXT_LENGTH, ComparedPair
from simindex.reports.problems import DisplayProblem

type PairsByPosition = dict[int, ComparedPair]
"""The comparisons of one page, by the 0-based position of the hit."""


def load_download_pairs(
    index: Index, pages: Sequence[AnyPage | DisplayProblem], hit_lists: Sequence[Sequence[Hit]]
) -> list[PairsByPosition]:
    """Pair each of `pages` with its hits in `hit_lists`, which must have passages.

    The texts are limited to MAX_REPORT_TEXT_LENGTH in total, so the first hit of every page precedes any second one.
    """
    pair_maps: list[PairsByPosition] = [{} for _ in pages]
    remaining_length = MAX_REPORT_TEXT_LENGTH
    positions = sorted(
        (hit_index, page_index) for page_index, hits in enumerate(hit_lists) for hit_index in range(len(hits))
    )
    for hit_index, page_index in positions:
        page, hit = pages[page_index], hit_lists[page_index][hit_index]
        # A concurrent writer may have removed the hit since the query.
        with suppress(PageError):
            other_page = pages[hit.query_number - 1] if hit.query_number else index.show(hit.url)
            if isinstance(page, AnyPage) and isinstance(other_page, AnyPage):
                pair_length = len(page.text) + len(other_page.text)
                if pair_length <= remaining_length:
                    pair_maps[page_index][hit_index] = ComparedPair(page, other_page, hit)
                    remaining_length -= pair_length
    return pair_maps
