"""The demo site, served on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

SITE_DIRECTORY = Path(__file__).with_name("site")
_APP_SHELL = "index.html"


def read_site_files() -> dict[str, bytes]:
    """Map each URL path of the site to its content."""
    names = (
        file.relative_to(SITE_DIRECTORY).as_posix() for file in SITE_DIRECTORY.rglob("*") if file.is_file()
    )
    return {"/" + name.removesuffix(_APP_SHELL): (SITE_DIRECTORY / name).read_bytes() for name in names}


def read_page_summaries() -> dict[str, str]:
    """Map each route to a sentence that appears only after client-side rendering."""
    return {
        "/" if data.stem == "home" else f"/planets/{data.stem}": json.loads(data.read_bytes())["summary"]
        for data in sorted(SITE_DIRECTORY.glob("data/*.json"))
    }


class _DemoRequestHandler(SimpleHTTPRequestHandler):
    def __init__(self, *arguments: Any) -> None:
        with suppress(ConnectionError):  # a stopped crawl closes its connections
            super().__init__(*arguments, directory=SITE_DIRECTORY)

    def translate_path(self, path: str) -> str:
        return super().translate_path(_APP_SHELL if path.startswith("/planets/") else path)

    def log_message(self, *_: object) -> None:
        """Disable the request log."""


@contextmanager
def serve_site() -> Iterator[str]:
    """Serve the site for the duration of the context, and yield its origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _DemoRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
