"""Compact dates, and the order of day and month in the records of one source."""

import gzip
import json

import pytest

from simindex.dates import to_iso_date
from simindex.formats import date_order
from tests.formats.helpers import build_csv
from tests.support.samples import generate_text


def build_json_lines(dates):
    return "".join(json.dumps({"text": generate_text(seed), "date": date}) + "\n" for seed, date in enumerate(dates))


@pytest.fixture(params=["json lines", "csv"])
def read_dated_pages(request, read_items):
    """A function that returns the pages of a file that has one record for each of `dates`."""
    if request.param == "csv":
        return lambda dates: read_items(build_csv([["text", "date"], *(["x", date] for date in dates)]), "a.csv")
    return lambda dates: read_items(build_json_lines(dates), "a.jsonl")


@pytest.mark.parametrize(
    ("value", "expected_date"),
    [
        ("2024032510", "2024-03-25T10:00:00"),
        ("202403251030", "2024-03-25T10:30:00"),
        (199912312359, "1999-12-31T23:59:00"),
        (202403251030.0, "2024-03-25T10:30:00"),
        ("20240325103059", "2024-03-25T10:30:59"),
        ("20240325103059123", "2024-03-25T10:30:59"),
        ("20240325_103059", "2024-03-25T10:30:59"),
        (20240325.0, "2024-03-25"),
        ("202413451030", None),
        (2000000000, "2033-05-18T03:33:20Z"),
        (1711362600, "2024-03-25T10:30:00Z"),
        (946684800000, "2000-01-01T00:00:00Z"),
        (1701011200000000, "2023-11-26T15:06:40Z"),
        (1711362600000000000, "2024-03-25T10:30:00Z"),
    ],
)
def test_to_iso_date_distinguishes_compact_dates_from_unix_time(value, expected_date):
    assert to_iso_date(value) == expected_date


@pytest.mark.parametrize(
    ("dates", "expected_dates"),
    [
        (["05/04/2024", "13/03/2024"], ["2024-04-05", "2024-03-13"]),
        (["3/13/2024", "5/4/2024 2:30 PM"], ["2024-03-13", "2024-05-04T14:30:00"]),
        (["05-04-2024", "", "13-03-2024"], ["2024-04-05", None, "2024-03-13"]),
        (["13/03/2024", "05/04/2024", "03/13/2024"], ["2024-03-13", None, "2024-03-13"]),
        (["05/04/2024", "13.03.2024", "2024/3/13"], [None, "2024-03-13", "2024-03-13"]),
    ],
    ids=["day first", "month first", "hyphens", "both orders", "no evidence"],
)
def test_ambiguous_date_follows_order_of_other_dates(read_dated_pages, dates, expected_dates):
    assert [page.date for page in read_dated_pages(dates)] == expected_dates


def test_resolved_date_leaves_no_metadata_or_warning(read_dated_pages, caplog):
    page, _ = read_dated_pages(["05/04/2024", "13/03/2024"])
    assert page.metadata == {}
    assert caplog.messages == []


def test_unresolved_dates_give_one_warning(read_dated_pages, caplog):
    read_dated_pages(["05/04/2024", "soon", "2024-03-13"])
    [message] = caplog.messages
    assert "2 records" in message
    assert "'05/04/2024'" in message


def test_date_lookahead_preserves_every_record_in_order(read_items, monkeypatch):
    monkeypatch.setattr(date_order, "_LOOKAHEAD_RECORD_COUNT", 2)
    pages = read_items(build_json_lines(["13/03/2024", *["05/04/2024"] * 7]))
    assert [page.row_number for page in pages] == list(range(1, 9))
    assert {page.date for page in pages[1:]} == {"2024-04-05"}


def test_date_lookahead_yields_records_before_read_error(read_items):
    data = gzip.compress(build_json_lines(["05/04/2024", *["13/03/2024"] * 200]).encode())
    first_page, *_, failure = read_items(data[:-100])
    assert first_page.date == "2024-04-05"
    assert failure.code == "damaged"
