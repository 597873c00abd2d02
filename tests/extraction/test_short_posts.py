"""Extraction of threads whose Chinese posts are as short as the labels around them."""

import pytest

from simindex.extraction.extractor import extract_content

THREAD_URL = "https://bbs.town.example/thread-12-1-1.html"
SHORT_POSTS = [
    "家里的绿萝叶子发黄了<br>放在北阳台<br>求大家指点",
    "水浇多了吧",
    "换个盆试试，根可能烂了",
    "我家的也这样",
]
LONG_POST = "先剪掉黄叶，再放到有散射光的地方养半个月看看。"
TABLE_TEMPLATE = (
    "<table><tr><td><a href=/u{number}>花友{number}</a><div>中级会员</div><div>积分: {number}</div></td><td>"
    "<div>发表于 2024-3-4 1{number}:20:11 | <a href=/only>只看该作者</a></div><div>{post}</div></td></tr></table>"
)
DIV_TEMPLATE = (
    "<div><div><a href=/u{number}>花友{number}</a></div><div>{post}</div>"
    "<div>{number}楼 2024-03-04 1{number}:20</div><div>回复</div></div>"
)


@pytest.mark.parametrize("post_template", [TABLE_TEMPLATE, DIV_TEMPLATE], ids=["table", "div"])
@pytest.mark.parametrize("posts", [SHORT_POSTS, [*SHORT_POSTS, LONG_POST]], ids=["all-short", "one-long"])
def test_thread_keeps_short_posts_without_labels(post_template, posts):
    posts_html = "".join(post_template.format(number=number, post=post) for number, post in enumerate(posts))

    content = extract_content(THREAD_URL, f"<title>绿萝黄叶怎么办</title><h1>绿萝黄叶怎么办</h1>{posts_html}", "html")

    assert content.text == "\n".join(posts).replace("<br>", "\n")
