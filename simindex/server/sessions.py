"""Browser sessions: random ids that the server keeps in memory, and the cookie that carries one."""

import secrets
import time
from hashlib import sha256

from cachetools import TTLCache
from starlette.requests import Request
from starlette.responses import Response

SESSION_LIFETIME_SECONDS = 12 * 3600
MAX_SESSION_COUNT = 10_000
"""Beyond this count, a login evicts the least recently used session."""

_COOKIE_NAME_PREFIX = "simindex-session-"
_HOST_DIGEST_LENGTH = 8


class SessionStore:
    """The active sessions. A session ends at logout, after SESSION_LIFETIME_SECONDS, or when the server stops."""

    def __init__(self) -> None:
        # The timer is the wall clock, because the monotonic clock stops while a laptop is suspended.
        self._cookie_names_by_id = TTLCache[str, str](MAX_SESSION_COUNT, SESSION_LIFETIME_SECONDS, time.time)

    def has_session(self, request: Request) -> bool:
        """Return whether `request` has the cookie of an active session that was started on the same host and port."""
        cookie_name = _get_cookie_name(request)
        return self._cookie_names_by_id.get(request.cookies.get(cookie_name, "")) == cookie_name

    def start_session(self, request: Request, response: Response) -> None:
        """Replace the session of `request`, if any, with a new one, and set its cookie on `response`."""
        self._revoke_session(request)
        cookie_name = _get_cookie_name(request)
        session_id = secrets.token_urlsafe()
        self._cookie_names_by_id[session_id] = cookie_name
        # Behind a reverse proxy that terminates TLS, the request's own scheme is "http".
        is_https = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(cookie_name, session_id, httponly=True, secure=is_https, samesite="lax")

    def end_session(self, request: Request, response: Response) -> None:
        """Revoke the session of `request`, if any, and delete its cookie with `response`."""
        self._revoke_session(request)
        response.delete_cookie(_get_cookie_name(request), httponly=True)

    def _revoke_session(self, request: Request) -> None:
        self._cookie_names_by_id.pop(request.cookies.get(_get_cookie_name(request), ""), None)


def _get_cookie_name(request: Request) -> str:
    """Return a name that depends on the Host header of `request`, because all ports of a host share their cookies."""
    host_header = request.headers.get("host", "").lower()
    return _COOKIE_NAME_PREFIX + sha256(host_header.encode()).hexdigest()[:_HOST_DIGEST_LENGTH]
