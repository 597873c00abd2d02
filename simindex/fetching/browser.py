"""Renders JavaScript pages in headless Chromium.

The browser has no network access. HttpClient fetches every subresource, so the SSRF guard applies to all of them.
"""

import asyncio
import mimetypes
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

import httpx

from simindex.errors import ContentError, PageError
from simindex.extraction.links import detect_charset
from simindex.extraction.meta_refresh import is_redirect_placeholder
from simindex.fetching.browser_tab import BrowserResponse, BrowserTab, InterceptedRequest
from simindex.fetching.client import HttpClient, RequestContext, get_user_agent
from simindex.fetching.redirects import RedirectTarget, build_redirect, parse_location_redirect
from simindex.fetching.response import BufferedResponse, create_body_buffer
from simindex.formats.limits import MAX_PAGE_BYTES, build_size_limit_error
from simindex.formats.streams import decompress_stream, read_all_bytes
from simindex.models.options import ReadOptions
from simindex.urls import build_request_url, normalize_url

if TYPE_CHECKING:
    from playwright import async_api as playwright

_MAX_TAB_COUNT = 3
_CLOSE_TIMEOUT_SECONDS = 10
_BROWSER_EXECUTABLES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "msedge")
_CHROMIUM_FLAGS = [
    # Cut off the browser's own network access: DNS, proxies and WebRTC.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    # Limit the JavaScript heap, in megabytes.
    "--js-flags=--max-old-space-size=256",
]
_SANDBOX_UNAVAILABLE_MESSAGE = "Chromium sandboxing failed"
"""Part of Playwright's error message where no sandbox is available, as for root and in most containers."""
_NO_SANDBOX_VARIABLE = "SIMINDEX_NO_SANDBOX"
"""The value "1" disables the sandbox. It is not a stored option, so an imported watch cannot set it."""
_NO_SANDBOX_REASON = (
    "Chromium's sandbox is unavailable, as it is for root and in most containers; run as an ordinary user, "
    f"or set {_NO_SANDBOX_VARIABLE}=1 to run the page's scripts without a sandbox"
)
_DROPPED_REQUEST_HEADERS = ("host", "accept-encoding", "content-length", "connection", "authorization")
"""The headers that HttpClient controls. The browser's values are not forwarded."""
_FORWARDED_RESPONSE_HEADER_PREFIXES = ("content-type", "access-control-", "set-cookie")
_LOCAL_FILE_BASE_URL = "http://local-file.invalid/"
"""The URL at which the browser sees the directory of a local page."""
_LOCAL_SUBRESOURCE_EXTENSIONS = (".js", ".mjs", ".json", ".css")


