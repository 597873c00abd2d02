"""Selection of an article's main text, and removal of the boilerplate around it."""

import pytest

from tests.extraction.helpers import (
    ARTICLE_HTML,
    ARTICLE_LINES,
    COMMENT_LIST,
    DATED_HEADING,
    FILLER,
    HEADING,
    LINK_LABELS,
    MENU,
    PROSE_HTML,
    PROSE_LINES,
    TEASER_LIST,
    build_comment_list,
    build_link_list,
    build_paragraphs,
    extract_lines,
)


@pytest.mark.parametrize(
    "boilerplate",
    [
        pytest.param(MENU, id="menu"),
        pytest.param(f"<nav><p>{FILLER}.</p></nav>", id="nav"),
        pytest.param(f"<footer><p>{FILLER}.</p><p>{FILLER}!</p><p>{FILLER}?</p></footer>", id="footer"),
        pytest.param(f"<div class='CookieBanner'><p>{FILLER}. {FILLER}. {FILLER}.</p></div>", id="cookie-banner"),
        pytest.param(f"<div role='dialog'><p>{FILLER}.</p></div>", id="dialog"),
        pytest.param(f"<div id='wm-ipp-base'><p>{FILLER}.</p></div>", id="wayback-toolbar"),
        pytest.param(f"<div style='DISPLAY: none'><p>{FILLER}.</p></div>", id="display-none"),
        pytest.param(f"<div hidden><p>{FILLER}.</p></div>", id="hidden-attribute"),
        pytest.param(TEASER_LIST, id="teasers"),
        pytest.param(COMMENT_LIST, id="comment-list"),
        pytest.param(build_comment_list(1), id="single-comment"),
        pytest.param(f"<div id='comments'><p>{FILLER}.</p></div>", id="comments-id"),
        pytest.param(f"<script>var text = '{FILLER}'</script><select><option>{FILLER}</select>", id="script-select"),
    ],
)
def test_main_text_excludes_boilerplate_around_short_article(boilerplate):
    assert extract_lines(f"{boilerplate}{HEADING}<div>{ARTICLE_HTML}</div>{boilerplate}") == ARTICLE_LINES


@pytest.mark.parametrize(
    "article",
    [
        pytest.param("<br><br>".join(ARTICLE_LINES), id="line-breaks"),
        pytest.param("".join(f"<div>{line}</div>" for line in ARTICLE_LINES), id="divs"),
        pytest.param(
            "".join(f"<section><span><font>{line}</font></span></section>" for line in ARTICLE_LINES), id="sections"
        ),
        pytest.param(f"<table><tr><td>{ARTICLE_LINES[0]}<td>{ARTICLE_LINES[1]}</table>", id="table"),
        pytest.param(f"<form>{ARTICLE_HTML}</form>", id="form"),
        pytest.param(f"<nav>{ARTICLE_HTML}</nav>", id="nav"),
        pytest.param(f"<div class='layout-sidebar'>{ARTICLE_HTML}</div>", id="sidebar-class"),
        pytest.param(f"<div class='share-enabled ad-container'>{ARTICLE_HTML}</div>", id="ad-class"),
        pytest.param(f"<div style='visibility: hidden'>{ARTICLE_HTML}</div>", id="visibility-hidden"),
        pytest.param(ARTICLE_HTML.replace("night ferry", "<a href='/ferry'>night fer</a><b>ry</b>"), id="inline-tags"),
        pytest.param(
            ARTICLE_HTML.replace("bakers", "bak<span style='display:none'>stolen from town.example</span>e\0rs"),
            id="hidden-span-and-nul",
        ),
    ],
)
@pytest.mark.parametrize("heading", [HEADING, ""], ids=["with-heading", "without-heading"])
def test_main_text_is_independent_of_article_markup(heading, article):
    assert extract_lines(f"{MENU}{heading}{article}{TEASER_LIST}<footer>© Town Crier</footer>") == ARTICLE_LINES


def test_main_text_prefers_paragraph_with_title_words_to_longer_prose():
    article = "<div><p>The night ferry's last winter has begun, and its crew of five will retire.</p></div>"
    longer_prose = f"<div><p>{FILLER}.</p><p>{FILLER}!</p></div>"

    lines = extract_lines(article + MENU * 4 + longer_prose)

    assert "crew of five" in lines[0]


def test_main_text_includes_hidden_tab_panel():
    tab_panel = f"<div role='tabpanel' hidden><p>{FILLER}.</p></div>"
    assert extract_lines(HEADING + ARTICLE_HTML + tab_panel) == [*ARTICLE_LINES, f"{FILLER}."]


def test_main_text_ends_at_related_stories_heading():
    assert extract_lines(f"{HEADING}{ARTICLE_HTML}<h3>Related stories</h3><p>{FILLER}.</p>") == ARTICLE_LINES


def test_main_text_continues_after_comments_heading_with_question_mark():
    lines = extract_lines(f"{DATED_HEADING}{PROSE_HTML}<h2>Comments?</h2>{ARTICLE_HTML}")
    assert lines[-2:] == ARTICLE_LINES


@pytest.mark.parametrize("separator", [TEASER_LIST, COMMENT_LIST], ids=["teasers", "comments"])
def test_main_text_excludes_block_after_teasers_or_comments(separator):
    author_biography = f"<div><p>{FILLER}, and I have written about it ever since I moved here.</p></div>"
    assert extract_lines(f"{HEADING}<div>{ARTICLE_HTML}</div>{separator}{author_biography}") == ARTICLE_LINES


