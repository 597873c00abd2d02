"""Detection of a page's encoding and content type, and rejection of binary or oversized content."""

import random

import pytest

from simindex import extract
from simindex.errors import PageError
from simindex.formats.limits import MAX_PAGE_BYTES, MAX_PAGE_TAG_COUNT
from simindex.formats.streams import decompress_stream
from simindex.text.encoding import decode_text
from tests.support.http_server import MockResponse
from tests.support.samples import parse_content

SIMPLIFIED_TEXT = "河边那座空了二十年的粮仓，上个月改成了镇里的第一座图书馆。"
TRADITIONAL_TEXT = "河邊那座空了二十年的糧倉，上個月改成了鎮裡的第一座圖書館。"
JAPANESE_TEXT = "川沿いの古い倉庫が、先月町で最初の図書館になりました。"
SIMPLIFIED_PARAGRAPH = (
    "河西的三座老粮仓空置多年，去年秋天被几个年轻人租了下来，改成了对外开放的陶艺工坊。"
    "仓房的厚墙冬暖夏凉，正好用来阴干泥坯，原先的通风口则改成了采光的小窗。"
    "每到周末，附近的居民就带着孩子来学拉坯，烧好的碗碟可以在半个月以后取走。"
)
TOO_SHORT_TO_DETECT = pytest.mark.xfail(reason="uchardet misdetects the encoding of this short text", strict=True)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SIMPLIFIED_TEXT, "utf-8"),
        (SIMPLIFIED_TEXT, "utf-8-sig"),
        (SIMPLIFIED_TEXT, "utf-16"),
        (SIMPLIFIED_PARAGRAPH, "gbk"),
        (SIMPLIFIED_TEXT + "𠀀", "gb18030"),
        pytest.param(SIMPLIFIED_TEXT, "gbk", marks=TOO_SHORT_TO_DETECT),
        pytest.param(SIMPLIFIED_TEXT[:8], "gbk", marks=TOO_SHORT_TO_DETECT),
        (TRADITIONAL_TEXT, "big5"),
        (JAPANESE_TEXT, "shift_jis"),
        (JAPANESE_TEXT, "euc-jp"),
        (JAPANESE_TEXT, "iso2022_jp"),
        ("The café’s naïve newcomer won’t miss the cold benches.", "cp1252"),
    ],
)
def test_encoding_is_detected_from_bytes(text, encoding):
    content = text.encode(encoding)

    assert decode_text(content) == text
    assert parse_content("note", content).text == text


@pytest.mark.parametrize("stray_byte", [b"\xe9", b"\xa9", b"\xae", b"\xa0", b"\x92", b"\xff"])
def test_decode_text_replaces_only_stray_byte_in_head(stray_byte):
    html = f'<meta charset="utf-8"><meta name="generator" content="Mill@ CMS"><p>{SIMPLIFIED_PARAGRAPH}</p>'

    assert decode_text(html.encode().replace(b"@", stray_byte)) == html.replace("@", "\ufffd")


@TOO_SHORT_TO_DETECT
def test_decode_text_replaces_only_stray_byte_before_single_sentence():
    html = f'<meta charset="utf-8"><meta name="generator" content="Mill@ CMS"><p>{SIMPLIFIED_PARAGRAPH[:41]}</p>'

    assert decode_text(html.encode().replace(b"@", b"\xa9")) == html.replace("@", "\ufffd")


@pytest.mark.parametrize(("declared_encoding", "encoding"), [("gbk", "utf-8"), ("utf-8", "gbk")])
def test_decode_text_ignores_wrong_meta_charset(declared_encoding, encoding):
    html = f"<meta charset={declared_encoding}><p>{SIMPLIFIED_TEXT}</p>"

    assert decode_text(html.encode(encoding)) == html


@pytest.mark.parametrize("text", ["", "é", "中", "🚚 Free delivery", "\x1b[0m中文", "a~{b~}c"])
def test_decode_text_preserves_short_utf8(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("GB2312", "gbk", "镕"),
        ("iso-8859-1", "cp1252", "won’t"),
        ("ks_c_5601-1987", "cp949", "똠"),
        ("shift_jis", "cp932", "①"),
        ("utf-7", "utf-7", "粮仓"),
        ("hz-gb-2312", "hz", "粮仓"),
    ],
)
def test_decode_text_applies_declared_charset(charset, codec, text):
    assert decode_text(text.encode(codec), charset) == text


@pytest.mark.parametrize("charset", ["us-ascii", "unknown-8bit", "hex", "idna", "utf\0"])
def test_decode_text_ignores_unusable_charset(charset):
    assert decode_text(SIMPLIFIED_PARAGRAPH.encode("gbk"), charset) == SIMPLIFIED_PARAGRAPH


def test_encoding_is_detected_between_long_ascii_scripts():
    text = "var a = 1;" * 20_000 + SIMPLIFIED_TEXT * 3 + "var b = 2;" * 20_000

    assert decode_text(text.encode("gbk")) == text


