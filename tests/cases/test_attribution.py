"""Detection of whether a copy credits the original's site, by name or with a link."""

import pytest
from sqlalchemy import text as sql

from simindex import Index
from tests.cases.helpers import ARTICLE_TEXT, ORIGINAL_RECORD, OWN_SITE, OWN_SITE_NAMES, make_copy_record
from tests.support.http_server import MockResponse
from tests.support.samples import generate_chinese_text, generate_text, make_html, make_record

CHINESE_TEXT = generate_chinese_text("tea")
ENGLISH_TEXT = generate_text("ferry")
ORIGINAL_URL = "https://www.ours.example/tea"
BLOGROLL_ITEMS = "".join(f'<li><a href="https://s{number}.example">友情网站{number}</a>' for number in range(30))


def create_case(copy_html, original_text=CHINESE_TEXT, **copy_fields):
    """Add an original with `original_text` and a copy with `copy_html` to the default index, and return their case."""
    with Index() as index:
        index.sites_mark(OWN_SITE, "own", names=OWN_SITE_NAMES)
        index.add(make_record("tea", original_text, site=OWN_SITE))
        index.add({"url": "https://copier.example/a", "html": copy_html, **copy_fields})
        (case,) = index.cases()
        return case


def make_copy_html(text=CHINESE_TEXT, head="", byline="", article_end="", footer=""):
    """Return a page whose article is `text`. The other parameters are HTML fragments for those parts of the page."""
    return (
        f"<!doctype html><html><head><title>标题</title>{head}</head><body>"
        f'<h1>标题</h1><div class="meta">{byline}</div>'
        f"<article><p>{text}</p>{article_end}</article>"
        f"<div>{footer}</div></body></html>"
    )


def assert_no_credit(case):
    assert case.credit == "none"
    assert case.credit_words is None


@pytest.mark.parametrize(
    ("fragments", "expected_words"),
    [
        ({"byline": "2024-03-02 来源：青溪日报 作者：编辑部"}, "来源：青溪日报"),
        ({"byline": "<span>2024-03-02</span> <span>青溪日报</span>"}, "青溪日报"),
        ({"byline": "<div>来源：</div><div>青溪日报</div>"}, "青溪日报"),
        ({"footer": "本文转载自《青溪日報》"}, "转载自《青溪日報》"),
        ({"article_end": "<p>（青溪日报）</p>"}, "（青溪日报）"),
        ({"text": f"据青溪日报报道，{CHINESE_TEXT}"}, "据青溪日报报道"),
        ({"footer": "Source: QINGXI DAILY"}, "Source: QINGXI DAILY"),
        ({"footer": "This story first appeared on ours.example."}, "first appeared on ours.example"),
        ({"head": f'<link href="{ORIGINAL_URL}" rel="canonical">'}, ORIGINAL_URL),
    ],
)
def test_credit_is_named_if_copy_names_original_site(fragments, expected_words):
    case = create_case(make_copy_html(**fragments))

    assert case.credit == "named"
    assert expected_words in case.credit_words


@pytest.mark.parametrize(
    "fragments",
    [
        {"byline": f'来源：<a href="{ORIGINAL_URL}">青溪日报</a>'},
        {"footer": '<a href="//m.ours.example/tea">阅读原文</a>'},
        {"footer": '<a href="https://copier.example/out?to=https%3A%2F%2Fours.example%2Ftea">原文链接</a>'},
        {"footer": '<a href="/out?to=https%3A%2F%2Fours.example%2Ftea">原文链接</a>'},
        {"article_end": f"<p>原文地址：{ORIGINAL_URL}</p>"},
    ],
    ids=["byline", "subdomain", "absolute-redirector", "relative-redirector", "plain-text-url"],
)
def test_credit_is_linked_if_copy_links_to_original_site(fragments):
    case = create_case(make_copy_html(**fragments))

    assert case.credit == "linked"
    assert OWN_SITE in case.credit_words


@pytest.mark.parametrize(
    "fragments",
    [
        {},
        {"byline": "来源：河口晚报"},
        {"byline": f'<nav><a href="{ORIGINAL_URL}">晚报</a></nav>来源：<a href="https://other.example/">河口晚报</a>'},
        {"article_end": "<p>图片来源：青溪日报</p>"},
        {"footer": "Photo: Qingxi Daily"},
        {"footer": '来源：<a href="https://ours.example.evil.example/">别处</a>'},
        {"footer": f'<ul>{BLOGROLL_ITEMS}<li><a href="{ORIGINAL_URL}">青溪日报</a></ul>'},
    ],
    ids=[
        "no-source",
        "other-source",
        "navigation-link",
        "chinese-photo-credit",
        "english-photo-credit",
        "host-prefix",
        "blogroll",
    ],
)
def test_credit_is_none_without_attribution(fragments):
    assert_no_credit(create_case(make_copy_html(**fragments)))


