"""Extraction from the complete pages in tests/data."""

import json

import pytest

from simindex import extract
from simindex.text.normalization import normalize_text
from tests.support.samples import DATA_DIRECTORY, parse_content

SAMPLE_MANIFEST = json.loads((DATA_DIRECTORY / "expected.json").read_text("utf-8"))
VARIANT_PAIRS = [(variant, original) for variant, original in SAMPLE_MANIFEST["same"] if not variant.endswith(".mhtml")]

# Pages with markup that extractors commonly misread.
EDGE_CASE_DIRECTORY = DATA_DIRECTORY / "extraction"
EXPECTED_BY_EDGE_CASE = json.loads((EDGE_CASE_DIRECTORY / "expected.json").read_text("utf-8"))


def parse_sample_file(file_name):
    return parse_content(file_name, (DATA_DIRECTORY / file_name).read_bytes())


def normalize_without_whitespace(text):
    return "".join(str(normalize_text(text)).split())


@pytest.mark.parametrize("case_name", EXPECTED_BY_EDGE_CASE)
def test_extract_edge_case_page_returns_expected_fields(case_name):
    expected = EXPECTED_BY_EDGE_CASE[case_name]

    (page,) = extract(EDGE_CASE_DIRECTORY / f"{case_name}.html")

    for line in expected.get("text_has", ()):
        assert page.text.count(line) == 1
    for line in expected.get("text_lacks", ()):
        assert line not in page.text
    if "title" in expected:
        assert page.title == expected["title"]
    if "date" in expected:
        assert page.date.partition("T")[0] == expected["date"]


@pytest.mark.parametrize(("variant_name", "original_name"), VARIANT_PAIRS)
def test_extract_ignores_encoding_and_markup_differences(variant_name, original_name):
    variant = parse_sample_file(variant_name)
    original = parse_sample_file(original_name)
    expected_title = normalize_without_whitespace(original.title)
    # Plain text is extracted verbatim, so it keeps the title as its first line.
    expected_text = original.title + original.text if variant_name.endswith(".txt") else original.text

    assert expected_title != ""
    assert normalize_without_whitespace(variant.title) == expected_title
    assert normalize_without_whitespace(variant.text) == normalize_without_whitespace(expected_text)


@pytest.mark.parametrize("file_name", SAMPLE_MANIFEST["skipped_for_lack_of_text"])
def test_extract_empty_page_returns_no_text(file_name):
    assert parse_sample_file(file_name).text == ""
