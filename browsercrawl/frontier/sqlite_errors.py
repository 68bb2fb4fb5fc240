"""Translates SQLite errors into messages. The driver reports a result code, but not the underlying errno."""

import errno
import os
import resource
import sqlite3
import tempfile
from pathlib import Path

from browsercrawl.errors import BrowsercrawlError, StorageError
from browsercrawl.storage.files import describe_os_error

_PROBE_BYTES = 1 << 16
_DEFAULT_ERRNOS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EMFILE,  # descriptors may have been closed again before the probe
    sqlite3.SQLITE_NOLFS: errno.EFBIG,
}


def translate_sqlite_error(path: Path, error: BaseException | None) -> BrowsercrawlError | None:
    """Return the error to report for the database at `path`, or None if `error` indicates a bug."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the primary result code
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
        return StorageError(
            f"Cannot use {path}: {error}. Close the program that holds it open, then resume the crawl."
        )
    if code in _DEFAULT_ERRNOS:
        number = _probe_errno(path) or _DEFAULT_ERRNOS[code]
        cause = describe_os_error(OSError(number, os.strerror(number)))
        return StorageError(f"Cannot use {path} ({error}): {cause} Then resume the crawl.")
    if type(error) in (sqlite3.DatabaseError, sqlite3.OperationalError):
        return BrowsercrawlError(
            f"{path} is damaged: {error}. Restore it from a copy, or crawl into a new directory."
        )
    return None


def _probe_errno(path: Path) -> int | None:
    """Test a write in the same directory. Opening and closing the database would release SQLite's locks."""
    try:
        with tempfile.TemporaryFile(dir=path.parent) as probe:
            probe.write(bytes(_PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
        size_limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        for file in filter(Path.exists, (path, Path(f"{path}-wal"), Path(f"{path}-shm"))):
            if file.is_dir():
                return errno.EISDIR
            if not os.access(file, os.R_OK | os.W_OK):
                return errno.EACCES
            if size_limit != resource.RLIM_INFINITY and file.stat().st_size + _PROBE_BYTES > size_limit:
                return errno.EFBIG
    except OSError as error:
        return error.errno
    return None
