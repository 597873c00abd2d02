"""URL normalization, page keys and sites, and the filtering of keys by pattern.

A page's key is its normalized URL or its file URI. Normalization maps equivalent URLs to one key, and is conservative
so that it never merges the URLs of different pages.
"""

import os
import re
from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

from simindex.errors import PageError
from simindex.models.options import ReadOptions
from simindex.models.sources import ReadFailure, SeedUrl, build_read_failure

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

WECHAT_HOST = "mp.weixin.qq.com"
"""The host of all WeChat accounts, which a query parameter distinguishes."""

# Only parameters that no site uses to select content. Some sites do use "ref", "from", "source" and "id" for that.
_TRACKING_PARAMETER_PATTERN = re.compile(
    r"(?:utm_\w+|gclid|gclsrc|gbraid|wbraid|dclid|fbclid|msclkid|yclid|twclid|ttclid|igshid|srsltid"
    r"|mc_cid|mc_eid|mkt_tok|_hsenc|_hsmi|_ga|_gl|gad_source|bd_vid|spm(?==\w+\.)[^&]*)(?:=|$)",
    re.IGNORECASE,
)
# Tracking parameters that existing indexes may have in their keys. Normalization therefore preserves them, and a fetch
# removes them as if it had been redirected.
_SHARE_PARAMETER_PATTERN = re.compile(
    r"(?:isappinstalled|dt_(?:dapp|platform)|at_(?:medium|campaign\w*|custom\d|format|link_\w+|ptr_name|bbc_team)"
    r"|(?:mtm|pk)_(?:campaign|source|medium|content|kwd|keyword|cid)|hsa_\w+|gad_campaignid|li_fat_id|rdt_cid|igsh"
    r"|mibextid|vero_(?:id|conv)|oly_(?:anon|enc)_id|__twitter_impression|wt_z?mc|ns_(?:campaign|mchannel|source)"
    r"|vd_source|spm_id_from|share_(?:source|medium|plat|session_id|tag)|sharer_(?:shareid|sharetime|shareinfo\w*)"
    r"|tt_from|wxshare_count|hm(?:sr|pl|cu|kw|ci))(?:=|$)|from=(?:timeline|singlemessage|groupmessage)$|rdt=\d+$",
    re.IGNORECASE,
)

_NORMALIZED_CHARACTERS = r"(?:[\w.~,+=:@&-]++|%[89A-F][0-9A-F])"
# A fast path: a URL that matches is already normalized, unless its query has tracking parameters.
_NORMALIZED_URL_PATTERN = re.compile(
    r"https?://[a-z0-9-]++(?:\.[a-z0-9-]++)*+"
    rf"(?:/(?!\.){_NORMALIZED_CHARACTERS}*+)++"
    rf"(?:\?(?P<query>{_NORMALIZED_CHARACTERS}++))?",
    re.ASCII,
)
_HTTP_SCHEME_PATTERN = re.compile(r"\s*https?://", re.IGNORECASE)
_HOSTNAME_PATTERN = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_CREDENTIALS_PATTERN = re.compile(r"(?<=://)(?:[^/?#]*|[^/?#:@\[]*:(?!\d*(?:[/?#]|$))[^@]*)@")
_PERCENT_ESCAPE_PATTERN = re.compile(r"%([0-9a-fA-F]{2})")
_UNRESERVED_CHARACTER_PATTERN = re.compile(r"[\w.~-]", re.ASCII)
_UNRESERVED_PATH_PATTERN = re.compile(r"/[\w./~-]*", re.ASCII)
_WAYBACK_PATH_PATTERN = re.compile(
    r"/web/\d{1,14}[a-z_*]*/(?:https?(?::|%3A)/+)?(?:[^/@]*@)?(?P<host>[^/:?#]+)", re.IGNORECASE
)
_WAYBACK_HOSTS = ("web.archive.org", "wayback.archive.org", "archive.org")
_WECHAT_URL_PATTERN = re.compile(
    rf"https?://{re.escape(WECHAT_HOST)}/[^?#]*\?(?:[^#]*[&;])?__biz=(?P<id>[A-Za-z0-9]+)(?:=|%3D|&|#|$)", re.IGNORECASE
)
_WECHAT_SCRIPT_PATTERN = re.compile(
    r"""biz(?<![\w-]biz)\s*[:=]\s*(?:["']{2}\s*\|\|\s*)*["'](?P<id>[A-Za-z0-9]{8,})=*["']"""
)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_SAFE_CHARACTERS = "%/?:@!$&'()*+,;=[]"
"""The punctuation that is not percent-encoded, in addition to the unreserved characters."""
_REQUEST_QUERY_SAFE_CHARACTERS = _SAFE_CHARACTERS + "|^{}`\\"
"""The punctuation that browsers do not percent-encode in a query."""


