"""One crawl process. This module constructs and connects all the components."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from browsercrawl.archive.crawl_log import CrawlLog
from browsercrawl.archive.secret_filter import persist_tokens
from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.browser.launch import find_chromium
from browsercrawl.browser.pool import BrowserPool, NewBrowser
from browsercrawl.crawl import identity
from browsercrawl.crawl.artifacts import ArtifactWriter, Processors
from browsercrawl.crawl.auth.expiry import SessionExpiryHandler
from browsercrawl.crawl.auth.session import LoginSession
from browsercrawl.crawl.block_detection import BlockDetector
from browsercrawl.crawl.cluster.output import SharedDirectoryOutput
from browsercrawl.crawl.commit import PageCommitter
from browsercrawl.crawl.config import LiveConfig, WorkerConfig, needs_browser
from browsercrawl.crawl.control_poller import ControlPoller
from browsercrawl.crawl.events import EventLog, Observer, PageLog
from browsercrawl.crawl.output import LocalOutput
from browsercrawl.crawl.pipeline import PagePipeline, Slot
from browsercrawl.crawl.redirect_chain import RedirectChain
from browsercrawl.crawl.repeat_loads import RepeatLoader
from browsercrawl.crawl.request_policy import ChainPolicy
from browsercrawl.crawl.robots import RobotsCache
from browsercrawl.crawl.scheduler import Scheduler
from browsercrawl.crawl.shutdown import Shutdown
from browsercrawl.crawl.sitemaps import SitemapDiscovery, SitemapReader
from browsercrawl.crawl.speculative import SpeculativeFetcher
from browsercrawl.crawl.speculative_sources import create_sources
from browsercrawl.crawl.subresources import SubresourceHistory
from browsercrawl.errors import StorageError
from browsercrawl.frontier.client import AsyncFrontier, open_async_frontier
from browsercrawl.frontier.models import Finished
from browsercrawl.policy.scope import Scope
from browsercrawl.proxy.server import RecordingProxy, get_spki_hash, validate_proxy_files
from browsercrawl.settings.loading import get_secret_values
from browsercrawl.settings.login_state import LoginState, read_login_state
from browsercrawl.settings.model import Settings
from browsercrawl.storage.job_file import list_ancestors
from browsercrawl.util.concurrency import run_until
from browsercrawl.util.redaction import Secrets
from browsercrawl.util.retry import RetryPolicy


@dataclass(frozen=True)
class JobResources:
    """What `validate_job` loads from a job's settings."""

    scope: Scope
    processors: Processors
    login_state: LoginState
    secrets: Secrets
    new_browser: NewBrowser


def validate_job(settings: Settings, new_browser: NewBrowser = BrowserPool) -> JobResources:
    """Load the plug-ins and files that `settings` name, so that errors occur before anything is written."""
    scope, processors = Scope(settings), Processors(settings.processors)
    validate_proxy_files(settings)
    login_state = read_login_state(settings)
    if needs_browser(settings) or settings.logins:
        find_chromium(settings.browser)
    secrets = Secrets()
    for value in get_secret_values(settings):
        secrets.add(value)
    return JobResources(scope, processors, login_state, secrets, new_browser)


@dataclass(frozen=True)
class CaptureStack:
    """The open components that fetch and record requests, for a crawl and for `verify --patch`."""

    archive: ArchiveWriter
    proxy: RecordingProxy
    browser: BrowserPool | None
    session: LoginSession
    robots: RobotsCache
    crawl_log: CrawlLog
    events: EventLog

    async def open_slot(self) -> Slot:
        listener = await self.proxy.open_listener()
        return Slot(listener, self.browser.create_tab(listener.url, self.session) if self.browser else None)


