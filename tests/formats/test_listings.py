"""Expanding sitemaps, feeds and URL lists into URLs, without fetching them."""

import gzip
import json
import re

import pytest

from simindex.models.options import ReadOptions
from simindex.models.sources import DiscoveredUrl, SeedUrl, UrlList
from simindex.sources.reader import SourceReader
from tests.support.http_server import make_sitemap
from tests.support.samples import DATA_DIRECTORY

# The comma needs quoting in CSV, and an HTML parser would read "&copy" as an entity.
URL_A = "https://town.example/a,1"
URL_B = "https://town.example/b?x=1&copy=2"
ESCAPED_URL_B = URL_B.replace("&", "&amp;")
CHANGE_TOKEN = "then"

SITEMAP = make_sitemap((URL_A, CHANGE_TOKEN), URL_B)
RSS_FEED = (
    f"<rss><channel><item><link>{URL_A}</link><pubDate>{CHANGE_TOKEN}</pubDate></item>"
    f"<item><link>{ESCAPED_URL_B}</link></item></channel></rss>"
)
UTF_16_DECLARATION = '<?xml version="1.0" encoding="UTF-16"?>'
PHP_WARNING = "<br />\n<b>Warning</b>:  no such key in <b>/www/a.php</b> on line <b>7</b><br />\n"

LISTINGS = {
    "sitemap": SITEMAP,
    "gzip": gzip.compress(SITEMAP.encode()),
    "utf-16": SITEMAP.encode("utf-16"),
    "whitespace and unescaped ampersand": "\ufeff\n " + SITEMAP.replace("&amp;", "&").replace("<loc>", "<loc>\n "),
    "cdata": SITEMAP.replace(ESCAPED_URL_B, f"<![CDATA[{URL_B}]]>"),
    "images": SITEMAP.replace("<url>", '<url><i:image xmlns:i="i"><i:loc>https://town.example/i</i:loc></i:image>'),
    "trailing script": SITEMAP + "<script>if (a < b && c) go()</script><!-- cached -->",
    "php warning": PHP_WARNING * 2 + SITEMAP,
    "malformed sibling elements": (
        SITEMAP.replace("<url>", "<url><n:title>A & B\x08 &nbsp;</n:title>").replace("</url>", "<b></url>")
    ),
    "namespace prefix": re.sub(r"<(/?)(?=[a-z])", r"<\1s:", SITEMAP).replace("xmlns", "xmlns:s"),
    "comments": SITEMAP.replace("<url>", "<!-- <url><loc>https://town.example/old</loc></url> --><url >"),
    "rss": RSS_FEED,
    "rss in utf-16": (UTF_16_DECLARATION + RSS_FEED).encode("utf-16"),
    "rss in utf-16-le": (UTF_16_DECLARATION + RSS_FEED).encode("utf-16-le"),
    "rss in utf-16-be": (UTF_16_DECLARATION + RSS_FEED).encode("utf-16-be"),
    "atom": (
        '<feed xmlns="http://www.w3.org/2005/Atom"><link rel="self" href="https://town.example/f"/>'
        f'<entry><link href="/a,1"/><updated>{CHANGE_TOKEN}</updated></entry>'
        f'<entry><link href="{ESCAPED_URL_B}"/></entry></feed>'
    ),
    "json feed": json.dumps(
        {
            "version": "https://jsonfeed.org/version/1",
            "items": [{"url": URL_A, "date_published": CHANGE_TOKEN}, {"url": URL_B}],
        }
    ),
}

