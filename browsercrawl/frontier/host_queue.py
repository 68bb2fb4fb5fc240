"""Per-host queue counters and politeness state."""

from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil

from browsercrawl.frontier.models import HostUsage
from browsercrawl.policy import politeness
from browsercrawl.settings.model import Settings


@dataclass
class HostQueue:
    """A row of `hosts`; the fields are its column names. Timestamps use the database's clock."""

    name: str  # includes the port, unless it is the scheme's default
    queued: int = 0
    resting: int = 0  # URLs that are waiting for a retry
    active: int = 0
    pages: int = 0
    bytes: int = 0
    failures: int = 0  # consecutive failed pages
    seconds: float = 0.0
    seconds_to_answer: float = 0.0  # moving average of the response time
    crawl_delay: float | None = None  # None until robots.txt is known
    last_start: float = 0.0
    rest_until: float = 0.0  # the end of the current backoff
    starting: int | None = None  # the id of a leased URL whose request must be sent before the next lease
    paused: str | None = None  # the reason
    reached_limit: str | None = None
    ready_at: float | None = None  # hosts are scheduled in this order; None if not schedulable

    def get_delay(self, settings: Settings) -> float:
        return politeness.get_start_delay(settings, self.crawl_delay, self.seconds_to_answer)

    def is_robots_pending(self, settings: Settings) -> bool:
        """Whether the host's Crawl-delay applies but is not known yet."""
        return self.crawl_delay is None and settings.robots != "ignore"

    def get_next_start_time(self, settings: Settings) -> float | None:
        """Return when the next page may start, or None if that depends on an event rather than on time."""
        max_pages = settings.limits.host_pages
        if (
            self.starting is not None
            or self.active >= politeness.get_host_concurrency(settings, self.crawl_delay)
            or (max_pages is not None and self.pages + self.active >= max_pages)
            or self._get_reached_limit(settings)
        ):
            return None
        pause = 0 if self.paused is None else politeness.get_host_pause_duration(settings.pace, self.failures)
        return max(self.last_start + self.get_delay(settings), self.rest_until) + pause

    def start_request(self, url_id: int, settings: Settings, now: float) -> None:
        """Move the host to the end of the schedule. If it was paused, one more failure pauses it again."""
        self.ready_at = None
        if self.paused is not None:
            self.paused, self.failures = None, max(self.failures, settings.pace.host_failures - 1)
        if self.is_robots_pending(settings) or self.get_delay(settings):
            self.starting = url_id
        else:
            self.last_start = now

    def update_ready_time(self, settings: Settings, now: float) -> None:
        """Set `ready_at`. A host that is already ready keeps its position in the schedule."""
        self.reached_limit = self._get_reached_limit(settings)
        next_start = self.get_next_start_time(settings) if self.queued else None
        self.ready_at = None if next_start is None else max(next_start, min(self.ready_at or now, now))

    def add_usage(self, usage: HostUsage, settings: Settings, now: float) -> None:
        self.bytes += usage.bytes
        self.seconds += usage.seconds
        if usage.response_seconds:
            self.seconds_to_answer = (self.seconds_to_answer + usage.response_seconds) / 2
        if rate := settings.pace.bytes_per_second:
            self.rest_until = max(self.rest_until, now - usage.seconds) + usage.bytes / rate

    def record_failure(
        self, settings: Settings, now: float, retry_after: float | None, is_new_page: bool
    ) -> None:
        """Back off. Only a page's first attempt counts, since a repeated failure may be specific to it."""
        pace = settings.pace
        backoff = retry_after or 0.0
        if is_new_page:
            self.failures += 1
            backoff = max(
                backoff, politeness.get_host_backoff(pace, self.failures, has_responded=self.bytes > 0)
            )
        self.rest_until = max(self.rest_until, now + backoff)
        if retry_after is not None and retry_after > pace.max_retry_after:
            until = f"{datetime.fromtimestamp(ceil(self.rest_until), UTC):%Y-%m-%d %H:%M:%S} UTC"
            self.paused = (
                f"it sent Retry-After until {until} ({retry_after:,.0f} s, over pace.max_retry_after)"
            )
        elif self.failures >= pace.host_failures:
            self.paused = f"it failed on {self.failures} pages in a row"

    def reset_failures(self, settings: Settings, now: float) -> None:
        """Clear the failure count, and unpause unless a Retry-After over `pace.max_retry_after` remains."""
        self.failures = 0
        if self.rest_until - now <= settings.pace.max_retry_after:
            self.paused = None

    def _get_reached_limit(self, settings: Settings) -> str | None:
        limits = settings.limits
        return find_reached_limit(
            ("limits.host_pages", self.pages, limits.host_pages),
            ("limits.host_bytes", self.bytes, limits.host_bytes),
            ("limits.host_seconds", self.seconds, limits.host_seconds),
        )


def find_reached_limit(*budgets: tuple[str, float, float | None]) -> str | None:
    """Return the name of the first (name, used, limit) tuple whose limit is reached."""
    return next((name for name, used, limit in budgets if limit is not None and used >= limit), None)
