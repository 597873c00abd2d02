"""An upgrade can be undone, and commands that do not need it leave an older index unchanged."""

import resource
import shutil
import sqlite3
import subprocess
import sys
import unicodedata
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import alembic.command
import pytest

from simindex import Index, StoreError
from simindex.indexing import reindex
from simindex.storage import settings
from simindex.text.minhash import get_fingerprint_version
from tests.conftest import CLI_COMMAND
from tests.released.make import MILL_URL
from tests.released.samples import INDEX_VERSIONS, read_all_rows, restore_sample_index
from tests.support.samples import DATA_DIRECTORY, generate_text, make_html, make_record

PAGE_PATHS = [DATA_DIRECTORY / "en.html", DATA_DIRECTORY / "zh.html"]
KILLS_SCRIPT_PATH = Path(__file__).parents[2] / "scripts" / "kills.py"


@pytest.fixture(params=INDEX_VERSIONS)
def old_path(request, tmp_path):
    """The path of a release's SQLite index, alone in its directory."""
    path = tmp_path / "library" / "old.db"
    path.parent.mkdir()
    restore_sample_index(request.param, path)
    return path


@pytest.fixture(params=INDEX_VERSIONS)
def old_location(request, location):
    """The location of a release's index, on each database."""
    restore_sample_index(request.param, location)
    return location


@pytest.fixture
def set_free_bytes(monkeypatch):
    """A function that sets the free space that every file system reports."""
    return lambda free_bytes: monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))


@pytest.fixture
def set_unicode_version(monkeypatch):
    """A function that sets the interpreter's Unicode version, as the fingerprint version sees it."""

    def set_version(unicode_version):
        monkeypatch.setattr(unicodedata, "unidata_version", unicode_version)
        get_fingerprint_version.cache_clear()

    yield set_version
    get_fingerprint_version.cache_clear()


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def list_copies(index_path):
    return sorted(index_path.parent.glob("*before-upgrade*"))


def test_migration_copies_index_and_names_copy(old_path, run_cli):
    original_rows = read_all_rows(old_path)

    result = run_cli("stats", "--db", old_path)

    (copy_path,) = list_copies(old_path)
    assert str(copy_path) in result.stderr
    assert read_all_rows(copy_path) == original_rows
    assert read_all_rows(old_path) != original_rows


def test_migration_copy_includes_rows_in_wal(old_path, run_cli):
    with closing(sqlite3.connect(old_path, autocommit=True)) as connection:
        connection.execute("INSERT INTO settings VALUES ('probe', 'in the WAL')")
        run_cli("stats", "--db", old_path)

    assert "('probe', 'in the WAL')" in read_all_rows(list_copies(old_path)[0])["settings"]


def test_migration_keeps_earlier_copy(old_path, run_cli):
    earlier_copy_path = Path(f"{old_path}.before-upgrade-1")
    earlier_copy_path.write_text("an earlier copy")

    result = run_cli("stats", "--db", old_path)

    assert earlier_copy_path.read_text() == "an earlier copy"
    assert f"{old_path}.before-upgrade-2" in result.stderr


