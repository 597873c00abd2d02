"""`check` detects corruption, and `reindex` repairs the data that is derived from the texts."""

import pytest

from tests.indexing.helpers import execute_statements, get_statuses
from tests.support.samples import make_record

RECORDS = [make_record(number) for number in range(3)]


@pytest.mark.parametrize(
    ("statements", "expected_problem"),
    [
        (
            ["DELETE FROM buckets WHERE text_id = 1", "DELETE FROM bucket_buffer WHERE text_id = 1"],
            "buckets do not match",
        ),
        (["INSERT INTO buckets VALUES (12345, 1)"], "buckets do not match"),
        (["INSERT INTO buckets VALUES (12345, 99)"], "refer to a missing text"),
        (["UPDATE texts SET term_count = 1 WHERE id = 1"], "term frequencies do not match"),
        (["DELETE FROM pages WHERE text_id = 1"], "belong to no page"),
    ],
    ids=["missing-buckets", "extra-bucket", "orphaned-bucket", "wrong-term-count", "orphaned-text"],
)
def test_reindex_repairs_corrupt_derived_data(index, statements, expected_problem):
    index.add(RECORDS)
    execute_statements(index, *statements)
    assert expected_problem in " ".join(index.check().problems)

    index.reindex()

    assert index.check().problems == ()


@pytest.mark.parametrize(
    ("statement", "expected_problem"),
    [
        ("DELETE FROM texts WHERE id = 1", "text is missing"),
        ("UPDATE texts SET compressed_text = digest WHERE id = 1", "text is damaged"),
        ("UPDATE texts SET title = 'Another' WHERE id = 1", "text is damaged"),
    ],
    ids=["missing-text", "corrupt-text", "modified-title"],
)
def test_check_reports_corrupt_text_before_and_after_reindex(index, statement, expected_problem):
    index.add(RECORDS)
    execute_statements(index, statement)
    assert expected_problem in " ".join(index.check().problems)

    index.reindex()

    assert index.check().problems != ()


@pytest.mark.parametrize("aggregate", ["min", "max"], ids=["first-text", "last-text"])
def test_corrupt_page_can_be_removed_and_added_again(index, aggregate):
    index.add(RECORDS)
    execute_statements(
        index, f"UPDATE texts SET compressed_text = digest WHERE id = (SELECT {aggregate}(id) FROM texts)"
    )
    (problem,) = (problem for problem in index.check().problems if "text is damaged" in problem)
    (corrupt_record,) = (record for record in RECORDS if record["url"] in problem)

    index.remove(corrupt_record["url"])

    assert get_statuses(index.add(corrupt_record)) == ["added"]
    assert index.check().problems == ()
