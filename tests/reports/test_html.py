"""Tests of the reports that the commands write with `--html`."""

import pytest

from simindex import Index
from simindex.reports.problems import DisplayProblem, build_problem_message
from tests.support.app_server import SAMPLE_RECORDS, STORY_TEXT
from tests.support.samples import make_html, write_json_lines

STORY_HTML = make_html("Ferry", STORY_TEXT)


@pytest.fixture
def story_path(tmp_path):
    path = tmp_path / "saved.html"
    path.write_text(STORY_HTML)
    return path


def test_report_overwrites_previous_report(run_cli, story_path, tmp_path):
    report_path = tmp_path / "report.html"

    for _ in range(2):
        run_cli("compare", story_path, "-", "--html", report_path, "--lang", "en", input=STORY_TEXT)

    assert 'id="b1"' in report_path.read_text("utf-8")


def test_report_does_not_overwrite_other_file(run_cli, story_path):
    result = run_cli("compare", story_path, story_path, "--html", story_path, status=2)

    assert "not a simindex report" in result.stderr
    assert story_path.read_text() == STORY_HTML


def test_html_option_conflicts_with_json(run_cli, story_path, tmp_path):
    result = run_cli("compare", story_path, story_path, "--html", tmp_path / "report.html", "--json", status=2)

    assert "cannot be combined with" in result.stderr


def test_between_sites_report_lists_unmatched_pages(run_cli, sqlite_location):
    with Index(sqlite_location) as index:
        index.add(SAMPLE_RECORDS, jobs=1)
    sites = ["news.example", "blog.example"]

    report = run_cli("dupes", "--between", *sites, "--html", "-", "--lang", "en", "--db", sqlite_location).stdout

    _, _, unmatched_section = report.partition("1 page only on news.example")
    assert "A ferry at night" in report
    assert "Harbour fees" in unmatched_section


def test_chinese_report_translates_errors(run_cli, tmp_path):
    short_path = tmp_path / "short.txt"
    short_path.write_text("Hello")
    missing_path = tmp_path / "lost.html"
    run_cli("add", write_json_lines(tmp_path / "rows.jsonl", *SAMPLE_RECORDS))

    report = run_cli("query", short_path, missing_path, "--html", "-", "--lang", "zh", status=3).stdout

    assert build_problem_message("zh", DisplayProblem("too-little-text")).description in report
    assert build_problem_message("zh", DisplayProblem("no-such-file")).description in report
    assert "too little" not in report
    assert "no such file" not in report
    assert str(tmp_path) not in report


def test_reports_omit_absolute_paths(run_cli, tmp_path):
    private_directory = tmp_path / "secret"
    saved_directory = private_directory / "saved"
    saved_directory.mkdir(parents=True)
    page_paths = [saved_directory / "a.html", saved_directory / "稿 b.html"]
    for path in page_paths:
        path.write_text(STORY_HTML)
    records_path = write_json_lines(private_directory / "rows.jsonl", *SAMPLE_RECORDS)
    run_cli("add", saved_directory, records_path)
    run_cli("sites", "mark", "news.example", "own")

    reports = {
        "dupes": run_cli("dupes", "--html", "-").stdout,
        "between": run_cli("dupes", "--between", saved_directory.as_uri(), "news.example", "--html", "-").stdout,
        "cases": run_cli("cases", "--html", "-").stdout,
        "query": run_cli("query", page_paths[0], "--html", "-").stdout,
        "compare": run_cli("compare", *page_paths, "--html", "-").stdout,
    }
    for case_id in 1, 2, 3:
        reports[f"evidence {case_id}"] = run_cli("cases", "evidence", case_id, "-").stdout

    for report_name, report in reports.items():
        assert private_directory.name not in report, report_name
    assert "saved/稿 b.html" in reports["dupes"]
    assert "read from rows.jsonl" in reports["evidence 3"]