def test_migration_retry_leaves_one_copy(old_path, monkeypatch, run_cli):
    def interrupt_migration(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(alembic.command, "upgrade", interrupt_migration)
        run_cli("stats", "--db", old_path, status=130)
    Path(f"{old_path}.before-upgrade.partial").write_text("left by a killed process")

    run_cli("stats", "--db", old_path)

    assert list_copies(old_path) == [Path(f"{old_path}.before-upgrade-1")]


def test_migration_by_concurrent_processes_makes_one_copy(old_path):
    processes = [subprocess.Popen([*CLI_COMMAND, "stats", "--db", old_path]) for _ in range(3)]

    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(list_copies(old_path)) == 1


def test_migration_without_disk_space_changes_nothing(old_path, set_free_bytes, run_cli):
    original_files = read_files(old_path.parent)
    set_free_bytes(old_path.stat().st_size)

    result = run_cli("stats", "--db", old_path, status=1)

    assert "not enough disk space" in result.stderr
    assert read_files(old_path.parent) == original_files


def test_migration_with_failing_copy_changes_nothing(old_path):
    original_files = read_files(old_path.parent)

    result = subprocess.run(
        [*CLI_COMMAND, "stats", "--db", old_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )

    assert result.returncode == 1
    assert "it was not upgraded" in result.stderr
    assert read_files(old_path.parent) == original_files


def test_backup_copies_older_index_as_it_is(old_path, run_cli, tmp_path):
    original_files = read_files(old_path.parent)

    run_cli("backup", tmp_path / "backup.db", "--db", old_path)

    assert read_files(old_path.parent) == original_files
    assert read_all_rows(tmp_path / "backup.db") == read_all_rows(old_path)


def test_backup_of_postgres_fails_without_migrating(postgres_location, run_cli, tmp_path):
    restore_sample_index("0.2.0", postgres_location)
    original_rows = read_all_rows(postgres_location)

    result = run_cli("backup", tmp_path / "backup.db", "--db", postgres_location, status=1)

    assert "pg_dump" in result.stderr
    assert read_all_rows(postgres_location) == original_rows


def test_compare_and_extract_of_other_pages_leave_older_index_unchanged(old_location, run_cli, http_server, tmp_path):
    original_rows = read_all_rows(old_location)
    http_server["/a"] = make_html("Boats", generate_text(1))

    run_cli("compare", *PAGE_PATHS, "--db", old_location)
    run_cli("compare", *PAGE_PATHS, "--html", tmp_path / "report.html", "--db", old_location)
    run_cli("compare", PAGE_PATHS[0], http_server.get_url("/a"), "--db", old_location)
    run_cli("compare", PAGE_PATHS[0], "mistyped.html", "--db", old_location, status=1)
    run_cli("extract", http_server.get_url("/a"), "--db", old_location)

    assert read_all_rows(old_location) == original_rows


def test_compare_reads_key_and_alias_from_older_index(old_location, run_cli):
    result = run_cli("compare", f"{MILL_URL}/old", f"{MILL_URL}/new", "--json", "--db", old_location)

    assert result.rows[0]["relation"] == "identical"


def test_compare_of_files_keeps_other_fingerprint_version(index, location, run_cli):
    index.add(PAGE_PATHS)
    with index._store.begin_write() as transaction:
        settings.set_setting(transaction, "fingerprint_version", "earlier")

    run_cli("compare", *PAGE_PATHS, "--db", location)

    assert index.stats().recipe == "earlier"


def test_compare_rejects_mistyped_db(run_cli, tmp_path):
    result = run_cli("compare", *PAGE_PATHS, "--db", tmp_path / "mistyped.db", status=1)

    assert "no index here" in result.stderr


def test_compare_reports_unusable_default_index(run_cli, tmp_path):
    (tmp_path / "default.db").write_text("not a database\n" * 50)

    assert "continuing without the index" in run_cli("compare", *PAGE_PATHS).stderr


def test_fingerprint_upgrade_follows_unicode_version(location, set_unicode_version):
    set_unicode_version("14.0.0")
    with Index(location) as index:
        index.add(make_record(1))
    set_unicode_version("16.0.0")

    with Index(location) as index:
        index.check()

        assert "unicode=16.0.0" in index.stats().recipe


@pytest.mark.parametrize("is_finished", [False, True], ids=["interrupted", "finished"])
def test_fingerprint_upgrade_is_undone_by_earlier_version(location, set_unicode_version, is_finished):
    set_unicode_version("14.0.0")
    with Index(location) as index:
        index.add([make_record(number) for number in range(5)])
        original_export = list(index.export())
    set_unicode_version("16.0.0")
    with Index(location) as index:
        if is_finished:
            index.reindex(jobs=1)
        else:
            reindex.start_reindex(index._store)
    set_unicode_version("14.0.0")

    with Index(location) as index:
        assert index.check().problems == ()
        assert list(index.export()) == original_export


def test_fingerprint_upgrade_without_disk_space_changes_nothing(sqlite_location, set_unicode_version, set_free_bytes):
    with Index(sqlite_location) as index:
        index.add(make_record(1))
    original_rows = read_all_rows(sqlite_location)
    set_unicode_version("99.0.0")
    set_free_bytes(1000)

    with Index(sqlite_location) as index, pytest.raises(StoreError, match="not enough disk space"):
        index.check()

    assert read_all_rows(sqlite_location) == original_rows


def test_upgrade_survives_sigkill():
    command = [sys.executable, KILLS_SCRIPT_PATH, "--upgrade", "--kills", "2"]

    assert "2 kills: no data lost" in subprocess.check_output(command, text=True)
