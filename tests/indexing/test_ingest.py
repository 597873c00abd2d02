"""Adding, updating and removing pages, and reading them back."""

import multiprocessing

import pytest

from simindex import PageError, ReadOptions, UsageError
from simindex.sources import parser
from tests.indexing.helpers import get_codes, get_hit_names, get_page_name, get_statuses, query_text
from tests.support.samples import generate_text, make_html, make_record, replace_random_words, write_json_lines

TEXT = generate_text(1)
IDENTICAL_RECORDS = [make_record("a", TEXT), make_record("b", TEXT)]


def test_add_updates_only_changed_pages(index):
    old_record = make_record("b")
    new_record = make_record("b", generate_text("new"))

    assert get_statuses(index.add([make_record("a"), old_record])) == ["added", "added"]
    assert get_statuses(index.add([make_record("a"), new_record])) == ["unchanged", "updated"]

    assert get_hit_names(query_text(index, old_record["text"])) == []
    assert get_hit_names(query_text(index, new_record["text"])) == ["b"]
    assert index.stats().texts == 2
    assert index.check().problems == ()


def test_add_keeps_last_record_of_url_within_batch(index):
    index.add(make_record("a", generate_text(1)))
    records = [make_record("a", generate_text(seed)) for seed in (2, 1, 3)]

    outcomes = index.add(records, replace=True)

    assert get_statuses(outcomes) == ["updated"] * 3
    assert index.show("https://news.example/a").text == generate_text(3)
    assert index.stats().texts == 1
    assert index.check().problems == ()


def test_add_keeps_site_unless_option_overrides_it(index, tmp_path):
    directory = tmp_path / "pages"
    directory.mkdir()
    page_path = directory / "a.html"
    page_path.write_text(make_html("Title", TEXT))
    index.add(directory)

    assert get_statuses(index.add(page_path)) == ["unchanged"]
    assert index.show(page_path).site == str(directory)

    assert get_statuses(index.add(page_path, options=ReadOptions(site="backup"))) == ["updated"]
    assert index.show(page_path).site == "backup"


def test_add_stores_nul_surrogate_and_sql_as_text(index):
    record = make_record("a", f"nul\0 lone \ud800 {TEXT}", title="nul\0 in '); DROP TABLE pages; --", note="\0")

    assert get_statuses(index.add(record)) == ["added"]
    assert get_hit_names(query_text(index, TEXT)) == ["a"]
    assert index.check().problems == ()


def test_add_uses_process_pool_only_for_large_input(index):
    def add_and_count_workers(records):
        workers = set()

        def iter_records():
            for record in records:
                workers.update(multiprocessing.active_children())
                yield record

        outcomes = index.add(iter_records(), jobs=2)
        workers.update(multiprocessing.active_children())
        assert [outcome.url for outcome in outcomes] == [record["url"] for record in records]
        return len(workers)

    assert add_and_count_workers([make_record("one")]) == 0
    assert add_and_count_workers([make_record(number) for number in range(1500)]) == 2
    assert index.check(jobs=1).problems == ()


def test_add_does_not_parse_unchanged_files_and_records(index, tmp_path, monkeypatch):
    directory = tmp_path / "pages"
    directory.mkdir()
    for name in "a", "b":
        (directory / f"{name}.html").write_text(make_html(name, generate_text(name)))
    record_c, record_d, record_e = (make_record(name, topic="old") for name in "cde")
    jsonl_path = write_json_lines(tmp_path / "rows.jsonl", record_c, record_d)
    sources = [directory, jsonl_path, record_e]
    index.add(sources)

    parsed_names = []
    original_load = parser.load_page_content

    def record_and_load(raw_page):
        parsed_names.append(get_page_name(raw_page.url))
        return original_load(raw_page)

    monkeypatch.setattr(parser, "load_page_content", record_and_load)

    assert get_statuses(index.add(sources)) == ["unchanged"] * 5
    assert parsed_names == []

    (directory / "a.html").write_text(make_html("a", generate_text("a"), generate_text("more", 20)))
    write_json_lines(jsonl_path, record_c, record_d | {"topic": "new"})
    assert get_statuses(index.add(sources)) == ["updated", "unchanged", "unchanged", "updated", "unchanged"]
    assert parsed_names == ["a.html", "d"]


