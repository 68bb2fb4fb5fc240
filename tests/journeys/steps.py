"""The steps of a journey. Each public method of `StepRunner` is a step name in journeys.py."""

import re
import time

from playwright.sync_api import FrameLocator, Locator, Page

LOAD_TIMEOUT_MS = 60_000
IDLE_SECONDS = 0.5
IDLE_TIMEOUT_SECONDS = 30  # a page that polls is never idle

_WAIT_FOR_IDLE_CALLBACK = "() => new Promise(resolve => requestIdleCallback(resolve, {timeout: 2000}))"
_LIST_BROKEN_IMAGES = """() => {
  const images = [...document.images].filter(image => image.checkVisibility() && image.complete);
  return images.filter(image => !image.naturalWidth).map(image => image.src);
}"""


class NetworkLog:
    """The requests of `page` and its frames. Create it before the first navigation."""

    def __init__(self, page: Page) -> None:
        self.statuses: dict[str, int] = {}
        self._pending = set()
        self._last_event_time = time.monotonic()
        page.on("request", self._add_request)
        page.on("requestfailed", self._remove_request)
        page.on("response", self._add_response)

    def is_idle(self) -> bool:
        return not self._pending and time.monotonic() - self._last_event_time > IDLE_SECONDS

    def reset_idle_timer(self) -> None:
        self._last_event_time = time.monotonic()

    def _add_request(self, request) -> None:
        self._pending.add(request)
        self.reset_idle_timer()

    def _remove_request(self, request) -> None:
        self._pending.discard(request)
        self.reset_idle_timer()

    def _add_response(self, response) -> None:
        self.statuses[response.url] = response.status
        self._remove_request(response.request)


class StepRunner:
    """`frame` shows the application: `page` itself on the live origin, or a replay tool's iframe."""

    def __init__(self, page: Page, frame: Page | FrameLocator, network_log: NetworkLog) -> None:
        self._page = page
        self._frame = frame
        self._network_log = network_log

    def wait_for_idle(self) -> None:
        """Wait for rendering and hydration: an earlier click would bypass the application's router."""
        self._locate("body *").wait_for(timeout=LOAD_TIMEOUT_MS)
        self._frame.locator("body").evaluate(_WAIT_FOR_IDLE_CALLBACK)
        self._network_log.reset_idle_timer()
        deadline = time.monotonic() + IDLE_TIMEOUT_SECONDS
        while not self._network_log.is_idle() and time.monotonic() < deadline:
            self._page.wait_for_timeout(50)

    def click(self, selector: str) -> None:
        self._locate(selector).click()

    def hover(self, selector: str) -> None:
        self._locate(selector).hover()

    def select(self, selector: str, value: str) -> None:
        self._locate(selector).select_option(value)

    def fill(self, selector: str, value: str) -> None:
        self._locate(selector).fill(value)

    def type(self, selector: str, text: str) -> None:
        self._locate(selector).press_sequentially(text, delay=60)

    def drag(self, selector: str, distance: int) -> None:
        """Drag the element `distance` pixels to the left."""
        box, mouse = self._locate(selector).bounding_box(), self._page.mouse
        x, y = box["x"] + box["width"] * 0.8, box["y"] + box["height"] / 2
        mouse.move(x, y)
        mouse.down()
        mouse.move(x - distance, y, steps=8)
        self.wait(200)  # prevents kinetic panning
        mouse.up()

    def wait(self, milliseconds: int) -> None:
        self._page.wait_for_timeout(milliseconds)

    def expect_text(self, text: str) -> None:
        self._frame.get_by_text(text).filter(visible=True).first.wait_for()

    def expect_true(self, expression: str) -> None:
        assert self._frame.locator("body").evaluate(f"async () => {expression}"), "the expression is false"

    def expect_loaded(self, pattern: str) -> None:
        """At least one requested URL matches the regular expression `pattern`, and all such URLs loaded."""
        statuses = self._network_log.statuses
        if not any(re.search(pattern, url) for url in statuses):
            self._page.wait_for_event("response", lambda response: re.search(pattern, response.url))
        self.wait_for_idle()
        failed_urls = [url for url, status in statuses.items() if status >= 400 and re.search(pattern, url)]
        assert not failed_urls, f"{len(failed_urls)} requests failed"

    def expect_images(self) -> None:
        broken_urls = self._frame.locator("body").evaluate(_LIST_BROKEN_IMAGES)
        assert not broken_urls, f"{len(broken_urls)} broken images, such as {broken_urls[0]}"

    def _locate(self, selector: str) -> Locator:
        return self._frame.locator(selector).filter(visible=True).first
