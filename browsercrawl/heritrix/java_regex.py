"""Translates Java regular expressions, which match the entire URL, to RE2 search patterns."""

import re
from typing import NamedTuple

from browsercrawl.settings.base import RegexError, compile_regex

MAX_LENGTH = 100_000

_ESCAPE = r"\\Q.*?(?:\\E|$)|\\[pP]\{\w+\}|\\u[0-9a-fA-F]{4}|\\."
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]?|\(\?(?:<?[=!]|>|<\w+>|[a-zA-Z-]*[:)])|(?:[*+?]|\{{[\d,]+\}})[?+]?|.",
    re.DOTALL,
)
_POSIX = (
    "Lower",
    "Upper",
    "ASCII",
    "Alpha",
    "Digit",
    "Alnum",
    "Punct",
    "Graph",
    "Print",
    "Blank",
    "XDigit",
    "Space",
)
_RENAMED = {r"\Z": r"\z", r"\e": r"\x1b", r"\G": "^"}
_MATCH_ALL = ([".", "*"], [".", "*?"])


class Translation(NamedTuple):
    """The Java pattern matches where all of `required` are found, and none of `forbidden`."""

    required: list[str]
    forbidden: list[str]
    is_exact: bool


def translate_java_regex(java_pattern: str) -> Translation:
    """Raises ValueError if RE2 cannot express `java_pattern`."""
    if len(java_pattern) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
    tokens = _TOKEN.findall(java_pattern)
    is_exact = not any(token == "(?>" or _is_possessive(token) for token in tokens)
    pieces = _join_groups([_translate_token(token) for token in tokens])
    main: list[str] = []
    required: list[str] = []
    forbidden: list[str] = []
    for piece in pieces:
        if piece.startswith(("(?=", "(?!")) and "|" not in pieces:
            # RE2 cannot look ahead, so a second pattern tests the preceding pieces plus the look-ahead.
            is_exact &= all(before == "^" or re.fullmatch(r"\(\?[a-z]*\)", before) for before in main)
            (required if piece[2] == "=" else forbidden).append(
                _make_search_pattern([*main, f"(?:{piece[3:]}", ".", "*"])
            )
        else:
            main.append(piece)
    required.insert(0, _make_search_pattern(main))
    for pattern in required + forbidden:
        try:
            compile_regex(pattern)
        except RegexError as error:
            raise ValueError(error.reason) from None
    return Translation(required, forbidden, is_exact)


def _is_possessive(token: str) -> bool:
    return len(token) > 1 and token[0] in "*+?{" and token.endswith("+")


def _translate_token(token: str) -> str:
    if token.startswith("["):
        if re.search(r"\[|&&", re.sub(_ESCAPE, "", token[1:])):
            raise ValueError("it nests or intersects character classes")
        return re.sub(_ESCAPE, lambda match: _translate_escape(match[0], in_class=True), token)
    if token.startswith("\\"):
        return _translate_escape(token, in_class=False)
    if token == "(?>" or re.fullmatch(r"\(\?<\w+>", token):
        return "(?:"
    if re.fullmatch(r"\(\?[a-zA-Z-]+[:)]", token):
        flags = re.sub("[udU]", "", token)  # they concern letters and line ends that no URL has
        return "" if flags == "(?)" else flags
    return token[:-1] if _is_possessive(token) else token


def _translate_escape(token: str, *, in_class: bool) -> str:
    if token == "\\":
        raise ValueError("it ends in a backslash")
    if token.startswith(r"\Q"):
        return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", token[2:].removesuffix(r"\E"))
    if token.startswith(r"\u") and len(token) > 2:
        return rf"\x{{{token[2:]}}}"
    if token == r"\h" or (token[1] in "pP" and token[3:-1] in _POSIX):
        members = "[:blank:]" if token == r"\h" else f"[:{'^' * (token[1] == 'P')}{token[3:-1].lower()}:]"
        return members if in_class else f"[{members}]"
    return _RENAMED.get(token, token)


def _join_groups(tokens: list[str]) -> list[str]:
    """Join the tokens of each top-level group into one piece."""
    pieces: list[list[str]] = []
    depth = 0
    for token in filter(None, tokens):
        if not depth:
            pieces.append([])
        pieces[-1].append(token)
        depth += (token.startswith("(") and not token.endswith(")")) - (token == ")")
    return ["".join(piece) for piece in pieces]


def _make_search_pattern(pieces: list[str]) -> str:
    """The shortest search pattern that is equivalent to a full match of `pieces`."""
    if "|" in pieces:
        return f"^(?:{''.join(pieces)})$"
    flags = pieces[0] if pieces and re.fullmatch(r"\(\?[a-z]*\)", pieces[0]) else ""
    pieces = pieces[bool(flags) :]
    pieces = pieces[pieces[:1] == ["^"] : -1 if pieces[-1:] == ["$"] else None]
    start, end = "^", "$"
    if pieces[-2:] in _MATCH_ALL:
        end, pieces = "", pieces[:-2]
    if pieces[:2] in _MATCH_ALL:
        start, pieces = "", pieces[2:]
    return f"{flags}{start}{''.join(pieces)}{end}" if pieces or end else ".*"
