"""Extracting text from ZIP-based documents: DOCX, ODT and EPUB."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex import extract
from tests.formats.helpers import EPUB_MEMBERS, SAVED_DIRECTORY, build_docx, build_zip


def test_docx_extracts_only_visible_text(extract_page):
    body_xml = (
        "<p><r><t>The mi</t></r><ins><r><t>ll</t></r></ins><del><r><delText>ne</delText></r></del><r><tab/></r>"
        "<r><instrText>HYPERLINK x</instrText></r><r><t>turns.</t></r></p>"
        "<tbl><tr><tc><p><r><t>Cell</t></r></p></tc></tr></tbl>"
        "<p><AlternateContent><Choice><p><t>Box</t></p></Choice>"
        "<Fallback><p><t>Box</t></p></Fallback></AlternateContent></p>"
    )
    extra_members = {
        "word/footnotes.xml": "<footnotes><p><t>A note.</t></p></footnotes>",
        "word/header1.xml": "<p>Head</p>",
    }
    page = extract_page(build_docx(body_xml, extra_members))
    assert page.text == "The mill turns.\nCell\nBox\nA note."


def test_epub_extracts_metadata_and_chapters_in_spine_order(extract_page):
    page = extract_page(build_zip(EPUB_MEMBERS))
    assert page.title == "Mills"
    assert page.date == "2024-03-25"
    assert page.text == "The mill turns.\nAgain.\n粮仓"


@given(filename=st.sampled_from(["en.docx", "en.odt", "en.epub"]), rng=st.randoms())
def test_corrupt_zip_document_yields_text_or_error_code(tmp_path_factory, filename, rng):
    data = bytearray((SAVED_DIRECTORY / filename).read_bytes())
    for _ in range(5):
        data[rng.randrange(len(data))] = rng.randrange(256)
    path = tmp_path_factory.mktemp("damaged") / filename
    path.write_bytes(data)

    [result] = extract(path)

    assert result.text or result.code in ("damaged", "encrypted", "not-a-page", "over-limit")


@pytest.mark.parametrize(
    ("member_name", "filename"), [("word/document.xml", "a.docx"), ("xl/worksheets/sheet1.xml", "a.xlsx")]
)
def test_zip_bomb_is_rejected(extract_page, member_name, filename):
    failure = extract_page(build_zip({member_name: bytes(150 * 1024 * 1024)}), filename)
    assert failure.code == "over-limit"
    assert "decompressed" in failure.error


WORD_STYLES = (
    '<styles><style styleId="Secret"><rPr><vanish/></rPr></style>'
    '<style styleId="Derived"><basedOn val="Secret"/></style></styles>'
)


def build_docx_with_chunk(part_name, content):
    relationships = f'<Relationships><Relationship Id="c" Target="{part_name}"/></Relationships>'
    body_xml = '<p><t>Before.</t></p><altChunk id="c"/><p><t>After.</t></p>'
    return build_docx(body_xml, {"word/_rels/document.xml.rels": relationships, f"word/{part_name}": content})


def build_odt(body_xml):
    return build_zip({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": f"<d>{body_xml}</d>"})


@pytest.mark.parametrize(
    ("paragraph_properties", "run_properties", "expected_text"),
    [
        ("", "<vanish/>", "Mill."),
        ("", '<rStyle val="Derived"/>', "Mill."),
        ('<pStyle val="Secret"/>', "", "Mill."),
        ("", '<vanish val="0"/>', "Mill.\nWheel."),
        ('<pStyle val="Secret"/>', '<vanish val="false"/>', "Mill.\nWheel."),
        ("<rPr><vanish/></rPr>", "", "Mill.\nWheel."),
        ("", "<rPrChange><rPr><vanish/></rPr></rPrChange>", "Mill.\nWheel."),
    ],
)
def test_docx_omits_hidden_runs(extract_page, paragraph_properties, run_properties, expected_text):
    body_xml = (
        f"<p><t>Mill.</t></p><p><pPr>{paragraph_properties}</pPr><r><rPr>{run_properties}</rPr><t>Wheel.</t></r></p>"
    )
    assert extract_page(build_docx(body_xml, {"word/styles.xml": WORD_STYLES})).text == expected_text


@pytest.mark.parametrize(
    ("part_name", "content"),
    [
        ("a.html", '<style>p {}</style><p>河边的粮仓<span style="display:none">x</span></p>'),
        ("a.mht", "MIME-Version: 1.0\nContent-Type: text/html; charset=gbk\n\n<p>河边的粮仓</p>".encode("gbk")),
        ("a.txt", "河边的粮仓\r\n"),
        ("a.docx", build_docx("<p><t>河边的粮仓</t></p>")),
    ],
    ids=["html", "mhtml", "text", "docx"],
)
def test_docx_includes_embedded_file_at_its_position(extract_page, part_name, content):
    assert extract_page(build_docx_with_chunk(part_name, content)).text == "Before.\n河边的粮仓\nAfter."


def test_docx_with_embedded_rtf_is_rejected(extract_page):
    assert "RTF" in extract_page(build_docx_with_chunk("a.rtf", r"{\rtf1 Mill}")).error


def test_docx_exceeding_embedding_depth_is_rejected(extract_page):
    data = build_docx("<p><t>Mill</t></p>")
    for _ in range(6):
        data = build_docx_with_chunk("a.docx", data)
    assert extract_page(data).code == "over-limit"


def test_docx_text_box_follows_its_paragraph(extract_page):
    body_xml = "<p><t>The mi</t><txbxContent><p><t>Box</t></p></txbxContent><t>ll turns.</t></p><p><t>End.</t></p>"
    assert extract_page(build_docx(body_xml)).text == "The mill turns.\nBox\nEnd."


def test_odt_notes_follow_body(extract_page):
    note_xml = "<note><note-citation>1</note-citation><note-body><p>A note.</p></note-body></note>"
    assert (
        extract_page(build_odt(f"<p>The mill{note_xml} turns.</p><p>End.</p>"), "a.odt").text
        == "The mill turns.\nEnd.\nA note."
    )


def test_odt_omits_hidden_text(extract_page):
    body_xml = (
        '<style name="T1"><text-properties display="none"/></style>'
        '<p>The <span style-name="T1">old </span>mill.</p><section display="none"><p>Draft</p></section>'
    )
    assert extract_page(build_odt(body_xml), "a.odt").text == "The mill."


@pytest.mark.parametrize(
    ("dates_xml", "expected_date"),
    [
        ("<date>0101-01-01T00:00:00+00:00</date>", None),
        ('<date event="modification">2025-01-02</date>', None),
        ('<date event="modification">2025-01-02</date><date event="publication">2019-05-06</date>', "2019-05-06"),
    ],
)
def test_epub_date_is_publication_date(extract_page, dates_xml, expected_date):
    opf = EPUB_MEMBERS["b/book.opf"].replace("<date>2024-03-25</date>", dates_xml)
    assert extract_page(build_zip(EPUB_MEMBERS | {"b/book.opf": opf})).date == expected_date
