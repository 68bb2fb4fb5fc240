"""One tab on a real proxy, to be driven page by page from plain test code."""

import io

import psutil
from PIL import Image

from browsercrawl.browser.pool import BrowserPool
from browsercrawl.settings.loading import load_settings
from tests.proxy.harness import ProxyHarness


class BrowserHarness(ProxyHarness):
    def __enter__(self):
        self.browser = self.run(
            self._stack.enter_async_context(BrowserPool(self.settings, self.proxy.spki, "test/1"))
        )
        self.tab = self.browser.create_tab(self.listener.url)
        return self

    def __exit__(self, *_):
        self.close()

    def visit(self, url, page=None, cookies=(), **values):
        settings = load_settings(values={"seeds": [url], "page": page or {}, **values})
        self.run(self.tab.prepare())
        rendering = self.run(self.tab.visit(self.begin_page(url, inherited_cookies=cookies), settings))
        self.end_page()
        return rendering


def decode_png(png):
    return Image.open(io.BytesIO(png)).convert("RGB")


def get_link_urls(rendering):
    return [link.url for link in rendering.links]


def find_descendants(marker, parent=None):
    """The processes below this one, or below `parent`, that have `marker` in their command line."""
    matches = []
    for process in psutil.Process(parent).children(recursive=True):
        try:
            if marker in " ".join(process.cmdline()):
                matches.append(process)
        except psutil.Error:
            continue
    return matches
