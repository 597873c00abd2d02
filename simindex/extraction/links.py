"""Extraction of the links that a crawler may follow, and URL resolution as browsers perform it."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote, urljoin, urlsplit

from simindex.text.encoding import DEFAULT_ENCODING, detect_encoding, resolve_encoding

if TYPE_CHECKING:
    from turbohtml import Document, Element

MAX_ANCHOR_TEXT_LENGTH = 300
CHARSET_PRESCAN_BYTES = 1024
"""The size of the prefix in which browsers look for a charset declaration."""

_FOLLOWABLE_LINK_SELECTOR = "a[href]:not([rel~=nofollow i]), area[href]:not([rel~=nofollow i]), frame[src]"
_NOFOLLOW_PATTERN = re.compile(r"\bnofollow\b|(?:^|,) ?none ?(?:,|$)", re.I)
# A robot's name before a colon. The "max-*" and "unavailable_after" rules contain a colon too.
_ROBOT_PREFIX_PATTERN = re.compile(r"\s*(?!max-|unavailable_after)(?P<robot_name>[\w-]+)\s*:", re.I)

_C0_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))
_REFERENCE_PATTERN = re.compile(r"(?P<path>[^?#]*)(?P<query>[^#]*)(?P<fragment>.*)", re.S)
# A path that is empty, starts at the root or has a scheme.
_NON_RELATIVE_PATH_PATTERN = re.compile(r"$|/|[a-z][a-z0-9+.-]*:", re.I)
_META_CHARSET_PATTERN = re.compile(rb"""<meta\s[^>]*?charset\s*=[\s"']*(?P<label>[\w-]+)""", re.I)


@dataclass(frozen=True, slots=True)
class PageLink:
    """An absolute URL without its fragment, and the combined anchor text of a page's links to it."""

    url: str
    anchor_text: str


def extract_links(url: str, html: str, charset: str = "UTF-8") -> list[PageLink]:
    """Return the distinct HTTP links of the page at `url` in document order, except `nofollow` links and self-links.

    Query strings are percent-encoded in `charset`, the page's encoding.
    """
    import turbohtml

    # Scripting is disabled, as for any crawler: <noscript> often contains the only static links.
    document = turbohtml.parse(html, positions=False)
    robots_tags = document.select("meta[name=robots i], meta[name=simindex i]")
    if any(_NOFOLLOW_PATTERN.search(tag.attr("content") or "") for tag in robots_tags):
        return []

    base_url = get_base_url(url, document)
    page_url = url.partition("#")[0]
    # A teaser links its image, its title and "more" to one page, and all of them describe it.
    # Each inner dictionary is an ordered set.
    anchor_texts_by_url: dict[str, dict[str, None]] = {}
    for element in document.select(_FOLLOWABLE_LINK_SELECTOR):
        target_url = resolve_url(base_url, element.attr("href") or element.attr("src") or "", charset)
        if target_url is None:
            continue
        target_url = target_url.partition("#")[0]
        if target_url != page_url:
            anchor_texts_by_url.setdefault(target_url, {})[_get_anchor_text(element)] = None
    return [
        PageLink(target_url, " ".join(anchor_texts).strip()[:MAX_ANCHOR_TEXT_LENGTH])
        for target_url, anchor_texts in anchor_texts_by_url.items()
    ]


def is_nofollow(header: str, robot_name: str) -> bool:
    """Return whether the X-Robots-Tag `header` forbids the robot `robot_name` to follow links."""
    return any(map(_NOFOLLOW_PATTERN.search, iter_robot_rules(header, (robot_name,))))


def iter_robot_rules(header: str, robot_names: Container[str]) -> Iterator[str]:
    """Yield the rules of the X-Robots-Tag `header` that apply to any of the lowercase `robot_names`.

    A name in the header applies to the rules after it. Rules before the first name apply to every robot.
    """
    is_applicable = True
    for rule in header.split(","):
        if prefix_match := _ROBOT_PREFIX_PATTERN.match(rule):
            is_applicable = prefix_match["robot_name"].lower() in robot_names
            rule = rule[prefix_match.end() :]
        if is_applicable:
            yield rule


def detect_charset(content: bytes, declared_charset: str | None = None) -> str:
    """Return the encoding of a page's query strings, and of its scripts that declare none.

    ASCII `content` is valid in any encoding, so its own is `declared_charset`, from the Content-Type header, or else
    that of its `<meta>` tag.
    """
    if not content.isascii():
        return detect_encoding(content)
    meta_match = _META_CHARSET_PATTERN.search(content, 0, CHARSET_PRESCAN_BYTES)
    meta_charset = meta_match["label"].decode() if meta_match else None
    return resolve_encoding(declared_charset or meta_charset) or DEFAULT_ENCODING


def resolve_url(base_url: str, reference: str, charset: str = "UTF-8") -> str | None:
    """Resolve `reference` against `base_url` as a browser does. Return None unless the result is an HTTP(S) URL.

    If `charset` is a legacy encoding, non-ASCII characters in the query are percent-encoded in it.
    """
    reference = re.sub(r"[\t\r\n]", "", reference.strip(_C0_CONTROLS_AND_SPACE))
    reference_match = _REFERENCE_PATTERN.match(reference)
    assert reference_match  # The pattern matches every string.
    path, query, fragment = reference_match.groups()
    # Browsers treat backslashes as slashes, and ignore extra slashes before the host.
    path = re.sub(r"^(https?:)?///+", r"\1//", path.replace("\\", "/"))
    if not charset.lower().startswith("utf"):
        query = re.sub(r"[^\0-\x7f]+", lambda match: _encode_query_text(match[0], charset), query)
    try:
        if not _NON_RELATIVE_PATH_PATTERN.match(path):
            # urljoin drops the empty segments of a base path such as /d//e/, unless the reference starts at the root.
            base_directory = urlsplit(base_url).path.rpartition("/")[0]
            path = f"/.{base_directory}/{path}"
        resolved_url = urljoin(base_url, path + query + fragment)
    except ValueError:
        return None
    return resolved_url if resolved_url.lower().startswith(("http://", "https://")) else None


def get_base_url(url: str, document: Document) -> str:
    """Return the URL of the `<base>` element in `document`, or `url` if it has no usable one."""
    base_element = document.select_one("base[href]")
    if not base_element:
        return url
    return resolve_url(url, base_element.attr("href") or "") or url


def _get_anchor_text(link: Element) -> str:
    """Return the text of `link`, falling back to the `alt` of its image or of itself, and then to its `title`."""
    text = link.text.strip() or (link.select_one("img[alt]") or link).attr("alt") or link.attr("title") or ""
    return " ".join(text.split())[:MAX_ANCHOR_TEXT_LENGTH]


def _encode_query_text(text: str, charset: str) -> str:
    """Percent-encode `text` in `charset`. Return it unchanged if Python has no such codec."""
    encoding = resolve_encoding(charset)
    return quote(text, encoding=encoding, errors="xmlcharrefreplace") if encoding else text
