"""Locality-sensitive hashing (LSH) of a text.

The text's shingles are split into consecutive windows, and each window gets a MinHash. Each MinHash value is an LSH
band of its own, and its low bits are the hash of a bucket.
"""

import unicodedata
from collections.abc import Iterator
from copy import copy
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

MINHASH_SCHEME = "affine64"
MINHASH_SEED = 1
PERMUTATION_COUNT = 8
"""The number of values in a MinHash, and therefore of buckets for each window."""
BUCKET_BITS = 39
"""The number of low bits of a MinHash value that form its bucket hash. The high bits of a minimum are mostly zero."""
INDEX_WINDOW_SIZE = 128
"""The approximate number of shingles in a window of an indexed text."""
QUERY_WINDOW_SIZE = 32
"""The approximate number of shingles in a window of a query. It is smaller than INDEX_WINDOW_SIZE, so that the minimum
of an indexed window is almost certainly among the query's minima, however the windows of the two texts are aligned."""
MIN_WINDOW_COUNT = 3
"""A short text is split into at least this many windows. Otherwise a small edit could change all its buckets."""
SHINGLE_BATCH_SIZE = 1 << 17
"""The maximum number of shingles whose MinHash values are in memory together, at 64 bytes for each shingle."""

FINGERPRINT_ALGORITHM = (
    "fold=disguises/2+nfkc+casefold+variants/2+t2s;words=jieba/2;shingle=3w/poly64;"
    f"minhash={MINHASH_SCHEME}/{MINHASH_SEED}/{PERMUTATION_COUNT}x{BUCKET_BITS};"
    f"passage={INDEX_WINDOW_SIZE}/{MIN_WINDOW_COUNT};text=whole"
)
"""Stored in each index. Change it when, and only when, the same text yields different terms, shingles or buckets."""
FINGERPRINT_LIBRARIES = {"confusable-homoglyphs": 2, "datasketch": 2, "opencc": 3, "rjieba": 3, "turbohtml": 2}
"""The libraries that affect stored data, each with the number of version components that are significant. A library
with a dictionary has all three, because the dictionary may change in any release."""

_BUCKET_MASK = np.uint64((1 << BUCKET_BITS) - 1)

type IntArray = NDArray[np.intp]


class MinHashSketch:
    """The MinHash values of each shingle. The MinHash of a window is the elementwise minimum over its shingles."""

    def __init__(self, shingle_hashes: NDArray[np.uint64]) -> None:
        self._shingle_hashes = shingle_hashes
        is_single_batch = len(shingle_hashes) <= SHINGLE_BATCH_SIZE
        self._cached_values = _compute_minhash_values(shingle_hashes) if is_single_batch else None

    def compute_index_buckets(self) -> NDArray[np.int64]:
        """Return the sorted, distinct hashes of the buckets to insert the text into."""
        return self._compute_buckets(INDEX_WINDOW_SIZE)

    def compute_query_buckets(self) -> NDArray[np.int64]:
        """Return the sorted, distinct hashes of the buckets to look up for duplicates of the text."""
        return self._compute_buckets(QUERY_WINDOW_SIZE)

    def compute_batch_index_buckets(
        self, shingle_starts: IntArray, shingle_counts: IntArray
    ) -> tuple[IntArray, NDArray[np.int64]]:
        """Compute the index buckets of several texts whose shingles are concatenated in this sketch.

        Args:
            shingle_starts: The index of each text's first shingle.
            shingle_counts: The number of shingles in each text.

        Returns:
            The postings as two parallel arrays: text indices and bucket hashes. They are unsorted and may repeat.
        """
        window_counts = count_index_windows(shingle_counts)
        # The arrays below have one row for each window.
        text_indices = np.repeat(np.arange(len(shingle_counts)), window_counts)
        if not len(text_indices):
            return text_indices, np.empty(0, np.int64)
        window_numbers = np.arange(len(text_indices)) - np.repeat(window_counts.cumsum() - window_counts, window_counts)
        boundary_numbers = window_numbers[:, None] + [0, 1]
        window_bounds = (
            shingle_starts[text_indices, None]
            + shingle_counts[text_indices, None] * boundary_numbers // window_counts[text_indices, None]
        )
        # `reduceat` reduces between consecutive indices, so every second result is for the gap between two windows.
        # Its last range runs to the end of the array, so the last window needs no stop index.
        shingle_slice = slice(window_bounds[-1, 1])
        minima = np.minimum.reduceat(self._get_values(shingle_slice), window_bounds.ravel()[:-1], axis=1)[:, ::2]
        return np.tile(text_indices, PERMUTATION_COUNT), (minima & _BUCKET_MASK).ravel().view(np.int64)

    def iter_shingle_buckets(self) -> Iterator[tuple[int, NDArray[np.uint64]]]:
        """Yield the bucket hashes that each shingle would produce as the minimum of its window, in batches.

        Each item is the index of the batch's first shingle, and an array with one row for each shingle.
        """
        for start in range(0, len(self._shingle_hashes), SHINGLE_BATCH_SIZE):
            yield start, (self._get_values(slice(start, start + SHINGLE_BATCH_SIZE)) & _BUCKET_MASK).T

    def _get_values(self, shingle_slice: slice) -> NDArray[np.uint64]:
        """Return the MinHash values of the shingles in `shingle_slice`, computing them if they are not cached."""
        if self._cached_values is None:
            return _compute_minhash_values(self._shingle_hashes[shingle_slice])
        return self._cached_values[:, shingle_slice]

    def _compute_buckets(self, window_size: int) -> NDArray[np.int64]:
        shingle_count = len(self._shingle_hashes)
        window_boundaries = [*compute_window_starts(shingle_count, window_size), shingle_count]
        windows_per_batch = SHINGLE_BATCH_SIZE // window_size
        bucket_hashes: set[int] = set()
        for first_window in range(0, len(window_boundaries) - 1, windows_per_batch):
            *window_starts, batch_stop = window_boundaries[first_window : first_window + windows_per_batch + 1]
            batch_start = window_starts[0]
            values = self._get_values(slice(batch_start, batch_stop))
            minima = np.minimum.reduceat(values, [start - batch_start for start in window_starts], axis=1)
            bucket_hashes.update((minima & _BUCKET_MASK).ravel().tolist())
        return np.array(sorted(bucket_hashes), np.int64)


