"""A text file to which several processes append lines."""

import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

from browsercrawl.storage.files import wrap_write_errors


class AppendOnlyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with wrap_write_errors(path):
            path.parent.mkdir(exist_ok=True)
            with path.open("a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                if file.read(1) not in (b"", b"\n"):
                    file.truncate(_find_last_line_end(path))  # a crash left an incomplete line

    def append(self, lines: Iterable[str]) -> None:
        with wrap_write_errors(self.path), self.path.open("a", encoding="utf-8", errors="replace") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.writelines(f"{line}\n" for line in lines)


def _find_last_line_end(path: Path) -> int:
    with path.open("rb") as file:
        return sum(len(line) for line in file if line.endswith(b"\n"))
