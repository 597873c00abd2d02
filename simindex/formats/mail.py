"""Readers for email messages and mbox files. The subject is the title. Attachments are listed, but not read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import Header, decode_header
from email.message import Message
from email.policy import Compat32
from itertools import chain
from typing import Any, Literal, override

from simindex.dates import to_iso_date
from simindex.errors import ContentError
from simindex.formats.limits import (
    MAX_DOCUMENT_BYTES,
    MAX_MAIL_LINE_COUNT,
    MAX_MAIL_PART_COUNT,
    MAX_PAGE_BYTES,
    build_size_limit_error,
)
from simindex.formats.line_wrapping import join_wrapped_lines
from simindex.formats.markup_text import extract_html_paragraphs
from simindex.formats.records import compute_text_key, to_json_compatible
from simindex.formats.streams import CHUNK_BYTES, ByteChunks, open_chunk_reader
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure, SourceProvenance
from simindex.text.encoding import decode_text
from simindex.urls import escape_key

_MIN_PLAIN_BODY_LENGTH = 300
"""A shorter plain-text body may be only a notice that the message is in HTML."""
_MIN_PLAIN_TO_HTML_RATIO = 0.5
"""A plain-text body that is shorter than this ratio of the HTML body's text is a notice or a teaser."""
_MAX_HEADER_LENGTH = 4000
_TWO_DIGIT_YEAR_PIVOT = 50
"""RFC 5322 adds 2000 to a smaller year, and 1900 to any other year of two or three digits."""
_ENCRYPTED_MEDIA_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_METADATA_HEADERS = ("from", "to", "message-id")

_BINARY_ATTACHMENT_PATTERN = re.compile(
    rb"(?P<headers>\n(?i:content-type: *(?:image|audio|video|application)/).*\n(?:[^\r\n].*\n){0,20}+\r?\n)"
    rb"(?:[\w+/=]++\r?\n)++"
)
"""The headers and the Base64 body of an attachment."""
_MIME_PART_PATTERN = re.compile(rb"\n--\S+\r?\n[\w-]+:")
_HARD_LINE_BREAK_PATTERN = re.compile(r"(?<! )\n")
_SHORT_YEAR_PATTERN = re.compile(r"(?<=\d)[ -](?P<month>[A-Za-z]{3})[ -](?P<year>\d{2,3})(?= \d\d?:|$)")
_SEVEN_BIT_CHARSET_PATTERN = re.compile(r"(?P<utf7>.*utf-?7)|hz(?:-gb.*)?", re.IGNORECASE)
_MBOX_SEPARATOR_PATTERN = re.compile(rb"\nFrom \S++ .{0,200}\d\d:\d\d.*+(?=\n(?:[!-9;-~]+:|>From |\Z))")
"""The line that starts a message. A header follows it, unlike a line of a body that starts with "From"."""
_ESCAPED_FROM_PATTERN = re.compile(rb"\n>(>*From )")


class _TruncatedHeaderPolicy(Compat32):
    """Truncates header values, because the email package parses their parameters in quadratic time."""

    @override
    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        # The email package does not recognize a Content-Transfer-Encoding with trailing whitespace.
        return name, value[:_MAX_HEADER_LENGTH].strip()


def read_mail(data: bytes, page: RawPage) -> RawPage:
    """Return `page` with the body, subject, date and metadata of the email message in `data`.

    Raises:
        ContentError: If the message is encrypted, has no text, or has too many lines or parts.
    """
    message = _parse_message(data)
    if message.get_content_type() in _ENCRYPTED_MEDIA_TYPES:
        raise ContentError("encrypted", "the mail is encrypted, or has an opaque S/MIME signature")
    # HTML is read whole: main text extraction would prefer a long disclaimer to a short message.
    text = _extract_text(message)
    attachment_names = _list_attachment_names(message)
    if not text:
        reason = "the mail has no text"
        if attachment_names:
            reason += f"; save its attachments as files to read them: {', '.join(attachment_names)[:200]}"
        raise ContentError("empty", reason)
    metadata: dict[str, Any] = {name: _decode_header(message[name]) for name in _METADATA_HEADERS}
    metadata["attachments"] = attachment_names
    return replace(
        page,
        content=text,
        content_kind="text",
        title=_decode_header(message["subject"]),
        date=_parse_date_header(_decode_header(message["date"])),
        metadata={name: value for name, value in metadata.items() if value},
    )


