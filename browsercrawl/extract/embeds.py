"""URL extraction from subresources: stylesheets, streaming playlists and web app manifests."""

from collections.abc import Iterable
from typing import NamedTuple

from tinycss2.bytes import decode_stylesheet_bytes

from browsercrawl.extract.css import find_css_references
from browsercrawl.extract.dash import find_dash_references
from browsercrawl.extract.hls import find_hls_references
from browsercrawl.extract.references import MAX_DOCUMENT_BYTES, is_exhausted, resolve_embed_urls
from browsercrawl.extract.webmanifest import find_webmanifest_references
from browsercrawl.util.urls import split_url

_FORMATS_BY_MEDIA_TYPE = {
    "text/css": "css",
    "application/vnd.apple.mpegurl": "hls",
    "application/x-mpegurl": "hls",
    "audio/mpegurl": "hls",
    "audio/x-mpegurl": "hls",
    "application/dash+xml": "dash",
    "application/manifest+json": "webmanifest",
}
# Players and browsers accept these with any media type, so servers often send a wrong one.
_FORMATS_BY_SUFFIX = {
    ".m3u8": "hls",
    ".mpd": "dash",
    ".webmanifest": "webmanifest",
    "manifest.json": "webmanifest",
}


class Embeds(NamedTuple):
    urls: list[str]
    reached_limit: str  # empty if `urls` is complete


def is_playlist(media_type: str, url: str) -> bool:
    return _detect_format(media_type, url) in ("hls", "dash")


def has_embeds(media_type: str, url: str) -> bool:
    return _detect_format(media_type, url) is not None


def find_embeds(body: bytes, media_type: str, url: str) -> Embeds:
    """The URLs that `body` references. For a stream, only those of its best rendition."""
    references = (reference for reference in _find_references(body[:MAX_DOCUMENT_BYTES], media_type, url))
    embed_urls = resolve_embed_urls(references, url)
    if len(body) > MAX_DOCUMENT_BYTES:
        return Embeds(embed_urls, f"only its first {MAX_DOCUMENT_BYTES >> 20} MiB were read")
    if not is_exhausted(references):
        return Embeds(embed_urls, f"only the first {len(embed_urls):,} of its URLs were extracted")
    return Embeds(embed_urls, "")


def _find_references(body: bytes, media_type: str, url: str) -> Iterable[str]:
    match _detect_format(media_type, url):
        case "css":
            return find_css_references(decode_stylesheet_bytes(body)[0])
        case "hls":
            return find_hls_references(body.decode("utf-8-sig", "replace"))
        case "dash":
            return find_dash_references(body, url)
        case "webmanifest":
            return find_webmanifest_references(body.decode("utf-8-sig", "replace"))
    return []


def _detect_format(media_type: str, url: str) -> str | None:
    path = split_url(url).path.lower()
    formats = (name for suffix, name in _FORMATS_BY_SUFFIX.items() if path.endswith(suffix))
    return _FORMATS_BY_MEDIA_TYPE.get(media_type) or next(formats, None)
