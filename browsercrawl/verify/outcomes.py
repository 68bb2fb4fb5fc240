"""Makes a partial page complete once a patch has fetched everything that it lacked."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from browsercrawl.crawl.crawler import Job
from browsercrawl.crawl.events import PageLog
from browsercrawl.frontier.client import open_async_frontier
from browsercrawl.frontier.frontier import Frontier
from browsercrawl.frontier.location import get_frontier_url
from browsercrawl.model import Outcome
from browsercrawl.verify.captured_page import CapturedPage

_PATCH_NOTE = "what it lacked was fetched after the crawl, by `verify --patch`"


def list_completed_urls(pages: Iterable[CapturedPage]) -> list[str]:
    return [
        page.page.url
        for page in pages
        if page.page.outcome is Outcome.PARTIAL and page.has_only_repaired_losses
    ]


async def mark_pages_complete(job: Job, page_urls: Collection[str]) -> None:
    """Updates the frontier and pages.jsonl, from which the reports and a WACZ take their outcomes."""
    page_log = PageLog(job.directory, job.resources.secrets)

    def update_results(frontier: Frontier) -> None:
        for page in [page for page in frontier.iter_results() if page.url in page_urls]:
            notes = [*page.notes, _PATCH_NOTE]
            frontier.update_result(
                replace(page, outcome=Outcome.COMPLETE, reason="", retryable=False, notes=notes)
            )
        page_log.rewrite(frontier.iter_results())

    frontier_url = get_frontier_url(job.directory, job.settings)
    async with open_async_frontier(frontier_url, job.settings) as frontier:
        await frontier.run_sync(update_results)
