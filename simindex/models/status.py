"""The results of adding and removing pages, and of inspecting an index."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from simindex.errors import ErrorCode

OutcomeStatus = Literal["added", "updated", "unchanged", "gone", "skipped", "failed"]
"""Only `sync` reports "gone". `add` reports a page that does not exist as "failed"."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of an attempt to store one page."""

    url: str
    status: OutcomeStatus
    reason: str | None = None
    """An explanation of `status`, such as why the page failed or was skipped."""
    code: ErrorCode | None = None
    """The stable code for `reason`."""


@dataclass(frozen=True, slots=True)
class Tally:
    """The record counts of one archive."""

    url: str
    """The location of the archive."""
    read: int
    """The number of records that were read."""
    skipped: Mapping[str, int]
    """The number of records that were skipped for each reason."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """A URL whose most recent fetch failed."""

    url: str
    reason: str
    code: ErrorCode
    """The stable code for `reason`."""
    attempts: int
    """The number of consecutive failed attempts."""
    since: str
    """The timestamp of the first of the consecutive attempts that failed with `code`."""
    tried: str
    """The timestamp of the most recent attempt."""
    origin: str
    """The file or URL that listed `url`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """The size of an index."""

    location: str
    """The path or database URL of the index."""
    pages: int
    """The number of stored pages."""
    texts: int
    """The number of distinct texts. Identical pages share one."""
    sites: int
    """The number of distinct sites."""
    gone: int
    """The number of stored pages that no longer exist at their source."""
    failures: int
    """The number of URLs whose most recent fetch failed."""
    bytes: int
    """The size of the database in bytes."""
    recipe: str
    """The fingerprint version: the algorithm parameters and library versions that the index was built with."""


@dataclass(frozen=True, slots=True)
class Checkup:
    """The result of an integrity check."""

    pages: int
    """The number of pages that were checked."""
    problems: tuple[str, ...]
    """A description of each inconsistency. Empty if the index is intact."""


@dataclass(frozen=True, slots=True)
class Removal:
    """The result of `remove` for one key."""

    url: str
    removed: bool
    """Whether the page was in the index."""
    watch: str | None = None
    """The watched source that the page came from. A later `sync` may add the page again from it."""
