"""Scheduling of the tasks of one `add` on a cluster.

Local sources are split into partitions, in input order. A worker first lists the page keys of each partition. A key
that also occurs in an earlier, unfinished partition is deferred until that partition finishes, so the same page is
stored as in a local run. All other keys are added concurrently.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from simindex.distributed.client import EVENT_POLL_INTERVAL_SECONDS, ClusterClient, TaskMessage, TaskResult
from simindex.distributed.partitioning import estimate_item_bytes, partition_by_host
from simindex.distributed.tasks import Shard, add_shard, list_key_hashes
from simindex.indexing.update_policy import UpdatePolicy
from simindex.models.options import ReadOptions
from simindex.models.sources import DiscoveredUrl, SeedUrl, SourceItem, UrlSource
from simindex.models.status import Outcome, Tally
from simindex.parallel.prefetch import PrefetchQueue
from simindex.storage.spill_map import IntegerSpillMap

MAX_PARTITION_COST = 2_000_000
"""The total item cost at which a partition is full: 1,000 small files, or 16 MB."""
MIN_SHARD_BYTES = 250_000
"""The minimum input size for each shard of a partition that has several."""

_BASE_ITEM_COST = 2000
_BYTES_PER_COST_UNIT = 8
_SHARD_COUNT_ROUNDING_BIAS = 0.3
"""Added before a partition's proportion of the workers is rounded, so that a fraction above 0.2 rounds up."""


@dataclass(slots=True, eq=False)
class _Partition:
    """A run of consecutive local source items, and the state of its tasks."""

    index: int
    items: Sequence[SourceItem]
    size_bytes: int
    key_hashes: Sequence[int] | None = None
    """None until a worker has listed them, and empty once the partition has started."""
    conflicting_keys: frozenset[int] = frozenset()
    """The key hashes that also occur in an earlier partition that was unfinished when this one started."""
    blocking_indexes: set[int] = field(default_factory=set)
    """The indexes of the partitions that must finish before `conflicting_keys` are added."""
    running_task_count: int = 0


class _OutcomeReplayFilter:
    """A filter for the outcomes that a task sends a second time after Dask restarts it.

    If `is_ordered`, every attempt sends the same sequence, and repeats are recognized by offset. Otherwise they are
    recognized by URL.
    """

    def __init__(self, *, is_ordered: bool) -> None:
        self._is_ordered = is_ordered
        self._yielded_count = 0
        self._yielded_url_counts: Counter[str] = Counter()
        self._attempt_url_counts: Counter[str] = Counter()

    def filter_new_outcomes(self, offset: int, outcomes: list[Outcome | Tally]) -> Iterator[Outcome | Tally]:
        """Yield the `outcomes` not yielded before. `offset` is the number that the current attempt sent earlier."""
        if self._is_ordered:
            repeated_count = max(0, self._yielded_count - offset)
            yield from outcomes[repeated_count:]
            self._yielded_count = max(self._yielded_count, offset + len(outcomes))
            return
        if offset == 0:
            self._attempt_url_counts.clear()
        for outcome in outcomes:
            self._attempt_url_counts[outcome.url] += 1
            if self._attempt_url_counts[outcome.url] > self._yielded_url_counts[outcome.url]:
                self._yielded_url_counts[outcome.url] += 1
                yield outcome


class _AddTask(NamedTuple):
    """The client's state for a running `add_shard` task."""

    partition: _Partition | None
    """None if the task fetches URLs."""
    replay_filter: _OutcomeReplayFilter


