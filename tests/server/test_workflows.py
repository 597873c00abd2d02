"""End-to-end browser scenarios, in both languages, at both widths, on both databases and across server restarts."""

import os
import re
import shutil
import ssl
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from simindex import Index
from tests.conftest import require_dependency
from tests.server.helpers import (
    TOKEN,
    RestartableServer,
    freeze_group_cache_clock,
    generate_article,
    make_case_records,
    sign_in,
    wait_until,
)
from tests.support.browser import DESKTOP_WIDTH, PHONE_WIDTH, BrowserDriver, open_tab
from tests.support.http_server import MockHttpServer, MockResponse
from tests.support.postgres_server import find_free_port
from tests.support.samples import (
    DATA_DIRECTORY,
    generate_text,
    make_html,
    make_record,
    replace_random_words,
)

SERVE_DOC_PATH = Path(__file__).parents[2] / "docs" / "serve.md"
UP_TO_DATE_GROUP_SELECTOR = "main:not(:has(.notice)) .group"
CSV_URL_COLUMN_INDEX = 4


class Environment(NamedTuple):
    language: str
    width: int
    database: str

    def __str__(self):
        return f"{self.language}-{self.width}-{self.database}"


# Each list covers both languages, both widths and both databases.
PRIMARY_ENVIRONMENTS = [Environment("en", DESKTOP_WIDTH, "sqlite"), Environment("zh", PHONE_WIDTH, "postgres")]
ALTERNATE_ENVIRONMENTS = [Environment("zh", DESKTOP_WIDTH, "postgres"), Environment("en", PHONE_WIDTH, "sqlite")]


@pytest.fixture
def server(request, environment):
    location = request.getfixturevalue(f"{environment.database}_location")
    with closing(RestartableServer(location)) as server:
        yield server


@pytest.fixture
def driver(browser, server, environment, tmp_path):
    with open_tab(browser, server.url, environment.language, environment.width) as page:
        yield BrowserDriver(page, environment.language, tmp_path)


def create_self_signed_certificate(directory):
    """Write a private key and its certificate to one PEM file in `directory`, and return its path."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 -keyout -"
    pem_path = directory / "tls.pem"
    pem_path.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
    return pem_path


def build_nginx_config(port, upstream_port, pem_path):
    """Return a complete configuration around the server block in docs/serve.md, listening on loopback `port`."""
    server_block = re.search(r"```nginx\n(.*?)```", SERVE_DOC_PATH.read_text("utf-8"), re.DOTALL)[1]
    server_block = server_block.replace(":8000", f":{upstream_port}")
    server_block = server_block.replace("listen 443", f"listen 127.0.0.1:{port}")
    server_block = re.sub(r"/etc/\S+(?=;)", str(pem_path), server_block)
    temp_paths = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return (
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temp_paths} {server_block} }}"
    )


@contextmanager
def run_nginx(directory, upstream_port):
    """Run nginx in `directory` as a TLS reverse proxy for `upstream_port`, and yield its URL."""
    executable_path = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    require_dependency(executable_path, "nginx")
    pem_path = create_self_signed_certificate(directory)
    port = find_free_port()
    (directory / "nginx.conf").write_text(build_nginx_config(port, upstream_port, pem_path))
    with subprocess.Popen([executable_path, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: (directory / "pid").exists() or process.poll() is not None)
            assert process.poll() is None, f"nginx exited with status {process.returncode}"
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()


def run_case_review(driver, server, token=None):
    """Mark a site as `own`, review its three cases, and license a partner. Return the path of case #0's evidence."""
    page = driver.page
    server.start(make_case_records(driver.language), writable=True, token=token)
    driver.open_url("/cases")
    if token:
        sign_in(driver)

    # Marking the site creates the cases.
    driver.click_control("Say which site is yours")
    page.fill(".labelled [name=site]", "https://WWW.Ours.example/")
    page.fill(".labelled [name=names]", "青溪日报，Qingxi Daily")
    driver.click_control("Mark the site")
    driver.click_control("Go to the cases")
    assert driver.get_texts(".cases h2") == ["#0", "#1", "#2"]

    # Confirm case #0. The shortcuts "d" and "c" are ordinary characters while the note has the focus.
    driver.click_control("Review the new cases")
    driver.get_field("Note").fill("已发函 called them")
    page.keyboard.type("dc")
    page.keyboard.press("Escape")
    driver.press_key("c")
    assert driver.get_texts("h1") == ["#1"]

    # Case #1 can be dismissed only while the server is writable.
    server.restart(writable=False, token=token)
    driver.reopen_current_url()
    if token:
        sign_in(driver)
    assert driver.has_problem("not-writable")
    assert page.get_by_role("button", name=driver.translate_message("Dismiss")).is_disabled()
    server.restart(writable=True, token=token)
    driver.reopen_current_url()
    if token:
        sign_in(driver)
    driver.click_control("Dismiss")
    driver.click_control("Back to the cases")
    expected_badges = [driver.translate_message(status) for status in ("new", "confirmed", "dismissed")]
    assert driver.get_texts(".cases h2") == ["#2", "#0", "#1"]
    assert driver.get_texts(".cases .badge") == expected_badges

    # Filter the list to case #0, and download its CSV row and its evidence.
    page.fill("[name=site]", "www.THIEF.example")
    page.select_option("[name=credit]", "none")
    page.select_option("[name=status]", "confirmed")
    page.fill("[name=opened_since]", "2020-01-01")
    driver.click_control("Filter")
    (row,) = driver.download_csv_rows()
    assert "https://thief.example/whole" in row
    assert "已发函 called themdc" in row
    driver.run_navigation(page.get_by_text("#0").click)
    evidence_path = driver.download_file("Download the evidence")

    # Licensing the partner's site removes case #2.
    driver.open_url("/cases?credit=named")
    driver.click_control("Review the new cases")
    page.select_option(".site-role-form select", "licensed")
    driver.click_control("Save")
    driver.click_control("Go to the cases")
    assert driver.get_texts(".cases h2") == ["#0", "#1"]
    assert driver.has_message("all reviewed")
    return evidence_path


