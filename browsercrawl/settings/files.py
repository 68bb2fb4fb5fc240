"""Reads the input files that settings name, subject to an optional access policy."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from browsercrawl.errors import UsageError

MAX_FILE_BYTES = 256_000_000

_path_policy: ContextVar[Callable[[Path], str | None]] = ContextVar("path_policy", default=lambda path: None)


@contextmanager
def restrict_file_access(get_denial_reason: Callable[[Path], str | None]) -> Iterator[None]:
    """In this context, settings cannot name or read a path for which `get_denial_reason` returns text."""
    token = _path_policy.set(get_denial_reason)
    try:
        yield
    finally:
        _path_policy.reset(token)


def resolve_path(base_directory: Path, raw_path: str | Path) -> Path:
    """An absolute path, so that a stored job does not depend on the working directory."""
    if not str(raw_path) or not str(raw_path).isprintable():
        raise ValueError("this is not a path. Write it on one line, in single quotes if it has a backslash")
    path = (base_directory / os.path.expanduser(raw_path)).absolute()  # noqa: PTH111 - Path's raises for unknown users
    if reason := _path_policy.get()(path):
        raise ValueError(reason)
    return path


def check_file_access(path: Path, file_description: str) -> Path:
    """Call this before any access to `path`, since even its existence may be confidential."""
    if reason := _path_policy.get()(path):
        raise UsageError(f"Cannot read the {file_description} {path}: {reason}.")
    return path


def read_file(path: Path, file_description: str) -> bytes:
    check_file_access(path, file_description)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read the {file_description} {path}: {error.strerror}. Check the path."
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"The {file_description} {path} is over {MAX_FILE_BYTES // 10**6} MB. Split it.")
    return data


def decode_text(data: bytes) -> str:
    """Decode UTF-8, -16 or -32, with or without a BOM. Invalid bytes become U+FFFD.

    `check_decoded` rejects U+FFFD only in values that are used, so a table in a legacy encoding can still
    be read if its URLs are ASCII.
    """
    return data.decode(json.detect_encoding(data), errors="replace")


def strip_code_fences(text: str) -> str:
    """Remove Markdown code fences, preserving line numbers."""
    return re.sub(r"(?m)^```\w*", "", text)


def check_decoded(text: str) -> None:
    if re.search(r"[\ufffd\ud800-\udfff]", text):
        raise ValueError("it has a character that is not valid UTF-8. Write or save it as UTF-8")
