"""A stale-while-revalidate cache of duplicate groups, which can take minutes to compute."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simindex.dates import format_timestamp, get_current_timestamp
from simindex.index import Index
from simindex.models.matches import Group
from simindex.server.workers import IndexWorkerPool
from simindex.sources.site_sections import SiteSection

GROUP_WAIT_SECONDS = 0.3
"""How long a request waits for a refresh. The first request spends this time on computing a preview instead."""
REFRESH_COOLDOWN_FACTOR = 5
"""After a refresh, automatic refreshes are suspended for this multiple of its duration."""


@dataclass(frozen=True, slots=True)
class CachedGroups:
    """A snapshot of the groups."""

    groups: Sequence[Group]
    created_at: str
    """An ISO 8601 timestamp."""
    checksum: str | None = None
    """`Index.checksum()` at `created_at`. None for a preview, which contains only some of the groups."""
    cooldown_deadline: float = 0.0
    """The `time.monotonic()` value until which no automatic refresh starts."""


class GroupCacheResult(NamedTuple):
    """The latest snapshot, and the state of the cache."""

    snapshot: CachedGroups
    is_stale: bool
    is_refreshing: bool

    @property
    def is_preview(self) -> bool:
        return self.snapshot.checksum is None


class GroupCache:
    """The groups that all requests share.

    The cache key is `within_sites`: True for groups within each site, and False for groups across the entire index.
    At most one background refresh runs for each key.
    """

    def __init__(
        self, *, grouping_pool: IndexWorkerPool, preview_pool: IndexWorkerPool, checksum_pool: IndexWorkerPool
    ) -> None:
        self._grouping_pool = grouping_pool
        self._preview_pool = preview_pool
        self._checksum_pool = checksum_pool
        self._snapshots: dict[bool, CachedGroups] = {}
        self._refresh_tasks: dict[bool, asyncio.Task[CachedGroups]] = {}

    def is_refreshing(self, within_sites: bool) -> bool:
        return within_sites in self._refresh_tasks and not self._refresh_tasks[within_sites].done()

    async def get_latest_groups(self, within_sites: bool, *, force_refresh: bool = False) -> GroupCacheResult:
        """Return the latest snapshot. Start a refresh if it is stale and past its cooldown, or if `force_refresh`."""
        checksum = await self._checksum_pool.run_task(Index.checksum)
        if within_sites not in self._snapshots:
            preview_groups = await self._preview_pool.run_task(
                Index.dupes_preview, GROUP_WAIT_SECONDS, within_sites=within_sites
            )
            # A concurrent request may have stored a snapshot in the meantime.
            preview = CachedGroups(preview_groups, format_timestamp(get_current_timestamp()))
            self._snapshots.setdefault(within_sites, preview)

        snapshot = self._collect_snapshot(within_sites)
        needs_refresh = snapshot.checksum != checksum and snapshot.cooldown_deadline < time.monotonic()
        if (force_refresh or needs_refresh) and within_sites not in self._refresh_tasks:
            refresh_task = asyncio.create_task(self._grouping_pool.run_task(_compute_groups, within_sites))
            self._refresh_tasks[within_sites] = refresh_task
            if snapshot.checksum:
                await asyncio.wait([refresh_task], timeout=GROUP_WAIT_SECONDS)
                snapshot = self._collect_snapshot(within_sites)
        return GroupCacheResult(
            snapshot,
            is_stale=snapshot.checksum not in (None, checksum),
            is_refreshing=within_sites in self._refresh_tasks,
        )

    async def extend_preview(
        self, preview: GroupCacheResult, within_sites: bool, section: SiteSection
    ) -> Sequence[Group]:
        """Return the groups of `preview`, plus those found by starting from the pages of `section`.

        The preview of a large index rarely includes any particular section.
        """
        section_groups = await self._preview_pool.run_task(
            Index.dupes_preview, GROUP_WAIT_SECONDS, within_sites=within_sites, section=section
        )
        grouped_urls = {url for group in preview.snapshot.groups for url in group.pages}
        new_groups = [group for group in section_groups if grouped_urls.isdisjoint(group.pages)]
        return [*preview.snapshot.groups, *new_groups]

    def _collect_snapshot(self, within_sites: bool) -> CachedGroups:
        """Store the result of a finished refresh, if there is one, and return the latest snapshot."""
        if within_sites in self._refresh_tasks and not self.is_refreshing(within_sites):
            self._snapshots[within_sites] = self._refresh_tasks.pop(within_sites).result()
        return self._snapshots[within_sites]


def _compute_groups(index: Index, within_sites: bool) -> CachedGroups:
    created_at = format_timestamp(get_current_timestamp())
    start_time = time.monotonic()
    checksum = index.checksum()
    # One job leaves the other cores free for requests.
    groups = index.dupes(scope="within" if within_sites else "all", jobs=1)
    end_time = time.monotonic()
    cooldown_deadline = end_time + REFRESH_COOLDOWN_FACTOR * (end_time - start_time)
    return CachedGroups(groups, created_at, checksum, cooldown_deadline)
