"""simindex works without its package metadata."""

from importlib.metadata import Distribution, PackageNotFoundError

import pytest

from simindex.fetching.client import get_user_agent
from simindex.version import VERSION
from tests.support.app_server import serve_index
from tests.support.http_server import MockResponse
from tests.support.samples import generate_text, make_html


@pytest.fixture(autouse=True)
def missing_package_metadata(monkeypatch):
    find_distribution = Distribution.from_name

    def find_other_distribution(name):
        if name == "simindex":
            raise PackageNotFoundError(name)
        return find_distribution(name)

    monkeypatch.setattr(Distribution, "from_name", find_other_distribution)
    get_user_agent.cache_clear()


def test_server_serves_fetched_page_without_metadata(sqlite_location, http_server):
    http_server["/"] = MockResponse(make_html("Boats", generate_text("boats")))

    with serve_index(sqlite_location, pages=[http_server.get_url()]) as client:
        assert client.get("/api/stats").json()["pages"] == 1
        assert client.get("/api/openapi.json").json()["info"]["version"] == VERSION


def test_version_option_works_without_metadata(run_cli):
    assert VERSION in run_cli("--version").stdout
