"""Format detection from the head (the first bytes) of decompressed content, with the file extension as a hint."""

import re
from typing import Literal, NamedTuple

from simindex.errors import ContentError
from simindex.formats.csv import has_csv_header

type ContentFormat = Literal[
    "html", "text", "json", "warc", "wacz", "mhtml", "sitemap", "urls", "feed", "xml", "binary",
    "pdf", "office", "mail", "markdown", "mbox", "csv", "workbook", "parquet", "arrow",
]  # fmt: skip

DOCUMENT_FORMATS = ("pdf", "office", "mail", "markdown")
SINGLE_PAGE_FORMATS = ("html", "text", "xml", *DOCUMENT_FORMATS)
"""The formats that contain one page, whose key is the URL or path that the content was read from."""
LISTING_FORMATS = ("sitemap", "urls", "feed")
FORMAT_DESCRIPTIONS: dict[ContentFormat, str] = {
    "json": "JSON records",
    "warc": "a WARC archive",
    "wacz": "a WACZ archive",
    "mhtml": "an MHTML archive",
    "sitemap": "a sitemap",
    "urls": "a list of URLs",
    "feed": "a feed",
    "pdf": "a PDF file",
    "office": "an office file or a book",
    "mail": "a mail",
    "mbox": "a mailbox",
    "csv": "a table",
    "workbook": "a workbook",
    "parquet": "a Parquet table",
    "arrow": "an Arrow table",
}

# Binary formats

COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""The signature of OLE compound files: legacy Office documents, and encrypted OOXML documents."""
_ZIP_SIGNATURE = b"PK\x03\x04"
ARROW_FILE_SIGNATURE = b"ARROW1\0\0"
_PARQUET_SIGNATURE = b"PAR1\x15"
_TAR_SIGNATURES = (b"ustar\0", b"ustar ")
_TAR_SIGNATURE_OFFSET = 257
_DESCRIPTIONS_BY_SIGNATURE = {
    b"%PDF-": "a PDF file",
    b"%!PS": "a PostScript file",
    b"{\\rtf": "an RTF file",
    _ZIP_SIGNATURE: "a ZIP file",
    COMPOUND_FILE_SIGNATURE: "an Office file",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"GIF87a": "an image",
    b"GIF89a": "an image",
    b"SQLite format 3\0": "a database",
    b"bplist00": "a Safari web archive",
}
_BINARY_SIGNATURES = tuple(_DESCRIPTIONS_BY_SIGNATURE)
_CONTROL_BYTES = bytes([*range(9), *range(14, 26), *range(28, 32)])
"""The ASCII control characters other than whitespace, SUB (the DOS end-of-file marker) and ESC."""
_MAX_TEXT_CONTROL_BYTE_RATIO = 0.03
"""Text has an occasional control character, whereas about 10% of random bytes are control characters."""

_PDF_PATTERN = re.compile(rb"(?:[^<%]{0,1000}\n)?%PDF-\d\.\d[ \t]*[\r\n%]|%PDF-")
# An Arrow IPC stream has no signature: a continuation marker, the size of its schema, and a small FlatBuffers offset.
_ARROW_STREAM_PATTERN = re.compile(rb"\xff{4}...\0[\x04-\x40]\0\0\0", re.DOTALL)
# ZIP-based formats are identified by the names of their first members.
_WACZ_PATTERN = re.compile(
    rb"(?=PK\x03\x04).*?PK\x03\x04.{26}"
    rb"(?:datapackage-digest|archive/[ -~]*\.warc|indexes/[ -~]*\.(?:cdx|idx)|pages/\w*ages\.jsonl)",
    re.DOTALL,
)
_OFFICE_PART_PATTERN = re.compile(
    rb"\[Content_Types\]\.xml|_rels/\.rels|docProps/|word/document|META-INF/container\.xml"
    rb"|application/(?:epub|vnd\.oasis\.opendocument)"
)
_WORKBOOK_PART_PATTERN = re.compile(
    rb"xl/(?:workbook|worksheets/|theme/|_rels/)|opendocument\.spreadsheet"
    rb"|\x09\x08\x10\0\0\x06\x05\0"  # The BOF record of a legacy .xls workbook.
)

# XML and HTML

PHP_WARNINGS_PATTERN = re.compile(
    rb"(?>(?:<br ?/?>|\s)*+(?:<b>)?[A-Z][\w ]+(?:</b>)?: [^\n]* on line (?:<b>)?\d+(?:</b>|<br ?/?>|\s)*)*+"
)
"""The warnings that a misconfigured PHP server prints before a feed or a sitemap."""
_XML_ROOT_PATTERN = re.compile(
    PHP_WARNINGS_PATTERN.pattern
    + rb"(?>\s+|<\?.*?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+"  # The prolog.
    + rb"<(?:[\w.-]+:)?(?P<local_name>\w+)",
    re.DOTALL,
)
_FORMATS_BY_XML_ROOT: dict[bytes, ContentFormat] = {
    b"urlset": "sitemap",
    b"sitemapindex": "sitemap",
    b"rss": "feed",
    b"feed": "feed",
    b"RDF": "feed",
}
_STRUCTURAL_TAG_NAMES = rb"!doctype\s+html|html|head|body|title|meta|script|div|p|h1|br|article"
_HTML_TAG_NAMES = _STRUCTURAL_TAG_NAMES + (
    rb"|link|style|h[2-6]|table|section|main|header|nav|ul|ol|a|b|i|span|font|img|center|form|pre|blockquote"
    rb"|strong|em|figure|iframe|frameset"
)
_STRUCTURAL_TAG_PATTERN = re.compile(rb"<(?:%b)[\s/>]" % _STRUCTURAL_TAG_NAMES, re.IGNORECASE)
_OPENING_TAG_PATTERN = re.compile(rb"<(?:!--|(?:%b)(?:\s*/?>|\s[^<>]*=))" % _HTML_TAG_NAMES, re.IGNORECASE)
_CLOSING_TAG_PATTERN = re.compile(rb"</(?:%b)>|<br ?/?>" % _HTML_TAG_NAMES, re.IGNORECASE)
_HTML_DOCUMENT_PATTERN = re.compile(rb"<(?:!doctype html|html)[^<>]*>\s*<", re.IGNORECASE)

# Other text formats

_WARC_PATTERN = re.compile(rb"WARC/\d")
_JSON_PATTERN = re.compile(rb'(?:\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:|\[\s*\]\s*$')
_SECOND_LINE_RECORD_PATTERN = re.compile(rb'[^<\n].*\n\s*\{(?=").*"(?:html|text)"\s*:', re.IGNORECASE)
"""JSON Lines whose first line is corrupt or a comment, which must not be read as a single text page."""
_JSON_FEED_PATTERN = re.compile(rb'"version"\s*:\s*"https?:\\?/\\?/jsonfeed\.org')
_MBOX_PATTERN = re.compile(rb"From \S+ .*\d\d:\d\d.*\n[\w-]+:")
_HEADER_BLOCK_PATTERN = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*+)++")
_MAIL_HEADER_PATTERN = re.compile(
    rb"^(from|to|subject|date|received|message-id|mime-version|delivered-to):", re.IGNORECASE | re.MULTILINE
)
_MAIL_DELIVERY_HEADERS = frozenset({b"to", b"received", b"message-id"})
_MULTIPART_RELATED_PATTERN = re.compile(
    rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?content-type:\s*multipart/related", re.IGNORECASE
)
_FRONT_MATTER_PATTERN = re.compile(rb"---[ \t\r]*\n[\w-]+:|\+\+\+[ \t\r]*\n[\w-]+ *=")
_URL_LINE_PATTERN = re.compile(rb"https?://\S+", re.IGNORECASE)

# File extensions

_EXTENSION_PATTERN = re.compile(r"\.(?P<extension>\w+)(?:\.(?:gz|xz|bz2|zst))?$")
_EXTENSION_SEARCH_LENGTH = 20


class _ExtensionRule(NamedTuple):
    """A file with one of `extensions` has `content_format`, if its content was detected as one of `overrides`."""

    extensions: tuple[str, ...]
    content_format: ContentFormat
    overrides: tuple[str, ...]


_EXTENSION_RULES = (
    _ExtensionRule(("csv", "tsv", "tab", "xls"), "csv", overrides=("text", "html", "mail")),
    _ExtensionRule(("xlsx", "xlsm", "xlsb", "xls", "ods"), "workbook", overrides=("office", "binary", "html", "xml")),
    _ExtensionRule(("docx", "odt", "epub"), "office", overrides=("binary",)),
    _ExtensionRule(("md", "markdown"), "markdown", overrides=("text", "html", "csv", "mail")),
    _ExtensionRule(("eml",), "mail", overrides=("text", "html", "csv", "mhtml")),
    _ExtensionRule(("mbox",), "mbox", overrides=("text", "html", "csv")),
    _ExtensionRule(("json",), "json", overrides=("text", "csv")),
    _ExtensionRule(("jsonl", "ndjson"), "json", overrides=(*SINGLE_PAGE_FORMATS, "csv")),
)


def detect_format(head: bytes, file_name: str = "") -> ContentFormat:
    """Return the format of the content that starts with `head`. `file_name` only resolves ambiguous content."""
    head = head.lstrip()
    detected_format = _detect_format_from_content(head)
    extension_match = _EXTENSION_PATTERN.search(file_name[-_EXTENSION_SEARCH_LENGTH:])
    if extension_match is None:
        return detected_format
    extension = extension_match["extension"].lower()
    for rule in _EXTENSION_RULES:
        if rule.content_format == "csv" and head.startswith(b"<"):
            continue
        if extension in rule.extensions and detected_format in rule.overrides:
            return rule.content_format
    return detected_format


def is_binary(head: bytes) -> bool:
    """Return whether `head` has the signature of a binary format, or too many control characters to be text."""
    if head.startswith(_BINARY_SIGNATURES) or head.startswith(_TAR_SIGNATURES, _TAR_SIGNATURE_OFFSET):
        return True
    control_byte_count = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if control_byte_count <= max(2, _MAX_TEXT_CONTROL_BYTE_RATIO * len(head)):
        return False
    # Some faulty servers pad HTML with NUL bytes.
    is_padded_html = head.lstrip().startswith(b"<") and is_html(head)
    return not is_padded_html


def is_html(head: bytes) -> bool:
    """Return whether `head` starts with HTML, has an HTML document after other output, or is dense in HTML tags."""
    head = head.lstrip()
    if head.startswith(b"<") and (_OPENING_TAG_PATTERN.match(head) or _STRUCTURAL_TAG_PATTERN.search(head)):
        return True
    # A code fence indicates Markdown that quotes HTML.
    if b"<" not in head or b"```" in head or head.startswith(b"<?xml"):
        return False
    if _HTML_DOCUMENT_PATTERN.search(head):
        return True
    closing_tag_count = len(_CLOSING_TAG_PATTERN.findall(head))
    return closing_tag_count > max(head.count(b"\n") / 2, 1)


def has_entity_declarations(head: bytes) -> bool:
    """Return whether the XML prolog in `head` declares entities, which allow entity expansion and XXE attacks."""
    root_match = _XML_ROOT_PATTERN.match(head)
    return root_match is not None and b"<!ENTITY" in root_match[0]


def build_binary_content_error(head: bytes) -> ContentError:
    """Return the error for unsupported binary content, naming its file type if `head` identifies it."""
    return ContentError("not-a-page", f"{_describe_binary_content(head)}, not HTML or text")


def _describe_binary_content(head: bytes) -> str:
    # In UTF-16LE, every second byte of ASCII text is NUL.
    if len(head) > 8 and all(head[:16:2]) and not any(head[1:16:2]):
        return "UTF-16 without a byte order mark"
    for signature, description in _DESCRIPTIONS_BY_SIGNATURE.items():
        if head.startswith(signature):
            return description
    return "a binary file"


def _detect_format_from_content(head: bytes) -> ContentFormat:
    """Return the format of `head`, which has no leading whitespace. The most specific checks come first."""
    if _WARC_PATTERN.match(head):
        return "warc"
    if _WACZ_PATTERN.match(head):
        return "wacz"
    if _JSON_PATTERN.match(head):
        return "feed" if _JSON_FEED_PATTERN.search(head) else "json"
    if _SECOND_LINE_RECORD_PATTERN.match(head):
        return "json"
    root_match = _XML_ROOT_PATTERN.match(head)
    if root_match and root_match["local_name"] in _FORMATS_BY_XML_ROOT:
        return _FORMATS_BY_XML_ROOT[root_match["local_name"]]
    return _detect_binary_format(head) or _detect_mail_format(head) or _detect_text_format(head)


def _detect_binary_format(head: bytes) -> ContentFormat | None:
    if _PDF_PATTERN.match(head):
        return "pdf"
    if head.startswith(_PARQUET_SIGNATURE):
        return "parquet"
    if head.startswith(ARROW_FILE_SIGNATURE) or _ARROW_STREAM_PATTERN.match(head):
        return "arrow"
    is_office_package = head.startswith(_ZIP_SIGNATURE) and _OFFICE_PART_PATTERN.search(head)
    if is_office_package or head.startswith(COMPOUND_FILE_SIGNATURE):
        return "workbook" if _WORKBOOK_PART_PATTERN.search(head) else "office"
    return "binary" if is_binary(head) else None


def _detect_mail_format(head: bytes) -> ContentFormat | None:
    """Return the format of `head` if it is a mailbox, an email, or MHTML, which is MIME without delivery headers."""
    if _MBOX_PATTERN.match(head):
        return "mbox"
    header_block = _HEADER_BLOCK_PATTERN.match(head)
    if header_block is None:
        return None
    header_names = {name.lower() for name in _MAIL_HEADER_PATTERN.findall(header_block[0])}
    if _MULTIPART_RELATED_PATTERN.match(head) and header_names.isdisjoint(_MAIL_DELIVERY_HEADERS):
        return "mhtml"
    if b"received" in header_names or (len(header_names) > 2 and b"from" in header_names):
        return "mail"
    return None


def _detect_text_format(head: bytes) -> ContentFormat:
    if _FRONT_MATTER_PATTERN.match(head):
        return "markdown"
    # CSV is checked before HTML, because its cells may contain HTML.
    if not head.startswith(b"<") and has_csv_header(head):
        return "csv"
    if is_html(head):
        return "html"
    if head.startswith((b"<?xml", b"<svg")):
        return "xml"
    return "urls" if _is_url_list(head) else "text"


def _is_url_list(head: bytes) -> bool:
    """Return whether every line of `head` other than blank lines and comments is a URL."""
    lines = [line for line in map(bytes.strip, head.splitlines()) if line and not line.startswith(b"#")]
    if len(lines) > 2:
        # The last line may be truncated.
        lines.pop()
    return bool(lines) and all(map(_URL_LINE_PATTERN.fullmatch, lines))
