"""Display forms of URLs and site names. Reports are shared with others, so these omit absolute local paths."""

import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from simindex.urls import get_url_site

_NON_ASCII_ESCAPE_PATTERN = re.compile("(?:%[89A-F][0-9A-F])+")
_FILE_ROW_PATTERN = re.compile(r"/.+:\d+")
"""The key of a failure in one row of a file, such as "/data/pages.jsonl:17"."""


class PathShortener:
    """Shortens the local paths of one table, so that different paths never get the same display form.

    Args:
        base_directory: Paths inside it are shown relative to it. It is ignored if that would show the user's name,
            as for the root directory.
    """

    def __init__(self, base_directory: Path | None = None) -> None:
        if base_directory and (base_directory == base_directory.parent or base_directory in Path.home().parents):
            base_directory = None
        self._base_directory = base_directory
        self._labels_by_path: dict[PurePosixPath, str] = {}
        self._used_labels: set[str] = set()

    def shorten_key(self, key: str, site: str | None = None) -> str:
        """Return the display form of the page key `key`, as `shorten_url` does. An HTTP URL is returned unchanged."""
        if key.startswith("file://"):
            return self._assign_label(PurePosixPath(decode_file_url(key)), shorten_url(key, site))
        return key if key.startswith("http") else shorten_url(key)

    def shorten_site(self, site: str | None) -> str:
        """Return the display form of `site`, as `shorten_site` does."""
        label = shorten_site(site)
        return self._assign_label(PurePosixPath(site), label) if site and _is_directory_site(site) else label

    def _assign_label(self, path: PurePosixPath, default_label: str) -> str:
        """Return the label of `path`. A label that another path already has is extended by parent directories."""
        if path not in self._labels_by_path:
            label = default_label
            if self._base_directory and path.parent.is_relative_to(self._base_directory):
                label = str(path.relative_to(self._base_directory))
            for part_count in range(len(PurePosixPath(label).parts) + 1, len(path.parts)):
                if label not in self._used_labels:
                    break
                label = "/".join(path.parts[-part_count:])
            self._labels_by_path[path] = label
            self._used_labels.add(label)
        return self._labels_by_path[path]


def decode_url_for_display(url: str) -> str:
    """Percent-decode the printable non-ASCII characters of `url`. The result identifies the same page."""
    return _NON_ASCII_ESCAPE_PATTERN.sub(_decode_printable_escapes, url) if "://" in url else url


def shorten_url(key: str, site: str | None = None) -> str:
    """Return the display form of the page key `key`.

    A local file is shown as its path starting at the directory `site` if it is inside that directory, and otherwise
    as its file name. Any other key is only percent-decoded.
    """
    if _FILE_ROW_PATTERN.fullmatch(key):
        return PurePosixPath(key).name
    if not key.startswith("file://"):
        return decode_url_for_display(key)
    path = PurePosixPath(decode_file_url(key))
    if site and _is_directory_site(site) and path.is_relative_to(site):
        return str(path.relative_to(PurePosixPath(site).parent))
    return f"{path.parent.name}/{path.name}" if path.stem == "index" else path.name


def shorten_site(site: str | None) -> str:
    """Return the display form of `site`: the base name for a local directory, and "" for None."""
    if not site:
        return ""
    if site.startswith("file://"):
        site = decode_file_url(site)
    return PurePosixPath(site).name if _is_directory_site(site) else site


def shorten_origin(origin: str) -> str:
    """Return the display form of the source that listed a page. A URL is reduced to its host: it may hold a token."""
    return get_url_site(origin) or shorten_url(origin)


def decode_file_url(url: str) -> str:
    """Return `url` percent-decoded and without a "file://" prefix. The result is not shortened."""
    return unquote(url.removeprefix("file://"))


def _decode_printable_escapes(escapes: re.Match[str]) -> str:
    text = unquote(escapes[0])
    return text if text.isprintable() and "\ufffd" not in text else escapes[0]


def _is_directory_site(site: str) -> bool:
    return site.startswith("/")
