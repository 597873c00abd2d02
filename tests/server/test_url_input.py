"""Tests of how form input is classified as a list of URLs or as the text of a page."""

import pytest

from simindex.server.url_input import extract_accompanying_text, parse_submitted_urls, strip_trailing_han_text
from tests.support.app_server import CHINESE_NEWS_TEXT, STORY_TEXT

URL = "https://a.example/1.html"
SECOND_URL = "http://b.example/?id=2"


@pytest.mark.parametrize(
    "user_input",
    [
        pytest.param(f"【古镇图书馆重新开放】 {URL} 分享自@山乡日报", id="chinese-caption-with-spaces"),
        pytest.param(f"【古镇】{URL}（分享自山乡日报）", id="chinese-caption-without-spaces"),
        pytest.param(f"古镇图书馆{URL}，快来看", id="chinese-sentence"),
        pytest.param(f"Look at this ({URL}).", id="parentheses"),
        pytest.param(f"Look: <{URL}>", id="angle-brackets"),
    ],
)
def test_parse_submitted_urls_strips_caption(user_input):
    assert parse_submitted_urls(user_input) == [URL]


@pytest.mark.parametrize(
    "user_input",
    [
        pytest.param(f"{URL}\n{SECOND_URL}", id="newline"),
        pytest.param(f"{URL}, {SECOND_URL} {URL}", id="comma-space-and-duplicate"),
        pytest.param(f"{URL}，{SECOND_URL}", id="fullwidth-comma"),
    ],
)
def test_parse_submitted_urls_splits_list(user_input):
    assert parse_submitted_urls(user_input) == [URL, SECOND_URL]


@pytest.mark.parametrize(
    "url",
    [
        pytest.param("WWW.a.example:8080/1.html?x=1", id="no-scheme"),
        pytest.param("https://a.example/古镇/图书馆", id="non-ascii-path"),
        pytest.param("https://a.example/wiki/2024年", id="han-after-digits"),
        pytest.param("https://a.example/s?q=古镇", id="non-ascii-query"),
    ],
)
def test_parse_submitted_urls_keeps_single_url_unchanged(url):
    assert parse_submitted_urls(url) == [url]


@pytest.mark.parametrize(
    "user_input",
    [
        pytest.param(f"{STORY_TEXT} {URL}", id="article-with-url"),
        pytest.param(f"{CHINESE_NEWS_TEXT}\n原文：{URL}", id="chinese-article-with-url"),
        pytest.param(f'<p>A short page with <a href="{URL}">a link</a></p>', id="html-with-link"),
        pytest.param("A sentence that ends here. And another.", id="sentences"),
        pytest.param("，", id="separator-only"),
    ],
)
def test_parse_submitted_urls_returns_nothing_for_page_text(user_input):
    assert parse_submitted_urls(user_input) == []


@pytest.mark.parametrize(
    "url", [URL, "https://mp.weixin.qq.com/s/Ab3_dE-fGh1jKlMn0pQrSt", "https://a.example/p/123456"]
)
@pytest.mark.parametrize("suffix", ["这篇是抄的", "请看第2段，谢谢"])
def test_parse_submitted_urls_strips_han_text_after_complete_url(url, suffix):
    assert parse_submitted_urls(f"{url}{suffix}") == [url]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"{SECOND_URL}这篇", SECOND_URL),
        ("https://a.example/tea/这篇", "https://a.example/tea/"),
        ("https://a.example/古镇", None),
        (URL, None),
    ],
)
def test_strip_trailing_han_text(url, expected):
    assert strip_trailing_han_text(url) == expected


@pytest.mark.parametrize(
    "text", [CHINESE_NEWS_TEXT[:60], "The night ferry will sail twice a week from May, the harbour office said."]
)
def test_extract_accompanying_text_returns_prose(text):
    assert extract_accompanying_text(f"{text} {URL}", [URL]) == text


@pytest.mark.parametrize(
    "caption",
    [
        "",
        "Look at this.",
        "【古镇图书馆重新开放。修缮工程前后用了两年时间】",
        "古镇的图书馆上周重新开放，新增三间阅览室和儿童书屋",
    ],
)
def test_extract_accompanying_text_ignores_caption(caption):
    assert extract_accompanying_text(f"{caption} {URL} 分享自@山乡日报", [URL]) == ""
