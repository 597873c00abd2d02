"""Track the state of local files across `sync` runs: deleted files, unmounted drives and read failures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from simindex.dates import get_current_timestamp
from simindex.indexing.ingest import add_pages
from simindex.indexing.recheck_schedule import is_failure_persistent
from simindex.indexing.update_policy import UpdatePolicy
from simindex.models.sources import ReadFailure
from simindex.models.status import Failure, Outcome
from simindex.models.sync import Watch
from simindex.storage import Store, Transaction, fetch_state, pages
from simindex.sync.rechecks import SyncContext
from simindex.urls import build_file_key, get_absolute_path, is_http_url

MAX_TRACKED_FAILURE_COUNT = 10_000

_UNMOUNTED_MESSAGE = (
    "all files in the directory are missing; check that its drive is mounted, or they are marked as gone after a month"
)


class FileFailureTracker:
    """Records the files, directories and rows that fail in a run. The writer does so only for URLs and drives.

    Every run reads a failing file again, so an earlier failure is resolved unless it recurs. A file with an invalid
    row, whose failure is named "path:row", is read again only when it changes, so that failure lasts until then.
    """

    def __init__(self, previous_failures: Iterable[Failure]) -> None:
        self._failures: dict[str, ReadFailure] = {}
        self._resolved_file_urls: list[str] = []
        self._resolved_rows_by_file_key: dict[str, list[str]] = defaultdict(list)
        for failure in previous_failures:
            if is_http_url(failure.url) or failure.code == "unmounted":
                continue
            if failure.url.startswith("/"):
                file_path = failure.url.partition(":")[0]
                self._resolved_rows_by_file_key[build_file_key(file_path)].append(failure.url)
            else:
                self._resolved_file_urls.append(failure.url)

    def track_outcome(self, outcome: Outcome) -> None:
        """Record a local failure, or keep the row failures of a file that is unchanged."""
        if outcome.status == "unchanged":
            self._resolved_rows_by_file_key.pop(outcome.url, None)
            return
        is_local_failure = outcome.status == "failed" and not is_http_url(outcome.url)
        if is_local_failure and len(self._failures) < MAX_TRACKED_FAILURE_COUNT:
            failure = ReadFailure(outcome.url, "failed", outcome.code or "unknown", outcome.reason or "")
            self._failures[outcome.url] = failure

    def save_failures(self, transaction: Transaction) -> None:
        """Delete the resolved failures from the index, and store those of this run."""
        resolved_urls = set(self._resolved_file_urls).union(*self._resolved_rows_by_file_key.values())
        fetch_state.delete_failures(transaction, resolved_urls - self._failures.keys())
        new_failures = (failure for failure in self._failures.values() if failure.code != "unmounted")
        fetch_state.record_failures(transaction, new_failures, get_current_timestamp())


def record_deleted_files(context: SyncContext, watches: list[Watch]) -> Iterator[Outcome]:
    """Mark the pages of files that were deleted from watched directories as gone, and yield the outcomes.

    An unmounted drive must not count as a deletion. It leaves either an empty directory, which is reported here as
    a failure, or no directory, in which case reading the watch has already failed.
    """
    watched_directories = {Path(watch.source) for watch in watches if Path(watch.source).is_dir()}
    failures: list[ReadFailure] = []
    for directory, missing_urls in _find_missing_files(context.store, watched_directories).items():
        directory_key = build_file_key(str(directory))
        previous_failure = context.previous_failures.get(directory_key)
        is_persistent = previous_failure is not None and is_failure_persistent(previous_failure, context.start_time)
        # A subdirectory that lost its only file is more likely a deletion than a mount point.
        could_be_mount_point = directory in watched_directories or len(missing_urls) > 1
        if could_be_mount_point and not is_persistent and _is_empty_directory(directory):
            failures.append(ReadFailure(directory_key, "failed", "unmounted", _UNMOUNTED_MESSAGE))
        else:
            failures += [ReadFailure(url, "gone", "file-deleted", "the file was deleted") for url in missing_urls]

    unmounted_keys = {key for key, failure in context.previous_failures.items() if failure.code == "unmounted"}
    if resolved_keys := unmounted_keys - {failure.url for failure in failures}:
        with context.store.begin_write() as transaction:
            fetch_state.delete_failures(transaction, resolved_keys)
    if failures:
        results = add_pages(context.store, failures, UpdatePolicy(is_sync_run=True), jobs=1)
        yield from (result for result in results if isinstance(result, Outcome))


def _find_missing_files(store: Store, directories: set[Path]) -> dict[Path, list[str]]:
    """Return the keys of the stored files under `directories` that no longer exist, by nearest existing ancestor."""
    if not directories:
        return {}
    key_prefixes = tuple(build_file_key(str(directory)).rstrip("/") + "/" for directory in directories)
    urls_by_ancestor: dict[Path, list[str]] = defaultdict(list)
    with store.begin_read() as transaction:
        for url in pages.iter_file_urls(transaction):
            if not url.startswith(key_prefixes):
                continue
            path = Path(get_absolute_path(url))
            if _is_missing(path):
                ancestor = next(parent for parent in path.parents if not _is_missing(parent))
                urls_by_ancestor[ancestor].append(url)
    return urls_by_ancestor


def _is_missing(path: Path) -> bool:
    """Return whether `path` is known not to exist. Other errors, such as a denied permission, do not count."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_empty_directory(directory: Path) -> bool:
    try:
        return not any(directory.iterdir())
    except OSError:
        return False
