"""The changes that one batch of pages makes to the index, and their execution."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from simindex.indexing.fingerprints import FingerprintedPage
from simindex.indexing.text_difference import DeferredReplacement
from simindex.indexing.text_writer import delete_unreferenced_texts, write_texts
from simindex.indexing.update_policy import UNASSIGNED_TEXT_ID
from simindex.models.sources import ReadFailure
from simindex.models.status import Outcome, Tally
from simindex.storage import Transaction, case_queue, fetch_state, pages, repeated_urls, sites, sync_state, versions
from simindex.storage.pages import PageRow
from simindex.storage.repeated_urls import RepeatedUrl
from simindex.storage.versions import VersionRow
from simindex.topics.labels import label_pages


@dataclass(slots=True, kw_only=True)
class WritePlan:
    """The planned changes of one batch. Every mapping is keyed by URL.

    A plan is valid only in the transaction in which `stored_rows` and `stored_aliases` were read.
    """

    current_time: int
    is_sync_run: bool
    stored_rows: Mapping[str, PageRow]
    """The rows of the batch's URLs before any change."""
    stored_aliases: Mapping[str, str]
    """The targets of the batch's URLs that were known redirects before any change."""

    planned_rows: dict[str, PageRow] = field(default_factory=dict)
    """The rows to insert or update."""
    pages_with_new_text: dict[str, FingerprintedPage] = field(default_factory=dict)
    new_versions: list[tuple[str, VersionRow]] = field(default_factory=list)
    new_aliases: dict[str, str] = field(default_factory=dict)
    new_repeats: list[RepeatedUrl] = field(default_factory=list)
    moved_urls: dict[str, str] = field(default_factory=dict)
    """The new URL of each stored page that now redirects permanently."""
    failures: dict[str, ReadFailure] = field(default_factory=dict)
    recovered_urls: set[str] = field(default_factory=set)
    """The URLs whose recorded failure has ended."""
    fetch_options: dict[str, str] = field(default_factory=dict)
    response_bodies: dict[str, bytes | None] = field(default_factory=dict)
    """The compressed response body of each accepted page, or None for a page that was not fetched."""
    deferred_replacements: list[DeferredReplacement] = field(default_factory=list)
    """The pages that are left out of this plan, and have no outcome yet."""
    outcomes: list[Outcome | Tally] = field(default_factory=list)

    @property
    def is_insert_only(self) -> bool:
        """Whether the plan only inserts new pages, so that it can run concurrently with other writers."""
        updates_stored_rows = not self.planned_rows.keys().isdisjoint(self.stored_rows)
        affects_aliases = self.new_aliases or self.stored_aliases or self.new_repeats
        affects_fetch_state = self.failures or self.recovered_urls or self.fetch_options
        return not (updates_stored_rows or affects_aliases or affects_fetch_state)

    def get_current_row(self, url: str) -> PageRow | None:
        """Return the row that `url` has after the changes planned so far, or None if it has none."""
        if url in self.moved_urls:
            return None
        return self.planned_rows.get(url) or self.stored_rows.get(url)

    def execute_writes(self, transaction: Transaction) -> None:
        """Apply the plan, and queue the changed pages for case detection or for the duplicate report."""
        new_text_rows = [row for row in self.planned_rows.values() if row.text_id == UNASSIGNED_TEXT_ID]
        self._write_pages(transaction, new_text_rows)
        pages.upsert_aliases(transaction, self.new_aliases)
        repeated_urls.upsert_repeated_urls(transaction, self.new_repeats)
        self._write_fetch_state(transaction)
        if sites.has_own_site(transaction):
            fetch_state.replace_response_bodies(transaction, self.response_bodies)
            self._enqueue_for_case_detection(transaction)
        elif self.is_sync_run:
            sync_state.enqueue_unreported_urls(transaction, (row.url for row in new_text_rows))

    def _write_pages(self, transaction: Transaction, new_text_rows: list[PageRow]) -> None:
        """Write the texts, versions and page rows, and delete the texts that no page refers to afterwards."""
        fingerprints = [self.pages_with_new_text[row.url].fingerprint for row in new_text_rows]
        ids_by_digest = write_texts(transaction, fingerprints)
        rows_with_assigned_id = (
            row._replace(text_id=ids_by_digest[fingerprint.digest])
            for row, fingerprint in zip(new_text_rows, fingerprints, strict=True)
        )
        rows = [row for row in self.planned_rows.values() if row.text_id != UNASSIGNED_TEXT_ID]
        rows += label_pages(transaction, rows_with_assigned_id)

        versions.insert_versions(transaction, self.new_versions)
        versions.move_versions(transaction, self.moved_urls)
        pages.move_aliases(transaction, self.moved_urls)
        pages.delete_aliases(transaction, self.stored_aliases.keys() & self.planned_rows.keys())
        pages.delete_pages(transaction, self.moved_urls)
        pages.insert_pages(transaction, (row for row in rows if row.url not in self.stored_rows))
        pages.update_pages(transaction, (row for row in rows if row.url in self.stored_rows))

        replaced_urls = (self.pages_with_new_text.keys() | self.moved_urls.keys()) & self.stored_rows.keys()
        delete_unreferenced_texts(transaction, {self.stored_rows[url].text_id for url in replaced_urls})

    def _write_fetch_state(self, transaction: Transaction) -> None:
        fetch_state.delete_failures(transaction, self.recovered_urls)
        fetch_state.record_failures(transaction, self.failures.values(), self.current_time)
        urls_by_options: dict[str, list[str]] = defaultdict(list)
        for url, options in self.fetch_options.items():
            urls_by_options[options].append(url)
        for options, urls in urls_by_options.items():
            fetch_state.set_fetch_options(transaction, urls, options)

    def _enqueue_for_case_detection(self, transaction: Transaction) -> None:
        """Queue every page whose content, availability or URL may have changed."""
        gone_or_restored_urls = [
            url
            for url, row in self.planned_rows.items()
            if url in self.stored_rows and row.gone_at != self.stored_rows[url].gone_at
        ]
        changed_urls = [
            *self.response_bodies,
            *gone_or_restored_urls,
            *self.failures,
            *self.recovered_urls,
            *self.moved_urls.values(),
        ]
        rows = (self.get_current_row(url) for url in dict.fromkeys(changed_urls))
        case_queue.enqueue_pages(transaction, ((row.url, row.site) for row in rows if row))
