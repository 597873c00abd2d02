"""Indexes for the grouping tests."""

import pytest

from simindex import Index
from tests.support.samples import generate_text, make_record, replace_random_words


@pytest.fixture
def default_index():
    """The SQLite index that commands use without --db, for tests whose behavior does not depend on the database."""
    with Index() as index:
        yield index


@pytest.fixture
def two_site_index(index):
    """An index with an article and two identical reposts, a long page and its excerpt, and two unique pages."""
    article = generate_text(1)
    index.add(
        [
            make_record("copy", article, site="b.example", date="2021-01-01"),
            make_record("first", replace_random_words(article, 1, 0.05), site="a.example", date="2020-01-01"),
            make_record("again", article, site="b.example", date="2022-01-01"),
            make_record("long", generate_text(2, 400), site="a.example", date="2020-01-01"),
            make_record("part", generate_text(2, 100), site="a.example", date="2021-01-01"),
            make_record("alone", site="a.example"),
            make_record("alone", site="b.example"),
        ]
    )
    return index
