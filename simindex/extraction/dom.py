"""Parsing of HTML into a DOM, and removal of the elements that contribute no text."""

import re
from functools import cache
from itertools import compress, filterfalse, islice, repeat

import turbohtml
from turbohtml import Document, Element

from simindex.extraction.element_labels import BOILERPLATE_TAG, INLINE_TAGS, MAX_ATTRIBUTE_CACHE_SIZE, classify_names
from simindex.extraction.embedded_content import expand_embedded_content, unpack_embedded_text

MIN_COLLAPSED_TEXT_LENGTH = 50
"""The minimum number of characters in the hidden continuation of a text."""
MAX_READ_MORE_LENGTH = 50
"""A "Read more" control has fewer characters than this."""
MAX_READ_MORE_DISTANCE = 2
"""The number of sibling nodes on each side of a hidden element that are searched for a "Read more" control."""

_NON_TEXT_TAGS = frozenset(
    str.split(
        "script style noscript template title svg iframe object video audio canvas "
        "select datalist textarea button rt rp noframes noembed"
    )
)
_PROSE_TAGS = ("h1", "main", "article", "p", "br")
_HIDDEN_STYLE_PATTERN = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|font-size\s*:\s*0(?:px)?\s*(?:;|$)", re.I
)
_READ_MORE_PATTERN = re.compile(
    r"\W{0,80}(?:(?:read|show|see) (?:more|the rest|(?:the )?full \w+)|(?:continue|keep) reading|weiterlesen"
    r"|lire la suite|(?:点击|點擊)?(?:展开|展開|阅读|閱讀|查看|显示)(?:剩余|余下)?(?:全文|全部|\d+%)"
    r"|展开|続きを読む)\W{0,80}",
    re.I,
)


def parse_html(html: str, *, fallback_mode: bool = False) -> Document:
    """Return the DOM that a browser would build from `html`. Nesting is flattened beyond 512 levels.

    With `fallback_mode`, parse with scripting disabled and make embedded text visible.
    """
    document = turbohtml.parse(html, positions=False, scripting=not fallback_mode, allow_declarative_shadow_roots=False)
    expand_embedded_content(document)
    if fallback_mode:
        unpack_embedded_text(document)
    return document


def remove_invisible_elements(document: Document) -> list[Element]:
    """Remove scripts, controls and hidden inline elements from `document`.

    Return the hidden block elements. These stay in the DOM, because one of them may contain the main text.
    """
    hidden_elements = _find_hidden_elements(document)
    for element in list(document.iter_elements(_NON_TEXT_TAGS)):
        element.extract()
    hidden_blocks = []
    for element in hidden_elements:
        if element.tag in INLINE_TAGS and not _contains_tag(element, ("p", "div", "br")):
            element.extract()
        elif element.tag not in _NON_TEXT_TAGS:
            hidden_blocks.append(element)
    return hidden_blocks


def clear_menus(document: Document) -> None:
    """Empty the menus, footers and form labels that contain no prose. Later steps would drop them at a higher cost."""
    for element in list(document.iter_elements(("nav", "footer", "ul", "label"))):
        tag = element.tag
        if tag == "ul" and classify_names(element.attr("class")) != BOILERPLATE_TAG:
            continue
        if tag == "label" and not (element.attr("for") or _contains_tag(element, ("input",))):
            continue
        if not _contains_tag(element, _PROSE_TAGS):
            element.clear()


def _find_hidden_elements(document: Document) -> list[Element]:
    """Return the elements hidden by an inline style or the `hidden` attribute, except collapsed text."""
    if _is_hidden_style.cache_info().currsize > MAX_ATTRIBUTE_CACHE_SIZE:
        _is_hidden_style.cache_clear()
    styled_elements = document.select("[style]")
    styles = map(Element.attr, styled_elements, repeat("style"), strict=False)
    hidden_elements = list(compress(styled_elements, map(_is_hidden_style, styles)))
    hidden_elements += [element for element in document.select("[hidden]") if element.attr("hidden") != "until-found"]
    return list(filterfalse(_is_collapsed_text, hidden_elements))


@cache
def _is_hidden_style(style: str | None) -> bool:
    return bool(style and _HIDDEN_STYLE_PATTERN.search(style))


def _is_collapsed_text(element: Element) -> bool:
    """Return whether the hidden `element` is the continuation of a text, next to a control such as "Read more"."""
    if element.tag in _NON_TEXT_TAGS or len(element.text) < MIN_COLLAPSED_TEXT_LENGTH:
        return False
    siblings = (
        *islice(element.previous_siblings, MAX_READ_MORE_DISTANCE),
        *islice(element.next_siblings, MAX_READ_MORE_DISTANCE),
    )
    sibling_texts = (sibling.text.strip() for sibling in siblings)
    return any(len(text) < MAX_READ_MORE_LENGTH and _READ_MORE_PATTERN.fullmatch(text) for text in sibling_texts)


def _contains_tag(element: Element, tags: tuple[str, ...]) -> bool:
    return next(element.iter_elements(tags), None) is not None
