"""Send SIGKILL to `add` and `sync`, or to an upgrade, at random times, and verify that no data is lost.

Usage: python scripts/kills.py [--kills 200] [--postgres] [--upgrade]

After each kill, the index must pass `check` and contain every page that was reported as added. A final run must then
leave the same pages as an uninterrupted run, and every pair of duplicates must have been reported.

With --upgrade, the sample indexes of the releases are upgraded. After each kill, an index must be unchanged or fully
migrated, and a migrated SQLite index must have a copy with all its earlier rows. A final run must then leave what the
release read from the index.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))
from simindex import Index, StoreError
from simindex.storage.dialects.base import MISSING_INDEX_MESSAGE
from simindex.storage.schema import SCHEMA_REVISION
from tests.released.samples import INDEX_VERSIONS, assert_same_contents, read_all_rows, restore_sample_index
from tests.support.postgres_server import PostgresServer
from tests.support.samples import generate_text, make_record, write_json_lines

PAGE_COUNT = 800
KILLS_PER_INDEX = 2
EARLY_KILL_PROBABILITY = 0.2
"""The probability of a kill before the first output, while the index is created or the first batch is written."""
POLL_INTERVAL_SECONDS = 0.002
# With small batches, a small input starts the process pool and spans many commits.
SMALL_BATCH_PROGRAM = """
from simindex.cli import main
from simindex.indexing import ingest
from simindex.parallel import batches
from simindex.sync import duplicate_report
ingest.MAX_BATCH_PAGE_COUNT = 40
duplicate_report.REPORT_BATCH_SIZE = 40
batches.BATCH_COST = 300_000
batches.MAX_BATCHES_PER_WORKER = 1
main()
"""
# Prints the name of each phase of an upgrade when it starts, and an empty line when it ends. The libraries are loaded
# first, so that the phases consist of database work.
UPGRADE_PROGRAM = """
import alembic.command
from simindex.cli import main
from simindex.indexing import fingerprints, reindex
from simindex.parallel import batches
from simindex.storage import Store
from simindex.storage.dialects import SQLiteDialect
from simindex.text.document import Document

def report_phase(owner, name, *, start=None, has_end=False):
    function = getattr(owner, name)
    def call_function(*args, **kwargs):
        if start:
            print(start, flush=True)
        result = function(*args, **kwargs)
        if has_end:
            print(flush=True)
        return result
    setattr(owner, name, call_function)

