"""MinHash buckets: their stability, and their agreement with the datasketch library."""

import os
import subprocess
import sys
from contextlib import closing
from itertools import batched

import numpy as np
import pytest
from datasketch import MinHash, MinHashLSH

from simindex.storage import Store, lsh_index, pages
from simindex.text.minhash import (
    BUCKET_BITS,
    FINGERPRINT_ALGORITHM,
    INDEX_WINDOW_SIZE,
    MINHASH_SCHEME,
    MINHASH_SEED,
    PERMUTATION_COUNT,
    QUERY_WINDOW_SIZE,
    MinHashSketch,
    compute_window_starts,
)
from simindex.text.shingles import tokenize_text
from tests.support.samples import generate_chinese_text, generate_text, make_record, replace_random_words

PINNED_TEXT = "For sixty years the night ferry has carried bakers. 河边那座空了二十年的粮仓改成了图书馆。"
PINNED_FIRST_BUCKETS = [16775360479, 56015085118, 71861773734, 96548190852]
PINNED_ALGORITHM = (
    "fold=disguises/2+nfkc+casefold+variants/2+t2s;words=jieba/2;shingle=3w/poly64;"
    "minhash=affine64/1/8x39;passage=128/3;text=whole"
)


def build_sketch(text):
    return MinHashSketch(tokenize_text(text).shingle_hashes)


def iter_reference_minhashes(text, window_size):
    """Yield a datasketch MinHash for each window of about `window_size` shingles in `text`."""
    shingle_hashes = tokenize_text(text).shingle_hashes
    window_starts = compute_window_starts(len(shingle_hashes), window_size)
    for window in np.split(shingle_hashes, window_starts[1:]):
        minhash = MinHash(num_perm=PERMUTATION_COUNT, seed=MINHASH_SEED, scheme=MINHASH_SCHEME, hashfunc=int)
        minhash.update_batch(window)
        yield minhash


def build_reference_lsh(records):
    """Return a datasketch MinHashLSH of `records`, with one row per band and (url, window index) keys."""
    lsh = MinHashLSH(num_perm=PERMUTATION_COUNT, params=(PERMUTATION_COUNT, 1))
    for record in records:
        for window_index, minhash in enumerate(iter_reference_minhashes(record["text"], INDEX_WINDOW_SIZE)):
            lsh.insert((record["url"], window_index), minhash)
    return lsh


def find_candidate_urls(transaction, text):
    """Return the URLs of the stored pages that are in any query bucket of `text`."""
    postings_by_bucket = lsh_index.lookup_buckets(transaction, build_sketch(text).compute_query_buckets().tolist())
    text_ids = {
        lsh_index.get_posting_text_id(posting) for postings in postings_by_bucket.values() for posting in postings
    }
    pages_by_text_id = pages.get_pages_by_text_id(transaction, text_ids)
    return {page.url for text_pages in pages_by_text_id.values() for page in text_pages}


def test_fingerprint_algorithm_and_buckets_are_pinned():
    assert FINGERPRINT_ALGORITHM == PINNED_ALGORITHM
    assert build_sketch(PINNED_TEXT).compute_index_buckets()[:4].tolist() == PINNED_FIRST_BUCKETS


def test_index_buckets_are_independent_of_process_hash_seed():
    program = f"""
from simindex.text.minhash import MinHashSketch
from simindex.text.shingles import tokenize_text

sketch = MinHashSketch(tokenize_text({PINNED_TEXT!a}).shingle_hashes)
print(sketch.compute_index_buckets()[:4].tolist())
"""
    environment = os.environ | {"PYTHONHASHSEED": "7"}

    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)

    assert output.strip() == str(PINNED_FIRST_BUCKETS)


@pytest.mark.parametrize(
    "text",
    [generate_text(1, 10), generate_text(2, 900), generate_chinese_text(3, 700)],
    ids=["short", "long", "chinese"],
)
def test_index_buckets_match_datasketch_minhash(text):
    expected_buckets = {
        int(hash_value) % 2**BUCKET_BITS
        for minhash in iter_reference_minhashes(text, INDEX_WINDOW_SIZE)
        for hash_value in minhash.hashvalues
    }

    assert build_sketch(text).compute_index_buckets().tolist() == sorted(expected_buckets)


def test_lsh_candidates_match_datasketch_lsh(index, location, monkeypatch):
    # With this limit, some postings are flushed to the main table and others remain in the buffer table.
    monkeypatch.setattr(lsh_index, "BUCKET_BUFFER_ROW_COUNT", 1000)
    records = []
    for number in range(60):
        rewritten_text = replace_random_words(generate_text(number % 20), number, 0.5)
        unique_text = generate_text(number + 100, word_count=10 * number + 10)
        records.append(make_record(number, f"{rewritten_text} {unique_text}"))
    for batch in batched(records, 10, strict=True):
        index.add(list(batch))
    reference_lsh = build_reference_lsh(records)

    total_candidate_count = 0
    with closing(Store(location)) as store, store.begin_read() as transaction:
        for query_text in map(generate_text, range(25)):
            query_minhashes = iter_reference_minhashes(query_text, QUERY_WINDOW_SIZE)
            expected_urls = {url for minhash in query_minhashes for url, _ in reference_lsh.query(minhash)}
            assert find_candidate_urls(transaction, query_text) == expected_urls
            total_candidate_count += len(expected_urls)

    assert total_candidate_count > 30
