"""URL extraction from CSS, for all media queries and element states."""

import re
from collections.abc import Iterator

import tinycss2

from browsercrawl.util.urls import MAX_URL_LENGTH

_COMMENT = r"/\*.*?(?:\*/|\Z)"
_STRING = r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?"""
_ARGUMENTS = rf"""(?:[^)"'\\]++|\\.|{_STRING})*+\)?"""
_NESTED_ARGUMENTS = rf"""(?:[^()"'\\]++|\\.|{_STRING}|\({_ARGUMENTS})*+\)?"""

# Tokenizing an entire stylesheet in Python is slow. This finds only the tokens that can contain a URL, and
# skips comments, strings and escapes. Every branch starts with a literal, which lets `re` skip ahead.
_REFERENCE_PATTERN = re.compile(
    rf"""{_COMMENT}|{_STRING}|\\.|@(?i:namespace)[^;]*+
    |@(?i:import)(?:\s|{_COMMENT})*+(?P<imported>{_STRING})?
    |\((?<=(?i:url)\()(?<![\w-].{{4}})(?P<url>{_ARGUMENTS})
    |\((?<=(?i:image-set)\()(?P<image_set>{_NESTED_ARGUMENTS})""",
    re.DOTALL | re.VERBOSE,
)
_DATA_URL = re.compile(r"""\s*["']?data:""")


def find_css_references(text: str) -> Iterator[str]:
    """The imports, fonts and images of a stylesheet or a style attribute."""
    for match in _REFERENCE_PATTERN.finditer(text):
        if match["url"] and not _DATA_URL.match(match["url"]):
            yield from _parse_references(f"url({match['url']}")
        elif source := match["imported"] or match["image_set"]:
            yield from _parse_references(source)


def _parse_references(source: str) -> Iterator[str]:
    for token in tinycss2.parse_component_value_list(source[:MAX_URL_LENGTH]):
        if token.type in ("url", "string"):
            yield token.value
        elif token.type == "function" and token.lower_name == "url":
            yield from (argument.value for argument in token.arguments if argument.type == "string")
