"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "settings",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "texts",
        sa.Column("id", Id, primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("words", sa.Integer, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_index("texts_digest", "texts", ["digest"], unique=True)
    op.create_table(
        "pages",
        sa.Column("id", Id, primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("text_id", sa.BigInteger, nullable=False),
        sa.Column("rank", sa.BigInteger, nullable=False),
        sa.Column("site", sa.Text),
        sa.Column("published", sa.Text),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("captured", sa.BigInteger),
        sa.Column("stored", sa.BigInteger, nullable=False),
        sa.Column("checked", sa.BigInteger),
        sa.Column("gone", sa.BigInteger),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("fetched", sa.Boolean, nullable=False),
        sa.Column("extractor", sa.Integer, nullable=False),
        sa.Column("etag", sa.Text),
        sa.Column("last_modified", sa.Text),
        sa.Column("stamp", sa.Text),
        sa.Column("metadata", sa.Text),
        sa.Column("topic", sa.Text),
    )
    op.create_index("pages_key", "pages", ["key"], unique=True)
    op.create_index("pages_text", "pages", ["text_id"])
    op.create_index("pages_site", "pages", ["site", "rank", "text_id"])
    op.create_table(
        "aliases",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("page_key", sa.LargeBinary, nullable=False),
    )
    op.create_index("aliases_page", "aliases", ["page_key"])
    op.create_table(
        "failures",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("tried", sa.BigInteger, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
    )
    op.create_table(
        "watches",
        sa.Column("id", Id, primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("reading", sa.Text, nullable=False),
        sa.Column("crawl", sa.Text),
        sa.Column("added", sa.BigInteger, nullable=False),
        sa.Column("synced", sa.BigInteger),
    )
    op.create_index("watches_key", "watches", ["key"], unique=True)
    op.create_table(
        "readings",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("reading", sa.Text, nullable=False),
    )
    op.create_table(
        "marks",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("marked", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("id", Id, primary_key=True),
        sa.Column("started", sa.BigInteger, nullable=False),
        sa.Column("finished", sa.BigInteger),
        sa.Column("counts", sa.Text, nullable=False),
        sa.Column("copies", sa.Integer, nullable=False),
    )
    op.create_table(
        "news",
        sa.Column("id", Id, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
    )
    op.create_table(
        "reported",
        sa.Column("key", sa.LargeBinary, primary_key=True),
    )
    op.create_table(
        "crawls",
        sa.Column("id", Id, primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("spent", sa.Integer),
    )
    op.create_index("crawls_key", "crawls", ["key"], unique=True)
    op.create_table(
        "frontier",
        sa.Column("id", Id, primary_key=True),
        sa.Column("crawl_id", sa.BigInteger, nullable=False),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("depth", sa.Integer, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("tried", sa.BigInteger),
        sa.Column("shape", sa.BigInteger, nullable=False),
        sa.Column("barren", sa.Boolean, nullable=False),
    )
    op.create_index("frontier_key", "frontier", ["crawl_id", "key"], unique=True)
    op.create_index("frontier_next", "frontier", ["crawl_id", "state", "cost", "id"])
    op.create_index("frontier_shape", "frontier", ["crawl_id", "shape", "state"])
    op.create_table(
        "chrome",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("sample", sa.LargeBinary, nullable=False),
        sa.Column("shingles", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "frequencies",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("texts", sa.BigInteger, nullable=False),
        sa.Column("words", sa.BigInteger, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        options = "content='', columnsize=0, detail=none, tokenize=ascii"
        op.execute(f"CREATE VIRTUAL TABLE fulltext USING fts5(tokens, {options})")
        # One segment for each batch, and merges of eight at a time.
        op.execute("INSERT INTO fulltext (fulltext, rank) VALUES ('hashsize', 33554432), ('automerge', 8)")
    else:
        op.execute("CREATE TABLE fulltext (id bigint PRIMARY KEY, tokens tsvector NOT NULL)")
        op.execute("CREATE INDEX fulltext_tokens ON fulltext USING gin (tokens) WITH (gin_pending_list_limit = 65536)")
    for name in ("buckets", "fresh_buckets"):
        op.create_table(
            name,
            sa.Column("key", sa.BigInteger, primary_key=True),
            sa.Column("text_id", sa.BigInteger, primary_key=True),
            sqlite_with_rowid=False,
        )
