"""Rename tables, columns, indexes, settings and one frontier state to standard terms.

Only rows of `settings` and `frontier` are rewritten.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

TABLE_RENAMES = {
    "repeats": "repeated_urls",
    "stamps": "change_tokens",
    "unreported": "report_queue",
    "reported": "reported_pairs",
    "reported_stories": "reported_clusters",
    "standings": "site_roles",
    "captures": "response_bodies",
    "unexamined": "case_queue",
    "frequencies": "document_frequencies",
    "fresh_buckets": "bucket_buffer",
}

COLUMN_RENAMES = {
    "texts": {"words": "term_count", "packed": "compressed_text"},
    "pages": {
        "rank": "digest_prefix",
        "seen": "first_seen_at",
        "captured": "captured_at",
        "stored": "stored_at",
        "checked": "checked_at",
        "gone": "gone_at",
        "fetched": "is_fetched",
        "extractor": "extractor_version",
        "stamp": "change_token",
        "private": "is_private",
        "credits": "attribution",
    },
    "versions": {
        "words": "term_count",
        "packed": "compressed_text",
        "seen": "first_seen_at",
        "stored": "stored_at",
        "replaced": "replaced_at",
    },
    "failures": {"attempts": "attempt_count", "tried": "last_attempt_at", "since": "first_failed_at"},
    "watches": {"crawl": "crawl_options", "added": "added_at", "synced": "synced_at"},
    "change_tokens": {"stamp": "change_token", "read": "read_at"},
    "runs": {"started": "started_at", "finished": "finished_at", "counts": "status_counts", "copies": "copy_count"},
    "reported_clusters": {"story": "cluster_key"},
    "site_roles": {"standing": "role"},
    "response_bodies": {"packed": "compressed_body"},
    "cases": {
        "number": "id",
        "original": "original_url",
        "copy": "copy_url",
        "taken": "original_coverage",
        "share": "copy_coverage",
        "predates": "predates_original",
        "original_snapshot": "original_snapshot_key",
        "copy_snapshot": "copy_snapshot_key",
        "copy_rank": "copy_digest_prefix",
        "copy_credits": "copy_attribution",
        "taken_down": "taken_down_at",
        "untold": "unreported_event_count",
    },
    "snapshots": {
        "seen": "first_seen_at",
        "read": "read_at",
        "fetched": "is_fetched",
        "credits": "attribution",
        "packed": "compressed_text",
        "capture": "compressed_body",
    },
    "crawls": {"spent": "fetch_count"},
    "frontier": {"tried": "last_attempt_at", "shape": "url_pattern_hash", "barren": "is_low_novelty"},
    "boilerplate": {"sample": "sample_digest"},
    "document_frequencies": {
        "texts": "text_count",
        "words": "term_count",
        "size": "distinct_term_count",
        "packed": "serialized_counts",
    },
}
"""Keyed by the new table names."""

INDEX_RENAMES = [
    ("repeats_page", "repeated_urls_page", "repeated_urls", ["page_key"]),
    ("standings_standing", "site_roles_role", "site_roles", ["role"]),
    ("frontier_shape", "frontier_url_pattern", "frontier", ["crawl_id", "url_pattern_hash", "state"]),
]
"""Old name, new name, table and columns. SQLite cannot rename an index, so each is recreated."""

SETTING_RENAMES = {
    "recipe": "fingerprint_version",
    "merged": "bucket_flush_position",
    "erased_case": "last_deleted_case_id",
    "reindexed": "reindex_checkpoint",
    "stale words": "keyword_index_stale",
}

FRONTIER_STATE_RENAMES = {"waiting": "pending"}


def upgrade() -> None:
    _rename_tables()
    _rename_columns()
    _rename_indexes()
    _rename_values("settings", "name", SETTING_RENAMES)
    _rename_values("frontier", "state", FRONTIER_STATE_RENAMES)


def _rename_tables() -> None:
    for old_name, new_name in TABLE_RENAMES.items():
        op.rename_table(old_name, new_name)
        # PostgreSQL keeps the old names of a renamed table's primary key and sequence.
        if op.get_bind().dialect.name == "postgresql":
            op.execute(f"ALTER INDEX {old_name}_pkey RENAME TO {new_name}_pkey")
            op.execute(f"ALTER SEQUENCE IF EXISTS {old_name}_id_seq RENAME TO {new_name}_id_seq")


def _rename_columns() -> None:
    for table_name, renames in COLUMN_RENAMES.items():
        for old_name, new_name in renames.items():
            op.alter_column(table_name, old_name, new_column_name=new_name)


def _rename_indexes() -> None:
    for old_name, new_name, table_name, column_names in INDEX_RENAMES:
        op.drop_index(old_name)
        op.create_index(new_name, table_name, column_names)


def _rename_values(table_name: str, column_name: str, renames: dict[str, str]) -> None:
    table = sa.table(table_name, sa.column(column_name))
    for old_value, new_value in renames.items():
        op.execute(table.update().where(table.c[column_name] == old_value).values({column_name: new_value}))
