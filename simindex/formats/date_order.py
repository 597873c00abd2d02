"""Resolution of dates such as 05/04/2024, by the day and month order of the other dates in the same source."""

import logging
import pickle
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import Literal

from simindex.dates import to_iso_date
from simindex.formats.limits import MB
from simindex.models.pages import RawPage
from simindex.models.sources import READ_ERRORS, ReadFailure

logger = logging.getLogger(__name__)

UNPARSED_DATE_KEY = "date_as_given"
"""The metadata key of a record's date that could not be parsed."""

_LOOKAHEAD_RECORD_COUNT = 100_000
"""The number of records, from one with an ambiguous date, that are read before that date is resolved."""
_MAX_IN_MEMORY_BUFFER_BYTES = 16 * MB
_MONTH_COUNT = 12
_NUMERIC_DATE_PATTERN = re.compile(
    r"(?<![\d./-])(?P<first>\d\d?) ?[-/] ?(?P<second>\d\d?) ?[-/] ?(?P<year>\d{4})(?!\d)"
)

type _DateOrder = Literal["day first", "month first"]
type _Item = RawPage | ReadFailure

_ISO_TEMPLATES_BY_ORDER: dict[_DateOrder, str] = {
    "day first": r"\g<year>-\g<second>-\g<first>",
    "month first": r"\g<year>-\g<first>-\g<second>",
}


class DateOrderResolver:
    """Infers whether the day or the month comes first in the source `source_name`, and applies that to its pages."""

    def __init__(self, source_name: str) -> None:
        self._source_name = source_name
        self._observed_orders: set[_DateOrder] = set()
        self._unparsed_row_numbers: set[int] = set()
        self._undated_record_count = 0
        self._first_unparsed_date = ""

    def observe_date(self, raw_date: object, row_number: int, *, is_parsed: bool) -> None:
        """Record the order that `raw_date` proves, or that the page of `row_number` still needs its date."""
        if not is_parsed:
            self._unparsed_row_numbers.add(row_number)
        elif match := _NUMERIC_DATE_PATTERN.search(str(raw_date)):
            if int(match["first"]) > _MONTH_COUNT:
                self._observed_orders.add("day first")
            elif int(match["second"]) > _MONTH_COUNT:
                self._observed_orders.add("month first")

    def resolve_dates(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Yield `items` in order, with their ambiguous dates resolved. Log one warning if any date stays unparsed.

        The producer of `items` must call `observe_date` before it yields a page whose date is not ISO 8601.
        """
        items = iter(items)
        for item in items:
            if not self._unparsed_row_numbers:
                yield item
            elif isinstance(item, RawPage) and _NUMERIC_DATE_PATTERN.search(str(item.metadata.get(UNPARSED_DATE_KEY))):
                yield from map(self._resolve_date, _read_ahead(chain([item], islice(items, _LOOKAHEAD_RECORD_COUNT))))
            else:
                yield self._resolve_date(item)
        if self._undated_record_count:
            logger.warning(
                "%s: the date of %d %s is ambiguous or invalid, such as %r, and is kept only as the metadata %s; "
                "write dates as 2024-03-25",
                self._source_name,
                self._undated_record_count,
                "record" if self._undated_record_count == 1 else "records",
                self._first_unparsed_date[:40],
                UNPARSED_DATE_KEY,
            )

    def _resolve_date(self, item: _Item) -> _Item:
        """Return `item` with its unparsed date read in the observed order, unless no order or both were observed."""
        if not isinstance(item, RawPage) or item.row_number not in self._unparsed_row_numbers:
            return item
        self._unparsed_row_numbers.remove(item.row_number)
        metadata = dict(item.metadata)
        raw_date = str(metadata.pop(UNPARSED_DATE_KEY))
        if len(self._observed_orders) == 1:
            [order] = self._observed_orders
            if date := to_iso_date(_NUMERIC_DATE_PATTERN.sub(_ISO_TEMPLATES_BY_ORDER[order], raw_date)):
                return replace(item, date=date, metadata=metadata)
        self._undated_record_count += 1
        self._first_unparsed_date = self._first_unparsed_date or raw_date
        return item


def _read_ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """Consume all `items` into a temporary file, then yield them. A read error is raised after the last item."""
    item_count = 0
    read_error = None
    with SpooledTemporaryFile(_MAX_IN_MEMORY_BUFFER_BYTES) as buffer:
        try:
            for item in items:
                pickle.dump(item, buffer)
                item_count += 1
        except READ_ERRORS as error:
            read_error = error
        buffer.seek(0)
        for _ in range(item_count):
            yield pickle.load(buffer)
    if read_error:
        raise read_error
