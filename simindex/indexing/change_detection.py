"""Decide whether a stored page is current, and compute the change tokens that the decision compares.

A change token is a string that changes whenever a page's source does:

- for a file, its size and modification time (`sources.files.get_file_change_token`);
- for a URL in a sitemap or feed, the modification time that the listing gives;
- for any other URL that `sync` fetches, a hash of the response body;
- for a record or an archived page, a hash of its content and fields.

A source that has no page under its own URL (an archive, a skipped page, a file whose page was removed) has a source
token instead: its change token, followed by a suffix that identifies how it was read.

Tokens are stored in the index, so a change to how one is computed makes every stored page appear modified.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import NamedTuple, TypeGuard

from simindex.dates import get_current_timestamp
from simindex.errors import ErrorCode, StoreError
from simindex.extraction.extractor import EXTRACTOR_VERSION
from simindex.extraction.soft_errors import SOFT_ERROR_REASONS
from simindex.models.options import ReadOptions
from simindex.models.pages import CacheValidators, PageDirectives, RawPage
from simindex.models.sources import NotModified, has_credential_headers
from simindex.models.status import Failure
from simindex.storage import Store, Transaction, fetch_state, pages
from simindex.storage.fetch_state import ChangeTokenRow
from simindex.storage.pages import PageRow

LOOKUP_BATCH_SIZE = 500
"""The maximum number of pages that are held in memory while their stored state is looked up."""
MAX_LOOKUP_BATCH_BYTES = 4_000_000
"""The content size above which a lookup batch is processed before it is full."""
PLACEHOLDER_ERROR_CODES: tuple[ErrorCode, ...] = (
    "stand-in",
    "leads-elsewhere",
    "too-little-text",
    "needs-render",
    *SOFT_ERROR_REASONS,
)
"""The error codes for a server that responds, but with something other than the requested page."""

_TOKEN_DIGEST_BYTES = 12
_REMOVED_TOKEN_SUFFIX = "removed"


class UnchangedRecord(NamedTuple):
    """A local page that is already stored, reduced to the fields that detect a duplicate key in its source."""

    url: str
    origin: str
    row_number: int | None
    record_id: str | int | None
    digest_prefix: int


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredUrlState:
    """Everything that the index stores about one URL."""

    page: PageRow | None = None
    fetch_options: str = ""
    failure: Failure | None = None
    source_token_row: ChangeTokenRow | None = None
    """Set if reading the URL stored no page under it, as for an archive or a skipped page."""


class ChangeDetector:
    """Compares stored state with sources that `sync` reads with the given serialized options and site override."""

    def __init__(self, fetch_options: str, site: str | None = None) -> None:
        self._fetch_options = fetch_options
        self._site = site
        self._token_suffix = f"{EXTRACTOR_VERSION}:{_hash_content(fetch_options)}"

    def build_source_token(self, change_token: str | None) -> str:
        """Return the source token, which also changes with the extractor version and the fetch options."""
        return f"{change_token or ''}:{self._token_suffix}"

    def matches_source_token(self, state: StoredUrlState, change_token: str | None) -> bool:
        """Return whether the source had `change_token` when it was last read with these options, or was removed."""
        if state.source_token_row is None:
            return False
        expected_tokens = (self.build_source_token(change_token), build_removed_token(change_token))
        return state.source_token_row.change_token in expected_tokens

    def is_file_current(self, state: StoredUrlState, change_token: str) -> bool:
        """Return whether reading a file that now has `change_token` would leave the index as it is."""
        if self.matches_source_token(state, change_token):
            return True
        page = state.page
        return page is not None and page.change_token == change_token and not _is_page_outdated(page, self._site)

    def is_page_stale(self, page: PageRow, stored_options: str, change_token: str | None) -> bool:
        """Return whether a fetched page is known to be out of date without a request to its server.

        Args:
            page: The stored page.
            stored_options: The serialized options that it was last fetched with.
            change_token: The token that a sitemap or feed now gives for it, or None if there is none.
        """
        has_new_token = change_token is not None and change_token != page.change_token
        return has_new_token or stored_options != self._fetch_options or _is_page_outdated(page, self._site)


def compute_change_token(page: RawPage) -> str | None:
    """Return the change token to store with `page`.

    A record or an archived page gets a hash of its content and fields. Any other page keeps the token that its
    source supplied, which may be None.
    """
    if page.validators.change_token or not _is_local_page(page) or not isinstance(page.content, str | bytes):
        return page.validators.change_token
    hasher = blake2b(_serialize_token_fields(page), digest_size=_TOKEN_DIGEST_BYTES)
    hasher.update(_encode_content(page.content))
    return hasher.hexdigest()


def build_removed_token(change_token: str | None) -> str:
    """Return the source token that stops `sync` from adding a removed page again until its file changes."""
    return f"{change_token}:{_REMOVED_TOKEN_SUFFIX}"


def is_reextraction(raw_page: RawPage, stored_page: PageRow) -> bool:
    """Return whether the source of `stored_page` is unchanged, and only the extractor is newer."""
    if stored_page.extractor_version >= EXTRACTOR_VERSION:
        return False
    validator_pairs = (
        (raw_page.validators.etag, stored_page.etag),
        (raw_page.validators.last_modified, stored_page.last_modified),
        (raw_page.validators.change_token, stored_page.change_token),
    )
    return any(new_value and new_value == stored_value for new_value, stored_value in validator_pairs)


def load_url_states(transaction: Transaction, urls: Sequence[str]) -> dict[str, StoredUrlState]:
    """Return the stored state of each of `urls`. A URL that redirects gets the page of its target."""
    alias_targets = pages.resolve_aliases(transaction, urls)
    page_urls = [*urls, *alias_targets.values()]
    stored_pages = pages.get_pages_by_url(transaction, page_urls)
    options_by_url = fetch_state.get_options_by_url(transaction, page_urls)
    token_rows = fetch_state.get_change_tokens_by_url(transaction, urls)
    failures = fetch_state.get_failures_by_url(transaction, urls)
    states = {}
    for url in urls:
        page = stored_pages.get(url) or stored_pages.get(alias_targets.get(url, url))
        states[url] = StoredUrlState(
            page=page,
            fetch_options=options_by_url.get(page.url if page else url, ""),
            failure=failures.get(url),
            source_token_row=token_rows.get(url),
        )
    return states


def get_stored_validators(store: Store, options: ReadOptions, url: str) -> CacheValidators | None:
    """Return the validators for a conditional request for `url` with `options`.

    The result is None if no page is stored, and empty if the page must be fetched even if it is not modified.
    """
    try:
        with store.begin_read() as transaction:
            page = pages.find_page(transaction, url)
    except StoreError as error:
        if error.code != "no-index":
            raise
        return None
    if page is None:
        return None
    has_new_credentials = has_credential_headers(options) and not page.is_private
    if page.gone_at or has_new_credentials or _is_page_outdated(page, options.site):
        return CacheValidators()
    return CacheValidators(page.etag, page.last_modified, page.change_token)


def get_crawl_validators(page: PageRow, last_visited_at: int) -> CacheValidators | None:
    """Return the validators for a crawl's conditional request for `page`, or None if the crawl needs the body.

    A 304 response has no links. It is sufficient only if the stored version is the one whose links the crawl
    queued at `last_visited_at`.
    """
    is_checked_since_visit = (page.checked_at or 0) > last_visited_at
    if is_checked_since_visit or _is_page_outdated(page, site=None):
        return None
    return CacheValidators(page.etag, page.last_modified)


def detect_unchanged_body(store: Store, options: ReadOptions, page: RawPage) -> RawPage | NotModified:
    """Return `NotModified` if the body of a fetched page is the same as last time, so that it need not be parsed.

    This covers servers that do not support conditional requests. A changed page is returned with the hash of its
    body as its change token. A page that was not fetched, or already has a token, is returned as it is.
    """
    if not page.is_fetched or page.validators.change_token or not isinstance(page.content, bytes | str):
        return page
    body_token = _hash_content(page.content)
    # A redirect that has appeared or disappeared must be recorded, even if the body is the same.
    stored_validators = None if page.aliases else get_stored_validators(store, options, page.url)
    if (
        stored_validators is not None
        and stored_validators.change_token == body_token
        and stored_validators.etag == page.validators.etag
        and not _is_stored_alias(store, page.url)
    ):
        return NotModified(page.url, body_token)
    return replace(page, validators=replace(page.validators, change_token=body_token))


def mark_unchanged_records[T](
    store: Store, items: Iterable[T], site: str | None
) -> Iterator[T | RawPage | UnchangedRecord]:
    """Yield `items` in order, with an `UnchangedRecord` in place of each local page that is already stored.

    Local pages are buffered until a lookup batch is full, so `items` must not come from a slow source such as a pipe.
    `site` is the site that the user assigned to the pages, if any.
    """
    start_time = get_current_timestamp()
    # The URLs that this run has written or is about to write. A lookup may return an obsolete row for them.
    modified_urls: set[str] = set()

    def mark_batch(batch: list[RawPage]) -> Iterator[RawPage | UnchangedRecord]:
        with store.begin_read() as transaction:
            stored_pages = pages.get_pages_by_url(transaction, [page.url for page in batch])
        for page in batch:
            stored_page = stored_pages.get(page.url)
            if (
                stored_page
                and stored_page.stored_at <= start_time
                and page.url not in modified_urls
                and _is_local_page_current(page, stored_page, site)
            ):
                record_id = page.metadata.get("id")
                yield UnchangedRecord(page.url, page.origin, page.row_number, record_id, stored_page.digest_prefix)
                continue
            # `stored_at` identifies a page that this run added, except in the run's first second.
            if stored_page or get_current_timestamp() <= start_time:
                modified_urls.add(page.url)
            yield page

    pending_pages: list[RawPage] = []
    pending_bytes = 0
    for item in items:
        if is_local := _is_local_page(item):
            pending_pages.append(item)
            if isinstance(item.content, str | bytes):
                pending_bytes += len(item.content)
        is_batch_full = len(pending_pages) == LOOKUP_BATCH_SIZE or pending_bytes > MAX_LOOKUP_BATCH_BYTES
        if pending_pages and (is_batch_full or not is_local):
            yield from mark_batch(pending_pages)
            pending_pages = []
            pending_bytes = 0
        if not is_local:
            if isinstance(item, RawPage):
                modified_urls.add(item.url)
            yield item
    if pending_pages:
        yield from mark_batch(pending_pages)


def _is_local_page(item: object) -> TypeGuard[RawPage]:
    """Return whether `item` is a page that was neither fetched nor written by `export`."""
    return isinstance(item, RawPage) and not (item.is_fetched or item.export_data)


def _is_local_page_current(page: RawPage, stored_page: PageRow, site: str | None) -> bool:
    if not stored_page.change_token or stored_page.gone_at or _is_page_outdated(stored_page, site):
        return False
    return stored_page.origin == page.origin and stored_page.change_token == compute_change_token(page)


def _is_page_outdated(page: PageRow, site: str | None) -> bool:
    """Return whether the same content would now be stored differently: by a newer extractor, or under `site`."""
    return page.extractor_version < EXTRACTOR_VERSION or (site is not None and site != page.site)


def _is_stored_alias(store: Store, url: str) -> bool:
    with store.begin_read() as transaction:
        return bool(pages.resolve_aliases(transaction, [url]))


def _serialize_token_fields(page: RawPage) -> bytes:
    """Return the fields that a change token covers besides the content, in the format of the stored tokens."""
    return (
        f"({page.content_kind!a}, {page.title!a}, {page.site!a}, {page.date!a}, {page.captured_at!a}, "
        f"{page.aliases!a}, {page.metadata!a}, {_serialize_token_directives(page.directives)})"
    ).encode()


def _serialize_token_directives(directives: PageDirectives | None) -> str:
    if directives is None:
        return "None"
    # The literal names are part of the hash input. They must not follow a renaming of the class or its fields.
    return (
        f"Directives(canonical={directives.canonical!a}, noindex={directives.noindex!a}, "
        f"hreflang={directives.hreflang!a})"
    )


def _hash_content(content: bytes | str) -> str:
    return blake2b(_encode_content(content), digest_size=_TOKEN_DIGEST_BYTES).hexdigest()


def _encode_content(content: bytes | str) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content
