"""Send SIGINT to each long-running command at random times, and measure how long it takes to exit.

Usage: python scripts/interrupts.py [--interrupts 100] [--pages 3000]

A command and its workers must exit within two seconds, print no traceback, and leave an index that passes `check`.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from itertools import cycle
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from simindex import Index
from tests.support.samples import generate_text, make_record, replace_random_words, write_json_lines

MAX_EXIT_SECONDS = 2
HANG_TIMEOUT_SECONDS = 10
COMMANDS = "sync", "add new.jsonl", "sync", "query new.jsonl", "dupes", "check", "reindex", "export out.jsonl"


def create_initial_index(directory, page_count):
    """Create an index of `page_count` pages that watches a file of as many new pages, half of which are copies."""
    new_records = []
    for seed in range(page_count):
        replacement_ratio = 0.03 if seed % 2 else 1
        text = replace_random_words(generate_text(seed), seed, replacement_ratio)
        new_records.append(make_record(f"new/{seed}", text))
    with Index(directory / "initial.db") as index:
        index.add(make_record(seed, generate_text(seed - seed % 2)) for seed in range(page_count))
        index.watch(write_json_lines(directory / "new.jsonl", *new_records))


def start_command(directory, command):
    """Start `command` in a new process group, on a new copy of the initial index."""
    for path in directory.glob("index.db*"):
        path.unlink()
    shutil.copy(directory / "initial.db", directory / "index.db")
    command_line = [sys.executable, "-m", "simindex", *command.split(), "--db", "index.db"]
    return subprocess.Popen(
        command_line, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, process_group=0
    )


def measure_duration(directory, command):
    """Return the seconds that `command` takes without an interrupt."""
    with start_command(directory, command) as process:
        start_time = time.monotonic()
        process.communicate()
        return time.monotonic() - start_time


def interrupt_command(directory, command, delay_seconds):
    """Send SIGINT to `command` after `delay_seconds`. Return its exit latency in seconds, or None if it had exited."""
    with start_command(directory, command) as process:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=delay_seconds)
            return None
        os.killpg(process.pid, signal.SIGINT)
        signal_time = time.monotonic()
        try:
            # The pipe closes only when the workers have exited too.
            _, stderr = process.communicate(timeout=HANG_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            sys.exit(f"{command} hung after SIGINT at {delay_seconds:.2f} s")
    exit_latency = time.monotonic() - signal_time
    assert b"Traceback" not in stderr, f"{command} after SIGINT at {delay_seconds:.2f} s:\n{stderr.decode()}"
    return exit_latency


def measure_exit_latencies(directory, interrupt_count, rng):
    """Interrupt the commands in rotation, `interrupt_count` times in total. Return the latencies by command name."""
    durations = {command: measure_duration(directory, command) for command in set(COMMANDS)}
    # During startup, SIGINT is handled by the interpreter and not by simindex.
    min_delay_seconds = 1.5 * measure_duration(directory, "--help")
    latencies_by_command = defaultdict(list)
    commands = cycle(COMMANDS)
    while sum(map(len, latencies_by_command.values())) < interrupt_count:
        command = next(commands)
        latency = interrupt_command(directory, command, rng.uniform(min_delay_seconds, durations[command]))
        if latency is None:
            continue
        command_name = command.split()[0]
        latencies_by_command[command_name].append(latency)
        if command_name in ("sync", "add"):
            with Index(directory / "index.db") as index:
                assert not index.check().problems
    return latencies_by_command


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--interrupts", type=int, default=100, help="number of signals to send")
    parser.add_argument("--pages", type=int, default=3000, help="number of pages in the index")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # A shell starts background jobs with SIGINT ignored, and the commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        create_initial_index(directory, arguments.pages)
        latencies_by_command = measure_exit_latencies(directory, arguments.interrupts, random.Random(arguments.seed))
    for command_name, latencies in latencies_by_command.items():
        print(f"{command_name:8} {len(latencies):3} interrupts, maximum exit latency {max(latencies):.2f} s")
    assert max(map(max, latencies_by_command.values())) < MAX_EXIT_SECONDS


if __name__ == "__main__":
    main()
