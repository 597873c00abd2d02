"""An index stays consistent after a signal, a dead worker, a full disk or concurrent access."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from simindex import Index
from tests.conftest import CLI_COMMAND
from tests.support.samples import generate_text, make_record, write_json_lines

SCRIPTS_DIRECTORY = Path(__file__).parents[2] / "scripts"
PAGE_COUNT = 700
WORKER_COUNT = 2
SIGINT_EXIT_CODE = 130

SMALL_BATCH_PROGRAM = """
from simindex.cli import main
from simindex.indexing import ingest
from simindex.parallel import batches

ingest.MAX_BATCH_PAGE_COUNT = 20
batches.BATCH_COST = 200_000
batches.MAX_BATCHES_PER_WORKER = 1
main()
"""
"""The CLI with batches so small that it commits many times for PAGE_COUNT pages."""


@pytest.fixture(scope="module")
def source_path(tmp_path_factory):
    records = [make_record(number, generate_text(number, 60)) for number in range(PAGE_COUNT)]
    return write_json_lines(tmp_path_factory.mktemp("source") / "pages.jsonl", *records)


def prepare_ingest_command(subcommand, source_path, location):
    """Watch `source_path`, and return an `add` or `sync` command that stores its pages and prints a line for each."""
    with Index(location) as index:
        index.watch(source_path)
    arguments = ["add", source_path] if subcommand == "add" else ["sync", "--verbose"]
    options = ["--json", "--jobs", str(WORKER_COUNT), "--db", location]
    return [sys.executable, "-c", SMALL_BATCH_PROGRAM, *arguments, *options]


def is_process_alive(pid):
    with suppress(OSError):
        state = Path(f"/proc/{pid}/stat").read_text().split()[2]
        return state != "Z"
    return False


def get_child_pids(pid):
    return [int(child_pid) for child_pid in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextmanager
def start_ingest(command):
    """Run `command` until its workers exist, and yield its process, the workers' pids and the stdout lines so far.

    The process cannot finish before the caller reads its stdout, because it blocks on the small pipe.
    """
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0, pipesize=4096
    ) as process:
        try:
            stdout_lines, worker_pids = [], []
            while len(worker_pids) < WORKER_COUNT:
                line = process.stdout.readline()
                assert line, "the command exited before its process pool started"
                stdout_lines.append(line)
                worker_pids = get_child_pids(process.pid)
            yield process, worker_pids, stdout_lines
        finally:
            process.kill()


def run_with_file_size_limit(command, max_bytes):
    """Run `command` on a simulated full disk, where no file can exceed `max_bytes`."""

    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    return subprocess.run(command, capture_output=True, preexec_fn=set_limit)


def assert_index_recovers(location, subcommand, source_path, stdout_lines):
    """Assert that the index has every page in `stdout_lines`, and that repeating `subcommand` stores the others."""
    reported_urls = {json.loads(line)["url"] for line in stdout_lines if line.endswith(b"\n")}
    with Index(location) as index:
        assert index.check(jobs=1).problems == ()
        assert reported_urls <= {page.url for page in index.list()}
        assert index.stats().pages < PAGE_COUNT

        if subcommand == "add":
            index.add(source_path, jobs=1)
        else:
            index.sync(jobs=1)
        assert index.stats().pages == PAGE_COUNT


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("subcommand", "fault", "database"),
    [
        ("add", "sigkill", "postgres"),
        ("add", "sigint", "sqlite"),
        ("add", "dead-worker", "sqlite"),
        ("sync", "sigkill", "sqlite"),
        ("sync", "sigkill", "postgres"),
        ("sync", "sigint", "sqlite"),
    ],
)
def test_crash_keeps_reported_pages_and_leaves_no_worker(request, source_path, subcommand, fault, database):
    expected_exit_code, expected_message = {
        "sigkill": (-signal.SIGKILL, ""),
        "sigint": (SIGINT_EXIT_CODE, "interrupted"),
        "dead-worker": (1, "a worker process: it died"),
    }[fault]
    location = request.getfixturevalue(f"{database}_location")
    command = prepare_ingest_command(subcommand, source_path, location)

    with start_ingest(command) as (process, worker_pids, stdout_lines):
        if fault == "sigint":
            os.killpg(process.pid, signal.SIGINT)
        elif fault == "sigkill":
            process.kill()
        else:
            # The pool replaces an idle worker that dies, so this one is suspended until it has been sent a task.
            os.kill(worker_pids[0], signal.SIGSTOP)
            threading.Timer(2, os.kill, (worker_pids[0], signal.SIGKILL)).start()
        stdout_lines += process.stdout.readlines()
        stderr = process.stderr.read().decode()
        exit_code = process.wait()
    while any(is_process_alive(pid) for pid in worker_pids):
        time.sleep(0.02)

    assert exit_code == expected_exit_code
    assert expected_message in stderr
    assert stderr.count("\n") <= 1
    assert_index_recovers(location, subcommand, source_path, stdout_lines)


@pytest.mark.parametrize(
    ("method_name", "trigger_expression"),
    [
        ("__del__", "not Interrupter()"),
        ("__set_name__", "type('Owner', (), {'key': Interrupter()})"),
        ("rollback", "QueuePool(Interrupter).connect().close()"),
    ],
    ids=["finalizer", "class-creation", "pool-reset"],
)
def test_sigint_in_callback_prints_no_traceback(method_name, trigger_expression):
    """Python or SQLAlchemy calls each of these methods where an exception does not propagate as usual."""
    program = f"""
import signal
from sqlalchemy import QueuePool
from simindex.cli import cli, main

class Interrupter:
    def close(self):
        pass

    def {method_name}(self, *_):
        signal.raise_signal(signal.SIGINT)

cli.command("interrupt")(lambda: {trigger_expression})
main()
"""
    result = subprocess.run([sys.executable, "-c", program, "interrupt"], capture_output=True, text=True)

    assert result.returncode == SIGINT_EXIT_CODE
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("subcommand", ["add", "sync"])
def test_full_disk_keeps_reported_pages(sqlite_location, source_path, subcommand):
    command = prepare_ingest_command(subcommand, source_path, sqlite_location)

    result = run_with_file_size_limit(command, max_bytes=1_500_000)

    assert result.returncode == 1
    assert b"disk full" in result.stderr
    assert result.stderr.count(b"\n") == 1
    assert result.stdout
    assert_index_recovers(sqlite_location, subcommand, source_path, result.stdout.splitlines(keepends=True))


def test_full_disk_leaves_no_partial_backup(tmp_path):
    with Index() as index:
        index.add(make_record(number) for number in range(100))

    result = run_with_file_size_limit([*CLI_COMMAND, "backup", tmp_path / "copy"], max_bytes=100_000)

    assert result.returncode == 1
    assert result.stderr.count(b"\n") == 1
    assert list(tmp_path.glob("copy*")) == []


def test_concurrent_writers_and_readers_succeed(location):
    script_path = SCRIPTS_DIRECTORY / "contention.py"
    command = [sys.executable, script_path, "--db", location, "--seconds", "1", "--each", "2"]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    assert "writes" in result.stdout
    assert "reads" in result.stdout
