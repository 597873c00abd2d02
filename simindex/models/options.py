"""Options for reading, crawling, matching and grouping."""

from dataclasses import dataclass
from typing import Literal

SimilarityMetric = Literal["cosine", "shared"]
"""Selects `Comparison.cosine` or `Comparison.shared_words` as the score."""
GroupScope = Literal["all", "within", "across"]
"""Selects all groups, the duplicates within one site, or the groups that span sites."""
KeepPolicy = Literal["longest", "oldest", "first"]
"""Which of several duplicates is retained by `dedupe`, or represents its group."""

DEFAULT_RECHECK_SECONDS = 7 * 24 * 3600
"""The interval after which `sync` requests a fetched page again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """Options for reading and fetching sources."""

    site: str | None = None
    """The site to assign to all pages, overriding their host, directory or `site` field."""
    include: tuple[str, ...] = ()
    """If not empty, only pages whose key matches one of these patterns are read. "*" is the wildcard."""
    exclude: tuple[str, ...] = ()
    """Pages whose key matches one of these patterns are skipped."""
    fields: tuple[tuple[str, str], ...] = ()
    """(field, column) pairs that name the column which holds a record field, such as "text"."""
    id_prefix: str = ""
    """A prefix for each record's id, to distinguish it from the ids of other sources."""
    render: bool = False
    """Whether to render fetched pages in a headless browser."""
    follow_listings: bool = True
    """Whether to read the pages that a sitemap or feed lists. If False, a URL that serves one is skipped."""
    timeout: float = 30.0
    """The time limit in seconds for one fetch, including its redirects and the response body."""
    retries: int = 2
    """The number of further attempts after a transient failure."""
    concurrency: int = 200
    """The maximum number of concurrent fetches."""
    host_concurrency: int = 2
    """The maximum number of concurrent fetches from one host."""
    host_rate: float | None = None
    """The maximum requests per second to one host. None selects a conservative default, and no limit for loopback."""
    headers: tuple[tuple[str, str], ...] = ()
    """Extra request headers, as (name, value) pairs."""
    header_hosts: tuple[str, ...] = ()
    """The only hosts that receive `headers`. If empty, the hosts of the URLs that were passed directly as sources."""
    untrusted: bool = False
    """Whether the sources come from an untrusted user. If so, local files and private IP addresses are refused."""
    allowed_hosts: tuple[str, ...] = ()
    """Private hosts or networks that may be fetched nevertheless."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CrawlOptions:
    """The limits and the subject of a crawl."""

    like: str | None = None
    """The source or stored key of a reference page. If set, only pages on the same subject are stored."""
    topic: str | None = None
    """The name of a trained topic. If set, only pages with this topic are stored."""
    max_pages: int = 1000
    """The maximum number of fetches in one run, whether or not their pages are stored."""
    max_depth: int = 20
    """The maximum number of links between a start URL and a page."""
    any_site: bool = False
    """Whether to follow links beyond the start URLs' hosts and their subdomains."""
