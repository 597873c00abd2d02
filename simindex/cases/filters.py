"""The filter of cases, shared by the command, the HTTP API and the cases view."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from simindex.dates import to_iso_date
from simindex.errors import UsageError
from simindex.models.cases import Case, CaseStatus
from simindex.models.matches import HIT_RELATIONS
from simindex.sources.site_sections import SiteSection

_ISO_DATE_LENGTH = len("YYYY-MM-DD")


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseFilter:
    """The conditions that a case must meet. An empty one matches every case. Dates are ISO 8601 and inclusive."""

    status: str | None = None
    credit: str | None = None
    relation: str | None = None
    site_predicate: Callable[[str, str], bool] | None = None
    """A test of the copy's site and URL."""
    opened_since: str = ""
    opened_until: str = ""
    changed_since: str = ""
    """The earliest date of the case's latest event, which may be its opening."""

    def matches_case(self, case: Case) -> bool:
        opened_date = case.opened[:_ISO_DATE_LENGTH]
        return (
            (not self.status or case.status == self.status)
            and (not self.credit or case.credit == self.credit)
            and (self.site_predicate is None or self.site_predicate(case.site, case.copy))
            and (not self.relation or case.relation == self.relation)
            and opened_date >= self.opened_since
            and (not self.opened_until or opened_date <= self.opened_until)
            and case.events[-1].time >= self.changed_since[:_ISO_DATE_LENGTH]
        )


def build_case_filter(
    status: CaseStatus | None, since: str | None, section: SiteSection | None, relation: str | None
) -> CaseFilter:
    """Return the filter for the arguments of `Index.cases`. Raise UsageError if one of them is invalid."""
    if status is not None:
        validate_case_status(status)
    changed_since = "" if since is None else to_iso_date(since)
    if changed_since is None:
        raise UsageError("since", f"must be a date such as 2024-03-25, not {since!r}")
    if relation is not None and relation not in HIT_RELATIONS:
        raise UsageError("relation", f"must be one of {', '.join(HIT_RELATIONS)}, not {relation!r}")
    site_predicate = section.contains_page if section else None
    return CaseFilter(status=status, relation=relation, site_predicate=site_predicate, changed_since=changed_since)


def validate_case_status(status: CaseStatus) -> None:
    """Raise UsageError unless `status` is a CaseStatus."""
    if status not in get_args(CaseStatus):
        raise UsageError("status", f'must be "new", "confirmed" or "dismissed", not {status!r}')
