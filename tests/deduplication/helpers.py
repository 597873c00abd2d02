"""Sample rows for the tests of `dedupe`."""

from tests.support.app_server import CHINESE_NEWS_TEXT
from tests.support.samples import generate_text

ARTICLE_TEXT = generate_text("story", 300)
ROW_TEXTS = [
    CHINESE_NEWS_TEXT[:-12],  # Removed as a near-duplicate of index 2.
    generate_text("other"),
    CHINESE_NEWS_TEXT,
    "Too short",
    ARTICLE_TEXT,
    ARTICLE_TEXT,  # Removed as identical to index 4.
]
RETAINED_INDEXES = [1, 2, 3, 4]


def select_retained_rows(rows):
    """Return the elements of `rows`, a list parallel to ROW_TEXTS, that `dedupe` is expected to retain."""
    return [rows[index] for index in RETAINED_INDEXES]
