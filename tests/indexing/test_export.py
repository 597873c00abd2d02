"""An export or a backup reproduces the index."""

import sqlalchemy

from simindex import Index
from tests.indexing.helpers import get_statuses
from tests.support.http_server import MockHttpServer, MockResponse, make_redirect
from tests.support.samples import generate_chinese_text, generate_text, make_html, make_record, write_json_lines


def test_export_round_trip_preserves_every_kind_of_page(index, tmp_path):
    html_path = tmp_path / "saved.html"
    html_path.write_text(make_html("Saved", generate_chinese_text(1)))
    record_with_integer_id = {"id": 7, "text": generate_text(7), "tags": ["a"]}
    record_with_url_like_id = {"id": "HTTP://A.example", "text": generate_text(8)}
    index.add([html_path, record_with_integer_id, record_with_url_like_id])

    record_without_id = {"text": generate_text(9)}
    index.add([record_without_id, make_record("dated", date="2020-01-02", id=3), make_record("same", generate_text(9))])

    responses = {
        "/old": make_redirect("/new"),
        "/new": MockResponse(make_html("New", generate_text(1)), headers={"ETag": '"1"'}),
        "/gone": [make_html("Gone", generate_text(2)), MockResponse(status=410)],
    }
    with MockHttpServer(responses) as server:
        redirected_url, gone_url = server.get_url("/old"), server.get_url("/gone")
        index.add([redirected_url, gone_url])
        index.add(gone_url)

    export_path = write_json_lines(tmp_path / "dump.jsonl", *index.export())

    with Index(tmp_path / "restored.db") as restored_index:
        assert set(get_statuses(restored_index.add(export_path))) == {"added"}
        assert list(restored_index.export()) == list(index.export())
        for key in redirected_url, gone_url, "7", "HTTP://A.example", html_path:
            assert restored_index.show(key) == index.show(key)
    assert set(get_statuses(index.add(export_path))) == {"unchanged"}


def test_backup_excludes_uncommitted_write(sqlite_index, tmp_path):
    sqlite_index.add(make_record(number) for number in range(20))

    with sqlite_index._store.begin_write() as transaction:
        transaction.execute(sqlalchemy.text("DELETE FROM texts"))
        sqlite_index.backup(tmp_path / "copy.db")

    with Index(tmp_path / "copy.db") as backup_index:
        report = backup_index.check()
    assert report.pages == 20
    assert report.problems == ()
