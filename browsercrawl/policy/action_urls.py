"""Detects URLs that trigger an action on the server instead of returning a page."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from browsercrawl.model import ActionEvidence
from browsercrawl.policy.action_words import (
    ACCOUNT_VERBS,
    ACTION_PARAMETERS,
    AMBIGUOUS_VERBS,
    DESTRUCTIVE_VERBS,
    FILTER_WORDS,
    PUBLIC_VERBS,
    RATING_VERBS,
    READ_WORDS,
    split_url_words,
    split_words,
)
from browsercrawl.util import urls

_HANDLER_EXTENSION = re.compile(r"\.(php|aspx?|ashx|jsp|do|action|cgi|pl|cfm)$", re.IGNORECASE)
_STATIC_EXTENSION = re.compile(r"\.(?!s?html?$)[a-z][a-z\d]{1,4}$", re.IGNORECASE)
_IDENTIFIER = re.compile(r"\d+|(?=.*\d)[\da-f-]{8,}", re.IGNORECASE)
_DATE_PATH = re.compile(r"/(19|20)\d\d(/\d\d?){0,2}/[^/]+/?$")
_CART_COMMAND = re.compile(
    r"(?i)(^|[/?&=])(add[-_]?to[-_]?(cart|basket|bag|wishlist|compare|favou?rites)|remove_item"
    r"|(cart|basket|wishlist)/(add|change|update|clear|empty|remove))(\.\w{2,4})?(?P<end>$|[/?&=])"
)
_CSRF_NAME = re.compile(
    r"(?i)nonce$|csrf|xsrf|^sesskey$|^[\da-f]{32}$|^form_?(key|hash)$"
    r"|(authenticity|security|verification|form)[-_]?token$"
)
_TOKEN_NAME = re.compile(r"(?i)_*(token|tok|hash|auth)")
_OPAQUE_VALUE = re.compile(r"(?=.*\d|.*[A-Z])\S{6,}|[a-f]{8,}")
_DIRECTIONS = frozenset({"up", "down", "yes", "no", "score", "stars", "rating", "value", "choice", "option"})
_WORD = re.compile(r"[^\W_]+")
_PATH_VERBS = ACCOUNT_VERBS | AMBIGUOUS_VERBS | DESTRUCTIVE_VERBS


class ParsedUrl(NamedTuple):
    segments: list[list[str]]  # the words of each path segment
    identifier_indexes: list[int]  # of the segments that identify a record
    parameters: list[tuple[str, str]]
    is_static_file: bool
    is_dated: bool  # the path contains a date, which is typical of articles

    @property
    def has_arguments(self) -> bool:
        return bool(self.parameters or self.identifier_indexes)


@lru_cache(maxsize=4096)
def parse_url(url: str) -> ParsedUrl:
    parts = urls.split_url(url)
    path = _HANDLER_EXTENSION.sub("", parts.path)
    segments = [segment for segment in path.split("/") if segment]
    return ParsedUrl(
        [split_url_words(segment) for segment in segments],
        [index for index, segment in enumerate(segments) if _IDENTIFIER.fullmatch(segment)],
        parse_qsl(parts.query[1:].replace(";", "&"), keep_blank_values=True),
        bool(_STATIC_EXTENSION.search(path)),
        bool(_DATE_PATH.search(path)),
    )


def find_url_evidence(url: str, *, logged_in: bool, referrer: str | None = None) -> ActionEvidence | None:
    """The evidence in `url` alone that requesting it changes the site."""
    if _is_plain_path(url):
        return None
    parsed = parse_url(url)
    if parsed.is_static_file:
        return None
    if has_command_verb(url, logged_in=logged_in):
        return ActionEvidence.URL_VERB
    if _has_csrf_token(parsed) or (logged_in and _has_own_token(parsed, referrer)):
        return ActionEvidence.URL_TOKEN
    if logged_in and _has_unknown_action(parsed):
        return ActionEvidence.URL_PARAMETER
    return None


def _is_plain_path(url: str) -> bool:
    """A fast check that spares most links `parse_url`. Without a query, all evidence needs a known verb."""
    if "?" in url or "%" in url:
        return False
    path = url.split("/", 3)[-1].lower()
    return _PATH_VERBS.isdisjoint(_WORD.findall(path)) and not _CART_COMMAND.search(path)


def has_command_verb(url: str, *, logged_in: bool) -> bool:
    """Whether a path segment or a parameter is a command verb. A word within a slug does not count."""
    parsed = parse_url(url)
    if parsed.is_static_file:
        return False
    cart_command = _CART_COMMAND.search(url.split("/", 3)[-1])
    if cart_command and parsed.has_arguments and (parsed.parameters or cart_command["end"]):
        return True
    return _has_verb_in_query(parsed, logged_in) or _has_verb_in_path(parsed, logged_in)


def _has_verb_in_query(parsed: ParsedUrl, logged_in: bool) -> bool:
    verbs = (ACCOUNT_VERBS if logged_in else PUBLIC_VERBS) | RATING_VERBS
    for name, value in parsed.parameters:
        name_words, value_words = split_words(name), split_words(value)
        if name.lower() in ACTION_PARAMETERS:
            is_command = not verbs.isdisjoint(value_words) or value_words == ["add"]
        elif not FILTER_WORDS.isdisjoint(name_words):
            is_command = False
        elif len(name_words) == 1 and name_words[0] in verbs:
            is_command = True
        else:  # `?delete_id=7`, or `?id=7&x=delete`
            is_command = logged_in and (
                (name.lower().startswith(tuple(verbs)) and name_words[0] in verbs and value.isdigit())
                or (value.lower() in ACCOUNT_VERBS and len(parsed.parameters) > 1)
            )
        if is_command:
            return True
    return False


def _has_verb_in_path(parsed: ParsedUrl, logged_in: bool) -> bool:
    verbs = ACCOUNT_VERBS if logged_in else PUBLIC_VERBS
    has_argument = any(FILTER_WORDS.isdisjoint(split_words(name)) for name, _ in parsed.parameters)
    for index, words in enumerate(parsed.segments):
        if not words or len(words) > 2:
            continue
        is_last = index == len(parsed.segments) - 1
        follows_id = is_last and index - 1 in parsed.identifier_indexes
        precedes_id = index + 1 in parsed.identifier_indexes
        if len(words) == 2:  # `delete_user.php?id=7`, but not `/2026/cancel-culture`
            is_command = logged_in and is_last and has_argument and not verbs.isdisjoint(words)
        elif follows_id and not has_argument and parsed.is_dated:
            is_command = logged_in and words[0] in DESTRUCTIVE_VERBS
        elif words[0] in verbs:
            is_command = follows_id or precedes_id or (is_last and has_argument)
        elif words[0] in RATING_VERBS:
            has_target = precedes_id or (is_last and has_argument)
            is_command = index - 1 in parsed.identifier_indexes or (
                has_target and (logged_in or _has_rating_value(parsed, index))
            )
        else:
            is_command = logged_in and follows_id and words[0] in AMBIGUOUS_VERBS
        if is_command:
            return True
    return False


def _has_rating_value(parsed: ParsedUrl, verb_index: int) -> bool:
    """Whether the URL says how to vote, as in `/vote/7/up`, `/rate/7/5` or `/rate?id=7&stars=5`."""
    words = [word for segment in parsed.segments[verb_index + 2 :] for word in segment]
    if len(words) == 1 and words[0] in set("12345"):
        return True
    return not _DIRECTIONS.isdisjoint(words + [part.lower() for pair in parsed.parameters for part in pair])


def _has_csrf_token(parsed: ParsedUrl) -> bool:
    """A site protects a link against forgery only if the link changes something."""
    names = [name for name, value in parsed.parameters if value]
    is_openid_request = "client_id" in names  # its `nonce` protects a login
    return not is_openid_request and any(map(_CSRF_NAME.search, names))


def _has_own_token(parsed: ParsedUrl, referrer: str | None) -> bool:
    """Whether a token accompanies another argument. One that `referrer` also has is a session token."""
    if len(parsed.parameters) + len(parsed.identifier_indexes) < 2:
        return False
    inherited = dict(parse_url(referrer).parameters) if referrer else {}
    return any(
        _TOKEN_NAME.fullmatch(name) and _OPAQUE_VALUE.fullmatch(value) and name not in inherited
        for name, value in parsed.parameters
    )


def _has_unknown_action(parsed: ParsedUrl) -> bool:
    return any(
        value and name.lower() in ACTION_PARAMETERS and not _is_read_handler(value)
        for name, value in parsed.parameters
    )


def _is_read_handler(value: str) -> bool:
    words = split_words(value)
    if len(words) > 1 and words[0] in AMBIGUOUS_VERBS | {"add", "set", "save", "update", "create"}:
        return False  # `mark_read`
    return not READ_WORDS.isdisjoint(words) or value.lower().startswith(("view", "show", "list", "edit"))
