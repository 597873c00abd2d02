"""The state of `sync`: its watches, its runs, the report queue, the reported duplicates and the pending alerts."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, delete, func, insert, select, update

from simindex.dates import format_timestamp
from simindex.models.sync import Run
from simindex.storage.schema import report_queue, reported_clusters, reported_pairs, runs, settings, watches
from simindex.storage.statements import delete_by_keys, hash_key, insert_many, select_by_keys, update_by_keys

MAX_STORED_RUN_COUNT = 10_000

_PENDING_ALERT_PREFIX = "pending_alert:"
_IS_PENDING_ALERT = settings.c.name.startswith(_PENDING_ALERT_PREFIX, autoescape=True)


class WatchRow(NamedTuple):
    """A row of `schema.watches`, which describes the columns, without its id and key."""

    source: str
    kind: str
    options: str
    crawl_options: str | None
    added_at: int
    synced_at: int | None


def list_watches(connection: Connection) -> list[WatchRow]:
    """Return the watches in the order of insertion."""
    query = select(*watches.c[WatchRow._fields]).order_by(watches.c.id)
    return [WatchRow(*row) for row in connection.execute(query)]


def upsert_watch(connection: Connection, watch: WatchRow) -> None:
    """Insert `watch`, or update the kind and options of the watch that has the same source."""
    source_key = hash_key(watch.source)
    statement = (
        update(watches)
        .where(watches.c.key == source_key)
        .values(kind=watch.kind, options=watch.options, crawl_options=watch.crawl_options)
    )
    if not connection.execute(statement).rowcount:
        connection.execute(insert(watches), {"key": source_key, **watch._asdict()})


def delete_watch(connection: Connection, source: str) -> bool:
    """Delete the watch of `source`, and return whether it existed."""
    return connection.execute(delete(watches).where(watches.c.key == hash_key(source))).rowcount > 0


def mark_watches_synced(connection: Connection, sources: Iterable[str], now: int) -> None:
    update_by_keys(connection, update(watches).values(synced_at=now), watches.c.key, map(hash_key, sources))


def insert_run(connection: Connection, started_at: int) -> int:
    """Record the start of a run and return its id. Runs older than the last `MAX_STORED_RUN_COUNT` are deleted."""
    statement = insert(runs).values(started_at=started_at, status_counts="{}", copy_count=0).returning(runs.c.id)
    run_id: int = connection.execute(statement).scalar_one()
    connection.execute(delete(runs).where(runs.c.id <= run_id - MAX_STORED_RUN_COUNT))
    return run_id


def update_run(
    connection: Connection, run_id: int, status_counts: Mapping[str, int], copy_count: int, finished_at: int | None
) -> None:
    """Record the results of a run. `finished_at` is None for a run that has not finished."""
    values = {
        "status_counts": orjson.dumps(dict(status_counts)).decode(),
        "copy_count": copy_count,
        "finished_at": finished_at,
    }
    connection.execute(update(runs).where(runs.c.id == run_id).values(values))


def list_latest_runs(connection: Connection, limit: int) -> list[Run]:
    """Return the last `limit` runs, the newest first."""
    query = select(runs).order_by(runs.c.id.desc()).limit(max(0, limit))
    return [
        Run(
            started=format_timestamp(row.started_at),
            finished=format_timestamp(row.finished_at) if row.finished_at else None,
            counts=orjson.loads(row.status_counts),
            copies=row.copy_count,
        )
        for row in connection.execute(query)
    ]


def enqueue_unreported_urls(connection: Connection, urls: Iterable[str]) -> None:
    insert_many(connection, report_queue, [{"url": url} for url in urls])


def get_newest_unreported_urls(connection: Connection, limit: int) -> dict[int, str]:
    """Return the URLs of the newest `limit` entries of the report queue by entry id, the newest first."""
    query = select(report_queue).order_by(report_queue.c.id.desc()).limit(limit)
    return {row.id: row.url for row in connection.execute(query)}


def dequeue_reported_urls(connection: Connection, entry_ids: Iterable[int], urls: Iterable[str]) -> None:
    """Remove the entries with `entry_ids`, and all entries of `urls`, from the report queue."""
    delete_by_keys(connection, report_queue.c.id, entry_ids)
    delete_by_keys(connection, report_queue.c.url, urls)


def clear_report_queue(connection: Connection) -> None:
    connection.execute(delete(report_queue))


def compute_pair_key(first: str, second: str) -> bytes:
    """Return the key of the unordered pair of two page URLs, or of two hexadecimal cluster keys."""
    return hash_key("\0".join(sorted((first, second))))


def get_clusters_by_url(connection: Connection, urls: Iterable[str]) -> dict[str, str]:
    """Return the hexadecimal cluster key of each of `urls` that has been reported as a member of a cluster."""
    urls_by_key = {hash_key(url): url for url in urls}
    rows = select_by_keys(connection, select(reported_clusters), reported_clusters.c.key, urls_by_key)
    return {urls_by_key[row.key]: row.cluster_key.hex() for row in rows}


def find_reported_pairs(connection: Connection, pair_keys: Iterable[bytes]) -> set[bytes]:
    """Return those of `pair_keys` that have been reported."""
    return {row.key for row in select_by_keys(connection, select(reported_pairs), reported_pairs.c.key, pair_keys)}


def record_reported_pairs(
    connection: Connection, pair_keys: Iterable[bytes], cluster_keys_by_url: Mapping[str, str]
) -> None:
    """Record newly reported `pair_keys`, and the hexadecimal cluster key of each page that had none."""
    insert_many(connection, reported_pairs, [{"key": pair_key} for pair_key in pair_keys])
    cluster_rows = [
        {"key": hash_key(url), "cluster_key": bytes.fromhex(cluster_key)}
        for url, cluster_key in cluster_keys_by_url.items()
    ]
    insert_many(connection, reported_clusters, cluster_rows)


def list_pending_alerts(connection: Connection) -> list[str]:
    """Return the entries that wait for delivery, oldest first."""
    return list(connection.scalars(select(settings.c.value).where(_IS_PENDING_ALERT).order_by(settings.c.name)))


def append_pending_alerts(connection: Connection, entries: Iterable[str]) -> None:
    """Queue `entries` for delivery. The caller must hold the sync lock, which keeps their positions unique."""
    start = connection.execute(select(func.count()).where(_IS_PENDING_ALERT)).scalar_one()
    rows = [
        {"name": f"{_PENDING_ALERT_PREFIX}{position:010}", "value": entry}
        for position, entry in enumerate(entries, start)
    ]
    insert_many(connection, settings, rows)


def clear_pending_alerts(connection: Connection) -> None:
    connection.execute(delete(settings).where(_IS_PENDING_ALERT))