@asynccontextmanager
async def open_capture_stack(
    settings: Settings,
    resources: JobResources,
    output: LocalOutput,
    frontier: AsyncFrontier,
    observer: Observer,
) -> AsyncIterator[CaptureStack]:
    directory, secrets = output.directory, resources.secrets
    events = EventLog(directory, settings.log_level, secrets, observer)
    browser = None
    if needs_browser(settings):
        browser = resources.new_browser(settings, get_spki_hash(), identity.get_product_token(settings))
        browser.templates.connect_store(frontier.merge_template_states)
    get_user_agent = browser.get_user_agent if browser else identity.get_fallback_user_agent
    with persist_tokens(secrets, directory, list_ancestors(settings.since)):
        async with (
            ArchiveWriter(directory, output.adjust_settings(settings), output.shared_output) as archive,
            RecordingProxy(settings, archive, secrets, get_user_agent) as proxy,
            browser or nullcontext(),
        ):
            browser_version = browser.version if browser else None
            archive.update_warcinfo(
                identity.make_warcinfo(settings, get_user_agent(settings), browser_version)
            )
            session = LoginSession(settings, resources.login_state, secrets, proxy, browser, frontier, events)
            await session.start()
            crawl_log = CrawlLog(directory, secrets)
            robots = RobotsCache(settings, frontier, proxy.client, crawl_log)
            yield CaptureStack(archive, proxy, browser, session, robots, crawl_log, events)


