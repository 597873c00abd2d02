"""Exports and lock files are private to their owner."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from simindex import Index
from tests.conftest import CLI_COMMAND
from tests.support.samples import make_record


@pytest.fixture(autouse=True)
def index_with_permissive_umask(sqlite_location):
    previous_umask = os.umask(0)
    with Index(sqlite_location) as index:
        index.add(make_record("story"))
    yield
    os.umask(previous_umask)


def get_mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_export_file_is_private(run_cli, sqlite_location, tmp_path):
    run_cli("export", tmp_path / "export.jsonl", "--db", sqlite_location)

    assert get_mode(tmp_path / "export.jsonl") == 0o600


@pytest.mark.parametrize(("existing_text", "expected_mode"), [("", 0o600), ("{}\n", 0o666)])
def test_export_restricts_redirected_file_only_if_empty(sqlite_location, tmp_path, existing_text, expected_mode):
    export_path = tmp_path / "export.jsonl"
    export_path.write_text(existing_text)

    with export_path.open("a") as export_file:
        subprocess.run([*CLI_COMMAND, "export", "--db", sqlite_location], stdout=export_file, check=True)

    assert get_mode(export_path) == expected_mode


@pytest.mark.parametrize("command", ["sync", "reindex"])
@pytest.mark.parametrize("index_mode", [0o600, 0o660])
def test_lock_file_has_mode_of_index(run_cli, sqlite_location, command, index_mode):
    Path(sqlite_location).chmod(index_mode)

    run_cli(command, "--db", sqlite_location)

    assert get_mode(f"{sqlite_location}-{command}") == index_mode
