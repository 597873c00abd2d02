"""Selection of the page outcomes that belong in the report of `sync`, on the terminal and in an alert alike."""

from collections.abc import Callable, Mapping

from simindex.models.cases import SiteRole
from simindex.models.status import Outcome
from simindex.sources.site_sections import SiteSection
from simindex.urls import get_url_site


def should_report_outcome(outcome: Outcome, get_site_roles: Callable[[], Mapping[str, SiteRole]]) -> bool:
    """Return whether `outcome` needs the user's attention. `get_site_roles` is called only if the result needs it."""
    if outcome.status != "gone" and outcome.code != "replaced":
        return outcome.status == "failed" or outcome.code in ("needs-render", "needs-credentials")

    roles_by_site = get_site_roles()
    if "own" not in roles_by_site.values():
        return True
    # Once a site is marked as own, changes to other sites' pages are reported only through their cases.
    host = get_url_site(outcome.url)
    own_sections = (SiteSection.from_name(site) for site, role in roles_by_site.items() if role == "own")
    return host is None or any(section.contains_page(host, outcome.url) for section in own_sections)
