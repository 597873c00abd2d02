"""Loads one page in a browser tab, intercepts all its requests, and serializes its DOM once it is idle."""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from simindex.errors import ContentError, PageError
from simindex.formats.limits import MAX_PAGE_BYTES, MB, build_size_limit_error

if TYPE_CHECKING:
    from playwright import async_api as playwright

_MAX_SUBRESOURCE_COUNT = 200
"""The maximum number of scripts, style sheets and data requests of one page."""
_MAX_TOTAL_SUBRESOURCE_BYTES = 64 * MB
_IDLE_SECONDS = 0.6
"""A page is idle once it has made no request and its text length has not changed for this long."""
_POLL_INTERVAL_SECONDS = _IDLE_SECONDS / 6
_SOFT_TIMEOUT_SECONDS = 8.0
"""A page that never becomes idle is serialized after this long, as soon as no request is pending."""
_HARD_TIMEOUT_SECONDS = 2 * _SOFT_TIMEOUT_SECONDS
"""After this long it is serialized even with a pending request, so that long polling does not fail a loaded page."""
_REQUIRED_RESOURCE_TYPES = ("Script", "Stylesheet", "XHR", "Fetch", "Preflight")

# A closed shadow root is accessible only at the moment when it is attached.
_TRACK_SHADOW_ROOTS_SCRIPT = """{
    const rootsByHost = new Map();
    const originalAttachShadow = Element.prototype.attachShadow;
    Object.defineProperty(window, "simindexShadows", {value: rootsByHost});
    Element.prototype.attachShadow = function (options) {
        const root = originalAttachShadow.call(this, options);
        rootsByHost.set(this, root);
        return root;
    };
}"""
_TEXT_LENGTH_EXPRESSION = """[document.documentElement, ...simindexShadows.values()]
    .reduce((sum, node) => sum + (node?.textContent.length ?? 0), 0)"""
_SERIALIZE_DOM_SCRIPT = """() => {
    const inertDocument = document.implementation.createHTMLDocument();
    const cloneFlattened = node => {
        const clone = inertDocument.importNode(node, node.localName === "template");
        // The output is read as UTF-8, but a link's non-ASCII query must be escaped in the page's own encoding.
        if (node.localName === "a" && node.search && /[^\\0-~]/.test(node.getAttribute("href"))) clone.href = node.href;
        if (node.localName === "noscript") {
            clone.innerHTML = node.textContent;
            return clone;
        }
        const slottedNodes = node.assignedNodes?.() ?? [];
        const children = slottedNodes.length
            ? slottedNodes
            : (node.shadowRoot ?? simindexShadows.get(node) ?? node).childNodes;
        for (const child of children) clone.appendChild(cloneFlattened(child));
        return clone;
    };
    const html = document.documentElement ? cloneFlattened(document.documentElement).outerHTML : "";
    return (document.doctype ? "<!DOCTYPE html>" : "") + html;
}"""


@dataclass(frozen=True, slots=True)
class InterceptedRequest:
    """A subresource request of a page."""

    url: str
    method: str
    headers: dict[str, str]
    content: bytes | None
    redirected_from: str | None
    """The URL of the subresource request that redirected to `url`, if any."""


@dataclass(frozen=True, slots=True)
class BrowserResponse:
    """The response with which an intercepted request is fulfilled."""

    body: bytes
    headers: Sequence[tuple[str, str]]
    status: int = 200


type SubresourceHandler = Callable[[InterceptedRequest], Awaitable[BrowserResponse]]
"""A function that serves a request, or fails it by raising ContentError, PageError, OSError or ValueError."""

type _RequestPausedEvent = dict[str, Any]
"""The parameters of the DevTools event `Fetch.requestPaused`."""


