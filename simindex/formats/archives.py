"""Readers for web archives: WARC, WET, WACZ and MHTML."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any, Literal

from simindex.dates import to_iso_date
from simindex.errors import ContentError, PageError
from simindex.extraction.directives import parse_header_directives
from simindex.formats.detection import detect_format
from simindex.formats.limits import MAX_DECOMPRESSION_RATIO, MAX_PAGE_BYTES, build_size_limit_error
from simindex.formats.streams import (
    CHUNK_BYTES,
    HEAD_BYTES,
    ByteChunks,
    cap_stream_size,
    decompress_stream,
    iter_file_chunks,
    open_chunk_reader,
    read_all_bytes,
)
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure, ReadResult, SourceProvenance, build_read_failure
from simindex.models.status import Tally
from simindex.urls import get_normalized_url_site, is_http_url, normalize_url

_HTML_MEDIA_TYPES = ("text/html", "application/xhtml+xml")
_UNSPECIFIED_MEDIA_TYPES = ("", "application/http")
_PAGE_RECORD_TYPES = ("response", "resource", "conversion")
_WARC_MEMBER_PATTERN = re.compile(r"^archive/.*\.warc(?:\.\w+)?$")
_TEXT_FILE_URL_PATTERN = re.compile(r"(?<!/robots)\.txt$")
_PADDED_SOFT_BREAK_PATTERN = re.compile(rb"=[ \t]++(?=\r?\n)")
"""Quoted-printable allows whitespace after the "=" of a soft line break, but Python's decoder does not."""


class _SkippedRecordError(Exception):
    """A WARC record contains no page. The message is the reason under which the tally counts it."""


def read_warc(chunks: ByteChunks, provenance: SourceProvenance) -> Iterator[ReadResult]:
    """Yield the pages of a WARC or WET archive, then its Tally. If it is corrupt, a ReadFailure precedes the Tally."""
    from fastwarc.warc import ArchiveIterator

    page_count = 0
    skip_counts = Counter[str]()
    archive_errors: list[ContentError] = []

    def iter_intact_chunks() -> ByteChunks:
        # The parser reads ahead, and on an exception would discard the valid records in its buffer.
        try:
            yield from chunks
        except ContentError as error:
            archive_errors.append(error)

    try:
        for record in ArchiveIterator(open_chunk_reader(iter_intact_chunks()), parse_http=False, stream_detect=False):
            try:
                page = _read_warc_record(record, provenance)
            except _SkippedRecordError as error:
                skip_counts[str(error)] += 1
            except PageError as error:
                skip_counts["unreadable"] += 1
                yield build_read_failure(error.resource, error, provenance.origin)
            else:
                page_count += 1
                yield page
    except (OSError, ValueError, EOFError) as error:
        archive_errors.append(ContentError("damaged", str(error)))
    if archive_errors:
        record_count = page_count + skip_counts.total()
        reason = f"the archive is truncated or damaged after {record_count} records ({archive_errors[0]})"
        yield ReadFailure(provenance.origin, "failed", "damaged", reason)
    yield Tally(provenance.origin, page_count, dict(skip_counts))


def read_wacz(chunks: ByteChunks, provenance: SourceProvenance) -> Iterator[ReadResult]:
    """Yield the pages of the WARC files in a WACZ archive, then one combined Tally.

    Raises:
        ContentError: If the ZIP container is corrupt or has no WARC file.
    """
    import tempfile

    page_count = 0
    skip_counts = Counter[str]()
    # A ZIP file must be seekable, because its central directory is at the end.
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        for result in _read_wacz_members(file, provenance):
            if isinstance(result, Tally):
                page_count += result.read
                skip_counts.update(result.skipped)
            else:
                yield result
    yield Tally(provenance.origin, page_count, dict(skip_counts))


def read_mhtml(data: bytes, provenance: SourceProvenance, page: RawPage) -> RawPage:
    """Return `page` with the main HTML part of the MHTML `data`, keyed by its original URL if that is recorded.

    Raises:
        ContentError: If there is no HTML part, or it is too large.
    """
    from email import message_from_bytes

    message = message_from_bytes(_PADDED_SOFT_BREAK_PATTERN.sub(b"=", data.lstrip()))
    html_part = next((part for part in message.walk() if part.get_content_type() in _HTML_MEDIA_TYPES), None)
    content = html_part.get_payload(decode=True) if html_part else None
    if html_part is None or not isinstance(content, bytes):
        raise ContentError("not-a-page", "an MHTML archive with no HTML in it")
    if len(content) > MAX_PAGE_BYTES:
        raise build_size_limit_error(MAX_PAGE_BYTES)
    page = replace(page, content=content, content_kind="html")
    location_header = str(message["Snapshot-Content-Location"] or html_part["Content-Location"])
    try:
        # A long header is folded, which inserts whitespace into the URL.
        url = normalize_url("".join(location_header.split()))
    except PageError:
        return page
    return replace(
        page,
        url=url,
        key_type="url",
        is_fetched=False,
        origin=provenance.origin,
        site=provenance.site or get_normalized_url_site(url),
        captured_at=to_iso_date(message["Date"]),
        aliases=(page.url,) if page.url else (),
    )


