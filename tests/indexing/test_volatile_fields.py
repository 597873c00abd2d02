"""Counters and timestamps make no version and no case event, whereas a corrected figure does."""

import pytest

from simindex.indexing.volatile_fields import is_volatile_change
from simindex.text.document import Document
from tests.cases.helpers import ARTICLE_TEXT, ORIGINAL_RECORD, OWN_SITE
from tests.support.samples import make_html

VOLATILE_LINE_PAIRS = [
    ("阅读：1234", "阅读：1301"),
    ("2024-03-05 10:12 来源：青溪日报 浏览次数：98次", "2024-03-05 10:12 来源：青溪日报 浏览次数：102次"),
    ("阅读 9999 点赞 12", "阅读 1.1万 点赞 11"),
    ("本文已被阅读 1234 次。", "本文已被阅读 1250 次。"),
    ("更新时间：2027年1月31日 星期日 23:10", "更新时间：2027年2月1日 星期一 03:17"),
    ("发布于 3小时前", "发布于 昨天"),
    ("By Ann Lee | 1 view | 0 comments", "By Ann Lee | 2 views | 1 comment"),
    ("999 views", "1.2K views"),
    ("This article has been viewed 1,234 times.", "This article has been viewed 1,290 times."),
    ("Last updated: Sunday, January 31, 2027 11:10 PM", "Last updated: Monday, February 1, 2027 3:17 AM"),
    ("Posted 23 hours ago", "Posted 2 days ago"),
    ("Page generated on 2027-01-31 23:10:05.", "Page generated on 2027-02-01 03:17:44."),
    ("2027-01-31T23:10:05Z", "2027-02-01T03:17:44Z"),
    ("Stand: 31.01.2027, 23:10 Uhr", "Stand: 01.02.2027, 03:17 Uhr"),
    ("1.234 Aufrufe", "1.290 Aufrufe"),
    ("Publié il y a 3 heures", "Publié il y a 2 jours"),
    ("1 234 просмотра", "1 235 просмотров"),
    ("閲覧数：１２３", "閲覧数：１３０"),
    ("조회수 1,234회", "조회수 1,290회"),
    ("عدد المشاهدات: ١٢٣", "عدد المشاهدات: ١٣٠"),
    ("Lượt xem: 123", "Lượt xem: 130"),
    ("★ 123", "★ 130"),
]
EDITED_LINE_PAIRS = [
    ("The fire killed 12 people.", "The fire killed 15 people."),
    ("事故造成12人受伤。", "事故造成15人受伤。"),
    ("Deaths: 12", "Deaths: 15"),
    ("Price: $120 | 12 views", "Price: $130 | 12 views"),
    ("The hearing starts on 5 March 2027 at 10:00.", "The hearing starts on 6 March 2027 at 10:00."),
    ("会议时间：2027年3月5日 10:00", "会议时间：2027年3月6日 10:00"),
    ("Updated 10:00: road closed", "Updated 11:00: road open"),
    ("The museum had 1,200 visitors.", "The museum had 2,100 visitors."),
    ("该视频播放量达300万次。", "该视频播放量达500万次。"),
    ("The updated plan ends in 2030.", "The updated plan ends in 2035."),
    ("阅读 85\n写作 70\n听力 60", "阅读 88\n写作 70\n听力 60"),
    ("12 views", "12 views\nA second ferry will run in May."),
]


def is_volatile(old_text, new_text):
    return is_volatile_change(Document("Ferry", old_text), Document("Ferry", new_text), lambda: None)


def serve_article(http_server, *last_lines):
    """Serve the article with `last_lines` after it, and return its URL."""
    http_server["/a"] = make_html("Ferry", *ARTICLE_TEXT.split("\n"), *last_lines)
    return http_server.get_url("/a")


def get_stored_texts(index):
    """Return the earlier versions of the only page of `index`, and then its current text."""
    (record,) = index.export()
    return [*(version["text"] for version in record["simindex"].get("versions", ())), record["text"]]


@pytest.mark.parametrize("layout", ["{line}\n{article}", "{article}\n{line}"], ids=["header", "footer"])
@pytest.mark.parametrize("lines", VOLATILE_LINE_PAIRS, ids=lambda lines: lines[0])
def test_volatile_change_is_detected(lines, layout):
    assert is_volatile(*(layout.format(line=line, article=ARTICLE_TEXT) for line in lines))


@pytest.mark.parametrize("lines", EDITED_LINE_PAIRS, ids=lambda lines: lines[0])
def test_volatile_change_excludes_corrected_figure(lines):
    assert not is_volatile(*(f"{ARTICLE_TEXT}\n{line}" for line in lines))


@pytest.mark.parametrize(
    ("template", "expected_text_count"),
    [
        pytest.param("This page has been viewed {} times.", 1, id="known-label"),
        pytest.param("Imetazamwa mara {}", 2, id="unknown-label"),
        pytest.param("Dit bericht is {} keer gelezen.", 2, id="unknown-sentence"),
        pytest.param("The flood has killed {} people.", 5, id="prose"),
    ],
)
def test_sync_keeps_versions_only_of_real_edits(index, http_server, template, expected_text_count):
    index.add(serve_article(http_server, template.format(100)))

    for count in range(101, 105):
        serve_article(http_server, template.format(count))
        index.sync(recheck=0)

    assert len(get_stored_texts(index)) == expected_text_count


def test_sync_stores_correction_beside_changed_counter(sqlite_index, http_server):
    url = serve_article(http_server, "The ferry holds 120 cars.", "This page has been viewed 7 times.")
    sqlite_index.add(url)
    serve_article(http_server, "The ferry holds 210 cars.", "This page has been viewed 9 times.")

    sqlite_index.sync(recheck=0)

    assert "210 cars" in sqlite_index.show(url).text
    assert "120 cars" in sqlite_index.show(url, version=1).text


def test_sync_reports_nothing_for_changed_counter_of_copy(index, http_server):
    index.sites_mark(OWN_SITE, "own")
    index.add([ORIGINAL_RECORD, serve_article(http_server, "This page has been viewed 7 times.")])
    assert len(index.sync().cases) == 1
    serve_article(http_server, "This page has been viewed 9 times.")

    result = index.sync(recheck=0)

    assert result.cases == ()
    assert result.outcomes == ()
