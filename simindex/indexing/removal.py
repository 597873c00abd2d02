"""Delete pages and old versions from the index, together with the data that only they refer to."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from simindex.dates import get_current_timestamp
from simindex.errors import UsageError, require_non_blank
from simindex.indexing.change_detection import build_removed_token
from simindex.indexing.text_writer import delete_unreferenced_texts
from simindex.models.status import Removal
from simindex.sources.site_names import split_site_name
from simindex.sources.site_sections import find_section
from simindex.sources.stored_pages import find_stored_page, list_candidate_keys
from simindex.storage import Store, Transaction, fetch_state, pages, sync_state, versions
from simindex.storage.pages import PageRow
from simindex.urls import build_source_key, redact_url


def remove_pages(store: Store, names: Iterable[str | Path] | None, site: str | None) -> list[Removal]:
    """Remove the pages with the keys, URLs or paths in `names`, and all pages of `site`, in one transaction.

    A name that has only a recorded failure, and no page, also counts as removed.

    Raises:
        UsageError: Both `names` and `site` are None, or a name is blank. Nothing is removed.
    """
    if names is None and site is None:
        raise UsageError("remove", "specify the keys of the pages to remove, or a site")
    removals = []
    pages_by_url: dict[str, PageRow] = {}
    with store.begin_write() as transaction:
        if site is not None:
            require_non_blank("site", site)
            pages_by_url = {page.url: page for page in _find_site_pages(transaction, site)}
            removals = [Removal(url, True) for url in pages_by_url] or [Removal(site, False)]
        for name in () if names is None else names:
            require_non_blank("key", name)
            failures = fetch_state.get_failures_by_url(transaction, list_candidate_keys(name))
            fetch_state.delete_failures(transaction, failures)
            page = find_stored_page(transaction, name)
            if page is None:
                display_name = next(iter(failures), redact_url(str(name)))
                removals.append(Removal(display_name, bool(failures)))
            elif page.url not in pages_by_url:
                pages_by_url[page.url] = page
                removals.append(Removal(page.url, True))
        _delete_pages(transaction, pages_by_url)
        watches = sync_state.list_watches(transaction)
        watched_sources = {build_source_key(watch.source): watch.source for watch in watches}
    store.purge_deleted_data()

    for position, removal in enumerate(removals):
        if removed_page := pages_by_url.get(removal.url):
            removals[position] = replace(removal, watch=_find_watched_source(removed_page, watched_sources))
    return removals


def prune_versions(store: Store, keep_count: int | None, older_than_seconds: int | None) -> int:
    """Delete the earlier versions that were replaced at least `older_than_seconds` ago, and return their number.

    The newest `keep_count` earlier versions of each page are kept.

    Raises:
        UsageError: Both limits are None, or one is negative.
    """
    if keep_count is None and older_than_seconds is None:
        raise UsageError("prune", "specify keep or older_than; keep=0 deletes all earlier versions")
    keep_count = keep_count or 0
    older_than_seconds = older_than_seconds or 0
    if keep_count < 0:
        raise UsageError("keep", f"must be 0 or more, got {keep_count}")
    if older_than_seconds < 0:
        raise UsageError("older_than", f"must be 0 or more, got {older_than_seconds}")
    with store.begin_write() as transaction:
        cutoff_time = get_current_timestamp() - older_than_seconds
        deleted_count = versions.prune_versions(transaction, keep_count=keep_count, replaced_before=cutoff_time)
    store.reclaim_space()
    store.purge_deleted_data()
    return deleted_count


def _find_site_pages(transaction: Transaction, site: str) -> list[PageRow]:
    """Return the pages of `site`, without those of its subdomains and subdirectories.

    Other commands include those. Removal is irreversible, so each site to remove must be named.
    """
    section = find_section(transaction, site)
    if section is None:
        return []
    section_pages = (page for page, _, _ in section.scan_pages(transaction))
    return [page for page in section_pages if page.site and split_site_name(page.site)[0] == section.site]


def _delete_pages(transaction: Transaction, pages_by_url: Mapping[str, PageRow]) -> None:
    """Delete pages with their versions, failures and texts, and stop `sync` from adding their files again."""
    pages.delete_pages(transaction, pages_by_url)
    versions.delete_versions(transaction, pages_by_url)
    removed_tokens = {
        url: build_removed_token(page.change_token)
        for url, page in pages_by_url.items()
        if url.startswith("file:") and page.change_token
    }
    fetch_state.upsert_change_tokens(transaction, removed_tokens, get_current_timestamp())
    fetch_state.delete_failures(transaction, pages_by_url)
    delete_unreferenced_texts(transaction, {page.text_id for page in pages_by_url.values()})


def _find_watched_source(page: PageRow, sources_by_key: Mapping[str, str]) -> str | None:
    """Return the watched source that is `page` itself, lists it or contains it, if there is one."""
    for key, source in sources_by_key.items():
        is_parent_directory = key.startswith("file:") and page.origin.startswith(f"{key}/")
        if key in (page.url, page.origin) or is_parent_directory:
            return source
    return None
