"""Serialize and parse the `simindex` field of an exported record: a page's timestamps, versions and fetch state."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from simindex.dates import format_timestamp, parse_timestamp, to_iso_date
from simindex.errors import PageError
from simindex.models.pages import Attribution
from simindex.storage.codec import compress_document, deserialize_directives, serialize_directives
from simindex.storage.fetch_state import deserialize_options, serialize_options
from simindex.storage.pages import PageRow
from simindex.storage.repeated_urls import RepeatedUrl
from simindex.storage.versions import VersionRow
from simindex.text.document import Document
from simindex.urls import normalize_url

HISTORY_FIELD = "simindex"
INVALID_HISTORY_MESSAGE = f'the "{HISTORY_FIELD}" field does not have the format that `export` writes'
EMPTY_PAGE_HISTORY: Mapping[str, Any] = {"versions": ()}
"""A serialized history without information. It has a key, because an empty mapping marks a page as not exported."""

_TIMESTAMP_COLUMNS_BY_FIELD = {
    "seen": "first_seen_at",
    "stored": "stored_at",
    "checked": "checked_at",
    "gone": "gone_at",
}
_INTEGER_COLUMN_LIMIT = 2**31


class PageHistory(NamedTuple):
    """The parsed history of an exported page."""

    column_values: dict[str, Any]
    """The values of the `PageRow` fields that are restored instead of computed, by field name."""
    fetch_options: str
    versions: list[VersionRow]
    repeats: list[tuple[str, str]]
    """The URL and serialized directives of each other URL at which a crawl found the same page."""


def serialize_page_history(
    page: PageRow,
    *,
    aliases: Sequence[str],
    fetch_options: str,
    versions: Sequence[VersionRow],
    repeats: Sequence[RepeatedUrl],
) -> dict[str, Any]:
    """Return the value of the `simindex` field for `page`. Empty values are omitted."""
    fields = {
        "origin": page.origin,
        "etag": page.etag,
        "last_modified": page.last_modified,
        "stamp": page.change_token,
        "extractor": page.extractor_version,
        "sha256": page.sha256,
        "captured": _format_optional_timestamp(page.captured_at),
        **{
            field_name: _format_optional_timestamp(getattr(page, column_name))
            for field_name, column_name in _TIMESTAMP_COLUMNS_BY_FIELD.items()
        },
        "fetched": bool(page.is_fetched),
        "private": bool(page.is_private),
        "aliases": aliases,
        "options": fetch_options,
        "versions": [_serialize_version(version) for version in versions],
        "repeats": [[repeat.url, repeat.directives] for repeat in repeats],
    }
    history: dict[str, Any] = {field_name: value for field_name, value in fields.items() if value}
    # These two are always written: "" means that the page has none, and None that they were never recorded.
    history["credits"] = page.attribution
    history["directives"] = page.directives
    return history


def parse_page_history(history: Mapping[str, Any]) -> PageHistory | None:
    """Parse the value of a record's `simindex` field. Return None if it is malformed."""
    try:
        return PageHistory(
            column_values=_parse_column_values(history),
            fetch_options=serialize_options(*deserialize_options(history.get("options", ""))),
            versions=[_parse_version(version) for version in history.get("versions", ())],
            repeats=[
                (normalize_url(url), _normalize_directives(directives))
                for url, directives in history.get("repeats", ())
            ],
        )
    except PageError, TypeError, ValueError, KeyError, AttributeError, OverflowError:
        return None


def _format_optional_timestamp(timestamp: int | None) -> str | None:
    return None if timestamp is None else format_timestamp(timestamp)


def _serialize_version(version: VersionRow) -> dict[str, Any]:
    return {
        "title": version.title,
        "text": version.to_document().text,
        "date": version.published,
        "seen": format_timestamp(version.first_seen_at),
        "stored": format_timestamp(version.stored_at),
        "replaced": format_timestamp(version.replaced_at),
    }


def _parse_column_values(history: Mapping[str, Any]) -> dict[str, Any]:
    timestamps = {
        column_name: parse_timestamp(history[field_name])
        for field_name, column_name in _TIMESTAMP_COLUMNS_BY_FIELD.items()
        if history.get(field_name)
    }
    directives = history.get("directives")
    return {
        **timestamps,
        "extractor_version": int(history.get("extractor", 0)) % _INTEGER_COLUMN_LIMIT,
        "is_private": bool(history.get("private")),
        "attribution": _normalize_attribution(history.get("credits")),
        "directives": None if directives is None else _normalize_directives(directives),
        "sha256": bytes.fromhex(history.get("sha256", "")).hex() or None,
    }


def _parse_version(version: Mapping[str, Any]) -> VersionRow:
    document = Document(version["title"].replace("\0", ""), version["text"].replace("\0", ""))
    return VersionRow(
        title=document.title,
        term_count=sum(document.term_frequencies.values()),
        compressed_text=compress_document(document),
        published=to_iso_date(version["date"]),
        first_seen_at=parse_timestamp(version["seen"]),
        stored_at=parse_timestamp(version["stored"]),
        replaced_at=parse_timestamp(version["replaced"]),
    )


def _normalize_directives(directives_json: str) -> str:
    """Parse and serialize `directives_json` again, so that only a well-formed value is stored."""
    return serialize_directives(deserialize_directives(directives_json) if directives_json else None)


def _normalize_attribution(attribution_json: str | None) -> str | None:
    """Parse and serialize `attribution_json` again, so that only a well-formed value is stored."""
    if attribution_json is None:
        return None
    if not attribution_json:
        return ""
    fields = orjson.loads(attribution_json)
    lines = tuple(str(line) for line in fields["lines"])
    links = tuple((str(url), str(anchor_text)) for url, anchor_text in fields["links"])
    canonical_url = fields["canonical"] and str(fields["canonical"])
    return orjson.dumps(Attribution(lines, links, canonical_url)).decode()
