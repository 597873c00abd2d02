"""The upgrade of a released index records which snapshots were fetched with credentials."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from simindex import Index

SAMPLE_PATH = Path(__file__).parent / "0.2.0" / "sqlite.db.gz"


@pytest.mark.parametrize("is_private", [False, True])
def test_upgraded_snapshot_keeps_privacy_of_removed_page(sqlite_location, is_private):
    Path(sqlite_location).write_bytes(gzip.decompress(SAMPLE_PATH.read_bytes()))
    with closing(sqlite3.connect(sqlite_location, autocommit=True)) as connection:
        connection.execute("UPDATE pages SET private = ?", [is_private])

    with Index(sqlite_location) as index:
        case = index.cases()[0]
        index.remove([page.url for page in index.list()])

        assert index.cases_evidence(case.id).original.private is is_private
        assert index.has_private_pages() is is_private
