"""Recompute term frequencies and LSH buckets from the stored texts, and compare them with the stored ones.

`check` reports the differences. `reindex` repairs them, which also upgrades an index to a new fingerprint version.
"""

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain, islice, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simindex.errors import StoreError
from simindex.indexing.fingerprints import TextFingerprint, compute_text_fingerprints
from simindex.indexing.text_writer import (
    build_bucket_keys,
    build_text_row,
    delete_unreferenced_texts,
    rebuild_keyword_index,
)
from simindex.models.status import Checkup
from simindex.parallel.batches import make_batch_function, map_batches
from simindex.storage import (
    Store,
    Transaction,
    WriteConflictError,
    document_frequencies,
    lsh_index,
    pages,
    settings,
    texts,
)
from simindex.storage.dialects import build_upgrade_required_error
from simindex.storage.locks import acquire_command_lock
from simindex.storage.texts import TextRow
from simindex.text.document import Document
from simindex.text.minhash import get_fingerprint_version

logger = logging.getLogger(__name__)

REINDEX_BATCH_SIZE = 2000
"""The number of texts between two checkpoints."""

_TEXTS_PER_SNAPSHOT = 200
_PROGRESS_STEP_COUNT = 10
_BASE_TEXT_COST = 20_000
_COST_PER_COMPRESSED_BYTE = 10
_REINDEX_ADVICE = "run `simindex reindex`"

type BucketChecksums = NDArray[np.int64] | Mapping[int, int]
"""The result of `compute_bucket_checksums`, or a subset of it, indexed by text id."""


class TextCheckResult(NamedTuple):
    """The recomputed fingerprint of one stored text."""

    text_id: int
    fingerprint: TextFingerprint | None
    """None if the stored text is damaged."""
    has_valid_term_frequencies: bool = False
    bucket_checksum: int = 0
    """The checksum that the text's stored bucket keys should have."""


def ensure_fingerprint_version(store: Store, *, create: bool = False) -> None:
    """Open the index, and reindex it if it has another fingerprint version. Other commands wait for that.

    If `create` is true, a missing index is created.
    """
    if store.is_fingerprint_version_verified:
        return
    store.open(create=create)
    stored_version = _get_stored_fingerprint_version(store)
    if stored_version is None:
        if create:
            with store.begin_write() as transaction:
                settings.set_setting(transaction, "fingerprint_version", get_fingerprint_version())
    elif stored_version != get_fingerprint_version():
        try:
            with acquire_command_lock(store, "reindex", wait=True):
                _upgrade_fingerprints(store)
        except StoreError as error:
            if error.code == "read-only":
                raise build_upgrade_required_error(store.display_name) from None
            raise
    store.is_fingerprint_version_verified = create or stored_version is not None


def needs_upgrade(store: Store) -> bool:
    """Return whether the index has another schema revision or fingerprint version. It is not changed."""
    if store.is_fingerprint_version_verified:
        return False
    if not store.has_current_schema():
        return True
    return _get_stored_fingerprint_version(store) not in (None, get_fingerprint_version())


def check_index(store: Store, *, jobs: int | None = None) -> Checkup:
    """Verify the database, and every text's term frequencies and buckets, in one snapshot."""
    with store.begin_read() as transaction:
        settings.validate_fingerprint_version(transaction)
        problems = [f"the database is damaged: {message}" for message in store.check_integrity(transaction)]
        problems += [f"{url}: its text is missing" for url in pages.find_urls_without_text(transaction)]
        if orphaned_text_ids := texts.find_orphaned_text_ids(transaction):
            problems.append(f"{len(orphaned_text_ids)} texts belong to no page; {_REINDEX_ADVICE}")
        problems += _find_fingerprint_problems(transaction, jobs)
        if not problems and _is_keyword_index_stale(transaction):
            problems.append(f"the keyword index does not match the texts; {_REINDEX_ADVICE}")
        page_count, *_ = pages.count_pages_and_sites(transaction)
        return Checkup(page_count, tuple(problems))