class BrowserRenderer:
    """Renders pages in one shared Chromium process, which is launched on first use."""

    def __init__(self, client: HttpClient, options: ReadOptions) -> None:
        self._client = client
        self._timeout = options.timeout
        self._tab_semaphore = asyncio.Semaphore(_MAX_TAB_COUNT)
        self._launch_lock = asyncio.Lock()
        self._exit_stack = AsyncExitStack()
        self._browser: playwright.Browser | None = None
        self._is_sandbox_unavailable = False

    async def close(self) -> None:
        """Close the browser. The launch lock is never released, so that no other browser starts."""
        await self._launch_lock.acquire()
        # Ctrl-C also reaches the browser, which may therefore have exited already.
        with suppress(Exception):
            await asyncio.wait_for(self._exit_stack.aclose(), _CLOSE_TIMEOUT_SECONDS)

    async def render_response(self, response: BufferedResponse, context: RequestContext) -> BufferedResponse:
        """Return `response` with its rendered HTML, following script redirects. Other formats are returned as is.

        The caller must close only the returned response. Raises ContentError if rendering or a redirect fails.
        """
        while True:
            try:
                if response.detect_body_format() != "html":
                    return response
                html, navigation_url = await self._render_html(response, context)
            except BaseException:
                response.close()
                raise
            response.close()
            redirect = _find_script_redirect(response.url, html, navigation_url)
            if redirect is None:
                return _build_rendered_response(response, html)
            context.record_redirect(response.url, redirect)
            response = await self._client.fetch_url(redirect.key, context, redirect.request_url)

    async def render_file(self, path: Path) -> bytes:
        """Return the rendered HTML of the file at `path`, in UTF-8.

        The page may load only scripts, style sheets and JSON, and only from under its own directory.
        """
        read_subresource = partial(_read_local_subresource, path.parent.resolve())
        async with self._open_browser_context() as browser_context:
            _, chunks = decompress_stream(iter([path.read_bytes()]))
            document = _build_browser_response(read_all_bytes(chunks, MAX_PAGE_BYTES), "text/html")
            url = _LOCAL_FILE_BASE_URL + quote(path.name, errors="replace")
            return _encode_html(await BrowserTab(document, read_subresource).render_page(browser_context, url))

    async def _render_html(self, response: BufferedResponse, context: RequestContext) -> tuple[str, str | None]:
        """Return the rendered HTML of `response`, and the URL that its scripts tried to navigate to, if any."""
        async with self._open_browser_context() as browser_context:
            from playwright.async_api import Error as PlaywrightError

            cookie: Any
            for cookie in context.cookies.export_browser_cookies():
                with suppress(PlaywrightError):
                    await browser_context.add_cookies([cookie])
            # The body is read only once a tab is free, so that waiting pages stay on disk.
            document = _build_browser_response(response.read_body(), "text/html", response.charset)
            tab = BrowserTab(document, partial(self._fetch_subresource, response.url))
            base_url, separator, fragment = response.url.partition("#")
            html = await tab.render_page(browser_context, (response.request_url or base_url) + separator + fragment)
            context.cookies.import_browser_cookies(await browser_context.cookies())
        return html, tab.navigation_url

    async def _fetch_subresource(self, page_url: str, request: InterceptedRequest) -> BrowserResponse:
        """Fetch `request` on behalf of the page at `page_url`.

        Redirects are passed to the browser, because a module's imports are resolved against its final URL.
        """
        request_headers = {
            name.title(): value
            for name, value in request.headers.items()
            if name.lower() not in _DROPPED_REQUEST_HEADERS
        }
        context = RequestContext(
            referrer=request.redirected_from or page_url,
            accepts_any_media_type=True,
            follows_redirects=False,
            is_rate_limited=False,
            method=request.method,
            content=request.content,
            headers=request_headers,
        )
        request_url = build_request_url(request.url, keep_tracking_parameters=True)
        with closing(await self._client.fetch_url(normalize_url(request.url), context, request_url)) as response:
            response_headers = []
            for raw_name, raw_value in response.headers.raw:
                name = raw_name.decode().lower()
                if name.startswith(_FORWARDED_RESPONSE_HEADER_PREFIXES):
                    response_headers.append((name, raw_value.decode(errors="replace")))
            if redirect := parse_location_redirect(response, request_url):
                response_headers.append(("location", redirect.request_url))
            return BrowserResponse(response.read_body(), response_headers, response.status)

    @asynccontextmanager
    async def _open_browser_context(self) -> AsyncIterator[playwright.BrowserContext]:
        """Yield an isolated browser context for one page. Raises ContentError on a browser error or the timeout."""
        async with self._tab_semaphore:
            browser = await self._ensure_browser()
            from playwright.async_api import Error as PlaywrightError

            try:
                browser_context = await browser.new_context(
                    service_workers="block", user_agent=get_user_agent(), bypass_csp=True
                )
                async with browser_context, asyncio.timeout(self._timeout):
                    yield browser_context
            except TimeoutError:
                raise ContentError("render-failed", f"rendering timed out after {self._timeout:g} s") from None
            except PlaywrightError as error:
                raise ContentError("render-failed", f"rendering failed: {error.message.splitlines()[0]}") from None

    async def _ensure_browser(self) -> playwright.Browser:
        """Return the browser, launching it if it is not running. Raises ContentError if that fails."""
        try:
            from playwright.async_api import Error as PlaywrightError
            from playwright.async_api import async_playwright
        except ImportError:
            raise ContentError("render-failed", "--render needs Playwright: install simindex[browser]") from None
        async with self._launch_lock:
            if self._is_sandbox_unavailable:
                raise ContentError("render-failed", _NO_SANDBOX_REASON)
            if self._browser is None or not self._browser.is_connected():
                executable_path = _find_browser_executable()
                await self._exit_stack.aclose()
                driver = await self._exit_stack.enter_async_context(async_playwright())
                try:
                    self._browser = await driver.chromium.launch(
                        executable_path=executable_path,
                        args=_CHROMIUM_FLAGS,
                        chromium_sandbox=os.environ.get(_NO_SANDBOX_VARIABLE) != "1",
                    )
                except PlaywrightError as error:
                    if _SANDBOX_UNAVAILABLE_MESSAGE in error.message:
                        self._is_sandbox_unavailable = True
                        raise ContentError("render-failed", _NO_SANDBOX_REASON) from None
                    reason = f"Chromium did not start: {error.message.splitlines()[0]}"
                    raise ContentError("render-failed", reason) from None
                self._exit_stack.push_async_callback(self._browser.close)
            return self._browser


