"""Property tests of the vectorized LSH self-join against nested loops. The Hypothesis profile fixes the seed."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from simindex.matching.self_join import count_collisions, find_bucket_members, iter_window_pairs

TEXT_ID_LIMIT = 12


class Posting(NamedTuple):
    bucket: int
    text_id: int


def build_sorted_postings(text_ids_by_bucket):
    return sorted(Posting(bucket, text_id) for bucket, text_ids in text_ids_by_bucket.items() for text_id in text_ids)


# There are few text ids, so that pairs collide in several buckets.
TEXT_ID_SETS = st.sets(st.integers(0, TEXT_ID_LIMIT - 1), min_size=1)
POSTING_LISTS = st.dictionaries(st.integers(0, 2**40), TEXT_ID_SETS, max_size=10).map(build_sorted_postings)
WINDOW_SIZES = st.integers(0, TEXT_ID_LIMIT)


def get_bucket_array(postings):
    return np.array([posting.bucket for posting in postings], np.int64)


def count_reference_collisions(postings, window_size, max_bucket_size):
    """Count, for each pair of text ids, the buckets in which the two are at most `window_size` postings apart."""
    bucket_sizes = Counter(posting.bucket for posting in postings)
    collision_counts = Counter()
    for index, posting in enumerate(postings):
        for predecessor_index, predecessor in enumerate(postings[:index]):
            is_collision = predecessor.bucket == posting.bucket and index - predecessor_index <= window_size
            if is_collision and bucket_sizes[posting.bucket] <= max_bucket_size:
                collision_counts[predecessor.text_id, posting.text_id] += 1
    return collision_counts


def collect_collisions(postings, members, window_size):
    """Return parallel arrays with the pair key and the bucket size of each collision of `members`."""
    text_ids = np.array([posting.text_id for posting in postings], np.int64)
    pair_keys, bucket_sizes = [], []
    for paired_members, predecessor_indexes in iter_window_pairs(members, window_size):
        pair_keys.extend(text_ids[predecessor_indexes] * TEXT_ID_LIMIT + text_ids[paired_members.indexes])
        bucket_sizes.extend(paired_members.bucket_sizes)
    return np.array(pair_keys, np.int64), np.array(bucket_sizes, np.int64)


def decode_pair_counts(pair_keys, counts):
    """Return `counts` by pair of text ids."""
    pairs = [divmod(pair_key, TEXT_ID_LIMIT) for pair_key in pair_keys.tolist()]
    return Counter(dict(zip(pairs, counts.tolist(), strict=True)))


@given(postings=POSTING_LISTS)
@example(postings=[])
def test_find_bucket_members_matches_nested_loops(postings):
    expected_members = []
    for index, posting in enumerate(postings):
        position = sum(other.bucket == posting.bucket for other in postings[:index])
        bucket_size = sum(other.bucket == posting.bucket for other in postings)
        if position > 0:
            expected_members.append((index, position, bucket_size))

    members = find_bucket_members(get_bucket_array(postings))

    assert list(zip(members.indexes, members.positions, members.bucket_sizes, strict=True)) == expected_members


@given(postings=POSTING_LISTS, window_size=WINDOW_SIZES)
@example(postings=[], window_size=1)
def test_self_join_matches_nested_loops(postings, window_size):
    members = find_bucket_members(get_bucket_array(postings))
    pair_keys, _ = collect_collisions(postings, members, window_size)

    counts = count_collisions(pair_keys)

    expected_counts = count_reference_collisions(postings, window_size, max_bucket_size=TEXT_ID_LIMIT)
    assert decode_pair_counts(counts.pair_keys, counts.totals) == expected_counts
    assert counts.pair_keys.tolist() == sorted(set(pair_keys.tolist()))


@given(postings=POSTING_LISTS, window_size=WINDOW_SIZES, max_bucket_size=st.integers(2, TEXT_ID_LIMIT))
def test_select_subset_restricts_self_join_like_nested_loops(postings, window_size, max_bucket_size):
    members = find_bucket_members(get_bucket_array(postings))

    small_bucket_members = members.select_subset(members.bucket_sizes <= max_bucket_size)

    pair_keys, _ = collect_collisions(postings, small_bucket_members, window_size)
    counts = count_collisions(pair_keys)
    expected_counts = count_reference_collisions(postings, window_size, max_bucket_size)
    assert decode_pair_counts(counts.pair_keys, counts.totals) == expected_counts


@given(postings=POSTING_LISTS, window_size=WINDOW_SIZES, max_bucket_size=st.integers(2, TEXT_ID_LIMIT))
def test_count_subset_matches_nested_loops(postings, window_size, max_bucket_size):
    members = find_bucket_members(get_bucket_array(postings))
    pair_keys, bucket_sizes = collect_collisions(postings, members, window_size)
    counts = count_collisions(pair_keys)

    small_bucket_counts = counts.count_subset(bucket_sizes <= max_bucket_size)

    expected_counts = count_reference_collisions(postings, window_size, max_bucket_size)
    assert decode_pair_counts(counts.pair_keys, small_bucket_counts) == expected_counts
