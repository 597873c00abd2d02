"""Tests for connecting to PostgreSQL: URLs, passwords, unusable databases and error messages."""

import json
import socket
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simindex.errors import StoreError
from simindex.storage import Store
from tests.support.samples import make_record

RECORD_JSON = json.dumps(make_record(1))
SPECIAL_CHARACTER_PASSWORD = "sé@cr/et?x #:[1]"
PASSWORD_TOKENS = [*"@/?#:&=%[], \n1a", "%40"]


@pytest.fixture
def closed_port():
    """A loopback port that refuses connections, because its socket is bound but not listening."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


def run_failing_add(run_cli, url):
    """Run `add` on the database at `url`, expect it to fail with exactly one line of output, and return that line."""
    result = run_cli("add", "-", "--db", url, input=RECORD_JSON, status=1)
    [line] = result.output.splitlines()
    return line


def test_connection_error_gives_reason_without_password(run_cli, postgres_server, postgres_location, closed_port):
    password = postgres_server.password
    port_segment = f":{postgres_server.port}/"
    expected_reasons_by_url = {
        postgres_location.replace(port_segment, f":{closed_port}/"): "is PostgreSQL running?",
        postgres_location.replace(password, password + "x"): "refused the user name or password",
        postgres_location + "_missing": "no such database",
        postgres_location + "?colour=red": "unknown option",
        postgres_location.replace(port_segment, ":port/"): "write the URL as",
    }

    for url, expected_reason in expected_reasons_by_url.items():
        error_line = run_failing_add(run_cli, url)

        assert expected_reason in error_line
        assert password not in error_line


def test_missing_driver_error_names_required_extra(run_cli, monkeypatch, closed_port):
    monkeypatch.setitem(sys.modules, "psycopg", None)

    error_line = run_failing_add(run_cli, f"postgresql://127.0.0.1:{closed_port}/library")

    assert "needs the extra `postgres`" in error_line


@pytest.mark.parametrize(("alembic_revision", "expected_table_count"), [(None, 1), ("0001", 2), ("abc", 2)])
def test_foreign_database_is_rejected_and_not_modified(
    run_cli, postgres_server, postgres_location, alembic_revision, expected_table_count
):
    postgres_server.execute_statement("CREATE TABLE pages (name text)", postgres_location)
    if alembic_revision:
        statement = f"SELECT '{alembic_revision}' AS version_num INTO alembic_version"
        postgres_server.execute_statement(statement, postgres_location)

    error_line = run_failing_add(run_cli, postgres_location)

    assert "not a simindex index" in error_line
    tables = postgres_server.execute_statement("SELECT 1 FROM pg_tables WHERE schemaname = 'public'", postgres_location)
    assert len(tables) == expected_table_count


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_non_utf8_database_is_rejected(run_cli, postgres_server, encoding):
    with postgres_server.create_database(f"ENCODING {encoding} TEMPLATE template0") as url:
        error_line = run_failing_add(run_cli, url)

    assert f"encoding is {encoding}, and must be UTF8" in error_line


def test_password_with_special_characters_works_in_every_url_form(run_cli, postgres_server, postgres_location):
    postgres_server.execute_statement(f"CREATE ROLE odd SUPERUSER LOGIN PASSWORD '{SPECIAL_CHARACTER_PASSWORD}'")
    _, _, host_and_database = postgres_location.partition("@")
    escaped_password = quote(SPECIAL_CHARACTER_PASSWORD, safe="")
    urls = [
        f"postgresql://odd:{SPECIAL_CHARACTER_PASSWORD}@{host_and_database}",
        f"postgres://odd@{host_and_database}?password={SPECIAL_CHARACTER_PASSWORD}",
        f"postgresql://odd:{escaped_password}@{host_and_database}",
        f"postgres://odd@{host_and_database}?password={escaped_password}",
    ]

    for url in urls:
        run_cli("add", "-", "--db", url, input=RECORD_JSON)

        stats = run_cli("stats", "--json", "--db", url).rows[0]
        assert stats["location"] == f"postgresql://odd@{host_and_database}"


@given(st.lists(st.sampled_from(PASSWORD_TOKENS), max_size=6).map("SECRET".join))
def test_password_never_appears_in_display_name_or_error(password_infix):
    password = f"SECRET{password_infix}SECRET"
    urls = [
        f"postgresql://me:{password}@db:5432/x",
        f"postgresql://db:5432/x?password={password}",
        f"postgresql://me@db/x?a=b&password={password}",
    ]

    for url in urls:
        # The constructor only parses the URL, and does not connect.
        try:
            displayed_text = Store(url).display_name
        except StoreError as error:
            displayed_text = str(error)
        assert "SECRET" not in displayed_text
