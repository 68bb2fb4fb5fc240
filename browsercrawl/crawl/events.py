"""Reports a crawl's progress: to logs/events.jsonl, to pages.jsonl and to an `Observer`."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Literal, get_args

from browsercrawl.archive.secret_filter import load_fingerprints
from browsercrawl.frontier.models import Counts
from browsercrawl.model import Outcome, PageResult
from browsercrawl.storage.append_only_file import AppendOnlyFile
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, wrap_write_errors
from browsercrawl.util.dates import format_date
from browsercrawl.util.redaction import Secrets

Level = Literal["debug", "info", "warning", "error"]
_LEVELS = get_args(Level)


@dataclass(frozen=True)
class Event:
    ts: str
    level: Level
    message: str
    url: str | None = None


class Observer:
    """Subclass it to follow a crawl. Its methods are called on the event loop, so they must be quick."""

    def on_page(self, page: PageResult) -> None:
        """Called when `page` is finished and its records are on disk."""

    def on_event(self, event: Event) -> None:
        """Called for each event other than a page's result, at or above the job's `log_level`."""

    def on_progress(self, counts: Counts) -> None:
        """Called about twice a second with the crawl's totals."""


class EventLog:
    """Writes redacted events to logs/events.jsonl, and passes them to `observer`."""

    def __init__(self, directory: CrawlDirectory, level: Level, secrets: Secrets, observer: Observer) -> None:
        self._file = AppendOnlyFile(directory.log_directory / "events.jsonl")
        self._enabled_levels = _LEVELS[_LEVELS.index(level) :]
        self._secrets = secrets
        self.observer = observer

    def debug(self, message: str, url: str | None = None) -> None:
        self._emit_event("debug", message, url)

    def info(self, message: str, url: str | None = None) -> None:
        self._emit_event("info", message, url)

    def warning(self, message: str, url: str | None = None) -> None:
        self._emit_event("warning", message, url)

    def error(self, message: str, url: str | None = None, traceback: str | None = None) -> None:
        self._emit_event("error", message, url, traceback=traceback)

    def log_page(self, page: PageResult) -> None:
        level: Level = "info" if page.outcome is Outcome.COMPLETE else "warning"
        self._write_event(
            level, f"page {page.outcome}", page.url, status=page.status, reason=page.reason, notes=page.notes
        )
        self.observer.on_page(page)

    def _emit_event(self, level: Level, message: str, url: str | None, **details: object) -> None:
        if event := self._write_event(level, message, url, **details):
            self.observer.on_event(event)

    def _write_event(self, level: Level, message: str, url: str | None, **details: object) -> Event | None:
        if level not in self._enabled_levels:
            return None
        redact = self._secrets.redact
        event = Event(format_date(datetime.now(UTC)), level, redact(message), url and redact(url))
        fields = asdict(event) | self._secrets.redact_fields(details)
        self._file.append([json.dumps({name: value for name, value in fields.items() if value})])
        return event


class PageLog:
    """Writes pages.jsonl. The frontier is the source of truth, so the file can always be rebuilt."""

    def __init__(self, directory: CrawlDirectory, secrets: Secrets) -> None:
        self._file, self._secrets = AppendOnlyFile(directory.pages_file), secrets
        self._directory = directory

    def append(self, page: PageResult) -> None:
        self._file.append([_serialize_page(page)])

    def rewrite(self, pages: Iterable[PageResult]) -> None:
        load_fingerprints(self._secrets, [self._directory])  # those of other workers and earlier runs
        with wrap_write_errors(self._file.path), atomic_write(self._file.path) as file:
            file.writelines(f"{_serialize_page(self.redact_page(page))}\n".encode() for page in pages)

    def redact_page(self, page: PageResult) -> PageResult:
        if not self._secrets:
            return page
        redact = self._secrets.redact
        return replace(
            page,
            url=redact(page.url),
            title=redact(page.title),
            reason=redact(page.reason),
            via=page.via and redact(page.via),
            redirect=page.redirect and redact(page.redirect),
            notes=[*map(redact, page.notes)],
            unexplored=[{**group, "labels": [*map(redact, group["labels"])]} for group in page.unexplored],
        )


def _serialize_page(page: PageResult) -> str:
    return json.dumps(asdict(page))
