"""Windows, macOS, locales, network file systems, connection poolers and start-up."""

import errno
import fcntl
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest

from browsercrawl import api
from browsercrawl.errors import UsageError
from browsercrawl.frontier.database import Database, make_postgresql_url
from browsercrawl.storage.files import fsync_file
from tests.support.external_servers import find_free_port
from tests.support.external_tools import find_program
from tests.support.mock_server import make_link_page
from tests.support.services import PASSWORD
from tests.support.waiting import wait_until

RUN_MODULE = "import runpy; runpy.run_module('browsercrawl', run_name='__main__')"


def run_python(program, *arguments, **options):
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, **options)


def test_windows_gets_advice_without_a_traceback():
    result = run_python(f"import runpy, sys; sys.platform = 'win32'; {RUN_MODULE}", text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "WSL" in result.stderr


def test_interrupt_during_imports_prints_no_traceback():
    interrupt = "event == 'import' and arguments[0] == 'click' and signal.raise_signal(signal.SIGINT)"
    result = run_python(
        f"import signal, sys; sys.addaudithook(lambda event, arguments: {interrupt}); {RUN_MODULE}"
    )
    assert (result.returncode, result.stderr) == (130, b"")


def test_ascii_locale_handles_any_text(server, tmp_path):
    url = server.add_response("/", "<title>Café 東京</title>")
    (tmp_path / "list.csv").write_text(f"url,name\n{url},東京\n", encoding="utf-8")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ["batch", "list.csv", "--capture", "--render=never", "--out=out"]
    result = run_python(RUN_MODULE, *arguments, cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert [page.title for page in api.Archive(tmp_path / "out/東京").pages()] == ["Café 東京"]


@pytest.mark.parametrize(("error_number", "expected_calls"), [(0, [51]), (errno.ENOTSUP, [51, "fsync"])])
def test_macos_flushes_the_drive_cache(monkeypatch, error_number, expected_calls):
    def record_fcntl(_, command):
        calls.append(command)
        if error_number:
            raise OSError(error_number, "")

    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", record_fcntl)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    fsync_file(0)
    assert calls == expected_calls


def test_crawl_leaves_wal_mode_on_a_network_file_system(server, tmp_path, monkeypatch):
    def mount_as(file_system):
        mounts = [SimpleNamespace(mountpoint="/", fstype="ext4")]
        mounts.append(SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype=file_system))
        monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)

    def get_journal_mode():
        with closing(sqlite3.connect(tmp_path / "out/state.db")) as connection:
            return connection.execute("PRAGMA journal_mode").fetchone()[0]

    url = server.add_response("/", make_link_page("/a", "/b"))
    mount_as("xfs")
    api.crawl(url, out=tmp_path / "out", render="never", delay=0, max_pages=1)
    assert get_journal_mode() == "wal"
    mount_as("nfs4")
    assert api.resume(tmp_path / "out", max_pages=9, wacz=True).counts.complete == 3
    assert get_journal_mode() == "delete"


@pytest.fixture(scope="module")
def pgbouncer_url(postgres):
    """Its databases are named for their pool modes."""
    import psycopg

    def can_connect():
        with suppress(psycopg.OperationalError), psycopg.connect(f"{url}session"):
            return True

    port = find_free_port()
    url = postgres.url.replace(f":{postgres.port}/postgres", f":{port}/")
    server = f"host=127.0.0.1 port={postgres.port} dbname=postgres user=crawler password='{PASSWORD}'"
    databases = "".join(f"{mode} = {server} pool_mode={mode}\n" for mode in ("session", "transaction"))
    options = f"listen_addr = 127.0.0.1\nlisten_port = {port}\nauth_type = any\nunix_socket_dir =\n"
    with tempfile.NamedTemporaryFile("w") as file:
        os.fchmod(file.fileno(), 0o644)
        print(f"[databases]\n{databases}[pgbouncer]\n{options}", file=file, flush=True)
        user = "nobody" if os.geteuid() == 0 else None  # it refuses root
        with subprocess.Popen([find_program("pgbouncer"), "-q", file.name], user=user) as process:
            try:
                wait_until(can_connect, "PgBouncer to listen")
                yield url
            finally:
                process.kill()


def test_transaction_pooling_is_refused(pgbouncer_url):
    Database(make_postgresql_url(f"{pgbouncer_url}session", "pooled"), writable=True, create=True).close()
    with pytest.raises(UsageError, match="transaction mode"):
        Database(make_postgresql_url(f"{pgbouncer_url}transaction", "pooled"), writable=True)


def test_refused_connection_is_no_outage(postgres):
    for url in (postgres.url.replace("made-up", "wrong"), f"{postgres.url}_missing"):
        with pytest.raises(UsageError, match="Check --database"):
            Database(make_postgresql_url(url, "crawl"), writable=True)
