"""Carry the index's own state (topics, watches, site roles, cases) through an export file.

Programs rely on every line of an export file being a page, so the state is stored in chunks inside page records,
under `simindex.state`. `attach_index_state` puts it there and `split_index_state` takes it out. No other step
sees a page that holds state.
"""

import logging
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from simindex.errors import StoreError
from simindex.indexing.page_history import EMPTY_PAGE_HISTORY, HISTORY_FIELD, INVALID_HISTORY_MESSAGE
from simindex.indexing.update_policy import RestoreMode
from simindex.models.pages import RawPage
from simindex.models.status import Outcome
from simindex.storage import Store, Transaction, settings, state_export
from simindex.storage.statements import hash_key
from simindex.topics.labels import install_topic_model, load_topic_model
from simindex.topics.model import TopicModel

logger = logging.getLogger(__name__)

_STATE_FIELD = "state"
_UNFINISHED_RESTORE_SETTING = "unfinished_restore"
_REPORTED_TABLE_LABELS = {
    "watches": "watches",
    "standings": "site roles",
    "cases": "cases",
    "failures": "failed fetches",
    "frontier": "crawl URLs",
}
"""The name in a message of each exported table that users see. The other tables are bookkeeping."""


@dataclass(frozen=True, slots=True)
class IndexState:
    """The chunks of index state that one exported record carried."""

    record_url: str
    """The key of that record, under which invalid chunks are reported."""
    chunks: Any
    """A list of JSON objects if the record is valid. `StateRestorer` validates it."""


def iter_index_state(transaction: Transaction) -> Iterator[dict[str, Any]]:
    """Yield the state of the index as JSON-compatible chunks, starting with the topic model."""
    if topics_json := settings.get_setting(transaction, "topics"):
        yield {"topics": topics_json}
    yield from state_export.iter_state_chunks(transaction)


def attach_index_state(records: Iterable[dict[str, Any]], chunks: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the exported page `records`, with one of `chunks` attached to each for as long as there are any.

    The last record takes all remaining chunks. If there are no records, one with an empty text carries them.
    """
    last_record = None
    for record in records:
        if last_record is not None:
            yield last_record
        if (chunk := next(chunks, None)) is not None:
            record[HISTORY_FIELD][_STATE_FIELD] = [chunk]
        last_record = record
    if remaining_chunks := list(chunks):
        if last_record is None:
            last_record = {"text": "", HISTORY_FIELD: {}}
        last_record[HISTORY_FIELD].setdefault(_STATE_FIELD, []).extend(remaining_chunks)
    if last_record is not None:
        yield last_record


def split_index_state[T](items: Iterable[T]) -> Iterator[T | RawPage | IndexState]:
    """Yield `items`, with each record that carries state split into an `IndexState` and a page without it.

    A record with an empty text only carries state, and yields no page.
    """
    item_iterator = iter(items)
    try:
        for item in item_iterator:
            if not (isinstance(item, RawPage) and item.export_data and _STATE_FIELD in item.export_data):
                yield item
                continue
            history = dict(item.export_data)
            yield IndexState(item.url, history.pop(_STATE_FIELD))
            if item.content != "":
                yield replace(item, export_data=history or EMPTY_PAGE_HISTORY)
    finally:
        # A reader holds connections and a browser, which must be released when the consumer stops early.
        if isinstance(item_iterator, Generator):
            item_iterator.close()


def choose_restore_mode(store: Store, *, is_requested: bool, is_untrusted: bool) -> RestoreMode:
    """Return what an `add` that starts now does with the state in an export.

    That state makes `sync` read directories and URLs, so it needs an empty index or a request. Input that
    `is_untrusted`, such as an upload, always needs the request.
    """
    if is_untrusted and not is_requested:
        return "skip"
    try:
        with store.begin_read() as transaction:
            is_empty = not state_export.has_user_data(transaction)
    except StoreError as error:
        if error.code != "no-index":
            raise
        is_empty = True
    if is_empty:
        return "restore"
    return "merge" if is_requested else "resume"


class StateRestorer:
    """Restores or skips the state in the exports of one `add`, as `mode` says. Existing state is never overwritten."""

    def __init__(self, store: Store, mode: RestoreMode) -> None:
        self._store = store
        self._mode = mode
        self._export_id: str | None = None
        self._row_counts: Counter[str] = Counter()

    def process_state(self, state: IndexState) -> Outcome | None:
        """Write `state` to the index if the mode allows that. Return a failure if it is malformed."""
        try:
            if self._export_id is None:
                self._start_export(state)
            if self._mode != "skip":
                self._write_chunks(state.chunks)
            for chunk in state.chunks:
                self._row_counts += _count_reported_rows(chunk)
        except KeyError, TypeError, ValueError, AttributeError, OverflowError:
            return Outcome(state.record_url, "failed", INVALID_HISTORY_MESSAGE, "bad-record")
        return None

    def finish_restore(self) -> None:
        """Record that the input has ended, and log what was restored or skipped."""
        if self._export_id is None:
            return
        if self._mode != "skip":
            with self._store.begin_write() as transaction:
                settings.set_setting(transaction, _UNFINISHED_RESTORE_SETTING, None)
        if not self._row_counts:
            return
        summary = ", ".join(f"{label}: {row_count:,}" for label, row_count in self._row_counts.items())
        if self._mode == "skip":
            logger.warning(
                "added only the export's pages, and not its state (%s); if you trust it, run `simindex add --restore`",
                summary,
            )
        else:
            logger.warning("restored the export's state (%s); the next `simindex sync` uses it", summary)

    def _start_export(self, first_state: IndexState) -> None:
        """Identify the export by `first_state`, so that an interrupted restore of it, and of no other, can resume."""
        self._export_id = hash_key(repr(first_state)).hex()
        if self._mode == "resume":
            with self._store.begin_read() as transaction:
                is_unfinished = settings.get_setting(transaction, _UNFINISHED_RESTORE_SETTING) == self._export_id
            self._mode = "restore" if is_unfinished else "skip"

    def _write_chunks(self, chunks: Any) -> None:
        with self._store.begin_write() as transaction:
            if self._mode == "restore":
                settings.set_setting(transaction, _UNFINISHED_RESTORE_SETTING, self._export_id)
            for chunk in chunks:
                if "topics" in chunk and load_topic_model(transaction) is None:
                    install_topic_model(transaction, TopicModel.from_json(chunk["topics"]))
                state_export.restore_state_chunk(transaction, chunk, is_merge=self._mode == "merge")


def _count_reported_rows(chunk: dict[str, Any]) -> Counter[str]:
    """Return the number of rows in `chunk` for each label in a message."""
    row_counts = Counter({label: len(chunk.get(name, ())) for name, label in _REPORTED_TABLE_LABELS.items()})
    row_counts["topic models"] = int("topics" in chunk)
    return row_counts
