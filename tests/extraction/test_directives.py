"""Indexing directives of a page: canonical URL, noindex and hreflang, from markup and from HTTP headers."""

import pytest

from simindex import Index
from simindex.storage import repeated_urls
from tests.support.http_server import MockResponse
from tests.support.samples import generate_text, make_html, write_json_lines

PAGE_URL = "https://shop.example/en/chairs/oak"
PAGE_HTML = make_html("Oak", generate_text(1))
DIRECTIVE_HEADERS = {
    "Link": '</main>; rel="canonical", </fr>; rel=alternate; hreflang=fr',
    "X-Robots-Tag": "otherbot: none",
}


def assert_directives(page, *, canonical=None, noindex=False, hreflang=None):
    """Assert that `page` has these directives and no others."""
    assert page.canonical == canonical
    assert page.noindex == noindex
    assert page.hreflang == (hreflang or {})


def get_repeated_urls(index):
    """Return, by page URL, the other URLs at which a crawl received the same page."""
    with index._store.begin_read() as transaction:
        rows_by_page_url = repeated_urls.get_repeated_urls_by_page(transaction)
    return {page_url: [row.url for row in rows] for page_url, rows in rows_by_page_url.items()}


@pytest.mark.parametrize(
    ("head", "expected_directives"),
    [
        ("", {}),
        ('<link rel="Canonical" href=" ../oak#top ">', {"canonical": "https://shop.example/en/oak"}),
        ('<base href="/zh/"><link rel=canonical href="橡">', {"canonical": "https://shop.example/zh/%E6%A9%A1"}),
        ('<link rel=canonical href="/a"><link rel=canonical href="/b">', {}),
        ('<link rel=canonical href="">', {}),
        ('<meta name="ROBOTS" content="NOINDEX, follow">', {"noindex": True}),
        ('<meta name="googlebot" content="none">', {"noindex": True}),
        ('<meta name="robots" content="nofollow, max-image-preview:none">', {}),
        ('<meta name="description" content="How noindex works">', {}),
        ('<link rel=alternate hreflang="zh-CN" href="/zh">', {"hreflang": {"zh-cn": "https://shop.example/zh"}}),
    ],
)
def test_directives_are_read_from_markup(head, expected_directives):
    with Index() as index:
        index.add([{"url": PAGE_URL, "html": head + PAGE_HTML}])
        assert_directives(index.show(PAGE_URL), **expected_directives)


def test_directives_are_read_from_headers(index, http_server):
    url = http_server.get_url("/a")
    http_server["/a"] = MockResponse(PAGE_HTML, headers=DIRECTIVE_HEADERS)

    index.add([url])

    assert_directives(
        index.show(url), canonical=http_server.get_url("/main"), hreflang={"fr": http_server.get_url("/fr")}
    )


def test_directives_change_updates_page_with_same_text(index, http_server):
    url = http_server.get_url("/a")
    http_server["/a"] = MockResponse(PAGE_HTML, headers=DIRECTIVE_HEADERS)
    index.add([url])

    http_server["/a"] = MockResponse(PAGE_HTML, headers={"X-Robots-Tag": "noindex"})
    (outcome,) = index.add([url])

    assert outcome.status == "updated"
    assert_directives(index.show(url), noindex=True)


@pytest.fixture
def crawled_page_url(index, http_server):
    """The URL of a page in `index` that has directives, and that the crawl also received with a query string."""
    head = '<link rel=canonical href="/list"><meta name=robots content=noindex><link rel=alternate hreflang=de href=/d>'
    links = '<a href="/list">chairs</a> <a href="/list?sort=price">by price</a>'
    http_server["/"] = make_html("Shop", generate_text(2)) + links
    http_server["/list"] = http_server["/list?sort=price"] = head + make_html("Chairs", generate_text(1))
    index.crawl(http_server.get_url("/"))
    return http_server.get_url("/list")


def test_export_preserves_directives_and_repeated_urls(index, crawled_page_url, http_server, tmp_path):
    export_path = write_json_lines(tmp_path / "export.jsonl", *index.export())

    with Index(tmp_path / "restored.db") as restored_index:
        restored_index.add([export_path])

        assert_directives(
            restored_index.show(crawled_page_url),
            canonical=crawled_page_url,
            noindex=True,
            hreflang={"de": http_server.get_url("/d")},
        )
        assert get_repeated_urls(restored_index) == {crawled_page_url: [f"{crawled_page_url}?sort=price"]}


def test_remove_deletes_repeated_urls_of_page(index, crawled_page_url):
    assert get_repeated_urls(index) == {crawled_page_url: [f"{crawled_page_url}?sort=price"]}

    index.remove([crawled_page_url])

    assert get_repeated_urls(index) == {}
