"""Walks a directory tree, and skips the files whose names show that they hold no page."""

# This code runs once for each of a million files, where pathlib costs more than the system calls do.
# ruff: noqa: PTH112, PTH116

import os
import re
from collections import Counter
from collections.abc import Iterator

from simindex.models.sources import FileSource, ReadFailure, build_read_failure
from simindex.sources.files import HIDDEN_DIRECTORY_REASON
from simindex.urls import build_file_key

_IGNORED_DIRECTORY_NAMES = ("__MACOSX", "node_modules")
_HIDDEN_FILE_PREFIXES = (".", "~$")
"""Dotfiles and Microsoft Office lock files."""
_NON_PAGE_FILE_PATTERN = re.compile(
    r"""
    (?:
        \.(?:
            (?P<image>png|jpe?g|gif|webp|avif|heic|svgz?|ico|bmp|tiff?)
          | (?P<style_or_script>css|scss|less|[cm]?js|jsx|tsx?|map|wasm|webmanifest)
          | (?P<font>woff2?|[ot]tf|eot)
          | (?P<audio_or_video>mp[34]|webm|ogg|wav|mov|avi|swf)
          | (?P<presentation>pptx?|odp)
          | (?P<packed_folder>zip|rar|7z|tar|tgz)
          | (?P<program>exe|dll|so|pyc?|sh|bat)
          | (?P<data_or_settings>log|ya?ml|toml|ini|cfg|lock|inv|cdx|db|sqlite3?|db-wal|db-shm|download)
        )
        (?:\.gz|\.br|\.xz)?
        (?:[?@].*)?  # The query string that a mirroring tool keeps in the file name.
      | (?P<robots_file>^robots\.txt)
      | (?P<dataset_metadata>^_(?:metadata|common_metadata|SUCCESS|(?:started|committed)_\d+))
      | (?P<backup>~)
    )$
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Each group name, with spaces for underscores, is the skip reason that the output shows for such files."""
_ASSET_DIRECTORY_PATTERN = re.compile(
    r"(?P<page_stem>.+)(?:_files|\.files|-Dateien|_fichiers|_archivos|_arquivos|_bestanden|_文件)"
)
"""A browser saves a page's images and frames in a directory with the page's name and a localized suffix."""


def walk_directory(directory: str, skip_counts: Counter[str]) -> Iterator[FileSource | ReadFailure]:
    """Yield the files under `directory` that may hold pages, depth first and in name order.

    Other files are counted in `skip_counts`, by reason. An unreadable directory yields a ReadFailure.
    """
    # The (device, inode) of each directory, since symbolic links can form a cycle.
    visited_ids: set[tuple[int, int]] = set()
    # One iterator of (path, is_directory) for each level of the tree.
    stack = [iter([(directory, True)])]
    while stack:
        entry = next(stack[-1], None)
        if entry is None:
            stack.pop()
            continue
        path, is_directory = entry
        if not is_directory:
            yield FileSource(path, directory)
            continue
        try:
            directory_stat = os.stat(path)
            directory_id = (directory_stat.st_dev, directory_stat.st_ino)
            if directory_id not in visited_ids:
                visited_ids.add(directory_id)
                stack.append(iter(_list_entries(path, skip_counts)))
        except OSError as error:
            yield build_read_failure(build_file_key(path), error)


def _list_entries(directory: str, skip_counts: Counter[str]) -> list[tuple[str, bool]]:
    """Return the sorted (path, is_directory) entries of `directory`, and count the skipped ones in `skip_counts`."""
    entries = []
    with os.scandir(directory) as directory_entries:
        for entry in directory_entries:
            is_directory = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if is_directory and _is_asset_directory(entry.path):
                skip_counts["part of a saved page"] += sum(len(file_names) for _, _, file_names in os.walk(entry.path))
            elif skip_reason := _get_skip_reason(entry.name, is_directory=is_directory):
                skip_counts[skip_reason] += 1
            else:
                entries.append((entry.path, is_directory))
    return sorted(entries)


def _get_skip_reason(name: str, *, is_directory: bool) -> str | None:
    """Return the reason to skip the directory entry `name`, or None if it may hold pages."""
    if is_directory:
        return HIDDEN_DIRECTORY_REASON if name.startswith(".") or name in _IGNORED_DIRECTORY_NAMES else None
    if name.startswith(_HIDDEN_FILE_PREFIXES):
        return "hidden"
    if name.endswith(".html"):
        return None
    match = _NON_PAGE_FILE_PATTERN.search(name)
    return str(match.lastgroup).replace("_", " ") if match else None


def _is_asset_directory(directory: str) -> bool:
    """Return whether `directory` holds the assets of a saved page that is beside it."""
    match = _ASSET_DIRECTORY_PATTERN.fullmatch(directory)
    if match is None:
        return False
    return any(os.access(match["page_stem"] + extension, os.F_OK) for extension in (".html", ".htm"))
