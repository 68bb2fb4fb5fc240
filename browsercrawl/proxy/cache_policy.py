"""The rules of RFC 9111 as pure functions of header lists. Section numbers refer to that RFC.

The cache serves every tab, and cookies differ from page to page. Where the RFC leaves a choice, these rules
take the one that sends the request to the origin.
"""

import re
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime

from browsercrawl.model import Headers, get_header, parse_media_type
from browsercrawl.proxy.resource_types import classify_media_type
from browsercrawl.util import urls
from browsercrawl.util.redaction import REDACTION_MARKER

MAX_HEURISTIC_LIFETIME = 600  # seconds
_HEURISTIC_FRACTION = 0.1  # of the time since Last-Modified
_MAX_DELTA_SECONDS = 1 << 31
_STORABLE_STATUSES = frozenset({200, 203, 204, 301, 302, 307, 308, 404, 410})
_PERMANENT_REDIRECTS = frozenset({301, 308})
_PLAYLIST_SUFFIXES = ("mpegurl", "dash+xml")
_DIRECTIVE = re.compile(r'([^\s,;="]+)(?:\s*=\s*(?:"([^"]*)"|([^\s,;]*)))?')
_BYPASS_HEADERS = ("range", "if-match", "if-unmodified-since")
_CLIENT_HEADERS = frozenset({"*", "cookie", "authorization", "referer"})
# A 304 does not replace these: they describe the stored bytes, or its own connection (3.2).
_NEVER_UPDATED = frozenset({
    "content-length", "content-encoding", "content-range", "content-type", "transfer-encoding",
    "connection", "keep-alive", "set-cookie",
})  # fmt: skip


@dataclass(frozen=True, slots=True)
class Freshness:
    lifetime: float
    initial_age: float
    response_time: float

    def get_age(self, now: float) -> float:
        return self.initial_age + max(now - self.response_time, 0)

    def satisfies(self, request_headers: Headers, now: float) -> bool:
        """Whether the response may serve this request without revalidation (4.2, 5.2.1)."""
        directives, age = parse_cache_control(request_headers), self.get_age(now)
        if "no-cache" in directives or "no-cache" in get_header(request_headers, "pragma").lower():
            return False
        if "max-age" in directives and age >= _parse_seconds(directives["max-age"]):
            return False
        return age + _parse_seconds(directives.get("min-fresh", "")) < self.lifetime


def parse_cache_control(headers: Headers) -> dict[str, str]:
    """The first occurrence of a repeated directive applies (4.2.1)."""
    matches = _DIRECTIVE.findall(get_header(headers, "cache-control").lower())
    return {name: quoted or token for name, quoted, token in reversed(matches)}


def bypasses_cache(request_headers: Headers) -> bool:
    has_precondition = any(get_header(request_headers, name) for name in _BYPASS_HEADERS)
    return has_precondition or "no-store" in parse_cache_control(request_headers)


def is_storable(status: int, response_headers: Headers) -> bool:
    """Section 3. A response that sets a cookie is excluded, since the next page may lack that cookie."""
    return (
        status in _STORABLE_STATUSES
        and "no-store" not in parse_cache_control(response_headers)
        and "*" not in _parse_vary(response_headers)
        and not get_header(response_headers, "set-cookie")
    )


def is_client_specific(response_headers: Headers) -> bool:
    """Whether the origin declares that another page may get another response."""
    directives = parse_cache_control(response_headers)
    return bool(
        directives.keys() & {"no-store", "no-cache", "private"}
        or _parse_vary(response_headers) & _CLIENT_HEADERS
    )


def get_selecting_headers(response_headers: Headers) -> tuple[str, ...]:
    """The names of the request headers that must be equal for a response to be reused (3.5, 4.1).

    Origins often omit `Vary: Cookie` and `Vary: Origin`, so both are assumed by default.
    """
    names, directives = _parse_vary(response_headers), parse_cache_control(response_headers)
    is_public = "public" in directives and "private" not in directives
    is_file = _is_static_file(response_headers) and not is_client_specific(response_headers)
    if not is_public:
        names.add("authorization")
    if not (is_file or "immutable" in directives or is_public) or "private" in directives:
        names.add("cookie")
    if get_header(response_headers, "access-control-allow-origin") != "*":
        names.add("origin")
    return tuple(sorted(names))


