"""Labeling of elements as content, boilerplate, comments and so on, from their class names, ids and ARIA roles.

An element is labeled by changing its tag, which is the cheapest way to carry a label into the layout. The text renderer
distinguishes only standard tags, so each label reuses one.
"""

import re
from functools import cache
from itertools import compress, repeat
from string import ascii_letters, ascii_lowercase

from turbohtml import Document, Element

BOILERPLATE_TAG = "footer"
SIDEBAR_TAG = "aside"
WEAK_BOILERPLATE_TAG = "figcaption"
"""The label for names such as "author", which indicate boilerplate only if the element has little prose."""
COMMENTS_TAG = "address"
HIDDEN_TAG = "dialog"
CONTENT_TAG = "hgroup"
TITLE_TAG = "summary"
GALLERY_TAG = "center"

INLINE_TAGS = frozenset(str.split("span a b i em strong font small sup sub u label cite time"))

MAX_ATTRIBUTE_CACHE_SIZE = 1 << 15
"""A cache of classified names or styles is cleared when it exceeds this size. Pages of one site share most entries.

The caches are queried once per element, where the bookkeeping of `lru_cache` would be measurable.
"""

# Label tags that mean something else in the original markup, and tags that the renderer would format itself without
# reporting their items and cells.
_TAGS_REPLACED_BY_DIV = (COMMENTS_TAG, CONTENT_TAG, TITLE_TAG, GALLERY_TAG, "ul", "ol", "menu", "table", "blockquote")
_TAGS_LABELED_BY_CLASS = frozenset(str.split("div section ul ol dl table form article main header"))
_LABELED_BY_ID_SELECTOR = "[id]:is(div, section, dl, form, article, main, header)"
_BOILERPLATE_ROLES = frozenset(
    str.split("navigation banner contentinfo complementary search dialog alertdialog menu menubar toolbar")
)

# The words in class names and ids that indicate each label, from the highest precedence to the lowest.
_KEYWORDS_BY_LABEL = {
    COMMENTS_TAG: bytes.split(b"comment comments commentlist disqus respond pinglun reviews"),
    BOILERPLATE_TAG: bytes.split(
        b"nav navbar navigation navheader navfooter menu submenu megamenu breadcrumb breadcrumbs crumb crumbs "
        b"pagination pager footer foot copyright masthead topbar toolbar cookie cookies consent gdpr "
        b"onetrust didomi cookiebot usercentrics "
        b"modal popup share sharing sharedaddy login related relatedposts recommend recommended recommendations "
        b"trending ad ads advert advertisement byline bio signature"
    ),
    SIDEBAR_TAG: [b"sidebar"],
    WEAK_BOILERPLATE_TAG: bytes.split(
        b"toc author meta tags caption credit cta aside side hot popular disclaimer disclosure dropdown "
        b"social newsletter subscribe subscription signup sponsored promo cart"
    ),
    GALLERY_TAG: bytes.split(b"gallery slideshow carousel"),
    TITLE_TAG: bytes.split(b"title tit headline subject biaoti"),
}
# Where several labels apply, the one with the lowest rank is used.
_LABELS_BY_RANK = (CONTENT_TAG, *_KEYWORDS_BY_LABEL, None)
_CONTENT_RANK = _LABELS_BY_RANK.index(CONTENT_TAG)
_BOILERPLATE_RANK = _LABELS_BY_RANK.index(BOILERPLATE_TAG)
_UNLABELED_RANK = _LABELS_BY_RANK.index(None)
_RANK_BY_KEYWORD = {
    keyword: _LABELS_BY_RANK.index(label) for label, keywords in _KEYWORDS_BY_LABEL.items() for keyword in keywords
}

_CONTENT_NAME_PATTERN = re.compile(
    r"(?:article|post|entry|story|blog|news|rich_media)[-_]*(?:body|content|text)$", re.I
)
# A content name must also contain one of these words. "text" is omitted, because CSS frameworks use it everywhere.
_CONTENT_KEYWORDS = bytes.split(
    b"body content article post entry story blog news articlebody articlecontent postbody postcontent"
)
# The Wayback Machine's toolbar and text for screen readers, followed by one word from each prefix.
_BOILERPLATE_PREFIXES = ("wm-ipp", "sr-only", "visually-hidden", "screen-reader-text")
_BOILERPLATE_PREFIX_KEYWORDS = bytes.split(b"ipp sr visually reader")

_ALL_KEYWORDS = frozenset((*_RANK_BY_KEYWORD, *_CONTENT_KEYWORDS, *_BOILERPLATE_PREFIX_KEYWORDS))
_KEYWORDS_WITH_OPTIONAL_INITIAL = _ALL_KEYWORDS | {keyword[1:] for keyword in _ALL_KEYWORDS}
# "has-sidebar", "side-by-side" and "top-[var(--nav-height)]" describe the page or a style, not the element.
_MODIFIER_WORDS = frozenset(b"has no with without by is tag category show hide enable enabled js var".split())

