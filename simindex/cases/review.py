"""User actions on cases: setting the status and note, building evidence, and deletion."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256

from simindex.cases.attribution import classify_attribution
from simindex.cases.evidence import EvidenceRecord, list_evidence_records, parse_passages
from simindex.cases.filters import validate_case_status
from simindex.cases.queries import build_cases
from simindex.cases.site_roles import SiteRoles
from simindex.dates import format_timestamp
from simindex.errors import PageError, UsageError
from simindex.models.cases import Case, CaseStatus, Evidence, ReviewState, Snapshot
from simindex.models.matches import Coverage
from simindex.storage import Store, Transaction, case_queue, cases, pages
from simindex.storage.cases import CaseRow, SnapshotRow
from simindex.storage.codec import decompress_body, decompress_document

MAX_NOTE_LENGTH = 10_000
"""The maximum length of a case's note, in characters."""


def mark_cases(
    store: Store, case_ids: Iterable[int], status: CaseStatus, note: str | None, expected: ReviewState | None = None
) -> list[Case]:
    """Set the status and note of cases in one transaction, and return the updated cases.

    Args:
        store: The index that has the cases.
        case_ids: The cases to update. If any of them does not exist, none is updated.
        status: The new status.
        note: The new note. None keeps each case's current note, and an empty string deletes it.
        expected: The state that each case must have, or None to update it in any state.

    Raises:
        UsageError: `status` is unknown, or `note` is longer than MAX_NOTE_LENGTH.
        PageError: A case does not exist, or is not in the state `expected`.
    """
    validate_case_status(status)
    if note:
        if len(note) > MAX_NOTE_LENGTH:
            raise UsageError("note", f"its length of {len(note):,} exceeds the limit of {MAX_NOTE_LENGTH:,} characters")
        # The database cannot store NUL characters or lone surrogates.
        note = note.replace("\0", "").encode(errors="replace").decode()
    with store.begin_write() as transaction:
        updated_rows = []
        for row in _require_case_rows(transaction, case_ids):
            if expected and expected != ReviewState(row.status, row.note or "", len(row.events)):
                raise PageError(f"case {row.id}", "its status, note or events changed after it was read", "conflict")
            updated_row = row._replace(status=status, unreported_event_count=0)
            if note is not None:
                updated_row = updated_row._replace(note=note or None)
            cases.upsert_case(transaction, updated_row)
            updated_rows.append(updated_row)
            if row.predates_original and status == "confirmed":
                case_queue.enqueue_other_copies(transaction, row.original_url, has_third_page=True)
        return build_cases(transaction, updated_rows)


def remove_cases(store: Store, case_ids: Iterable[int]) -> int:
    """Delete the cases `case_ids` and the snapshots that only they use, and return the number of cases deleted."""
    with store.begin_write() as transaction:
        rows = _require_case_rows(transaction, case_ids)
        for row in rows:
            records = list_evidence_records(transaction, row)
            snapshot_keys = [
                key for record in records for key in (record.original_snapshot_key, record.copy_snapshot_key)
            ]
            cases.delete_case(transaction, row.id)
            cases.delete_orphaned_snapshots(transaction, map(bytes.fromhex, snapshot_keys))
    store.purge_deleted_data()
    return len(rows)


def build_evidence(transaction: Transaction, case_id: int) -> Evidence:
    """Return the case `case_id` with the snapshots of its two pages, their shared passages and the copy's credit."""
    (row,) = _require_case_rows(transaction, [case_id])
    (case,) = build_cases(transaction, [row])
    records = list_evidence_records(transaction, row)
    *earlier_versions, evidence = (_build_evidence_version(transaction, case, record) for record in records)
    return replace(evidence, earlier=tuple(earlier_versions))


def _build_evidence_version(transaction: Transaction, case: Case, record: EvidenceRecord) -> Evidence:
    original_row = cases.get_snapshot(transaction, bytes.fromhex(record.original_snapshot_key))
    copy_row = cases.get_snapshot(transaction, bytes.fromhex(record.copy_snapshot_key))
    original = _build_snapshot(transaction, original_row)
    copy = _build_snapshot(transaction, copy_row)
    passages = parse_passages(record.passages_json, original.text, copy.text)
    credit, credit_excerpt = classify_attribution(copy_row, original_row, SiteRoles(transaction))
    case = replace(case, relation=record.relation, coverage=Coverage(record.copy_coverage, record.original_coverage))
    return Evidence(case, original, copy, passages, credit, credit_excerpt)


def _require_case_rows(transaction: Transaction, case_ids: Iterable[int]) -> list[CaseRow]:
    """Return one row for each distinct id in `case_ids`. Raise PageError if any of them does not exist."""
    rows_by_id = {case_id: cases.find_case_by_id(transaction, case_id) for case_id in case_ids}
    if missing_ids := [str(case_id) for case_id, row in rows_by_id.items() if row is None]:
        raise PageError(f"case {', '.join(missing_ids)}", "not in the index", "not-stored")
    return [row for row in rows_by_id.values() if row is not None]


def _is_private_snapshot(transaction: Transaction, row: SnapshotRow) -> bool:
    """Return whether `row` was fetched with credentials. If neither it nor its page records that, assume so."""
    if row.is_private is not None:
        return row.is_private
    page = pages.find_page(transaction, row.url)
    return bool(page.is_private if page else row.is_fetched)


def _build_snapshot(transaction: Transaction, row: SnapshotRow) -> Snapshot:
    text = decompress_document(row.title, row.compressed_text).text
    return Snapshot(
        url=row.url,
        title=row.title,
        text=text,
        site=row.site,
        published=row.published,
        seen=format_timestamp(row.first_seen_at),
        read=format_timestamp(row.read_at),
        origin=row.origin,
        fetched=row.is_fetched,
        text_sha256=sha256(text.encode()).hexdigest(),
        sha256=row.sha256,
        body=row.compressed_body and decompress_body(row.compressed_body),
        private=_is_private_snapshot(transaction, row),
    )
