"""A server without a configured token requires a generated one once the index has private pages."""

import pytest

from simindex import Index, ReadOptions
from simindex.server import tasks
from tests.support.app_server import serve_index
from tests.support.http_server import MockResponse
from tests.support.samples import generate_text, make_html

PRIVATE_TITLE = "Subscribers only"
SEARCH_PATH = "/api/search?q=subscribers"


@pytest.fixture
def add_private_page(location, http_server):
    """A function that fetches a page with a cookie into the index at `location`, and returns its URL."""
    http_server["/"] = MockResponse(make_html(PRIVATE_TITLE, generate_text("private")))

    def add_page():
        with Index(location) as index:
            index.add(http_server.get_url(), options=ReadOptions(headers=(("Cookie", "session=1"),)))
        return http_server.get_url()

    return add_page


def get_generated_token(caplog):
    (record,) = (record for record in caplog.records if record.name == "simindex.server.token_policy")
    return record.args[0]


def test_server_with_private_page_rejects_every_route_without_token(location, add_private_page):
    add_private_page()
    view_paths = ["/", "/compare", "/cases", "/cases/1", "/groups", "/search?q=subscribers&download=csv", "/status"]

    with serve_index(location) as client:
        api_paths = ["/api/query", "/api/compare", "/api/cases/1/evidence", "/api/sites", SEARCH_PATH]
        responses = [client.request(method, path) for path in view_paths + api_paths for method in ("GET", "POST")]

    assert {response.status_code for response in responses} == {401}


def test_server_accepts_generated_token_as_bearer_and_in_login_form(location, add_private_page, caplog):
    add_private_page()

    with serve_index(location) as client:
        token = get_generated_token(caplog)
        api_response = client.get(SEARCH_PATH, headers={"Authorization": f"Bearer {token}"})
        client.post("/login", data={"token": token})
        view_response = client.get("/search?q=subscribers")

    assert PRIVATE_TITLE in api_response.text
    assert "Sign out" in view_response.text


def test_generated_token_permits_any_host_header(location, add_private_page, caplog):
    add_private_page()

    with serve_index(location) as client:
        headers = {"Authorization": f"Bearer {get_generated_token(caplog)}", "Host": "q7x2m9vk.localhost"}
        assert client.get(SEARCH_PATH, headers=headers).status_code == 200


def test_server_requires_token_from_first_private_page_until_it_stops(location, add_private_page):
    with serve_index(location) as client:
        assert client.get(SEARCH_PATH).status_code == 200
        url = add_private_page()
        assert client.get(SEARCH_PATH).status_code == 401
        with Index(location) as index:
            index.remove(url)
        assert client.get(SEARCH_PATH).status_code == 401


def test_server_rejects_response_if_private_page_is_stored_during_request(location, add_private_page, monkeypatch):
    def add_then_query_page(index, page, **_options):
        return index.show(add_private_page()).title

    monkeypatch.setattr(tasks, "query_page", add_then_query_page)

    with serve_index(location) as client:
        response = client.post("/api/query", json={"text": "any text"})

    assert response.status_code == 401
    assert PRIVATE_TITLE not in response.text


def test_api_add_reports_outcome_of_first_private_page(sqlite_location, http_server):
    http_server["/"] = MockResponse(make_html(PRIVATE_TITLE, generate_text("private")))
    url = http_server.get_url().replace("://", "://name:password@")

    with serve_index(sqlite_location, writable=True, allowed_hosts=("127.0.0.1",)) as client:
        add_response = client.post("/api/add", json={"pages": [{"url": url}]})
        search_response = client.get(SEARCH_PATH)

    assert add_response.json()["results"][0]["status"] == "added"
    assert search_response.status_code == 401
