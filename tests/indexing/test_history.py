"""A replaced text is stored as an earlier version until it is pruned or its page is removed."""

import sqlite3
from pathlib import Path

import pytest

from simindex import PageError
from tests.indexing.helpers import query_text
from tests.support.samples import generate_text, make_record, write_json_lines

PAGE_URL = make_record("a")["url"]
OLD_TEXT = generate_text(1)
NEW_TEXT = generate_text(2)


@pytest.fixture
def updated_index(index, advance_clock):
    """An index in which NEW_TEXT has replaced OLD_TEXT at PAGE_URL."""
    index.add(make_record("a", OLD_TEXT, date="2020-01-02"))
    advance_clock(1)
    index.add(make_record("a", NEW_TEXT))
    return index


@pytest.fixture
def four_versions(run_cli, tmp_path, advance_clock):
    """Store four versions of PAGE_URL in the default index: 40, 30, 20 and 10 days ago."""
    for seed in range(4):
        run_cli("add", write_json_lines(tmp_path / "a.jsonl", make_record("a", generate_text(seed))))
        advance_clock(10)


def test_versions_record_time_of_replacement(updated_index):
    old_version, current_version = updated_index.versions(PAGE_URL)

    assert old_version.version == 1
    assert old_version.replaced == current_version.stored
    assert current_version.replaced is None


def test_show_returns_requested_version(updated_index):
    old_page = updated_index.show(PAGE_URL, version=1)

    assert old_page.text == OLD_TEXT
    assert old_page.date == "2020-01-02"
    assert updated_index.show(PAGE_URL, version=2).text == NEW_TEXT
    assert updated_index.show(PAGE_URL).text == NEW_TEXT


def test_show_rejects_unknown_version(updated_index):
    with pytest.raises(PageError, match="version"):
        updated_index.show(PAGE_URL, version=3)


def test_query_matches_only_current_version(updated_index):
    assert len(query_text(updated_index, OLD_TEXT).hits) == 0
    assert len(query_text(updated_index, NEW_TEXT).hits) == 1


def test_export_includes_earlier_versions(updated_index):
    exported_page = next(updated_index.export())

    assert [version["text"] for version in exported_page["simindex"]["versions"]] == [OLD_TEXT]


@pytest.mark.usefixtures("four_versions")
def test_show_command_lists_and_selects_versions(run_cli):
    assert "(current)" in run_cli("show", PAGE_URL, "--versions").stdout.splitlines()[-1]
    assert run_cli("show", PAGE_URL, "--version", 2, "--json").rows[0]["text"] == generate_text(1)


@pytest.mark.usefixtures("four_versions")
def test_prune_command_deletes_versions_by_age_or_count(run_cli):
    run_cli("prune", status=2)  # One of the two options is required.

    assert run_cli("prune", "--older-than", "25d").stdout == "1 earlier version erased.\n"
    assert run_cli("prune", "--keep", 1, "--json").rows == [{"versions": 1}]
    assert run_cli("show", PAGE_URL, "--version", 1, "--json").rows[0]["text"] == generate_text(2)


def test_remove_erases_every_version_from_database_files(sqlite_index, sqlite_location, monkeypatch):
    original_connect = sqlite3.connect

    def connect_without_secure_delete(*arguments, **options):
        """Use the default of most SQLite builds, whatever the default of this build is."""
        connection = original_connect(*arguments, **options)
        connection.execute("PRAGMA secure_delete = OFF")
        return connection

    def count_secret_occurrences():
        database_paths = Path(sqlite_location).parent.glob("index.db*")
        return sum(path.read_bytes().lower().count(b"quokkaleak") for path in database_paths)

    monkeypatch.setattr(sqlite3, "connect", connect_without_secure_delete)
    sqlite_index.add(make_record(number) for number in range(50))
    for seed in range(3):
        sqlite_index.add(make_record("secret", generate_text(seed) + " Quokkaleak.", title=f"Quokkaleak {seed}"))
    assert count_secret_occurrences() >= 3

    sqlite_index.remove(make_record("secret")["url"])

    assert count_secret_occurrences() == 0
    assert sqlite_index.check().problems == ()
