"""A site with its crawl and its recrawl, for timing the commands that work on a crawl directory."""

import asyncio
import random
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from browsercrawl.archive.reader import Archive
from browsercrawl.archive.writer import ArchiveWriter, HttpMessages
from browsercrawl.crawl.control import CrawlState, read_crawl_state
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.util.dates import parse_date
from tests.support.command import EXECUTABLE

_CHANGE_INTERVAL = 20
_CHILD_LINK_COUNT = 10
_UNCACHEABLE = b"HTTP/1.1 200 OK\r\nContent-Type: text/javascript\r\nCache-Control: no-store\r\n\r\n"


@dataclass
class CrawlPair:
    """`source` is a directory of HTML files, or the number of pages to generate."""

    source: str
    work_directory: Path

    @property
    def site(self) -> Path:
        return self.work_directory / "site"

    def build(self, origin: str, command_prefix: Sequence[str], options: Sequence[object]) -> None:
        """Create the crawl `first` and its recrawl `second` in `work_directory`, resuming earlier work."""
        is_generated = self.source.isdecimal()
        crawl = [
            *command_prefix,
            EXECUTABLE,
            "crawl",
            f"{origin}/",
            *options,
            *["--render", "never"] * is_generated,
        ]
        steps = [("first", self._make_site, []), ("second", self._change_site, ["--since", "first"])]
        for name, prepare, since in steps:
            directory = CrawlDirectory(self.work_directory / name)
            if not directory.path.exists():
                prepare()
            if read_crawl_state(directory) != CrawlState.FINISHED:
                arguments = list(map(str, [*crawl, "--out", name, *since]))
                stderr = subprocess.run(
                    arguments, cwd=self.work_directory, capture_output=True, text=True
                ).stderr
                assert read_crawl_state(directory) == CrawlState.FINISHED, stderr[-800:]
            if is_generated:
                asyncio.run(_add_script_loads(directory, f"{origin}/app.js"))

    def _make_site(self) -> None:
        if self.source.isdecimal():
            _generate_site(self.site, int(self.source))
        else:
            shutil.copytree(self.source, self.site, dirs_exist_ok=True)

    def _change_site(self) -> None:
        for path in sorted(self.site.rglob("*.html"))[::_CHANGE_INTERVAL]:
            path.write_bytes(path.read_bytes().replace(b"</h1>", b"</h1><p>This has been revised.</p>", 1))


def _generate_site(site: Path, pages: int) -> None:
    """A tree of pages of about 20 KB."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(3000)]
    lines = [f"<p>{' '.join(rng.choices(words, k=30))}\n" for _ in range(5000)]
    for number in range(pages):
        children = range(number * _CHILD_LINK_COUNT + 1, min((number + 1) * _CHILD_LINK_COUNT + 1, pages))
        links = "".join(f'<a href="{child}.html">{child}</a> ' for child in children)
        links += f'<a href="https://elsewhere.test/{number}">elsewhere</a>'
        text = "".join(rng.choices(lines, k=100))
        (site / f"{number or 'index'}.html").write_text(
            f"<!doctype html><title>Page {number}</title><h1>Page {number}</h1>{links}{text}"
        )


async def _add_script_loads(directory: CrawlDirectory, url: str) -> None:
    """Add one revisit record per page, as a browser does when each page loads an uncacheable script."""
    archive = Archive(directory.path)
    async with ArchiveWriter(directory, Settings()) as writer:
        for page in islice(archive.pages(), len(archive.history(url)), None):
            body = writer.create_body()
            body.write(b"console.log('loaded');\n" * 100)
            request = (b"GET /app.js HTTP/1.1\r\n\r\n", writer.create_body())
            await writer.write_exchange(HttpMessages(url, parse_date(page.ts), *request, _UNCACHEABLE, body))
