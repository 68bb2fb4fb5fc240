"""Recognizes URLs that are signed or expire, such as those of S3, CloudFront, Azure, GCS and Akamai."""

import re
from http import HTTPStatus

from browsercrawl.model import Candidate, Hop
from browsercrawl.policy.traps import strip_query_tokens

_EXPIRED_STATUSES = frozenset({HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.GONE})
_TIMESTAMP = r"(?:\d{10}(?:\d{3})?(?![\da-z])|\d{4}-?\d\d-?\d\dT\d\d)"
# Each alternative is the start of a query parameter, or of a path segment that holds a token.
_SIGNATURE = re.compile(
    r"[?&/](?:"
    r"(?:x-[a-z]{2,8}-)?(?:signature|hmac)=[^&]|x-[a-z]{2,8}-expires=\d|key-pair-id=|sig=[^&]{8}"
    r"|(?:hdnts|hdnea|hdntl|__token__)=|expires=\d{5}"
    rf"|(?:[\w-]{{0,20}}(?:expir[a-z_-]{{1,12}}|valid[_-]?(?:until|to))|exp|e|se)={_TIMESTAMP}"
    rf"|[\w-]{{1,30}}=(?:st(?:=|%3D)\d+~)?exp(?:=|%3D){_TIMESTAMP}"  # an Akamai token under any name
    r"|[\w-]{1,30}=eyJ[\w-]{8,2000}\.eyJ"  # a JWT
    r")[^&/]*",
    re.IGNORECASE,
)


def is_signed_url(url: str) -> bool:
    return "=" in url and _SIGNATURE.search(url) is not None


def is_urgent(candidate: Candidate) -> bool:
    """Links between signed pages are not urgent, or a site that signs all its links would starve the rest."""
    if not is_signed_url(candidate.url):
        return False
    is_link = not candidate.hop_path.endswith(Hop.REDIRECT)
    return not (is_link and candidate.hops > 1 and is_signed_url(candidate.via or ""))


def is_expired_link(url: str, status: int | None) -> bool:
    """Whether `status` is the rejection of a signature in `url`, rather than the content of `url`."""
    return status in _EXPIRED_STATUSES and is_signed_url(url)


def strip_signature(url: str) -> str:
    """Returns the same string for the URLs that a site signs for one file at different times."""
    return strip_query_tokens(_SIGNATURE.sub(lambda match: match[0][0], url))
