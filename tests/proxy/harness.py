"""A proxy that runs in a thread of its own, so that tests can call it synchronously."""

import asyncio
import gzip
import http.client
import ssl
import threading
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.proxy.server import RecordingProxy
from browsercrawl.request_log import RequestLog
from browsercrawl.settings.loading import get_secret_values, load_settings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.job_file import write_job_file
from browsercrawl.util.redaction import Secrets
from tests.support.records import list_warc_files, read_records

USER_AGENT = "harness/1"


class ProxyHarness:
    def __init__(self, directory, seed, **values):
        self.directory = directory
        self.settings = load_settings(values={"seeds": [seed], **values})
        self.secrets = Secrets()
        for value in get_secret_values(self.settings):
            self.secrets.add(value)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        self._page_stack = AsyncExitStack()
        self.run(self._start())
        self.begin_page("http://page.test/")

    async def _start(self):
        self.archive = await self._stack.enter_async_context(
            ArchiveWriter(CrawlDirectory(self.directory), self.settings)
        )
        self.proxy = await self._stack.enter_async_context(
            RecordingProxy(self.settings, self.archive, self.secrets, lambda _: USER_AGENT)
        )
        self.listener = await self.proxy.open_listener()
        self._stack.push_async_callback(self._page_stack.aclose)

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def begin_page(self, url, policy=None, **options):
        self.end_page()
        self.request_log = RequestLog(url, **options)
        context = self.listener.capture_page(self.request_log, policy)
        self.session = self.run(self._page_stack.enter_async_context(context))
        return self.request_log

    def end_page(self):
        self.run(self._page_stack.aclose())

    def abort_requests(self):
        async def abort_in_loop():
            self.session.abort_requests()

        self.run(abort_in_loop())

    def wait_for_writes(self):
        self.run(self.session.wait_for_writes())

    def fetch_document(self):
        self.run(self.proxy.client.fetch_document(self.session))

    def fetch(self, url, **options):
        exchange = self.run(self.proxy.client.fetch(self.session, url, **options))
        self.wait_for_writes()
        return exchange

    def read_body(self, exchange):
        with self.proxy.client.open_body(exchange) as body:
            return body.read()

    def connect(self, url, listener=None):
        """A connection to the listener like a tab's, and the request target for `url`."""
        parts, port = urlsplit(url), urlsplit((listener or self.listener).url).port
        if parts.scheme == "http":
            return http.client.HTTPConnection("127.0.0.1", port, timeout=20), url
        unverified_context = ssl._create_unverified_context()
        tab = http.client.HTTPSConnection("127.0.0.1", port, timeout=20, context=unverified_context)
        tab.set_tunnel(parts.hostname, parts.port)
        return tab, url.split(parts.netloc, 1)[1]

    def open(self, url, method="GET", body=None, headers=None, listener=None):
        tab, target = self.connect(url, listener)
        tab.request(method, target, body, {"Connection": "close", **(headers or {})})
        return tab.getresponse()

    def load(self, url, *arguments, **options):
        """Request `url` as a tab does. Returns a status and a body, or None for a network error."""
        try:
            with self.open(url, *arguments, **options) as response:
                if len(response.headers.get_all("Content-Length", [])) > 1:
                    return None
                return response.status, response.read()
        except http.client.HTTPException, ConnectionError:
            return None

    def close(self):
        if self._thread.is_alive():
            try:
                self.run(self._stack.aclose())
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    def finish_as_crawl(self):
        """Close the proxy, and make the directory usable as `since` for a later crawl."""
        self.close()
        write_job_file(CrawlDirectory(self.directory), self.settings)

    def close_and_read_records(self, *types):
        self.close()
        return [record for record in read_records(self.directory) if record.type in (types or ["response"])]

    def close_and_read_bytes(self):
        """The decompressed bytes of all WARC files."""
        self.close()
        return b"".join(gzip.decompress(file.read_bytes()) for file in list_warc_files(self.directory))
