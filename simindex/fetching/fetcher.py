"""Runs fetches on a background event loop, so that they continue while the caller processes pages."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simindex.errors import ContentError
from simindex.fetching.client import HttpClient
from simindex.fetching.connections import HttpTransport
from simindex.fetching.ssrf_guard import DnsResolver
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure, build_read_failure

if TYPE_CHECKING:
    from simindex.fetching.browser import BrowserRenderer

_CANCEL_RETRY_SECONDS = 0.1
"""How long shutdown waits for cancelled tasks before it cancels the remaining ones again."""


class BackgroundFetcher:
    """Owns an event loop on a daemon thread, the HTTP client and, if `options.render` is set, the browser."""

    def __init__(self, options: ReadOptions, resolver: DnsResolver | None, transport: HttpTransport | None) -> None:
        self.options = options
        self.client = HttpClient(options, resolver, transport)
        self.browser: BrowserRenderer | None = None
        if options.render:
            from simindex.fetching import browser

            self.browser = browser.BrowserRenderer(self.client, options)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="simindex-fetch", daemon=True)
        self._thread.start()

    def submit_coroutine[T](self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Schedule `coroutine` on the event loop from another thread."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def render_file(self, page: RawPage) -> RawPage | ReadFailure:
        """Return the local HTML file `page` with its rendered content. Blocks until the browser has finished."""
        assert self.browser and isinstance(page.content, Path)
        try:
            rendered_html = self.submit_coroutine(self.browser.render_file(page.content)).result()
        except (ContentError, OSError) as error:
            return build_read_failure(page.url, error, page.origin)
        return replace(page, content=rendered_html)

    def close(self) -> None:
        """Cancel all tasks, close the browser and the client, and stop the thread."""
        # Daemon threads do not run during interpreter shutdown, so waiting for this one would block forever.
        if sys.is_finalizing():
            return
        try:
            self.submit_coroutine(self._release_resources()).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _release_resources(self) -> None:
        if self.browser:
            await self.browser.close()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_CANCEL_RETRY_SECONDS)
        await self.client.close()
        await self._loop.shutdown_asyncgens()
