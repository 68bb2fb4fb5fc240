"""Requests to stop a crawl before it has finished."""

import asyncio

GRACE_SECONDS = 20


class Shutdown:
    def __init__(self) -> None:
        self.reason: str | None = None
        self.requested = asyncio.Event()
        """No new page starts. Pages in progress have `GRACE_SECONDS` to finish."""
        self.immediate = asyncio.Event()
        """Pages in progress are cancelled and queued again."""

    def request(self, reason: str, *, immediate: bool = False) -> None:
        """A second request is always immediate."""
        if immediate or self.requested.is_set():
            self.immediate.set()
        else:
            asyncio.get_running_loop().call_later(GRACE_SECONDS, self.immediate.set)
        self.reason = self.reason or reason
        self.requested.set()