def reindex_with_lock(store: Store, *, jobs: int | None = None) -> Iterator[int]:
    """Wait for the reindex lock, then run `reindex_texts`."""
    with acquire_command_lock(store, "reindex", wait=True):
        yield from reindex_texts(store, jobs=jobs)


def reindex_texts(store: Store, *, jobs: int | None = None) -> Iterator[int]:
    """Recompute all fingerprints and write those that differ. Yield the number of texts in each finished batch.

    A checkpoint is stored after each batch, so that an interrupted run resumes from there.
    """
    checkpoint_id = start_reindex(store)
    with store.begin_read() as transaction:
        checksums = compute_bucket_checksums(transaction)
        max_text_id = texts.get_max_text_id(transaction)
    text_rows = iter_texts_in_range(store, checkpoint_id, max_text_id)
    pending_results: list[TextCheckResult] = []
    with closing(_check_texts_in_parallel(text_rows, jobs)) as result_batches:
        for results in result_batches:
            pending_results += results
            if len(pending_results) >= REINDEX_BATCH_SIZE:
                yield _commit_batch(store, pending_results, checksums)
                pending_results = []
    yield _commit_batch(store, pending_results, checksums)
    finish_reindex(store, checksums)


def start_reindex(store: Store) -> int:
    """Start or resume a reindex, and return the id of the last text that is already processed, or 0.

    Buckets of another fingerprint version are useless, and are deleted immediately. That needs no copy of the index:
    the release that wrote them recomputes them from the stored texts in the same way.
    """
    current_version = get_fingerprint_version()
    with store.begin_write() as transaction:
        checkpoint = settings.get_setting(transaction, "reindex_checkpoint") or ""
        checkpoint_version, _, checkpoint_id = checkpoint.rpartition("@")
        if checkpoint_version == current_version:
            return int(checkpoint_id)
        if settings.get_setting(transaction, "fingerprint_version") not in (None, current_version):
            store.require_upgrade_space(transaction)
            lsh_index.clear_buckets(transaction)
            settings.set_setting(transaction, "keyword_index_stale", "yes")
            settings.set_setting(transaction, "fingerprint_version", "")
        _set_checkpoint(transaction, 0)
        return 0


def save_reindex_checkpoint(store: Store, last_text_id: int) -> None:
    """Record that all texts up to and including `last_text_id` are processed."""
    with store.begin_write() as transaction:
        _set_checkpoint(transaction, last_text_id)


def finish_reindex(store: Store, checksums: NDArray[np.int64]) -> None:
    """Rebuild a stale keyword index, delete orphaned texts and buckets, and record the fingerprint version."""
    with store.begin_write() as transaction:
        # This comes first, because deleting a text from the keyword index needs the terms that it was indexed with.
        if _is_keyword_index_stale(transaction):
            rebuild_keyword_index(transaction)
        delete_unreferenced_texts(transaction, texts.find_orphaned_text_ids(transaction))
        missing_text_ids = np.setdiff1d(checksums.nonzero()[0], texts.list_text_ids(transaction))
        lsh_index.delete_keys_by_text_id(transaction, missing_text_ids.tolist())
        settings.set_setting(transaction, "fingerprint_version", get_fingerprint_version())
        settings.set_setting(transaction, "reindex_checkpoint", None)


def check_text(text_row: TextRow) -> TextCheckResult:
    """Recompute the fingerprint of a stored text, and compare its term frequencies with the stored ones."""
    try:
        stored_document = text_row.to_document()
    except StoreError:
        return TextCheckResult(text_row.id, fingerprint=None)
    document = Document(stored_document.title, stored_document.text)
    if document.digest != text_row.digest:
        return TextCheckResult(text_row.id, fingerprint=None)
    (fingerprint,) = compute_text_fingerprints([document])
    has_valid_term_frequencies = (
        stored_document.term_frequencies == document.term_frequencies and text_row.term_count == fingerprint.term_count
    )
    bucket_checksum = int(build_bucket_keys(text_row.id, fingerprint).keys.sum())
    return TextCheckResult(text_row.id, fingerprint, has_valid_term_frequencies, bucket_checksum)


