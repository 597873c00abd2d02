"""Tests of how the views and their downloads show pages that were indexed from local files."""

import pytest

from simindex import Index
from tests.server.helpers import wait_for_groups
from tests.support.app_server import CHINESE_NEWS_TEXT, FERRY_URL, STORY_TEXT, serve_index
from tests.support.samples import make_html

PRIVATE_DIRECTORY_NAME = "secret"
SEARCH_VIEW_URL = f"/search?q={STORY_TEXT.split()[3]}&site=saved"
FIND_VIEW_URL = f"/?q={FERRY_URL}"


@pytest.fixture(scope="module")
def watched_directory(tmp_path_factory):
    """A directory with two copies of the story, a damaged PDF, and a JSON Lines file with a malformed line."""
    directory = tmp_path_factory.mktemp("files") / PRIVATE_DIRECTORY_NAME / "saved"
    (directory / "2024").mkdir(parents=True)
    for name in "a.html", "2024/b.html":
        (directory / name).write_text(make_html("Ferry", STORY_TEXT))
    (directory / "c.pdf").write_bytes(b"%PDF-1.7")
    (directory / "rows.jsonl").write_text(f'{{"text": "{CHINESE_NEWS_TEXT}"}}\n{{broken\n')
    return directory


@pytest.fixture(scope="module")
def client(tmp_path_factory, watched_directory):
    """A client of an index of `watched_directory`, from which a.html was deleted after the first sync."""
    index_path = tmp_path_factory.mktemp("index") / "index.db"
    with Index(index_path) as index:
        index.watch(watched_directory)
        index.sync(jobs=1)
        (watched_directory / "a.html").unlink()
        index.sync(jobs=1)
        index.sites_mark(str(watched_directory), "own")
    with serve_index(index_path) as client:
        client.follow_redirects = True
        wait_for_groups(client)
        yield client


def test_search_filters_by_directory_name(client):
    assert "saved/2024/b.html" in client.get(SEARCH_VIEW_URL).text


def test_status_shows_absolute_path_of_failed_file(client, watched_directory):
    assert str(watched_directory / "c.pdf") in client.get("/status").text


@pytest.mark.parametrize("view_url", ["/status", FIND_VIEW_URL])
def test_view_marks_deleted_file_as_gone(client, view_url):
    assert "gone from its site" in client.get(view_url).text


@pytest.mark.parametrize("download_format", ["html", "csv"])
@pytest.mark.parametrize(
    "url_template",
    [
        "/status",
        SEARCH_VIEW_URL,
        FIND_VIEW_URL,
        "/?q={deleted_file_url}",
        "/groups",
        "/cases",
        "/cases/1",
        "/sites",
        "/compare?a={deleted_file_url}&b=" + FERRY_URL,
    ],
)
def test_download_is_standalone_and_omits_absolute_paths(client, watched_directory, url_template, download_format):
    view_url = url_template.format(deleted_file_url=(watched_directory / "a.html").as_uri())
    separator = "&" if "?" in view_url else "?"

    response = client.get(f"{view_url}{separator}download={download_format}")

    assert "attachment" in response.headers["Content-Disposition"]
    assert PRIVATE_DIRECTORY_NAME not in response.text
    assert 'href="/' not in response.text
    assert "<form" not in response.text


def test_download_keeps_relative_paths(client):
    assert "saved/2024/b.html" in client.get("/groups?download=html").text
