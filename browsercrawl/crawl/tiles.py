"""Fetches the tiles that a reader reaches by zooming and panning."""

import asyncio
import re
from itertools import islice, product

from browsercrawl.crawl.speculative import SpeculativeSession
from browsercrawl.extract.tiles.images import DEEP_ZOOM_TILE, find_descriptor_urls, parse_descriptor
from browsercrawl.extract.tiles.maps import find_map_layers
from browsercrawl.model import Exchange
from browsercrawl.request_log import Initiator

_IMAGE_LABEL, _MAP_LABEL = "image tiles", "map tiles"
_INPUT_INITIATORS = (Initiator.CLICK, Initiator.PAGINATION, Initiator.INPUT)
_MAP_DESCRIPTOR_TYPE = re.compile("json|(?<!svg\\+)xml")
_MAX_DESCRIPTOR_BYTES = 8 << 20
_MAX_DESCRIPTORS = 20


def _get_loaded_urls(session: SpeculativeSession) -> dict[str, Exchange | None]:
    """The page's successful GET requests in order, then those that the tab's cache served."""
    loaded: dict[str, Exchange | None] = {}
    for exchange in session.exchanges:
        if exchange.method == "GET" and (exchange.status or 400) < 400 and exchange.media_type != "text/html":
            loaded.setdefault(exchange.url, exchange)
    requested = {exchange.url for exchange in session.exchanges}
    return loaded | {
        url: None for url in session.rendering.loaded if url not in requested and url[:4] == "http"
    }


async def fetch_map_tiles(session: SpeculativeSession) -> None:
    settings, loaded = session.settings.tiles, _get_loaded_urls(session)
    if not settings.max_per_map:
        return
    layers = find_map_layers(
        {url: bool(exchange and exchange.initiator in _INPUT_INITIATORS) for url, exchange in loaded.items()}
    )
    descriptors = (
        exchange
        for exchange in loaded.values()
        if exchange
        and exchange.size <= _MAX_DESCRIPTOR_BYTES
        and _MAP_DESCRIPTOR_TYPE.search(exchange.media_type)
    )
    for descriptor in islice(descriptors, _MAX_DESCRIPTORS if layers else 0):
        body = await session.read_body(descriptor)
        for layer in layers:
            await asyncio.to_thread(layer.read_descriptor, body)
    for layer in layers:
        budget = settings.max_per_map
        for tiles in await asyncio.to_thread(
            layer.list_nearby_tiles, settings.zoom_levels, settings.viewports
        ):
            tile_urls = layer.make_urls(tiles)
            session.report_omitted(_MAP_LABEL, max(len(tile_urls) - budget, 0), "tiles.max_per_map")
            await session.fetch_urls(tile_urls[:budget], _MAP_LABEL)
            budget = max(budget - len(tile_urls), 0)


async def fetch_image_tiles(session: SpeculativeSession) -> None:
    budget, loaded = session.settings.tiles.max_per_image, _get_loaded_urls(session)
    for url, tile_urls in find_descriptor_urls(loaded).items() if budget else ():
        descriptor = loaded.get(url)
        if descriptor is None or descriptor.status != 200:
            descriptor = next(iter(await session.fetch_urls([url], "tile descriptors")), None)
        body = await session.read_body(descriptor) if descriptor and descriptor.status == 200 else b""
        if image := await asyncio.to_thread(parse_descriptor, body, url, tile_urls):
            session.report_omitted(_IMAGE_LABEL, max(image.tile_count - budget, 0), "tiles.max_per_image")
            await session.fetch_urls(islice(image.iter_urls(), budget), _IMAGE_LABEL)
        elif matches := list(filter(None, map(DEEP_ZOOM_TILE.fullmatch, tile_urls))):
            await _probe_deep_zoom(session, matches, budget)


async def _probe_deep_zoom(session: SpeculativeSession, loaded: list[re.Match[str]], budget: int) -> None:
    """For an image whose size is only in the page's script: descend while the tiles exist."""
    base, suffix = loaded[0]["base"], loaded[0]["suffix"]
    level = min(int(match["level"]) for match in loaded)
    parents = {(int(match["column"]), int(match["row"])) for match in loaded if int(match["level"]) == level}
    loaded_urls = {match[0] for match in loaded}
    while parents and budget > 0:
        level += 1
        children = sorted(
            (2 * column + i, 2 * row + j) for column, row in parents for i, j in product((0, 1), repeat=2)
        )
        by_url = {f"{base}_files/{level}/{column}_{row}{suffix}": (column, row) for column, row in children}
        tile_urls, existing = list(by_url), loaded_urls & by_url.keys()
        for batch in (tile_urls[:1], tile_urls[1:budget]):  # one request shows whether the level exists
            fetched = await session.fetch_urls(batch, _IMAGE_LABEL)
            existing |= {
                tile.url for tile in fetched if tile.media_type.startswith("image/") and tile.status == 200
            }
            if not existing:
                return
        session.report_omitted(_IMAGE_LABEL, max(len(tile_urls) - budget, 0), "tiles.max_per_image")
        parents, budget = {by_url[url] for url in existing & by_url.keys()}, budget - len(tile_urls)