@pytest.mark.parametrize("environment", PRIMARY_ENVIRONMENTS + ALTERNATE_ENVIRONMENTS, ids=str)
def test_case_review_produces_standalone_evidence(driver, server):
    evidence_path = run_case_review(driver, server)
    driver.open_url("/cases?opened_until=2020-01-01")
    assert driver.has_message("No case passes these filters.")

    server.close()
    driver.open_url(evidence_path.as_uri())
    copied_text = generate_article(driver.language, 0)
    assert driver.get_texts(".text") == [copied_text, copied_text]
    assert "已发函" not in driver.page.content(), "the evidence contains the reviewer's note"


def test_case_review_works_behind_nginx_with_tls_and_token(browser, tmp_path):
    with (
        closing(RestartableServer(tmp_path / "index.db")) as server,
        run_nginx(tmp_path, server.port) as proxy_url,
        open_tab(browser, proxy_url, "zh", ignore_https_errors=True) as page,
    ):
        driver = BrowserDriver(page, "zh", tmp_path)
        run_case_review(driver, server, token=TOKEN)
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]

        # The padding exceeds nginx's default body limit of 1 MB.
        padding = " " * 1_100_000
        driver.submit_find_form(f"<p>{generate_article('zh', 0)}</p><!--{padding}-->")
        assert len(driver.get_texts(".hit")) == 2

        driver.click_control("Sign out")
        driver.open_url("/cases")
        assert driver.get_texts("h1") == [driver.translate_message("Sign in")]


@pytest.mark.parametrize("environment", PRIMARY_ENVIRONMENTS, ids=str)
def test_find_reports_oldest_sources_and_preserves_results(driver, server):
    page = driver.page
    reposted_text = generate_article(driver.language, "taken")
    unquoted_text = generate_article(driver.language, "other")
    second_source_text = generate_article(driver.language, "own")
    unindexed_text = generate_article(driver.language, "new")
    reposts = [
        make_record("r", reposted_text, site=f"s{number}.example", date=f"2024-02-{number + 1:02}")
        for number in range(24)
    ]
    oldest_source = make_record("a", f"{reposted_text}\n{unquoted_text}", site="first.example", date="2024-01-05")
    second_source = make_record("b", second_source_text, site="second.example", date="2024-03-01")
    server.start([*reposts, oldest_source, second_source])

    # Two thirds of the query occur in the 26 stored pages.
    driver.submit_find_form(f"{reposted_text}\n{second_source_text}\n{unindexed_text}")
    copied_percentage, page_count = re.findall(r"\d+", driver.get_texts("h1")[0])
    assert copied_percentage in ("66", "67")
    assert page_count == "26"
    assert driver.has_message("{source} had a part of it first: {date}.", source="first.example", date="2024-01-05")
    assert driver.get_texts(".source-highlights mark") == [reposted_text, second_source_text]
    assert driver.get_texts(".sources .site") == ["first.example", "second.example"]

    # The oldest source is not on the first page of hits until they are sorted by date.
    assert "first.example" not in driver.get_texts(".hit .site")
    driver.click_control("Oldest first")
    first_hit_labels = driver.get_texts(".hit:first-child :is(.oldest, .site)")
    assert first_hit_labels == [driver.translate_message("Oldest"), "first.example"]

    # The URL of a result for pasted text is temporary, but the result can be downloaded.
    assert page.locator(".downloads .temporary").is_visible()
    rows = driver.download_csv_rows()
    assert len(rows) == 26
    assert rows[0][CSV_URL_COLUMN_INDEX] == oldest_source["url"]
    report_path = driver.download_file("Download HTML")
    temporary_url = page.url

    # The URL of a comparison of stored pages remains valid after an update and a restart.
    driver.submit_find_form("First.example/a")
    driver.click_control("Side by side", within=".hit:first-child")
    permalink = page.url
    appended_text = generate_article(driver.language, "more")[:60]
    with Index(server.location) as index:
        index.add(oldest_source | {"text": f"{oldest_source['text']}\n{appended_text}"})
    server.restart()
    driver.open_url(temporary_url)
    assert driver.has_problem("forgotten")
    driver.open_url(permalink)
    update_message = "Page {side} was updated after this link was made. This is its text as it was then."
    assert driver.has_message(update_message, side="A")
    assert page.locator(".text").first.text_content() == oldest_source["text"]
    driver.click_control("Compare the current texts")
    assert len(page.locator(".text").first.text_content()) > len(oldest_source["text"])

    # The downloaded report does not depend on the server.
    server.close()
    driver.open_url(report_path.as_uri())
    assert len(driver.get_texts(".hit")) == 26
    assert page.locator("form, [href^='/']").count() == 0


