"""Access to the nested values of a record: dotted paths, chat turns, and the text inside objects and lists."""

from collections.abc import Iterator, Mapping
from typing import Any

TEXT_SEPARATOR = "\n\n"
"""Separates the columns or chat turns that are joined into one text."""

_ROLE_KEYS = ("role", "from")
_CHAT_ROLES = ("system", "developer", "user", "human", "assistant", "gpt", "model", "bot")
_TURN_TEXT_KEYS = ("content", "value", "text", "parts")


def get_nested_value(record: Mapping[str, Any], column: str) -> Any:
    """Return the value of `column` in `record`, or None if it has none.

    A `column` that is not a key is a path such as "data.body". In a list, a number selects the element with that
    index, and any other step applies to every element.
    """
    value = record[column] if column in record else _follow_path(record, column.split("."))
    # MongoDB's Extended JSON wraps typed values, as in {"$oid": "..."}.
    while type(value) is dict and len(value) == 1 and (type_name := next(iter(value))).startswith("$"):
        value = value[type_name]
    return value


def is_chat(value: Any) -> bool:
    """Return whether `value` is a list of chat turns, in the format of OpenAI or of ShareGPT."""
    if type(value) is not list or not value or type(value[0]) is not dict:
        return False
    return any(str(value[0].get(key)).lower() in _CHAT_ROLES for key in _ROLE_KEYS)


def join_texts(value: Any) -> str:
    """Return the strings and numbers in `value` as one text. A chat turn contributes only its content."""
    return TEXT_SEPARATOR.join(_iter_texts(value))


def _follow_path(value: Any, steps: list[str]) -> Any:
    if not steps:
        return value
    step, *remaining_steps = steps
    if isinstance(value, Mapping):
        return _follow_path(value.get(step), remaining_steps)
    if type(value) is not list:
        return None
    if step.isdecimal():
        return _follow_path(value[int(step)], remaining_steps) if int(step) < len(value) else None
    return [item for element in value if (item := _follow_path(element, steps)) is not None] or None


def _iter_texts(value: Any) -> Iterator[str]:
    if type(value) is dict:
        is_turn_or_block = any(key in value for key in (*_ROLE_KEYS, "type"))
        text_keys = [key for key in _TURN_TEXT_KEYS if key in value] if is_turn_or_block else []
        for key in text_keys or value:
            yield from _iter_texts(value[key])
    elif type(value) is list:
        for element in value:
            yield from _iter_texts(element)
    elif value is not None and (text := str(value)).strip():
        yield text
