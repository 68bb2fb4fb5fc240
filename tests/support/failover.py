"""Three workers crawl five hosts into S3, while one is killed and loses its disk, and PostgreSQL restarts."""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tests.support.command import CommandLine, Run
from tests.support.mock_server import CSS, MockServer, make_page
from tests.support.services import S3, Postgres
from tests.support.waiting import wait_until

HOST_COUNT = 5


def serve_site(server: MockServer, page_count: int) -> list[str]:
    """Serve a tree of pages that share a stylesheet. Return their URLs, starting with the root."""
    server.add_response("/style.css", "h1 { color: teal }", CSS)
    server.add_response("/robots.txt", "User-agent: *\nDisallow: /forbidden\n", "text/plain")

    def render_page(number: int) -> str:
        child_paths = [
            f"/page/{child_index}" for child_index in range(4 * number + 1, min(4 * number + 5, page_count))
        ]
        links = "".join(f'<p><a href="{path}">link</a>' for path in [*child_paths, "/forbidden"])
        return make_page(links, head='<link rel="stylesheet" href="/style.css">')

    return [server.add_response(f"/page/{number}", render_page(number)) for number in range(page_count)]


def get_page_request_times(server: MockServer) -> list[float]:
    return sorted(request.time for request in list(server.requests) if request.path.startswith("/page/"))


def get_min_request_interval(server: MockServer) -> float:
    return min(later - earlier for earlier, later in pairwise(get_page_request_times(server)))


class BackgroundCommand:
    """A running command with its own working directory. Its output goes to a log file."""

    def __init__(
        self, stack: ExitStack, cli: CommandLine, directory: Path, *arguments: object, env=None
    ) -> None:
        directory.mkdir()
        self.directory, self._log = directory, directory.with_suffix(".log")
        with self._log.open("w") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = stack.enter_context(cli.start(*arguments, cwd=directory, env=env, **pipes))
        stack.callback(self.process.kill)

    @property
    def output(self) -> str:
        return self._log.read_text()

    @property
    def pages(self) -> set[str]:
        return {line.split()[2] for line in self.output.split("\n")[:-1] if line.startswith("complete")}

    def wait_for(self, condition: Callable[[], object]) -> None:
        wait_until(lambda: condition() or self.process.poll() is not None, timeout=1800)
        assert condition(), self.output

    def wait_for_exit(self, timeout: float = 240) -> Run:
        return Run(self.process.wait(timeout), self.output, "", self.directory)


@dataclass
class FailoverResult:
    out: str
    servers: list[MockServer]
    urls: list[str]
    coordinator: Run
    survivor: Run
    killed_worker_urls: set[str]  # the pages that the killed worker had finished
    archive: Run  # the bucket's content


def run_failover(
    cli: CommandLine,
    postgres: Postgres,
    s3: S3,
    directory: Path,
    pages_per_host: int,
    options: Sequence[object],
) -> FailoverResult:
    out, env = s3.new_url(), s3.environment | {"BROWSERCRAWL_DATABASE": postgres.url}
    with ExitStack() as stack:
        servers = [stack.enter_context(MockServer(f"127.0.0.{11 + number}")) for number in range(HOST_COUNT)]
        urls_by_host = [serve_site(server, pages_per_host) for server in servers]

        def start_command(name: str, *arguments: object) -> BackgroundCommand:
            return BackgroundCommand(
                stack, cli, directory / name, *arguments, "--out", out, "--workers", 2, env=env
            )

        def has_served(fraction: float) -> bool:
            return (
                sum(len(get_page_request_times(server)) for server in servers)
                >= fraction * HOST_COUNT * pages_per_host
            )

        killed_worker, survivor = start_command("killed", "worker"), start_command("survivor", "worker")
        for worker in (killed_worker, survivor):
            worker.wait_for(lambda worker=worker: "Waiting for a crawl" in worker.output)
        coordinator = start_command(
            "coordinator", "crawl", *(host_urls[0] for host_urls in urls_by_host), *options
        )

        killed_worker.wait_for(lambda: has_served(0.25) and len(killed_worker.pages) >= 2)
        killed_worker.process.kill()
        killed_worker.process.wait()
        shutil.rmtree(killed_worker.directory)

        coordinator.wait_for(lambda: has_served(0.6))
        postgres.crash()
        try:
            for worker in (coordinator, survivor):
                worker.wait_for(lambda worker=worker: "Trying again" in worker.output)
        finally:
            postgres.start()

        results = coordinator.wait_for_exit(pages_per_host * 10), survivor.wait_for_exit()
    archive = Run.from_directory(s3.download(out, directory / "archive"))
    return FailoverResult(
        out,
        servers,
        [url for host_urls in urls_by_host for url in host_urls],
        *results,
        killed_worker.pages,
        archive,
    )
