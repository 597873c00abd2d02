"""The permissions and the size of an index's files."""

import os
import shutil
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from simindex import Index
from tests.released.samples import restore_sample_index
from tests.support.samples import generate_text, make_record

PAGE_COUNT = 30
EDIT_COUNT = 6


@pytest.fixture(autouse=True)
def permissive_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def get_modes_by_name(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()}


def add_edited_pages(index):
    """Add pages that each have EDIT_COUNT earlier versions."""
    for edit_number in range(EDIT_COUNT + 1):
        index.add(
            make_record(number, f"{generate_text(number, 300)} {generate_text(('edit', edit_number), 40)}")
            for number in range(PAGE_COUNT)
        )


@pytest.mark.parametrize("has_empty_file", [False, True], ids=["missing-file", "empty-file"])
def test_new_index_has_only_private_files(tmp_path, has_empty_file):
    if has_empty_file:
        (tmp_path / "x.db").touch()

    with Index(tmp_path / "x.db") as index:
        index.add(make_record(1))
        index.sync(jobs=1)
        index.reindex(jobs=1)
        index.backup(tmp_path / "backup.db")

        expected_names = ["x.db", "x.db-wal", "x.db-shm", "x.db-sync", "x.db-reindex", "backup.db"]
        assert get_modes_by_name(tmp_path) == dict.fromkeys(expected_names, 0o600)


def test_new_index_behind_symlink_is_private(tmp_path):
    (tmp_path / "link.db").symlink_to(tmp_path / "x.db")

    Index(tmp_path / "link.db").open(create=True).close()

    assert get_modes_by_name(tmp_path)["x.db"] == 0o600


def test_shared_index_keeps_its_mode_and_gets_private_copies(tmp_path):
    restore_sample_index("0.2.0", tmp_path / "x.db")
    (tmp_path / "x.db").chmod(0o660)

    with Index(tmp_path / "x.db") as index:
        index.reindex(jobs=1)
        index.backup(tmp_path / "backup.db")

    expected_modes = {"x.db": 0o660, "x.db-reindex": 0o660, "x.db.before-upgrade-1": 0o600, "backup.db": 0o600}
    assert get_modes_by_name(tmp_path) == expected_modes


def test_prune_shrinks_index(index):
    add_edited_pages(index)
    initial_bytes = index.stats().bytes

    assert index.prune(keep=0) == PAGE_COUNT * EDIT_COUNT

    assert index.stats().bytes < initial_bytes - 200_000
    assert index.check().problems == ()


def test_prune_leaves_no_free_space_in_sqlite_files(sqlite_location):
    with Index(sqlite_location) as index:
        add_edited_pages(index)

        index.prune(keep=0)

        assert Path(sqlite_location).stat().st_size == index.stats().bytes
        assert Path(f"{sqlite_location}-wal").stat().st_size == 0


def test_prune_without_disk_space_deletes_versions_and_warns(sqlite_location, monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with Index(sqlite_location) as index:
        add_edited_pages(index)

        assert index.prune(keep=0) == PAGE_COUNT * EDIT_COUNT

    assert "not enough disk space" in caplog.text
