"""The `ignore_text` option: loading its sources, and masking their text in queries and in stored candidates."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, override

from simindex.errors import PageError
from simindex.matching.ignored_text import IgnoredText
from simindex.matching.overlap import ShingleHashes
from simindex.models.options import ReadOptions
from simindex.models.pages import AnyPage, Page
from simindex.models.sources import ReadFailure
from simindex.search.cache import MatchCache
from simindex.sources.loader import PageSource, map_pages
from simindex.storage import Transaction
from simindex.text.document import Document


class MaskingCache(MatchCache):
    """A view of `cache` that masks `ignored_text` in every document."""

    def __init__(self, cache: MatchCache, ignored_text: IgnoredText) -> None:
        super().__init__()
        self.frequency_cache = cache.frequency_cache
        self.translation_model = cache.translation_model
        self._cache = cache
        self._ignored_text = ignored_text

    @override
    def __reduce__(self) -> tuple[Callable[..., MatchCache], Any]:
        return MaskingCache, (self._cache, self._ignored_text)

    @override
    def prepare_document(self, document: Document) -> Document:
        return self._ignored_text.mask_document(document)

    @override
    def get_site_boilerplate(self, transaction: Transaction, site: str | None) -> ShingleHashes:
        return self._cache.get_site_boilerplate(transaction, site)


def apply_ignored_text(cache: MatchCache, ignored_text: IgnoredText | None) -> MatchCache:
    """Return a view of `cache` that masks `ignored_text`, or `cache` itself for None."""
    return MaskingCache(cache, ignored_text) if ignored_text else cache


def load_ignored_text(sources: Iterable[PageSource], options: ReadOptions) -> IgnoredText | None:
    """Read the title and text of every page in `sources`. Return None if there are no sources.

    Raises:
        PageError: A source cannot be read or has no text. Without it, every result could be a false match.
    """
    # These options select and map the queries, and do not describe `sources`.
    options = replace(options, include=(), exclude=(), fields=())
    texts = [text for source in sources for text in _read_texts(source, options)]
    return IgnoredText(texts) if texts else None


def mask_page(page: AnyPage, ignored_text: IgnoredText | None) -> AnyPage:
    """Return `page` with `ignored_text` masked in its main text."""
    if ignored_text is None:
        return page
    text = ignored_text.mask_text(page.text)
    if isinstance(page, Page):
        return replace(page, text=text, tf=Document(page.title, text).term_frequencies)
    return replace(page, text=text)


def _read_texts(source: PageSource, options: ReadOptions) -> list[str]:
    texts: list[str] = []
    source_name = str(source)
    for page in map_pages(lambda page: page, [source], options, jobs=1):
        if isinstance(page, ReadFailure):
            raise PageError(page.url, f"the text to ignore cannot be read: {page.reason}", page.code)
        source_name = page.url
        texts += page.title, page.text
    if not any(map(str.strip, texts)):
        raise PageError(source_name, "the text to ignore is empty", "empty")
    return texts
