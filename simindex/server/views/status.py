"""The status view, which shows the size and health of the index."""

from collections.abc import Iterator

from fastapi import APIRouter, Request, Response

from simindex.reports.csv import CsvRow, CsvTableBuilder
from simindex.server.responses import render_result
from simindex.server.service import get_service
from simindex.server.view_models import build_status_view_model
from simindex.server.views.forms import PageNumber

router = APIRouter()


@router.get("/status")
async def show_status(request: Request, page_number: PageNumber, gone_page: int = 1) -> Response:
    """Show the status. `page_number` paginates the failures, and `gone_page` the gone pages, except in a download."""
    gone_page_number = None if page_number is None else gone_page
    view_model = await get_service(request).read_pool.run_task(build_status_view_model, page_number, gone_page_number)

    def iter_csv_rows(table_builder: CsvTableBuilder) -> Iterator[CsvRow]:
        return table_builder.iter_failure_rows(view_model.failures.items, view_model.gone_pages.items)

    return await render_result(
        request, "views/status.html", file_stem="status", iter_csv_rows=iter_csv_rows, view_model=view_model
    )
