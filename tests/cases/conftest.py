"""Fixtures for the tests of cases."""

import pytest

from tests.cases.helpers import ORIGINAL_RECORD, OWN_SITE, OWN_SITE_NAMES


@pytest.fixture
def publisher_index(index):
    """An index that contains ORIGINAL_RECORD, and in which OWN_SITE has the role "own"."""
    index.sites_mark(OWN_SITE, "own", names=OWN_SITE_NAMES)
    index.add(ORIGINAL_RECORD)
    return index