def extract_mime_text(data: bytes) -> str:
    """Return all visible text in the body of the MIME message in `data`, such as an MHTML file."""
    return _extract_text(_parse_message(data))


def read_mailbox(chunks: ByteChunks, provenance: SourceProvenance) -> Iterator[RawPage | ReadFailure]:
    """Yield a page or a ReadFailure for each message of the mbox file in `chunks`.

    A page is keyed by its Message-ID, so that a message has the same key in every mailbox.
    """
    base_page = RawPage(url="", content="", origin=provenance.origin, site=provenance.site or provenance.directory)
    for message_number, data in enumerate(_split_mailbox(chunks), 1):
        try:
            if data is None:
                raise build_size_limit_error(MAX_DOCUMENT_BYTES)
            page = read_mail(data, replace(base_page, row_number=message_number))
            if len(str(page.content)) > MAX_PAGE_BYTES:
                raise build_size_limit_error(MAX_PAGE_BYTES)
        except (ContentError, RecursionError) as error:
            yield _build_message_failure(error, provenance, message_number)
            continue
        if message_id := page.metadata.get("message-id", "").strip("<> "):
            yield replace(page, url=f"{provenance.id_prefix}mid:{escape_key(message_id)}", key_type="id")
        else:
            yield replace(page, url=compute_text_key(str(page.content)), key_type="hash")


def _build_message_failure(error: Exception, provenance: SourceProvenance, message_number: int) -> ReadFailure:
    code = error.code if isinstance(error, ContentError) else "damaged"
    status: Literal["skipped", "failed"] = "skipped" if code == "empty" else "failed"
    location = f"{provenance.display_name}:{message_number}"
    return ReadFailure(location, status, code, f"message {message_number}: {error}", provenance.origin)


def _split_mailbox(chunks: ByteChunks) -> Iterator[bytes | None]:
    """Yield each message of an mbox file, or None as soon as one exceeds MAX_DOCUMENT_BYTES. Its rest is discarded."""
    pieces: list[bytes] = []
    message_bytes = 0
    for piece in chain(_iter_mailbox_pieces(chunks), [None]):
        if piece is None:
            message = b"".join(pieces)
            pieces.clear()
            message_bytes = 0
            if message and not message.isspace():
                yield _ESCAPED_FROM_PATTERN.sub(rb"\n\1", message)
        elif message_bytes <= MAX_DOCUMENT_BYTES:
            pieces.append(piece)
            message_bytes += len(piece)
            if message_bytes > MAX_DOCUMENT_BYTES:
                pieces.clear()
                yield None


def _iter_mailbox_pieces(chunks: ByteChunks) -> Iterator[bytes | None]:
    """Yield the bytes of an mbox file in pieces, with None in place of each line that separates messages."""
    first_chunk = next(chunks, b"")
    chunks = chain([first_chunk], chunks)
    if b"\n" not in first_chunk:
        # Classic Mac OS ends lines with CR.
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    reader = open_chunk_reader(chunks)
    # Blocks of whole lines are searched, which is many times faster than testing each line.
    while block := reader.read1(CHUNK_BYTES) + reader.readline(CHUNK_BYTES):
        first_piece, *later_pieces = _MBOX_SEPARATOR_PATTERN.split(b"\n" + block)
        yield first_piece[1:]
        for piece in later_pieces:
            yield None
            yield piece


def _parse_message(data: bytes) -> Message:
    """Parse `data` without its binary attachments. Raise ContentError if it has too many lines or parts."""
    # The parser would need memory of eight times the size of each attachment.
    data = _BINARY_ATTACHMENT_PATTERN.sub(rb"\g<headers>", data).lstrip()
    line_count = max(data.count(b"\n"), data.count(b"\r"))
    if line_count > MAX_MAIL_LINE_COUNT or len(_MIME_PART_PATTERN.findall(data)) > MAX_MAIL_PART_COUNT:
        reason = f"the mail exceeds the limit of {MAX_MAIL_LINE_COUNT:,} lines or {MAX_MAIL_PART_COUNT:,} parts"
        raise ContentError("over-limit", reason)
    return message_from_bytes(data, policy=_TruncatedHeaderPolicy())


