"""Tests for which hosts receive URL credentials and the custom headers of -H."""

import pickle

import httpx
import pytest

from simindex import Index, UrlList
from simindex.distributed.partitioning import expand_sources
from simindex.models.options import ReadOptions
from simindex.sources.reader import SourceReader, read_sources
from tests.fetching.helpers import fetch_all, get_header_values
from tests.support.http_server import MockHttpServer, make_redirect, make_sitemap
from tests.support.samples import generate_text, make_html

COOKIE_ARGUMENTS = ("-H", "Cookie: id=7")
COOKIE_HEADERS = (("Cookie", "id=7"),)


@pytest.fixture
def trusted_server():
    """The server on 127.0.0.1 that the cookie is meant for."""
    with MockHttpServer({"*": make_html("Ours", generate_text(1))}) as server:
        yield server


@pytest.fixture
def third_party_server():
    with MockHttpServer({"*": make_html("Theirs", generate_text(2))}, host="127.0.0.2") as server:
        yield server


@pytest.fixture
def url_list_path(trusted_server, third_party_server, tmp_path):
    """A URL list with one page of each server."""
    path = tmp_path / "urls.txt"
    path.write_text(f"{third_party_server.get_url('/a')}\n{trusted_server.get_url('/a')}")
    return path


@pytest.mark.parametrize("is_distributed", [False, True], ids=["local", "distributed"])
def test_credentials_and_headers_go_only_to_seed_host(server, other_server, is_distributed):
    server["/sitemap.xml"] = make_sitemap(server.get_url("/a"), server.get_url("/away"))
    server["/away"] = make_redirect(other_server.get_url("/a"))
    sources = [f"http://ann:s3cret@{server.netloc}/sitemap.xml"]
    headers = (("X-Key", "k"),)
    if is_distributed:
        # On a cluster, the sitemap is expanded first, and its URLs are pickled for the workers.
        with SourceReader(ReadOptions(headers=headers)) as reader:
            sources = pickle.loads(pickle.dumps(list(reader.expand_sources(sources))))
        assert server.requested_paths == ["/sitemap.xml"]
        assert "YW5u" not in repr(sources)  # "ann" in Base64.

    pages = fetch_all(*sources, headers=headers)

    assert [page.origin for page in pages] == [server.get_url("/sitemap.xml")] * 2
    assert "s3cret" not in repr(pages)
    assert get_header_values(server, "Authorization") == {"Basic YW5uOnMzY3JldA=="}
    assert get_header_values(server, "X-Key") == {"k"}
    assert get_header_values(other_server, "Authorization") == {None}
    assert get_header_values(other_server, "X-Key") == {None}


@pytest.mark.parametrize("command", ["add", "query", "extract"])
def test_secret_header_with_multi_host_list_requires_header_host(
    run_cli, trusted_server, third_party_server, url_list_path, command
):
    with Index() as index:
        index.add({"url": trusted_server.get_url("/a"), "text": generate_text(1)})

    result = run_cli(command, "--urls", url_list_path, *COOKIE_ARGUMENTS, status=1)

    assert "--header-host 127.0.0.2:" in result.output
    assert trusted_server.requests == []
    assert third_party_server.requests == []


def test_secret_header_with_multi_host_list_fails_before_distribution(url_list_path):
    [failure] = expand_sources([UrlList(url_list_path)], ReadOptions(headers=COOKIE_HEADERS))

    assert failure.code == "usage"


def test_secret_header_goes_to_single_host_list_in_add_and_sync(run_cli, trusted_server, third_party_server, tmp_path):
    url_list_path = tmp_path / "urls.txt"
    url_list_path.write_text(f"{trusted_server.get_url('/a')}\n{trusted_server.get_url('/b')}")

    run_cli("add", "--urls", url_list_path, *COOKIE_ARGUMENTS)
    run_cli("sync", "--recheck", 0, *COOKIE_ARGUMENTS, "--header-host", "127.0.0.1")

    assert get_header_values(trusted_server, "Cookie") == {"id=7"}
    assert trusted_server.requested_paths.count("/a") == 2
    assert third_party_server.requests == []


def test_non_secret_header_goes_to_all_listed_hosts(run_cli, trusted_server, third_party_server, url_list_path):
    run_cli("add", "--urls", url_list_path, "-H", "Accept-Language: zh")

    assert get_header_values(trusted_server, "Accept-Language") == {"zh"}
    assert get_header_values(third_party_server, "Accept-Language") == {"zh"}


@pytest.mark.parametrize("host_template", ["127.0.0.1", "{netloc}", "HTTP://{netloc}/"])
def test_header_host_limits_headers_and_private_pages_to_that_host(
    trusted_server, third_party_server, url_list_path, host_template
):
    header_host = host_template.format(netloc=trusted_server.netloc)
    options = ReadOptions(headers=COOKIE_HEADERS, header_hosts=(header_host,))

    pages = list(read_sources([third_party_server.get_url("/typed"), UrlList(url_list_path)], options))

    assert [page.url for page in pages if page.is_private] == [trusted_server.get_url("/a")]
    assert get_header_values(trusted_server, "Cookie") == {"id=7"}
    assert get_header_values(third_party_server, "Cookie") == {None}


def test_header_host_gets_headers_via_third_party_sitemap_or_redirect(run_cli, trusted_server, third_party_server):
    third_party_server["/map"] = make_sitemap(trusted_server.get_url("/a"), third_party_server.get_url("/go"))
    third_party_server["/go"] = make_redirect(trusted_server.get_url("/b"))

    run_cli("add", third_party_server.get_url("/map"), *COOKIE_ARGUMENTS, "--header-host", "127.0.0.1")

    assert {"/a", "/b"} <= set(trusted_server.requested_paths)
    assert get_header_values(trusted_server, "Cookie") == {"id=7"}
    assert get_header_values(third_party_server, "Cookie") == {None}


def test_header_host_gets_no_headers_after_https_downgrade():
    received_cookies = []

    def handle_request(request):
        received_cookies.append(request.headers.get("Cookie"))
        status = 302 if request.url.scheme == "https" else 404
        return httpx.Response(status, headers={"Location": "http://town.example/"})

    options = ReadOptions(headers=COOKIE_HEADERS, header_hosts=("town.example",), host_rate=1000)
    with SourceReader(
        options, resolver=lambda _: ["127.0.0.1"], transport=httpx.MockTransport(handle_request)
    ) as reader:
        list(reader.read_sources(["https://town.example/"]))

    assert received_cookies == ["id=7", None]
