"""Tests for the process pool and the operations that run in it."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from unittest import mock

import pytest

from simindex import SimindexError, extract
from simindex.parallel import batches
from simindex.parallel.process_pool import ProcessPool
from tests.support.samples import generate_text, make_record, replace_random_words

SCRIPT_WITHOUT_MAIN_GUARD = """
import os, sys, threading
import simindex

print("the script runs", flush=True)
thread_counts_at_fork = set()
os.register_at_fork(before=lambda: thread_counts_at_fork.add(threading.active_count()))
if sys.argv[1] == "multi-threaded":
    threading.Thread(target=threading.Event().wait, daemon=True).start()

records = [{"id": record_id, "text": f"word{record_id} " * 400} for record_id in range(600)]
print("pages:", len(list(simindex.extract(records, jobs=2))))
print("forked with threads:", any(thread_count != 1 for thread_count in thread_counts_at_fork))
"""


def count_extracted_pages(records):
    return len(list(extract(records, jobs=2)))


@pytest.mark.parametrize("mode", ["single-threaded", "multi-threaded"])
def test_pool_needs_no_main_guard_and_never_forks_with_threads(tmp_path, mode):
    script_path = tmp_path / "script.py"
    script_path.write_text(SCRIPT_WITHOUT_MAIN_GUARD)

    process = subprocess.run([sys.executable, script_path, mode], capture_output=True, text=True)

    assert process.stdout == "the script runs\npages: 600\nforked with threads: False\n"
    assert process.stderr == ""


def test_worker_crash_fails_only_its_task():
    with ProcessPool(2) as pool:
        concurrent_task = pool.submit(time.sleep, 0.5)
        crashing_task = pool.submit(os._exit, 1)

        with pytest.raises(SimindexError) as exception_info:
            crashing_task.result()

        assert exception_info.value.code == "worker-died"
        assert concurrent_task.result() is None
        assert pool.submit(abs, -1).result() == 1


def test_worker_survives_sigint_during_startup(capfd):
    initial_children = set(multiprocessing.active_children())
    with ProcessPool(1, allow_fork=False) as pool:
        pool.start_workers()
        [worker] = set(multiprocessing.active_children()) - initial_children

        os.kill(worker.pid, signal.SIGINT)

        assert pool.submit(os.getpid).result() == worker.pid
    assert "Traceback" not in capfd.readouterr().err


def test_pool_shutdown_kills_long_running_task():
    initial_children = set(multiprocessing.active_children())

    with ProcessPool(1) as pool:
        pool.submit(abs, -1).result()  # Starts the worker.
        pool.submit(time.sleep, 3600)

    assert set(multiprocessing.active_children()) <= initial_children


def test_parallel_query_matches_serial_query(index, monkeypatch):
    records = [make_record(page_id) for page_id in range(20)]
    index.add(records)
    queries = [{"text": replace_random_words(record["text"], seed, 0.1)} for seed, record in enumerate(records)] * 3
    serial_results = list(index.query(queries, jobs=1, passages=True))
    monkeypatch.setattr(batches, "MIN_POOL_COST", 1)

    with mock.patch.object(
        ProcessPool, "start_workers", autospec=True, side_effect=ProcessPool.start_workers
    ) as start_workers_spy:
        parallel_results = list(index.query(queries, jobs=2, passages=True))

    start_workers_spy.assert_called()
    assert parallel_results == serial_results
    assert all(result.hits for result in serial_results)


def test_parallel_dupes_matches_serial_dupes(index, monkeypatch):
    rng = random.Random(1)
    records = []
    for page_id in range(150):
        original_text = generate_text(rng.randrange(40))
        records.append(make_record(page_id, replace_random_words(original_text, page_id, ratio=rng.random() / 5)))
    index.add(records)
    serial_groups = index.dupes(jobs=1)
    monkeypatch.setattr(batches, "MIN_POOL_COST", 1)
    monkeypatch.setattr(batches, "BATCH_COST", 200_000)

    parallel_groups = index.dupes(jobs=2)

    assert parallel_groups == serial_groups
    assert len(serial_groups) > 25


def test_extract_inside_worker_starts_no_nested_pool():
    """A worker is a daemon process, which cannot have children, however large its input is."""
    records = [make_record(page_id, generate_text(page_id, 5000)) for page_id in range(60)]

    with ProcessPool(1) as pool:
        assert pool.submit(count_extracted_pages, records).result() == 60
