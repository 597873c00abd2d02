"""Date parsing in many formats and languages, and conversion between ISO 8601 and Unix timestamps."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

SECONDS_PER_DAY = 24 * 3600
MINGUO_YEAR_OFFSET = 1911
"""Added to a year of Taiwan's Minguo calendar, this gives the Gregorian year."""

_EPOCH = datetime(1970, 1, 1)
_ISO_DATE_LENGTH = len("2024-03-25")
_ISO_DATETIME_LENGTH = len("2024-03-25T10:30:00")
_UNIX_SECONDS_LENGTH = len("1711362600")
_TWO_DIGIT_YEAR_PIVOT = 68
"""As in POSIX, a two-digit year above this is in the 1900s, and any other is in the 2000s."""

# Matches any word, which is then looked up. `re` does not count the vowel signs of Indic scripts and Thai as letters.
_MONTH_NAME = r"(?P<month>(?:[^\W\d_]|[\u0900-\u0e4e]){3,15})"
# No digit may follow a date, unless it starts a time.
_DATE_END = r"(?:(?!\d)|(?=\d\d:))"
# These match lowercase text. They are strings, so that they are compiled on first use and not on import.
_DATE_REGEXES = (
    # 2024-03-25, 2024年3月25日
    rf"(?<!\d)(?P<year>\d{{4}}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?){_DATE_END}",
    # march 25th, 2024
    rf"(?<![^\W\d_]){_MONTH_NAME}\.? (?P<day>\d\d?)(?:st|nd|rd|th)?(?: ?, ?| )(?P<year>\d{{4}}){_DATE_END}",
    # 25 march 2024, 25 de marzo de 2024
    rf"(?<!\d)(?P<day>\d\d?)(?:st|nd|rd|th|er|º|\.)?[ /-]?(?:of |de |d’)?{_MONTH_NAME}\.?,?[ /-]?(?:del? )?"
    rf"(?P<year>\d{{4}}){_DATE_END}",
    # 2024. március 25.
    rf"(?<!\d)(?P<year>\d{{4}})\.?[ -]{_MONTH_NAME}\.?[ -](?P<day>\d\d?)(?![\d:])",
    # 25.03.2024, 03/25/2024
    rf"(?<![\d.])(?P<day>\d\d?) ?(?P<separator>[-/.]) ?(?P<month>\d\d?) ?(?P=separator) ?"
    rf"(?P<year>\d{{4}})(?!:\d){_DATE_END}",
    # 25.03.24
    rf"(?<![\w.])(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d\d)(?!\.\d){_DATE_END}",
    # 25 tháng 3 năm 2024
    r"(?<!\d)(?P<day>\d\d?) tháng (?P<month>\d\d?),? (?:năm )?(?P<year>\d{4})",
    # 20240325
    r"^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:$|t|\.0$)",
    # 2024 03/25, where the year and the day were in separate HTML elements
    rf"(?<![\d.:/-])(?P<year>(?:19|20)\d\d) ?(?P<month>[01]\d)[-/](?P<day>[0-3]\d){_DATE_END}",
    # 民國113年3月25日
    rf"(?:民[國国]|日期|時間)[:： ]*(?P<year>1[0-4]\d) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?"
    rf"(?P<day>\d\d?){_DATE_END}",
)
# Matches directly after a date: connecting words, the time of day, and the time zone.
_TIME_REGEX = (
    r"[日号號일]?(?:[ ,.|·•@/t–-]|at|um|à|às|a las|alle|om|kl|в|г|(?:星期|周|週).|\(\w{1,3}\)){0,6}?"
    r"(?P<cjk_period>[上下中]午|晚上|凌晨|午[前後]|오[전후])? ?"
    r"(?P<hour>\d\d?)[:：时時点點h](?P<minute>\d\d)(?:[:：分](?P<second>\d\d)(?:\.\d+)?)?(?!\d)"
    r"(?: ?(?P<latin_period>[ap])\.?m\b\.?)?"
    r"(?: ?\(?(?P<zone>(?:utc|gmt) ?[+-]\d\d?(?::?\d\d)?|[+-]\d\d:?\d\d|[a-z]{1,4})\b)?"
)
_AM_MARKERS = ("a", "凌晨", "午前", "오전")
_PM_MARKERS = ("p", "下午", "晚上", "午後", "오후")
# CST, IST and BST are omitted, because each of them names several time zones.
_UTC_OFFSET_HOURS_BY_ZONE = {
    "z": 0, "utc": 0, "gmt": 0,
    "cet": 1, "mez": 1, "cest": 2, "mesz": 2,
    "hkt": 8, "sgt": 8, "jst": 9, "kst": 9,
    "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8,
}  # fmt: skip
_MIN_UTC_OFFSET_HOURS = -12
_MAX_UTC_OFFSET_HOURS = 14
_UTC_OFFSET_PATTERN = re.compile(r"(?P<sign>[+-])(?P<hours>\d\d??):?(?P<minutes>\d\d)?$")
_RFC_2822_PATTERN = re.compile(r"[a-z]{3} \d{4} \d\d:\d\d(?::\d\d)? (?:[+-]\d{4}|gmt|utc?|[ecmp][sd]t)$", re.IGNORECASE)
# The format of Unix `date` and of Java, which has the year last.
_YEAR_AFTER_TIME_PATTERN = re.compile(r"(?P<date>[a-z]{3} \d\d?) (?P<time>\d\d:\d\d:\d\d(?: \S+)?) (?P<year>\d{4})$")
# YYYYMMDDhh, with optional minutes, seconds and milliseconds. As Unix time, these would be in 1976 or after 2029.
_COMPACT_DATETIME_PATTERN = re.compile(
    r"(?P<date>(?:19[7-9]|20\d)\d{5})[ _-]?(?P<time>\d\d|\d{4}|\d{6})(?:(?<=\d{14})\d{3})?(?:\.0)?"
)
# Unix time in seconds to nanoseconds, optionally in the "/Date(...)/" form that Windows PowerShell writes.
_UNIX_TIME_PATTERN = re.compile(r"(?:/date\()?(?P<seconds>\d{9,10})(?:\d{3}){0,3}(?:\.\d+)?(?:\)/)?", re.IGNORECASE)


