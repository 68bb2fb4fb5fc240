"""URL extraction from HLS playlists (RFC 8216): one rendition's playlists, or one playlist's media files."""

from collections.abc import Iterable, Iterator
from typing import Any

import m3u8

from browsercrawl.extract.renditions import measure_rendition, select_hls_variants

_REFERENCE_TAGS = ("#EXTINF", "#EXT-X-STREAM-INF:", "#EXT-X-MEDIA:", "#EXT-X-MAP:", "#EXT-X-KEY:")
_GROUP_TYPES = ("audio", "video", "subtitles")


def find_hls_references(text: str) -> Iterable[str]:
    keys: list[dict[str, str] | None] = []

    def should_skip_tag(line: str, _number: int, data: dict[str, Any], _state: object) -> bool:
        # m3u8 compares each key with every earlier one, which is quadratic unless its list stays empty.
        keys.extend(data["keys"])
        data["keys"].clear()
        return not line.startswith(_REFERENCE_TAGS)  # so that errors in other tags are ignored

    try:
        playlist = m3u8.parse(text, custom_tags_parser=should_skip_tag)
    except ValueError, LookupError, OverflowError:
        return []
    if playlist["playlists"]:
        return _iter_best_rendition_urls(playlist)
    return _iter_media_urls(playlist, keys + playlist["keys"])


def _iter_best_rendition_urls(playlist: dict[str, Any]) -> Iterator[str]:
    variants = playlist["playlists"]
    for index in select_hls_variants(list(map(_measure_variant, variants))):
        yield variants[index]["uri"]
        stream_info = variants[index]["stream_info"]
        groups = {(group_type.upper(), stream_info.get(group_type)) for group_type in _GROUP_TYPES}
        for track in playlist["media"]:
            if (track.get("type"), track.get("group_id")) in groups:
                yield track.get("uri", "")


def _measure_variant(variant: dict[str, Any]) -> tuple[int, int]:
    width, _, height = variant["stream_info"].get("resolution", "").partition("x")
    return measure_rendition(width, height, str(variant["stream_info"].get("bandwidth")))


def _iter_media_urls(playlist: dict[str, Any], keys: list[dict[str, str] | None]) -> Iterator[str]:
    """Byte-range segments yield their file's URL, so the complete file is fetched."""
    for key in keys:
        if (
            key and key.get("keyformat", "identity") == "identity"
        ):  # other formats point to a DRM license server
            yield key.get("uri", "")
    for part in playlist["segment_map"] + playlist["segments"]:
        yield part.get("uri", "")
