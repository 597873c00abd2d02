"""Helpers shared by the sync tests."""

from simindex import ReadOptions
from tests.support.http_server import MockResponse, make_sitemap
from tests.support.samples import generate_text, make_html

NO_RETRY_OPTIONS = ReadOptions(retries=0)


def make_article_response(seed, etag=None):
    headers = {"ETag": f'"{etag}"'} if etag else {}
    return MockResponse(make_html(f"Story {seed}", generate_text(seed)), headers=headers)


def watch_sitemap(index, server, *paths, lastmods=None, **options):
    """Serve a sitemap of `paths` and watch it. `lastmods` maps a path to its `lastmod` value, if it has one."""
    lastmods = lastmods or {}
    entries = [(server.get_url(path), lastmods[path]) if path in lastmods else server.get_url(path) for path in paths]
    server["/sitemap.xml"] = make_sitemap(*entries)
    index.watch(server.get_url("/sitemap.xml"), options=NO_RETRY_OPTIONS, **options)


def get_statuses_by_name(sync_result):
    """Return the status of each outcome by the last path segment of its URL. Unchanged pages have no outcome."""
    return {outcome.url.rpartition("/")[2]: outcome.status for outcome in sync_result.outcomes}


def pop_page_requests(server):
    """Return the HTTP status by requested path, without robots.txt and sitemaps, and clear the request log."""
    statuses = {
        request.path: request.status for request in server.requests if not request.path.endswith((".txt", ".xml"))
    }
    server.requests.clear()
    return statuses
