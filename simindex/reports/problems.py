"""Localized messages for the errors that views and reports display, looked up by error code."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from simindex.errors import PageError, SimindexError
from simindex.reports.i18n import DEFAULT_LANGUAGE, gettext
from simindex.reports.paths import shorten_url

_MESSAGES_PATH = Path(__file__).with_name("problems.toml")
_LANGUAGE_NEUTRAL_PATTERN = re.compile(r"HTTP \d{3}|\d[\d,.]* MB")
"""HTTP statuses and sizes, which need no translation."""
_COMMAND_LINE_PATTERN = re.compile(r"--[a-z]|`|pip install|as a source|file:/|(?<![\w:/])/\w+/")
"""Options, commands and local paths, which are meant for a command-line user only."""


@dataclass(frozen=True, slots=True)
class DisplayProblem:
    """An error to display in a view or a report."""

    code: str
    """A key of problems.toml: an `ErrorCode`, or a code that only the views use."""
    resource: str = ""
    """The URL or file name that the error concerns."""
    reason: str = ""
    """The original English error message."""

    @classmethod
    def from_error(cls, error: SimindexError) -> Self:
        """Convert `error`. Only a `PageError` keeps its resource and reason; others may contain the index's path."""
        if isinstance(error, PageError):
            return cls(error.code, error.resource, error.reason)
        return cls(error.code)


class ProblemMessage(NamedTuple):
    """The localized text of a `DisplayProblem`."""

    resource: str
    description: str
    detail: str
    advice: str


@cache
def load_problem_messages() -> dict[str, dict[str, str]]:
    """Return the English "description" and "advice" for each problem code."""
    return tomllib.loads(_MESSAGES_PATH.read_text("utf-8"))


def build_problem_message(language: str, problem: DisplayProblem) -> ProblemMessage:
    """Return the text of `problem` in `language`. An unrecognized code gets the message of "unknown"."""
    messages_by_code = load_problem_messages()
    message = messages_by_code.get(problem.code, messages_by_code["unknown"])
    return ProblemMessage(
        # A "text:" key is a content hash, which means nothing to the user.
        resource="" if problem.resource.startswith("text:") else shorten_url(problem.resource),
        description=gettext(language, message["description"]),
        detail=_extract_detail(language, problem.reason),
        advice=gettext(language, message["advice"]),
    )


def _extract_detail(language: str, reason: str) -> str:
    """Return the parts of the English `reason` that are useful in a web page in `language`."""
    if language != DEFAULT_LANGUAGE:
        return ", ".join(_LANGUAGE_NEUTRAL_PATTERN.findall(reason))
    return "; ".join(clause for clause in reason.split("; ") if not _COMMAND_LINE_PATTERN.search(clause))
