"""Restore the sample indexes of the releases, and compare an index with what its release read from it."""

import gzip
import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect

from simindex.storage import Store
from tests.released.make import MILL_URL, read_contents
from tests.support.postgres_server import find_postgres_bin_directory

SAMPLES_DIRECTORY = Path(__file__).parent
INDEX_VERSIONS = [path.parent.name for path in sorted(SAMPLES_DIRECTORY.glob("*/sqlite.db.gz"))]

SCORE_FIELDS = {"score", "cosine", "shared_words", "coverage"}
SCORE_TOLERANCE = 0.02
"""Hits are scored on each query, so their scores may move with the fingerprint version."""
DATA_MAPPING_FIELDS = {"tf", "metadata", "hreflang", "counts"}
"""Mappings whose keys are data, so that an extra key is a difference and not a new field."""


def read_sample_file(version, name):
    return gzip.decompress((SAMPLES_DIRECTORY / version / f"{name}.gz").read_bytes())


def restore_sample_index(version, location):
    """Restore the sample index of the release `version` at `location`, and return what that release read from it."""
    if not str(location).startswith("postgresql"):
        Path(location).write_bytes(read_sample_file(version, "sqlite.db"))
        return json.loads(read_sample_file(version, "sqlite.json"))
    command = [find_postgres_bin_directory() / "psql", "--set", "ON_ERROR_STOP=1", location]
    subprocess.run(command, input=read_sample_file(version, "postgres.sql"), check=True, stdout=subprocess.DEVNULL)
    return json.loads(read_sample_file(version, "postgres.json"))


def read_all_rows(location):
    """Return the rows of every table at `location` as sorted strings, by table name. The index is not migrated."""
    with closing(Store(location)) as store, store.begin_read(migrate=False) as connection:
        return {
            table_name: sorted(repr(tuple(row)) for row in connection.exec_driver_sql(f"SELECT * FROM {table_name}"))
            for table_name in inspect(connection).get_table_names()
            # A contentless FTS5 table cannot be scanned. Its data is in its shadow tables.
            if table_name != "fulltext" or connection.dialect.name != "sqlite"
        }


def assert_same_contents(index, version, expected, ignored_fields=frozenset()):
    """Assert that `index` passes `check`, and has the `expected` contents that the release `version` read from it."""
    actual = read_contents(index)
    if version == "0.1.0":
        # That release identified a query with the stored record of the same text, and excluded it from the hits.
        assert [hit["relation"] for hit in actual["hits"][-1]] == ["identical"]
        actual["hits"][-1] = []
    for name, value in expected.items():
        assert value, name
        # Hits and groups are read after the term counts are recomputed for a new fingerprint version.
        assert_contains(
            actual[name], value, name, ignored_fields | ({"words"} if name in ("hits", "groups") else set())
        )
    assert index.show(f"{MILL_URL}/old").url == f"{MILL_URL}/new"
    assert index.check().problems == ()


def assert_contains(actual, expected, path, ignored_fields):
    """Assert that `actual` equals `expected`, apart from `ignored_fields` and fields that were added later."""
    if isinstance(expected, list):
        assert len(actual) == len(expected), path
        for position, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{path}[{position}]", ignored_fields)
    elif isinstance(expected, dict):
        is_hit = "cosine" in expected
        for name, value in expected.items():
            assert name in actual, f"{path}.{name}"
            # The `reason` of a hit is worded on each query. That of a failure is stored.
            if name in ignored_fields or (is_hit and name == "reason"):
                continue
            if is_hit and name in SCORE_FIELDS:
                assert actual[name] == pytest.approx(value, abs=SCORE_TOLERANCE), f"{path}.{name}"
            elif name in DATA_MAPPING_FIELDS:
                assert actual[name] == value, f"{path}.{name}"
            else:
                assert_contains(actual[name], value, f"{path}.{name}", ignored_fields)
    else:
        assert actual == expected, path
