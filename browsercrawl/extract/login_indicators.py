"""Finds the elements that indicate whether a page was served to a logged-in user."""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode

from browsercrawl.extract.anchors import LOGOUT_LABEL, LOGOUT_PATTERN
from browsercrawl.extract.html import truncate_deep_nesting

_LOGOUT_MENTION = re.compile(rf"(?<![a-z])({LOGOUT_PATTERN})(?![a-z])", re.IGNORECASE)
_LOGIN_LABEL = re.compile(
    r"\W*((log|sign)[- ]?(in|on)|anmelden|einloggen|connexion|se connecter|iniciar sesión|inloggen)\W*",
    re.IGNORECASE,
)
_CONTROLS = "a[href], button, input[type=submit], [role=menuitem]"
_PASSWORD = "input[type=password i]"
_MAX_FIELDS = 10
_HIDDEN = (
    '[hidden], [aria-hidden=true], dialog:not([open]), [style*="display:none"], [style*="display: none"], '
    ".hidden, .d-none, .modal:not(.show), .dropdown-menu"
)


@dataclass(frozen=True)
class LoginIndicators:
    has_password_field: bool = False
    has_login_control: bool = False
    has_logout_control: bool = False
    mentions_logout: bool = False  # anywhere in a control's label or URL; weaker than `has_logout_control`


def read_login_indicators(markup: str) -> LoginIndicators:
    tree = LexborHTMLParser(truncate_deep_nesting(markup))
    controls = [(_get_label(node), node.attrs.get("href") or "") for node in tree.css(_CONTROLS)]
    actions = [form.attrs.get("action") or "" for form in tree.css("form")]
    has_logout_control = any(LOGOUT_LABEL.fullmatch(label) for label, _ in controls)
    return LoginIndicators(
        has_password_field=_has_password_field(tree),
        has_login_control=any(_LOGIN_LABEL.fullmatch(label) for label, _ in controls),
        has_logout_control=has_logout_control,
        mentions_logout=has_logout_control
        or bool(_LOGOUT_MENTION.search(" ".join([*map(" ".join, controls), *actions]))),
    )


def _get_label(node: LexborNode) -> str:
    words = node.text(separator=" ")[:200].split()
    return " ".join(words) or (node.attrs.get("aria-label") or node.attrs.get("value") or "")[:200]


def _has_password_field(tree: LexborHTMLParser) -> bool:
    """Ignores hidden fields, and those for a new password: two in one form, or marked by `autocomplete`."""
    fields = tree.css(_PASSWORD)[:_MAX_FIELDS]
    hidden = {node.mem_id for node in tree.css(_HIDDEN)} if fields else set()
    for field in fields:
        ancestors = [field]
        while parent := ancestors[-1].parent:
            ancestors.append(parent)
        form = next((node for node in ancestors if node.tag == "form"), ancestors[-1])
        is_new = field.attrs.get("autocomplete") == "new-password" or len(form.css(_PASSWORD)) > 1
        if not is_new and hidden.isdisjoint(node.mem_id for node in ancestors):
            return True
    return False
