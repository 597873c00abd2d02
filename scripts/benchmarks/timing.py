"""Measurement of the time and memory of processes, and of the latency of function calls."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

SIMINDEX_COMMAND = [sys.executable, "-m", "simindex"]
PARTIAL_FAILURE_STATUS = 3
"""The exit status of a command that completed although some pages failed."""
MEMORY_POLL_INTERVAL_SECONDS = 0.25


class ResourceUsage(NamedTuple):
    """The resources used by a process and its descendants. `peak_memory_bytes` is 0 unless it was tracked."""

    wall_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int = 0


class LatencyReport(NamedTuple):
    """The return values of a series of calls, and the median and 99th percentile of their latency."""

    results: list
    median_ms: float
    p99_ms: float


def measure_process(command, *, track_memory=False, stdout=subprocess.DEVNULL):
    """Run `command` to completion, and return its `ResourceUsage`."""
    start_cpu_seconds = get_child_cpu_seconds()
    start_time = time.perf_counter()
    peak_memory_bytes = 0
    process = subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=subprocess.DEVNULL)
    while track_memory and process.poll() is None:
        with suppress(psutil.Error):
            peak_memory_bytes = max(peak_memory_bytes, _get_process_tree_memory(process.pid))
        time.sleep(MEMORY_POLL_INTERVAL_SECONDS)
    if process.wait() not in (0, PARTIAL_FAILURE_STATUS):
        raise RuntimeError(f"{command} exited with status {process.returncode}")
    wall_seconds = time.perf_counter() - start_time
    return ResourceUsage(wall_seconds, get_child_cpu_seconds() - start_cpu_seconds, peak_memory_bytes)


def measure_simindex(location, *arguments, **options):
    """Run simindex with `arguments` on the index at `location`. `options` are passed to `measure_process`."""
    return measure_process([*SIMINDEX_COMMAND, *arguments, "--db", location], **options)


def compute_median_usage(usages):
    """Return the median of each field of `usages`."""
    return ResourceUsage(*map(statistics.median, zip(*usages, strict=True)))


def measure_latency(function, inputs):
    """Call `function` with each of `inputs`, and return a `LatencyReport`."""
    results = []
    latencies_ms = []
    for value in inputs:
        start_time = time.perf_counter()
        results.append(function(value))
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
    return LatencyReport(results, statistics.median(latencies_ms), statistics.quantiles(latencies_ms, n=100)[98])


def get_child_cpu_seconds():
    """Return the total CPU time of the child processes that have exited."""
    times = os.times()
    return times.children_user + times.children_system


def _get_process_tree_memory(pid):
    root = psutil.Process(pid)
    # The proportional set size counts memory that is shared with forked children only once.
    return sum(process.memory_full_info().pss for process in (root, *root.children(recursive=True)))
