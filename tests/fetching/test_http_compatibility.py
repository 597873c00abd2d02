"""Tests that sites which load in a browser also load here, despite unusual redirects, URLs and encodings."""

import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex import Index
from simindex.formats.streams import decompress_stream
from simindex.models.pages import RawPage
from simindex.urls import build_request_url, normalize_url, strip_share_parameters
from tests.fetching.helpers import fetch_single, make_discovered_url
from tests.support.http_server import MockHttpServer, MockResponse, make_redirect, make_sitemap
from tests.support.samples import DATA_DIRECTORY, generate_text, make_html

ARTICLE_HTML = make_html("The mill", generate_text(1))
SAMPLE_SITES_DIRECTORY = DATA_DIRECTORY / "served"
SAMPLE_SITES = json.loads((SAMPLE_SITES_DIRECTORY / "expected.json").read_bytes())
URL_TOKENS = [*"/.%?&=|\\^2eEa 图\0\udc80[", "utm_x", "%2e", "%7e", "/.."]


@pytest.fixture
def server(server):
    """A server whose page at /a is long enough to be indexed."""
    server["/a"] = ARTICLE_HTML
    return server


def encode_header_value(text, encoding):
    """Return the string that http.server, which writes headers in Latin-1, sends as `text` in `encoding`."""
    return text.encode(encoding).decode("latin-1")


def make_meta_refresh(content, body=""):
    return f'<html><head><meta content="{content}" HTTP-EQUIV=Refresh></head><body>{body}</body></html>'


@pytest.mark.parametrize("site_name", SAMPLE_SITES)
def test_sample_site_gives_expected_page_count(run_cli, server, site_name):
    sample_site = SAMPLE_SITES[site_name]
    base_url = server.get_url("")
    for path, route in sample_site["routes"].items():
        body = (SAMPLE_SITES_DIRECTORY / site_name / route["file"]).read_bytes() if "file" in route else b""
        response = MockResponse(body.replace(b"{server}", base_url.encode()), headers=route.get("headers", {}))
        server["*" if path.endswith("*") else path] = response

    run_cli(*(argument.replace("{server}", base_url) for argument in sample_site["command"]))

    assert run_cli("stats", "--json").rows[0]["pages"] == sample_site["pages"]


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_cookie_is_sent_back_unchanged_and_merged_with_user_cookies(server, encoding):
    cookie = encode_header_value("city=渡口", encoding)
    server["/go"] = MockResponse(status=302, headers={"Location": "/a", "Set-Cookie": cookie})

    page = fetch_single(server.get_url("/go"), headers=(("Cookie", "city=x; id=7"),))

    assert page.url == server.get_url("/a")
    assert server.requests[-1].headers["Cookie"] == f"id=7; {cookie}"


@pytest.mark.parametrize(
    ("location_header", "expected_path"),
    [
        pytest.param(encode_header_value("/渡口?q=渡", "gbk"), "/%B6%C9%BF%DA?q=%B6%C9", id="gbk"),
        pytest.param(encode_header_value("/渡", "utf-8"), "/%E6%B8%A1", id="utf-8"),
        pytest.param("/café", "/caf%E9", id="latin-1"),
        pytest.param(["/b", "/b"], "/b", id="repeated-header"),
        pytest.param("y", "/d//e/y", id="relative-to-empty-segment"),
        pytest.param("\\b", "/b", id="backslash"),
        pytest.param("/%7eann/%e5?q=a|b", "/%7eann/%e5?q=a|b", id="non-canonical-escapes"),
    ],
)
def test_redirect_location_is_resolved_as_in_browser(server, location_header, expected_path):
    server["/d//e/x"] = make_redirect(location_header)
    server[expected_path] = ARTICLE_HTML

    assert fetch_single(server.get_url("/d//e/x")).content == ARTICLE_HTML.encode()


def test_redirect_with_conflicting_locations_fails(server):
    server["/go"] = make_redirect(["/a", "/b"])

    assert fetch_single(server.get_url("/go")).code == "bad-redirect"


@pytest.mark.parametrize(
    ("content_encoding", "body"),
    [
        pytest.param("gzip", gzip.compress(ARTICLE_HTML.encode()) + b"\r\n", id="trailing-newline"),
        pytest.param("gzip", gzip.compress(ARTICLE_HTML.encode()) + b"<!-- cached -->", id="trailing-comment"),
        pytest.param("deflate", zlib.compress(ARTICLE_HTML.encode(), wbits=9), id="small-window"),
        pytest.param("deflate", zlib.compress(ARTICLE_HTML.encode(), wbits=-15), id="no-zlib-header"),
    ],
)
def test_decompression_accepts_nonstandard_body(server, content_encoding, body):
    server["/a"] = MockResponse(body, headers={"Content-Encoding": content_encoding})

    assert fetch_single(server.get_url("/a")).content == ARTICLE_HTML.encode()


@given(
    repeated_patterns=st.lists(st.tuples(st.binary(max_size=40), st.integers(1, 5000)), min_size=1, max_size=4),
    chunk_size=st.integers(1, 3000),
)
def test_decompression_joins_gzip_members_at_any_chunk_size(repeated_patterns, chunk_size):
    members = [b"text" + pattern * repeat_count for pattern, repeat_count in repeated_patterns]
    compressed = b"".join(map(gzip.compress, members))
    chunks = (compressed[offset : offset + chunk_size] for offset in range(0, len(compressed), chunk_size))

    _, decompressed_chunks = decompress_stream(chunks)

    assert b"".join(decompressed_chunks) == b"".join(members)


