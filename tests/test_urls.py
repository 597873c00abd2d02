"""URL normalization, site names, and the keys of files."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simindex.errors import PageError
from simindex.urls import build_source_key, get_url_site, normalize_url

URL_FRAGMENTS = [*"/.%?#&=!2eEa 图\0\ud800\udc80[", "utm_x", "%2e", "/.."]
URLS = st.lists(st.sampled_from(URL_FRAGMENTS)).map(lambda fragments: "http://town.example/" + "".join(fragments))


@pytest.mark.parametrize(
    ("url", "expected_url"),
    [
        (" HTTPS://Town.Example:443/a.html#top ", "https://town.example/a.html"),
        ("http://town.example", "http://town.example/"),
        ("http://town.example.:80/a/../b/./c?", "http://town.example/b/c"),
        ("http://town.example/?utm_source=x&id=2&fbclid=y&spm=a2.1", "http://town.example/?id=2"),
        ("http://town.example/图书 馆", "http://town.example/%E5%9B%BE%E4%B9%A6%20%E9%A6%86"),
        ("http://town.example/%e5%9b%be%7Ea%", "http://town.example/%E5%9B%BE~a%25"),
        ("http://例子.测试/", "http://xn--fsqu00a.xn--0zwm56d/"),
        ("http://ann:s3cret@town.example:8080/", "http://town.example:8080/"),
        ("http://[0:0::1]:80/", "http://[::1]/"),
    ],
)
def test_normalize_url_returns_canonical_form(url, expected_url):
    assert normalize_url(url) == expected_url


def test_normalize_url_preserves_significant_differences():
    paths = ["a", "A", "a/", "a//", "a/b", "a%2Fb", "%B9%C5"]
    queries = ["x=1&y=2", "y=2&x=1", "ref=1", "spm=3", "x", "x=", "q=a+b", "q=a%2Bb", "gclid_help=1"]
    route_fragments = ["/one", "/two", "!three"]
    urls = [
        *(f"http://town.example/{path}" for path in paths),
        *(f"http://town.example/a?{query}" for query in queries),
        *(f"http://town.example/#{fragment}" for fragment in route_fragments),
        "https://town.example/a",
        "http://www.town.example/a",
        "http://faß.example/",
        "http://fass.example/",
    ]

    assert len({normalize_url(url) for url in urls}) == len(urls)


@settings(max_examples=400)
@given(URLS)
def test_normalize_url_is_idempotent(url):
    normalized_url = normalize_url(url)

    assert normalize_url(normalized_url) == normalized_url
    # An uppercase scheme prevents any shortcut for URLs that are already normalized.
    assert normalize_url("HTTP" + normalized_url.removeprefix("http")) == normalized_url


@settings(max_examples=400)
@given(URLS)
def test_normalize_url_returns_printable_ascii(url):
    normalized_url = normalize_url(url)

    assert normalized_url.isascii()
    assert normalized_url.isprintable()


@pytest.mark.parametrize(
    "invalid_url",
    [
        "http://ann:s3cret@",
        "http://ann:s3cret@a b/",
        "ftp://ann:s3cret@town.example/",
        "http://ann:s3/cret@town.example/",
    ],
)
def test_normalize_url_error_omits_password(invalid_url):
    with pytest.raises(PageError) as exc_info:
        normalize_url(invalid_url)

    assert "s3" not in str(exc_info.value)


@pytest.mark.parametrize(
    ("url", "expected_site"),
    [
        ("https://WWW.Town.example:8443/a", "town.example"),
        ("http://web.archive.org/web/20110111145835/http://www.mill.example:80/a", "mill.example"),
        ("https://web.archive.org/web/2011id_/https:/mill.example/a", "mill.example"),
        ("https://web.archive.org/about", "web.archive.org"),
        ("http://[::1]:81/", "[::1]"),
        ("file:///a.html", None),
    ],
)
def test_get_url_site_returns_original_host_without_www(url, expected_site):
    assert get_url_site(url) == expected_site


def test_source_key_of_file_is_its_absolute_uri(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "图 #1.html"
    expected_key = path.as_uri()

    assert build_source_key(path) == expected_key
    assert build_source_key("x/../图 #1.html") == expected_key
    assert build_source_key(path.as_uri()) == expected_key
