"""An index or export that a release stored opens without loss. `released/make.py` created the samples."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.released.make import (
    COPY_SITE_URL,
    MILL_URL,
    NEVER_DUE_SECONDS,
    ORCHARD_URL,
    ORIGINAL_SITE_URL,
    QUEUED_COPY_URL,
    WATCHED_DIRECTORY,
    read_contents,
    serve_mock_proxy,
)
from tests.released.samples import (
    INDEX_VERSIONS,
    SAMPLES_DIRECTORY,
    assert_contains,
    assert_same_contents,
    read_sample_file,
    restore_sample_index,
)

MIGRATIONS_DIRECTORY = Path(__file__).parents[2] / "migrations" / "versions"


class Release(NamedTuple):
    schema_revision: str
    extractor_version: int


RELEASES = {"0.1.0": Release("0001", 1), "0.2.0": Release("0004", 3)}
INDEX_SAMPLES = [f"{version}-index" for version in INDEX_VERSIONS]
EXPORT_SAMPLES = [f"{path.parent.name}-export" for path in sorted(SAMPLES_DIRECTORY.glob("*/export.jsonl.gz"))]
ALL_SAMPLES = INDEX_SAMPLES + EXPORT_SAMPLES
SAMPLES_WITH_CASES = [name for name in ALL_SAMPLES if not name.startswith("0.1.0")]
INDEX_SAMPLES_WITH_CASES = [name for name in INDEX_SAMPLES if name in SAMPLES_WITH_CASES]

PRINT_ERROR_CODE_PROGRAM = """
import sys
import simindex

try:
    simindex.Index(sys.argv[1]).open()
except simindex.StoreError as error:
    print(error.code)
