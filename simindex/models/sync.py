"""Watched sources, and the results of `sync`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from simindex.models.cases import Case
from simindex.models.matches import Answer
from simindex.models.options import CrawlOptions, ReadOptions
from simindex.models.status import Outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Watch:
    """A source that `sync` reads. It never contains credentials or headers."""

    source: str
    """A normalized URL or an absolute path."""
    kind: Literal["source", "urls", "crawl"]
    """Whether `source` is read as an ordinary source, read as a `UrlList`, or crawled."""
    options: ReadOptions
    recheck: int
    """The interval in seconds after which a fetched page is requested again."""
    crawl: CrawlOptions | None
    """The crawl options, if `kind` is "crawl"."""
    added: str
    """The timestamp at which the watch was added."""
    synced: str | None
    """The timestamp at which the source was last synced, or None if it never was."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """The record of one `sync` run."""

    started: str
    """The timestamp of its start."""
    finished: str | None
    """The timestamp of its end, or None if it is still running or was interrupted."""
    counts: Mapping[str, int]
    """The number of pages with each `Outcome` status."""
    copies: int
    """The number of copies that it reported."""
    notify_error: str | None = None
    """Why its alert was not delivered, or None. It is not stored, so only the result of `sync` itself has it."""


@dataclass(frozen=True, slots=True)
class Synced:
    """The result of one `sync` run."""

    run: Run
    outcomes: tuple[Outcome, ...]
    """The outcomes of all pages except the unchanged ones."""
    copies: tuple[Answer, ...]
    """The newly detected copies."""
    cases: tuple[Case, ...] = ()
    """The new and changed cases. They are reported instead of `copies` once a site has the role "own"."""
    doubted: int = 0
    """The number of new cases that are not in `cases`, because they have a doubt."""
