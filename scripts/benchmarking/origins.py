"""Sites, served by nginx over TLS and HTTP/2."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.support.corpus import SITES, build_docroot
from tests.support.external_servers import run_nginx

PAGES_PER_SITE = 30
ECHO_MODULE = "load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;"
DELAYED = "location / { echo_sleep 0.1; echo_exec @file; } location @file { }"


@dataclass(frozen=True)
class Origins:
    seeds: list[str]
    """Site by site."""
    entries: dict[str, str]
    """Each site's first page."""
    log: Path

    def take_requests(self) -> list[tuple[int, str]]:
        """The status and URL of each request since the last call."""
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return [(int(status), url) for status, url in (line.split(" ", 1) for line in lines)]


class Site(NamedTuple):
    root: Path
    paths: list[str]
    """The pages to capture, the first being its entry."""


def get_corpus_sites(seed: int) -> dict[str, Site]:
    def build_site(name: str, entry: str, site_type: str) -> Site:
        root = build_docroot(name)
        return Site(root, [entry]) if site_type == "spa" else sample_site(root, entry, seed)

    return {name: build_site(name, config["entry"], config["kind"]) for name, config in SITES.items()}


def sample_site(root: Path, entry: str, seed: int) -> Site:
    files = (root / entry[1:]).parent.rglob("*.html")
    others = sorted({f"/{quote(str(file.relative_to(root)))}" for file in files} - {entry})
    return Site(root, [entry, *random.Random(seed).sample(others, min(PAGES_PER_SITE - 1, len(others)))])


@contextmanager
def serve_sites(
    work_directory: Path, pem: Path, sites: dict[str, Site], *, add_latency: bool = False
) -> Iterator[Origins]:
    """With `add_latency`, the corpus is spread over 20 hosts and each response is delayed by 100 ms."""
    log, servers, seeds, entries = work_directory / "access.log", [], [], {}
    addresses = (f"127.0.0.{2 + number % 10}:{8443 + number // 10}" for number in count())
    mirrors = iter((6, 5, 5))
    for name, (root, paths) in sites.items():
        hosts = [next(addresses) for _ in range(next(mirrors) if add_latency and len(paths) > 1 else 1)]
        listen = " ".join(f"listen {host} ssl http2;" for host in hosts)
        servers.append(f'server {{ {listen} root "{root}"; {DELAYED if add_latency else ""} }}')
        seeds += [f"https://{hosts[number % len(hosts)]}{path}" for number, path in enumerate(paths)]
        entries[name] = f"https://{hosts[0]}{paths[0]}"
    logging = f"log_format brief '$status https://$http_host$request_uri'; access_log {log} brief;"
    with run_nginx(logging + "\n".join(servers), pem, modules=ECHO_MODULE if add_latency else ""):
        yield Origins(seeds, entries, log)
