"""Tests for PostgreSQL storage: parity with SQLite, concurrent writers, crash recovery and query plans."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from simindex import Index
from simindex.errors import StoreError
from simindex.indexing import ingest
from simindex.storage import lsh_index
from tests.support.postgres_server import find_full_scans
from tests.support.samples import generate_chinese_text, generate_text, make_record, replace_random_words

OVERSIZED_KEY = random.Random(1).randbytes(5000).hex()
"""Too long for a B-tree index entry, and random so that PostgreSQL cannot compress it to fit."""
COPY_COUNT = 30


@pytest.fixture
def postgres_index(postgres_location):
    with Index(postgres_location) as index:
        yield index


def make_corpus():
    """Return 100 distinct records, COPY_COUNT near-duplicates of the first, and one Chinese record."""
    originals = [make_record(page_id, site=f"site{page_id % 5}.example", date="2024-01-02") for page_id in range(100)]
    copies = [
        make_record(f"copy{seed}", replace_random_words(originals[0]["text"], seed, 0.05), date="2024-02-03")
        for seed in range(COPY_COUNT)
    ]
    chinese_record = make_record("中文", generate_chinese_text(1), title="标题", date="2024-03-04", tags=["a", "\0"])
    return [*originals, *copies, chinese_record]


def make_queries(records):
    """Return a near-duplicate of every tenth of `records`."""
    return [{"text": replace_random_words(record["text"], 9, 0.05)} for record in records[::10]]


def test_postgres_and_sqlite_give_same_results(postgres_index, sqlite_location):
    records = make_corpus()
    queries = make_queries(records)
    with Index(sqlite_location) as sqlite_index:
        # The opposite insertion order also exposes any result that depends on row ids.
        postgres_outcomes = postgres_index.add(records[::-1])
        assert postgres_outcomes[::-1] == sqlite_index.add(records)

        query_results = list(postgres_index.query(queries, top=0, passages=True))
        assert query_results == list(sqlite_index.query(queries, top=0, passages=True))

        assert [group.pages for group in postgres_index.dupes()] == [group.pages for group in sqlite_index.dupes()]

    assert all(result.hits for result in query_results)
    assert len(query_results[0].hits) == 1 + COPY_COUNT


def test_export_round_trips_between_sqlite_and_postgres(run_cli, postgres_location, tmp_path):
    with Index(tmp_path / "first.db") as source_index:
        source_index.add([*make_corpus(), {"id": "7", "text": generate_text(7)}])
    original_export = run_cli("export", "--db", tmp_path / "first.db").stdout

    for target_location in (postgres_location, tmp_path / "second.db"):
        add_result = run_cli("add", "-", "--db", target_location, input=original_export)

        assert add_result.stdout == "132 pages: 132 added\n"
        assert run_cli("export", "--db", target_location).stdout == original_export


def test_add_stores_long_url_and_nul_characters(index):
    records = [
        make_record(OVERSIZED_KEY),
        make_record("a", title="a\0b"),
        make_record("b", generate_text(1) + "\0"),
        {"id": "\0", "text": generate_text(2)},
        make_record("c") | {"site": "a\0b"},
    ]

    outcomes = index.add(records)

    assert [outcome.status for outcome in outcomes] == ["added"] * len(records)
    assert index.check().problems == ()


def test_add_with_oversized_site_name_stores_other_pages(postgres_index):
    _, plain_outcome = postgres_index.add([make_record("odd") | {"site": OVERSIZED_KEY}, make_record("plain")])

    assert plain_outcome.status == "added"


def test_page_beyond_tsvector_size_limit_is_stored_and_searchable(postgres_index):
    huge_record = make_record("huge", " ".join(f"part{word_id:x}z" for word_id in range(140_000)))

    outcomes = postgres_index.add([huge_record, make_record("small")])

    assert [outcome.status for outcome in outcomes] == ["added", "added"]
    assert [hit.url for hit in postgres_index.search("part1z")] == [huge_record["url"]]


def test_concurrent_index_creation_succeeds_in_all_threads(postgres_location):
    thread_count = 6
    barrier = threading.Barrier(thread_count)

    def add_first_page(page_id):
        with Index(postgres_location) as index:
            barrier.wait()
            [outcome] = index.add(make_record(page_id))
            return outcome.status

    with ThreadPoolExecutor(thread_count) as executor:
        statuses = list(executor.map(add_first_page, range(thread_count)))

    assert statuses == ["added"] * thread_count


def test_concurrent_writers_of_overlapping_pages_do_not_deadlock(postgres_index, postgres_server):
    writer_count = 4
    postgres_index.add(make_record("first"))

    def write_batches(writer_id):
        """Add eight batches, each a sample of 30 from 40 URLs that all writers use. Return the added page count."""
        rng = random.Random(writer_id)
        added_count = 0
        for batch_index in range(8):
            page_ids = rng.sample(range(batch_index * 40, (batch_index + 1) * 40), 30)
            # In odd batches, the writers have different texts for the same URL.
            text_variant = writer_id if batch_index % 2 else 0
            records = [make_record(page_id, generate_text((page_id, text_variant), 60)) for page_id in page_ids]
            added_count += sum(outcome.status == "added" for outcome in postgres_index.add(records, jobs=1))
        return added_count

    with ThreadPoolExecutor(writer_count) as executor:
        total_added_count = sum(executor.map(write_batches, range(writer_count)))

    check_result = postgres_index.check()
    assert check_result.pages == 1 + total_added_count
    assert check_result.problems == ()
    assert "deadlock" not in postgres_server.read_log()


def test_server_crash_during_add_keeps_all_reported_pages(postgres_index, postgres_server, monkeypatch):
    monkeypatch.setattr(ingest, "MAX_BATCH_PAGE_COUNT", 10)
    records = [make_record(page_id) for page_id in range(400)]
    reported_urls = []

    try:
        with pytest.raises(StoreError, match=r"cannot connect to the server|was lost"):
            for outcome in postgres_index.add_iter(records, jobs=1):
                reported_urls.append(outcome.url)
                postgres_server.crash()
    finally:
        postgres_server.start()

    assert reported_urls
    assert len(reported_urls) < len(records)
    assert [page.url for page in postgres_index.list()] == reported_urls

    retry_statuses = [outcome.status for outcome in postgres_index.add(records)]
    assert retry_statuses.count("added") == len(records) - len(reported_urls)
    assert postgres_index.check().problems == ()


def test_server_restart_is_transparent_to_reads_and_writes(postgres_index, postgres_server):
    postgres_index.add(make_record(1))

    postgres_server.crash()
    postgres_server.start()
    assert postgres_index.stats().pages == 1

    postgres_server.crash()
    postgres_server.start()
    assert len(postgres_index.add(make_record(2))) == 1


def test_connection_loss_during_bulk_insert_raises_store_error(postgres_index, postgres_server, monkeypatch):
    postgres_index.add(make_record(1))
    insert_bucket_keys = lsh_index.insert_bucket_keys

    def terminate_backend_and_insert(connection, bucket_keys):
        backend_pid = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        postgres_server.execute_statement(f"SELECT pg_terminate_backend({backend_pid}, 10000)")
        insert_bucket_keys(connection, bucket_keys)

    with monkeypatch.context() as patch:
        patch.setattr(lsh_index, "insert_bucket_keys", terminate_backend_and_insert)
        with pytest.raises(StoreError, match="connection to the server was lost"):
            postgres_index.add(make_record(2))

    [retry_outcome] = postgres_index.add(make_record(2))
    assert retry_outcome.status == "added"


@pytest.mark.parametrize("statistics", ["none", "stale", "fresh"])
def test_query_plans_of_add_and_query_have_no_full_scan(postgres_index, postgres_server, postgres_location, statistics):
    records = make_corpus()
    postgres_index.add(records[:1])
    if statistics == "stale":
        postgres_server.execute_statement("VACUUM ANALYZE", postgres_location)
    postgres_index.add(records[1:60])
    if statistics == "fresh":
        postgres_server.execute_statement("VACUUM ANALYZE", postgres_location)

    with postgres_server.capture_query_plans(postgres_location) as (url, plans), Index(url) as index:
        index.add(records)
        index.add([make_record(1, generate_text("changed"), site="site1.example"), make_record("new")])
        query_results = list(index.query([*make_queries(records), records[0]["url"]]))

    assert all(result.hits for result in query_results)
    assert any("FROM buckets" in plan["Query Text"] for plan in plans)
    assert [plan["Query Text"] for plan in plans if find_full_scans(plan["Plan"])] == []


def test_find_full_scans_detects_filtered_scan(postgres_server, postgres_location):
    postgres_server.execute_statement("CREATE TABLE numbers (id int PRIMARY KEY, value int)", postgres_location)

    with postgres_server.capture_query_plans(postgres_location) as (url, plans):
        postgres_server.execute_statement("SELECT * FROM numbers WHERE value = 1 ORDER BY id LIMIT 1", url)

    [plan] = plans
    assert find_full_scans(plan["Plan"]) == ["numbers"]