class BrowserTab:
    """Renders `document` once, and gets its subresources from `load_subresource`.

    Requests are intercepted through the DevTools protocol, because Playwright's routes do not see redirect targets.
    """

    def __init__(self, document: BrowserResponse, load_subresource: SubresourceHandler) -> None:
        self.navigation_url: str | None = None
        """The URL that the page tried to navigate to, if any."""
        self._unserved_document: BrowserResponse | None = document
        self._load_subresource = load_subresource
        self._main_frame_id = ""
        self._urls_by_request_id: dict[str, str] = {}
        self._pending_request_count = 0
        self._subresource_bytes = 0

    async def render_page(self, browser_context: playwright.BrowserContext, url: str) -> str:
        """Load the document at `url` and return its rendered HTML, with shadow trees flattened into their hosts."""
        async with await browser_context.new_page() as page:
            await page.add_init_script(_TRACK_SHADOW_ROOTS_SCRIPT)
            self._session = await browser_context.new_cdp_session(page)
            self._session.on("Fetch.requestPaused", self._handle_paused_request)
            await self._session.send("Fetch.enable")
            await page.goto(url, wait_until="commit", timeout=0)
            await self._wait_until_idle(page)
            return str(await page.evaluate(_SERIALIZE_DOM_SCRIPT))

    async def _wait_until_idle(self, page: playwright.Page) -> None:
        """Poll `page` until it is idle or a timeout expires. Raises ContentError if its text grows too large."""
        get_time = asyncio.get_running_loop().time
        start_time = last_change_time = get_time()
        previous_state = None
        while get_time() - last_change_time < _IDLE_SECONDS:
            timeout_seconds = _HARD_TIMEOUT_SECONDS if self._pending_request_count else _SOFT_TIMEOUT_SECONDS
            if get_time() - start_time >= timeout_seconds:
                break
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            text_length, ready_state = await page.evaluate(f"[{_TEXT_LENGTH_EXPRESSION}, document.readyState]")
            if text_length > MAX_PAGE_BYTES:
                raise build_size_limit_error(MAX_PAGE_BYTES)
            # The timers start only once the document is parsed, or has tried to navigate away.
            if ready_state == "loading" and not self.navigation_url:
                start_time = last_change_time = get_time()
            state = (text_length, len(self._urls_by_request_id))
            if self._pending_request_count or state != previous_state:
                last_change_time = get_time()
                previous_state = state

    async def _handle_paused_request(self, event: _RequestPausedEvent) -> None:
        """Fulfill the request in `event`. Fail it if there is no response, or if the browser rejects the response."""
        from playwright.async_api import Error as PlaywrightError

        response: BrowserResponse | None
        if event["resourceType"] == "Document":
            response = self._handle_navigation(event)
        else:
            response = await self._handle_subresource(event)

        if response:
            parameters = {
                "requestId": event["requestId"],
                "responseCode": response.status,
                "responsePhrase": "OK",
                "responseHeaders": [{"name": name, "value": value} for name, value in response.headers],
                "body": b64encode(response.body).decode(),
            }
            with suppress(PlaywrightError):
                await self._session.send("Fetch.fulfillRequest", parameters)
                return
        with suppress(PlaywrightError):
            await self._session.send("Fetch.failRequest", {"requestId": event["requestId"], "errorReason": "Failed"})

    def _handle_navigation(self, event: _RequestPausedEvent) -> BrowserResponse:
        """Serve the document for the first navigation. Block later ones, recording those of the main frame."""
        if document := self._unserved_document:
            self._unserved_document = None
            self._main_frame_id = event["frameId"]
            return document
        request = event["request"]
        if event["frameId"] == self._main_frame_id and request["method"] == "GET":
            self.navigation_url = request["url"] + request.get("urlFragment", "")
        # 204 No Content leaves the current page in place, so that its text stays under its own URL.
        return BrowserResponse(b"", headers=(), status=204)

    async def _handle_subresource(self, event: _RequestPausedEvent) -> BrowserResponse | None:
        """Return the response for a subresource, or None if it is not required, exceeds a limit or fails to load."""
        is_over_limit = (
            len(self._urls_by_request_id) >= _MAX_SUBRESOURCE_COUNT
            or self._subresource_bytes > _MAX_TOTAL_SUBRESOURCE_BYTES
        )
        if not _is_required_resource(event) or is_over_limit:
            return None

        request = event["request"]
        self._urls_by_request_id[event["requestId"]] = request["url"]
        content = b"".join(b64decode(entry.get("bytes", "")) for entry in request.get("postDataEntries", ()))
        intercepted_request = InterceptedRequest(
            url=request["url"],
            method=request["method"],
            headers=request["headers"],
            content=content or None,
            redirected_from=self._urls_by_request_id.get(event.get("redirectedRequestId", "")),
        )
        self._pending_request_count += 1
        try:
            response = await self._load_subresource(intercepted_request)
        except ContentError, PageError, OSError, ValueError:
            return None
        finally:
            self._pending_request_count -= 1
        self._subresource_bytes += len(response.body)
        return response if self._subresource_bytes <= _MAX_TOTAL_SUBRESOURCE_BYTES else None


def _is_required_resource(event: _RequestPausedEvent) -> bool:
    """Return whether the requested resource can affect the page's text, unlike images, fonts and media."""
    # A worker script has the same resource type as an icon or a prefetch, and differs only in its headers.
    headers = event["request"]["headers"]
    is_worker_script = (
        event["resourceType"] == "Other" and headers.get("Accept") == "*/*" and "Sec-Purpose" not in headers
    )
    return is_worker_script or event["resourceType"] in _REQUIRED_RESOURCE_TYPES
