"""The tiles of Deep Zoom, IIIF and Zoomify images, with the URLs that viewers request."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from browsercrawl.extract.tiles.descriptors import parse_json_object, parse_xml
from browsercrawl.util.urls import normalize_url

DEEP_ZOOM_TILE = re.compile(
    r"(?P<base>[^?]+)_files/(?P<level>\d\d?)/(?P<column>\d{1,6})_(?P<row>\d{1,6})(?P<suffix>\.\w+(?P<query>\?.*|))"
)
_IIIF_TILE = re.compile(
    r"(?P<base>.+)/(?P<region>full|(?:\d+,){3}\d+)/(?P<size>full|max|\d+,\d*)"
    r"(?P<suffix>/0/(?:default|native|color|gray|bitonal)\.\w+(?:\?.*)?)"
)
_ZOOMIFY_TILE = re.compile(r"(?P<base>.+)/TileGroup\d+/\d+-\d+-\d+(?P<suffix>\.\w+(?P<query>\?.*|))")
_DESCRIPTOR = re.compile(r"(?P<base>.+?)(?P<name>\.dzi|/info\.json|/ImageProperties\.xml)(?P<query>\?.*|)")
_DEEP_ZOOM_DESCRIPTOR = re.compile(r"(?P<base>[^?]+)\.(?:dzi|xml|json)(?P<query>\?.*|)")
_TILES_PER_ZOOMIFY_GROUP = 256
_MAX_PIXELS_PER_SIDE = 1 << 24


class Level(NamedTuple):
    """One resolution of an image. `make_url` receives a column and a row."""

    column_count: int
    row_count: int
    make_url: Callable[[int, int], str]


@dataclass(frozen=True)
class TiledImage:
    levels: Sequence[Level]  # lowest resolution first

    @property
    def tile_count(self) -> int:
        return sum(level.column_count * level.row_count for level in self.levels)

    def iter_urls(self) -> Iterator[str]:
        for level in self.levels:
            for row in range(level.row_count):
                for column in range(level.column_count):
                    if not (url := normalize_url(level.make_url(column, row))):
                        return  # the others have the same invalid base
                    yield url


def find_descriptor_urls(loaded_urls: Iterable[str]) -> dict[str, list[str]]:
    """The URL of each image's descriptor, which the page may not have loaded, with its loaded tiles."""
    descriptors: dict[str, str] = {}  # by base URL
    xml_urls: dict[str, str] = {}
    tiles: dict[str, list[str]] = {}
    for url in loaded_urls:
        if match := _DESCRIPTOR.fullmatch(url):
            descriptors[match["base"]] = url
        elif match := _DEEP_ZOOM_DESCRIPTOR.fullmatch(url):
            xml_urls[match["base"]] = url
        elif "_files/" in url and (match := DEEP_ZOOM_TILE.fullmatch(url)):
            descriptors.setdefault(
                match["base"], xml_urls.get(match["base"], f"{match['base']}.dzi{match['query']}")
            )
            tiles.setdefault(match["base"], []).append(url)
        elif "/TileGroup" in url and (match := _ZOOMIFY_TILE.fullmatch(url)):
            descriptors.setdefault(match["base"], f"{match['base']}/ImageProperties.xml{match['query']}")
            tiles.setdefault(match["base"], []).append(url)
        elif "/0/" in url and (match := _IIIF_TILE.fullmatch(url)):
            tiles.setdefault(match["base"], []).append(url)
            if match["region"] != "full" and _has_adjacent_regions(tiles[match["base"]]):
                descriptors.setdefault(match["base"], f"{match['base']}/info.json")
    return {url: tiles.get(base, []) for base, url in descriptors.items()}


def _has_adjacent_regions(tile_urls: list[str]) -> bool:
    """Distinguishes a viewer from a thumbnail or a crop: its first tile starts at the origin of several."""
    return len(tile_urls) > 1 and any("/0,0," in url for url in tile_urls)


def parse_descriptor(body: bytes, url: str, tile_urls: Sequence[str]) -> TiledImage | None:
    """None if `body` is not a valid descriptor. `tile_urls` show the viewer's form of the URLs."""
    try:
        if (root := parse_xml(body)) is None:
            document = parse_json_object(body)
            if "Image" not in document:
                return _parse_iiif(document, url, tile_urls)
            return _parse_deep_zoom(document["Image"], document["Image"]["Size"], url)
        if root.tag == "IMAGE_PROPERTIES":
            return _parse_zoomify(root.attrib, url, tile_urls)
        return _parse_deep_zoom(root.attrib, root.findall("{*}Size")[0].attrib, url)
    except ValueError, LookupError, TypeError, AttributeError, OverflowError:
        return None


def _parse_pixels(value: Any) -> int:
    if not 0 < (pixels := int(value)) <= _MAX_PIXELS_PER_SIDE:
        raise ValueError(f"{pixels} pixels is out of range")
    return pixels


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _match_url(pattern: re.Pattern[str], url: str) -> re.Match[str]:
    if match := pattern.fullmatch(url):
        return match
    raise ValueError(f"{url} is not the URL of this type of descriptor")