report_phase(SQLiteDialect, "create_pre_upgrade_copy", start="copy", has_end=True)
report_phase(alembic.command, "upgrade", start="migration")
report_phase(Store, "_upgrade_schema", has_end=True)
report_phase(reindex, "_upgrade_fingerprints", start="fingerprints", has_end=True)
fingerprints.compute_text_fingerprints([Document("", "圖書館 libraries")])
reindex.REINDEX_BATCH_SIZE = 5
batches.BATCH_COST = 100_000
main()
"""
PHASE_WEIGHTS = {"copy": 1, "migration": 2, "fingerprints": 3}
"""The relative probability that a kill is aimed at each phase of an upgrade."""


class KillTime(NamedTuple):
    """When to kill a process: `delay_seconds` after its first output, or else after its start."""

    delay_seconds: float
    is_after_first_output: bool


class RunResult(NamedTuple):
    """The outcome of one run. `output_rows` has the parsed JSON of its complete output lines."""

    was_killed: bool
    output_rows: list[dict]
    seconds_before_output: float
    seconds_after_output: float


def write_source(path):
    """Write pages of which every tenth duplicates the previous one. Return the texts by URL, and those pairs."""
    pages = []
    duplicate_pairs = set()
    for page_number in range(PAGE_COUNT):
        is_duplicate = page_number % 10 == 9
        text = generate_text(page_number - 1 if is_duplicate else page_number, word_count=100)
        page = make_record(page_number, text, site=f"s{page_number % 7}.example")
        if is_duplicate:
            duplicate_pairs.add(frozenset((pages[-1]["url"], page["url"])))
        pages.append(page)
    write_json_lines(path, *pages)
    return {page["url"]: page["text"] for page in pages}, duplicate_pairs


def run_command(command, source_path, location, kill_time):
    """Run `command`, which is "add" or "sync", until `kill_time`, or to completion if that is None."""
    arguments = ["add", str(source_path)] if command == "add" else ["sync", "--verbose"]
    command_line = [sys.executable, "-c", SMALL_BATCH_PROGRAM, *arguments, "--json", "--jobs", "2", "--db", location]
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(command_line, stdout=output) as process:
            start_time = time.monotonic()
            if kill_time is None or kill_time.is_after_first_output:
                while process.poll() is None and not os.fstat(output.fileno()).st_size:
                    time.sleep(POLL_INTERVAL_SECONDS)
            first_output_time = time.monotonic()
            with suppress(subprocess.TimeoutExpired):
                process.wait(kill_time.delay_seconds if kill_time else None)
            process.kill()
        end_time = time.monotonic()
        assert process.returncode in (0, -signal.SIGKILL), f"{command} exited with status {process.returncode}"
        output.seek(0)
        return RunResult(
            was_killed=process.returncode != 0,
            output_rows=[json.loads(line) for line in output if line.endswith(b"\n")],
            seconds_before_output=first_output_time - start_time,
            seconds_after_output=end_time - first_output_time,
        )


def read_verified_texts(location):
    """Assert that the index passes `check`, and return its texts by URL. A missing index counts as empty."""
    with Index(location) as index:
        try:
            problems = index.check(jobs=1).problems
        except StoreError as error:
            assert MISSING_INDEX_MESSAGE in error.reason, error
            return {}
        assert not problems, problems
        return {page["url"]: page["text"] for page in index.export() if "url" in page}


def describe_progress(stored_page_count):
    if stored_page_count == 0:
        return "none"
    return "all" if stored_page_count == PAGE_COUNT else "some"


def run_trial(command, source_path, location, kill_times):
    """Kill `command` at each of `kill_times`, then run it to completion, and verify the index after each run.

    Return the progress at each kill, and the result of the last run.
    """
    expected_texts, expected_pairs = write_source(source_path)
    if command == "sync":
        with Index(location) as index:
            index.watch(source_path)
    output_rows = []
    progress_at_kills = []
    for kill_time in [*kill_times, None]:
        result = run_command(command, source_path, location, kill_time)
        output_rows += result.output_rows
        stored_texts = read_verified_texts(location)
        added_urls = {row["url"] for row in output_rows if row.get("status") == "added"}
        lost_urls = added_urls - stored_texts.keys()
        assert not lost_urls, f"reported as added but not stored: {lost_urls}"
        if not result.was_killed:
            break
        progress_at_kills.append(describe_progress(len(stored_texts)))
    assert stored_texts == expected_texts
    if command == "sync":
        reported_pairs = {frozenset((row["url"], hit["url"])) for row in output_rows for hit in row.get("hits", ())}
        assert reported_pairs == expected_pairs
    return progress_at_kills, result


def choose_kill_time(rng, uninterrupted_run):
    """Return a random time within the duration of `uninterrupted_run`."""
    if rng.random() < EARLY_KILL_PROBABILITY:
        return KillTime(rng.uniform(0.6, 1) * uninterrupted_run.seconds_before_output, is_after_first_output=False)
    return KillTime(rng.uniform(0, uninterrupted_run.seconds_after_output), is_after_first_output=True)


@contextmanager
def create_location(server):
    """Yield a temporary directory, and the location for a new index: on `server`, or else in that directory."""
    with (
        tempfile.TemporaryDirectory() as directory,
        server.create_database() if server else nullcontext(f"{directory}/index.db") as location,
    ):
        yield directory, location


def run_trials(kill_count, rng, server):
    """Run trials until `kill_count` kills, on SQLite if `server` is None. Count the kills by command and progress."""
    kill_counts = Counter()
    uninterrupted_runs = {}
    while kill_counts.total() < kill_count:
        for command in "add", "sync":
            # The first trial of a command has no kills, and measures its duration.
            kill_times = []
            if command in uninterrupted_runs:
                trial_kill_count = min(kill_count - kill_counts.total(), KILLS_PER_INDEX)
                kill_times = [choose_kill_time(rng, uninterrupted_runs[command]) for _ in range(trial_kill_count)]
            with create_location(server) as (directory, location):
                progress_at_kills, last_run = run_trial(command, Path(directory, "pages.jsonl"), location, kill_times)
            if not progress_at_kills:
                uninterrupted_runs[command] = last_run
            kill_counts.update((command, progress) for progress in progress_at_kills)
    return kill_counts


def run_upgrade(location, target_phase=None, delay_seconds=0):
    """Upgrade `location`, and kill the process `delay_seconds` after `target_phase` starts, if it does.

    Return the phase in which it was killed ("" between phases, None if it finished), and each phase's seconds.
    """
    command_line = [sys.executable, "-c", UPGRADE_PROGRAM, "check", "--json", "--db", location]
    current_phase = ""
    start_time = 0
    seconds_by_phase = {}
    with subprocess.Popen(command_line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if current_phase:
                seconds_by_phase[current_phase] = time.monotonic() - start_time
            current_phase = line.strip() if line.strip() in PHASE_WEIGHTS else ""
            start_time = time.monotonic()
            if current_phase == target_phase:
                time.sleep(delay_seconds)
                process.kill()
        error_output = process.stderr.read()
    assert process.returncode in (0, -signal.SIGKILL), error_output
    return (current_phase if process.returncode else None), seconds_by_phase


def verify_upgrade_can_be_undone(location, original_rows):
    """Assert that `location` or its copy has `original_rows`, and return whether `location` is migrated."""
    rows = read_all_rows(location)
    is_migrated = rows["alembic_version"] == [repr((SCHEMA_REVISION,))]
    assert is_migrated or rows == original_rows
    if not location.startswith("postgresql"):
        copy_paths = list(Path(location).parent.glob("*.before-upgrade-*"))
        assert len(copy_paths) in ((1,) if is_migrated else (0, 1)), copy_paths
        assert all(read_all_rows(copy_path) == original_rows for copy_path in copy_paths)
    return is_migrated


def run_upgrade_trial(version, location, kill_count, seconds_by_phase, rng):
    """Kill the upgrade of `version`'s sample up to `kill_count` times, finish it, and verify the index after each run.

    Return the phase of each kill, and the seconds of each phase of the last run.
    """
    expected_contents = restore_sample_index(version, location)
    original_rows = read_all_rows(location)
    kill_phases = []
    phases = list(seconds_by_phase)
    for _ in range(kill_count):
        (target_phase,) = rng.choices(phases, [PHASE_WEIGHTS[phase] for phase in phases])
        kill_phase, _ = run_upgrade(location, target_phase, rng.uniform(0, seconds_by_phase[target_phase]))
        if kill_phase is None:
            break
        kill_phases.append(kill_phase or "between phases")
        if verify_upgrade_can_be_undone(location, original_rows):
            phases = ["fingerprints"]
    _, last_seconds_by_phase = run_upgrade(location)
    assert verify_upgrade_can_be_undone(location, original_rows)
    with Index(location) as index:
        # The term frequencies have been recomputed, and `check` verifies them.
        assert_same_contents(index, version, expected_contents, ignored_fields={"tf", "words"})
    return kill_phases, last_seconds_by_phase


def run_upgrade_trials(kill_count, rng, server):
    """Run upgrade trials until `kill_count` kills, on SQLite if `server` is None. Count them by release and phase."""
    kill_counts = Counter()
    seconds_by_version = {}
    versions = cycle(INDEX_VERSIONS)
    while (remaining_count := kill_count - kill_counts.total()) > 0:
        version = next(versions)
        # The first trial of a release has no kills, and measures its phases.
        seconds_by_phase = seconds_by_version.get(version, {})
        trial_kill_count = min(remaining_count, KILLS_PER_INDEX) if seconds_by_phase else 0
        with create_location(server) as (_, location):
            kill_phases, last_seconds = run_upgrade_trial(version, location, trial_kill_count, seconds_by_phase, rng)
        seconds_by_version.setdefault(version, last_seconds)
        kill_counts.update((version, phase) for phase in kill_phases)
    return kill_counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200, help="number of signals to send")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgres", action="store_true", help="use a temporary PostgreSQL server")
    parser.add_argument("--upgrade", action="store_true", help="kill upgrades of the releases' sample indexes")
    arguments = parser.parse_args()
    run_selected_trials = run_upgrade_trials if arguments.upgrade else run_trials
    with PostgresServer() if arguments.postgres else nullcontext() as server:
        kill_counts = run_selected_trials(arguments.kills, random.Random(arguments.seed), server)
    row_format = (
        "from {}  killed in {:14}: {}" if arguments.upgrade else "{:4}  killed with {:4} of its pages stored: {}"
    )
    for labels, count in sorted(kill_counts.items()):
        print(row_format.format(*labels, count))
    print(f"{kill_counts.total()} kills: no data lost")


if __name__ == "__main__":
    main()
