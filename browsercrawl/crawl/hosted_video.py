"""Fetches the videos of hosted players with yt-dlp, and writes the `urn:mediainfo:` record for their page."""

import asyncio
import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from cachetools import FIFOCache

from browsercrawl.archive.writer import ArchiveWriter
from browsercrawl.crawl.speculative import SpeculativeSession
from browsercrawl.errors import BrowsercrawlError
from browsercrawl.extract.players import Player, find_players
from browsercrawl.model import Exchange, Headers
from browsercrawl.policy.page_evaluation import describe_failure
from browsercrawl.util import urls
from browsercrawl.util.redaction import Secrets

if TYPE_CHECKING:
    from browsercrawl.crawl.ytdlp import Video, VideoDownloader

_LABEL = "hosted videos"
_MAX_HISTORY_PLAYERS = 10_000
_MAX_ERROR_CHARACTERS = 300
_FORWARDING_EXCLUDED_HEADERS = ("host", "content-length", "connection")
# Downloaded bytes must not make ffmpeg open other files or URLs, as a playlist would.
_FFMPEG_INPUT_OPTIONS = ("-protocol_whitelist", "file", "-format_whitelist", "mov,mpegts,matroska,aac,mp3")


@dataclass(frozen=True)
class HostedVideoSource:
    archive: ArchiveWriter
    secrets: Secrets
    is_installed: bool = field(default_factory=lambda: find_spec("yt_dlp") is not None)
    _media_urls: FIFOCache[str, str | None] = field(default_factory=lambda: FIFOCache(_MAX_HISTORY_PLAYERS))
    """By player URL. None if the player has no video, or has requested it itself."""

    async def __call__(self, session: SpeculativeSession) -> None:
        limit, document = session.settings.page.max_hosted_videos, session.document
        if not (limit and self.is_installed) or "video" in session.settings.network.reject:
            return
        players = find_players(session.rendering.dom, document.url)
        session.report_omitted(_LABEL, max(len(players) - limit, 0), "page.max_hosted_videos")
        session.report_omitted(_LABEL, len(players[:limit]), session.time_limit)
        media: list[dict[str, str]] = []
        try:
            for player in players[:limit]:
                if media_url := await self._get_media_url(session, player):
                    media.append(_make_media_entry(player, media_url))
                session.report_omitted(_LABEL, -1, session.time_limit)
        finally:  # at the time limit too
            if media:
                uri = f"urn:mediainfo:{self.secrets.redact(document.url)}"
                payload = json.dumps(self.secrets.redact_fields({"media": media})).encode()
                await self.archive.write_resource(uri, "application/json", payload, document.started)

    async def _get_media_url(self, session: SpeculativeSession, player: Player) -> str | None:
        if player.url in self._media_urls:
            return self._media_urls[player.url]
        ytdlp = await asyncio.to_thread(import_module, "browsercrawl.crawl.ytdlp")  # slow to import
        with tempfile.TemporaryDirectory(prefix="browsercrawl-", ignore_cleanup_errors=True) as directory:
            transport = _ProxyTransport(session)
            try:
                downloader = await asyncio.to_thread(ytdlp.VideoDownloader, transport, Path(directory))
                video = await asyncio.to_thread(downloader.find_video, player.url)
                media_url = video and await self._store_video(session, downloader, video, player)
            except BrowsercrawlError:
                raise
            except Exception as error:  # extractors raise any type
                message = str(error).removeprefix("ERROR: ").partition("\n")[0][:_MAX_ERROR_CHARACTERS]
                session.notes.append(f"the video of {player.url} was not fetched: {message}")
                return None
            finally:
                await transport.close()
        self._media_urls[player.url] = media_url
        return media_url

    async def _store_video(
        self, session: SpeculativeSession, downloader: VideoDownloader, video: Video, player: Player
    ) -> str | None:
        """Returns the URL under which the archive has the video as one file."""
        requested = {exchange.url for exchange in session.exchanges} | set(session.rendering.embeds)
        formats = video.info.get("formats") or video.formats
        if any(offered.get(key) in requested for offered in formats for key in ("url", "manifest_url")):
            return None  # the page's own player works on replay
        if video.info.get("is_live"):
            raise ValueError("it is a live stream")
        first = video.formats[0]
        if len(video.formats) == 1 and first["protocol"] in ("http", "https"):
            headers = list(first.get("http_headers", {}).items())
            exchange = await _send_request(session, first["url"], "GET", headers, b"")
            if exchange.status != 200:
                raise ValueError(describe_failure(exchange))
            return exchange.url
        if not (ffmpeg := shutil.which("ffmpeg")):
            raise ValueError("it is a stream, and joining its parts needs ffmpeg on PATH")
        output_path = await _remux_files(ffmpeg, await asyncio.to_thread(downloader.download_formats, video))
        body = self.archive.create_body()
        with output_path.open("rb") as file:
            await asyncio.to_thread(shutil.copyfileobj, file, body)
        uri = f"urn:media:{self.secrets.redact(player.url)}"
        await self.archive.write_resource(uri, "video/mp4", body, session.document.started)
        return uri


