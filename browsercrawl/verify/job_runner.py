"""Runs a job for the CLI, the API and batches: the crawl, its verification, then the webhook."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from browsercrawl.crawl.cluster.webhook import post_webhook
from browsercrawl.crawl.crawler import Job
from browsercrawl.crawl.summary import CrawlSummary
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.model import Outcome
from browsercrawl.util.concurrency import run_until

if TYPE_CHECKING:
    from browsercrawl.verify.verifier import VerifyObserver


async def execute_job(
    job: Job,
    *,
    is_resumed: bool = False,
    retry: Collection[Outcome] = (),
    on_verify_start: Callable[[CrawlSummary], VerifyObserver] | None = None,
) -> CrawlSummary:
    """Before verification, `on_verify_start` receives the summary and returns the observer to use."""
    try:
        summary = await job.run(is_resumed=is_resumed, retry=retry)
        if job.settings.verify and summary.has_archive:
            observer = on_verify_start(summary) if on_verify_start else None
            await _verify_crawl(job, summary, observer)
    except UsageError:
        raise
    except BrowsercrawlError as error:
        location = job.settings.bucket or job.directory.path
        await _send_webhook(job, event="failed", out=location, error=str(error), exit_code=error.exit_code)
        raise
    event = "stopped" if summary.stopped else "finished"
    summary.remarks += await _send_webhook(job, event=event, out=summary.location, **summary.as_json())
    return summary


async def _verify_crawl(job: Job, summary: CrawlSummary, observer: VerifyObserver | None) -> None:
    """A request to stop the job cancels the verification."""
    from browsercrawl.verify.verifier import get_launch_options, verify_archive

    launch_options = get_launch_options(job.settings)
    verification = verify_archive(
        summary.folder, observer, new_browser=job.resources.new_browser, **launch_options
    )
    summary.verification = await run_until(verification, job.shutdown.requested.wait())
    if summary.verification is None:
        summary.stopped = f"{job.shutdown.reason} before the crawl was verified"


async def _send_webhook(job: Job, **payload: object) -> list[str]:
    """Returns the error message, if there is one."""
    error_message = await post_webhook(url, payload) if (url := job.settings.webhook) else None
    return [error_message] if error_message else []
