"""Selection of the rendition of a stream to archive.

pywb and ReplayWeb.page hide all renditions but one from the player, so that one must be archived.
"""

import json
from collections.abc import Sequence

# On a manifest's record, this header removes their quality limit (720p in ReplayWeb.page).
REPLAY_BEST_RENDITION = (
    "WARC-JSON-Metadata",
    json.dumps({"adaptive_max_resolution": 10**9, "adaptive_max_bandwidth": 10**9}),
)


def rank_rendition(width: str, height: str, bandwidth: str) -> tuple[int, int]:
    """Replay tools select the first of the highest resolutions, and use `bandwidth` only if there is none."""
    pixels, bits_per_second = measure_rendition(width, height, bandwidth)
    return pixels, 0 if pixels else bits_per_second


def measure_rendition(width: str, height: str, bandwidth: str) -> tuple[int, int]:
    """The pixel count and the bandwidth, each 0 if it is unknown."""
    return _parse_integer(width) * _parse_integer(height), _parse_integer(bandwidth)


def select_hls_variants(measures: Sequence[tuple[int, int]]) -> list[int]:
    """The indexes of the variants that the replay tools select, given each one's `measure_rendition`.

    ReplayWeb.page compares resolutions only. pywb compares bandwidths where a resolution is missing.
    """
    pywb_index, best = 0, (0, 0)
    for index, (pixels, bandwidth) in enumerate(measures):
        if pixels > best[0] if pixels else bandwidth > best[1]:
            pywb_index, best = index, (pixels, bandwidth)
    return sorted({pywb_index, max(range(len(measures)), key=lambda index: measures[index][0])})


def _parse_integer(text: str) -> int:
    return int(text[:20]) if text.isdecimal() else 0
