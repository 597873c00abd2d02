"""Convert HTML pages to the document formats that LibreOffice and Chromium write.

Usage: python scripts/convert_pages.py OUTPUT_DIRECTORY PAGE.html...

Generates tests/data/saved. Requires LibreOffice Writer and Calc, Chromium, Playwright and a Chinese font.
"""

import argparse
import csv
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from simindex import extract

TWO_COLUMN_CSS = "article { columns: 2; text-align: justify; hyphens: auto } h1 { column-span: all }"
CSV_INPUT_FILTER = "CSV:44,34,76"
"""LibreOffice's notation for a comma delimiter, double quotes and UTF-8."""
PDF_OPTIONS = {"margin": dict.fromkeys(("top", "bottom", "left", "right"), "1.5cm"), "display_header_footer": True}


def run_libreoffice(input_paths, extension, output_directory, input_filter):
    """Convert `input_paths`, read with `input_filter`, to files with `extension` in `output_directory`."""
    with tempfile.TemporaryDirectory() as profile_directory:
        command = ["soffice", f"-env:UserInstallation={Path(profile_directory).as_uri()}", "--headless"]
        command += [f"--infilter={input_filter}", "--convert-to", extension, "--outdir", output_directory, *input_paths]
        subprocess.run(command, check=True, capture_output=True)


def convert_with_writer(page_paths, output_directory):
    """Save each page as DOCX, ODT, EPUB and PDF."""
    for extension in "docx", "odt", "epub", "pdf":
        run_libreoffice(page_paths, extension, output_directory, "HTML (StarWriter)")


def convert_with_calc(page_paths, output_directory):
    """Save the pages as the rows of one workbook, in XLSX, XLS and ODS."""
    rows = [[page.title, page.text, "2024-03-25"] for page in extract(page_paths)]
    with tempfile.TemporaryDirectory() as work_directory:
        csv_path = Path(work_directory, "articles.csv")
        with csv_path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["标题", "正文", "发布时间"], *rows])
        for extension in "xlsx", "xls", "ods":
            run_libreoffice([csv_path], extension, output_directory, CSV_INPUT_FILTER)


def convert_with_chromium(page_paths, output_directory):
    """Save each page as MHTML, and as PDF in one column and in two."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        # Each page is served from an HTTPS URL, because both the PDF and the snapshot record the URL.
        paths_by_url = {f"https://town.example/{path.name}": path for path in page_paths}
        tab.route("**", lambda route: route.fulfill(path=paths_by_url[route.request.url]))
        for url, path in paths_by_url.items():
            tab.goto(url)
            snapshot = tab.context.new_cdp_session(tab).send("Page.captureSnapshot")
            (output_directory / f"{path.stem}.mhtml").write_text(snapshot["data"], newline="")
            tab.pdf(path=output_directory / f"{path.stem}.printed.pdf", format="A6", **PDF_OPTIONS)
            tab.add_style_tag(content=TWO_COLUMN_CSS)
            tab.pdf(path=output_directory / f"{path.stem}.columns.pdf", format="A5", **PDF_OPTIONS)


def convert_pages(page_paths, output_directory):
    """Save the pages at `page_paths` in every format."""
    convert_with_writer(page_paths, output_directory)
    convert_with_calc(page_paths, output_directory)
    convert_with_chromium(page_paths, output_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("page_paths", type=Path, nargs="+", metavar="PAGE.html")
    arguments = parser.parse_args()
    convert_pages(arguments.page_paths, arguments.output_directory)


if __name__ == "__main__":
    main()
