"""Tests of the JSON API and of the `serve` command."""

import gzip
import signal
import subprocess
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.conftest import CLI_COMMAND
from tests.server.helpers import WAIT_TIMEOUT_SECONDS
from tests.support.app_server import CHINESE_NEWS_TEXT, FERRY_URL, OTHER_URL, REPOST_URL, STORY_TEXT, serve_index
from tests.support.http_server import MockHttpServer, make_sitemap
from tests.support.samples import generate_text, make_html, make_record

STORY_HTML = make_html("Ferry", STORY_TEXT)
CHINESE_HTML = make_html("古镇", CHINESE_NEWS_TEXT)
CHINESE_MHTML = (
    'MIME-Version: 1.0\r\nContent-Type: multipart/related; boundary="b"\r\n\r\n--b\r\nContent-Type: text/html\r\n'
    f"Content-Transfer-Encoding: base64\r\n\r\n{b64encode(CHINESE_HTML.encode()).decode()}\r\n--b--\r\n"
)
DAMAGED_PDF = b"%PDF-1.7"
OVERSIZED_GZIP = gzip.compress(b'{"text": "a"}' + b" " * (40 << 20))
"""Decompresses to 40 MB, which exceeds the limit for a request body."""


@pytest.fixture(scope="module")
def index_path(tmp_path_factory):
    return tmp_path_factory.mktemp("api") / "index.db"


@pytest.fixture(scope="module")
def client(index_path):
    with serve_index(index_path, allowed_hosts=("127.0.0.1",)) as client:
        yield client


@pytest.fixture
def run_json_command(run_cli, index_path):
    """A function that runs a command on the served index with --json, and returns the parsed lines."""
    return lambda *arguments: run_cli(*arguments, "--json", "--db", index_path).rows


def build_file_body(content):
    return {"file": b64encode(content).decode()}


def query_hits(client, body):
    return client.post("/api/query", json=body).json()["hits"]


def test_query_matches_cli_output(client, run_json_command):
    answer = client.post("/api/query", json={"url": FERRY_URL, "passages": True}).json()

    assert [hit["url"] for hit in answer["hits"]] == [REPOST_URL]
    assert [answer] == run_json_command("query", FERRY_URL, "--passages")


def test_compare_matches_cli_output(client, run_json_command):
    body = {"a": {"url": FERRY_URL}, "b": {"url": OTHER_URL}, "metric": "shared"}

    comparison = client.post("/api/compare", json=body).json()

    assert [comparison] == run_json_command("compare", FERRY_URL, OTHER_URL, "--metric", "shared")


def test_search_matches_cli_output(client, run_json_command):
    hits = client.get("/api/search", params={"q": "harbour"}).json()["hits"]

    assert hits != []
    assert hits == run_json_command("search", "harbour")


def test_stats_matches_cli_output(client, run_json_command):
    assert [client.get("/api/stats").json()] == run_json_command("stats")


def test_health_reports_read_only_server(client):
    assert client.get("/api/health").json() == {"status": "ok", "writable": False}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CHINESE_HTML.encode("gbk"), id="gbk"),
        pytest.param(CHINESE_NEWS_TEXT.encode("utf-16"), id="utf-16"),
        pytest.param(CHINESE_MHTML.encode(), id="mhtml"),
        pytest.param(gzip.compress(CHINESE_HTML.encode()), id="gzip"),
    ],
)
def test_query_detects_file_format_and_encoding(client, content):
    (hit,) = query_hits(client, build_file_body(content))

    assert hit["title"] == "古镇图书馆"
    assert hit["coverage"]["page"] == 1.0


@pytest.mark.parametrize(
    ("body", "expected_error"),
    [
        pytest.param({}, '"url" alone', id="no-page"),
        pytest.param({"text": "a", "top": -1}, "top", id="negative-top"),
        pytest.param({"text": "a", "tpo": 1}, "tpo", id="unknown-field"),
        pytest.param({"text": "a", "since": "soon"}, "not a date", id="invalid-date"),
        pytest.param({"text": "a", "topic": "sport"}, "topics", id="no-topic-model"),
        pytest.param(build_file_body(DAMAGED_PDF), "the PDF is damaged", id="damaged-pdf"),
        pytest.param(build_file_body(b""), "empty", id="empty-file"),
        pytest.param(build_file_body(b'{"text": "one"}\n{"text": "two"}\n'), "not one page", id="multiple-pages"),
        pytest.param(build_file_body(OVERSIZED_GZIP), "larger than the limit", id="oversized-gzip"),
    ],
)
def test_query_with_invalid_input_reports_cause(client, body, expected_error):
    response = client.post("/api/query", json=body)

    assert response.status_code == 422
    assert expected_error in response.json()["error"]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(b"{", id="truncated"),
        pytest.param(b"text=a", id="form-encoded"),
        pytest.param(b'{"text": "\\ud800", "\\ud800": 1}', id="lone-surrogates"),
        pytest.param(b"\xff", id="invalid-utf-8"),
        pytest.param(b"[" * 100_000, id="deeply-nested"),
    ],
)
def test_query_rejects_malformed_json(client, body):
    response = client.post("/api/query", content=body, headers={"Content-Type": "application/json"})

    assert response.status_code in (400, 422)
    assert response.json()["error"]


