"""Expansion of sources and their division among a cluster's tasks, without reading their pages."""

import heapq
import os
import re
import stat
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import FileSource, SeedUrl, SourceInput, SourceItem, UrlList, UrlSource
from simindex.sources.reader import SourceReader, read_sources
from simindex.urls import is_http_url, parse_seed_url

URLS_PER_TASK = 20_000
"""The approximate number of URLs that a task fetches, unless a single host has more."""

_ARCHIVE_URL_PATTERN = re.compile(r"\.(?:warc|wet|jsonl|ndjson)(?:\.(?:gz|xz|bz2|zst))?(?:\?|$)", re.IGNORECASE)
_PROCESS_LOCAL_PATH_PREFIXES = ("/dev/fd/", "/dev/stdin", "/proc/")


def expand_sources(sources: Iterable[Any], options: ReadOptions) -> Generator[SourceItem]:
    """Expand `sources` to the files and URLs that the workers read.

    A file that no other process can read, such as a pipe, is read here and yielded as pages.
    """
    archive_urls: dict[SeedUrl, None] = {}  # An ordered set.

    def iter_non_archive_sources() -> Iterator[SourceInput]:
        # SourceReader would download an archive on the client, to check whether it is a sitemap.
        for source in _parse_url_sources(sources, options):
            if isinstance(source, SeedUrl) and _ARCHIVE_URL_PATTERN.search(source.url):
                archive_urls[source] = None
            else:
                yield source

    with SourceReader(options) as reader:
        for item in reader.expand_sources(iter_non_archive_sources()):
            if isinstance(item, FileSource) and _get_shared_file_size(item) is None:
                yield from read_sources([item], options)
            else:
                yield item
    yield from archive_urls


def estimate_item_bytes(item: SourceItem) -> int:
    """Return the approximate size of `item` in bytes, or 0 if it is unknown."""
    if isinstance(item, FileSource):
        return _get_shared_file_size(item) or 0
    if isinstance(item, RawPage) and isinstance(item.content, bytes | str):
        return len(item.content)
    return 0


def partition_by_host(url_sources: Iterable[UrlSource], worker_count: int) -> list[list[UrlSource]]:
    """Split `url_sources` into partitions of similar size: at least `worker_count`, if there are enough hosts.

    All URLs of a host are in one partition, so that its task can enforce the host's rate limit.
    """
    sources_by_host: dict[str, list[UrlSource]] = defaultdict(list)
    for source in url_sources:
        # A host and its "www." subdomain redirect to each other.
        host = (urlsplit(source.url).hostname or "").removeprefix("www.")
        sources_by_host[host].append(source)
    url_count = sum(map(len, sources_by_host.values()))
    partition_count = min(len(sources_by_host), max(worker_count, url_count // URLS_PER_TASK))

    # Assign each host to the currently smallest partition, the largest host first.
    partitions: list[list[UrlSource]] = [[] for _ in range(partition_count)]
    size_heap = [(0, index) for index in range(partition_count)]
    for host_sources in sorted(sources_by_host.values(), key=len, reverse=True):
        _, index = size_heap[0]
        partitions[index] += host_sources
        heapq.heapreplace(size_heap, (len(partitions[index]), index))
    return partitions


def _parse_url_sources(sources: Iterable[Any], options: ReadOptions) -> Iterator[SourceInput]:
    """Yield `sources`, with each URL string parsed and each trusted URL list replaced by its entries."""
    for source in sources:
        if isinstance(source, UrlList) and not options.untrusted:
            from simindex.formats.url_lists import read_url_list

            yield from read_url_list(source.path, options)
        elif isinstance(source, str) and is_http_url(source):
            yield parse_seed_url(source)
        else:
            yield source


def _get_shared_file_size(file: FileSource) -> int | None:
    """Return the size of `file` in bytes, or None if another process cannot read the same content from its path.

    That applies to a missing file, a pipe, and a path such as /dev/stdin, which each process resolves differently.
    """
    try:
        stat_result = os.stat(file.path)  # noqa: PTH116
    except OSError, ValueError:
        return None
    if not stat.S_ISREG(stat_result.st_mode) or file.path.startswith(_PROCESS_LOCAL_PATH_PREFIXES):
        return None
    return stat_result.st_size
