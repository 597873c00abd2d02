"""The extractor's handling of malformed input, and its lazy imports."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simindex import extract
from simindex.extraction.markdown import extract_markdown, extract_visible_text
from tests.extraction.helpers import ARTICLE_URL, FILLER
from tests.support.samples import parse_content

TAGS = ["div", "p", "a href=x", "h1", "li", "ul", "table", "td", "nav", "pre", "title", "svg", "aside", "b hidden"]
START_TAGS = [f"<{tag}>" for tag in TAGS]
END_TAGS = [f"</{tag.split()[0]}>" for tag in TAGS]
FIXED_FRAGMENTS = st.sampled_from([*START_TAGS, *END_TAGS, FILLER, "河边", "5-6"])
RANDOM_FRAGMENTS = st.text(st.characters(exclude_categories=["Cc"]), max_size=3)
TAG_SOUP = st.lists(FIXED_FRAGMENTS | RANDOM_FRAGMENTS, max_size=40).map("".join)

PLAIN_TEXT_SCRIPT = """
import sys
from simindex.extraction.extractor import extract_content

extract_content("", "Some words.", "text")
print(sorted({"turbohtml", "numpy", "html2text"} & set(sys.modules)))
"""


@settings(max_examples=300)
@given(html=TAG_SOUP)
def test_extract_tag_soup_returns_stripped_lines_without_duplication(html):
    text = parse_content(ARTICLE_URL, html, "html").text

    lines = text.split("\n") if text else []
    for line in lines:
        assert line != ""
        assert line == line.strip()
    assert text.count(FILLER) <= html.count(FILLER)
    # Markdown may reformat FILLER, so one of its words is counted instead.
    assert extract_markdown(ARTICLE_URL, html).count("orchard") >= text.count("orchard")
    assert extract_visible_text(html).count("orchard") <= html.count("orchard")


@pytest.mark.parametrize("content_kind", ["html", "text"])
def test_extract_replaces_lone_surrogate(content_kind):
    (page,) = extract({content_kind: f"<h1>Ferry \ud83d</h1>\n<p>{FILLER} \ud83d</p>"})

    assert "Ferry \ufffd" in page.title
    assert f"{FILLER} \ufffd" in page.text


def test_extract_plain_text_does_not_import_html_dependencies():
    process = subprocess.run([sys.executable, "-c", PLAIN_TEXT_SCRIPT], capture_output=True, text=True, check=True)
    assert process.stdout == "[]\n"
