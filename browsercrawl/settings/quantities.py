"""Parses counts, sizes and durations such as `10,000`, `1.5 GB`, `1h30m`."""

import re

# Beyond these, a database column or a date would overflow.
MAX_COUNT = 10**18
MAX_SECONDS = 100 * 365 * 86_400

_NUMBER = r"(?:\d{1,3}(?:[ \u00a0\u202f'_]\d{3})+|\d[\d.,]*(?:e[+-]?\d+)?|\.\d+)"
_TERM = rf"({_NUMBER})\s*([a-z]*)"

_SECONDS_PER_UNIT = {
    name: seconds
    for names, seconds in {
        "ms msec millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
        "w week weeks": 7 * 86_400,
    }.items()
    for name in names.split()
}
_BYTES_PER_UNIT = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def parse_count(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a whole number")
    if not isinstance(value, str) or not re.fullmatch(_NUMBER, value.strip()):
        return value
    number = _parse_number(value.strip(), is_integer=True)
    if number > MAX_COUNT:
        raise ValueError(f"`{value}` is too large. Leave the setting out to have no limit")
    return number


def parse_size(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(_TERM, value.strip().lower())
    if not match or match[2] not in _BYTES_PER_UNIT:
        raise ValueError(f"`{value}` is not a size. Write bytes, or a size such as 500kB, 1.5GB or 2GiB")
    size = _parse_number(match[1], is_integer=_BYTES_PER_UNIT[match[2]] == 1) * _BYTES_PER_UNIT[match[2]]
    if size > MAX_COUNT:
        raise ValueError(f"`{value}` is too large. Leave the setting out to have no limit")
    return round(size)


def parse_duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    seconds = _sum_duration_terms(value.strip().lower())
    if seconds is None:
        raise ValueError(f"`{value}` is not a duration. Write seconds, or a time such as 250ms, 90s or 1h30m")
    if seconds > MAX_SECONDS:
        raise ValueError(f"`{value}` is more than 100 years. Write a shorter time")
    return seconds


def _sum_duration_terms(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return _parse_number(text)
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        return float(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    terms = re.findall(_TERM, text)
    if (
        not terms
        or re.sub(_TERM, "", text).strip()
        or any(unit not in _SECONDS_PER_UNIT for _, unit in terms)
    ):
        return None
    return sum(_parse_number(number) * _SECONDS_PER_UNIT[unit] for number, unit in terms)


def _parse_number(text: str, *, is_integer: bool = False) -> float:
    digits = re.sub(r"[\s'_]", "", text)
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+" if is_integer else r"[1-9]\d{0,2}(,\d{3}){2,}", digits):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"[1-9]\d{0,2}\.\d{3}" if is_integer else r"[1-9]\d{0,2},\d{3}", digits):
        raise ValueError(
            f"`{text}` could have thousands or decimals. Write it with no separator for thousands"
        )
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        raise ValueError(f"`{text}` is not a number. Write it with no separator for thousands") from None
