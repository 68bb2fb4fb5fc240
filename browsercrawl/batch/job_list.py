"""Parses a job list: a spreadsheet, one URL per line, or YAML."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from browsercrawl.errors import UsageError
from browsercrawl.settings import schema, seed_list
from browsercrawl.settings.files import decode_text, strip_code_fences
from browsercrawl.settings.layer import SettingsLayer
from browsercrawl.settings.model import Settings
from browsercrawl.settings.profiles import parse_document
from browsercrawl.settings.yaml_reader import KeyPath

MAX_JOBS = 100_000
_ROW_KEYS = {"name": "name", "profile": "profile", "extends": "profile", "url": "seeds", "urls": "seeds"}
_LOOKS_LIKE_YAML = re.compile(r"^(-\s|(jobs|defaults):\s)|\A\s*(\[|\{)", re.MULTILINE)


@dataclass
class JobEntry:
    """One parsed row, before validation."""

    source: str  # the list's path and line number, for messages
    layer: SettingsLayer
    name: str | None
    profile: str | None


@dataclass
class JobList:
    path: Path
    entries: list[JobEntry] = field(default_factory=list)
    defaults: list[SettingsLayer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped_rows: list[str] = field(default_factory=list)  # a message for each row with an invalid URL
    errors: dict[str, None] = field(default_factory=dict)  # an ordered set

    def add_error(self, error: object) -> None:
        """Record `error` and continue, so that one run reports several."""
        self.errors[str(error)] = None
        if len(self.errors) >= seed_list.MAX_REPORTED_ERRORS:
            self.raise_errors()

    def raise_errors(self) -> None:
        if self.errors:
            suffix = " There may be more errors further down." * (
                len(self.errors) >= seed_list.MAX_REPORTED_ERRORS
            )
            raise UsageError("\n".join([*self.errors, f"No job was started.{suffix}"]))


def read_job_list(data: bytes, path: Path) -> JobList:
    """Relative paths in the list are resolved against the directory of `path`."""
    suffix = path.suffix.lower()
    is_yaml = suffix in (".yaml", ".yml", ".json") or (
        suffix not in (".csv", ".tsv") and _LOOKS_LIKE_YAML.search(strip_code_fences(decode_text(data)))
    )
    job_list = _read_yaml(data, path) if is_yaml else _read_table(data, path)
    if not job_list.entries and not job_list.errors:
        raise UsageError(f"{path} has no jobs. Put a URL on each row.")
    return job_list


def _read_table(data: bytes, path: Path) -> JobList:
    table, job_list = seed_list.read_seed_table(data, str(path)), JobList(path)
    _check_row_count(len(table.rows), path)
    columns = _map_setting_columns(table, path, job_list) if table.url_column is not None else {}
    for row in table.rows:
        source = f"{path}, line {row.line}"
        cells = {columns[index]: cell for index, cell in enumerate(row.cells) if cell and index in columns}
        try:
            seed_urls = table.parse_row(row)
        except ValueError as error:
            job_list.skipped_rows.append(f"{source}: {error}.")
            continue
        try:
            if not seed_urls and cells.keys() - {"name"}:
                raise ValueError("it has settings but no URL. Add one, or remove the row")
            if not seed_urls:
                job_list.warnings.append(f"{source} has no URL, and is skipped.")
            for url in seed_urls:
                layer = SettingsLayer(source, path.parent)
                job_list.entries.append(_make_entry({"url": [url]} | cells, source, layer))
        except ValueError as error:
            job_list.add_error(f"{source}: {error}.")
        except UsageError as error:
            job_list.add_error(error)
    seed_list.check_mostly_valid(len(table.rows) - len(job_list.skipped_rows), job_list.skipped_rows)
    return job_list


def _map_setting_columns(table: seed_list.SeedTable, path: Path, job_list: JobList) -> dict[int, str]:
    """Map column indexes to setting keys. Other columns are ignored, unless they resemble a setting."""
    columns: dict[int, str] = {}
    ignored = []
    used_columns = {index for row in table.rows for index, cell in enumerate(row.cells) if cell}
    for index in sorted(used_columns - {table.url_column}):
        heading = table.headings[index] if index < len(table.headings) else ""
        if not heading or heading.startswith("#"):
            ignored.append(heading or f"column {index + 1}")
        elif schema.normalize_key(heading) in map(schema.normalize_key, columns.values()):
            raise UsageError(f"{path}: two columns are headed `{heading}`. Keep one of them.")
        elif heading in _ROW_KEYS or schema.starts_with_setting_name(heading):
            columns[index] = heading
        elif (suggestion := schema.format_unknown_setting_hint(heading, Settings)).endswith("?"):
            raise UsageError(
                f"{path}: the column `{heading}` is not a setting. {suggestion} "
                "If it holds notes, begin its heading with #."
            )
        else:
            ignored.append(heading)
    if ignored:
        job_list.warnings.append(
            f"These columns of {path} name no setting, and are ignored: {', '.join(ignored)}."
        )
    return columns


def _read_yaml(data: bytes, path: Path) -> JobList:
    document, job_list = parse_document(data, path), JobList(path)
    lines_by_parent = _group_line_numbers(document.lines)
    items, key_path = document.value or [], tuple[str, ...]()
    if isinstance(items, dict):
        keys = {key.lower(): key for key in items}
        if keys.keys() - {"defaults"} != {"jobs"}:
            raise UsageError(
                f"{path} is not a list of jobs. Write `- url: ...` for each, under `jobs:` if there are "
                "`defaults:`. A single job file is for `browsercrawl crawl --job`."
            )
        defaults = items.get(keys.get("defaults")) or {}
        if not isinstance(defaults, dict):
            raise UsageError(f"{path}: put `name: value` lines under `defaults:`, indented.")
        if defaults:
            job_list.defaults = [
                SettingsLayer(str(path), path.parent, lines_by_parent[keys["defaults"],]).read(defaults)
            ]
        items, key_path = items[keys["jobs"]] or [], (keys["jobs"],)
    if not isinstance(items, list):
        raise UsageError(f"{path} is not a list of jobs. Begin each with `- `, as in `- url: example.org`.")
    _check_row_count(len(items), path)
    for index, item in enumerate(items):
        if item is None:
            continue
        lines = lines_by_parent.get((*key_path, index), {})
        source = f"{path}, line {lines[()]}" if lines else str(path)
        try:
            values = item if isinstance(item, dict) else {"url": item}
            job_list.entries.append(_make_entry(values, source, SettingsLayer(str(path), path.parent, lines)))
        except ValueError as error:
            job_list.add_error(f"{source}: {error}.")
        except UsageError as error:
            job_list.add_error(error)
    return job_list


def _group_line_numbers(lines: dict[KeyPath, int]) -> dict[KeyPath, dict[KeyPath, int]]:
    """Group line numbers under each key path that can hold a job or the defaults."""
    lines_by_parent: dict[KeyPath, dict[KeyPath, int]] = {}
    for key_path, line in lines.items():
        for depth in range(1, min(len(key_path), 2) + 1):
            relative_path = key_path[depth:]
            if relative_path and _ROW_KEYS.get(schema.normalize_key(str(relative_path[0]))) == "seeds":
                relative_path = ("seeds", *relative_path[1:])
            lines_by_parent.setdefault(key_path[:depth], {})[relative_path] = line
    return lines_by_parent


def _make_entry(raw_values: dict[str, Any], source: str, layer: SettingsLayer) -> JobEntry:
    values = {_ROW_KEYS.get(schema.normalize_key(key), key): value for key, value in raw_values.items()}
    if len(values) < len(raw_values):
        raise ValueError("its URL or its profile is given twice. Keep one")
    name, profile = values.pop("name", None), values.pop("profile", None)
    if not isinstance(name, str | None) or not isinstance(profile, str | None):
        raise ValueError("`name` and `profile` must each be a string")
    return JobEntry(source, layer.read(values), name, profile)


def _check_row_count(row_count: int, path: Path) -> None:
    if row_count > MAX_JOBS:
        raise UsageError(f"{path} has {row_count:,} rows, and a batch takes at most {MAX_JOBS:,}. Split it.")
