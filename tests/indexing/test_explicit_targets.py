"""Destructive calls need an explicit target, in the command, the Python API and the HTTP API."""

import pytest

from simindex import Index, UsageError
from tests.support.app_server import serve_index
from tests.support.samples import generate_text, make_record

BLANK_NAMES = ["", " ", "\t\n", "\u3000", "\0"]


@pytest.fixture
def directory_index(sqlite_location, tmp_path, monkeypatch):
    """An index of the working directory, which is watched and has one page with two versions."""
    directory = tmp_path / "pages"
    directory.mkdir()
    monkeypatch.chdir(directory)
    with Index(sqlite_location) as index:
        for word_count in (200, 300):
            (directory / "a.txt").write_text(generate_text("page", word_count))
            index.add(directory)
        index.watch(directory)
        yield index


@pytest.mark.parametrize("name", BLANK_NAMES)
@pytest.mark.parametrize(
    "call",
    [
        lambda index, name: index.remove(site=name),
        lambda index, name: index.remove(name),
        lambda index, name: index.remove(["a.txt", name]),
        lambda index, name: index.unwatch(name),
        lambda index, name: Index(name).prune(keep=0),
    ],
    ids=["site", "key", "second-key", "unwatch", "location"],
)
def test_index_rejects_blank_target(directory_index, call, name):
    with pytest.raises(UsageError, match="must not be empty or blank"):
        call(directory_index, name)

    assert len(directory_index.versions("a.txt")) == 2
    assert len(directory_index.watches()) == 1


@pytest.mark.parametrize("method", [Index.remove, Index.prune])
def test_index_rejects_missing_target(directory_index, method):
    with pytest.raises(UsageError, match="specify"):
        method(directory_index)

    assert len(directory_index.versions("a.txt")) == 2


def test_remove_accepts_empty_list(directory_index):
    assert directory_index.remove([]) == []


@pytest.mark.parametrize("arguments", [("remove", "--site", ""), ("remove", "a.txt", " "), ("export", "--site", "")])
def test_command_rejects_blank_target(directory_index, sqlite_location, run_cli, arguments):
    run_cli(*arguments, "--db", sqlite_location, status=2)

    assert directory_index.stats().pages == 1


def test_api_remove_rejects_blank_or_missing_target(directory_index, sqlite_location):
    bodies = [{}, {"site": None}, {"site": ""}, {"site": " "}, {"urls": ["a.txt", " "]}]

    with serve_index(sqlite_location, pages=[], writable=True) as client:
        status_codes = {client.post("/api/remove", json=body).status_code for body in bodies}

    assert status_codes == {422}
    assert directory_index.stats().pages == 1


@pytest.mark.parametrize(
    ("site", "expected_urls"), [("news.example", ["https://news.example/a"]), ("/a", []), ("/", [])]
)
def test_remove_site_keeps_pages_of_sites_that_it_does_not_name(index, site, expected_urls):
    index.add([make_record("a", site="news.example"), make_record("a", site="sport.news.example")])

    removals = index.remove(site=site)

    assert [removal.url for removal in removals if removal.removed] == expected_urls
