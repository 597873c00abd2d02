"""A sync run: locking, interruption, command output, and its state in an export."""

import pytest

from simindex import Index, ReadOptions, StoreError
from tests.support.http_server import MockResponse, make_sitemap
from tests.support.samples import generate_text, make_record, write_json_lines
from tests.sync.helpers import get_statuses_by_name, make_article_response, pop_page_requests, watch_sitemap

SECONDS_PER_DAY = 24 * 3600


def start_sync(index, path, *records):
    """Watch a file of `records` at `path`, and return a sync generator that is suspended after its first result."""
    index.watch(write_json_lines(path, *records))
    results = index.sync_iter()
    next(results)
    return results


def test_sync_fails_while_another_sync_is_running(index, location, tmp_path):
    running_sync = start_sync(index, tmp_path / "a.jsonl", make_record("a"))

    with Index(location) as second_index:
        with pytest.raises(StoreError, match="another sync is running"):
            second_index.sync()
        running_sync.close()
        assert second_index.sync().run.finished


def test_sync_interrupt_records_partial_counts(index, tmp_path):
    running_sync = start_sync(index, tmp_path / "a.jsonl", make_record("a"), make_record("b"))

    with pytest.raises(KeyboardInterrupt):
        running_sync.throw(KeyboardInterrupt)

    latest_run = index.runs()[0]
    assert latest_run.counts["added"] == 1
    assert latest_run.finished is None


def test_sync_interrupt_does_not_wait_for_write_lock_of_same_process(index, tmp_path):
    running_sync = start_sync(index, tmp_path / "a.jsonl", make_record("a"), make_record("b"))

    with index._store.begin_write(), pytest.raises(KeyboardInterrupt):
        running_sync.throw(KeyboardInterrupt)

    assert index.sync().run.finished
    assert index.stats().pages == 2


def test_sync_command_prints_only_duplicates_and_failures(run_cli, http_server):
    url_a, url_b, url_c = (http_server.get_url(path) for path in ("/a", "/b", "/c"))
    article_response = make_article_response("a")
    http_server.update({"/a": article_response, "/sitemap.xml": make_sitemap(url_a)})
    run_cli("watch", "add", http_server.get_url("/sitemap.xml"), "--retries", 0)
    assert run_cli("sync").output == ""

    http_server.update({"/b": article_response, "/sitemap.xml": make_sitemap(url_a, url_b, url_c)})
    result = run_cli("sync", status=3)
    assert "identical" in result.stdout
    assert f"failed {url_c}: HTTP 404" in result.stderr

    http_server["/c"] = article_response
    (row,) = run_cli("sync", "--json").rows
    assert row["url"] == url_c
    assert len(row["hits"]) == 2


def test_sync_behaves_identically_on_index_restored_from_export(index, http_server, tmp_path, advance_clock):
    versioned_url = http_server.get_url("/4")
    http_server["/1"] = make_article_response(1, etag=1)
    http_server["/2"] = make_article_response(1)
    http_server["/3"] = MockResponse(status=503)
    http_server["/4"] = [make_article_response(4), make_article_response(5)]
    watch_sitemap(index, http_server, "/1", "/2", "/3", "/4", recheck=SECONDS_PER_DAY)
    index.sync()
    index.add(versioned_url, options=ReadOptions(untrusted=True, allowed_hosts=("127.0.0.1",)))
    index.topics_train(
        make_record(number, f"{generate_text(number % 2, 50)} {generate_text(number)}", label="ab"[number % 2])
        for number in range(10)
    )

    def record_behaviour(tested_index):
        """Return the state of `tested_index`, and the results and requests of its next sync."""
        state = {
            "watches": tested_index.watches(),
            "failures": tested_index.failures(),
            "topics": tested_index.topics_export(),
            "versions": tested_index.versions(versioned_url),
            "answers": list(tested_index.query({"text": generate_text(1)})),
        }
        http_server.requests.clear()
        sync_result = tested_index.sync()
        return state | {
            "statuses": get_statuses_by_name(sync_result),
            "hit_counts": sorted(len(answer.hits) for answer in sync_result.copies),
            "requests": pop_page_requests(http_server),
        }

    with Index(tmp_path / "restored.db") as restored_index:
        restored_index.add(write_json_lines(tmp_path / "dump.jsonl", *index.export()))
        http_server.update({"/2": make_article_response(6), "/3": make_article_response(6)})
        advance_clock(8)

        assert list(restored_index.export()) == list(index.export())
        assert record_behaviour(restored_index) == record_behaviour(index)
