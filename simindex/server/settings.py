"""Server configuration and request limits."""

from dataclasses import dataclass, field

from simindex.models.options import ReadOptions

MAX_BODY_BYTES = 32 << 20
MAX_PAGES_PER_REQUEST = 1000
MAX_URLS_PER_FORM = 20
MAX_URL_LENGTH = 8192
"""Also the limit for other page keys and for short strings in API requests."""
MAX_SEARCH_VIEW_RESULT_COUNT = 500
MIN_TOKEN_LENGTH = 16
NO_NUL_PATTERN = r"^[^\x00]*$"
"""Validates string parameters, which must not contain NUL characters."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerSettings:
    """The options of `simindex serve`."""

    location: str = field(repr=False)
    """The path or database URL of the index."""
    writable: bool = False
    token: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    """Private hosts and networks that the server may fetch from."""
    timeout: float = 30.0
    """The timeout of a fetch, in seconds."""
    jobs: int = 1
    """The number of query worker processes. With 1, queries run in the server process."""

    @property
    def read_options(self) -> ReadOptions:
        """Options for reading a client's sources: untrusted, without retries, and without following listings."""
        return ReadOptions(
            untrusted=True, allowed_hosts=self.allowed_hosts, follow_listings=False, timeout=self.timeout, retries=0
        )
