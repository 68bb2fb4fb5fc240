"""Builds crawl directories with `ArchiveWriter`, without network requests."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from browsercrawl.archive.writer import ArchiveWriter, HttpMessages
from browsercrawl.model import Outcome, PageResult
from browsercrawl.settings.model import Settings
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.job_file import write_job_file

START = datetime(2026, 5, 17, 12, 0, tzinfo=UTC)


def date_after_days(days: float) -> datetime:
    return START + timedelta(days=days)


@dataclass
class ResponseSpec:
    url: str
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "text/html"})
    status: int = 200
    date: datetime = START
    post: tuple[str, bytes] | None = None  # its content type and body
    header_bytes: bytes | None = None  # replaces `status` and `headers`
    options: dict = field(default_factory=dict)  # further fields of HttpMessages

    async def write(self, writer):
        request_body, response_body = writer.create_body(), writer.create_body()
        response_body.write(self.body)
        request_headers = "GET / HTTP/1.1\r\n\r\n"
        if self.post:
            request_headers = f"POST / HTTP/1.1\r\nContent-Type: {self.post[0]}\r\n\r\n"
            request_body.write(self.post[1])
        lines = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        response_headers = self.header_bytes or f"HTTP/1.1 {self.status} Status\r\n{lines}\r\n".encode()
        parts = (request_headers.encode(), request_body, response_headers, response_body)
        previous = await writer.find_previous_capture(self.url) if self.status == 304 else None
        messages = HttpMessages(self.url, self.date, *parts, revalidated_capture=previous, **self.options)
        return await writer.write_exchange(messages)


@dataclass
class ResourceSpec:
    uri: str
    data: bytes
    media_type: str = "text/plain"
    date: datetime = START
    fields: tuple = ()

    async def write(self, writer):
        return await writer.write_resource(self.uri, self.media_type, self.data, self.date, self.fields)


def make_page_result(
    url: str, date: datetime = START, outcome=Outcome.COMPLETE, status=200, **fields
) -> PageResult:
    return PageResult(url, date.isoformat(), outcome, status, **fields)


def create_crawl_directory(path: Path, settings: Settings) -> CrawlDirectory:
    directory = CrawlDirectory(path)
    path.mkdir(parents=True, exist_ok=True)
    write_job_file(directory, settings)
    return directory


def write_crawl(path: Path, items, pages=(), **values) -> CrawlDirectory:
    """Write a finished crawl with `items` (ResponseSpec or ResourceSpec). `values` are settings."""
    settings = Settings(**values)
    directory = create_crawl_directory(path, settings)

    async def write():
        async with ArchiveWriter(directory, settings) as writer:
            for item in items:
                await item.write(writer)

    with ThreadPoolExecutor(1) as thread:  # Playwright may have a loop running in this one
        thread.submit(asyncio.run, write()).result()
    directory.pages_file.write_text("".join(json.dumps(asdict(result)) + "\n" for result in pages))
    return directory
