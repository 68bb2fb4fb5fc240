"""Renders a crawl's report as a single, self-contained HTML file."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from browsercrawl import __version__
from browsercrawl.archive.pages import parse_pages
from browsercrawl.frontier.database import make_sqlite_url
from browsercrawl.frontier.reached_limits import LimitCollector, get_stopping_limit
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Outcome, PageResult
from browsercrawl.policy.unexplored import add_unexplored_counts, describe_counts
from browsercrawl.report.archive_stats import read_archive_stats
from browsercrawl.report.image_embedder import ImageEmbedder
from browsercrawl.report.page_rows import build_page_row
from browsercrawl.report.page_stats import build_timeline, group_incomplete_pages
from browsercrawl.report.verification import read_verification
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import atomic_write, read_complete_lines, wrap_write_errors
from browsercrawl.util import urls
from browsercrawl.util.dates import parse_date
from browsercrawl.util.formatting import format_count, format_duration

_MAX_THUMBNAIL_BYTES = 6_000_000
_MAX_COMPARISON_BYTES = 4_000_000
_MAX_EXAMPLES = 20


def write_report(directory: CrawlDirectory) -> Path:
    """Write reports/index.html, replacing any existing one. The crawl may be running."""
    path = directory.report_directory / "index.html"
    context = _build_archive_context(directory)
    context |= _build_frontier_context(directory, context["settings"], context["pages"].values())
    context |= {
        "style": _read_asset("report.css"),
        "script": _read_asset("report.js"),
        "script_digest": get_script_digest(),
    }
    chunks = _get_environment().get_template("report.html").generate(context)
    with wrap_write_errors(path):
        path.parent.mkdir(exist_ok=True)
        with atomic_write(path, private=directory.is_private) as file:
            file.writelines(chunk.encode(errors="replace") for chunk in chunks)
    return path


def _build_archive_context(directory: CrawlDirectory) -> dict[str, Any]:
    settings, verification = load_stored_settings(directory.job_file), read_verification(directory)
    results = list(
        {page.url: page for page in parse_pages(read_complete_lines(directory.pages_file))}.values()
    )
    pages = [page for page in results if not page.redirect]
    redirects = [page for page in results if page.redirect]
    replays = {page.url: page for page in verification.pages} if verification else {}
    thumbnails = ImageEmbedder(directory, _MAX_THUMBNAIL_BYTES)
    rows = [build_page_row(page, replays.get(page.url), thumbnails) for page in pages + redirects]
    archive_stats = read_archive_stats(directory)
    unexplored_counts: dict[str, int] = {}
    for page in pages:
        add_unexplored_counts(unexplored_counts, page)
    return {
        "name": directory.path.resolve().name,
        "sites": list(dict.fromkeys(urls.split_url(seed.url).authority for seed in settings.seeds)),
        "now": datetime.now(UTC),
        "settings": settings,
        "pages": {page.url: page for page in pages},
        "seed_errors": [page for page in pages if page.hops == 0 and (page.status or 0) >= 400],
        "outcomes": Counter(page.outcome for page in pages),
        "problems": group_incomplete_pages(pages),
        "unexplored": describe_counts(unexplored_counts),
        "timeline": build_timeline(pages),
        "rows": rows,
        "thumbnails": thumbnails,
        "archive_stats": archive_stats,
        "warc_count": len(archive_stats.warc_sizes),
        "warc_bytes": sum(archive_stats.warc_sizes.values()),
        "verification": verification,
        "comparisons": ImageEmbedder(directory, _MAX_COMPARISON_BYTES),
    }


def _build_frontier_context(
    directory: CrawlDirectory, settings: Settings, pages: Iterable[PageResult]
) -> dict[str, Any]:
    if not directory.state_file.exists():  # an archive may be kept without state.db
        return {
            "counts": None,
            "skipped": {},
            "cut_patterns": [],
            "paused": {},
            "limits": [],
            "unread_sitemaps": {},
        }
    with FrontierReader(make_sqlite_url(directory.state_file)) as frontier:
        counts, limits = frontier.get_counts(), LimitCollector(frontier)
        for page in pages:
            limits.add_page(page)
        return {
            "counts": counts,
            "stopping_limit": get_stopping_limit(counts, frontier.list_hosts(), settings),
            "limits": limits.get_limits(),
            "unread_sitemaps": frontier.get_unread_sitemaps(),
            "cut_patterns": frontier.list_cut_patterns(),
            "skipped": frontier.count_skipped_urls(),
            "skipped_urls": frontier.sample_skipped_urls(_MAX_EXAMPLES),
            "paused": frontier.get_paused_hosts(),
        }


def get_script_digest() -> str:
    """Return the Base64 SHA-256 of the report's script, for a Content-Security-Policy."""
    return b64encode(sha256(_read_asset("report.js").encode()).digest()).decode()


def _read_asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _format_day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


@cache  # so that a batch compiles the templates once, not once per job
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(Outcome=Outcome, max_examples=_MAX_EXAMPLES, version=__version__)
    environment.filters.update(
        parse_date=parse_date,
        number="{:,}".format,
        percent="{:.1%}".format,
        format_count=format_count,
        format_day=_format_day,
        format_time=lambda time: f"{_format_day(time)}, {time:%H:%M:%S} UTC",
        duration=format_duration,
    )
    return environment
