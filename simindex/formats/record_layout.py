"""The selection of the columns whose values form a record's text, and of those that `dedupe` compares."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from simindex.formats.column_roles import TASK_ROLES, infer_column_role

ALL_COLUMNS_MAPPING = ("record", "*")
"""The entry of a field mapping that `dedupe` adds. Each page then carries its record, and needs no text column."""


class RecordLayout(NamedTuple):
    """The use of the columns of a record or table."""

    columns_by_field: Mapping[str, str]
    joined_columns: tuple[str, ...] = ()
    """The columns that are joined into the text, if no single column has it."""
    compared_columns: tuple[str, ...] = ()
    """The columns that `dedupe` compares in addition to the text. Empty without ALL_COLUMNS_MAPPING."""


def select_task_columns(column_names: Collection[str]) -> tuple[str, ...]:
    """Return the columns of a chat, an instruction or an exam question, or () if `column_names` are none of these."""
    roles = [infer_column_role(column) for column in column_names]
    if "chat" not in roles and "prompt" not in roles and not {"input", "output"} <= set(column_names):
        return ()
    return tuple(column for column, role in zip(column_names, roles, strict=True) if role in TASK_ROLES)


def select_compared_columns(column_names: Collection[str], columns_by_field: Mapping[str, str]) -> tuple[str, ...]:
    """Return the columns that `dedupe` compares in addition to the text, if the user named none.

    Beside a text or a chat, these are the columns of a task. Otherwise they are all that may have content.
    """
    roles_by_column = {column: infer_column_role(column) for column in column_names}
    excluded_columns = {column for field, column in columns_by_field.items() if field != "title"}
    if "text" in columns_by_field or "html" in columns_by_field:
        roles = set(TASK_ROLES)
    elif "chat" in roles_by_column.values():
        roles = {*TASK_ROLES, "media"}
    else:
        roles = {*TASK_ROLES, "media", "label", "other"}
    return tuple(column for column, role in roles_by_column.items() if role in roles and column not in excluded_columns)


def is_numeric_label(column: str, value: Any) -> bool:
    """Return whether `value` is a class number or a score, which is not content."""
    return infer_column_role(column) == "label" and str(value).lstrip("-").replace(".", "", 1).isdecimal()
