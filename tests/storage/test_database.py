"""Tests for creating, opening and migrating an index."""

import sqlite3
import subprocess
from contextlib import closing

import alembic.command
import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from simindex import Index
from simindex.storage import Store, schema
from tests.conftest import CLI_COMMAND
from tests.support.samples import DATA_DIRECTORY, make_record

PAGE_PATH = DATA_DIRECTORY / "en.html"
ALEMBIC_CONFIG_PATH = DATA_DIRECTORY.parents[1] / "alembic.ini"


def execute_sqlite_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def create_sample_index(path):
    with Index(path) as index:
        index.add([make_record(page_id) for page_id in range(50)])


def get_error_line(result):
    """Return the standard error of `result`, which must be exactly one line."""
    [line] = result.stderr.splitlines()
    return line


def describe_index(index):
    """Return the reflected `index` with its options as text. SQLite reflects a WHERE clause as an object."""
    return {**index, "dialect_options": {name: str(value) for name, value in index.get("dialect_options", {}).items()}}


def describe_schema(connection):
    """Return sorted descriptions of the columns, indexes, keys, table options and schema revision."""
    inspector = inspect(connection)
    entries = []
    for table_name in inspector.get_table_names():
        definitions = [
            *inspector.get_columns(table_name),
            *map(describe_index, inspector.get_indexes(table_name)),
            *inspector.get_foreign_keys(table_name),
            inspector.get_pk_constraint(table_name),
        ]
        entries += [(table_name, definition) for definition in definitions]
    if connection.dialect.name == "sqlite":
        entries += connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = 'fulltext'").all()
        entries += connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE sql LIKE '%WITHOUT ROWID%'").all()
        entries += connection.exec_driver_sql("SELECT * FROM fulltext_config").all()
    entries += connection.exec_driver_sql("SELECT * FROM alembic_version").all()
    return sorted(map(repr, entries))


def should_compare_object(name, object_type, _parent_names):
    """Exclude the full-text tables from Alembic's comparison. `describe_schema` covers them."""
    return not (object_type == "table" and name.startswith("fulltext"))


def test_new_schema_matches_migrated_schema(location):
    with closing(Store(location)) as store, store.begin_migration() as connection:
        with connection.begin_nested() as savepoint:
            alembic.command.upgrade(Config(ALEMBIC_CONFIG_PATH, attributes={"connection": connection}), "head")
            migration_context = MigrationContext.configure(connection, opts={"include_name": should_compare_object})
            assert compare_metadata(migration_context, schema.metadata) == []
            migrated_schema = describe_schema(connection)
            savepoint.rollback()

        schema.create_tables(connection)

        assert describe_schema(connection) == migrated_schema


@pytest.mark.parametrize(
    "arguments",
    [["query", PAGE_PATH], ["stats"], ["list"], ["remove", "a"], ["dupes"], ["export"], ["check"]],
    ids=lambda arguments: arguments[0],
)
def test_missing_index_is_reported_and_not_created(run_cli, tmp_path, arguments):
    result = run_cli(*arguments, "--db", tmp_path / "new" / "x.db", status=1)

    assert "no index here yet" in get_error_line(result)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "sql_script",
    [None, "CREATE TABLE pages (a)", "PRAGMA journal_mode = WAL; CREATE TABLE t (a)"],
    ids=["text-file", "sqlite-database", "sqlite-wal-database"],
)
def test_foreign_file_is_rejected_and_not_modified(run_cli, tmp_path, sql_script):
    path = tmp_path / "foreign.db"
    if sql_script:
        execute_sqlite_script(path, sql_script)
    else:
        path.write_text("Dear diary,\n" * 50)
    original_content = path.read_bytes()

    result = run_cli("add", PAGE_PATH, "--db", path, status=1)

    assert "not a simindex index" in get_error_line(result)
    assert path.read_bytes() == original_content
    assert list(tmp_path.iterdir()) == [path]


def test_newer_schema_revision_is_rejected(run_cli, tmp_path):
    path = tmp_path / "x.db"
    create_sample_index(path)
    execute_sqlite_script(path, "UPDATE alembic_version SET version_num = '9999'")

    result = run_cli("add", PAGE_PATH, "--db", path, status=1)

    assert "newer version" in get_error_line(result)


def test_truncated_index_is_reported_as_damaged(run_cli, tmp_path):
    path = tmp_path / "x.db"
    create_sample_index(path)
    path.write_bytes(path.read_bytes()[:30_000])

    result = run_cli("query", PAGE_PATH, "--db", path, status=1)

    assert "damaged" in get_error_line(result)


def test_directory_location_is_rejected(run_cli, tmp_path):
    result = run_cli("stats", "--db", tmp_path, status=1)

    assert "a directory" in get_error_line(result)


def test_unsupported_database_url_is_rejected_without_showing_password(run_cli):
    result = run_cli("stats", "--db", "mysql://me:secret@localhost/x", status=1)

    assert "secret" not in get_error_line(result)


def test_concurrent_index_creation_succeeds_in_all_processes(tmp_path):
    # The name has characters that must be escaped in a SQLite URI.
    path = tmp_path / "索引 #1?.db"
    file_names = ["en.html", "zh.html", "notice-1.txt", "arabic-1.txt"]

    processes = [
        subprocess.Popen([*CLI_COMMAND, "add", "--db", path, DATA_DIRECTORY / file_name], stdout=subprocess.DEVNULL)
        for file_name in file_names
    ]

    assert [process.wait() for process in processes] == [0] * len(file_names)
    with Index(path) as index:
        assert index.stats().pages == len(file_names)


@pytest.mark.parametrize("directory_mode", [0o555, 0o755], ids=["read-only-directory", "writable-directory"])
def test_read_only_index_allows_query_and_rejects_add(tmp_path, build_read_only_command, directory_mode):
    path = tmp_path / "backup" / "x.db"
    create_sample_index(path)
    path.parent.chmod(directory_mode)
    query_command = build_read_only_command(str(path), "query", "-")
    add_command = build_read_only_command(str(path), "add", PAGE_PATH)

    query_result = subprocess.run(query_command, input=make_record(1)["text"], capture_output=True, text=True)
    add_result = subprocess.run(add_command, capture_output=True, text=True)

    assert "identical" in query_result.stdout
    assert "read-only" in get_error_line(add_result)
    assert list(path.parent.iterdir()) == [path]


def test_old_sqlite_version_is_rejected(run_cli, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))

    assert "3.35 or later" in run_cli("stats", status=1).stderr
