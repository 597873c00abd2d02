"""Dispatch of content to the reader for its format. Readers are imported on first use, to keep startup fast."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from simindex.errors import ContentError
from simindex.formats.csv import has_csv_header
from simindex.formats.detection import ContentFormat, build_binary_content_error
from simindex.formats.limits import (
    MAX_DOCUMENT_BYTES,
    MAX_LISTING_DEPTH,
    MAX_PAGE_BYTES,
    MAX_RECORD_BYTES,
    build_size_limit_error,
)
from simindex.formats.singlefile import is_singlefile_page, read_singlefile_page
from simindex.formats.streams import ByteChunks, read_all_bytes
from simindex.models.pages import RawPage
from simindex.models.sources import DiscoveredUrl, ReadResult, SourceProvenance


def read_by_format(
    content_format: ContentFormat, head: bytes, chunks: ByteChunks, provenance: SourceProvenance, page: RawPage
) -> Iterator[ReadResult | DiscoveredUrl]:
    """Yield the pages, URLs and per-record failures in a file or response body.

    Args:
        content_format: The detected format of the content.
        head: The first bytes of the decompressed content.
        chunks: The entire decompressed content, including `head`.
        provenance: The source of the content, which the pages of a multi-page format inherit.
        page: The key and attributes to use if the content is a single page.

    Raises:
        ContentError: If the content is unsupported, corrupt or too large.
    """
    # Detection knows only the standard column names, so it can miss a table with the user's own.
    may_be_table = content_format in ("text", "html") and not page.is_fetched
    if may_be_table and provenance.field_mapping and has_csv_header(head, provenance.field_mapping):
        content_format = "csv"
    path = page.content if isinstance(page.content, Path) else None
    is_upload = not (provenance.is_trusted or page.is_fetched)
    match content_format:
        case "binary":
            raise build_binary_content_error(head)
        case "html" | "text" | "xml" | "mail" | "markdown":
            content_kind = page.content_kind or ("text" if content_format == "text" else "html")
            yield read_single_page(content_format, head, chunks, replace(page, content_kind=content_kind))
        case "pdf" | "office":
            # Text extraction is deferred to the worker process that parses the page.
            yield replace(page, content=read_all_bytes(chunks, MAX_DOCUMENT_BYTES), content_kind=None)
        case "mbox":
            from simindex.formats.mail import read_mailbox

            yield from read_mailbox(chunks, provenance)
        case "csv":
            from simindex.formats.tables import read_csv

            yield from read_csv(head, chunks, provenance)
        case "workbook":
            from simindex.formats.workbooks import read_workbook

            yield from read_workbook(head, chunks, provenance)
        case "parquet":
            from simindex.formats.dataframes import read_parquet

            yield from read_parquet(chunks, provenance, path, is_upload=is_upload)
        case "arrow":
            from simindex.formats.dataframes import read_arrow

            yield from read_arrow(head, chunks, provenance, path, is_upload=is_upload)
        case "json":
            from simindex.formats.jsonlines import read_json

            yield from read_json(head, chunks, provenance)
        case "warc":
            from simindex.formats.archives import read_warc

            yield from read_warc(chunks, provenance)
        case "wacz":
            from simindex.formats.archives import read_wacz

            yield from read_wacz(chunks, provenance)
        case "mhtml":
            from simindex.formats.archives import read_mhtml

            yield read_mhtml(read_all_bytes(chunks, MAX_RECORD_BYTES), provenance, page)
        case "sitemap" | "urls" | "feed":
            from simindex.formats.listings import read_listing

            if provenance.depth >= MAX_LISTING_DEPTH:
                reason = f"sitemaps or feeds nested deeper than the limit of {MAX_LISTING_DEPTH}"
                raise ContentError("over-limit", reason)
            yield from read_listing(content_format, head, chunks, provenance)


def read_single_page(content_format: ContentFormat, head: bytes, chunks: ByteChunks, page: RawPage) -> RawPage:
    """Return `page` with the HTML or text in `chunks`, and with the title and date if a document declares them.

    Raises:
        ContentError: If the content is unreadable or too large.
    """
    match content_format:
        case "pdf":
            from simindex.formats.pdf import read_pdf

            page = read_pdf(chunks, page)
        case "office":
            from simindex.formats.office import read_office_document

            page = read_office_document(read_all_bytes(chunks, MAX_DOCUMENT_BYTES), page)
        case "mail":
            from simindex.formats.mail import read_mail

            page = read_mail(read_all_bytes(chunks, MAX_DOCUMENT_BYTES), page)
        case "markdown":
            from simindex.formats.markdown import read_markdown

            page = read_markdown(read_all_bytes(chunks, MAX_PAGE_BYTES), page)
        case _ if is_singlefile_page(head):
            return read_singlefile_page(head, chunks, page)
        case _:
            return replace(page, content=read_all_bytes(chunks, MAX_PAGE_BYTES))
    assert isinstance(page.content, str)
    if len(page.content) > MAX_PAGE_BYTES:
        raise ContentError("over-limit", f"its text is {build_size_limit_error(MAX_PAGE_BYTES)}")
    return page
