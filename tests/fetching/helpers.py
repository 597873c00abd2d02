"""Sample content and helper functions for the fetching tests."""

from simindex.models.options import ReadOptions
from simindex.models.sources import DiscoveredUrl
from simindex.sources.reader import read_sources

PAGE_HTML = "<html><p>The mill turns again.</p></html>"


def fetch_all(*sources, get_validators=None, **options):
    """Read `sources` with the ReadOptions in `options`, and return the results sorted by URL."""
    results = read_sources(sources, ReadOptions(**options), get_validators)
    return sorted(results, key=lambda result: result.url)


def fetch_single(source, **options):
    """Return the result of `source`, which must have exactly one."""
    [result] = fetch_all(source, **options)
    return result


def make_discovered_url(server, path):
    """Return `path` on `server` as if that server's home page linked to it."""
    return DiscoveredUrl(server.get_url(path), server.get_url())


def make_page_urls(server, url_count):
    """Return the URLs /0, /1, ... on `server`."""
    return [server.get_url(f"/{page_id}") for page_id in range(url_count)]


def get_header_values(server, header_name):
    """Return the distinct values of `header_name` that `server` received. None stands for a request without it."""
    return {request.headers[header_name] for request in server.requests}