def test_decode_text_detects_utf8_with_truncated_last_character():
    assert decode_text(SIMPLIFIED_TEXT.encode()[:-1]) == SIMPLIFIED_TEXT[:-1] + "\ufffd"


@pytest.mark.parametrize(
    ("text", "encoding", "extension_bytes", "extension_text"),
    [(SIMPLIFIED_PARAGRAPH, "gbk", b"\x805", "€5"), (TRADITIONAL_TEXT, "big5", b"\xf9\xda", "恒")],
    ids=["gbk", "big5"],
)
def test_decode_text_supports_browser_codec_extensions(text, encoding, extension_bytes, extension_text):
    assert decode_text(text.encode(encoding) * 3 + extension_bytes) == text * 3 + extension_text


@pytest.mark.parametrize("meta_template", ["", "<meta charset=utf-8>", "<meta charset={}>"])
@pytest.mark.parametrize("end_tag", [b"</title>", b"</p>"])
@pytest.mark.parametrize(
    ("text", "encoding"), [(SIMPLIFIED_TEXT, "gbk"), (TRADITIONAL_TEXT, "big5"), (SIMPLIFIED_TEXT, "utf-8")]
)
def test_truncated_character_does_not_corrupt_following_text(text, encoding, end_tag, meta_template):
    html = f"{meta_template.format(encoding)}<title>{text[:9]}</title><p>{text}</p><p>{text * 3}</p>"
    truncated_character = "中".encode(encoding)[:-1]
    content = html.encode(encoding).replace(end_tag, truncated_character + end_tag, 1)

    assert text * 3 in parse_content("a.html", content).text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_stream_with_bom_is_transcoded_to_utf8(encoding):
    content = SIMPLIFIED_TEXT.encode(encoding)
    chunk_size = 5
    source_chunks = (content[offset : offset + chunk_size] for offset in range(0, len(content), chunk_size))

    head, chunks = decompress_stream(source_chunks)

    assert head == SIMPLIFIED_TEXT.encode()
    assert b"".join(chunks) == SIMPLIFIED_TEXT.encode()


def test_plain_text_changes_only_in_bom_newlines_and_surrogates():
    page = next(extract({"text": "\ufeffa <b  c\r\n\rd\ud800"}))

    assert page.text == "a <b  c\n\nd\ufffd"


@pytest.mark.parametrize("text", ["How to use the <title> tag\nPut it in the head.", "Start with <html> and go on."])
def test_plain_text_that_mentions_tag_is_not_parsed_as_html(text, http_server, tmp_path):
    markdown_path = tmp_path / "note.md"
    markdown_path.write_text(text)
    http_server["/"] = MockResponse(text, headers={"Content-Type": "text/plain"})

    file_page, fetched_page = extract([markdown_path, http_server.get_url()])

    assert file_page.text.split() == text.split()
    assert fetched_page.text.split() == text.split()
    assert parse_content("-", text.encode()).text == text


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [("<p>One</p>", "One"), ("Warning\n<!DOCTYPE html>\n<html><body><p>One", "Warning\nOne")],
)
def test_content_sniffing_detects_html(content, expected_text):
    assert parse_content("page", content).text == expected_text


@pytest.mark.parametrize("content", ["<Acme Ltd> said that 1 < 2.", "Write <b>this</b> for bold."])
def test_content_sniffing_detects_plain_text_with_angle_brackets(content):
    assert parse_content("page", content).text == content


@pytest.mark.parametrize("declared_kind", ["html", "text", None])
@pytest.mark.parametrize(
    ("content", "expected_reason"),
    [
        pytest.param(b"%!PS-Adobe-3.0\n", "a PostScript file", id="postscript"),
        pytest.param(b"\x89PNG\r\n\x1a\n", "an image", id="png"),
        pytest.param(b"PK\x03\x04", "a ZIP", id="zip"),
        pytest.param(random.Random(1).randbytes(2000), "a binary file", id="random"),
        pytest.param("No mark".encode("utf-16-le"), "UTF-16 without a byte order mark", id="utf-16-without-bom"),
    ],
)
def test_binary_content_is_rejected_regardless_of_declared_kind(content, expected_reason, declared_kind):
    with pytest.raises(PageError, match=f"^a.html: .*{expected_reason}"):
        parse_content("a.html", content, declared_kind)


def test_page_above_size_limit_is_rejected():
    with pytest.raises(PageError, match="larger than the limit of 20 MB"):
        parse_content("a.html", b"a" * (MAX_PAGE_BYTES + 1), "text")


def test_page_above_tag_limit_is_rejected():
    with pytest.raises(PageError, match="more than 2,000,000 tags"):
        parse_content("a.html", b"<b>" * (MAX_PAGE_TAG_COUNT + 1), "html")


@pytest.mark.parametrize("start_tags", ["<div>", "<b>", "<ul><li>"])
def test_page_with_deeply_nested_tags_is_parsed(start_tags):
    assert parse_content("a.html", start_tags * 100_000 + SIMPLIFIED_TEXT, "html").text == SIMPLIFIED_TEXT
