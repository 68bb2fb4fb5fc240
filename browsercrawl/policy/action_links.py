"""Detects links that would change the site, from their elements and their URLs."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from browsercrawl.model import ActionEvidence, Anchor, Link, Rendering, Verdict
from browsercrawl.policy.action_urls import ParsedUrl, find_url_evidence, has_command_verb, parse_url
from browsercrawl.policy.action_words import (
    ACCOUNT_VERBS,
    AMBIGUOUS_VERBS,
    COMMAND_OBJECTS,
    FILTER_WORDS,
    PUBLIC_VERBS,
    RATING_VERBS,
    READ_WORDS,
    split_words,
)
from browsercrawl.settings.base import compile_regex
from browsercrawl.settings.model import Settings
from browsercrawl.util import urls

_COMMAND_LABEL = "its link's label is a command"
ACTION_VERDICTS = {
    evidence: Verdict(False, f"it could change the site: {cause} (network.allow_writes)")
    for evidence, cause in {
        ActionEvidence.URL_VERB: "its URL names an action",
        ActionEvidence.URL_TOKEN: "its URL has a CSRF token",
        ActionEvidence.URL_PARAMETER: "its URL has an action parameter that is not a known read",
        ActionEvidence.METHOD: "its link stands for a POST, PUT, PATCH or DELETE request",
        ActionEvidence.BUTTON: "its link is a button with arguments",
        ActionEvidence.PUBLIC_LABEL: _COMMAND_LABEL,
        ActionEvidence.LABEL: _COMMAND_LABEL,
        ActionEvidence.CONFIRM: "its link asks for confirmation",
        ActionEvidence.LOGOUT: "its link is labelled as a logout",
    }.items()
}
# These exclude a URL regardless of its other links. Other evidence excludes only one link: the URL of a
# DELETE link is usually the record's own page, and "Add to cart" often leads to the product page.
VETO_EVIDENCE = (ActionEvidence.LOGOUT, ActionEvidence.CONFIRM, ActionEvidence.LABEL)

_MAX_COMMAND_WORDS = 4
_HEADLINE_WORDS = frozenset({"a", "an", "and", "are", "has", "is", "not", "of", "or", "says", "vs", "was"})
_COLLECT_COMMAND = re.compile(
    r"(add|save|move) (\w+ )?to (my |your )?(\w+ )?(cart|basket|bag|wish ?list|compare|favou?rites|watchlist)"
    r"|buy( it)? now$|in den warenkorb|ajouter au panier|añadir al carrito|[1-5] stars?$|thumbs? (up|down)$"
)
_UNSPACED_VERB = re.compile("削除|删除|刪除|삭제")
_QUOTED_OBJECT = re.compile(r"\W*\w+ [\"“„«'‘#]")
_DESTRUCTIVE_NAMES = frozenset({"delete", "destroy", "destructive", "remove", "trash"})


def is_write_allowed(url: str, settings: Settings) -> bool:
    return any(compile_regex(pattern).search(url) for pattern in settings.network.allow_writes)


def mark_action_links(snapshot: Rendering, page_url: str, settings: Settings) -> None:
    """Set `action` on the links that are commands. Embeds that are commands become such links."""
    anchors_by_url = defaultdict(list)
    for anchor in snapshot.anchors:
        anchors_by_url[anchor.url].append(anchor)
    evidence_by_url = {
        url: evidence
        for url, anchors in anchors_by_url.items()
        if (evidence := _combine_evidence(anchors, settings.logged_in))
        and (evidence is ActionEvidence.METHOD or not _is_ancestor(url, page_url))
        and not is_write_allowed(url, settings.for_url(url))
    }
    commands = {
        url
        for url in snapshot.embeds
        if evidence_by_url.get(url) in VETO_EVIDENCE or is_command_embed(url, settings)
    }
    snapshot.embeds = [url for url in snapshot.embeds if url not in commands]
    snapshot.links = [
        replace(link, action=evidence_by_url[link.url]) if link.url in evidence_by_url else link
        for link in [*snapshot.links, *map(Link, sorted(commands))]
    ]


def is_command_embed(url: str, settings: Settings) -> bool:
    """Tokens and unknown action parameters are not evidence here: generated images and scripts have them."""
    return has_command_verb(url, logged_in=settings.logged_in) and not is_write_allowed(
        url, settings.for_url(url)
    )


def is_unsafe_prefetch(url: str, settings: Settings) -> bool:
    """A prefetch precedes the check of its link, so a logged-in crawl allows only static files."""
    if is_write_allowed(url, settings):
        return False
    if settings.logged_in:
        return not parse_url(url).is_static_file
    return find_url_evidence(url, logged_in=False) is not None


def _combine_evidence(anchors: list[Anchor], logged_in: bool) -> ActionEvidence | None:
    """The evidence of all of a page's links to one URL."""
    anchor_evidence = [find_anchor_evidence(anchor, logged_in) for anchor in anchors]
    for evidence in VETO_EVIDENCE:
        if evidence in anchor_evidence and not (
            evidence is ActionEvidence.LABEL and any(map(_is_headline, anchors))
        ):
            return evidence
    return anchor_evidence[0] if all(anchor_evidence) else None


def _is_ancestor(url: str, page_url: str) -> bool:
    """True for a link to a parent page, such as "Cancel", or to `page_url`, where a script acts instead."""
    return url == page_url or ("?" not in url and page_url.startswith(url.rstrip("/") + "/"))


