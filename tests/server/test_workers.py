"""Tests that the server recovers when a worker process dies or the index file is replaced."""

import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest

from simindex import Index
from tests.server.helpers import wait_until
from tests.support.app_server import STORY_TEXT, serve_index
from tests.support.samples import make_record

REBUILD_MESSAGE = "It may be being rebuilt"


@pytest.fixture
def index_path(tmp_path):
    return tmp_path / "library" / "index.db"


@pytest.fixture
def client(index_path):
    """A client of a server that has just written to its index, which therefore has a write-ahead log."""
    with serve_index(index_path, writable=True) as client:
        client.post("/api/add", json={"pages": [make_record("last")]})
        yield client


def wait_until_index_is_closed(index_path):
    write_ahead_log = Path(f"{index_path}-wal")
    wait_until(lambda: not write_ahead_log.exists())


def create_rebuilt_index(index_path):
    with Index(index_path) as index:
        index.add(make_record("new", title="Rebuilt"))


def assert_serves_rebuilt_index(client):
    assert client.get("/api/stats").json()["pages"] == 1
    assert "news.example/new" in client.get("/search?q=rebuilt").text


def test_worker_process_is_replaced_after_sigkill(tmp_path):
    unrelated_processes = set(multiprocessing.active_children())

    with serve_index(tmp_path / "index.db", jobs=2) as client:
        workers = set(multiprocessing.active_children()) - unrelated_processes
        assert workers
        for worker in workers:
            os.kill(worker.pid, signal.SIGKILL)
            worker.join()

        answer = client.post("/api/query", json={"text": STORY_TEXT}).json()
        assert len(answer["hits"]) == 2

    assert set(multiprocessing.active_children()) <= unrelated_processes


def test_index_is_reopened_after_directory_is_recreated(client, index_path):
    shutil.rmtree(index_path.parent)
    assert REBUILD_MESSAGE in client.get("/status").text

    create_rebuilt_index(index_path)
    assert_serves_rebuilt_index(client)


def test_index_is_reopened_after_file_is_recreated(client, index_path):
    wait_until_index_is_closed(index_path)
    index_path.unlink()
    assert REBUILD_MESSAGE in client.get("/status").text

    create_rebuilt_index(index_path)
    assert_serves_rebuilt_index(client)


def test_index_is_reopened_after_file_is_replaced(client, index_path, tmp_path):
    wait_until_index_is_closed(index_path)
    replacement_path = tmp_path / "new.db"
    create_rebuilt_index(replacement_path)

    replacement_path.replace(index_path)

    assert_serves_rebuilt_index(client)
