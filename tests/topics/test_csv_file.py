"""Parsing and formatting of the topics CSV file."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simindex.errors import UsageError
from simindex.topics.csv_file import format_topics_csv, parse_topics_csv
from simindex.topics.model import Topic, TopicModel

HEADER = "topic,word,weight,synonyms\n"
VALID_CSV = f"""{HEADER}\
cars,(minimum cosine),0.05,
cars,/motors/,,
cars,car,2.5,auto 汽车
cars,boat,-1,
"""
EXPECTED_TOPIC = Topic(
    name="cars",
    weights={"car": 2.5, "boat": -1},
    minimum=0.05,
    synonyms={"auto": "car", "汽车": "car"},
    sections=frozenset({"motors"}),
)


def reverse_columns(text):
    """Return the CSV `text` with its columns reversed, after an additional column named "note"."""
    return "\n".join(",".join(["note", *reversed(line.split(","))]) for line in text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(VALID_CSV, id="canonical"),
        pytest.param("\ufeff" + VALID_CSV.replace("\n", "\r\n"), id="bom-and-crlf"),
        pytest.param(VALID_CSV.replace("\n", "\r"), id="carriage-returns"),
        pytest.param(VALID_CSV.replace(",", ";").replace(".", ","), id="semicolons-and-decimal-commas"),
        pytest.param(VALID_CSV.replace(",", "\t"), id="tabs"),
        pytest.param(VALID_CSV.replace(",", " , "), id="padded-cells"),
        pytest.param("My topics,,,\n\n" + VALID_CSV.replace("\n", ",,\n,,,\n"), id="caption-and-empty-cells"),
        pytest.param(
            VALID_CSV.upper().replace("CARS", "cars", 1).replace("汽车", "汽車"), id="uppercase-and-traditional"
        ),
        pytest.param(VALID_CSV.replace("auto 汽车", '"auto, 汽车"'), id="comma-separated-synonyms"),
        pytest.param(VALID_CSV + "cars,auto,0.1,\n", id="synonym-also-listed-as-word"),
        pytest.param(reverse_columns(VALID_CSV), id="rearranged-columns"),
    ],
)
def test_parse_topics_csv_accepts_format_variants(text):
    assert parse_topics_csv(text) == TopicModel((EXPECTED_TOPIC,))


@pytest.mark.parametrize(
    ("invalid_row", "expected_reason"),
    [
        ("cars,van,heavy", "not a number"),
        ("cars,van,nan", "not from"),
        ('cars,van,"1,234"', "decimals or thousands"),
        ("cars,van", "weight is missing"),
        (",van,1", "topic is missing"),
        ("None,van,1", "cannot name a topic"),
        ("cars,the,1", "stop word"),
        ("cars,sports car,1", "several words"),
        ("cars,Car,1", "already a word"),
        ("cars,van,1,auto", "already a synonym"),
        ("cars,van,1,car", "is a synonym and has synonyms"),
        ("cars,van,1,lorry,truck", "more cells"),
        ("cars,van,1,5", "number"),
        ('cars,van,1,"lorry\ncars,bus,1,', "quote"),
        ("cars,(minimum cosine),5", "from 0 to 1"),
        ("ships,car,-1", "no word of positive weight"),
    ],
)
def test_parse_topics_csv_reports_line_of_invalid_row(invalid_row, expected_reason):
    with pytest.raises(UsageError, match=f"mine.csv, line 6: .*{expected_reason}"):
        parse_topics_csv(VALID_CSV + invalid_row, source_name="mine.csv")


@pytest.mark.parametrize("text", ["", HEADER, "cars,car,1"], ids=["empty", "no-topic", "no-header"])
def test_parse_topics_csv_requires_header_and_topic(text):
    with pytest.raises(UsageError, match="header"):
        parse_topics_csv(text)


@settings(max_examples=100)
@given(st.text("=+-@'\",;1a体", min_size=1, max_size=6))
def test_format_topics_csv_escapes_topic_name_reversibly(topic_name):
    model = TopicModel((Topic(topic_name, {"car": 1.0}),))

    text = format_topics_csv(model)

    # A spreadsheet would read a cell that starts with one of these characters as a formula or a number.
    for topic_cell, *_ in csv.reader(io.StringIO(text)):
        assert topic_cell[0] not in "=+-@1"
    assert parse_topics_csv(text) == model


def test_parse_topics_csv_rejects_thousands_point_beside_decimal_comma():
    with pytest.raises(UsageError, match=r"line 2.*'1\.200' may mark decimals or thousands"):
        parse_topics_csv("topic;word;weight\nfood;bread;1.200\nfood;cheese;2,5\n")
