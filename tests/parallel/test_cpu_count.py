"""The default number of workers respects a container's CPU quota."""

import builtins
import io
import os

import pytest

from simindex.parallel.batches import get_cpu_count

CGROUP_QUOTA_PATH = "/sys/fs/cgroup/cpu.max"
HOST_CPU_COUNT = 64


@pytest.mark.parametrize(("quota", "expected_count"), [("50000 100000", 1), ("250000 100000", 3)])
def test_cpu_count_respects_cgroup_quota(monkeypatch, quota, expected_count):
    open_real_file, is_real_path = open, os.path.exists

    def open_file(path, *args, **kwargs):
        return io.StringIO(quota) if path == CGROUP_QUOTA_PATH else open_real_file(path, *args, **kwargs)

    monkeypatch.setattr(os, "cpu_count", lambda: HOST_CPU_COUNT)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(HOST_CPU_COUNT)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == CGROUP_QUOTA_PATH or is_real_path(path))
    monkeypatch.setattr(builtins, "open", open_file)

    assert get_cpu_count() == expected_count
