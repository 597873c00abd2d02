"""The ASGI application, and the uvicorn server that runs it."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from typing import Any, override

import uvicorn
from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from simindex.errors import SimindexError, UsageError
from simindex.index import Index
from simindex.server import api, tasks
from simindex.server.auth import AccessControlMiddleware, is_loopback
from simindex.server.responses import build_error_response, build_exception_response
from simindex.server.service import IndexService
from simindex.server.settings import MIN_TOKEN_LENGTH, ServerSettings
from simindex.server.views import routes
from simindex.version import VERSION

SHUTDOWN_TIMEOUT_SECONDS = 1
"""How long in-flight requests may continue after the server is asked to stop."""
_MAX_REPORTED_ERROR_COUNT = 5
"""Validation errors that are included in one response."""


def create_app(index: Index, settings: ServerSettings) -> FastAPI:
    """Create the application that serves the open `index`. Its worker pools exist for the application's lifespan."""

    @asynccontextmanager
    async def run_service(app: FastAPI) -> AsyncIterator[None]:
        with closing(IndexService(index, settings)) as service:
            app.state.service = service
            await service.warm_up_workers()
            await service.token_policy.refresh_token()
            yield

    app = FastAPI(
        title="simindex",
        summary="Find the copies of a web page in a library of pages.",
        version=VERSION,
        openapi_url="/api/openapi.json",
        # Swagger UI and ReDoc are disabled because they load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=run_service,
    )
    # This dependency only declares the scheme in the OpenAPI document. AccessControlMiddleware enforces it.
    security_dependencies = [Security(HTTPBearer(auto_error=False))] if settings.token else []
    app.include_router(api.router, dependencies=security_dependencies)
    app.include_router(routes.router)
    app.add_middleware(AccessControlMiddleware)
    for exception_type in SimindexError, HTTPException, RequestValidationError, ClientDisconnect, Exception:
        app.add_exception_handler(exception_type, _handle_exception)
    return app


class IndexServer(uvicorn.Server):
    """A uvicorn server for one index. The constructor binds the socket, and `run` serves until it is stopped.

    Args:
        index: The index to serve. It is created if it does not exist and `settings.writable` is set.
        settings: The server's options.
        host: The address to listen on.
        port: The port to listen on, or 0 for any free port.
        on_ready: Called with the server's URL when it starts to accept requests.

    Raises:
        SimindexError: The index cannot be opened, the socket cannot be bound, or the token is missing or invalid.
    """

    def __init__(
        self, index: Index, settings: ServerSettings, host: str, port: int, on_ready: Callable[[str], None]
    ) -> None:
        _validate_token(host, settings.token)
        tasks.warm_up_index(index.open(create=settings.writable))
        config = uvicorn.Config(
            create_app(index, settings),
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self._socket = _create_listening_socket(host, port)
        self._on_ready = on_ready
        url_host = f"[{host}]" if ":" in host else host
        self.url = f"http://{url_host}:{self._socket.getsockname()[1]}"

    @override
    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with self._socket:
            super().run([self._socket])

    @override
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_ready(self.url)


async def _handle_exception(request: Request, error: Exception) -> Response:
    if isinstance(error, SimindexError):
        return build_exception_response(request, error)
    if isinstance(error, HTTPException):
        return build_error_response(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        messages = map(_format_validation_error, error.errors()[:_MAX_REPORTED_ERROR_COUNT])
        return build_error_response(request, 422, "; ".join(messages))
    if isinstance(error, ClientDisconnect):
        return build_error_response(request, 400, "the client disconnected before sending the complete request")
    return build_error_response(request, 500, "internal server error; see the server's stderr", code="unknown")


def _format_validation_error(error: dict[str, Any]) -> str:
    """Format one pydantic error as "field.path: message"."""
    location = error["loc"]
    if error["type"] == "json_invalid" or (location == ("body",) and isinstance(error["input"], bytes | None)):
        return 'the body must be JSON in UTF-8, sent with "Content-Type: application/json"'
    field_path = ".".join(map(str, location[1:] or location))
    message = f"{field_path}: {error['msg'].removeprefix('Value error, ')}"
    # A field name comes from the client, and may contain lone surrogates that UTF-8 cannot encode.
    return message.encode(errors="replace").decode()


def _validate_token(host: str, token: str | None) -> None:
    """Raise UsageError if `token` is malformed, or is None although `host` is not a loopback address."""
    if token is None:
        if not is_loopback(host):
            raise UsageError(host, "this is not a loopback address, so it needs a token; set SIMINDEX_TOKEN")
    elif len(token) < MIN_TOKEN_LENGTH or not all("!" <= character <= "~" for character in token):
        raise UsageError("token", f"must be {MIN_TOKEN_LENGTH} or more printable ASCII characters, without spaces")


def _create_listening_socket(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0].lower()
        raise SimindexError(f"{host}:{port}", f"{cause}; choose another --host or --port") from None
    # asyncio does not disable Nagle's algorithm on a socket that it did not create.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
