"""Credentials from .netrc and from `sync --header`."""

from base64 import b64encode

import pytest

from tests.support.http_server import MockHttpServer, make_sitemap
from tests.sync.helpers import get_statuses_by_name, make_article_response


@pytest.fixture
def netrc_path(tmp_path, monkeypatch):
    path = tmp_path / "netrc"
    monkeypatch.setenv("NETRC", str(path))
    return path


def format_basic_authorization(username, password):
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


def get_header_values(server, header_name):
    """Return the values of `header_name` in all requests to `server`, with None for a request that lacks it."""
    return {request.headers[header_name] for request in server.requests}


def test_credentials_are_sent_only_to_their_host(run_cli, http_server, tmp_path, netrc_path):
    netrc_path.write_text("machine 127.0.0.1 login ann password pw\ndefault login x password y")
    page_url = http_server.get_url("/a")

    with MockHttpServer({"*": make_article_response("other")}, host="127.0.0.2") as other_server:
        http_server["/a"] = make_article_response("a")
        http_server["/sitemap.xml"] = [make_sitemap(page_url, other_server.get_url("/listed")), make_sitemap()]
        url_list_path = tmp_path / "urls.txt"
        url_list_path.write_text(f"{other_server.get_url('/typed')}\n{page_url}\n")
        watched_urls = [http_server.get_url("/sitemap.xml"), other_server.get_url("/watched")]
        run_cli("watch", "add", *watched_urls, "--urls", url_list_path)

        run_cli("sync", "-H", "X-Key: 1", status=2)  # --header-host is missing.
        for _ in range(2):
            run_cli("sync", "-H", "X-Key: 1", "--header-host", "127.0.0.1", "--recheck", 0)

    assert http_server.requested_paths.count("/a") == 2
    assert get_header_values(http_server, "Authorization") == {format_basic_authorization("ann", "pw")}
    assert get_header_values(http_server, "X-Key") == {"1"}

    assert other_server.requested_paths.count("/listed") == 2
    assert other_server.requested_paths.count("/typed") == 2
    assert get_header_values(other_server, "Authorization") == {None}
    assert get_header_values(other_server, "X-Key") == {None}


def test_netrc_accepts_same_syntax_and_file_mode_as_curl(index, http_server, netrc_path):
    macro = "\n# at work\nmacdef init\ncd /pub\n\n"
    entries = 'machine 127.0.0.1 port 80\n\n# mine\n login ann password "a b"\ndefault login x\n'
    netrc_path.write_text(macro + entries)
    netrc_path.chmod(0o644)
    http_server["/a"] = make_article_response(1)
    index.watch(http_server.get_url("/a"))

    assert get_statuses_by_name(index.sync()) == {"a": "added"}
    assert http_server.requests[-1].headers["Authorization"] == format_basic_authorization("ann", "a b")
