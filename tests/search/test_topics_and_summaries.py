"""Topic filters, the `topics` commands, and the `--summary` option."""

import json

import pytest

from simindex import UsageError
from tests.search.helpers import WORDS_BY_TOPIC, make_topic_record
from tests.support.samples import DATA_DIRECTORY


@pytest.fixture
def examples_directory(tmp_path):
    """A directory that has a subdirectory of 20 training texts for each topic."""
    directory = tmp_path / "examples"
    for topic in WORDS_BY_TOPIC:
        (directory / topic).mkdir(parents=True)
        for seed in range(20):
            (directory / topic / f"{seed}.txt").write_text(make_topic_record(topic, seed)["text"])
    return directory


@pytest.fixture
def trained_index(index, topic_corpus):
    """An index with a topic model. Two pages were added after training: one on farming, one on neither topic."""
    examples = [
        make_topic_record(topic, f"train {number}", label=topic) for topic in WORDS_BY_TOPIC for number in range(30)
    ]
    index.topics_train(examples)
    index.add([make_topic_record("farming", "new"), DATA_DIRECTORY / "zh.html"])
    return index


@pytest.mark.usefixtures("topic_corpus")
def test_topic_filter_without_model_raises_usage_error(index):
    with pytest.raises(UsageError, match="topics train"):
        index.search("ferry", topic="sailing")


def test_topics_are_assigned_to_existing_and_new_pages(trained_index):
    page_counts = [(topic.name, topic.pages) for topic in trained_index.topics_list()]
    assert page_counts == [("farming", 41), ("sailing", 40), ("none", 1)]

    # An assigned topic is not a change to the page.
    (outcome,) = trained_index.add(make_topic_record("farming", "new"))
    assert outcome.status == "unchanged"


def test_topic_filter_applies_to_list_search_and_query(trained_index):
    listed_pages = list(trained_index.list(topic="Farming"))
    search_hits = trained_index.search("ferry barley", topic="sailing", site="1.example")
    query_hits = next(trained_index.query(make_topic_record("sailing", "q"), related=True, topic="sailing")).hits

    assert len(listed_pages) == 41
    assert {hit.topic for hit in search_hits} == {"sailing"}
    assert {hit.site for hit in search_hits} == {"1.example"}
    assert {hit.topic for hit in query_hits} == {"sailing"}


def test_topics_model_can_be_exported_edited_and_loaded(run_cli, examples_directory, tmp_path):
    train_result = run_cli("topics", "train", examples_directory, "--size", 20, "--json")
    assert [row["name"] for row in train_result.rows] == ["farming", "sailing", "none"]

    model_path = tmp_path / "topics.csv"
    run_cli("topics", "export", model_path)
    # A spreadsheet application may save the file in another encoding.
    model_path.write_text(model_path.read_text("utf-8-sig").replace("sailing", "航海"), "utf-16")
    run_cli("topics", "load", model_path)

    record_json = json.dumps(make_topic_record("sailing", "new"))
    assert run_cli("topics", "classify", "-", "--json", input=record_json).rows[0]["topic"] == "航海"


def test_topics_train_reports_unlabeled_example(run_cli, examples_directory):
    result = run_cli("topics", "train", examples_directory, DATA_DIRECTORY / "en.html", status=3)
    assert "it has no topic" in result.stderr


def test_summary_is_same_in_extract_show_and_export(run_cli):
    page_path = DATA_DIRECTORY / "zh.html"
    options = ["--summary", "--sentences", 2, "--json"]
    run_cli("add", page_path)

    extract_row = run_cli("extract", page_path, *options).rows[0]
    show_row = run_cli("show", page_path, *options).rows[0]
    export_row = run_cli("export", *options).rows[0]

    assert len(extract_row["summary"]) == 2
    assert "粮仓" in extract_row["keywords"]
    for row in show_row, export_row:
        assert row["summary"] == extract_row["summary"]
        assert row["keywords"] == extract_row["keywords"]