def parse_date(text: str, language: str = "") -> date | datetime | None:
    """Return the first complete date in the short `text`, with its time of day and time zone if it has them.

    Return None if there is no date, or if it is ambiguous. `language` is a code such as "fr", and may resolve that.
    """
    text = text.strip()
    if standard_date := _parse_standard_format(text):
        return standard_date

    text = " ".join(text.lower().split())
    text = _YEAR_AFTER_TIME_PATTERN.sub(r"\g<date> \g<year> \g<time>", text)
    matches = [match for regex in _DATE_REGEXES for match in re.finditer(regex, text)]
    for match in sorted(matches, key=re.Match.start):
        if match["month"].isdecimal() or match["month"] in _get_month_numbers(language):
            calendar_date = _build_date(match, language)
            return _attach_time(calendar_date, text[match.end() :]) if calendar_date else None
    return None


def to_iso_date(value: object) -> str | None:
    """Convert a date, or the text of one, to ISO 8601. Return None if `value` is neither.

    The result has the precision of `value`. It is not converted to UTC, so it starts with the local date.
    """
    if value is None:
        return None
    parsed_date = value if isinstance(value, date) else parse_date(str(value))
    if isinstance(parsed_date, datetime):
        return parsed_date.isoformat(timespec="seconds").replace("+00:00", "Z")
    return parsed_date.isoformat() if parsed_date else None


def infer_timezone(iso_dates: Iterable[str | None]) -> tzinfo:
    """Return the most common UTC offset in `iso_dates`, as the likely time zone of those that have none.

    "Z" is not counted, because it does not indicate a location. The result is UTC if there is no other offset.
    """
    offsets = (iso_date[_ISO_DATETIME_LENGTH:] for iso_date in iso_dates if iso_date)
    offset_counts = Counter(offset for offset in offsets if offset not in ("", "Z"))
    # Sorting makes the result of a tie independent of the order of `iso_dates`.
    most_common_offset = max(sorted(offset_counts), key=offset_counts.__getitem__, default="Z")
    return datetime.fromisoformat(f"2000-01-01T00:00{most_common_offset}").tzinfo or UTC


def get_current_timestamp() -> int:
    """Return the current Unix time in whole seconds."""
    return int(time.time())


def parse_timestamp(iso_date: str, default_timezone: tzinfo = UTC) -> int:
    """Convert `iso_date` to Unix time in seconds. `default_timezone` applies if it has no UTC offset."""
    parsed_time = datetime.fromisoformat(iso_date)
    if not parsed_time.tzinfo:
        parsed_time = parsed_time.replace(tzinfo=default_timezone)
    return int(parsed_time.timestamp())


def format_timestamp(timestamp: int) -> str:
    """Format the Unix `timestamp` as an ISO 8601 date and time in UTC, such as "2024-03-25T10:30:00Z"."""
    return f"{(_EPOCH + timedelta(seconds=timestamp)).isoformat()}Z"


def format_date(timestamp: int) -> str:
    """Format the Unix `timestamp` as an ISO 8601 date in UTC, such as "2024-03-25"."""
    return format_timestamp(timestamp)[:_ISO_DATE_LENGTH]


def format_display_date(iso_date: str) -> str:
    """Format `iso_date` with the precision that it has, such as "2024-03-25", or "2024-03-25 10:30 +08:00"."""
    day, time_of_day = iso_date[:_ISO_DATE_LENGTH], iso_date[_ISO_DATE_LENGTH + 1 : _ISO_DATETIME_LENGTH]
    # Sites that know only the day pad it with midnight.
    if time_of_day in ("", "00:00:00"):
        return day
    zone = iso_date[_ISO_DATETIME_LENGTH:].replace("Z", "UTC")
    return f"{day} {time_of_day.removesuffix(':00')} {zone}".rstrip()


