"""Tables that `add` reads and that `dedupe` cannot write."""

import pytest

from simindex import PageError, dedupe
from tests.support.samples import DATA_DIRECTORY


@pytest.mark.parametrize(
    ("source_name", "expected_hint"),
    [
        ("json-wrapped-records/records.json", "save them as an array or JSON Lines"),
        ("xls-html-table/export.xls", "save the file as .xlsx"),
    ],
)
def test_dedupe_refuses_format_that_it_cannot_write(tmp_path, source_name, expected_hint):
    with pytest.raises(PageError, match=expected_hint):
        dedupe(DATA_DIRECTORY / "commands" / source_name, tmp_path / "output")
    assert list(tmp_path.iterdir()) == []
