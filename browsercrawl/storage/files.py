"""Atomic file writes, reading of append-only files, and error messages for I/O failures."""

import errno
import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from browsercrawl.errors import StorageError, UsageError

_HINTS_BY_ERRNO = {
    errno.ENOSPC: "Free some space, or inodes, on that file system.",
    errno.EDQUOT: "Delete some of this user's files, or have the quota raised.",
    errno.EROFS: "Mount the file system read-write, or use a directory on another.",
    errno.EACCES: "Check the owner and the permissions of the path and of its parent directories.",
    errno.EPERM: "Check the path's owner, its immutable attribute and the system's security policy.",
    errno.EMFILE: "Raise this process's limit on open files (`ulimit -n`), or use fewer --workers.",
    errno.ENFILE: "Close other programs, or raise the system's limit on open files (fs.file-max).",
    errno.EFBIG: "Raise the file size limit (`ulimit -f`), or lower warc.max_bytes.",
    errno.EIO: "The device or the network file system failed. Check it, and the system log.",
    errno.ESTALE: "Mount the network file system again.",
    errno.ENOMEM: "Free some memory, or use fewer --workers.",
    errno.ENOLCK: "Use a file system that supports locks.",
    errno.ENAMETOOLONG: "Use a shorter path.",
    errno.ENOENT: "Check that the path exists, and that its file system is mounted.",
    errno.ENOTDIR: "A parent in the path is a file. Move it, or use another path.",
    errno.EISDIR: "Move that directory, or use another path.",
    errno.ELOOP: "Check the symbolic links in the path.",
}


def describe_os_error(error: OSError) -> str:
    """Return the cause of `error` and, for a known errno, how to fix it."""
    return f"{error.strerror or error}. {_HINTS_BY_ERRNO.get(error.errno or 0, '')}".rstrip()


def make_storage_error(path: Path, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot write to {path}: {describe_os_error(error)} Then run the same command again."
    )


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise make_storage_error(path, error) from error


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {describe_os_error(error)}") from error


def fsync_file(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Some file systems reject the stronger call."""
    if full_fsync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_fsync)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def fsync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fsync_file(descriptor)
    finally:
        os.close(descriptor)


def get_temp_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def open_temp_file(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open the temporary file that `commit_temp_file` renames to `path`. It inherits the mode of `path`."""
    temp_path = get_temp_path(path)
    mode = 0o600 if private else path.stat().st_mode & 0o666 if path.exists() else 0o666
    temp_path.unlink(missing_ok=True)
    try:
        with os.fdopen(os.open(temp_path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "w+b") as file:
            yield file
            file.flush()
            fsync_file(file.fileno())
    except BaseException:
        temp_path.unlink(missing_ok=True)
        raise


def commit_temp_file(path: Path) -> None:
    get_temp_path(path).replace(path)
    fsync_directory(path.parent)


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` when the block ends without an exception."""
    with open_temp_file(path, private=private) as file:
        yield file
    commit_temp_file(path)


def read_complete_lines(path: Path) -> Iterator[bytes]:
    """Yield the newline-terminated lines of `path`, or none if it does not exist."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n"))


def read_json_lines[T](path: Path, parse: Callable[[Any], T]) -> Iterator[T]:
    """Yield the result of `parse` for each value of a JSON Lines file."""
    from browsercrawl.warc.records import DamagedArchiveError  # `--help` imports this module

    with wrap_read_errors(path):
        for line_number, line in enumerate(read_complete_lines(path), 1):
            try:
                if line.strip():
                    yield parse(json.loads(line))
            except ValueError, TypeError, LookupError, RecursionError:
                raise DamagedArchiveError(
                    f"Line {line_number} of {path} is damaged. Restore the file, or remove that line."
                ) from None
