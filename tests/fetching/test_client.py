"""Tests for fetching a URL: the resulting page, failures, compression, proxies and TLS."""

import gzip
import itertools
import shutil
import ssl
import subprocess
import time
import zlib

import pytest

from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.sources.reader import SourceReader
from tests.fetching.helpers import PAGE_HTML, fetch_all, fetch_single, make_discovered_url
from tests.support.http_server import MockHttpServer, MockResponse, make_redirect

GZIP_HEADERS = {"Content-Encoding": "gzip"}
BAD_RESPONSES_BY_REASON = {
    "HTTP 404 Not Found": MockResponse(status=404),
    "HTTP 410 Gone": MockResponse(status=410),
    "HTTP 403 Forbidden": MockResponse(PAGE_HTML, status=403),
    "HTTP 503": MockResponse(status=503),
    "HTTP 304": MockResponse(status=304),
    "limit of 10 redirects": make_redirect("/bad"),
    "not an http or https URL": make_redirect("file:///etc/hosts"),
    "image/png": MockResponse(b"\x89PNG", headers={"Content-Type": "image/png"}),
    "a binary file": MockResponse(gzip.compress(bytes(1_000_000)), headers=GZIP_HEADERS),
    "truncated": MockResponse(gzip.compress(PAGE_HTML.encode())[:-12], headers=GZIP_HEADERS),
    "response is truncated": MockResponse([b"<p>"], headers={"Content-Length": "50"}),
    "limit of 20 MB": MockResponse(gzip.compress(b"<p>" * 1_000_000) * 300, headers=GZIP_HEADERS),
    "larger than the limit": MockResponse(itertools.repeat(b"<p>" * 100_000)),
}


@pytest.fixture
def redirected_page(server):
    """The only result of two equivalent URLs that redirect to /a in two hops."""
    server["/old"] = make_redirect("/older")
    server["/older"] = make_redirect("a#top", 301)
    [page] = fetch_all(server.get_url("/old?utm_source=x"), server.get_url("/old"))
    return page


@pytest.fixture
def gzipped_records_url(server):
    """The URL of a gzipped JSON Lines file, which Content-Encoding compresses a second time."""
    records_file = gzip.compress(b'{"id": "r", "html": "%b"}' % PAGE_HTML.encode())
    server["/b"] = MockResponse(gzip.compress(records_file), headers=GZIP_HEADERS)
    return server.get_url("/b")


@pytest.fixture
def certificate_path(tmp_path):
    """A self-signed certificate for town.example. Its private key is in the file "key" beside it."""
    if not shutil.which("openssl"):
        pytest.skip("no openssl on PATH")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
        " -subj /CN=town.example -addext subjectAltName=DNS:town.example"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    return tmp_path / "cert"


@pytest.fixture
def tls_server(certificate_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(certificate_path, certificate_path.with_name("key"))
    with MockHttpServer({"/": PAGE_HTML}, tls=ssl_context) as mock_server:
        yield mock_server


def fetch_https_hosts(tls_server, *host_names):
    """Fetch the home page of each of `host_names` in order, with one reader that resolves them to `tls_server`."""
    results = []
    with SourceReader(ReadOptions(), resolver=lambda _: ["127.0.0.1"]) as reader:
        for host_name in host_names:
            netloc = tls_server.netloc.replace("127.0.0.1", host_name)
            results += reader.read_sources([f"https://{netloc}/"])
    return results


def generate_infinite_slow_body():
    while True:
        yield b" "
        time.sleep(0.02)


def test_redirect_gives_final_url_with_earlier_urls_as_aliases(server, redirected_page):
    assert redirected_page.url == server.get_url("/a")
    assert redirected_page.aliases == (server.get_url("/old"), server.get_url("/older"))


def test_fetched_page_has_content_and_metadata(redirected_page):
    assert redirected_page.content == PAGE_HTML.encode()
    assert redirected_page.content_kind == "html"
    assert redirected_page.is_fetched is True
    assert redirected_page.site == "127.0.0.1"
    assert redirected_page.captured_at.endswith("Z")


@pytest.mark.usefixtures("redirected_page")
def test_user_agent_names_simindex(server):
    assert server.requests[0].headers["User-Agent"].startswith("simindex/")


@pytest.mark.usefixtures("redirected_page")
def test_redirect_reuses_connection(server):
    client_ports = {request.client_port for request in server.requests}
    assert len(client_ports) == 1


def test_cookie_from_redirect_is_sent_back(server):
    cookie_redirect = MockResponse(status=302, headers={"Location": "/a", "Set-Cookie": "seen=1"})
    server["/a"] = lambda request: PAGE_HTML if request.headers["Cookie"] == "seen=1" else cookie_redirect

    page = fetch_single(server.get_url("/a"))

    assert page.content == PAGE_HTML.encode()
    assert page.aliases == ()


@pytest.mark.parametrize("expected_reason", BAD_RESPONSES_BY_REASON)
def test_bad_response_fails_only_its_url(server, expected_reason):
    server["/bad"] = BAD_RESPONSES_BY_REASON[expected_reason]
    expected_status = "gone" if expected_reason.startswith(("HTTP 404", "HTTP 410")) else "failed"

    page, failure = fetch_all(server.get_url("/bad"), server.get_url("/a"))

    assert isinstance(page, RawPage)
    assert failure.status == expected_status
    assert expected_reason in failure.reason


def test_timeout_applies_to_body_that_keeps_arriving(server):
    server["/drip"] = MockResponse(generate_infinite_slow_body())

    failure = fetch_single(server.get_url("/drip"), timeout=0.3)

    assert failure.reason == "timed out after 0.3 s"


def test_deflate_body_is_decompressed(server):
    server["/a"] = MockResponse(zlib.compress(PAGE_HTML.encode()), headers={"Content-Encoding": "deflate"})

    assert fetch_single(server.get_url("/a")).content == PAGE_HTML.encode()


def test_records_file_at_seed_url_is_decompressed_and_read(gzipped_records_url):
    record = fetch_single(gzipped_records_url)

    assert record.content == PAGE_HTML
    assert record.origin == gzipped_records_url


@pytest.mark.usefixtures("gzipped_records_url")
def test_records_file_at_discovered_url_is_skipped(server):
    failure = fetch_single(make_discovered_url(server, "/b"))

    assert failure.status == "skipped"
    assert failure.reason == "not a page but JSON records"


@pytest.mark.parametrize(
    ("no_proxy", "expected_html"), [("", "<p>By proxy</p>"), ("127.0.0.1", PAGE_HTML)], ids=["proxied", "excluded"]
)
def test_proxy_follows_environment_variables(server, other_server, monkeypatch, no_proxy, expected_html):
    # A proxy receives the absolute URL as the request path.
    other_server[server.get_url("/a")] = "<p>By proxy</p>"
    monkeypatch.setenv("http_proxy", other_server.get_url(""))
    monkeypatch.setenv("no_proxy", no_proxy)

    assert fetch_single(server.get_url("/a")).content == expected_html.encode()


def test_tls_rejects_untrusted_certificate(tls_server):
    [failure] = fetch_https_hosts(tls_server, "town.example")

    assert "certificate is not trusted" in failure.reason


def test_tls_accepts_trusted_certificate_only_for_its_host_name(tls_server, certificate_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))

    page, failure = fetch_https_hosts(tls_server, "town.example", "mill.example")

    assert page.content == PAGE_HTML.encode()
    assert "mismatch" in failure.reason
