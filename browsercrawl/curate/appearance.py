"""Detects visual changes to a page between two crawls."""

import json
from contextlib import suppress
from functools import lru_cache

from PIL import Image

from browsercrawl.archive.reader import Archive, Capture
from browsercrawl.util.image_diff import ImageDiff

_MIN_CHANGED_FRACTION = 0.0005
_CACHE_SIZE = 4096


def diff_screenshots(old: Archive, new: Archive, url: str) -> ImageDiff | None:
    """Return None unless both crawls have a readable screenshot of `url` and their digests differ."""
    for before, after in _find_differing_screenshots(old, new, url):
        with suppress(OSError, Image.DecompressionBombError):
            return ImageDiff.from_images(before.body(), after.body())
    return None


class AppearanceComparator:
    def __init__(self, old: Archive, new: Archive) -> None:
        self._old, self._new = old, new
        # A resource that every page loads can have one capture per page, so the result is cached.
        self._has_payload_changed = lru_cache(_CACHE_SIZE)(
            lambda url: len(_get_latest_digests(old, url) | _get_latest_digests(new, url)) > 1
        )

    def has_changed(self, url: str) -> bool:
        """Animations and random content also change pixels, so some payload must have changed too."""
        old, new = self._old, self._new
        if not _find_differing_screenshots(old, new, url):
            return False
        urls = [url, *_list_subresource_urls(old, url), *_list_subresource_urls(new, url)]
        if not any(map(self._has_payload_changed, urls)):
            return False
        difference = diff_screenshots(old, new, url)
        return difference is not None and difference.changed_fraction >= _MIN_CHANGED_FRACTION


def _find_differing_screenshots(old: Archive, new: Archive, url: str) -> list[tuple[Capture, Capture]]:
    pairs = (
        (old.rendition(rendition_type, url), new.rendition(rendition_type, url))
        for rendition_type in ("fullPage", "view")
    )
    return [
        (before, after)
        for before, after in pairs
        if before and after and before.record.digest != after.record.digest
    ]


def _list_subresource_urls(archive: Archive, url: str) -> list[str]:
    page_info = archive.rendition("pageinfo", url)
    return list(json.loads(page_info.body()).get("urls", ())) if page_info else []


def _get_latest_digests(archive: Archive, url: str) -> set[str]:
    """Return the digest of the last complete capture of `url`, as a set of zero or one items."""
    return set([entry.digest for entry in archive.history(url) if entry.is_complete][-1:])
