"""Resolution of the canonical, noindex and hreflang directives within a group of duplicates."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlsplit

from simindex.models.matches import HandlingMethod
from simindex.models.pages import PageDirectives
from simindex.storage import Transaction, pages
from simindex.storage.codec import deserialize_directives
from simindex.storage.pages import PageRow


class CanonicalResolver:
    """Determines from their directives which pages should represent a group, and which duplicates are handled."""

    def __init__(self, transaction: Transaction, group_pages: Sequence[PageRow]) -> None:
        self._pages_by_url = {page.url: page for page in group_pages}
        self._directives_by_url = {
            page.url: deserialize_directives(page.directives) for page in group_pages if page.directives
        }
        self._file_urls = sorted((url for url in self._pages_by_url if url.startswith("file://")), key=len)

        linked_urls = set()
        for directives in self._directives_by_url.values():
            if directives.canonical:
                linked_urls.add(directives.canonical)
            linked_urls.update(url for _, url in directives.hreflang)
        external_urls = linked_urls - self._pages_by_url.keys()
        self._redirect_targets = pages.resolve_aliases(transaction, external_urls) if external_urls else {}

        self._canonicals_by_url = {
            url: self._resolve_link(directives.canonical)
            for url, directives in self._directives_by_url.items()
            if directives.canonical
        }

    def find_representative_candidates(self) -> list[PageRow]:
        """Return the pages that tie for the best claim to represent the group.

        Within one site, an indexable page is preferred, then the target of most canonical links, and then a page that
        declares itself canonical. In a group that spans sites, only links from one site to another count.
        """
        group_pages = list(self._pages_by_url.values())
        is_single_site = len({page.site for page in group_pages}) == 1
        link_counts = Counter[str]()
        for url in self._canonicals_by_url:
            target_url = self._resolve_canonical_chain(url)
            if target_url == url or target_url not in self._pages_by_url:
                continue
            if is_single_site or self._pages_by_url[target_url].site != self._pages_by_url[url].site:
                link_counts[target_url] += 1

        def compute_priority(page: PageRow) -> tuple[int, ...]:
            is_indexable = self._is_indexable(page.url)
            if is_single_site:
                return is_indexable, link_counts[page.url], self._score_own_canonical(page.url)
            return (link_counts[page.url] if is_indexable else 0,)

        highest_priority = max(map(compute_priority, group_pages))
        return [page for page in group_pages if compute_priority(page) == highest_priority]

    def get_duplicate_handling(self, url: str, representative_url: str) -> HandlingMethod | None:
        """Return what keeps the page at `url` from competing with the representative in a search engine, if any."""
        if self._pages_by_url[url].gone_at:
            return "gone"
        if self._has_effective_canonical(url, representative_url):
            return "canonical"
        if self._get_directives(url).noindex:
            return "noindex"
        if self._has_hreflang_link(url, representative_url) and self._has_hreflang_link(representative_url, url):
            return "hreflang"
        return None

    def _get_directives(self, url: str) -> PageDirectives:
        return self._directives_by_url.get(url) or PageDirectives()

    def _is_indexable(self, url: str) -> bool:
        return not (self._pages_by_url[url].gone_at or self._get_directives(url).noindex)

    def _score_own_canonical(self, url: str) -> int:
        """Return 1 if the page declares itself canonical, -1 if it declares another page, and 0 if neither."""
        canonical_url = self._canonicals_by_url.get(url)
        if canonical_url is None:
            return 0
        return 1 if canonical_url == url else -1

    def _has_effective_canonical(self, url: str, representative_url: str) -> bool:
        """Return whether the canonical of `url` is another indexable page of the group, or the representative's too."""
        target_url = self._resolve_canonical_chain(url)
        if target_url == url:
            return False
        if target_url in self._pages_by_url:
            return self._is_indexable(target_url)
        return target_url == self._resolve_canonical_chain(representative_url)

    def _has_hreflang_link(self, url: str, target_url: str) -> bool:
        return any(self._resolve_link(link) == target_url for _, link in self._get_directives(url).hreflang)

    def _resolve_canonical_chain(self, url: str) -> str:
        """Follow canonical links from `url` and return the last URL. A cycle is ignored, and gives `url` itself."""
        visited_urls = {url}
        current_url = url
        while (next_url := self._canonicals_by_url.get(current_url, current_url)) != current_url:
            if next_url in visited_urls:
                return url
            visited_urls.add(next_url)
            current_url = next_url
        return current_url

    def _resolve_link(self, url: str) -> str:
        """Return the key of the page that `url` refers to: its redirect target, or the static site's file for it."""
        url = self._redirect_targets.get(url, url)
        if url in self._pages_by_url or not self._file_urls or not url.startswith(("http://", "https://", "/")):
            return url
        try:
            path = urlsplit(url).path.rstrip("/")
        except ValueError:
            return url
        suffixes = (path, f"{path}.html", f"{path}/index.html") if path else ("/index.html",)
        return next((file_url for file_url in self._file_urls if file_url.endswith(suffixes)), url)
