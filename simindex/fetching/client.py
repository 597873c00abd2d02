"""Fetches one URL with redirects, retries and a timeout. The SSRF guard and robots.txt apply to every request."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from http import HTTPStatus
from itertools import count
from time import monotonic

import httpx
from cachetools import LRUCache

from simindex.errors import ContentError, PageError
from simindex.fetching.connections import (
    HttpConnectionPool,
    HttpTransport,
    TransientNetworkError,
    translate_network_error,
)
from simindex.fetching.cookies import LazyCookieJar, merge_cookie_headers
from simindex.fetching.credentials import RequestCredentials
from simindex.fetching.rate_limiter import (
    DEFAULT_REQUESTS_PER_SECOND,
    MAX_DELAY_SECONDS,
    USER_AGENT_TOKEN,
    HostRateLimiter,
    RobotsCacheEntry,
    parse_retry_after,
    parse_robots_txt,
)
from simindex.fetching.redirects import RedirectTarget, parse_location_redirect, parse_refresh_redirect
from simindex.fetching.response import BufferedResponse, discard_body, receive_response
from simindex.fetching.ssrf_guard import DnsResolver, SsrfGuard, is_loopback_address
from simindex.formats.limits import MAX_REDIRECT_COUNT, MB
from simindex.formats.streams import open_chunk_reader
from simindex.models.options import ReadOptions
from simindex.models.pages import CacheValidators
from simindex.text.encoding import decode_text
from simindex.urls import get_request_url_override, get_server_url, normalize_url, strip_share_parameters
from simindex.version import VERSION

_INITIAL_BACKOFF_SECONDS = 0.5
"""The delay before the first retry. It doubles with each further retry."""
_BACKPRESSURE_POLL_SECONDS = 0.02
_ROBOTS_TTL_SECONDS = 24 * 3600.0
_ROBOTS_FAILURE_TTL_SECONDS = 600.0
_MAX_ROBOTS_BYTES = MB // 2
"""The rest of a longer robots.txt file is ignored."""
_RATE_LIMITER_CACHE_SIZE = 5000
_SUCCESS_STATUSES = (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION)
_RETRYABLE_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


@dataclass(slots=True, kw_only=True)
class RequestContext:
    """The settings of one fetch, and the state that it accumulates across redirects and retries."""

    referrer: str | None
    """The page or file that led to the current URL, or None if the user supplied the URL."""
    obeys_robots: bool = False
    accepts_any_media_type: bool = False
    is_navigation: bool = False
    """Whether this is a top-level navigation, for which a Refresh header or a meta refresh counts as a redirect."""
    follows_redirects: bool = True
    is_rate_limited: bool = True
    get_validators: Callable[[str], Awaitable[CacheValidators | None]] | None = None
    """Returns the validators for a conditional request to a normalized URL."""
    has_backpressure: Callable[[], bool] = lambda: False
    """Returns whether so many responses await the consumer that no request should start."""
    method: str = "GET"
    content: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)

    cookies: LazyCookieJar = field(default_factory=LazyCookieJar)
    elapsed_seconds: float = 0.0
    """The network time so far, which counts against the timeout. Rate limit and backoff delays are excluded."""
    redirect_chain: list[str] = field(default_factory=list)
    """The normalized URLs requested so far."""
    redirect_count: int = 0
    has_temporary_redirect: bool = False

    def record_redirect(self, source_key: str, redirect: RedirectTarget) -> None:
        """Record `redirect` from the URL `source_key`. Raises ContentError beyond MAX_REDIRECT_COUNT redirects."""
        self.referrer = source_key
        if redirect.is_temporary:
            self.has_temporary_redirect = True
        self.redirect_count += 1
        if self.redirect_count > MAX_REDIRECT_COUNT:
            raise ContentError("bad-redirect", f"more than the limit of {MAX_REDIRECT_COUNT} redirects")


class HttpClient:
    """The asynchronous HTTP client that all fetches of a SourceReader share.

    Throughout, `key` is a normalized URL, and `request_url` is the form of it that is sent to the server.
    """

    def __init__(self, options: ReadOptions, resolver: DnsResolver | None, transport: HttpTransport | None) -> None:
        self._options = options
        self._ssrf_guard = SsrfGuard(options, resolver)
        self._connection_pool = HttpConnectionPool(options.concurrency, transport)
        self._global_semaphore = asyncio.Semaphore(max(1, options.concurrency))
        self._rate_limiters: LRUCache[str, HostRateLimiter] = LRUCache(_RATE_LIMITER_CACHE_SIZE)
        self.credentials = RequestCredentials(options)

    async def close(self) -> None:
        """Close the connections and cancel pending DNS lookups."""
        await self._connection_pool.close()
        self._ssrf_guard.close()

    async def fetch_url(self, key: str, context: RequestContext, request_url: str = "") -> BufferedResponse:
        """Fetch `key` and return the final response, whatever its status.

        Args:
            key: The normalized URL.
            context: The settings of the fetch. Its state is updated in place.
            request_url: The form of the URL to send. It is ignored unless it normalizes to `key`.

        Raises:
            ContentError: The request was not allowed, or produced no usable response.
        """
        request_url = _select_request_url(key, request_url)
        context.redirect_chain.append(key)
        if context.is_navigation and not context.redirect_count:
            key = strip_share_parameters(key)
            request_url = strip_share_parameters(request_url)

        while True:
            context.redirect_chain.append(key)
            try:
                response = await self._fetch_with_retries(key, request_url, context)
            except ContentError as error:
                if context.redirect_count:
                    raise type(error)(error.code, f"redirected to {key}: {error}") from None
                raise
            redirect = parse_location_redirect(response, request_url) if context.follows_redirects else None
            if redirect is None and context.is_navigation:
                redirect = parse_refresh_redirect(response, request_url)
            if redirect is None:
                break
            response.close()
            context.record_redirect(key, redirect)
            key = redirect.key
            request_url = redirect.request_url

        return replace(
            response,
            has_temporary_redirect=context.has_temporary_redirect,
            aliases=tuple(dict.fromkeys(alias for alias in context.redirect_chain if alias != key)),
            request_url=get_request_url_override(request_url),
            is_authenticated=self.credentials.is_authenticated(key, context.referrer),
        )

    def _get_rate_limiter(self, key: str) -> HostRateLimiter:
        _, _, host, *_ = key.split("/", 3)
        if host not in self._rate_limiters:
            self._rate_limiters[host] = HostRateLimiter(max(1, self._options.host_concurrency))
        return self._rate_limiters[host]

    async def _fetch_with_retries(self, key: str, request_url: str, context: RequestContext) -> BufferedResponse:
        """Request one URL, retrying transient failures with exponential backoff or after the Retry-After delay."""
        rate_limiter = self._get_rate_limiter(key)
        for attempt in count():
            is_last_attempt = attempt >= self._options.retries
            delay_seconds = min(_INITIAL_BACKOFF_SECONDS * 2**attempt, MAX_DELAY_SECONDS)
            try:
                response = await self._try_request(key, request_url, rate_limiter, context)
            except TransientNetworkError:
                if is_last_attempt:
                    rate_limiter.record_result(has_response=False)
                    raise
            else:
                if response.status not in _RETRYABLE_STATUSES:
                    break
                retry_after_seconds = parse_retry_after(response.headers.get("retry-after", ""))
                if retry_after_seconds is not None:
                    delay_seconds = retry_after_seconds
                if retry_after_seconds is not None or response.status == HTTPStatus.TOO_MANY_REQUESTS:
                    rate_limiter.pause_requests(delay_seconds)
                if is_last_attempt or delay_seconds > MAX_DELAY_SECONDS:
                    break
            await asyncio.sleep(delay_seconds)
        return response

    async def _try_request(
        self, key: str, request_url: str, rate_limiter: HostRateLimiter, context: RequestContext
    ) -> BufferedResponse:
        """Make one attempt: check the SSRF guard and robots.txt, wait for the rate limit, and send the request."""
        try:
            url = httpx.URL(request_url)
            is_proxied = self._connection_pool.get_proxy_url(url) is not None
            addresses = await self._ssrf_guard.resolve_allowed_addresses(key, context.referrer, is_proxied=is_proxied)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise ContentError("bad-url", f"not a valid URL: {error}") from None
        except OSError as error:
            error_class = TransientNetworkError if error.errno == socket.EAI_AGAIN else ContentError
            raise error_class("unknown-host", f"the host name {url.host} was not found") from None
        if context.obeys_robots:
            await self._check_robots_txt(key, rate_limiter, context.referrer)

        headers = await self._build_headers(key, context)
        request = httpx.Request(context.method, url, headers=headers, content=context.content)
        interval_seconds = self._compute_request_interval(addresses) if context.is_rate_limited else 0.0
        async with rate_limiter.acquire_slot(interval_seconds, self._global_semaphore):
            while context.has_backpressure():
                await asyncio.sleep(_BACKPRESSURE_POLL_SECONDS)
            return await self._send_request(key, request, addresses, rate_limiter, context)

    def _compute_request_interval(self, addresses: Sequence[str]) -> float:
        """Return the minimum seconds between requests to the host at `addresses`, or 0 for no limit."""
        requests_per_second = self._options.host_rate
        if requests_per_second is None:
            is_loopback_host = bool(addresses) and all(map(is_loopback_address, addresses))
            requests_per_second = 0.0 if is_loopback_host else DEFAULT_REQUESTS_PER_SECOND
        return 1 / requests_per_second if requests_per_second else 0.0

    async def _send_request(
        self,
        key: str,
        request: httpx.Request,
        addresses: Sequence[str],
        rate_limiter: HostRateLimiter,
        context: RequestContext,
    ) -> BufferedResponse:
        """Send `request` to one of `addresses` and buffer the response, within the remainder of the timeout."""
        start_time = monotonic()
        has_response = False
        try:
            async with (
                asyncio.timeout(self._options.timeout - context.elapsed_seconds),
                self._connection_pool.send_request(request, addresses) as raw_response,
            ):
                has_response = True
                rate_limiter.record_result(has_response=True)
                context.cookies.store_response_cookies(key, raw_response.headers)
                return await self._buffer_response(key, raw_response, context)
        except TimeoutError:
            rate_limiter.record_result(has_response=has_response)
            raise ContentError("timeout", f"timed out after {self._options.timeout:g} s") from None
        except (httpx.TransportError, ssl.SSLError) as error:
            raise translate_network_error(error) from None
        finally:
            context.elapsed_seconds += monotonic() - start_time

    async def _buffer_response(
        self, key: str, raw_response: httpx.Response, context: RequestContext
    ) -> BufferedResponse:
        """Return `raw_response` with its body if it is successful, and otherwise without one."""
        if raw_response.status_code not in _SUCCESS_STATUSES:
            with suppress(httpx.HTTPError):
                await discard_body(raw_response)
            return BufferedResponse(key, raw_response.status_code, raw_response.headers)
        # Discovered URLs obey robots.txt, and subresources and robots.txt itself accept any media type.
        is_seed_url = not context.obeys_robots and not context.accepts_any_media_type
        return await receive_response(
            key,
            raw_response,
            accepts_any_media_type=context.accepts_any_media_type,
            accepts_archives=is_seed_url and not self._options.untrusted,
        )

    async def _build_headers(self, key: str, context: RequestContext) -> list[tuple[bytes, bytes]]:
        """Return the request headers for `key`, with only the cookies and credentials that its server may receive."""
        headers = httpx.Headers(
            {
                "User-Agent": get_user_agent(),
                "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
                "Accept-Encoding": "gzip",
                **context.headers,
            },
            encoding="utf-8",
        )
        cookie_header = context.cookies.build_cookie_header(key) or headers.pop("cookie", "").encode()
        if self.credentials.should_send_headers(key, context.referrer):
            headers.update([(name.encode(), value.strip().encode()) for name, value in self._options.headers])
            cookie_header = merge_cookie_headers(headers.pop("cookie", "").encode(), cookie_header)
        if authorization := self.credentials.get_authorization(key):
            headers["Authorization"] = authorization
        if context.get_validators and (validators := await context.get_validators(key)):
            conditional_headers = {"If-None-Match": validators.etag, "If-Modified-Since": validators.last_modified}
            for name, value in conditional_headers.items():
                if value and value.isascii() and value.isprintable():
                    headers[name] = value
        if cookie_header:
            return [*headers.raw, (b"Cookie", cookie_header)]
        return headers.raw

    async def _check_robots_txt(self, key: str, rate_limiter: HostRateLimiter, referrer: str | None) -> None:
        """Raise ContentError unless robots.txt allows `key`. The file is fetched if it is not cached."""
        server_url = get_server_url(key)
        async with rate_limiter.robots_lock:
            robots = rate_limiter.robots_cache.get(server_url)
            if robots is None or robots.expiry_time < monotonic():
                robots = await self._fetch_robots_txt(server_url, referrer)
                rate_limiter.robots_cache[server_url] = robots
                if robots.rules:
                    crawl_delay_seconds = robots.rules.crawl_delay(USER_AGENT_TOKEN) or 0.0
                    rate_limiter.crawl_delay_seconds = min(crawl_delay_seconds, MAX_DELAY_SECONDS)
        if robots.failure_reason:
            reason = f"robots.txt could not be read, so nothing may be fetched: {robots.failure_reason}"
            raise ContentError("no-answer", reason)
        if robots.rules and not robots.rules.can_fetch(key, USER_AGENT_TOKEN):
            raise ContentError("robots", "forbidden by robots.txt")

    async def _fetch_robots_txt(self, server_url: str, referrer: str | None) -> RobotsCacheEntry:
        """Fetch the robots.txt of `server_url`.

        As in RFC 9309, a 4xx status allows every URL, and a 5xx status or no response allows none. 429 counts as 5xx.
        """
        context = RequestContext(referrer=referrer, accepts_any_media_type=True)
        try:
            with closing(await self.fetch_url(f"{server_url}/robots.txt", context)) as response:
                is_server_error = response.status >= HTTPStatus.INTERNAL_SERVER_ERROR
                if is_server_error or response.status == HTTPStatus.TOO_MANY_REQUESTS:
                    raise ContentError("http-status", response.status_line)
                _, chunks = response.open_body()
                text = decode_text(open_chunk_reader(chunks).read(_MAX_ROBOTS_BYTES))
        except ContentError as error:
            return RobotsCacheEntry(monotonic() + _ROBOTS_FAILURE_TTL_SECONDS, failure_reason=str(error))
        return RobotsCacheEntry(monotonic() + _ROBOTS_TTL_SECONDS, rules=parse_robots_txt(text) if text else None)


@cache
def get_user_agent() -> str:
    """Return the default value of the User-Agent header."""
    return f"{USER_AGENT_TOKEN}/{VERSION} (near-duplicate search index)"


def _select_request_url(key: str, preferred_url: str) -> str:
    """Return `preferred_url` if it normalizes to `key` without its fragment, and otherwise that form of `key`.

    The SSRF guard and the credentials go by `key`, so a request URL read from the index must not point elsewhere.
    """
    key_without_fragment = key.partition("#")[0]
    with suppress(PageError):
        if preferred_url and normalize_url(preferred_url) == key_without_fragment:
            return preferred_url
    return key_without_fragment
