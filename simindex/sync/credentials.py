"""The logins and headers of one `sync` run. They are never stored in the index, and each applies to one host."""

import logging
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from simindex.models.options import ReadOptions
from simindex.models.sources import DiscoveredUrl, SeedUrl
from simindex.text.encoding import decode_text
from simindex.urls import is_http_url

logger = logging.getLogger(__name__)

_NETRC_MACRO_PATTERN = re.compile(r"^[ \t]*macdef\s.*?(?:\n\s*\n|\Z)", re.MULTILINE | re.DOTALL)
_NETRC_TOKEN_PATTERN = re.compile(
    r"#.*"  # A comment.
    r"|(?P<keyword>machine|login|password|account|default)"
    r'(?:(?<=default)\b|\s+(?:"(?P<quoted_value>(?:\\.|[^"\\])*)"|(?P<bare_value>\S+)))'  # `default` has no value.
    r"|\S+",  # An unknown token.
    re.IGNORECASE,
)
_ESCAPED_CHARACTER_PATTERN = re.compile(r"\\(.)")


class SyncCredentials:
    """The extra request headers that the caller gave for each host, and the logins in the user's netrc file."""

    def __init__(self, headers_by_host: Mapping[str, Mapping[str, str]]) -> None:
        self._headers_by_host = {host.lower(): tuple(headers.items()) for host, headers in headers_by_host.items()}
        self._authorization_by_host = _load_netrc_authorizations()

    def find_header_host(self, source: str) -> str | None:
        """Return the "host:port" or "host" under which headers are configured for `source`, or None."""
        if not self._headers_by_host or not is_http_url(source):
            return None
        url_parts = urlsplit(source)
        return next((host for host in (url_parts.netloc, url_parts.hostname) if host in self._headers_by_host), None)

    def apply_host_headers(self, host: str | None, options: ReadOptions) -> ReadOptions:
        """Return `options` with the headers of `host`, which is a result of `find_header_host`.

        A reader sends its headers to every host that it is given, so use the result only for URLs of `host`.
        """
        return replace(options, headers=self._headers_by_host[host]) if host else options

    def attach_credentials[LinkT: SeedUrl | DiscoveredUrl](self, link: LinkT, options: ReadOptions) -> LinkT:
        """Return `link` with its host's netrc login as `auth_header`.

        If the host has headers but no login, `auth_header` is "", which marks the link as one that gets the headers.
        """
        has_credentials = bool(self._authorization_by_host or self._headers_by_host)
        if link.auth_header or options.untrusted or not has_credentials:
            return link
        authorization = self._authorization_by_host.get(urlsplit(link.url).hostname or "", "")
        if authorization or self.find_header_host(link.url):
            return replace(link, auth_header=authorization)
        return link


def _load_netrc_authorizations() -> dict[str, str]:
    """Return the HTTP Basic `Authorization` header value for each host in the user's netrc file."""
    netrc_path = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
    try:
        netrc_text = decode_text(netrc_path.read_bytes())
    except FileNotFoundError:
        return {}
    except OSError as error:
        logger.warning("%s: %s; its logins are not used", netrc_path, error.strerror)
        return {}
    authorization_by_host = {}
    for host, entry in _parse_netrc(netrc_text).items():
        user_and_password = f"{entry.get('login', '')}:{entry.get('password', '')}"
        authorization_by_host[host] = "Basic " + b64encode(user_and_password.encode()).decode()
    return authorization_by_host


def _parse_netrc(netrc_text: str) -> dict[str, dict[str, str]]:
    """Return the first entry for each host, as a mapping from keyword to value.

    This is as lenient as curl. The standard library's parser fails on some comments and on unknown tokens.
    """
    entries_by_host: dict[str, dict[str, str]] = {}
    entry: dict[str, str] = {}
    for keyword, quoted_value, bare_value in _NETRC_TOKEN_PATTERN.findall(_NETRC_MACRO_PATTERN.sub("", netrc_text)):
        value = _ESCAPED_CHARACTER_PATTERN.sub(r"\1", quoted_value) or bare_value
        if keyword.lower() in ("machine", "default"):
            entry = {}
            # The `default` entry has no host and is ignored, because it would send a password to every site.
            if value:
                entries_by_host.setdefault(value.lower(), entry)
        elif keyword:
            entry[keyword.lower()] = value
    return entries_by_host
