"""Reading CSV files and workbooks, with one page for each row."""

import csv
import gzip
import json
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex import extract
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure
from simindex.sources.reader import read_sources
from tests.formats.helpers import (
    SAVED_DIRECTORY,
    TABLE,
    TABLE_HEADER,
    TABLE_PAGE_FIELDS,
    TABLE_ROWS,
    build_csv,
    build_xlsx,
    get_page_fields,
)
from tests.support.samples import generate_text

DEFAULT_CSV_FIELD_SIZE_LIMIT = 128 * 1024
PLAIN_CSV = build_csv(TABLE)
ROWS_WITH_FORMULA_IDS = [[f'="{key}"', *other_cells] for key, *other_cells in TABLE_ROWS]
ROWS_WITH_DATE_CELLS = [
    [key, title, text, date.fromisoformat(iso_date), section] for key, title, text, iso_date, section in TABLE_ROWS
]
TABLE_VARIANTS = {
    "plain": PLAIN_CSV,
    "gbk": PLAIN_CSV.encode("gbk"),
    "utf-8 with bom": PLAIN_CSV.encode("utf-8-sig"),
    "utf-16 tsv": build_csv(TABLE, delimiter="\t").encode("utf-16"),
    "semicolons": build_csv(TABLE, delimiter=";"),
    "sep directive": "sep=;\r\n" + build_csv(TABLE, delimiter=";"),
    "cr line endings": PLAIN_CSV.replace("\r\n", "\r"),
    "title rows": build_csv([["三月稿件", "", "", "", ""], ["导出于 2024-05-01"], [], *TABLE]),
    "empty rows": build_csv([TABLE_HEADER, [], TABLE_ROWS[0], [""] * 5, *TABLE_ROWS[1:], [], [" "]]),
    "empty columns": build_csv([["", *row, ""] for row in TABLE]),
    "repeated header": build_csv([TABLE_HEADER, TABLE_ROWS[0], TABLE_HEADER, *TABLE_ROWS[1:]]),
    "ids as formulas": build_csv([TABLE_HEADER, *ROWS_WITH_FORMULA_IDS]),
    "excel serial date": PLAIN_CSV.replace("2024-03-25", "45376"),
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "xlsx": build_xlsx(稿件=TABLE),
    "xlsx with title row": build_xlsx(稿件=[[], ["三月稿件"], [], *TABLE]),
    "xlsx with date cells": build_xlsx(稿件=[TABLE_HEADER, *ROWS_WITH_DATE_CELLS]),
    "xlsx with several sheets": build_xlsx(
        三月=[TABLE_HEADER, TABLE_ROWS[0]], 空=[], 四月=[TABLE_HEADER, *TABLE_ROWS[1:]]
    ),
}

DUPLICATE_ID_RECORDS = [{"id": 1, "text": generate_text(1)}, {"id": 1, "text": generate_text(2)}]
DUPLICATE_ID_FILES = {
    "json array on one line": json.dumps(DUPLICATE_ID_RECORDS),
    "json lines with cr": "".join(json.dumps(record) + "\r" for record in DUPLICATE_ID_RECORDS),
    "csv with cr": f"id,text\r1,{generate_text(1)}\r1,{generate_text(2)}\r",
    "two sheets": build_xlsx(a=[["id", "text"], [1, generate_text(1)]], b=[["id", "text"], [1, generate_text(2)]]),
}

CELL_TEXT_STRATEGY = st.text('ab 粮,;|\t"\n', max_size=30).map(lambda text: f"x{text}x")
"""Text with delimiters, quotes and newlines, but without leading or trailing whitespace."""


@pytest.fixture(params=["csv", "xlsx"])
def build_table(request):
    """A function that serializes rows. A test that uses it runs once for CSV and once for XLSX."""
    if request.param == "csv":
        return build_csv
    return lambda rows: build_xlsx(Sheet1=rows)


@pytest.fixture(params=[["id", "content", "body"], ["id", "Draft", "Final"]], ids=["two aliases", "no alias"])
def ambiguous_rows(request):
    """A header and rows in which either of two columns could be the text."""
    data_rows = [[row_id, generate_text(row_id), generate_text(-row_id)] for row_id in range(1, 50)]
    return [request.param, *data_rows]


