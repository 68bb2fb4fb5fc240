"""Converts between binary streams and iterators of byte chunks."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

CHUNK_SIZE = 1 << 20
DECOMPRESS_CHUNK_SIZE = 120_000  # malloc maps new pages for every allocation over 128 KiB


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._remainder = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._remainder = self._remainder or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._remainder))
        buffer[:size], self._remainder = self._remainder[:size], self._remainder[size:]
        return size

    def readall(self) -> bytes:
        remainder, self._remainder = self._remainder, memoryview(b"")
        return b"".join([remainder, *self._chunks])


def chunks_to_stream(chunks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(chunks))


def iter_chunks(stream: BinaryIO, size: int = CHUNK_SIZE) -> Iterator[bytes]:
    return iter(lambda: stream.read(size), b"")
