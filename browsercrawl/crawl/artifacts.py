"""Writes each page's screenshots, PDF, text and DOM as files and WARC records, and runs post-processors.

The records have the URIs that Webrecorder's tools use.
"""

import asyncio
import io
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from browsercrawl.archive.pages import shorten_digest
from browsercrawl.archive.subresources import get_error_code
from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.crawl.events import EventLog
from browsercrawl.model import Cookie, Exchange, PageResult, Rendering
from browsercrawl.policy.page_evaluation import describe_failure
from browsercrawl.request_log import RequestLog
from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.storage.files import fsync_file, wrap_write_errors
from browsercrawl.util.plugins import load_plugin
from browsercrawl.util.redaction import Secrets
from browsercrawl.warc.records import HOLDS_SECRET_HEADER

_HTML_TYPE = "text/html; charset=utf-8"
_THUMBNAIL_WIDTH = 400  # a minimum, since reducing by an integer factor is fastest


class ArtifactWriter:
    def __init__(self, directory: CrawlDirectory, archive: ArchiveWriter, secrets: Secrets) -> None:
        self._directory, self._archive, self._secrets = directory, archive, secrets

    async def write_artifacts(
        self, url_id: int, page: PageResult, rendering: Rendering, request_log: RequestLog
    ) -> PageResult:
        """Returns `page` with the paths of its files, whose names come from `url_id` and not the URL."""
        thumbnail = await asyncio.to_thread(_make_thumbnail, rendering.view) if rendering.view else None
        parts = (rendering.text, rendering.dom, rendering.dom_snapshot)
        text, dom, snapshot = (part.encode(errors="replace") for part in parts)
        cookies = () if self._secrets else request_log.inherited_cookies  # the record is exported
        page_info = self._secrets.redact_fields(_make_page_info(page, rendering, request_log, cookies))
        records = [
            ("view", "image/png", rendering.view),
            ("fullPage", "image/png", rendering.full_page),
            ("thumbnail", "image/jpeg", thumbnail),
            ("pdf", "application/pdf", rendering.pdf),
            ("text", "text/plain; charset=utf-8", text),
            *([("dom", _HTML_TYPE, dom), ("domsnapshot", _HTML_TYPE, snapshot)] if snapshot else []),
            ("pageinfo", "application/json", json.dumps(page_info).encode()),
        ]
        screenshots, rendered = self._directory.screenshot_directory, self._directory.rendered_directory
        files = {
            "screenshot": (screenshots / f"{url_id:06}.png", rendering.full_page or rendering.view),
            "thumbnail": (screenshots / "thumbnails" / f"{url_id:06}.jpg", thumbnail),
            "pdf": (rendered / f"{url_id:06}.pdf", rendering.pdf),
            "text": (rendered / f"{url_id:06}.txt", self._secrets.redact(text)),
            # Not .html: opened from the disk, it would run the page's scripts and contact its site.
            "dom": (rendered / f"{url_id:06}.html.txt", self._secrets.redact(dom)),
        }
        written = {field: (path, data) for field, (path, data) in files.items() if data}

        url, started = self._secrets.redact(page.url), request_log.documents[-1].started
        warc_headers = (
            [(HOLDS_SECRET_HEADER, "payload")] if self._secrets.occurs_in(text + dom + snapshot) else []
        )
        if dom and not snapshot:
            await self._archive.write_aliased_resource(
                f"urn:dom:{url}", f"urn:domsnapshot:{url}", _HTML_TYPE, dom, started, warc_headers
            )
        await asyncio.gather(
            asyncio.to_thread(_write_files, list(written.values())),
            *(
                self._archive.write_resource(f"urn:{name}:{url}", media_type, data, started, warc_headers)
                for name, media_type, data in records
                if data
            ),
        )
        page = replace(page)
        for field, (path, _) in written.items():
            setattr(page, field, path.relative_to(self._directory.path).as_posix())
        return page


def _make_thumbnail(png: bytes) -> bytes:
    image, jpeg = Image.open(io.BytesIO(png)), io.BytesIO()
    image.reduce(max(image.width // _THUMBNAIL_WIDTH, 1)).convert("RGB").save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()


def _write_files(files: list[tuple[Path, bytes]]) -> None:
    for path, data in files:
        with wrap_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                fsync_file(file.fileno())


def _make_page_info(
    page: PageResult, rendering: Rendering, request_log: RequestLog, cookies: Sequence[Cookie]
) -> dict[str, object]:
    """The content of the urn:pageinfo record: every resource of the page, with its status."""
    resources: dict[str, dict[str, object]] = {url: {"cached": True} for url in rendering.loaded}
    resources |= make_resource_list(request_log.exchanges)
    info: dict[str, object] = {"url": page.url, "ts": page.ts, "tsStatus": page.status, "urls": resources}
    if rendering.dom:
        info["has_script_error"] = rendering.has_script_error
    if cookies:
        info["cookies"] = [cookie._asdict() for cookie in cookies]
    return {**info, "outcome": page.outcome, "reason": page.reason, "notes": page.notes}


def make_resource_list(exchanges: list[Exchange]) -> dict[str, dict[str, object]]:
    """If a URL has several captures, the digests identify the responses that this page received."""
    digests = defaultdict(list)
    for exchange in exchanges:
        if exchange.digest:
            digests[exchange.method, exchange.url].append(shorten_digest(exchange.digest))
    return {
        exchange.url: _make_resource_info(exchange) | {"digests": digests[exchange.method, exchange.url]}
        for exchange in exchanges
    }


def _make_resource_info(exchange: Exchange) -> dict[str, object]:
    info: dict[str, object] = {"status": exchange.status or 0, "mime": exchange.media_type}
    if exchange.method != "GET":
        info["method"] = exchange.method
    if exchange.error:
        info["error"] = describe_failure(exchange)
        info["error_code"] = get_error_code(exchange.error)
    return info


PROCESSOR_GROUP = "browsercrawl.processors"

Processor = Callable[[PageResult, Rendering | None, Path], None]
"""Receives the result, to whose notes it may append, the rendering and the crawl directory."""


class Processors:
    def __init__(self, names: list[str]) -> None:
        self._processors: dict[str, Processor] = {
            name: load_plugin(PROCESSOR_GROUP, name, "processors") for name in names
        }
        self._lock = asyncio.Lock()  # so that a plug-in need not be thread-safe

    async def process_page(
        self, page: PageResult, rendering: Rendering | None, directory: Path, events: EventLog
    ) -> None:
        for name, processor in self._processors.items():
            try:
                async with self._lock:
                    await asyncio.to_thread(processor, page, rendering, directory)
            except Exception as error:
                page.notes.append(f"the processor {name} failed: {error!r}")
                events.warning(page.notes[-1], page.url)
