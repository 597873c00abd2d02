"""Filtering of groups and cases by the values of a view's filter form."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from simindex.cases.filters import CaseFilter
from simindex.errors import UsageError
from simindex.grouping.filters import GroupFilter
from simindex.index import Index
from simindex.models.cases import Case
from simindex.models.matches import Group
from simindex.reports.paths import shorten_site
from simindex.sources.site_sections import SiteSection

_CASE_STATUS_ORDER = ("new", "confirmed", "dismissed")


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseFilterForm:
    """The filter form of the case list. Field names are URL parameter names, and an empty value matches every case."""

    site: str = ""
    status: str = ""
    credit: str = ""
    opened_since: str = ""
    opened_until: str = ""
    all: str = ""
    """If it is not empty, the cases with a doubt match too."""

    def filter_cases(self, cases: Iterable[Case]) -> list[Case]:
        """Return the matching `cases`, stably sorted by status with new cases first."""
        case_filter = CaseFilter(
            status=self.status,
            credit=self.credit,
            site_predicate=build_site_predicate(self.site) if self.site.strip() else None,
            opened_since=self.opened_since,
            opened_until=self.opened_until,
        )
        matching_cases = (case for case in cases if case_filter.matches_case(case) and (self.all or not case.doubt))
        return sorted(matching_cases, key=lambda case: _CASE_STATUS_ORDER.index(case.status))


def build_site_predicate(user_input: str) -> Callable[[str, str], bool]:
    """Return a test of whether a site and a URL are within the site `user_input`, or have it as their short name."""
    section = SiteSection.from_name(user_input.strip().rstrip("/") or "/")
    return lambda site, url: section.contains_page(site, url) or shorten_site(site).casefold() == section.site


def expand_site_input(index: Index, user_input: str) -> str:
    """Return `user_input`, with the base name by which the views display a local directory expanded to its path."""
    with suppress(UsageError):
        index.section(user_input)
        return user_input
    short_name, separator, subpath = user_input.strip().partition("/")
    for site_info in index.sites():
        if site_info.site != short_name and shorten_site(site_info.site) == short_name:
            with suppress(UsageError):
                index.section(expanded_name := site_info.site + separator + subpath)
                return expanded_name
    return user_input


def resolve_section_input(index: Index, user_input: str) -> SiteSection | None:
    """Resolve `user_input` as `dupes --site` does, or return None if it matches no section."""
    with suppress(UsageError):
        return index.section(expand_site_input(index, user_input))
    return None


def filter_groups(groups: Iterable[Group], group_filter: GroupFilter, section: SiteSection | None) -> list[Group]:
    """Return the `groups` that pass `group_filter`, each with its members in `section`, if any, first."""
    matching_groups = [group for group in groups if group_filter.accepts_group(group, section)]
    if section is None:
        return matching_groups
    return [
        replace(group, members=tuple(sorted(group.members, key=lambda member: not section.has(member))))
        for group in matching_groups
    ]
