"""Tests for the per-host request policy: retries, rate limits, the circuit breaker and robots.txt."""

import socket
import time

import pytest

from simindex.fetching.rate_limiter import MAX_CONSECUTIVE_FAILURES
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.sources.reader import SourceReader
from tests.fetching.helpers import PAGE_HTML, fetch_all, fetch_single, make_discovered_url, make_page_urls
from tests.support.http_server import MockResponse, make_redirect


def test_circuit_breaker_opens_for_unreachable_host():
    # A socket that is bound but not listening refuses every connection.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        _, port = bound_socket.getsockname()
        urls = [f"http://127.0.0.1:{port}/{page_id}" for page_id in range(3 * MAX_CONSECUTIVE_FAILURES)]

        failures = fetch_all(*urls)

    assert {failure.reason for failure in failures} == {
        "connection refused",
        f"not tried: the host did not answer {MAX_CONSECUTIVE_FAILURES} requests in a row",
    }


def test_retries_are_limited_and_obey_retry_after(server):
    server["/a"] = [MockResponse(status=429, headers={"Retry-After": "1"}), MockResponse(status=502), PAGE_HTML]
    server["/b"] = MockResponse(status=500)

    page, failure = fetch_all(server.get_url("/a"), server.get_url("/b"), host_concurrency=1)

    assert isinstance(page, RawPage)
    assert failure.status == "failed"
    assert sorted(server.requested_paths) == ["/a", "/a", "/a", "/b", "/b", "/b"]
    pause_seconds = server.requests[1].time - server.requests[0].time
    assert pause_seconds >= 1


def test_long_retry_after_fails_remaining_urls_without_request(server):
    server["*"] = MockResponse(status=429, headers={"Retry-After": "3600"})

    _, *remaining_failures = fetch_all(*make_page_urls(server, 5), host_concurrency=1)

    assert len(server.requests) == 1
    reasons = [failure.reason for failure in remaining_failures]
    assert reasons == ["not tried: the host asked for a pause of 3600 s"] * 4


def test_host_concurrency_defaults_to_two_requests(server):
    server["*"] = MockResponse(PAGE_HTML, delay_seconds=0.05)

    fetch_all(*make_page_urls(server, 8))

    assert server.max_concurrent_requests <= 2


def test_host_rate_spaces_out_requests(server):
    server["*"] = MockResponse(PAGE_HTML, delay_seconds=0.05)
    start_time = time.monotonic()

    fetch_all(*make_page_urls(server, 5), host_rate=10)

    # Five requests are separated by four intervals of 0.1 s.
    assert server.requests[-1].time - start_time >= 0.4


def test_robots_txt_is_cached_and_applies_only_to_discovered_urls(server):
    server["/robots.txt"] = "User-agent: *\nDisallow: /*.php$\n"
    server["/b.php"] = PAGE_HTML
    server["/c"] = make_redirect("/b.php")

    with SourceReader(ReadOptions()) as reader:
        [_] = reader.read_sources([make_discovered_url(server, "/a")])
        [direct_failure] = reader.read_sources([make_discovered_url(server, "/b.php")])
        [redirect_failure] = reader.read_sources([make_discovered_url(server, "/c")])

        assert server.requested_paths == ["/robots.txt", "/a", "/c"]
        for failure in (direct_failure, redirect_failure):
            assert failure.status == "skipped"
            assert "robots.txt" in failure.reason

        [seed_page] = reader.read_sources([server.get_url("/b.php")])
        assert isinstance(seed_page, RawPage)


def test_robots_txt_server_error_forbids_all_urls(server):
    server["/robots.txt"] = MockResponse(status=500)

    failure = fetch_single(make_discovered_url(server, "/a"))

    assert failure.status == "failed"
    assert "/a" not in server.requested_paths


@pytest.mark.parametrize(
    ("user_agent", "is_allowed"),
    [("sim", True), ("s*", True), ("simindexer", True), ("SimIndex/0.1", False), ("*", False)],
)
def test_robots_txt_group_applies_only_to_exact_product_token_or_wildcard(server, user_agent, is_allowed):
    server["/robots.txt"] = f"# rules\rUser-agent: {user_agent} # it\rDisallow: /"

    result = fetch_single(make_discovered_url(server, "/a"))

    assert isinstance(result, RawPage) is is_allowed
