"""Progress on standard error: a live display on a terminal, and plain or JSON lines elsewhere."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from browsercrawl.cli.escaping import escape_unprintable
from browsercrawl.crawl.config import needs_browser
from browsercrawl.crawl.events import Event, Observer
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.frontier.models import Counts
from browsercrawl.model import Outcome, PageResult
from browsercrawl.settings.model import Settings
from browsercrawl.util.dates import format_date
from browsercrawl.util.formatting import format_size, truncate_text

if TYPE_CHECKING:
    import rich.progress

_LABEL_STYLES = {"complete": "green", "partial": "yellow", "warning": "yellow", "redirect": "dim"}
_INFO_LABELS = ("", "complete", "redirect", "good")


class ProgressReporter(Observer):
    def __init__(self, settings: Settings) -> None:
        self.is_verbose = settings.log_level in ("debug", "info")

    def print_message(self, text: str, label: str = "", **fields: object) -> None:
        """`fields` repeats the information in `text` as structured data, for JSON logs."""
        _write_to_stderr(f"{label:8} {text}" if label else text)

    def warn_about_settings(self, jobs: Sequence[Settings]) -> None:
        if any(not job.contact and not job.user_agent for job in jobs):
            self.print_message("Site owners cannot identify this crawl. Set --contact URL.")
        if any(not job.page.sandbox and needs_browser(job) for job in jobs):
            self.print_message(
                "Chromium runs without its sandbox. See docs/containers.md to enable it.", "warning"
            )

    def on_page(self, page: PageResult) -> None:
        if self.is_verbose or page.outcome is not Outcome.COMPLETE:
            detail = f"-> {page.redirect}" if page.redirect else page.reason
            text = f"{page.status or '---'} {page.url}  {detail}".rstrip()
            label = "redirect" if page.redirect else page.outcome
            self.print_message(
                escape_unprintable(truncate_text(text)),
                label,
                url=page.url,
                status=page.status,
                outcome=label,
            )

    def on_event(self, event: Event) -> None:
        text = f"{event.url}: {event.message}" if event.url else event.message
        self.print_message(escape_unprintable(truncate_text(text)), event.level, url=event.url)


class JsonProgressReporter(ProgressReporter):
    def print_message(self, text: str, label: str = "", **fields: object) -> None:
        level = (
            label if label in ("debug", "info", "error") else "info" if label in _INFO_LABELS else "warning"
        )
        log_as_json(level, text, **fields)


class LiveProgressReporter(ProgressReporter):
    def __init__(self, settings: Settings, bar: rich.progress.Progress) -> None:
        super().__init__(settings)
        self._bar, self._max_pages = bar, settings.max_pages
        self._task = bar.add_task("starting", total=None)

    def print_message(self, text: str, label: str = "", **fields: object) -> None:
        from rich.text import Text

        style = _LABEL_STYLES.get(label, "dim" if label in ("info", "debug") else "red")
        with suppress(OSError):
            self._bar.console.print(
                Text.assemble((f"{label:9}" if label else "", style), text), soft_wrap=True
            )

    def on_progress(self, counts: Counts) -> None:
        discovered_count = counts.pages + counts.active + counts.queued
        incomplete_count = counts.partial + counts.blocked + counts.failed
        statistics = [
            f"{counts.pages:,} done" + (f" ({incomplete_count:,} incomplete)" if incomplete_count else ""),
            f"{counts.queued:,} queued",
            format_size(counts.bytes),
            f"{counts.pages / max(counts.seconds, 1):.1f} pages/s",
        ]
        total = min(discovered_count, self._max_pages or discovered_count)
        self._bar.update(self._task, completed=counts.pages, total=total, description=", ".join(statistics))


def log_as_json(level: str, message: str, **fields: object) -> None:
    line = {"ts": format_date(datetime.now(UTC)), "level": level, "message": message} | fields
    _write_to_stderr(json.dumps({name: value for name, value in line.items() if value is not None}))


def _write_to_stderr(line: str) -> None:
    with suppress(OSError):  # a closed terminal or pipe must not stop the crawl
        click.echo(line, err=True)


@contextmanager
def open_progress(settings: Settings, *, live: bool = True) -> Iterator[ProgressReporter]:
    if settings.log_format == "json":
        reporter = JsonProgressReporter(settings)
        try:
            yield reporter
        except BrowsercrawlError as error:
            reporter.print_message(str(error), "error")
            raise SystemExit(error.exit_code) from None
        return
    if not (live and sys.stderr.isatty()):
        yield ProgressReporter(settings)
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(bar_width=16),
        progress.TextColumn("{task.description}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        yield LiveProgressReporter(settings, bar)
