"""Reads seed lists: plain text with a URL on each line, pasted Markdown, or a table with a URL column."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from pydantic import ValidationError

from browsercrawl.errors import UsageError
from browsercrawl.settings.files import check_decoded, decode_text, strip_code_fences
from browsercrawl.settings.quantities import parse_count
from browsercrawl.settings.schema import starts_with_setting_name
from browsercrawl.settings.scope import Seed
from browsercrawl.settings.url_input import mask_url_password, parse_user_url
from browsercrawl.util.formatting import truncate_list

_LINK = re.compile(
    r"""(?<![^\s,;|"])(?:
        \[[^\[\]\n]*+\]\( (?P<markdown>https?://(?:[^\s()]|\([^\s()]*+\))++) (?:[ ]"+[^"\n]*+"+)? \)
      | =HYPERLINK\([ ]* (?P<quote>""?)(?P<formula>[^"\n]++)(?P=quote) [ ]*
        (?:[,;][ ]* (?:(?P=quote).{0,1000}?(?P=quote) | [^"()\n]{0,100}) [ ]*)? \)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_TABLE_SEPARATOR = re.compile(
    r"^(?=.*---)[-|:+ ]+$", re.MULTILINE
)  # as under the headings of a Markdown table
_BULLET = re.compile(r"(?:[-+*\N{BULLET}\N{WHITE BULLET}\N{EN DASH}]|\(?\d{1,7}[.)])\s+(?:\[[ xX]\]\s+)?")


def strip_link_markup(text: str) -> str:
    """Replace Markdown links and HYPERLINK formulas with their URLs, preserving line numbers."""
    return _LINK.sub(_get_link_target, _TABLE_SEPARATOR.sub("", text))


def _get_link_target(link: re.Match[str]) -> str:
    if link["quote"] == '"':  # doubled quotes mean that the cell is already quoted
        return f'"{link["formula"]}"'
    return link["markdown"] or link["formula"]


def strip_bullet(line: str) -> str:
    return line[bullet.end() :] if (bullet := _BULLET.match(line)) else line


def strip_angle_brackets(cell: str) -> str:
    return cell[1:-1] if cell.startswith("<http") and cell.endswith(">") else cell


MAX_REPORTED_ERRORS = 20
SKIPPED_KEY = "skipped"
_SAMPLE_ROWS = 200
_MAX_ROW_LINES = 1000  # of a row whose quoted cells contain line breaks
# Text after a space is part of the URL, and not a note, if the URL is unfinished before it and ends after it.
_URL_WITH_SPACES = re.compile(
    r"https?://[^\s/]+/(?!.*://)\S*(?<!/)(?: [^\s]+)*? \S*(?:[/=&]\S*|\.[a-z]\w{1,4})", re.IGNORECASE
)
_URL_HEADING = re.compile(
    r"(seed|start|page|site|web)?[ _-]?(url|uri|seed|link|website|address|site|domain|host|page)s?:?"
)
_URL_LIKE = re.compile(r"(\S*://|https?\b|www\.|[+-]\w)", re.IGNORECASE)
_COMMENT = re.compile(r"(^|\s)#.*")
_SIGN_AND_SPACE = re.compile(r"[+-]\s")
_QUOTED = re.compile(r'"[^"]*"')
_BETWEEN_URLS = re.compile(r"(?<![\s,;])[\s,;]*\s(?=https?://)", re.IGNORECASE)
_NO_VALUE = {"n/a", "n.a.", "na", "nan", "none", "null", "-", "\N{EN DASH}", "\N{EM DASH}"}
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class SeedRow(NamedTuple):
    line: int
    cells: list[str]


class SeedTable(NamedTuple):
    headings: list[str]  # in lower case
    rows: list[SeedRow]
    has_columns: bool
    url_column: int | None  # None if every cell is a seed

    def parse_row(self, row: SeedRow) -> list[str]:
        """Absolute URLs and directives. Raises ValueError."""
        if self.has_columns:
            return _parse_table_row(row.cells, self.url_column, self.headings)
        return _parse_line(row.cells)


def read_seed_table(data: bytes, source_name: str) -> SeedTable:
    """Parse a list, dropping its title, comments and empty rows. Errors name `source_name`."""
    if data.startswith(_WORKBOOK_SIGNATURES):
        raise UsageError(f"{source_name} is a workbook or an archive. Save it as CSV or plain text.")
    text = strip_link_markup(strip_code_fences(io.StringIO(decode_text(data), newline=None).read()))
    lines = [line.strip(" ") for line in io.StringIO(text)]
    delimiter = _detect_delimiter(lines, source_name)
    rows = list(_parse_csv_rows(lines, delimiter) if delimiter else _parse_plain_rows(lines, source_name))
    headings, rows = _split_headings(rows, has_columns=bool(delimiter))
    return SeedTable(
        headings, rows, bool(delimiter), _detect_url_column(headings, rows) if delimiter else None
    )


def read_seeds(data: bytes, source_name: str) -> list[str | dict[str, Any]]:
    """The seeds and `+`/`-` directives of a list, and a `{"skipped": MESSAGE}` for each invalid line."""
    table = read_seed_table(data, source_name)
    keys = [re.sub(r"[ -]", "_", heading) for heading in table.headings]
    seeds: list[str | dict[str, Any]] = []
    error_messages: list[str] = []
    for row in table.rows:
        cells_by_heading = dict(zip(keys, row.cells, strict=False))
        seed_settings = {
            key: cells_by_heading[key].lower() for key in ("scope", "max_hops") if cells_by_heading.get(key)
        }
        try:
            seeds += [
                _add_seed_settings(url, seed_settings) if seed_settings else url
                for url in table.parse_row(row)
            ]
        except ValueError as error:
            error_messages.append(f"{source_name}, line {row.line}: {error}.")
            if row.cells[0].startswith("-") and not any(row.cells[1:]):
                raise UsageError(error_messages[-1]) from None  # skipping it would crawl what it excludes
    check_mostly_valid(len(seeds), error_messages)
    if not seeds:
        raise UsageError(f"{source_name} has no seeds. Put a URL on each line, or in one column.")
    return [*seeds, *({SKIPPED_KEY: message} for message in error_messages)]


def check_mostly_valid(valid_count: int, error_messages: list[str]) -> None:
    """Raises UsageError for a list with more invalid lines than valid ones, which may be the wrong file."""
    if len(error_messages) > valid_count:
        raise UsageError("\n".join(truncate_list(MAX_REPORTED_ERRORS, error_messages)))


def is_directive(text: str) -> bool:
    return text.startswith(("+", "-"))


def strip_comment(line: str) -> str:
    return _COMMENT.sub("", line) if "#" in line else line


def _is_url(text: str) -> bool:
    try:
        parse_user_url(text)
    except ValueError:
        return False
    return True


def _is_heading(cell: str) -> bool:
    return bool(_URL_HEADING.fullmatch(cell.lower()))


def _detect_delimiter(lines: list[str], source_name: str) -> str | None:
    """The column delimiter, or None for a plain list. Commas and semicolons are legal in URLs too."""
    uncommented = (strip_comment(line).rstrip() for line in lines)
    sample = list(islice((line for line in uncommented if line and not is_directive(line)), _SAMPLE_ROWS))
    votes = {delimiter: sum(_is_split_by(line, delimiter) for line in sample) for delimiter in "\t;,|"}
    best = max(votes, key=votes.__getitem__)
    if votes[best]:
        return best
    for delimiter in ";,":
        # In a list of plain URLs, neither would follow every one of them.
        pattern = delimiter if source_name.lower().endswith(".csv") else f"{delimiter}([A-Z]|https?://|$)"
        if sample and all(re.search(pattern, line) for line in sample):
            return delimiter
        counts = {line.partition("?")[0].rstrip(delimiter).count(delimiter) for line in sample}
        if len(sample) > 1 and len(counts) == 1 and counts != {0}:
            raise UsageError(
                f"{source_name}: every line has `{delimiter}`, which could separate columns or be part of "
                "the URL. Add a line of headings: `url` for one column, or "
                f"`url{delimiter}notes` for two."
            )
    return None


def _is_split_by(line: str, delimiter: str) -> bool:
    if delimiter not in _QUOTED.sub("", line) or (_is_url(line) and not re.search(r'[\s"]', line)):
        return False
    cells = [strip_angle_brackets(cell.strip(' "')) for cell in line.split(delimiter)]
    return any(_is_heading(cell) or (_is_url(cell) and not re.search(r"\s", cell)) for cell in cells)


def _parse_plain_rows(lines: list[str], source_name: str) -> Iterator[SeedRow]:
    texts = [strip_comment(line).strip() for line in lines]
    _check_ambiguous_bullets(texts, source_name)
    for number, line in enumerate(texts, start=1):
        text = strip_bullet(line).rstrip(",;").strip("\"'<>")
        if text.strip("\u200b\ufeff\x1a"):
            yield SeedRow(number, [text])


def _check_ambiguous_bullets(lines: list[str], source_name: str) -> None:
    """Among bare URLs, `- URL` may be meant as an exclusion, but would be read as a bulleted seed."""
    bullet_index = next((index for index, line in enumerate(lines) if _SIGN_AND_SPACE.match(line)), None)
    if bullet_index is not None and any(not is_directive(line) and _is_url(line) for line in lines):
        sign = lines[bullet_index][0]
        raise UsageError(
            f"{source_name}, line {bullet_index + 1}: `{sign}` could be a bullet or change the scope, "
            f"as other lines have none. Remove it for a seed, or write `{sign}URL` with no space."
        )


def _parse_csv_rows(lines: list[str], delimiter: str) -> Iterator[SeedRow]:
    lines = ["\n" if re.match(rf"#(?!{re.escape(delimiter)})", line) else line for line in lines]
    index = 0
    while index < len(lines):
        cells, line_count = _read_csv_row(lines, index, delimiter)
        if any(stripped := [strip_angle_brackets(cell.strip()) for cell in cells]):
            yield SeedRow(index + 1, stripped)
        index += line_count


def _read_csv_row(lines: list[str], start: int, delimiter: str) -> tuple[list[str], int]:
    """The cells of the row at `lines[start]`, and its number of lines."""
    make_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    row_lines = map(lines.__getitem__, range(start, min(start + _MAX_ROW_LINES, len(lines))))
    with suppress(csv.Error):
        reader = make_reader(row_lines, strict=True)
        return next(reader), reader.line_num
    # Spreadsheets accept stray quotes. An unclosed one is dropped, or it would hide later cells and rows.
    with suppress(csv.Error):
        line = lines[start].rstrip("\n")
        cells = next(make_reader([f"{line}\n"]))
        is_unclosed = cells[-1].endswith("\n")
        return next(make_reader([line.replace('"', "")])) if is_unclosed else cells, 1
    return [lines[start]], 1  # a cell is over the csv module's size limit


def _split_headings(rows: list[SeedRow], *, has_columns: bool) -> tuple[list[str], list[SeedRow]]:
    """The column headings, if there are any, and the rows below them and below any title."""
    headings: list[str] = []
    for index, row in enumerate(rows):
        may_be_labelled_seed = not has_columns and "://" in row.cells[0]
        if may_be_labelled_seed or not _is_title(row.cells):
            return headings, [row for row in rows[index:] if [c.lower() for c in row.cells] != headings]
        if _is_heading_row(headings) and not any(map(_is_heading, row.cells)):
            return headings, rows[index:]  # rows after the headings are data, so their errors are reported
        headings = [cell.lower() for cell in row.cells]
    return [], rows[-1:] if rows and not any(map(_is_heading, headings)) else []


def _is_heading_row(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(map(_is_heading, cells))


def _is_title(cells: list[str]) -> bool:
    if _is_heading_row(cells):  # beside `url`, `page.timeout` is a setting, not a host
        cells = [cell.partition(".")[0] if starts_with_setting_name(cell) else cell for cell in cells]
    if any(_URL_LIKE.match(cell) or _is_url(cell.partition(" ")[0]) for cell in cells):
        return False
    # One word in lower case is more likely a mistyped host.
    return len(cells) > 1 or " " in cells[0] or not cells[0].islower() or _is_heading(cells[0])


def _detect_url_column(headings: list[str], rows: list[SeedRow]) -> int | None:
    """The column of seeds, or None if there are no headings and every cell is one."""
    cells = [(index, cell) for row in rows[:_SAMPLE_ROWS] for index, cell in enumerate(row.cells) if cell]
    if not headings and all(_is_url(cell) for _, cell in cells):
        return None
    # Distinct values count, since a column of referring pages or contact addresses repeats itself.
    url_cells = {(index, cell) for index, cell in cells if _is_url(cell.partition(" ")[0])}
    counts = Counter(index for index, _ in url_cells)
    scores = counts + Counter(index for index, cell in url_cells if "://" in cell)
    named_columns = [
        index for index, heading in enumerate(headings) if _is_heading(heading) and counts[index]
    ]
    most_urls = max((counts[index] for index in named_columns), default=0)
    explicit = [
        index
        for index in named_columns
        if re.match(r"seed|ur[li]", headings[index]) and counts[index] > most_urls / 2
    ]
    fullest = [index for index in named_columns if counts[index] >= 0.9 * most_urls]
    return max(explicit or fullest or sorted(scores), key=scores.__getitem__, default=0)


def _parse_line(cells: list[str]) -> list[str]:
    words = cells[0].split()
    if len(words) > 1 and not all("://" in word or ("/" not in word and _is_url(word)) for word in words):
        if _URL_WITH_SPACES.fullmatch(cells[0]):
            return [parse_seed_or_directive(cells[0])]
        raise ValueError(
            f"`{mask_url_password(cells[0])}` is not a URL alone. Write a space in a URL as %20, and begin a "
            "comment with #"
        )
    return [parse_seed_or_directive(word) for word in words]


def _parse_table_row(cells: list[str], column: int | None, headings: list[str]) -> list[str]:
    cells = ["" if cell.lower() in _NO_VALUE else cell for cell in cells]
    if column is None:
        return [parse_seed_or_directive(cell) for cell in cells if cell]
    if is_directive(cells[0]) and not any(cells[1:]):
        return [parse_seed_or_directive(cells[0])]
    if any(cells[len(headings) :]) and _is_heading_row(headings):
        raise ValueError(
            "it has more cells than there are headings. Put quotes around a cell with a separator"
        )
    if column >= len(cells) or not cells[column]:
        if any("://" in cell for cell in cells):
            raise ValueError(f"the other rows have their URL in column {column + 1}. Move this one there")
        return []
    return [parse_seed_or_directive(url) for url in _BETWEEN_URLS.split(cells[column])]


def _add_seed_settings(url: str, seed_settings: dict[str, str]) -> dict[str, Any]:
    try:
        counts = {"max_hops": parse_count(seed_settings["max_hops"])} if "max_hops" in seed_settings else {}
        Seed.model_validate({"url": url, **seed_settings, **counts})
    except ValidationError as error:
        first = error.errors()[0]
        column = str(first["loc"][0])
        message = "Input should be a whole number" if first["type"].startswith("int_") else first["msg"]
        cell = mask_url_password(seed_settings.get(column, url))
        raise ValueError(f"{column} is `{cell}`: {message}. Correct the cell, or rename its column") from None
    return {"url": url, **seed_settings}


def parse_seed_or_directive(text: str) -> str:
    """An absolute URL, or a `+` or `-` line as it was written. Raises ValueError."""
    check_decoded(text)
    if not is_directive(text):
        return parse_user_url(text)
    if "(" not in text and not re.fullmatch(r"[+-]\w+", text):  # a literal SURT, or a top-level domain
        parse_user_url(text[1:])
    return text
