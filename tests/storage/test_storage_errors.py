import errno
import os
import sqlite3
import subprocess
import sys

import pytest

from browsercrawl.errors import StorageError
from browsercrawl.frontier import sqlite_errors
from browsercrawl.storage.files import wrap_write_errors

ADVICE = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "quota raised",
    errno.EROFS: "read-write",
    errno.EACCES: "permissions",
    errno.EMFILE: "ulimit -n",
    errno.ENFILE: "file-max",
    errno.EFBIG: "ulimit -f",
    errno.EIO: "system log",
}
LIMITED_PROGRAM = """
import os, resource, sys
from pathlib import Path
from browsercrawl.errors import StorageError
from browsercrawl.frontier.database import Database, make_sqlite_url
url = make_sqlite_url(Path(sys.argv[1]))
database = Database(url, writable=True, create=True)
name, limit = sys.argv[2], int(sys.argv[3])
resource.setrlimit(getattr(resource, name), (limit, limit))
try:
    with database.begin_write(durable=True) as connection:
        connection.exec_driver_sql("CREATE TABLE big AS SELECT zeroblob(4000000)")
    Database(url, writable=True)
except StorageError as error:
    print(error)
"""


def get_advised_errnos(message):
    return [number for number, advice in ADVICE.items() if advice in str(message)]


@pytest.mark.parametrize("number", ADVICE)
def test_each_errno_gets_its_own_advice(tmp_path, monkeypatch, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    with pytest.raises(StorageError) as raised, wrap_write_errors(tmp_path):
        fail()
    assert get_advised_errnos(raised.value) == [number]

    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorcode = sqlite3.SQLITE_IOERR_WRITE
    monkeypatch.setattr(os, "fsync", fail)
    assert get_advised_errnos(sqlite_errors.translate_sqlite_error(tmp_path / "state.db", error)) == [number]


@pytest.mark.parametrize(
    ("name", "limit", "number"),
    [("RLIMIT_FSIZE", 1_000_000, errno.EFBIG), ("RLIMIT_NOFILE", 3, errno.EMFILE)],
)
def test_sqlite_under_a_resource_limit_names_it(tmp_path, name, limit, number):
    command = [sys.executable, "-c", LIMITED_PROGRAM, tmp_path / "state.db", name, str(limit)]
    assert get_advised_errnos(subprocess.check_output(command, text=True)) == [number]


def test_locked_database_has_its_own_message(tmp_path):
    holder, other = (sqlite3.connect(tmp_path / "state.db", timeout=0) for _ in range(2))
    holder.execute("BEGIN EXCLUSIVE")
    with pytest.raises(sqlite3.OperationalError) as raised:
        other.execute("BEGIN EXCLUSIVE")
    holder.close()
    other.close()
    assert "Close the program" in str(
        sqlite_errors.translate_sqlite_error(tmp_path / "state.db", raised.value)
    )
