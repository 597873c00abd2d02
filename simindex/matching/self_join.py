"""The core of an LSH self-join: pairing the members of each bucket, and counting the collisions of each pair.

The input is an array of postings sorted by bucket. Pairing all members of a bucket takes quadratic time, so each member
is paired only with a window of those before it (the sorted neighborhood method). Members have the same order in every
bucket, so duplicates fall within each other's window repeatedly, even in large buckets.

The caller chooses the windows, and the number of collisions that makes a pair a candidate.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simindex.matching.overlap import BoolMask
from simindex.text.minhash import IntArray


class BucketMembers(NamedTuple):
    """Parallel arrays that describe postings which have at least one predecessor in their bucket."""

    indexes: IntArray
    """The index of each in the sorted postings."""
    positions: IntArray
    """The number of its predecessors in its bucket, so `indexes - positions` are the buckets' first postings."""
    bucket_sizes: IntArray
    """The number of postings in its bucket."""

    def select_subset(self, mask: BoolMask) -> BucketMembers:
        selected_indexes = np.flatnonzero(mask)
        return BucketMembers(*(column.take(selected_indexes) for column in self))


class CollisionCounts[Key: np.integer](NamedTuple):
    """The number of buckets that each pair shares."""

    pair_keys: NDArray[Key]
    """The distinct pairs, sorted."""
    totals: IntArray
    """The number of collisions of each of `pair_keys`."""
    pair_indexes: IntArray
    """For each collision, the index of its pair in `pair_keys`."""

    def count_subset(self, mask: BoolMask) -> IntArray:
        """Return, for each of `pair_keys`, the number of its collisions that `mask` selects."""
        return np.bincount(self.pair_indexes[mask], minlength=len(self.pair_keys))


def find_bucket_members(sorted_buckets: NDArray[np.integer]) -> BucketMembers:
    """Return all postings but the first of each bucket, given the bucket of each posting in `sorted_buckets`."""
    indexes = np.flatnonzero(sorted_buckets[1:] == sorted_buckets[:-1]) + 1
    # The first posting of each bucket is missing, so each run of consecutive indexes is one bucket.
    run_starts = np.flatnonzero(np.diff(indexes, prepend=-1) > 1)
    run_lengths = np.diff(run_starts, append=len(indexes))
    positions = indexes - np.repeat(indexes[run_starts] - 1, run_lengths)
    return BucketMembers(indexes, positions, np.repeat(run_lengths + 1, run_lengths))


def iter_window_pairs(members: BucketMembers, window_size: int) -> Iterator[tuple[BucketMembers, IntArray]]:
    """Pair each of `members` with up to `window_size` postings that directly precede it in its bucket.

    For each distance from 1 to `window_size`, yield the members that have a predecessor at that distance, and the
    indexes of those predecessors.
    """
    for distance in range(1, window_size + 1):
        if distance > 1:
            members = members.select_subset(members.positions >= distance)
        if not len(members.indexes):
            return
        yield members, members.indexes - distance


def count_collisions[Key: np.integer](pair_keys: NDArray[Key]) -> CollisionCounts[Key]:
    """Count collisions by pair. `pair_keys` has, for each collision, an integer that identifies its pair."""
    distinct_keys, pair_indexes, totals = np.unique(pair_keys, return_inverse=True, return_counts=True)
    return CollisionCounts(distinct_keys, totals, pair_indexes)
