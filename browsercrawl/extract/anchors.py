"""Reads a link element's label, and the attributes that indicate a scripted action."""

import json
import re
from collections.abc import Mapping
from importlib.resources import files

from selectolax.lexbor import LexborNode

from browsercrawl.model import Anchor

# The page scripts import this file too, so its patterns must also be valid in JavaScript.
_LOGOUT_WORDS = json.loads(files(__package__).joinpath("logout_words.json").read_bytes())
LOGOUT_PATTERN = "|".join(_LOGOUT_WORDS["unambiguous"])
_EXIT_PATTERN = "|".join(_LOGOUT_WORDS["ambiguous"])  # these mean "log out" only as a complete label
LOGOUT_LABEL = re.compile(rf"\W*({LOGOUT_PATTERN}|{_EXIT_PATTERN})( \(.*\))?\W*", re.IGNORECASE)

_MAX_LABEL_LENGTH = 200
_MAX_ICON_COUNT = 4
_ICONS = "img, svg, use, i, span"
_ICON_NAME_ATTRIBUTES = ("class", "data-icon", "href", "xlink:href")
_PLAIN_ATTRIBUTES = frozenset({"href", "class", "id", "title", "rel", "target"})  # most links have no others
_UNSAFE_METHODS = frozenset({"post", "put", "patch", "delete"})
_METHOD_ATTRIBUTE = re.compile(r"(data-)?(hx|ic)-(post|put|patch|delete)(-to|-from)?|data-post")
_CONFIRM_ATTRIBUTE = re.compile(r"(^|[-:])confirm(ation)?($|[-.])")
_CLICK_HANDLER_ATTRIBUTE = re.compile(r"click|onmouse(down|up)|^data-(action|toggle|bs-toggle)$")
_CONFIRM_CALL = re.compile(r"confirm|are_?you_?sure", re.IGNORECASE)
_CONFIRM_CLASS = re.compile(r"(^|[\s_-])confirm($|[\s_-])")
_BUTTON_CLASS = re.compile(r"(^|[\s_-])(btn|button)($|[\s_-])")
_HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})


def read_anchor(node: LexborNode, url: str) -> Anchor:
    attributes = {name: value or "" for name, value in node.attributes.items()}
    label = " ".join(node.text(separator=" ")[: 10 * _MAX_LABEL_LENGTH].split())[:_MAX_LABEL_LENGTH]
    scripted = {name: value for name, value in attributes.items() if name not in _PLAIN_ATTRIBUTES}
    tooltip = attributes.get("aria-label") or attributes.get("title") or attributes.get("alt", "")
    class_names = attributes.get("class", "")
    relations = attributes.get("rel", "").lower().split()
    icon_names = ""
    if not any(map(str.isalpha, label)):
        icon_names, icon_label = _read_icons(node)
        tooltip = tooltip or icon_label
    return Anchor(
        url,
        label,
        tooltip[:_MAX_LABEL_LENGTH],
        f"{class_names} {icon_names}"[: 2 * _MAX_LABEL_LENGTH],
        has_unsafe_method=bool(scripted) and _has_unsafe_method(scripted),
        has_confirm=_has_confirm_class(class_names) or (bool(scripted) and _has_confirm(scripted)),
        is_button=bool(scripted or relations) and _is_button(attributes, relations),
        is_title="bookmark" in relations or _is_title(node, label),
        is_logout=bool(LOGOUT_LABEL.fullmatch(label or tooltip[:_MAX_LABEL_LENGTH])),
    )


def _read_icons(node: LexborNode) -> tuple[str, str]:
    """The names of a link's icons, and their alternative text."""
    names, label = [], ""
    for icon in node.css(_ICONS)[:_MAX_ICON_COUNT]:
        attributes = icon.attributes
        names += [attributes.get(name) or "" for name in _ICON_NAME_ATTRIBUTES]
        names.append((attributes.get("src") or "").rpartition("/")[2][:40])
        label = (
            label or attributes.get("alt") or attributes.get("aria-label") or attributes.get("title") or ""
        )
    return " ".join(names), label


def _has_unsafe_method(attributes: Mapping[str, str]) -> bool:
    return any(
        (name.endswith("method") and value.lower() in _UNSAFE_METHODS) or _METHOD_ATTRIBUTE.fullmatch(name)
        for name, value in attributes.items()
    )


def _has_confirm_class(class_names: str) -> bool:
    return "confirm" in class_names and bool(_CONFIRM_CLASS.search(class_names))


def _has_confirm(attributes: Mapping[str, str]) -> bool:
    return any(
        (_CONFIRM_ATTRIBUTE.search(name) and value != "false")
        or (_CLICK_HANDLER_ATTRIBUTE.search(name) and _CONFIRM_CALL.search(value))
        for name, value in attributes.items()
    )


def _is_button(attributes: Mapping[str, str], relations: list[str]) -> bool:
    """Plain links are often styled as buttons, so the style counts only with `rel=nofollow`."""
    if "aria-expanded" in attributes or "aria-haspopup" in attributes or {"next", "prev"} & set(relations):
        return False
    return (
        attributes.get("role") in ("button", "switch", "checkbox")
        or "aria-pressed" in attributes
        or attributes.get("data-remote") == "true"
        or ("nofollow" in relations and bool(_BUTTON_CLASS.search(attributes.get("class", ""))))
    )


def _is_title(node: LexborNode, label: str) -> bool:
    """A single word in a heading is as likely to be a command next to the heading's text."""
    tags = {other.tag for other in (node.parent, next(node.iter(), None)) if other is not None}
    return "code" in tags or (" " in label and not _HEADINGS.isdisjoint(tags))
