"""Parses dates as people type them: `2026-05`, `17 May 2026`, `17.05.2026`, `30 days ago`."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator

from browsercrawl.errors import UsageError
from browsercrawl.util.dates import parse_period

_DAYS_PER_UNIT = {"d": 1, "day": 1, "w": 7, "week": 7, "month": 31, "y": 366, "year": 366}
_RELATIVE_DATE = re.compile(rf"(\d{{1,5}}) ?({'|'.join(_DAYS_PER_UNIT)})s?(?: ago)?")
_NAMED_DAYS = {"today": "0d", "yesterday": "1d"}
_DAY_FORMATS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d %m %Y", "%m %d %Y")
_MONTH_FORMATS = ("%B %Y", "%b %Y", "%m %Y")


def normalize_date(value: object) -> object:
    """Returns text for `parse_period`. A relative date becomes absolute, so `resume` uses the same one."""
    if not isinstance(value, str | int | date):
        return value
    text = str(value).strip()
    with suppress(UsageError):
        parse_period(text)
        return text
    words = " ".join(text.lower().split())
    if relative := _RELATIVE_DATE.fullmatch(_NAMED_DAYS.get(words, words)):
        with suppress(OverflowError):
            age = timedelta(days=int(relative[1]) * _DAYS_PER_UNIT[relative[2]])
            return (datetime.now(UTC) - age).date().isoformat()
    is_day_first = re.fullmatch(r"\d+\.\d+\.\d+", words)
    words = re.sub(r"[ ,./-]+", " ", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", words)).replace("sept ", "sep ")
    matches = _parse_formats(words, ("%d %m %Y",) if is_day_first else _DAY_FORMATS) or {
        day[: len("YYYY-MM")] for day in _parse_formats(words, _MONTH_FORMATS)
    }
    if len(matches) > 1:
        raise ValueError(f"`{text}` is ambiguous. Write {' or '.join(sorted(matches))}")
    if not matches:
        raise ValueError(f"`{text}` is not a date. Write 2026-05-17, 2026-05, 17 May 2026 or 30 days ago")
    return matches.pop()


def _parse_formats(text: str, formats: tuple[str, ...]) -> set[str]:
    days = set()
    for date_format in formats:
        with suppress(ValueError):
            day = date.strptime(text, date_format)
            if day.year < date.max.year:  # the end of its period must be a valid date too
                days.add(day.isoformat())
    return days


DateText = Annotated[str, BeforeValidator(normalize_date)]
