"""Fixtures that write test data to a file and pass it to a reader."""

import pytest

from simindex import extract
from simindex.models.options import ReadOptions
from simindex.sources.reader import read_sources


@pytest.fixture
def write_file(tmp_path):
    """A function that writes `data` (bytes, or a string as UTF-8) to `filename` in `tmp_path` and returns the path."""

    def write_data(data, filename):
        path = tmp_path / filename
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return write_data


@pytest.fixture
def read_items(write_file):
    """A function that writes `data` to a file and returns the items that `read_sources` yields for it.

    The default `filename` has no extension, so the format is detected from the content. `options` go to ReadOptions.
    """

    def write_and_read(data, filename="data", **options):
        return list(read_sources([write_file(data, filename)], ReadOptions(**options)))

    return write_and_read


@pytest.fixture
def extract_page(write_file):
    """A function that writes `data` to a file and returns the only result of `extract` for it."""

    def write_and_extract(data, filename="file"):
        [result] = extract(write_file(data, filename))
        return result

    return write_and_extract
