"""The real sites of scripts/corpus.json, crawled over HTTPS and HTTP/2."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.certificates import CertificateAuthority
from tests.support.command import CommandLine, Run
from tests.support.external_servers import create_loopback_namespace, serve_with_nginx
from tests.support.external_tools import ROOT, build_cached, run_setup_command

SITES = {site["name"]: site for site in json.loads((ROOT / "scripts/corpus.json").read_text())["sites"]}
SAMPLE_PAGES = 3


def build_docroot(name: str) -> Path:
    def build(directory: Path) -> None:
        run_setup_command(sys.executable, ROOT / "scripts/build-corpus", directory, name)

    return build_cached(name, json.dumps(SITES[name]), build) / name


@dataclass(frozen=True)
class SiteCrawl:
    run: Run
    url: str  # the entry page; its server is no longer running
    phrase: str  # text that is visible on the rendered entry page


class Corpus:
    """The sites reference external hosts, so each crawl runs in a loopback-only network namespace."""

    def __init__(self, cli: CommandLine, authority: CertificateAuthority) -> None:
        self._cli = cli
        self._authority = authority
        self._samples: dict[str, SiteCrawl] = {}

    def crawl(self, name: str, *arguments: object, **options) -> SiteCrawl:
        """Crawl the site `name`. Each site has a fixed loopback address."""
        site, address = SITES[name], (f"127.0.0.{list(SITES).index(name) + 2}", 8443)
        with (
            create_loopback_namespace() as command_prefix,
            serve_with_nginx(
                build_docroot(name), self._authority.issue_pem(), address, command_prefix
            ) as origin,
        ):
            url = origin + site["entry"]
            ca_options = ["--ca-file", self._authority.ca_file]
            run = self._cli.crawl(
                url, *ca_options, "--delay", 0, *arguments, command_prefix=command_prefix, **options
            )
        return SiteCrawl(run, url, site["phrase"])

    def get_sample_crawl(self, name: str) -> SiteCrawl:
        """Return a cached crawl of the site's first SAMPLE_PAGES pages. Tests must not modify it."""
        if name not in self._samples:
            self._samples[name] = self.crawl(name, "--max-pages", SAMPLE_PAGES)
        return self._samples[name]
