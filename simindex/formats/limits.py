"""Resource limits on input. Exceeding one fails only the page or source that exceeds it."""

from simindex.errors import ContentError

MB = 1 << 20

MAX_PAGE_BYTES = 20 * MB
"""The size of one page, after decompression."""
MAX_PAGE_TAG_COUNT = 2_000_000
MAX_RECORD_BYTES = 3 * MAX_PAGE_BYTES
"""The size of one JSON record or MHTML file, which escapes and images make larger than the page in it."""

MAX_DOCUMENT_BYTES = 256 * MB
"""The size of a PDF, office document, EPUB, email or SingleFile page, including its images."""
MAX_MARKUP_BYTES = 128 * MB
"""The decompressed size of the XML and XHTML parts of an office document or EPUB."""
MAX_MARKUP_TAG_COUNT = 5_000_000
"""The number of tags in the XML and XHTML parts of an office document or EPUB."""
MAX_MAIL_PART_COUNT = 10_000
MAX_MAIL_LINE_COUNT = 1_000_000
MAX_MARKDOWN_DELIMITER_COUNT = 200_000
"""The number of newlines and markup characters. A file with more is too slow to parse, and is read as plain text."""

MAX_WORKBOOK_BYTES = 1024 * MB
"""The decompressed size of a workbook's cell data."""
MAX_TABLE_COLUMN_COUNT = 20_000
"""The number of cells in one CSV row."""
MAX_ROW_LINE_COUNT = 1_000_000
"""The number of lines that one CSV row spans."""

ISOLATED_READER_TIMEOUT_SECONDS = 120
"""The run time of the subprocess that reads one PDF or workbook."""
MAX_ISOLATED_READER_MEMORY_BYTES = 4096 * MB
"""The address space of the subprocess that reads one PDF or workbook."""

MAX_LISTING_BYTES = 64 * MB
"""The size of one sitemap, after decompression. The sitemap protocol allows 50 MB."""
MAX_LISTING_DEPTH = 4
"""The nesting depth of sitemaps and feeds that link to one another."""
MAX_XML_TAG_COUNT = 500_000
"""The number of tags in a feed or in one sitemap entry. A 4-byte tag takes far more memory than that once parsed."""

MAX_DOWNLOAD_BYTES = 4096 * MB
"""The size of an archive or JSON Lines file fetched from a URL. It is buffered on disk, not in memory."""
MAX_DECOMPRESSION_RATIO = 200
"""The ratio of decompressed to compressed size of a download. It applies only above MAX_LISTING_BYTES."""
MAX_COMPRESSION_LAYER_COUNT = 3
MAX_REDIRECT_COUNT = 10


def build_size_limit_error(max_bytes: int) -> ContentError:
    """Return the error for content that is larger than `max_bytes`."""
    return ContentError("over-limit", f"larger than the limit of {max_bytes // MB} MB")
