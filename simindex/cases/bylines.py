"""Extraction of the words by which a news text names its publisher and its reporters. This module does no I/O."""

import re

MAX_LEAD_LENGTH = 300
"""A dateline or a byline is within this many characters of the start of a text, or a byline of its end."""

_DATELINE_PATTERN = re.compile(
    # 青禾日报云浦3月25日电, 青禾日报讯, 青禾网消息, 【青禾网报道】
    r"(?<![\w·])(?![据據])[\w·]{2,24}?(?:\s?[\w·]{0,8}\s?\d{1,2}月\d{1,2}日\s?(?:[专專]?[电電]|[讯訊])"
    r"|(?<=[报報网網社闻聞端站台刊])\s?(?:[讯訊]|消息)(?=[\s:：(（])|(?<=[报報网網])[讯訊])"
    r"|【[\w·]{2,16}(?:[报報][道导導]|[讯訊])】"
    # LONDON, March 3 (Qinghe Daily) -, and CHICAGO, March 3 /Qinghe Wire/ --
    r"|^(?:[A-Z][\w .,'/-]{1,50} ?)?(?:\([A-Z][\w .&'-]{1,40}\)|/[A-Z][\w .-]{1,40}/) ?[-–—]",
    re.MULTILINE,
)
_REPORTER_PATTERN = re.compile(
    r"(?:[(（][^()（）\n]{0,14}?[记記]者[\s/:：]*|[记記]者[\s/:：丨|]+)(?P<han>[一-鿿]{2,3}|[一-鿿]\s[一-鿿])(?=[\s\d)）、,，/]|[报報]道|$)"
    r"|^[Bb]y (?P<latin>[A-Z][a-z]+(?: [A-Z][\w.'-]+){1,2})(?=\s*(?:$|[,|]| and ))",
    re.MULTILINE,
)


def find_dateline(text: str) -> str | None:
    """Return the dateline near the start of `text`, which names its publisher, or None if it has none."""
    dateline_match = _DATELINE_PATTERN.search(text[:MAX_LEAD_LENGTH])
    return dateline_match[0].strip() if dateline_match else None


def find_reporter_names(text: str) -> list[str]:
    """Return the first name in each byline near the start or the end of `text`."""
    outer_text = f"{text[:MAX_LEAD_LENGTH]}\n{text[-MAX_LEAD_LENGTH:]}"
    return list(dict.fromkeys(match["han"] or match["latin"] for match in _REPORTER_PATTERN.finditer(outer_text)))