def get_variant(url: str, request_headers: Headers, names: tuple[str, ...]) -> tuple[str, ...]:
    """The values of the selecting headers. A same-origin `Origin` equals an absent one."""
    values = {name: get_header(request_headers, name) for name in names}
    if values.get("origin") == urls.split_url(url).origin:
        values["origin"] = ""
    return tuple(values.values())


def matches_previous_request(
    url: str, request_headers: Headers, previous_request_headers: Headers, response_headers: Headers
) -> bool:
    """Whether a response of a previous crawl may be revalidated for this request.

    A request with a redacted header was logged in, and its credentials cannot be compared.
    """
    if any(REDACTION_MARKER.decode() in value for _, value in previous_request_headers):
        return False
    names = get_selecting_headers(response_headers)
    return get_variant(url, request_headers, names) == get_variant(url, previous_request_headers, names)


def compute_freshness(status: int, headers: Headers, request_time: float, response_time: float) -> Freshness:
    """Sections 4.2.1 to 4.2.3. Times are POSIX timestamps."""
    date = _parse_date(get_header(headers, "date")) or response_time
    corrected_age = (
        _parse_seconds(get_header(headers, "age").partition(",")[0]) + response_time - request_time
    )
    initial_age = max(response_time - date, corrected_age, 0)
    return Freshness(_compute_lifetime(status, headers, date), initial_age, response_time)


def merge_headers(stored_headers: Headers, new_headers: Headers) -> Headers:
    """The stored headers, updated with those of a 304 (4.3.4)."""
    updates = [(name, value) for name, value in new_headers if name.lower() not in _NEVER_UPDATED]
    replaced = {"age", "date", *(name.lower() for name, _ in updates)}
    return [(name, value) for name, value in stored_headers if name.lower() not in replaced] + updates


def confirms_stored_response(stored_headers: Headers, new_headers: Headers) -> bool:
    """False if a 304 names another representation than the stored one (4.3.4)."""
    stored, new = (
        get_header(headers, "etag").removeprefix("W/") for headers in (stored_headers, new_headers)
    )
    return not (stored and new) or stored == new


def _compute_lifetime(status: int, headers: Headers, date: float) -> float:
    directives = parse_cache_control(headers)
    if "no-cache" in directives or (not directives and "no-cache" in get_header(headers, "pragma").lower()):
        return 0
    lifetime: float = 0
    if "max-age" in directives:
        lifetime = _parse_seconds(directives["max-age"])
    elif any(name.lower() == "expires" for name, _ in headers):
        lifetime = (_parse_date(get_header(headers, "expires")) or date) - date
    elif status in _PERMANENT_REDIRECTS:
        lifetime = MAX_HEURISTIC_LIFETIME
    elif status == 200 and _is_static_file(headers):
        modified = _parse_date(get_header(headers, "last-modified")) or date
        lifetime = min((date - modified) * _HEURISTIC_FRACTION, MAX_HEURISTIC_LIFETIME)
    if "s-maxage" in directives:  # it only shortens, since a reader's browser would ignore it
        lifetime = min(lifetime, _parse_seconds(directives["s-maxage"]))
    return max(lifetime, 0)


def _is_static_file(headers: Headers) -> bool:
    media_type = parse_media_type(get_header(headers, "content-type"))
    is_asset = classify_media_type(media_type) is not None and not media_type.endswith(_PLAYLIST_SUFFIXES)
    return is_asset and bool(get_header(headers, "last-modified"))


def _parse_vary(headers: Headers) -> set[str]:
    return {name.strip() for name in get_header(headers, "vary").lower().split(",")} - {""}


def _parse_seconds(value: str) -> int:
    """0 if `value` is not a non-negative integer."""
    digits = value.strip()
    if not (digits.isascii() and digits.isdecimal()):
        return 0
    return min(int(digits.lstrip("0")[:12] or 0), _MAX_DELTA_SECONDS)


def _parse_date(value: str) -> float | None:
    try:
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except ValueError, OverflowError:
        return None
