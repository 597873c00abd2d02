"""Reader for Word, OpenDocument and EPUB files, which are ZIP packages with their text in XML or XHTML parts."""

import io
import posixpath
import re
import zlib
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, is_zipfile

from lxml import etree

from simindex.dates import to_iso_date
from simindex.errors import ContentError
from simindex.formats.detection import COMPOUND_FILE_SIGNATURE
from simindex.formats.limits import MAX_MARKUP_BYTES, MAX_MARKUP_TAG_COUNT, build_size_limit_error
from simindex.formats.markup_text import (
    OpenDocumentCollector,
    WordCollector,
    extract_html_paragraphs,
    extract_xml_paragraphs,
    find_hidden_word_styles,
    get_attribute,
)
from simindex.models.pages import RawPage
from simindex.text.encoding import decode_text

_PASSWORD_REQUIRED_REASON = "it needs a password; save a copy without one"
_ZIP_ENCRYPTED_FLAG = 0x1
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_WORD_NOTE_PARTS = ("word/footnotes.xml", "word/endnotes.xml")
_OPEN_DOCUMENT_MANIFEST_PART = "META-INF/manifest.xml"
_EPUB_CONTAINER_PART = "META-INF/container.xml"
_EPUB_ENCRYPTION_PART = "META-INF/encryption.xml"
_WORD_STYLES_PART = "word/styles.xml"
_OPEN_DOCUMENT_STYLES_PART = "styles.xml"
_MIME_HEADER_PATTERN = re.compile(rb"\s*(?:MIME-Version|Content-Type|From):", re.IGNORECASE)
_UNSUPPORTED_CHUNK_PATTERN = re.compile(rb"\s*\{\\rtf|.{0,500}<(?:pkg:package|w:wordDocument|w:document)\s", re.DOTALL)
_MAX_EMBEDDING_DEPTH = 5
"""The nesting depth of Word documents that embed one another."""
_EPUB_PUBLICATION_EVENTS = ("publication", "published", "issued", "original-publication", "ops-publication")
_MIN_EPUB_DATE = "1000"
"""An earlier ISO 8601 date is a placeholder: calibre writes 0101-01-01 for a book without a date."""


@dataclass(slots=True)
class _MarkupBudget:
    """What may still be read from a package and from the packages that it embeds."""

    byte_count: int
    tag_count: int


class _Package:
    """A ZIP package that limits the total size and tag count of the parts read, even if its headers are false."""

    def __init__(self, data: bytes, parent: _Package | None = None) -> None:
        self._archive = ZipFile(io.BytesIO(data))
        self.part_names = set(self._archive.namelist())
        self._budget: _MarkupBudget = (
            parent._budget if parent else _MarkupBudget(MAX_MARKUP_BYTES, MAX_MARKUP_TAG_COUNT)
        )
        self._depth: int = parent._depth + 1 if parent else 0
        if self._depth > _MAX_EMBEDDING_DEPTH:
            raise ContentError("over-limit", f"it embeds documents deeper than the limit of {_MAX_EMBEDDING_DEPTH}")

    def read_part(self, part_name: str) -> bytes:
        """Return the content of a part. Raise ContentError if it is encrypted, declares entities or exceeds a limit."""
        part = self._archive.getinfo(part_name)
        if part.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise ContentError("encrypted", _PASSWORD_REQUIRED_REASON)
        if part.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile(f"unsupported compression method {part.compress_type}")
        self._budget.byte_count -= part.file_size
        if self._budget.byte_count < 0:
            raise ContentError("over-limit", f"the decompressed document is {build_size_limit_error(MAX_MARKUP_BYTES)}")
        with self._archive.open(part) as file:
            data = file.read(part.file_size)
        self._budget.tag_count -= data.count(b"<")
        if self._budget.tag_count < 0:
            raise ContentError("over-limit", f"it has more than the limit of {MAX_MARKUP_TAG_COUNT:,} tags")
        # The HTML parser does not expand declared entities, so they are harmless in (X)HTML parts.
        if b"<!ENTITY" in data and not part_name.endswith("html"):
            raise ContentError("over-limit", "its XML declares entities")
        return data

    def parse_xml(self, part_name: str) -> Any:
        """Return the root element of an XML part."""
        return etree.fromstring(self.read_part(part_name), etree.XMLParser(resolve_entities=False))


