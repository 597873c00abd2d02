"""Construction of HTTP responses: JSON for the API, and localized HTML or file downloads for the views."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from simindex.dates import SECONDS_PER_DAY, format_timestamp, get_current_timestamp
from simindex.errors import ErrorCode, PageError, SimindexError, UsageError
from simindex.reports.csv import CsvRow, CsvTableBuilder, encode_csv
from simindex.reports.html import build_url, render_template
from simindex.reports.i18n import DEFAULT_LANGUAGE, LANGUAGES
from simindex.reports.json import format_json_line
from simindex.reports.problems import DisplayProblem
from simindex.server.service import get_service

VIEW_PATH_PATTERN = re.compile(r"/(?:[a-z]+(?:/\d+)?)?")
"""The paths that are safe in links and redirects. Any other may be protocol-relative, such as "//other.example"."""

_LANGUAGE_COOKIE_NAME = "simindex-language"
_LANGUAGE_COOKIE_MAX_AGE_SECONDS = 365 * SECONDS_PER_DAY
_ERROR_CODES_BY_STATUS: dict[int, ErrorCode] = {401: "no-token", 403: "forbidden", 413: "over-limit"}
_TRANSIENT_PARAMETERS = ("lang", "download", "done")
"""Query parameters that a view does not propagate to its links."""


def build_json_response(value: object, status_code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response with `value` serialized as it is by the commands' `--json` option."""
    return wrap_serialized_json(format_json_line(value), status_code, headers)


def wrap_serialized_json(body: str, status_code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response for `body`, which is already serialized."""
    return Response(body, status_code, headers, media_type="application/json")


def select_language(request: Request) -> str:
    """Return the first supported language among `?lang=`, the language cookie and the browser's first language."""
    candidates = (
        request.query_params.get("lang"),
        request.cookies.get(_LANGUAGE_COOKIE_NAME),
        request.headers.get("accept-language", "")[:2].lower(),
    )
    return next((language for language in candidates if language in LANGUAGES), DEFAULT_LANGUAGE)


def render_view(
    request: Request,
    template_name: str,
    *,
    status_code: int = 200,
    path: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    **context: Any,
) -> Response:
    """Render a view in the visitor's language, and store a `?lang=` choice in a cookie.

    Args:
        request: The current request.
        template_name: The template to render. templates/views/base.html lists the variables that every view gets.
        status_code: The HTTP status of the response.
        path: The path for the view's links to itself. Defaults to that of `request`.
        parameters: The query parameters for those links. Defaults to those of `request`.
        **context: Additional template variables.
    """
    if path is None:
        request_path = request.scope["path"]
        path = request_path if VIEW_PATH_PATTERN.fullmatch(request_path) else "/"
    if parameters is None:
        parameters = request.query_params
    link_parameters = {name: value for name, value in parameters.items() if value and name not in _TRANSIENT_PARAMETERS}
    service = get_service(request)
    default_context = {
        "path": path,
        "parameters": link_parameters,
        "build_current_url": partial(build_url, path, **link_parameters),
        "problem": None,
        "is_download": False,
        "is_writable": service.settings.writable,
        "has_token": bool(service.token_policy.token),
    }
    language = select_language(request)
    html = render_template(template_name, language, **(default_context | context))
    response = HTMLResponse(html.encode(errors="replace"), status_code)
    if request.query_params.get("lang") == language:
        response.set_cookie(_LANGUAGE_COOKIE_NAME, language, max_age=_LANGUAGE_COOKIE_MAX_AGE_SECONDS, httponly=True)
    return response


async def render_result(
    request: Request,
    template_name: str,
    *,
    file_stem: str,
    iter_csv_rows: Callable[[CsvTableBuilder], Iterable[CsvRow]] | None = None,
    **context: Any,
) -> Response:
    """Render a result in a thread, as a view or, with `?download=`, as a standalone CSV or HTML file.

    Args:
        request: The current request.
        template_name: The template of both the view and the HTML file.
        file_stem: The name of the file, to which the date and the extension are appended.
        iter_csv_rows: Yields the rows of the CSV file. Without it, every download is HTML.
        **context: Passed to `render_view`.
    """
    download_format = request.query_params.get("download")
    generated_at = format_timestamp(get_current_timestamp())
    dated_stem = f"{file_stem}-{generated_at[:10]}"
    if download_format == "csv" and iter_csv_rows:
        table_builder = CsvTableBuilder(select_language(request))
        content = await asyncio.to_thread(lambda: encode_csv(iter_csv_rows(table_builder)))
        return set_attachment_header(Response(content, media_type="text/csv"), f"{dated_stem}.csv")
    response = await asyncio.to_thread(
        render_view, request, template_name, is_download=bool(download_format), generated_at=generated_at, **context
    )
    return set_attachment_header(response, f"{dated_stem}.html") if download_format else response


def set_attachment_header(response: Response, file_name: str) -> Response:
    """Mark `response` as a download named `file_name`, and return it."""
    response.headers["Content-Disposition"] = f'attachment; filename="{file_name}"'
    return response


def render_error_view(request: Request, status_code: int, problem: DisplayProblem) -> Response:
    """Render a view that shows only `problem`."""
    return render_view(request, "views/error.html", status_code=status_code, problem=problem)


def build_error_response(
    request: Request,
    status_code: int,
    reason: str,
    headers: Mapping[str, str] | None = None,
    code: ErrorCode | None = None,
) -> Response:
    """Return an error as JSON for an API request, and as HTML otherwise. `code` defaults to that of `status_code`."""
    code = code or _ERROR_CODES_BY_STATUS.get(status_code, "usage")
    if is_api_request(request):
        return build_json_response({"error": reason, "code": code}, status_code, headers)
    if status_code in (404, 405):
        problem = DisplayProblem("no-such-view")
    else:
        # Only the reason for a 413, which states the limit, adds to the localized message.
        problem = DisplayProblem(code, reason=reason if status_code == 413 else "")
    response = render_error_view(request, status_code, problem)
    response.headers.update(headers or {})
    return response


def build_exception_response(request: Request, error: SimindexError) -> Response:
    """Return the response for `error`. In the API, a `PageError` has the same fields as in the commands' output."""
    status_code = get_http_status(error)
    if not is_api_request(request):
        return render_error_view(request, status_code, DisplayProblem.from_error(error))
    if isinstance(error, PageError):
        return build_json_response({"url": error.resource, "error": error.reason, "code": error.code}, status_code)
    return build_error_response(request, status_code, str(error), code=error.code)


def get_http_status(error: SimindexError) -> int:
    """Return 409 if `error` is a stale write, 422 if the client's input caused it, and 503 otherwise."""
    if error.code == "conflict":
        return 409
    return 422 if isinstance(error, PageError | UsageError) else 503


def is_api_request(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))
