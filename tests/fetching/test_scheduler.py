"""Tests for scheduling many fetches: concurrency, backpressure, conditional requests and sitemap indexes."""

import gzip
import threading
import time
from contextlib import ExitStack

import pytest

from simindex.fetching import host_queue
from simindex.models.options import ReadOptions
from simindex.models.pages import CacheValidators, RawPage
from simindex.sources.reader import read_sources
from tests.fetching.helpers import PAGE_HTML, fetch_all, fetch_single, make_page_urls
from tests.support.http_server import MockHttpServer, MockResponse, make_redirect, make_sitemap


@pytest.fixture
def sitemap_index_url(server):
    """The URL of a sitemap index that lists itself and a gzipped sitemap of /a and /tag/b."""
    sitemap = make_sitemap(server.get_url("/a"), server.get_url("/tag/b"))
    server["/map.gz"] = gzip.compress(sitemap.encode())
    server["/index"] = make_sitemap(server.get_url("/index"), server.get_url("/map.gz"), index=True)
    return server.get_url("/index")


def get_simindex_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("simindex")}


def test_slow_host_blocks_neither_other_hosts_nor_close(server, other_server):
    server["*"] = MockResponse(PAGE_HTML, delay_seconds=60)
    urls = [*make_page_urls(server, 3000), other_server.get_url("/a")]
    initial_threads = get_simindex_threads()

    pages = read_sources(urls, ReadOptions(concurrency=3))
    assert next(pages).url == other_server.get_url("/a")

    pages.close()
    assert get_simindex_threads() <= initial_threads


def test_hosts_are_fetched_concurrently():
    host_count = 12
    barrier = threading.Barrier(host_count, timeout=20)

    def serve_after_barrier(_request):
        barrier.wait()
        return PAGE_HTML

    with ExitStack() as stack:
        servers = [stack.enter_context(MockHttpServer({"/": serve_after_barrier})) for _ in range(host_count)]
        results = fetch_all(*(server.get_url() for server in servers))

    assert [type(result) for result in results] == [RawPage] * host_count


def test_hosts_beyond_active_host_limit_are_all_fetched(server, other_server, monkeypatch):
    monkeypatch.setattr(host_queue, "MAX_ACTIVE_HOST_COUNT", 1)
    urls = sorted(make_page_urls(server, 40) + make_page_urls(other_server, 40))
    server["/map"] = make_sitemap(*urls)
    server["*"] = PAGE_HTML
    other_server["*"] = PAGE_HTML

    pages = fetch_all(server.get_url("/map"))

    assert [page.url for page in pages] == urls


def test_backpressure_pauses_fetching_for_slow_consumer(server):
    server["*"] = PAGE_HTML
    pages = read_sources(make_page_urls(server, 100), ReadOptions(concurrency=2))

    next(pages)
    time.sleep(0.3)

    assert len(server.requests) <= 6
    assert len(list(pages)) == 99


def test_conditional_fetch_skips_download_of_unchanged_pages(server):
    """/a is validated by its ETag, /b by Last-Modified after a redirect, and /c by the sitemap's lastmod."""
    server["/a"] = MockResponse(PAGE_HTML, headers={"ETag": '"1"'})
    server["/b"] = MockResponse(PAGE_HTML, headers={"Last-Modified": "Mon, 25 Mar 2024 02:00:00 GMT"})
    server["/c"] = PAGE_HTML
    server["/old"] = make_redirect("/b")
    server["/map"] = make_sitemap(server.get_url("/a"), server.get_url("/old"), (server.get_url("/c"), "2024-03-25"))
    pages = fetch_all(server.get_url("/map"))
    validators_by_url = {url: page.validators for page in pages for url in (page.url, *page.aliases)}
    server.requests.clear()

    def get_validators(url):
        assert threading.current_thread() is threading.main_thread()
        return validators_by_url.get(url)

    results = fetch_all(server.get_url("/map"), get_validators=get_validators)

    assert [result.status for result in results] == ["unchanged"] * 3
    assert [request.path for request in server.requests if request.status == 200] == ["/map"]


def test_conditional_fetch_records_new_redirect_despite_same_etag(server):
    server["/old"] = make_redirect("/a")
    server["/a"] = MockResponse(PAGE_HTML, headers={"ETag": '"1"'})
    validators_by_url = {server.get_url("/old"): CacheValidators(etag='"1"')}

    page = fetch_single(server.get_url("/old"), get_validators=validators_by_url.get)

    assert page.aliases == (server.get_url("/old"),)


def test_sitemap_index_leads_only_to_included_pages(server, sitemap_index_url):
    page = fetch_single(sitemap_index_url, include=("*/a",))

    assert page.url == server.get_url("/a")
    assert page.origin == server.get_url("/map.gz")
    assert "/tag/b" not in server.requested_paths


def test_sitemap_index_fails_without_follow_listings(sitemap_index_url):
    failure = fetch_single(sitemap_index_url, follow_listings=False)

    assert failure.reason == "not a page but a sitemap"


def test_sitemap_index_nesting_is_limited(server):
    server["/robots.txt"] = ""
    server["*"] = lambda request: make_sitemap(server.get_url(request.path + "x"), index=True)

    failure = fetch_single(server.get_url("/x"))

    assert "deeper than the limit" in failure.reason
