"""Tests for blocking private addresses and local files. DNS and the transport are mocked, so nothing is sent."""

import httpx
import pytest

from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import DiscoveredUrl, FileSource, UrlList
from simindex.sources.reader import SourceReader
from tests.support.http_server import make_sitemap

PUBLIC_IP = "93.184.216.34"
PRIVATE_IP = "10.0.0.5"
DNS_RECORDS = {
    "town.example": [PUBLIC_IP],
    "wiki.example": [PRIVATE_IP],
    "docs.example": ["10.0.0.6"],
    "both.example": [PRIVATE_IP, PUBLIC_IP],
    "localhost": ["127.0.0.1"],
    "2130706433": ["127.0.0.1"],
}
PRIVATE_HOSTS = [
    "wiki.example",
    "localhost",
    "2130706433",  # 127.0.0.1 as an integer
    "127.0.0.1",
    "0.0.0.0",
    "169.254.169.254",  # Link-local
    "100.64.0.1",  # Carrier-grade NAT
    "192.168.1.1:8080",
    "224.0.0.1",  # Multicast
    "[::1]",
    "[::ffff:10.0.0.5]",  # IPv4-mapped
    "[fd00::1]",  # Unique local
    "[64:ff9b::a00:5]",  # 10.0.0.5 through NAT64
    "[2002:a00:5::]",  # 10.0.0.5 through 6to4
]


class MockNetwork:
    """A mock resolver and transport. `routes` maps a path on any host to an HTML string or an httpx.Response."""

    def __init__(self, routes=None, resolver=DNS_RECORDS.__getitem__):
        self.requests = []
        self._routes = routes or {}
        self._resolver = resolver

    @property
    def requested_ips(self):
        """The IP addresses that requests were pinned to."""
        return {request.url.host for request in self.requests}

    def read_sources(self, *sources, **options):
        """Return the results of `sources`, from a new reader with the ReadOptions in `options`."""
        read_options = ReadOptions(host_rate=1000, **options)
        transport = httpx.MockTransport(self._handle_request)
        with SourceReader(read_options, resolver=self._resolver, transport=transport) as reader:
            return list(reader.read_sources(sources))

    def _handle_request(self, request):
        self.requests.append(request)
        response = self._routes.get(request.url.path, "<p>A page</p>")
        return response if isinstance(response, httpx.Response) else httpx.Response(200, html=response)


def make_httpx_redirect(location):
    return httpx.Response(302, headers={"Location": location})


@pytest.mark.parametrize("private_host", PRIVATE_HOSTS)
def test_private_address_is_blocked_from_public_or_untrusted_source(private_host):
    private_url = f"http://{private_host}/secret"
    network = MockNetwork({"/go": make_httpx_redirect(private_url), "/map": make_sitemap(private_url)})

    failures = [
        *network.read_sources("http://town.example/go", "http://town.example/map"),
        *network.read_sources(DiscoveredUrl(private_url, origin="http://town.example/")),
        *network.read_sources(DiscoveredUrl(private_url, origin="")),
        *network.read_sources(private_url, untrusted=True),
    ]

    assert len(failures) == 5
    for failure in failures:
        assert failure.status == "failed"
        assert "private address" in failure.reason
    assert network.requested_ips == {PUBLIC_IP}


def test_private_address_is_blocked_from_robots_txt_redirect():
    network = MockNetwork({"/robots.txt": make_httpx_redirect("http://wiki.example/")})

    network.read_sources(DiscoveredUrl("http://town.example/a", origin="http://town.example/"))

    assert network.requested_ips == {PUBLIC_IP}


def test_local_file_is_blocked_from_remote_content():
    file_url = f"file://{__file__}"
    network = MockNetwork({"/go": make_httpx_redirect(file_url), "/map": make_sitemap(file_url)})
    links = [DiscoveredUrl(url, origin="http://town.example/") for url in (__file__, file_url, "-")]

    failures = network.read_sources("http://town.example/go", "http://town.example/map", *links)

    assert len(failures) == 5
    for failure in failures:
        assert "not an http or https URL" in failure.reason


def test_local_file_is_blocked_from_untrusted_input():
    sources = [__file__, f"file://{__file__}", "-", ".", UrlList(__file__), FileSource(__file__), "missing"]

    failures = MockNetwork().read_sources(*sources, untrusted=True)

    expected_reason = "not an http or https URL, and local files are not allowed"
    assert [failure.reason for failure in failures] == [expected_reason] * len(sources)


def test_dns_rebinding_does_not_change_pinned_address():
    # Only the first lookup returns the public address.
    dns_responses = iter([[PUBLIC_IP]])
    network = MockNetwork({"/go": make_httpx_redirect("/a")}, resolver=lambda _: next(dns_responses, [PRIVATE_IP]))

    [page] = network.read_sources("https://town.example/go")

    assert page.url == "https://town.example/a"
    assert network.requested_ips == {PUBLIC_IP}
    assert {request.headers["Host"] for request in network.requests} == {"town.example"}
    assert {request.extensions["sni_hostname"] for request in network.requests} == {"town.example"}


def test_host_with_public_and_private_addresses_is_fetched_at_public_address():
    network = MockNetwork()

    network.read_sources(DiscoveredUrl("http://both.example/", origin="http://town.example/"))

    assert network.requested_ips == {PUBLIC_IP}


def test_unvisited_private_referrer_cannot_lead_to_other_private_host():
    """The referrer resolves to a private address now, but may have been public when it served the link."""
    network = MockNetwork()

    network.read_sources(DiscoveredUrl("http://169.254.169.254/", origin="http://wiki.example/map"))

    assert network.requests == []


def test_private_sitemap_may_list_pages_of_private_hosts():
    network = MockNetwork({"/map": make_sitemap("http://wiki.example/a", "http://docs.example/a")})

    results = network.read_sources("http://wiki.example/map")

    assert [type(result) for result in results] == [RawPage, RawPage]


def test_private_referrer_may_lead_to_same_host():
    [page] = MockNetwork().read_sources(DiscoveredUrl("http://wiki.example/a", origin="http://wiki.example/"))

    assert isinstance(page, RawPage)


@pytest.mark.parametrize("allowed_host", ["wiki.example", PRIVATE_IP, "10.0.0.4/31"])
def test_allowed_host_is_fetched_but_cannot_redirect_to_other_private_host(allowed_host):
    network = MockNetwork({"/go": make_httpx_redirect("http://docs.example/")})

    results = network.read_sources(
        "http://wiki.example/a", "http://wiki.example/go", untrusted=True, allowed_hosts=(allowed_host,)
    )

    pages = [result for result in results if isinstance(result, RawPage)]
    assert len(pages) == 1
    assert network.requested_ips == {PRIVATE_IP}


def test_url_credentials_are_dropped_after_https_downgrade():
    network = MockNetwork({"/go": make_httpx_redirect("http://town.example/a")})

    network.read_sources("https://ann:s3cret@town.example/go")

    https_request, http_request = network.requests
    assert "Authorization" in https_request.headers
    assert "Authorization" not in http_request.headers
