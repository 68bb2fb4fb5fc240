"""The secrets of a crawl, and their removal from text."""

import re
import threading
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

from browsercrawl.util.redaction.escapes import Span, View, iterate_views, unescape_fully
from browsercrawl.util.redaction.fingerprints import (
    ANCHOR_LENGTH,
    Fingerprint,
    FingerprintIndex,
    compute_fingerprint,
)

REDACTION_MARKER = b"REDACTED"

_MIN_LENGTH_WITHIN_WORDS = 8
_MIN_LENGTH_WITHIN_ORIGINS = 16
_MAX_ORIGIN_LENGTH = 300
_ORIGIN = re.compile(rb"""(?:https?|wss?)://[\w.:\[\]-]++(?![^\s/?#"'<>]*@)""")
# The crawler generates these values. One may equal a password, which redacting it would disclose.
_GENERATED_FIELDS = frozenset({"ts", "level", "outcome", "method", "mime", "digests", "error_code"})


class Secrets:
    def __init__(self) -> None:
        self.cookie_names: set[str] = set()
        """Cookies of the login. Their values are redacted in cookie headers, whatever they are."""
        self.session_cookie_names: set[str] = set()
        """Those of `cookie_names` with evidence of being credentials. Their values are sought everywhere."""
        self.write_fingerprints: Callable[[list[Fingerprint]], None] = lambda _: None
        """Persists what another process needs in order to find the tokens. It may block."""
        self._unsaved: list[Fingerprint] = []
        self._save_lock = threading.Lock()
        self._values: set[str] = set()
        self._index = FingerprintIndex()

    def __bool__(self) -> bool:
        return bool(self._index or self.cookie_names)

    def add(self, value: str) -> None:
        """For a password. It stays in memory, since its fingerprint would allow a dictionary attack."""
        self._register(value)

    def add_token(self, token: str) -> None:
        """For a value that a site generated."""
        self._unsaved.extend(self._register(token))

    @property
    def has_unsaved_tokens(self) -> bool:
        return bool(self._unsaved)

    def save_tokens(self) -> None:
        with self._save_lock:
            if fingerprints := self._unsaved[:]:
                self.write_fingerprints(fingerprints)
                del self._unsaved[: len(fingerprints)]

    def add_fingerprints(self, fingerprints: Iterable[Fingerprint]) -> None:
        self._index.add(fingerprints)

    def _register(self, value: str) -> list[Fingerprint]:
        # A shorter value occurs by chance all over a site, and redacting it there would disclose it.
        if value in self._values or len(value) < ANCHOR_LENGTH:
            return []
        self._values.add(value)
        fingerprints = [*map(compute_fingerprint, sorted(_list_encodings(value)))]
        self._index.add(fingerprints)
        return fingerprints

    def redact[Text: (str, bytes)](self, text: Text) -> Text:
        """Replace each secret, in any encoding. Pass a single field, never a serialised structure."""
        if not self._index:
            return text
        if isinstance(text, str):
            return self._redact_bytes(_encode_text(text)).decode(errors="surrogateescape")
        return self._redact_bytes(text)

    def split_at_secrets(self, text: str) -> list[str]:
        """Split `text` as `re.split` does with one group: the items at odd indexes are the secrets."""
        return [piece.decode(errors="surrogateescape") for piece in self._split_bytes(_encode_text(text))]

    def _redact_bytes(self, data: bytes) -> bytes:
        return REDACTION_MARKER.join(self._split_bytes(data)[::2])

    def _split_bytes(self, data: bytes) -> list[bytes]:
        spans = (view.map_to_original([*self._find_spans(view)]) for view in iterate_views(data))
        bounds = [0]
        for start, end in sorted(span for view_spans in spans for span in view_spans):
            if start >= bounds[-1]:
                bounds += [start, end]
            bounds[-1] = max(bounds[-1], end)
        return [data[start:end] for start, end in pairwise([*bounds, len(data)])]

    def redact_fields(self, value: Any) -> Any:
        """Redact the strings of a JSON value that the crawler built. Of its keys, only URLs are redacted."""
        if isinstance(value, dict):
            return {
                self.redact(key) if "://" in key else key: (
                    field if key in _GENERATED_FIELDS else self.redact_fields(field)
                )
                for key, field in value.items()
            }
        if isinstance(value, list | tuple):
            return [*map(self.redact_fields, value)]
        return self.redact(value) if isinstance(value, str) else value

    def occurs_in(self, data: bytes, *, unescape: bool = True) -> bool:
        if not self._index:
            return False
        return any(
            any(self._find_spans(view)) for view in (iterate_views(data) if unescape else [View(data)])
        )

    def _find_spans(self, view: View) -> Iterator[Span]:
        return (span for span in self._index.find_spans(view.data) if not _is_coincidence(view.data, *span))


def _is_coincidence(data: bytes, start: int, end: int) -> bool:
    """Whether a short value is only part of a word, or of a URL's scheme, host or port."""
    if end - start >= _MIN_LENGTH_WITHIN_ORIGINS:
        return False
    edges = (data[max(edge - 1, 0) : edge + 1] for edge in (start, end))
    if end - start < _MIN_LENGTH_WITHIN_WORDS and any(re.fullmatch(rb"\w\w", edge) for edge in edges):
        return True
    origins = _ORIGIN.finditer(data, max(start - _MAX_ORIGIN_LENGTH, 0), end + _MAX_ORIGIN_LENGTH)
    return any(origin.start() <= start and end <= origin.end() for origin in origins)


def _encode_text(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a page's script can produce any lone surrogate
        return text.encode(errors="replace")


def _list_encodings(value: str) -> set[bytes]:
    """The forms in which `value` can appear in one of the views of `iterate_views`."""
    raw = _encode_text(value)
    encodings = {raw, raw.replace(b" ", b"+")}
    encodings |= {*map(unescape_fully, encodings)}
    if not value.isascii():
        encodings |= {value.encode(name, "replace").replace(b"\0", b"") for name in ("utf-16le", "utf-16be")}
    if len(raw) >= _MIN_LENGTH_WITHIN_WORDS:
        # The characters that depend on `value` alone, at each of the three offsets where it may start.
        encodings |= {
            encode(bytes(offset) + raw)[(offset * 4 + 2) // 3 : (offset + len(raw)) * 4 // 3]
            for encode in (b64encode, urlsafe_b64encode)
            for offset in range(3)
        }
    return {encoding for encoding in encodings if len(encoding) >= ANCHOR_LENGTH}
