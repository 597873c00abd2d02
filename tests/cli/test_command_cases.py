"""End-to-end cases: each runs some commands on the files in tests/data/commands/KIND, and checks the last result.

The JSON files in that directory map each KIND to its `steps` (argument lists) and to what to `expect`.
"""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from simindex.cli import cli
from tests.support.samples import DATA_DIRECTORY

CASES_DIRECTORY = DATA_DIRECTORY / "commands"
CASES_BY_KIND = {
    kind: case
    for path in sorted(CASES_DIRECTORY.glob("*.json"))
    for kind, case in json.loads(path.read_text("utf-8")).items()
}
SETUP_EXIT_STATUSES = (0, 3)


@pytest.mark.parametrize("kind", CASES_BY_KIND)
def test_command_case_gives_expected_result(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CASES_DIRECTORY / kind, tmp_path / "case"))
    *setup_steps, last_step = CASES_BY_KIND[kind]["steps"]
    expected = CASES_BY_KIND[kind]["expect"]

    for arguments in setup_steps:
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code in SETUP_EXIT_STATUSES, result.output
    result = CliRunner().invoke(cli, last_step, catch_exceptions=False)

    assert result.exit_code in expected.get("exit", [0]), result.output
    for text in expected.get("stdout_has", []):
        assert text in result.stdout
    for text in expected.get("stdout_lacks", []):
        assert text not in result.stdout
    for text in expected.get("stderr_has", []):
        assert text in result.stderr
    for file_name, line_count in expected.get("line_counts", {}).items():
        assert len(Path(file_name).read_bytes().splitlines()) == line_count
