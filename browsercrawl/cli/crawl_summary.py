"""The summary printed after a crawl: what was captured, what was not and why, and suggested commands."""

import json
import shlex
from collections.abc import Iterator

from browsercrawl.crawl.summary import CrawlSummary
from browsercrawl.frontier.cut_patterns import format_cut_patterns
from browsercrawl.policy.unexplored import describe_counts
from browsercrawl.util.formatting import (
    format_count,
    format_duration,
    format_size,
    truncate_list,
    truncate_text,
)

_MAX_LISTED_ITEMS = 10
_MAX_LINE_LENGTH = 600


def format_crawl_summary(summary: CrawlSummary, *, will_verify: bool) -> Iterator[str]:
    counts = summary.counts
    if summary.stopped:
        yield f"Stopped early: {summary.stopped}."
    if summary.captured:
        outcomes = {name: getattr(counts, name) for name in ("complete", "partial", "blocked", "failed")}
        yield (
            f"{format_count(counts.pages, 'page')} in {summary.location}: "
            + ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count)
            + f" ({format_size(counts.bytes)} in {format_duration(counts.seconds)})"
        )
    else:
        yield f"Nothing was captured in {summary.location}."
    for page in summary.problems[:_MAX_LISTED_ITEMS]:
        yield truncate_text(f"  {page.outcome:8} {page.url}: {page.reason}", _MAX_LINE_LENGTH)
    if (unlisted_count := counts.pages - counts.complete - _MAX_LISTED_ITEMS) > 0:
        yield f"  and {unlisted_count:,} more, in pages.jsonl"
    if summary.skipped_seeds:
        yield f"Skipped {format_count(len(summary.skipped_seeds), 'invalid line')} of the seed list:"
        for message in truncate_list(_MAX_LISTED_ITEMS, summary.skipped_seeds):
            yield truncate_text(f"  {message}", _MAX_LINE_LENGTH)
    for url, status in list(summary.seed_errors.items())[:_MAX_LISTED_ITEMS]:
        yield truncate_text(
            f"A seed returned HTTP {status}, so only its error page is archived: {url}", _MAX_LINE_LENGTH
        )
    if len(summary.seed_errors) > _MAX_LISTED_ITEMS:
        yield "  and more seeds, in pages.jsonl"
    if error_page_count := summary.error_pages - sum(summary.unauthorized.values()):
        yield f"{format_count(error_page_count, 'complete page')} returned an HTTP error such as 404."
    for host, page_count in list(summary.unauthorized.items())[:_MAX_LISTED_ITEMS]:
        yield f"{host} returned HTTP 401 for {format_count(page_count, 'page')}: check `credentials`."
    yield from _format_omissions(summary)
    yield from summary.remarks
    if summary.wacz:
        yield f"WACZ: {summary.wacz}"
    if summary.report and summary.captured and not will_verify:  # verify prints the path itself
        yield f"Report: {summary.report}"
    if commands := list(_suggest_commands(summary, will_verify)):
        yield "Next:"
        yield from (f"  browsercrawl {command}" for command in commands)


def _format_omissions(summary: CrawlSummary) -> Iterator[str]:
    if summary.limit:
        yield f"Reached {summary.limit}, with {format_count(summary.counts.queued, 'URL')} still queued."
    if summary.limits:
        yield "Limits reached:"
    for limit in summary.limits:
        yield f"  {format_count(limit.count, limit.unit)}: {truncate_text(limit.message, _MAX_LINE_LENGTH)}"
        if limit.example:
            yield truncate_text(
                f"    {'such as ' if limit.count > 1 else ''}{limit.example}", _MAX_LINE_LENGTH
            )
    if summary.unexplored:
        total = format_count(sum(summary.unexplored.values()), "control")
        yield f"Did not explore {total}, listed in pages.jsonl:"
        yield from (f"  {count:>6,}  {reason}" for reason, count in describe_counts(summary.unexplored))
    if summary.unread_sitemaps:
        yield "Pages may be missing, as these sitemaps were not read completely:"
        sitemaps = [f"{url}: {reason}" for url, reason in summary.unread_sitemaps.items()]
        yield from (
            truncate_text(f"  {line}", _MAX_LINE_LENGTH)
            for line in truncate_list(_MAX_LISTED_ITEMS, sitemaps)
        )
    for host, reason in list(summary.paused_hosts.items())[:_MAX_LISTED_ITEMS]:
        yield f"Paused {host}, with its queue kept: {reason}."
    yield from format_cut_patterns(summary.cut_patterns, _MAX_LISTED_ITEMS)
    if summary.skipped:
        yield f"Skipped {format_count(sum(summary.skipped.values()), 'URL')}:"
        yield from (
            f"  {count:>6,}  {reason}" for reason, count in list(summary.skipped.items())[:_MAX_LISTED_ITEMS]
        )


def _suggest_commands(summary: CrawlSummary, will_verify: bool) -> Iterator[str]:
    directory, counts = shlex.quote(summary.location), summary.counts
    if summary.stopped:
        yield f"resume {directory}    # continue"
    elif summary.paused_hosts:
        yield f"resume {directory}    # continue, once the paused hosts are available"
    elif counts.failed or counts.blocked:
        yield f"resume {directory} --retry    # retry failed and blocked pages"
    elif summary.unread_sitemaps or summary.retryable_count:
        yield f"resume {directory} --retry    # retry the pages and sitemaps that were unavailable"
    elif summary.limit == "max_pages":
        yield f"resume {directory} --max-pages {2 * counts.pages}    # continue with a higher limit"
    if counts.partial and not summary.stopped:
        yield f"resume {directory} --retry-partial    # capture partial pages again"
    if host := next(iter(summary.unauthorized), None):
        credentials = shlex.quote(
            f"credentials=[{{host: {json.dumps(host)}, username: NAME, password: {{env: PASSWORD}}}}]"
        )
        yield f"resume {directory} --retry --set {credentials}    # sign in as NAME, with $PASSWORD"
    if summary.has_archive:
        if not will_verify:
            yield f"verify {directory}    # check that each page replays"
        yield f"replay {directory} --web    # browse the archive"
        yield f"ls {directory}    # list the captures"
        if not summary.wacz:
            yield f"export {directory}    # create a WACZ file for ReplayWeb.page"
    if summary.skipped:
        yield f"why {directory} URL    # explain why a URL was crawled or skipped"
