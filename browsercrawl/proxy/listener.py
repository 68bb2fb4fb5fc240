"""A proxy port for one tab. The port identifies the page that a request belongs to."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from browsercrawl.errors import BrowsercrawlError
from browsercrawl.proxy.mitm.connection import AddonManager, ProxyConnection
from browsercrawl.proxy.peer_credentials import is_same_user
from browsercrawl.proxy.session import CaptureSession
from browsercrawl.request_log import LISTEN_HOST, PagePolicy, RequestLog


class ProxyListener:
    def __init__(self, manager: AddonManager, server: asyncio.Server) -> None:
        self.port: int = server.sockets[0].getsockname()[1]
        self.url = f"http://{LISTEN_HOST}:{self.port}"
        self._manager = manager
        self._server = server
        self._session: CaptureSession | None = None

    @classmethod
    async def open(cls, manager: AddonManager) -> Self:
        """Listen on a free loopback port."""

        def on_connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            manager.spawn_task(listener._serve_connection(reader, writer))

        server = await asyncio.start_server(on_connect, LISTEN_HOST, 0, start_serving=False)
        listener = cls(manager, server)
        await server.start_serving()
        return listener

    @asynccontextmanager
    async def capture_page(
        self, request_log: RequestLog, policy: PagePolicy | None = None
    ) -> AsyncIterator[CaptureSession]:
        """Attribute this port's requests to `request_log`. Outside the block they are rejected unsent."""
        async with self._manager.sessions.open_session(request_log, policy) as session:
            self._session = session
            try:
                yield session
            finally:
                self._session = None

    def close(self) -> None:
        self._server.close()

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            is_allowed = await is_same_user(*map(writer.get_extra_info, ("sockname", "peername")))
        except BrowsercrawlError as error:  # the client may be our tab, so its page may be incomplete
            is_allowed, self._manager.sessions.fatal_error = False, error
        if is_allowed and self._server.is_serving():
            await ProxyConnection(self._manager, lambda: self._session).serve_browser(reader, writer)
        else:
            writer.transport.abort()
