"""Replays archived pages in concurrent Chromium tabs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress

from browsercrawl.browser.pool import BrowserPool, NewBrowser, StorageState, Tab
from browsercrawl.browser.reader import Device, DirectView, Page, open_reader_page
from browsercrawl.browser.replay import create_isolated_tab, make_replay_script, replay_page
from browsercrawl.crawl import identity
from browsercrawl.model import Exchange, Rendering
from browsercrawl.policy.scope import Scope
from browsercrawl.proxy.addons.replay import ReplayRequest, ReplayResponse, WebSocketTranscript
from browsercrawl.proxy.flow import to_request_url
from browsercrawl.proxy.listener import ProxyListener
from browsercrawl.proxy.server import ProxyServer, open_replay_proxy
from browsercrawl.request_log import RequestLog, TabState
from browsercrawl.settings.model import Settings
from browsercrawl.util.system_resources import get_max_tab_count
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.evaluation import MissClassifier, ReplayAttempt, ReplayEvaluation
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.verify.resolver import MissReason, PageResolver, ReaderResolver, ReplayMiss
from browsercrawl.warc.records import DamagedArchiveError

_PAGES_PER_TAB = 4  # opening a tab costs about as much as a page


@asynccontextmanager
async def open_replayer(
    settings: Settings, login: StorageState | None, new_browser: NewBrowser | None
) -> AsyncIterator[Replayer]:
    """Start the replay proxy and the browser."""
    resolvers: dict[RequestLog, PageResolver] = {}

    def resolve_request(
        request_log: RequestLog, request: ReplayRequest
    ) -> ReplayResponse | WebSocketTranscript | None:
        resolver = resolvers.get(request_log)
        return resolver.resolve_request(request) if resolver else None

    async with open_replay_proxy(settings, resolve_request) as proxy_server:
        browser = (new_browser or BrowserPool)(
            settings, proxy_server.spki, identity.get_product_token(settings)
        )
        browser.set_storage_state(login)
        async with browser:
            yield Replayer(settings, proxy_server, browser, resolvers)


class _ProxyView(DirectView):
    def __init__(self, page: Page, tab_state: TabState, resolver: ReaderResolver) -> None:
        super().__init__(page, tab_state)
        self._resolver = resolver

    def take_misses(self) -> list[ReplayMiss]:
        return self._resolver.take_misses()


class Replayer:
    def __init__(
        self,
        settings: Settings,
        proxy_server: ProxyServer,
        browser: BrowserPool,
        resolvers: dict[RequestLog, PageResolver],
    ) -> None:
        """`proxy_server` responds from `resolvers`, which has an entry for each page that is loading."""
        self._settings = settings
        self._proxy_server = proxy_server
        self._browser = browser
        self._resolvers = resolvers

    @asynccontextmanager
    async def open_view(
        self, page: CapturedPage, device: Device, *, perturbed: bool
    ) -> AsyncIterator[_ProxyView]:
        """Implements `ReplayEngine`."""
        request_log, resolver = RequestLog(page.url, keep_history=False), ReaderResolver(page)
        settings, script = (
            self._settings.for_url(page.url),
            make_replay_script(page.time, perturbed=perturbed),
        )
        listener = await self._proxy_server.open_listener()
        self._resolvers[request_log] = resolver
        try:
            async with (
                listener.capture_page(request_log),
                open_reader_page(self._browser, settings, device, listener.url, script) as browser_page,
            ):
                yield _ProxyView(browser_page, request_log.tab_state, resolver)
        finally:
            del self._resolvers[request_log]
            listener.close()

    async def replay_pages(
        self,
        replay_index: ReplayIndex,
        pages: list[CapturedPage],
        on_evaluated: Callable[[CapturedPage, ReplayEvaluation], None],
    ) -> None:
        """`on_evaluated` is called on a worker thread."""
        classifier, queue = MissClassifier(replay_index, Scope(self._settings)), iter(pages)
        tab_count = min(self._settings.workers or get_max_tab_count(), 1 + len(pages) // _PAGES_PER_TAB)
        try:
            async with asyncio.TaskGroup() as task_group:
                for _ in range(tab_count):
                    task_group.create_task(
                        self._run_tab_worker(replay_index, queue, classifier, on_evaluated)
                    )
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_tab_worker(
        self,
        replay_index: ReplayIndex,
        queue: Iterator[CapturedPage],
        classifier: MissClassifier,
        on_evaluated: Callable[[CapturedPage, ReplayEvaluation], None],
    ) -> None:
        listener = await self._proxy_server.open_listener()
        tab = self._browser.create_tab(listener.url)
        for queued_page in queue:
            page = queued_page.copy_with_index(replay_index)  # its cached records are freed after this page
            attempts = [
                await asyncio.to_thread(_check_without_browser, page)
                or await self._replay_page(page, listener, tab)
            ]
            evaluation = await asyncio.to_thread(ReplayEvaluation, page, attempts, classifier)
            if evaluation.needs_second_attempt:
                attempts.append(await self._replay_perturbed(page, listener))
                evaluation = await asyncio.to_thread(ReplayEvaluation, page, attempts, classifier)
            await asyncio.to_thread(on_evaluated, page, evaluation)
        await tab.close()

    async def _replay_perturbed(self, page: CapturedPage, listener: ProxyListener) -> ReplayAttempt:
        tab = create_isolated_tab(self._browser, listener.url)
        try:
            return await self._replay_page(page, listener, tab, perturbed=True)
        finally:
            await tab.close()

    async def _replay_page(
        self, page: CapturedPage, listener: ProxyListener, tab: Tab, *, perturbed: bool = False
    ) -> ReplayAttempt:
        settings = await asyncio.to_thread(self._get_page_settings, page)
        cookies = await asyncio.to_thread(lambda: page.inherited_cookies)
        request_log, resolver = RequestLog(page.url, inherited_cookies=cookies), PageResolver(page)
        self._resolvers[request_log] = resolver
        try:
            async with listener.capture_page(request_log):
                rendering = await replay_page(tab, request_log, settings, page.time, perturbed=perturbed)
        finally:
            del self._resolvers[request_log]
        return ReplayAttempt(
            list(resolver.misses.values()), rendering or Rendering(losses=["it did not load"])
        )

    def _get_page_settings(self, page: CapturedPage) -> Settings:
        """The crawl's settings, without the screenshots and PDFs that are not compared."""
        screenshot = "viewport" if page.has_rendition("view") else "none"
        return self._settings.for_url(page.url).model_copy(update={"screenshot": screenshot, "pdf": False})


