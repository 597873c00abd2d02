"""Helpers shared by the indexing tests."""

import sqlalchemy


def get_statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def get_codes(outcomes):
    return [outcome.code for outcome in outcomes]


def get_page_name(url):
    """Return the last path segment of `url`, which is the `name` that was passed to `make_record`."""
    return url.rpartition("/")[2]


def get_hit_names(answer):
    return [get_page_name(hit.url) for hit in answer.hits]


def query_text(index, text, **options):
    """Return the answer of `index` to a query for `text`."""
    return next(index.query({"text": text}, **options))


def execute_statements(index, *statements):
    """Execute SQL `statements` in one transaction, bypassing the public API of `index`."""
    with index._store.begin_write() as transaction:
        for statement in statements:
            transaction.execute(sqlalchemy.text(statement))
