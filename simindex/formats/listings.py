"""Readers for listings (sitemaps and feeds), which give URLs with their last modification times."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

from simindex.errors import ContentError, PageError
from simindex.extraction.links import resolve_url
from simindex.formats.detection import FORMAT_DESCRIPTIONS, PHP_WARNINGS_PATTERN, ContentFormat, has_entity_declarations
from simindex.formats.limits import MAX_LISTING_BYTES, MAX_PAGE_BYTES, MAX_XML_TAG_COUNT
from simindex.formats.records import read_record
from simindex.formats.streams import ByteChunks, read_all_bytes
from simindex.models.pages import RawPage
from simindex.models.sources import DiscoveredUrl, ReadFailure, SourceProvenance
from simindex.text.encoding import decode_text
from simindex.urls import escape_key, get_request_url_override, get_url_site, is_http_url, normalize_url

_XML_DECLARATION_PATTERN = re.compile(rb"\A<\?xml\s[^>]*>")
_INVALID_XML_BYTES = bytes(set(range(32)) - set(b"\t\n\r"))
_UNESCAPED_AMPERSAND_PATTERN = re.compile(
    rb"(?P<cdata><!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x\w+);)", re.DOTALL
)
_COMMENT_OR_CDATA = rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)"
"""As the first alternative of a pattern, this prevents matching tags inside comments and CDATA sections."""
_SITEMAP_ENTRY_PATTERN = re.compile(
    _COMMENT_OR_CDATA + rb"|<(?P<tag_name>(?:[\w.-]+:)?(?P<local_name>url|sitemap))[\s>]", re.DOTALL | re.IGNORECASE
)
_SITEMAP_ROOT_PATTERN = re.compile(
    _COMMENT_OR_CDATA + rb"|<(?P<prefix>[\w.-]+:|)(?:urlset|sitemapindex)\b", re.DOTALL | re.IGNORECASE
)
_ROOT_END_TAG_PATTERN = re.compile(rb"</(?:[\w.-]+:)?(?:urlset|sitemapindex|rss|feed|RDF)\s*>", re.IGNORECASE)
_EMPTY_ROOT_PATTERN = re.compile(rb"<(?:[\w.-]+:)?(?:urlset|sitemapindex|rss|feed|RDF)\b[^<>]*/>\s*\Z", re.IGNORECASE)
_FEED_ENTRY_END_TAG_PATTERN = re.compile(rb"</(?:[\w.-]+:)?(?:item|entry)\s*>", re.IGNORECASE)
_PAGE_KEY_SCHEME_PATTERN = re.compile(r"\s*(?:https?|file|text):", re.IGNORECASE)


class _Link(NamedTuple):
    """A URL in a listing."""

    url: str
    """Not normalized, and possibly relative."""
    last_modified: str | None = None
    is_listing: bool = False


type _ListingEntry = _Link | dict[str, Any]
"""A link, or the record of a feed entry that has content and no link."""


def read_listing(
    content_format: ContentFormat, head: bytes, chunks: ByteChunks, provenance: SourceProvenance
) -> Iterator[DiscoveredUrl | RawPage | ReadFailure]:
    """Yield the URLs in an XML sitemap, a text sitemap or a feed, and a page for each feed entry without a link.

    Raises:
        ContentError: If the listing is malformed or exceeds a limit. Its valid entries are yielded first.
    """
    if has_entity_declarations(head):
        raise ContentError("over-limit", "XML that declares entities is not read")
    data = _read_as_utf8(chunks, MAX_PAGE_BYTES if content_format == "feed" else MAX_LISTING_BYTES)
    is_empty = True
    for entry in _parse_entries(content_format, data, provenance.origin):
        is_empty = False
        if isinstance(entry, _Link):
            yield _build_discovered_url(entry, provenance)
        else:
            yield _build_entry_page(entry, provenance)
    if is_empty:
        reason = f"{FORMAT_DESCRIPTIONS[content_format]} that links to no page"
        yield ReadFailure(provenance.origin, "skipped", "empty", reason)


def _read_as_utf8(chunks: ByteChunks, max_bytes: int) -> bytes:
    """Return `chunks` in UTF-8, without PHP warnings, the XML declaration, and control characters that XML forbids."""
    data = decode_text(read_all_bytes(chunks, max_bytes)).lstrip().encode()
    if warnings_match := PHP_WARNINGS_PATTERN.match(data):
        data = data[warnings_match.end() :]
    return _XML_DECLARATION_PATTERN.sub(b"", data).translate(None, _INVALID_XML_BYTES)


def _parse_entries(content_format: ContentFormat, data: bytes, origin: str) -> Iterator[_ListingEntry]:
    if content_format == "feed":
        return _parse_json_feed(data) if data.startswith(b"{") else _parse_xml_feed(data, origin)
    if content_format == "sitemap":
        return _parse_xml_sitemap(data)
    return _parse_text_sitemap(data)


def _build_discovered_url(link: _Link, provenance: SourceProvenance) -> DiscoveredUrl | ReadFailure:
    origin = provenance.origin
    absolute_url = _resolve_link_url(origin, link.url)
    try:
        normalized_url = normalize_url(absolute_url)
        request_url = get_request_url_override(absolute_url)
    except PageError as error:
        return ReadFailure(origin, "skipped", error.code, f"lists {error}", origin)
    return DiscoveredUrl(
        normalized_url,
        origin,
        change_token=escape_key(link.last_modified) if link.last_modified else None,
        depth=provenance.depth + 1,
        is_listing=link.is_listing,
        request_url=request_url,
    )


def _build_entry_page(record: dict[str, Any], provenance: SourceProvenance) -> RawPage | ReadFailure:
    # A feed must not overwrite another page, so an id that looks like a page key becomes a fragment of the feed's URL.
    if _PAGE_KEY_SCHEME_PATTERN.match(str(record["id"])):
        record["id"] = f"{provenance.origin}#{record['id']}"
    return read_record({**record, "site": get_url_site(provenance.origin)}, replace(provenance, field_mapping=()))


def _resolve_link_url(base_url: str, url: str) -> str:
    """Return `url` resolved against `base_url` if that is an HTTP(S) URL, or unchanged if it cannot be resolved."""
    if is_http_url(url) and "\\" not in url:
        return url
    return resolve_url(base_url if is_http_url(base_url) else "", url) or url


def _is_truncated(data: bytes) -> bool:
    """Return whether the root element of the XML `data` is never closed."""
    return not (_ROOT_END_TAG_PATTERN.search(data) or _EMPTY_ROOT_PATTERN.search(data))


def _parse_text_sitemap(data: bytes) -> Iterator[_Link]:
    for line in io.StringIO(data.decode(), newline=None):
        url = line.strip()
        if url and not url.startswith("#"):
            yield _Link(url)


def _parse_xml_sitemap(data: bytes) -> Iterator[_Link]:
    """Yield the links of a sitemap. Each entry is parsed separately, so that a syntax error affects no other."""
    from lxml import etree

    # Hand-written sitemaps often leave the "&" in a query string unescaped.
    data = _UNESCAPED_AMPERSAND_PATTERN.sub(lambda match: match["cdata"] or b"&amp;", data)
    parser = etree.XMLParser(recover=True, resolve_entities=False, remove_comments=True, remove_pis=True)
    invalid_entry_count = 0
    for start, end in pairwise(chain(_iter_sitemap_entry_offsets(data), [len(data)])):
        entry_xml = data[start:end]
        if entry_xml.count(b"<") > MAX_XML_TAG_COUNT:
            raise ContentError("over-limit", f"an entry with more than the limit of {MAX_XML_TAG_COUNT:,} tags")
        link = None
        with suppress(etree.XMLSyntaxError):
            link = _parse_sitemap_entry(etree.fromstring(entry_xml, parser), entry_xml)
        if link is None:
            invalid_entry_count += 1
        elif link.url:
            yield link
    if _is_truncated(data):
        raise ContentError("damaged", "the sitemap is truncated: it ends before its closing tag")
    if invalid_entry_count:
        reason = f"the sitemap is not valid XML in {invalid_entry_count:,} of its entries; the others were read"
        raise ContentError("damaged", reason)


def _iter_sitemap_entry_offsets(data: bytes) -> Iterator[int]:
    """Yield the offset of each <url> or <sitemap> tag that has no namespace prefix or that of the root element."""
    root_prefixes = (match["prefix"] for match in _SITEMAP_ROOT_PATTERN.finditer(data))
    root_prefix = next((prefix for prefix in root_prefixes if prefix is not None), b"")
    for match in _SITEMAP_ENTRY_PATTERN.finditer(data):
        local_name = match["local_name"]
        if local_name and match["tag_name"] in (local_name, root_prefix + local_name):
            yield match.start()


def _parse_sitemap_entry(element: Any, entry_xml: bytes) -> _Link | None:
    """Return the link in the `element` that was parsed from `entry_xml`, or None if its URL is malformed."""
    if element is None:
        return None
    prefix, _, local_name = _get_qualified_name(element).rpartition(":")
    # Iterating in reverse keeps the first child of each name.
    children_by_name = {_get_qualified_name(child).removeprefix(f"{prefix}:"): child for child in reversed(element)}
    # Without a <loc> child, the URL may be the text of the entry itself.
    url_element = children_by_name.get("loc", element)
    url = (url_element.text or "").strip()
    if url or "loc" in children_by_name:
        # The recovering parser closes an unclosed element, whose text may then be an incomplete URL.
        has_end_tag = f"</{_get_qualified_name(url_element)}".encode() in entry_xml.lower()
        if len(url_element) > 0 or not has_end_tag:
            return None
    lastmod_element = children_by_name.get("lastmod")
    last_modified = None if lastmod_element is None else (lastmod_element.text or "").strip()
    return _Link(url, last_modified, is_listing=local_name == "sitemap")


def _get_qualified_name(element: Any) -> str:
    """Return the lowercase tag name of `element`, with its namespace prefix if it has one."""
    local_name = str(element.tag).rpartition("}")[2]
    return (f"{element.prefix}:{local_name}" if element.prefix else local_name).lower()


def _parse_xml_feed(data: bytes, origin: str) -> Iterator[_ListingEntry]:
    """Yield the entries of an RSS or Atom feed that was read from `origin`."""
    import feedparser

    if data.count(b"<") > MAX_XML_TAG_COUNT:
        raise ContentError("over-limit", f"a feed with more than the limit of {MAX_XML_TAG_COUNT:,} tags")
    is_truncated = _is_truncated(data)
    if is_truncated:
        last_entry_end = max((match.end() for match in _FEED_ENTRY_END_TAG_PATTERN.finditer(data)), default=0)
        data = data[:last_entry_end]
    # feedparser would interpret anything but a stream as a file name or a URL to open.
    feed = feedparser.parse(io.BytesIO(data), sanitize_html=False, resolve_relative_uris=False)
    base_url = ""
    if not is_http_url(origin):
        # The relative links of a feed saved to a file are resolved against the URL that the feed declares.
        feed_urls = (link.get("href") for link in feed.feed.get("links", ()))
        base_url = next(filter(is_http_url, feed_urls), "")
    for feed_entry in feed.entries:
        if entry := _convert_feed_entry(dict(feed_entry), base_url):
            yield entry
    if is_truncated:
        raise ContentError("damaged", "the feed is truncated: it ends before its closing tag")
    # feedparser sets `bozo` on any problem, including harmless ones such as a wrong encoding declaration.
    if feed.bozo and not feed.entries and not isinstance(feed.bozo_exception, feedparser.ThingsNobodyCaresAboutButMe):
        raise ContentError("damaged", f"the feed is not valid XML: {feed.bozo_exception}")


def _convert_feed_entry(entry: dict[str, Any], base_url: str) -> _ListingEntry | None:
    """Return the link of a feedparser `entry`, its record if it has only content, or None if it has neither."""
    url = entry.get("feedburner_origlink") or entry.get("link") or ""
    # feedparser substitutes the id for a missing link, even if the id is not a URL.
    is_id_substitute = entry.get("guidislink") and url == entry.get("id") and not is_http_url(url)
    content = _find_longest_content(entry)
    if content and (not url or is_id_substitute):
        content_kind = "text" if content.type == "text/plain" else "html"
        date = entry.get("published") or entry.get("updated")
        return {"id": entry.get("id"), content_kind: content.value, "title": entry.get("title"), "date": date}
    if url:
        return _Link(_resolve_link_url(base_url, url.strip()), entry.get("updated") or entry.get("published"))
    return None


def _find_longest_content(entry: dict[str, Any]) -> Any:
    """Return the longest non-blank content or summary of a feedparser `entry`, or None."""
    contents = list(entry.get("content", ()))
    if summary := entry.get("summary_detail"):
        contents.append(summary)
    non_blank_contents = (content for content in contents if content.value.strip())
    return max(non_blank_contents, key=lambda content: len(content.value), default=None)


def _parse_json_feed(data: bytes) -> Iterator[_ListingEntry]:
    """Yield the entries of a feed in the JSON Feed format."""
    import orjson

    try:
        items = orjson.loads(data).get("items")
    except orjson.JSONDecodeError as error:
        raise ContentError("damaged", f"the feed is not valid JSON: {error}") from None
    if not isinstance(items, list):
        return
    for item in items:
        if isinstance(item, dict) and (entry := _convert_json_feed_item(item)):
            yield entry


def _convert_json_feed_item(item: dict[str, Any]) -> _ListingEntry | None:
    """Return the link of `item`, its record if it has only content, or None if it has neither."""
    url = item.get("url")
    if isinstance(url, str) and url.strip():
        return _Link(url.strip(), str(item.get("date_modified") or item.get("date_published") or ""))
    for content_kind in ("html", "text"):
        if content := item.get(f"content_{content_kind}"):
            date = item.get("date_published") or item.get("date_modified")
            return {"id": item.get("id"), content_kind: content, "title": item.get("title"), "date": date}
    return None
