"""Export and restoration of the state other than pages: cases, and everything that the next `sync` depends on.

The export format is released, so it keeps the table names, keys and values of schema revision 0004.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from sqlalchemy import Connection, LargeBinary, Table, exists, select

from simindex.storage import cases, schema
from simindex.storage.dialects import is_sqlite
from simindex.storage.schema import crawls, fetch_options, frontier, pages
from simindex.storage.statements import AnyRow, AnySelect, iter_paginated_rows

EXPORT_CHUNK_BYTES = 500_000
"""The approximate size of a chunk, which keeps its line in the export far below the size limit of a record."""

_READ_BATCH_SIZE = 200
_SURROGATE_ID_KEYS = ("id", "crawl_id")
"""These ids have no meaning in another index, so they are not exported."""
_EXPORTED_PENDING_STATE = "waiting"
"""The name in an export of the frontier state "pending"."""
_MAX_CASE_ID_KEY = "max_case_id"
"""The key of a chunk with the highest case id that was ever assigned. It follows the chunks of the cases."""

type ExportedRows = Sequence[Mapping[str, Any]]


class _ExportedTable(NamedTuple):
    """A table and the names of its columns in an export."""

    table: Table
    export_keys: Mapping[str, str]
    """The key in an export of each column whose name differs from it."""

    def get_export_key(self, column_name: str) -> str:
        return self.export_keys.get(column_name, column_name)


# Keyed by the name in an export. The fetch options come first, because they record who requested each URL.
_EXPORTED_TABLES = {
    "fetch_options": _ExportedTable(schema.fetch_options, {}),
    "watches": _ExportedTable(schema.watches, {"crawl_options": "crawl", "added_at": "added", "synced_at": "synced"}),
    "failures": _ExportedTable(
        schema.failures, {"attempt_count": "attempts", "last_attempt_at": "tried", "first_failed_at": "since"}
    ),
    "stamps": _ExportedTable(schema.change_tokens, {"change_token": "stamp", "read_at": "read"}),
    "unreported": _ExportedTable(schema.report_queue, {}),
    "reported": _ExportedTable(schema.reported_pairs, {}),
    "reported_stories": _ExportedTable(schema.reported_clusters, {"cluster_key": "story"}),
    "frontier": _ExportedTable(
        schema.frontier, {"last_attempt_at": "tried", "url_pattern_hash": "shape", "is_low_novelty": "barren"}
    ),
    "standings": _ExportedTable(schema.site_roles, {"role": "standing"}),
    "snapshots": _ExportedTable(
        schema.snapshots,
        {
            "first_seen_at": "seen",
            "read_at": "read",
            "is_fetched": "fetched",
            "attribution": "credits",
            "compressed_text": "packed",
            "compressed_body": "capture",
            "is_private": "private",
        },
    ),
    "cases": _ExportedTable(
        schema.cases,
        {
            "id": "number",
            "original_url": "original",
            "copy_url": "copy",
            "original_coverage": "taken",
            "copy_coverage": "share",
            "predates_original": "predates",
            "original_snapshot_key": "original_snapshot",
            "copy_snapshot_key": "copy_snapshot",
            "copy_digest_prefix": "copy_rank",
            "copy_attribution": "copy_credits",
            "taken_down_at": "taken_down",
            "unreported_event_count": "untold",
        },
    ),
    "unexamined": _ExportedTable(schema.case_queue, {}),
}
_CRAWLS_TABLE = _ExportedTable(crawls, {"key": "crawl", "fetch_count": "spent"})
"""Crawls have no chunks of their own. Each exported frontier row includes these two columns of its crawl."""


def iter_state_chunks(connection: Connection) -> Iterator[dict[str, Any]]:
    """Yield JSON-compatible chunks of the form {table name: rows}, and then one that reserves deleted case ids."""
    for export_name, exported_table in _EXPORTED_TABLES.items():
        rows: list[dict[str, Any]] = []
        chunk_size = 0
        for row in iter_paginated_rows(connection, _build_export_query(exported_table.table), _READ_BATCH_SIZE):
            exported_row = _serialize_row(exported_table, row)
            rows.append(exported_row)
            chunk_size += len(str(exported_row))
            if chunk_size >= EXPORT_CHUNK_BYTES:
                yield {export_name: rows}
                rows = []
                chunk_size = 0
        if rows:
            yield {export_name: rows}
    if cases.get_last_deleted_case_id(connection):
        yield {_MAX_CASE_ID_KEY: cases.get_max_case_id(connection)}


def has_user_data(connection: Connection) -> bool:
    """Return whether the index has a page, a watch or a site role, or has ever had a case."""
    tables = pages, schema.watches, schema.site_roles
    has_rows = any(connection.scalar(select(table.c.key).limit(1)) is not None for table in tables)
    return has_rows or cases.get_max_case_id(connection) > 0


def restore_state_chunk(connection: Connection, chunk: Mapping[str, Any], *, is_merge: bool) -> None:
    """Insert the rows of `chunk` that the index lacks. Unknown tables are ignored.

    `is_merge` means that the index had data of its own, so the ids of its deleted cases must not be reused.

    Raises:
        KeyError, TypeError, ValueError: `chunk` is not in the format of `iter_state_chunks`.
    """
    for export_name in _EXPORTED_TABLES.keys() & chunk.keys():
        exported_table = _EXPORTED_TABLES[export_name]
        rows = chunk[export_name]
        if exported_table.table is frontier:
            rows = _restore_crawls(connection, rows)
        elif exported_table.table is schema.cases:
            rows = _assign_case_ids(connection, rows, is_merge=is_merge)
        _insert_missing_rows(connection, exported_table, rows)
    if _MAX_CASE_ID_KEY in chunk:
        cases.reserve_case_ids(connection, int(chunk[_MAX_CASE_ID_KEY]))


def _build_export_query(table: Table) -> AnySelect:
    if table is frontier:
        query = select(frontier, crawls.c.key.label("crawl"), crawls.c.fetch_count.label("spent"))
        return query.join(crawls, crawls.c.id == frontier.c.crawl_id)
    if table is fetch_options:
        # The options of a stored page are exported in that page's record.
        return select(table).where(~exists().where(pages.c.key == table.c.key))
    return select(table)


def _serialize_row(exported_table: _ExportedTable, row: AnyRow) -> dict[str, Any]:
    """Return `row` under its export keys, without surrogate ids and with bytes in hexadecimal."""
    exported_row = {}
    for column_name, value in row._asdict().items():
        # A column name is an instance of a subclass of `str`, which orjson rejects as a key.
        export_key = str(exported_table.get_export_key(column_name))
        if export_key not in _SURROGATE_ID_KEYS:
            exported_row[export_key] = value.hex() if isinstance(value, bytes) else value
    if exported_table.table is frontier and row.state == "pending":
        exported_row["state"] = _EXPORTED_PENDING_STATE
    return exported_row


def _restore_crawls(connection: Connection, frontier_rows: ExportedRows) -> ExportedRows:
    """Insert the missing crawls of `frontier_rows`, and return the rows with this index's crawl ids and states."""
    crawl_rows = {row["crawl"]: {"crawl": row["crawl"], "spent": row["spent"]} for row in frontier_rows}
    _insert_missing_rows(connection, _CRAWLS_TABLE, list(crawl_rows.values()))
    crawl_ids = {key.hex(): crawl_id for crawl_id, key in connection.execute(select(crawls.c.id, crawls.c.key))}
    restored_rows = []
    for row in frontier_rows:
        restored_row = {**row, "crawl_id": crawl_ids[row["crawl"]]}
        if row.get("state") == _EXPORTED_PENDING_STATE:
            restored_row["state"] = "pending"
        restored_rows.append(restored_row)
    return restored_rows