class Worker:
    def __init__(
        self,
        config: WorkerConfig,
        resources: JobResources,
        frontier: AsyncFrontier,
        events: EventLog,
        shutdown: Shutdown,
    ) -> None:
        self.config, self.frontier, self.events, self.shutdown = config, frontier, events, shutdown
        self.live_config = LiveConfig(config.settings, resources.scope, config.job_version)
        self.scheduler: Scheduler | None = None
        """Set once the browser has started and the logins have succeeded."""
        self._resources = resources
        self._active_chains: set[RedirectChain] = set()

    async def run(self) -> Finished | None:
        """Returns how the crawl ended, or None if this worker was stopped first."""
        frontier = self.frontier
        if not await frontier.send_heartbeat():
            return Finished()
        counts = await frontier.get_counts()
        if self.shutdown.requested.is_set() or not (counts.queued or counts.active):  # start no browser
            await frontier.unregister_workers(self.config.worker_id)
            return None if self.shutdown.requested.is_set() else Finished()
        async with (
            self._stay_registered(),  # outermost, or pages would count as lost during the last upload
            self._open_output() as output,
            open_capture_stack(
                self.live_config.settings, self._resources, output, frontier, self.events.observer
            ) as stack,
        ):
            return await self._crawl_pages(stack, output)

    def make_child_config(self, process_index: int) -> WorkerConfig:
        live = self.live_config
        return replace(
            self.config, settings=live.settings, job_version=live.job_version, process_index=process_index
        )

    async def upload_orphaned_files(self) -> None:
        """Upload what dead workers left on this disk, if the crawl is in a bucket."""
        if self.config.settings.bucket:
            from browsercrawl.crawl.cluster.s3_output import upload_orphaned_files  # needs boto3

            await upload_orphaned_files(self.config, self.frontier)

    def _open_output(self) -> AbstractAsyncContextManager[LocalOutput]:
        if self.config.is_sole_writer:
            return nullcontext(LocalOutput(self.config.directory))
        if self.config.settings.bucket:
            from browsercrawl.crawl.cluster.s3_output import open_s3_output  # needs boto3

            return open_s3_output(self.config, self.frontier)
        return nullcontext(SharedDirectoryOutput(self.config.directory))

    @asynccontextmanager
    async def _stay_registered(self) -> AsyncIterator[None]:
        heartbeat_task = asyncio.create_task(self._send_heartbeats())
        try:
            yield
        finally:
            heartbeat_task.cancel()
            with suppress(StorageError):  # the registration then expires
                await self.frontier.unregister_workers(self.config.worker_id)

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(self.config.settings.cluster.lease / 4)
            leases = [lease for chain in self._active_chains for lease in chain.leases.values()]
            try:
                if not await self.frontier.send_heartbeat(leases):
                    self.shutdown.request("the crawl ended after this worker's lease expired", immediate=True)
            except StorageError as error:
                self.shutdown.request(str(error).rstrip("."), immediate=True)

    async def _crawl_pages(self, stack: CaptureStack, output: LocalOutput) -> Finished | None:
        pipeline = self._build_pipeline(stack, output)
        await self.frontier.run_sync(
            lambda frontier: pipeline.block_detector.load_results(frontier.iter_results())
        )
        self.scheduler = Scheduler(
            self.config, self.live_config, self.frontier, pipeline, stack.open_slot, self.shutdown
        )
        poller = ControlPoller(
            directory=self.config.directory,
            output_path=output.directory.path,
            live_config=self.live_config,
            frontier=self.frontier,
            proxy=stack.proxy,
            scheduler=self.scheduler,
            shutdown=self.shutdown,
            events=stack.events,
        )
        return await run_until(
            self.scheduler.run(),
            poller.run(),
            output.run_sync_loop(stack.archive, self.frontier),
            self.shutdown.immediate.wait(),
        )

    def _build_pipeline(self, stack: CaptureStack, output: LocalOutput) -> PagePipeline:
        live_config, frontier, secrets = self.live_config, self.frontier, self._resources.secrets
        client, cookies = stack.proxy.client, stack.proxy.cookies
        session, robots, events = stack.session, stack.robots, stack.events
        page_log = PageLog(output.directory, secrets)
        committer = PageCommitter(
            live_config=live_config,
            frontier=frontier,
            archive=stack.archive,
            secret_links=session.links,
            encode_cookie_state=cookies.encode_state,
            discover_sitemaps=SitemapDiscovery(live_config, frontier).queue_sitemaps,
            page_log=page_log,
            crawl_log=stack.crawl_log,
            events=events,
        )
        return PagePipeline(
            live_config=live_config,
            output_path=output.directory.path,
            frontier=frontier,
            client=client,
            session=session,
            events=events,
            active_chains=self._active_chains,
            decode_cookie_state=cookies.decode_state,
            make_policy=partial(
                ChainPolicy,
                live_config=live_config,
                frontier=frontier,
                robots_cache=robots,
                session=session,
                encode_cookie_state=cookies.encode_state,
                committer=committer,
                events=events,
            ),
            sitemap_reader=SitemapReader(frontier, client, robots, session.links, committer, events),
            subresource_history=SubresourceHistory(stack.proxy.is_archived),
            speculative_fetcher=SpeculativeFetcher(
                create_sources(stack.archive, secrets), client, frontier, robots, stack.proxy.is_archived
            ),
            repeat_loader=RepeatLoader(frontier),
            expiry_handler=SessionExpiryHandler(session, client, committer, self._active_chains, events),
            artifact_writer=ArtifactWriter(output.directory, stack.archive, secrets),
            processors=self._resources.processors,
            block_detector=BlockDetector(live_config, frontier, client, robots, page_log.redact_page, events),
            committer=committer,
        )


@asynccontextmanager
async def open_worker(
    config: WorkerConfig, resources: JobResources, observer: Observer, shutdown: Shutdown
) -> AsyncIterator[Worker]:
    """Connect to the frontier. `resources` must come from `config.settings`."""
    settings, loop = config.settings, asyncio.get_running_loop()
    events = EventLog(config.directory, settings.log_level, resources.secrets, observer)
    retry_policy = RetryPolicy(
        settings.cluster.outage,
        is_cancelled=shutdown.immediate.is_set,
        on_outage=lambda message: loop.call_soon_threadsafe(events.warning, message),
    )
    async with open_async_frontier(config.frontier_url, settings, config.worker_id, retry_policy) as frontier:
        yield Worker(config, resources, frontier, events, shutdown)
