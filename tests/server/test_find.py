"""Browser tests of the find view: who had a text first, the order of copies, pasted links, and downloads."""

import pytest

from tests.support.app_server import serve_index
from tests.support.browser import BrowserDriver, open_tab
from tests.support.samples import generate_chinese_text, generate_text, make_html, make_record

TEXTS = {name: generate_text(name, 300) for name in ("day", "undated", "timed", "quoted", "saved", "closest")}
BRIEF_TEXT = "青溪码头的夜航渡轮将从五月起每周加开两班。港务处说，票价保持不变，学生凭证件可以半价乘船。"
WECHAT_URL = "https://mp.weixin.qq.com/s?__biz=MzA5&mid=26&idx=1&sn=9f"
SAVED_HTML = make_html("Saved", TEXTS["saved"]).replace(
    "<title>", '<meta property="article:published_time" content="2024-03-01"><title>'
)
UNKNOWN_MESSAGE = "It is not known who had it first."


def make_copy(name, site, date, text=None, title=None):
    return make_record(f"{name}.html", text or TEXTS[name], site=site, title=title or name, date=date)


RECORDS = [
    make_copy("day", "a.example", "2024-03-01"),
    make_copy("day", "b.example", "2024-03-01T10:30:00"),
    make_copy("undated", "a.example", None),
    make_copy("undated", "b.example", None),
    make_copy("timed", "a.example", "2024-03-01T15:20:00+08:00"),
    make_copy("timed", "b.example", "2024-03-01T09:05:00+08:00"),
    make_copy("quoted", "a.example", "2024-01-01", f"{generate_text('other', 300)}\n{TEXTS['quoted'][:500]}"),
    make_copy("quoted", "b.example", "2024-02-01"),
    {"url": "https://a.example/saved", "html": SAVED_HTML},
    make_copy("closest", "a.example", "2024-01-01"),
    make_copy("closest", "b.example", "2024-01-02", "\n".join([TEXTS["closest"], "And so it is, as it was."])),
    make_copy("closest", "c.example", "2024-01-03", title="An entirely different headline about harbour fees"),
    make_copy("brief", "c.example", "2024-01-01", BRIEF_TEXT),
    {"url": f"{WECHAT_URL}&from=timeline", "title": "Shared", "text": generate_chinese_text("shared", 400)},
]


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    with serve_index(tmp_path_factory.mktemp("find") / "index.db", RECORDS) as client:
        yield str(client.base_url)


@pytest.fixture
def driver(browser, server_url, tmp_path):
    with open_tab(browser, server_url) as page:
        yield BrowserDriver(page, "en", tmp_path)


@pytest.mark.parametrize("user_input", [TEXTS["day"], "a.example/day.html", "a.example/undated.html"], ids=range(3))
def test_find_says_that_origin_is_unknown(driver, user_input):
    driver.submit_find_form(user_input)

    assert driver.get_texts(".origin-summary")[0].startswith(UNKNOWN_MESSAGE)
    assert driver.page.locator(".oldest").count() == 0


def test_find_shows_times_that_decide_order(driver):
    driver.submit_find_form(TEXTS["timed"])

    assert driver.get_texts(".origin-summary") == ["b.example had it first: 2024-03-01 09:05 +08:00."]
    assert driver.has_message("2024-03-01 15:20 +08:00")


def test_find_names_first_whole_copy_despite_earlier_part(driver):
    driver.submit_find_form(TEXTS["quoted"])

    assert driver.get_texts(".origin-summary")[0].startswith("b.example had it first: 2024-02-01.")


def test_find_identifies_saved_copy_with_stored_page(driver):
    driver.open_url("/")
    saved_file = {"name": "saved.html", "mimeType": "text/html", "buffer": SAVED_HTML.encode()}

    driver.run_navigation(lambda: driver.page.set_input_files("[name=page_file]", saved_file))

    assert driver.get_texts(".origin-summary") == ["a.example had it first: 2024-03-01."]


def test_find_does_not_call_later_copy_source(driver):
    driver.submit_find_form("b.example/timed.html")

    assert driver.get_texts(".sources .tag") == ["later than your page"]
    assert driver.page.get_attribute(".source-highlights mark a", "aria-label") == "Later copy 1"


def test_closest_first_starts_with_identical_page(driver):
    driver.submit_find_form("a.example/closest.html")

    assert driver.get_texts(".hit .badge") == ["identical", "near-duplicate"]


def test_short_text_with_link_is_searched_with_linked_page(driver):
    driver.submit_find_form(f"{BRIEF_TEXT}详见 https://a.example/day.html")

    assert driver.get_texts(".batch-copies .site") == ["c.example", "b.example"]


@pytest.mark.parametrize(
    ("user_input", "expected_title"),
    [
        pytest.param("https://a.example/day.html这篇是抄的", "day", id="han-after-extension"),
        pytest.param("请看https://a.example/saved这一篇", "Saved", id="han-after-word"),
        pytest.param(f"{WECHAT_URL}&from=singlemessage&isappinstalled=0", "Shared", id="wechat-parameters"),
    ],
)
def test_find_resolves_pasted_link_to_stored_page(driver, user_input, expected_title):
    driver.submit_find_form(user_input)

    assert driver.get_texts(".query-page > bdi") == [expected_title]


@pytest.mark.parametrize(
    ("user_input", "is_cross_compared", "expected_copy_count"),
    [
        pytest.param("a.example/closest.html", False, 2, id="one-page"),
        pytest.param("a.example/closest.html a.example/day.html", False, 3, id="batch"),
        pytest.param("a.example/day.html b.example/day.html", True, 2, id="cross-compared"),
    ],
)
def test_download_has_each_copy_side_by_side(driver, user_input, is_cross_compared, expected_copy_count):
    driver.submit_find_form(user_input)
    if is_cross_compared:
        driver.click_control("Compare them with each other too")

    driver.open_url(driver.download_file("Download HTML").as_uri())
    driver.page.get_by_text("Side by side").last.click()

    assert driver.page.locator(".hit, .member").count() == expected_copy_count
    assert driver.page.locator(".pair").count() == expected_copy_count
    assert driver.page.locator(".pair .side mark").last.is_visible()
