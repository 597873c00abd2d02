"""Per-host request policy: the concurrency limit, rate limit, circuit breaker and robots.txt rules."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING

from simindex.dates import get_current_timestamp, parse_date
from simindex.errors import ContentError

if TYPE_CHECKING:
    from protego import Protego

USER_AGENT_TOKEN = "simindex"
"""The product token in the User-Agent header, which robots.txt groups and X-Robots-Tag headers are matched against."""
DEFAULT_REQUESTS_PER_SECOND = 4.0
"""The default rate limit for each host. Loopback hosts have no default limit."""
MAX_DELAY_SECONDS = 60.0
"""The longest wait for a host. If it asks for a longer pause, its URLs fail and are left for a later run."""
MAX_CONSECUTIVE_FAILURES = 20
"""The number of consecutive requests without a response that opens a host's circuit breaker."""
COOLDOWN_SECONDS = 300.0
"""How long the circuit breaker then stays open."""

_USER_AGENT_LINE_PATTERN = re.compile(
    r"(?im)(?<![^\r\n])(?P<field>[ \t]*user[- ]?agent\b[ \t]*:?[ \t]*)\*?(?P<token>[\w-]+)[^\r\n]*"
)


@dataclass(frozen=True, slots=True)
class RobotsCacheEntry:
    """The cached result of fetching a robots.txt file."""

    expiry_time: float
    """On the monotonic clock."""
    rules: Protego | None = None
    """None if the file is missing, empty or could not be fetched."""
    failure_reason: str | None = None
    """Why the file could not be fetched. If set, every URL is disallowed."""


class HostRateLimiter:
    """The rate limiter, circuit breaker and robots.txt cache of one host and port."""

    def __init__(self, max_concurrency: int) -> None:
        self.crawl_delay_seconds = 0.0
        # Keyed by server URL, since HTTP and HTTPS each have their own robots.txt.
        self.robots_cache: dict[str, RobotsCacheEntry] = {}
        self.robots_lock = asyncio.Lock()
        self._host_semaphore = asyncio.Semaphore(max_concurrency)
        # Held while a request waits for its start time, so that requests start one at a time, in order.
        self._start_lock = asyncio.Lock()
        self._last_start_time = float("-inf")
        self._paused_until = 0.0
        self._circuit_open_until = 0.0
        self._circuit_open_reason = ""
        self._consecutive_failure_count = 0

    @asynccontextmanager
    async def acquire_slot(self, interval_seconds: float, global_semaphore: asyncio.Semaphore) -> AsyncIterator[None]:
        """Wait until a request may start, at least `interval_seconds` after the previous one, and hold a slot for it.

        `global_semaphore` is acquired last, so that waiting for this host does not block other hosts.
        Raises ContentError if the circuit breaker is open.
        """
        async with self._host_semaphore:
            async with self._start_lock:
                while (delay_seconds := self._compute_delay(interval_seconds)) > 0:
                    await asyncio.sleep(delay_seconds)
                await global_semaphore.acquire()
                self._last_start_time = monotonic()
            try:
                yield
            finally:
                global_semaphore.release()

    def pause_requests(self, seconds: float) -> None:
        """Start no request for `seconds`. Above MAX_DELAY_SECONDS, requests fail instead of waiting."""
        if seconds > MAX_DELAY_SECONDS:
            self._open_circuit(seconds, f"the host asked for a pause of {seconds:.0f} s")
        else:
            self._paused_until = max(self._paused_until, monotonic() + seconds)

    def record_result(self, *, has_response: bool) -> None:
        """Update the circuit breaker, so that an unreachable host does not cost a timeout for each of its URLs."""
        self._consecutive_failure_count = 0 if has_response else self._consecutive_failure_count + 1
        if self._consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES:
            reason = f"the host did not answer {MAX_CONSECUTIVE_FAILURES} requests in a row"
            self._open_circuit(COOLDOWN_SECONDS, reason)

    def _compute_delay(self, interval_seconds: float) -> float:
        """Return the seconds until the next request may start. Raises ContentError if the circuit breaker is open."""
        if monotonic() < self._circuit_open_until:
            raise ContentError("host-paused", f"not tried: {self._circuit_open_reason}")
        next_start_time = self._last_start_time + max(interval_seconds, self.crawl_delay_seconds)
        return max(next_start_time, self._paused_until) - monotonic()

    def _open_circuit(self, seconds: float, reason: str) -> None:
        self._circuit_open_until = monotonic() + seconds
        self._circuit_open_reason = reason


def parse_robots_txt(text: str) -> Protego:
    """Parse a robots.txt file. A named group applies only if it has all of USER_AGENT_TOKEN, with any version."""
    from protego import Protego

    # Protego matches by substring: it would apply a group for "sim", and ignore one for "simindex/1.0".
    return Protego.parse(_USER_AGENT_LINE_PATTERN.sub(_normalize_user_agent_line, text))


def parse_retry_after(header: str) -> float | None:
    """Return the delay in seconds of a Retry-After `header`, which is a number or a date, or None if it is invalid."""
    if header.strip().isdecimal():
        return float(header)
    retry_time = parse_date(header)
    if isinstance(retry_time, datetime) and retry_time.tzinfo:
        return retry_time.timestamp() - get_current_timestamp()
    return None


def _normalize_user_agent_line(match: re.Match[str]) -> str:
    """Return the matched User-agent line with its value reduced to USER_AGENT_TOKEN or "other"."""
    token = USER_AGENT_TOKEN if match["token"].lower() == USER_AGENT_TOKEN else "other"
    return match["field"] + token