@pytest.mark.parametrize("filename", ["table.csv", "export"])
@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variants_yield_same_pages(read_items, variant, filename):
    pages = read_items(TABLE_VARIANTS[variant], filename)
    assert get_page_fields(pages) == TABLE_PAGE_FIELDS
    assert len({page.row_number for page in pages}) == len(TABLE_ROWS)


@pytest.mark.parametrize("variant", DUPLICATE_ID_FILES)
def test_duplicate_id_is_detected_by_row_number(write_file, run_cli, variant):
    path = write_file(DUPLICATE_ID_FILES[variant], "records")

    first_page, second_page = read_sources([path], ReadOptions())
    outcomes = run_cli("add", path, "--json", status=3).rows

    assert first_page.row_number > 0
    assert second_page.row_number > first_page.row_number
    assert [outcome.get("code") for outcome in outcomes] == [None, "id-clash"]


def test_text_column_ambiguity_fails_once_and_suggests_field_option(read_items, build_table, ambiguous_rows):
    header = ambiguous_rows[0]
    [failure] = read_items(build_table(ambiguous_rows), "table.csv")
    assert failure.status == "failed"
    assert failure.code == "which-column"
    assert ", ".join(header) in failure.reason
    assert "--field text=" in failure.reason


def test_text_column_option_is_case_insensitive(read_items, build_table, ambiguous_rows):
    last_column_name = ambiguous_rows[0][-1]
    pages = read_items(build_table(ambiguous_rows), "table.csv", fields=(("text", last_column_name.upper()),))
    assert pages[0].content == generate_text(-1)


def test_text_column_option_reports_missing_column(read_items, build_table, ambiguous_rows):
    failure = read_items(build_table(ambiguous_rows), "table.csv", fields=(("text", "story"),))[0]
    assert 'no column is called "story"' in failure.reason


@pytest.mark.parametrize("header_rows", [[["Nr", "Meldung"]], []], ids=["unknown header", "no header"])
def test_text_column_is_inferred_from_content(read_items, header_rows):
    texts = [generate_text(seed) for seed in range(3)]
    pages = read_items(build_csv([*header_rows, *enumerate(texts)]), "table.csv")
    assert [page.content for page in pages] == texts


