"""Recovery of text that is in a page's HTML, but that only a browser or a script would insert into the DOM."""

import json
import re
from html import escape, unescape

from turbohtml import Comment, Document, Element

MIN_EMBEDDED_TEXT_LENGTH = 400
"""Embedded text must be longer than this. Shorter text is usually a request to enable JavaScript."""

_REACT_PLACEHOLDER_ID_PATTERN = re.compile(r"(?P<prefix>.*)[BP]:(?P<segment_id>[0-9a-f]+)")
_REACT_FALLBACK_START_COMMENT = "$?"
_REACT_FALLBACK_END_COMMENT = "/$"
_ARTICLE_BODY_KEY_PATTERN = re.compile(r'"articleBody"\s*:\s*(?=")')
_BLOCK_TAG_PATTERN = re.compile(r"<(?:p|br|div)[\s/>]", re.I)
_TEMPLATE_SYNTAX_PATTERN = re.compile(r"\{\{|<%|\$\{|\{%")
_TEXT_SCRIPT_TYPE_PATTERN = re.compile("template|html|markdown")


def expand_embedded_content(document: Document) -> None:
    """Inline the declarative shadow roots, `srcdoc` iframes and streamed React segments of `document`."""
    segments_by_id = None
    # The parser indexes elements by tag, so two queries are faster than one traversal.
    for element in document.select("template") + document.select("iframe[srcdoc]"):
        if element.tag == "iframe":
            if frame_html := element.attr("srcdoc"):
                _replace_element(element, frame_html)
        elif element.attr("shadowrootmode") or element.attr("shadowroot"):
            for fragment in element.children:
                element.insert_after(*fragment.children)
        elif id_match := _REACT_PLACEHOLDER_ID_PATTERN.fullmatch(element.attr("id") or ""):
            if segments_by_id is None:
                segments_by_id = {segment.attr("id"): segment for segment in document.select("div[hidden][id]")}
            segment = segments_by_id.pop(f"{id_match['prefix']}S:{id_match['segment_id']}", None)
            if segment and segment not in element.ancestors:
                _remove_suspense_fallback(element)
                element.insert_after(*segment.children)


def has_embedded_text(element: Element) -> bool:
    """Return whether a `<noscript>`, `<textarea>` or `<script>` contains a long text without template variables."""
    if element.tag == "script" and not _TEXT_SCRIPT_TYPE_PATTERN.search(element.attr("type") or ""):
        return False
    text = element.text
    return len(text.encode(errors="replace")) > MIN_EMBEDDED_TEXT_LENGTH and not _TEMPLATE_SYNTAX_PATTERN.search(text)


def unpack_embedded_text(document: Document) -> None:
    """Make the text in `<noscript>`, `<textarea>` and template scripts visible, except copies of `<noscript>` text."""
    noscript_prefixes = {_get_text_prefix(element) for element in document.iter_elements("noscript")}
    for element in list(filter(has_embedded_text, document.iter_elements(("textarea", "script")))):
        container = _replace_element(element, convert_to_html(element.text))
        if _get_text_prefix(container) in noscript_prefixes:
            container.extract()
    document.strip_tags("noscript")


def extract_json_ld_body(json_ld: str) -> str:
    """Return the first `articleBody` in `json_ld` as HTML, or an empty string if it is missing or malformed."""
    key_match = _ARTICLE_BODY_KEY_PATTERN.search(json_ld)
    if not key_match:
        return ""
    try:
        # Only this string is decoded, leniently: pages put raw newlines in it and invalid JSON around it.
        body, _ = json.JSONDecoder(strict=False).raw_decode(json_ld, key_match.end())
        return convert_to_html(unescape(body.encode(errors="replace").decode()))
    except ValueError:
        return ""


def _get_text_prefix(element: Element) -> str:
    return element.text.strip()[:MIN_EMBEDDED_TEXT_LENGTH]


def convert_to_html(text: str) -> str:
    """Wrap each line of `text` in a paragraph, unless it is already HTML."""
    if _BLOCK_TAG_PATTERN.search(text):
        return text
    return "".join(f"<p>{escape(line)}</p>" for line in text.splitlines())


def _replace_element(element: Element, html: str) -> Element:
    """Replace `element` with a `<div>` that contains `html`, and return the `<div>`."""
    container = Element("div")
    element.replace_with(container)
    container.set_inner_html(html)
    return container


def _remove_suspense_fallback(placeholder: Element) -> None:
    """Remove the loading indicator that React Suspense puts between `placeholder` and its closing comment."""
    previous_node = placeholder.previous_sibling
    if not (isinstance(previous_node, Comment) and previous_node.data == _REACT_FALLBACK_START_COMMENT):
        return
    while (node := placeholder.next_sibling) is not None:
        if isinstance(node, Comment) and node.data == _REACT_FALLBACK_END_COMMENT:
            break
        node.extract()