def _parse_deep_zoom(image: Any, size: Any, url: str) -> TiledImage:
    width, height, tile_size = map(_parse_pixels, (size["Width"], size["Height"], image["TileSize"]))
    match = _match_url(_DEEP_ZOOM_DESCRIPTOR, url)
    directory = normalize_url(image.get("Url") or f"{match['base']}_files/", url)
    suffix, max_level = f".{image['Format']}{match['query']}", (max(width, height) - 1).bit_length()

    def make_level(level: int) -> Level:
        span = tile_size << (max_level - level)
        return Level(
            _divide_up(width, span),
            _divide_up(height, span),
            lambda column, row: f"{directory}{level}/{column}_{row}{suffix}",
        )

    return TiledImage([make_level(level) for level in range(max_level + 1)])


def _parse_zoomify(properties: Any, url: str, tile_urls: Sequence[str]) -> TiledImage:
    width, height, tile_size = (_parse_pixels(properties[name]) for name in ("WIDTH", "HEIGHT", "TILESIZE"))
    match = _match_url(_DESCRIPTOR, url)
    suffix = _match_url(_ZOOMIFY_TILE, tile_urls[0])["suffix"] if tile_urls else f".jpg{match['query']}"

    def build_image(rounding: int) -> TiledImage:
        sizes = [(width, height)]
        while max(sizes[0]) > tile_size:
            sizes.insert(0, ((sizes[0][0] + rounding) // 2, (sizes[0][1] + rounding) // 2))
        levels: list[Level] = []
        for level_width, level_height in sizes:
            counts = _divide_up(level_width, tile_size), _divide_up(level_height, tile_size)
            levels.append(make_level(len(levels), TiledImage(levels).tile_count, *counts))
        return TiledImage(levels)

    def make_level(level: int, first_index: int, column_count: int, row_count: int) -> Level:
        def make_url(column: int, row: int) -> str:
            group = (first_index + row * column_count + column) // _TILES_PER_ZOOMIFY_GROUP
            return f"{match['base']}/TileGroup{group}/{level}-{column}-{row}{suffix}"

        return Level(column_count, row_count, make_url)

    # Converters differ in how they halve an odd size.
    rounded_up = build_image(1)
    return rounded_up if str(rounded_up.tile_count) == properties.get("NUMTILES") else build_image(0)


def _parse_iiif(info: dict[str, Any], url: str, tile_urls: Sequence[str]) -> TiledImage | None:
    if "iiif" not in f"{info.get('@context')}{info.get('protocol')}":
        return None
    width, height = _parse_pixels(info["width"]), _parse_pixels(info["height"])
    base = normalize_url(info.get("id") or info["@id"], url)
    is_version_3 = "image/3" in str(info.get("@context"))
    samples = [match for match in map(_IIIF_TILE.fullmatch, tile_urls) if match]
    samples = [match for match in samples if match["region"] != "full"]  # the others may be thumbnails
    suffix = samples[0]["suffix"] if samples else f"/0/default.{info.get('preferredFormats', ['jpg'])[0]}"
    has_height = next((match["size"][-1] != "," for match in samples if "," in match["size"]), is_version_3)

    def make_level(factor: int, tile_width: int, tile_height: int, size: tuple[int, int]) -> Level:
        def make_url(column: int, row: int) -> str:
            left, top = column * tile_width * factor, row * tile_height * factor
            region = (
                left,
                top,
                min(tile_width * factor, width - left),
                min(tile_height * factor, height - top),
            )
            scaled = (
                min(tile_width, size[0] - column * tile_width),
                min(tile_height, size[1] - row * tile_height),
            )
            size_text = f"{scaled[0]},{scaled[1] if has_height else ''}"
            if scaled == (width, height) or (scaled[0] == width and not is_version_3):
                size_text = "max" if is_version_3 else "full"
            region_text = "full" if region == (0, 0, width, height) else ",".join(map(str, region))
            return f"{base}/{region_text}/{size_text}{suffix}"

        return Level(_divide_up(size[0], tile_width), _divide_up(size[1], tile_height), make_url)

    tile_sizes = _get_iiif_tile_sizes(info, width, height)
    listed_sizes = [(int(size["width"]), int(size["height"])) for size in info.get("sizes", [])]
    if len(listed_sizes) not in (len(tile_sizes) - 1, len(tile_sizes)):
        listed_sizes = []  # viewers use `sizes` only if it lists every level
    levels = []
    for factor, (tile_width, tile_height) in sorted(tile_sizes.items(), reverse=True):
        size = _divide_up(width, factor), _divide_up(height, factor)
        roundings = product((size[0], width // factor), (size[1], height // factor))
        size = next((rounded for rounded in roundings if rounded in listed_sizes), size)
        levels.append(make_level(factor, tile_width, tile_height, size))
    return TiledImage(levels)


def _get_iiif_tile_sizes(info: dict[str, Any], width: int, height: int) -> dict[int, tuple[int, int]]:
    """By scale factor. Without `tiles`, these are the sizes that OpenSeadragon selects."""
    default_size = max((size for size in (256, 512, 1024) if size <= min(width, height)), default=256)
    default_factors = [1 << power for power in range(max(width, height).bit_length())]
    return {
        _parse_pixels(factor): (
            _parse_pixels(tile["width"]),
            _parse_pixels(tile.get("height", tile["width"])),
        )
        for tile in info.get("tiles") or [{"width": default_size, "scaleFactors": default_factors}]
        for factor in tile["scaleFactors"]
    }
