"""Replay servers. Archived pages are untrusted, so each crawl gets its own process, port and host name."""

import os
import secrets
import selectors
import subprocess
import tempfile
import threading
from collections.abc import Sequence

from browsercrawl.console.cli_process import spawn_cli
from browsercrawl.console.store import StateConflictError
from browsercrawl.storage.directory import CrawlDirectory

_MAX_SERVERS = 4
_START_TIMEOUT = 600  # the server first exports the crawl as a WACZ
_STOP_TIMEOUT = 5


class ReplayServerPool:
    def __init__(self, options: Sequence[str], start_timeout: float = _START_TIMEOUT) -> None:
        self._start_timeout = start_timeout
        self._options, self._lock = options, threading.Lock()
        self._servers: dict[CrawlDirectory, subprocess.Popen[bytes]] = {}

    def start_server(self, directory: CrawlDirectory) -> str:
        """Start a server for the crawl's current contents, and return its URL."""
        hostname = f"{secrets.token_hex(12)}.localhost"  # cookies are isolated by host, not by port
        arguments = ["replay", str(directory.path), "--web", "--port=0", f"--name={hostname}"]
        with tempfile.TemporaryFile() as stderr_file:
            server = spawn_cli([*arguments, *self._options], stdout=subprocess.PIPE, stderr=stderr_file)
            with self._lock:
                replaced = self._servers.pop(directory, None)
                if len(self._servers) == _MAX_SERVERS:
                    replaced = self._servers.pop(next(iter(self._servers)))
                self._servers[directory] = server
            if replaced:
                _stop_server(replaced)
            if url := _read_url(server, self._start_timeout):
                return url
            with self._lock:
                if self._servers.get(directory) is server:
                    del self._servers[directory]
            _stop_server(server)
            if url is None:
                raise StateConflictError(f"The replay server did not start within {self._start_timeout:g} s.")
            stderr_file.seek(0)
            raise StateConflictError(
                stderr_file.read().decode(errors="replace").strip().removeprefix("Error: ")
                or "The replay server exited during startup."
            )

    def close(self) -> None:
        with self._lock:
            servers, self._servers = self._servers, {}
        for server in servers.values():
            _stop_server(server)


def _read_url(server: subprocess.Popen[bytes], timeout: float) -> str | None:
    """Return the URL that `server` prints, "" if it has exited, or None after `timeout` seconds."""
    assert server.stdout
    with server.stdout, selectors.DefaultSelector() as selector:
        selector.register(server.stdout, selectors.EVENT_READ)
        return os.read(server.stdout.fileno(), 4096).decode().strip() if selector.select(timeout) else None


def _stop_server(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    try:
        server.wait(_STOP_TIMEOUT)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