def _extract_text(part: Message) -> str:
    """Return the text that a mail client displays for `part`: all of its subparts, or one if they are alternatives."""
    if not part.is_multipart():
        text = _decode_body(part) if _is_body_part(part) else ""
        return "\n".join(extract_html_paragraphs(text)) if part.get_content_subtype() == "html" else text.strip()
    subparts = [subpart for subpart in part.get_payload() if isinstance(subpart, Message)]
    texts = [_extract_text(subpart) for subpart in subparts]
    if part.get_content_subtype() != "alternative":
        return "\n".join(filter(None, texts))
    plain_texts, rich_texts = [""], [""]
    for subpart, text in zip(subparts, texts, strict=True):
        (plain_texts if subpart.get_content_type() == "text/plain" else rich_texts).append(text)
    plain_text, rich_text = max(plain_texts, key=len), max(rich_texts, key=len)
    is_notice = len(plain_text) < max(_MIN_PLAIN_BODY_LENGTH, _MIN_PLAIN_TO_HTML_RATIO * len(rich_text))
    return rich_text if is_notice and rich_text else plain_text


def _is_body_part(part: Message) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and part.get_content_disposition() != "attachment"


def _list_attachment_names(message: Message) -> list[str]:
    attachments = (part for part in message.walk() if not part.is_multipart() and not _is_body_part(part))
    return [_decode_header(file_name) for part in attachments if (file_name := part.get_filename())]


def _parse_date_header(header: str) -> str | None:
    """Return the date in `header` in ISO 8601, or None if it has none."""

    def expand_year(match: re.Match[str]) -> str:
        year = int(match["year"])
        return f" {match['month']} {year + (2000 if year < _TWO_DIGIT_YEAR_PIVOT else 1900)}"

    # The date may end in a comment such as "(CST)".
    date_text, _, _ = header.partition(" (")
    return to_iso_date(_SHORT_YEAR_PATTERN.sub(expand_year, date_text))


def _decode_bytes(data: bytes | str, charset: str | None) -> str:
    """Decode `data` in `charset`. Only mail uses UTF-7 and HZ, and their bytes are also valid ASCII."""
    if isinstance(data, bytes) and not data.isascii():
        # Mail clients often declare their default charset for UTF-8, which other encodings almost never resemble.
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    if isinstance(data, bytes) and (match := _SEVEN_BIT_CHARSET_PATTERN.fullmatch(charset or "")):
        # UTF-7 can encode a lone surrogate, which cannot be stored.
        return data.decode("utf-7" if match["utf7"] else "hz", "replace").encode(errors="replace").decode()
    return decode_text(data, charset)


def _decode_body(part: Message) -> str:
    """Return the text of `part`, unwrapping its lines if it is format=flowed (RFC 3676)."""
    payload = part.get_payload(decode=True)
    text = _decode_bytes(payload if isinstance(payload, bytes) else b"", part.get_content_charset())
    text = text.replace("\r\n", "\n")
    if str(part.get_param("format")).lower() != "flowed":
        return text
    paragraphs = _HARD_LINE_BREAK_PATTERN.split(text)
    return "\n".join(join_wrapped_lines(paragraph.split(" \n")) for paragraph in paragraphs)


def _decode_header(header: Header | str | None) -> str:
    """Return `header` with its RFC 2047 encoded words decoded and its whitespace collapsed, or "" for None."""
    try:
        # `decode_header` joins adjacent encoded words, between which some mail clients split a multibyte character.
        decoded_text = "".join(_decode_bytes(data, charset) for data, charset in decode_header(header or ""))
        text = " ".join(decoded_text.split())
    except HeaderParseError, ValueError:
        text = str(header)
    return str(to_json_compatible(text))
