"""The canonical links that a search engine ignores are not recorded."""

import pytest

from simindex.extraction.directives import parse_header_directives
from tests.support.http_server import MockResponse
from tests.support.samples import generate_text, make_html

FIRST_URL = "https://shop.example/first"
FIRST_LINK = f'<link rel=canonical href="{FIRST_URL}">'


@pytest.mark.parametrize(
    ("head", "body", "link_header", "expected_url"),
    [
        (FIRST_LINK, "", "", FIRST_URL),
        (FIRST_LINK + FIRST_LINK.replace("shop", "SHOP"), "", f"<{FIRST_URL}>; rel=canonical", FIRST_URL),
        (FIRST_LINK, "<link rel=canonical href=/second>", "", FIRST_URL),
        ("<link rel=canonical media=print href=/second>" + FIRST_LINK, "", "", FIRST_URL),
        ("", FIRST_LINK, "", None),
        (FIRST_LINK + "<link rel=canonical href=/second>", "", "", None),
        (FIRST_LINK, "", "</second>; rel=canonical", None),
        ("<link rel=canonical hreflang=de href=/second>", "", "", None),
    ],
)
def test_canonical_is_recorded_only_if_effective(index, http_server, head, body, link_header, expected_url):
    html = make_html("Chair", generate_text(1)).replace("<title>", f"{head}<title>") + body
    http_server["/a"] = MockResponse(html, headers={"Link": link_header})

    index.add(http_server.get_url("/a"))

    assert index.show(http_server.get_url("/a")).canonical == expected_url


def test_header_directives_ignore_qualified_canonical():
    assert parse_header_directives(FIRST_URL, [("Link", "</second>; rel=canonical; media=print")]) is None
