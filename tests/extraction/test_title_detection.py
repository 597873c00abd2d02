"""Detection of the title of an HTML page or a plain text."""

import pytest

from simindex.extraction.extractor import extract_content
from simindex.extraction.title_detection import compute_hits_authorities

TITLE = "古镇旧粮仓改成了图书馆"
ARTICLE_LINES = [
    "河边那座空了二十年的旧粮仓，上个月改成了古镇的第一座图书馆，施工队保留了原来的木梁和青砖。",
    "图书馆现有图书一万两千册，其中一半来自居民捐赠，门口的铜牌上刻着粮仓建成的年份。",
]
ARTICLE_HTML = "".join(f"<p>{line}</p>" for line in ARTICLE_LINES)


def extract_article(title_tag_text, header_html):
    """Extract a page that has `title_tag_text` in its <title>, and `header_html` before the article."""
    html = f"<title>{title_tag_text}</title>{header_html}<div>{ARTICLE_HTML}</div>"
    return extract_content("https://town.example/1.html", html, "html")


@pytest.mark.parametrize(
    ("title_tag_text", "header_html"),
    [
        (TITLE, f"<h1>{TITLE}</h1>"),
        (f"{TITLE}_新闻频道_河湾网", f"<h1>河湾网</h1><h2>{TITLE}</h2>"),
        (f"要闻--{TITLE}", ""),
        (f"{TITLE}-河湾网", ""),
        (TITLE, f"<h1>{TITLE}<span>241</span></h1>"),
        ("", f"<h1>{TITLE}</h1>"),
        ("河湾网", f"<div>欢迎访问本站各个栏目</div><div class='title'>{TITLE}</div><div>来源：本站通讯员</div>"),
        ("", f"<div>欢迎访问本站各个栏目</div><div>{TITLE}</div><div>来源：本站通讯员</div>"),
    ],
)
def test_title_is_detected_and_excluded_from_text(title_tag_text, header_html):
    content = extract_article(title_tag_text, header_html)

    assert content.title == TITLE
    assert TITLE not in content.text
    assert content.text.endswith("\n".join(ARTICLE_LINES))


@pytest.mark.parametrize(
    ("title_tag_text", "header_html", "expected_title"),
    [
        ("SPI_connect", "", "SPI_connect"),
        ("Well-known ferries - Town Crier", "", "Well-known ferries"),
        ("Town | Rain barrels", "", "Rain barrels"),
        ("Quickstart — The Harbour Manual, second edition", "<h1>Quickstart<a href='#q'>¶</a></h1>", "Quickstart"),
        ("Rain barrels", "<h1>RAIN BARRELS</h1>", "Rain barrels"),
        ("The town's barrels", "<h1>The town’s barrels®</h1>", "The town's barrels"),
        ("Rain barrels", "<h1>Rain barrels<div>Save this page for later</div></h1>", "Rain barrels"),
        ("Rain barrels | Crier", "<div role='dialog'><h1>We respect your privacy</h1></div>", "Rain barrels"),
        ("Learning C#", "<h1>Learning C#</h1>", "Learning C#"),
    ],
)
def test_title_in_english_excludes_site_name_and_decorations(title_tag_text, header_html, expected_title):
    assert extract_article(title_tag_text, header_html).title == expected_title


@pytest.mark.parametrize(
    ("text", "expected_title"),
    [
        ("Rain barrels\n\nThey fill in a night.", "Rain barrels"),
        ("\n# Rain barrels\nThey fill in a night.", "Rain barrels"),
        (f"{TITLE}\n{ARTICLE_LINES[0]}", TITLE),
        ("Rain barrels", ""),
        ("It rained.\nThey filled in a night.", ""),
        ("It rained so hard that the\nbarrels filled in a night.", ""),
        ("\n".join(ARTICLE_LINES), ""),
    ],
)
def test_title_of_plain_text_is_first_line_if_it_is_a_heading(text, expected_title):
    content = extract_content("note", text, "text")

    assert content.title == expected_title
    assert content.text == text


def test_compute_hits_authorities_favors_candidate_similar_to_central_sentences():
    candidates = ["ferry tunnel", "orchard apples", "weather"]
    sentences = ["ferry tunnel harbour", "ferry tunnel spring", "ferry tunnel museum", "orchard apples press"]

    central_score, marginal_score, unrelated_score = compute_hits_authorities(candidates, sentences)

    assert central_score == 1
    assert marginal_score > 0
    assert marginal_score < 0.1  # Summed similarity alone would give 1/3.
    assert unrelated_score == 0
