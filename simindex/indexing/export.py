"""Export the index as JSON records from which `add` can rebuild it."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

import orjson

from simindex.indexing.index_state import attach_index_state, iter_index_state
from simindex.indexing.page_history import HISTORY_FIELD, serialize_page_history
from simindex.sources.site_sections import SiteSection
from simindex.sources.stored_pages import list_candidate_keys
from simindex.storage import Transaction, fetch_state, pages, repeated_urls, texts, versions
from simindex.storage.pages import PageRow
from simindex.text.document import Document
from simindex.text.summarizer import build_summary_fields

EXPORT_BATCH_SIZE = 200
"""The number of pages whose texts are in memory at a time."""


def export_pages(
    transaction: Transaction, section: SiteSection | None, summary_length: int
) -> Iterator[dict[str, Any]]:
    """Return an iterator over one record per page.

    Args:
        transaction: The snapshot to export.
        section: Export only this section's pages. If None, export all pages and the state of the index.
        summary_length: The number of summary sentences to add to each record, or 0 for no summary.
    """
    records = _iter_page_records(transaction, section or SiteSection(), summary_length)
    if section is not None:
        return records
    return attach_index_state(records, iter_index_state(transaction))


def _iter_page_records(transaction: Transaction, section: SiteSection, summary_length: int) -> Iterator[dict[str, Any]]:
    page_rows = (page for page, _, _ in section.scan_pages(transaction))
    repeats_by_url = repeated_urls.get_repeated_urls_by_page(transaction)
    for batch in batched(page_rows, EXPORT_BATCH_SIZE, strict=False):
        urls = [page.url for page in batch]
        text_ids = {page.text_id for page in batch}
        texts_by_id = {text_row.id: text_row for text_row in texts.get_texts_by_id(transaction, text_ids)}
        aliases_by_url = pages.get_aliases_by_url(transaction, urls)
        options_by_url = fetch_state.get_options_by_url(transaction, urls)
        versions_by_url = versions.get_versions_by_url(transaction, urls)
        for page in batch:
            document = texts_by_id[page.text_id].to_document()
            history = serialize_page_history(
                page,
                aliases=aliases_by_url.get(page.url, []),
                fetch_options=options_by_url.get(page.url, ""),
                versions=versions_by_url.get(page.url, []),
                repeats=repeats_by_url.get(page.url, []),
            )
            yield _build_record(page, document, history) | build_summary_fields(document, summary_length)


def _build_record(page: PageRow, document: Document, history: dict[str, Any]) -> dict[str, Any]:
    metadata = orjson.loads(page.metadata or "{}")
    key_field = "id" if "id" not in metadata and _is_record_id(page.url) else "url"
    return {
        key_field: page.url,
        "title": document.title,
        "site": page.site,
        "date": page.published,
        "text": document.text,
        **metadata,
        HISTORY_FIELD: history,
    }


def _is_record_id(key: str) -> bool:
    """Return whether `key` is a record's id, as opposed to a normalized URL, a file key or a text hash."""
    return not key.startswith(("file:", "text:")) and list_candidate_keys(key)[-1] != key
