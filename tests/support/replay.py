"""A WACZ opened in Webrecorder's two replay tools."""

import re
import tempfile
from contextlib import contextmanager
from html import escape
from pathlib import Path

from tests.support.external_tools import download_npm_package
from tests.support.mock_server import JS, MockServer

_ACTIVATE_WORKER = """async () => {
  const registration = await navigator.serviceWorker.register('/replay/sw.js?serveIndex=1');
  const worker = registration.installing ?? registration.waiting ?? registration.active;
  while (worker.state !== 'activated') await new Promise(resolve => worker.onstatechange = resolve);
}"""


def download_replaywebpage(version="2.6.1") -> Path:
    """Return the directory that contains ReplayWeb.page's ui.js and sw.js."""
    return download_npm_package("replaywebpage", version)


def _make_range_handler(data: bytes):
    def respond(handler):
        requested_range = re.fullmatch(r"bytes=(\d+)-(\d*)", handler.headers["Range"] or "")
        if not requested_range:
            return handler.reply(data, "application/wacz", headers={"Accept-Ranges": "bytes"})
        start = int(requested_range[1])
        part = data[start : int(requested_range[2] or len(data)) + 1]
        content_range = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
        return handler.reply(part, "application/wacz", 206, {"Content-Range": content_range})

    return respond


@contextmanager
def open_in_replaywebpage(scripts: Path, page, wacz: Path, url: str):
    """Yield the frame that shows the archived `url`."""
    with MockServer() as server:
        server.add_response("/ui.js", (scripts / "ui.js").read_bytes(), JS)
        server.add_response("/replay/sw.js", (scripts / "sw.js").read_bytes(), JS)
        server.routes["/archive.wacz"] = _make_range_handler(wacz.read_bytes())
        page.goto(server.add_response("/blank", ""))
        page.evaluate(_ACTIVATE_WORKER)  # avoids a race between the viewer and its service worker
        viewer = f'<replay-web-page source="/archive.wacz" url="{escape(url)}"></replay-web-page>'
        page.goto(
            server.add_response("/", f'<script src="/ui.js"></script><body style="height:95vh">{viewer}')
        )
        yield page.frame_locator("iframe").frame_locator("iframe")


@contextmanager
def serve_in_pywb(pywb, *packages: Path):
    """Yield the replay URL prefix. pywb uses the indexes inside `packages`."""
    with tempfile.TemporaryDirectory() as name:
        pywb.run_manager(Path(name), "init", "packages")
        pywb.run_manager(Path(name), "add", "--unpack-wacz", "packages", *packages)
        with pywb.serve_collections(Path(name)) as origin:
            yield f"{origin}/packages/"
