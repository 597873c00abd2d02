"""Worker tasks for API requests and form submissions.

Arguments and results are picklable, so that a task can run in any process.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from simindex.errors import PageError
from simindex.index import Index
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure
from simindex.models.status import Outcome
from simindex.reports.json import format_json_line
from simindex.reports.problems import DisplayProblem
from simindex.server.submissions import PendingUrl, SubmittedPage, truncate_submitted_pages
from simindex.server.uploads import FileUpload, PageInput, iter_upload_items, resolve_page_source
from simindex.server.url_input import strip_trailing_han_text
from simindex.sources.loader import PageSource, drop_source_content

_MAX_ERROR_RESOURCE_LENGTH = 200


def warm_up_index(index: Index) -> None:
    """Run a dummy query to load the modules and the dictionary. Raise StoreError if `index` cannot be searched."""
    list(index.query({"text": "The first query loads the dictionary. 第一次查询要先载入词典，以后就不必等了。"}))


def run_task_if_stored[R](
    index: Index, keys: Sequence[str], task: Callable[..., R], pages: Sequence[PageInput], task_options: dict[str, Any]
) -> R | None:
    """Return `task(index, *pages, **task_options)`, or None if one of `keys` is not stored and would be fetched."""
    try:
        for key in keys:
            index.show(key)
    except PageError:
        return None
    return task(index, *pages, **task_options)


def query_page(index: Index, /, page: PageInput, *ignored_pages: PageInput, **query_options: Any) -> str:
    """Return the `Answer` for `page` as JSON. Raise PageError if `page` cannot be read."""
    ignore_text = list(map(resolve_page_source, ignored_pages))
    for answer in index.query([resolve_page_source(page)], ignore_text=ignore_text, jobs=1, **query_options):
        if answer.error:
            raise PageError(answer.url, answer.error, answer.code)
        return format_json_line(answer)
    raise PageError(str(page)[:_MAX_ERROR_RESOURCE_LENGTH], "the source contains no page", "empty")


def query_pages(
    index: Index, /, pages: Sequence[PageInput], ignored_pages: Sequence[PageInput], **query_options: Any
) -> str:
    """Return the answers for `pages` as JSON. A page that cannot be read has an answer with its error."""
    sources: list[PageSource] = []
    for page in pages:
        try:
            sources.append(resolve_page_source(page))
        except PageError as error:
            sources.append(ReadFailure(error.resource, "failed", error.code, error.reason))
    ignore_text = list(map(resolve_page_source, ignored_pages))
    return format_json_line({"answers": list(index.query(sources, ignore_text=ignore_text, jobs=1, **query_options))})


def compare_pages(
    index: Index, /, a: PageInput, b: PageInput, *ignored_pages: PageInput, **compare_options: Any
) -> str:
    """Return the `Comparison` of `a` and `b` as JSON, without the text of `ignored_pages`."""
    source_a, source_b, *ignore_text = map(resolve_page_source, (a, b, *ignored_pages))
    return format_json_line(index.compare(source_a, source_b, ignore_text=ignore_text, **compare_options))


def add_pages(index: Index, /, pages: Sequence[PageInput], **add_options: Any) -> list[Outcome]:
    """Add `pages` to `index`, and return their outcomes. Those of unreadable uploads come last."""
    sources = []
    failed_outcomes = []
    for page in pages:
        try:
            sources.append(resolve_page_source(page))
        except PageError as error:
            failed_outcomes.append(Outcome(error.resource, "failed", error.reason, error.code))
    return [*index.add(sources, jobs=1, **add_options), *failed_outcomes]


def find_stored_key(index: Index, *candidate_keys: str) -> str | None:
    """Return the stored key for the first of `candidate_keys` that identifies a stored page, or None."""
    for key in candidate_keys:
        with suppress(PageError):
            return index.show(key).url
    return None


def read_page(index: Index, source: RawPage | str, options: ReadOptions) -> SubmittedPage:
    """Parse or fetch `source`. A failure is returned as a problem, so that it does not abort a batch."""
    try:
        return drop_source_content(index.read(source, options=options))
    except PageError as error:
        return DisplayProblem.from_error(error)


def read_submitted_url(index: Index, pending_url: PendingUrl, options: ReadOptions) -> SubmittedPage:
    """Look up or fetch `pending_url`. If that fails, try it without any Han text that may have been typed after it."""
    page = _read_url(index, pending_url.user_input, options)
    if isinstance(page, DisplayProblem) and (shorter_url := strip_trailing_han_text(pending_url.user_input)):
        # Text after a slash may be a path segment, whose parent is a list of pages and not the page to fetch.
        retry = (
            find_stored_key(index, shorter_url) if shorter_url.endswith("/") else _read_url(index, shorter_url, options)
        )
        return page if retry is None or isinstance(retry, DisplayProblem) else retry
    return page


def _read_url(index: Index, url: str, options: ReadOptions) -> SubmittedPage:
    """Return the key of the stored page for `url`, or else fetch it.

    A URL without a scheme is looked up with both schemes, with and without "www.". It is fetched over HTTPS, and over
    HTTP if that gets no response.
    """
    if "://" in url or url.startswith("text:"):
        return find_stored_key(index, url) or read_page(index, url, options)
    url_without_www = url[len("www.") :] if url.lower().startswith("www.") else url
    url_variants = (
        f"{scheme}://{variant}"
        for variant in (url, url_without_www, f"www.{url_without_www}")
        for scheme in ("https", "http")
    )
    page = find_stored_key(index, url, *url_variants) or read_page(index, f"https://{url}", options)
    if isinstance(page, DisplayProblem) and page.code == "no-answer":
        return read_page(index, f"http://{url}", options)
    return page


def read_uploads(index: Index, uploads: Sequence[FileUpload], options: ReadOptions) -> list[SubmittedPage | PendingUrl]:
    """Return the pages in `uploads` and the URLs in those that are lists, up to the limits of one submission."""
    return truncate_submitted_pages(page for upload in uploads for page in _iter_upload_pages(index, upload, options))


def _iter_upload_pages(index: Index, upload: FileUpload, options: ReadOptions) -> Iterator[SubmittedPage | PendingUrl]:
    is_empty = True
    for item in iter_upload_items(upload):
        is_empty = False
        if isinstance(item, ReadFailure):
            yield DisplayProblem(item.code, item.url, item.reason)
        elif isinstance(item, RawPage):
            # The file name is more useful than a content hash as the key to display.
            raw_page = replace(item, url=upload.name) if item.key_type == "hash" else item
            yield read_page(index, raw_page, options)
        else:
            yield PendingUrl(item.url)
    if is_empty:
        yield DisplayProblem("empty", upload.name)
