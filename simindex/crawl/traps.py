"""Detect crawler traps, which generate URLs endlessly: session ids, calendars and repeating paths."""

import re
from collections import Counter, deque
from collections.abc import Hashable, Iterable
from hashlib import blake2b

from cachetools import LRUCache

from simindex.errors import PageError
from simindex.urls import normalize_url, strip_share_parameters

MAX_CRAWL_URL_LENGTH = 1000
MAX_PATH_SEGMENT_REPEATS = 3
"""How often one segment may occur in a path. A broken relative link appends it again on every page."""
NOVELTY_WINDOW_SIZE = 12
"""The number of recent pages with the same URL pattern that a page is compared with."""
MIN_NEW_TERM_COUNT = 3
"""A page has low novelty if fewer of its terms than this are absent from those pages. Terms with digits are ignored."""
MIN_TRAP_PAGE_COUNT = 10
"""The minimum number of low-novelty pages for a URL pattern to be a trap."""
MIN_TRAP_PAGE_RATIO = 0.75
"""The minimum fraction of low-novelty pages for a URL pattern to be a trap."""

_MAX_TRACKED_URL_PATTERN_COUNT = 500
_URL_PATTERN_HASH_BYTES = 7  # Fits a signed 64-bit column.
_SESSION_NAME_REGEX = r"(?:j|php|asp|zen)?_?sess(?:ion)?_?id\w*|cfid|cftoken|oscsid|zenid"
# "sid" and "s" often hold an article id or a search query, so their value must also look like a random hash.
_SESSION_PARAMETER_PATTERN = re.compile(
    rf"(?:{_SESSION_NAME_REGEX})=.{{8,}}|(?:sid|s|session)=(?=.*\d)(?=.*[a-f])[0-9a-f]{{32}}", re.IGNORECASE
)
# Matches a path parameter such as ";jsessionid=...", and ASP.NET's cookieless "/(S(...))" segment.
_SESSION_IN_PATH_PATTERN = re.compile(
    rf";(?:{_SESSION_NAME_REGEX})=[^/?#;]*|/\((?:[SAF]\(\w+\))+\)(?=/)", re.IGNORECASE
)
_NON_PAGE_EXTENSION_PATTERN = re.compile(
    r"\.(?:jpe?g|png|gif|webp|avif|svg|ico|bmp|css|js|json|xml|rss|atom|pdf|docx?|xlsx?|pptx?|epub|zip|rar|7z|tar|gz"
    r"|tgz|bz2|xz|exe|dmg|apk|iso|mp[34]|webm|ogg|wav|mov|avi|flv|woff2?|ttf|ics)$",
    re.IGNORECASE,
)
_VARIABLE_URL_PART_PATTERN = re.compile(
    r"[^/?&=.]*\d[^/?&=.]*"  # A part that contains a digit.
    r"|(?<==)[^&]+"  # The value of a query parameter.
    r"|\b(?:jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)[a-z]*",  # The name of a month.
    re.IGNORECASE,
)


class NoveltyTracker:
    """Remembers the content of the pages of one crawl run, to detect pages that add nothing new."""

    def __init__(self) -> None:
        self._recent_terms_by_pattern: LRUCache[int, deque[frozenset[int]]] = LRUCache(_MAX_TRACKED_URL_PATTERN_COUNT)
        self._first_url_by_content_hash: dict[int, str] = {}

    def is_low_novelty(self, url_pattern_hash: int, terms: Iterable[str]) -> bool:
        """Record a page's `terms`, and return whether they only repeat recent pages with the same URL pattern.

        The months of an empty calendar are a typical example.
        """
        term_hashes = frozenset(hash(term) for term in terms if not any(map(str.isdigit, term)))
        recent_terms = self._recent_terms_by_pattern.setdefault(url_pattern_hash, deque(maxlen=NOVELTY_WINDOW_SIZE))
        has_few_new_terms = bool(recent_terms) and len(term_hashes.difference(*recent_terms)) < MIN_NEW_TERM_COUNT
        recent_terms.append(term_hashes)
        return has_few_new_terms

    def find_duplicate_url(self, url: str, content: Hashable) -> str | None:
        """Record a page, and return an earlier URL with the same `content` that differs only in its query string.

        An unrecognized session id causes such duplicates.
        """
        url_without_query = url.partition("?")[0]
        first_url = self._first_url_by_content_hash.setdefault(hash((url_without_query, content)), url)
        return None if first_url == url else first_url


def strip_session_parameters(url: str) -> str:
    """Return `url` without session ids and without the tracking parameters that sharing a link adds."""
    base_url, _, query = _SESSION_IN_PATH_PATTERN.sub("", strip_share_parameters(url)).partition("?")
    parameters = [parameter for parameter in query.split("&") if not _SESSION_PARAMETER_PATTERN.fullmatch(parameter)]
    query = "&".join(parameters)
    return f"{base_url}?{query}" if query else base_url


def normalize_crawlable_url(url: str) -> str | None:
    """Return `url` normalized and without session ids, or None if it is invalid, not a web page, or part of a loop."""
    url = strip_session_parameters(url)
    try:
        normalized_url = normalize_url(url)
    except PageError:
        return None
    base_url = url.partition("?")[0]
    path_segments = base_url.split("/")[3:]  # After "scheme:", "" and the host.
    segment_counts = Counter(segment for segment in path_segments if segment and not segment.isdigit())
    has_repeating_path = max(segment_counts.values(), default=0) > MAX_PATH_SEGMENT_REPEATS
    if has_repeating_path or len(normalized_url) > MAX_CRAWL_URL_LENGTH:
        return None
    # Without a path, the suffix is a top-level domain such as ".zip".
    if segment_counts and _NON_PAGE_EXTENSION_PATTERN.search(base_url):
        return None
    return normalized_url


def compute_url_pattern_hash(normalized_url: str) -> int:
    """Return a hash that is equal for URLs that differ only in numbers, month names and query values."""
    _, _, host, path_and_query = normalized_url.split("/", 3)
    url_pattern = f"{host}/{_VARIABLE_URL_PART_PATTERN.sub('0', path_and_query)}"
    return int.from_bytes(blake2b(url_pattern.encode(), digest_size=_URL_PATTERN_HASH_BYTES).digest())


def is_crawler_trap(low_novelty_count: int, page_count: int) -> bool:
    """Return whether a URL pattern is a trap, if `low_novelty_count` of its `page_count` pages added nothing."""
    return low_novelty_count >= MIN_TRAP_PAGE_COUNT and low_novelty_count >= MIN_TRAP_PAGE_RATIO * page_count
