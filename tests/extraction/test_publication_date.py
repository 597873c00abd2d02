"""Date parsing, and detection of a page's publication date."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simindex.dates import parse_date, parse_timestamp, to_iso_date
from simindex.extraction.extractor import extract_content

PARAGRAPH = (
    "<p>For sixty years the night ferry has carried bakers, nurses and stranded students across the estuary.</p>"
)
DATETIME_FORMATS = ["%Y年%m月%d日 %H:%M:%S", "%B %d, %Y at %I:%M:%S %p", "%d.%m.%Y, %H:%M:%S"]
DATETIMES = st.datetimes().filter(lambda value: 1900 < value.year < 2100)
SECONDS_PER_DAY = 24 * 3600


def extract_date(
    *, head="", before_heading="", after_heading="", after_article="", url="https://town.example/ferry.html"
):
    """Return the publication date of an article at `url`, with markup inserted at the named positions."""
    body = f"{before_heading}<h1>The night ferry</h1>{after_heading}{PARAGRAPH * 2}{after_article}"
    return extract_content(url, f"<title>The night ferry</title>{head}{body}", "html").date


def build_meta_tag(published_time):
    return f"<meta property='article:published_time' content='{published_time}'>"


@pytest.mark.parametrize(
    "page_parts",
    [
        {"head": "<meta property='article:published_time' content='2021-03-14T23:30:00-05:00'>"},
        {"head": "<meta name='PubDate' content='2021-03-14 09:00'>", "after_heading": "<div>2022-01-01</div>"},
        {"head": "<meta name='date' content='20210314'>"},
        {"head": '<script type="application/ld+json">{"datePublished": "2021-03-14"}</script>'},
        {"after_heading": "<time datetime='2021-03-14'>Sunday</time>"},
        {"after_article": "<time class='published' datetime='2021-03-14'>Sunday</time>"},
        {"after_heading": "<div>2021年3月14日 09:12 来源：河湾网</div>"},
        {"after_heading": "<div>发布时间：2021-03-1409:12</div>"},
        {"after_heading": "<div>2021/3/14</div>", "before_heading": "<div>2024年5月20日 星期一</div>"},
        {"after_heading": "<p>By the harbour desk, March 14th, 2021, updated April 2, 2021</p>"},
        {"after_heading": "<p>14 Mar. 2021</p>"},
        {"after_heading": "<p>14/03/2021</p>"},
        {"before_heading": "<p>Posted on March 14, 2021</p>"},
        {"head": "<meta name='date' content='2022-01-01'>", "after_heading": "<div>14.03.2021</div>"},
        {"after_heading": "<div>Written by Harbour Today on March 14, 2021</div>"},
        {"after_heading": f"<div>Posted on March 14, 2021 | Filed under: {'ferries, tunnels, ' * 9}</div>"},
        {"after_heading": "<p>Updated <time datetime='2022-01-01'>Saturday</time></p><p>14 March 2021</p>"},
        {"before_heading": "<article><div>14.03.2021</div>"},
        {"after_heading": "<abbr class='published' title='2021-03-14T09:00:00+01:00'>Sunday</abbr>"},
        {"after_heading": "<div>1320194567</div><div>14.03.2021</div>"},
        {"after_article": "<p>Veröffentlicht am 14. März 2021</p>"},
        {"url": "https://mp.weixin.qq.com/s/x", "after_article": "<script>var ct = '1615660200';</script>"},
        {"url": "https://town.example/2021/03/14/ferry/"},
        {"url": "https://town.example/news/t20210314_99.html"},
        {"url": "https://archive.example/web/20240520101010/https://town.example/2021-03/14/c_1.htm"},
    ],
)
def test_publication_date_is_read_from_metadata_dateline_or_url(page_parts):
    assert extract_date(**page_parts).startswith("2021-03-14")


@pytest.mark.parametrize(
    "page_parts",
    [
        {},
        {"before_heading": "<div>今天是2024年5月20日 星期一</div>"},
        {"before_heading": "<div>Monday, May 20, 2024</div>"},
        {"after_article": "<footer>Copyright 2024-05-20 Town Crier</footer>"},
        {"after_article": "<aside><time datetime='2024-05-20'>Monday</time></aside>"},
        {"after_heading": "<p>The first boat of the line was launched on May 20, 1961.</p>"},
        {"after_heading": "<p>01/02/2024</p>"},
        {"after_heading": "<p>2021-02-30</p>"},
        {"head": "<meta name='date' content='0001-01-01'>"},
        {"url": "https://town.example/item/920210314.html"},
        {"url": "https://archive.example/web/20240520/https://town.example/ferry"},
        {"url": "file:///crawls/2024-05-20/ferry.html"},
    ],
)
def test_publication_date_ignores_unrelated_ambiguous_and_invalid_dates(page_parts):
    assert extract_date(**page_parts) is None


@pytest.mark.parametrize(
    "dateline",
    ["Last updated: <time datetime=2021-03-14>Sunday</time>", "<time datetime=2021-03-14>Updated on Sunday</time>"],
)
def test_publication_date_ignores_modification_date(dateline):
    assert extract_date(after_heading=f"<p>{dateline}</p>") is None


@pytest.mark.parametrize(
    ("head", "dateline", "expected_date"),
    [
        ("", "2024年3月25日 10:00 来源：河湾网", "2024-03-25T10:00:00"),
        (build_meta_tag("2020-04-01T07:30+08:00"), "", "2020-04-01T07:30:00+08:00"),
        (build_meta_tag("2024-03-25"), "2024-03-25 10:00", "2024-03-25T10:00:00"),
        (build_meta_tag("2024-03-25T00:00:00Z"), "", "2024-03-25"),
        (build_meta_tag("2023-11-09T03:28:10Z"), "November 8, 2023, 10:28 p.m. ET", "2023-11-08T22:28:10-05:00"),
        (build_meta_tag("2023-11-08T23:30:00Z"), "2023年11月9日 07:30", "2023-11-09T07:30:00+08:00"),
        (build_meta_tag("2023-11-09T03:28:00Z"), "November 8, 2023", "2023-11-08"),
        (build_meta_tag("2023-11-09T15:28:00Z"), "November 8, 2023", "2023-11-09T15:28:00Z"),
        (build_meta_tag("2023-11-09T03:28:00Z"), "November 9, 2023", "2023-11-09T03:28:00Z"),
    ],
)
def test_publication_date_preserves_time_offset_and_local_day(head, dateline, expected_date):
    assert extract_date(head=head, after_heading=f"<div>{dateline}</div>") == expected_date


@pytest.mark.parametrize(
    ("text", "expected_date"),
    [
        ("2024年3月25日 10:00", "2024-03-25T10:00:00"),
        ("2024年3月25日 星期一 下午3:05", "2024-03-25T15:05:00"),
        ("2024年03月25日10时05分", "2024-03-25T10:05:00"),
        ("2024/3/25 9:05:07", "2024-03-25T09:05:07"),
        ("2024-03-2510:00", "2024-03-25T10:00:00"),
        ("2020-04-01T07:30+08:00", "2020-04-01T07:30:00+08:00"),
        ("2024-03-25 10:00:00 UTC", "2024-03-25T10:00:00Z"),
        ("2024.3.25 10:00 GMT+8", "2024-03-25T10:00:00+08:00"),
        ("March 25, 2024 at 12:30 a.m. EDT", "2024-03-25T00:30:00-04:00"),
        ("March 25, 2024, 10:28 PM CST", "2024-03-25T22:28:00"),
        ("Mon Mar 25 10:00:00 +0530 2024", "2024-03-25T10:00:00+05:30"),
        ("25. März 2024 um 10:00 Uhr", "2024-03-25T10:00:00"),
        ("25.03.2024 10:00-18:00", "2024-03-25T10:00:00"),
        ("3/25/2024 25:61", "2024-03-25"),
        ("25 de marzo de 2024", "2024-03-25"),
        ("1er août 2024 à 10h05", "2024-08-01T10:05:00"),
        ("25 марта 2024 г.", "2024-03-25"),
        ("2024. március 25.", "2024-03-25"),
        ("25 मार्च 2024", "2024-03-25"),
        ("2024년 3월 25일", "2024-03-25"),
        ("民國113年3月25日", "2024-03-25"),
        ("Page 3, 2024", None),
        ("25 listopada 2024", None),
        ("01/02/2024", None),
    ],
)
def test_to_iso_date_preserves_precision_of_input(text, expected_date):
    assert to_iso_date(text) == expected_date


@settings(max_examples=200)
@given(value=DATETIMES)
def test_to_iso_date_round_trips_formatted_datetime(value):
    for datetime_format in DATETIME_FORMATS:
        assert to_iso_date(value.strftime(datetime_format)) == value.isoformat(timespec="seconds")


@settings(max_examples=200)
@given(value=DATETIMES, suffix=st.text(max_size=8))
def test_to_iso_date_tolerates_arbitrary_suffix(value, suffix):
    """`suffix` may parse as a time zone or invalidate the date, but must not shift it by more than a day."""
    expected_timestamp = parse_timestamp(value.isoformat())
    for datetime_format in DATETIME_FORMATS:
        if iso_date := to_iso_date(value.strftime(datetime_format) + suffix):
            assert abs(parse_timestamp(iso_date) - expected_timestamp) <= SECONDS_PER_DAY


@pytest.mark.parametrize(
    ("text", "language", "expected_date"),
    [
        ("01/02/2024", "fr", "2024-02-01"),
        ("25 listopada 2024", "pl", "2024-11-25"),
        ("25 listopada 2024", "hr", "2024-10-25"),
    ],
)
def test_parse_date_resolves_ambiguity_by_language(text, language, expected_date):
    assert to_iso_date(parse_date(text, language)) == expected_date
