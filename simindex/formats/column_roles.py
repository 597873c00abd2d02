"""The role that a column's name suggests in a data set: a part of a task, an identifier, a label or a statistic."""

import re
from functools import lru_cache
from typing import Literal

type ColumnRole = Literal["chat", "prompt", "task", "media", "label", "statistic", "identifier", "other"]

TASK_ROLES = frozenset({"chat", "prompt", "task"})
"""The roles of the columns that make up a conversation, an instruction or an exam question."""

_PATTERN_SOURCES_BY_ROLE: dict[ColumnRole, str] = {
    "chat": "messages|conversations?|dialog(ue)?s?|chat|turns|对话",
    "prompt": "instructions?|prompt|question|problem|指令|问题|問題|题干|題幹|提问",
    "task": (
        "system(_prompt|_message)?|tools|history|query|context|passage|(user_)?inputs?|outputs?|chosen|rejected"
        r"|(\w+_)?(answers?|responses?|completion|solution)(_\w+)?|(question|prompt|instruction)_(text|body|\d)"
        r"|reply|explanation|rationale|[a-e]|(choices?|options?|endings?)(_?\w)?|op[a-e]"
        r"|题目|題目|输入|输出|回答|回复|\w*答案|选项\w?|解析|材料"
    ),
    "media": r"(image|img|photo|audio|video)s?(_\w+)?|图片|图像",
    "label": r"(\w+_)?(labels?|class|category|sentiment|target|score|rating|stars|tags?)|标签|类别|分类|评分",
    "statistic": r"(num|n)_\w+|\w+_(count|length|len|tokens)|tokens|length|embeddings?",
    "identifier": (
        r"(\w+_)?(id|idx|index|uid|uuid|guid|hash|md5|sha\d*|url|timestamp)|[qp]id|key|n|no|nr|row(_number)?"
        r"|(file_?)?path|file(_?name)?|(created|updated|modified)(_\w+)?|date|unnamed_\d+|index_level_\d+|序号|题号|行号"
    ),
}
_PATTERNS_BY_ROLE = {role: re.compile(source) for role, source in _PATTERN_SOURCES_BY_ROLE.items()}
_ID_SUFFIX_PATTERN = re.compile(r"(?!image|img|photo|audio|video)\w+_(uu)?id")
_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


@lru_cache(1024)
def infer_column_role(column: str) -> ColumnRole:
    """Return the first role whose pattern matches `column`, ignoring letter case and the kind of word separator."""
    name = _WORD_BOUNDARY_PATTERN.sub("_", column).strip("_").lower()
    if not name or _ID_SUFFIX_PATTERN.fullmatch(name):
        return "identifier"
    return next((role for role, pattern in _PATTERNS_BY_ROLE.items() if pattern.fullmatch(name)), "other")
