"""Runs yt-dlp with a single transport, which the caller supplies. The only importer of yt-dlp."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from yt_dlp import YoutubeDL
from yt_dlp.downloader.dash import DashSegmentsFD
from yt_dlp.downloader.hls import HlsFD
from yt_dlp.downloader.http import HttpFD
from yt_dlp.networking.common import Request, RequestHandler, Response
from yt_dlp.networking.exceptions import HTTPError, RequestError
from yt_dlp.utils import UnsupportedError

from browsercrawl.model import Exchange, Headers

_DOWNLOADERS = {
    "http": HttpFD,
    "https": HttpFD,
    "m3u8": HlsFD,
    "m3u8_native": HlsFD,
    "http_dash_segments": DashSegmentsFD,
}
# A single file needs no remuxing, and is stored only once.
_FORMAT = "best[protocol~='^https?$'][ext~='^(mp4|webm)$']/bestvideo*+bestaudio/best"
_DECODED_HEADERS = ("content-encoding", "content-length", "transfer-encoding")

Transport = Callable[[str, str, Headers, bytes], tuple[Exchange, BinaryIO]]
"""Takes a URL, a method, headers and a body. Returns the decoded response, or raises ConnectionError."""


class Video(NamedTuple):
    info: dict[str, Any]
    formats: list[dict[str, Any]]
    """The selected one, or separate ones for video and audio."""


class _NullLogger:
    """yt-dlp raises its errors too, and the rest is of no use in the crawl's log."""

    def debug(self, message: str) -> None:
        pass

    warning = error = debug


class VideoDownloader(YoutubeDL):  # type: ignore[misc]
    """Its methods block."""

    def __init__(self, transport: Transport, temp_directory: Path) -> None:
        self._transport, self._temp_directory = transport, temp_directory
        options = {
            "logger": _NullLogger(),
            "color": "never",
            "noprogress": True,
            "format": _FORMAT,
            "format_sort": ["vcodec:h264", "res", "acodec:aac"],  # every browser plays these
            "noplaylist": True,
            "playlist_items": "1",
            "cachedir": False,
            "check_formats": False,
            "extractor_retries": 0,
            "skip_unavailable_fragments": False,
            # HlsFD would hand some streams to ffmpeg, whose requests bypass the transport.
            "ffmpeg_location": str(temp_directory / "disabled"),
        }
        super().__init__(options)

    def build_request_director(self, _handlers: object, _preferences: object = None) -> Any:
        transport = self._transport

        class TransportRH(RequestHandler):  # type: ignore[misc]
            def _validate(self, request: Request) -> None:
                """The transport decides what may be sent."""

            def _send(self, request: Request) -> Response:
                headers = list(self._get_headers(request).items())
                try:
                    exchange, body = transport(request.url, request.method, headers, request.data or b"")
                except ConnectionError as error:
                    raise RequestError(str(error)) from error
                fields = {k: v for k, v in exchange.response_headers if k.lower() not in _DECODED_HEADERS}
                response = Response(body, exchange.url, fields, exchange.status)
                if response.status >= 300:
                    raise HTTPError(response)
                return response

        return super().build_request_director([TransportRH])

    def find_video(self, url: str) -> Video | None:
        """None if the document at `url` has no video."""
        try:
            info = self.extract_info(url, download=False)
        except Exception as error:
            if isinstance(error.__context__, UnsupportedError):
                return None
            raise
        while info and "entries" in info:
            info = next(iter(info["entries"]), None)
        return Video(info, info.get("requested_formats") or [info]) if info else None

    def download_formats(self, video: Video) -> list[Path]:
        paths = [self._temp_directory / f"format{index}" for index in range(len(video.formats))]
        for path, selected in zip(paths, video.formats, strict=True):
            if (downloader := _DOWNLOADERS.get(selected["protocol"])) is None:
                raise ValueError(f"its protocol {selected['protocol']} is not supported")
            if not downloader(self, self.params).download(str(path), video.info | selected)[0]:
                raise ValueError("its download failed")
        return paths
