"""An index with another fingerprint version is reindexed on first use."""

import logging
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from simindex import Index, StoreError
from simindex.indexing import reindex
from simindex.parallel import batches
from simindex.storage import settings
from simindex.text.minhash import FINGERPRINT_LIBRARIES
from tests.indexing.helpers import execute_statements
from tests.support.samples import DATA_DIRECTORY, generate_text, make_record

RECORDS = [make_record(number) for number in range(30)]
REINDEX_MESSAGE = "recomputing its fingerprints"


def set_fingerprint_version(index, fingerprint_version):
    with index._store.begin_write() as transaction:
        settings.set_setting(transaction, "fingerprint_version", fingerprint_version)


def read_dependencies():
    pyproject_path = Path(__file__).parents[2] / "pyproject.toml"
    return tomllib.loads(pyproject_path.read_text())["project"]["dependencies"]


def has_hits_for_every_record(index):
    answers = index.query([{"text": record["text"]} for record in RECORDS])
    return all(answer.hits for answer in answers)


OPERATIONS = {
    "add": lambda index: index.add(make_record("new"))[0].status == "added",
    "query": has_hits_for_every_record,
    "dupes": lambda index: index.dupes() == [],
    "search": lambda index: index.search(RECORDS[0]["text"][:40]),
    "sync": lambda index: index.sync().run.finished,
    "remove": lambda index: index.remove(RECORDS[0]["url"])[0].removed,
    "check": lambda index: index.check().problems == (),
}
"""The operations that need current fingerprints. Each returns a true value if its result is correct."""


@pytest.fixture
def outdated_location(location, monkeypatch):
    """The location of an index whose buckets and term counts are invalid for the current fingerprint version."""
    with Index(location) as index:
        index.add(RECORDS)
        set_fingerprint_version(index, "another")
        execute_statements(
            index,
            "UPDATE texts SET term_count = 1",
            "UPDATE buckets SET key = key / 2",
            "UPDATE bucket_buffer SET key = key / 2",
        )
    # Small batches make the reindex commit several checkpoints.
    monkeypatch.setattr(reindex, "REINDEX_BATCH_SIZE", 5)
    monkeypatch.setattr(batches, "BATCH_COST", 100_000)
    return location


@pytest.mark.parametrize("operation_name", OPERATIONS)
def test_upgrade_runs_when_fingerprints_are_first_needed(outdated_location, operation_name):
    with Index(outdated_location) as index:
        assert len(list(index.list())) == len(RECORDS)
        assert index.stats().recipe == "another"

        assert OPERATIONS[operation_name](index)
        assert index.check().problems == ()


def test_upgrade_prints_progress_to_stderr_once(outdated_location, run_cli):
    arguments = ["query", "-", "--json", "--db", outdated_location]

    first_result = run_cli(*arguments, input=generate_text(1))
    second_result = run_cli(*arguments, input=generate_text(1))

    assert REINDEX_MESSAGE in first_result.stderr
    assert "% of the fingerprints" in first_result.stderr
    assert second_result.stderr == ""
    assert first_result.rows == second_result.rows


def test_upgrade_resumes_from_checkpoint(outdated_location):
    with Index(outdated_location) as index:
        batch_sizes = reindex.reindex_texts(index._store, jobs=1)
        first_batch_size = next(batch_sizes)
        batch_sizes.close()
        assert first_batch_size > 0
        assert first_batch_size < len(RECORDS)

        resumed_text_count = index.reindex(jobs=1)

        assert resumed_text_count == len(RECORDS) - first_batch_size
        assert index.check().problems == ()
        assert has_hits_for_every_record(index)


def test_upgrade_runs_once_for_concurrent_operations(outdated_location, caplog):
    def run_operation(operation_name):
        with Index(outdated_location) as index:
            return OPERATIONS[operation_name](index)

    with caplog.at_level(logging.WARNING), ThreadPoolExecutor(4) as executor:
        assert all(executor.map(run_operation, ["query", "add", "query", "check"]))
    assert caplog.text.count(REINDEX_MESSAGE) == 1


def test_upgrade_by_another_process_makes_open_index_fail(index):
    index.add(RECORDS)
    set_fingerprint_version(index, "newer")

    for operation_name in "add", "query":
        with pytest.raises(StoreError, match="another version"):
            OPERATIONS[operation_name](index)


def test_upgrade_of_read_only_index_fails_with_reason(outdated_location, build_read_only_command):
    command = build_read_only_command(outdated_location, "query", DATA_DIRECTORY / "en.html")

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 1
    assert "it is read-only" in result.stderr.splitlines()[-1]


def test_fingerprint_version_includes_library_versions(index):
    index.add(RECORDS[0])

    assert f"opencc={version('opencc')};rjieba={version('rjieba')}" in index.stats().recipe


def test_fingerprint_libraries_have_upper_bounds():
    bounded_libraries = {Requirement(dependency).name for dependency in read_dependencies() if ",<" in dependency}

    assert set(FINGERPRINT_LIBRARIES) <= bounded_libraries


@pytest.mark.parametrize(
    ("library", "incompatible_version"), [("httpx", "1.0.dev3"), ("httpx", "1.0"), ("fastwarc", "2.0")]
)
def test_dependency_bounds_exclude_incompatible_version(library, incompatible_version):
    specifiers = {requirement.name: requirement.specifier for requirement in map(Requirement, read_dependencies())}

    assert version(library) in specifiers[library]
    assert not specifiers[library].contains(incompatible_version, prereleases=True)


def test_fingerprinting_does_not_import_scipy():
    command = [sys.executable, "-X", "importtime", "-m", "simindex", "add", DATA_DIRECTORY / "en.html"]

    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "datasketch.minhash" in import_log
    assert "scipy" not in import_log
