"""Redacts secrets in an exchange's records, and lists the redacted parts in a WARC header."""

from collections.abc import Iterable

from browsercrawl.archive.redaction import REDACTED_HEADER, is_secret_in_body, redact_headers, redact_request
from browsercrawl.archive.writer import HttpMessages
from browsercrawl.model import Exchange
from browsercrawl.proxy.flow import Flow
from browsercrawl.util.redaction import Secrets
from browsercrawl.warc.records import HOLDS_SECRET_HEADER, ReiterablePayload

__all__ = ["REDACTED_HEADER", "ExchangeRedactor"]


class ExchangeRedactor:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def redact_messages(self, messages: HttpMessages, flow: Flow) -> bytes:
        """Redacts the URL and the headers in place. Returns the request body that may be stored."""
        request_body = flow.request.raw_content or b""
        if not (self._secrets or flow.is_authenticated):
            return request_body
        before = (messages.url, messages.request_header_bytes, request_body, messages.response_header_bytes)
        messages.url = self._secrets.redact(messages.url)
        messages.request_header_bytes, body = redact_request(
            self._secrets,
            messages.request_header_bytes,
            request_body,
            flow.request.headers.get("content-encoding", ""),
        )
        messages.response_header_bytes = redact_headers(self._secrets, messages.response_header_bytes)
        after = (messages.url, messages.request_header_bytes, body, messages.response_header_bytes)
        parts = ("url", "request-headers", "request-body", "response-headers")
        if changed := [part for part, old, new in zip(parts, before, after, strict=True) if old != new]:
            messages.extra_warc_headers.append((REDACTED_HEADER, ", ".join(changed)))
        return body

    def should_search_body(self, exchange: Exchange) -> bool:
        return bool(self._secrets and exchange.size)

    def flag_secret_in_body(self, messages: HttpMessages, exchange: Exchange) -> None:
        """A response body stays as sent. Passwords are not persisted, so `export` relies on this mark."""
        body: Iterable[bytes] = messages.response_body
        encoding = exchange.get_header("content-encoding")
        if messages.revalidated_capture:  # a 304 has no body, and the page got the earlier one
            original = messages.revalidated_capture.capture.original
            body, encoding = ReiterablePayload(original), original.http_headers.get_joined("content-encoding")
        if is_secret_in_body(self._secrets, body, encoding, exchange.media_type):
            messages.extra_warc_headers.append((HOLDS_SECRET_HEADER, "payload"))
