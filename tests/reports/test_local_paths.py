"""No CSV file or HTML report contains an absolute local path."""

from pathlib import Path

import pytest

from simindex import Index
from simindex.reports.paths import PathShortener
from tests.support.samples import generate_text


@pytest.mark.parametrize("format_arguments", [("--csv",), ("--html", "-")], ids=["csv", "html"])
@pytest.mark.parametrize("command", ["dupes", "between", "query", "cases"])
def test_report_omits_absolute_paths(run_cli, sqlite_location, tmp_path, command, format_arguments):
    directories = [tmp_path / "ours", tmp_path / "theirs"]
    with Index(sqlite_location) as index:
        for directory in directories:
            directory.mkdir()
            (directory / "story.txt").write_text(generate_text("story"))
            index.add(directory)
        index.sites_mark(str(directories[0]), "own")
    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{broken\n')
    arguments, expected_status = {
        "between": (["dupes", "--between", *directories], 0),
        "query": (["query", directories[0], tmp_path / "missing.txt", tmp_path / "bad.jsonl"], 3),
    }.get(command, ([command], 0))

    output = run_cli(*arguments, *format_arguments, "--db", sqlite_location, status=expected_status).stdout

    assert "story.txt" in output
    assert tmp_path.name not in output


def test_path_shortener_distinguishes_equal_file_names():
    shortener = PathShortener()

    labels = [shortener.shorten_key(f"file:///data/{name}/essay.txt") for name in ("a", "b", "a")]

    assert labels == ["essay.txt", "b/essay.txt", "essay.txt"]


@pytest.mark.parametrize(
    ("base_directory", "expected_label"),
    [("/home/user", "class/a/essay.txt"), ("/home", "essay.txt"), ("/", "essay.txt"), ("/srv", "essay.txt")],
)
def test_path_shortener_uses_base_directory_unless_above_home(monkeypatch, base_directory, expected_label):
    monkeypatch.setenv("HOME", "/home/user")

    assert PathShortener(Path(base_directory)).shorten_key("file:///home/user/class/a/essay.txt") == expected_label
