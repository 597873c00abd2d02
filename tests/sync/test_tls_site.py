"""Watching, crawling and rechecking a loopback site that is served over TLS."""

import shutil
import ssl
import subprocess

import pytest

from simindex import Index
from tests.conftest import require_dependency
from tests.support.http_server import MockHttpServer, make_redirect, make_sitemap
from tests.support.samples import generate_text, make_html, make_record
from tests.sync.helpers import NO_RETRY_OPTIONS, get_statuses_by_name, make_article_response, pop_page_requests


@pytest.fixture
def tls_site(tmp_path, monkeypatch):
    """A site with a sitemap and two articles, whose certificate is trusted through SSL_CERT_FILE."""
    require_dependency(shutil.which("openssl"), "openssl")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem"
        " -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with MockHttpServer({f"/{name}": make_article_response(name, name) for name in "ab"}, tls=context) as server:
        server["/sitemap.xml"] = make_sitemap(*(get_https_url(server, f"/{name}") for name in "ab"))
        yield server


@pytest.fixture
def index(sqlite_location):
    with Index(sqlite_location) as sqlite_index:
        yield sqlite_index


def get_https_url(server, path):
    return f"https://{server.netloc}{path}"


def test_sync_over_tls_opens_case_with_fetched_evidence(index, tls_site):
    index.add(make_record("story", generate_text("a"), site="ours.example"))
    index.sites_mark("ours.example", "own")
    index.watch(get_https_url(tls_site, "/sitemap.xml"))

    [case] = index.sync().cases

    assert case.copy == get_https_url(tls_site, "/a")
    assert index.cases_evidence(case.id).copy.body == tls_site["/a"].body.encode()


def test_recheck_over_tls_is_conditional(index, tls_site):
    index.watch(get_https_url(tls_site, "/sitemap.xml"))
    index.sync()
    tls_site.requests.clear()

    index.sync(recheck=0)

    assert pop_page_requests(tls_site) == {"/a": 304, "/b": 304}


def test_untrusted_certificate_fails_recheck_and_keeps_page(index, tls_site, monkeypatch):
    url = get_https_url(tls_site, "/a")
    index.watch(url, options=NO_RETRY_OPTIONS)
    index.sync()
    monkeypatch.delenv("SSL_CERT_FILE")

    [outcome] = index.sync(recheck=0).outcomes

    assert outcome.code == "bad-certificate"
    assert index.show(url).gone is None


def test_redirect_from_http_stores_page_under_https_url(index, tls_site, http_server):
    http_server["/a"] = make_redirect(get_https_url(tls_site, "/a"), 301)
    index.watch(http_server.get_url("/a"))

    assert get_statuses_by_name(index.sync()) == {"a": "added"}
    assert [page.url for page in index.list()] == [get_https_url(tls_site, "/a")]


def test_crawl_over_tls_obeys_robots_txt(run_cli, tls_site):
    tls_site["/robots.txt"] = "User-agent: *\nDisallow: /b"
    tls_site["/"] = make_html("Home", generate_text("home"), '<a href="/a">First</a> <a href="/b">Second</a>')

    run_cli("crawl", get_https_url(tls_site, "/"))

    assert pop_page_requests(tls_site) == {"/": 200, "/a": 200}
