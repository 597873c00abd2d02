"""Conversion of a page to Markdown and to visible text."""

import pytest

from simindex.extraction.markdown import extract_markdown, extract_visible_text
from simindex.sources.loader import convert_with_html2text
from tests.support.samples import parse_content

PAGE_URL = "https://town.example/news/1.html"
SENTENCE_PREFIX = "For sixty years the night ferry has carried bakers, nurses and stranded students across the"
PAGE_HTML = f"""<title>The night ferry | Town Crier</title><script>var a;</script>
<nav><a href="/">Home</a></nav><h1>The night ferry</h1>
<p>{SENTENCE_PREFIX} <a href="../estuary">estuary</a>.</p><div class="share"><p>Tell a friend</p></div>
<h2>What <em>changes</em></h2><ol><li>The tunnel opens in spring<li>The boat goes to a museum</ol>
<p hidden>Thank you</p><footer>© Town Crier</footer>"""


def test_extract_markdown_preserves_structure_of_main_text():
    assert extract_markdown(PAGE_URL, PAGE_HTML) == (
        "# The night ferry\n\n"
        f"{SENTENCE_PREFIX} [estuary](https://town.example/estuary).\n\n"
        "## What _changes_\n\n"
        "  1. The tunnel opens in spring\n"
        "  2. The boat goes to a museum\n"
    )


def test_extract_markdown_escapes_html_and_drops_javascript_links():
    html = f"<p>{SENTENCE_PREFIX} &lt;script&gt; <a href='javascript:go()'>river</a>.</p>"
    assert extract_markdown(PAGE_URL, html) == f"{SENTENCE_PREFIX} &lt;script> river.\n"


def test_extract_visible_text_includes_title_and_boilerplate():
    lines = [line for line in extract_visible_text(PAGE_HTML).splitlines() if line]
    assert lines == [
        "The night ferry | Town Crier",
        "Home",
        "The night ferry",
        f"{SENTENCE_PREFIX} estuary.",
        "Tell a friend",
        "What changes",
        "The tunnel opens in spring",
        "The boat goes to a museum",
        "© Town Crier",
    ]


@pytest.mark.parametrize("markdown", [True, False])
def test_convert_with_html2text_leaves_plain_text_unchanged(markdown):
    page = parse_content(PAGE_URL, b"1. One *two*")
    assert convert_with_html2text(page, markdown=markdown) == "1. One *two*"
