"""Browser tests of the views and the HTML reports."""

import pytest

from simindex import Index
from simindex.reports.html import build_url
from tests.server.helpers import wait_for_groups
from tests.support.app_server import CHINESE_NEWS_TEXT, FERRY_URL, REPOST_URL, SAMPLE_RECORDS, STORY_TEXT, serve_index
from tests.support.browser import PHONE_WIDTH, assert_no_horizontal_overflow, get_texts, open_tab
from tests.support.http_server import MockHttpServer, MockResponse
from tests.support.samples import generate_text, make_html, make_record

MARKUP = '</textarea></title><img src=x><b id="stray">\'&amp;{n}'
"""Creates elements if a template fails to escape it."""
MARKUP_TEXT = f"{generate_text('odd', 100)} {MARKUP} 😀𠀀 {generate_text('odder', 100)}"
MARKUP_KEY = f"javascript:void(0)//{MARKUP}"
MARKUP_RECORD = {"id": MARKUP_KEY, "title": MARKUP, "site": MARKUP, "text": MARKUP_TEXT, "date": "2020-01-01"}
LONG_URL_RECORD = make_record("odd" + "long" * 80, f"😀 {MARKUP_TEXT}", title=MARKUP)
LARGE_GROUP_RECORDS = [
    make_record("viral", generate_text("viral"), site=f"s{site_number}.example", title="Everywhere")
    for site_number in range(30)
]
ALL_RECORDS = [*SAMPLE_RECORDS, MARKUP_RECORD, LONG_URL_RECORD, *LARGE_GROUP_RECORDS]
STORY_UPLOAD = {"name": "稿.txt", "mimeType": "text/plain", "buffer": STORY_TEXT.encode()}

VIEW_URLS_WITHOUT_MARKUP = ["/", "/compare", "/status"]
VIEW_URLS_WITH_MARKUP = [
    build_url("/", q=MARKUP_KEY),
    build_url("/", q=MARKUP),
    build_url("/search", q=f"stray {MARKUP}"),
    build_url("/compare", a=MARKUP_KEY, b=LONG_URL_RECORD["url"]),
    "/groups",
    build_url("/groups", group=MARKUP_KEY),
    build_url("/groups", site=MARKUP),
    "/cases",
    "/cases/1",
    "/sites",
]

