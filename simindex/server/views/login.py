"""The login and logout routes."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from simindex.reports.problems import DisplayProblem
from simindex.server import auth
from simindex.server.responses import VIEW_PATH_PATTERN, render_view
from simindex.server.service import get_service

router = APIRouter()


@router.get(auth.LOGIN_PATH)
async def show_login_form(request: Request, return_url: Annotated[str, Query(alias="back")] = "/") -> Response:
    """Show the login form, or redirect to `return_url` if no login is needed."""
    server_token = get_service(request).token_policy.token
    if server_token and not auth.is_authenticated(request, server_token):
        return render_view(request, "views/login.html")
    return _build_safe_redirect(return_url)


@router.post(auth.LOGIN_PATH)
async def submit_login_form(
    request: Request, token: Annotated[str, Form()] = "", return_url: Annotated[str, Form(alias="back")] = "/"
) -> Response:
    """Verify `token`, start a session, and redirect to `return_url`."""
    server_token = get_service(request).token_policy.token
    if not (server_token and auth.matches_secret(token.strip(), server_token)):
        problem = DisplayProblem("no-token")
        return render_view(
            request, "views/login.html", status_code=401, problem=problem, parameters={"back": return_url}
        )
    response = _build_safe_redirect(return_url)
    get_service(request).sessions.start_session(request, response)
    return response


@router.post(auth.LOGOUT_PATH)
async def submit_logout_form(request: Request) -> Response:
    """End the session, and redirect to the login form."""
    response = RedirectResponse(auth.LOGIN_PATH, 303)
    get_service(request).sessions.end_session(request, response)
    return response


def _build_safe_redirect(url: str) -> Response:
    """Redirect to `url` if it is a view of this server, and otherwise to "/", to prevent an open redirect."""
    path, _, query = url.partition("?")
    is_view_path = VIEW_PATH_PATTERN.fullmatch(path) and path != auth.LOGOUT_PATH
    is_safe_query = query.isascii() and query.isprintable()
    return RedirectResponse(url.removesuffix("?") if is_view_path and is_safe_query else "/", 303)
