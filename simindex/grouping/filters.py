"""The filters of `dupes`, shared by the command, the HTTP API and the groups view."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import get_args

from simindex.errors import UsageError
from simindex.matching.classifier import PairClassification
from simindex.models.matches import (
    FULL_COPY_RELATIONS,
    SAME_LANGUAGE_RELATIONS,
    SYMMETRIC_RELATIONS,
    Group,
    GroupStatus,
)
from simindex.models.options import GroupScope, KeepPolicy
from simindex.sources.site_sections import SiteSection


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupFilter:
    """Which duplicates form groups, and which page represents each. Raises UsageError for an invalid value."""

    relations: Collection[str] = ()
    """The relations of a member to the representative, or empty for the default ones."""
    min_coverage: float = 0.0
    """The minimum coverage of both pages. For an asymmetric relation in `relations`, of the one covered more."""
    scope: GroupScope = "all"
    site: str | None = None
    """The name of a section in which a group must have a page."""
    status: GroupStatus | None = None
    keep: KeepPolicy = "oldest"

    def __post_init__(self) -> None:
        for relation in self.relations:
            _validate_choice("relations", relation, SAME_LANGUAGE_RELATIONS)
        _validate_choice("scope", self.scope, get_args(GroupScope))
        if self.status:
            _validate_choice("status", self.status, get_args(GroupStatus))
        _validate_choice("keep", self.keep, get_args(KeepPolicy))
        if self.keep != "oldest" and not self.is_symmetric:
            raise UsageError(
                "keep",
                f"{self.keep!r} requires the relations identical or near-duplicate; "
                "other relations are relative to the oldest page",
            )

    @property
    def is_symmetric(self) -> bool:
        """Whether the relations in a group hold whichever page represents it."""
        return set(self.relations) <= set(SYMMETRIC_RELATIONS)

    def accepts_classification(
        self, classification: PairClassification, default_relations: Collection[str] = FULL_COPY_RELATIONS
    ) -> bool:
        """Return whether `classification` passes the filter. `default_relations` apply if `relations` is empty."""
        relation = classification.relation
        coverages = classification.coverage.query, classification.coverage.page
        is_requested_asymmetric = relation in self.relations and relation not in SYMMETRIC_RELATIONS
        coverage = max(coverages) if is_requested_asymmetric else min(coverages)
        return relation in (self.relations or default_relations) and coverage >= self.min_coverage

    def accepts_group(self, group: Group, section: SiteSection | None) -> bool:
        """Return whether `group` has the required status and scope, and a page in `section`, the resolved `site`."""
        if self.status and group.status != self.status:
            return False
        if self.scope == "across" and _is_single_site(group):
            return False
        return section is None or section.has(group.representative) or any(map(section.has, group.members))


def _is_single_site(group: Group) -> bool:
    site = group.representative.site
    return site is not None and all(member.site == site for member in group.members)


def _validate_choice(parameter_name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(parameter_name, f"must be among {', '.join(choices)}, got {value!r}")