def repair_texts(store: Store, results: list[TextCheckResult], checksums: BucketChecksums) -> int:
    """Write the fingerprints in `results` that differ from the stored ones, and return `len(results)`. Idempotent."""
    with suppress(WriteConflictError), store.begin_write(exclusive=False) as transaction:
        _write_repairs(transaction, results, checksums, is_retry=False)
        return len(results)
    with store.begin_write() as transaction:
        _write_repairs(transaction, results, checksums, is_retry=True)
        return len(results)


def compute_bucket_checksums(transaction: Transaction) -> NDArray[np.int64]:
    """Return the sum modulo 2**64 of each text's stored bucket keys, indexed by text id, in one table scan."""
    checksums = np.zeros(texts.get_max_text_id(transaction) + 1, np.int64)
    for bucket_keys, text_ids in lsh_index.iter_bucket_keys(transaction):
        # In a damaged index, a bucket may refer to an id above that of the last text.
        if len(text_ids) and text_ids.max() >= len(checksums):
            checksums = np.pad(checksums, (0, int(text_ids.max()) + 1 - len(checksums)))
        np.add.at(checksums, text_ids, bucket_keys)
    return checksums


def iter_texts_in_range(store: Store, after_id: int, last_id: int) -> Iterator[TextRow]:
    """Yield the texts with `after_id < id <= last_id` in the order of their ids.

    They are read in many short snapshots, because a long one would keep SQLite from recycling its write-ahead log.
    """
    while True:
        with store.begin_read() as transaction:
            text_rows = list(
                takewhile(
                    lambda text_row: text_row.id <= last_id,
                    islice(texts.iter_texts(transaction, after_id=after_id), _TEXTS_PER_SNAPSHOT),
                )
            )
        if not text_rows:
            return
        yield from text_rows
        after_id = text_rows[-1].id


def _get_stored_fingerprint_version(store: Store) -> str | None:
    with store.begin_read() as transaction:
        return settings.get_setting(transaction, "fingerprint_version")


