"""Unwrapping of hard-wrapped paragraphs."""

import re
from collections.abc import Iterable

_CJK_RANGES = "\u2e80-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_BREAK_MARKER = "\0"
_CJK_BREAK_PATTERN = re.compile(f"(?<=[{_CJK_RANGES}]){_BREAK_MARKER}|{_BREAK_MARKER}(?=[{_CJK_RANGES}])")


def join_wrapped_lines(lines: Iterable[str]) -> str:
    """Join `lines` with spaces, omitting the space next to a Chinese or Japanese character."""
    text = _BREAK_MARKER.join(line.strip() for line in lines)
    return _CJK_BREAK_PATTERN.sub("", text).replace(_BREAK_MARKER, " ")