def read_office_document(data: bytes, page: RawPage) -> RawPage:
    """Return `page` with the text of the Word, OpenDocument or EPUB file in `data`.

    Raises:
        ContentError: If the file is unsupported, corrupt, encrypted or too large, or has no text.
    """
    if data.startswith(COMPOUND_FILE_SIGNATURE):
        raise _build_compound_file_error(data)
    try:
        package = _Package(data)
        if _EPUB_CONTAINER_PART in package.part_names:
            paragraphs, page = _read_epub(package, page)
        elif "mimetype" in package.part_names:
            paragraphs = _read_open_document(package)
        else:
            paragraphs = _read_word_document(package)
    except (BadZipFile, KeyError, EOFError, NotImplementedError, zlib.error, etree.LxmlError) as error:
        raise ContentError("damaged", f"the document is damaged or truncated ({str(error)[:100]})") from None
    if not paragraphs:
        if any(map(_is_content_image, package.part_names)):
            raise ContentError("scanned", "it contains only images; run text recognition (OCR) on it first")
        raise ContentError("empty", "the document has no text")
    return replace(page, content="\n".join(paragraphs), content_kind="text")


def _is_content_image(part_name: str) -> bool:
    """Return whether `part_name` is an image other than the thumbnail of the document."""
    # Word writes "thumbnail" and OpenDocument "Thumbnails".
    return part_name.lower().endswith(_IMAGE_SUFFIXES) and "humbnail" not in part_name


def _build_compound_file_error(data: bytes) -> ContentError:
    """Return the error for an OLE compound file, whose type is identified by the stream names in `data`."""
    if "EncryptedPackage".encode("utf-16-le") in data:
        return ContentError("encrypted", _PASSWORD_REQUIRED_REASON)
    if "WordDocument".encode("utf-16-le") in data:
        return ContentError("not-a-page", "an old Word file (.doc): save it as .docx")
    if "__substg1.0_".encode("utf-16-le") in data:
        return ContentError("not-a-page", "an Outlook message (.msg): save it as .eml")
    return ContentError("not-a-page", "an old Office file: save it as .docx, .xlsx or PDF")


def _read_word_document(package: _Package) -> list[str]:
    """Return the paragraphs of the body, the footnotes and the endnotes."""
    # Word for the web names the body document2.xml.
    body_parts = [name for name in package.part_names if name.startswith("word/document") and name.endswith(".xml")]
    if not body_parts:
        if any(name.startswith("xl/") for name in package.part_names):
            raise ContentError("not-a-page", "a workbook: save it under a name that ends in .xlsx")
        raise ContentError("not-a-page", "a presentation or another unsupported package type: save it as PDF")
    hidden_styles = set()
    if _WORD_STYLES_PART in package.part_names:
        hidden_styles = find_hidden_word_styles(package.parse_xml(_WORD_STYLES_PART))
    paragraphs = []
    for part_name in (min(body_parts), *filter(package.part_names.__contains__, _WORD_NOTE_PARTS)):
        paragraphs += _read_word_part(package, part_name, hidden_styles)
    return paragraphs


def _read_word_part(package: _Package, part_name: str, hidden_styles: set[str]) -> list[str]:
    """Return the paragraphs of the part `part_name`, including those of the files that it embeds."""
    directory, file_name = posixpath.split(part_name)

    @cache
    def load_targets_by_id() -> dict[str, str]:
        relationships = package.parse_xml(f"{directory}/_rels/{file_name}.rels").iterfind("{*}Relationship")
        return {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}

    def read_chunk(relationship_id: str) -> list[str]:
        return _read_embedded_file(package, _resolve_part_name(directory, load_targets_by_id()[relationship_id]))

    return extract_xml_paragraphs(package.read_part(part_name), WordCollector(hidden_styles, read_chunk))