_COLLAPSIBLE_NAME_PATTERN = re.compile(r"accordion|collaps|\btabs?\b|tabpanel|faq|spoiler", re.I)
# Generated names, such as "css-1ad3f", contain "ad" by chance.
_GENERATED_NAME_PATTERN = re.compile(r"\d[a-z]+\d|\dad|ad\d+[a-z]", re.I)
_CAMEL_CASE_BOUNDARY_PATTERN = re.compile("(?<=[a-z])(?=[A-Z])")

# Tables for `bytes.translate` that replace word separators with spaces. The first converts uppercase letters to
# lowercase, and the second treats them as separators.
_CASE_FOLDING_TABLE = bytes(code if chr(code) in ascii_letters else ord(" ") for code in range(256)).lower()
_LOWERCASE_ONLY_TABLE = bytes(code if chr(code) in ascii_lowercase else ord(" ") for code in range(256))


def label_elements(document: Document, hidden_blocks: list[Element]) -> None:
    """Change the tag of each element whose markup indicates its role, and of `hidden_blocks`. Text is not modified."""
    for cached_function in (_is_collapsible_panel, classify_names, _rank_name):
        if cached_function.cache_info().currsize > MAX_ATTRIBUTE_CACHE_SIZE:
            cached_function.cache_clear()

    # Collected first, because lists and tables are about to become <div>.
    class_candidates = list(document.iter_elements(_TAGS_LABELED_BY_CLASS))
    for element in list(document.iter_elements(_TAGS_REPLACED_BY_DIV)):
        element.tag = "div"
    _label_by_attribute(document.select(_LABELED_BY_ID_SELECTOR), "id")
    _label_by_attribute(class_candidates, "class")

    for element in document.select("[role], [itemprop=articleBody]"):
        if element.attr("itemprop") == "articleBody":
            element.tag = CONTENT_TAG
        elif element.attr("role") in _BOILERPLATE_ROLES and element.tag not in INLINE_TAGS:
            element.tag = BOILERPLATE_TAG
    for element in hidden_blocks:
        # A collapsed panel counts as visible, because one click opens it.
        if not (_is_collapsible_panel(element.attr("class")) or element.attr("role") == "tabpanel"):
            element.tag = HIDDEN_TAG
    # A heading's permalink must not count as link text.
    for link in document.select(':is(h1, h2, h3, h4, dt) a[href^="#"]'):
        link.tag = "span"


@cache
def classify_names(names: str | None) -> str | None:
    """Return the label tag for `names`, the value of a `class` or `id` attribute, or None if it indicates no role."""
    if not names:
        return None
    # Fast path: most names contain no keyword, which can be established without the slow camelCase pattern.
    # Splitting at uppercase letters finds each camelCase word, less its initial.
    encoded_names = names.encode(errors="replace")
    if _ALL_KEYWORDS.isdisjoint(encoded_names.translate(_CASE_FOLDING_TABLE).split()):
        if encoded_names.islower():
            return None
        if _KEYWORDS_WITH_OPTIONAL_INITIAL.isdisjoint(encoded_names.translate(_LOWERCASE_ONLY_TABLE).split()):
            return None
    return _LABELS_BY_RANK[min(map(_rank_name, names.split()))]


def _label_by_attribute(elements: list[Element], attribute: str) -> None:
    """Label each of `elements` according to the names in its `attribute`."""
    # With map and compress, the loop over the many unlabeled elements runs in C.
    attribute_values = map(Element.attr, elements, repeat(attribute), strict=False)
    labels = list(map(classify_names, attribute_values))
    for element, label in zip(compress(elements, labels), filter(None, labels), strict=True):
        element.tag = label


@cache
def _rank_name(name: str) -> int:
    """Return the index in `_LABELS_BY_RANK` of the label for a single class name or id."""
    spaced_name = name if name.islower() else _CAMEL_CASE_BOUNDARY_PATTERN.sub(" ", name)
    words = spaced_name.encode(errors="replace").translate(_CASE_FOLDING_TABLE).split()
    if _ALL_KEYWORDS.isdisjoint(words) or not _MODIFIER_WORDS.isdisjoint(words):
        return _UNLABELED_RANK
    if name.startswith(_BOILERPLATE_PREFIXES):
        return _BOILERPLATE_RANK
    if b"ad" in words and _GENERATED_NAME_PATTERN.search(name):
        words = [word for word in words if word != b"ad"]
    rank = min(map(_RANK_BY_KEYWORD.get, words, repeat(_UNLABELED_RANK), strict=False), default=_UNLABELED_RANK)
    if rank == _UNLABELED_RANK and _CONTENT_NAME_PATTERN.search(name):
        return _CONTENT_RANK
    return rank


@cache
def _is_collapsible_panel(class_names: str | None) -> bool:
    return bool(class_names and _COLLAPSIBLE_NAME_PATTERN.search(class_names))
