"""Extracting text from PDF files."""

import pytest

from simindex import Index, extract
from simindex.formats import isolation
from tests.formats.helpers import PDF_FULL_PAGE_IMAGE, SAVED_DIRECTORY, build_pdf
from tests.support.http_server import MockResponse, make_sitemap
from tests.support.samples import generate_text


def test_pdf_removes_headers_and_footers_and_joins_wrapped_lines(extract_page):
    header = (770, "The Town Courier, March")
    pdf = build_pdf(
        [
            header,
            (110, "The volunteers who had rebuilt the wheel of the old mill by the river were extra-"),
            (30, "Page 1 of 4"),
        ],
        [header, (690, "ordinarily proud of their work on it, and so was the whole of the town that")],
        [header, (690, "came to see it."), (30, "- 3 -")],
        [(770, "Notices 4")],
    )
    assert extract_page(pdf).text == (
        "The volunteers who had rebuilt the wheel of the old mill by the river were extraordinarily proud of "
        "their work on it, and so was the whole of the town that came to see it."
    )


@pytest.mark.parametrize(
    ("limit_name", "limit_value", "expected_error"),
    [
        pytest.param("ISOLATED_READER_TIMEOUT_SECONDS", 2, "limit of 2 s", id="timeout"),
        pytest.param("MAX_ISOLATED_READER_MEMORY_BYTES", 200 * 1024 * 1024, "crashed", id="memory"),
    ],
)
def test_pdf_exceeding_resource_limit_does_not_affect_next_file(
    write_file, monkeypatch, limit_name, limit_value, expected_error
):
    monkeypatch.setattr(isolation, limit_name, limit_value)
    # Each form draws the next one ten times, so the last is drawn 10**12 times.
    forms = [f"/F{index + 1} Do " * 10 for index in range(12)] + ["BT /H 10 Tf (x) Tj ET"]
    pdf_path = write_file(build_pdf("/F0 Do", forms=forms), "a.pdf")

    failure, next_page = extract([pdf_path, SAVED_DIRECTORY / "en.docx"], jobs=1)

    assert expected_error in failure.error
    assert "Tanner" in next_page.text


def test_pdf_reports_numbers_of_scanned_pages(write_file, sqlite_location, caplog):
    scan_with_footer = PDF_FULL_PAGE_IMAGE + "BT /H 10 Tf 50 20 Td (Annual report, page 4 of 6) Tj ET"
    blank_page = ""
    pdf = build_pdf(
        PDF_FULL_PAGE_IMAGE,
        [(400, generate_text("ferry", 12))],
        PDF_FULL_PAGE_IMAGE,
        scan_with_footer,
        blank_page,
        [(400, generate_text("mill", 12))],
    )
    with Index(sqlite_location) as index:
        [outcome] = index.add(write_file(pdf, "a.pdf"))
        assert index.show(outcome.url).metadata == {"scanned_pages": "1, 3-4"}
    assert "a.pdf: 3 of 6 pages contain only images (1, 3-4)" in caplog.text


def test_pdf_in_sitemap_is_added_unless_scanned(http_server, sqlite_location):
    text_pdf = (SAVED_DIRECTORY / "en.pdf").read_bytes()
    text_url = http_server.get_url("/a.pdf")
    scan_url = http_server.get_url("/b.pdf")
    http_server["/a.pdf"] = MockResponse(text_pdf, headers={"Content-Type": "application/pdf"})
    http_server["/b.pdf"] = MockResponse(build_pdf(PDF_FULL_PAGE_IMAGE))
    http_server["/sitemap.xml"] = make_sitemap(text_url, scan_url)

    with Index(sqlite_location) as index:
        outcomes = index.add(http_server.get_url("/sitemap.xml"))
        results = sorted((outcome.url, outcome.status, outcome.code) for outcome in outcomes)

    assert results == [(text_url, "added", None), (scan_url, "skipped", "scanned")]
