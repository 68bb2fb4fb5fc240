"""A tab in which ReplayWeb.page shows an archived page."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from playwright.async_api import Error, Frame, Page, Response

from browsercrawl.browser.reader import ReaderError
from browsercrawl.model import Headers
from browsercrawl.request_log import Initiator

# The collection, then optionally a page ID, a timestamp and a modifier such as `mp_`.
_REPLAY_PREFIX = re.compile(
    r"http://[^/]+/[^/]+/replay/w/[^/]+/(?::\w+/)?(?:\d*(?:[a-z]+_)?/)?(?=https?:|//)"
)
_START_TIMEOUT = 30
_POLL_INTERVAL = 0.05
# Chromium adds these only to the requests that reach the network. They tell beacons and pixels apart.
_HEADERS_BY_RESOURCE_TYPE = {
    "image": [("accept", "image/*")],
    "ping": [("sec-fetch-mode", "no-cors"), ("sec-fetch-dest", "empty")],
    "prefetch": [("sec-purpose", "prefetch")],
}


class ViewerResponse(NamedTuple):
    """A request of the archived page, with the status of ReplayWeb.page's response."""

    method: str
    url: str
    headers: Headers
    body: bytes
    initiator: Initiator
    status: int


class ReplayWebView:
    """An `ArchiveView`. `get_viewer_url` returns the URL of a viewer page that opens an archived URL."""

    def __init__(self, page: Page, get_viewer_url: Callable[[str], str]) -> None:
        self.page, self._get_viewer_url = page, get_viewer_url
        self.has_loaded = False
        self._initiator, self._scheme = Initiator.LOAD, "https:"
        self._responses: list[ViewerResponse] = []
        page.on("response", self._on_response)

    async def load_page(self, url: str) -> Frame:
        self._scheme = url.partition("//")[0]
        await self.page.goto(self._get_viewer_url(url), wait_until="commit")
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_TIMEOUT):
                while not (frame := self._find_replay_frame()):  # noqa: ASYNC110 (the viewer reloads its frames)
                    await asyncio.sleep(_POLL_INTERVAL)
                with suppress(Error):  # the page navigated
                    await frame.wait_for_load_state("domcontentloaded")
                self.has_loaded = True
                return frame
        raise ReaderError(f"ReplayWeb.page did not show it within {_START_TIMEOUT} s")

    def to_original_url(self, url: str) -> str:
        if not (prefix := _REPLAY_PREFIX.match(url)):
            return url
        original_url = url[prefix.end() :]
        return self._scheme + original_url if original_url.startswith("//") else original_url

    def set_initiator(self, initiator: Initiator) -> None:
        self._initiator = initiator

    def take_responses(self) -> list[ViewerResponse]:
        responses, self._responses = self._responses, []
        return responses

    def _find_replay_frame(self) -> Frame | None:
        return next((frame for frame in self.page.frames if _REPLAY_PREFIX.match(frame.url)), None)

    def _on_response(self, response: Response) -> None:
        request = response.request
        if _REPLAY_PREFIX.match(request.url):
            headers = [*request.headers.items(), *_HEADERS_BY_RESOURCE_TYPE.get(request.resource_type, [])]
            url, body = self.to_original_url(request.url).partition("#")[0], request.post_data_buffer or b""
            self._responses.append(
                ViewerResponse(request.method, url, headers, body, self._initiator, response.status)
            )
