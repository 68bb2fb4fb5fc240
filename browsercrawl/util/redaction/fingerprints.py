"""Substring search for values of which only a fingerprint is kept, in time linear in the searched data."""

import hashlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import re2

from browsercrawl.util.redaction.escapes import Span

ANCHOR_LENGTH = 4


class Fingerprint(NamedTuple):
    """Finds a value without holding it: `anchor` locates a candidate, and `digest` confirms it."""

    anchor: bytes
    anchor_offset: int
    length: int
    digest: bytes


def compute_fingerprint(value: bytes) -> Fingerprint:
    # Tokens share prefixes, and runs such as `0000` are frequent, so the anchor is the last varied slice.
    offsets = range(len(value) - ANCHOR_LENGTH, -1, -1)
    varied = (start for start in offsets if len(set(value[start : start + ANCHOR_LENGTH])) == ANCHOR_LENGTH)
    offset = next(varied, offsets[0])
    return Fingerprint(value[offset : offset + ANCHOR_LENGTH], offset, len(value), _compute_digest(value))


class FingerprintIndex:
    """Thread-safe. Adding is amortised: anchors are compiled in groups whose sizes at least double."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._digests: set[bytes] = set()
        self._windows: dict[bytes, frozenset[tuple[int, int]]] = {}  # anchor -> (anchor_offset, length)
        self._uncompiled_anchors: list[bytes] = []
        self._groups: list[tuple[list[bytes], Any]] = []

    def __bool__(self) -> bool:
        return bool(self._digests)

    def add(self, fingerprints: Iterable[Fingerprint]) -> None:
        with self._lock:
            for anchor, anchor_offset, length, digest in fingerprints:
                if anchor not in self._windows:
                    self._uncompiled_anchors.append(anchor)
                self._windows[anchor] = self._windows.get(anchor, frozenset()) | {(anchor_offset, length)}
                self._digests.add(digest)

    def find_spans(self, data: bytes) -> Iterator[Span]:
        """Every occurrence, overlapping ones included, in no particular order."""
        for pattern in self._get_patterns():
            position = 0
            while match := pattern.search(data, position):
                position = match.start() + 1
                for anchor_offset, length in self._windows[match[0]]:
                    start = match.start() - anchor_offset
                    if start >= 0 and _compute_digest(data[start : start + length]) in self._digests:
                        yield start, min(start + length, len(data))

    def _get_patterns(self) -> list[Any]:
        with self._lock:
            anchors, self._uncompiled_anchors = self._uncompiled_anchors, []
            if anchors:
                while self._groups and len(self._groups[-1][0]) < 2 * len(anchors):
                    anchors += self._groups.pop()[0]
                self._groups.append((anchors, _compile_anchors(anchors)))
            return [pattern for _, pattern in self._groups]


def _compile_anchors(anchors: list[bytes]) -> Any:
    options = re2.Options()
    options.encoding, options.max_mem = options.Encoding.LATIN1, 1 << 28
    options.log_errors = False  # its messages would quote the pattern
    # RE2 factors the common prefixes of adjacent alternatives into a trie.
    return re2.compile(b"|".join(map(re2.escape, sorted(anchors))), options)


def _compute_digest(value: bytes) -> bytes:
    return hashlib.blake2b(value, digest_size=10).digest()
