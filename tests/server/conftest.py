"""Fixtures for the server tests."""

import socket
from contextlib import ExitStack, closing

import pytest

from simindex import Index
from simindex.fetching import connections, ssrf_guard
from tests.server.helpers import TOKEN, RestartableServer, make_case_records, sign_in
from tests.support.browser import BrowserDriver, launch_chromium, open_tab


@pytest.fixture(autouse=True)
def disabled_dns_and_proxies(monkeypatch):
    """Make every host name unresolvable and ignore proxy variables. The servers that tests start need neither."""

    def raise_unknown_host(host):
        raise socket.gaierror(socket.EAI_NONAME, "not known")

    monkeypatch.setattr(ssrf_guard, "resolve_host", raise_unknown_host)
    monkeypatch.setattr(connections, "getproxies", dict)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def case_server(tmp_path):
    """A writable server that requires TOKEN, and has three new cases titled #0 to #2."""
    with closing(RestartableServer(tmp_path / "cases.db")) as server:
        with Index(server.location) as index:
            index.add(make_case_records("en"), jobs=1)
            index.sites_mark("ours.example", "own", names=["青溪日报"])
        server.start(writable=True, token=TOKEN)
        yield server


@pytest.fixture
def open_first_case(browser, case_server, tmp_path):
    """A function that signs a user in with a browser profile of their own, and returns its driver at case #0."""
    with ExitStack() as exit_stack:

        def open_case():
            driver = BrowserDriver(exit_stack.enter_context(open_tab(browser, case_server.url)), "en", tmp_path)
            driver.open_url("/cases")
            sign_in(driver)
            driver.click_control("Review the new cases")
            return driver

        yield open_case