@pytest.mark.parametrize("paragraph_template", ["<p>{}</p>", "<div><p>{}</p></div>"])
def test_main_text_continues_after_teasers_inside_article(paragraph_template):
    opening_paragraphs = "".join(paragraph_template.format(line) for line in ARTICLE_LINES)
    last_paragraph = paragraph_template.format(FILLER)

    lines = extract_lines(f"{HEADING}<div>{opening_paragraphs}{TEASER_LIST}{last_paragraph}</div>")

    assert lines == [*ARTICLE_LINES, FILLER]


@pytest.mark.parametrize(("link_count", "expected_labels"), [(3, []), (12, LINK_LABELS)], ids=["short", "long"])
def test_main_text_includes_link_list_inside_article_only_if_long(link_count, expected_labels):
    lines_before, lines_after = PROSE_LINES[:3], PROSE_LINES[3:]
    link_list = build_link_list(LINK_LABELS[:link_count])
    article = build_paragraphs(lines_before) + link_list + build_paragraphs(lines_after)

    assert extract_lines(f"{DATED_HEADING}<div>{article}</div>") == lines_before + expected_labels + lines_after


def test_main_text_includes_paragraphs_under_linked_headings():
    sections = "".join(
        f"<div><h3><a href='/{index}'>{LINK_LABELS[index]}</a></h3><p>{line}</p></div>"
        for index, line in enumerate(PROSE_LINES)
    )

    lines = extract_lines(f"{DATED_HEADING}<div class='entry-content'>{ARTICLE_HTML}{sections}</div>")

    assert set(PROSE_LINES) <= set(lines)


def test_main_text_includes_linked_table_cells_between_paragraphs():
    table = "<table><tr><td><a href='/a'>Harbour Lass</a></td><td><a href='/b'>Estuary Queen</a></td></tr></table>"

    lines = extract_lines(f"{DATED_HEADING}<p>{PROSE_LINES[0]}</p>{table}<p>{PROSE_LINES[1]}</p>")

    assert lines == [PROSE_LINES[0], "Harbour Lass", "Estuary Queen", PROSE_LINES[1]]


@pytest.mark.parametrize(
    "non_prose",
    [
        pytest.param(f"<label for='mail'>{FILLER}</label>", id="label-with-for"),
        pytest.param(f"<label><input>{FILLER}</label>", id="label-around-input"),
        pytest.param("a1" * 60, id="opaque-token"),
    ],
)
def test_main_text_excludes_form_labels_and_opaque_tokens(non_prose):
    assert extract_lines(f"{HEADING}<div>{ARTICLE_HTML}<div>{non_prose}</div></div>") == ARTICLE_LINES


@pytest.mark.parametrize("class_name", ["ad", "ad300", "topAd", "SiteFooter", "FOOTER", "x-1 share_box"])
def test_class_name_marks_boilerplate_in_any_naming_style(class_name):
    body = f"{HEADING}<div>{ARTICLE_HTML * 2}<div class='{class_name}'>{FILLER}</div></div>"
    assert extract_lines(body) == ARTICLE_LINES * 2


@pytest.mark.parametrize("class_name", ["css-1ad3f", "h.3ad4e07c_12", "x9-ad42b"])
def test_class_name_with_ad_inside_hash_does_not_mark_boilerplate(class_name):
    body = f"{HEADING}<div>{ARTICLE_HTML}<div class='{class_name}'>{FILLER}</div></div>"
    assert extract_lines(body) == [*ARTICLE_LINES, FILLER]


@pytest.mark.parametrize("class_name", ["hide-read-more-ad", "item--side-by-side", "top-[var(--nav-height)]"])
def test_class_name_that_describes_style_does_not_mark_boilerplate(class_name):
    styled_block = f"<div class='{class_name}'><p>{PROSE_LINES[0]}</p></div>"
    assert PROSE_LINES[0] in extract_lines(f"{DATED_HEADING}<div>{ARTICLE_HTML}{styled_block}{ARTICLE_HTML}</div>")


def test_duplicate_article_block_is_dropped():
    """Responsive pages may contain the article once for each screen size."""
    assert extract_lines(f"{DATED_HEADING}<div>{PROSE_HTML}</div><div>{PROSE_HTML}</div>") == PROSE_LINES


def test_duplicate_paragraph_within_article_is_kept():
    refrain, first_verse, second_verse = PROSE_LINES[:3]
    song_lines = [refrain, first_verse, refrain, second_verse, refrain]
    assert extract_lines(DATED_HEADING + build_paragraphs(song_lines)) == song_lines


def test_embedded_content_in_noscript_is_extracted():
    assert extract_lines(f"<div id='app'></div><noscript>{ARTICLE_HTML * 3}</noscript>") == ARTICLE_LINES * 3


@pytest.mark.parametrize(
    "embedded_content",
    [
        pytest.param('<script type="application/ld+json">{"articleBody": "' + FILLER * 9 + "</script>", id="bad-json"),
        pytest.param("<div hidden id='S:0'><template id='B:0'></template></div>", id="empty-streamed-block"),
        pytest.param("<iframe srcdoc='<iframe srcdoc=&quot;&quot;></iframe>'></iframe>", id="empty-srcdoc"),
        pytest.param(
            "<script type='text/template'>" + ("<p>{{name}} " + FILLER + "</p>") * 9 + "</script>",
            id="unrendered-template",
        ),
    ],
)
def test_embedded_content_is_ignored_if_malformed_or_empty(embedded_content):
    assert extract_lines(HEADING + ARTICLE_HTML + embedded_content) == ARTICLE_LINES
