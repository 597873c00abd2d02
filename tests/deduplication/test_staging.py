"""A failure, a full disk or a signal leaves no output and no temporary file."""

import json
import resource
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from simindex import UsageError, dedupe
from tests.support.samples import generate_text, write_json_lines

START_TIMEOUT_SECONDS = 120
COMMAND = [sys.executable, "-m", "simindex", "dedupe"]


def wait_for_path(directory, pattern):
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not any(directory.glob(pattern)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def reset_signal_handler(signal_number):
    signal.signal(signal_number, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("signal_number", "expected_message"),
    [
        (signal.SIGINT, "interrupted"),
        (signal.SIGTERM, "terminated by SIGTERM"),
        (signal.SIGHUP, "terminated by SIGHUP"),
    ],
)
def test_signal_leaves_no_file_and_one_message(tmp_path, signal_number, expected_message):
    command = [*COMMAND, "-", "--out", tmp_path / "out.jsonl", "--removed", tmp_path / "removed.jsonl"]
    # The test runner may have been started with the signal ignored.
    reset_handler = partial(reset_signal_handler, signal_number)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=reset_handler) as process:
        wait_for_path(tmp_path, ".simindex-*/*/pipe-1")
        process.send_signal(signal_number)
        stderr = process.stderr.read().decode()

    assert process.returncode == 128 + signal_number
    assert stderr == f"simindex: {expected_message}\n"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("word_count", "padding_length", "jobs"),
    [(3000, 0, 1), (3000, 0, 2), (20, 5000, 1)],
    ids=["spill-file", "spill-file-of-worker", "output-file"],
)
def test_write_error_leaves_no_file_and_one_message(tmp_path, word_count, padding_length, jobs):
    rows = [{"text": generate_text(seed, word_count), "note": "x" * padding_length} for seed in range(20)]
    source_path = write_json_lines(tmp_path / "in.jsonl", *rows * 30)
    # Exceeding this limit fails a write as a full disk does.
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
    command = [*COMMAND, source_path, "--out", tmp_path / "out", "--removed", tmp_path / "removed", "-j", str(jobs)]

    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)

    assert process.returncode == 1
    assert [line.partition(": cannot be written: ")[2] for line in process.stderr.splitlines()] == ["File too large"]
    assert list(tmp_path.iterdir()) == [source_path]


def test_output_is_rolled_back_if_removed_file_cannot_be_published(tmp_path):
    source_path = tmp_path / "in.jsonl"
    source_path.write_text(json.dumps({"text": generate_text(1)}))
    removed_path = tmp_path / "removed.jsonl"

    with pytest.raises(UsageError, match="exists already"):
        dedupe(
            source_path,
            tmp_path / "out.jsonl",
            removed=removed_path,
            on_progress=lambda _: removed_path.write_text("another program's"),
        )

    assert sorted(tmp_path.iterdir()) == [source_path, removed_path]