class AddCoordinator:
    """The partitions and tasks of one `add`.

    Args:
        cluster: The client that runs the tasks.
        last_partition_by_key: An empty map, in which the index of the last partition with each key hash is recorded.
        store_location: The URL of the database that the workers write to.
        options: How the workers read the sources.
        policy: When the workers replace a stored page.
    """

    def __init__(
        self,
        cluster: ClusterClient,
        last_partition_by_key: IntegerSpillMap,
        store_location: str,
        options: ReadOptions,
        policy: UpdatePolicy,
    ) -> None:
        self._cluster = cluster
        self._last_partition_by_key = last_partition_by_key
        self._store_location = store_location
        self._options = options
        self._policy = policy
        self._partition_count = 0
        self._unfinished_partitions: dict[int, _Partition] = {}
        self._unstarted_partitions: deque[_Partition] = deque()
        self._pending_urls: list[UrlSource] = []
        self._key_listing_tasks: dict[str, _Partition] = {}
        self._add_tasks: dict[str, _AddTask] = {}

    def add_items(self, items: PrefetchQueue[SourceItem]) -> Iterator[Outcome | Tally]:
        """Distribute `items` among the workers, and yield each outcome once, until all tasks have finished."""
        while not items.is_exhausted or self._pending_urls or self._unfinished_partitions or self._add_tasks:
            is_awaiting_items = self._consume_items(items)
            self._start_ready_partitions()
            event = self._cluster.poll_event(0 if is_awaiting_items else EVENT_POLL_INTERVAL_SECONDS)
            while event:
                if isinstance(event, TaskMessage):
                    offset, outcomes = event.payload
                    yield from self._add_tasks[event.task_key].replay_filter.filter_new_outcomes(offset, outcomes)
                else:
                    self._handle_task_result(event)
                    self._start_ready_partitions()
                event = self._cluster.poll_event(0)
        items.raise_producer_error()

    def _consume_items(self, items: PrefetchQueue[SourceItem]) -> bool:
        """Create partitions from the prefetched `items`, up to the cluster's limit of pending partitions.

        Return whether `items` is still being filled, and there was capacity for more.
        """
        while len(self._unfinished_partitions) < self._cluster.max_pending_count:
            is_producer_idle = items.wait_until_idle(EVENT_POLL_INTERVAL_SECONDS)
            batch, _ = items.get_batch(MAX_PARTITION_COST, 0)
            self._pending_urls += [item for item in batch if isinstance(item, SeedUrl | DiscoveredUrl)]
            if local_items := [item for item in batch if not isinstance(item, SeedUrl | DiscoveredUrl)]:
                self._create_partition(local_items, is_last=items.is_exhausted)
            if items.is_exhausted:
                # URL tasks start only now, because until now the client may be fetching sitemaps from the same hosts.
                for urls in partition_by_host(self._pending_urls, self._cluster.worker_count):
                    self._submit_add_task(None, urls, Shard())
                self._pending_urls = []
                break
            if not is_producer_idle:
                return True
        return False

    def _create_partition(self, items: Sequence[SourceItem], *, is_last: bool) -> None:
        """Register a partition of `items`, and submit the task that lists its keys."""
        partition = _Partition(self._partition_count, items, size_bytes=sum(map(estimate_item_bytes, items)))
        self._partition_count += 1
        self._unfinished_partitions[partition.index] = partition
        self._unstarted_partitions.append(partition)
        if is_last and partition.index == 0:
            # The only partition cannot conflict with another, so its keys are not needed.
            partition.key_hashes = ()
        else:
            task_key = self._cluster.submit_task(list_key_hashes, items, self._options)
            self._key_listing_tasks[task_key] = partition

    def _start_ready_partitions(self) -> None:
        """Start the partitions whose keys are listed, in order, and the deferred shards that are no longer blocked."""
        while self._unstarted_partitions and self._unstarted_partitions[0].key_hashes is not None:
            partition = self._unstarted_partitions.popleft()
            self._claim_keys(partition)
            self._submit_shards(partition, is_deferred=False)
        for partition in self._unfinished_partitions.values():
            if partition.blocking_indexes and partition.blocking_indexes.isdisjoint(self._unfinished_partitions):
                partition.blocking_indexes.clear()
                self._submit_shards(partition, is_deferred=True)

    def _claim_keys(self, partition: _Partition) -> None:
        """Record `partition` as the last that has its keys, and find its conflicts with unfinished partitions."""
        key_hashes = partition.key_hashes or ()
        previous_indexes = self._last_partition_by_key.get_values(key_hashes)
        self._last_partition_by_key.set_values(dict.fromkeys(key_hashes, partition.index))
        conflicts = {key: index for key, index in previous_indexes.items() if index in self._unfinished_partitions}
        partition.key_hashes = ()
        partition.conflicting_keys = frozenset(conflicts)
        partition.blocking_indexes = set(conflicts.values())

    def _submit_shards(self, partition: _Partition, *, is_deferred: bool) -> None:
        """Submit a task for each shard of `partition`. Each task reads the whole partition, and adds only its shard."""
        shard_count = self._compute_shard_count(partition)
        for index in range(shard_count):
            shard = Shard(
                index=index,
                shard_count=shard_count,
                conflicting_keys=partition.conflicting_keys,
                is_deferred=is_deferred,
            )
            self._submit_add_task(partition, partition.items, shard)
        partition.running_task_count += shard_count

    def _compute_shard_count(self, partition: _Partition) -> int:
        """Return the number of workers for `partition`, in proportion to its size among the unfinished partitions."""
        total_bytes = sum(unfinished.size_bytes for unfinished in self._unfinished_partitions.values())
        proportional_count = self._cluster.worker_count * partition.size_bytes / max(1, total_bytes)
        max_shard_count = partition.size_bytes // MIN_SHARD_BYTES
        return max(1, min(max_shard_count, round(proportional_count + _SHARD_COUNT_ROUNDING_BIAS)))

    def _submit_add_task(self, partition: _Partition | None, items: Sequence[SourceItem], shard: Shard) -> None:
        """Submit a task that adds `shard` of `items`. `partition` is None for URLs, whose outcomes are unordered."""
        task_key = self._cluster.submit_task(add_shard, self._store_location, items, shard, self._options, self._policy)
        self._add_tasks[task_key] = _AddTask(partition, _OutcomeReplayFilter(is_ordered=partition is not None))

    def _handle_task_result(self, result: TaskResult) -> None:
        """Store the keys that a task listed, or finish a partition when its last task has ended."""
        if result.task_key in self._key_listing_tasks:
            self._key_listing_tasks.pop(result.task_key).key_hashes = result.value
        elif partition := self._add_tasks.pop(result.task_key).partition:
            partition.running_task_count -= 1
            if not partition.running_task_count and not partition.blocking_indexes:
                del self._unfinished_partitions[partition.index]


def estimate_item_cost(item: SourceItem) -> int:
    """Return the cost that `item` adds to a partition, at most MAX_PARTITION_COST."""
    return min(MAX_PARTITION_COST, _BASE_ITEM_COST + estimate_item_bytes(item) // _BYTES_PER_COST_UNIT)
