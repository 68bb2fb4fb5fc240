"""Decides from names, values and context which cookies and fields are credentials."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

import re2

from browsercrawl.util.redaction.escapes import unescape_fully

JWT_PATTERN = r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"

_MAX_TOKEN_LENGTH = 8000
# Values such as `en-GB`, `undefined`, `Europe/Oslo`, a URL or a timestamp occur all over a site.
_COMMON_VALUE = re.compile(
    r".{0,7}|[A-Za-z_-]{0,15}|https?(://|%3A%2F%2F).*|([A-Z]?[a-z_-]*+([./]|%2F))+[A-Z]?[a-z_-]*"
    r"|\d{4}-\d\d-\d\d([T ][\d:.+Z-]*)?"
)
_CREDENTIAL_COOKIE = re.compile(
    r"sess|sid(?![a-z])|token|auth(?!or)|jwt|secret|credential|login|logged|remember|ticket|key", re.I
)
_SESSION_COOKIE = re.compile(r"sess|sid\b|auth|token|login|jwt|[cx]srf", re.I)
_OPAQUE_VALUE = re.compile(r"(?=[A-Za-z]{0,64}\d)[A-Za-z\d]{12}|[A-Za-z]{20}")
# Names are compared in lower case, without separators.
_CREDENTIAL_FIELD = re.compile(
    r".*(?:(?:access|refresh|auth|authentication|session|bearer|api|user|login|private|security|jwt)token"
    r"|(?:api|access|secret|private|session|auth|subscription)key|(?:client|api)secret)"
    r"|(?:x|proxy)?(?:authorization|authentication|auth|idtoken|jwt|bearer)"
)
_POSSIBLE_CREDENTIAL_FIELD = re.compile(r".*(?:token|secret)|x?(?:sid|session|sessionid|access|refresh)")
# Pagination cursors and CSRF tokens grant no access, and replay needs them unchanged.
_PUBLIC_TOKEN_FIELD = re.compile(
    "page|next|prev|continu|cursor|sync|scroll|[cx]srf|forgery|verif|authenticity"
)

_LATIN1 = re2.Options()
_LATIN1.encoding = _LATIN1.Encoding.LATIN1
_JSON_MEMBER = re2.compile(
    rb'"([\w.-]{0,60}(?i:token|secret|key|jwt|bearer|auth\w{0,10}|sid|session(?:_?id)?|access|refresh))"'
    rb'\s*:\s*"(?:Bearer )?([\w.~+/=|:-]{8,})"|"(' + JWT_PATTERN.encode() + rb')"',
    _LATIN1,
)


def is_distinctive(value: str) -> bool:
    """Whether `value` can be searched for without matching ordinary content."""
    return len(value) <= _MAX_TOKEN_LENGTH and not _COMMON_VALUE.fullmatch(value)


def looks_random(value: str) -> bool:
    """Generated strings change character class often, unlike words, slugs and numbered identifiers."""
    change_count = sum(
        (first.isdigit() != second.isdigit()) or (first.islower() and second.isupper())
        for first, second in pairwise(value)
        if first.isalnum() and second.isalnum()
    )
    return change_count >= 3 or re.search(r"[^\W_]{20}", value) is not None


def has_credential_name(cookie_name: str) -> bool:
    return _CREDENTIAL_COOKIE.search(cookie_name) is not None


def is_probable_session_cookie(name: str, value: str) -> bool:
    """Whether a logged-in crawl shares the cookie between all pages.

    Stricter than `has_credential_name` and `looks_random`. A false positive there only redacts a value, but
    here it would apply one page's preference, such as `sort_key`, to every other page.
    """
    return bool(_SESSION_COOKIE.search(name) or _OPAQUE_VALUE.search(value))


def list_cookie_tokens(value: str) -> set[str]:
    """The forms of a cookie's value that would disclose it outside its header."""
    bare = value.strip('"')
    return set(filter(is_distinctive, (bare, unquote(bare))))


def is_credential_field(name: str, value: str, *, allow_generic_name: bool) -> bool:
    """For a header, a parameter or a JSON member. A generic name, such as `token`, needs a random value."""
    name = re.sub("[^a-z]", "", name.lower())
    if not is_distinctive(value) or " " in value or _PUBLIC_TOKEN_FIELD.search(name):
        return False
    if _CREDENTIAL_FIELD.fullmatch(name):
        return True
    return allow_generic_name and bool(_POSSIBLE_CREDENTIAL_FIELD.fullmatch(name)) and looks_random(value)


def find_json_tokens(data: bytes, *, allow_generic_name: bool) -> Iterator[str]:
    """The credentials in JSON, which may be truncated, nested in a string or embedded in HTML."""
    values_by_name = defaultdict(set)
    for match in _JSON_MEMBER.finditer(unescape_fully(data)):
        name, value, jwt = (group.decode() if group else "" for group in match.groups())
        if not jwt:
            values_by_name[name].add(value)
        elif allow_generic_name:
            yield jwt
    for name, values in values_by_name.items():
        # In a list, a member that is only called `token` identifies each item, and links contain it.
        allow_name = allow_generic_name and len(values) == 1
        yield from (
            value for value in values if is_credential_field(name, value, allow_generic_name=allow_name)
        )