CREATE_DATA_TRANSFER_SCRIPT = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], '稿'));
    return dataTransfer;
}"""


@pytest.fixture(scope="module")
def index_path(tmp_path_factory):
    """An index of ALL_RECORDS, with a topic model, a case, and a sync run in which one URL failed."""
    path = tmp_path_factory.mktemp("views") / "index.db"
    topic_examples = [{"text": STORY_TEXT, "label": "travel"}, {"text": CHINESE_NEWS_TEXT, "label": "文化"}]
    with Index(path) as index, MockHttpServer({"/broken": MockResponse(status=403)}) as http_server:
        index.add(ALL_RECORDS, jobs=1)
        index.topics_train(topic_examples, jobs=1)
        index.sites_mark(MARKUP, "own", names=[MARKUP])
        index.cases_mark(1, "new", note=MARKUP)
        index.watch(http_server.get_url("/broken"))
        index.sync(jobs=1)
    return path


@pytest.fixture(scope="module")
def server_url(index_path):
    with serve_index(index_path, pages=[]) as client:
        wait_for_groups(client)
        yield str(client.base_url)


@pytest.fixture
def page(browser, server_url):
    with open_tab(browser, server_url) as page:
        yield page


@pytest.fixture
def phone_page(browser, server_url):
    with open_tab(browser, server_url, width=PHONE_WIDTH) as page:
        yield page


def get_alert_text(page):
    return get_texts(page, "[role=alert]")[0]


def assert_markup_is_escaped(page):
    assert page.locator("img, #stray, [href^=javascript]").count() == 0, page.url


def test_find_and_compare_work_with_keyboard(page):
    paragraphs = STORY_TEXT.split("\n")
    moved_paragraph = paragraphs[5]
    query_text = "\n".join([moved_paragraph, generate_text("own", 40), *paragraphs[:3]])

    page.goto("/")
    page.get_by_label("URL, text or file", exact=True).fill(query_text)
    page.keyboard.press("Control+Enter")
    assert set(get_texts(page, ".hit h3 bdi")) == {"A ferry at night", "The night ferry"}
    assert set(get_texts(page, ".hit .site")) == {"blog.example", "news.example"}
    assert all(get_texts(page, ".hit .summary"))

    page.locator(".hit", has_text="The night ferry").get_by_text("Side by side").press("Enter")
    assert get_texts(page, "#a1") == [moved_paragraph]
    assert get_texts(page, "#b1") == [moved_paragraph]
    assert page.locator(".text").all_text_contents() == [query_text, STORY_TEXT]
    assert page.locator(".alignment-map a").count() == 2

    # A passage links to its counterpart, which gets the focus and is scrolled into view.
    page.locator("#a1 a").press("Enter")
    assert page.evaluate("document.activeElement.parentElement.id") == "b1"
    assert page.locator(".text").last.evaluate("pane => pane.scrollTop") > 0

    page.go_back()
    assert len(get_texts(page, ".hit")) == 2


def test_find_accepts_dropped_file(page):
    content = make_html("古镇", CHINESE_NEWS_TEXT).encode("gbk")
    page.goto("/")
    data_transfer = page.evaluate_handle(CREATE_DATA_TRANSFER_SCRIPT, list(content))

    page.dispatch_event("h1", "drop", {"dataTransfer": data_transfer})

    assert "古镇图书馆" in get_texts(page, ".hit h3")[0]


def test_find_keeps_upload_when_options_change(page):
    page.goto("/")
    page.set_input_files("[type=file]", STORY_UPLOAD)

    page.get_by_text("Change what you entered").click()
    page.locator("[name=related]").check()
    page.get_by_role("button", name="Find copies").click()
    page.wait_for_url("**related=1")

    assert get_texts(page, "#hits h2") == ["2 copies"]
    assert get_texts(page, "#related") == ["On the same subject"]


def test_find_paginates_hits(page):
    page.goto(build_url("/", q=LARGE_GROUP_RECORDS[0]["url"]))
    assert get_texts(page, "#hits h2") == ["29 copies"]
    assert len(get_texts(page, ".hit")) == 20

    page.get_by_text("Next").click()
    page.wait_for_url("**page=2#hits")
    assert len(get_texts(page, ".hit")) == 9
    assert page.evaluate("scrollY") > 0


def test_compare_keeps_text_after_validation_error(page):
    page.goto("/compare")
    page.fill("#a", MARKUP)
    page.get_by_role("button", name="Compare").click()
    assert get_alert_text(page).endswith("Nothing was entered. Paste a URL or some text, or choose a file.")
    assert page.input_value("#a") == MARKUP

    replaced_word = STORY_TEXT.split()[50]
    page.fill("#a", STORY_TEXT.replace(replaced_word, "changed"))
    page.fill("#b", FERRY_URL)
    page.get_by_role("button", name="Compare").click()
    assert set(get_texts(page, ".side:first-child em")) == {"changed"}


def test_compare_keeps_upload_after_validation_error(page):
    page.goto("/compare")
    page.set_input_files("[name=a_file]", STORY_UPLOAD)
    page.get_by_role("button", name="Compare").click()
    assert "Page B" in get_alert_text(page)
    assert get_texts(page, "output")[0] == "Using 稿.txt"

    page.fill("#b", FERRY_URL)
    page.get_by_role("button", name="Compare").click()
    assert get_texts(page, ".classification .badge") == ["identical"]


def test_groups_link_to_all_members_of_large_group(page):
    page.goto("/groups")
    assert len(get_texts(page, ".group")) == 3

    page.get_by_text("All 29 copies").click()
    page.wait_for_url("**group=*")
    assert len(get_texts(page, ".member")) == 29


def test_search_filters_by_topic(page):
    page.goto("/search?q=ferry+图书馆")
    assert len(get_texts(page, ".results h2")) == 2

    page.select_option("select", "文化")
    page.get_by_role("button", name="Search").click()
    page.wait_for_url("**topic=*")
    assert get_texts(page, ".results h2") == ["古镇图书馆"]


def test_status_shows_growth_runs_and_failures(page):
    page.goto("/status")

    assert get_texts(page, ".chart rect title")[-1].endswith(f": {len(ALL_RECORDS)}")
    assert get_texts(page, "td.danger") == ["1"]
    assert "403" in get_texts(page, ".failures .detail")[0]


def test_status_run_table_fits_phone_width(phone_page):
    phone_page.goto("/status")

    cell_boxes = [cell.bounding_box() for cell in phone_page.locator(".runs td").all()]

    assert len(cell_boxes) == 9
    assert max(box["x"] + box["width"] for box in cell_boxes) <= PHONE_WIDTH


def test_language_choice_persists_across_views(page):
    page.goto(build_url("/", q=FERRY_URL))
    page.get_by_text("中文").click()
    page.wait_for_url("**lang=zh")
    assert get_texts(page, "#hits h2") == ["1 个副本"]

    page.goto("/status")
    assert get_texts(page, "h1") == ["文库概况"]


def test_language_defaults_to_browser_locale(browser, server_url):
    with open_tab(browser, server_url, language="zh") as page:
        page.goto("/status")

        assert get_texts(page, "h1") == ["文库概况"]


def test_language_switch_keeps_form_input_and_error(page, http_server):
    page.goto("/")
    page.fill("#page", STORY_TEXT)
    page.locator("[name=related]").check()
    page.get_by_text("中文").click()
    page.wait_for_url("**lang=zh")
    assert page.input_value("#page") == STORY_TEXT
    assert page.is_checked("[name=related]")

    # The simindex server has no `allowed_hosts`, so it refuses to fetch from the mock server on loopback.
    private_url = http_server.get_url("/")
    page.fill("#page", private_url)
    page.keyboard.press("Control+Enter")
    assert "内网地址" in get_alert_text(page)

    page.get_by_text("English").click()
    page.wait_for_url("**lang=en")
    assert "private address" in get_alert_text(page)
    assert page.input_value("#page") == private_url
    assert http_server.requested_paths == []


def test_views_escape_markup_and_fit_phone_width(phone_page):
    for view_url in VIEW_URLS_WITHOUT_MARKUP + VIEW_URLS_WITH_MARKUP:
        phone_page.goto(view_url)

        assert_markup_is_escaped(phone_page)
        assert_no_horizontal_overflow(phone_page)
        if view_url in VIEW_URLS_WITH_MARKUP:
            assert MARKUP in phone_page.inner_text("main"), view_url
        else:
            assert MARKUP not in phone_page.inner_text("main"), view_url


def test_compare_report_renders_from_standalone_file(phone_page, index_path, run_cli, tmp_path):
    report_path = tmp_path / "report.html"
    run_cli("compare", MARKUP_KEY, LONG_URL_RECORD["url"], "--html", report_path, "--lang", "zh", "--db", index_path)

    phone_page.goto(report_path.as_uri())

    assert get_texts(phone_page, "#a1") == [MARKUP_TEXT]
    assert get_texts(phone_page, "#b1") == [MARKUP_TEXT]
    assert "正文" in phone_page.inner_text(".classification")
    assert_markup_is_escaped(phone_page)
    assert_no_horizontal_overflow(phone_page)


def test_dupes_report_is_interactive_in_standalone_file(phone_page, index_path, run_cli, tmp_path):
    report_path = tmp_path / "report.html"
    run_cli("dupes", "--html", report_path, "--lang", "en", "--db", index_path)

    phone_page.goto(report_path.as_uri())
    assert len(get_texts(phone_page, ".member")) == 31

    group = phone_page.locator(".group", has=phone_page.locator(f"a[href='{REPOST_URL}']"))
    group.get_by_text("Side by side").click()
    group.locator(".text mark").first.click()
    assert group.locator("mark.selected").count() == 2
    assert_markup_is_escaped(phone_page)
    assert_no_horizontal_overflow(phone_page)
