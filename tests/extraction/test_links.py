"""Link extraction, URL resolution and nofollow rules."""

import pytest

from simindex.extraction.links import PageLink, detect_charset, extract_links, is_nofollow, resolve_url

PAGE_URL = "https://town.example/news/ferry.html"


def test_extract_links_resolves_and_deduplicates_urls():
    html = """<base href="/archive/"><a href=" a.html#top"><img alt="A boat"></a><a href="a.html">The
        <b>ferry</b></a><noscript><a href="//other.example/">Other</a></noscript>"""
    assert extract_links(PAGE_URL, html) == [
        PageLink("https://town.example/archive/a.html", "A boat The ferry"),
        PageLink("https://other.example/", "Other"),
    ]


@pytest.mark.parametrize(
    "html",
    [
        "<a href='a.html' rel='ugc NoFollow'>A</a>",
        "<meta name='ROBOTS' content='index, nofollow'><a href='a.html'>A</a>",
        "<meta name='robots' content='none'><a href='a.html'>A</a>",
    ],
)
def test_extract_links_skips_nofollow_links(html):
    assert extract_links(PAGE_URL, html) == []


@pytest.mark.parametrize(
    "html",
    [
        "<a href='mailto:desk@town.example'>A</a><a href='javascript:go()'>B</a><a href='file:///a'>C</a>",
        "<a href='#top'>A</a><a href='http://[broken'>B</a><a>C</a>",
    ],
)
def test_extract_links_skips_links_without_http_target(html):
    assert extract_links(PAGE_URL, html) == []


def test_extract_links_ignores_other_robots_directives():
    html = "<meta name=robots content='noindex, max-image-preview:none'><a href=a>A</a>"
    assert extract_links(PAGE_URL, html) == [PageLink("https://town.example/news/a", "A")]


@pytest.mark.parametrize(
    ("reference", "expected_path"),
    [
        ("y", "/d//e/y"),
        ("../y//z", "/d//y//z"),
        ("./", "/d//e/"),
        ("?q=a\\b", "/d//e/x?q=a\\b"),
        ("news\\1.html", "/d//e/news/1.html"),
        ("\\\\town.example\\a", "/a"),
        ("https:///town.example/a", "/a"),
        ("\x0c /a\n/b ", "/a/b"),
        ("/渡?q=渡口", "/渡?q=%B6%C9%BF%DA"),
    ],
)
def test_resolve_url_matches_browser_behavior(reference, expected_path):
    base_url = "https://town.example/d//e/x?p=1"
    assert resolve_url(base_url, reference, "GBK") == f"https://town.example{expected_path}"


@pytest.mark.parametrize(
    ("header_value", "expected"),
    [
        ("noindex, NoFollow", True),
        ("none", True),
        ("otherbot: noindex, SimIndex: nofollow", True),
        ("unavailable_after: 25 Jun 2030 15:00:00 PST, nofollow", True),
        ("otherbot: noindex, nofollow", False),
        ("max-image-preview: none", False),
    ],
)
def test_is_nofollow_parses_x_robots_tag_for_user_agent(header_value, expected):
    assert is_nofollow(header_value, "simindex") == expected


@pytest.mark.parametrize(
    ("content", "declared_charset", "expected_charset"),
    [
        (b"<p>Ferry</p>", None, "utf-8"),
        (b"<p>Ferry</p>", "Big5", "big5"),
        (b'<meta http-equiv="Content-Type" content="text/html; charset=gb2312">', None, "gb18030"),
        ("<meta charset=gbk><p>渡口</p>".encode(), "gbk", "utf-8"),
    ],
)
def test_detect_charset_uses_declaration_only_for_ascii(content, declared_charset, expected_charset):
    assert detect_charset(content, declared_charset) == expected_charset
