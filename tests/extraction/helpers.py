"""HTML fragments and helpers for the main text tests."""

from tests.support.samples import parse_content

ARTICLE_URL = "https://town.example/news/1042.html"
TITLE = "The night ferry's last winter"
ARTICLE_LINES = [
    "For sixty years the night ferry has carried bakers, nurses and stranded students across the estuary.",
    "When the new tunnel opens in spring, the crossing will close for good, the harbour board said.",
]
# Long enough to count as prose, and unrelated to TITLE.
FILLER = "The orchard on the hill road gave twice its usual crop this autumn, and the press ran day and night"
PROSE_LINES = [f"{FILLER}, in the year {year}." for year in range(1950, 1956)]
MENU_LABELS = [f"Section {number}" for number in range(12)]
LINK_LABELS = [f"How to set up the harbour light, step {number}" for number in range(12)]


def build_paragraphs(lines):
    return "".join(f"<p>{line}</p>" for line in lines)


def build_link_list(labels, *, url_suffix=""):
    items = "".join(f"<li><a href='/{index}{url_suffix}'>{label}</a></li>" for index, label in enumerate(labels))
    return f"<ul>{items}</ul>"


def build_comment_list(comment_count):
    items = "".join(
        f"<li><a href='/u/{number}'>reader{number}</a> 3 days ago<p>{FILLER}, {number} times.</p></li>"
        for number in range(comment_count)
    )
    return f"<ul>{items}</ul>"


def extract_lines(body, url=ARTICLE_URL):
    """Return the lines of the main text of a page that has the markup `body` and the title TITLE."""
    html = f"<html><head><title>{TITLE} | Town Crier</title></head><body>{body}</body></html>"
    return parse_content(url, html, "html").text.splitlines()


HEADING = f"<h1>{TITLE}</h1>"
DATED_HEADING = f"{HEADING}<div>14 March 2021</div>"
ARTICLE_HTML = build_paragraphs(ARTICLE_LINES)
PROSE_HTML = build_paragraphs(PROSE_LINES)
MENU = build_link_list(MENU_LABELS)
COMMENT_LIST = build_comment_list(6)
TEASER_ITEMS = "".join(
    f"<li><a href='/{number}.html'>Another story, number {number}</a><p>{FILLER} {number}…</p></li>"
    for number in range(5)
)
TEASER_LIST = f"<ul>{TEASER_ITEMS}</ul>"
