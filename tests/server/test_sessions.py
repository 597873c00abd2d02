"""Tests of browser sessions: their ids, their end, and the caching of what they read."""

import time
from types import SimpleNamespace

import pytest

from simindex.server import sessions
from tests.server.helpers import TOKEN, sign_in
from tests.support.app_server import serve_index


@pytest.fixture
def clock(monkeypatch):
    """The clock of the session stores that are created later. Set `now` to advance it."""
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def client(tmp_path, clock):
    with serve_index(tmp_path / "index.db", token=TOKEN) as client:
        yield client


def start_session(client):
    """Sign in, and return the session's cookie as "name=value"."""
    return client.post("/login", data={"token": TOKEN}).headers["Set-Cookie"].partition(";")[0]


def get_status_code(client, cookie, **headers):
    return client.get("/status", headers={"Cookie": cookie, **headers}).status_code


def test_login_replaces_previous_session(client):
    first_cookie = start_session(client)
    second_cookie = start_session(client)

    assert get_status_code(client, first_cookie) == 401
    assert get_status_code(client, second_cookie) == 200


def test_session_id_chosen_by_client_is_rejected(client):
    cookie_name = start_session(client).partition("=")[0]

    assert get_status_code(client, f"{cookie_name}={TOKEN}") == 401


def test_session_is_valid_only_for_its_host_header(client):
    session_id = start_session(client).partition("=")[2]
    other_response = client.post("/login", data={"token": TOKEN}, headers={"Host": "library.example"})
    other_cookie_name = other_response.headers["Set-Cookie"].partition("=")[0]

    assert get_status_code(client, f"{other_cookie_name}={session_id}", Host="library.example") == 401


def test_session_expires(client, clock):
    cookie = start_session(client)

    clock.now += sessions.SESSION_LIFETIME_SECONDS - 1
    assert get_status_code(client, cookie) == 200
    clock.now += 2
    assert get_status_code(client, cookie) == 401


@pytest.mark.parametrize("path", ["/cases", "/status?download=csv", "/api/cases", "/no-such-view"])
def test_response_is_not_cacheable(client, path):
    start_session(client)

    assert client.get(path).headers["Cache-Control"] == "no-store"


def test_logout_hides_visited_pages_from_back_button(open_first_case):
    driver = open_first_case()
    driver.get_field("Note").fill("call our lawyer")
    driver.click_control("Save the note")
    driver.click_control("Back to the cases")
    driver.click_control("Sign out")

    for _ in range(3):
        driver.page.go_back()
        assert driver.get_texts("h1") == ["Sign in"]
        assert "lawyer" not in driver.page.content()


def test_logout_revokes_cookie_of_one_user_only(open_first_case):
    driver, colleague = open_first_case(), open_first_case()
    case_url = driver.page.url
    context = driver.page.context
    old_cookies = context.cookies()

    driver.click_control("Sign out")
    context.add_cookies(old_cookies)
    colleague.reopen_current_url()

    assert context.request.get(case_url).status == 401
    assert context.request.post(case_url, form={"mark": "dismissed"}).status == 401
    assert colleague.get_texts(".case .badge") == ["new"]


def test_servers_on_two_ports_have_independent_sessions(open_first_case, client):
    driver = open_first_case()
    other_server_url = str(client.base_url)
    request = driver.page.context.request
    assert request.get(other_server_url).status == 401

    assert request.post(f"{other_server_url}/login", form={"token": TOKEN}).status == 200
    driver.reopen_current_url()
    assert driver.get_texts("h1") == ["#0"]

    driver.click_control("Sign out")
    assert request.get(other_server_url).status == 200


def test_restart_ends_session_and_login_returns_to_page(open_first_case, case_server):
    driver = open_first_case()

    case_server.restart(token=TOKEN)
    driver.reopen_current_url()
    sign_in(driver)

    assert driver.get_texts("h1") == ["#0"]
