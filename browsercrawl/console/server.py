"""Builds the console's services, and serves its application with uvicorn."""

import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn

from browsercrawl.console.app import create_app
from browsercrawl.console.auth import AuthMiddleware
from browsercrawl.console.job_runner import JobRunner
from browsercrawl.console.permissions import Permissions
from browsercrawl.console.replay_servers import ReplayServerPool
from browsercrawl.console.store import ConsoleStore
from browsercrawl.errors import UsageError
from browsercrawl.storage.directory import CrawlDirectory, acquire_directory_lock

_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "[::1]"}


def serve_console(
    permissions: Permissions,
    *,
    host: str,
    port: int,
    host_names: Sequence[str],
    admin_credentials: str,
    certificate: Path | None,
    key: Path | None,
    replay_options: Sequence[str],
    on_listening: Callable[[str], None],
) -> None:
    """Serve until SIGINT or SIGTERM. `on_listening` is called with the URL when the port is open."""
    url_host = f"[{host}]" if ":" in host else host
    auth = AuthMiddleware(
        admin_credentials, {name.lower() for name in (*_LOOPBACK_NAMES, url_host, *host_names)}
    )
    store = ConsoleStore(permissions.root)
    app = create_app(
        auth, permissions, store, JobRunner(store, permissions), ReplayServerPool(replay_options)
    )
    config = uvicorn.Config(
        app,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        log_level="warning",
        proxy_headers=False,  # otherwise X-Forwarded-For would let a local client evade the login lockout
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise UsageError(
            f"Cannot use {certificate} and its key: {error.strerror}. Both must be in PEM format."
        ) from None
    # The lock prevents two consoles from running the same queue.
    with (
        acquire_directory_lock(CrawlDirectory(store.data_directory)),
        _create_listener(host, port) as listener,
        suppress(KeyboardInterrupt),
    ):
        scheme = "https" if certificate else "http"
        on_listening(f"{scheme}://{host_names[0] if host_names else url_host}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        server_socket = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
        # asyncio sets TCP_NODELAY only if `proto` is IPPROTO_TCP. Without it, responses wait 40 ms.
        return socket.socket(proto=socket.IPPROTO_TCP, fileno=server_socket.detach())
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UsageError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another --port or --host."
        ) from None
