"""Tests of who had a text first: the order of two dates, the origin of an answer, and its wording."""

import pytest

from simindex import DatedPage, Index
from simindex.search.chronology import compare_dates
from tests.support.samples import generate_text, make_html, make_record

TEXT = generate_text("ferry", 400)
QUOTING_TEXT = f"{generate_text('other', 400)}\n{TEXT[:500]}"
UNKNOWN_MESSAGE = "It is not known who had it first."


def make_dated_page(date, date_kind="published"):
    return DatedPage(url="page", title="", site=None, date=date, date_kind=date_kind)


def make_copy(site, date, text=TEXT):
    return make_record("story", text, site=f"{site}.example", title="Ferry", date=date)


@pytest.fixture
def query_copies(run_cli, tmp_path):
    """A function that stores `records`, and returns what `query` prints for `arguments`, by default TEXT as a file."""

    def query(records, *arguments):
        index_path, draft_path = tmp_path / "copies.db", tmp_path / "draft.txt"
        draft_path.write_text(TEXT)
        with Index(index_path) as index:
            index.add(records, jobs=1)
        return run_cli("query", "--db", index_path, *(arguments or [draft_path])).stdout

    return query


@pytest.mark.parametrize(
    ("earlier_date", "later_date"),
    [
        ("2024-03-01", "2024-03-02"),
        ("2024-03-01", "2024-03-02T00:10:00+08:00"),
        ("2024-03-01T23:50:00", "2024-03-02"),
        ("2024-03-01T10:30:00", "2024-03-01T10:31:00"),
        ("2024-03-02T01:00:00+08:00", "2024-03-01T18:00:00Z"),
        ("2024-03-01T09:00:00Z", "2024-03-02"),
        ("0001-01-01", "9999-12-31"),
    ],
)
def test_compare_dates_orders_disjoint_dates(earlier_date, later_date):
    earlier_page, later_page = make_dated_page(earlier_date), make_dated_page(later_date)

    assert compare_dates(earlier_page, later_page) == "earlier"
    assert compare_dates(later_page, earlier_page) == "later"


@pytest.mark.parametrize(
    ("date", "other_date"),
    [
        ("2024-03-01", "2024-03-01"),
        ("2024-03-01", "2024-03-01T10:30:00"),
        ("2024-03-01T00:00:00+08:00", "2024-03-01T10:30:00+08:00"),
        ("2024-03-01T10:30:00", "2024-03-01T10:30:45"),
        ("2024-03-01T08:00:00", "2024-03-01T10:00:00+08:00"),
        ("2024-03-01T20:00:00Z", "2024-03-02"),
        ("2024-03-01T10:00:00+08:00", "2024-03-01T02:00:00Z"),
    ],
)
def test_compare_dates_does_not_order_overlapping_dates(date, other_date):
    assert compare_dates(make_dated_page(date), make_dated_page(other_date)) is None


@pytest.mark.parametrize(("seen_date", "expected"), [("2024-02-01", "earlier"), ("2024-04-01", None)])
def test_compare_dates_takes_first_seen_date_as_upper_bound(seen_date, expected):
    assert compare_dates(make_dated_page(seen_date, "seen"), make_dated_page("2024-03-01")) == expected


@pytest.mark.parametrize(
    "dates",
    [
        pytest.param(["2024-03-01", "2024-03-01T10:30:00"], id="day-and-time"),
        pytest.param(["2024-03-01", None], id="one-undated"),
        pytest.param([None, None], id="all-undated"),
        pytest.param([None], id="only-copy-undated"),
    ],
)
def test_query_says_that_origin_is_unknown(query_copies, dates):
    assert UNKNOWN_MESSAGE in query_copies([make_copy(f"s{number}", date) for number, date in enumerate(dates)])


def test_query_shows_times_that_decide_order(query_copies):
    output = query_copies([make_copy("a", "2024-03-01T15:20:00+08:00"), make_copy("b", "2024-03-01T09:05:00+08:00")])

    assert "b.example had it first: 2024-03-01 09:05 +08:00." in output
    assert "2024-03-01 15:20 +08:00" in output


def test_query_origin_includes_copies_that_filters_omit(query_copies):
    records = [make_copy("a", "2024-01-01"), make_copy("b", "2024-02-01"), make_copy("c", "2024-03-01")]

    output = query_copies(records, records[1]["url"], "--since", "2024-02-15")

    assert "a.example had it first: 2024-01-01." in output


def test_query_names_first_whole_copy_and_earlier_part(query_copies):
    output = query_copies([make_copy("quoter", "2024-01-01", QUOTING_TEXT), make_copy("whole", "2024-02-01")])

    assert "whole.example had it first: 2024-02-01. quoter.example had a part of it earlier: 2024-01-01." in output


@pytest.mark.parametrize("head", ["", '<link rel="canonical" href="https://a.example/story">'])
def test_saved_copy_does_not_compete_with_its_stored_page(query_copies, tmp_path, head):
    html = make_html("Ferry", TEXT).replace(
        "<title>", f'{head}<meta property="article:published_time" content="2024-03-01"><title>'
    )
    saved_path = tmp_path / "saved.html"
    saved_path.write_text(html)

    output = query_copies([{"url": "https://a.example/story", "html": html}, make_copy("b", "2024-04-01")], saved_path)

    assert "a.example had it first: 2024-03-01." in output


def test_date_sort_puts_day_after_times_on_that_day(index):
    index.add([make_copy("a", "2024-03-01"), make_copy("b", "2024-03-01T10:30:00")], jobs=1)

    (answer,) = index.query({"text": TEXT}, sort="date")

    assert [hit.site for hit in answer.hits] == ["b.example", "a.example"]


def test_query_report_does_not_call_later_copy_source(query_copies):
    records = [make_copy("a", "2024-01-01"), make_copy("b", "2024-02-01")]

    html = query_copies(records, records[0]["url"], "--html", "-", "--lang", "en")

    assert "Your page had it first: 2024-01-01." in html
    assert "Later copy 1" in html
    assert "Source 1" not in html
