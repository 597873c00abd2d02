"""Tests for the state that a long-running reader polls: checksum, growth, failures and group previews."""

import shutil
from pathlib import Path

import pytest

from simindex import Index, StoreError
from tests.support.samples import generate_text, make_record, write_json_lines

PREVIEW_TIMEOUT_SECONDS = 600
"""Long enough for a preview to be complete."""
CROSS_SITE_COPIES = [
    make_record("t", generate_text(1), site="s0.example", date="2024-01-09"),
    make_record("t", generate_text(1), site="s1.example", date="2024-01-08"),
    make_record("t", generate_text(1), site="s2.example", date="2024-01-07"),
]
SAME_SITE_EDITS = [
    make_record("e0", f"{generate_text(2)} {generate_text(5, 10)}", date="2024-01-01"),
    make_record("e1", f"{generate_text(2)} {generate_text(6, 10)}", date="2024-01-02"),
]


@pytest.fixture
def index_with_groups(index):
    index.add([*CROSS_SITE_COPIES, *SAME_SITE_EDITS, make_record("alone")])
    return index


def get_representatives_by_pages(groups):
    return {frozenset(group.pages): group.representative for group in groups}


def test_checksum_ignores_unchanged_page(index):
    record = make_record("a", date="2024-01-05")
    index.add([record, make_record("b")])
    initial_checksum = index.checksum()

    index.add(record)

    assert index.checksum() == initial_checksum


def test_checksum_changes_with_each_update_and_removal(index):
    record = make_record("a", date="2024-01-05")
    index.add([record, make_record("b")])
    checksums = [index.checksum()]

    for update in ({"date": "2024-01-04"}, {"site": "nova.example"}, {"text": record["text"] + " And more."}):
        record = record | update
        index.add(record)
        checksums.append(index.checksum())
    index.remove(record["url"])
    checksums.append(index.checksum())

    assert len(set(checksums)) == len(checksums)


def test_growth_counts_updated_page_on_its_first_date(index, advance_clock):
    record = make_record("a")
    index.add([record, make_record("b")])
    initial_growth = index.growth()
    advance_clock(3)

    index.add([record | {"text": record["text"] + " And more."}, make_record("c")])

    growth = index.growth()
    assert growth[:1] == initial_growth
    assert [page_count for _, page_count in growth] == [2, 1]


def test_failures_list_watched_sources_until_they_are_readable(index, tmp_path):
    directory = tmp_path / "directory"
    directory.mkdir()
    records_path = write_json_lines(tmp_path / "rows.jsonl", make_record("a"))
    index.watch(directory)
    index.watch(records_path)

    directory.rmdir()
    records_path.write_text("{not JSON\n")
    for _ in range(4):
        index.sync(jobs=1)

    assert [(failure.url, failure.code, failure.attempts) for failure in index.failures()] == [
        (f"{records_path}:1", "bad-record", 1),
        (directory.as_uri(), "no-such-file", 4),
    ]

    directory.mkdir()
    write_json_lines(records_path, make_record("a"))
    sync_result = index.sync(jobs=1)

    assert sync_result.run.counts["added"] == 1
    assert index.failures() == []


def test_open_index_detects_deleted_and_recreated_file(tmp_path):
    path = tmp_path / "library" / "index.db"
    with Index(path) as reader:
        reader.add(make_record("old"))

        shutil.rmtree(path.parent)
        with pytest.raises(StoreError, match="no index here"):
            reader.stats()

        with Index(path) as writer:
            writer.add(make_record("new"))
        assert [Path(page.url).name for page in reader.list()] == ["new"]


def test_dupes_preview_matches_dupes(index_with_groups):
    expected_groups = get_representatives_by_pages(index_with_groups.dupes())

    preview_groups = get_representatives_by_pages(index_with_groups.dupes_preview(PREVIEW_TIMEOUT_SECONDS))

    assert preview_groups == expected_groups
    assert len(expected_groups) == 2


def test_dupes_preview_within_sites_omits_cross_site_group(index_with_groups):
    [group] = index_with_groups.dupes_preview(PREVIEW_TIMEOUT_SECONDS, within_sites=True)

    assert group.pages == [record["url"] for record in SAME_SITE_EDITS]


def test_dupes_preview_with_section_finds_only_its_groups(index_with_groups):
    section = index_with_groups.section("s1.example")

    [group] = index_with_groups.dupes_preview(PREVIEW_TIMEOUT_SECONDS, section=section)

    assert set(group.pages) == {record["url"] for record in CROSS_SITE_COPIES}


def test_dupes_preview_with_expired_timeout_is_empty(index_with_groups):
    assert index_with_groups.dupes_preview(seconds=-1) == []