FEEDS_WITHOUT_LINKS = {
    "rss": (
        "<rss xmlns:content='http://purl.org/rss/1.0/modules/content/'><channel><item><title>Mill</title>"
        "<guid>tag:7</guid><pubDate>2024-03-25</pubDate><description>It</description>"
        "<content:encoded><![CDATA[<p>It turns.</p>]]></content:encoded></item></channel></rss>"
    ),
    "atom": (
        "<feed xmlns='http://www.w3.org/2005/Atom'><entry><id>tag:7</id><title>Mill</title>"
        "<updated>2024-03-25</updated><content type='html'>&lt;p>It turns.&lt;/p></content></entry></feed>"
    ),
    "json feed": (
        '{"version": "https://jsonfeed.org/version/1", "items": '
        '[{"id": "tag:7", "title": "Mill", "date_published": "2024-03-25", "content_html": "<p>It turns.</p>"}]}'
    ),
}

URL_LISTS = {
    "text with comments": f"My pages\n\n{URL_A}\n# a remark\n{URL_B}  # another\n",
    "markdown list": f'- [One]({URL_A})\n2. "{URL_B}"\n',
    "single-column csv": f'url\r\n"{URL_A}"\r\n{URL_B}\r\n',
    "multi-column csv": f'site,url,picture\ntown.example,"{URL_A}",https://town.example/i\n,,\ntown.example,{URL_B},\n',
    "csv without header": f"{URL_A};One\n{URL_B};Two words\n",
    "utf-16 tsv": f"标题\t网址\r\n粮仓\t{URL_A}\r\n磨坊\t{URL_B}\r\n".encode("utf-16"),
    "gbk csv": (
        f"要检查的网页标题;网址\r\n河边那座空了二十年的粮仓;{URL_A}\r\n镇里的第一座图书馆;{URL_B}\r\n".encode("gbk")
    ),
    "html bookmarks": (
        "<!DOCTYPE NETSCAPE-Bookmark-file-1>\n"
        f'<DL><p><DT><A HREF="{URL_A}" ICON_URI="https://town.example/i">A</A>'
        f'<DT><A HREF="javascript:x()">X</A><DT><A HREF="{URL_B}">B</A></DL>'
    ),
    "json bookmarks": json.dumps({"children": [{"uri": URL_A}, {"uri": "place:x"}, {"url": URL_B}]}),
}

EXPECTED_URLS_BY_FILENAME = json.loads((DATA_DIRECTORY / "expected.json").read_bytes())["url_lists"]


def expand_source(source):
    # The resolver is an empty mapping, so any look-up raises KeyError.
    with SourceReader(ReadOptions(), resolver={}.__getitem__) as reader:
        return list(reader.expand_sources([source]))


@pytest.fixture
def expand_listing(write_file):
    """A function that writes `data` to a file and expands it as a sitemap or feed."""
    return lambda data: expand_source(write_file(data, "list"))


@pytest.fixture
def expand_url_list(write_file):
    """A function that writes `data` to a file and expands it as a UrlList."""
    return lambda data: expand_source(UrlList(write_file(data, "list")))


@pytest.fixture
def file_uri(tmp_path):
    """The URI of the file that `expand_listing` and `expand_url_list` write."""
    return (tmp_path / "list").as_uri()


@pytest.mark.parametrize("variant", LISTINGS)
def test_listing_yields_urls_with_change_tokens(expand_listing, file_uri, variant):
    assert expand_listing(LISTINGS[variant]) == [
        DiscoveredUrl(URL_A, file_uri, CHANGE_TOKEN, depth=1),
        DiscoveredUrl(URL_B, file_uri, depth=1),
    ]


@pytest.mark.parametrize("body", ["<urlset><url><loc>&b;</loc></url></urlset>", "<rss>&b;</rss>"])
def test_listing_with_entity_declarations_is_rejected(expand_listing, body):
    [failure] = expand_listing(f'<?xml version="1.0"?><!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>{body}')
    assert "declares entities" in failure.reason


@pytest.mark.parametrize("opening_tags", ["<urlset><url>", "<rss><channel>"])
def test_listing_exceeding_tag_limit_is_rejected(expand_listing, opening_tags):
    [failure] = expand_listing(opening_tags + "<item/>" * 600_000)
    assert "limit of 500,000 tags" in failure.reason


