"""Versions: the texts that pages had before their current ones."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select, update

from simindex.storage.codec import decompress_document
from simindex.storage.schema import versions
from simindex.storage.statements import delete_by_keys, hash_key, insert_many, select_by_keys
from simindex.text.document import Document


class VersionRow(NamedTuple):
    """A row of `schema.versions`, which describes the columns, without its id and page key."""

    title: str
    term_count: int
    compressed_text: bytes
    published: str | None
    first_seen_at: int
    stored_at: int
    replaced_at: int

    def to_document(self) -> Document:
        return decompress_document(self.title, self.compressed_text)


def get_versions_by_url(connection: Connection, urls: Iterable[str]) -> dict[str, list[VersionRow]]:
    """Return the versions of each of `urls` that has any, the oldest first."""
    urls_by_key = {hash_key(url): url for url in urls}
    query = select(versions.c.page_key, *versions.c[VersionRow._fields]).order_by(versions.c.replaced_at, versions.c.id)
    versions_by_url: dict[str, list[VersionRow]] = {}
    for page_key, *values in select_by_keys(connection, query, versions.c.page_key, urls_by_key):
        versions_by_url.setdefault(urls_by_key[page_key], []).append(VersionRow(*values))
    return versions_by_url


def insert_versions(connection: Connection, urls_and_versions: Iterable[tuple[str, VersionRow]]) -> None:
    rows = [{"page_key": hash_key(url), **version._asdict()} for url, version in urls_and_versions]
    insert_many(connection, versions, rows)


def move_versions(connection: Connection, new_urls_by_old_url: Mapping[str, str]) -> None:
    """Attach the versions of pages that have moved to the pages' new URLs."""
    for old_url, new_url in new_urls_by_old_url.items():
        statement = update(versions).where(versions.c.page_key == hash_key(old_url)).values(page_key=hash_key(new_url))
        connection.execute(statement)


def delete_versions(connection: Connection, urls: Iterable[str]) -> None:
    delete_by_keys(connection, versions.c.page_key, map(hash_key, urls))


def prune_versions(connection: Connection, *, keep_count: int, replaced_before: int) -> int:
    """Delete the versions replaced by Unix time `replaced_before`, except each page's newest `keep_count`.

    Return the number of deleted versions.
    """
    newest_first = versions.c.replaced_at.desc(), versions.c.id.desc()
    recency_rank = func.row_number().over(partition_by=versions.c.page_key, order_by=newest_first)
    ranked_versions = select(versions.c.id, recency_rank.label("recency_rank")).subquery()
    excess_ids = select(ranked_versions.c.id).where(ranked_versions.c.recency_rank > keep_count)
    statement = delete(versions).where(versions.c.id.in_(excess_ids), versions.c.replaced_at <= replaced_before)
    return connection.execute(statement).rowcount
