"""Extracting text and front matter from Markdown."""

import pytest

from tests.formats.helpers import MARKDOWN_BODY, MARKDOWN_PLAIN_TEXT


@pytest.mark.parametrize(
    "preamble",
    [
        pytest.param("---\ntitle: The mill\ndate: 2024-03-25\ntags: [a, b]\n---\n", id="yaml"),
        pytest.param("+++\ntitle = 'The mill'\ndate = 2024-03-25\n+++\n\n# The mill\n", id="toml"),
        pytest.param("\ufeff---\r\n发布时间: 2024年3月25日\r\n---\r\n# The mill\r\n", id="chinese with bom and crlf"),
    ],
)
def test_markdown_front_matter_sets_fields_and_is_excluded_from_text(extract_page, preamble):
    page = extract_page(preamble + MARKDOWN_BODY, "note.md")
    assert page.title == "The mill"
    assert page.date == "2024-03-25"
    assert page.text == MARKDOWN_PLAIN_TEXT


def test_markdown_with_excessive_markup_is_read_as_plain_text(extract_page):
    markdown = "[" * 300_000 + "mill"
    assert extract_page(markdown, "note.md").text == markdown


@pytest.mark.parametrize(
    "hidden_html",
    [
        "<!-- a > b -->",
        "<!--\nDraft\n\n```\ncode\n```\n\n# Heading\n-->",
        "<STYLE media='print'>\np > a {}\n\nb {}\n</STYLE>",
        "<script>\nlet a = `b`;\n</script>",
        '<span style="display: none">Draft</span>',
        "<div hidden>\n\nDraft\n\n</div>",
    ],
)
@pytest.mark.parametrize("separator", ["", "\n\n"], ids=["inline", "block"])
def test_markdown_omits_hidden_html(extract_page, hidden_html, separator):
    markdown = f"The mill {separator}{hidden_html}{separator}turns."
    assert extract_page(markdown, "note.md").text.split() == ["The", "mill", "turns."]


@pytest.mark.parametrize("template", ["`{}`", "```html\n{}\n```", "    {}"], ids=["span", "fence", "indented"])
def test_markdown_keeps_html_in_code(extract_page, template):
    code = "<!-- mill --><style>p {}</style>"
    assert extract_page(f"Write this.\n\n{template.format(code)}\n", "note.md").text == f"Write this.\n{code}"


def test_markdown_keeps_text_after_unclosed_tag(extract_page):
    markdown = "A <script> element and a List<String> differ."
    assert extract_page(markdown, "note.md").text == markdown