def _find_browser_executable() -> str:
    for executable_name in _BROWSER_EXECUTABLES:
        if executable_path := shutil.which(executable_name):
            return executable_path
    raise ContentError("render-failed", "--render needs Chromium or Chrome on PATH")


async def _read_local_subresource(directory: Path, request: InterceptedRequest) -> BrowserResponse:
    """Serve `request` from `directory`. Raises ContentError for a file outside it, of another type, or too large."""
    path = (directory / unquote(urlsplit(request.url).path).lstrip("/")).resolve()
    is_in_directory = request.url.startswith(_LOCAL_FILE_BASE_URL) and path.is_relative_to(directory)
    if not is_in_directory or path.suffix not in _LOCAL_SUBRESOURCE_EXTENSIONS or path.stat().st_size > MAX_PAGE_BYTES:
        raise ContentError("render-failed", "not a script, style sheet or JSON file that a local page may load")
    media_type, _ = mimetypes.guess_type(path)
    return _build_browser_response(path.read_bytes(), str(media_type))


def _find_script_redirect(page_url: str, html: str, navigation_url: str | None) -> RedirectTarget | None:
    """Return the redirect to `navigation_url`, or None if the page at `page_url` should be kept."""
    # A page with real content is stored under its own URL, wherever its scripts navigate to.
    if not navigation_url or not is_redirect_placeholder(page_url, html):
        return None
    try:
        return build_redirect(navigation_url, is_temporary=True)
    except PageError:
        return None


def _build_rendered_response(response: BufferedResponse, html: str) -> BufferedResponse:
    """Return a copy of `response` with `html` as its body, and only Link and X-Robots-Tag of its headers."""
    body = create_body_buffer()
    body.write(_encode_html(html))
    # ETag and Last-Modified describe the original HTML, and say nothing about what its scripts produce.
    robots_headers = [
        (name, value) for name, value in response.headers.raw if name.lower() in (b"link", b"x-robots-tag")
    ]
    return replace(response, headers=httpx.Headers([(b"content-type", b"text/html"), *robots_headers]), body=body)


def _build_browser_response(content: bytes, media_type: str, declared_charset: str | None = None) -> BrowserResponse:
    """Return a response for `content` whose Content-Type header names the detected charset."""
    charset = detect_charset(content, declared_charset)
    return BrowserResponse(content, [("content-type", f"{media_type}; charset={charset}")])


def _encode_html(html: str) -> bytes:
    """Encode `html` as UTF-8. Raises ContentError if the result exceeds MAX_PAGE_BYTES."""
    content = html.encode(errors="replace")
    if len(content) > MAX_PAGE_BYTES:
        raise build_size_limit_error(MAX_PAGE_BYTES)
    return content
