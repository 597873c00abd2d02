"""Site names: their normal form, their hierarchy, and the resolution of user input to a stored site.

A site name is a host, an account (a host and a path), the absolute path of a directory, or a label that the user
assigned. A WeChat account is written as the path of its `__biz` id.
"""

import os
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from urllib.parse import quote

from simindex.errors import PageError
from simindex.models.options import ReadOptions
from simindex.storage import Transaction, sites
from simindex.urls import get_normalized_url_site, get_site_path, is_within_domain, normalize_url

_URL_OR_HOST_PATTERN = re.compile(
    r"(?:https?://[^\s/]+|[^\s/.:]+(?:\.[^\s/.:]+)+\.?(?::\d+)?)(?:/\S*)?",
    re.IGNORECASE,
)
_INDEX_PAGE_PATTERN = re.compile(r"/(?:(?:index|default)\.\w+|/*)$")
_NAME_CACHE_SIZE = 2**16


def parse_site_url(name: str) -> str | None:
    """Return `name` as a normalized URL if it is a URL or a host with an optional path, and otherwise None."""
    name = name.strip()
    if not _URL_OR_HOST_PATTERN.fullmatch(name):
        return None
    try:
        return normalize_url(name if "://" in name else f"http://{name}")
    except PageError:
        return None


@lru_cache(_NAME_CACHE_SIZE)
def split_site_name(name: str) -> tuple[str, str]:
    """Return the host of `name` without "www.", and its percent-decoded path without a trailing slash.

    For a directory or a label, return its case-folded name and an empty path.
    """
    if url := parse_site_url(name):
        return get_normalized_url_site(url), _INDEX_PAGE_PATTERN.sub("", get_site_path(url))
    name = name.strip()
    return name if PurePath(name).is_absolute() else name.casefold(), ""


def join_site_name(host: str, path: str) -> str:
    """Return the name that `split_site_name` splits into `host` and `path`."""
    return host + re.sub(r"[\s%?#]", lambda match: quote(match[0]), path)


def normalize_site_name(name: str) -> str:
    """Reduce a URL or host `name` to its lower-case host without "www." and its path. Any other is only stripped."""
    return casefold_site_name(name) if parse_site_url(name) else name.strip()


def normalize_site_option(options: ReadOptions) -> ReadOptions:
    """Return `options` with its `site` normalized."""
    return replace(options, site=normalize_site_name(options.site)) if options.site else options


def casefold_site_name(name: str) -> str:
    """Return the form of `name` by which sites are compared: normalized, and case-folded except for paths."""
    return join_site_name(*split_site_name(name))


def is_within_host(site: str, parent_site: str) -> bool:
    """Return whether `site` is `parent_site`, or a subdomain or subdirectory of it. Accounts count as their hosts."""
    host, _ = split_site_name(site)
    parent_host, _ = split_site_name(parent_site)
    return host.startswith(f"{parent_host}/") or is_within_domain(host, parent_host)


def resolve_site_name(transaction: Transaction, name: str) -> str:
    """Return the stored site that `name` refers to, or the case-folded `name` if there is none.

    `name` is tried verbatim, case-folded and as a directory path, and then against every case-folded stored site.
    """
    casefolded_name = casefold_site_name(name)
    directory_path = os.path.realpath(name.replace("\0", ""))
    for candidate_name in (name, casefolded_name, directory_path):
        if sites.sample_site_texts(transaction, candidate_name, 1):
            return candidate_name
    for stored_name in sites.count_pages_by_site(transaction):
        if casefold_site_name(stored_name) == casefolded_name:
            return stored_name
    return casefolded_name
