"""Per-host delays, concurrency and retry back-off."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from browsercrawl.settings.model import Settings
from browsercrawl.settings.sections import PaceSettings

_MAX_PAGE_BACKOFF = 900
_MAX_HOST_BACKOFF_FACTOR = 15  # in units of retry_delay
_INITIAL_HOST_PAUSE, _MAX_HOST_PAUSE = 600, 6 * 3600
_MAX_DOUBLINGS = 20
_MAX_RETRY_AFTER = 365 * 86_400


def get_start_delay(settings: Settings, crawl_delay: float | None, response_seconds: float = 0.0) -> float:
    """The minimum interval between two page requests to a host.

    `crawl_delay` is the value in its robots.txt, obeyed or not. `response_seconds` is its recent latency.
    """
    pace = settings.pace
    delays = [_get_obeyed_crawl_delay(settings, crawl_delay)]
    if settings.delay:
        delays += [settings.delay, min(pace.delay_factor * response_seconds, pace.max_delay)]
    if pace.pages_per_minute:
        delays.append(60 / pace.pages_per_minute)
    return max(delays)


def get_host_concurrency(settings: Settings, crawl_delay: float | None) -> int:
    return 1 if _get_obeyed_crawl_delay(settings, crawl_delay) else settings.per_host


def _get_obeyed_crawl_delay(settings: Settings, crawl_delay: float | None) -> float:
    return 0 if settings.robots == "ignore" else min(crawl_delay or 0, settings.pace.max_crawl_delay)


def get_page_backoff(pace: PaceSettings, failed_attempts: int) -> float:
    return min(
        pace.retry_delay * _get_backoff_factor(failed_attempts), max(_MAX_PAGE_BACKOFF, pace.retry_delay)
    )


def get_host_backoff(pace: PaceSettings, failed_page_count: int, has_responded: bool) -> float:
    """The back-off does not grow for a host that has never responded, since it is unlikely to recover."""
    return pace.retry_delay * min(
        _get_backoff_factor(failed_page_count), _MAX_HOST_BACKOFF_FACTOR if has_responded else 1
    )


def get_host_pause_duration(pace: PaceSettings, failed_page_count: int) -> float:
    """The pause doubles with each failure, because each probe of a host that is still down fails a page."""
    return min(
        _INITIAL_HOST_PAUSE * _get_backoff_factor(max(failed_page_count - pace.host_failures + 1, 1)),
        _MAX_HOST_PAUSE,
    )


def _get_backoff_factor(failure_count: int) -> int:
    return 1 << min(failure_count - 1, _MAX_DOUBLINGS)


def parse_retry_after(header_value: str, now: datetime) -> float | None:
    """Returns the delay in seconds, or None if `header_value` is neither a number nor a date."""
    first_value = header_value.partition(",")[0].strip()  # of a repeated header
    if first_value.replace(".", "", 1).isdecimal():
        return min(float(first_value), _MAX_RETRY_AFTER)
    try:
        date = parsedate_to_datetime(header_value)
    except ValueError, OverflowError:
        return None
    return min(max((date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds(), 0), _MAX_RETRY_AFTER)
