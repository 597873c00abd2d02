"""Crawls and their frontiers: the URLs that each crawl has discovered, as a priority queue ordered by cost."""

from collections.abc import Container, Iterable, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, case, delete, func, insert, or_, select, update

from simindex.storage.schema import crawls, frontier
from simindex.storage.statements import hash_key, insert_many, select_by_keys, update_by_keys

REVISIT_COST_PENALTY = 1e6
"""Added to the cost of a page that an earlier round fetched recently, so that it is fetched after all others."""


class QueuedUrl(NamedTuple):
    """A row of `schema.frontier`, which describes the columns, without its id, crawl id and key."""

    url: str
    origin: str
    depth: int
    cost: float
    url_pattern_hash: int
    state: Literal["pending", "done", "failed"] = "pending"
    last_attempt_at: int | None = None
    is_low_novelty: bool = False


_SELECT_ENTRIES = select(*frontier.c[QueuedUrl._fields])
_COST_WITHOUT_PENALTY = case(
    (frontier.c.cost >= REVISIT_COST_PENALTY / 2, frontier.c.cost - REVISIT_COST_PENALTY), else_=frontier.c.cost
)


def start_crawl_round(connection: Connection, crawl_name: str, *, due_before: int) -> tuple[int, int]:
    """Start or resume a round of a crawl, and return the crawl's id and the number of fetches in that round so far.

    A new round queues the URLs of earlier rounds again. Those last tried by Unix time `due_before` are due.
    """
    crawl_key = hash_key(crawl_name)
    crawl = connection.execute(select(crawls.c.id, crawls.c.fetch_count).where(crawls.c.key == crawl_key)).first()
    if crawl is None:
        statement = insert(crawls).values(key=crawl_key, fetch_count=0).returning(crawls.c.id)
        return connection.execute(statement).scalar_one(), 0
    if crawl.fetch_count is None:
        _requeue_visited_urls(connection, crawl.id, due_before)
        set_fetch_count(connection, crawl.id, 0)
    return crawl.id, crawl.fetch_count or 0


def set_fetch_count(connection: Connection, crawl_id: int, fetch_count: int | None) -> None:
    """Record the number of fetches in the current round. A `fetch_count` of None ends the round."""
    connection.execute(update(crawls).where(crawls.c.id == crawl_id).values(fetch_count=fetch_count))


def delete_crawl(connection: Connection, crawl_name: str) -> None:
    """Delete a crawl and its frontier."""
    has_name = crawls.c.key == hash_key(crawl_name)
    connection.execute(delete(frontier).where(frontier.c.crawl_id.in_(select(crawls.c.id).where(has_name))))
    connection.execute(delete(crawls).where(has_name))


def list_pending_urls(connection: Connection, crawl_id: int, *, max_depth: int, limit: int) -> list[QueuedUrl]:
    """Return up to `limit` pending entries within `max_depth`, the lowest cost first."""
    query = (
        _SELECT_ENTRIES.where(frontier.c.crawl_id == crawl_id, frontier.c.state == "pending")
        .where(frontier.c.depth <= max_depth)
        .order_by(frontier.c.cost, frontier.c.id)
        .limit(limit)
    )
    return [QueuedUrl(*row) for row in connection.execute(query)]


def list_seed_urls(connection: Connection, crawl_id: int) -> list[str]:
    """Return the seed URLs and the targets of their redirects."""
    query = select(frontier.c.url).where(frontier.c.crawl_id == crawl_id, frontier.c.depth == 0)
    return list(connection.scalars(query))


def enqueue_urls(connection: Connection, crawl_id: int, entries: Iterable[QueuedUrl]) -> None:
    """Add the `entries` whose URLs are new. A URL that has never been tried gets its lowest cost and depth."""
    entries = list(entries)
    stored_entries = _get_entries_by_url(connection, crawl_id, {entry.url for entry in entries})
    merged_entries = dict(stored_entries)
    for entry in entries:
        existing = merged_entries.setdefault(entry.url, entry)
        if existing.last_attempt_at is None:
            merged_entries[entry.url] = existing._replace(
                cost=min(existing.cost, entry.cost), depth=min(existing.depth, entry.depth)
            )
    changed_entries = [entry for url, entry in merged_entries.items() if entry != stored_entries.get(url)]
    _upsert_entries(connection, crawl_id, changed_entries, stored_entries)