def _read_embedded_file(package: _Package, part_name: str) -> list[str]:
    """Return the paragraphs of the target of an `altChunk`, a file that Word converts when it opens the document."""
    data = package.read_part(part_name)
    if is_zipfile(io.BytesIO(data)):
        return _read_word_document(_Package(data, package))
    if _UNSUPPORTED_CHUNK_PATTERN.match(data):
        raise ContentError("not-a-page", "its text is embedded as RTF or Word XML: open it in Word and save it again")
    if part_name.lower().endswith((".mht", ".mhtml")) or _MIME_HEADER_PATTERN.match(data):
        from simindex.formats.mail import extract_mime_text

        text = extract_mime_text(data)
    else:
        text = decode_text(data)
        if not part_name.lower().endswith(".txt"):
            return extract_html_paragraphs(text)
    return list(filter(None, map(str.strip, text.splitlines())))


def _resolve_part_name(directory: str, href: str) -> str:
    """Return the name of the part that `href`, which is absolute or relative to `directory`, refers to."""
    return posixpath.normpath(posixpath.join(directory, unquote(href))).lstrip("/")


def _read_open_document(package: _Package) -> list[str]:
    has_manifest = _OPEN_DOCUMENT_MANIFEST_PART in package.part_names
    if has_manifest and b"encryption-data" in package.read_part(_OPEN_DOCUMENT_MANIFEST_PART):
        raise ContentError("encrypted", _PASSWORD_REQUIRED_REASON)
    hidden_styles: set[str | None] = set()
    if _OPEN_DOCUMENT_STYLES_PART in package.part_names:
        # The paragraphs of this part are headers and footers, which are omitted.
        extract_xml_paragraphs(package.read_part(_OPEN_DOCUMENT_STYLES_PART), OpenDocumentCollector(hidden_styles))
    return extract_xml_paragraphs(package.read_part("content.xml"), OpenDocumentCollector(hidden_styles))


def _read_epub(package: _Package, page: RawPage) -> tuple[list[str], RawPage]:
    """Return the paragraphs of all chapters in reading order, and `page` with the title and date of the book."""
    rootfile = package.parse_xml(_EPUB_CONTAINER_PART).find(".//{*}rootfile")
    opf_path = "" if rootfile is None else rootfile.get("full-path", "")
    opf_root = package.parse_xml(opf_path)
    chapter_paths = _list_chapter_paths(opf_root, posixpath.dirname(opf_path))
    # Many books without DRM obfuscate their fonts, so only encrypted chapters are an error.
    if not _find_encrypted_paths(package).isdisjoint(chapter_paths):
        raise ContentError("encrypted", "the book is locked by DRM")
    paragraphs = []
    for chapter_path in chapter_paths:
        paragraphs += extract_html_paragraphs(decode_text(package.read_part(chapter_path)))
    title = opf_root.findtext("{*}metadata/{*}title")
    # Converters write "Unknown" if the source has no title.
    if not title or title.lower().startswith("unknown"):
        title = None
    return paragraphs, replace(page, title=title, date=_find_publication_date(opf_root))


def _find_publication_date(opf_root: Any) -> str | None:
    """Return the first date of publication in an EPUB package document. EPUB 2 also lists dates of other events."""
    for element in opf_root.iterfind("{*}metadata//{*}date"):
        event = get_attribute(element.attrib, "event") or "publication"
        date = to_iso_date(element.text)
        if event.lower() in _EPUB_PUBLICATION_EVENTS and date and date >= _MIN_EPUB_DATE:
            return date
    return None


def _list_chapter_paths(opf_root: Any, opf_directory: str) -> list[str]:
    """Return the distinct part names in the spine of an EPUB package document, in reading order."""
    hrefs_by_id = {item.get("id"): item.get("href", "") for item in opf_root.iterfind("{*}manifest/{*}item")}
    spine_items = opf_root.iterfind("{*}spine/{*}itemref")
    paths = (_resolve_part_name(opf_directory, hrefs_by_id[spine_item.get("idref")]) for spine_item in spine_items)
    return list(dict.fromkeys(paths))


def _find_encrypted_paths(package: _Package) -> set[str]:
    """Return the names of the parts that an EPUB declares as encrypted or obfuscated."""
    if _EPUB_ENCRYPTION_PART not in package.part_names:
        return set()
    references = package.parse_xml(_EPUB_ENCRYPTION_PART).iterfind(".//{*}CipherReference")
    return {unquote(reference.get("URI", "")) for reference in references}
