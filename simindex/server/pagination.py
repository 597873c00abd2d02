"""Pagination of the lists in the views."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

ADJACENT_PAGE_COUNT = 2
"""Pages on each side of the current one that a pager links to."""


@dataclass(frozen=True, slots=True)
class ResultPage[T]:
    """One page of a paginated list."""

    items: Sequence[T]
    number: int
    """Counted from 1."""
    page_count: int
    total_item_count: int

    @property
    def linked_page_numbers(self) -> list[int]:
        """The pages that a pager links to: the first, the last, and those adjacent to this one."""
        first_adjacent = max(1, self.number - ADJACENT_PAGE_COUNT)
        last_adjacent = min(self.page_count, self.number + ADJACENT_PAGE_COUNT)
        return sorted({1, *range(first_adjacent, last_adjacent + 1), self.page_count})


def paginate_items[T](items: Sequence[T], page_number: int | None, page_size: int) -> ResultPage[T]:
    """Return page `page_number` of `items`, counted from 1 and clamped to the valid range. None returns all items."""
    if page_number is None:
        return ResultPage(items, number=1, page_count=1, total_item_count=len(items))
    page_count = max(1, math.ceil(len(items) / page_size))
    page_number = min(max(1, page_number), page_count)
    start = (page_number - 1) * page_size
    return ResultPage(items[start : start + page_size], page_number, page_count, total_item_count=len(items))