def _check_without_browser(page: CapturedPage) -> ReplayAttempt | None:
    """Checks the page's own record. Returns None if the page must be replayed in a browser."""
    request = ReplayRequest("GET", to_request_url(page.url), [], is_document=True)

    def make_failed_attempt(reason: MissReason, status: int | None = None) -> ReplayAttempt:
        return ReplayAttempt([ReplayMiss(request, request.url, reason, status)])

    entries = page.replay_index.find_nearby_entries("GET", request.url, page.time)
    if not entries:
        return None if page.was_rendered else make_failed_attempt(MissReason.ABSENT)
    if not (page_entries := list(filter(page.is_page_response, entries))):
        return make_failed_attempt(MissReason.WRONG_STATUS, entries[-1].status)
    page_entries.sort(key=lambda entry: (not entry.is_complete, abs(entry.date - page.time)))
    for entry in page_entries:
        with suppress(DamagedArchiveError):
            capture = page.replay_index.capture(entry)
            if Exchange(entry.url, "GET", entry.date, response_headers=capture.headers).is_html:
                return None if capture.original.payload_size else ReplayAttempt([])
            capture.original.verify_checksum()
            return make_failed_attempt(MissReason.TRUNCATED) if entry.truncated else ReplayAttempt([])
    return make_failed_attempt(MissReason.UNREADABLE)
