"""Write the pages of one run to the index, with one atomic transaction per batch."""

from collections.abc import Sequence
from contextlib import suppress

from simindex.indexing.change_detection import UnchangedRecord
from simindex.indexing.fingerprints import FingerprintedPage
from simindex.indexing.text_difference import DeferredReplacement, detect_repeated_replacements
from simindex.indexing.update_policy import UpdatePolicy, build_id_conflict_outcome, build_placeholder_result
from simindex.indexing.write_planner import PlannerItem, build_write_plan
from simindex.models.status import Outcome, Tally
from simindex.storage import Store, WriteConflictError
from simindex.storage.pages import compute_digest_prefix
from simindex.storage.spill_map import IntegerSpillMap, hash_key_to_int

MAX_DEFERRED_REPLACEMENT_COUNT = 2000
"""The number of deferred replacements at which they are written before the end of the run."""

_ROW_NUMBER_BITS = 32

type WriteItem = PlannerItem | UnchangedRecord


class IndexWriter:
    """Writes batches, and applies the checks that span all batches of a run.

    Records of one source that have the same key but different content are rejected. Fetched pages that would replace
    mostly different texts are deferred, because only together do they reveal a placeholder that a site serves at
    many URLs. The caller must call `flush_deferred_replacements` after the last batch.
    """

    def __init__(self, store: Store, policy: UpdatePolicy) -> None:
        self._store = store
        self._policy = policy
        self._deferred_replacements: list[DeferredReplacement] = []
        # Maps the hash of a source and key to the first record with that key. The high bits of a value hold a hash
        # of the record's id and text, and the low `_ROW_NUMBER_BITS` hold its row number.
        self._first_records = IntegerSpillMap()

    def write_batch(self, batch: Sequence[WriteItem]) -> list[Outcome | Tally]:
        """Commit `batch`, and return the outcomes of all items that are not deferred."""
        if not self._policy.should_replace:
            batch = self._reject_key_conflicts(batch)
        items = [Outcome(item.url, "unchanged") if isinstance(item, UnchangedRecord) else item for item in batch]
        outcomes = self._commit_items(items, can_defer=True)
        if len(self._deferred_replacements) >= MAX_DEFERRED_REPLACEMENT_COUNT:
            outcomes += self.flush_deferred_replacements()
        return outcomes

    def flush_deferred_replacements(self) -> list[Outcome]:
        """Commit the deferred pages, except for those that prove to be placeholders, and return their outcomes."""
        replacements = self._deferred_replacements
        self._deferred_replacements = []
        evidence = "the site now serves the same text at several URLs"
        items = [
            build_placeholder_result(page.source, evidence) if is_repeated else page
            for (page, _), is_repeated in zip(replacements, detect_repeated_replacements(replacements), strict=True)
        ]
        return [outcome for outcome in self._commit_items(items, can_defer=False) if isinstance(outcome, Outcome)]

    def close(self) -> None:
        self._first_records.close()

    def _commit_items(self, items: Sequence[PlannerItem], *, can_defer: bool) -> list[Outcome | Tally]:
        final_outcomes: list[Outcome | Tally] = [item for item in items if isinstance(item, Outcome | Tally)]
        if len(final_outcomes) == len(items):
            return final_outcomes
        # Inserts are tried optimistically, concurrently with other writers. Any other change, and any conflict,
        # is planned again under the exclusive lock.
        if self._store.supports_concurrent_writes:
            with suppress(WriteConflictError), self._store.begin_write(exclusive=False) as transaction:
                plan = build_write_plan(transaction, items, self._policy, can_defer=can_defer)
                if plan.is_insert_only and not plan.deferred_replacements:
                    plan.execute_writes(transaction)
                    return plan.outcomes
        with self._store.begin_write() as transaction:
            plan = build_write_plan(transaction, items, self._policy, can_defer=can_defer)
            self._deferred_replacements += plan.deferred_replacements
            plan.execute_writes(transaction)
            return plan.outcomes

    def _reject_key_conflicts(self, batch: Sequence[WriteItem]) -> Sequence[WriteItem]:
        """Return `batch` with a failure in place of each record whose key a different row of its source used first."""
        keyed_records = [
            (position, record, hash_key_to_int(f"{record.origin}\0{record.url}"))
            for position, item in enumerate(batch)
            if (record := _to_keyed_record(item))
        ]
        if not keyed_records:
            return batch
        checked_batch = list(batch)
        first_records = self._first_records.get_values(key_hash for _, _, key_hash in keyed_records)
        for position, record, key_hash in keyed_records:
            content_hash = hash((record.digest_prefix, str(record.record_id))) >> _ROW_NUMBER_BITS
            packed_record = (content_hash << _ROW_NUMBER_BITS) | (record.row_number or 0)
            first_packed_record = first_records.setdefault(key_hash, packed_record)
            first_content_hash, first_row_number = divmod(first_packed_record, 1 << _ROW_NUMBER_BITS)
            if first_content_hash != content_hash:
                # Records from the Python API have the row number 0.
                other_description = f"row {first_row_number}" if first_row_number else "an earlier record of this call"
                checked_batch[position] = build_id_conflict_outcome(record, other_description)
        self._first_records.set_values(first_records)
        return checked_batch


def _to_keyed_record(item: WriteItem) -> UnchangedRecord | None:
    """Return the identifying fields of a record that has its own key, or None for any other item.

    A record that is keyed by the hash of its text cannot conflict with another.
    """
    if isinstance(item, UnchangedRecord):
        return item if item.row_number is not None and not item.url.startswith("text:") else None
    if not isinstance(item, FingerprintedPage):
        return None
    source = item.source
    if source.row_number is None or source.key_type == "hash":
        return None
    digest_prefix = compute_digest_prefix(item.fingerprint.digest)
    return UnchangedRecord(source.url, source.origin, source.row_number, source.metadata.get("id"), digest_prefix)
