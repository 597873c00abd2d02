"""Decides which servers receive the user's credentials and custom headers."""

from contextlib import suppress
from urllib.parse import urlsplit

from simindex.errors import PageError
from simindex.models.options import ReadOptions
from simindex.models.sources import has_credential_headers
from simindex.urls import get_server_url, is_http_url, normalize_url


class RequestCredentials:
    """Scopes Authorization headers and `ReadOptions.headers` to the servers that the user specified.

    Credentials follow an upgrade from HTTP to HTTPS, and never a downgrade. Every `key` is a normalized URL.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        # The Authorization header for the server of each seed URL, or "" if the URL had no credentials.
        self._authorization_by_server: dict[str, str] = {}
        self._header_hosts = set()
        for host in options.header_hosts:
            url = host if is_http_url(host) else f"https://{host}"
            with suppress(PageError):
                self._header_hosts.add(urlsplit(normalize_url(url)).netloc)

    def register_seed_url(self, key: str, authorization: str) -> None:
        """Record that the user supplied `key`. An empty `authorization` does not replace an earlier one."""
        if authorization or self.get_authorization(key) is None:
            self._authorization_by_server[get_server_url(key)] = authorization

    def get_authorization(self, key: str) -> str | None:
        """Return the Authorization header for `key`.

        The result is "" if the user specified its server without credentials, and None if they did not specify it.
        """
        server_url = get_server_url(key)
        if server_url in self._authorization_by_server:
            return self._authorization_by_server[server_url]
        return self._authorization_by_server.get(server_url.replace("https:", "http:", 1))

    def should_send_headers(self, key: str, referrer: str | None) -> bool:
        """Return whether the custom headers are sent with a request for `key` that `referrer` led to.

        They go to the hosts in `ReadOptions.header_hosts` or, if that is empty, to the servers of the seed URLs.
        """
        if self._options.untrusted or not self._options.headers:
            return False
        is_seed_server = self.get_authorization(key) is not None
        if not self._options.header_hosts:
            return is_seed_server

        url_parts = urlsplit(key)
        host_without_port = url_parts.netloc.removesuffix(f":{url_parts.port}")
        if url_parts.netloc not in self._header_hosts and host_without_port not in self._header_hosts:
            return False
        has_https_referrer = (referrer or "").startswith("https:")
        has_https_seed = f"https://{url_parts.netloc}" in self._authorization_by_server
        is_downgrade = url_parts.scheme != "https" and (has_https_referrer or has_https_seed)
        return is_seed_server or not is_downgrade

    def is_authenticated(self, key: str, referrer: str | None) -> bool:
        """Return whether a request for `key` carries credentials, or a custom header that may hold some."""
        if self.get_authorization(key):
            return True
        return self.should_send_headers(key, referrer) and has_credential_headers(self._options)
