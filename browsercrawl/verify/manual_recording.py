"""Records what a person browses, as a new WARC file of an existing crawl or in a new directory."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from browsercrawl.browser.recording_window import BrowsedPage, RecordingWindow
from browsercrawl.crawl.artifacts import ArtifactWriter
from browsercrawl.crawl.control import STATE_KEY, CrawlState
from browsercrawl.crawl.crawler import Job
from browsercrawl.crawl.directory import lock_job_directory
from browsercrawl.crawl.events import Observer, PageLog
from browsercrawl.crawl.output import LocalOutput
from browsercrawl.crawl.worker import CaptureStack, open_capture_stack
from browsercrawl.errors import UsageError
from browsercrawl.frontier.client import AsyncFrontier, open_async_frontier
from browsercrawl.frontier.location import get_frontier_url
from browsercrawl.model import Candidate, PageResult, Verdict
from browsercrawl.policy.page_evaluation import evaluate_page
from browsercrawl.policy.scope import Scope
from browsercrawl.proxy.flow import to_request_url
from browsercrawl.report.html_report import write_report
from browsercrawl.request_log import Initiator, PagePolicy, RequestLog, TabState
from browsercrawl.storage.directory import acquire_directory_lock
from browsercrawl.util import urls
from browsercrawl.util.dates import format_date
from browsercrawl.warc.records import OPEN_SUFFIX

PageCallback = Callable[[PageResult], None]


async def record_browsing(job: Job, url: str, stop_requested: asyncio.Event, on_page: PageCallback) -> None:
    """Open `url` in a window. On return the WARC file is closed and indexed, and the report is current."""
    directory, settings = job.directory, job.settings
    if settings.bucket:
        raise UsageError("`record` writes to a local directory, but this job's output is in S3.")
    is_new = not directory.job_file.exists()
    with (
        lock_job_directory(directory, settings, is_resumed=False)
        if is_new
        else acquire_directory_lock(directory)
    ):
        if any(path.suffix == OPEN_SUFFIX for path in directory.list_warc_files()):
            raise UsageError(f"{directory.path} has open WARC files. Run `browsercrawl resume` on it first.")
        async with open_async_frontier(get_frontier_url(directory, settings), settings) as frontier:
            if is_new:
                await frontier.set_value(STATE_KEY, CrawlState.FINISHED)
            output = LocalOutput(directory)
            async with open_capture_stack(settings, job.resources, output, frontier, Observer()) as stack:
                await _Recorder(job, url, stack, frontier, on_page).run(stop_requested)
        await asyncio.to_thread(write_report, directory)


@dataclass
class _ExclusionPolicy(PagePolicy):
    """The job's exclusions apply to a person too. Its scope and robots.txt limit only the crawler."""

    scope: Scope

    async def may_load(self, url: str) -> Verdict:
        return self.scope.check_subresource(url)


class _Recorder:
    def __init__(
        self, job: Job, url: str, stack: CaptureStack, frontier: AsyncFrontier, on_page: PageCallback
    ) -> None:
        self._job, self._stack, self._frontier, self._on_page = job, stack, frontier, on_page
        self._secrets = job.resources.secrets
        self._request_log = RequestLog(url, tab_state=TabState(Initiator.USER))
        self._page_log = PageLog(job.directory, self._secrets)
        self._artifact_writer = ArtifactWriter(job.directory, stack.archive, self._secrets)
        self._commit_lock = asyncio.Lock()

    async def run(self, stop_requested: asyncio.Event) -> None:
        stack, settings, url = self._stack, self._job.settings, self._request_log.url
        assert stack.browser
        stack.archive.update_warcinfo({"description": "Browsed by hand, with `record`"})
        await stack.proxy.allow_seed_addresses([url])
        listener = await stack.proxy.open_listener()
        policy = _ExclusionPolicy(self._job.resources.scope)
        try:
            async with listener.capture_page(self._request_log, policy) as self._session:
                self._session.next_document_url = None  # the browser follows redirects and shows files itself
                await RecordingWindow(settings, self, stop_requested).browse(
                    url,
                    listener.url,
                    stack.proxy.spki,
                    stack.browser.get_user_agent(settings),
                    stack.browser.storage_state,
                )
        finally:
            self._protect_secrets()
            stack.crawl_log.log_requests(self._request_log, Candidate(url))
            await self._rewrite_page_log()

    def on_password(self, password: str) -> None:
        self._secrets.add(password)
        self._stack.proxy.add_manual_login([])
        self._protect_secrets()

    def on_login(self, url: str, cookies: Sequence[Mapping[str, Any]]) -> None:
        if page_url := urls.normalize_url(url):
            site = urls.get_registered_domain(urls.split_url(page_url).host)
            self._stack.proxy.add_manual_login(
                [cookie for cookie in cookies if f".{cookie['domain']}".endswith(f".{site}")]
            )

    def _protect_secrets(self) -> None:
        if self._secrets:
            self._job.directory.path.chmod(0o700)

    async def on_page(self, page: BrowsedPage) -> None:
        await self._session.wait_for_writes()
        url = urls.normalize_url(page.url)
        if not (url and self._job.resources.scope.should_store(url)):
            return
        if (request_log := self._select_requests(url, page)) is None:
            return
        document = request_log.documents[0]
        evaluation = evaluate_page(document, page.rendering, request_log.exchanges[1:])
        result = self._page_log.redact_page(
            PageResult(
                url,
                format_date(document.started),
                evaluation.outcome,
                document.status,
                page.rendering.title,
                evaluation.reason,
                media_type=document.media_type,
                notes=[*evaluation.notes, "recorded by hand"],
            )
        )
        self._protect_secrets()
        async with self._commit_lock:
            await self._commit_page(result, page, request_log)

    def _select_requests(self, url: str, page: BrowsedPage) -> RequestLog | None:
        """The requests from the page's own until its snapshot. None for the response to a POST form."""
        exchanges = [
            exchange for exchange in self._request_log.exchanges if exchange.started <= page.snapshot_time
        ]
        request_url = to_request_url(url)
        for index, document in reversed(list(enumerate(exchanges))):
            is_navigation = any(
                name.lower() == "upgrade-insecure-requests" for name, _ in document.request_headers
            )
            if document.url == request_url and is_navigation:
                if document.method != "GET" or document.status is None:
                    return None
                resources = [item for item in exchanges[index + 1 :] if item not in self._request_log.pending]
                return RequestLog(url, exchanges=[document, *resources], documents=[document])
        return None

    async def _commit_page(self, result: PageResult, page: BrowsedPage, request_log: RequestLog) -> None:
        archive = self._stack.archive
        await archive.sync()
        url_id = await self._frontier.run_sync(lambda frontier: frontier.add_manual_result(result))
        if url_id is not None:
            if request_log.documents[0].is_html:
                result = await self._artifact_writer.write_artifacts(
                    url_id, result, page.rendering, request_log
                )
                await archive.sync()
                await self._frontier.update_result(result)
            await self._rewrite_page_log()
        self._on_page(result)

    async def _rewrite_page_log(self) -> None:
        await self._frontier.run_sync(lambda frontier: self._page_log.rewrite(frontier.iter_results()))
