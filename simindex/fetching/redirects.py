"""Parses the redirect of a response from its Location header, its Refresh header or a meta refresh."""

import re
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from simindex.errors import ContentError, PageError
from simindex.extraction.links import detect_charset, resolve_url
from simindex.extraction.meta_refresh import find_refresh_redirect
from simindex.fetching.response import BufferedResponse
from simindex.formats.detection import detect_format
from simindex.formats.streams import CHUNK_BYTES, open_chunk_reader
from simindex.text.encoding import decode_text
from simindex.urls import build_request_url, normalize_url, redact_url

_PERMANENT_REDIRECT_STATUSES = (HTTPStatus.MOVED_PERMANENTLY, HTTPStatus.PERMANENT_REDIRECT)
_TEMPORARY_REDIRECT_STATUSES = (HTTPStatus.FOUND, HTTPStatus.SEE_OTHER, HTTPStatus.TEMPORARY_REDIRECT)
_REDIRECT_STATUSES = _PERMANENT_REDIRECT_STATUSES + _TEMPORARY_REDIRECT_STATUSES
_META_REFRESH_PATTERN = re.compile(rb"""http-equiv\s*=\s*["']?\s*refresh""", re.IGNORECASE)
_ASCII_BYTES = bytes(range(128))


class RedirectTarget(NamedTuple):
    """The destination of a redirect, as a normalized URL (`key`) and as the URL to request."""

    key: str
    request_url: str
    is_temporary: bool


def build_redirect(target_url: str, *, is_temporary: bool) -> RedirectTarget:
    """Return the redirect to `target_url`. Raises PageError if that is not a valid HTTP or HTTPS URL."""
    return RedirectTarget(
        key=normalize_url(target_url),
        # Otherwise a site that redirects in order to add a tracking parameter would cause a loop.
        request_url=build_request_url(target_url, keep_tracking_parameters=True),
        is_temporary=is_temporary,
    )


def parse_location_redirect(response: BufferedResponse, request_url: str) -> RedirectTarget | None:
    """Return the HTTP redirect of `response`, resolved against `request_url`, or None if it has none.

    Raises ContentError if the Location headers conflict or are not HTTP or HTTPS URLs.
    """
    if response.status not in _REDIRECT_STATUSES:
        return None
    locations = _get_header_values(response, b"location")
    if not locations:
        return None
    if len(set(locations)) > 1:
        raise ContentError("bad-redirect", "the redirect has conflicting Location headers")
    try:
        target_url = resolve_url(request_url, locations[0]) or ""
        return build_redirect(target_url, is_temporary=response.status in _TEMPORARY_REDIRECT_STATUSES)
    except PageError:
        redacted_location = redact_url(locations[0])[:200]
        reason = f"redirected to {redacted_location!a}, which is not an http or https URL"
        raise ContentError("bad-redirect", reason) from None


def parse_refresh_redirect(response: BufferedResponse, request_url: str) -> RedirectTarget | None:
    """Return the redirect in the Refresh header or meta refresh of `response`, or None if none leads to another URL.

    Only a refresh without a delay counts as permanent.
    """
    if response.body is None:
        return None
    refresh_header = next(iter(_get_header_values(response, b"refresh")), "")
    try:
        if not refresh_header and not _has_meta_refresh(response):
            return None
        content = response.read_body()
        refresh = find_refresh_redirect(
            request_url, decode_text(content), refresh_header, detect_charset(content, response.charset)
        )
        if refresh is None:
            return None
        target_url, is_immediate = refresh
        redirect = build_redirect(target_url, is_temporary=not is_immediate)
    except ContentError, PageError:
        # A damaged body is reported later, when it is read as a page.
        return None
    return redirect if redirect.key != response.url else None


def _has_meta_refresh(response: BufferedResponse) -> bool:
    """Return whether the body is HTML with what looks like a meta refresh in its first CHUNK_BYTES."""
    head, chunks = response.open_body()
    if detect_format(head) != "html":
        return False
    return _META_REFRESH_PATTERN.search(open_chunk_reader(chunks).read(CHUNK_BYTES)) is not None


def _get_header_values(response: BufferedResponse, header_name: bytes) -> list[str]:
    """Return the values of the lower-case `header_name`.

    Non-ASCII bytes are percent-encoded, so that the site gets them back unchanged, whatever their encoding.
    """
    return [quote(value, safe=_ASCII_BYTES) for name, value in response.headers.raw if name.lower() == header_name]
