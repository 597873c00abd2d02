"""Delivery of plain text to one Apprise URL, within the service's size limit and without exposing the URL's secret."""

import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import unquote

from simindex.errors import SimindexError, UsageError

ENTRY_SEPARATOR = "\n\n"

_USABLE_SIZE_RATIO = 0.9
"""The ratio of a service's size limit that the text may fill. The rest is for the title and the request's envelope."""
_MIN_SECRET_LENGTH = 4
"""A shorter component of the URL is not redacted, since it would match inside ordinary words."""
_URL_COMPONENT_PATTERN = re.compile(r"[^/:@?&=#,]+")
_TRANSPORT_LOGGER_NAMES = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")
"""These loggers record request URLs, which contain the secret."""


class Notifier:
    """A client of the service at one Apprise URL. No error message or log record contains the URL.

    Raises:
        UsageError: Apprise is not installed, or `url` is not exactly one URL that it supports.
    """

    def __init__(self, url: str) -> None:
        if find_spec("apprise") is None:
            raise UsageError("notify", "alerts need the extra `notify`: pip install '.[notify]'")
        from apprise import Apprise, OverflowMode

        with _isolate_transport_logs():
            self._client = Apprise(url.strip())
        if len(self._client) != 1:
            raise UsageError(
                "notify",
                "expected one Apprise URL, such as wecombot://KEY (the value is not shown)",
            )
        self._url = url
        self._service = self._client[0]
        # By default Apprise sends an oversized message as it is, and the service rejects it on every attempt.
        self._service.overflow_mode = OverflowMode.SPLIT

    def pack_messages(self, entries: Sequence[str]) -> list[list[str]]:
        """Group `entries`, in order, into as few messages as fit. One that exceeds a message is split into lines."""
        max_size = self._service.body_maxlen * _USABLE_SIZE_RATIO
        messages: list[list[str]] = []
        free_size = 0.0
        for entry in entries:
            for part in [entry] if self._measure_size(entry) <= max_size else entry.splitlines():
                part_size = self._measure_size(part)
                if part_size > free_size:
                    messages.append([])
                    free_size = max_size
                messages[-1].append(part)
                free_size -= part_size
        return messages

    def send_message(self, title: str, entries: Sequence[str]) -> None:
        """Send `entries` as one plain-text message, which Apprise escapes for a service that expects markup.

        Raises:
            SimindexError: The service could not be reached, or rejected the message.
        """
        from apprise import NotifyFormat

        body = ENTRY_SEPARATOR.join(entries)
        with (
            _isolate_transport_logs(),
            _disable_netrc(),
            self._client.notify(body, title, body_format=NotifyFormat.TEXT, log_level=logging.WARNING) as result,
        ):
            if not result:
                reason = next((entry.message for entry in result.logs()), "the service gave no reason")
                raise SimindexError(str(self._service.service_name), self._redact_url(reason))

    def _measure_size(self, entry: str) -> int:
        """Return the size of `entry` with its separator, in bytes.

        Unless Apprise knows that the limit is in UTF-8, it is the size in ASCII JSON. Apprise counts DingTalk's limit
        in characters and sends six bytes for each Han character, but the service counts bytes.
        """
        text = entry + ENTRY_SEPARATOR
        return len(text.encode()) if self._service.maxlen_in_bytes else len(json.dumps(text))

    def _redact_url(self, text: str) -> str:
        """Return `text` without the components of the URL that follow its scheme, any of which may be the secret."""
        components = _URL_COMPONENT_PATTERN.findall(self._url.strip().partition("://")[2])
        for component in sorted({*components, *map(unquote, components)}, key=len, reverse=True):
            if len(component) >= _MIN_SECRET_LENGTH:
                text = re.sub(re.escape(component), "***", text, flags=re.IGNORECASE)
        return text


@contextmanager
def _isolate_transport_logs() -> Iterator[None]:
    """Keep the records of _TRANSPORT_LOGGER_NAMES from the application's root logger while the context is active."""
    loggers = [logger for logger in map(logging.getLogger, _TRANSPORT_LOGGER_NAMES) if logger.propagate]
    for logger in loggers:
        logger.propagate = False
    try:
        yield
    finally:
        for logger in loggers:
            logger.propagate = True


@contextmanager
def _disable_netrc() -> Iterator[None]:
    """Hide ~/.netrc while the context is active. requests would send the password of its `default` entry anywhere."""
    previous_path = os.environ.get("NETRC")
    os.environ["NETRC"] = os.devnull
    try:
        yield
    finally:
        if previous_path is None:
            del os.environ["NETRC"]
        else:
            os.environ["NETRC"] = previous_path
