"""Third-party servers as child processes (nginx, pywb), and a network namespace to run them in."""

import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.support.external_tools import find_program, run_setup_command
from tests.support.records import list_warc_files
from tests.support.waiting import wait_until

NGINX_CONF = """
{modules}
daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    include /etc/nginx/mime.types;
    types {{ text/javascript mjs; }}
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    gzip on; gzip_types text/css application/javascript application/json image/svg+xml;
    ssl_certificate "{pem}"; ssl_certificate_key "{pem}";
    {servers}
}}
"""
UNFRAMED = "framed_replay: false"
CLIENT_SIDE = "client_side_replay: true"  # in an iframe; pywb's server-side rewriting breaks ES modules


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int, host: str = "127.0.0.1") -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextmanager
def run_server(command: Sequence[object], directory: Path, is_ready: Callable[[], bool]) -> Iterator[int]:
    """Run a server for the duration of the context. Yield its process id."""
    log = directory / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), cwd=directory, stdout=output, stderr=output)
    try:
        wait_until(lambda: process.poll() is not None or is_ready(), f"{command} to start", timeout=240)
        assert process.poll() is None, log.read_text()
        yield process.pid
    finally:
        process.kill()
        process.wait()


@contextmanager
def create_loopback_namespace() -> Iterator[list[str]]:
    """Create a loopback-only network namespace. Yield the prefix that runs a command in it."""
    unshare = [find_program("unshare"), "--map-root-user", "--net"]
    start = [*unshare, "sh", "-ec", f'{find_program("ip")} link set lo up; touch up; exec "$@"', "-"]
    with tempfile.TemporaryDirectory() as probe_directory, tempfile.TemporaryDirectory() as directory:
        run_setup_command(*start, "true", cwd=Path(probe_directory))
        with run_server(
            [*start, "sleep", "1d"], Path(directory), Path(directory, "up").exists
        ) as namespace_pid:
            yield [
                find_program("nsenter"),
                f"--target={namespace_pid}",
                "--user",
                "--net",
                "--preserve-credentials",
            ]


@contextmanager
def run_nginx(
    servers: str, pem: Path, *, modules: str = "", command_prefix: Sequence[str] = ()
) -> Iterator[None]:
    """`servers` is inserted into the http block, and must set `access_log`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "nginx.conf").write_text(NGINX_CONF.format(modules=modules, pem=pem, servers=servers))
        command = [
            *command_prefix,
            find_program("nginx"),
            "-p",
            directory,
            "-c",
            "nginx.conf",
            "-e",
            "stderr",
        ]
        with run_server(command, directory, (directory / "nginx.pid").exists):
            yield


@contextmanager
def serve_with_nginx(
    root: Path, pem: Path, address: tuple[str, int] | None = None, command_prefix: Sequence[str] = ()
) -> Iterator[str]:
    """Serve the directory `root` with TLS, HTTP/2 and gzip. Yield the origin."""
    host, port = address or ("127.0.0.1", find_free_port())
    server = f'access_log off; server {{ listen {host}:{port} ssl http2; root "{root}"; }}'
    with run_nginx(server, pem, command_prefix=command_prefix):
        yield f"https://{host}:{port}"


class Pywb:
    def __init__(self, bin_directory: Path) -> None:
        self.bin = bin_directory

    def run_manager(self, directory: Path, *arguments: object) -> None:
        subprocess.run([self.bin / "wb-manager", *map(str, arguments)], cwd=directory, check=True)

    @contextmanager
    def serve_collections(self, directory: Path, config: str = UNFRAMED) -> Iterator[str]:
        """Serve the collections that `run_manager` created in `directory`. Yield the origin."""
        (directory / "config.yaml").write_text(config)
        port = find_free_port()
        command = [self.bin / "wayback", "--bind", "127.0.0.1", "--port", port]
        with run_server(command, directory, lambda: is_listening(port)):
            yield f"http://127.0.0.1:{port}"

    @contextmanager
    def replay_crawls(self, *crawls: Path, config: str = UNFRAMED) -> Iterator[str]:
        """Replay `crawls` from pywb's own index of their WARC files. Yield the replay URL prefix."""
        with tempfile.TemporaryDirectory() as name:
            self.run_manager(Path(name), "init", "crawl")
            self.run_manager(
                Path(name), "add", "crawl", *(file for crawl in crawls for file in list_warc_files(crawl))
            )
            with self.serve_collections(Path(name), config) as origin:
                yield f"{origin}/crawl/"
