"""Insert and delete texts, keeping the LSH buckets and the keyword index consistent with them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import batched

from simindex.errors import StoreError
from simindex.indexing.fingerprints import TextFingerprint, compute_text_fingerprints
from simindex.storage import Transaction, document_frequencies, keyword_index, lsh_index, settings, texts
from simindex.storage.keyword_index import IndexedTerms, build_indexed_terms
from simindex.storage.lsh_index import BucketKeys
from simindex.storage.texts import TextRow

# These bound the number of texts in memory.
_DELETE_BATCH_SIZE = 500
_REBUILD_BATCH_SIZE = 2000


def write_texts(transaction: Transaction, fingerprints: Iterable[TextFingerprint]) -> Mapping[bytes, int]:
    """Insert the texts that are not stored yet, and return the id of every text in `fingerprints` by its digest."""
    fingerprints_by_digest = {fingerprint.digest: fingerprint for fingerprint in fingerprints}
    ids_by_digest = texts.get_ids_by_digest(transaction, fingerprints_by_digest)
    # Concurrent writers that lock unique keys in the same order cannot deadlock.
    new_digests = sorted(fingerprints_by_digest.keys() - ids_by_digest.keys())
    if not new_digests:
        return ids_by_digest
    ids_by_digest.update(zip(new_digests, texts.allocate_text_ids(transaction, len(new_digests)), strict=True))
    new_texts = [(ids_by_digest[digest], fingerprints_by_digest[digest]) for digest in new_digests]
    texts.insert_texts(transaction, (build_text_row(text_id, fingerprint) for text_id, fingerprint in new_texts))
    lsh_index.insert_bucket_keys(
        transaction, [build_bucket_keys(text_id, fingerprint) for text_id, fingerprint in new_texts]
    )
    index_terms(transaction, {text_id: fingerprint.indexed_terms for text_id, fingerprint in new_texts})
    return ids_by_digest


def delete_unreferenced_texts(transaction: Transaction, text_ids: Iterable[int]) -> None:
    """Delete the texts among `text_ids` that no page refers to."""
    damaged_text_ids: list[int] = []
    for id_batch in batched(texts.find_orphaned_text_ids(transaction, text_ids), _DELETE_BATCH_SIZE, strict=False):
        fingerprints = _recompute_fingerprints(texts.get_texts_by_id(transaction, id_batch))
        bucket_keys = [build_bucket_keys(text_id, fingerprint) for text_id, fingerprint in fingerprints.items()]
        lsh_index.delete_bucket_keys(transaction, bucket_keys)
        terms_by_text_id = {text_id: fingerprint.indexed_terms for text_id, fingerprint in fingerprints.items()}
        remove_indexed_terms(transaction, terms_by_text_id)
        texts.delete_texts(transaction, id_batch)
        damaged_text_ids += set(id_batch) - fingerprints.keys()
    if damaged_text_ids:
        # The bucket keys and terms of a damaged text cannot be recomputed, so removing them takes a full scan.
        lsh_index.delete_keys_by_text_id(transaction, damaged_text_ids)
        rebuild_keyword_index(transaction)


def index_terms(transaction: Transaction, terms_by_text_id: Mapping[int, IndexedTerms]) -> None:
    """Add texts to the keyword index and to the document frequencies."""
    keyword_index.insert_postings(transaction, terms_by_text_id)
    frequency_delta = document_frequencies.compute_frequencies(terms_by_text_id.values())
    document_frequencies.apply_frequency_delta(transaction, frequency_delta)


def remove_indexed_terms(transaction: Transaction, terms_by_text_id: Mapping[int, IndexedTerms]) -> None:
    """Undo `index_terms`. The terms must be the same that the texts were indexed with."""
    keyword_index.delete_postings(transaction, terms_by_text_id)
    frequency_delta = document_frequencies.compute_frequencies(terms_by_text_id.values(), -1)
    document_frequencies.apply_frequency_delta(transaction, frequency_delta)


def rebuild_keyword_index(transaction: Transaction) -> None:
    """Rebuild the keyword index from the stored term frequencies, skipping damaged texts."""
    keyword_index.clear_postings(transaction)
    document_frequencies.clear_frequencies(transaction)
    for text_rows in batched(texts.iter_texts(transaction), _REBUILD_BATCH_SIZE, strict=False):
        terms_by_text_id = {}
        for text_row in text_rows:
            with suppress(StoreError):
                document = text_row.to_document()
                terms = build_indexed_terms(document.terms_by_frequency, document.acronym_counts)
                terms_by_text_id[text_row.id] = terms
        index_terms(transaction, terms_by_text_id)
    settings.set_setting(transaction, "keyword_index_stale", None)


def build_text_row(text_id: int, fingerprint: TextFingerprint) -> TextRow:
    return TextRow(text_id, fingerprint.digest, fingerprint.title, fingerprint.term_count, fingerprint.compressed_text)


def build_bucket_keys(text_id: int, fingerprint: TextFingerprint) -> BucketKeys:
    keys = lsh_index.compute_bucket_keys(fingerprint.bucket_hashes, fingerprint.digest, fingerprint.shingle_count)
    return BucketKeys(text_id, keys)


def _recompute_fingerprints(text_rows: Iterable[TextRow]) -> dict[int, TextFingerprint]:
    """Return the fingerprint of each of `text_rows` by its id, omitting damaged texts."""
    fingerprints = {}
    for text_row in text_rows:
        with suppress(StoreError):
            document = text_row.to_document()
            if document.digest == text_row.digest:
                fingerprints[text_row.id] = compute_text_fingerprints([document])[0]
    return fingerprints