def test_credit_ignores_name_and_link_copied_from_original():
    original_text = f"青溪日报记者从茶园获悉，{CHINESE_TEXT}详见往期报道。"
    copied_text = original_text.replace("往期报道", '<a href="https://ours.example/older">往期报道</a>')

    assert_no_credit(create_case(make_copy_html(copied_text), original_text))


def test_credit_requires_word_boundary_after_latin_name():
    copy_html = make_html("Boats", ENGLISH_TEXT, "Source: Qingxi Dailynews")

    assert_no_credit(create_case(copy_html, ENGLISH_TEXT))


def test_credit_ignores_name_in_title():
    copy_html = make_copy_html().replace("标题", "青溪日报评论：茶园的春天")

    assert_no_credit(create_case(copy_html))


def test_credit_is_read_from_record_field():
    case = create_case(make_copy_html(), 来源="青溪日报")

    assert case.credit == "named"
    assert case.credit_words == "来源: 青溪日报"


def test_credit_is_read_from_footer_without_paragraphs():
    copy_html = make_html("Boats", ENGLISH_TEXT) + f'<footer>By <a href="{ORIGINAL_URL}">the paper</a></footer>'

    assert create_case(copy_html, ENGLISH_TEXT).credit == "linked"


def test_credit_link_is_detected_among_many_links():
    paragraphs = [
        f'<p>{generate_chinese_text(number, 40)}<a href="https://s{number}.example/">第{number}条</a></p>'
        for number in range(40)
    ]
    paragraphs[20] = f'<p>{generate_chinese_text("cue", 40)}来源：<a href="{ORIGINAL_URL}">原报道</a></p>'

    case = create_case(make_copy_html(article_end="".join(paragraphs)))

    assert case.credit == "linked"
    assert case.credit_words == f"原报道 <{ORIGINAL_URL}>"


def test_credit_link_is_detected_in_middle_of_long_page():
    paragraphs = [
        f'<p>{generate_text(number, 30)} See <a href="https://h{number}.example/">note {number}</a>.</p>'
        for number in range(200)
    ]
    paragraphs.insert(100, f'<p>{CHINESE_TEXT} 来源：<a href="{ORIGINAL_URL}">原文</a></p>')

    case = create_case(make_copy_html(text=ENGLISH_TEXT, article_end="".join(paragraphs)))

    assert case.credit == "linked"


def test_credit_is_unknown_until_legacy_page_is_refetched(index, http_server):
    copy_html = make_html("Boats", ARTICLE_TEXT) + "<footer>Source: Qingxi Daily</footer>"
    http_server["/a"] = MockResponse(copy_html, headers={"ETag": '"1"'})
    index.add([ORIGINAL_RECORD, http_server.get_url("/a")])
    # Simulate pages that were stored before these columns existed.
    with index._store.begin_write() as transaction:
        transaction.execute(sql("UPDATE pages SET attribution = NULL, sha256 = NULL"))

    index.sites_mark(OWN_SITE, "own", names="Qingxi Daily")
    assert [case.credit for case in index.cases()] == ["unknown"]

    (case,) = index.sync().cases
    assert case.credit == "named"
    assert len(case.events) == 1


@pytest.mark.parametrize(
    ("dateline", "expected_credit"),
    [
        ("青溪日报太原7月29日电", "named"),
        ("青溪日报讯", "named"),
        ("【青溪日报报道】", "named"),
        ("LONDON, March 3 (Qingxi Daily) -", "named"),
        ("云浦晚报太原7月29日电", "none"),
    ],
)
def test_credit_is_named_if_copy_keeps_own_dateline(index, dateline, expected_credit):
    index.sites_mark(OWN_SITE, "own", names=OWN_SITE_NAMES)
    text = f"{dateline} {ARTICLE_TEXT}"
    index.add([ORIGINAL_RECORD | {"text": text}, make_copy_record(text=text)])

    assert [case.credit for case in index.cases(all=True)] == [expected_credit]
