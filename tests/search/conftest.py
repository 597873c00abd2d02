"""Populated indexes for the search tests."""

from collections import Counter

import pytest

from tests.search.helpers import STORIES, WORDS_BY_TOPIC, make_topic_record
from tests.support.samples import generate_chinese_text, generate_text


@pytest.fixture
def story_index(index):
    """An index with each of STORIES under its name, generated texts "0" to "39", and the Chinese text "zh"."""
    story_records = [{"id": name, "text": variants["story"]} for name, variants in STORIES.items()]
    generated_records = [{"id": seed, "text": generate_text(seed, 300)} for seed in range(40)]
    index.add(story_records)
    index.add([*generated_records, {"id": "zh", "text": generate_chinese_text(1, 2000)}])
    return index


@pytest.fixture
def topic_corpus(index):
    """The term counts, by URL, of 40 pages for each topic, which have been added to `index`."""
    records = [
        make_topic_record(topic, seed, site=f"{seed % 2}.example") for topic in WORDS_BY_TOPIC for seed in range(40)
    ]
    # Two additions and a removal exercise the incremental updates of the corpus statistics.
    removed_record = make_topic_record("sailing", "removed")
    index.add(records[:30])
    index.add([*records[30:], removed_record])
    index.remove(removed_record["url"])
    return {record["url"]: Counter(record["text"].split()) for record in records}
