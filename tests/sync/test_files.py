"""Syncing watched files and directories."""

import json
import os

import pytest

from tests.support.samples import generate_text, make_html, make_record, write_json_lines
from tests.sync.helpers import get_statuses_by_name


@pytest.fixture
def synced_directory(index, tmp_path):
    """A watched directory whose files a.html and b.html are in the index."""
    directory = tmp_path / "drive"
    directory.mkdir()
    for name in "a", "b":
        (directory / f"{name}.html").write_text(make_html(name, generate_text(name)))
    index.watch(directory)
    index.sync()
    return directory


def test_directory_sync_reads_only_changed_files(index, tmp_path, parsed_urls):
    directory = tmp_path / "pages"
    directory.mkdir()
    (directory / "a.html").write_text(make_html("A", generate_text("a")))
    (directory / "b.html").write_text(make_html("B", generate_text("b")))
    (directory / "tiny.html").write_text("<p>Home</p>")
    jsonl_path = write_json_lines(directory / "c.jsonl", make_record("c"))
    index.watch(directory)
    assert index.sync().run.counts == {"added": 3, "skipped": 1}

    parsed_urls.clear()
    assert get_statuses_by_name(index.sync()) == {}
    assert parsed_urls == []

    # One file is moved out of the directory, and another gets a new record.
    moved_path = (directory / "b.html").rename(tmp_path / "b.html")
    with jsonl_path.open("a") as file:
        file.write(json.dumps(make_record("d")))
    assert get_statuses_by_name(index.sync()) == {"b.html": "gone", "d": "added"}
    assert get_statuses_by_name(index.sync()) == {}
    assert index.show(directory / "b.html").gone

    moved_path.rename(directory / "b.html")
    index.sync()
    assert list(index.list(gone=True)) == []

    directory.rename(tmp_path / "unmounted")
    assert get_statuses_by_name(index.sync()) == {"pages": "failed"}
    assert list(index.list(gone=True)) == []


def test_file_with_new_mtime_is_parsed_once_more(index, tmp_path, parsed_urls):
    path = tmp_path / "a.txt"
    path.write_text(generate_text(1))
    index.watch(path)
    index.sync()

    os.utime(path, (1, 1))

    assert get_statuses_by_name(index.sync()) == {}
    assert get_statuses_by_name(index.sync()) == {}
    assert len(parsed_urls) == 2


@pytest.mark.parametrize("has_mount_point", [True, False], ids=["empty-directory", "missing-directory"])
def test_unmounted_directory_fails_once_and_marks_no_page_as_gone(index, synced_directory, has_mount_point):
    moved_directory = synced_directory.rename(synced_directory.with_name("unmounted"))
    if has_mount_point:
        synced_directory.mkdir()

    assert set(get_statuses_by_name(index.sync()).values()) <= {"failed", "skipped"}
    assert index.runs()[0].counts["failed"] == 1
    assert list(index.list(gone=True)) == []

    moved_directory.rename(synced_directory)
    assert get_statuses_by_name(index.sync()) == {}
    assert index.failures() == []


def test_dangling_symlink_is_not_a_failure(index, synced_directory):
    (synced_directory / "c.html").symlink_to(synced_directory / "nowhere.html")

    assert "failed" not in get_statuses_by_name(index.sync()).values()


def test_removed_page_is_not_added_again_until_file_changes(index, synced_directory):
    page_path = synced_directory / "a.html"
    (removal,) = index.remove(page_path)
    assert removal.watch == str(synced_directory)

    assert get_statuses_by_name(index.sync()) == {}
    assert index.stats().pages == 1

    page_path.write_text(make_html("a", generate_text("a", 300)))
    assert get_statuses_by_name(index.sync()) == {"a.html": "added"}