def _assign_case_ids(connection: Connection, case_rows: ExportedRows, *, is_merge: bool) -> ExportedRows:
    """Return those of `case_rows` that the index lacks. A case whose id ("number") was ever in use gets a new one."""
    ids_by_url_pair = {(case.original_url, case.copy_url): case.id for case in cases.list_cases(connection)}
    used_ids = set(ids_by_url_pair.values())
    last_deleted_id = cases.get_last_deleted_case_id(connection) if is_merge else 0
    exported_ids = [row["number"] for row in case_rows]
    unused_ids = count(max([cases.get_max_case_id(connection), *exported_ids]) + 1)
    return [
        {**row, "number": next(unused_ids)} if row["number"] in used_ids or row["number"] <= last_deleted_id else row
        for row in case_rows
        if (row["original"], row["copy"]) not in ids_by_url_pair
    ]


def _insert_missing_rows(connection: Connection, exported_table: _ExportedTable, rows: ExportedRows) -> None:
    """Insert the exported `rows`, and skip those that conflict with a stored row."""
    from sqlalchemy.dialects import postgresql, sqlite

    if values := [_deserialize_row(exported_table, row) for row in rows]:
        dialect_module = sqlite if is_sqlite(connection) else postgresql
        connection.execute(dialect_module.insert(exported_table.table).on_conflict_do_nothing(), values)


def _deserialize_row(exported_table: _ExportedTable, row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of `row` by column name, converted to the columns' types. An older export lacks some keys."""
    values = {}
    for column in exported_table.table.c:
        export_key = exported_table.get_export_key(column.name)
        if export_key == "id" or export_key not in row:
            continue
        value = row[export_key]
        convert: Callable[[Any], Any] = (
            bytes.fromhex if isinstance(column.type, LargeBinary) else column.type.python_type
        )
        values[column.name] = convert(value) if value else value
    return values
