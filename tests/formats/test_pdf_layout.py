"""Reading order, word spacing, watermarks and line numbers in PDF files."""

import re
import textwrap

import pytest

from simindex import extract
from simindex.formats import pdf
from tests.formats.helpers import build_pdf
from tests.support.samples import DATA_DIRECTORY, generate_text

TEXT = generate_text("ferry", 90)
MATRICES_BY_ROTATION = {0: "1 0 0 1 0 0", 90: "0 1 -1 0 700 -100", 180: "-1 0 0 -1 600 800", 270: "0 -1 1 0 -100 700"}


def draw_text(text, x, y, state=""):
    """Return the operators that draw `text` at (`x`, `y`). `state` has further operators, such as a colour."""
    return f"q BT /H 10 Tf {state} {x} {y} Td ({text}) Tj ET Q\n"


def draw_paragraph(text, state=""):
    lines = textwrap.wrap(text, 70)
    return "".join(draw_text(line, 80, 600 - 14 * index, state) for index, line in enumerate(lines))


def draw_rows(rows, column_width):
    return "".join(
        draw_text(cell, 30 + column_width * column_index, 600 - 14 * row_index)
        for row_index, row in enumerate(rows)
        for column_index, cell in enumerate(row)
    )


@pytest.mark.parametrize("page_rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("text_rotation", MATRICES_BY_ROTATION)
def test_pdf_rotation_does_not_change_text(extract_page, page_rotation, text_rotation):
    data = build_pdf(f"{MATRICES_BY_ROTATION[text_rotation]} cm {draw_paragraph(TEXT)}")
    data = data.replace(b"/MediaBox", b"/Rotate %d /MediaBox" % page_rotation)
    assert extract_page(data).text.split() == TEXT.split()


@pytest.mark.parametrize("filename", ["ar.chromium.pdf", "ar.libreoffice-columns.pdf", "he.libreoffice.pdf"])
def test_pdf_right_to_left_text_is_in_logical_order(filename):
    directory = DATA_DIRECTORY / "right-to-left"
    expected_text = (directory / f"{filename[:2]}.txt").read_text("utf-8")
    [page] = extract(directory / filename)
    assert re.findall(r"\w+", page.text) == re.findall(r"\w+", expected_text)


@pytest.mark.parametrize("gap_per_mille", [90, 130, 200])
def test_pdf_narrow_gaps_separate_words(extract_page, gap_per_mille):
    content = re.sub(
        r"\((.*)\) Tj", lambda match: f"[({match[1].replace(' ', f') -{gap_per_mille} (')})] TJ", draw_paragraph(TEXT)
    )
    assert extract_page(build_pdf(content)).text.split() == TEXT.split()


@pytest.mark.parametrize(
    "watermark",
    [
        pytest.param(draw_text("Review copy", 0, 0, "4 3 -3 4 150 450 Tm"), id="diagonal"),
        pytest.param(draw_text("Review copy", 0, 0, "0.8 g 5 0 0 5 150 550 Tm"), id="large and faint"),
        pytest.param("".join(draw_text("Review copy", 150, y, "0.8 g") for y in (600, 400, 200)), id="tiled and faint"),
    ],
)
def test_pdf_watermark_is_removed(extract_page, watermark):
    page = extract_page(build_pdf(watermark + draw_paragraph(TEXT)))
    assert f"{page.title} {page.text}".split() == TEXT.split()


@pytest.mark.parametrize(
    "state", ["0.8 g", "1 g", "1 0 0.3 1 0 0 Tm", "1 0.05 -0.05 1 0 0 Tm"], ids=["faint", "white", "slanted", "skewed"]
)
def test_pdf_styled_body_is_not_watermark(extract_page, state):
    assert extract_page(build_pdf(draw_paragraph(TEXT, state))).text.split() == TEXT.split()


@pytest.mark.parametrize("number_x", [50, 520], ids=["left margin", "right margin"])
@pytest.mark.parametrize("step", [1, 2])
def test_pdf_line_numbers_are_removed(extract_page, number_x, step):
    numbers = "".join(draw_text(str(41 + index), number_x, 600 - 14 * index) for index in range(0, 8, step))
    assert extract_page(build_pdf(draw_paragraph(TEXT) + numbers)).text.split() == TEXT.split()


@pytest.mark.parametrize("column_count", [2, 3])
def test_pdf_columns_drawn_by_row_are_read_by_column(extract_page, column_count):
    lines = textwrap.wrap(TEXT, 30)[: 6 * column_count]
    rows = [lines[row_index::6] for row_index in range(6)]
    assert extract_page(build_pdf(draw_rows(rows, 180))).text.split() == " ".join(lines).split()


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([[str(number), "Ferry to the island", "closed"] for number in range(1, 7)], id="numbered rows"),
        pytest.param(
            [[f"Is pier {number} open on Sundays?", "It is open until the evening."] for number in range(6)],
            id="sentences",
        ),
    ],
)
def test_pdf_table_is_read_by_row(extract_page, rows):
    assert extract_page(build_pdf(draw_rows(rows, 180))).text.split() == " ".join(map(" ".join, rows)).split()


def test_pdf_radicals_become_ideographs():
    assert pdf._clean_text("\u2ed1\u2ed3\u2f08\u2eeb\u2ef2") == "長长人斉亀"


def test_pdf_body_line_with_number_in_margin_is_kept(extract_page):
    top_lines = ["}"] * 3 + [generate_text(seed, 8) for seed in range(10)] + ["50 bytes are enough"]
    assert "50 bytes are enough" in extract_page(build_pdf(*([(720, line)] for line in top_lines))).text


def test_pdf_watermark_in_translucent_group_is_removed(extract_page):
    tiles = "".join(f"q 1 0 0 1 0 {y} cm /G gs /F0 Do Q " for y in (150, 300, 450))
    data = build_pdf(draw_paragraph(TEXT) + tiles, forms=["q /O gs " + draw_text("Review copy", 90, 10) + "Q"])
    data = data.replace(b"/XObject", b"/ExtGState <</G <</ca 0.2>> /O <</ca 1>>>> /XObject")
    assert extract_page(data).text.split() == TEXT.split()
