"""The functions that run on a cluster's workers. Each applies a local step to one part of the input."""

from array import array
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from simindex.distributed.client import TaskChannel
from simindex.indexing.update_policy import UpdatePolicy
from simindex.models.options import ReadOptions
from simindex.models.sources import ReadResult, SourceItem
from simindex.models.status import Tally
from simindex.parallel.prefetch import PrefetchQueue
from simindex.search.cache import MatchCache
from simindex.search.executor import BatchTask, run_in_read_transaction
from simindex.sources.reader import read_sources
from simindex.storage import Store
from simindex.storage.spill_map import hash_key_to_int

REPORT_INTERVAL_SECONDS = 0.1
"""How long outcomes are buffered, so that those of one write batch are sent in one message."""

_OUTCOME_COST = 100
_MAX_MESSAGE_COST = 10_000 * _OUTCOME_COST


@dataclass(frozen=True, slots=True, kw_only=True)
class Shard:
    """The subset of its input pages that a task adds. All pages with one key are in one shard, in input order."""

    index: int = 0
    shard_count: int = 1
    conflicting_keys: frozenset[int] = frozenset()
    """The hashes of the keys that must not be added until an earlier partition has finished."""
    is_deferred: bool = False
    """True if the shard has only `conflicting_keys`, and False if it has only the other keys."""

    def contains_page(self, page: ReadResult) -> bool:
        """Return whether `page` is in this shard. A Tally has no key, and is in the first non-deferred shard."""
        if isinstance(page, Tally):
            return self.index == 0 and not self.is_deferred
        key_hash = hash_key_to_int(page.url)
        if key_hash % self.shard_count != self.index:
            return False
        is_conflicting = key_hash in self.conflicting_keys
        return is_conflicting == self.is_deferred


def list_key_hashes(items: Sequence[SourceItem], options: ReadOptions) -> array[int]:
    """Return the key hash of each page in `items`. This is much cheaper than adding the pages."""
    pages = read_sources(items, replace(options, render=False))
    return array("q", (hash_key_to_int(page.url) for page in pages if not isinstance(page, Tally)))


def add_shard(
    store_location: str, items: Sequence[SourceItem], shard: Shard, options: ReadOptions, policy: UpdatePolicy
) -> None:
    """Read `items` and store the pages that are in `shard`, until they end or the client disconnects.

    Each message to the client is a pair: the number of outcomes sent before it, and a list of the next outcomes.
    """
    from simindex.indexing.ingest import add_pages

    channel = TaskChannel()
    sent_count = 0
    with closing(Store(store_location)) as store:
        pages = (page for page in read_sources(items, options) if shard.contains_page(page))
        outcomes = add_pages(store, pages, policy, jobs=1, is_shard=True)
        with closing(PrefetchQueue(outcomes, lambda _: _OUTCOME_COST)) as outcome_queue:
            while not outcome_queue.is_exhausted and not channel.is_disconnected:
                outcome_queue.wait_until_idle(REPORT_INTERVAL_SECONDS)
                batch, _ = outcome_queue.get_batch(_MAX_MESSAGE_COST, 0)
                if batch:
                    channel.send_message((sent_count, batch))
                    sent_count += len(batch)
            outcome_queue.raise_producer_error()


def reindex_range(store_location: str, after_id: int, last_id: int, checksums_by_id: Mapping[int, int]) -> int:
    """Reindex the texts with `after_id` < id <= `last_id`, and return their count.

    `checksums_by_id` has the checksum of the stored buckets of each text in that range.
    """
    from simindex.indexing.reindex import check_text, iter_texts_in_range, repair_texts

    with closing(Store(store_location)) as store:
        checked_texts = [check_text(row) for row in iter_texts_in_range(store, after_id, last_id)]
        return repair_texts(store, checked_texts, checksums_by_id)


def run_read_task[T, R](store_location: str, task: BatchTask[T, R], batch: list[T]) -> list[R]:
    """Open the index at `store_location`, and apply `task` to `batch` in a read transaction."""
    with closing(Store(store_location)) as store:
        return run_in_read_transaction(task, store, MatchCache(), batch)
