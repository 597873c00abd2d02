"""What is stored about reading a URL, apart from its page: failures, options, change tokens and response bodies."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, Table, func, select

from simindex.dates import format_timestamp, parse_timestamp
from simindex.models.options import DEFAULT_RECHECK_SECONDS, ReadOptions
from simindex.models.sources import ReadFailure
from simindex.models.status import Failure
from simindex.storage.schema import change_tokens, failures, fetch_options, response_bodies
from simindex.storage.statements import (
    AnyRow,
    delete_by_keys,
    hash_key,
    insert_many,
    iter_paginated_rows,
    select_by_keys,
)

_STORED_OPTION_NAMES = frozenset(field.name for field in fields(ReadOptions)) - {"headers", "header_hosts"}
"""Headers are never stored, because they may hold credentials."""
_DEFAULT_OPTIONS = ReadOptions()


class ChangeTokenRow(NamedTuple):
    """A row of `schema.change_tokens` without its key."""

    change_token: str
    read_at: int


def iter_failures(connection: Connection) -> Iterator[Failure]:
    return map(_to_failure, iter_paginated_rows(connection, select(failures)))


def count_failures(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(failures)).scalar_one()


def has_failures(connection: Connection) -> bool:
    return connection.execute(select(failures.c.key).limit(1)).first() is not None


def get_failures_by_url(connection: Connection, urls: Iterable[str]) -> dict[str, Failure]:
    return {url: _to_failure(row) for url, row in _iter_rows_by_url(connection, failures, urls)}


def record_failures(connection: Connection, read_failures: Iterable[ReadFailure], now: int) -> None:
    """Record one failed attempt at Unix time `now` for each URL in `read_failures`, with that URL's last failure."""
    latest_failures = {failure.url: failure for failure in read_failures}
    previous_failures = get_failures_by_url(connection, latest_failures)
    delete_failures(connection, previous_failures)
    rows = [_build_failure_values(failure, previous_failures.get(url), now) for url, failure in latest_failures.items()]
    insert_many(connection, failures, rows)


def delete_failures(connection: Connection, urls: Iterable[str]) -> None:
    delete_by_keys(connection, failures.c.key, map(hash_key, urls))


def get_options_by_url(connection: Connection, urls: Iterable[str]) -> dict[str, str]:
    """Return the serialized options of those of `urls` that were fetched with other options than the defaults."""
    return {url: row.options for url, row in _iter_rows_by_url(connection, fetch_options, urls)}


def set_fetch_options(connection: Connection, urls: Iterable[str], options_json: str) -> None:
    """Set the options of `urls` to a result of `serialize_options`. The defaults, "", are stored as no row."""
    keys = dict.fromkeys(map(hash_key, urls))
    delete_by_keys(connection, fetch_options.c.key, keys)
    if options_json:
        insert_many(connection, fetch_options, [{"key": key, "options": options_json} for key in keys])


def serialize_options(options: ReadOptions, recheck_seconds: int) -> str:
    """Return the values that differ from the defaults as JSON, or "" if none does. Headers are omitted."""
    overrides = {
        name: getattr(options, name)
        for name in _STORED_OPTION_NAMES
        if getattr(options, name) != getattr(_DEFAULT_OPTIONS, name)
    }
    if recheck_seconds != DEFAULT_RECHECK_SECONDS:
        overrides["recheck"] = recheck_seconds
    return orjson.dumps(overrides, option=orjson.OPT_SORT_KEYS).decode() if overrides else ""


def deserialize_options(options_json: str) -> tuple[ReadOptions, int]:
    """Parse a result of `serialize_options` into the options and the recheck interval in seconds."""
    overrides = orjson.loads(options_json or "{}")
    # JSON has lists where `ReadOptions` has tuples, and `fields` has two levels of them.
    arguments: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in overrides.items()
        if name in _STORED_OPTION_NAMES
    }
    arguments["fields"] = tuple(map(tuple, arguments.get("fields", ())))
    return ReadOptions(**arguments), overrides.get("recheck", DEFAULT_RECHECK_SECONDS)


def get_change_tokens_by_url(connection: Connection, urls: Iterable[str]) -> dict[str, ChangeTokenRow]:
    rows = _iter_rows_by_url(connection, change_tokens, urls)
    return {url: ChangeTokenRow(row.change_token, row.read_at) for url, row in rows}


def upsert_change_tokens(connection: Connection, tokens_by_url: Mapping[str, str], now: int) -> None:
    """Store the change token of each URL, as read at Unix time `now`."""
    delete_by_keys(connection, change_tokens.c.key, map(hash_key, tokens_by_url))
    rows = [{"key": hash_key(url), "change_token": token, "read_at": now} for url, token in tokens_by_url.items()]
    insert_many(connection, change_tokens, rows)


def get_response_body(connection: Connection, url: str) -> bytes | None:
    """Return the compressed body of the last response for `url`, or None if none is stored."""
    query = select(response_bodies.c.compressed_body).where(response_bodies.c.key == hash_key(url))
    compressed_body: bytes | None = connection.scalar(query)
    return compressed_body


def replace_response_bodies(connection: Connection, bodies_by_url: Mapping[str, bytes | None]) -> None:
    """Store the compressed body of each URL. None deletes it, for a page that changed without being fetched."""
    delete_by_keys(connection, response_bodies.c.key, map(hash_key, bodies_by_url))
    rows = [{"key": hash_key(url), "compressed_body": body} for url, body in bodies_by_url.items() if body]
    insert_many(connection, response_bodies, rows)


def _iter_rows_by_url(connection: Connection, table: Table, urls: Iterable[str]) -> Iterator[tuple[str, AnyRow]]:
    """Yield (URL, row) for each of `urls` that has a row in `table`, whose `key` is the hash of a URL."""
    urls_by_key = {hash_key(url): url for url in urls}
    for row in select_by_keys(connection, select(table), table.c.key, urls_by_key):
        yield urls_by_key[row.key], row


def _build_failure_values(failure: ReadFailure, previous_failure: Failure | None, now: int) -> dict[str, Any]:
    attempt_count = 1
    first_failed_at = now
    if previous_failure is not None:
        attempt_count = previous_failure.attempts + 1
        if previous_failure.code == failure.code:
            first_failed_at = parse_timestamp(previous_failure.since)
    return {
        "key": hash_key(failure.url),
        "url": failure.url,
        "reason": failure.reason,
        "attempt_count": attempt_count,
        "last_attempt_at": now,
        "origin": failure.origin,
        "code": failure.code,
        "first_failed_at": first_failed_at,
    }


def _to_failure(row: AnyRow) -> Failure:
    return Failure(
        url=row.url,
        reason=row.reason,
        code=row.code,
        attempts=row.attempt_count,
        since=format_timestamp(row.first_failed_at or row.last_attempt_at),
        tried=format_timestamp(row.last_attempt_at),
        origin=row.origin,
    )