@pytest.mark.parametrize("variant", ["sitemap", "rss", "atom"])
def test_listing_truncated_at_any_offset_yields_no_partial_url(expand_listing, variant):
    listing = LISTINGS[variant]
    for end_offset in range(listing.index("/a,1"), len(listing), 3):
        *links, failure = expand_listing(listing[:end_offset])
        assert [link.url for link in links] in ([], [URL_A], [URL_A, URL_B])
        assert "truncated" in failure.reason
    # The longest prefix contains both entries.
    assert len(links) == 2


@pytest.mark.parametrize("listing", ["<urlset/>", "<urlset></urlset>", "<rss><channel/></rss>"])
def test_listing_without_entries_is_skipped_as_empty(expand_listing, listing):
    [failure] = expand_listing(listing)
    assert failure.status == "skipped"
    assert failure.code == "empty"


def test_sitemap_in_plain_text_is_detected_by_content(expand_listing):
    links = expand_listing(f"\ufeff{URL_A}\r\n{URL_B}\r\n")
    assert [link.url for link in links] == [URL_A, URL_B]


def test_sitemap_truncated_yields_complete_entries_then_failure(expand_listing):
    link, failure = expand_listing(SITEMAP[:-30])
    assert link.url == URL_A
    assert "truncated" in failure.reason


def test_sitemap_malformed_entries_do_not_affect_other_entries(expand_listing):
    urls = [f"{URL_B}&n={index}" for index in range(300)]
    sitemap = make_sitemap(*urls).replace("n=7</loc>", "n=7<b</loc>").replace("n=9</loc>", "n=9")

    *links, failure = expand_listing(sitemap)

    assert [link.url for link in links] == [url for url in urls if not url.endswith(("n=7", "n=9"))]
    assert failure.status == "failed"
    assert "2 of its entries" in failure.reason


@pytest.mark.parametrize("feed_format", FEEDS_WITHOUT_LINKS)
def test_feed_entry_without_link_becomes_page_keyed_by_id(expand_listing, feed_format):
    [page] = expand_listing(FEEDS_WITHOUT_LINKS[feed_format])
    assert page.url == "tag:7"
    assert page.title == "Mill"
    assert page.date == "2024-03-25"
    assert page.content == "<p>It turns.</p>"


def test_feed_entry_id_that_is_url_is_scoped_to_feed(expand_listing, file_uri):
    """A feed must not be able to store a page under the URL of another site."""
    feed = FEEDS_WITHOUT_LINKS["rss"].replace("<guid>tag:7", f"<guid isPermaLink='false'>{URL_A}")
    [page] = expand_listing(feed)
    assert page.url == f"{file_uri}#{URL_A}"


@pytest.mark.parametrize("filename", EXPECTED_URLS_BY_FILENAME)
def test_url_list_sample_yields_expected_urls(expand_url_list, filename):
    links = expand_url_list((DATA_DIRECTORY / filename).read_bytes())
    assert [link.url for link in links] == EXPECTED_URLS_BY_FILENAME[filename]


@pytest.mark.parametrize("variant", URL_LISTS)
def test_url_list_variants_yield_same_urls(expand_url_list, file_uri, variant):
    assert expand_url_list(URL_LISTS[variant]) == [SeedUrl(URL_A, file_uri), SeedUrl(URL_B, file_uri)]


def test_url_list_reports_invalid_urls_by_line_number(expand_url_list):
    _, typo_failure, file_url_failure = expand_url_list(f"{URL_A}\nhtp:/oops\nfile:///etc/hosts\n")
    assert typo_failure.reason.startswith("line 2: ")
    assert file_url_failure.reason.startswith("line 3: ")


def test_url_list_without_urls_fails(expand_url_list):
    failure = expand_url_list("just words\n")[0]
    assert "no URL" in failure.reason


def test_url_list_in_workbook_suggests_csv(expand_url_list):
    zip_signature = b"PK\3\4"
    failure = expand_url_list(zip_signature)[0]
    assert "save the sheet as CSV" in failure.reason
