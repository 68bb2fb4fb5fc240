"""Reads each page's requests and their results from its `urn:pageinfo` record."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from pydantic import TypeAdapter

from browsercrawl.archive.pages import get_page_url
from browsercrawl.archive.reader import Archive
from browsercrawl.model import FetchError
from browsercrawl.warc.decoding import DecodingError
from browsercrawl.warc.records import DamagedArchiveError

_READ_ERRORS = (DamagedArchiveError, DecodingError, ValueError, LookupError, TypeError)
# Records from before `error_code` existed have only `error`, which starts with one of these messages.
_LEGACY_ERROR_MESSAGES = {
    FetchError.DNS: "the name was not found",
    FetchError.CONNECT: "the connection failed",
    FetchError.TLS: "the TLS handshake failed",
    FetchError.CERTIFICATE: "the certificate is not trusted",
    FetchError.LOST: "the connection was lost",
    FetchError.TIMEOUT: "no answer came in time",
    FetchError.PROTOCOL: "the answer was not valid HTTP",
    FetchError.CANCELLED: "the page cancelled the request",
    FetchError.ABANDONED: "it was still open when the page ended",
    FetchError.TOO_LARGE: "it was cut at the size limit",
    FetchError.PRIVATE_ADDRESS: "the address is private",
    FetchError.EXCLUDED: "the job excludes it",
    FetchError.WOULD_CHANGE: "it could have changed the site",
}


def get_error_code(error: FetchError) -> str:
    """The stored form of `error`."""
    return error.name.lower()


@dataclass(frozen=True)
class Subresource:
    method: str = "GET"
    status: int | None = None
    mime: str = ""
    error: str = ""
    error_code: str = ""
    cached: bool = False  # served from the tab's cache, so the proxy saw no request
    digests: tuple[str, ...] = ()

    @property
    def succeeded(self) -> bool:
        return not self.error and (self.status or 0) < 400

    def has_error(self, *errors: FetchError) -> bool:
        """Whether the request failed with one of `errors`."""
        if self.error_code:
            return self.error_code in map(get_error_code, errors)
        return self.error.startswith(tuple(filter(None, map(_LEGACY_ERROR_MESSAGES.get, errors))))


_SUBRESOURCES = TypeAdapter(dict[str, Subresource])


def read_subresources(archive: Archive, page_url: str) -> dict[str, Subresource]:
    """Return the subresources of the page's latest capture by URL, or none if the record is unreadable."""
    with suppress(*_READ_ERRORS):
        if capture := archive.rendition("pageinfo", page_url):
            return _SUBRESOURCES.validate_python(json.loads(capture.body())["urls"])
    return {}


def find_requesters(archive: Archive, url: str) -> dict[str, Subresource]:
    """Return the latest result of `url` for each page that requested it. Reads every page's record."""
    return dict(_scan_requesters(archive, url))


def _scan_requesters(archive: Archive, url: str) -> Iterator[tuple[str, Subresource]]:
    quoted_url = json.dumps(url).encode()
    for prefix in ("urn:pageinfo:", "urn:patch:"):
        for entry in archive.entries(prefix):
            with suppress(*_READ_ERRORS):
                if get_page_url(entry.url) != url and quoted_url in (body := archive.capture(entry).body()):
                    subresources = _SUBRESOURCES.validate_python(json.loads(body)["urls"])
                    yield get_page_url(entry.url), subresources[url]
