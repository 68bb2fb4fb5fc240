"""Formats counts, sizes and durations for the terminal, the console and the report."""

import re
from datetime import timedelta

from rich import filesize

BUILT_IN_LIMIT = "built-in limit"
"""The limit code of a bound that has no setting. Any other code is the name of the setting."""

_LIMIT_CODE = re.compile(
    rf"\(({BUILT_IN_LIMIT}|(?:limits|traps)\.\w+|(?:\w+\.)?(?:max_\w+|\w*timeout))(?: is [^()]+)?\)\Z",
    re.ASCII,
)


def get_limit_code(message: str) -> str | None:
    """The code in parentheses that ends a note or reason about a reached limit, if any."""
    match = _LIMIT_CODE.search(message)
    return match[1] if match else None


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def format_size(byte_count: int) -> str:
    return filesize.decimal(byte_count)


def truncate_list(max_items: int, items: list[str]) -> list[str]:
    return items if len(items) <= max_items else [*items[:max_items], f"and {len(items) - max_items:,} more"]


def truncate_text(text: str, max_length: int = 2000) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}..."
