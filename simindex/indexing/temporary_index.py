"""A temporary index of some pages, in which they can be searched for like the pages of any other index."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

from simindex.dates import get_current_timestamp
from simindex.indexing.fingerprints import TextFingerprint, compute_text_fingerprints
from simindex.indexing.reindex import ensure_fingerprint_version
from simindex.indexing.text_writer import write_texts
from simindex.models.pages import AnyPage
from simindex.sources.parser import build_document
from simindex.storage import Store, Transaction, pages
from simindex.storage.pages import PageRow, compute_digest_prefix
from simindex.text.document import tokenize_documents

_WRITE_BATCH_SIZE = 500
"""The number of tokenized pages in memory at a time."""


@contextmanager
def open_temporary_index(pages_by_key: Mapping[str, AnyPage], max_bucket_size: int) -> Iterator[Store]:
    """Yield an index of `pages_by_key`, without sites. Only its owner can read it, and it is deleted on exit.

    Each LSH bucket lists only the first `max_bucket_size` texts that have it.
    """
    limiter = _BucketLimiter(max_bucket_size)
    with TemporaryDirectory(prefix="simindex-") as directory, closing(Store(Path(directory, "index.db"))) as store:
        ensure_fingerprint_version(store, create=True)
        with store.begin_write() as transaction:
            for items in batched(pages_by_key.items(), _WRITE_BATCH_SIZE, strict=False):
                _insert_pages(transaction, dict(items), limiter)
        yield store


class _BucketLimiter:
    """Removes from successive fingerprints the buckets that `max_size` earlier ones have."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._bucket_sizes: Counter[int] = Counter()

    def remove_full_buckets(self, fingerprint: TextFingerprint) -> TextFingerprint:
        bucket_hashes = fingerprint.bucket_hashes.tolist()
        indices = [index for index, bucket in enumerate(bucket_hashes) if self._bucket_sizes[bucket] < self._max_size]
        self._bucket_sizes.update(bucket_hashes)
        return fingerprint._replace(bucket_bytes=fingerprint.bucket_hashes.take(indices).tobytes())


def _insert_pages(transaction: Transaction, pages_by_key: Mapping[str, AnyPage], limiter: _BucketLimiter) -> None:
    documents = tokenize_documents([build_document(page) for page in pages_by_key.values()])
    fingerprints = compute_text_fingerprints(list({document.digest: document for document in documents}.values()))
    text_ids_by_digest = write_texts(transaction, map(limiter.remove_full_buckets, fingerprints))
    timestamp = get_current_timestamp()
    rows = [
        PageRow(
            url=key,
            text_id=text_ids_by_digest[document.digest],
            digest_prefix=compute_digest_prefix(document.digest),
            site=None,
            published=page.date,
            first_seen_at=timestamp,
            captured_at=None,
            stored_at=timestamp,
            checked_at=None,
            gone_at=None,
            origin="",
            is_fetched=False,
            extractor_version=0,
            etag=None,
            last_modified=None,
            change_token=None,
            metadata=None,
        )
        for (key, page), document in zip(pages_by_key.items(), documents, strict=True)
    ]
    pages.insert_pages(transaction, rows)
