"""The cookies of one fetch, carried across its redirects.

Cookies are kept as bytes, because a site may use any encoding. `http.cookiejar` gets them losslessly, as Latin-1.
"""

from collections.abc import Iterable, Iterator, Mapping
from email.message import Message
from http.cookiejar import CookieJar, DefaultCookiePolicy
from io import BytesIO
from typing import Any
from urllib.request import Request
from urllib.response import addinfourl

import httpx

_COOKIE_POLICY = DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
"""A cookie without a Domain attribute goes only to the exact host that set it, as in browsers."""


class LazyCookieJar:
    """Stores raw Set-Cookie headers and parses them on demand, since most fetches never send a cookie back."""

    def __init__(self) -> None:
        # Pairs of a response's URL and one of its Set-Cookie values.
        self._set_cookie_headers: list[tuple[str, bytes]] = []

    def store_response_cookies(self, url: str, headers: httpx.Headers) -> None:
        """Store the cookies that the response from `url` sets in `headers`."""
        self._set_cookie_headers += [(url, value) for name, value in headers.raw if name.lower() == b"set-cookie"]

    def build_cookie_header(self, url: str) -> bytes:
        """Return the value of the Cookie header for `url`, which is empty if no cookie applies."""
        if not self._set_cookie_headers:
            return b""
        request = Request(url)
        self._build_jar().add_cookie_header(request)
        return request.get_header("Cookie", "").encode("latin-1")

    def export_browser_cookies(self) -> Iterator[dict[str, Any]]:
        """Yield the cookies in Playwright's format."""
        for cookie in self._build_jar():
            domain = cookie.domain
            # CookieJar appends ".local" to a host name that has no dot.
            if domain.endswith(".local") and not any(domain in url for url, _ in self._set_cookie_headers):
                domain = domain.removesuffix(".local")
            yield {
                "name": cookie.name.encode("latin-1").decode(errors="replace"),
                "value": (cookie.value or "").encode("latin-1").decode(errors="replace"),
                "domain": domain,
                "path": cookie.path,
                "secure": cookie.secure,
            }

    def import_browser_cookies(self, cookies: Iterable[Mapping[str, Any]]) -> None:
        """Replace the stored cookies with `cookies`, which are in Playwright's format."""
        self._set_cookie_headers.clear()
        for cookie in cookies:
            domain = cookie["domain"]
            header = f"{cookie['name']}={cookie['value']}; Path={cookie['path']}"
            if domain.startswith("."):
                header += f"; Domain={domain}"
            if cookie["secure"]:
                header += "; Secure"
            self._set_cookie_headers.append((f"https://{domain.lstrip('.')}/", header.encode(errors="replace")))

    def _build_jar(self) -> CookieJar:
        jar = CookieJar(_COOKIE_POLICY)
        for url, value in self._set_cookie_headers:
            headers = Message()
            headers["Set-Cookie"] = value.decode("latin-1")
            response: Any = addinfourl(BytesIO(), headers, url)
            with response:
                jar.extract_cookies(response, Request(url))
        return jar


def merge_cookie_headers(user_cookies: bytes, site_cookies: bytes) -> bytes:
    """Merge two Cookie header values. A cookie in `site_cookies` replaces that of the same name in `user_cookies`."""
    site_cookie_names = {_get_cookie_name(pair) for pair in site_cookies.split(b";")}
    user_pairs = [pair.strip() for pair in user_cookies.split(b";") if _get_cookie_name(pair) not in site_cookie_names]
    return b"; ".join(filter(None, [*user_pairs, site_cookies]))


def _get_cookie_name(cookie_pair: bytes) -> bytes:
    return cookie_pair.partition(b"=")[0].strip()
