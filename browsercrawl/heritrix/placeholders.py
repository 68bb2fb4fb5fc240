"""Parses the syntaxes inside Spring values: Java properties, `${...}` and `#{...}`."""

import re
from collections.abc import Mapping
from typing import Any

_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_PROPERTY = re.compile(r"((?:\\.|[^\\=:\s])*)\s*[=:]?\s*(.*)", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$\{([^{}:]{1,200})(?::([^{}]{0,2000}))?\}")
_FROM_ENVIRONMENT = re.compile(r"#\{\s*system(?:Environment|Properties)\['([\w.]+)'\]\s*\?:([^{}]{0,2000})\}")
_MAX_ROUNDS = 5
_MAX_EXPANDED_LENGTH = 1_000_000


def parse_properties(value: Any) -> dict[str, Any]:
    """Parse a `properties` value, which is either a mapping or text in Java's properties format."""
    if not isinstance(value, str):
        return dict(value) if isinstance(value, dict) else {}
    properties = {}
    pending: list[str] = []
    for line in [*map(str.lstrip, value.splitlines()), ""]:
        if not pending and line[:1] in ("", "#", "!"):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            pending.append(line[:-1])
        elif entry := _PROPERTY.fullmatch("".join([*pending, line])):
            properties[_unescape_property(entry[1])] = _unescape_property(entry[2])
            pending = []
    return properties


def _unescape_property(text: str) -> str:
    return re.sub(
        r"\\u([0-9a-fA-F]{4})|\\(.)", lambda m: chr(int(m[1], 16)) if m[1] else _ESCAPES.get(m[2], m[2]), text
    )


class PlaceholderResolver:
    """Expands a placeholder to the job's definition, or else its fallback. The environment is never read."""

    def __init__(self) -> None:
        self.defined: Mapping[str, Any] = {}
        self.fallbacks_used: set[str] = set()
        self._expanded_length = 0

    def expand_placeholders(self, text: str) -> str:
        for _ in range(_MAX_ROUNDS):
            text, count = _PLACEHOLDER.subn(self._expand_match, text)
            if not count:
                break
        return _FROM_ENVIRONMENT.sub(lambda m: self._use_fallback(m[1], m[2].strip().strip("'\"")), text)

    def _expand_match(self, match: re.Match[str]) -> str:
        if match[1] not in self.defined:
            return match[0] if match[2] is None else self._use_fallback(match[1], match[2])
        value = str(self.defined[match[1]])
        self._expanded_length += len(value)
        if self._expanded_length > _MAX_EXPANDED_LENGTH:
            raise ValueError(
                "its placeholders expand to over a million characters. Write their values in place"
            )
        return value

    def _use_fallback(self, name: str, value: str) -> str:
        self.fallbacks_used.add(name)
        return value
