"""A publication date keeps its time zone, and a first-seen date is never presented as a publication date."""

import csv
import re

import pytest

from tests.indexing.helpers import get_hit_names, query_text
from tests.support.app_server import serve_index
from tests.support.samples import generate_text, make_record, write_json_lines

TEXT = generate_text(1)
FIRST_URL = make_record("a")["url"]
SECOND_URL = make_record("b")["url"]


@pytest.fixture
def first_seen_date(run_cli, tmp_path):
    """Add two identical pages without a publication date to the default index, and return their YYYY-MM-DD date."""
    run_cli("add", write_json_lines(tmp_path / "a.jsonl", make_record("a", TEXT), make_record("b", TEXT)))
    return run_cli("show", FIRST_URL, "--json").rows[0]["date"][:10]


def test_date_sort_uses_instant_and_keeps_local_date(index):
    dates = {
        "second": "2020-04-01T07:30:00+08:00",
        "first": "2020-04-01T00:30:00+08:00",
        "third": "2020-03-31T20:00:00-05:00",
    }
    index.add([make_record(name, TEXT, date=date) for name, date in dates.items()])

    answer = query_text(index, TEXT, sort="date")

    assert get_hit_names(answer) == ["first", "second", "third"]
    assert [hit.date[:10] for hit in answer.hits] == ["2020-04-01", "2020-04-01", "2020-03-31"]


@pytest.mark.usefixtures("first_seen_date")
def test_first_seen_date_is_marked_in_json(run_cli):
    assert run_cli("query", FIRST_URL, "--json").rows[0]["date_kind"] == "seen"


@pytest.mark.parametrize(
    "arguments",
    [["list"], ["query", FIRST_URL], ["dupes"], ["search", generate_text(1, 10)]],
    ids=lambda arguments: arguments[0],
)
def test_first_seen_date_is_marked_in_text_output(run_cli, first_seen_date, arguments):
    unmarked_date_pattern = rf"(?<!seen ){first_seen_date}(?![~T])"

    stdout = run_cli(*arguments).stdout

    assert f"{first_seen_date}~" in stdout
    assert not re.search(unmarked_date_pattern, stdout)


def test_first_seen_date_has_separate_csv_column(run_cli, first_seen_date):
    rows = list(csv.DictReader(run_cli("dupes", "--csv").stdout.splitlines()))

    assert [row["date"] for row in rows] == ["", ""]
    assert [row["first_seen"][:10] for row in rows] == [first_seen_date] * 2


@pytest.mark.parametrize("arguments", [["dupes"], ["compare", FIRST_URL, SECOND_URL]], ids=["dupes", "compare"])
def test_first_seen_date_is_marked_in_html_report(run_cli, tmp_path, first_seen_date, arguments):
    report_path = tmp_path / "report.html"

    run_cli(*arguments, "--db", tmp_path / "default.db", "--html", report_path)

    report = report_path.read_text()
    assert f"first seen {first_seen_date}" in report
    assert f"<span>{first_seen_date}" not in report


def test_first_seen_date_of_queried_page_is_marked_in_find_view(sqlite_location):
    record = make_record("a")

    with serve_index(sqlite_location, [record]) as client:
        html = client.get("/", params={"q": record["url"]}).text

    assert re.search(r"first seen \d{4}-", html)
    assert not re.search(r">\d{4}-\d\d-\d\d<", html)
