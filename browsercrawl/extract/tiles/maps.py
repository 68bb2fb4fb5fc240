"""The tiles around those that a map has loaded: XYZ, TMS and WMTS.

No result depends on which coordinate is the row or on its direction, so these schemes share one model.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import ceil, floor, inf
from typing import NamedTuple
from urllib.parse import unquote

from browsercrawl.extract.tiles.descriptors import parse_json_object, parse_xml
from browsercrawl.util import urls

_INDEX = r"(0|-?[1-9]\d{0,7})"
# A WMTS level may have a prefix, as in `EPSG:3857:5`.
_PATH_COORDINATES = re.compile(
    rf"(?:[/:_-]|%3[Aa])(\d\d?)[/_-]{_INDEX}[/_-]{_INDEX}(?:@[\d.]+x)?(?:\.[A-Za-z][\w.]*)?$"
)
_QUERY_COORDINATES = [
    re.compile(rf"[?&/](?:{names})={value}(?=&|$)", re.IGNORECASE)
    for names, value in (
        ("z|zoom|level|tilematrix", r"(?:[^&]*(?:[:_]|%3A))?(\d\d?)"),
        ("x|col|tilecol", _INDEX),
        ("y|row|tilerow", _INDEX),
    )
]
_TILE_EVIDENCE = re.compile(r"(?<![a-z])tile(?:s|matrix)?\b|wmts|\.(?:pbf|mvt)\b", re.IGNORECASE)
_MAX_ZOOM = 24
_MAX_VIEW_TILES = 32  # along one side; a larger block is not a viewport


class Tile(NamedTuple):
    zoom: int
    x: int
    y: int


class Matrix(NamedTuple):
    """One zoom level of a grid."""

    tile_span: float  # in any unit that the grid's levels share
    max_index: float


# How libraries select one of several hosts, modulo their number: Leaflet and MapLibre, then OpenLayers.
_HOST_HASHES: list[Callable[[Tile], int]] = [
    lambda tile: abs(tile.x + tile.y),
    lambda tile: (tile.x << tile.zoom) + tile.y,
    lambda tile: (tile.y << tile.zoom) + tile.x,
]


@dataclass
class MapLayer:
    template: str
    """The path and query, as a format string for a tile's coordinates."""
    origins: dict[Tile, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Each loaded tile, with the origins that served it."""
    view: set[Tile] = field(default_factory=set)
    """The tiles that were loaded before the crawler moved the map."""
    zoom_digits: int = 1
    matrices: Mapping[int, Matrix] | None = None
    """From a descriptor. Without one, each level doubles the resolution."""

    def make_urls(self, tiles: Iterable[Tile]) -> list[str]:
        select_origins = self._infer_origin_selector()
        return [
            origin + self.template.format(f"{tile.zoom:0{self.zoom_digits}}", tile.x, tile.y)
            for tile in tiles
            for origin in select_origins(tile)
        ]

    def _infer_origin_selector(self) -> Callable[[Tile], list[str]]:
        """A replay requests each tile from one exact host. If the rule is unknown, all hosts are used."""
        origins = sorted(set().union(*self.origins.values()))
        for compute_hash in _HOST_HASHES:
            pairs = {
                (compute_hash(tile) % len(origins), origin)
                for tile, tile_origins in self.origins.items()
                for origin in tile_origins
            }
            if len(pairs) == len(by_hash := dict(pairs)) == len(origins):
                return lambda tile: [by_hash[compute_hash(tile) % len(origins)]]
        return lambda _: origins

    def read_descriptor(self, body: bytes) -> None:
        """Use the zoom levels in `body`, if it is TileJSON, a style or WMTS capabilities for this layer."""
        try:
            matrices = self._read_capabilities(body) or self._read_tilejson(body)
        except ValueError, LookupError, TypeError, AttributeError, OverflowError:
            return
        if all(tile.zoom in matrices for tile in self.view):
            self.matrices = matrices

    def _read_capabilities(self, body: bytes) -> dict[int, Matrix]:
        root, matrices = parse_xml(body), {}
        names = re.split(r"[/=&?]", unquote(self.template))
        for matrix_set in [] if root is None else root.iterfind(".//{*}Contents/{*}TileMatrixSet"):
            for matrix in matrix_set.iterfind("{*}TileMatrix"):
                if matrix_set.findtext("{*}Identifier") in names:
                    zoom = int(re.findall(r"\d+", matrix.findtext("{*}Identifier", ""))[-1])
                    scale, size, width, height = (
                        float(matrix.findtext("{*}" + name, ""))
                        for name in ("ScaleDenominator", "TileWidth", "MatrixWidth", "MatrixHeight")
                    )
                    if 0 < scale * size < inf and width >= 1:
                        matrices[zoom] = Matrix(scale * size, max(width, height) - 1)
        return matrices

    def _read_tilejson(self, body: bytes) -> dict[int, Matrix]:
        document, prefix = parse_json_object(body), self.template.partition("{")[0]
        for source in [document, *document.get("sources", {}).values()]:
            if any(url.partition("{")[0].endswith(prefix) for url in source.get("tiles", [])):
                zooms = range(
                    max(source.get("minzoom", 0), 0), min(source.get("maxzoom", inf), _MAX_ZOOM) + 1
                )
                return self._make_quadtree(zooms)
        return {}

    def _make_quadtree(self, zooms: range) -> dict[int, Matrix]:
        """Grids such as EPSG:4326 have more than one tile at level 0, and their extent is unknown."""
        is_square = all(max(tile.x, tile.y) < 1 << tile.zoom for tile in self.origins)
        return {zoom: Matrix(0.5**zoom, (1 << zoom) - 1 if is_square else inf) for zoom in zooms}

    def list_nearby_tiles(self, zoom_levels: int, viewports: int) -> list[list[Tile]]:
        """One list for each zoom level and one for panning, for each view. The nearest tiles come first."""
        matrices = self.matrices or self._make_quadtree(range(_MAX_ZOOM + 1))
        min_index = -inf if any(min(tile.x, tile.y) < 0 for tile in self.origins) else 0
        batches = []
        for block in _split_into_blocks(self.view):
            zoom, xs, ys = block[0].zoom, [tile.x for tile in block], [tile.y for tile in block]
            width, height = max(xs) - min(xs) + 1, max(ys) - min(ys) + 1
            if max(width, height) > _MAX_VIEW_TILES:
                continue
            offsets = [sign * distance for distance in range(1, zoom_levels + 1) for sign in (-1, 1)]
            for target in (zoom + offset for offset in [*offsets, 0] if zoom + offset in matrices):
                ratio = min(matrices[zoom].tile_span / matrices[target].tile_span, 1 << zoom_levels + 1)
                # Zooming in can go to any part of the view. Zooming out keeps the view's size in tiles.
                extent = 1 + 2 * viewports if target == zoom else max(ratio, 1)
                center_x, center_y = (min(xs) + width / 2) * ratio, (min(ys) + height / 2) * ratio
                bounds = min_index, matrices[target].max_index
                columns = _get_index_range(center_x, width * extent, *bounds)
                rows = _get_index_range(center_y, height * extent, *bounds)
                distances = {
                    Tile(target, x, y): max(abs(x + 0.5 - center_x), abs(y + 0.5 - center_y))
                    for x, y in product(columns, rows)
                }
                batches.append(
                    sorted(distances.keys() - self.origins.keys(), key=lambda t: (distances[t], t))
                )
        return batches


def _get_index_range(center: float, length: float, min_index: float, max_index: float) -> range:
    first, last = floor(center - length / 2), ceil(center + length / 2) - 1
    return range(int(max(first, min_index)), int(min(last, max_index)) + 1)


def _split_into_blocks(tiles: set[Tile]) -> Iterator[list[Tile]]:
    """The connected groups, since a page may have several maps. The highest zoom level comes first."""
    remaining = set(tiles)
    while remaining:
        remaining.remove(first := max(remaining))
        block = [first]
        for zoom, x, y in block:  # it grows during the iteration
            neighbors = remaining & {Tile(zoom, x + i, y + j) for i, j in product((-1, 0, 1), repeat=2)}
            remaining -= neighbors
            block += neighbors
        yield block


def find_map_layers(loaded_urls: Mapping[str, bool]) -> list[MapLayer]:
    """`loaded_urls` has True for each URL that a click or other input of the crawler caused."""
    layers: dict[str, MapLayer] = {}
    for url, is_after_input in loaded_urls.items():
        parts = urls.split_url(url)
        if not (spans := _find_coordinates(parts.path, parts.query)):
            continue
        target = parts.path + parts.query
        texts = [target[start:end] for start, end in spans]
        if (tile := Tile(*map(int, texts))).zoom > _MAX_ZOOM:
            continue
        template = _make_template(target, spans)
        layer = layers.setdefault(template, MapLayer(template))
        layer.origins[tile].add(parts.origin)
        if texts[0] != str(tile.zoom):
            layer.zoom_digits = len(texts[0])
        if not is_after_input:
            layer.view.add(tile)
    for layer in layers.values():
        first_zoom = next(iter(layer.origins)).zoom  # of a map that a click opened
        layer.view = layer.view or {tile for tile in layer.origins if tile.zoom == first_zoom}
    return list(filter(_is_map, layers.values()))


def _find_coordinates(path: str, query: str) -> list[tuple[int, int]]:
    """The spans of the zoom level and of both indexes in `path + query`."""
    if "=" in path + query:
        matches = [match for pattern in _QUERY_COORDINATES if (match := pattern.search(path + query))]
        if len(matches) == len(_QUERY_COORDINATES):
            return [match.span(1) for match in matches]
    match = None if "/TileGroup" in path or "_files/" in path else _PATH_COORDINATES.search(path)
    return [match.span(group) for group in (1, 2, 3)] if match else []


def _make_template(text: str, spans: list[tuple[int, int]]) -> str:
    template, position = "", 0
    for start, end in [*sorted(spans), (len(text), len(text))]:
        template += text[position:start].replace("{", "{{").replace("}", "}}")
        template += f"{{{spans.index((start, end))}}}" if start < end else ""
        position = end
    return template


def _is_map(layer: MapLayer) -> bool:
    """Dates and identifiers also put three numbers in a URL, but they do not form a grid."""
    tiles = layer.origins
    return (
        bool(_TILE_EVIDENCE.search(layer.template + min(next(iter(tiles.values())))))
        or Tile(0, 0, 0) in tiles
        or any(
            all(Tile(zoom, x + i, y + j) in tiles for i, j in product((0, 1), repeat=2))
            for zoom, x, y in tiles
        )
    )