@pytest.mark.parametrize(
    ("command", "seed_path"),
    [("add", "/%7eann?q=a|b"), ("add", "/map"), ("crawl", "/")],
    ids=["seed-url", "sitemap", "link"],
)
def test_request_url_keeps_original_escaping_in_fetch_and_recheck(run_cli, server, command, seed_path):
    path = "/%7eann?q=a|b"
    server[path] = ARTICLE_HTML
    server["/map"] = make_sitemap(server.get_url(path))
    server["/"] = make_html("Home", generate_text(2), f'<a href="{path}">Mill</a>')

    run_cli(command, server.get_url(seed_path))
    run_cli("sync", "--recheck", 0)

    assert server.requested_paths.count(path) == 2
    stored_page = run_cli("show", server.get_url(path), "--json").rows[0]
    assert stored_page["url"] == server.get_url("/~ann?q=a%7Cb")


@given(st.lists(st.sampled_from(URL_TOKENS)).map("".join))
def test_request_url_normalizes_to_same_key_as_original_url(path_and_query):
    url = "http://town.example/" + path_and_query

    assert normalize_url(build_request_url(url)) == normalize_url(url)


@pytest.mark.parametrize(
    ("response", "is_temporary"),
    [
        pytest.param(make_meta_refresh("0;URL='/a'"), False, id="quoted-url"),
        pytest.param(make_meta_refresh("0, a"), False, id="comma-separator"),
        pytest.param("<base href=/b/c>" + make_meta_refresh("0; url=../a"), False, id="base-element"),
        pytest.param(make_meta_refresh("5; url=/a", "<p>This page has moved.</p>"), True, id="delayed"),
        pytest.param(MockResponse(headers={"Refresh": "0; url=/a"}), False, id="header"),
        pytest.param(MockResponse("Wait", headers={"Refresh": "2;url=/a"}), True, id="delayed-header"),
    ],
)
def test_refresh_redirect_is_permanent_only_without_delay(server, response, is_temporary):
    server["/go"] = response

    page = fetch_single(server.get_url("/go"))

    assert page.url == server.get_url("/a")
    assert page.aliases == (server.get_url("/go"),)
    assert page.has_temporary_redirect is is_temporary


@pytest.mark.parametrize(
    "html",
    [
        pytest.param(make_meta_refresh("0"), id="no-url"),
        pytest.param(make_meta_refresh("0; url=/go"), id="same-url"),
        pytest.param(make_meta_refresh("1800; url=/a"), id="long-delay"),
        pytest.param(make_meta_refresh("5; url=/a", f"<p>{generate_text(2)}</p>"), id="delayed-in-article"),
        pytest.param(make_meta_refresh("0; url=file:///a"), id="file-url"),
        pytest.param("<html><noscript><meta http-equiv=refresh content='0; url=/a'></noscript>", id="in-noscript"),
        pytest.param("<html><!-- <meta http-equiv=refresh content='0; url=/a'> -->", id="in-comment"),
    ],
)
def test_meta_refresh_without_redirect_keeps_page(server, html):
    server["/go"] = html

    page = fetch_single(server.get_url("/go"))

    assert page.content == html.encode()
    assert server.requested_paths == ["/go"]


def test_meta_refresh_loop_reaches_redirect_limit(server):
    server["/x"] = make_meta_refresh("0; url=/y")
    server["/y"] = make_redirect("/x")

    assert fetch_single(server.get_url("/x")).code == "bad-redirect"


def test_meta_refresh_obeys_robots_txt(server):
    server["/go"] = make_meta_refresh("0; url=/a")
    server["/robots.txt"] = "User-agent: *\nDisallow: /a"

    assert fetch_single(make_discovered_url(server, "/go")).code == "robots"
    assert "/a" not in server.requested_paths


def test_meta_refresh_obeys_ssrf_guard(server):
    html = make_meta_refresh(f"0; url={server.get_url('/a')}")
    with MockHttpServer({"/": html}, host="127.0.0.2") as allowed_server:
        failure = fetch_single(allowed_server.get_url(), untrusted=True, allowed_hosts=("127.0.0.2",))

    assert failure.code == "private-address"
    assert "/a" not in server.requested_paths


@pytest.mark.parametrize("delay_seconds", [0, 3])
def test_meta_refresh_to_different_text_keeps_stored_page(run_cli, server, delay_seconds):
    server["/b"] = [make_html("The ferry", generate_text(2)), make_meta_refresh(f"{delay_seconds}; url=/a")]
    run_cli("add", server.get_url("/b"))

    run_cli("add", server.get_url("/b"), status=1)

    assert run_cli("show", server.get_url("/b"), "--json").rows[0]["title"] == "The ferry"


@pytest.mark.parametrize("query", ["from=2020", "share_id=7", "rdt=spring", "at_home=1", "id=1&&x"])
def test_strip_share_parameters_keeps_parameter_that_may_select_content(query):
    url = f"http://town.example/?{query}"

    assert strip_share_parameters(url) == url


def test_stored_url_with_share_parameters_still_resolves_after_recheck(server, sqlite_location):
    share_url = server.get_url("/a?from=timeline")
    with Index(sqlite_location) as index:
        index.add(RawPage(url=share_url, content=ARTICLE_HTML, is_fetched=True))
        assert index.show(share_url).url == share_url

        index.sync(recheck=0)

        assert index.show(share_url).url == server.get_url("/a")
        assert index.stats().pages == 1


def test_crawl_obeys_nofollow_in_x_robots_tag_header(run_cli, server):
    html = make_html("Home", generate_text(2), "<a href=/a>Mill</a>")
    server["/"] = MockResponse(html, headers={"X-Robots-Tag": ["other: none", "nofollow"]})

    run_cli("crawl", server.get_url())

    assert server.requested_paths == ["/"]