def _read_wacz_members(file: IO[bytes], provenance: SourceProvenance) -> Iterator[ReadResult]:
    """Yield the results of `read_warc` for each WARC file in the ZIP `file`."""
    import zipfile

    try:
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if _WARC_MEMBER_PATTERN.search(member.filename)]
            if not members:
                raise ContentError("not-a-page", "a WACZ archive with no WARC file in it")
            for member in members:
                max_bytes = max(MAX_PAGE_BYTES, MAX_DECOMPRESSION_RATIO * member.compress_size)
                with archive.open(member) as warc_file:
                    _, chunks = decompress_stream(iter_file_chunks(warc_file))
                    yield from read_warc(cap_stream_size(chunks, max_bytes), provenance)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ContentError("damaged", f"the WACZ archive is truncated or damaged: {error}") from None


def _read_warc_record(record: Any, provenance: SourceProvenance) -> RawPage:
    """Consume a FastWARC `record` and return its page.

    Raises:
        _SkippedRecordError: If the record contains no page.
        PageError: If this record is unreadable, but the following ones may be valid.
        ValueError, EOFError: If the archive is corrupt or truncated.
    """
    headers = record.headers
    record_type = headers.get("WARC-Type", "untyped").lower()
    if "\n" in record_type:
        raise ValueError("its line endings were converted from CRLF, for example by a text editor")
    if record_type not in _PAGE_RECORD_TYPES:
        _consume_block(record, max_bytes=0)
        raise _SkippedRecordError(f"{record_type} record")
    # Wget encloses the URI in angle brackets.
    target_uri = headers.get("WARC-Target-URI", "").strip("<> ")
    block_size = record.content_length
    is_oversized = block_size > MAX_PAGE_BYTES
    # Of an oversized record only the HTTP headers are needed, to decide whether to skip it or report it.
    block = _consume_block(record, max_bytes=CHUNK_BYTES if is_oversized else block_size)
    if not is_http_url(target_uri):
        raise _SkippedRecordError("not a web address")
    url = normalize_url(target_uri)

    content_type = headers.get("Content-Type", "")
    # Some crawlers write the body without HTTP headers, even in a response record.
    has_http_headers = record_type == "response" and block.startswith(b"HTTP/")
    directives = None
    try:
        if has_http_headers:
            http_headers = _parse_http_response(block, "none").http_headers
            if http_headers.status_code != 200:
                raise _SkippedRecordError(f"HTTP {http_headers.status_code}")
            content_type = http_headers.get("Content-Type", "")
            directives = parse_header_directives(url, http_headers.astuples())
        media_type = content_type.partition(";")[0].strip().lower()
        is_text = media_type == "text/plain" and (record_type == "conversion" or _TEXT_FILE_URL_PATTERN.search(url))
        is_untyped = media_type in _UNSPECIFIED_MEDIA_TYPES
        if not (is_text or is_untyped or media_type in _HTML_MEDIA_TYPES):
            raise _SkippedRecordError("not HTML")
        if is_oversized:
            raise build_size_limit_error(MAX_PAGE_BYTES)
        body = _decompress_body(_decode_http_body(block) if has_http_headers else block)
    except ContentError as error:
        raise PageError(url, str(error), error.code) from None
    except (OSError, ValueError) as error:
        raise PageError(url, str(error), "damaged") from None

    _require_page_body(body, must_be_html=is_untyped)
    return RawPage(
        url=url,
        content=body,
        content_kind="text" if is_text else "html",
        origin=provenance.origin,
        site=provenance.site or get_normalized_url_site(url),
        directives=directives,
        is_truncated="WARC-Truncated" in headers,
        captured_at=to_iso_date(headers.get("WARC-Date")) or to_iso_date(headers.get("Memento-Datetime")),
    )


def _consume_block(record: Any, max_bytes: int) -> bytes:
    """Return the first `max_bytes` of the block of `record`. The remainder is consumed to detect truncation."""
    block = bytes(record.reader.read(max_bytes)) if max_bytes else b""
    has_length = record.headers.get("Content-Length", "").isdecimal()
    if not has_length or len(block) + record.reader.consume() < record.content_length:
        raise EOFError("it ends inside a record")
    return block


def _parse_http_response(block: bytes, decoding: Literal["none", "transfer", "all"]) -> Any:
    """Return a FastWARC record for the HTTP response in `block`, whose reader undoes the encodings in `decoding`."""
    from fastwarc.warc import WarcRecord

    record = WarcRecord()
    record.is_http = True
    record.set_bytes_content(block)
    record.parse_http(auto_decode=decoding, quirks_mode=True, strict_mode=False)
    return record


def _decode_http_body(block: bytes) -> bytes:
    """Return the body of the HTTP response in `block`, with as many of its declared encodings undone as possible."""
    # Some crawlers store the decoded body, but keep the Content-Encoding and Transfer-Encoding headers.
    for decoding in ("all", "transfer"):
        try:
            body = read_all_bytes(iter_file_chunks(_parse_http_response(block, decoding).reader), MAX_PAGE_BYTES)
        except OSError, ValueError:
            continue
        if body:
            return body
    return bytes(_parse_http_response(block, "none").reader.read())


def _decompress_body(body: bytes) -> bytes:
    """Return `body` without any compression that its headers did not declare."""
    _, chunks = decompress_stream(iter([body]))
    return read_all_bytes(chunks, MAX_PAGE_BYTES)


def _require_page_body(body: bytes, *, must_be_html: bool) -> None:
    """Raise _SkippedRecordError if `body` is empty or binary, or if it is not HTML although it `must_be_html`."""
    if not body:
        raise _SkippedRecordError("empty")
    content_format = detect_format(body[:HEAD_BYTES])
    if content_format == "binary" or (must_be_html and content_format != "html"):
        raise _SkippedRecordError("not HTML")
