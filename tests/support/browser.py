"""Playwright helpers that drive the views in Chromium, in a chosen language and viewport width."""

import csv
import re
import shutil
from contextlib import contextmanager
from importlib.util import find_spec

from simindex.reports.i18n import gettext
from simindex.reports.problems import DisplayProblem, build_problem_message
from tests.conftest import require_dependency

CHROMIUM_EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # With these two flags, the browser can connect to 127.0.0.1 only.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
LOCALES_BY_LANGUAGE = {"en": "en-GB", "zh": "zh-CN"}
DESKTOP_WIDTH = 1200
PHONE_WIDTH = 360
VIEWPORT_HEIGHT = 700
BROWSER_TIMEOUT_MS = 120_000
"""Long enough that a heavily loaded machine does not cause failures."""


@contextmanager
def launch_chromium():
    """Yield a Playwright browser that runs the system's Chromium."""
    executable_paths = [path for name in CHROMIUM_EXECUTABLE_NAMES if (path := shutil.which(name))]
    require_dependency(executable_paths and find_spec("playwright"), "Chromium and the extra `browser`")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable_paths[0], args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def open_tab(browser, base_url, language="en", width=DESKTOP_WIDTH, **context_options):
    """Yield a Playwright page in a new browser context.

    On exit, assert that it made no request outside `base_url`, and had no script error or Content Security Policy
    violation.
    """
    requested_urls = []
    script_errors = []
    console_messages = []
    with browser.new_context(
        base_url=base_url,
        locale=LOCALES_BY_LANGUAGE[language],
        viewport={"width": width, "height": VIEWPORT_HEIGHT},
        **context_options,
    ) as context:
        context.set_default_timeout(BROWSER_TIMEOUT_MS)
        page = context.new_page()
        page.on("request", lambda request: requested_urls.append(request.url))
        page.on("pageerror", lambda error: script_errors.append(error.message))
        page.on("console", lambda message: console_messages.append(message.text))
        yield page

    external_urls = [url for url in requested_urls if not url.startswith((base_url, "file:"))]
    policy_violations = [message for message in console_messages if "Content Security" in message]
    assert not external_urls, f"requests outside {base_url}: {external_urls}"
    assert not script_errors, f"script errors: {script_errors}"
    assert not policy_violations, f"Content Security Policy violations: {policy_violations}"


def get_texts(page, selector):
    """Wait for `selector`, and return the text of each matching element with its whitespace collapsed."""
    page.wait_for_selector(selector, state="attached")
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def assert_no_horizontal_overflow(page):
    content_width = page.evaluate("document.documentElement.scrollWidth")
    viewport_width = page.viewport_size["width"]
    assert content_width <= viewport_width, f"{page.url} is {content_width} px wide in a {viewport_width} px viewport"


class BrowserDriver:
    """A page object for the views.

    Labels and messages are passed in English, and are translated into `language`. After each navigation, the driver
    asserts that the view has no horizontal overflow.
    """

    def __init__(self, page, language, download_directory):
        self.page = page
        self.language = language
        self._download_directory = download_directory

    def translate_message(self, message, **values):
        return gettext(self.language, message, **values)

    def open_url(self, url):
        self.page.goto(url)
        self._check_layout()

    def reopen_current_url(self):
        self.open_url(self.page.url)

    def run_navigation(self, action):
        """Call `action`, and wait for the navigation that it triggers."""
        with self.page.expect_navigation():
            action()
        self._check_layout()

    def wait_for_selector(self, selector):
        self.page.wait_for_selector(selector)
        self._check_layout()

    def click_control(self, label, within="body"):
        """Click the last visible link or button with `label` inside the selector `within`, and wait for navigation."""
        # The label may be followed by the letter of its keyboard shortcut.
        label_pattern = re.compile(rf"^\s*{re.escape(self.translate_message(label))}( [A-Z])?\s*$")
        controls = self.page.locator(within).locator("a, button").filter(has_text=label_pattern, visible=True)
        self.run_navigation(controls.last.click)

    def press_key(self, key):
        """Press `key`, and wait for navigation."""
        self.run_navigation(lambda: self.page.keyboard.press(key))

    def get_field(self, label):
        return self.page.get_by_label(self.translate_message(label), exact=True).first

    def submit_find_form(self, user_input):
        self.open_url("/")
        self.get_field("URL, text or file").fill(user_input)
        self.click_control("Find copies", within="main")

    def get_texts(self, selector):
        return get_texts(self.page, selector)

    def has_message(self, message, **values):
        """Return whether the view shows the translation of `message`, with `values` for its placeholders."""
        return self.translate_message(message, **values) in self.page.inner_text("body")

    def has_problem(self, problem_code):
        """Return whether the view shows both the description and the advice for `problem_code`."""
        message = build_problem_message(self.language, DisplayProblem(problem_code))
        main_text = self.page.inner_text("main")
        return message.description in main_text and message.advice in main_text

    def download_file(self, link_label):
        """Click the link with `link_label`, and return the path of the downloaded file."""
        with self.page.expect_download() as download_info:
            self.page.get_by_role("link", name=self.translate_message(link_label)).click()
        download = download_info.value
        path = self._download_directory / download.suggested_filename
        download.save_as(path)
        return path

    def download_csv_rows(self):
        """Download the view as CSV, and return its rows without the header."""
        with self.download_file("Download CSV").open(encoding="utf-8-sig", newline="") as file:
            _header, *rows = csv.reader(file)
        return rows

    def _check_layout(self):
        self.page.wait_for_load_state()
        # While groups are being computed the view may reload at any time, which would abort `page.evaluate`.
        may_reload = self.page.locator("[data-busy]").count() > 0
        if not may_reload:
            assert_no_horizontal_overflow(self.page)
