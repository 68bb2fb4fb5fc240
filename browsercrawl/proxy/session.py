"""The proxy's state for one page, from its first request until its records are written."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from browsercrawl.model import Exchange
from browsercrawl.request_log import PagePolicy, RequestLog

if TYPE_CHECKING:
    from browsercrawl.archive.writer import SpooledBody

_MAX_CONCURRENT_FETCHES = 6  # as many connections as Chromium opens to a host


class CaptureSession:
    def __init__(self, registry: SessionRegistry, request_log: RequestLog, policy: PagePolicy) -> None:
        self.request_log = request_log
        self.policy = policy
        self.next_document_url: str | None = request_log.url
        """The URL of the next expected request for the page itself, with its hash route."""
        self.unrecorded_bodies: dict[Exchange, SpooledBody] = {}
        self.fetch_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_FETCHES)
        self.accepts_browser_requests = True
        self.is_ended = False
        self._registry = registry
        self._pending_writes: set[asyncio.Task[None]] = set()
        self._write_error: BaseException | None = None

    def schedule_write(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `coroutine` in the background. `wait_for_writes` waits for it, and raises its exception."""

        def on_done(task: asyncio.Task[None]) -> None:
            self._pending_writes.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._write_error = self._write_error or error

        task = asyncio.create_task(coroutine)
        self._pending_writes.add(task)
        task.add_done_callback(on_done)
        return task

    async def wait_for_writes(self) -> None:
        """Wait until every ended exchange has its records. Raises if a write failed."""
        if self._pending_writes:
            await asyncio.wait(self._pending_writes)
        if error := self._write_error or self._registry.fatal_error:
            self._registry.fatal_error = error
            raise error

    def abort_requests(self) -> None:
        """Abort the pending requests, and reject further ones from the browser. `HttpClient` still works."""
        self.accepts_browser_requests = False
        self.request_log.tab_state.report_storage({})
        for exchange in list(self.request_log.pending):
            self.request_log.abort_request(exchange)

    async def close(self) -> None:
        if self.is_ended:
            return
        self.abort_requests()
        self.is_ended = True
        try:
            await self.wait_for_writes()
        finally:
            for body in self.unrecorded_bodies.values():
                body.close()


class SessionRegistry:
    """The open sessions of one proxy."""

    def __init__(self) -> None:
        self.fatal_error: BaseException | None = None
        """An error after which no session may send a request, such as a failed write."""
        self._sessions: set[CaptureSession] = set()

    @asynccontextmanager
    async def open_session(
        self, request_log: RequestLog, policy: PagePolicy | None = None
    ) -> AsyncIterator[CaptureSession]:
        """On exit, aborts the pending requests and waits for the writes."""
        session = CaptureSession(self, request_log, policy or PagePolicy())
        self._sessions.add(session)
        try:
            yield session
        finally:
            self._sessions.discard(session)
            await session.close()

    def find_unrecorded_body(self, exchange: Exchange) -> SpooledBody | None:
        """May be called from another thread."""
        bodies = (session.unrecorded_bodies.get(exchange) for session in list(self._sessions))
        return next((body for body in bodies if body is not None), None)

    async def close(self) -> None:
        """Close every session. Raises if a write failed."""
        errors = await asyncio.gather(
            *(session.close() for session in self._sessions), return_exceptions=True
        )
        if error := next(filter(None, errors), None):
            raise error
