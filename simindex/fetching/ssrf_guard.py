"""Protection against server-side request forgery (SSRF): decides which IP addresses a request may connect to."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from cachetools import LRUCache

from simindex.errors import ContentError
from simindex.models.options import ReadOptions
from simindex.urls import is_http_url

_DNS_THREAD_COUNT = 32
_DNS_CACHE_SIZE = 100_000
_NAT64_NETWORK = ip_network("64:ff9b::/96")
_NON_PUBLIC_NETWORKS = (
    ip_network("::/96"),  # IPv4-compatible addresses
    ip_network("::ffff:0:0:0/96"),  # IPv4-translated addresses
    ip_network("64:ff9b:1::/48"),  # Local-use NAT64
    ip_network("192.0.0.0/24"),  # IETF protocol assignments
)
"""Networks that embed another address, or for parts of which `is_global` is true in some Python versions."""
_INTERNAL_DOMAIN_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home", ".corp", ".intranet", ".arpa")

type DnsResolver = Callable[[str], Sequence[str]]
"""A function that returns the IP addresses of a host name, or raises OSError."""


class SsrfGuard:
    """Resolves host names, and rejects private addresses unless the user allowed them or the referrer is trusted.

    Each host is resolved once, and connections are pinned to the returned addresses, which prevents DNS rebinding.
    """

    def __init__(self, options: ReadOptions, resolver: DnsResolver | None) -> None:
        self._is_input_untrusted = options.untrusted
        self._resolver = resolver or resolve_host
        self._dns_executor = ThreadPoolExecutor(_DNS_THREAD_COUNT, "simindex-dns")
        self._dns_cache: LRUCache[str, Sequence[str]] = LRUCache(_DNS_CACHE_SIZE)
        # The hosts without a public address to which this guard has allowed a request.
        self._visited_private_hosts: set[str] = set()
        self._allowed_hosts = {host.lower() for host in options.allowed_hosts}
        self._allowed_networks = []
        for host in options.allowed_hosts:
            with suppress(ValueError):
                self._allowed_networks.append(ip_network(host.strip("[]"), strict=False))

    def close(self) -> None:
        """Cancel the DNS lookups that have not started."""
        self._dns_executor.shutdown(wait=False, cancel_futures=True)

    async def resolve_allowed_addresses(self, url: str, referrer: str | None, *, is_proxied: bool) -> Sequence[str]:
        """Return the IP addresses that a request for `url` may connect to.

        Args:
            url: A normalized URL.
            referrer: The page or file that led to `url`, or None if the user supplied it.
            is_proxied: Whether the request goes through a proxy. If so, an empty result means that the host name
                does not resolve locally and is left to the proxy.

        Raises:
            ContentError: The host has a private address that this request may not reach.
            OSError: The host name could not be resolved.
        """
        url_parts = urlsplit(url)
        host = url_parts.hostname or ""
        is_host_allowed = host in self._allowed_hosts or url_parts.netloc in self._allowed_hosts
        try:
            addresses = await self._resolve_cached_host(host)
        except OSError:
            # Behind a proxy, often only the proxy can resolve public names.
            has_public_name = "." in host and not host.endswith(_INTERNAL_DOMAIN_SUFFIXES)
            is_presumed_public = has_public_name and not self._is_input_untrusted
            if is_proxied and (
                is_host_allowed or is_presumed_public or await self._is_trusted_referrer(referrer, host)
            ):
                return []
            raise

        allowed_addresses = [
            address for address in addresses if is_public_address(address) or self._is_in_allowed_network(address)
        ]
        has_blocked_address = len(allowed_addresses) < len(addresses)
        if has_blocked_address and (is_host_allowed or await self._is_trusted_referrer(referrer, host)):
            allowed_addresses = list(addresses)
            has_blocked_address = False
        # A proxy resolves the name again and may pick any of its addresses, so all of them must be allowed.
        if not allowed_addresses or (is_proxied and has_blocked_address):
            restriction = "is not allowed" if self._is_input_untrusted else "is never reached from a public host"
            raise ContentError("private-address", f"refused: {host} is a private address, which {restriction}")
        if not any(map(is_public_address, addresses)):
            self._visited_private_hosts.add(host)
        return allowed_addresses

    def _is_in_allowed_network(self, address: str) -> bool:
        return any(_unwrap_address(address) in network for network in self._allowed_networks)

    async def _resolve_cached_host(self, host: str) -> Sequence[str]:
        """Return the IP addresses of `host`, a name or an IP literal. Raises OSError if it does not resolve."""
        if host not in self._dns_cache:
            addresses: Sequence[str]
            if literal_address := _parse_ip_literal(host):
                addresses = [literal_address]
            else:
                loop = asyncio.get_running_loop()
                try:
                    addresses = await loop.run_in_executor(self._dns_executor, self._resolver, host)
                except UnicodeError as error:
                    raise OSError(str(error)) from None
            # Of concurrent lookups for one host the first answer wins, so that every request sees the same one.
            self._dns_cache.setdefault(host, addresses)
        return self._dns_cache[host]

    async def _is_trusted_referrer(self, referrer: str | None, target_host: str) -> bool:
        """Return whether `referrer` may lead to the private `target_host`.

        The user (None), standard input ("-"), local files and private hosts may, unless the input is untrusted.
        """
        if self._is_input_untrusted:
            return False
        if referrer is None or referrer == "-" or referrer.startswith("file://"):
            return True
        try:
            referrer_host = urlsplit(referrer).hostname if is_http_url(referrer) else None
            if not referrer_host or any(map(is_public_address, await self._resolve_cached_host(referrer_host))):
                return False
        except OSError, ValueError:
            return False
        # Resolving to a private address now is not enough: the name may have been public when it served the link,
        # in an earlier run.
        return (
            referrer_host in (target_host, "localhost")
            or _parse_ip_literal(referrer_host) is not None
            or referrer_host in self._visited_private_hosts
        )


def resolve_host(host: str) -> list[str]:
    """Resolve `host` with the system resolver. IPv4 addresses come first, since a broken IPv6 route only times out."""
    address_infos = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    unique_addresses = dict.fromkeys(str(socket_address[0]) for *_, socket_address in address_infos)
    return sorted(unique_addresses, key=lambda address: ":" in address)


@lru_cache(maxsize=4096)
def is_public_address(address: str) -> bool:
    """Return whether the IP address `address` is a unicast address on the public internet."""
    ip = _unwrap_address(address)
    is_site_local = isinstance(ip, IPv6Address) and ip.is_site_local
    if not ip.is_global or ip.is_multicast or is_site_local:
        return False
    return not any(ip in network for network in _NON_PUBLIC_NETWORKS)


def is_loopback_address(address: str) -> bool:
    return ip_address(address).is_loopback


def _unwrap_address(address: str) -> IPv4Address | IPv6Address:
    """Parse `address`. For a NAT64, IPv4-mapped or 6to4 address, return the embedded IPv4 address."""
    ip = ip_address(address)
    if isinstance(ip, IPv4Address):
        return ip
    if ip in _NAT64_NETWORK:
        return IPv4Address(ip.packed[-4:])
    return ip.ipv4_mapped or ip.sixtofour or ip


def _parse_ip_literal(host: str) -> str | None:
    """Return `host` as a canonical IP address, or None if it is a name."""
    try:
        return str(ip_address(host))
    except ValueError:
        return None