def test_query_fetches_url(client, http_server):
    http_server["/copy"] = STORY_HTML

    assert len(query_hits(client, {"url": http_server.get_url("/copy")})) == 2


def test_query_does_not_follow_sitemap(client, http_server):
    http_server["/map"] = make_sitemap(http_server.get_url("/listed"))

    response = client.post("/api/query", json={"url": http_server.get_url("/map")})

    assert "sitemap" in response.text
    assert "/listed" not in http_server.requested_paths


def test_query_fetch_error_includes_url(client, http_server):
    missing_url = http_server.get_url("/missing")

    response = client.post("/api/query", json={"url": missing_url})

    assert response.status_code == 422
    assert response.json()["url"] == missing_url


def test_slow_fetches_do_not_block_other_requests(client):
    slow_request_count = 8
    started_fetches = threading.Semaphore(0)
    release_event = threading.Event()

    def handle_slow_request(request):
        started_fetches.release()
        release_event.wait(WAIT_TIMEOUT_SECONDS)
        return STORY_HTML

    with (
        MockHttpServer({"/slow": handle_slow_request, "/quick": STORY_HTML}) as http_server,
        ThreadPoolExecutor(slow_request_count) as executor,
    ):
        slow_body = {"url": http_server.get_url("/slow")}
        futures = [executor.submit(client.post, "/api/query", json=slow_body) for _ in range(slow_request_count)]
        for _ in range(slow_request_count):
            assert started_fetches.acquire(timeout=WAIT_TIMEOUT_SECONDS)

        assert query_hits(client, {"text": STORY_TEXT})
        assert query_hits(client, {"url": FERRY_URL})
        assert query_hits(client, {"url": http_server.get_url("/quick")})
        assert not any(future.done() for future in futures)

        release_event.set()
        assert [future.result().status_code for future in futures] == [200] * slow_request_count


def test_add_and_remove_report_result_for_each_page(location):
    record = make_record("new", section="travel")
    pages = [record, build_file_body(DAMAGED_PDF), {"url": "nowhere"}]
    with serve_index(location, writable=True) as client:
        outcomes = client.post("/api/add", json={"pages": pages}).json()["results"]
        assert sorted(outcome["status"] for outcome in outcomes) == ["added", "failed", "failed"]
        assert query_hits(client, {"text": record["text"]})[0]["url"] == record["url"]

        removals = client.post("/api/remove", json={"urls": [record["url"], "~\x01"]}).json()["results"]
        assert [removal["removed"] for removal in removals] == [True, False]
        assert query_hits(client, {"text": record["text"]}) == []


def test_openapi_document_lists_every_route(client):
    document = client.get("/api/openapi.json").json()

    assert set(document["paths"]) == {
        "/api/query",
        "/api/query/batch",
        "/api/compare",
        "/api/add",
        "/api/remove",
        "/api/search",
        "/api/stats",
        "/api/health",
        "/api/sites",
        "/api/sites/mark",
        "/api/cases",
        "/api/cases/mark",
        "/api/cases/{id}/evidence",
    }


@pytest.mark.usefixtures("client")  # Creates the index.
def test_serve_prints_url_and_exits_on_sigint(index_path):
    command = [*CLI_COMMAND, "serve", "--port", "0", "--jobs", "1", "--db", index_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            startup_line = process.stdout.readline()
            server_url = startup_line.split()[3]
            assert server_url.startswith("http://127.0.0.1:")

            response = httpx.post(f"{server_url}api/query", json={"text": generate_text("new")}, trust_env=False)
            assert response.json()["hits"] == []
        finally:
            process.send_signal(signal.SIGINT)

        assert process.wait(WAIT_TIMEOUT_SECONDS) == 128 + signal.SIGINT
        assert process.stderr.read() == "simindex: interrupted\n"


def test_serve_reports_port_in_use(client, index_path, run_cli):
    result = run_cli("serve", "--port", client.base_url.port, "--db", index_path, status=1)

    assert "already in use" in result.stderr


def test_serve_reports_missing_index_without_creating_it(run_cli, tmp_path):
    missing_path = tmp_path / "none.db"

    result = run_cli("serve", "--port", "0", "--db", missing_path, status=1)

    assert "none.db" in result.stderr
    assert not missing_path.exists()
