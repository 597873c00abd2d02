"""PostgreSQL's advisory locks belong to one index, and not to its whole database."""

import pytest

from simindex import StoreError
from simindex.storage import Store
from simindex.storage.locks import acquire_command_lock

LOCK_TIMEOUT_SECONDS = 0.05


@pytest.fixture
def open_store(postgres_server, postgres_location, request):
    """A function that opens or creates the index on a search path, in a database with the schemas a and b."""
    postgres_server.execute_statement("CREATE SCHEMA a; CREATE SCHEMA b", postgres_location)

    def open_on_search_path(search_path):
        store = Store(f"{postgres_location}?options=-csearch_path={search_path}")
        request.addfinalizer(store.close)
        store.open(create=True)
        return store

    return open_on_search_path


def test_command_lock_does_not_block_other_schema(open_store):
    first_store, second_store = open_store("a"), open_store("b")

    with (
        acquire_command_lock(first_store, "sync"),
        acquire_command_lock(second_store, "sync"),
        first_store.begin_read() as transaction,
    ):
        query = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
        assert transaction.exec_driver_sql(query).scalar() == 2


def test_write_lock_does_not_block_other_schema(open_store):
    first_store, second_store = open_store("a"), open_store("b")

    with first_store.begin_write(), second_store.begin_write(timeout=LOCK_TIMEOUT_SECONDS) as transaction:
        assert transaction.exec_driver_sql("SELECT current_schema()").scalar() == "b"


@pytest.mark.parametrize("search_path", ["a", "b,a"])
def test_locks_block_same_index_on_any_search_path(open_store, search_path):
    first_store, second_store = open_store("a"), open_store(search_path)

    with acquire_command_lock(first_store, "sync"), pytest.raises(StoreError, match="another sync"):
        acquire_command_lock(second_store, "sync").__enter__()
    with first_store.begin_write(), pytest.raises(StoreError, match="lock timeout"):
        second_store.begin_write(timeout=LOCK_TIMEOUT_SECONDS).__enter__()