def record_visits(connection: Connection, crawl_id: int, entries: Iterable[QueuedUrl]) -> None:
    """Store the visited `entries`. Each keeps its stored depth if that is lower.

    A page that links to a novel page is useful to the crawl, so it loses its own `is_low_novelty` flag.
    """
    entries = list(entries)
    stored_entries = _get_entries_by_url(connection, crawl_id, {entry.url for entry in entries})
    latest_entries = {}
    for entry in entries:
        stored_depth = stored_entries.get(entry.url, entry).depth
        latest_entries[entry.url] = entry._replace(depth=min(entry.depth, stored_depth))
    _upsert_entries(connection, crawl_id, list(latest_entries.values()), stored_entries)

    referrer_urls = {entry.origin for entry in entries if entry.state == "done" and not entry.is_low_novelty}
    statement = update(frontier).where(frontier.c.crawl_id == crawl_id).values(is_low_novelty=False)
    update_by_keys(connection, statement, frontier.c.key, map(hash_key, referrer_urls))


def count_low_novelty_pages(
    connection: Connection, crawl_id: int, url_pattern_hashes: Iterable[int]
) -> dict[int, tuple[int, int]]:
    """Return (low-novelty pages, visited pages) for each of `url_pattern_hashes` that has a visited page."""
    query = (
        select(frontier.c.url_pattern_hash, func.count(case((frontier.c.is_low_novelty, 1))), func.count())
        .where(frontier.c.crawl_id == crawl_id, frontier.c.last_attempt_at.is_not(None))
        .group_by(frontier.c.url_pattern_hash)
    )
    rows = select_by_keys(connection, query, frontier.c.url_pattern_hash, url_pattern_hashes)
    return {pattern_hash: (low_novelty_count, visited_count) for pattern_hash, low_novelty_count, visited_count in rows}


def _requeue_visited_urls(connection: Connection, crawl_id: int, due_before: int) -> None:
    """Queue the seeds and due URLs at their original cost, and other visited URLs with a penalty if they were novel."""
    is_due = or_(frontier.c.last_attempt_at <= due_before, frontier.c.depth == 0)
    is_visited = frontier.c.last_attempt_at.is_not(None)
    cost = case((is_due, _COST_WITHOUT_PENALTY), else_=_COST_WITHOUT_PENALTY + REVISIT_COST_PENALTY)
    connection.execute(
        update(frontier)
        .where(frontier.c.crawl_id == crawl_id, is_visited, or_(is_due, ~frontier.c.is_low_novelty))
        .values(state="pending", cost=cost)
    )


def _get_entries_by_url(connection: Connection, crawl_id: int, urls: Iterable[str]) -> dict[str, QueuedUrl]:
    query = _SELECT_ENTRIES.where(frontier.c.crawl_id == crawl_id)
    rows = select_by_keys(connection, query, frontier.c.key, map(hash_key, urls))
    return {row.url: QueuedUrl(*row) for row in rows}


def _upsert_entries(
    connection: Connection, crawl_id: int, entries: Sequence[QueuedUrl], stored_urls: Container[str]
) -> None:
    new_rows = []
    updated_rows = []
    for entry in entries:
        if entry.url in stored_urls:
            updated_rows.append({"url_key": hash_key(entry.url), **entry._asdict()})
        else:
            new_rows.append({"crawl_id": crawl_id, "key": hash_key(entry.url), **entry._asdict()})
    insert_many(connection, frontier, new_rows)
    if updated_rows:
        statement = update(frontier).where(frontier.c.crawl_id == crawl_id, frontier.c.key == bindparam("url_key"))
        connection.execute(statement, updated_rows)
