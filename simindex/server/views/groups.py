"""The groups view, which lists the groups of duplicates in the index."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from simindex.grouping.filters import GroupFilter
from simindex.models.matches import Group, GroupStatus, Hit
from simindex.models.options import GroupScope
from simindex.reports.csv import CsvRow, CsvTableBuilder
from simindex.reports.html import build_url
from simindex.reports.problems import DisplayProblem
from simindex.server.filters import filter_groups, resolve_section_input
from simindex.server.group_cache import GroupCacheResult
from simindex.server.pagination import ResultPage, paginate_items
from simindex.server.responses import build_json_response, render_error_view, render_result, render_view
from simindex.server.service import get_service
from simindex.server.settings import NO_NUL_PATTERN
from simindex.server.views.forms import PageNumber, QueryParameter

GROUPS_PER_PAGE = 25
MEMBERS_PER_PAGE = 100

router = APIRouter()


@router.get("/groups")
async def list_groups(
    request: Request,
    page_number: PageNumber,
    scope: GroupScope = "all",
    status: Literal[GroupStatus, ""] = "",
    site: QueryParameter = "",
    representative_url: Annotated[str, Query(alias="group", pattern=NO_NUL_PATTERN)] = "",
    member_url: Annotated[str, Query(alias="member", pattern=NO_NUL_PATTERN)] = "",
) -> Response:
    """List the matching groups or, with `representative_url`, all members of one group."""
    service = get_service(request)
    section = None
    if site.strip():
        section = await service.read_pool.run_task(resolve_section_input, site)
        if section is None:
            problem = DisplayProblem("no-such-place")
            return render_view(
                request, "views/groups.html", status_code=404, problem=problem, cache_result=None, scope=scope
            )

    within_sites = scope == "within"
    cache_result = await service.group_cache.get_latest_groups(within_sites)
    all_groups = cache_result.snapshot.groups
    if section and cache_result.is_preview:
        all_groups = await service.group_cache.extend_preview(cache_result, within_sites, section)
    groups = await asyncio.to_thread(
        filter_groups, all_groups, GroupFilter(scope=scope, status=status or None), section
    )

    selected_group = None
    if representative_url:
        selected_group = _find_group(groups, representative_url, member_url or representative_url)
        if selected_group is None and not cache_result.is_preview:
            return render_error_view(request, 404, DisplayProblem("no-such-group"))
        groups = [selected_group] if selected_group else []

    result_page: ResultPage[Hit] | ResultPage[Group]
    if selected_group:
        result_page = paginate_items(selected_group.members, page_number, MEMBERS_PER_PAGE)
    else:
        result_page = paginate_items(groups, page_number, GROUPS_PER_PAGE)
    return await render_result(
        request,
        "views/groups.html",
        file_stem=_get_file_stem(cache_result),
        iter_csv_rows=partial(_iter_csv_rows, groups),
        cache_result=cache_result,
        scope=scope,
        selected_group=selected_group,
        result_page=result_page,
    )


@router.post("/groups")
async def refresh_groups(request: Request, scope: GroupScope = "all") -> Response:
    """Start a refresh regardless of the cooldown, and redirect to the list."""
    await get_service(request).group_cache.get_latest_groups(scope == "within", force_refresh=True)
    return RedirectResponse(build_url("/groups", **request.query_params), 303)


@router.get("/groups/busy")
async def get_refresh_status(request: Request, scope: GroupScope = "all") -> Response:
    """Return whether a refresh is running, as a JSON boolean. script.js polls this route."""
    return build_json_response(get_service(request).group_cache.is_refreshing(scope == "within"))


def _find_group(groups: Iterable[Group], representative_url: str, member_url: str) -> Group | None:
    """Return the first group with both pages. One page may be the representative of several groups."""
    for group in groups:
        if group.representative.url == representative_url and member_url in group.pages:
            return group
    return None


def _get_file_stem(cache_result: GroupCacheResult) -> str:
    """Return the name for a download, which indicates whether its groups are incomplete or stale."""
    if cache_result.is_preview:
        return "groups-incomplete"
    return "groups-outdated" if cache_result.is_stale else "groups"


def _iter_csv_rows(groups: Iterable[Group], table_builder: CsvTableBuilder) -> Iterator[CsvRow]:
    return table_builder.iter_group_rows((group.representative, group.members) for group in groups)
