"""A shortened article is stored once it has lasted, whereas a teaser or a site's notice never is."""

import pytest

from simindex import ReadOptions
from tests.indexing.helpers import execute_statements
from tests.indexing.test_update_policy import PLACEHOLDER_TEMPLATES, recheck_pages
from tests.support.http_server import MockResponse
from tests.support.samples import generate_chinese_text, generate_text, make_html

TITLE = "The night ferry"
LEAD = generate_text("lead", 50)
PARAGRAPHS = [LEAD, generate_text("middle", 250), generate_text("end", 300)]
ARTICLE_HTML = make_html(TITLE, *PARAGRAPHS)
MAINTENANCE_HTML = make_html(*PLACEHOLDER_TEMPLATES[0])


def add_article(index, http_server, response=ARTICLE_HTML):
    """Add the page that `response` serves, and return its URL and its stored text."""
    url = http_server.get_url("/a")
    http_server["/a"] = response
    index.add(url)
    return url, index.show(url).text


@pytest.mark.parametrize(
    "short_html",
    [
        pytest.param(make_html(TITLE, LEAD), id="abridged"),
        pytest.param(make_html(TITLE, generate_text("summary", 40)), id="summarized"),
        pytest.param(make_html("Retracted", generate_text("apology", 40)), id="retracted"),
        pytest.param(make_html("撤稿声明", "经核实，本报此前关于夜班渡轮的报道失实，现予撤回并向读者致歉。"), id="zh"),
    ],
)
def test_shortened_article_is_stored_in_third_run(index, http_server, short_html):
    url, old_text = add_article(index, http_server)
    http_server["/a"] = short_html

    statuses = [recheck_pages(index)["a"][0] for _ in range(3)]

    assert statuses == ["failed", "failed", "updated"]
    assert index.show(url, version=1).text == old_text
    assert index.failures() == []


def test_shortened_article_is_not_stored_at_once_after_other_failures(sqlite_index, http_server):
    add_article(sqlite_index, http_server)
    http_server["/a"] = [MAINTENANCE_HTML, MAINTENANCE_HTML, make_html(TITLE, LEAD)]

    assert [recheck_pages(sqlite_index)["a"][0] for _ in range(3)] == ["failed"] * 3


@pytest.mark.parametrize("text", [generate_text(1, 400), generate_chinese_text(1, 700)], ids=["latin", "chinese"])
def test_lasting_placeholder_never_replaces_article(sqlite_index, http_server, text):
    templates = [*PLACEHOLDER_TEMPLATES, ["{title}", "{lead}…"], ["{title}", "{half}", "Subscribe to read the rest."]]
    for number in range(len(templates)):
        http_server[f"/{number}"] = make_html(TITLE, text)
        sqlite_index.add(http_server.get_url(f"/{number}"), options=ReadOptions(site=f"s{number}", host_rate=1000))
    fields = {"title": TITLE, "lead": text[: len(text) // 8], "half": text[: len(text) // 2]}
    for number, template in enumerate(templates):
        http_server[f"/{number}"] = make_html(*(part.format(**fields) for part in template))

    for _ in range(4):
        recheck_pages(sqlite_index)

    assert {page["text"] for page in sqlite_index.export()} == {text}


@pytest.mark.parametrize("etag", ['"article"', '"teaser"'])
def test_teaser_does_not_replace_page_with_unrecorded_credentials(index, http_server, etag):
    url, old_text = add_article(index, http_server, MockResponse(ARTICLE_HTML, headers={"ETag": '"article"'}))
    execute_statements(index, "UPDATE pages SET extractor_version = 1")
    http_server["/a"] = MockResponse(make_html(TITLE, *PARAGRAPHS[:2]), headers={"ETag": etag})

    assert recheck_pages(index) == {"a": ("skipped", "needs-credentials")}
    assert index.show(url).text == old_text


def test_placeholder_with_same_etag_is_not_taken_for_reextraction(sqlite_index, http_server):
    add_article(sqlite_index, http_server, MockResponse(ARTICLE_HTML, headers={"ETag": '"a"'}))
    execute_statements(sqlite_index, "UPDATE pages SET extractor_version = 3")
    http_server["/a"] = MockResponse(MAINTENANCE_HTML, headers={"ETag": '"a"'})

    assert recheck_pages(sqlite_index) == {"a": ("failed", "stand-in")}
