"""Change tokens are stored in the index, so they must keep the values that earlier releases computed."""

from simindex.indexing.change_detection import compute_change_token
from simindex.models.pages import PageDirectives, RawPage


def test_change_token_of_record_is_stable():
    record = RawPage(
        url="a",
        content="正文 text",
        content_kind="text",
        title="It's 标题",
        site="example.com",
        date="2024-03-02",
        metadata={"id": 7, "tags": ["é", None]},
    )
    assert compute_change_token(record) == "fcb8d8160df7a6b8d45da410"


def test_change_token_of_archived_page_with_directives_is_stable():
    page = RawPage(
        url="https://example.com/a",
        content=b"<p>text</p>",
        content_kind="html",
        captured_at="2024-03-02T09:00:00Z",
        aliases=("https://example.com/b",),
        directives=PageDirectives("https://example.com/é", True, (("en", "https://example.com/en"),)),
    )
    assert compute_change_token(page) == "6d40c3e09b5f78e0b3c25620"
