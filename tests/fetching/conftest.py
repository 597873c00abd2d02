"""Fixtures for the fetching tests."""

import pytest

from simindex.fetching import client
from tests.fetching.helpers import PAGE_HTML
from tests.support.http_server import MockHttpServer


@pytest.fixture(autouse=True)
def short_retry_backoff(monkeypatch):
    monkeypatch.setattr(client, "_INITIAL_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def server():
    """A server that has PAGE_HTML at /a."""
    with MockHttpServer({"/a": PAGE_HTML}) as mock_server:
        yield mock_server


@pytest.fixture
def other_server():
    """A server like `server`. Its different port makes it a different host to the client."""
    with MockHttpServer({"/a": PAGE_HTML}) as mock_server:
        yield mock_server