def compute_window_starts(shingle_count: int, window_size: int) -> list[int]:
    """Return the start indices that split `shingle_count` shingles into equal windows of about `window_size`."""
    window_count = _count_windows(shingle_count, window_size)
    return [shingle_count * window_number // window_count for window_number in range(window_count)]


def compute_bucket_density(shingle_count: int) -> float:
    """Return the number of index buckets per shingle for a text of `shingle_count` shingles."""
    return PERMUTATION_COUNT * _count_windows(shingle_count, INDEX_WINDOW_SIZE) / shingle_count


def count_index_windows(shingle_counts: IntArray) -> IntArray:
    """Return the number of index windows for each of `shingle_counts`. This is `_count_windows`, vectorized."""
    rounded_counts = (shingle_counts + INDEX_WINDOW_SIZE // 2) // INDEX_WINDOW_SIZE
    return np.minimum(shingle_counts, np.maximum(MIN_WINDOW_COUNT, rounded_counts))


@cache
def get_fingerprint_version() -> str:
    """Return a string that identifies everything that stored term frequencies and buckets depend on.

    The fingerprints of an index with a different version have to be recomputed.
    """
    from importlib.metadata import version

    # Normalization, case folding and character classes follow the Unicode version of the interpreter.
    fields = [FINGERPRINT_ALGORITHM, f"unicode={unicodedata.unidata_version}"]
    for library, component_count in FINGERPRINT_LIBRARIES.items():
        significant_version = ".".join(version(library).split(".")[:component_count])
        fields.append(f"{library}={significant_version}")
    return ";".join(fields)


def _count_windows(shingle_count: int, window_size: int) -> int:
    rounded_count = (shingle_count + window_size // 2) // window_size
    return min(shingle_count, max(MIN_WINDOW_COUNT, rounded_count))


def _compute_minhash_values(shingle_hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return the permuted `shingle_hashes`, with a row for each permutation and a column for each shingle."""
    # A single `update` broadcasts over all hashes, whereas `update_batch` makes a Python call for each shingle.
    # A test checks that both give the same values.
    minhash = copy(_get_minhash_prototype())
    minhash.update(shingle_hashes)
    values: NDArray[np.uint64] = minhash.hashvalues
    return values


@cache
def _get_minhash_prototype() -> Any:
    """Return an empty datasketch MinHash with an extra axis on its arrays, so that `update` broadcasts."""
    from datasketch.minhash import MinHash

    prototype = MinHash(num_perm=PERMUTATION_COUNT, seed=MINHASH_SEED, scheme=MINHASH_SCHEME, hashfunc=np.asarray)
    prototype.permutations = np.asarray(prototype.permutations)[..., None]
    prototype.hashvalues = prototype.hashvalues[:, None]
    return prototype
