"""Removal of unnamed cookie notices and footers from short articles."""

import pytest

from simindex.extraction.extractor import extract_content
from tests.extraction.helpers import (
    ARTICLE_HTML,
    ARTICLE_LINES,
    ARTICLE_URL,
    HEADING,
    build_paragraphs,
    extract_lines,
)

COOKIE_NOTICE = "We use cookies to improve the site, to remember your settings and to show advertising that suits you."
NOTICES = [
    [COOKIE_NOTICE * 4, "Manage settings"],
    ["By continuing to browse, you agree to the storing of cookies on this computer for statistics."],
    ["本网站使用Cookie来改善浏览体验，继续访问即视为您同意相关条款。"],
    ["Town Crier Ltd © 2021", "Registered office: 12 Quay Street, Estuary Town, in the county of Westshire"],
    ["河湾网 版权所有", "地址：河湾市临江路十二号传媒大厦八层 电话：0000-1234567"],
]


@pytest.mark.parametrize("notice_lines", NOTICES)
@pytest.mark.parametrize(
    "page_template",
    ["{notice}{heading}{text}", "{heading}{text}{notice}", "{heading}<div>{text}</div>{notice}{notice}"],
)
def test_unnamed_notice_is_dropped_from_short_article(notice_lines, page_template):
    notice_html = f"<div>{build_paragraphs(notice_lines)}</div>"

    assert extract_lines(page_template.format(notice=notice_html, heading=HEADING, text=ARTICLE_HTML)) == ARTICLE_LINES


def test_notice_wording_between_paragraphs_is_kept():
    lines = [ARTICLE_LINES[0], COOKIE_NOTICE, ARTICLE_LINES[1]]

    assert extract_lines(HEADING + build_paragraphs(lines)) == lines


def test_cookie_policy_keeps_its_first_paragraph():
    html = f"<h1>Cookie policy</h1>{build_paragraphs([COOKIE_NOTICE, *ARTICLE_LINES])}"

    assert COOKIE_NOTICE in extract_content(ARTICLE_URL, html, "html").text
