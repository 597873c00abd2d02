"""Decides which token clients must present, if any."""

import logging
import secrets

from simindex.index import Index
from simindex.server.workers import IndexWorkerPool

logger = logging.getLogger(__name__)


class TokenPolicy:
    """Requires `configured_token` or, if that is None, a generated token once the index contains private pages.

    Every local user can connect to a loopback port, but only the server's owner can read its stderr.

    Args:
        configured_token: The token that the server was started with.
        pool: The pool in which the index is checked for private pages.
    """

    def __init__(self, configured_token: str | None, pool: IndexWorkerPool) -> None:
        self.token = configured_token
        """The required token, or None. Once set it never changes, because caches may outlive a private page."""
        self._pool = pool

    async def refresh_token(self) -> None:
        """Generate and log `token` if there is none and the index has private pages. Raise StoreError if unreadable."""
        if self.token or not await self._pool.run_task(Index.has_private_pages):
            return
        # A concurrent request may have generated the token during the check.
        if self.token is None:
            self.token = secrets.token_urlsafe()
            logger.warning(
                "the index has pages that were fetched with credentials, so clients need this token: %s", self.token
            )