"""


class Sample(NamedTuple):
    version: str
    is_export: bool
    contents: dict
    """What the release read from the index."""


@pytest.fixture
def sample(request, location, run_cli):
    """Restore the sample named "VERSION-index" or "VERSION-export" at `location`."""
    version, kind = request.param.split("-")
    if kind == "index":
        return Sample(version, False, restore_sample_index(version, location))
    run_cli("add", SAMPLES_DIRECTORY / version / "export.jsonl.gz", "--db", location)
    return Sample(version, True, json.loads(read_sample_file(version, "sqlite.json")))


@pytest.fixture
def run_next_sync(sample, index, monkeypatch):
    """Return a function that syncs with no stored page due, and returns the result and the requested URLs."""
    # With a newer extractor version, every page would be fetched again.
    for module in "indexing.update_policy", "indexing.change_detection", "sync.runner":
        monkeypatch.setattr(f"simindex.{module}.EXTRACTOR_VERSION", RELEASES[sample.version].extractor_version)
    for watch in index.watches():
        if Path(watch.source).is_relative_to(WATCHED_DIRECTORY):
            index.unwatch(watch.source)

    def run_sync():
        with serve_mock_proxy() as proxy:
            result = index.sync(recheck=NEVER_DUE_SECONDS)
        return result, sorted(url for url in proxy.requested_paths if not url.endswith("robots.txt"))

    return run_sync


@pytest.mark.parametrize("sample", INDEX_SAMPLES, indirect=True)
def test_index_keeps_all_contents(sample, index):
    assert_same_contents(index, sample.version, sample.contents)


@pytest.mark.parametrize("sample", EXPORT_SAMPLES, indirect=True)
def test_add_restores_export(sample, index):
    # `add` ends by processing the case queue, which opens one more case.
    (queued_case,) = (case for case in index.cases() if case.copy == QUEUED_COPY_URL)
    assert queued_case.original == f"{ORIGINAL_SITE_URL}/6"
    index.cases_remove(queued_case.id)

    actual, expected = read_contents(index), sample.contents
    del expected["runs"]  # An export does not carry them.
    for name, value in expected.items():
        assert value, name
        # An export has no term counts: `add` computes them with the current tokenizer.
        assert_contains(actual[name], value, name, {"tf", "words"})
    assert index.show(f"{MILL_URL}/old").url == f"{MILL_URL}/new"
    assert index.check().problems == ()


@pytest.mark.parametrize("sample", ALL_SAMPLES, indirect=True)
def test_next_sync_resumes_fetching(sample, index, run_next_sync):
    _, requested_urls = run_next_sync()
    # The skipped menu page is not fetched again, the failure is retried, and the crawl continues from its frontier.
    assert requested_urls == [
        f"{MILL_URL}/down",
        f"{MILL_URL}/sitemap.xml",
        *(f"{ORCHARD_URL}/{number}" for number in (0, 1, 3)),
    ]
    (stored_failure,) = sample.contents["failures"]
    (failure,) = index.failures()
    assert failure.url == f"{MILL_URL}/down"
    assert failure.attempts == stored_failure["attempts"] + 1


@pytest.mark.parametrize("sample", ALL_SAMPLES, indirect=True)
def test_next_sync_reports_only_unreported_copies(sample, index, run_next_sync):
    # While a site has the role `own`, a sync reports cases and not copies.
    for site in index.sites():
        if site.standing == "own":
            index.sites_mark(site.site, "other")
    result, _ = run_next_sync()
    assert [[hit.url for hit in answer.hits] for answer in result.copies] == [[f"{MILL_URL}/new"]]


@pytest.mark.parametrize("sample", SAMPLES_WITH_CASES, indirect=True)
def test_next_sync_reports_only_unreported_case_events(sample, run_next_sync):
    result, _ = run_next_sync()
    unreported_events = {case.copy: [event.kind for event in case.events[-case.unreported :]] for case in result.cases}
    assert unreported_events == {QUEUED_COPY_URL: ["opened"], f"{COPY_SITE_URL}/4": ["back"]}


@pytest.mark.parametrize("sample", SAMPLES_WITH_CASES, indirect=True)
def test_old_case_gets_doubt_and_keeps_review(sample, index):
    doubted_cases = [(case.id, case.doubt, case.status) for case in index.cases(all=True) if case.doubt]
    assert doubted_cases == [(1, "earlier", "confirmed")]


@pytest.mark.parametrize("sample", SAMPLES_WITH_CASES, indirect=True)
def test_case_of_licensed_site_keeps_review(sample, index):
    index.sites_mark("partner.example", "other")
    (case,) = (case for case in index.cases() if case.site == "partner.example")
    assert case.status == "confirmed"
    assert case.note == "Licence requested"


@pytest.mark.parametrize("sample", INDEX_SAMPLES_WITH_CASES, indirect=True)
def test_new_case_gets_stored_response_body(sample, index):
    """The original of the queued copy has no snapshot yet, so its bytes come from the stored response bodies."""
    index.sites_mark("digest.example", "other")
    (case,) = (case for case in index.cases() if case.copy == QUEUED_COPY_URL)
    assert b"<h1>Story 6</h1>" in index.cases_evidence(case.id).original.body


@pytest.mark.parametrize("sample", INDEX_SAMPLES, indirect=True)
def test_read_only_index_fails_only_if_it_needs_migration(sample, location, build_read_only_command):
    command = build_read_only_command(location, "list", "--json")
    result = subprocess.run(command, capture_output=True, text=True)
    newest_revision = max(path.name.partition("_")[0] for path in MIGRATIONS_DIRECTORY.glob("[0-9]*.py"))
    if RELEASES[sample.version].schema_revision == newest_revision:
        assert result.returncode == 0, result.stderr
        listed_urls = [json.loads(line)["url"] for line in result.stdout.splitlines()]
        assert listed_urls == [page["url"] for page in sample.contents["pages"]]
        return
    assert result.returncode == 1, result.stderr
    assert result.stderr.count("\n") == 1
    # The command prints only the reason, so the error code is read through the Python API.
    python_command = command[: command.index("-m")]
    read_only_location = command[-1]
    program_command = [*python_command, "-c", PRINT_ERROR_CODE_PROGRAM, read_only_location]
    assert subprocess.check_output(program_command, text=True) == "read-only\n"
