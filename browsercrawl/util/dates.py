"""Parses and formats ISO 8601 dates, and parses the partial dates that commands accept."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from browsercrawl.errors import UsageError

_COMPACT_DATE = re.compile(r"(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d{3})?")
_SEPARATED_DATE = re.compile(
    r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{3}))?)?)?)? ?(?:Z|UTC)?", re.I
)
_UNITS_BY_COMPONENT_COUNT = {3: "days", 4: "hours", 5: "minutes", 6: "seconds", 7: "milliseconds"}


def parse_date(text: str) -> datetime:
    date = datetime.fromisoformat(text)
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)


def format_date(date: datetime) -> str:
    """Format with milliseconds, like the index, so that a revisit's WARC-Refers-To-Date matches an entry."""
    return date.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Period(NamedTuple):
    start: datetime
    end: datetime  # exclusive


def parse_period(date: str | datetime) -> Period:
    """Return the interval that `date` covers: `2026-05` is the entire month. The default zone is UTC."""
    if isinstance(date, datetime):
        start = date if date.tzinfo else date.replace(tzinfo=UTC)
        return Period(start, start + timedelta(milliseconds=1))
    text = date.strip()
    try:
        if match := _COMPACT_DATE.fullmatch(text) or _SEPARATED_DATE.fullmatch(text):
            return _make_period([int(part) for part in match.groups() if part])
        start = parse_date(text)
        return Period(start, start + timedelta(milliseconds=1 if start.microsecond else 1000))
    except ValueError, OverflowError:
        raise UsageError(
            f"{date!r} is not a date. Put the year first: 2026-05-17, 2026-05-17T14:30Z or 20260517143000."
        ) from None


def _make_period(components: list[int]) -> Period:
    year, month, day, hour, minute, second, millisecond = (
        components + [0, 1, 1, 0, 0, 0, 0][len(components) :]
    )
    start = datetime(year, month, day, hour, minute, second, millisecond * 1000, UTC)
    if len(components) == 1:
        return Period(start, start.replace(year=year + 1))
    if len(components) == 2:
        return Period(start, (start + timedelta(days=31)).replace(day=1))
    return Period(start, start + timedelta(**{_UNITS_BY_COMPONENT_COUNT[len(components)]: 1}))
