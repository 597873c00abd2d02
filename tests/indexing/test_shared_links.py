"""Tests that URLs which differ only in the parameters of a shared link are one page."""

import pytest
from sqlalchemy import create_engine, text

from simindex import Index, PageError
from simindex.storage.statements import hash_key
from tests.released.samples import INDEX_VERSIONS, restore_sample_index
from tests.support.http_server import MockHttpServer
from tests.support.samples import generate_text, make_html

PLAIN_URL = "https://mp.weixin.qq.com/s?__biz=MzA5&mid=26&idx=1&sn=9f"
TIMELINE_URL = f"{PLAIN_URL}&from=timeline&isappinstalled=0"
MESSAGE_URL = f"{PLAIN_URL}&from=singlemessage"
URLS = [PLAIN_URL, TIMELINE_URL, MESSAGE_URL]
TEXT = generate_text("ferry", 200)


def list_urls(index):
    return [page.url for page in index.list()]


@pytest.mark.parametrize("stored_url", URLS)
def test_show_finds_page_by_any_share_parameters(index, stored_url):
    index.add({"url": stored_url, "text": TEXT})

    assert {index.show(url).url for url in URLS} == {stored_url}


@pytest.mark.parametrize("stored_url", URLS)
def test_add_of_shared_link_is_unchanged(index, stored_url):
    index.add({"url": stored_url, "text": TEXT})

    outcomes = [outcome for url in URLS for outcome in index.add({"url": url, "text": TEXT})]

    assert {outcome.status for outcome in outcomes} == {"unchanged"}
    assert list_urls(index) == [stored_url]


def test_add_merges_shared_links_within_batch(index):
    index.add([{"url": url, "text": TEXT} for url in reversed(URLS)], jobs=1)

    assert list_urls(index) == [MESSAGE_URL]


def test_parameter_that_may_select_content_is_another_page(index):
    index.add({"url": PLAIN_URL, "text": TEXT})

    with pytest.raises(PageError):
        index.show(f"{PLAIN_URL}&from=2020")


def test_fetch_of_shared_link_updates_stored_record(index):
    html = make_html("Ferry", TEXT)
    with MockHttpServer({"/a": html}) as server:
        index.add({"url": server.get_url("/a?from=timeline"), "html": html})

        index.add(server.get_url("/a?from=groupmessage"))

        assert list_urls(index) == [server.get_url("/a?from=timeline")]


@pytest.mark.parametrize("version", INDEX_VERSIONS)
def test_keys_that_a_release_stored_are_kept_and_found(location, version):
    restore_sample_index(version, location)
    is_postgres = str(location).startswith("postgresql")
    engine = create_engine(
        location.replace("postgresql:", "postgresql+psycopg:") if is_postgres else f"sqlite:///{location}"
    )
    with engine.begin() as connection:
        for page_id, url in enumerate([TIMELINE_URL, MESSAGE_URL], 1):
            statement = text("UPDATE pages SET url = :url, key = :key WHERE id = :id")
            connection.execute(statement, {"url": url, "key": hash_key(url), "id": page_id})
    engine.dispose()

    with Index(location) as index:
        assert [index.show(url).url for url in URLS] == [TIMELINE_URL, TIMELINE_URL, MESSAGE_URL]