def _make_media_entry(player: Player, media_url: str) -> dict[str, str]:
    """ReplayWeb.page has its own handling for the player on YouTube's pages."""
    is_youtube = urls.get_registered_domain(urls.split_url(player.url).host) == "youtube.com"
    if is_youtube and player.selector == "video":
        return {"mediaType": "youtube", "url": media_url}
    return {
        "mediaType": "replaceElement",
        "url": media_url,
        "selector": player.selector,
        "replaceWith": "video",
    }


async def _remux_files(ffmpeg: str, paths: list[Path]) -> Path:
    output_path = paths[0].with_name("video.mp4")
    inputs = [word for path in paths for word in (*_FFMPEG_INPUT_OPTIONS, "-i", str(path))]
    arguments = ["-nostdin", "-v", "error", *inputs, "-c", "copy", "-movflags", "faststart", str(output_path)]
    process = await asyncio.create_subprocess_exec(ffmpeg, *arguments, stderr=subprocess.PIPE)
    try:
        _, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise ValueError(f"ffmpeg failed: {errors.decode(errors='replace')}")
    return output_path


async def _send_request(
    session: SpeculativeSession, raw_url: str, method: str, headers: Headers, body: bytes
) -> Exchange:
    """Raises ConnectionError unless a complete response arrives. The page's own responses are reused."""
    if not (url := urls.normalize_url(urls.strip_fragment(raw_url))):
        raise ConnectionError(f"{raw_url} is not an http(s) URL")
    is_plain_get = method == "GET" and all(name.lower() != "range" for name, _ in headers)
    for loaded in reversed(session.exchanges) if is_plain_get else ():
        if (loaded.method, loaded.url, loaded.status, loaded.error) == ("GET", url, 200, None):
            return loaded
    headers = [(name, value) for name, value in headers if name.lower() not in _FORWARDING_EXCLUDED_HEADERS]
    result = await session.send_request(url, method, headers, body)
    if isinstance(result, str) or result.error:
        raise ConnectionError(f"{url}: {result if isinstance(result, str) else describe_failure(result)}")
    return result


class _ProxyTransport:
    """Passes the requests of yt-dlp's thread to the session, on the event loop."""

    def __init__(self, session: SpeculativeSession) -> None:
        self._session, self._loop = session, asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Exchange]] = set()
        self._is_closed = False

    def __call__(self, url: str, method: str, headers: Headers, body: bytes) -> tuple[Exchange, BinaryIO]:
        coroutine = self._send_request(url, method, headers, body)
        exchange = asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
        file = tempfile.TemporaryFile()  # noqa: SIM115 (yt-dlp's response owns it)
        with self._session.client.open_body(exchange) as stream:
            shutil.copyfileobj(stream, file)
        file.seek(0)
        return exchange, file

    async def _send_request(self, url: str, method: str, headers: Headers, body: bytes) -> Exchange:
        if self._is_closed:
            raise ConnectionError("the page has ended")
        task = asyncio.create_task(_send_request(self._session, url, method, headers, body))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        exchange = await task
        await self._session.capture.wait_for_writes()
        return exchange

    async def close(self) -> None:
        """A thread cannot be cancelled. It ends when its requests fail."""
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
