"""Repeated URLs: those that a crawl skipped because they returned a stored page under another query string."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, exists, select

from simindex.storage.schema import aliases, pages, repeated_urls
from simindex.storage.statements import delete_by_keys, hash_key, insert_many, select_by_keys


class RepeatedUrl(NamedTuple):
    """A URL that returned the same content as the page stored under `page_url`."""

    url: str
    page_url: str
    directives: str
    """The directives that `url` itself declared, from `codec.serialize_directives`."""


def upsert_repeated_urls(connection: Connection, entries: Iterable[RepeatedUrl]) -> None:
    """Replace the rows of the URLs of `entries`. An entry whose page is not stored leaves no row."""
    entries_by_url = {entry.url: entry for entry in entries}
    delete_repeated_urls(connection, entries_by_url)
    page_keys = (hash_key(entry.page_url) for entry in entries_by_url.values())
    stored_page_urls = {url for (url,) in select_by_keys(connection, select(pages.c.url), pages.c.key, page_keys)}
    rows = [
        {"key": hash_key(url), "url": url, "page_key": hash_key(entry.page_url), "directives": entry.directives}
        for url, entry in entries_by_url.items()
        if entry.page_url in stored_page_urls
    ]
    insert_many(connection, repeated_urls, rows)


def delete_repeated_urls(connection: Connection, urls: Iterable[str]) -> None:
    delete_by_keys(connection, repeated_urls.c.key, map(hash_key, urls))


def get_repeated_urls_by_page(connection: Connection) -> dict[str, list[RepeatedUrl]]:
    """Return the sorted repeated URLs of each page URL, without those that have since become pages or aliases."""
    other_pages = pages.alias()
    query = (
        select(repeated_urls.c.url, pages.c.url, repeated_urls.c.directives)
        .join(pages, pages.c.key == repeated_urls.c.page_key)
        .where(~exists().where(other_pages.c.key == repeated_urls.c.key))
        .where(~exists().where(aliases.c.key == repeated_urls.c.key))
    )
    entries_by_page_url: dict[str, list[RepeatedUrl]] = {}
    for entry in sorted(RepeatedUrl(*row) for row in connection.execute(query)):
        entries_by_page_url.setdefault(entry.page_url, []).append(entry)
    return entries_by_page_url
