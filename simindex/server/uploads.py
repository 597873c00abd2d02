"""Conversion of uploaded files to page sources. A file name is used in messages only, and never as a path."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from simindex.errors import ContentError, PageError
from simindex.formats.streams import cap_stream_size, decompress_stream
from simindex.models.pages import RawPage
from simindex.models.sources import DiscoveredUrl, ReadFailure, SourceProvenance
from simindex.server.settings import MAX_BODY_BYTES
from simindex.sources.files import read_stream


@dataclass(frozen=True, slots=True)
class FileUpload:
    """The display name and the content of an uploaded file."""

    name: str
    content: bytes


type PageInput = str | Mapping[str, Any] | RawPage | FileUpload
"""A page in a request: a URL or stored key, a record, pasted text, or a file."""


def iter_upload_items(upload: FileUpload) -> Iterator[RawPage | DiscoveredUrl | ReadFailure]:
    """Yield the pages, URLs and failures in `upload`, of any format. A failure without a URL gets `upload.name`."""
    try:
        _, decompressed_chunks = decompress_stream(iter([upload.content]))
        chunks = cap_stream_size(decompressed_chunks, MAX_BODY_BYTES)
    except ContentError as error:
        yield ReadFailure(upload.name, "failed", error.code, error.reason)
        return
    for item in read_stream(chunks, SourceProvenance(display_name=upload.name, is_trusted=False)):
        if isinstance(item, ReadFailure):
            yield replace(item, url=item.url or upload.name)
        elif isinstance(item, RawPage | DiscoveredUrl):
            yield item


def resolve_page_source(page_input: PageInput) -> str | Mapping[str, Any] | RawPage:
    """Return `page_input` as a source for `Index`. Raise PageError for an upload that is not one readable page."""
    if not isinstance(page_input, FileUpload):
        return page_input
    match list(islice(iter_upload_items(page_input), 2)):
        case [RawPage() as page]:
            return page
        case [ReadFailure() as failure, *_]:
            raise PageError(page_input.name, failure.reason, failure.code)
    raise PageError(
        page_input.name, "not one page, but a list or an archive; `simindex query` reads those", "several-pages"
    )
