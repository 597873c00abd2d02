"""The main text of pages that are not articles: threads, listings, manuals and shops."""

import pytest

from tests.extraction.helpers import (
    ARTICLE_HTML,
    ARTICLE_LINES,
    ARTICLE_URL,
    COMMENT_LIST,
    FILLER,
    HEADING,
    LINK_LABELS,
    MENU,
    MENU_LABELS,
    PROSE_HTML,
    PROSE_LINES,
    TEASER_ITEMS,
    TEASER_LIST,
    build_link_list,
    build_paragraphs,
    extract_lines,
)
from tests.support.samples import parse_content

PRODUCT_META_TAG = "<meta property='og:type' content='product'>"
DATELINE = "<p>14 March 2021</p>"
LINK_LIST = build_link_list(LINK_LABELS, url_suffix=".html")
MODAL_DIALOG = f"<div class='modal'>{PROSE_HTML}</div>"


def test_thread_includes_all_posts():
    lines = extract_lines(HEADING + ARTICLE_HTML + COMMENT_LIST, url="https://town.example/forum/1042")
    assert lines == ARTICLE_LINES + [f"{FILLER}, {number} times." for number in range(6)]


def test_thread_excludes_quoted_posts_and_signatures():
    posts = [PROSE_LINES[0], f"<blockquote>{PROSE_LINES[0]}</blockquote>{PROSE_LINES[1]}", PROSE_LINES[2]]
    signature = "<p>Sent from the engine room of my boat</p>"
    thread = "".join(f"<div><div>{post}</div>{signature}</div>" for post in posts)

    assert extract_lines(HEADING + thread, url="https://town.example/forum/7") == PROSE_LINES[:3]


def test_thread_under_submitted_link_includes_comments():
    submission = (
        "<a href='//x.example'>The ferry ends</a><div class='byline'>sent in by a reader on the first of May</div>"
    )
    comments = "".join(
        f"<div class='comment'><div class='comment'><p>{FILLER} {number}.</p></div></div>" for number in range(4)
    )

    lines = extract_lines(f"{submission}<div class='comments'><div class='comments'>{comments}</div></div>")

    assert f"{FILLER} 3." in lines


def test_listing_at_section_url_includes_teasers():
    lines = extract_lines(HEADING + ARTICLE_HTML + TEASER_LIST, url="https://town.example/harbour/")
    assert f"{FILLER} 4…" in lines


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(MENU, id="list"),
        pytest.param(f"<nav>{MENU}</nav>", id="inside-nav"),
        pytest.param(f"{MENU}<footer><p>{FILLER[:50]}</p></footer>", id="with-footer"),
    ],
)
def test_listing_without_prose_includes_link_labels(body):
    assert extract_lines(body) == MENU_LABELS


def test_listing_with_few_links_excludes_longer_footer():
    link_list = build_link_list(LINK_LABELS[:3], url_suffix=".html")
    footer = f"<div class='footer'>© 2021 The Harbour Trust. {FILLER}.<br>{FILLER}.</div>"
    assert extract_lines(HEADING + link_list + footer) == LINK_LABELS[:3]


def test_undated_page_includes_link_list_after_introduction():
    assert extract_lines(f"<div>{HEADING}{ARTICLE_HTML}{LINK_LIST}</div>") == ARTICLE_LINES + LINK_LABELS


def test_dated_page_excludes_link_list_after_article():
    lines = extract_lines(f"<div>{HEADING}{DATELINE}{ARTICLE_HTML}{LINK_LIST}</div>")
    assert lines[-2:] == ARTICLE_LINES


def test_undated_page_includes_prose_with_navigation_class():
    body = f"<main>{HEADING}{ARTICLE_HTML}<div class='nav-cards'>{PROSE_HTML}</div></main>"
    assert extract_lines(body) == ARTICLE_LINES + PROSE_LINES


def test_undated_page_excludes_related_teasers():
    body = f"<main>{HEADING}{ARTICLE_HTML}<ul class='related'>{TEASER_ITEMS}</ul></main>"
    assert extract_lines(body) == ARTICLE_LINES


def test_manual_includes_definitions_and_sidebar_note():
    definitions = "".join(
        f"<dl><dt><a href='/o'>Object</a> *make_number_{number}(long value)<dd>{FILLER} {number}.</dl>"
        for number in (1, 2)
    )
    note = f"<div class='sidebar'><p>Note: {FILLER}.</p></div>"

    lines = extract_lines(HEADING + ARTICLE_HTML + definitions + note)

    assert f"{FILLER} 1." in lines
    assert f"{FILLER} 2." in lines
    assert f"Note: {FILLER}." in lines


def test_manual_includes_table_of_linked_terms():
    rows = "".join(
        f"<tr><td><a href='/{term}'>{term}</a></td><td>Makes the ferry {term}.</td></tr>"
        for term in ["moor()", "sail()", "dock()"]
    )

    lines = extract_lines(f"<div>{HEADING}{ARTICLE_HTML}<table>{rows}</table></div>")

    assert lines[-2:] == ["dock()", "Makes the ferry dock()."]


def test_manual_includes_table_of_contents_under_long_heading():
    title = "Chapter 4. Ferries — Their Crews, Their Fares and Their Timetables"
    html = f"<title>{title}</title><div class='navbar'>{title}</div><h2>{title}</h2><div class='toc'>{MENU}</div>"

    page = parse_content(ARTICLE_URL, html, "html")

    assert page.title == title
    assert page.text.splitlines() == MENU_LABELS


def test_shop_deduplicates_slogan_but_not_prices():
    price = "$19.00"
    slogan = "Delivered to your door within two working days"
    products = "".join(build_paragraphs([description, price, slogan]) for description in PROSE_LINES[:3])

    lines = extract_lines(HEADING + products, url="https://town.example/collections/lamps")

    assert lines.count(slogan) == 1
    assert lines.count(price) == 3
    assert lines.count(PROSE_LINES[2]) == 1


@pytest.mark.parametrize("price_format", ["${}.00", "{},00 €", "¥{}"])
def test_shop_includes_links_that_have_prices(price_format):
    products = "".join(
        f"<li><a href='/{index}'>{label}</a><p>{price_format.format(index + 10)}</p></li>"
        for index, label in enumerate(LINK_LABELS)
    )

    lines = extract_lines(f"<div>{HEADING}{ARTICLE_HTML}</div><ul>{products}</ul>")

    assert set(LINK_LABELS) <= set(lines)


def test_product_page_includes_modal_dialog():
    body = f"{PRODUCT_META_TAG}<main>{HEADING}{ARTICLE_HTML}{MODAL_DIALOG}</main>"
    assert extract_lines(body) == ARTICLE_LINES + PROSE_LINES


def test_dated_page_excludes_modal_dialog():
    lines = extract_lines(f"<main>{HEADING}{DATELINE}{ARTICLE_HTML}{MODAL_DIALOG}</main>")
    assert lines[-2:] == ARTICLE_LINES


def test_product_page_excludes_carousel():
    other_products = "".join(f"<li>{label}</li>" for label in LINK_LABELS[:3])
    carousel = f"<div class='carousel'><ul>{other_products}</ul></div>"
    assert extract_lines(f"{PRODUCT_META_TAG}<main>{HEADING}{PROSE_HTML}{carousel}</main>") == PROSE_LINES
