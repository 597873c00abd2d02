"""Decide when a URL is fetched again: recheck intervals, and exponential backoff after failures. Performs no I/O."""

from dataclasses import dataclass

from simindex.dates import SECONDS_PER_DAY, parse_timestamp
from simindex.indexing.change_detection import PLACEHOLDER_ERROR_CODES, ChangeDetector, StoredUrlState
from simindex.models.status import Failure

INTERVAL_TOLERANCE_RATIO = 0.1
"""The fraction of an interval by which a check may be early. Without it, a daily check would run every other day."""
GONE_INTERVAL_MULTIPLIER = 4
"""The factor by which the recheck interval is longer for a page that is gone."""
MAX_ATTEMPTS_WITHOUT_BACKOFF = 2
"""Up to this many failures, every run retries. After that the delay is one day, and doubles with each failure."""
MAX_BACKOFF_SECONDS = 32 * SECONDS_PER_DAY
PERSISTENT_FAILURE_SECONDS = 30 * SECONDS_PER_DAY
"""The time after which a placeholder page or an unmounted drive marks the affected pages as gone."""
MAX_FETCH_ATTEMPTS = 10
"""The number of failures after which a URL is abandoned, if it has no stored page and no watch lists it."""

_MAX_BACKOFF_EXPONENT = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class RecheckSchedule:
    """The recheck settings of one `sync` run for a group of sources that have the same options."""

    current_time: int
    interval_seconds: int
    is_forced: bool
    """Whether every URL is due now, regardless of backoff."""
    change_detector: ChangeDetector


def is_recheck_due(
    state: StoredUrlState, schedule: RecheckSchedule, *, is_listed: bool, change_token: str | None = None
) -> bool:
    """Return whether a URL is to be fetched in this run.

    Args:
        state: What the index stores about the URL.
        schedule: The recheck settings that apply to it.
        is_listed: Whether a watched source lists or links to it in this run.
        change_token: The modification time that a sitemap or feed gives for it, if any.
    """
    page = state.page
    if state.failure:
        is_abandoned = not is_listed and page is None and state.failure.attempts >= MAX_FETCH_ATTEMPTS
        return not is_abandoned and (schedule.is_forced or _is_retry_due(state.failure, schedule.current_time))
    if _was_source_read_recently(state, schedule, change_token):
        return False
    if page is None:
        return is_listed
    if not (page.is_fetched or is_listed):
        return False

    checked_at = page.checked_at or 0
    if page.gone_at:
        gone_interval_seconds = schedule.interval_seconds * GONE_INTERVAL_MULTIPLIER
        return checked_at <= compute_due_cutoff(schedule.current_time, gone_interval_seconds)
    if schedule.change_detector.is_page_stale(page, state.fetch_options, change_token):
        return True
    if checked_at > compute_due_cutoff(schedule.current_time, schedule.interval_seconds):
        return False
    # A feed's date often stays the same when its page is edited, so a conditional request verifies it. Without
    # validators that request would be a full download, and the unchanged date is trusted instead.
    has_validators = bool(page.etag or page.last_modified)
    return change_token is None or has_validators or schedule.is_forced


def compute_due_cutoff(current_time: int, interval_seconds: int) -> int:
    """Return the Unix time at or before which the last check must lie for the next one to be due."""
    return current_time - round(interval_seconds * (1 - INTERVAL_TOLERANCE_RATIO))


def is_failure_persistent(failure: Failure, current_time: int) -> bool:
    """Return whether `failure` has lasted for `PERSISTENT_FAILURE_SECONDS` at `current_time`."""
    return current_time - parse_timestamp(failure.since) >= PERSISTENT_FAILURE_SECONDS


def _was_source_read_recently(state: StoredUrlState, schedule: RecheckSchedule, change_token: str | None) -> bool:
    """Return whether the URL's source token is current, and was recorded within the recheck interval."""
    token_row = state.source_token_row
    if token_row is None or not schedule.change_detector.matches_source_token(state, change_token):
        return False
    return token_row.read_at > compute_due_cutoff(schedule.current_time, schedule.interval_seconds)


def _is_retry_due(failure: Failure, current_time: int) -> bool:
    if failure.attempts <= MAX_ATTEMPTS_WITHOUT_BACKOFF:
        return True
    last_attempt_at = parse_timestamp(failure.tried)
    # The attempt that can mark a page as gone does not wait for the backoff.
    was_persistent = is_failure_persistent(failure, last_attempt_at)
    if failure.code in PLACEHOLDER_ERROR_CODES and not was_persistent and is_failure_persistent(failure, current_time):
        return True
    exponent = min(failure.attempts - MAX_ATTEMPTS_WITHOUT_BACKOFF - 1, _MAX_BACKOFF_EXPONENT)
    backoff_seconds = min(SECONDS_PER_DAY << exponent, MAX_BACKOFF_SECONDS)
    return last_attempt_at <= compute_due_cutoff(current_time, backoff_seconds)
