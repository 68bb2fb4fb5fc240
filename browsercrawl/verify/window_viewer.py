"""Opens an archive in a Chromium window for interactive browsing."""

import asyncio

from browsercrawl.browser.interactive import open_replay_window
from browsercrawl.model import get_header
from browsercrawl.proxy.addons.replay import ReplayRequest, ReplayResponse, WebSocketTranscript
from browsercrawl.proxy.flow import to_request_url
from browsercrawl.proxy.server import open_replay_proxy
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.model import Settings
from browsercrawl.verify.captured_page import CapturedPage
from browsercrawl.verify.replay_settings import load_saved_login
from browsercrawl.verify.resolver import PageResolver
from browsercrawl.verify.responses import build_not_found_response


class BrowsingResolver:
    """Resolves each request in the context of the most recently opened page."""

    def __init__(self, start_page: CapturedPage) -> None:
        self._pages = {
            to_request_url(page.url): page for page in CapturedPage.iter_pages(start_page.replay_index)
        }
        self._pages[to_request_url(start_page.url)] = start_page
        self._resolver = PageResolver(start_page)

    def resolve_request(
        self, request_log: RequestLog, request: ReplayRequest
    ) -> ReplayResponse | WebSocketTranscript | None:
        is_navigation = get_header(request.headers, "accept").startswith("text/html")
        is_frame = get_header(request.headers, "sec-fetch-dest") in ("iframe", "frame")
        if is_navigation and not is_frame and (page := self._pages.get(request.url)):
            self._resolver, request = PageResolver(page), request._replace(is_document=True)
        response = self._resolver.resolve_request(request)
        if response is None and is_navigation:
            return build_not_found_response(f"{request.url} is not in this archive.")
        return response


async def browse_archive(start_page: CapturedPage, settings: Settings) -> None:
    resolver = await asyncio.to_thread(BrowsingResolver, start_page)
    async with open_replay_proxy(settings, resolver.resolve_request, for_visits=False) as proxy_server:
        listener = await proxy_server.open_listener()
        async with listener.capture_page(RequestLog(start_page.url, keep_history=False)):
            login = load_saved_login(settings)
            await open_replay_window(
                start_page.url, start_page.time, settings, login, listener.url, proxy_server.spki
            )
