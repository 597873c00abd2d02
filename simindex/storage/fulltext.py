"""The database's native inverted index: FTS5 on SQLite, and GIN over tsvector on PostgreSQL.

A row is an id and a string of tokens separated by spaces. `keyword_index` defines what both mean.
"""

from collections.abc import Sequence
from itertools import chain

from sqlalchemy import Connection

from simindex.storage.dialects import get_dialect_class, is_sqlite
from simindex.storage.schema import fulltext
from simindex.storage.statements import fetch_rows

type FulltextRows = Sequence[tuple[int, str]]

_MERGE_STEP_PAGE_COUNT = 2000
"""The number of FTS5 pages that one merge step writes, about 8 MB."""

_SQLITE_MATCH_SQL = (
    "SELECT (SELECT group_concat(rowid) FROM fulltext WHERE fulltext MATCH value) FROM json_each(:tokens)"
)
_POSTGRES_MATCH_SQL = """
    SELECT (SELECT string_agg(id::text, ',') FROM fulltext WHERE tokens @@ token::tsquery)
    FROM unnest(%s::text[]) AS token
"""


def insert_rows(connection: Connection, rows: FulltextRows) -> None:
    id_column = "rowid" if is_sqlite(connection) else "id"
    values = list(chain.from_iterable(rows))
    get_dialect_class(connection).insert_rows(connection, fulltext, (id_column, "tokens"), values)


def delete_rows(connection: Connection, rows: FulltextRows) -> None:
    """Delete `rows`. A contentless FTS5 table can delete a row only if it is passed the row's tokens too."""
    if not rows:
        return
    if is_sqlite(connection):
        sql = "INSERT INTO fulltext (fulltext, rowid, tokens) VALUES ('delete', ?, ?)"
        connection.exec_driver_sql(sql, list(rows))
    else:
        row_ids = [row_id for row_id, _ in rows]
        connection.exec_driver_sql("DELETE FROM fulltext WHERE id = ANY(%s::bigint[])", (row_ids,))


def clear_index(connection: Connection) -> None:
    if is_sqlite(connection):
        connection.exec_driver_sql("INSERT INTO fulltext (fulltext) VALUES ('delete-all')")
    else:
        connection.exec_driver_sql("DELETE FROM fulltext")


def merge_segments(connection: Connection, *, start_full_merge: bool) -> bool:
    """Run one short step of merging FTS5 segments, each of which a search must read. Return False when none is left.

    `start_full_merge` starts to merge all segments into one. Otherwise the step continues a merge that is in progress,
    or merges a level that has four or more segments.
    """
    if not is_sqlite(connection):
        return False
    # FTS5 takes a negative page count as the request to merge across levels.
    page_count = -_MERGE_STEP_PAGE_COUNT if start_full_merge else _MERGE_STEP_PAGE_COUNT
    previous_change_count = _count_total_changes(connection)
    connection.exec_driver_sql("INSERT INTO fulltext (fulltext, rank) VALUES ('merge', ?)", (page_count,))
    # The command itself counts as one change, even if it merges nothing.
    return _count_total_changes(connection) - previous_change_count > 1


def match_tokens(connection: Connection, tokens: Sequence[str]) -> Sequence[str | None]:
    """Return the comma-separated ids of the rows that contain each of the hexadecimal `tokens`, or None for no row."""
    if not tokens:
        return []
    if is_sqlite(connection):
        tokens_json = '["' + '","'.join(tokens) + '"]'
        return [row_ids for (row_ids,) in fetch_rows(connection, _SQLITE_MATCH_SQL, tokens=tokens_json)]
    return connection.exec_driver_sql(_POSTGRES_MATCH_SQL, (list(tokens),)).scalars().all()


def _count_total_changes(connection: Connection) -> int:
    return int(connection.exec_driver_sql("SELECT total_changes()").scalar_one())
