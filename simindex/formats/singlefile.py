"""Reader for pages saved by the SingleFile browser extension, which embeds all images as Base64 data URLs."""

import os
import re
from dataclasses import replace

from simindex.dates import format_timestamp
from simindex.errors import PageError
from simindex.formats.limits import MAX_DOCUMENT_BYTES, MAX_PAGE_BYTES
from simindex.formats.streams import ByteChunks, cap_stream_size, read_all_bytes
from simindex.models.pages import RawPage
from simindex.urls import build_file_key, get_normalized_url_site, normalize_url

_COMMENT_START_PATTERN = re.compile(rb"<!--\s*(?:Page saved with|Archive processed by) SingleFile\s")
"""The start of the comment in which SingleFile records the URL and the time of saving."""
_SAVED_URL_PATTERN = re.compile(rb"\n\s*url: (?P<url>\S+)")
_SAVED_DATE_PATTERN = re.compile(rb"saved date: \w+ (?P<date>\w+ \d+ \d{4} [\d:]{8} GMT[+-]\d{4})")
_BASE64_MARKER = b";base64,"
_BASE64_PAYLOAD_PATTERN = re.compile(rb"[A-Za-z0-9+/=]*")


def is_singlefile_page(head: bytes) -> bool:
    return _COMMENT_START_PATTERN.search(head) is not None


def read_singlefile_page(head: bytes, chunks: ByteChunks, page: RawPage) -> RawPage:
    """Return `page` with the HTML in `chunks` without its embedded data, keyed by the URL that it was saved from.

    A fetched page keeps its key, because a server must not be able to claim another URL.
    """
    stripped_chunks = _strip_base64_data(cap_stream_size(chunks, MAX_DOCUMENT_BYTES))
    page = replace(page, content=read_all_bytes(stripped_chunks, MAX_PAGE_BYTES), content_kind="html")
    if page.is_fetched:
        return page
    _, comment_onward = _COMMENT_START_PATTERN.split(head, maxsplit=1)
    comment, _, _ = comment_onward.partition(b"-->")
    url = _parse_saved_url(comment)
    if url is None:
        return page
    return replace(
        page,
        url=url,
        key_type="url",
        origin=page.url or page.origin,
        site=page.site if _has_explicit_site(page) else get_normalized_url_site(url),
        captured_at=_parse_saved_date(comment),
        aliases=(page.url,) if page.url else (),
    )


def _parse_saved_url(comment: bytes) -> str | None:
    """Return the normalized URL in SingleFile's `comment`, or None if it is missing or invalid."""
    match = _SAVED_URL_PATTERN.search(b"\n" + comment)
    if match is None:
        return None
    try:
        return normalize_url(match["url"].decode(errors="replace"))
    except PageError:
        return None


def _parse_saved_date(comment: bytes) -> str | None:
    """Return the time in SingleFile's `comment` in ISO 8601, or None if it is missing or invalid."""
    match = _SAVED_DATE_PATTERN.search(comment)
    if match is None:
        return None
    from email.utils import parsedate_to_datetime

    try:
        saved_at = parsedate_to_datetime(match["date"].decode().replace("GMT", ""))
        return format_timestamp(int(saved_at.timestamp()))
    except ValueError, OverflowError:
        return None


def _has_explicit_site(page: RawPage) -> bool:
    """Return whether the user set the site of `page`. By default, the site of a file is its source directory."""
    if not page.site:
        return False
    is_source_directory = os.path.isabs(page.site) and build_file_key(page.site) == page.origin  # noqa: PTH117
    return not is_source_directory


def _strip_base64_data(chunks: ByteChunks) -> ByteChunks:
    """Yield `chunks` with each ";base64," marker and its payload replaced by ","."""
    carry_over = b""
    is_in_payload = False
    for chunk in chunks:
        first_segment, *payload_segments = (carry_over + chunk).split(_BASE64_MARKER)
        segments = [_strip_leading_payload(first_segment) if is_in_payload else first_segment]
        segments += map(_strip_leading_payload, payload_segments)
        # The payload continues in the next chunk if nothing follows it in this one.
        is_in_payload = (is_in_payload or bool(payload_segments)) and not segments[-1]
        output = b",".join(segments)
        # The last bytes are carried over, because a marker may span two chunks.
        carry_over_start = len(output) - min(len(segments[-1]), len(_BASE64_MARKER) - 1)
        yield output[:carry_over_start]
        carry_over = output[carry_over_start:]
    yield carry_over


def _strip_leading_payload(segment: bytes) -> bytes:
    return _BASE64_PAYLOAD_PATTERN.sub(b"", segment, count=1)
