"""Helpers that the server tests share."""

import csv
import io
import time
from contextlib import ExitStack
from types import SimpleNamespace

from simindex.server import group_cache
from tests.support.app_server import serve_index
from tests.support.postgres_server import find_free_port
from tests.support.samples import generate_chinese_text, generate_text, make_record

TOKEN = "a-token-for-these-tests"
WAIT_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.1


class RestartableServer:
    """A server for the index at `location` that keeps its URL across restarts."""

    def __init__(self, location):
        self.location = location
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._exit_stack = ExitStack()

    def start(self, pages=(), **settings):
        """Add `pages` to the index, and serve it with `settings`."""
        self._exit_stack.enter_context(
            serve_index(self.location, pages, self.port, allowed_hosts=("127.0.0.1",), **settings)
        )

    def restart(self, **settings):
        self.close()
        self.start(**settings)

    def close(self):
        self._exit_stack.close()


def generate_article(language, seed):
    return generate_chinese_text(seed, 600) if language == "zh" else generate_text(seed, 300)


def make_case_records(language):
    """Return three originals titled #0 to #2, and a full, a partial and an attributed copy of them, in that order."""
    texts = [generate_article(language, seed) for seed in range(3)]
    originals = [
        make_record(number, text, site="ours.example", title=f"#{number}", date="2024-03-01")
        for number, text in enumerate(texts)
    ]
    copies = [
        make_record("whole", texts[0], site="thief.example"),
        make_record("half", texts[1][: len(texts[1]) // 2], site="thief.example"),
        make_record("polite", f"{texts[2]}\n来源：青溪日报", site="partner.example"),
    ]
    return originals + copies


def sign_in(driver):
    """Submit TOKEN in the login form that `driver` shows."""
    driver.get_field("Token").fill(TOKEN)
    driver.press_key("Enter")


def wait_until(condition):
    """Poll `condition` until it returns true. Fail after WAIT_TIMEOUT_SECONDS."""
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {WAIT_TIMEOUT_SECONDS} seconds"
        time.sleep(POLL_INTERVAL_SECONDS)


def wait_for_groups(client, **parameters):
    """Wait until the server has computed the groups, and return the groups view for the query `parameters`."""
    wait_until(lambda: "data-busy=" not in client.get("/groups", params=parameters).text)
    return client.get("/groups", params=parameters)


def freeze_group_cache_clock(monkeypatch):
    """Stop the clock of the group cache, so that its refresh cooldown never ends however slowly the test runs."""
    monkeypatch.setattr(group_cache, "time", SimpleNamespace(monotonic=lambda: 0.0))


def download_csv_rows(client, view_response):
    """Download the view of `view_response` as CSV, and return a dict for each row."""
    response = client.get(view_response.url.copy_add_param("download", "csv"))
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
