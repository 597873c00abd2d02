"""Give each page whose key has share parameters, such as `from=timeline`, an alias without them. No key changes.

If several pages have the same alias, the first that was added gets it.
"""

import sqlalchemy as sa
from alembic import op

from simindex.storage.statements import hash_key
from simindex.urls import is_http_url, strip_share_parameters

revision = "0007"
down_revision = "0006"

_INSERT_ALIAS = sa.text(
    "INSERT INTO aliases (key, url, page_key) SELECT :key, :url, :page_key "
    "WHERE NOT EXISTS (SELECT 1 FROM pages WHERE key = :key) ON CONFLICT DO NOTHING"
)


def upgrade() -> None:
    connection = op.get_bind()
    rows = connection.execute(sa.text("SELECT url, key FROM pages WHERE url LIKE '%?%' ORDER BY id"))
    aliases = [
        {"key": hash_key(alias_url), "url": alias_url, "page_key": page_key}
        for url, page_key in rows
        if is_http_url(url) and (alias_url := strip_share_parameters(url)) != url
    ]
    if aliases:
        connection.execute(_INSERT_ALIAS, aliases)