@given(texts=st.lists(CELL_TEXT_STRATEGY, min_size=1, max_size=6), delimiter=st.sampled_from(",;\t|"))
def test_csv_cells_round_trip_with_any_delimiter(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_text(build_csv([["id", "text"], *enumerate(texts)], delimiter=delimiter))
    assert [page.content for page in read_sources([path], ReadOptions())] == texts


def test_csv_cell_may_exceed_default_field_size_limit(read_items):
    long_text = generate_text(1, 30_000)
    assert len(long_text) > DEFAULT_CSV_FIELD_SIZE_LIMIT
    pages = read_items(build_csv([["id", "text"], [1, long_text], [2, "b"]]), "export")
    assert [page.content for page in pages] == [long_text, "b"]


def test_csv_reading_does_not_change_field_size_limit(read_items):
    read_items(PLAIN_CSV, "table.csv")
    assert csv.field_size_limit() == DEFAULT_CSV_FIELD_SIZE_LIMIT


@pytest.mark.parametrize("filename", ["table.tsv", "export"])
@pytest.mark.parametrize("template", ["{id}\t{text}\n", "{text}\t{id}\n", "{id}\t{text}\t{id}\n\n"])
@pytest.mark.parametrize("last_text", ['a plank of 3"', "never closed"])
def test_tsv_stray_quotes_do_not_join_rows(read_items, template, filename, last_text):
    texts = ['"We never expected it', "The shop is open", last_text]
    rows = [("id", "text"), *enumerate(texts)]
    pages = read_items("".join(template.format(id=row_id, text=text) for row_id, text in rows), filename)
    assert [page.content for page in pages] == texts


@pytest.mark.parametrize(
    "text", ["one\ntwo", "if x:\n\treturn", "Results\nteam\tscore\nfollow\nbelow", 'He said "a"\nteam\tscore']
)
def test_tsv_quoted_multiline_cell_stays_whole(read_items, text):
    [page] = read_items(build_csv([["id", "text"], [1, text]], delimiter="\t"), "table.tsv")
    assert page.content == text


def test_csv_invalid_rows_are_reported_by_number(read_items):
    items = read_items('id,text\n1,one\n2,"open\n3,three, and more\n4,\n5,five\n', "table.csv")

    assert [item.content for item in items if isinstance(item, RawPage)] == ["one", '"open', "five"]
    extra_cell_failure, empty_text_failure = items[2:4]
    assert extra_cell_failure.status == "failed"
    assert extra_cell_failure.reason.startswith("row 4:")
    assert empty_text_failure.status == "skipped"
    assert empty_text_failure.reason.startswith("row 5:")


def test_csv_first_row_exceeding_cell_limit_is_rejected(read_items):
    failure = read_items("a," * 30_000, "table.csv")[0]
    assert failure.code == "over-limit"


def test_csv_row_exceeding_cell_limit_does_not_affect_next_row(read_items):
    items = read_items("id,text\n" + "a," * 30_000 + "\n2,two", "table.csv")
    assert [type(item) for item in items] == [ReadFailure, RawPage]


def test_csv_detection_accepts_unknown_header_on_stdin(run_cli):
    rows = [[row_id, generate_text(row_id)] for row_id in range(20)]
    table = build_csv([["Nr", "Meldung"], *rows], delimiter=";")
    assert len(run_cli("extract", "-", "--json", input=table).rows) == len(rows)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("Dear all, hello\nOne, two\nThree, four\n", id="comma in every line"),
        pytest.param("| id | text |\n|---|---|\n| 1 | one |\n", id="markdown table"),
        pytest.param("床前明月光,疑是地上霜\n举头望明月,低头思故乡\n白日依山尽,黄河入海流\n", id="chinese poem"),
        pytest.param(f"Content\n{generate_text(1)}\n{generate_text(2)}\n", id="heading is a field alias"),
        pytest.param(f"\tThe mill\n\t{generate_text(1)}\n\t{generate_text(2)}\n", id="tab indentation"),
    ],
)
def test_csv_detection_rejects_plain_text(read_items, text):
    [page] = read_items(text, "notes")
    assert page.content == text.encode()


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_workbook_rows_match_html_originals(extension):
    articles = extract([SAVED_DIRECTORY / "en.html", SAVED_DIRECTORY / "zh.html"])
    expected_fields = [(article.title, article.text, "2024-03-25") for article in articles]
    pages = extract(SAVED_DIRECTORY / f"articles.{extension}")
    assert [(page.title, page.text, page.date) for page in pages] == expected_fields


def test_workbook_number_and_datetime_cells_are_read_as_displayed(read_items):
    rows = [["id", "text", "date"], [20240001, "x", datetime(2024, 3, 25, 10, 30)]]
    [page] = read_items(build_xlsx(a=rows), "a.xlsx")
    assert page.url == "20240001"
    assert page.date.startswith("2024-03-25")


def test_workbook_sheet_without_text_column_is_skipped(read_items):
    workbook = build_xlsx(Notes=[["Desk", "Count"], ["local", 2]], Stories=TABLE)
    *pages, failure = read_items(workbook, "a.xlsx")
    assert get_page_fields(pages) == TABLE_PAGE_FIELDS
    assert failure.status == "skipped"
    assert failure.reason.startswith("sheet Notes:")


def test_workbook_row_numbers_include_leading_empty_rows(read_items):
    rows = [[], [], [None, "id", "text"], [None, 1, "one"], [None, 2, None]]
    page, failure = read_items(build_xlsx(a=rows), "a.xlsx")
    assert page.row_number == 4
    assert failure.reason == "sheet a, row 5: it has no text"


def test_workbook_fails_when_truncated(read_items):
    [failure] = read_items(TABLE_VARIANTS["xlsx"][:-200], "a.xlsx")
    assert failure.status == "failed"
    assert failure.code == "damaged"
