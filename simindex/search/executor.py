"""Executors that run read-only tasks over batches of items, on local processes or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from simindex.parallel.batches import map_batches
from simindex.search.cache import MatchCache
from simindex.storage import Store, Transaction

type BatchTask[Item, Result] = Callable[[Transaction, MatchCache, list[Item]], list[Result]]
"""A picklable function that reads the index and returns the results for one batch of items."""


class BatchExecutor(Protocol):
    """Splits items into batches, and runs a task on each batch in a read transaction."""

    def map_items[Item, Result](
        self, task: BatchTask[Item, Result], items: Iterable[Item], estimate_cost: Callable[[Item], int], /
    ) -> Iterator[Result]:
        """Yield the results of `task` in the order of `items`. Costs are in the unit of `map_batches`."""


@dataclass(frozen=True, slots=True)
class LocalExecutor:
    """A `BatchExecutor` that uses up to `jobs` processes on this machine. None leaves the number to `map_batches`."""

    store: Store
    cache: MatchCache
    jobs: int | None = None

    def map_items[Item, Result](
        self, task: BatchTask[Item, Result], items: Iterable[Item], estimate_cost: Callable[[Item], int], /
    ) -> Iterator[Result]:
        run_batch = partial(run_in_read_transaction, task, self.store, self.cache)
        batch_results = map_batches(run_batch, items, estimate_cost=estimate_cost, jobs=self.jobs, store=self.store)
        with closing(batch_results):
            for results in batch_results:
                yield from results


def run_in_read_transaction[Item, Result](
    task: BatchTask[Item, Result], store: Store, cache: MatchCache, batch: list[Item]
) -> list[Result]:
    with store.begin_read() as transaction:
        return task(transaction, cache, batch)
