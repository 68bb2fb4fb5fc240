"""Escapes crawled text for terminals and CSV files."""

import csv
import unicodedata
from collections.abc import Iterable
from typing import TextIO

_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # Persian, Indic scripts and emoji need them


def escape_unprintable(text: str) -> str:
    """Escape control and format characters, so that `text` cannot inject terminal escape sequences."""
    if text.isprintable():
        return text
    return "".join(char if _is_safe_character(char) else ascii(char)[1:-1] for char in text)


def _is_safe_character(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"


def write_csv(file: TextIO, column_names: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV with cells escaped so that a spreadsheet cannot interpret them as formulas."""
    # All text is quoted, because a spreadsheet that splits at semicolons could find a formula inside a cell.
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(column_names)
    writer.writerows(map(_escape_csv_cell, row) for row in rows)


def _escape_csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return escape_unprintable(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)