@pytest.mark.parametrize("elapsed_days", [0, 1])
def test_add_is_idempotent_for_sources_with_repeated_keys(index, tmp_path, advance_clock, elapsed_days):
    original_record = make_record("a", generate_text("a"))
    edited_record = make_record("a", f"{generate_text('a')} {generate_text('more', 20)}")
    conflicting_records = [make_record("b"), make_record("b", generate_text("other"))]
    first_path = write_json_lines(tmp_path / "first.jsonl", original_record, *conflicting_records)
    second_path = write_json_lines(tmp_path / "second.jsonl", edited_record)

    for _ in range(2):
        assert get_codes(index.add([first_path, second_path])) == [None, None, "id-clash", None]
        assert index.show(edited_record["url"]).text == edited_record["text"]
        advance_clock(elapsed_days)


def test_remove_keeps_shared_text_until_last_page_is_removed(index):
    index.add(IDENTICAL_RECORDS)
    assert index.stats().pages == 2
    assert index.stats().texts == 1

    results = index.remove(["HTTPS://News.Example/a#top", "https://news.example/c"])
    assert [result.removed for result in results] == [True, False]
    assert get_hit_names(query_text(index, TEXT)) == ["b"]

    index.remove(site="news.example")
    assert get_hit_names(query_text(index, TEXT, related=True)) == []
    assert index.search(generate_text(1, 10)) == []
    assert list(index.list()) == []
    assert index.stats().texts == 0
    assert index.check().problems == ()
    with pytest.raises(PageError, match="not in the index"):
        index.show("https://news.example/b")


def test_query_by_stored_key_excludes_that_page_from_hits(index):
    index.add(IDENTICAL_RECORDS)

    (answer,) = index.query("https://news.example/a?utm_source=mail")

    assert get_hit_names(answer) == ["b"]
    assert answer.stored == index.show(answer.url).stored


def test_compare_and_extract_accept_stored_keys(index):
    index.add(IDENTICAL_RECORDS)

    assert index.compare("https://news.example/a", "https://news.example/b").relation == "identical"
    assert next(index.extract("https://news.example/a")).text == TEXT


@pytest.fixture
def ranked_index(index):
    """An index of the copies "0" to "3" of TEXT. Each is less similar than the previous one, and a year older."""
    index.add(
        make_record(
            rank, replace_random_words(TEXT, rank, ratio=rank / 20), site=f"{rank}.example", date=f"{2024 - rank}-06-01"
        )
        for rank in range(4)
    )
    return index


def test_query_top_limits_hits_and_counts_omitted_hits(ranked_index):
    answer = query_text(ranked_index, TEXT, top=3)

    assert get_hit_names(answer) == ["0", "1", "2"]
    assert answer.more == 1


@pytest.mark.parametrize(
    ("options", "expected_names"),
    [
        pytest.param({"sort": "date"}, ["3", "2", "1", "0"], id="sort"),
        pytest.param({"since": "2023-06-01"}, ["0", "1"], id="since"),
        pytest.param({"min_score": 0.999, "metric": "shared"}, ["0"], id="min_score"),
    ],
)
def test_query_options_sort_and_filter_hits(ranked_index, options, expected_names):
    assert get_hit_names(query_text(ranked_index, TEXT, **options)) == expected_names


def test_query_hit_has_publication_date(ranked_index):
    best_hit = query_text(ranked_index, TEXT).hits[0]

    assert best_hit.date == "2024-06-01"
    assert best_hit.date_kind == "published"


def test_query_rejects_invalid_since_date(ranked_index):
    with pytest.raises(UsageError, match="not a date"):
        query_text(ranked_index, TEXT, since="lately")
