"""The text of records that have several text columns, nested fields or chat turns."""

import pyarrow
import pytest

from simindex import ReadOptions, extract
from tests.support.samples import write_json_lines

QUESTION = "Why does the ferry stop in March?"
ANSWER = "The river floods."


@pytest.fixture(params=["json-lines", "arrow"])
def read_pages(request, tmp_path):
    """A function that returns the pages of one record, given as a file or as a table."""

    def read(record, *fields):
        is_table = request.param == "arrow"
        source = pyarrow.Table.from_pylist([record]) if is_table else write_json_lines(tmp_path / "a.jsonl", record)
        return list(extract(source, options=ReadOptions(fields=fields)))

    return read


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": text} for text in (QUESTION, ANSWER)]}]},
        {"conversations": [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": ANSWER}]},
        {"instruction": QUESTION, "input": "", "output": ANSWER, "category": "travel"},
    ],
    ids=["messages", "content-blocks", "sharegpt", "instruction"],
)
def test_task_record_is_one_page_with_all_its_text(read_pages, record):
    assert [page.text for page in read_pages(record)] == [f"{QUESTION}\n\n{ANSWER}"]


def test_text_fields_are_joined_in_given_order(read_pages):
    pages = read_pages({"b": ANSWER, "a": QUESTION}, ("text", "a"), ("text", "b"))

    assert [page.text for page in pages] == [f"{QUESTION}\n\n{ANSWER}"]


def test_field_path_selects_nested_value(read_pages):
    record = {"data": {"key": "k1", "posts": [{"body": QUESTION}, {"body": ANSWER}]}}

    pages = read_pages(record, ("text", "data.posts.1.body"), ("id", "data.key"))

    assert [(page.url, page.text) for page in pages] == [("k1", ANSWER)]


def test_misspelled_field_path_fails_record(read_pages):
    [result] = read_pages({"data": {"body": ANSWER}, "ask": QUESTION}, ("text", "ask"), ("text", "data.bdy"))

    assert 'no value at "data.bdy"' in result.error


def test_mongodb_object_id_is_page_key(read_pages):
    assert [page.url for page in read_pages({"_id": {"$oid": "65f1"}, "text": QUESTION})] == ["65f1"]
