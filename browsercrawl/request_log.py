"""The interface between the proxy and its users for one page.

The proxy writes the `RequestLog`, which the tab and the crawl read. The crawl supplies a `PagePolicy`,
and the tab updates the `TabState`.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum

from browsercrawl.model import Cookie, Exchange, Verdict

LISTEN_HOST = "127.0.0.1"
"""The address of the proxy's listeners."""


class Initiator(StrEnum):
    """What caused a request: the page's own load, one of the crawler's actions, or a person."""

    LOAD = "load"
    LOGIN = "login"
    USER = "user"  # a person who browses with `record`
    TIMER = "timer"  # fired before it was due
    DIALOG = "dialog"  # the reply to alert(), confirm() or prompt()
    CONSENT = "consent"
    SCROLL = "scroll"
    CLICK = "click"  # or hover
    PAGINATION = "pagination"  # a click on a recognised pager or "load more" control
    INPUT = "input"
    SCRIPT = "script"  # a job's script or a plug-in step
    UNLOAD = "unload"


class PagePolicy:
    """The crawl's decisions about the requests of one page. This base class allows everything."""

    async def may_follow(self, url: str) -> bool:
        """Called before each HTTP redirect of the page's document is followed."""
        return True

    async def may_load(self, url: str) -> Verdict:
        """Called before each request other than the page's document."""
        return Verdict(True, "")

    def on_document_request(self) -> None:
        """Called when the page's first request is sent. The politeness delay counts from then."""


@dataclass
class TabState:
    """What the tab reports to the proxy during a visit."""

    initiator: Initiator = Initiator.LOAD
    """New requests are attributed to it. The tab sets it before each action."""
    loaded_cookies: Sequence[Cookie] | None = None
    """The tab's cookies once the page had loaded, before any action of the crawler."""
    storage: asyncio.Future[Mapping[str, Sequence[Sequence[str]]]] | None = None
    """If set, the page's response record waits for its `local` and `session` storage entries."""

    def report_storage(self, entries: Mapping[str, Sequence[Sequence[str]]]) -> None:
        """Only the first call has an effect."""
        if self.storage and not self.storage.done():
            self.storage.set_result(entries)


@dataclass(frozen=True, eq=False)
class RequestLog:
    url: str
    _: KW_ONLY
    should_record: bool = True
    """False keeps the exchanges out of the archive. Their bodies can still be read until the page ends."""
    inherited_cookies: Sequence[Cookie] = ()
    """The page starts with these and the login's."""
    keep_history: bool = True
    """False leaves `exchanges` empty, for a window that may stay open for days."""

    exchanges: list[Exchange] = field(default_factory=list)
    documents: list[Exchange] = field(default_factory=list)
    """The exchanges for the page itself: its redirects, then the final response."""
    pending: set[Exchange] = field(default_factory=set)
    tab_state: TabState = field(default_factory=TabState)
    _abort_callbacks: dict[Exchange, Callable[[str], None]] = field(default_factory=dict, init=False)
    _activity: asyncio.Event = field(default_factory=asyncio.Event, init=False)

    @property
    def document(self) -> Exchange | None:
        return self.documents[-1] if self.documents else None

    def on_request_start(self, exchange: Exchange, abort: Callable[[str], None] | None = None) -> None:
        """`abort` is called with the message that is passed to `abort_request`."""
        if self.keep_history:
            self.exchanges.append(exchange)
        if abort:
            self._abort_callbacks[exchange] = abort
        self.pending.add(exchange)
        self.notify_activity()

    def on_request_end(self, exchange: Exchange) -> None:
        """No more data will arrive for `exchange`. Its records may not be written yet."""
        self._abort_callbacks.pop(exchange, None)
        self.pending.discard(exchange)
        self.notify_activity()

    def abort_request(self, exchange: Exchange, message: str = "") -> None:
        """Have the proxy abort `exchange` if it is pending. The bytes received so far are recorded."""
        if abort := self._abort_callbacks.get(exchange):
            abort(message)

    def replace_document(self, exchange: Exchange) -> None:
        """Make `exchange` the page's final response, after the tab has reloaded the page."""
        self.documents[-1] = exchange

    def notify_activity(self) -> None:
        """Wake the callers of `wait_for_activity`."""
        self._activity.set()
        self._activity.clear()

    async def wait_for_activity(self, timeout: float) -> None:
        """Wait until a request starts, receives data or ends, or for `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._activity.wait()
