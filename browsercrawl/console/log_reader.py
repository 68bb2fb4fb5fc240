"""Paginated reading of a large, growing log file: by line number, by time, by regex or from its tail."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

from browsercrawl.settings.base import compile_regex

BLOCK_SIZE, _FINGERPRINT_SIZE = 1 << 21, 256
MAX_SEARCH_BYTES = 1 << 31  # per request
_TIMESTAMP = re.compile(rb'(?:\{"ts": ")?(\d{4}-\d\d-\d\dT[\d:.]+Z)')


@dataclass(frozen=True)
class LogLine:
    number: int
    text: str


@dataclass(frozen=True)
class LogPage:
    lines: list[LogLine]
    next: int | None
    """The line number to continue from, or null at the end of the log."""


class LogReader:
    """A context manager that reads the complete lines that the file had when it was opened."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("rb") if path.exists() else io.BytesIO()
        self._size = self._find_offset_before(self._file.seek(0, io.SEEK_END), 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read_last_lines(self, count: int) -> list[bytes]:
        start = self._find_offset_before(self._size, count)
        return self._read_bytes(start, self._size - start).split(b"\n")[:-1]

    def find_tail_start(self, count: int) -> int:
        """Return the number of the first of the last `count` lines."""
        return self._get_line_number(self._find_offset_before(self._size, count))

    def find_line_at_time(self, time: str) -> int:
        """Return the number of the first line whose timestamp is `time` or later."""

        def is_at_or_after_time(offset: int) -> bool:
            timestamp = _TIMESTAMP.match(self._read_bytes(self._find_next_line_offset(offset), 64))
            return not timestamp or timestamp[1].decode() >= time

        return self._get_line_number(
            self._find_next_line_offset(bisect_left(range(self._size), True, key=is_at_or_after_time))
        )

    def read_page(self, first_line: int, count: int, regex: str = "") -> LogPage:
        """Return up to `count` matching lines from `first_line` on. Raises ValueError for a bad `regex`."""
        compile_regex(regex)  # so that an error message quotes the pattern without the (?m) prefix
        pattern = compile_regex(b"(?m)" + regex.encode())  # type: ignore[arg-type]
        start, number, lines = self._get_line_offset(first_line), first_line, list[LogLine]()
        for end, block in self._iter_blocks(start):
            matches = islice(_find_matching_lines(pattern, block), count - len(lines))
            lines += [LogLine(number + index, text.decode(errors="replace")) for index, text in matches]
            number += block.count(b"\n")
            if len(lines) == count:
                is_last = end == self._size and lines[-1].number + 1 == number
                return LogPage(lines, None if is_last else lines[-1].number + 1)
            if end - start > MAX_SEARCH_BYTES:
                return LogPage(lines, number)
        return LogPage(lines, None)

    def _read_bytes(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)

    def _iter_blocks(self, offset: int) -> Iterator[tuple[int, bytes]]:
        """Yield the end offset and the content of each block of complete lines."""
        while offset < self._size:
            end = self._find_next_line_offset(offset + BLOCK_SIZE)
            yield end, self._read_bytes(offset, end - offset)
            offset = end

    def _find_next_line_offset(self, offset: int) -> int:
        """Return the offset of the first line that starts at or after `offset`."""
        if not 0 < offset < self._size:
            return min(offset, self._size)
        self._file.seek(offset - 1)
        return offset - 1 + len(self._file.readline())

    def _find_offset_before(self, end: int, count: int) -> int:
        """Return the offset that is `count` complete lines before `end`."""
        while end > 0:
            start = max(0, end - BLOCK_SIZE)
            chunks = self._read_bytes(start, end - start).rsplit(b"\n", count + 1)
            if len(chunks) > count + 1:
                return start + len(chunks[0]) + 1
            count, end = count - len(chunks) + 1, start
        return 0

    def _count_block_lines(self, start: int) -> int:
        return _count_newlines(
            self._path, start, self._read_bytes(start + BLOCK_SIZE - _FINGERPRINT_SIZE, _FINGERPRINT_SIZE)
        )

    def _get_line_number(self, offset: int) -> int:
        block_start = offset - offset % BLOCK_SIZE
        preceding_line_count = sum(map(self._count_block_lines, range(0, block_start, BLOCK_SIZE)))
        return preceding_line_count + self._read_bytes(block_start, offset - block_start).count(b"\n") + 1

    def _get_line_offset(self, number: int) -> int:
        start, remaining_count = 0, number - 1
        while (
            start + BLOCK_SIZE <= self._size and (lines := self._count_block_lines(start)) < remaining_count
        ):
            start, remaining_count = start + BLOCK_SIZE, remaining_count - lines
        block = self._read_bytes(start, min(BLOCK_SIZE, self._size - start))
        chunks = block.split(b"\n", min(remaining_count, BLOCK_SIZE))
        return start + len(block) - len(chunks[-1]) if len(chunks) > remaining_count else self._size


@lru_cache(maxsize=50_000)
def _count_newlines(path: Path, start: int, _fingerprint: bytes) -> int:
    """Count in one block. `_fingerprint`, its last bytes, invalidates the cache if the file is rewritten."""
    with path.open("rb") as file:
        file.seek(start)
        return file.read(BLOCK_SIZE).count(b"\n")


def _find_matching_lines(pattern: Any, block: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each match's line index and line. One search per block is much faster than one per line."""
    index = offset = 0
    while offset < len(block) and (match := pattern.search(block, offset, len(block) - 1)):
        start = block.rfind(b"\n", 0, match.start()) + 1
        end = block.index(b"\n", start)
        index += block.count(b"\n", offset, start)
        if match.end() > end:  # the match spans lines, so fall back to searching line by line
            lines = enumerate(block[start:-1].split(b"\n"), index)
            yield from ((number, line) for number, line in lines if pattern.search(line))
            return
        yield index, block[start:end]
        index, offset = index + 1, end + 1
