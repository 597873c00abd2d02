"""The text, JSON and CSV output of the `dupes` command."""

import csv
import os
import subprocess

import pytest

from tests.conftest import CLI_COMMAND
from tests.grouping.helpers import SHOP_ORIGIN, build_canonical_link, build_hreflang_links, make_html_record
from tests.support.samples import generate_text, make_record

BYTE_ORDER_MARK = "\ufeff"
FORMULA_TITLE = "=cmd|' /C calc'!A0"


def parse_csv_rows(output):
    return list(csv.DictReader(output.removeprefix(BYTE_ORDER_MARK).splitlines()))


@pytest.fixture
def three_site_index(two_site_index):
    """`two_site_index` with a fourth copy of the article, whose title is a spreadsheet formula."""
    two_site_index.add(make_record("formula", generate_text(1), site="c.example", title=FORMULA_TITLE))
    return two_site_index


def test_dupes_text_output_has_totals(three_site_index, location, run_cli):
    assert "1 group of 4 pages." in run_cli("dupes", "--db", location).stdout


def test_dupes_between_counts_unmatched_pages(three_site_index, location, run_cli):
    output = run_cli("dupes", "--db", location, "--between", "a.example", "b.example").stdout
    assert "3 pages only on a.example" in output


def test_dupes_json_output_matches_api(three_site_index, location, run_cli):
    rows = run_cli("dupes", "--db", location, "--json").rows
    assert [row["pages"] for row in rows] == [group.pages for group in three_site_index.dupes()]


def test_dupes_csv_lists_representative_first(three_site_index, location, run_cli):
    rows = parse_csv_rows(run_cli("dupes", "--db", location, "--csv").stdout)

    assert [row["group"] for row in rows[:2]] == ["1", "1"]
    assert [row["relation"] for row in rows[:2]] == ["representative", "near-duplicate"]


def test_dupes_csv_escapes_formulas(three_site_index, location, run_cli):
    rows = parse_csv_rows(run_cli("dupes", "--db", location, "--csv").stdout)
    assert f"'{FORMULA_TITLE}" in [row["title"] for row in rows]


def test_dupes_csv_has_page_metadata_in_excel_compatible_encoding(default_index, tmp_path):
    directives = build_canonical_link("/new") + build_hreflang_links("en")
    default_index.add(
        [make_html_record("new", title="橡木椅", year=2021), make_html_record("old", head=directives, title="3.10")]
    )
    default_index.add(make_record("undated", generate_text(1), site="shop.example", title="=1+1"))
    output_path = tmp_path / "groups.csv"

    # The output must be UTF-8 with a byte order mark in any locale.
    with output_path.open("wb") as output_file:
        environment = {**os.environ, "LC_ALL": "C"}
        subprocess.run([*CLI_COMMAND, "dupes", "--csv"], stdout=output_file, check=True, env=environment)

    output = output_path.read_text("utf-8")
    assert output.startswith(f"{BYTE_ORDER_MARK}group,")

    rows_by_path = {row["url"].rpartition("/")[2]: row for row in parse_csv_rows(output)}
    columns = ["title", "role", "handled_by", "canonical", "noindex", "hreflang", "date"]
    # A leading apostrophe stops Excel from reading a title as a number or a formula.
    assert {path: [row[column] for column in columns] for path, row in rows_by_path.items()} == {
        "new": ["橡木椅", "leader", "", "", "no", "", "2021-01-01"],
        "old": ["'3.10", "duplicate", "canonical", f"{SHOP_ORIGIN}/new", "no", "en", "2020-01-01"],
        "undated": ["'=1+1", "duplicate", "", "", "no", "", ""],
    }
    for row in rows_by_path.values():
        assert row["group"] == "1"
        assert row["leader"] == f"{SHOP_ORIGIN}/new"
        assert row["status"] == "open"
    assert [path for path, row in rows_by_path.items() if row["first_seen"]] == ["undated"]
    assert int(rows_by_path["old"]["words"]) >= 200
    assert float(rows_by_path["old"]["coverage_page"]) > 0.9
