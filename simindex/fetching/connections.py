"""Sends one HTTP request to IP addresses that the SSRF guard has checked, and translates network errors."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx

from simindex.errors import ContentError

_FAILOVER_CONNECT_TIMEOUT_SECONDS = 4.0
"""The connect timeout for each IP address of a host except the last."""

type HttpTransport = httpx.AsyncBaseTransport
"""The object that performs network I/O. Tests inject a mock."""


class TransientNetworkError(ContentError):
    """A network failure that a retry may resolve."""


class _Route(NamedTuple):
    """Identifies the requests that can share a connection."""

    scheme: str
    netloc: bytes
    peer: str
    """The proxy URL, or else the host's IP addresses, joined by commas."""


class HttpConnectionPool:
    """A connection pool that holds one httpx transport for each connection.

    httpx scans its entire pool for every request, which takes longer than the network does at about a hundred
    connections. It would also reuse one TLS session for two host names at the same IP address.
    """

    def __init__(self, max_idle_connections: int, transport: HttpTransport | None) -> None:
        """Create a pool. A `transport` handles every request, and disables pooling and proxies."""
        self._max_idle_connections = max_idle_connections
        self._injected_transport = transport
        # Least recently used first.
        self._idle_transports: list[tuple[_Route, HttpTransport]] = []
        self._proxies_by_scheme = {} if transport else getproxies()

    async def close(self) -> None:
        """Close the idle connections."""
        while self._idle_transports:
            _, transport = self._idle_transports.pop()
            await transport.aclose()

    def get_proxy_url(self, url: httpx.URL) -> str | None:
        """Return the proxy that the environment configures for `url`, or None for a direct connection."""
        proxy = self._proxies_by_scheme.get(url.scheme) or self._proxies_by_scheme.get("all")
        if not proxy or proxy_bypass(url.netloc.decode()) or proxy_bypass(url.host):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    @asynccontextmanager
    async def send_request(self, request: httpx.Request, addresses: Sequence[str]) -> AsyncIterator[httpx.Response]:
        """Send `request` to the proxy or to the first reachable of `addresses`, and yield the unread response."""
        proxy_url = self.get_proxy_url(request.url)
        route = _Route(request.url.scheme, request.url.netloc, peer=proxy_url or ",".join(addresses))
        transport = self._injected_transport or self._acquire_transport(route, proxy_url)
        try:
            if proxy_url:
                response = await transport.handle_async_request(request)
            else:
                response = await _send_pinned_request(transport, request, addresses)
            try:
                yield response
            finally:
                await response.aclose()
        finally:
            if transport is not self._injected_transport:
                await self._release_transport(route, transport)

    def _acquire_transport(self, route: _Route, proxy_url: str | None) -> HttpTransport:
        """Return the most recently used idle transport for `route`, or a new one."""
        for index in reversed(range(len(self._idle_transports))):
            idle_route, transport = self._idle_transports[index]
            if idle_route == route:
                del self._idle_transports[index]
                return transport
        ssl_context = self._https_ssl_context if route.scheme == "https" else self._empty_ssl_context
        try:
            return httpx.AsyncHTTPTransport(verify=ssl_context, proxy=proxy_url)
        except ImportError:
            raise ContentError("proxy", "a SOCKS proxy needs the socksio package") from None
        except ValueError, httpx.InvalidURL:
            raise ContentError("proxy", "the proxy environment variable is not a valid URL") from None

    async def _release_transport(self, route: _Route, transport: HttpTransport) -> None:
        """Return `transport` to the pool, and close the least recently used one if the pool is over its limit."""
        self._idle_transports.append((route, transport))
        if len(self._idle_transports) > self._max_idle_connections:
            _, evicted_transport = self._idle_transports.pop(0)
            await asyncio.shield(evicted_transport.aclose())

    @cached_property
    def _https_ssl_context(self) -> ssl.SSLContext:
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            reason = f"the certificates of SSL_CERT_FILE cannot be read: {error.strerror}"
            raise ContentError("bad-certificate", reason) from None

    @cached_property
    def _empty_ssl_context(self) -> ssl.SSLContext:
        """A context without CA certificates, so that plain HTTP does not wait for them to load."""
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def translate_network_error(error: BaseException) -> ContentError:
    """Convert an httpx or TLS `error` to a ContentError, which is a TransientNetworkError if a retry may help.

    httpx's protocol error messages are not reused, because they may quote a header that holds credentials.
    """
    if isinstance(error, httpx.LocalProtocolError):
        return ContentError("bad-header", "a request header has a name or value that HTTP does not allow")
    if isinstance(error, httpx.ProxyError):
        return ContentError("proxy", f"the proxy refused the request: {str(error)[:60]!a}")

    is_connect_error = isinstance(error, httpx.ConnectError)
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ContentError("bad-certificate", f"the certificate is not trusted: {cause.verify_message}")
        if isinstance(cause, ssl.SSLError):
            if is_connect_error and cause.reason:
                return TransientNetworkError("no-answer", f"TLS failed: {cause.reason.replace('_', ' ').lower()}")
        elif isinstance(cause, OSError) and cause.errno and cause.errno > 0:
            return TransientNetworkError("no-answer", os.strerror(cause.errno).lower())
        cause = cause.__cause__ or cause.__context__
    if is_connect_error:
        return TransientNetworkError("no-answer", "could not connect")
    return TransientNetworkError("no-answer", "the response is truncated or is not valid HTTP")


async def _send_pinned_request(
    transport: HttpTransport, request: httpx.Request, addresses: Sequence[str]
) -> httpx.Response:
    """Try each of `addresses` in order. The Host header, SNI and certificate verification still use the host name."""
    original_url = request.url
    request.extensions["sni_hostname"] = original_url.raw_host.decode()
    for address in addresses[:-1]:
        request.url = original_url.copy_with(host=address)
        request.extensions["timeout"] = {"connect": _FAILOVER_CONNECT_TIMEOUT_SECONDS}
        try:
            return await transport.handle_async_request(request)
        except httpx.ConnectError, httpx.ConnectTimeout:
            del request.extensions["timeout"]
    last_address = addresses[-1]
    if original_url.host != last_address:
        request.url = original_url.copy_with(host=last_address)
    return await transport.handle_async_request(request)