class KeyFilter:
    """Filters page keys by the `include` and `exclude` patterns of `options`.

    "*" matches any run of characters, and a pattern without "*" matches as a substring.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._include_regex = _compile_key_patterns(options.include)
        self._exclude_regex = _compile_key_patterns(options.exclude)
        self.has_patterns = bool(options.include or options.exclude)

    def is_excluded(self, key: str) -> bool:
        """Return whether `key` matches an exclude pattern."""
        return self._exclude_regex is not None and _matches_key(self._exclude_regex, key)

    def is_included(self, key: str) -> bool:
        """Return whether `key` matches an include pattern, or there are no include patterns."""
        return self._include_regex is None or _matches_key(self._include_regex, key)

    def is_allowed(self, key: str) -> bool:
        """Return whether `key` is included and not excluded."""
        return self.is_included(key) and not self.is_excluded(key)


def is_http_url(source: object) -> bool:
    """Return whether `source` is a string with the scheme http or https."""
    return isinstance(source, str) and _HTTP_SCHEME_PATTERN.match(source) is not None


def parse_seed_url(url: str, origin: str = "") -> SeedUrl | ReadFailure:
    """Normalize a `url` from the user and move its credentials to a header. Return a failure if it is invalid."""
    try:
        return SeedUrl(
            normalize_url(url),
            origin,
            auth_header=build_basic_auth_header(url),
            request_url=get_request_url_override(url),
        )
    except PageError as error:
        return build_read_failure(error.resource, error, origin)


def normalize_url(url: str) -> str:
    """Return the key for `url`: its normal form, without credentials or tracking parameters.

    Raises:
        PageError: `url` is not a valid http or https URL.
    """
    if _is_normalized(url):
        return url
    try:
        components = urlsplit(url.strip())
        if components.scheme not in _DEFAULT_PORTS:
            raise PageError(redact_url(url), "not an http or https URL", "bad-url")
        host = _normalize_host(components.hostname or "")
        port = "" if components.port in (None, _DEFAULT_PORTS[components.scheme]) else f":{components.port}"
    except ValueError:
        # The original exception is suppressed, because its message may contain a password.
        raise PageError(redact_url(url), "not a valid URL: malformed host or port", "bad-url") from None

    path = _remove_dot_segments(_normalize_percent_encoding(components.path)) or "/"
    query = _remove_tracking_parameters(_normalize_percent_encoding(components.query))
    # A fragment is preserved only if it is a route of a single-page application, such as "#/a" or "#!a".
    is_route = components.fragment.startswith(("/", "!")) and components.fragment.strip("/!")
    fragment = f"#{_normalize_percent_encoding(components.fragment)}" if is_route else ""
    return _append_query(f"{components.scheme}://{host}{port}{path}", query) + fragment


def build_request_url(url: str, *, keep_tracking_parameters: bool = False) -> str:
    """Return the valid `url` as a browser would request it.

    Unlike the key, it preserves existing percent-escapes, because a server may treat them as significant.
    """
    key = normalize_url(url)
    if key == url and "#" not in key:
        return key
    components = urlsplit(url.strip())
    path = quote(_encode_utf8(components.path), safe=_SAFE_CHARACTERS)
    # Browsers also resolve the segments "." and ".." if they are percent-encoded.
    path = re.sub(r"(?i)(?<=/)(?:\.|%2e){1,2}(?=/|$)", lambda match: unquote(match[0]), path)
    path = _remove_dot_segments(path) or "/"
    query = quote(_encode_utf8(components.query), safe=_REQUEST_QUERY_SAFE_CHARACTERS)
    if not keep_tracking_parameters:
        query = _remove_tracking_parameters(query)
    return _append_query(get_server_url(key) + path, query)


def get_request_url_override(url: str) -> str:
    """Return the URL to request for the valid `url`, or "" if that is its key without the fragment."""
    request_url = build_request_url(url)
    key_without_fragment = normalize_url(url).partition("#")[0]
    return "" if request_url == key_without_fragment else request_url


def strip_share_parameters(url: str) -> str:
    """Remove from `url` the parameters that apps and newsletters add when a link is shared."""
    url_without_fragment, fragment_separator, fragment = url.partition("#")
    base_url, _, query = url_without_fragment.partition("?")
    parameters = query.split("&")
    retained_parameters = [parameter for parameter in parameters if not _SHARE_PARAMETER_PATTERN.match(parameter)]
    removed_parameters = set(parameters).difference(retained_parameters)
    if not removed_parameters:
        return url
    # Reddit adds `rdt` and `share_id` together. Without `rdt`, a `share_id` may select the page.
    if any(parameter.startswith("rdt=") for parameter in removed_parameters):
        retained_parameters = [parameter for parameter in retained_parameters if not parameter.startswith("share_id=")]
    query_suffix = "?" + "&".join(retained_parameters) if retained_parameters else ""
    return base_url + query_suffix + fragment_separator + fragment


def get_url_site(url: str) -> str | None:
    """Return the site of `url` as `get_normalized_url_site` does, or None if it is not a valid http or https URL."""
    if not is_http_url(url):
        return None
    try:
        return get_normalized_url_site(normalize_url(url))
    except PageError:
        return None


def get_normalized_url_site(key: str) -> str:
    """Return the host of the normalized URL `key` without "www.". For the Wayback Machine, use the archived host."""
    _, _, authority, relative_path = key.split("/", 3)
    has_port = ":" in authority and not authority.endswith("]")  # An IPv6 address also contains colons.
    host = authority.rpartition(":")[0] if has_port else authority
    if host in _WAYBACK_HOSTS and (wayback_match := _WAYBACK_PATH_PATTERN.match("/" + relative_path)):
        host = wayback_match["host"].lower()
    return host.removeprefix("www.")


def get_wechat_account(url: str, html: str = "") -> str | None:
    """Return the site name of the WeChat account in `url`, or else in the scripts of the article `html`, if any."""
    id_match = _WECHAT_URL_PATTERN.match(url) or _WECHAT_SCRIPT_PATTERN.search(html)
    # The id is in Base64, and links differ in whether they pad it.
    return f"{WECHAT_HOST}/{id_match['id']}" if id_match else None


def get_site_path(key: str) -> str:
    """Return the percent-decoded path that locates the page `key` within its site, or "" if `key` is not a URL.

    For the Wayback Machine it is the archived path, and for WeChat the id of the account.
    """
    if account := get_wechat_account(key):
        return account.removeprefix(WECHAT_HOST)
    _, separator, host_and_path = key.partition("://")
    host, _, relative_path = host_and_path.partition("/")
    path = f"/{relative_path}" if separator else ""
    if host in _WAYBACK_HOSTS and (wayback_match := _WAYBACK_PATH_PATTERN.match(path)):
        path = "/" + path[wayback_match.end() :].partition("/")[2]
    return unquote(path.partition("?")[0])


def is_within_domain(host: str, parent_host: str) -> bool:
    """Return whether `host` is `parent_host`, or a subdomain of it with the same owner.

    The subdomains of a public suffix, such as gov.cn or github.io, have other owners, as do WeChat's accounts.
    """
    if host == parent_host:
        return True
    if not host.endswith(f".{parent_host}") or host == WECHAT_HOST:
        return False
    registrable_domain = _load_public_suffix_list().privatesuffix(host)
    return registrable_domain is not None and len(registrable_domain) <= len(parent_host)


def get_server_url(key: str) -> str:
    """Return the scheme, host and port of the normalized URL `key`."""
    path_start = key.index("/", len("https://"))
    return key[:path_start]


def build_basic_auth_header(url: str) -> str:
    """Return the Authorization header value for the credentials in the valid `url`, or "" if it has none."""
    if "@" not in url:
        return ""
    components = urlsplit(url.strip())
    if components.username is None:
        return ""
    credentials = f"{components.username}:{components.password or ''}".encode(errors="replace")
    return "Basic " + b64encode(unquote_to_bytes(credentials)).decode()


def redact_url(source: str) -> str:
    """Return `source` without credentials and escaped by `escape_key`, so that it is safe to print and store."""
    return escape_key(_CREDENTIALS_PATTERN.sub("", source.strip()))


def escape_key(key: str) -> str:
    """Replace the NULs and lone surrogates in `key` with backslash escapes. Dropping them could merge distinct keys."""
    return key.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def build_file_key(path: str) -> str:
    """Return the file:// URI of the absolute `path`."""
    if _UNRESERVED_PATH_PATTERN.fullmatch(path):
        return "file://" + path
    try:
        return Path(path).as_uri()
    except UnicodeEncodeError:
        return Path(escape_key(path)).as_uri()


