"""A temporary PostgreSQL server on the loopback interface, for tests and benchmarks."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

FAST_SETTINGS = {"fsync": "off", "full_page_writes": "off", "shared_buffers": "64MB", "autovacuum": "off"}
"""With these settings, data survives a crash of the server but not of the operating system."""
SMALL_TABLE_PREFIXES = ("pg_", "alembic_version", "document_frequencies")
"""The tables whose row count does not grow with the index, so that a full scan of them is harmless."""

_INITDB_OPTIONS = "-D data -U simindex --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
_AUTO_EXPLAIN_SETTINGS = (
    "session_preload_libraries=auto_explain",
    "auto_explain.log_min_duration=0",
    "auto_explain.log_format=json",
)
_STARTUP_POLL_INTERVAL_SECONDS = 0.02


def find_postgres_bin_directory():
    """Return the directory of the newest installed server's programs, or None. On Debian it is not on PATH."""
    debian_paths = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest_debian_path = max(debian_paths, key=lambda path: float(path.parents[1].name), default=None)
    initdb_path = newest_debian_path or shutil.which("initdb")
    return Path(initdb_path).resolve().parent if initdb_path else None


def find_free_port():
    """Return a loopback TCP port that is unused at the time of the call."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find_full_scans(node, parent_type=None):
    """Return the names of the large tables that the query plan `node` scans in full, with or without an index.

    An unfiltered scan directly under a Limit node stops early, and is not counted.
    """
    table_name = node.get("Relation Name", "")
    is_large_table = table_name and not table_name.startswith(SMALL_TABLE_PREFIXES)
    has_index_condition = "Index Cond" in node or "Recheck Cond" in node
    stops_early = parent_type == "Limit" and "Filter" not in node

    table_names = []
    if is_large_table and "Scan" in node["Node Type"] and not has_index_condition and not stops_early:
        table_names.append(table_name)
    for child in node.get("Plans", []):
        table_names += find_full_scans(child, node["Node Type"])
    return table_names


class PostgresServer:
    """A context manager that runs a server with `settings` in a temporary directory, and deletes it on exit."""

    def __init__(self, settings=FAST_SETTINGS):
        self.password = secrets.token_hex(12)
        self.port = find_free_port()
        self._settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": "", **settings}
        self._database_ids = count()
        self._process = None

    def __enter__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="simindex-postgres-"))
        self._subprocess_options = {"cwd": self._directory, "start_new_session": True}
        if os.getuid() == 0:
            # PostgreSQL refuses to run as root.
            shutil.chown(self._directory, "nobody")
            self._subprocess_options["user"] = "nobody"
        try:
            self._initialize_data_directory()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._directory)

    def start(self):
        """Start the server and wait until it accepts connections. Raises RuntimeError if it exits instead."""
        import psycopg

        options = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [find_postgres_bin_directory() / "postgres", "-D", "data", *options]
        with (self._directory / "log").open("ab") as log_file:
            self._process = subprocess.Popen(command, stdout=log_file, stderr=log_file, **self._subprocess_options)
        while self._process.poll() is None:
            try:
                self.execute_statement("SELECT 1")
                return
            except psycopg.OperationalError:
                time.sleep(_STARTUP_POLL_INTERVAL_SECONDS)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.read_log()}")

    def crash(self):
        """Stop the server without a checkpoint, so that the next `start` recovers from the write-ahead log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def read_log(self):
        return (self._directory / "log").read_text(errors="replace")

    def get_url(self, database="postgres"):
        return f"postgresql://simindex:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute_statement(self, statement, url=None):
        """Execute `statement` at `url`, by default in the `postgres` database. Return its rows, or None if no query."""
        import psycopg

        with psycopg.connect(url or self.get_url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def create_database(self, options=""):
        """Yield the URL of a new database, and drop it on exit. `options` is appended to CREATE DATABASE."""
        database_name = f"library_{next(self._database_ids)}"
        self.execute_statement(f"CREATE DATABASE {database_name} {options}")
        try:
            yield self.get_url(database_name)
        finally:
            self.execute_statement(f"DROP DATABASE {database_name} WITH (FORCE)")

    @contextmanager
    def capture_query_plans(self, url):
        """Yield `url` with auto_explain enabled, and a list that is filled on exit with the plans of its statements."""
        session_options = " ".join(f"-c {setting}" for setting in _AUTO_EXPLAIN_SETTINGS)
        log_offset = len(self.read_log())
        plans = []
        yield f"{url}?options={quote(session_options)}", plans
        for log_entry in self.read_log()[log_offset:].split(" ms  plan:\n")[1:]:
            plan, _ = json.JSONDecoder().raw_decode(log_entry.lstrip())
            plans.append(plan)

    def _initialize_data_directory(self):
        password_path = self._directory / "password"
        password_path.write_text(self.password)
        password_path.chmod(0o644)
        command = [find_postgres_bin_directory() / "initdb", *_INITDB_OPTIONS.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._subprocess_options)
