"""Fixtures shared by the sync tests."""

import pytest

from simindex.sources import parser


@pytest.fixture
def parsed_urls(monkeypatch):
    """A list that receives the URL of each page that this process parses."""
    urls = []
    original_load = parser.load_page_content

    def record_and_load(raw_page):
        urls.append(raw_page.url)
        return original_load(raw_page)

    monkeypatch.setattr(parser, "load_page_content", record_and_load)
    return urls