@lru_cache(maxsize=4096)  # most links also occur on the previous page
def find_anchor_evidence(anchor: Anchor, logged_in: bool) -> ActionEvidence | None:
    if logged_in and anchor.is_logout:
        return ActionEvidence.LOGOUT
    if anchor.has_unsafe_method:
        return ActionEvidence.METHOD
    if anchor.has_confirm:
        return ActionEvidence.CONFIRM
    if not (logged_in or _may_have_arguments(anchor.url)):
        return None
    parsed = parse_url(anchor.url)
    if parsed.is_static_file or urls.split_url(anchor.url).fragment or _is_headline(anchor):
        return None
    if _is_filter(anchor, parsed):
        return None
    labels = list(filter(None, (anchor.label, anchor.tooltip)))
    if not logged_in:
        return ActionEvidence.PUBLIC_LABEL if any(map(is_public_command, labels)) else None
    if any(_is_account_command(label, parsed) for label in labels) or _has_danger_style(anchor, parsed):
        return ActionEvidence.LABEL
    if anchor.is_button and parsed.has_arguments and not _is_navigation_label(labels):
        return ActionEvidence.BUTTON
    return None


def _may_have_arguments(url: str) -> bool:
    return "?" in url or bool(re.search(r"/\d+/\D|\D/\d+/\d/?$", urls.split_url(url).path))


def _is_headline(anchor: Anchor) -> bool:
    """Whether the label is the target's title: it is marked up as one, or the URL's slug repeats it."""
    if anchor.is_title:
        return True
    parsed, words = parse_url(anchor.url), split_words(anchor.label)
    if parsed.is_dated and len(words) > 1 and parsed.segments[-1] == words:
        return True
    if parsed.parameters or len(words) < 3 or words[1] in COMMAND_OBJECTS:
        return False
    return any(len(slug) > 2 and len(set(slug).intersection(words)) > 2 for slug in parsed.segments[-2:])


def _is_filter(anchor: Anchor, parsed: ParsedUrl) -> bool:
    """Whether the label names a list filter, as "Trash (2)" does for `?status=trash`."""
    return (
        not parsed.identifier_indexes
        and all(not FILTER_WORDS.isdisjoint(split_words(name)) for name, _ in parsed.parameters)
        and any([value.lower()] == split_words(anchor.label)[:1] for _, value in parsed.parameters)
    )


def _is_imperative(label: str, verbs: frozenset[str]) -> bool:
    """True for a short label that starts or ends with one of `verbs`, or a long one with an object."""
    words = split_words(label)
    if not words:
        return False
    if len(words) <= _MAX_COMMAND_WORDS and _HEADLINE_WORDS.isdisjoint(words):
        is_verb_last = words[-1] in verbs and (words[-1].endswith(("en", "ern")) or not label.isascii())
        return words[0] in verbs or is_verb_last
    return words[0] in verbs and (
        not COMMAND_OBJECTS.isdisjoint(words[1:2]) or bool(_QUOTED_OBJECT.match(label))
    )


def is_public_command(label: str) -> bool:
    words = split_words(label)
    return (
        bool(_COLLECT_COMMAND.match(" ".join(words)))
        or (len(words) <= 2 and _is_imperative(label, PUBLIC_VERBS))
        or (_has_no_noun_object(words) and _is_imperative(label, PUBLIC_VERBS | RATING_VERBS))
    )


def _has_no_noun_object(words: list[str]) -> bool:
    """True for "Like", "Like (3)", "Vote up" and "Mark as read", and false for "Star Wars"."""
    return len(words) < 2 or words[1].isdigit() or words[1] in COMMAND_OBJECTS | {"up", "down", "it"}


def _is_account_command(label: str, parsed: ParsedUrl) -> bool:
    words = split_words(label)
    if not words:
        return False
    is_verb_in_url = any(words[0] in segment for segment in parsed.segments[-1:])
    if words == ["cancel"]:  # in a form, this usually links back to the record
        return is_verb_in_url
    if _is_imperative(label, ACCOUNT_VERBS) or (len(label) <= 12 and _UNSPACED_VERB.search(label)):
        return True
    if parsed.has_arguments and _COLLECT_COMMAND.match(" ".join(words)):
        return True
    if not _is_imperative(label, AMBIGUOUS_VERBS):
        return False
    if len(words) > 1 and words[1] in COMMAND_OBJECTS:
        return True
    is_nested_verb = len(parsed.segments) > 2 and parsed.segments[-1] == words[:1]
    return is_nested_verb or (parsed.has_arguments and (is_verb_in_url or _has_no_noun_object(words)))


def _has_danger_style(anchor: Anchor, parsed: ParsedUrl) -> bool:
    """Styles and icons are named in English regardless of the label's language."""
    names = set(split_words(anchor.class_names))
    is_control = anchor.is_button or parsed.has_arguments or not names.isdisjoint(("btn", "button"))
    return not names.isdisjoint(_DESTRUCTIVE_NAMES) or ("danger" in names and is_control)


def _is_navigation_label(labels: Iterable[str]) -> bool:
    words = [word for label in labels for word in split_words(label)]
    return not READ_WORDS.isdisjoint(words) or (bool(words) and all(map(str.isdigit, words)))