@pytest.mark.parametrize("environment", ALTERNATE_ENVIRONMENTS, ids=str)
def test_groups_filter_persists_across_refresh_and_restart(driver, server, monkeypatch):
    # There are 30 pairs of identical pages, three of them under /blog/.
    records = []
    for seed in range(30):
        section = "blog" if seed < 3 else "news"
        text = generate_article(driver.language, seed)
        records += [make_record(f"{section}/{seed}-{number}", text, site="shop.example") for number in range(2)]
    server.start(records)

    driver.open_url("/groups")
    driver.wait_for_selector(UP_TO_DATE_GROUP_SELECTOR)
    driver.click_control("2", within=".pager")
    assert len(driver.get_texts(".group")) == 5

    site_filter = "https://www.Shop.example/blog/"
    driver.get_field("Site or path").fill(site_filter)
    driver.click_control("Narrow")
    assert len(driver.get_texts(".group")) == 3
    assert len(driver.download_csv_rows()) == 6

    with Index(server.location) as index:
        index.remove("https://shop.example/blog/0-1")
    with monkeypatch.context() as clock_patch:
        freeze_group_cache_clock(clock_patch)
        driver.reopen_current_url()
        stale_message = "The library has changed since these groups were found, so some may be out of date or missing."
        assert driver.has_message(stale_message)
        driver.click_control("Look again")
    driver.wait_for_selector(UP_TO_DATE_GROUP_SELECTOR)
    assert len(driver.get_texts(".group")) == 2

    server.restart()
    driver.reopen_current_url()
    driver.wait_for_selector(UP_TO_DATE_GROUP_SELECTOR)
    assert driver.get_field("Site or path").input_value() == site_filter


@pytest.mark.parametrize(("language", "width"), [("en", PHONE_WIDTH), ("zh", DESKTOP_WIDTH)])
def test_find_explains_fetch_errors_and_allows_retry(browser, tmp_path, language, width):
    tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls_context.load_cert_chain(create_self_signed_certificate(tmp_path))
    text = generate_text("ferry", 300)
    routes = {
        "/a": make_html("Ferry", text),
        "/refuses": MockResponse(status=403),
        "/wall": (DATA_DIRECTORY / "interstitial-proof-of-work.html").read_bytes(),
        # robots.txt applies to crawling, and not to a URL that the user enters.
        "/robots.txt": b"User-agent: *\nDisallow: /",
    }
    with (
        MockHttpServer(routes) as http_server,
        MockHttpServer(tls=tls_context) as self_signed_server,
        closing(RestartableServer(tmp_path / "index.db")) as server,
        open_tab(browser, server.url, language, width) as page,
    ):
        server.start([make_record("ferry", text)])
        driver = BrowserDriver(page, language, tmp_path)
        problem_codes_by_url = {
            "nowhere.example/a": "unknown-host",  # conftest.py disables DNS.
            f"https://{self_signed_server.netloc}/": "bad-certificate",
            http_server.get_url("/refuses"): "http-status",
            http_server.get_url("/wall"): "captcha-page",
            http_server.get_url("/x"): "not-found",
        }
        for url, problem_code in problem_codes_by_url.items():
            driver.submit_find_form(url)
            assert driver.has_problem(problem_code), url
            assert page.input_value("#page") == url
            message = page.inner_text(".problem").replace(page.inner_text(".resource"), "")
            if language == "zh":
                assert not re.search("[a-z]", message), f"untranslated text in {message!r}"

        # After an error, the same form accepts pasted text.
        page.fill("#page", replace_random_words(text, seed=1, ratio=0.02))
        driver.press_key("Control+Enter")
        assert driver.get_texts(".hit .site") == ["news.example"]

        # A restart discards the fetched page, and the form is refilled with its URL.
        article_url = http_server.get_url("/a")
        driver.submit_find_form(f"【夜航渡轮】 {article_url} 分享自新闻客户端")
        server.restart()
        driver.reopen_current_url()
        assert driver.has_problem("forgotten")
        assert page.input_value("#page") == article_url
        driver.click_control("Find copies", within="main")
        assert driver.get_texts(".hit .site") == ["news.example"]
