"""Decodes the escape syntaxes in which a secret may be written, and maps offsets back to the source.

Encoders disagree on which characters to escape, and are nested freely. So the searched data is decoded,
instead of enumerating the encodings of each secret.
"""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_MAX_NESTING = 4
_NULS = re.compile(rb"\0+")
_ESCAPE = re.compile(
    rb"%[0-9A-Fa-f]{2}"
    rb"|\\(?:u[dD][89abAB][0-9A-Fa-f]{2}\\u[dD][c-fC-F][0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}"
    rb"""|[\\/"'bfnrt])"""
    rb"|&(?:#[0-9]{1,12};?|#[xX][0-9A-Fa-f]{1,12};?|[A-Za-z][A-Za-z0-9]{1,31};)"
)

type Span = tuple[int, int]


class View(NamedTuple):
    """The data after some decoding steps. `source` is the view before the last step."""

    data: bytes
    source: View | None = None
    pattern: re.Pattern[bytes] = _ESCAPE

    def map_to_original(self, spans: list[Span]) -> list[Span]:
        if self.source is None or not spans:
            return spans
        # Offsets in this view at which the distance to the source changes, and that distance from there on.
        offsets, shifts = [0], [0]
        for match in self.pattern.finditer(self.source.data):
            offsets.append(match.start() - shifts[-1] + len(_decode_escape(match[0])))
            shifts.append(match.end() - offsets[-1])

        def map_offset(offset: int) -> int:
            return offset + shifts[bisect_right(offsets, offset) - 1]

        return self.source.map_to_original([(map_offset(start), map_offset(end)) for start, end in spans])


def iterate_views(data: bytes) -> Iterator[View]:
    """`data`, then without NUL bytes (which covers UTF-16 and UTF-32), then each level of unescaping."""
    yield (view := View(data))
    if b"\0" in data:
        yield (view := View(data.replace(b"\0", b""), view, _NULS))
    for _ in range(_MAX_NESTING):
        decoded = _ESCAPE.sub(lambda match: _decode_escape(match[0]), view.data)
        if decoded == view.data:
            return
        yield (view := View(decoded, view))


def unescape_fully(data: bytes) -> bytes:
    *_, last = iterate_views(data)
    return last.data


@lru_cache(maxsize=4096)
def _decode_escape(escape: bytes) -> bytes:
    match escape[:1]:
        case b"%":
            return bytes.fromhex(escape[1:].decode())
        case b"&":
            return html.unescape(escape.decode()).encode()
        case b"\\" if escape != b"\\/":
            units = escape.decode("unicode_escape").encode("utf-16", "surrogatepass")
            return units.decode("utf-16", "replace").encode()
        case b"\\":
            return b"/"
    return b""  # NUL bytes
