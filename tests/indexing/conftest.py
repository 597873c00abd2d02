"""Fixtures shared by the indexing tests."""

import pytest

from simindex import Index


@pytest.fixture
def sqlite_index(sqlite_location):
    """An empty index, for tests that do not need to run on PostgreSQL too."""
    with Index(sqlite_location) as index:
        yield index
