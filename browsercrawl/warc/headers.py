"""Parses WARC and HTTP header blocks, as leniently as a browser does."""

import re
from urllib.parse import quote_from_bytes

from browsercrawl.model import Headers, parse_media_type

_BLANK_LINE = re.compile(rb"\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_SPACE_AFTER_NAME = re.compile(rb"(\n[^:\s]+)[ \t]+:")


def find_header_end(data: bytes, start: int = 0, stop: int | None = None) -> int | None:
    """Return the offset after the blank line that ends a header block, or None."""
    blank_line = _BLANK_LINE.search(data, start, len(data) if stop is None else stop)
    return blank_line.end() if blank_line else None


class HeaderBlock:
    """A start line and its header fields. `get` finds one field without parsing the others."""

    __slots__ = ("_lowercase", "_normalized", "raw")

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self._normalized = raw
        if b"\n " in raw or b"\n\t" in raw or b" :" in raw or b"\t:" in raw:
            self._normalized = _SPACE_AFTER_NAME.sub(rb"\1:", _FOLD.sub(b" ", raw))
        self._lowercase = self._normalized.lower()

    def get(self, name: str) -> str:
        """Return the first value of the field `name` (lowercase), or an empty string."""
        return self._find_value(name, 0)[0]

    def get_joined(self, name: str) -> str:
        """Return all values of the field `name` (lowercase), joined by commas."""
        value, position = self._find_value(name, 0)
        while position:
            next_value, position = self._find_value(name, position)
            value = f"{value}, {next_value}" if next_value else value
        return value

    def _find_value(self, name: str, start: int) -> tuple[str, int]:
        position = self._lowercase.find(f"\n{name}:".encode(), start)
        if position < 0:
            return "", 0
        value_start = position + len(name) + 2
        end = self._normalized.find(b"\n", value_start)
        value = self._normalized[value_start : end if end >= 0 else None]
        return decode_header_bytes(value.strip()), value_start

    @property
    def fields(self) -> Headers:
        pairs = (line.partition(b":") for line in self._normalized.split(b"\n")[1:])
        return [
            (decode_header_bytes(name.strip()), decode_header_bytes(value.strip()))
            for name, colon, value in pairs
            if colon
        ]

    @property
    def method(self) -> str:
        return decode_header_bytes(self.raw.partition(b" ")[0]).upper()

    @property
    def status(self) -> int | None:
        code = self.raw[:32].split(None, 2)[1:2]
        return int(code[0]) if code and code[0].isdigit() else None

    @property
    def media_type(self) -> str:
        return parse_media_type(self.get("content-type"))


def decode_header_bytes(value: bytes) -> str:
    """Headers are decoded as UTF-8, both in the proxy and from the archive, so that they can be compared."""
    return value.decode(errors="replace")


def decode_header_field(name: bytes, value: bytes) -> tuple[str, str]:
    """A Location is percent-encoded instead, as in a browser, because its bytes need not be UTF-8."""
    if name.lower() == b"location":
        return decode_header_bytes(name), quote_from_bytes(value, safe=bytes(range(128)))
    return decode_header_bytes(name), decode_header_bytes(value)
