"""A `ReplayEngine` that shows an archive's WACZ in ReplayWeb.page, served as `replay --web` serves it."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

import httpx

from browsercrawl.browser.pool import BrowserPool
from browsercrawl.browser.reader import Device, Page, ReaderError, open_reader_page
from browsercrawl.browser.replayweb_view import ReplayWebView, ViewerResponse
from browsercrawl.crawl import identity
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.proxy.addons.replay import ReplayRequest, ReplayResponse
from browsercrawl.proxy.server import get_spki_hash
from browsercrawl.report.verification import Coverage
from browsercrawl.request_log import Initiator
from browsercrawl.settings.model import Settings
from browsercrawl.util.formatting import format_count
from browsercrawl.verify import web_viewer
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.crawl_boundary import open_crawl_boundary
from browsercrawl.verify.evaluation import ResultCollector
from browsercrawl.verify.exploration import Explorer
from browsercrawl.verify.exploration_plan import MAX_ACTIONS_PER_TEMPLATE, PageVisit, SiteProgress, Template
from browsercrawl.verify.finding_report import report_findings
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.verify.resolver import MissReason, ReaderResolver, ReplayMiss
from browsercrawl.warc.headers import HeaderBlock

ViewerFiles = dict[str, Path | bytes]
_DOWNLOAD_TIMEOUT = 60


def load_viewer_files(viewer_directory: Path | None) -> ViewerFiles:
    """Downloads the scripts unless `viewer_directory` has them, because the browser has no network access."""
    if viewer_directory:
        return web_viewer.get_viewer_files(viewer_directory)
    try:
        with httpx.Client(timeout=_DOWNLOAD_TIMEOUT, follow_redirects=True) as client:
            return {
                path: client.get(f"{web_viewer.CDN}/{Path(path).name}").raise_for_status().content
                for path in ("ui.js", "replay/sw.js")
            }
    except httpx.HTTPError as error:
        cause = str(error).partition("\n")[0]
        raise BrowsercrawlError(
            f"ReplayWeb.page could not be downloaded from {web_viewer.CDN}: {cause}. "
            "Pass --viewer a directory with the ui.js and sw.js of the npm package replaywebpage."
        ) from None


async def check_pages_in_replayweb(
    replay_index: ReplayIndex,
    settings: Settings,
    viewer_files: ViewerFiles,
    *,
    all_pages: list[CapturedPage],
    pages: list[CapturedPage],
    collector: ResultCollector,
    timeout: float,
) -> tuple[Coverage | None, str]:
    """Load each of `pages`, and explore a sample for `timeout` seconds. Also returns a summary message."""
    async with _open_engine(replay_index, settings, viewer_files) as engine:
        loader, explorer = _PageLoader(engine, settings), Explorer(engine, settings)
        with open_crawl_boundary(replay_index, settings, all_pages) as boundary:
            await loader.select_pages(pages)
            await loader.explore_pages(replay_index, boundary, None)
            if timeout:
                await explorer.select_pages(pages)
                await explorer.explore_pages(replay_index, boundary, timeout)
    await asyncio.to_thread(report_findings, [*loader.iter_results(), *explorer.iter_results()], collector)
    failed_count = loader.get_coverage().interrupted
    message = f"Checked {format_count(len(pages) - failed_count, 'page')} in ReplayWeb.page."
    if failed_count:
        message += (
            f" Not checked there, because of a timeout or a crash: {format_count(failed_count, 'page')}."
        )
    return explorer.get_coverage() if timeout else None, message


@asynccontextmanager
async def _open_engine(
    replay_index: ReplayIndex, settings: Settings, viewer_files: ViewerFiles
) -> AsyncIterator[ReplayWebEngine]:
    with ExitStack() as stack:
        wacz, _ = await asyncio.to_thread(stack.enter_context, web_viewer.open_as_wacz(replay_index))
        server = stack.enter_context(web_viewer.ViewerServer(wacz, "", viewer_files, "127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        package_index = await asyncio.to_thread(ReplayIndex, wacz)
        async with BrowserPool(settings, get_spki_hash(), identity.get_product_token(settings)) as browser:
            yield ReplayWebEngine(settings, browser, server, package_index)


class ReplayWebEngine:
    def __init__(
        self,
        settings: Settings,
        browser: BrowserPool,
        server: web_viewer.ViewerServer,
        package_index: ReplayIndex,
    ) -> None:
        self._settings, self._browser, self._server = settings, browser, server
        self._package_index = package_index
        self._has_shown_page = False

    @asynccontextmanager
    async def open_view(
        self, page: CapturedPage, device: Device, *, perturbed: bool
    ) -> AsyncIterator[_PackageView]:
        """`perturbed` has no effect, since ReplayWeb.page sets the clock and the random seed itself."""
        # As the browser's proxy, the server rejects every request for another host.
        settings, proxy_url = self._settings.for_url(page.url), f"http://{self._server.authority}"
        async with open_reader_page(self._browser, settings, device, proxy_url, "") as browser_page:
            view = _PackageView(browser_page, self._server, page.copy_with_index(self._package_index))
            try:
                yield view
            except ReaderError as error:
                if not (self._has_shown_page or view.has_loaded):
                    raise BrowsercrawlError(f"{page.url} could not be checked: {error}.") from None
                raise
            finally:
                self._has_shown_page |= view.has_loaded


class _PackageView(ReplayWebView):
    """The package's index decides what is missing, because ReplayWeb.page serves near matches as 200."""

    def __init__(self, browser_page: Page, server: web_viewer.ViewerServer, page: CapturedPage) -> None:
        super().__init__(browser_page, server.add_viewer_page)
        self._resolver = ReaderResolver(page)

    def take_misses(self) -> list[ReplayMiss]:
        misses = (miss for response in self.take_responses() if (miss := self._find_miss(response)))
        return list({miss.key: miss for miss in misses}.values())

    def _find_miss(self, response: ViewerResponse) -> ReplayMiss | None:
        request = ReplayRequest(
            response.method, response.url, response.headers, response.body, initiator=response.initiator
        )
        # As a click, so that no request of the live page stands in for it.
        archived = self._resolver.resolve_request(request._replace(initiator=Initiator.CLICK))
        is_not_found = response.status == HTTPStatus.NOT_FOUND
        for miss in self._resolver.take_misses():
            is_near_match = miss.reason is MissReason.ABSENT and response.status < HTTPStatus.MULTIPLE_CHOICES
            return replace(
                miss, request=request, reason=MissReason.NEAR_MATCH if is_near_match else miss.reason
            )
        if (
            is_not_found
            and isinstance(archived, ReplayResponse)
            and HeaderBlock(archived.header_bytes).status != response.status
        ):
            return ReplayMiss(request, request.url, MissReason.NOT_SERVED)
        return None


class _PageLoader(Explorer):
    """Loads every page once, whatever the time limit, and operates no controls."""

    async def select_pages(self, pages: list[CapturedPage]) -> None:
        template = Template(deque(), SiteProgress(), action_count=MAX_ACTIONS_PER_TEMPLATE)
        for page in pages:
            settings = self._settings.for_url(page.url).page
            name = "phone" if settings.mobile else "desktop"
            device = Device(name, settings.width, settings.height, settings.scale, settings.mobile)
            self._add_visit(PageVisit(page, device, template, journey_count=1))
