"""Alerts: the report of a run is queued in the index, and leaves the queue only when the service has accepted it."""

from itertools import chain

from simindex.errors import SimindexError, UsageError
from simindex.models.cases import CaseReport
from simindex.models.matches import Answer
from simindex.models.status import Outcome
from simindex.reports.alerts import AlertFormatter
from simindex.reports.i18n import LANGUAGES
from simindex.storage import Store, sync_state
from simindex.sync.notifier import Notifier

MAX_MESSAGE_COUNT = 15
"""The number of messages that one run sends. A WeCom or DingTalk bot is blocked after 20 in a minute."""


class AlertQueue:
    """Queues the report of one run in `language`, and delivers it to `url` after what earlier runs could not.

    Raises:
        UsageError: `url` or `language` is not supported.
    """

    def __init__(self, store: Store, url: str, language: str) -> None:
        if language not in LANGUAGES:
            raise UsageError("lang", f"must be one of {', '.join(LANGUAGES)}, got {language!r}")
        self._store = store
        self._notifier = Notifier(url)
        self._formatter = AlertFormatter(language)

    def enqueue_outcomes(self, outcomes: list[Outcome]) -> None:
        """Queue one entry for `outcomes`, unless there are none."""
        if outcomes:
            self._enqueue_entries([self._formatter.format_outcomes(outcomes)])

    def enqueue_report(self, report: Answer | CaseReport) -> None:
        """Queue the entries of `report`. Call this before its copies or cases are marked as reported."""
        if isinstance(report, Answer):
            self._enqueue_entries([self._formatter.format_copies(report)])
        else:
            self._enqueue_entries(list(self._formatter.iter_case_entries(report)))

    def deliver_entries(self) -> str | None:
        """Send the queued entries, oldest first. Return the cause of a failure, which leaves the rest queued.

        If they need more than MAX_MESSAGE_COUNT messages, the last one only counts the remaining entries.
        """
        with self._store.begin_read() as transaction:
            # A failure that recurs every night, or a report that an interrupted run repeats, is queued several times.
            entries = list(dict.fromkeys(sync_state.list_pending_alerts(transaction)))
        messages = self._notifier.pack_messages(entries)
        for sent_count, message in enumerate(messages[:MAX_MESSAGE_COUNT], 1):
            unsent_entries = list(chain.from_iterable(messages[sent_count:]))
            if unsent_entries and sent_count == MAX_MESSAGE_COUNT:
                message = [self._formatter.format_remainder(len(message) + len(unsent_entries))]
                unsent_entries = []
            try:
                self._notifier.send_message(self._formatter.format_title(), message)
            except SimindexError as error:
                return str(error)
            with self._store.begin_write() as transaction:
                sync_state.clear_pending_alerts(transaction)
                sync_state.append_pending_alerts(transaction, unsent_entries)
        return None

    def _enqueue_entries(self, entries: list[str]) -> None:
        with self._store.begin_write() as transaction:
            sync_state.append_pending_alerts(transaction, entries)
