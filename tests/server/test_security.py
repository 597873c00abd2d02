"""Tests of SSRF protection, access control and input validation, with the server's DNS and transport mocked."""

import os
import subprocess
import sys
from importlib.util import find_spec

import httpx
import pytest

from simindex import Index
from simindex.fetching import connections, ssrf_guard
from simindex.server import app, auth
from tests.conftest import require_dependency
from tests.server.helpers import TOKEN
from tests.support.app_server import FERRY_URL, SAMPLE_RECORDS, STORY_TEXT, serve_index
from tests.support.samples import make_html

PUBLIC_IP = "93.184.216.34"
PRIVATE_IP = "10.0.0.5"
ALLOWED_PRIVATE_IP = "10.9.0.1"
ALLOWED_NETWORK = "10.9.0.0/16"
DNS_RECORDS = {
    "town.example": [PUBLIC_IP],
    "wiki.example": [PRIVATE_IP],
    "docs.example": [ALLOWED_PRIVATE_IP],
    "localhost": ["127.0.0.1"],
}
AUTHORIZATION_HEADERS = {"Authorization": f"Bearer {TOKEN}"}
LOCAL_FILE_ERROR = "local files are not allowed"
OVERSIZED_INTEGER = "9" * 30


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A client of a writable server that requires no token."""
    index_path = tmp_path_factory.mktemp("writable") / "index.db"
    with serve_index(index_path, writable=True, allowed_hosts=(ALLOWED_NETWORK,)) as client:
        yield client


@pytest.fixture(scope="module")
def shared_protected_client(tmp_path_factory):
    with serve_index(tmp_path_factory.mktemp("protected") / "index.db", token=TOKEN) as client:
        yield client


@pytest.fixture
def protected_client(shared_protected_client):
    """A logged-out client of a read-only server that requires TOKEN."""
    shared_protected_client.cookies.clear()
    return shared_protected_client


@pytest.fixture(autouse=True)
def requested_ips(monkeypatch, disabled_dns_and_proxies):
    """The IP addresses of the requests that the mock transport received.

    The server fetches in threads of this process, so the mocks apply to it and it opens no outgoing connection.
    """
    ips = set()

    def handle_request(request):
        ips.add(request.url.host)
        if request.url.path == "/go":
            return httpx.Response(302, headers={"Location": "http://wiki.example/"})
        return httpx.Response(200, html=make_html("Ferry", STORY_TEXT))

    transport = httpx.MockTransport(handle_request)
    monkeypatch.setattr(ssrf_guard, "resolve_host", lambda host: DNS_RECORDS.get(host, [PUBLIC_IP]))
    monkeypatch.setattr(connections.HttpConnectionPool, "_acquire_transport", lambda *_: transport)
    return ips


@pytest.fixture
def disabled_listening(monkeypatch):
    """Fail the test if the server tries to bind a socket."""
    monkeypatch.setattr(app, "_create_listening_socket", lambda host, port: pytest.fail(f"tried to bind {host}:{port}"))


@pytest.fixture
def private_file(tmp_path):
    path = tmp_path / "private.html"
    path.write_text(make_html("Private plans", STORY_TEXT))
    return path


def post_to_api_routes(client, source):
    """Post `source` to each API route that accepts a URL, and return the responses."""
    return [
        client.post("/api/query", json={"url": source}),
        client.post("/api/query", json={"url": source, "fetch": True}),
        client.post("/api/compare", json={"a": {"url": FERRY_URL}, "b": {"url": source}}),
        client.post("/api/add", json={"pages": [{"url": source}]}),
    ]


def post_to_all_routes(client, source):
    """Post `source` to each API route and form that accepts a URL, and return the responses."""
    return [
        *post_to_api_routes(client, source),
        client.post("/", data={"page": source}),
        client.post("/compare", data={"a": source, "b": FERRY_URL}),
    ]


def get_page_count(client):
    return client.get("/api/stats").json()["pages"]


@pytest.mark.parametrize(
    "url",
    [
        pytest.param("http://wiki.example/", id="private-host-name"),
        pytest.param("http://localhost/", id="localhost"),
        pytest.param(f"http://{PRIVATE_IP}/", id="private-ipv4"),
        pytest.param("http://[fd00::1]/", id="private-ipv6"),
        pytest.param("http://town.example/go", id="redirect-to-private-host"),
    ],
)
def test_ssrf_guard_rejects_private_address(client, requested_ips, url):
    for response in post_to_all_routes(client, url):
        assert "private address" in response.text, response.url
    assert requested_ips <= {PUBLIC_IP}


@pytest.mark.parametrize(("host", "expected_ip"), [("town.example", PUBLIC_IP), ("docs.example", ALLOWED_PRIVATE_IP)])
def test_ssrf_guard_permits_public_and_allowed_addresses(client, requested_ips, host, expected_ip):
    response = client.post("/api/query", json={"url": f"http://{host}/"})

    assert response.json()["hits"]
    assert requested_ips == {expected_ip}


def test_ssrf_guard_applies_to_later_sync_of_submitted_urls(tmp_path, requested_ips, monkeypatch):
    index_path = tmp_path / "index.db"
    urls = ["http://wiki.example/", "http://town.example/a"]
    with serve_index(index_path, writable=True) as client:
        response = client.post("/api/add", json={"pages": [{"url": url} for url in urls]})
    assert sorted(result["status"] for result in response.json()["results"]) == ["added", "failed"]

    monkeypatch.setitem(DNS_RECORDS, "town.example", [PRIVATE_IP])
    with Index(index_path) as index:
        outcomes = index.sync(recheck=0, jobs=1).outcomes

    assert requested_ips == {PUBLIC_IP}
    assert {outcome.url for outcome in outcomes if "private address" in outcome.reason} == set(urls)


@pytest.mark.parametrize("view_url", ["/?q=http://town.example/", f"/compare?a={FERRY_URL}&b=http://town.example/"])
def test_get_request_does_not_fetch(client, requested_ips, view_url):
    assert "not in the index" in client.get(view_url).text
    assert requested_ips == set()


def test_local_file_url_is_rejected(client, private_file):
    for response in post_to_all_routes(client, private_file.as_uri()):
        assert LOCAL_FILE_ERROR in response.text, response.url
    assert get_page_count(client) == len(SAMPLE_RECORDS)


def test_local_path_and_stdin_are_rejected_by_api(client, private_file):
    for source in str(private_file), str(private_file.parent), "-":
        for response in post_to_api_routes(client, source):
            assert LOCAL_FILE_ERROR in response.text, f"{source} posted to {response.url}"
    assert get_page_count(client) == len(SAMPLE_RECORDS)


def test_upload_file_name_is_not_opened_as_path(client, private_file):
    response = client.post("/", files={"page_file": (str(private_file), b"Other words.")}, follow_redirects=True)

    assert "Other words." in response.text
    assert get_page_count(client) == len(SAMPLE_RECORDS)


@pytest.mark.parametrize("path", ["/", "/api/stats"])
@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        pytest.param({"Host": "localhost:9000"}, 200, id="localhost"),
        pytest.param({"Host": "[::1]:9000"}, 200, id="ipv6-loopback"),
        pytest.param({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200, id="same-origin"),
        pytest.param({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200, id="cross-site-navigation"),
        pytest.param({"Host": "other.example"}, 403, id="other-host"),
        pytest.param({"Host": "127.0.0.1.other.example"}, 403, id="host-with-loopback-prefix"),
        pytest.param({"Host": "other.example", "Origin": "http://other.example"}, 403, id="dns-rebinding"),
        pytest.param({"Origin": "https://other.example"}, 403, id="other-origin"),
        pytest.param({"Origin": "http://127.0.0.1:1"}, 403, id="other-origin-port"),
        pytest.param({"Origin": "null"}, 403, id="null-origin"),
        pytest.param({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403, id="cross-site-script"),
        pytest.param({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403, id="same-site-iframe"),
    ],
)
def test_access_control_checks_host_and_origin(client, path, headers, expected_status):
    assert client.get(path, headers=headers).status_code == expected_status


@pytest.mark.parametrize("is_chunked", [False, True], ids=["content-length", "chunked"])
@pytest.mark.parametrize(
    ("path", "content_type"), [("/api/query", "application/json"), ("/", "application/x-www-form-urlencoded")]
)
def test_body_over_size_limit_is_rejected(client, monkeypatch, path, content_type, is_chunked):
    monkeypatch.setattr(auth, "MAX_BODY_BYTES", 1000)
    body = iter([b"a" * 600] * 3) if is_chunked else b"a" * 2000

    response = client.post(path, content=body, headers={"Content-Type": content_type})

    assert response.status_code == 413


def test_read_only_server_rejects_adding_and_removing_pages(protected_client):
    headers = AUTHORIZATION_HEADERS

    add_response = protected_client.post("/api/add", json={"pages": [{"text": STORY_TEXT}]}, headers=headers)
    remove_response = protected_client.post("/api/remove", json={"urls": [FERRY_URL]}, headers=headers)

    assert add_response.status_code == 403
    assert remove_response.status_code == 403
    assert protected_client.get("/api/stats", headers=headers).json()["pages"] == len(SAMPLE_RECORDS)


def test_read_only_server_rejects_marking_site(protected_client):
    form = {"site": "news.example", "standing": "own"}

    response = protected_client.post("/sites", data=form, headers=AUTHORIZATION_HEADERS)

    assert response.status_code == 403
    sites = protected_client.get("/api/sites", headers=AUTHORIZATION_HEADERS).json()["sites"]
    assert {site["standing"] for site in sites} == {"other"}


@pytest.mark.parametrize(
    ("writable", "headers"),
    [
        pytest.param(False, {}, id="read-only"),
        pytest.param(True, {"Origin": "https://other.example"}, id="cross-origin"),
    ],
)
def test_case_review_requires_writable_server_and_same_origin(tmp_path, writable, headers):
    index_path = tmp_path / "index.db"
    with Index(index_path) as index:
        index.sites_mark("news.example", "own")
        with serve_index(index_path, writable=writable) as client:
            response = client.post("/cases/1", data={"mark": "dismissed"}, headers=headers)

        assert response.status_code == 403
        assert [case.status for case in index.cases()] == ["new"]


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param({}, id="no-credentials"),
        pytest.param({"Authorization": "Bearer wrong"}, id="wrong-token"),
    ],
)
def test_token_is_required_for_views_and_api(protected_client, headers):
    view_paths = ["/", "/groups", "/groups/busy", "/status?download=csv", "/search?q=ferry"]
    case_paths = ["/cases", "/cases/1", "/sites"]
    api_paths = ["/api/stats", "/api/health", "/api/openapi.json"]

    for path in view_paths + case_paths + api_paths:
        response = protected_client.get(path, headers=headers)
        assert response.status_code == 401, path
        assert "night ferry" not in response.text, path


def test_token_permits_any_host_header(protected_client):
    response = protected_client.get("/api/health", headers=AUTHORIZATION_HEADERS | {"Host": "library.example"})

    assert response.status_code == 200


@pytest.mark.parametrize(
    ("return_url", "expected_location"), [("/search?q=a", "/search?q=a"), ("//other.example", "/")]
)
def test_login_redirects_only_within_server(protected_client, return_url, expected_location):
    rejected_response = protected_client.post("/login", data={"token": "wrong", "back": return_url})
    assert rejected_response.status_code == 401

    response = protected_client.post("/login", data={"token": TOKEN, "back": return_url})
    assert response.headers["Location"] == expected_location
    assert TOKEN not in response.headers["Set-Cookie"]
    assert protected_client.get("/status").status_code == 200


def test_login_view_shows_form_until_logged_in(protected_client):
    assert 'name="token"' in protected_client.get("/login").text

    protected_client.post("/login", data={"token": TOKEN})

    assert protected_client.get("/login").headers["Location"] == "/"


def test_login_view_redirects_when_server_has_no_token(client):
    assert client.get("/login").headers["Location"] == "/"


@pytest.mark.usefixtures("disabled_listening")
@pytest.mark.parametrize(
    ("token_arguments", "expected_error"),
    [pytest.param([], "needs a token", id="missing"), pytest.param(["--token", ""], "16 or more", id="too-short")],
)
def test_serve_on_non_loopback_host_requires_valid_token(run_cli, monkeypatch, token_arguments, expected_error):
    monkeypatch.delenv("SIMINDEX_TOKEN", raising=False)

    result = run_cli("serve", "--host", "0.0.0.0", *token_arguments, status=2)

    assert expected_error in result.stderr


@pytest.mark.usefixtures("disabled_listening")
def test_serve_rejects_empty_token_variable(run_cli, monkeypatch):
    monkeypatch.setenv("SIMINDEX_TOKEN", "")

    assert "must not be empty" in run_cli("serve", status=2).stderr


@pytest.mark.parametrize(
    "value",
    [
        pytest.param("~\0", id="nul"),
        pytest.param("file:///%00", id="percent-encoded-nul"),
        pytest.param("http://[", id="unclosed-ipv6-bracket"),
        pytest.param("http://town.example:99999/", id="port-out-of-range"),
        pytest.param(OVERSIZED_INTEGER, id="oversized-integer"),
        pytest.param("a\r\nb", id="crlf"),
    ],
)
def test_malformed_value_causes_no_server_error(client, value):
    paths = ["/", "/compare", "/search", "/status", "/cases", f"/cases/{OVERSIZED_INTEGER}", "/sites", "/login"]
    parameter_combinations = [
        ["q"],
        ["a", "b"],
        ["q", "site"],
        ["q", "topic"],
        ["top"],
        ["page"],
        ["lang"],
        ["a", "b", "texts"],
        ["since"],
        ["done"],
        ["q", "download"],
    ]

    responses = [
        client.get(path, params=dict.fromkeys(parameter_names, value))
        for path in paths
        for parameter_names in parameter_combinations
    ]
    responses += [
        client.post("/", data={"page": value}),
        client.post("/login", data={"token": value, "back": value}),
        client.post("/", data={"page_kept": value}),
        client.post("/", data={"page_kept": f"simindex-pasted:{value}"}),
        client.post("/sites", data={"site": value, "standing": "other", "names": value}),
        client.post("/", content=value, headers={"Content-Type": "multipart/form-data; boundary=b"}),
    ]

    assert [response.url for response in responses if response.is_server_error] == []


def test_api_conforms_to_openapi_document_under_fuzzing(tmp_path):
    require_dependency(find_spec("schemathesis"), "schemathesis")
    options = [
        "--checks=not_a_server_error,status_code_conformance,response_schema_conformance",
        "--phases=examples,fuzzing",
        "--max-examples=15",
        "--seed=1",
    ]
    environment = os.environ | {"no_proxy": "127.0.0.1"}

    with serve_index(tmp_path / "index.db", writable=True) as client:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/api/openapi.json", *options]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 13" in result.stdout
