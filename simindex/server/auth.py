"""Access control for every request: checks of the Host header, the origin, the token and the body size."""

import hmac
import re
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from simindex.errors import StoreError
from simindex.reports.html import CONTENT_SECURITY_POLICY
from simindex.server.responses import build_error_response, build_exception_response, is_api_request, render_view
from simindex.server.service import get_service
from simindex.server.settings import MAX_BODY_BYTES

LOGIN_PATH = "/login"
LOGOUT_PATH = "/logout"
MAX_LOGIN_BODY_BYTES = 1 << 16

_ADD_PATH = "/api/add"
"""This route may itself store the first private page, and must then still report what it committed."""
_HOST_HEADER_PATTERN = re.compile(r"(?:\[(?P<ipv6_address>[0-9a-f:.]+)\]|(?P<hostname>[^:]+))(?::\d+)?")
_CHALLENGE_HEADERS = {"WWW-Authenticate": "Bearer"}
_SECURITY_HEADERS = [
    (b"content-security-policy", f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'".encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class AccessControlMiddleware:
    """ASGI middleware that rejects unauthorized requests before reading their bodies, and adds security headers.

    Args:
        app: The application to protect.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        max_body_bytes = MAX_LOGIN_BODY_BYTES if scope["path"] == LOGIN_PATH else MAX_BODY_BYTES
        received_bytes = 0
        request = Request(scope)
        late_rejection: Response | None = None

        async def receive_with_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > max_body_bytes:
                raise HTTPException(413, _format_size_error(max_body_bytes))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        async def send_if_authorized(message: Message) -> None:
            nonlocal late_rejection
            # The first private page may have been stored, and read for this response, since the request was checked.
            if message["type"] == "http.response.start" and (late_rejection := await _check_token(request)):
                await late_rejection(scope, receive, send_with_headers)
            if late_rejection is None:
                await send_with_headers(message)

        if rejection := await self._check_request(request, max_body_bytes):
            await rejection(scope, receive, send_with_headers)
        elif scope["path"] == _ADD_PATH:
            await self._app(scope, receive_with_limit, send_with_headers)
        else:
            await self._app(scope, receive_with_limit, send_if_authorized)

    async def _check_request(self, request: Request, max_body_bytes: int) -> Response | None:
        """Return the response that rejects `request`, or None if it is allowed."""
        host_header = request.headers.get("host", "").lower()
        # This prevents DNS rebinding. With a token any Host is safe, because the rebinding site does not have it.
        if not (get_service(request).token_policy.token or _is_loopback_host_header(host_header)):
            return build_error_response(request, 403, "without a token, the Host header must be localhost or 127.0.0.1")
        if _is_cross_origin(request, host_header):
            return build_error_response(request, 403, "cross-origin requests are not allowed")
        # Without side effects, it is enough to query the index once, before the response is sent.
        if rejection := await _check_token(request, should_refresh=get_service(request).settings.writable):
            return rejection
        if int(request.headers.get("content-length", 0)) > max_body_bytes:
            return build_error_response(request, 413, _format_size_error(max_body_bytes))
        return None


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address, without a DNS lookup."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def matches_secret(candidate: str, secret: str) -> bool:
    """Compare `candidate` with `secret` in constant time."""
    return hmac.compare_digest(candidate.encode(errors="replace"), secret.encode())


def is_authenticated(request: Request, token: str) -> bool:
    """Return whether `request` has `token` as its bearer token or, if it has no bearer token, an active session."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return matches_secret(credentials.strip(), token)
    return get_service(request).sessions.has_session(request)


async def _check_token(request: Request, *, should_refresh: bool = True) -> Response | None:
    """Return the response that rejects `request` if it lacks a required token, or if that cannot be determined.

    With `should_refresh`, the index is first checked for private pages.
    """
    if request.scope["path"] in (LOGIN_PATH, LOGOUT_PATH):
        return None
    token_policy = get_service(request).token_policy
    if should_refresh:
        try:
            await token_policy.refresh_token()
        except StoreError as error:
            return build_exception_response(request, error)
    if token_policy.token and not is_authenticated(request, token_policy.token):
        return _build_unauthorized_response(request)
    return None


def _is_loopback_host_header(host_header: str) -> bool:
    match = _HOST_HEADER_PATTERN.fullmatch(host_header)
    return match is not None and is_loopback(match["ipv6_address"] or match["hostname"])


def _is_cross_origin(request: Request, host_header: str) -> bool:
    """Return whether another origin initiated `request`, other than by a top-level navigation such as a link."""
    headers = request.headers
    if (origin := headers.get("origin")) is not None:
        return origin.lower() not in (f"http://{host_header}", f"https://{host_header}")
    # Browsers send no Origin header for images and scripts, but they do send Fetch Metadata headers.
    is_navigation = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_navigation


def _build_unauthorized_response(request: Request) -> Response:
    """Return a 401 response: a bearer challenge for the API, and the login form for a view."""
    if is_api_request(request):
        return build_error_response(request, 401, 'send the token as "Authorization: Bearer TOKEN"', _CHALLENGE_HEADERS)
    return_url = f"{request.scope['path']}?{request.url.query}"
    return render_view(request, "views/login.html", status_code=401, path=LOGIN_PATH, parameters={"back": return_url})


def _format_size_error(max_body_bytes: int) -> str:
    return f"the request is larger than the limit of {max_body_bytes / (1 << 20):.2g} MB"
