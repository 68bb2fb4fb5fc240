"""A loopback server that shows a WACZ in ReplayWeb.page."""

import secrets
import socketserver
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import Path
from string import Template

from browsercrawl.archive.stores import WaczStore
from browsercrawl.errors import UsageError
from browsercrawl.verify.byte_ranges import format_content_range, parse_byte_range
from browsercrawl.verify.replay_index import ReplayIndex
from browsercrawl.wacz.export import export_wacz

CDN = "https://cdn.jsdelivr.net/npm/replaywebpage@2.5.3"
_HTML = "text/html; charset=utf-8"
_SCRIPT = "text/javascript"
_WAITING_PAGE = b'<!doctype html><script src="../waiting.js"></script><p>Starting the viewer.'


def get_viewer_files(viewer: Path | None) -> dict[str, Path | bytes]:
    """ReplayWeb.page's scripts by URL path, from the `viewer` directory or else from the CDN."""
    if viewer is None:  # a service worker must have the page's origin
        return {"replay/sw.js": f'importScripts("{CDN}/sw.js");'.encode()}
    if not ((viewer / "ui.js").is_file() and (viewer / "sw.js").is_file()):
        raise UsageError(f"{viewer} lacks ui.js or sw.js. They are in the npm package replaywebpage.")
    return {"ui.js": viewer / "ui.js", "replay/sw.js": viewer / "sw.js"}


@contextmanager
def open_as_wacz(replay_index: ReplayIndex) -> Iterator[tuple[Path, int]]:
    """Yields the path of a current WACZ, and the number of records that it omits for containing secrets."""
    if isinstance(replay_index.original_store, WaczStore):
        yield replay_index.path, 0
    elif replay_index.directory is None:
        raise UsageError(f"ReplayWeb.page needs a crawl directory or a WACZ, not {replay_index.path}.")
    else:
        with tempfile.TemporaryDirectory(prefix="browsercrawl-") as temp_directory:
            export = export_wacz(replay_index.directory, Path(temp_directory, "archive.wacz"))
            yield export.path, export.withheld


class ViewerServer(socketserver.ThreadingTCPServer):
    """Its random path keeps out other local users, and its Host check prevents DNS rebinding."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, wacz: Path, url: str, viewer: dict[str, Path | bytes], name: str, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _ViewerHandler)
        except OSError as error:
            raise UsageError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
            ) from None
        self.authority = f"{name.lower()}:{self.server_address[1]}"
        root = self._root = f"/{secrets.token_urlsafe(12)}/"
        self.url = f"http://{self.authority}{root}"
        self._scripts_url = "." if "ui.js" in viewer else CDN
        self.routes: dict[str, tuple[str, Path | bytes]] = {
            root: (_HTML, self._render_viewer_page(url)),
            f"{root}replay/": (_HTML, _WAITING_PAGE),
            f"{root}waiting.js": (_SCRIPT, (files(__package__) / "waiting.js").read_bytes()),
            f"{root}archive.wacz": ("application/wacz", wacz),
            **{root + path: (_SCRIPT, content) for path, content in viewer.items()},
        }

    def add_viewer_page(self, archived_url: str) -> str:
        """Returns the URL of a page like `self.url` that starts at `archived_url`."""
        name = secrets.token_hex(8)
        self.routes[self._root + name] = (_HTML, self._render_viewer_page(archived_url))
        return self.url + name

    def _render_viewer_page(self, url: str) -> bytes:
        values = {"title": url, "url": url, "source": "archive.wacz", "scripts": self._scripts_url}
        template = Template((files(__package__) / "viewer.html").read_text(encoding="utf-8"))
        return template.substitute({key: escape(value) for key, value in values.items()}).encode()


class _ViewerHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ViewerServer

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path = self.path.removeprefix(f"http://{self.server.authority}")  # `verify` uses it as a proxy
        route = self.server.routes.get(path.partition("?")[0])
        if route is None or self.headers.get("Host") != self.server.authority:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        media_type, content = route
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        requested_range = parse_byte_range(self.headers.get("Range", ""), size)
        byte_range = range(size) if requested_range is None else requested_range
        self.send_response(200 if requested_range is None else 206 if requested_range else 416)
        if requested_range is not None:
            self.send_header("Content-Range", format_content_range(requested_range, size))
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(byte_range)))
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Referrer-Policy", "same-origin")
        self.end_headers()
        if self.command == "GET" and byte_range:
            self._send_content(content, byte_range)

    do_HEAD = do_GET  # noqa: N815

    def _send_content(self, content: Path | bytes, byte_range: range) -> None:
        if isinstance(content, bytes):
            self.wfile.write(content[byte_range.start : byte_range.stop])
        else:
            with content.open("rb") as file:
                self.connection.sendfile(file, byte_range.start, len(byte_range))

    def log_message(self, *_: object) -> None:
        pass