def _upgrade_fingerprints(store: Store) -> None:
    """Reindex for the current fingerprint version, and log the progress. The caller holds the reindex lock."""
    # Another process may have finished the upgrade while this one waited for the lock.
    if _get_stored_fingerprint_version(store) == get_fingerprint_version():
        return
    processed_count = start_reindex(store)
    with store.begin_read() as transaction:
        total_count = max(1, texts.get_max_text_id(transaction))
    logger.warning("%s: recomputing its fingerprints for this version; this happens only once", store.display_name)
    for batch_size in reindex_texts(store):
        previous_step = _PROGRESS_STEP_COUNT * processed_count // total_count
        processed_count += batch_size
        current_step = _PROGRESS_STEP_COUNT * processed_count // total_count
        if current_step > previous_step and processed_count < total_count:
            logger.info("%d%% of the fingerprints are recomputed", 100 * processed_count // total_count)


def _set_checkpoint(transaction: Transaction, last_text_id: int) -> None:
    settings.set_setting(transaction, "reindex_checkpoint", f"{get_fingerprint_version()}@{last_text_id}")


def _check_texts_in_parallel(text_rows: Iterable[TextRow], jobs: int | None) -> Generator[list[TextCheckResult]]:
    return map_batches(make_batch_function(check_text), text_rows, estimate_cost=_estimate_text_cost, jobs=jobs)


def _estimate_text_cost(text_row: TextRow) -> int:
    """Return the cost of `check_text` in the unit of `map_batches`: the work of parsing one byte of HTML."""
    return _BASE_TEXT_COST + _COST_PER_COMPRESSED_BYTE * len(text_row.compressed_text)


def _commit_batch(store: Store, results: list[TextCheckResult], checksums: BucketChecksums) -> int:
    """Repair the texts of `results`, advance the checkpoint past them, and return their number."""
    if results:
        repair_texts(store, results, checksums)
        save_reindex_checkpoint(store, results[-1].text_id)
    return len(results)


def _write_repairs(
    transaction: Transaction, results: list[TextCheckResult], checksums: BucketChecksums, *, is_retry: bool
) -> None:
    """Replace the invalid term frequencies and bucket keys among `results`.

    `is_retry` means that a write conflict occurred, so a text may have bucket keys that `checksums` does not reflect.
    """
    mismatches = [
        (result, result.fingerprint)
        for result in results
        if result.fingerprint
        and (not result.has_valid_term_frequencies or result.bucket_checksum != checksums[result.text_id])
    ]
    ids_by_digest = texts.get_ids_by_digest(transaction, (fingerprint.digest for _, fingerprint in mismatches))
    new_bucket_keys = []
    obsolete_key_text_ids = []
    for result, fingerprint in mismatches:
        text_id = result.text_id
        # Another writer may have deleted the text since it was read.
        if ids_by_digest.get(fingerprint.digest) != text_id:
            continue
        if not result.has_valid_term_frequencies:
            texts.update_text(transaction, build_text_row(text_id, fingerprint))
        if result.bucket_checksum != checksums[text_id]:
            new_bucket_keys.append(build_bucket_keys(text_id, fingerprint))
            if is_retry or checksums[text_id]:
                obsolete_key_text_ids.append(text_id)
    has_changed_terms = any(not result.has_valid_term_frequencies for result, _ in mismatches)
    if has_changed_terms and not settings.get_setting(transaction, "keyword_index_stale"):
        settings.set_setting(transaction, "keyword_index_stale", "yes")
    lsh_index.delete_keys_by_text_id(transaction, obsolete_key_text_ids)
    lsh_index.insert_bucket_keys(transaction, new_bucket_keys)


def _find_fingerprint_problems(transaction: Transaction, jobs: int | None) -> list[str]:
    """Return a message for each page whose text fails `check_text`, and one if any bucket refers to a missing text."""
    unverified_checksums = compute_bucket_checksums(transaction)
    problems_by_text_id = {}
    with closing(_check_texts_in_parallel(texts.iter_texts(transaction), jobs)) as result_batches:
        for result in chain.from_iterable(result_batches):
            if problem := _describe_text_problem(result, unverified_checksums[result.text_id]):
                problems_by_text_id[result.text_id] = problem
            unverified_checksums[result.text_id] = 0
    problems = [
        f"{page.url}: {problems_by_text_id[text_id]}"
        for text_id, text_pages in pages.get_pages_by_text_id(transaction, problems_by_text_id).items()
        for page in text_pages
    ]
    if unverified_checksums.any():
        problems.append(f"some buckets refer to a missing text; {_REINDEX_ADVICE}")
    return problems


def _describe_text_problem(result: TextCheckResult, stored_checksum: int) -> str | None:
    if result.fingerprint is None:
        return "its stored text is damaged; remove the page and add it again"
    if not result.has_valid_term_frequencies:
        return f"its term frequencies do not match its text; {_REINDEX_ADVICE}"
    if result.bucket_checksum != stored_checksum:
        return f"its buckets do not match its text; {_REINDEX_ADVICE}"
    return None


def _is_keyword_index_stale(transaction: Transaction) -> bool:
    """Return whether the keyword index is flagged for a rebuild, or counts another number of texts than are stored."""
    if settings.get_setting(transaction, "keyword_index_stale"):
        return True
    indexed_text_count = document_frequencies.DocumentFrequencyCache().get_frequencies(transaction).text_count
    return indexed_text_count != texts.count_texts(transaction)
