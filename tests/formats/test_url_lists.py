"""Quoting in lists of URLs that are CSV or TSV."""

import pytest

from simindex.formats.url_lists import read_url_list
from tests.formats.helpers import build_csv

URLS = [f"https://town.example/{name}" for name in "abcd"]


@pytest.mark.parametrize(("delimiter", "last_title"), [(",", "Plank"), ("\t", "Plank"), ("\t", 'Plank of 3"')])
@pytest.mark.parametrize("column_step", [1, -1], ids=["url last", "url first"])
def test_url_list_stray_quote_hides_no_url(write_file, delimiter, last_title, column_step):
    rows = [("title", "url"), *zip(["Mill", '"Swifts', "Shop", last_title], URLS, strict=True)]
    path = write_file("".join(delimiter.join(row[::column_step]) + "\n" for row in rows), "list")
    assert [item.url for item in read_url_list(path)] == URLS


@pytest.mark.parametrize("delimiter", ",\t")
def test_url_list_accepts_quoted_multiline_cells(write_file, delimiter):
    rows = [("note", "url"), *(("one\ntwo, three\nfour", url) for url in URLS)]
    path = write_file(build_csv(rows, delimiter=delimiter), "list")
    assert [item.url for item in read_url_list(path)] == URLS