def get_absolute_path(source: str | Path) -> str:
    """Return the absolute path for `source`, which is a path or a file:// URI."""
    if isinstance(source, str) and source[: len("file:/")].lower() == "file:/":
        encoded_path = re.sub(r"^file:(?://(?:localhost)?(?=/))?", "", source, flags=re.IGNORECASE)
        source = unquote(encoded_path, errors="surrogateescape")
        if os.name == "nt":
            source = re.sub(r"^/(?=\w:)", "", source)  # The slash before a drive letter.
    if "\0" not in str(source):
        source = os.path.expanduser(source)  # noqa: PTH111
    # Symbolic links are not resolved, so that a page keeps its key when a link in its path is retargeted.
    return os.path.abspath(source)  # noqa: PTH100


def build_source_key(source: str | Path) -> str:
    """Return the key under which the URL or file `source` is stored.

    Raises:
        PageError: `source` is an invalid http or https URL.
    """
    return normalize_url(str(source)) if is_http_url(source) else build_file_key(get_absolute_path(source))


@cache
def _load_public_suffix_list() -> PublicSuffixList:
    """Parse the copy of the Public Suffix List that the library bundles."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def _is_normalized(url: str) -> bool:
    """Return True if `url` is certainly in normal form. False means that it has to be parsed."""
    match = _NORMALIZED_URL_PATTERN.fullmatch(url)
    if not match:
        return False
    query = match["query"]
    return not query or not any(map(_TRACKING_PARAMETER_PATTERN.match, query.split("&")))


def _normalize_host(host: str) -> str:
    """Return `host` in lowercase ASCII, or as a compressed IPv6 address in brackets. Raise ValueError if invalid."""
    if ":" in host:
        from ipaddress import IPv6Address

        return f"[{IPv6Address(host).compressed}]"
    host = unquote(host).lower()
    if not host.isascii():
        # Python's built-in codec implements IDNA 2003, which merges faß.de with fass.de.
        import idna

        host = idna.encode(host, uts46=True).decode()
    host = host.removesuffix(".")
    if not _HOSTNAME_PATTERN.fullmatch(host):
        raise ValueError(host)
    return host


def _encode_utf8(component: str) -> bytes:
    """Encode `component`, restoring surrogate-escaped bytes. If that fails, encode all surrogates as they are."""
    try:
        return component.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return component.encode(errors="surrogatepass")


def _normalize_percent_encoding(component: str) -> str:
    """Percent-encode the unsafe characters and stray percent signs in `component`, and normalize every escape."""
    component = quote(_encode_utf8(component), safe=_SAFE_CHARACTERS)
    if "%" not in component:
        return component
    component = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", component)
    return _PERCENT_ESCAPE_PATTERN.sub(_normalize_percent_escape, component)


def _normalize_percent_escape(match: re.Match[str]) -> str:
    """Decode the matched escape if it is an unreserved character, and otherwise convert it to uppercase."""
    character = chr(int(match[1], 16))
    return character if _UNRESERVED_CHARACTER_PATTERN.match(character) else match[0].upper()


def _remove_dot_segments(path: str) -> str:
    """Resolve the segments "." and ".." in `path`, as in RFC 3986, section 5.2.4."""
    if "/." not in path:
        return path
    segments: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == "..":
            if segments:
                segments.pop()
        elif segment != ".":
            segments.append(segment)
    if path.endswith(("/.", "/..")):
        segments.append("")
    return "/" + "/".join(segments)


def _remove_tracking_parameters(query: str) -> str:
    return "&".join(parameter for parameter in query.split("&") if not _TRACKING_PARAMETER_PATTERN.match(parameter))


def _append_query(base_url: str, query: str) -> str:
    return f"{base_url}?{query}" if query else base_url


def _compile_key_patterns(patterns: tuple[str, ...]) -> re.Pattern[str] | None:
    """Compile the `patterns` of a `KeyFilter` into one regular expression. Return None if there are none."""
    from fnmatch import translate

    regexes = []
    for pattern in patterns:
        # "?" is matched literally, because it starts a query far more often than it is meant as a wildcard.
        if "*" in pattern:
            glob = pattern.replace("?", "[?]")
        else:
            escaped_pattern = re.sub(r"[?\[]", r"[\g<0>]", pattern)
            glob = f"*{escaped_pattern}*"
        # A glob matches the entire key, or the end of the key after any slash.
        regexes += [translate(glob), translate("*/" + glob.lstrip("/"))]
    return re.compile("|".join(regexes)) if regexes else None


def _matches_key(regex: re.Pattern[str], key: str) -> bool:
    """Return whether `regex` matches `key`, either as it is or percent-decoded."""
    return bool(regex.match(key) or ("%" in key and regex.match(unquote(key))))
