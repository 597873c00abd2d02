"""Character encoding detection and decoding. All handling of encodings and byte order marks (BOMs) is here."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

import cchardet

# UTF-32 comes first, because its little-endian BOM starts with that of UTF-16.
_WIDE_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, *_WIDE_ENCODINGS_BY_BOM)

DEFAULT_ENCODING = "utf-8"

# Keys are the canonical names of Python's codecs. Values are labels that both Python and browsers accept.
_ENCODINGS_BY_CODEC = {
    # Software that names one of these encodings writes its superset.
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "windows-31j",
    "euc_kr": "euc-kr",
    "cp949": "euc-kr",
    "iso8859-1": "windows-1252",
    "iso8859-9": "windows-1254",
    "tis-620": "windows-874",
    # Browsers support none of these, and the detector reports them for English text with typographic quotes.
    **dict.fromkeys(("cp737", "cp852", "cp865", "mac-latin2"), "windows-1252"),
}
# Python's codecs lack characters that pages in these encodings use, such as € and 恒. The WHATWG codecs have them.
_WHATWG_CODECS_BY_ENCODING = {"gb18030": "whatwg-gbk", "big5": "whatwg-big5", "euc-kr": "whatwg-euc-kr"}


def decode_text(data: bytes | str, charset: str | None = None) -> str:
    """Decode `data` and remove its BOM. An invalid byte replaces only its own character with U+FFFD.

    `charset` is the encoding that an email declares. It overrides detection, for which a subject line is too short.
    """
    if not isinstance(data, str):
        data = data.decode(_load_codec(resolve_encoding(charset) or detect_encoding(data)), "replace")
    return data.removeprefix("\ufeff")


def detect_encoding(data: bytes) -> str:
    """Return the name of the encoding of `data`. A `<meta charset>` in it is ignored, because it is often wrong."""
    return resolve_encoding(cchardet.detect(data)["encoding"]) or DEFAULT_ENCODING


def resolve_encoding(label: str | None) -> str | None:
    """Return the encoding that `label` stands for, or None if it names ASCII or no text codec."""
    if not label:
        return None
    try:
        # This also rejects the codecs that are not character encodings, such as "hex".
        b" ".decode(label, "replace")
    except LookupError, ValueError:
        return None
    codec_name = codecs.lookup(label).name
    return None if codec_name == "ascii" else _ENCODINGS_BY_CODEC.get(codec_name, label.lower())


def _load_codec(encoding: str) -> str:
    """Return the name of a registered codec that decodes `encoding`."""
    if encoding not in _WHATWG_CODECS_BY_ENCODING:
        return encoding
    import turbohtml.detect  # noqa: F401 (The import registers the WHATWG codecs.)

    return _WHATWG_CODECS_BY_ENCODING[encoding]


def strip_byte_order_mark(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Remove the BOM from the start of `chunks`, and transcode a UTF-16 or UTF-32 stream to UTF-8."""
    first_chunk = next(chunks)
    for bom, encoding in _WIDE_ENCODINGS_BY_BOM.items():
        if first_chunk.startswith(bom):
            return map(str.encode, codecs.iterdecode(chain([first_chunk], chunks), encoding, "replace"))
    return chain([first_chunk.removeprefix(codecs.BOM_UTF8)], chunks)


def restore_byte_order_mark(original_prefix: bytes, chunks: Iterable[bytes]) -> Iterable[bytes]:
    """Invert `strip_byte_order_mark`: give `chunks` the BOM and encoding of the stream that they were taken from.

    `original_prefix` is the first bytes of that stream.
    """
    bom = next((bom for bom in BYTE_ORDER_MARKS if original_prefix.startswith(bom)), b"")
    if encoding := _WIDE_ENCODINGS_BY_BOM.get(bom):
        byte_order_suffix = "-le" if bom.startswith(codecs.BOM_UTF16_LE) else "-be"
        chunks = (chunk.decode().encode(encoding + byte_order_suffix) for chunk in chunks)
    return chain([bom], chunks)
