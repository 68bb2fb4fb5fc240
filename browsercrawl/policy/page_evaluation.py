"""Determines a page's outcome from its requests, and whether to retry it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus

from browsercrawl.model import Exchange, FetchError, Outcome, Rendering
from browsercrawl.policy.bot_detection import is_bot_challenge
from browsercrawl.policy.signed_urls import is_expired_link
from browsercrawl.policy.subresources import PageDependencies, get_destination, is_same_site
from browsercrawl.util import urls
from browsercrawl.util.formatting import truncate_list

OVERLOAD_STATUSES = frozenset({429, 502, 503, 504})
_TRANSIENT_ERRORS = frozenset(
    {FetchError.DNS_TEMPORARY, FetchError.CERTIFICATE, FetchError.LOST, FetchError.TIMEOUT}
)
"""A subresource that failed with one of these may be available later, on any host."""
_LIMIT_ERRORS = frozenset({FetchError.TOO_LARGE, FetchError.PRIVATE_ADDRESS})
LOSS_ERRORS = _TRANSIENT_ERRORS | _LIMIT_ERRORS
"""A required subresource that failed with one of these makes its page partial."""
_HOST_RETRY_ERRORS = frozenset(
    {
        FetchError.DNS,
        FetchError.DNS_TEMPORARY,
        FetchError.CONNECT,
        FetchError.TLS,
        FetchError.LOST,
        FetchError.TIMEOUT,
    }
)
_CRAWLER_ABORT_ERRORS = frozenset({FetchError.ABANDONED, FetchError.CANCELLED, FetchError.TOO_LARGE})
STREAM_MEDIA_TYPES = ("text/event-stream", "multipart/x-mixed-replace")
_MEDIA_TYPES = ("audio/", "video/", "application/ogg")
_BROADCAST_HEADER_PREFIXES = ("icy-", "ice-")  # Icecast and SHOUTcast
_NEEDED_DESTINATIONS = frozenset({"script", "style", "image", "font", "iframe", "frame", "worker"})
_MAX_REASONS = 5
_MAX_NOTES = 50


class RetryScope(Enum):
    NO = auto()
    PAGE = auto()
    HOST = auto()  # the error affects the host, so its other pages should wait too


@dataclass(frozen=True)
class PageEvaluation:
    outcome: Outcome
    reason: str = ""
    retry: RetryScope = RetryScope.NO
    notes: list[str] = field(default_factory=list)
    is_retryable: bool = False  # partial for a transient reason


@dataclass
class SubresourceReport:
    """The result of fetching subresources after the tab."""

    late_fetches: list[tuple[Exchange, Exchange]] = field(default_factory=list)
    """Each request that failed while the page was open, with its successful second attempt."""
    losses: list[str] = field(default_factory=list)
    is_retryable: bool = False  # a time limit was reached
    source_markup: str = ""  # of a page that has no DOM, if a request failed


def evaluate_page(
    document: Exchange,
    rendering: Rendering | None,
    resources: list[Exchange],
    report: SubresourceReport | None = None,
) -> PageEvaluation:
    if is_bot_challenge(document, rendering):
        return PageEvaluation(Outcome.BLOCKED, "the site returned a bot challenge instead of the page")
    if failure := evaluate_document_failure(document):
        return failure
    if is_expired_link(document.url, document.status):
        reason = f"its signed link has expired or is invalid: {describe_status(document.status)}"
        return PageEvaluation(Outcome.FAILED, reason)

    report = report or SubresourceReport()
    has_text = bool(rendering and rendering.text.strip())
    markup = (rendering and rendering.dom) or report.source_markup
    dependencies = PageDependencies(document.url, markup, has_text=has_text)
    # A second attempt is made without the tab, so only the first shows how the page requested the resource.
    first_attempts = {(exchange.method, exchange.url): exchange for exchange in reversed(resources)}
    missing = _find_missing_resources(resources)
    lost_resources = [
        exchange
        for exchange in missing
        if _is_loss(exchange, first_attempts[exchange.method, exchange.url], document, has_text)
        and dependencies.is_required(first_attempts[exchange.method, exchange.url])
    ]
    late_resources = [
        second_attempt
        for first_attempt, second_attempt in report.late_fetches
        if not second_attempt.media_type.startswith(("image/", *STREAM_MEDIA_TYPES, *_MEDIA_TYPES))
        and dependencies.is_required(first_attempt)
    ]
    has_complete_copy = any(
        exchange.url == document.url and _is_successful(exchange) for exchange in resources
    )
    document_error = None if has_complete_copy or is_stream(document) else document.error
    errors = [
        *(rendering.losses if rendering else []),
        *([describe_failure(document)] if document_error else []),
        *report.losses,
        *(f"{resource.url}: {describe_failure(resource)}" for resource in lost_resources),
        *(f"{resource.url}: it was fetched only after the page had run" for resource in late_resources),
    ]
    failed_exchanges = [*([document] if document.error and is_stream(document) else []), *missing]
    lost_set = set(lost_resources)
    notes = [
        f"{exchange.method} {exchange.url}: {describe_failure(exchange)}"
        for exchange in failed_exchanges
        if exchange not in lost_set
    ]
    notes = [*(rendering.notes if rendering else []), *truncate_list(_MAX_NOTES, notes)]
    if not errors:
        return PageEvaluation(Outcome.COMPLETE, notes=notes)
    should_retry = bool(
        late_resources
        or document_error is FetchError.CANCELLED
        or (rendering and rendering.crashed)
        or any(
            _justifies_page_retry(first_attempts[exchange.method, exchange.url], document, has_text)
            for exchange in lost_resources
        )
    )
    is_retryable = (
        should_retry
        or report.is_retryable
        or any(exchange.error not in _LIMIT_ERRORS for exchange in lost_resources)
    )
    reason = "; ".join(truncate_list(_MAX_REASONS, errors))
    return PageEvaluation(
        Outcome.PARTIAL, reason, RetryScope.PAGE if should_retry else RetryScope.NO, notes, is_retryable
    )


def evaluate_document_failure(document: Exchange) -> PageEvaluation | None:
    """Returns None unless the request for the page itself failed."""
    if document.status == HTTPStatus.TOO_MANY_REQUESTS:
        return PageEvaluation(Outcome.BLOCKED, describe_failure(document), RetryScope.HOST)
    if document.status and document.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        retry = RetryScope.HOST if document.status in OVERLOAD_STATUSES else RetryScope.PAGE
        return PageEvaluation(Outcome.FAILED, describe_failure(document), retry)
    if document.error is None or (document.status and document.error in _CRAWLER_ABORT_ERRORS):
        return None
    if document.status and document.error is not FetchError.PROTOCOL:
        return PageEvaluation(Outcome.PARTIAL, describe_failure(document), RetryScope.PAGE, is_retryable=True)
    if document.error in _HOST_RETRY_ERRORS:
        return PageEvaluation(Outcome.FAILED, describe_failure(document), RetryScope.HOST)
    should_retry = document.error in (FetchError.CANCELLED, FetchError.ABANDONED)
    return PageEvaluation(
        Outcome.FAILED, describe_failure(document), RetryScope.PAGE if should_retry else RetryScope.NO
    )


def describe_failure(exchange: Exchange) -> str:
    if exchange.error is None:
        return describe_status(exchange.status)
    details = f" ({exchange.error_message})" if exchange.error_message else ""
    return exchange.error.value + details


def describe_status(status: int | None) -> str:
    return f"the server returned HTTP {status}"


def is_transient_status(status: int | None) -> bool:
    return status is not None and (status in (408, 429) or status >= HTTPStatus.INTERNAL_SERVER_ERROR)


def is_transient_failure(exchange: Exchange) -> bool:
    return exchange.error in _TRANSIENT_ERRORS or is_transient_status(exchange.status)


def is_complete_response(exchange: Exchange) -> bool:
    return exchange.error is None and exchange.status is not None and not is_transient_status(exchange.status)


def is_unsized_media(exchange: Exchange) -> bool:
    return exchange.media_type.startswith(_MEDIA_TYPES) and not exchange.get_header("content-length")


def is_stream(exchange: Exchange) -> bool:
    """Whether the response is an endless stream, of which only the start can be archived."""
    if is_unsized_media(exchange):
        return any(
            name.lower().startswith(_BROADCAST_HEADER_PREFIXES) for name, _ in exchange.response_headers
        )
    return exchange.status == HTTPStatus.SWITCHING_PROTOCOLS or (
        exchange.media_type.startswith(STREAM_MEDIA_TYPES) and not exchange.get_header("content-length")
    )


def should_refetch(resource: Exchange, document: Exchange) -> bool:
    """Whether a plain GET could complete a `resource` that the tab received partly or not at all."""
    if resource.method != "GET" or resource.url.startswith("ws") or is_stream(resource):
        return False
    if resource.error in (FetchError.CANCELLED, FetchError.ABANDONED):
        is_embedded_media = is_unsized_media(resource) and resource is not document
        return is_embedded_media or bool(resource.get_header("content-length"))
    if resource.error in (FetchError.CONNECT, FetchError.TLS):
        return _is_same_origin(resource, document)
    if resource.error is FetchError.TIMEOUT:
        return resource.status is not None
    return (
        resource.error in (FetchError.LOST, FetchError.DNS_TEMPORARY)
        or resource.status == HTTPStatus.PARTIAL_CONTENT
        or is_transient_status(resource.status)
    )


def _find_missing_resources(resources: list[Exchange]) -> list[Exchange]:
    """The last attempt at each resource that has no successful attempt."""
    successful_keys = {(resource.method, resource.url) for resource in resources if _is_successful(resource)}
    last_attempts = {
        (resource.method, resource.url): resource for resource in resources if not _is_successful(resource)
    }
    return [
        resource
        for key, resource in last_attempts.items()
        if key not in successful_keys or resource.error is FetchError.WOULD_CHANGE
    ]


def _is_successful(resource: Exchange) -> bool:
    status = resource.status or 0
    return (
        is_complete_response(resource)
        and status < HTTPStatus.BAD_REQUEST
        and status != HTTPStatus.PARTIAL_CONTENT
    )


def _is_loss(resource: Exchange, first_attempt: Exchange, document: Exchange, has_text: bool) -> bool:
    """Whether the origin would have served `resource`. Dead and deliberately blocked URLs are not losses."""
    if is_stream(resource) or resource.error in (FetchError.EXCLUDED, FetchError.WOULD_CHANGE):
        return False
    if resource.error in (FetchError.CONNECT, FetchError.TLS):
        # The page's origin responded a moment ago, and so did a host whose first response was an error.
        return _is_same_origin(resource, document) or first_attempt.status is not None
    if resource.error is FetchError.ABANDONED:
        # A script's open request is assumed to be a long poll, unless the page has no text.
        return (
            resource.is_crawler_request
            or bool(resource.get_header("content-length"))
            or is_unsized_media(resource)
            or get_destination(resource) in _NEEDED_DESTINATIONS
            or not has_text
        )
    return resource.error in LOSS_ERRORS or is_transient_status(resource.status)


def _justifies_page_retry(resource: Exchange, document: Exchange, has_text: bool) -> bool:
    """Whether another visit in this run may get a script or data that the page ran without."""
    if (
        resource.is_crawler_request
        or resource.get_header("retry-after")
        or get_destination(resource) not in ("script", "empty")
    ):
        return False
    if not has_text:
        return is_transient_status(resource.status) or resource.error is FetchError.DNS_TEMPORARY
    return resource.status in OVERLOAD_STATUSES and is_same_site(resource.url, document.url)


def _is_same_origin(exchange: Exchange, other: Exchange) -> bool:
    return urls.split_url(exchange.url).origin == urls.split_url(other.url).origin
