"""Extraction of all visible paragraphs from the markup of a document: WordprocessingML, OpenDocument or HTML."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar, override

from lxml import etree

_HIDDEN_STYLE_PATTERN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_PARAGRAPH_SEPARATOR = "\0"
_SELF_CLOSING_RAW_TEXT_PATTERN = re.compile(r"<(?:title|script|style)\b[^<>]*/>")
_WORD_FALSE_VALUES = ("0", "false", "off")

type Attributes = Mapping[str, str]


def get_attribute(attributes: Attributes, local_name: str) -> str | None:
    """Return the value of the attribute `local_name` in any namespace, or None if `attributes` has none."""
    return next((value for name, value in attributes.items() if name.rpartition("}")[2] == local_name), None)


def _parse_tags(local_names: str) -> frozenset[str]:
    return frozenset(local_names.split())


class _ParagraphCollector:
    """An lxml parser target that collects the visible paragraphs without building a tree. Tags are local names."""

    paragraph_tags: ClassVar[Set[str]]
    hidden_tags: ClassVar[Set[str]]
    """Elements whose text is not displayed in the body: deletions, comments, field codes and fallback renderings."""
    space_tags: ClassVar[Set[str]]
    line_break_tags: ClassVar[Set[str]]
    text_box_tags: ClassVar[Set[str]] = frozenset()
    """Elements that are anchored inside a sentence. Their text follows the paragraph."""
    note_tags: ClassVar[Set[str]] = frozenset()
    """Elements that are anchored inside a sentence. Their text follows the document."""

    def __init__(self) -> None:
        self._fragments: list[str] = []
        self._suspended_fragments: list[list[str]] = []
        """The fragments around each text box or note that is open."""
        self._text_box_fragments: list[str] = []
        self._note_fragments: list[str] = []
        self._hidden_depth = 0

    def start(self, tag: str, attributes: Attributes) -> None:
        local_name = tag.rpartition("}")[2]
        if self._hidden_depth or local_name in self.hidden_tags or self._is_hidden(local_name, attributes):
            self._hidden_depth += 1
        else:
            self._start_element(local_name, attributes)

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
        else:
            self._end_element(tag.rpartition("}")[2])

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._add_text(text)

    def close(self) -> list[str]:
        """Return the non-blank paragraphs, with their whitespace collapsed."""
        text = "".join([*self._fragments, *self._text_box_fragments, *self._note_fragments])
        return [paragraph for block in text.split(_PARAGRAPH_SEPARATOR) if (paragraph := " ".join(block.split()))]

    def _is_hidden(self, local_name: str, attributes: Attributes) -> bool:
        """Return whether `attributes` hide their element."""
        return False

    def _add_text(self, text: str) -> None:
        self._fragments.append(text)

    def _start_element(self, local_name: str, attributes: Attributes) -> None:
        if local_name in self.space_tags:
            self._add_text(" ")
        elif local_name in self.line_break_tags:
            self._add_text(_PARAGRAPH_SEPARATOR)
        elif local_name in self.paragraph_tags:
            self._fragments.append(_PARAGRAPH_SEPARATOR)
        elif local_name in self.text_box_tags or local_name in self.note_tags:
            self._suspended_fragments.append(self._fragments)
            self._fragments = [_PARAGRAPH_SEPARATOR]

    def _end_element(self, local_name: str) -> None:
        if local_name in self.paragraph_tags:
            self._fragments.append(_PARAGRAPH_SEPARATOR)
            if not self._suspended_fragments:
                self._fragments += self._text_box_fragments
                self._text_box_fragments.clear()
        elif local_name in self.text_box_tags or local_name in self.note_tags:
            deferred_fragments = self._note_fragments if local_name in self.note_tags else self._text_box_fragments
            deferred_fragments += self._fragments
            self._fragments = self._suspended_fragments.pop()


class _HtmlCollector(_ParagraphCollector):
    paragraph_tags = _parse_tags(
        "p div li tr dt dd blockquote pre section article aside header footer center figcaption caption hr "
        "h1 h2 h3 h4 h5 h6"
    )
    # <head> is not listed, because the parser does not end it at an HTML5 element if <body> is omitted.
    hidden_tags = _parse_tags("title script style template xml rt rp")
    space_tags = _parse_tags("td th")
    line_break_tags = _parse_tags("br")

    @override
    def _is_hidden(self, local_name: str, attributes: Attributes) -> bool:
        return "hidden" in attributes or (
            "style" in attributes and bool(_HIDDEN_STYLE_PATTERN.search(attributes["style"]))
        )


class OpenDocumentCollector(_ParagraphCollector):
    """Collects the paragraphs of content.xml. Parse styles.xml with `hidden_styles` first, to fill that set."""

    paragraph_tags = _parse_tags("p h")
    hidden_tags = _parse_tags("tracked-changes annotation note-citation ruby-text binary-data scripts title desc")
    space_tags = _parse_tags("s tab")
    line_break_tags = _parse_tags("line-break")
    text_box_tags = _parse_tags("text-box custom-shape")
    note_tags = _parse_tags("note-body")

    def __init__(self, hidden_styles: set[str | None]) -> None:
        super().__init__()
        self._hidden_styles = hidden_styles
        self._style_name = ""
        """The style whose definition is being parsed."""

    @override
    def _is_hidden(self, local_name: str, attributes: Attributes) -> bool:
        if local_name == "section":
            return get_attribute(attributes, "display") == "none"
        return bool(self._hidden_styles) and get_attribute(attributes, "style-name") in self._hidden_styles

    @override
    def _start_element(self, local_name: str, attributes: Attributes) -> None:
        if local_name == "style":
            self._style_name = get_attribute(attributes, "name") or ""
            if get_attribute(attributes, "parent-style-name") in self._hidden_styles:
                self._hidden_styles.add(self._style_name)
        elif local_name == "text-properties" and self._style_name:
            display = get_attribute(attributes, "display")
            if display == "none":
                self._hidden_styles.add(self._style_name)
            elif display == "true":
                self._hidden_styles.discard(self._style_name)
        super()._start_element(local_name, attributes)

    @override
    def _end_element(self, local_name: str) -> None:
        if local_name == "style":
            self._style_name = ""
        super()._end_element(local_name)


@dataclass(slots=True)
class _WordScope:
    """A paragraph or a run that is open."""

    local_name: str
    is_hidden: bool


class WordCollector(_ParagraphCollector):
    """Collects the paragraphs of a part of a Word document.

    Args:
        hidden_styles: The result of `find_hidden_word_styles`.
        read_chunk: Returns the paragraphs of the file that an `altChunk` embeds, given its relationship id.
    """

    paragraph_tags = _parse_tags("p")
    hidden_tags = _parse_tags(
        "del moveFrom instrText Fallback rt posOffset align pctWidth pctHeight fldData rPrChange pPrChange"
    )
    space_tags = _parse_tags("tab noBreakHyphen")
    line_break_tags = _parse_tags("br cr")
    text_box_tags = _parse_tags("txbxContent")

    def __init__(self, hidden_styles: Set[str], read_chunk: Callable[[str], list[str]]) -> None:
        super().__init__()
        self._hidden_styles = hidden_styles
        self._read_chunk = read_chunk
        self._scopes = [_WordScope("body", is_hidden=False)]

    @override
    def _add_text(self, text: str) -> None:
        # Whitespace that only indents the markup can occur in the middle of a word.
        is_indentation = text.isspace() and "\n" in text
        if not self._scopes[-1].is_hidden and not is_indentation:
            super()._add_text(text)

    @override
    def _start_element(self, local_name: str, attributes: Attributes) -> None:
        scope = self._scopes[-1]
        match local_name, scope.local_name:
            case "p" | "r", _:
                self._scopes.append(_WordScope(local_name, scope.is_hidden))
            # The run properties of a paragraph apply only to its paragraph mark.
            case "vanish", "r":
                scope.is_hidden = get_attribute(attributes, "val") not in _WORD_FALSE_VALUES
            case ("pStyle", "p") | ("rStyle", "r"):
                scope.is_hidden |= get_attribute(attributes, "val") in self._hidden_styles
            case "altChunk", _:
                paragraphs = self._read_chunk(get_attribute(attributes, "id") or "")
                self._fragments.append(_PARAGRAPH_SEPARATOR.join(["", *paragraphs, ""]))
        super()._start_element(local_name, attributes)

    @override
    def _end_element(self, local_name: str) -> None:
        if local_name in ("p", "r"):
            self._scopes.pop()
        super()._end_element(local_name)


def find_hidden_word_styles(styles_root: Any) -> set[str]:
    """Return the ids of the styles under `styles_root` that hide text, directly or through their base style."""
    pending_ids = []
    derived_ids_by_base: dict[str | None, list[str]] = {}
    for style in styles_root.iterfind("{*}style"):
        style_id = get_attribute(style.attrib, "styleId") or ""
        vanish, based_on = style.find("{*}rPr/{*}vanish"), style.find("{*}basedOn")
        if vanish is not None:
            if get_attribute(vanish.attrib, "val") not in _WORD_FALSE_VALUES:
                pending_ids.append(style_id)
        elif based_on is not None:
            derived_ids_by_base.setdefault(get_attribute(based_on.attrib, "val"), []).append(style_id)
    hidden_ids = set()
    while pending_ids:
        hidden_ids.add(style_id := pending_ids.pop())
        pending_ids += derived_ids_by_base.pop(style_id, ())
    return hidden_ids


def extract_xml_paragraphs(data: bytes, collector: WordCollector | OpenDocumentCollector) -> list[str]:
    """Return the visible paragraphs of the XML in `data`. Raise LxmlError if it is malformed."""
    parser = etree.XMLParser(target=collector, resolve_entities="internal")
    return list(etree.fromstring(data, parser)) if data.strip() else []


def extract_html_paragraphs(html: str) -> list[str]:
    """Return the visible paragraphs of `html`, which may be XHTML or malformed."""
    # The HTML parser would take everything after a self-closing <title/> or <script/> as the content of that element.
    data = _SELF_CLOSING_RAW_TEXT_PATTERN.sub("", html).encode(errors="replace")
    parser = etree.HTMLParser(target=_HtmlCollector(), encoding="utf-8", huge_tree=True)
    return list(etree.fromstring(data, parser)) if data.strip() else []