def _parse_standard_format(text: str) -> date | datetime | None:
    """Parse `text` as YYYYMMDDhhmm, Unix time, ISO 8601 or RFC 2822. Return None if it is in none of these formats."""
    if compact_match := _COMPACT_DATETIME_PATTERN.fullmatch(text):
        try:
            return datetime.fromisoformat(f"{compact_match['date']}T{compact_match['time']}")
        except ValueError:
            # Only ten digits can also be a plausible Unix time.
            if len(text) != _UNIX_SECONDS_LENGTH:
                return None
    if unix_time_match := _UNIX_TIME_PATTERN.fullmatch(text):
        return datetime.fromtimestamp(int(unix_time_match["seconds"]), UTC)
    with suppress(ValueError):
        parsed_time = datetime.fromisoformat(text)
        return parsed_time if len(text) > _ISO_DATE_LENGTH else parsed_time.date()
    if _RFC_2822_PATTERN.search(text):
        from email.utils import parsedate_to_datetime

        with suppress(ValueError, OverflowError):
            parsed_time = parsedate_to_datetime(text)
            return parsed_time if parsed_time.tzinfo else parsed_time.replace(tzinfo=UTC)
    return None


def _build_date(match: re.Match[str], language: str) -> date | None:
    """Return the date in a `match` of one of _DATE_REGEXES, or None if it is invalid or ambiguous in `language`."""
    year = int(match["year"])
    month = int(match["month"]) if match["month"].isdecimal() else _get_month_numbers(language)[match["month"]]
    day = int(match["day"])
    is_day_first = _load_locale_data().get(language, {}).get("day_first")

    year_digit_count = len(match["year"])
    if year_digit_count == 2:
        # In other languages the year may come first, or the text may be a version number.
        if not is_day_first:
            return None
        year += 1900 if year > _TWO_DIGIT_YEAR_PIVOT else 2000
    elif year_digit_count == 3:
        year += MINGUO_YEAR_OFFSET
    elif separator := match.groupdict().get("separator"):
        # With periods the day always comes first. With slashes or hyphens the order depends on the country.
        is_order_known = separator == "." or is_day_first
        if month > 12:
            month, day = day, month
        elif day <= 12 and day != month and not is_order_known:
            return None

    try:
        return date(year, month, day)
    except ValueError:
        return None


def _attach_time(calendar_date: date, following_text: str) -> date | datetime:
    """Combine `calendar_date` with the time at the start of `following_text`. Without a valid time, return it as is."""
    match = re.match(_TIME_REGEX, following_text)
    if not match:
        return calendar_date
    hour = int(match["hour"])
    period = match["latin_period"] or match["cjk_period"]
    if hour <= 12 and period in _AM_MARKERS:
        hour %= 12
    elif hour <= 12 and period in _PM_MARKERS:
        hour = hour % 12 + 12
    try:
        return datetime(
            calendar_date.year,
            calendar_date.month,
            calendar_date.day,
            hour,
            int(match["minute"]),
            int(match["second"] or 0),
            tzinfo=_parse_timezone(match["zone"] or ""),
        )
    except ValueError:
        return calendar_date


def _parse_timezone(text: str) -> tzinfo | None:
    """Return the time zone for a UTC offset or a lowercase abbreviation, or None if `text` is neither."""
    if match := _UTC_OFFSET_PATTERN.search(text):
        offset_hours = int(match["hours"]) + int(match["minutes"] or 0) / 60
        if match["sign"] == "-":
            offset_hours = -offset_hours
        # An offset out of range is the end of a time span, as in "10:00-18:00".
        if not _MIN_UTC_OFFSET_HOURS <= offset_hours <= _MAX_UTC_OFFSET_HOURS:
            return None
        return timezone(timedelta(hours=offset_hours))
    if text in _UTC_OFFSET_HOURS_BY_ZONE:
        return timezone(timedelta(hours=_UTC_OFFSET_HOURS_BY_ZONE[text]))
    return None


@lru_cache(maxsize=64)
def _get_month_numbers(language: str) -> dict[str, int]:
    """Return the month number for each month name in any language.

    A name that denotes different months in different languages is included only if `language` or English has it.
    """
    months_by_language: dict[str, dict[str, int]] = {
        language_code: locale["months"] for language_code, locale in _load_locale_data().items()
    }
    name_month_pairs = {pair for months in months_by_language.values() for pair in months.items()}
    month_counts_by_name = Counter(name for name, _ in name_month_pairs)
    unambiguous_months = {name: month for name, month in name_month_pairs if month_counts_by_name[name] == 1}
    return unambiguous_months | months_by_language["en"] | months_by_language.get(language, {})


@cache
def _load_locale_data() -> dict[str, Any]:
    """Return each language's month names and day order, which scripts/generate_months.py takes from Unicode CLDR."""
    return dict(json.loads(Path(__file__).with_name("months.json").read_bytes()))
