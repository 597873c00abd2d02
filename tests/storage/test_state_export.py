"""`add` restores the state in an export only into an empty index or on request."""

import json

import pytest

from simindex import Index, ReadOptions
from simindex.indexing.index_state import StateRestorer
from tests.support.samples import generate_text, make_record, write_json_lines

WATCHED_URL = "https://theirs.example/feed.xml"


def add_case(index, story_name):
    """Add an original page and a copy of it, and return the id of the case that they open."""
    text = generate_text(story_name, 300)
    index.sites_mark("ours.example", "own")
    original = make_record(story_name, text, site="ours.example", date="2024-01-01")
    copy = make_record(story_name, text, site="copier.example", date="2024-01-05")
    index.add([original, copy])
    return next(case.id for case in index.cases() if case.copy == copy["url"])


@pytest.fixture
def export_path(tmp_path):
    """An export with a watch, a site role and case 1. Case 2 has been deleted, with its pages."""
    with Index(tmp_path / "source.db") as source_index:
        source_index.watch(WATCHED_URL)
        add_case(source_index, "kept")
        source_index.cases_remove(add_case(source_index, "deleted"))
        source_index.remove([page.url for page in source_index.list() if "deleted" in page.url])
        return write_json_lines(tmp_path / "export.jsonl", *source_index.export())


def list_watched_sources(index):
    return [watch.source for watch in index.watches()]


def test_add_restores_state_into_empty_index(index, location, export_path, run_cli):
    result = run_cli("add", export_path, "--db", location)

    assert "restored the export's state (watches: 1, site roles: 1, cases: 1)" in result.stderr
    assert list_watched_sources(index) == [WATCHED_URL]


def test_add_skips_state_for_index_with_pages(index, location, export_path, run_cli):
    index.add(make_record("mine"))

    result = run_cli("add", export_path, "--db", location)

    assert "--restore" in result.stderr
    assert index.stats().pages == 3
    assert index.watches() == []
    assert index.cases() == []
    assert "own" not in [site.standing for site in index.sites()]


def test_add_merges_state_on_request(index, location, export_path, run_cli):
    index.add(make_record("mine"))
    run_cli("add", export_path, "--db", location)

    run_cli("add", export_path, "--restore", "--db", location)

    assert list_watched_sources(index) == [WATCHED_URL]
    assert len(index.cases()) == 1


def test_add_skips_untrusted_state_for_empty_index(index, export_path):
    with export_path.open() as export_file:
        index.add(map(json.loads, export_file), options=ReadOptions(untrusted=True))

    assert index.watches() == []


def test_sync_skips_state_of_watched_export(index, export_path):
    index.watch(export_path)

    index.sync(jobs=1)

    assert list_watched_sources(index) == [str(export_path)]


def test_add_resumes_interrupted_restore_of_same_export_only(index, export_path, tmp_path, monkeypatch):
    process_state = StateRestorer.process_state

    def process_state_then_interrupt(restorer, state):
        process_state(restorer, state)
        raise KeyboardInterrupt

    with Index(tmp_path / "other.db") as other_index:
        other_index.watch("https://other.example/feed.xml")
        other_records = list(other_index.export())
    with monkeypatch.context() as patch:
        patch.setattr(StateRestorer, "process_state", process_state_then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            index.add(export_path)
    assert list_watched_sources(index) == [WATCHED_URL]
    assert index.cases() == []

    index.add(other_records)
    index.add(export_path)

    assert list_watched_sources(index) == [WATCHED_URL]
    assert len(index.cases()) == 1


def test_add_does_not_repeat_finished_restore(index, export_path):
    index.add(export_path)
    index.unwatch(WATCHED_URL)

    index.add(export_path)

    assert index.watches() == []


def test_restored_index_does_not_reuse_deleted_case_id(index, export_path):
    index.add(export_path)

    assert add_case(index, "new") == 3


def test_merged_case_does_not_reuse_deleted_case_id(index, export_path):
    index.cases_remove(add_case(index, "mine"))

    index.add(export_path, restore=True)

    assert [case.id for case in index.cases()] == [2]
