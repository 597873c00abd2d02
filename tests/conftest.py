"""Fixtures and settings that all tests share."""

import json
import os
import signal
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from simindex import Index
from simindex.cli import cli
from tests.support.http_server import MockHttpServer
from tests.support.postgres_server import PostgresServer, find_postgres_bin_directory

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, and the subprocesses under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

CLI_COMMAND = [sys.executable, "-m", "simindex"]
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
"""A command prefix that makes file permissions apply even when the tests run as root."""

_SECONDS_PER_DAY = 24 * 3600


def require_dependency(is_installed, dependency_name):
    """Skip the test unless `is_installed`. With SIMINDEX_REQUIRE_ALL=1, as in CI, fail it instead."""
    if is_installed:
        return
    reason = f"needs {dependency_name}"
    if os.environ.get("SIMINDEX_REQUIRE_ALL") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(autouse=True)
def isolated_default_index(tmp_path, monkeypatch):
    """Point the default index location at `tmp_path`, so that no test opens the developer's index."""
    monkeypatch.setenv("SIMINDEX_DB", str(tmp_path / "default.db"))


@pytest.fixture(autouse=True)
def disabled_default_alerts(monkeypatch):
    """Unset SIMINDEX_NOTIFY, so that no test sends an alert to the developer's service."""
    monkeypatch.delenv("SIMINDEX_NOTIFY", raising=False)


@pytest.fixture(scope="session")
def postgres_server():
    require_dependency(find_spec("psycopg"), "the extra `postgres`")
    require_dependency(find_postgres_bin_directory(), "PostgreSQL's server programs")
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_location(postgres_server):
    """The URL of an empty PostgreSQL database."""
    with postgres_server.create_database() as url:
        yield url


@pytest.fixture
def sqlite_location(tmp_path):
    """The path of a SQLite file that does not exist yet."""
    return str(tmp_path / "index.db")


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    """The location for a new index. A test that uses it runs once on each database."""
    return request.getfixturevalue(f"{request.param}_location")


@pytest.fixture
def index(location):
    """An empty index at `location`."""
    with Index(location) as empty_index:
        yield empty_index


@pytest.fixture
def http_server():
    """A running MockHttpServer without routes."""
    with MockHttpServer() as server:
        yield server


@pytest.fixture
def advance_clock(monkeypatch):
    """A function that moves `time.time` forward by `days`. Calls are cumulative."""
    get_real_time = time.time
    offset_days = 0

    def add_days(days):
        nonlocal offset_days
        offset_days += days

    monkeypatch.setattr(time, "time", lambda: get_real_time() + offset_days * _SECONDS_PER_DAY)
    return add_days


@pytest.fixture
def run_cli():
    """A function that runs a command in this process, asserts that it exits with `status`, and returns the result.

    With --json, the result's `rows` attribute holds the parsed lines of standard output.
    """

    def invoke_command(*arguments, status=0, input=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        if "--json" in arguments:
            result.rows = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return invoke_command


@pytest.fixture
def build_read_only_command():
    """A function that returns a command line without write access to the index at `location`.

    For SQLite, it also makes the file read-only.
    """

    def build_command(location, *arguments):
        if location.startswith("postgresql"):
            return [*CLI_COMMAND, *arguments, "--db", f"{location}?options=-cdefault_transaction_read_only%3Don"]
        Path(location).chmod(0o444)
        return [*UNPRIVILEGED_PREFIX, *CLI_COMMAND, *arguments, "--db", location]

    return build_command
