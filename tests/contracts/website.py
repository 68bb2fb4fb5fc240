"""The site that the stored directories were crawled from. Their URLs fix its address."""

import base64
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ADDRESS = ("127.0.0.77", 18471)
ORIGIN = "http://{}:{}".format(*ADDRESS)
ETAG = '"version-1"'
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def make_page(title, *links, markup=""):
    anchors = "".join(f'<p><a href="{link}">{link}</a>' for link in links)
    html = f"<!doctype html><title>{title}</title>{markup}<p>The text of {title}.{anchors}"
    return 200, {"Content-Type": "text/html", "ETag": ETAG}, html.encode()


RESPONSES = {
    "/": make_page(
        "Home",
        *("/news", "/moved", "/nofollow", "/private", "/removed", "/broken", "/file.txt", "/last"),
        "http://outside.test/",
        markup="<img src=/logo.png><img src=/excluded.png>",
    ),
    "/news": make_page("News"),
    "/moved": (301, {"Location": "/target"}, b""),
    "/target": make_page("Target"),
    "/nofollow": make_page("Nofollow", "/behind-nofollow", markup="<meta name=robots content=nofollow>"),
    "/behind-nofollow": make_page("Behind nofollow"),
    "/removed": make_page("Removed"),
    "/last": make_page("Last"),
    "/broken": (500, {}, b"error"),
    "/file.txt": (200, {"Content-Type": "text/plain"}, b"A file"),
    "/logo.png": (200, {"Content-Type": "image/png"}, PNG),
    "/robots.txt": (200, {"Content-Type": "text/plain"}, b"User-agent: *\nDisallow: /private"),
    "/webhook": (204, {}, b""),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.on_request(self.path)
        status, headers, body = self.server.responses.get(self.path, (404, {}, b"not found"))
        if headers.get("ETag", "none") == self.headers["If-None-Match"]:
            status, body = 304, b""
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.server.post_bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def serve_website():
    with ThreadingHTTPServer(ADDRESS, Handler) as server:
        server.responses, server.post_bodies, server.paths = dict(RESPONSES), [], []
        server.on_request = server.paths.append
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def changed_website(server):
    """The site on a later day: one page is edited and one is deleted."""
    server.responses["/news"] = (200, {"Content-Type": "text/html"}, make_page("Later news")[2])
    del server.responses["/removed"]
    yield
    server.responses = dict(RESPONSES)
