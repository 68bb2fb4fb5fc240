"""Decides whether a request may be sent, given its initiator and whether the crawl is logged in.

The page's own load may send anything but a POST form. What the crawler initiates is denied unless there is
evidence that it only reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from browsercrawl.model import ActionEvidence, Verdict
from browsercrawl.policy import request_classification
from browsercrawl.policy.action_urls import find_url_evidence
from browsercrawl.policy.request_classification import OutgoingRequest
from browsercrawl.request_log import Initiator
from browsercrawl.settings.base import compile_regex

_ALLOWED = Verdict(True, "")
_CONSENT_METHODS = frozenset({"POST", "PUT", "PATCH"})
_PAGING_INITIATORS = frozenset({Initiator.PAGINATION, Initiator.SCROLL})
_PASSIVE_INITIATORS = frozenset({Initiator.SCROLL, Initiator.TIMER})


@dataclass(frozen=True, slots=True)
class WritePolicy:
    logged_in: bool
    allow_writes: Sequence[str] = ()
    """Regular expressions for URLs that accept any request."""

    def check_request(self, initiator: Initiator, request: OutgoingRequest) -> Verdict:
        if initiator in (Initiator.LOGIN, Initiator.USER) or self._is_exempt(request.url):
            return _ALLOWED
        is_safe_method = request.method in request_classification.SAFE_METHODS
        if request.is_navigation and not is_safe_method and initiator is not Initiator.CONSENT:
            return _deny(initiator, "it submits a form")
        if initiator is Initiator.LOAD:
            return _ALLOWED
        if request_classification.has_action_name(request):
            return _deny(initiator, "it names an action")
        if initiator is Initiator.CONSENT and (is_safe_method or request.method in _CONSENT_METHODS):
            return _ALLOWED
        evidence = find_url_evidence(request.url, logged_in=self.logged_in)
        if evidence is ActionEvidence.URL_VERB or request_classification.is_graphql_mutation(request):
            return _deny(initiator, "it names an action")
        if is_safe_method:
            # Feeds behind a login commonly send the token with their reads too.
            if (
                evidence is ActionEvidence.URL_TOKEN
                and self.logged_in
                and initiator not in _PAGING_INITIATORS
            ):
                return _deny(initiator, "its URL has a CSRF token")
            return _ALLOWED
        if request_classification.is_known_read(request) or self._is_anonymous_read(initiator, request):
            return _ALLOWED
        return _deny(initiator, "it is not a known read")

    def check_message(self, initiator: Initiator, url: str, message: bytes) -> Verdict:
        """Decide a message that the page sends over the WebSocket at `url`."""
        is_allowed = (
            initiator in (Initiator.LOAD, Initiator.LOGIN, Initiator.USER, Initiator.CONSENT)
            or (initiator is Initiator.PAGINATION and not self.logged_in)
            or self._is_exempt(url)
            or request_classification.is_read_message(message)
        )
        return _ALLOWED if is_allowed else _deny(initiator, "it is not a known read")

    def _is_exempt(self, url: str) -> bool:
        return any(compile_regex(pattern).search(url) for pattern in self.allow_writes)

    def _is_anonymous_read(self, initiator: Initiator, request: OutgoingRequest) -> bool:
        """Without a login weaker evidence suffices: every reader sends these, and no account is affected."""
        if self.logged_in or request.method != "POST":
            return False
        return initiator is Initiator.PAGINATION or (
            initiator in _PASSIVE_INITIATORS and request_classification.is_listing_request(request)
        )


def _deny(initiator: Initiator, cause: str) -> Verdict:
    return Verdict(
        False, f"{cause} (initiator: {initiator}); if it only reads, add its URL to network.allow_writes"
    )
