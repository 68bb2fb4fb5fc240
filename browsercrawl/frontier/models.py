"""The arguments and return values of frontier calls."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from browsercrawl.model import Candidate, PageResult


class SkipCode(StrEnum):
    """The skip reasons that change how a URL is handled later. The values are stored."""

    LOGIN_REDIRECT = "login_redirect"
    """An intermediate redirect to a login page. It is queued again if another redirect leads to it."""
    EXPIRED_LINK = "expired_link"
    """A signed URL that was rejected. It is queued again unless its referrer now has a fresh one."""


@dataclass(frozen=True)
class Lease:
    """A worker's exclusive, expiring right to fetch one URL."""

    candidate: Candidate
    host: str
    attempt: int
    is_sitemap: bool
    is_off_site: bool  # a seed redirected to this unrelated site, of which only this page is in scope
    url_id: int
    token: str  # shared by all leases of one redirect chain
    blocks_host: bool  # no other URL of the host is leased until `mark_started`
    cookie_state: str = ""  # inherited from the referrer, serialized


@dataclass(frozen=True)
class Wait:
    """No URL is available yet. Retry after `seconds`, or as soon as a lease starts or ends."""

    seconds: float


@dataclass(frozen=True)
class Finished:
    limit: str | None = None  # the setting that ended the crawl with URLs still queued


@dataclass(frozen=True)
class HostUsage:
    """The time and bytes that one page cost its host."""

    response_seconds: float = 0.0
    seconds: float = 0.0
    bytes: int = 0


class StoredRobots(NamedTuple):
    status: int | None
    body: bytes
    fetched: datetime


@dataclass(slots=True)
class Counts:
    """The crawl's totals. A successful redirect counts neither as a page nor as an outcome."""

    queued: int = 0
    active: int = 0
    pages: int = 0
    complete: int = 0
    partial: int = 0
    blocked: int = 0
    failed: int = 0
    bytes: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class HostSummary:
    name: str
    queued: int
    active: int
    pages: int
    bytes: int
    seconds: float
    crawl_delay: float | None
    paused: str | None  # the reason
    limit: str | None  # the name of the limit setting that it has reached


@dataclass(frozen=True)
class UrlHistory:
    """The stored state of a discovered URL."""

    url: str  # as queued; it may be another variant of the requested URL
    state: str  # a `UrlState`, or "unread" for a sitemap that was not read completely
    reason: str
    hop_path: str
    referrers: list[str]  # starting at the seed
    attempts: int
    result: PageResult | None
    host: HostSummary | None
